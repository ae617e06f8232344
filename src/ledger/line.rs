//! The operations that wait for one lock, and their way through decide, commit and conflict.

use std::{mem, time::Instant};

use super::{
    known::{Known, Proposal, Touched},
    outcome::{Outcome, count_end, count_renewal},
    rider::Rider,
};
use crate::{
    node::{Node, Timed, now},
    rules::{
        Answer, Callers, Context, Decision, Id, Millis, Name, NoCallers, Op, Receipt, Tenure,
        UNDRAWN, millis,
    },
    store::{Commit, Conflict, MAX_BATCH, Reply, StoreError, Update, Version},
};

/// A lock that is never the same twice fails after this many conflicts and store timeouts.
const MIN_CONFLICTS: u32 = 8;
const MAX_TIMEOUTS: u32 = 3;
/// The longest that a turn holds other nodes' writes up.
const MAX_TURN_MS: Millis = 250;
/// After this many conflicts in a row, a record takes no riders: theirs may be what fails it.
const RIDDEN_CONFLICTS: u32 = 2;

struct Sent {
    /// How many of the line's first operations it is for.
    ops: usize,
    /// What its riders come to if it holds.
    staked: Vec<(Id, Tenure)>,
    proposal: Proposal,
    at: Timed<()>,
}

/// A lock has one commit on its way at most. What arrives meanwhile is decided together.
pub struct Line<T> {
    pub tasks: Vec<(Op, T)>,
    sent: Option<Sent>,
    /// It is in the ledger's list of lines that can be sent.
    pub is_listed: bool,
    /// Since the last commit that held: how many, and when the first was.
    conflicts: (u32, Instant),
    turn_ms: Millis,
    /// The store is full, so the next commit is for only this many operations, which need no room.
    pub without_room: Option<usize>,
    receipts: Vec<(Id, Receipt)>,
    /// Hints that came while a commit was on its way, each with the version that it follows.
    pub hints: Vec<(Version, Update)>,
}

impl<T> Line<T> {
    pub fn new(now: Instant) -> Self {
        Self {
            tasks: Vec::new(),
            sent: None,
            is_listed: false,
            conflicts: (0, now),
            turn_ms: 0,
            without_room: None,
            receipts: Vec::new(),
            hints: Vec::new(),
        }
    }

    pub fn is_sent(&self) -> bool {
        self.sent.is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.is_sent() || !self.tasks.is_empty()
    }

    pub fn conflicts(&self) -> u32 {
        self.conflicts.0
    }

    /// A listed one has its turn in another call.
    pub fn takes_riders(&self) -> bool {
        !(self.is_sent() || self.is_listed || self.without_room.is_some())
            && self.conflicts() < RIDDEN_CONFLICTS
    }

    /// Those of the commit that has just been proposed, for this name and this place in its call.
    pub fn riders(&self, at: (&Name, usize), callers: &dyn Callers) -> impl Iterator<Item = Rider> {
        let decision = self.sent.iter().map(|sent| &sent.proposal.decision);
        decision.flat_map(move |decision| {
            let answers = self.tasks.iter().zip(&decision.answers);
            let answers = answers.filter_map(|((op, _), answer)| Some((request_of(op)?, answer)));
            (answers.chain(
                decision
                    .served
                    .iter()
                    .map(|(request, answer)| (*request, answer)),
            ))
            .filter_map(move |(request, answer)| Rider::of(at, callers.claim(request)?, answer))
        })
    }

    /// Decides, and returns the commit with the count of its draws. None if nothing is left to do.
    pub fn propose(
        &mut self,
        (name, known, riders): (&Name, &mut Known, &[Rider]),
        (node, rank): (&Node, u32),
        context: &Timed<Context>,
        callers: &dyn Callers,
    ) -> Option<(Commit, u64)> {
        // An acquire that has had its answer must not be granted anew.
        self.tasks.retain(|(op, _)| {
            request_of(op).is_none_or(|request| callers.claim(request).is_some())
        });
        let (most, callers) = match self.without_room.take() {
            Some(ops) => (ops.min(MAX_BATCH), &NoCallers as _),
            None => (MAX_BATCH, callers),
        };
        let ops = Some(self.decidable(most)).filter(|&ops| ops + riders.len() > 0)?;
        let given = (&context.value, &self.receipts[..], callers);
        let own = self.tasks[..ops].iter().map(|(op, _)| op);
        let mut decision = known.decide(name, own.chain(riders.iter().map(|it| &it.op)), given);
        let ridden = riders.iter().zip(decision.answers.drain(ops..));
        let staked = Vec::from_iter(ridden.filter_map(|(rider, answer)| rider.settled_by(&answer)));
        let is_relied_on = !staked.is_empty() || self.is_relied_on(&decision);
        let draws = decision.effects.draws;
        let asks_for_room = !decision.served.is_empty()
            || self.tasks[..ops].iter().any(|(op, _)| op.asks_for_room());
        let (mut commit, proposal) =
            known.propose(name, decision, (&node.ids, node.policy.watchdog_ms));
        (commit.is_relied_on, commit.guard.follows) = (is_relied_on, Rider::followed(riders));
        if let Some(write) = &mut commit.write {
            (write.rank, write.turn_ms) = (rank + self.conflicts(), self.turn_ms);
            write.grows &= asks_for_room;
            write.draws |= !riders.is_empty();
        }
        self.sent = Some(Sent {
            ops,
            staked,
            proposal,
            at: context.with(()),
        });
        Some((commit, draws))
    }

    /// How many operations can be decided together. A request's second attempt must wait, since
    /// its first may have answered it.
    fn decidable(&self, most: usize) -> usize {
        let tasks = &self.tasks[..self.tasks.len().min(most)];
        let request = |(op, _): &(Op, T)| request_of(op);
        let is_second = |&index: &usize| {
            request(&tasks[index])
                .is_some_and(|id| tasks[..index].iter().any(|task| request(task) == Some(id)))
        };
        (0..tasks.len()).find(is_second).unwrap_or(tasks.len())
    }

    /// The guard held.
    pub fn committed(
        &mut self,
        known: &mut Known,
        node: &Node,
        reply: &Reply,
        out: &mut Outcome<T>,
    ) {
        let Some(mut sent) = self.sent.take() else {
            return;
        };
        out.has_written = sent.proposal.decision.change.is_some();
        out.touched = Some(known.adopt(&mut sent.proposal, reply.stamp));
        let effects = &mut sent.proposal.decision.effects;
        for mut ended in mem::take(&mut effects.ended) {
            ended.resolve(reply.stamp);
            count_end(&node.metrics, &out.name, &ended);
            out.ended.push(ended);
        }
        if effects.has_lapsed {
            node.metrics.session_lapsed();
        }
        if reply.unconfirmed.is_none() {
            (out.partings, out.staked) = (mem::take(&mut effects.partings), sent.staked);
            effects
                .renewals
                .iter()
                .for_each(|renewal| count_renewal(&node.metrics, renewal));
        }
        self.answer(sent.proposal.decision, &sent.at, reply, out);
    }

    /// The guard failed. If nothing needs writing after all, the conflict is answer enough.
    pub fn conflicted(
        &mut self,
        known: &mut Known,
        conflict: Conflict,
        (context, callers): (Context, &dyn Callers),
        reply: &Timed<Reply>,
        out: &mut Outcome<T>,
    ) {
        let Some(sent) = self.sent.take() else {
            return;
        };
        match self.learn(known, conflict) {
            Ok(touched) => out.touched = Some(touched),
            Err(why) => return self.fail_all(&StoreError::NotApplied(why), 0, out),
        }
        let timeout = context.policy.slack_ms;
        let context = Context {
            now: reply.now,
            ..context
        };
        let ops = self.tasks[..sent.ops].iter().map(|(op, _)| op);
        let decision = known.decide(&out.name, ops, (&context, &self.receipts, callers));
        let is_checked = |id: &Id| sent.proposal.decision.effects.absent.contains(id);
        let has_asked_replicas = reply.value.mark.is_some() || reply.value.unconfirmed.is_some();
        if decision.change.is_none()
            && decision.served.is_empty()
            && decision.effects.absent.iter().all(is_checked)
            && (has_asked_replicas || !self.is_relied_on(&decision))
        {
            return self.answer(decision, &reply.with(()), &reply.value, out);
        }
        let (conflicts, first) = self.conflicts;
        self.conflicts = (conflicts + 1, if conflicts == 0 { now() } else { first });
        self.turn_ms = (2 * millis(now() - reply.asked) + 2).min(MAX_TURN_MS);
        if conflicts >= MIN_CONFLICTS && millis(now() - first) > u64::from(MAX_TIMEOUTS) * timeout {
            let why = "the lock changes faster than this node can follow";
            self.fail_all(&StoreError::NotApplied(why.into()), 0, out);
        }
    }

    /// The call failed. What waits behind it fails too, or its caller would wait twice as long.
    pub fn failed(&mut self, error: &StoreError, out: &mut Outcome<T>) {
        let Some(Sent { ops, proposal, .. }) = self.sent.take() else {
            return;
        };
        let decision = proposal.decision;
        out.is_in_doubt = matches!(error, StoreError::Unknown(_)) && decision.change.is_some();
        let served = decision.served.into_iter();
        out.served
            .extend(served.map(|(request, _)| (request, Err(error.clone()))));
        self.fail_all(error, ops, out);
    }

    /// The store has no room. What asks for none is tried again without the rest.
    pub fn refused_room(&mut self, error: &StoreError, out: &mut Outcome<T>) {
        let sent = self.sent.take().map(|sent| sent.proposal.decision);
        if let Some(decision) = sent.filter(|decision| decision.effects.grows) {
            let refused = self.tasks.extract_if(.., |(op, _)| op.asks_for_room());
            out.answers
                .extend(refused.map(|(op, then)| (op, then, Err(error.clone()))));
            let served = decision.served.into_iter();
            out.served
                .extend(served.map(|(request, _)| (request, Err(error.clone()))));
        }
        self.without_room = Some(self.tasks.len()).filter(|&ops| ops > 0);
    }

    /// Takes in the hints that have come. Those from before the known version cannot be told from
    /// those after a gap, so it is enough that the last leads to it.
    pub fn follow_hints(&mut self, known: &mut Known, out: &mut Outcome<T>) {
        let last = self.hints.last().map(|(_, update)| update.version.id);
        for (from, update) in self.hints.drain(..) {
            if let Some(touched) = known.follow(from, &update) {
                out.touched.get_or_insert(Touched::NONE).add(touched);
                out.is_hinted = true;
            }
        }
        out.is_in_doubt |= last.is_some_and(|id| id != known.version.id);
    }

    /// The call did not run, through no fault of this lock.
    pub fn retry(&mut self) {
        self.sent = None;
    }

    /// Stops waiting for the commit's reply, and takes it to have held. Its numbers stay undrawn,
    /// which is right for a next commit that draws none: that one shares its stamp.
    pub fn assume_committed(&mut self, known: &mut Known) {
        if let Some(mut sent) = self.sent.take() {
            known.adopt(&mut sent.proposal, UNDRAWN);
            self.tasks.drain(..sent.ops);
        }
    }

    fn learn(&mut self, known: &mut Known, conflict: Conflict) -> Result<Touched, String> {
        for (id, receipt) in conflict.receipts {
            self.receipts.push((id, receipt.decode()?));
        }
        let touched = known.update(&conflict.update, conflict.mirror)?;
        known.lock.is_pinned = conflict.is_pinned;
        Ok(touched)
    }

    fn is_relied_on(&self, decision: &Decision) -> bool {
        let mut answers = self.tasks.iter().zip(&decision.answers);
        !decision.served.is_empty() || answers.any(|((op, _), answer)| relies(op, answer))
    }

    fn answer(&mut self, decision: Decision, at: &Timed<()>, reply: &Reply, out: &mut Outcome<T>) {
        let answered = |mut answer: Answer, relies: bool| match &reply.unconfirmed {
            Some(why) if relies => Err(StoreError::Unknown(why.clone())),
            _ => {
                answer.resolve(reply.stamp);
                Ok(at.with(answer))
            }
        };
        let tasks = self.tasks.drain(..decision.answers.len());
        for ((op, then), answer) in tasks.zip(decision.answers) {
            let relies = relies(&op, &answer);
            out.answers.push((op, then, answered(answer, relies)));
        }
        let served = decision.served.into_iter();
        out.served
            .extend(served.map(|(request, answer)| (request, answered(answer, true))));
        self.start_afresh();
    }

    /// Only the first `sent` operations can have taken effect.
    pub fn fail_all(&mut self, error: &StoreError, sent: usize, out: &mut Outcome<T>) {
        for (index, (op, then)) in self.tasks.drain(..).enumerate() {
            let error = match error {
                StoreError::Unknown(why) if index >= sent => StoreError::NotApplied(why.clone()),
                error => error.clone(),
            };
            out.answers.push((op, then, Err(error)));
        }
        self.start_afresh();
    }

    fn start_afresh(&mut self) {
        (self.conflicts.0, self.turn_ms) = (0, 0);
        self.receipts.clear();
    }
}

fn request_of(op: &Op) -> Option<Id> {
    match op {
        Op::Acquire { claim, .. } => Some(claim.request),
        _ => None,
    }
}

fn relies(op: &Op, answer: &Answer) -> bool {
    op.is_relied_on() && !matches!(answer, Answer::Queued(_))
}
