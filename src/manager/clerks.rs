//! Which clerk has which names.

use std::{hash::BuildHasher, sync::Arc};

use actix::{Addr, dev::channel};

use super::clerk::{Clerk, Command};
use crate::{map::Seeded, rules::Name, store::Store};

pub type Mailbox = channel::AddressReceiver<Clerk>;

#[derive(Clone)]
pub struct Clerks {
    all: Arc<[Addr<Clerk>]>,
    store: Arc<dyn Store>,
    shares: Seeded,
}

impl Clerks {
    /// Up to `most` addresses, with their mailboxes. A call costs a server much whatever is in it,
    /// so no two clerks share a partition of one.
    pub fn new(store: Arc<dyn Store>, most: usize) -> (Self, Vec<Mailbox>) {
        let count = match store.is_shared() {
            true => most.min(store.partitions()),
            false => most,
        };
        // The node limits admission; a mailbox's own bound is not a real one.
        let (senders, mailboxes): (Vec<_>, _) = (0..count).map(|_| channel::channel(0)).unzip();
        let clerks = Self {
            all: senders.into_iter().map(Addr::new).collect(),
            shares: Seeded::default(),
            store,
        };
        (clerks, mailboxes)
    }

    pub fn all(&self) -> &[Addr<Clerk>] {
        &self.all
    }

    /// The place in `all` of the one that has this name.
    pub fn share_of(&self, name: &Name) -> usize {
        match (self.all.len(), self.store.is_shared()) {
            (1, _) => 0,
            (count, true) => self.store.partition_of(name) % count,
            (count, false) => (self.shares.hash_one(name) % count as u64) as usize,
        }
    }

    pub fn of(&self, name: &Name) -> &Addr<Clerk> {
        &self.all[self.share_of(name)]
    }

    pub fn tell_all(&self, command: impl Fn() -> Command) {
        self.all.iter().for_each(|clerk| clerk.do_send(command()));
    }
}
