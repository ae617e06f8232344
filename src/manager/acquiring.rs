//! One acquire, as its request's task sees it through: the claim, the wait, and its session's part.

use std::{sync::Arc, time::Duration};

use actix::Addr;
use tokio::sync::{oneshot, watch};

use super::{
    acquires::{Patience, Unanswered},
    claims::fingerprinted,
    clerk::{Clerk, Command},
    handle::{Locks, keyed},
    request::{Acquire, Convert, Grant, Terms},
};
use crate::{
    metrics::AcquireOutcome,
    node::{Failure, Timed},
    rules::{
        Answer, Bond, Claim, Conversion, Holder, Id, Millis, Name, Op, Place, Refusal, SessionOp,
        SessionState, Tenure, WAITERS,
    },
};

/// How often a waiter tries to make its stake while the store is away.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Two estimates of a store's clock differ by about this much.
const CLOCK_NOISE_MS: Millis = 2;

/// Tells the lock's clerk when a caller goes away, even with its grant already in the channel.
pub struct IfDropped<'a> {
    clerk: &'a Addr<Clerk>,
    name: &'a Name,
    request: Id,
    /// None once the caller has its answer.
    pub withdrawal: Option<Op>,
}

impl Drop for IfDropped<'_> {
    fn drop(&mut self) {
        if let Some(withdrawal) = self.withdrawal.take() {
            let (name, request) = (self.name.clone(), self.request);
            self.clerk
                .do_send(Command::HangUp(name, request, withdrawal));
        }
    }
}

impl Locks {
    /// If this is dropped before it returns, its place or its grant is taken back.
    pub async fn acquire(&self, acquire: Acquire) -> Result<Grant, Failure> {
        let scope = ["POST", &acquire.api_key, acquire.name.as_str()];
        let key = acquire.idempotency_key.as_deref();
        let mut claim = self.claim(&acquire, keyed(key, scope, &fingerprinted(&acquire.terms)));
        if claim.keep_ms.is_some() {
            claim.asked = self.times_at(&acquire.name, acquire.received).await?;
        }
        if let Some(session) = acquire.terms.session {
            // Boxed, so that every acquire does not carry room for it.
            return Box::pin(self.acquire_under(session, &acquire, claim)).await;
        }
        self.ask_or_withdraw(&acquire, claim).await
    }

    /// If this is dropped, it leaves the queue. A change that has been made stays.
    pub async fn convert(&self, convert: Convert) -> Result<Grant, Failure> {
        let (renew, arrived) = (convert.renew, convert.arrived);
        let acquire = Acquire {
            name: renew.name,
            arrived,
            received: arrived,
            api_key: renew.caller.api_key.clone(),
            client: Default::default(),
            idempotency_key: None,
            terms: Terms {
                wait: convert.wait,
                lease: renew.lease,
                hold: renew.hold,
                shared: convert.shared,
                ..Terms::default()
            },
        };
        let (caller, note) = (renew.caller, renew.note);
        let claim = Claim {
            conversion: Some(Box::new(Conversion { caller, note })),
            ..self.claim(&acquire, None)
        };
        let grant = self.ask_or_withdraw(&acquire, claim).await?;
        // Its session must know the token by which to report a loss.
        let holder = &grant.holder.value;
        if let Some(session) = holder.session.filter(|_| holder.token != holder.row) {
            let (name, tenure, token) = (acquire.name, holder.tenure(), holder.token);
            let enrol = SessionOp::Enrol {
                name,
                tenure,
                token,
            };
            self.on_session(session, None, enrol).await?;
        }
        Ok(grant)
    }

    async fn ask_or_withdraw(&self, acquire: &Acquire, claim: Claim) -> Result<Grant, Failure> {
        let mut if_dropped = self.if_dropped(&acquire.name, &claim);
        let outcome = self.ask(acquire, Arc::new(claim), None).await;
        if_dropped.withdrawal = None;
        outcome
    }

    /// The lock is asked first, on what this node remembers of the session. The session's own record
    /// then has the last word, before the caller hears anything.
    async fn acquire_under(
        &self,
        id: Id,
        acquire: &Acquire,
        mut claim: Claim,
    ) -> Result<Grant, Failure> {
        let (name, api_key) = (&acquire.name, Some(&acquire.api_key));
        let mut if_dropped = self.if_dropped(name, &claim);
        let (queued, places) = watch::channel(None);
        let mut session = self.recall_session(id, &acquire.api_key).await?;
        loop {
            let bond = self.bond(name, &session).await?;
            claim.bind(bond, session.value.has_room);
            let claim = Arc::new(claim.clone());
            let outcome = tokio::select! {
                biased;
                outcome = self.ask(acquire, claim.clone(), Some(queued.clone())) => outcome,
                refusal = self.enrol_waits(acquire, bond, places.clone()) => return Err(refusal),
            };
            let outcome = match outcome {
                Ok(grant) if grant.is_staked => Ok(grant),
                Ok(mut grant) => {
                    let enrolled = self.enrol_grant(acquire, bond, &mut grant.holder).await;
                    enrolled.and(Ok(grant))
                }
                Err(Failure::Busy(state)) if claim.keeps_place_in(&state.value) => {
                    let enrolled = self.enrol(acquire, bond, WAITERS, 0).await;
                    enrolled.and(Err(Failure::Busy(state)))
                }
                // Only its bond is known to have run out. Heartbeats may have missed its row.
                Err(Failure::Refused(Refusal::SessionEnded)) => {
                    session = self.on_session(id, api_key, SessionOp::Check).await?;
                    continue;
                }
                Err(refusal @ (Failure::Busy(_) | Failure::Refused(_))) => {
                    let checked = self.on_session(id, api_key, SessionOp::Check).await;
                    checked.and(Err(refusal))
                }
                Err(failure) => Err(failure),
            };
            match &outcome {
                Ok(_) | Err(Failure::Busy(_)) => if_dropped.withdrawal = None,
                Err(Failure::Refused(_)) => {}
                Err(_) => {
                    let place = *places.borrow();
                    if_dropped.withdrawal = Some(Op::Suspend { claim, place });
                }
            }
            return outcome;
        }
    }

    /// `queued` gets each place of the acquire, and has the one that it had before.
    async fn ask(
        &self,
        acquire: &Acquire,
        mut claim: Arc<Claim>,
        queued: Option<watch::Sender<Option<Place>>>,
    ) -> Result<Grant, Failure> {
        let mut retry = 0;
        loop {
            match self.ask_once(acquire, claim.clone(), queued.clone()).await {
                Err(Failure::Busy(state)) if state.value.is_provisional() => {
                    retry += 1;
                    Box::pin(self.clear_way(Arc::make_mut(&mut claim), &state.value, retry)).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn ask_once(
        &self,
        acquire: &Acquire,
        claim: Arc<Claim>,
        queued: Option<watch::Sender<Option<Place>>>,
    ) -> Result<Grant, Failure> {
        let group = self.node.metrics.group_of(acquire.name.as_str());
        let permit = self.node.admit().inspect_err(|_| {
            self.node.metrics.acquire(group, AcquireOutcome::Error);
        })?;
        let (wait, request) = (acquire.terms.wait, claim.request);
        let (answer, mut answered) = oneshot::channel();
        let clerk = self.clerks.of(&acquire.name);
        clerk.do_send(Command::Acquire(Box::new(Unanswered {
            name: acquire.name.clone(),
            claim,
            group,
            arrived: acquire.arrived,
            answer,
            patience: if wait.is_zero() {
                Patience::None
            } else {
                Patience::Waiting
            },
            place: queued.as_ref().and_then(|queued| *queued.borrow()),
            queued,
            turn: None,
            staked: None,
        })));
        let outcome = if wait.is_zero() {
            answered.await
        } else {
            // Waiters have limits of their own.
            drop(permit);
            match tokio::time::timeout_at((acquire.arrived + wait).into(), &mut answered).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    clerk.do_send(Command::GiveUp(request));
                    answered.await
                }
            }
        };
        outcome.unwrap_or(Err(Failure::ShuttingDown))
    }

    /// Makes a stake whenever the acquire is queued without one. It returns only if the session
    /// refuses that.
    pub(super) async fn enrol_waits(
        &self,
        acquire: &Acquire,
        bond: Bond,
        mut places: watch::Receiver<Option<Place>>,
    ) -> Failure {
        while places.changed().await.is_ok() {
            while let Err(failure) = self.enrol(acquire, bond, WAITERS, 0).await {
                if let Failure::Refused(_) = failure {
                    return failure;
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        Failure::ShuttingDown
    }

    pub(super) async fn enrol_grant(
        &self,
        acquire: &Acquire,
        bond: Bond,
        granted: &mut Timed<Holder>,
    ) -> Result<(), Failure> {
        let (tenure, token) = (granted.value.tenure(), granted.value.token);
        let extended = self.enrol(acquire, bond, tenure, token).await?;
        // If the lease has ended meanwhile, the next heartbeat says so.
        if let Some((at, Answer::Renewed(holder))) = extended.map(Timed::split) {
            let count = granted.value.count;
            *granted = at.with(Holder { count, ..holder });
        }
        Ok(())
    }

    /// Makes a stake, and catches up with any heartbeat that came since `bond` and so has missed it.
    pub(super) async fn enrol(
        &self,
        acquire: &Acquire,
        bond: Bond,
        tenure: Tenure,
        token: u64,
    ) -> Result<Option<Timed<Answer>>, Failure> {
        let (name, api_key) = (acquire.name.clone(), Some(&acquire.api_key));
        let enrol = SessionOp::Enrol {
            name,
            tenure,
            token,
        };
        let session = self.on_session(bond.session, api_key, enrol).await?;
        let latest = self.bond(&acquire.name, &session).await?;
        // On two clocks, the same deadline can come out a little later.
        if latest.until <= bond.until + CLOCK_NOISE_MS {
            return Ok(None);
        }
        let extend = Op::Extend {
            bond: latest,
            tenure,
        };
        Ok(Some(self.call(acquire.name.clone(), extend).await?))
    }

    /// The session's deadline, on the clock of a lock.
    pub(super) async fn bond(
        &self,
        name: &Name,
        state: &Timed<SessionState>,
    ) -> Result<Bond, Failure> {
        let session = &state.value.session;
        self.time_at(name, state.asked).await?;
        let [from, to] =
            [&Name::of_session(session.id), name].map(|name| self.store.partition_of(name));
        Ok(Bond {
            session: session.id,
            until: self.node.convert(session.deadline(), from, to),
            ttl_ms: session.ttl_ms,
        })
    }

    pub(super) fn if_dropped<'a>(&'a self, name: &'a Name, claim: &Claim) -> IfDropped<'a> {
        let (op, request) = (claim.op(), claim.request);
        IfDropped {
            clerk: self.clerks.of(name),
            name,
            request,
            withdrawal: Some(Op::Withdraw { op, request }),
        }
    }
}
