//! The operations that every store performs, and their replies.
//!
//! Replies come from the Redis script as MessagePack: structs as arrays, in field order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::lease::{
    Caller, Cause, Claim, Event, Foreign, Id, Lease, LeaseId, LockState, Millis, Name, NameFilter,
};

/// Each is atomic, and changes nothing more when it is run again.
#[derive(Clone, Debug)]
pub enum Op {
    /// If the lock is busy and `queue` is set, takes or keeps a place in its queue; otherwise
    /// gives that place up. A `ticket` from an earlier try gets a lapsed place back.
    Acquire {
        name: Name,
        claim: Arc<Claim>,
        queue: bool,
        ticket: u64,
    },
    /// Takes back an acquire whose caller got no grant: its place, or the grant itself.
    Withdraw { name: Name, op: Id, request: Id },
    /// Keeps places in the queue from lapsing, and wakes those that should try again.
    Refresh { name: Name, ops: Vec<Id> },
    Renew {
        name: Name,
        caller: Caller,
        fixed_ms: Millis,
        note: Option<SmolStr>,
        streamed: bool,
    },
    Release {
        name: Name,
        op: Id,
        fingerprint: Id,
        caller: Caller,
    },
    /// Ends the lease with this token or, for zero, all of them.
    Break {
        name: Name,
        op: Id,
        fingerprint: Id,
        token: u64,
        by: SmolStr,
        reason: SmolStr,
    },
    /// Shows the lock, with at most this many of its waiters.
    Inspect { name: Name, waiters: usize },
    /// An `Inspect` that a holder will rely on, so replicas must have what it shows.
    Check { name: Name, waiters: usize },
    /// The watchdog's renewal. `alive` adds a sign of life, for a holder with an open stream.
    Tick { name: Name, token: u64, alive: bool },
    /// Takes over and renews the lock's overdue leases.
    Adopt { name: Name },
    /// Drops what has lapsed, and lists locks that need an `Adopt`.
    Sweep { limit: usize },
    /// Held or reserved names with this prefix, in order, after `after`.
    Names {
        prefix: String,
        after: String,
        limit: usize,
    },
    /// The matching events among the `count` that are numbered from `from` on.
    Events {
        from: u64,
        count: u64,
        filter: NameFilter,
    },
}

impl Op {
    /// Whether it can grant, prolong, take away or reorder nothing, however late it runs.
    pub fn is_harmless_late(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Inspect { .. }
                | Check { .. }
                | Tick { alive: false, .. }
                | Adopt { .. }
                | Sweep { .. }
                | Names { .. }
                | Events { .. }
        )
    }

    /// Whether a failure may be reported only once the deadline has passed. A sign of life that
    /// lands within its deadline does no harm, and its retry cannot wait.
    pub fn must_be_waited_out(&self) -> bool {
        !self.is_harmless_late() && !matches!(self, Self::Tick { .. })
    }

    /// The lock, unless the operation is about the whole partition.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Acquire { name, .. }
            | Self::Withdraw { name, .. }
            | Self::Refresh { name, .. }
            | Self::Renew { name, .. }
            | Self::Release { name, .. }
            | Self::Break { name, .. }
            | Self::Inspect { name, .. }
            | Self::Check { name, .. }
            | Self::Tick { name, .. }
            | Self::Adopt { name } => Some(name),
            Self::Sweep { .. } | Self::Names { .. } | Self::Events { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Reply {
    Done,
    /// `repeat` marks the second request under one idempotency key.
    Granted {
        lease: Lease,
        count: u32,
        repeat: bool,
    },
    /// `foreign` says that a Redisson client holds the lock.
    Queued {
        ticket: u64,
        foreign: bool,
    },
    Busy(LockState),
    Renewed(Lease),
    Released(Released),
    Broken(Broken),
    State(LockState),
    Ticked(Ticked),
    /// The lease of a `Tick` has ended, and the store knows why.
    Gone(Cause),
    /// The store knows nothing of that lease: its own node released it, or the data is lost.
    Missing,
    Adopted(Vec<Ticked>),
    Names(Vec<Name>),
    Events(EventPage),
    Refused(Refusal),
    /// This operation failed though the rest of its batch stands. It may have taken effect.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Refusal {
    NotHolder,
    StaleToken,
    NotALock,
    Forbidden,
    NotFixed,
    IdempotencyMismatch,
    /// Names the setting under `limits`.
    Limit(SmolStr),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Released {
    pub owner: SmolStr,
    pub token: u64,
    /// What is left; at zero the lease has ended.
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Broken {
    /// False if the lock was free.
    pub released: bool,
    pub leases: Vec<Lease>,
    pub foreign: Vec<Foreign>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Ticked {
    pub lease: Lease,
    /// `expires_at` before this renewal.
    pub expired_at: Millis,
}

/// Each partition numbers its events without gaps, and still has `first..next`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct EventPage {
    pub first: u64,
    pub next: u64,
    pub events: Vec<(u64, Event)>,
}

/// What a batch did that some node should act on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct News {
    pub ended: Vec<Ended>,
    /// Waiters, by their operation, that should try again.
    pub wakes: Vec<(Name, Id)>,
    /// Leases with streams whose terms changed.
    pub changed: Vec<LeaseId>,
}

impl News {
    pub fn is_empty(&self) -> bool {
        self.ended.is_empty() && self.wakes.is_empty() && self.changed.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Ended {
    pub id: LeaseId,
    pub cause: Cause,
    pub held_ms: Millis,
}

/// The outcome of a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    /// The store's clock, in microseconds.
    pub now_us: u64,
    /// One for each operation, in order.
    pub replies: Vec<Reply>,
    pub news: News,
}

impl Applied {
    pub fn now(&self) -> Millis {
        self.now_us / 1000
    }
}

/// The settings of the calling node that a store applies.
#[derive(Clone, Debug)]
pub struct Rules {
    pub node: Id,
    pub watchdog_ms: Millis,
    pub max_count: usize,
    pub max_holders: usize,
    pub max_waiters: usize,
    pub max_memos: usize,
    pub history_size: usize,
}
