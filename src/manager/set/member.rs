//! One name of a set, and what its lock has last said.

use std::{sync::Arc, time::Duration};

use tokio::sync::{oneshot, watch};

use crate::{
    manager::{
        acquiring::IfDropped,
        handle::Locks,
        request::{Acquire, Grant},
    },
    metrics::{AcquireOutcome, Metrics},
    node::{Failure, Timed},
    rules::{Answer, Claim, Holder, Name, Op, Place, Stance, Standing, Step},
};

pub enum Seen {
    Nothing,
    Granted {
        holder: Box<Timed<Holder>>,
        repeat: bool,
    },
    Stands(Timed<Box<Standing>>),
}

pub struct Member<'a> {
    pub acquire: &'a Acquire,
    pub claim: Arc<Claim>,
    pub seen: Seen,
    pub place: watch::Sender<Option<Place>>,
    /// While its clerk has it as a waiter. An answer ends that.
    pub waiter: Option<oneshot::Receiver<Result<Grant, Failure>>>,
    if_dropped: IfDropped<'a>,
}

impl<'a> Member<'a> {
    pub fn new(locks: &'a Locks, acquire: &'a Acquire, claim: Claim) -> Self {
        Self {
            if_dropped: locks.if_dropped(&acquire.name, &claim),
            claim: Arc::new(claim),
            seen: Seen::Nothing,
            place: watch::Sender::new(None),
            waiter: None,
            acquire,
        }
    }

    pub fn name(&self) -> &'a Name {
        &self.acquire.name
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Claim)) {
        change(Arc::make_mut(&mut self.claim));
    }

    pub fn standing(&self) -> Option<&Standing> {
        match &self.seen {
            Seen::Stands(standing) => Some(&standing.value),
            Seen::Nothing | Seen::Granted { .. } => None,
        }
    }

    /// None once it is granted, which is less than any stance.
    pub fn stance(&self) -> Option<Stance> {
        self.standing().map(|standing| standing.stance)
    }

    pub fn has_begun(&self) -> bool {
        self.stance() <= Some(Stance::Earmarked)
    }

    /// Whether no queue stands between it and its lock.
    pub fn is_sure(&self) -> bool {
        matches!(self.stance(), None | Some(Stance::Reenters))
    }

    /// Whether waiting would get it nowhere, since it would wait for its own owner.
    pub fn is_hopeless(&self) -> bool {
        let standing = self.standing();
        standing.is_some_and(|standing| standing.stance == Stance::Own && standing.rank.is_none())
    }

    /// Keeps a grant or a standing as what it has seen, and returns `Done` for those.
    pub async fn step(&mut self, locks: &Locks, step: Step) -> Result<Answer, Failure> {
        let (claim, place) = (self.claim.clone(), *self.place.borrow());
        let op = Op::Step { claim, step, place };
        let (at, answer) = locks.call(self.name().clone(), op).await?.split();
        match answer {
            Answer::Granted { holder, repeat } => {
                let holder = Box::new(at.with(holder));
                self.seen = Seen::Granted { holder, repeat };
            }
            Answer::Standing(standing) => self.seen = Seen::Stands(at.with(standing)),
            Answer::Refused(refusal) => return Err(Failure::Refused(refusal)),
            other => return Ok(other),
        }
        Ok(Answer::Done)
    }

    pub async fn enrol_grant(&mut self, locks: &Locks) -> Result<(), Failure> {
        if let (Some(bond), Seen::Granted { holder, .. }) = (self.claim.bond, &mut self.seen) {
            locks.enrol_grant(self.acquire, bond, holder).await?;
        }
        Ok(())
    }

    pub fn count_grant(&self, metrics: &Metrics, is_chosen: bool) -> Option<Timed<Holder>> {
        let (Seen::Granted { holder, repeat }, true) = (&self.seen, is_chosen) else {
            return None;
        };
        let group = metrics.group_of(self.name().as_str());
        match (repeat, holder.value.count) {
            (true, _) => {}
            (false, 1) => {
                let since = self.place.borrow().map_or(holder.now, |place| place.since);
                let in_all_polls = Duration::from_millis(holder.now.saturating_sub(since));
                let waited = (holder.asked).saturating_duration_since(self.acquire.arrived);
                metrics.acquire(group, AcquireOutcome::Granted);
                metrics.waited(group, waited.max(in_all_polls));
            }
            (false, _) => metrics.acquire(group, AcquireOutcome::Reentered),
        }
        Some((**holder).clone())
    }

    /// Nothing is left to take back.
    pub fn finish(&mut self) {
        self.if_dropped.withdrawal = None;
    }

    pub fn suspend(&mut self) {
        let (claim, place) = (self.claim.clone(), *self.place.borrow());
        self.if_dropped.withdrawal = Some(Op::Suspend { claim, place });
    }
}
