//! Getting a lock: grants, re-entry, repeats, and taking a request back.

use std::borrow::Cow;

use super::{
    draft::Draft,
    event::{Cause, EventKind},
    id::Id,
    lease::{Count, Lease},
    op::{Answer, Claim, Refusal},
    queue::{Callers, is_superseded},
    receipt::Outcome,
    set::Stance,
    view::{Holder, LockState},
    waiter::{Place, join},
};

/// What a look at a lock says about a claim.
pub enum Finding {
    /// Its operation has been granted before.
    Answered(Answer),
    /// With the place that it has.
    Stands(Stance, Option<Place>),
}

impl Draft<'_> {
    pub fn acquire(&mut self, claim: &Claim, waits: bool, place: Option<Place>) -> Answer {
        let (op, is_own) = (claim.op(), |request| request == claim.request);
        let claim = &*self.with_latest_bond(claim);
        match self.attempt(claim, waits || claim.keep_ms.is_some(), place) {
            Ok(Some(queued @ Answer::Queued(_))) if waits => queued,
            Ok(Some(Answer::Queued(_)) | None) => {
                let position = self.lock.position(op).unwrap_or(0) as u64;
                self.step_aside(op, is_own, self.now);
                Answer::Busy(LockState {
                    position,
                    ..self.view(0)
                })
            }
            Ok(Some(answer)) => {
                // Its repeats at other nodes find the grant when they miss their place.
                self.leave(op, |_| true);
                answer
            }
            Err(refusal) => {
                self.leave(op, is_own);
                Answer::Refused(refusal)
            }
        }
    }

    /// Heartbeats reach a waiter's row, and not its request.
    pub fn with_latest_bond<'a>(&self, claim: &'a Claim) -> Cow<'a, Claim> {
        let waiter = claim.bond.and_then(|_| self.lock.waiter(claim.op()));
        match waiter.filter(|waiter| waiter.bond > claim.bond) {
            Some(waiter) => Cow::Owned(Claim {
                bond: waiter.bond,
                ..claim.clone()
            }),
            None => Cow::Borrowed(claim),
        }
    }

    /// Answers the waiters whose turn has come, for as long as they are this node's callers.
    pub fn serve(&mut self, callers: &dyn Callers, served: &mut Vec<(Id, Answer)>) {
        // A set's own node takes its locks, when it sees that enough of them are ready.
        while let Some(head) = self
            .lock
            .next_in_line()
            .filter(|head| head.set.is_none())
            .cloned()
        {
            for claim in head.requests.iter().filter_map(|&id| callers.claim(id)) {
                match self.acquire(claim, true, Some(head.place())) {
                    Answer::Queued(_) => {}
                    answer => served.push((claim.request, answer)),
                }
            }
            if self.lock.waiter(head.op).is_some() {
                return;
            }
        }
    }

    /// None means busy.
    fn attempt(
        &mut self,
        claim: &Claim,
        waits: bool,
        place: Option<Place>,
    ) -> Result<Option<Answer>, Refusal> {
        if let Some(conversion) = &claim.conversion {
            return self.convert((claim, conversion), waits, place);
        }
        let (stance, place) = match self.examine(claim, place)? {
            Finding::Answered(answer) => return Ok(Some(answer)),
            Finding::Stands(stance, place) => (stance, place),
        };
        let is_new = place.is_none();
        match stance {
            Stance::Free | Stance::Reenters if claim.set.is_none() => {
                self.check_limits(claim, place)?;
                return Ok(Some(self.admit(claim)));
            }
            Stance::Superseded => {
                self.keep_longer(claim);
                return Ok(None);
            }
            // A set needs no place where it re-enters.
            Stance::Reenters => return Ok(Some(Answer::Busy(LockState::default()))),
            // It would wait for itself. One that was there first waits for another run of its owner.
            Stance::Own if is_new => return Ok(None),
            Stance::Paused(left_ms) if !waits => return Err(Refusal::Paused(left_ms)),
            _ => {}
        }
        let mut hindrance = LockState {
            is_contested: stance == Stance::Contested && claim.may_retry && is_new && !waits,
            ..LockState::default()
        };
        if stance == Stance::Busy && claim.may_pass && is_new {
            hindrance.sets_ahead = self.sets_ahead_of(claim);
        }
        if hindrance.is_provisional() {
            return Ok(Some(Answer::Busy(hindrance)));
        }
        let place = waits.then(|| self.enqueue(claim, place)).transpose()?;
        Ok(place.map(Answer::Queued))
    }

    pub fn examine(&mut self, claim: &Claim, place: Option<Place>) -> Result<Finding, Refusal> {
        let place = match self.lock.waiter(claim.op()) {
            Some(waiter) if waiter.fingerprint != claim.fingerprint() => {
                return Err(Refusal::IdempotencyMismatch);
            }
            Some(waiter) if is_superseded(claim, place.is_some(), waiter) => {
                return Ok(Finding::Stands(Stance::Superseded, None));
            }
            Some(waiter) if waiter.earmark.is_some() => {
                return Ok(Finding::Stands(Stance::Earmarked, Some(waiter.place())));
            }
            Some(waiter) => Some(waiter.place()),
            None => match self.repeat(claim, place.is_some())? {
                Some(answer) => return Ok(Finding::Answered(answer)),
                None => place,
            },
        };
        self.refuse_data()?;
        if claim.bond.is_some_and(|bond| self.has_come(bond.until + 1)) {
            return Err(Refusal::SessionEnded);
        }
        let stance = match self.stance(claim, place) {
            open if open.is_open() => self.pause().map_or(open, Stance::Paused),
            closed => closed,
        };
        self.effects.admits |= stance == Stance::Free;
        Ok(Finding::Stands(stance, place))
    }

    fn stance(&self, claim: &Claim, place: Option<Place>) -> Stance {
        let (lock, need) = (&*self.lock, claim.need());
        match lock.lease_held_by(&claim.api_key, &claim.owner) {
            Some(lease) if lease.is_reentered_by(claim) => Stance::Reenters,
            Some(_) => Stance::Own,
            None if !lock.is_turn_of(claim, place) => Stance::Busy,
            None if lock.admits(need) && !lock.is_earmarked_by(&claim.api_key, &claim.owner) => {
                Stance::Free
            }
            None if lock.is_grantable() && lock.crowd().admits(need) => Stance::Contested,
            None => Stance::Busy,
        }
    }

    /// The answer that this operation has had already. It is kept with the lease while that lives.
    fn repeat(&mut self, claim: &Claim, was_queued: bool) -> Result<Option<Answer>, Refusal> {
        let (op, now) = (claim.op(), self.now);
        let mut lease = self
            .lock
            .lease_granted_to(op)
            .map(|lease| (**lease).clone());
        let (count, repeat) = match lease.as_mut().and_then(|lease| count_of(lease, op)) {
            Some(count) if count.fingerprint != claim.fingerprint() => {
                return Err(Refusal::IdempotencyMismatch);
            }
            Some(count) => {
                join(&mut count.requests, claim.request);
                count.repeated_at = now;
                (count.number, count.requests.first() != Some(&claim.request))
            }
            None => match self.earlier_outcome(claim, was_queued)? {
                None => return Ok(None),
                Some(Outcome::Granted { token, count }) => {
                    lease = self.lock.lease(token).map(|lease| (**lease).clone());
                    (count, true)
                }
                Some(outcome) => return Err(outcome.refusal()),
            },
        };
        let mut lease = lease.ok_or(Refusal::StaleToken)?;
        lease.promise(0, now, self.w);
        match claim.bond {
            Some(bond) if lease.bond_to(bond.session).is_none() => return Err(Refusal::StaleToken),
            Some(bond) => lease.extend(bond),
            None => {}
        }
        let holder = Holder {
            count,
            ..self.hand_over(lease, claim)
        };
        Ok(Some(Answer::Granted { holder, repeat }))
    }

    /// Without an idempotency key, only a waiter that was turned away has one.
    fn earlier_outcome(
        &mut self,
        claim: &Claim,
        was_queued: bool,
    ) -> Result<Option<Outcome>, Refusal> {
        match claim.keyed {
            None if was_queued => Ok(self.receipt(claim.op()).map(|receipt| receipt.outcome)),
            keyed => self.recall(keyed),
        }
    }

    pub fn refuse_if_turned_away(&mut self, claim: &Claim) -> Result<(), Refusal> {
        let outcome = self.earlier_outcome(claim, true)?;
        outcome.map_or(Ok(()), |outcome| Err(outcome.refusal()))
    }

    pub fn check_limits(&self, claim: &Claim, place: Option<Place>) -> Result<(), Refusal> {
        let earmarks = self
            .lock
            .earmarks()
            .filter(|it| it.claim.op() != claim.op());
        let holders = self.lock.leases().len() + earmarks.count();
        match self.lock.lease_held_by(&claim.api_key, &claim.owner) {
            Some(lease) if lease.counts.len() >= self.policy.max_count => {
                Err(Refusal::Limit("count"))
            }
            Some(_) => Ok(()),
            None => match (&claim.no_room, place) {
                (Some(refusal), None) => Err(refusal.clone()),
                _ if holders >= self.policy.max_holders => Err(Refusal::Limit("holders_per_lock")),
                _ => Ok(()),
            },
        }
    }

    /// Grants the lock, or re-enters it if the claim's owner holds it.
    pub fn admit(&mut self, claim: &Claim) -> Answer {
        if let Some(lease) = self.lock.lease_held_by(&claim.api_key, &claim.owner) {
            let mut lease = (**lease).clone();
            lease.reenter(claim, self.now, self.w);
            self.effects.concerns_streams |= lease.streamed;
            return self.granted(lease, claim);
        }
        if self.lock.leases().len() == 0 {
            (self.lock.keeper, self.lock.renewed_until) = (self.policy.node, 0);
        }
        let lease = Lease::grant(claim, self.draw(), self.now, self.w);
        self.record(EventKind::Acquired, &lease, self.now);
        self.granted(lease, claim)
    }

    fn granted(&mut self, lease: Lease, claim: &Claim) -> Answer {
        self.effects.grows = true;
        Answer::Granted {
            holder: self.hand_over(lease, claim),
            repeat: false,
        }
    }

    fn hand_over(&mut self, mut lease: Lease, claim: &Claim) -> Holder {
        if claim.streamed {
            lease.attach();
        }
        self.promise_to(claim.bond.map(|bond| bond.session), lease)
    }

    pub fn withdraw(&mut self, op: Id, request: Id) {
        self.leave(op, |other| other == request);
        self.withdraw_from_grant(op, request);
    }

    pub fn suspend(&mut self, claim: &Claim, place: Option<Place>) {
        let (op, request) = (claim.op(), claim.request);
        let was_granted = self.lock.lease_granted_to(op).is_some();
        self.withdraw_from_grant(op, request);
        if was_granted
            && place.is_some()
            && claim.keep_ms.is_some()
            && self.lock.lease_granted_to(op).is_none()
        {
            // With a place, this cannot be refused.
            let _ = self.enqueue(claim, place);
        }
        self.step_aside(op, |other| other == request, self.now);
    }

    pub fn withdraw_from_grant(&mut self, op: Id, request: Id) {
        let lease = self
            .lock
            .lease_granted_to(op)
            .filter(|lease| lease.count() > 0);
        let Some(mut lease) = lease.map(|lease| (**lease).clone()) else {
            return;
        };
        match count_of(&mut lease, op) {
            Some(count) if count.requests == [request] => self.undo(lease, op),
            Some(count) if count.requests.contains(&request) => {
                count.requests.retain(|&other| other != request);
                self.put(lease);
            }
            _ => {}
        }
    }

    /// Takes back a count that none of its callers has heard of, with its terms and its `min_hold`.
    /// The time to live stays, because another caller may have been promised it.
    fn undo(&mut self, mut lease: Lease, op: Id) {
        self.effects.concerns_streams |= lease.streamed;
        let index = lease.counts.iter().position(|count| count.op == op);
        let released = lease.released.extract_if(.., |count| count.op == op).last();
        // Its holder has renewed it, and so counts on it after all.
        let is_relied_on = lease.count() == 1 && lease.is_confirmed();
        match index {
            Some(_) if is_relied_on => {}
            None if is_relied_on && !lease.released_since_renewal => {}
            // No loss to its session, which has not heard of it and may get the same token again.
            Some(index) => _ = self.remove_count(&mut lease, index, None),
            // A release took it, but was meant for an older count, which its caller knew of.
            None => {
                let is_older = |count: &Count| {
                    released
                        .as_ref()
                        .is_some_and(|undone| count.number < undone.number)
                };
                let index = lease.counts.iter().rposition(is_older).unwrap_or(0);
                self.release_count(&mut lease, index, Some(Cause::Released));
            }
        }
        if lease.counts.is_empty() {
            self.end(&lease, Cause::Undone, self.now);
        } else {
            self.put(lease);
        }
    }
}

fn count_of(lease: &mut Lease, op: Id) -> Option<&mut Count> {
    let mut counts = lease.counts.iter_mut().chain(&mut lease.released);
    counts.find(|count| count.op == op)
}
