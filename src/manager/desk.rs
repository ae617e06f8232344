//! A share of the node's names, and what is done about each request and each outcome there. It has
//! no timers and starts no I/O.

use std::{collections::BTreeSet, mem, sync::Arc};

use actix::Recipient;
use tokio::sync::oneshot;

use super::{
    acquires::Acquires,
    attendance::Attendance,
    hold::{Closed, Hold},
    kept::Kept,
    streams::Streams,
    usage::SharedUsage,
};
use crate::{
    ledger::{Answered, Finished, Known, Ledger, Outcome, Touched},
    node::{Failure, Node, Timed},
    rules::{Answer, Id, Lock, Millis, Mirror, Name, Op, Parting, SessionOp, Step},
    store::{Hint, Store},
    watchdog::{Duty, Order, Orders, Plan, Report, Watchdogs},
};

/// Where the answer to a renewal, a release, a break or an inspection goes.
pub type Caller = oneshot::Sender<Result<(Timed<Answer>, Option<Hold>), Failure>>;

/// An operation that a decision about another record has called for. Nobody waits for its answer.
pub struct Errand {
    pub name: Name,
    op: Op,
    haste: Haste,
}

/// How long an errand may wait for company.
enum Haste {
    Now,
    Soon,
    Later,
}

pub struct Desk {
    pub node: Arc<Node>,
    pub ledger: Ledger<Option<Caller>>,
    pub acquires: Acquires,
    pub streams: Streams,
    pub kept: Kept,
    pub attendance: Attendance,
    pub orders: Orders,
    pub watchdogs: Watchdogs,
    pub usage: SharedUsage,
    /// Takes an errand to the desk that has its record, which may be this one.
    send: Box<dyn Fn(Errand) + Send>,
    /// Withdrawals that the store has not taken yet. Until it does, a lock may be held by nobody.
    owed: Vec<(Name, Op)>,
    /// Locks that may have changed, and could not be looked at.
    doubted: BTreeSet<Name>,
    /// Locks for whose release by a Redisson client the node listens.
    foreign: BTreeSet<Name>,
    /// By partition, the last loss of data that has been acted on.
    losses: Vec<Millis>,
}

impl Desk {
    pub fn new(
        (node, store): (Arc<Node>, Arc<dyn Store>),
        (watchdogs, usage): (Watchdogs, SharedUsage),
        (clerk, send): (Recipient<Closed>, Box<dyn Fn(Errand) + Send>),
    ) -> Self {
        Self {
            losses: vec![0; store.partitions()],
            ledger: Ledger::new(node.clone(), store, 0),
            acquires: Acquires::new(node.clone(), usage.clone()),
            streams: Streams::new(node.clone(), usage.clone(), clerk),
            kept: Kept::new(node.clone(), usage.clone()),
            attendance: Attendance::new(node.clone(), usage.clone()),
            orders: Orders::default(),
            owed: Vec::new(),
            doubted: BTreeSet::new(),
            foreign: BTreeSet::new(),
            watchdogs,
            usage,
            send,
            node,
        }
    }

    pub fn call(&mut self, name: &Name, mut op: Op, caller: Caller) {
        if let Op::Session(call) = &mut op
            && let SessionOp::Open { session, no_room } = &mut call.op
        {
            *no_room = self.attendance.opening(&session.api_key);
        }
        if let Op::Step { claim, step, .. } = &mut op
            && matches!(step, Step::Earmark(_) | Step::Take(_) | Step::EndWait)
            && let no_room @ Some(_) = self.no_room(claim, &self.usage.lock())
        {
            Arc::make_mut(claim).no_room = no_room;
        }
        let failure = match op {
            Op::Step {
                step: Step::Probe, ..
            } if self.node.is_stopping() => Failure::ShuttingDown,
            Op::Renew { streamed: true, .. } if self.node.is_stopping() => Failure::ShuttingDown,
            Op::Renew { streamed: true, .. } if self.has_all_streams(&self.usage.lock()) => {
                Failure::over("streams")
            }
            op => return self.ledger.push(name, op, Some(caller)),
        };
        let _ = caller.send(Err(failure));
    }

    /// Keeps this node's waiters from lapsing, and makes up for lost hints and failed calls.
    pub fn refresh(&mut self) {
        self.pay_owed();
        for name in self.acquires.awaited() {
            self.ledger.push(name, Op::Refresh, None);
        }
        for partition in 0..self.losses.len() {
            let loss = self.node.last_loss(partition);
            if loss > mem::replace(&mut self.losses[partition], loss) {
                self.doubted.extend(self.kept.names_in(partition).cloned());
                self.streams.check_all(&mut self.orders);
            }
        }
        for name in mem::take(&mut self.doubted) {
            self.ledger.push(&name, Op::Look, None);
        }
        self.ledger.tidy();
        self.attendance.tidy();
        self.acquires.drop_lapsed_places();
    }

    pub fn hear(&mut self, hint: Hint) {
        match hint {
            Hint::Changed { name, from, update } => {
                if let Some(outcome) = self.ledger.hear(&name, from, update) {
                    self.absorb(outcome);
                }
            }
            Hint::Touched(name) => self.look(&name),
            Hint::Gap => self.streams.check_all(&mut self.orders),
        }
    }

    pub fn report(&mut self, report: Report) {
        for (name, needs_look) in report.changed {
            if needs_look || self.cares_about(&name) {
                self.ledger.push(&name, Op::Look, None);
            }
        }
        self.tell_sessions(report.partings);
        for (name, token, lease) in report.streams {
            match lease {
                Ok(holder) => self.streams.renewed(&name, holder),
                Err(cause) => self.streams.ended(&name, token, cause, &mut self.orders),
            }
        }
    }

    pub fn errand(&mut self, Errand { name, op, haste }: Errand) {
        match haste {
            Haste::Now => self.ledger.push(&name, op, None),
            Haste::Soon => self.ledger.push_unhurried(&name, op, None),
            Haste::Later => self.ledger.put_off(&name, op, None),
        }
    }

    /// A session's next heartbeat finds the same out, so this only makes it sooner.
    fn tell_sessions(&self, partings: Vec<(Id, Parting)>) {
        for (session, parting) in partings {
            // A busy session soon writes its next stake, and a release then costs no commit.
            let haste = parting.cause.map_or(Haste::Later, |_| Haste::Soon);
            let op = Op::session(session, None, SessionOp::Strike(vec![parting]));
            let name = Name::of_session(session);
            (self.send)(Errand { name, op, haste });
        }
    }

    /// Answers waiters and ends streams. A first attempt is answered when it comes back.
    pub fn stop(&mut self) {
        self.node.set_stopping();
        self.attendance.stop();
        self.ledger.catch_up();
        self.fail_all(|acquire| acquire.place.is_some());
        for (name, token) in self.streams.detach_all(&mut self.orders) {
            self.ledger.push(&name, Op::Detach { token }, None);
        }
        self.pay_owed();
    }

    /// Answers even those with an attempt at the store.
    pub fn abandon(&mut self) {
        self.ledger.assume_committed();
        self.fail_all(|_| true);
    }

    pub fn finish(&mut self, finished: Finished) {
        let outcomes = self.ledger.finish(finished, &self.acquires);
        // First, since the answers depend on them.
        for &(request, tenure) in outcomes.iter().flat_map(|outcome| &outcome.staked) {
            if let Some(acquire) = self.acquires.get_mut(request) {
                acquire.staked = Some(tenure);
            }
        }
        for outcome in outcomes {
            self.absorb(outcome);
        }
    }

    fn absorb(&mut self, outcome: Outcome<Option<Caller>>) {
        let (name, mut may_miss_waiters) = (&outcome.name, false);
        self.tell_sessions(outcome.partings);
        if outcome.touched.is_some() {
            self.count(name, outcome.ended.len());
        }
        // A new holder hears before the rest, since the whole queue waits for it. Its own attempt
        // in the same decision still has the last word.
        let mut rest = outcome.answers;
        let has_failed = rest.iter().any(|(.., answered)| answered.is_err());
        let is_attempt = |(op, ..): &mut (Op, _, _)| matches!(op, Op::Acquire { .. });
        for (op, caller, answered) in rest.extract_if(.., is_attempt) {
            self.answered(name, op, caller, answered);
        }
        for (request, answered) in outcome.served {
            self.attempted(request, answered);
        }
        for (op, caller, answered) in rest {
            let finds_out = matches!(
                op,
                Op::Refresh | Op::Evict { .. } | Op::Dismiss { .. } | Op::Refuse { .. }
            );
            may_miss_waiters |= finds_out && answered.is_ok();
            self.answered(name, op, caller, answered);
        }
        // After the answers: one commit can open a lease's stream and end it too.
        for ended in &outcome.ended {
            self.streams
                .ended(name, ended.token, ended.cause, &mut self.orders);
        }
        if let Some(touched) = outcome.touched.as_ref().filter(|_| !name.is_session()) {
            self.observe(name, touched);
            self.ask_deciders(name);
            self.move_queue(name, may_miss_waiters, outcome.is_hinted);
        }
        if outcome.is_in_doubt && has_failed {
            self.doubt(name);
        } else if outcome.is_in_doubt {
            self.look(name);
        }
    }

    fn answered(&mut self, name: &Name, op: Op, caller: Option<Caller>, answered: Answered) {
        if let Op::Session(call) = &op
            && let SessionOp::Open { session, .. } = &call.op
        {
            self.attendance.opened(&session.api_key);
        }
        match (op, caller, answered) {
            (Op::Acquire { claim, .. }, _, answered) => self.attempted(claim.request, answered),
            (op, Some(caller), Ok(answer)) => {
                let hold = match (op, &answer.value) {
                    (Op::Renew { streamed: true, .. }, Answer::Renewed(holder)) => {
                        let holder = answer.with(holder.clone());
                        Some(self.streams.attach(name, &holder, &mut self.orders))
                    }
                    _ => None,
                };
                let _ = caller.send(Ok((answer, hold)));
            }
            (_, Some(caller), Err(error)) => _ = caller.send(Err(error.into())),
            (Op::Verdict { decider, name, op }, None, Ok(answer)) => {
                if let Answer::Verdict(Some(is_decided)) = answer.value {
                    let op = Op::Conclude {
                        op,
                        decider,
                        is_decided,
                    };
                    (self.send)(Errand {
                        name,
                        op,
                        haste: Haste::Now,
                    });
                }
            }
            (Op::Look, None, Err(_)) => self.doubt(name),
            (op @ (Op::Withdraw { .. } | Op::Suspend { .. }), None, Err(error))
                if error.is_outage() && self.owed.len() < self.node.settings.limits.leases =>
            {
                self.owed.push((name.clone(), op));
            }
            _ => {}
        }
    }

    /// Before any answer, since its caller's next request may reach another desk at once.
    fn count(&mut self, name: &Name, ended: usize) {
        let (known, none) = (self.ledger.known(name), Lock::default());
        let record = known.map_or(&none, |known| &known.lock);
        let at = (name, self.ledger.store.partition_of(name));
        match name.is_session() {
            true => self.attendance.note(at, record),
            false => self.kept.note(at, record, ended),
        }
    }

    /// Brings the streams and the watchdog in line with a lock.
    fn observe(&mut self, name: &Name, touched: &Touched) {
        let (known, free) = (self.ledger.known(name), Lock::default());
        let lock = known.map_or(&free, |known| &known.lock);
        let (partition, is_awaited) = (
            self.ledger.store.partition_of(name),
            self.acquires.is_queued_for(name),
        );
        self.streams.compare(name, lock, touched, &mut self.orders);

        // A node that waits for a lock also watches for its end, since its keeper may be gone.
        let plan = known
            .filter(|_| lock.keeper == self.node.ids.node)
            .map(Plan::of);
        let turn = match plan {
            Some(plan) => Some(plan.upkeep.keepers_turn(self.node.policy.watchdog_ms)),
            None => is_awaited.then(|| lock.upkeep().first_end()).flatten(),
        };
        let due = turn.and_then(|turn| self.node.instant_at(partition, turn));
        let order = due.map_or(Order::Unwatch, |due| Order::Watch { due, plan });
        self.orders.give(Duty::lock(name), order);

        // Refreshing its waiters writes a small entry anyway.
        let needs_small_entry =
            known.is_some_and(Known::ends_in_large_entry) && lock.waiters().len() == 0;
        let is_foreign = is_awaited && matches!(lock.mirror, Mirror::Foreign(_));
        if (is_foreign && self.foreign.insert(name.clone()))
            || (!is_awaited && self.foreign.remove(name))
        {
            self.ledger.store.listen_for_release(name, is_foreign);
        }
        if plan.is_some() && needs_small_entry {
            self.ledger.push_unhurried(name, Op::Attend, None);
        }
    }

    /// Finds out what has become of the sets whose earmarks at this lock are overdue.
    fn ask_deciders(&self, name: &Name) {
        let earmarks = self.ledger.known(name).into_iter();
        let now = || self.node.context(self.ledger.store.partition_of(name)).now;
        let overdue = (earmarks.flat_map(|known| known.lock.earmarks()))
            .take_while(|earmark| earmark.overdue_at <= now());
        for earmark in overdue {
            let (decider, name, op) = (earmark.decider.clone(), name.clone(), earmark.claim.op());
            (self.send)(Errand {
                name: decider.name.clone(),
                op: Op::Verdict { decider, name, op },
                haste: Haste::Now,
            });
        }
    }

    /// This node's own decisions serve whom they can. It takes a new one after another node's
    /// change, and for a waiter that its turn alone will not serve.
    fn move_queue(&mut self, name: &Name, may_miss_waiters: bool, is_hinted: bool) {
        let (known, free) = (self.ledger.known(name), Lock::default());
        let lock = known.map_or(&free, |known| &known.lock);
        let attempts = may_miss_waiters.then(|| self.acquires.needed_attempts(name, lock));
        let is_ours = |request: &Id| request.node() == self.node.ids.node;
        let (set, single) = match lock.next_in_line() {
            Some(head) if head.set.is_some() => (&head.requests[..], &[][..]),
            head => (&[][..], head.map_or(&[][..], |head| &head.requests)),
        };
        let is_next = single.iter().any(is_ours);
        self.acquires.set_next(name, set);
        if lock.waiters().len() > 0 {
            self.node.note_waiters();
        }
        for attempt in attempts.into_iter().flatten() {
            self.ledger.push(name, attempt, None);
        }
        // Also if an acquire waits there for company: the hand-off must not wait with it.
        if is_next && is_hinted {
            self.ledger.push(name, Op::Look, None);
        }
    }

    fn cares_about(&self, name: &Name) -> bool {
        self.kept.has(name)
            || self.streams.has(name)
            || self.attendance.has(name)
            || self.acquires.is_queued_for(name)
            || self.ledger.is_busy_with(name)
    }

    fn look(&mut self, name: &Name) {
        if self.cares_about(name) {
            self.ledger.push(name, Op::Look, None);
        }
    }

    /// Looks at it with the next refresh.
    fn doubt(&mut self, name: &Name) {
        if self.doubted.len() < self.node.settings.limits.leases {
            self.doubted.insert(name.clone());
        }
    }

    fn pay_owed(&mut self) {
        for (name, op) in mem::take(&mut self.owed) {
            self.ledger.push(&name, op, None);
        }
    }
}
