//! What came of one lock's operations, and the metrics for it.

use std::time::Duration;

use super::known::Touched;
use crate::{
    metrics::{EndReason, Metrics, RenewalOutcome},
    node::Timed,
    rules::{Answer, Cause, Ended, Id, Name, Op, Parting, Renewal, Tenure},
    store::StoreError,
};

pub type Answered = Result<Timed<Answer>, StoreError>;

/// `T` is what the ledger's user gave with each operation.
pub struct Outcome<T> {
    pub name: Name,
    /// Those that are not here are tried again.
    pub answers: Vec<(Op, T, Answered)>,
    /// For waiters whose turn came, by request.
    pub served: Vec<(Id, Answered)>,
    /// The stakes that riders have made, by request. Only a session's record has any.
    pub staked: Vec<(Id, Tenure)>,
    pub ended: Vec<Ended>,
    /// Each with the session that should hear of it.
    pub partings: Vec<(Id, Parting)>,
    /// Set if the store has just shown or confirmed what the ledger knows of the lock.
    pub touched: Option<Touched>,
    pub has_written: bool,
    /// The lock has changed since the last decision about it, as another node has told.
    pub is_hinted: bool,
    /// A write may have been made that the ledger does not know of.
    pub is_in_doubt: bool,
}

impl<T> Outcome<T> {
    pub fn new(name: &Name) -> Self {
        Self {
            name: name.clone(),
            answers: Vec::new(),
            served: Vec::new(),
            staked: Vec::new(),
            ended: Vec::new(),
            partings: Vec::new(),
            touched: None,
            has_written: false,
            is_hinted: false,
            is_in_doubt: false,
        }
    }
}

/// Only the node whose commit ended a lease counts it, so each counts once.
pub fn count_end(metrics: &Metrics, name: &Name, ended: &Ended) {
    let Ended { token, cause, .. } = *ended;
    let reason = match cause {
        Cause::Released | Cause::Undone => EndReason::Released,
        Cause::Expired => EndReason::Expired,
        Cause::Abandoned => EndReason::Abandoned,
        Cause::Broken => EndReason::Broken,
        Cause::NotRenewed | Cause::Vanished => EndReason::Lost,
    };
    if cause.is_loss() {
        tracing::warn!(name = name.as_str(), token, ?cause, "a lease was lost");
        metrics.renewals(RenewalOutcome::Lost, 1);
    }
    let held = Duration::from_millis(ended.held_ms);
    metrics.ended(metrics.group_of(name.as_str()), reason, held);
}

pub fn count_renewal(metrics: &Metrics, renewal: &Renewal) {
    metrics.renewals(RenewalOutcome::Renewed, renewal.leases.into());
    if let Some(headroom_ms) = renewal.headroom_ms {
        metrics.headroom(Duration::from_millis(headroom_ms));
    }
}
