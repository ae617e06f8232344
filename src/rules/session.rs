//! A session, and what ties leases and waiters to it.
//!
//! A session has a record of its own, in the shape of a lock's: the header has the session, and each
//! row is a stake. Its locks may be in other partitions, so no commit changes both sides. That is
//! safe because no stake is made before its lease is granted, a deadline is committed before any lease
//! is extended to it, and a session that has ended stays ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{event::Cause, id::Id, name::Name, tagged::tagged, time::Millis};

/// One unbroken stay of a session on one lease, from its first count there to its last. If the session
/// enters again after that, it is another. So a tenure that has ended stays ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tenure {
    pub token: u64,
    /// The request that began it.
    pub request: Id,
}

/// Stands for all of a session's waiters at one lock. They can come again after they have gone.
pub const WAITERS: Tenure = Tenure {
    token: 0,
    request: Id([0; 11]),
};

tagged! {
    Session {
        /// Its first half names the record.
        0 id: Id,
        /// Of the request that opened it, if that had an idempotency key.
        1 fingerprint: Option<Id>,
        /// The API key's name.
        2 api_key: SmolStr,
        /// The address that opened it.
        3 client: SmolStr,
        4 note: SmolStr,
        5 ttl_ms: Millis,
        6 opened_at: Millis,
        /// When its last heartbeat arrived.
        7 last_seen_at: Millis,
        /// The node that took that heartbeat, and counts the session in its metrics.
        8 node: u64,
        /// The number of its newest stake.
        9 seq: u64,
        /// It has been ended, and its record stays until its counts and waiters have gone too.
        10 is_ending: bool,
    }
}

impl Session {
    /// Its last millisecond, unless another heartbeat arrives.
    pub fn deadline(&self) -> Millis {
        self.last_seen_at + self.ttl_ms
    }
}

tagged! {
    /// A session's note that it has a lease, or waiters, at some lock.
    Stake {
        /// Each change gives it a new and higher one.
        0 number: u64,
        1 name: Name,
        2 tenure: Tenure,
        /// Set once the lease has ended, until the holder says that it has heard of that.
        3 lost: Option<Cause>,
        /// The lease's token, if an upgrade has changed that.
        4 upgraded: u64,
    }
}

/// What a count or a waiter knows of its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bond {
    pub session: Id,
    /// The session's deadline on this lock's clock, as far as heartbeats have brought it here.
    pub until: Millis,
    pub ttl_ms: Millis,
}

/// News for a session, that a lock no longer has what one of its stakes stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Parting {
    pub name: Name,
    pub tenure: Tenure,
    /// None if that is no loss, because the session itself let go.
    pub cause: Option<Cause>,
    /// For waiters: only if the stake still has this number.
    pub number: Option<u64>,
}

/// A session as it is shown.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionState {
    pub session: Arc<Session>,
    pub leases: usize,
    /// Whether it can take another lease.
    pub has_room: bool,
    /// The stakes that the operation asked for.
    pub stakes: Vec<Arc<Stake>>,
}

/// The id of the receipt that says why the tenure that this request began has ended.
pub fn parting_of(request: Id) -> Id {
    Id(request.0.map(|byte| !byte))
}
