//! A lock and its leases as callers are shown them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    id::Id,
    label::Traits,
    session::Tenure,
    tagged::{resolve, tagged},
    time::Millis,
    waiter::Waiter,
};

tagged! {
    /// One lease at one moment, with the terms that its counts add up to.
    Holder {
        0 token: u64,
        1 owner: SmolStr,
        2 api_key: SmolStr,
        3 client: SmolStr,
        4 note: SmolStr,
        5 shared: bool,
        6 max_holders: u32,
        7 count: u32,
        /// Zero for a fixed lease.
        8 grace_ms: Millis,
        9 acquired_at: Millis,
        10 last_seen_at: Millis,
        /// The last millisecond that it lasts if nothing renews it.
        11 expires_at: Millis,
        /// The last millisecond that it lasts if its holder stays silent.
        12 ends_at: Millis,
        /// No stream can carry it past `expires_at`.
        13 is_final: bool,
        /// Of its newest count that has one; for a caller under a session, that session.
        14 session: Option<Id>,
        /// The end of its `max_hold`, or zero.
        15 max_hold_at: Millis,
        /// The length of the lock's queue.
        16 waiting: u64,
        /// For a caller under a session: the request that began that session's tenure.
        17 tenure: Option<Id>,
        18 weight: u32,
        /// The number of its row: its token before any upgrade.
        19 row: u64,
    }
}

impl Holder {
    pub fn resolve(&mut self, stamp: u64) {
        resolve(&mut self.token, stamp);
        resolve(&mut self.row, stamp);
    }

    pub fn traits(&self) -> Traits<'_> {
        Traits {
            owner: &self.owner,
            api_key: &self.api_key,
            client: &self.client,
            session: self.session,
        }
    }

    /// That of the session under which its caller asked.
    pub fn tenure(&self) -> Tenure {
        Tenure {
            token: self.row,
            request: self.tenure.unwrap_or_default(),
        }
    }

    pub fn is_fixed(&self) -> bool {
        self.grace_ms == 0
    }

    pub fn ttl_ms(&self, now: Millis) -> Millis {
        self.expires_at.saturating_sub(now)
    }
}

/// A holder that this service did not grant: a Redisson client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Foreign {
    /// Empty if the key does not say.
    pub owner: String,
    pub count: u32,
    pub shared: bool,
    /// Zero if the key never expires.
    pub ttl_ms: Millis,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LockState {
    /// Oldest first.
    pub holders: Vec<Holder>,
    pub foreign: Vec<Foreign>,
    /// The end of `min_hold`, or zero.
    pub reserved_until: Millis,
    pub reserved_by: SmolStr,
    pub is_pinned: bool,
    pub waiting: u64,
    /// Where the acquire that was refused stood in it, from 1, or zero.
    pub position: u64,
    /// The head of the queue, in order.
    pub waiters: Vec<Waiter>,
    /// For a claim that may pass: the sets that it has not queued behind yet.
    pub sets_ahead: Vec<Arc<Waiter>>,
    /// For a claim that may retry: only earmarks are in its way.
    pub is_contested: bool,
}

impl LockState {
    /// Whether the acquire that was told this will ask again.
    pub fn is_provisional(&self) -> bool {
        self.is_contested || !self.sets_ahead.is_empty()
    }

    /// Names a reservation that has outlasted its lease. It is a time in milliseconds, far below the
    /// token of any lease.
    pub fn reserved_token(&self) -> Option<u64> {
        Some(self.reserved_until).filter(|&until| until > 0 && self.holders.is_empty())
    }

    /// Whether this service has granted or reserved it.
    pub fn is_held_here(&self) -> bool {
        !self.holders.is_empty() || self.reserved_until > 0
    }

    pub fn is_held(&self) -> bool {
        self.is_held_here() || !self.foreign.is_empty()
    }
}
