//! `Locks`: how the rest of the node talks to the manager.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::Addr;
use futures_util::future::try_join_all;
use tokio::sync::oneshot;

use super::{
    actor::{LockManager, Round},
    clerk::Command,
    clerks::Clerks,
    hold::Hold,
    request::{Break, Evict, Grant, Release, Renew},
};
use crate::{
    node::{Failure, Node, Thread, Timed},
    rules::{
        Answer, Broken, Id, Keyed, LockState, Millis, Name, Op, Order, Refusal, Released,
        SessionOp, millis,
    },
    store::Store,
    watchdog::Watchdogs,
};

/// The most waiters that a look at one lock lists.
pub const WAITERS_SHOWN: usize = 1_000;
/// An actor that is silent for this long counts as dead.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// The node's locks. Every method may be dropped at any await.
#[derive(Clone)]
pub struct Locks {
    pub(super) node: Arc<Node>,
    pub(super) store: Arc<dyn Store>,
    pub(super) manager: Addr<LockManager>,
    pub(super) clerks: Clerks,
    pub(super) watchdogs: Watchdogs,
    /// The clerks', and then the manager's.
    pub(super) threads: Arc<[Thread]>,
}

impl Locks {
    pub async fn renew(&self, renew: Renew) -> Result<Grant, Failure> {
        let op = Op::Renew {
            caller: renew.caller,
            fixed_ms: renew.lease.map_or(0, millis),
            note: renew.note,
            streamed: renew.hold,
        };
        let (answer, hold) = self.call_for_stream(renew.name, op).await?;
        match answer.split() {
            (at, Answer::Renewed(holder)) => {
                let holder = at.with(holder);
                Ok(Grant {
                    holder,
                    hold,
                    is_staked: false,
                })
            }
            (at, other) => Err(at.with(other).into()),
        }
    }

    pub async fn release(&self, release: Release) -> Result<Released, Failure> {
        let (name, caller) = (release.name, release.caller);
        let (key, session) = (release.idempotency_key.as_deref(), caller.session);
        let scope = ["DELETE", &caller.api_key, name.as_str()];
        let keyed = match session {
            None => keyed(key, scope, &(&caller.owner, caller.token)),
            Some(session) => keyed(key, scope, &(&caller.owner, caller.token, session)),
        };
        let api_key = (!caller.admin).then(|| caller.api_key.clone());
        let (at, answer) = self
            .call(name, Op::Release { caller, keyed })
            .await?
            .split();
        if let (Some(session), Answer::Refused(Refusal::NotHolder)) = (session, &answer) {
            // If the session has ended, that is the better answer.
            self.on_session(session, api_key.as_ref(), SessionOp::Check)
                .await?;
        }
        match answer {
            Answer::Released(released) => Ok(released),
            other => Err(at.with(other).into()),
        }
    }

    pub async fn break_lock(&self, order: Break) -> Result<Timed<Broken>, Failure> {
        let op = Op::Break {
            keyed: keyed(
                order.idempotency_key.as_deref(),
                ["DELETE", &order.api_key, order.name.as_str()],
                &("force", order.token, &order.reason),
            ),
            token: order.token,
            by: order.by,
            reason: order.reason,
        };
        match self.call(order.name, op).await?.split() {
            (at, Answer::Broken(broken)) => Ok(at.with(broken)),
            (at, other) => Err(at.with(other).into()),
        }
    }

    /// With a token, it fails unless that lease is held.
    pub async fn inspect(
        &self,
        name: Name,
        token: Option<u64>,
    ) -> Result<Timed<LockState>, Failure> {
        let waiters = WAITERS_SHOWN;
        self.state(name, Op::Inspect { token, waiters }).await
    }

    /// At most `limit` of the waiters behind another.
    pub async fn queue(
        &self,
        name: Name,
        after: Option<Order>,
        limit: usize,
    ) -> Result<Timed<LockState>, Failure> {
        self.state(name, Op::Queue { after, limit }).await
    }

    /// Returns how many waiters it has removed.
    pub async fn evict(&self, evict: Evict) -> Result<u64, Failure> {
        let scope = ["DELETE /queues", &evict.api_key, evict.name.as_str()];
        let op = Op::Evict {
            keyed: keyed(evict.idempotency_key.as_deref(), scope, &evict.owner),
            api_key: (!evict.admin).then_some(evict.api_key),
            owner: evict.owner,
        };
        match self.call(evict.name, op).await?.split() {
            (_, Answer::Evicted(count)) => Ok(count),
            (at, other) => Err(at.with(other).into()),
        }
    }

    /// Runs what opens some circles.
    pub async fn apply(&self, remedies: Vec<(Name, Op)>) -> Result<(), Failure> {
        let calls = remedies.into_iter().map(|(name, op)| self.call(name, op));
        try_join_all(calls).await.map(drop)
    }

    /// Whether new leases are refused, because the watchdogs cannot keep up.
    pub fn is_behind(&self) -> bool {
        self.watchdogs.are_behind()
    }

    /// Whether the manager and the watchdogs answer, and if not, which does not.
    pub async fn healthy(&self) -> Result<(), &'static str> {
        if !self.round(Round::Ping, PROBE_TIMEOUT).await {
            return Err("the lock manager does not answer");
        }
        self.watchdogs
            .ping(PROBE_TIMEOUT)
            .await
            .map_err(|_| "a watchdog does not answer")
    }

    /// Brings the gauges up to date. Call it before rendering the metrics.
    pub async fn update_gauges(&self) {
        self.node.metrics.set_watchdog_lag(self.watchdogs.lag());
        // If the manager is stuck, old gauges are better than no metrics.
        self.round(Round::Census, PROBE_TIMEOUT).await;
    }

    /// Answers waiters, detaches streams, and gives the store about this long to hear of it.
    pub async fn stop(&self, patience: Duration) {
        if !self.round(Round::Stop, patience).await {
            // Time for their withdrawals to leave: the store may hear, though it does not answer.
            self.round(Round::Abandon, patience / 4).await;
        }
    }

    pub fn stop_threads(&self) {
        self.threads.iter().for_each(Thread::stop);
        self.watchdogs.stop();
    }

    /// Whether it was done in time.
    async fn round(&self, round: Round, patience: Duration) -> bool {
        let done = self.manager.send(round).timeout(patience).await;
        done.unwrap_or(false)
    }

    pub(super) async fn call(&self, name: Name, op: Op) -> Result<Timed<Answer>, Failure> {
        Ok(self.call_for_stream(name, op).await?.0)
    }

    /// What this node's memory would answer, if it has any of that record.
    pub(super) async fn guess(&self, name: &Name, op: Op) -> Option<Timed<Answer>> {
        let (sender, guessed) = oneshot::channel();
        self.clerks
            .of(name)
            .do_send(Command::Guess(name.clone(), op, sender));
        guessed.await.ok()
    }

    async fn call_for_stream(
        &self,
        name: Name,
        op: Op,
    ) -> Result<(Timed<Answer>, Option<Hold>), Failure> {
        let (caller, answered) = oneshot::channel();
        let clerk = self.clerks.of(&name);
        clerk.do_send(Command::Call(name, op, caller));
        answered.await.unwrap_or(Err(Failure::ShuttingDown))
    }

    /// What the clock of this name's partition read at an instant that has passed, or a little more.
    pub(super) async fn time_at(&self, name: &Name, instant: Instant) -> Result<Millis, Failure> {
        Ok(self.times_at(name, instant).await?.end)
    }

    /// The least and the most that it read.
    pub(super) async fn times_at(
        &self,
        name: &Name,
        instant: Instant,
    ) -> Result<Range<Millis>, Failure> {
        let partition = self.store.partition_of(name);
        loop {
            match self.node.times_at(partition, instant) {
                Some(times) => return Ok(times),
                None => self.call(name.clone(), Op::Look).await?,
            };
        }
    }

    async fn state(&self, name: Name, op: Op) -> Result<Timed<LockState>, Failure> {
        let _permit = self.node.admit()?;
        match self.call(name, op).await?.split() {
            (at, Answer::State(state)) => Ok(at.with(state)),
            (at, other) => Err(at.with(other).into()),
        }
    }
}

/// An idempotency key belongs to one method, API key and lock.
pub(super) fn keyed(
    idempotency_key: Option<&str>,
    [method, api_key, name]: [&str; 3],
    parameters: &impl serde::Serialize,
) -> Option<Keyed> {
    Some(Keyed {
        op: Id::digest(&[method, api_key, name, idempotency_key?]),
        fingerprint: Id::digest(&[&serde_json::to_string(parameters).unwrap_or_default()]),
    })
}
