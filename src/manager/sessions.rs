//! Sessions, as their requests' tasks see them through. `rules/session.rs` says why the order is safe.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use smol_str::SmolStr;
use tokio::sync::oneshot;

use super::{
    clerk::Command,
    handle::{Locks, keyed},
    request::{Beat, EndSession, Heartbeat, OpenSession},
};
use crate::{
    metrics::HeartbeatOutcome,
    node::{Failure, Timed},
    rules::{
        Answer, Bond, Id, Millis, Name, Op, Parting, Refusal, Session, SessionOp, SessionState,
        Stake, WAITERS, millis,
    },
    store::MAX_BATCH,
};

/// How many of one session's locks are worked on at once. A heartbeat whose caller has gone does no
/// further step, or its retries would pile up.
const STEP: usize = 8 * MAX_BATCH;

impl Locks {
    pub async fn open_session(&self, open: OpenSession) -> Result<Beat, Failure> {
        let _permit = self.node.admit()?;
        let keyed = keyed(
            open.idempotency_key.as_deref(),
            ["POST", &open.api_key, Name::SESSIONS],
            &(open.ttl, &open.note),
        );
        // A repeat finds the same record. The second half keeps a key that is used again, after its
        // session has ended, from bringing that one back.
        let record = keyed.map_or_else(|| fastrand::u64(..), |keyed| keyed.op.node());
        let id = Id::new(record, fastrand::u64(..));
        let at = self.time_at(&Name::of_session(id), open.received).await?;
        let session = Session {
            id,
            fingerprint: keyed.map(|keyed| keyed.fingerprint),
            api_key: open.api_key,
            client: open.client,
            note: open.note,
            ttl_ms: millis(open.ttl.unwrap_or(self.node.settings.watchdog_timeout)),
            opened_at: at,
            last_seen_at: at,
            ..Session::default()
        };
        let op = SessionOp::Open {
            session,
            no_room: None,
        };
        Ok(beat(self.on_session(id, None, op).await?, open.received))
    }

    pub async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<Beat, Failure> {
        let outcome = self.keep_and_listen(heartbeat).await;
        self.node.metrics.heartbeat(match outcome {
            Ok(_) => HeartbeatOutcome::Kept,
            Err(Failure::Refused(Refusal::SessionEnded)) => HeartbeatOutcome::Ended,
            Err(_) => HeartbeatOutcome::Error,
        });
        outcome
    }

    async fn keep_and_listen(&self, heartbeat: Heartbeat) -> Result<Beat, Failure> {
        let Heartbeat { id, received, .. } = heartbeat;
        let mut news = None;
        if !heartbeat.wait.is_zero() {
            // First, so that no loss comes between the look for losses and the wait for them.
            let (sender, listening) = oneshot::channel();
            let name = Name::of_session(id);
            self.clerks.of(&name).do_send(Command::Listen(name, sender));
            news = listening.await.ok();
        }
        // In a task of its own: a heartbeat counts by its arrival, even if its caller then hangs up.
        let (until, locks) = (received + heartbeat.wait, self.clone());
        let (caller, kept) = oneshot::channel();
        actix::spawn(async move {
            let state = locks.keep(&heartbeat, || !caller.is_closed()).await;
            let _ = caller.send(state);
        });
        let mut state = kept.await.unwrap_or(Err(Failure::ShuttingDown))?;
        while let Some(news) = news.as_mut().filter(|_| state.value.stakes.is_empty())
            && let Ok(Ok(())) = tokio::time::timeout_at(until.into(), news.changed()).await
        {
            state = self.on_session(id, None, SessionOp::Losses).await?;
        }
        Ok(beat(state, received))
    }

    /// Moves the session's deadline, and then that of all it has. Returns it with its losses.
    async fn keep(
        &self,
        heartbeat: &Heartbeat,
        is_awaited: impl Fn() -> bool,
    ) -> Result<Timed<SessionState>, Failure> {
        let Heartbeat {
            id,
            received,
            heard,
            ..
        } = *heartbeat;
        let at = self.time_at(&Name::of_session(id), received).await?;
        let api_key = Some(&heartbeat.api_key);
        let wait_ms = millis(heartbeat.wait);
        let beat = SessionOp::Beat { at, heard, wait_ms };
        let mut state = self.on_session(id, api_key, beat).await?;
        let (stakes, ttl_ms) = (&mut state.value.stakes, state.value.session.ttl_ms);
        let held = Vec::from_iter(stakes.extract_if(.., |stake| stake.lost.is_none()));
        let (mut partings, mut failure) = (Vec::new(), None);
        for stakes in held.chunks(STEP) {
            // A sick shard must not cost the session what it has on the others.
            let extended = self
                .extend((id, received, ttl_ms), stakes, &mut partings)
                .await;
            failure = extended.err().or(failure);
            if !is_awaited() {
                break;
            }
        }
        if let Some(failure) = failure {
            return Err(failure);
        } else if !partings.is_empty() {
            self.on_session(id, None, SessionOp::Strike(partings))
                .await?;
            state = self.on_session(id, None, SessionOp::Losses).await?;
        }
        Ok(state)
    }

    /// Has the watchdogs extend what these stakes stand for, and notes those that are gone.
    async fn extend(
        &self,
        (session, received, ttl_ms): (Id, Instant, Millis),
        stakes: &[Arc<Stake>],
        partings: &mut Vec<Parting>,
    ) -> Result<(), Failure> {
        let mut ops = Vec::with_capacity(stakes.len());
        for Stake { name, tenure, .. } in stakes.iter().map(Arc::as_ref) {
            let until = self.time_at(name, received).await? + ttl_ms;
            let bond = Bond {
                session,
                until,
                ttl_ms,
            };
            ops.push((
                name.clone(),
                Op::Extend {
                    bond,
                    tenure: *tenure,
                },
            ));
        }
        let mut outcome = Ok(());
        for (stake, answer) in stakes.iter().zip(self.watchdogs.run(ops)) {
            let cause = match answer.await.map_err(|_| Failure::ShuttingDown)? {
                Ok(Timed {
                    value: Answer::Gone(cause),
                    ..
                }) => Some(cause),
                Ok(Timed {
                    value: Answer::Left,
                    ..
                }) => None,
                answered => {
                    outcome = answered.map(drop).and(outcome);
                    continue;
                }
            };
            partings.push(Parting {
                name: stake.name.clone(),
                tenure: stake.tenure,
                cause,
                number: (stake.tenure == WAITERS).then_some(stake.number),
            });
        }
        Ok(outcome?)
    }

    /// If this fails halfway, a repeat finishes it. What nobody finishes runs out with the `ttl`.
    pub async fn end_session(&self, end: EndSession) -> Result<(), Failure> {
        let (session, name) = (end.id, Name::of_session(end.id));
        let scope = ["DELETE", &end.api_key, name.as_str()];
        let keyed = keyed(end.idempotency_key.as_deref(), scope, &session);
        let api_key = end.admin.is_none().then_some(&end.api_key);
        let ended = self
            .call(
                name.clone(),
                Op::session(session, api_key, SessionOp::End(keyed)),
            )
            .await?;
        if ended.value == Answer::Done {
            return Ok(());
        }
        let state = shown(ended)?.value;
        let by = end.admin.filter(|_| state.session.api_key != end.api_key);
        let (by, mut stakes) = (by.unwrap_or_default(), state.stakes);
        stakes.retain(|stake| stake.lost.is_none());
        // Waiters first, or one of them could be granted what its own session gives up.
        stakes.sort_by_key(|stake| stake.tenure != WAITERS);
        for stakes in stakes.chunks(STEP) {
            let dismiss = |stake: &Arc<Stake>| {
                let (tenure, by) = (stake.tenure, by.clone());
                let op = Op::Dismiss {
                    session,
                    tenure,
                    by,
                };
                self.call(stake.name.clone(), op)
            };
            try_join_all(stakes.iter().map(dismiss)).await?;
        }
        self.call(
            name,
            Op::session(session, api_key, SessionOp::Forget(keyed)),
        )
        .await?;
        Ok(())
    }

    /// `api_key` is the one that it must belong to, if any.
    pub async fn show_session(
        &self,
        id: Id,
        api_key: Option<&SmolStr>,
    ) -> Result<Timed<SessionState>, Failure> {
        let _permit = self.node.admit()?;
        self.on_session(id, api_key, SessionOp::Check).await
    }

    /// The session as this node remembers it, unless that leaves it little time or no room.
    pub(super) async fn recall_session(
        &self,
        id: Id,
        api_key: &SmolStr,
    ) -> Result<Timed<SessionState>, Failure> {
        let check = Op::session(id, Some(api_key), SessionOp::Check);
        let guessed = self.guess(&Name::of_session(id), check).await;
        let is_good = |state: &Timed<SessionState>| {
            let session = &state.value.session;
            state.value.has_room && state.now + session.ttl_ms / 2 < session.deadline()
        };
        match guessed
            .and_then(|answer| shown(answer).ok())
            .filter(is_good)
        {
            Some(state) => Ok(state),
            None => self.show_session(id, Some(api_key)).await,
        }
    }

    pub(super) async fn on_session(
        &self,
        id: Id,
        api_key: Option<&SmolStr>,
        op: SessionOp,
    ) -> Result<Timed<SessionState>, Failure> {
        shown(
            self.call(Name::of_session(id), Op::session(id, api_key, op))
                .await?,
        )
    }
}

fn shown(answer: Timed<Answer>) -> Result<Timed<SessionState>, Failure> {
    match answer.split() {
        (at, Answer::Session(state)) => Ok(at.with(state)),
        (at, other) => Err(at.with(other).into()),
    }
}

fn beat(state: Timed<SessionState>, received: Instant) -> Beat {
    let SessionState {
        session, stakes, ..
    } = state.value;
    Beat {
        id: session.id,
        until: received + Duration::from_millis(session.ttl_ms),
        seq: session.seq,
        lost: stakes,
    }
}
