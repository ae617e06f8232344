//! What callers ask of the manager, and what they get back.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use smol_str::SmolStr;

use super::hold::Hold;
use crate::{
    node::Timed,
    rules::{Caller, Holder, Id, Name, Stake},
};

#[derive(Clone, Debug)]
pub struct Acquire {
    pub name: Name,
    /// When this node began to work on the request.
    pub arrived: Instant,
    /// When it reached the machine. That is much earlier if the node was frozen.
    pub received: Instant,
    /// The API key's name.
    pub api_key: SmolStr,
    /// The caller's address.
    pub client: SmolStr,
    pub idempotency_key: Option<String>,
    pub terms: Terms,
}

#[derive(Debug)]
pub struct AcquireSet {
    /// One for each name, and at least one. They differ only in that, and in how they share it.
    pub acquires: Vec<Acquire>,
    /// For a pool: how many of them.
    pub take: Option<usize>,
}

/// The parameters of an acquire, already checked against each other and the limits.
/// Their JSON makes an idempotency key's fingerprint, which is stored.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Terms {
    pub owner: Option<SmolStr>,
    pub wait: Duration,
    pub lease: Option<Duration>,
    pub grace: Option<Duration>,
    pub hold: bool,
    pub max_hold: Option<Duration>,
    pub min_hold: Option<Duration>,
    pub reentrant: bool,
    pub shared: bool,
    pub max_holders: Option<u32>,
    pub note: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_place: Option<Duration>,
    /// None for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i8,
    #[serde(skip_serializing_if = "is_default")]
    pub fails_on_deadlock: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug)]
pub struct Renew {
    pub name: Name,
    pub caller: Caller,
    pub lease: Option<Duration>,
    pub note: Option<SmolStr>,
    pub hold: bool,
}

/// A renewal that also changes the lease's mode.
#[derive(Debug)]
pub struct Convert {
    pub renew: Renew,
    pub shared: bool,
    pub arrived: Instant,
    /// For the other holders to leave.
    pub wait: Duration,
}

#[derive(Debug)]
pub struct Release {
    pub name: Name,
    pub caller: Caller,
    pub idempotency_key: Option<String>,
}

/// A forced release.
#[derive(Debug)]
pub struct Break {
    pub name: Name,
    /// Only this lease.
    pub token: Option<u64>,
    /// The API key's name.
    pub api_key: SmolStr,
    /// Who, for the history.
    pub by: SmolStr,
    pub reason: SmolStr,
    pub idempotency_key: Option<String>,
}

/// Removes an owner's waiters from a queue.
#[derive(Debug)]
pub struct Evict {
    pub name: Name,
    pub owner: SmolStr,
    pub api_key: SmolStr,
    /// May remove those of other API keys.
    pub admin: bool,
    pub idempotency_key: Option<String>,
}

#[derive(Debug)]
pub struct OpenSession {
    /// When the request reached the machine.
    pub received: Instant,
    pub api_key: SmolStr,
    pub client: SmolStr,
    pub idempotency_key: Option<String>,
    pub ttl: Option<Duration>,
    pub note: SmolStr,
}

#[derive(Debug)]
pub struct Heartbeat {
    pub id: Id,
    /// When the request reached the machine.
    pub received: Instant,
    pub api_key: SmolStr,
    /// How long to hold the answer back while there is no loss.
    pub wait: Duration,
    /// The `seq` of an earlier answer, or zero.
    pub heard: u64,
}

#[derive(Debug)]
pub struct EndSession {
    pub id: Id,
    pub api_key: SmolStr,
    /// Who the caller is, if it may end that of another API key.
    pub admin: Option<SmolStr>,
    pub idempotency_key: Option<String>,
}

/// The answer to a heartbeat, or to opening a session.
#[derive(Debug)]
pub struct Beat {
    pub id: Id,
    /// The session lasts until then, and so does each of its leases that is not in `lost`.
    pub until: Instant,
    pub seq: u64,
    pub lost: Vec<Arc<Stake>>,
}

pub struct Grant {
    pub holder: Timed<Holder>,
    /// The stream, if one was asked for. The node renews for the holder until it is dropped.
    pub hold: Option<Hold>,
    /// Its stake was made in the same call of the store.
    pub(super) is_staked: bool,
}
