//! Acquires that have not been answered. The store keeps their order; this keeps their callers.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use smol_str::SmolStr;
use tokio::sync::{oneshot, watch};

use super::{
    kept::Tally,
    request::Grant,
    usage::{SharedUsage, Usage},
};
use crate::{
    map::Map,
    metrics::AcquireOutcome,
    node::{Failure, Node, now},
    rules::{Callers, Claim, Id, Lock, Name, Op, Place, Tenure, WAITERS, needs_attempt},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// It never meant to wait.
    None,
    Waiting,
    /// Its time is up: one last attempt also gives up its place.
    GaveUp,
}

pub struct Unanswered {
    pub name: Name,
    pub claim: Arc<Claim>,
    pub group: usize,
    pub arrived: Instant,
    pub answer: oneshot::Sender<Result<Grant, Failure>>,
    pub patience: Patience,
    /// Once the store has queued it.
    pub place: Option<Place>,
    /// Has that place, and is woken whenever one still needs its stake.
    pub queued: Option<watch::Sender<Option<Place>>>,
    /// Only for a member of a set.
    pub turn: Option<Turn>,
    /// What a rider has made a stake for, in the call whose answer comes next.
    pub staked: Option<Tenure>,
}

/// A bit that is set while a member of a set is next in line.
pub struct Turn {
    pub turns: watch::Sender<u128>,
    pub bit: u128,
}

impl Turn {
    fn set(&self, is_next: bool) {
        self.turns.send_if_modified(|turns| {
            let differs = (*turns & self.bit > 0) != is_next;
            *turns ^= if differs { self.bit } else { 0 };
            differs
        });
    }
}

impl Unanswered {
    /// In the metrics, a change of mode is no acquire, and a set counts for its members.
    pub fn is_counted(&self) -> bool {
        self.claim.conversion.is_none() && self.claim.set.is_none()
    }

    pub fn attempt(&self) -> Op {
        Op::Acquire {
            claim: self.claim.clone(),
            waits: self.patience == Patience::Waiting,
            place: self.place,
        }
    }

    pub fn suspension(&self) -> Op {
        Op::Suspend {
            claim: self.claim.clone(),
            place: self.place,
        }
    }

    fn count(&self, usage: &mut Usage, change: fn(&mut usize)) {
        let (claim, may_wait) = (&self.claim, self.patience != Patience::None);
        for (count, applies) in [
            (&mut usage.acquires, true),
            (&mut usage.waiting, may_wait),
            (&mut usage.streamed, claim.streamed),
            (&mut usage.keyed, claim.keyed.is_some()),
        ] {
            if applies {
                change(count);
            }
        }
        for (by_key, applies) in [
            (&mut usage.single_by_key, self.is_counted()),
            (
                &mut usage.waiting_by_key,
                may_wait && claim.conversion.is_none(),
            ),
        ] {
            if applies {
                by_key.change(&claim.api_key, change);
            }
        }
    }
}

pub struct Acquires {
    node: Arc<Node>,
    requests: Map<Id, Unanswered>,
    /// Those that have a place, by lock.
    queued: Map<Name, BTreeSet<Id>>,
    /// By lock, the members of sets that were last told that they are next.
    next: Map<Name, Vec<Id>>,
    /// The places that are kept between two polls, by operation: until when, and their API keys.
    /// They go on counting towards quotas.
    kept: Map<Id, (Instant, SmolStr)>,
    usage: SharedUsage,
}

impl Callers for Acquires {
    fn claim(&self, request: Id) -> Option<&Arc<Claim>> {
        self.requests.get(&request).map(|acquire| &acquire.claim)
    }
}

impl Acquires {
    pub fn new(node: Arc<Node>, usage: SharedUsage) -> Self {
        Self {
            node,
            requests: Map::default(),
            queued: Map::default(),
            next: Map::default(),
            kept: Map::default(),
            usage,
        }
    }

    pub fn get_mut(&mut self, request: Id) -> Option<&mut Unanswered> {
        self.requests.get_mut(&request)
    }

    pub fn is_queued_for(&self, name: &Name) -> bool {
        self.queued.contains_key(name)
    }

    /// The locks that this node has waiters for.
    pub fn awaited(&self) -> impl Iterator<Item = &Name> {
        self.queued.keys()
    }

    pub fn matching(&self, wanted: impl Fn(&Unanswered) -> bool) -> Vec<Id> {
        let matching = self.requests.iter().filter(|(_, acquire)| wanted(acquire));
        matching.map(|(request, _)| *request).collect()
    }

    /// The attempts of the waiters that their turn alone will not serve.
    pub fn needed_attempts(&self, name: &Name, lock: &Lock) -> Vec<Op> {
        let queued = self.queued.get(name).into_iter().flatten();
        queued
            .filter_map(|request| self.requests.get(request))
            .filter(|acquire| needs_attempt(lock, &acquire.claim))
            .map(Unanswered::attempt)
            .collect()
    }

    /// Tells the members of sets whether it is their turn. `requests` are those whose it is.
    pub fn set_next(&mut self, name: &Name, requests: &[Id]) {
        if requests.is_empty() && self.next.is_empty() {
            return;
        }
        let (mut next, before) = (Vec::new(), self.next.remove(name).unwrap_or_default());
        for request in before
            .iter()
            .filter(|id| !requests.contains(id))
            .chain(requests)
        {
            if let Some(turn) = self.requests.get(request).and_then(|it| it.turn.as_ref()) {
                turn.set(requests.contains(request));
                next.extend(requests.contains(request).then_some(*request));
            }
        }
        if !next.is_empty() {
            self.next.insert(name.clone(), next);
        }
    }

    pub fn add(&mut self, acquire: Unanswered, usage: &mut Usage) {
        acquire.count(usage, |count| *count += 1);
        self.requests.insert(acquire.claim.request, acquire);
    }

    pub fn set_place(&mut self, request: Id, place: Place) {
        if let Some(acquire) = self.requests.get_mut(&request) {
            acquire.place = Some(place);
            let is_staked = acquire.staked.take_if(|it| *it == WAITERS).is_some();
            if let Some(queued) = &acquire.queued {
                queued.send_if_modified(|known| {
                    *known = Some(place);
                    !is_staked
                });
            }
            self.queued
                .entry(acquire.name.clone())
                .or_default()
                .insert(request);
        }
    }

    /// A repeat has no outcome of its own.
    pub fn remove(&mut self, request: Id, outcome: Option<AcquireOutcome>) -> Option<Unanswered> {
        let acquire = self.requests.remove(&request)?;
        acquire.count(&mut self.usage.lock(), |count| *count -= 1);
        if let Some(turn) = &acquire.turn {
            turn.set(false);
        }
        if let Some(outcome) = outcome.filter(|_| acquire.is_counted()) {
            self.node.metrics.acquire(acquire.group, outcome);
        }
        if let Some(queued) = self.queued.get_mut(&acquire.name)
            && queued.remove(&request)
            && queued.is_empty()
        {
            self.queued.remove(&acquire.name);
            self.next.remove(&acquire.name);
        }
        Some(acquire)
    }

    /// This poll has been answered, and its place is kept.
    pub fn keep(&mut self, claim: &Claim) {
        let usage = self.usage.clone();
        let usage = &mut usage.lock();
        self.take_up(claim, usage);
        if let Some(keep_ms) = claim.keep_ms.filter(|_| !claim.api_key.is_empty()) {
            let until = now() + Duration::from_millis(keep_ms);
            self.kept.insert(claim.op(), (until, claim.api_key.clone()));
            usage.count_place(&claim.api_key, |count| *count += 1);
        }
    }

    pub fn take_up(&mut self, claim: &Claim, usage: &mut Usage) {
        if let Some((_, api_key)) = self.kept.remove(&claim.op()) {
            usage.count_place(&api_key, |count| *count -= 1);
        }
    }

    pub fn drop_lapsed_places(&mut self) {
        let now = now();
        for (_, (_, api_key)) in self.kept.extract_if(|_, (until, _)| *until < now) {
            (self.usage.lock()).count_place(&api_key, |count| *count -= 1);
        }
    }

    /// Adds the waiters to their groups.
    pub fn tally(&self, groups: &mut [Tally]) {
        for acquire in self.requests.values() {
            groups[acquire.group].waiters += usize::from(acquire.place.is_some());
        }
    }
}
