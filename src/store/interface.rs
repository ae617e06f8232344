//! What every store does.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{
    call::{Call, Version},
    reply::{Reply, Update},
};
use crate::rules::Name;

pub trait Store: Send + Sync {
    /// Runs a call on one partition, as one atomic step and at most once. It returns within a
    /// bounded time, and whatever it returns, no lasting write is made afterwards.
    fn call<'a>(
        &'a self,
        partition: usize,
        call: &'a Call,
    ) -> BoxFuture<'a, Result<Reply, StoreError>>;

    /// The same store through connections of its own, which other traffic cannot hold up. One that
    /// is silent for `patience` is given up as soon as a new one works. A call that fails there
    /// may still be made within its commits' windows, since a renewal's retry cannot wait for that.
    fn lane(&self, patience: Duration) -> Arc<dyn Store>;

    /// Whether several nodes can use it at once.
    fn is_shared(&self) -> bool;

    /// Whether its users' transactions can check and pin leases. If not, no lock is ever pinned.
    fn has_fences(&self) -> bool {
        false
    }

    /// Whether a call cannot begin before the one ahead of it is durable.
    fn is_serial(&self) -> bool {
        false
    }

    /// Whether a call waits for no server and no disk, so that many small ones cost no more than few.
    fn is_instant(&self) -> bool {
        false
    }

    fn partitions(&self) -> usize {
        1
    }

    fn partition_of(&self, _name: &Name) -> usize {
        0
    }

    /// Passes on what other nodes and Redisson's clients do, follows failovers, and migrates old
    /// data. A node polls this for as long as it runs.
    fn listen(&self, _hear: Box<dyn Fn(Hint) + Send + Sync>) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }

    /// Starts or stops listening for Redisson's releases of one lock.
    fn listen_for_release(&self, _name: &Name, _on: bool) {}
}

/// How long a lane waits for a server that is slow on every connection. `timeout` is the store's.
pub fn lane_timeout(patience: Duration, timeout: Duration) -> Duration {
    (patience * 4).min(timeout).max(patience)
}

/// Hints make things fast. Nothing depends on one arriving.
#[derive(Clone, Debug)]
pub enum Hint {
    /// Another node has changed a record that was at version `from`.
    Changed {
        name: Name,
        from: Version,
        update: Update,
    },
    /// Someone else may have changed this record: another node, or a Redisson client.
    Touched(Name),
    /// Hints may have been missed.
    Gap,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}; nothing was changed")]
    NotApplied(String),
    /// The store is well, but will not touch one of the call's names.
    #[error("{0}; nothing was changed")]
    Denied(String),
    /// The store is well, but has no room for a write that `grows`.
    #[error("{0}; nothing was changed")]
    Full(String),
    #[error("{0}; the request may or may not have taken effect")]
    Unknown(String),
}

impl StoreError {
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::NotApplied(_) | Self::Unknown(_))
    }
}
