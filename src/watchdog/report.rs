//! What watchdogs and sweeps tell the manager. A plain renewal is not worth a report.

use actix::{Message, Recipient};

use crate::{
    node::Timed,
    rules::{Cause, Holder, Id, Name, Parting},
};

#[derive(Default, Message)]
#[rtype(result = "()")]
pub struct Report {
    /// Locks that have changed, each with whether the manager must look, as when this node now keeps
    /// it. It looks for itself, since a report can be older than what it knows.
    pub changed: Vec<(Name, bool)>,
    /// A stream's lease, by name and token: how it was renewed, or why it has ended.
    pub streams: Vec<(Name, u64, Result<Timed<Holder>, Cause>)>,
    /// Each with the session that should hear of it.
    pub partings: Vec<(Id, Parting)>,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.streams.is_empty() && self.partings.is_empty()
    }

    pub fn send(self, to: &Recipient<Self>) {
        if !self.is_empty() {
            to.do_send(self);
        }
    }

    /// Into `count` reports, by the record that each item is for.
    pub fn split(self, count: usize, share_of: impl Fn(&Name) -> usize) -> Vec<Self> {
        let mut shares = Vec::from_iter((0..count).map(|_| Self::default()));
        for item in self.changed {
            shares[share_of(&item.0)].changed.push(item);
        }
        for item in self.streams {
            shares[share_of(&item.0)].streams.push(item);
        }
        for item in self.partings {
            shares[share_of(&Name::of_session(item.0))]
                .partings
                .push(item);
        }
        shares
    }
}
