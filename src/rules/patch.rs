//! A change to a lock's rows. A lock's record in the store is a log of these.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{
    id::NodeId,
    lease::Lease,
    session::{Session, Stake},
    tagged::{Stored, resolve, tagged},
    time::Millis,
    waiter::Waiter,
};

tagged! {
    /// What a lock has besides its rows.
    Header {
        /// The edition of the rules that it takes to decide about this lock.
        0 needs_rules: u32,
        /// The end of the `min_hold` of counts that are over, or zero.
        1 reserved_until: Millis,
        2 reserved_by: SmolStr,
        /// One for each node that has waiters here.
        3 presences: Vec<Presence>,
        /// Only in a session's record.
        4 session: Option<Arc<Session>>,
    }
}

tagged! {
    Presence {
        0 node: NodeId,
        1 seen_at: Millis,
    }
}

tagged! {
    /// The first patch in a log has every row.
    Patch {
        0 header: Header,
        /// Rows that are new or changed.
        1 leases: Vec<Arc<Lease>>,
        2 waiters: Vec<Arc<Waiter>>,
        /// The numbers of the rows that are gone.
        3 removed: Vec<u64>,
        4 stakes: Vec<Arc<Stake>>,
    }
}

impl Patch {
    /// What it costs to read, in rows.
    pub fn size(&self) -> usize {
        1 + self.leases.len() + self.waiters.len() + self.stakes.len() + self.removed.len()
    }

    /// The tokens of the leases that it changes or ends, among some tickets.
    pub fn touched(&self) -> impl Iterator<Item = u64> {
        let changed = self.leases.iter().map(|lease| lease.token);
        changed.chain(self.removed.iter().copied())
    }
}

impl Stored for Patch {
    fn resolve(&mut self, stamp: u64) {
        for lease in &mut self.leases {
            let lease = Arc::make_mut(lease);
            for token in [
                &mut lease.token,
                &mut lease.upgraded,
                &mut lease.upgraded_before,
            ] {
                resolve(token, stamp);
            }
        }
        for waiter in &mut self.waiters {
            let waiter = Arc::make_mut(waiter);
            resolve(&mut waiter.ticket, stamp);
            resolve(&mut waiter.upgrades, stamp);
        }
        for stake in &mut self.stakes {
            let stake = Arc::make_mut(stake);
            resolve(&mut stake.tenure.token, stamp);
            resolve(&mut stake.upgraded, stamp);
        }
        for number in &mut self.removed {
            resolve(number, stamp);
        }
    }
}
