//! A decision while it is being made: the lock as changed so far, and what goes with the changes.

use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use smol_str::SmolStr;

use super::{
    event::{Cause, Event, EventKind},
    id::{Id, NodeId},
    lease::{Count, Lease},
    lock::{Lock, Mirror, Row},
    name::Name,
    op::{Keyed, Refusal},
    receipt::{Outcome, REPEAT_MS, Receipt, end_of},
    session::{Parting, Tenure, parting_of},
    tagged::{UNDRAWN, resolve},
    time::Millis,
    upkeep::Renewal,
    view::{Holder, LockState},
};

/// The receipt for a lease's end outlasts W by this much, so that a slow node still finds it.
const END_SLACK_MS: Millis = 5_000;
/// How many released counts a lease keeps.
const RELEASED_COUNTS: usize = 16;

/// The deciding node, and its settings.
#[derive(Clone, Debug)]
pub struct Policy {
    pub node: NodeId,
    /// No other node can use this store, so every other one that a record names is gone.
    pub alone: bool,
    /// Users' transactions in the store can check and pin leases.
    pub has_fences: bool,
    pub watchdog_ms: Millis,
    /// How far from the time of a decision its commit may be.
    pub slack_ms: Millis,
    pub max_count: usize,
    pub max_holders: usize,
    pub max_waiters: usize,
    pub max_stakes: usize,
}

/// What the deciding node knows besides the lock.
#[derive(Clone, Debug)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    /// The store's clock, or a little later. If it were earlier, promises would be too long.
    pub now: Millis,
    /// The node has heard from the store without a break through this time.
    pub contact: Range<Millis>,
    /// The last time that it could not.
    pub outage: Range<Millis>,
    /// Nothing is granted before this, because the store has lost data.
    pub paused_until: Millis,
    /// How many numbers the same batch draws for other locks.
    pub drawn: u64,
}

impl Context<'_> {
    /// The times on the store's clock that are near enough to `now` for any commit.
    pub fn window(&self) -> RangeInclusive<Millis> {
        self.now.saturating_sub(self.policy.slack_ms)..=self.now + self.policy.slack_ms
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ended {
    pub token: u64,
    pub cause: Cause,
    pub held_ms: Millis,
}

impl Ended {
    pub fn resolve(&mut self, stamp: u64) {
        resolve(&mut self.token, stamp);
    }
}

/// What a decision does besides changing rows, and what it rests on besides them.
#[derive(Debug, Default)]
pub struct Effects {
    pub events: Vec<Event>,
    /// Each with its id, and until when it is kept.
    pub receipts: Vec<(Id, Millis, Receipt)>,
    /// Receipts that were taken not to exist.
    pub absent: Vec<Id>,
    pub ended: Vec<Ended>,
    /// For the sessions whose tenures have ended, so that they need not wait for a heartbeat.
    pub partings: Vec<(Id, Parting)>,
    pub renewals: Vec<Renewal>,
    /// A session has run out.
    pub has_lapsed: bool,
    /// How many tokens and tickets it needs.
    pub draws: u64,
    /// It finds the way open for a new holder or an upgrade, which a pin would close.
    pub admits: bool,
    /// It takes room for a new lease, count or waiter.
    pub grows: bool,
    /// A stream, or a heartbeat that waits, at some node may want to hear of it.
    pub concerns_streams: bool,
}

pub struct Draft<'a> {
    pub name: &'a Name,
    pub lock: &'a mut Lock,
    pub context: &'a Context<'a>,
    pub policy: &'a Policy,
    pub now: Millis,
    pub w: Millis,
    /// The receipts that the store has shown.
    pub known: &'a [(Id, Receipt)],
    /// Each row that was changed, and what it was just before.
    pub undo: Vec<(u64, Option<Row>)>,
    /// The times on the store's clock at which the decision is right.
    pub window: RangeInclusive<Millis>,
    pub effects: Effects,
}

impl Draft<'_> {
    pub fn set(&mut self, number: u64, row: Option<Row>) {
        let old = self.lock.set(number, row);
        self.undo.push((number, old));
    }

    /// Writes a lease's row. The mirror must last as long as any promise.
    pub fn put(&mut self, lease: Lease) -> Holder {
        self.rely_on(&lease);
        let promised_until = lease.promised_until.max(lease.bonded_until());
        self.lock.renewed_until = self.lock.renewed_until.max(promised_until);
        let old = self.lock.lease(lease.token);
        if old.is_some_and(|old| old.shown_note() != lease.shown_note()) {
            self.record(EventKind::Updated, &lease, self.now);
        }
        let holder = self.holder(&lease);
        self.set(lease.token, Some(Row::Lease(Arc::new(lease))));
        holder
    }

    /// Writes a lease's row, and shows it with only the time to live that this caller can count on.
    pub fn promise_to(&mut self, session: Option<Id>, mut lease: Lease) -> Holder {
        let bond = session.and_then(|session| lease.bond_to(session));
        let tenure = session.and_then(|session| lease.tenure_of(session));
        let most = bond.map_or_else(
            || {
                lease.promise_bonded_time(self.now + self.w);
                lease.unbonded_expiry(self.now + self.w)
            },
            // The deadline rests on an estimate of the store's clock, which `now` can undercut.
            |bond| bond.until.min(self.now + bond.ttl_ms),
        );
        let mut holder = self.put(lease);
        holder.expires_at = holder.expires_at.min(most);
        (holder.session, holder.tenure) = (session.or(holder.session), tenure);
        holder
    }

    pub fn draw(&mut self) -> u64 {
        self.effects.draws += 1;
        UNDRAWN + self.context.drawn + self.effects.draws - 1
    }

    /// The commit must come while the stored form of this lease still lasts.
    pub fn rely_on(&mut self, lease: &Lease) {
        if let Some(stored) = self
            .lock
            .lease(lease.token)
            .filter(|_| lease.token < UNDRAWN)
        {
            self.commit_by(stored.ends_at());
        }
    }

    pub fn commit_by(&mut self, time: Millis) {
        self.window = *self.window.start()..=time.min(*self.window.end());
    }

    /// Whether a time has come. If so, the commit must not come before it.
    pub fn has_come(&mut self, time: Millis) -> bool {
        if time <= self.now {
            self.window = time.max(*self.window.start())..=*self.window.end();
        }
        time <= self.now
    }

    /// How much longer grants are paused, if they are.
    pub fn pause(&mut self) -> Option<Millis> {
        let until = self.context.paused_until;
        (!self.has_come(until)).then(|| until - self.now)
    }

    pub fn holder(&self, lease: &Lease) -> Holder {
        Holder {
            waiting: self.lock.waiters().len() as u64,
            ..lease.holder(self.lock.renewed_until.min(self.now + self.w))
        }
    }

    pub fn record(&mut self, kind: EventKind, lease: &Lease, at: Millis) {
        self.effects.events.push(Event {
            name: self.name.clone(),
            kind,
            owner: lease.owner.clone(),
            token: lease.current_token(),
            at,
            note: lease.shown_note().clone(),
            ..Event::default()
        });
    }

    /// Ends a lease as of `at`. The `min_hold` of its counts stands.
    pub fn end(&mut self, lease: &Lease, cause: Cause, at: Millis) {
        self.set(lease.token, None);
        self.record(EventKind::Ended(cause), lease, at);
        self.reserve(lease, lease.reserves_until());
        for count in lease.all_counts() {
            self.retire(count, Outcome::Stale);
        }
        for (index, count) in lease.counts.iter().enumerate() {
            if count.bond.is_some() && lease.newest_count_of(count.session()) == Some(index) {
                self.part(lease.token, count, Some(cause));
            }
        }
        if lease.streamed && lease.token < UNDRAWN {
            let until = self.now + self.w + END_SLACK_MS;
            self.keep(end_of(lease.token), until, None, Outcome::Ended(cause));
            self.effects.concerns_streams = true;
        }
        self.effects.ended.push(Ended {
            token: lease.token,
            cause,
            held_ms: at.saturating_sub(lease.acquired_at),
        });
    }

    /// Ends the tenure of a session whose last count on a lease this is. Without a cause, that is by
    /// its own wish. The receipt is for its next heartbeat, which would otherwise say `vanished`.
    pub fn part(&mut self, token: u64, count: &Count, cause: Option<Cause>) {
        let (Some(bond), request) = (count.bond, count.tenure) else {
            return;
        };
        let (until, outcome) = match cause {
            Some(cause) => (bond.until.max(self.now), Outcome::Ended(cause)),
            None => (self.now + bond.ttl_ms.min(self.w), Outcome::Left),
        };
        self.keep(parting_of(request), until + END_SLACK_MS, None, outcome);
        // A session whose lease is abandoned has most likely ended itself.
        if token < UNDRAWN && cause != Some(Cause::Abandoned) {
            let parting = Parting {
                name: self.name.clone(),
                tenure: Tenure { token, request },
                cause,
                number: None,
            };
            self.effects.partings.push((bond.session, parting));
        }
    }

    /// Takes a count off a lease. `cause` is for its session, if that has no other there.
    pub fn remove_count(&mut self, lease: &mut Lease, index: usize, cause: Option<Cause>) -> Count {
        let count = lease.remove_count(index);
        if lease.newest_count_of(count.session()).is_none() {
            self.part(lease.token, &count, cause);
        }
        count
    }

    /// Releases one of a lease's counts. Its `min_hold` stands. `cause` is for its session.
    pub fn release_count(&mut self, lease: &mut Lease, index: usize, cause: Option<Cause>) {
        if lease.released.len() >= RELEASED_COUNTS {
            let oldest = lease.released.remove(0);
            self.reserve(lease, lease.acquired_at + oldest.min_hold_ms);
            let (token, count) = (lease.token, oldest.number);
            self.retire(&oldest, Outcome::Granted { token, count });
        }
        let count = self.remove_count(lease, index, cause);
        lease.released.push(count);
        lease.released_since_renewal = true;
    }

    /// Hands the `min_hold` of counts that are forgotten to the header.
    pub fn reserve(&mut self, lease: &Lease, until: Millis) {
        if until > self.lock.header.reserved_until.max(lease.acquired_at) && !self.has_come(until) {
            self.lock.header.reserved_until = until;
            self.lock.header.reserved_by = lease.owner.clone();
        }
    }

    pub fn clear_reservation(&mut self) {
        self.lock.header.reserved_until = 0;
        self.lock.header.reserved_by = SmolStr::default();
    }

    /// Leaves a receipt for a count that its lease keeps no longer, if a repeat may still come.
    fn retire(&mut self, count: &Count, outcome: Outcome) {
        let until = count.at.max(count.repeated_at) + REPEAT_MS;
        if count.fingerprint.is_some() && until > self.now {
            self.keep(count.op, until, count.fingerprint, outcome);
        }
    }

    pub fn remember(&mut self, keyed: Option<Keyed>, outcome: impl FnOnce() -> Outcome) {
        if let Some(Keyed { op, fingerprint }) = keyed {
            self.keep(op, self.now + REPEAT_MS, Some(fingerprint), outcome());
        }
    }

    /// What an earlier request with the same idempotency key came to.
    pub fn recall(&mut self, keyed: Option<Keyed>) -> Result<Option<Outcome>, Refusal> {
        match keyed.and_then(|keyed| Some((keyed, self.receipt(keyed.op)?))) {
            Some((keyed, receipt)) if receipt.fingerprint != Some(keyed.fingerprint) => {
                Err(Refusal::IdempotencyMismatch)
            }
            found => Ok(found.map(|(_, receipt)| receipt.outcome)),
        }
    }

    /// One that the store has not shown is taken not to exist, which the commit then checks.
    pub fn receipt(&mut self, id: Id) -> Option<Receipt> {
        let new = self.effects.receipts.iter().map(|(id, _, new)| (id, new));
        let mut all = new.chain(self.known.iter().map(|(id, known)| (id, known)));
        let found = all.find(|(other, _)| **other == id).map(|(_, r)| r.clone());
        if found.is_none() {
            self.effects.absent.push(id);
        }
        found
    }

    pub fn view(&self, waiters: usize) -> LockState {
        let reservation = self.lock.reservation();
        let reservation = reservation.filter(|(until, _)| *until > self.now);
        let waiters = self.lock.waiters().take(waiters);
        LockState {
            holders: self.lock.leases().map(|lease| self.holder(lease)).collect(),
            foreign: match &self.lock.mirror {
                Mirror::Foreign(holders) => holders.clone(),
                _ => Vec::new(),
            },
            reserved_until: reservation.map_or(0, |(until, _)| until),
            reserved_by: reservation.map(|(_, by)| by.clone()).unwrap_or_default(),
            is_pinned: self.lock.is_pinned,
            waiting: self.lock.waiters().len() as u64,
            waiters: waiters.map(|waiter| (**waiter).clone()).collect(),
            ..LockState::default()
        }
    }

    pub fn refuse_data(&self) -> Result<(), Refusal> {
        match self.lock.mirror {
            Mirror::Data => Err(Refusal::NotALock),
            _ => Ok(()),
        }
    }

    pub fn keep(&mut self, id: Id, until: Millis, fingerprint: Option<Id>, outcome: Outcome) {
        let receipt = Receipt {
            fingerprint,
            outcome,
            unknown: Vec::new(),
        };
        self.effects.receipts.push((id, until, receipt));
    }
}
