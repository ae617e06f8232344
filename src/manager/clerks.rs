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
    /// Their addresses, with their mailboxes.
    pub fn new(store: Arc<dyn Store>, count: usize) -> (Self, Vec<Mailbox>) {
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
        match (self.all.len(), self.store.is_instant()) {
            (1, _) => 0,
            (count, false) => self.store.partition_of(name) % count,
            (count, true) => (self.shares.hash_one(name) % count as u64) as usize,
        }
    }

    pub fn of(&self, name: &Name) -> &Addr<Clerk> {
        &self.all[self.share_of(name)]
    }

    pub fn tell_all(&self, command: impl Fn() -> Command) {
        self.all.iter().for_each(|clerk| clerk.do_send(command()));
    }
}
