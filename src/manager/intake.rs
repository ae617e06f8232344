//! The desk's part in an acquire: letting it in, and answering it when it is back from the store.

use std::{sync::Arc, time::Duration};

use super::{
    acquires::{Patience, Unanswered},
    desk::Desk,
    request::Grant,
    usage::Usage,
};
use crate::{
    ledger::Answered,
    metrics::AcquireOutcome,
    node::{Failure, Timed},
    rules::{Answer, Callers, Claim, Id, Name, Op, Quota, Refusal, WAITERS},
    store::StoreError,
};

impl Desk {
    pub fn acquire(&mut self, acquire: Unanswered) {
        let (name, request) = (acquire.name.clone(), acquire.claim.request);
        let will_queue =
            acquire.patience == Patience::Waiting && self.acquires.is_queued_for(&name);
        match self.let_in(acquire) {
            Err(failure) => self.refuse(request, failure),
            // It will most likely just join the queue, so it can share the next hand-off's commit.
            Ok(attempt) if will_queue => self.ledger.push_unhurried(&name, attempt, None),
            Ok(attempt) => self.ledger.push(&name, attempt, None),
        }
    }

    /// Counts an acquire, and returns its first attempt unless the node's limits refuse it outright.
    fn let_in(&mut self, mut acquire: Unanswered) -> Result<Op, Failure> {
        let usage = &mut self.usage.lock();
        if let Some(failure) = self.refusal(&acquire, usage) {
            self.acquires.add(acquire, usage);
            return Err(failure);
        }
        self.acquires.take_up(&acquire.claim, usage);
        if let no_room @ Some(_) = self.no_room(&acquire.claim, usage) {
            Arc::make_mut(&mut acquire.claim).no_room = no_room;
        }
        if let no_place @ Some(_) = self.no_place(&acquire.claim, usage) {
            Arc::make_mut(&mut acquire.claim).no_place = no_place;
        }
        let attempt = acquire.attempt();
        self.acquires.add(acquire, usage);
        Ok(attempt)
    }

    /// Why this node would take on no new lease or waiter for this claim.
    pub fn no_room(&self, claim: &Claim, usage: &Usage) -> Option<Refusal> {
        let limits = &self.node.settings.limits;
        let keyed = usage.keyed_leases + usage.keyed;
        let needed = claim.set.as_ref().map_or(0, |set| set.take as usize);
        Some(if claim.conversion.is_some() {
            return None;
        } else if self.watchdogs.are_behind() {
            Refusal::Behind
        } else if claim.keyed.is_some() && keyed >= limits.idempotency_keys {
            Refusal::Limit("idempotency_keys")
        } else if needed > 0 && usage.leases + usage.acquires + needed > limits.leases {
            Refusal::Limit("leases")
        } else {
            let (key, asking) = (&claim.api_key, &usage.single_by_key);
            let wanted = usage.leases_by_key.get(key) + asking.get(key) + needed.max(1);
            self.node.over_quota(key, Quota::Leases, wanted)?
        })
    }

    /// Why this claim could have a free lock, but not wait for one.
    fn no_place(&self, claim: &Claim, usage: &Usage) -> Option<Refusal> {
        let wanted = usage.waiting_by_key.get(&claim.api_key) + 1;
        let refusal = self.node.over_quota(&claim.api_key, Quota::Waiters, wanted);
        refusal.filter(|_| claim.conversion.is_none())
    }

    fn refusal(&self, acquire: &Unanswered, usage: &Usage) -> Option<Failure> {
        let limits = &self.node.settings.limits;
        Some(if self.node.is_stopping() {
            Failure::ShuttingDown
        } else if acquire.patience == Patience::Waiting && usage.waiting >= limits.waiters {
            Failure::over("waiters")
        } else if acquire.claim.streamed && self.has_all_streams(usage) {
            Failure::over("streams")
        } else if acquire.claim.conversion.is_none()
            && usage.leases + usage.acquires >= limits.leases
        {
            Failure::over("leases")
        } else {
            return None;
        })
    }

    pub fn has_all_streams(&self, usage: &Usage) -> bool {
        usage.streams + usage.streamed >= self.node.settings.limits.streams
    }

    pub fn give_up(&mut self, request: Id) {
        if let Some(acquire) = self.acquires.get_mut(request) {
            acquire.patience = Patience::GaveUp;
            self.ledger.push(&acquire.name, acquire.attempt(), None);
        }
    }

    /// It may have been answered already, with a grant that nobody read.
    pub fn hang_up(&mut self, name: &Name, request: Id, withdrawal: Op) {
        self.acquires
            .remove(request, Some(AcquireOutcome::Cancelled));
        self.ledger.push(name, withdrawal, None);
    }

    /// An acquire has come back from the store. If its caller has hung up, it has been withdrawn.
    pub fn attempted(&mut self, request: Id, answered: Answered) {
        let is_stopping = self.node.is_stopping();
        let Some(acquire) = self.acquires.get_mut(request) else {
            return;
        };
        let (patience, has_place) = (acquire.patience, acquire.place.is_some());
        match answered {
            Ok(answer) => match answer.value {
                Answer::Queued(_) if is_stopping => self.fail(request, Failure::ShuttingDown),
                Answer::Queued(place) => self.acquires.set_place(request, place),
                _ => self.answer(request, patience, answer),
            },
            // One that is in the queue waits an outage out.
            Err(error) if error.is_outage() && patience == Patience::Waiting && has_place => {}
            Err(error) if has_place || matches!(error, StoreError::Unknown(_)) => {
                self.fail(request, error.into());
            }
            Err(error) => self.refuse(request, error.into()),
        }
    }

    /// Passes on the rules' last word. If the caller has just gone, its hang-up is on its way.
    fn answer(&mut self, request: Id, patience: Patience, answer: Timed<Answer>) {
        let claim = self.acquires.claim(request);
        let outcome = match &answer.value {
            Answer::Busy(state) if claim.is_some_and(|claim| claim.keeps_place_in(state)) => None,
            Answer::Busy(state) if state.is_provisional() => None,
            Answer::Busy(state) if state.position > 0 => Some(AcquireOutcome::Timeout),
            Answer::Granted { repeat: true, .. } => None,
            Answer::Granted { holder, .. } if holder.count == 1 => Some(AcquireOutcome::Granted),
            Answer::Granted { .. } => Some(AcquireOutcome::Reentered),
            Answer::Busy(_) if patience == Patience::GaveUp => Some(AcquireOutcome::Timeout),
            Answer::Busy(_) => Some(AcquireOutcome::Busy),
            _ => Some(AcquireOutcome::Error),
        };
        let Some(acquire) = self.acquires.remove(request, outcome) else {
            return;
        };
        if matches!(&answer.value, Answer::Busy(state) if acquire.claim.keeps_place_in(state)) {
            self.acquires.keep(&acquire.claim);
        }
        if outcome == Some(AcquireOutcome::Granted) && acquire.is_counted() {
            let waited = answer.asked.saturating_duration_since(acquire.arrived);
            let since = acquire.place.map_or(answer.now, |place| place.since);
            let in_all_polls = Duration::from_millis(answer.now.saturating_sub(since));
            self.node
                .metrics
                .waited(acquire.group, waited.max(in_all_polls));
        }
        let at = answer.with(());
        let _ = acquire.answer.send(match answer.value {
            Answer::Granted { holder, .. } => {
                let holder = at.with(holder);
                let attach = || {
                    self.streams
                        .attach(&acquire.name, &holder, &mut self.orders)
                };
                let hold = acquire.claim.streamed.then(attach);
                Ok(Grant {
                    holder,
                    hold,
                    is_staked: acquire.staked.is_some_and(|it| it != WAITERS),
                })
            }
            other => Err(at.with(other).into()),
        });
    }

    /// Ends an acquire that has left nothing in the store.
    fn refuse(&mut self, request: Id, failure: Failure) {
        if let Some(acquire) = self.acquires.remove(request, Some(AcquireOutcome::Error)) {
            let _ = acquire.answer.send(Err(failure));
        }
    }

    /// Ends an acquire that may have a place or a grant in the store.
    fn fail(&mut self, request: Id, failure: Failure) {
        if let Some(acquire) = self.acquires.remove(request, Some(AcquireOutcome::Error)) {
            // A set takes its own members back. It may be taking them now, and about to say so.
            if acquire.turn.is_none() {
                self.ledger.push(&acquire.name, acquire.suspension(), None);
            }
            let _ = acquire.answer.send(Err(failure));
        }
    }

    pub fn fail_all(&mut self, wanted: impl Fn(&Unanswered) -> bool) {
        for request in self.acquires.matching(wanted) {
            self.fail(request, Failure::ShuttingDown);
        }
    }
}
