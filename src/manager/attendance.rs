//! The sessions whose last heartbeat this node took, and the heartbeats that wait here for a loss.

use std::{sync::Arc, time::Instant};

use smol_str::SmolStr;
use tokio::sync::watch;

use super::usage::SharedUsage;
use crate::{
    map::Map,
    node::{Node, now},
    rules::{Lock, Name, Quota, Refusal},
};

pub struct Attendance {
    node: Arc<Node>,
    /// Each with its deadline and its API key.
    sessions: Map<Name, (Instant, SmolStr)>,
    usage: SharedUsage,
    listeners: Map<Name, watch::Sender<()>>,
}

impl Attendance {
    pub fn new(node: Arc<Node>, usage: SharedUsage) -> Self {
        Self {
            node,
            sessions: Map::default(),
            usage,
            listeners: Map::default(),
        }
    }

    /// Counts a session until `opened`. Returns why this node would not take it on.
    pub fn opening(&mut self, api_key: &SmolStr) -> Option<Refusal> {
        let mut usage = self.usage.lock();
        usage.sessions_by_key.change(api_key, |count| *count += 1);
        if usage.sessions >= self.node.settings.limits.sessions {
            return Some(Refusal::Limit("sessions"));
        }
        (self.node).over_quota(api_key, Quota::Sessions, usage.sessions_by_key.get(api_key))
    }

    /// However that went. If it is open now, its record has said so.
    pub fn opened(&mut self, api_key: &SmolStr) {
        (self.usage.lock().sessions_by_key).change(api_key, |count| *count -= 1);
    }

    pub fn has(&self, name: &Name) -> bool {
        self.sessions.contains_key(name) || self.listeners.contains_key(name)
    }

    /// The channel changes when the session has a loss or has ended, and closes when the node stops.
    pub fn listen(&mut self, name: Name) -> Option<watch::Receiver<()>> {
        (!self.node.is_stopping()).then(|| self.listeners.entry(name).or_default().subscribe())
    }

    /// Takes note of a session's record as the store has shown it.
    pub fn note(&mut self, (name, partition): (&Name, usize), record: &Lock) {
        let session = record.header.session.as_ref();
        let session = session.filter(|session| !session.is_ending);
        let ours = session.filter(|session| session.node == self.node.ids.node);
        let deadline = ours.and_then(|session| self.node.instant_at(partition, session.deadline()));
        let mut usage = self.usage.lock();
        let before = match ours.zip(deadline) {
            Some((session, deadline)) => {
                usage.count_session(&session.api_key, |count| *count += 1);
                (self.sessions).insert(name.clone(), (deadline, session.api_key.clone()))
            }
            None => self.sessions.remove(name),
        };
        if let Some((_, api_key)) = before {
            usage.count_session(&api_key, |count| *count -= 1);
        }
        drop(usage);
        if let Some(listeners) = self.listeners.get(name)
            && (session.is_none() || record.losses().next().is_some())
        {
            listeners.send_replace(());
        }
    }

    /// A session whose deadline has passed has ended, or has gone to another node.
    pub fn tidy(&mut self) {
        let now = now();
        for (_, (_, api_key)) in self.sessions.extract_if(|_, (deadline, _)| *deadline < now) {
            (self.usage.lock()).count_session(&api_key, |count| *count -= 1);
        }
        self.listeners.retain(|_, listeners| !listeners.is_closed());
    }

    pub fn stop(&mut self) {
        self.listeners.clear();
    }
}
