//! The `Watchdog` actor: one schedule, one timer, and renewals in batches.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{Actor, AsyncContext, Context, Handler, Message, Recipient, SpawnHandle};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    report::Report,
    schedule::{Duty, Order, Plan, Schedule, next_sign_of_life},
};
use crate::{
    ledger::{Answered, Finished, Ledger, Outcome, URGENT, count_renewal},
    metrics::RenewalOutcome,
    node::{Node, Timed, now},
    rules::{self, Answer, Cause, Holder, Mirror, Name, NoCallers, Op, Renewal},
    store::{Commit, Guard, MAX_BATCH, Reply, Store, StoreError, Version, Work, Write},
};

/// The least time between two passes, so that renewals gather into batches.
const PASS_EVERY: Duration = Duration::from_millis(20);
/// The most calls on their way to one partition.
const MAX_IN_FLIGHT: usize = 2;
/// The most renewals in one call. A store serves calls in turn, so when it is short of time, this
/// gives renewals most of it.
const MAX_RENEWALS: usize = 4 * MAX_BATCH;
const MAX_RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A stream's grace may be far shorter than W.
const STREAM_RETRY_PAUSE: Duration = Duration::from_millis(25);
const TIDY_EVERY: Duration = Duration::from_millis(500);
/// A watchdog is behind when a duty has waited this long, and a sixth of W.
const MIN_BACKLOG: Duration = Duration::from_millis(500);

/// This watchdog's share of the manager's orders.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Share(pub Vec<(Duty, Order)>);

/// Where the answer to an errand goes.
pub type Sender = oneshot::Sender<Answered>;

/// This watchdog's share of one heartbeat: an `Extend` for each stake.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Errands(pub Vec<(Name, Op, Sender)>);

/// A call has come back.
#[derive(Message)]
#[rtype(result = "()")]
enum Back {
    Decided(Box<Finished>),
    /// Each with its plan after the renewal.
    Renewed(
        usize,
        Vec<(Name, Plan, Renewal)>,
        Box<Result<Timed<Reply>, StoreError>>,
    ),
}

/// Read from outside, so that a stuck actor shows.
#[derive(Clone, Copy, Default)]
pub struct Health {
    /// When it next has work.
    pub due: Option<Instant>,
    /// The store answers, and still the duties pile up.
    pub is_behind: bool,
}

pub struct Watchdog {
    node: Arc<Node>,
    ledger: Ledger<Option<Sender>>,
    reports: Recipient<Report>,
    schedule: Schedule,
    in_flight: Vec<usize>,
    /// By partition, whether the last call was the ledger's. The schedule then has the next, so that
    /// heartbeats and renewals cannot starve each other.
    was_decision: Vec<bool>,
    /// By partition, since when the store has answered every call and duties were still left.
    backlog_since: Vec<Option<Instant>>,
    timer: Option<(Instant, SpawnHandle)>,
    last_pass: Instant,
    last_tidy: Instant,
    health: Arc<Mutex<Health>>,
}

impl Actor for Watchdog {
    type Context = Context<Self>;
}

impl Watchdog {
    pub fn new(
        (node, store): (Arc<Node>, Arc<dyn Store>),
        reports: Recipient<Report>,
        health: Arc<Mutex<Health>>,
    ) -> Self {
        Self {
            schedule: Schedule::new(store.partitions()),
            in_flight: vec![0; store.partitions()],
            was_decision: vec![false; store.partitions()],
            backlog_since: vec![None; store.partitions()],
            ledger: Ledger::new(node.clone(), store, URGENT),
            timer: None,
            last_pass: now(),
            last_tidy: now(),
            node,
            reports,
            health,
        }
    }

    fn pass(&mut self, ctx: &mut Context<Self>) {
        (self.timer, self.last_pass) = (None, now());
        let store = &self.ledger.store;
        self.schedule
            .make_ready(self.last_pass, |name| store.partition_of(name));
        self.ledger.hurry();
        self.send_all(ctx);
    }

    fn send_all(&mut self, ctx: &mut Context<Self>) {
        if now() - self.last_tidy >= TIDY_EVERY {
            self.last_tidy = now();
            self.ledger.tidy();
        }
        for partition in 0..self.in_flight.len() {
            while self.in_flight[partition] < MAX_IN_FLIGHT && self.send(partition, ctx) {
                self.in_flight[partition] += 1;
            }
        }
        let retry = self.ledger.has_unhurried().then(now);
        let next_turn = self.schedule.next_turn().into_iter().chain(retry).min();
        let overdue = (0..self.in_flight.len())
            .filter_map(|partition| self.schedule.overdue_since(partition));
        self.health.lock().due = overdue.min().or(next_turn);
        let Some(at) = next_turn.map(|turn| turn.max(self.last_pass + PASS_EVERY)) else {
            return;
        };
        match self.timer {
            Some((set_for, _)) if set_for <= at => return,
            Some((_, timer)) => _ = ctx.cancel_future(timer),
            None => {}
        }
        let timer = ctx.run_later(at.saturating_duration_since(now()), Self::pass);
        self.timer = Some((at, timer));
    }

    /// What has piled up in an outage or a pause does not count unless it stays.
    fn note_backlog(&mut self, partition: usize, is_answered: bool) {
        let (now, since) = (now(), &mut self.backlog_since);
        let has_backlog = is_answered && self.schedule.overdue_since(partition).is_some();
        since[partition] = has_backlog.then(|| since[partition].unwrap_or(now));
        let longest = MIN_BACKLOG.max(self.node.settings.watchdog_timeout / 6);
        let is_behind = |(partition, since): (usize, &Option<Instant>)| {
            let waiting = since.zip(self.schedule.overdue_since(partition));
            waiting.is_some_and(|(since, due)| now - since.max(due) > longest)
        };
        self.health.lock().is_behind = since.iter().enumerate().any(is_behind);
    }

    /// Starts one call, if there is anything to do.
    fn send(&mut self, partition: usize, ctx: &mut Context<Self>) -> bool {
        let watchdog = ctx.address();
        let (commits, plans) = match (self.ledger.ready(partition), self.was_decision[partition]) {
            (0, _) | (_, true) => self.take_duties(partition),
            _ => Default::default(),
        };
        self.was_decision[partition] = commits.is_empty();
        if !commits.is_empty() {
            let (node, store) = (self.node.clone(), self.ledger.store.clone());
            actix::spawn(async move {
                let result = node
                    .ask(&*store, partition, Work::Commit { commits, draws: 0 })
                    .await;
                watchdog.do_send(Back::Renewed(partition, plans, Box::new(result)));
            });
        } else if let Some(batch) = self.ledger.batch(partition, MAX_BATCH, &NoCallers) {
            actix::spawn(
                async move { watchdog.do_send(Back::Decided(Box::new(batch.send().await))) },
            );
        } else {
            return false;
        }
        true
    }

    /// Returns the renewals that need no decision. The other duties go to the ledger.
    fn take_duties(&mut self, partition: usize) -> (Vec<Commit>, Vec<(Name, Plan, Renewal)>) {
        let (context, mut renewals) = (self.node.context(partition).value, Vec::new());
        for (duty, plan) in std::iter::from_fn(|| self.schedule.take(partition)).take(MAX_RENEWALS)
        {
            // The ledger knows of a change that the plan does not.
            let plan = plan.filter(|_| self.ledger.known(&duty.name).is_none());
            match (
                duty.stream,
                plan.and_then(|plan| renew(&duty.name, plan, &context)),
            ) {
                (Some(token), _) => self.ledger.push(&duty.name, Op::KeepAlive { token }, None),
                (None, Some((commit, plan, done))) => {
                    renewals.push((commit, (duty.name, plan, done)))
                }
                (None, None) => self.ledger.push(&duty.name, Op::Attend, None),
            }
        }
        renewals.into_iter().unzip()
    }

    fn renewed(
        &mut self,
        plans: Vec<(Name, Plan, Renewal)>,
        result: Result<Timed<Reply>, StoreError>,
    ) {
        for (index, (name, plan, renewal)) in plans.into_iter().enumerate() {
            match result.as_ref().map(|reply| &reply.value) {
                Ok(reply) if reply.unconfirmed.is_some() => self.retry(&Duty::lock(&name)),
                Ok(reply) if matches!(reply.conflicts.get(index), Some(None)) => {
                    count_renewal(&self.node.metrics, &renewal);
                    self.plan(&name, plan);
                }
                Err(error) if error.is_outage() => self.retry(&Duty::lock(&name)),
                _ => self.ledger.push(&name, Op::Attend, None),
            }
        }
    }

    fn decided(&mut self, outcome: Outcome<Option<Sender>>, report: &mut Report) {
        let name = &outcome.name;
        let known = self.ledger.known(name);
        let kept = known
            .filter(|known| known.lock.keeper == self.node.ids.node)
            .map(Plan::of);
        let mut has_changed = !outcome.ended.is_empty();
        report.partings.extend(outcome.partings);
        for (op, sender, answered) in outcome.answers {
            match (op, answered) {
                (Op::Extend { .. }, answered) => {
                    if let Some(plan) = kept.filter(|_| answered.is_ok()) {
                        self.put_off(name, plan);
                    }
                    if let Some(sender) = sender {
                        let _ = sender.send(answered);
                    }
                }
                (Op::KeepAlive { token }, Ok(answer)) => {
                    let duty = Duty::stream(name, token);
                    report
                        .streams
                        .push((name.clone(), token, self.kept_alive(&duty, answer)));
                }
                (Op::KeepAlive { token }, Err(_)) => self.retry(&Duty::stream(name, token)),
                (Op::Attend, Ok(_)) => {
                    has_changed = true;
                    kept.into_iter().for_each(|plan| self.plan(name, plan));
                }
                (Op::Attend, Err(_)) => self.retry(&Duty::lock(name)),
                _ => {}
            }
        }
        if has_changed {
            report.changed.push((outcome.name, kept.is_some()));
        }
    }

    fn kept_alive(&mut self, duty: &Duty, answer: Timed<Answer>) -> Result<Timed<Holder>, Cause> {
        let at = answer.with(());
        let holder = match answer.value {
            Answer::Renewed(holder) => at.with(holder),
            Answer::Gone(cause) => return Err(cause),
            _ => return Err(Cause::Vanished),
        };
        let due = next_sign_of_life(&holder, self.node.settings.watchdog_timeout, now());
        self.schedule.put_back(duty, due, None);
        Ok(holder)
    }

    fn plan(&mut self, name: &Name, plan: Plan) {
        if let Some(due) = self.turn(name, plan) {
            self.schedule.put_back(&Duty::lock(name), due, Some(plan));
        }
    }

    fn put_off(&mut self, name: &Name, plan: Plan) {
        if let Some(due) = self.turn(name, plan) {
            self.schedule.put_off(&Duty::lock(name), due, plan);
        }
    }

    fn turn(&self, name: &Name, plan: Plan) -> Option<Instant> {
        let turn = plan.upkeep.keepers_turn(self.node.policy.watchdog_ms);
        let partition = self.ledger.store.partition_of(name);
        self.node.instant_at(partition, turn)
    }

    /// Only the store can say that a lease has ended, so this goes on until it does.
    fn retry(&mut self, duty: &Duty) {
        self.node.metrics.renewals(RenewalOutcome::Error, 1);
        let longest = duty.stream.map_or(MAX_RETRY_PAUSE, |_| STREAM_RETRY_PAUSE);
        let pause = longest.min(self.node.settings.watchdog_timeout / 60);
        self.schedule.retry(duty, now() + pause);
    }
}

/// The commit that renews a lock if it is as the plan says, and the plan after that.
fn renew(name: &Name, plan: Plan, context: &rules::Context) -> Option<(Commit, Plan, Renewal)> {
    let (policy, now) = (context.policy, context.now);
    let (upkeep, renewal) = plan.upkeep.renew(now, policy.watchdog_ms)?;
    let version = |renewed_until| Version {
        id: plan.entry_id,
        length: plan.entries,
        renewed_until,
        keeper: policy.node,
    };
    let due = upkeep.due(policy.watchdog_ms);
    let commit = Commit {
        name: name.clone(),
        guard: Guard {
            version: version(plan.upkeep.renewed_until),
            mirror: Some(Mirror::Ours),
            is_pinned: None,
            window: context.window(),
            absent: Vec::new(),
            follows: 0..0,
        },
        write: Some(Write {
            rank: URGENT,
            ..Write::touch(version(upkeep.renewed_until), Mirror::Ours, due)
        }),
        is_relied_on: true,
    };
    Some((commit, Plan { upkeep, ..plan }, renewal))
}

impl Handler<Share> for Watchdog {
    type Result = ();

    fn handle(&mut self, Share(orders): Share, ctx: &mut Context<Self>) {
        for (duty, order) in orders {
            match (order, duty.stream) {
                (Order::Watch { due, plan }, _) => self.schedule.watch(duty, due, plan),
                // Through this ledger, so that no sign of life comes after it.
                (Order::Detach, Some(token)) => {
                    self.schedule.unwatch(&duty);
                    self.ledger.push(&duty.name, Op::Detach { token }, None);
                }
                _ => self.schedule.unwatch(&duty),
            }
        }
        self.send_all(ctx);
    }
}

impl Handler<Errands> for Watchdog {
    type Result = ();

    fn handle(&mut self, Errands(errands): Errands, ctx: &mut Context<Self>) {
        for (name, op, sender) in errands {
            self.ledger.push(&name, op, Some(sender));
        }
        self.send_all(ctx);
    }
}

impl Handler<Back> for Watchdog {
    type Result = ();

    fn handle(&mut self, back: Back, ctx: &mut Context<Self>) {
        let (partition, is_answered) = match back {
            Back::Renewed(partition, plans, result) => {
                let is_answered = result.is_ok();
                self.renewed(plans, *result);
                (partition, is_answered)
            }
            Back::Decided(finished) => {
                let (call, mut report) = (
                    (finished.partition, finished.is_answered()),
                    Report::default(),
                );
                for outcome in self.ledger.finish(*finished, &NoCallers) {
                    self.decided(outcome, &mut report);
                }
                report.send(&self.reports);
                call
            }
        };
        self.in_flight[partition] -= 1;
        self.send_all(ctx);
        self.note_backlog(partition, is_answered);
    }
}
