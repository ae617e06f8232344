//! What counts towards the node's limits and its API keys' quotas, over all desks.

use std::sync::Arc;

use parking_lot::Mutex;
use smol_str::SmolStr;

use crate::rules::ByKey;

/// A desk checks a limit and counts what it lets in under one lock, so that no other comes between.
/// Only an acquire that becomes a stream or a kept place is uncounted for an instant.
pub type SharedUsage = Arc<Mutex<Usage>>;

#[derive(Default)]
pub struct Usage {
    pub leases: usize,
    pub keyed_leases: usize,
    pub leases_by_key: ByKey,

    /// The acquires that have not been answered, and those of them that may wait, will open a
    /// stream or have an idempotency key.
    pub acquires: usize,
    pub waiting: usize,
    pub streamed: usize,
    pub keyed: usize,
    /// Those for one lock, each of which may become a lease.
    pub single_by_key: ByKey,
    pub waiting_by_key: ByKey,

    pub streams: usize,
    pub sessions: usize,
    /// With the ones that are being opened.
    pub sessions_by_key: ByKey,
}

impl Usage {
    pub fn count_session(&mut self, api_key: &SmolStr, change: fn(&mut usize)) {
        change(&mut self.sessions);
        self.sessions_by_key.change(api_key, change);
    }

    /// A place that is kept between two polls.
    pub fn count_place(&mut self, api_key: &SmolStr, change: fn(&mut usize)) {
        self.single_by_key.change(api_key, change);
        self.waiting_by_key.change(api_key, change);
    }
}
