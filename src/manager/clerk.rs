//! A `Clerk` actor works one desk for the manager. No handler waits for I/O, and it has four timers in all.

use std::{
    mem,
    time::{Duration, Instant},
};

use actix::{Actor, AsyncContext, Context, Handler, Message};
use tokio::sync::{oneshot, watch};

use super::{
    acquires::Unanswered,
    desk::{Caller, Desk, Errand},
    hold::Closed,
    kept::Tally,
};
use crate::{
    ledger::Finished,
    node::{Timed, now},
    rules::{Answer, Id, Name, Op, PRESENCE_MS},
    store::{Hint, MAX_BATCH},
    watchdog::Report,
};

const REFRESH_EVERY: Duration = Duration::from_millis(PRESENCE_MS / 4);
/// How long orders for the watchdogs gather. Far less than the shortest lease.
const ORDER_DELAY: Duration = Duration::from_millis(5);
/// How long an operation waits for company, if it is in no hurry.
const HURRY_DELAY: Duration = Duration::from_millis(1);
/// How long one that nobody waits for does.
const CATCH_UP_DELAY: Duration = Duration::from_millis(50);
/// A run of locks this short is not worth a second call of the store.
const MIN_SPLIT: usize = 32;
/// The most commits on their way at once. More would only wait in the store, ahead of renewals.
const MAX_SENT: usize = 16 * MAX_BATCH;
/// A census may take one part in this many of a clerk's time, however often it is asked for.
const CENSUS_SHARE: u32 = 20;
/// A census that is quicker than this is always made.
const CHEAP_CENSUS: Duration = Duration::from_millis(5);
/// The longest that one stands. It may have been slow only because the node was paused.
const MAX_CENSUS_AGE: Duration = Duration::from_secs(5);

#[derive(Message)]
#[rtype(result = "()")]
pub enum Command {
    Acquire(Box<Unanswered>),
    /// The wait of the acquire with this request id is over.
    GiveUp(Id),
    /// The caller of the acquire with this request id gets no grant, and this takes it back.
    HangUp(Name, Id, Op),
    /// This member of a set no longer waits here. Its own steps see to its place.
    Forget(Id),
    /// Any operation that is answered by one decision.
    Call(Name, Op, Caller),
    /// What an operation would be answered by this node's memory, if it has one of that record.
    Guess(Name, Op, oneshot::Sender<Timed<Answer>>),
    /// A heartbeat wants to hear of its session's losses.
    Listen(Name, oneshot::Sender<watch::Receiver<()>>),
    Errand(Errand),
    Hint(Hint),
    Report(Box<Report>),
    Flush,
    Finished(Box<Finished>),
    /// The rest are its part in a round of the manager's.
    Count(oneshot::Sender<Vec<Tally>>),
    Ping(oneshot::Sender<()>),
    Stop(oneshot::Sender<()>),
    Abandon(oneshot::Sender<()>),
}

/// Which of the things that happen later have been asked for.
#[derive(Default)]
struct Pending {
    flush: bool,
    hurry: bool,
    catch_up: bool,
    orders: bool,
}

pub struct Clerk {
    desk: Desk,
    pending: Pending,
    /// By partition, the commits on their way.
    sent: Vec<usize>,
    /// The last one, and until when it stands.
    census: (Vec<Tally>, Instant),
    /// Who waits for all that has begun to reach the store.
    stopped: Vec<oneshot::Sender<()>>,
}

impl Actor for Clerk {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.refresh(ctx);
    }
}

impl Clerk {
    pub fn new(desk: Desk) -> Self {
        Self {
            sent: vec![0; desk.ledger.store.partitions()],
            pending: Pending::default(),
            census: (Vec::new(), now()),
            stopped: Vec::new(),
            desk,
        }
    }

    /// Not `run_interval`, which fires all missed ticks at once after a stall.
    fn refresh(&mut self, ctx: &mut Context<Self>) {
        self.desk.refresh();
        self.settle(true, ctx);
        ctx.run_later(REFRESH_EVERY, Self::refresh);
    }

    /// Sends what has arrived. The end of a long run stays until its start is back, so that the
    /// store and this node work at the same time and not in turns.
    fn flush(&mut self, is_hurried: bool, ctx: &mut Context<Self>) {
        let Desk {
            node,
            ledger,
            acquires,
            ..
        } = &mut self.desk;
        // A call costs a server much whatever is in it, so a short run waits for the call before it.
        let is_hurried = is_hurried && (!ledger.store.is_serial() || node.is_stopping());
        let gathers = !is_hurried && ledger.store.is_shared();
        for (partition, sent) in self.sent.iter_mut().enumerate() {
            let mut least = if *sent > 0 && gathers { MIN_SPLIT } else { 1 };
            while ledger.ready(partition) >= least && *sent < MAX_SENT {
                let most = MIN_SPLIT.max((*sent + ledger.ready(partition)) / 2);
                if let Some(batch) = ledger.batch(partition, most, acquires) {
                    (*sent, least) = (*sent + batch.len(), MAX_BATCH);
                    // In a task of its own: actix polls all of an actor's futures whenever one wakes.
                    let clerk = ctx.address();
                    actix::spawn(async move {
                        clerk.do_send(Command::Finished(Box::new(batch.send().await)));
                    });
                }
            }
        }
    }

    fn finished(&mut self, finished: Finished) {
        self.sent[finished.partition] -= finished.len();
        self.desk.finish(finished);
    }

    /// Gauges are counted afresh, so they cannot drift.
    fn census(&mut self) -> Vec<Tally> {
        let started = now();
        if started >= self.census.1 {
            let mut groups = self.desk.kept.tally(self.sent.len());
            self.desk.acquires.tally(&mut groups);
            let pause = (now() - started).saturating_sub(CHEAP_CENSUS) * CENSUS_SHARE;
            self.census = (groups, started + pause.min(MAX_CENSUS_AGE));
        }
        self.census.0.clone()
    }

    /// Runs after every message and timer.
    fn settle(&mut self, may_flush: bool, ctx: &mut Context<Self>) {
        let (ledger, pending) = (&self.desk.ledger, &mut self.pending);
        if may_flush && !pending.flush && ledger.has_ready() {
            pending.flush = true;
            // It goes to the back of the mailbox, behind every request that is already there.
            ctx.address().do_send(Command::Flush);
        }
        let is_waiting = ledger.has_unhurried() || (!may_flush && ledger.has_ready());
        if is_waiting && !mem::replace(&mut pending.hurry, true) {
            ctx.run_later(HURRY_DELAY, |clerk, ctx| {
                clerk.pending.hurry = false;
                clerk.desk.ledger.hurry();
                clerk.flush(true, ctx);
                clerk.settle(false, ctx);
            });
        }
        if ledger.has_put_off() && !mem::replace(&mut pending.catch_up, true) {
            ctx.run_later(CATCH_UP_DELAY, |clerk, ctx| {
                clerk.pending.catch_up = false;
                clerk.desk.ledger.catch_up();
                clerk.settle(false, ctx);
            });
        }
        if !self.desk.orders.is_empty() && !mem::replace(&mut pending.orders, true) {
            ctx.run_later(ORDER_DELAY, |clerk, _| {
                clerk.pending.orders = false;
                clerk.desk.watchdogs.send(&mut clerk.desk.orders);
            });
        }
        let is_busy =
            || ledger.has_ready() || ledger.has_unhurried() || self.sent.iter().any(|&n| n > 0);
        if !(self.stopped.is_empty() || is_busy()) {
            self.stopped.drain(..).for_each(|done| _ = done.send(()));
        }
    }
}

impl Handler<Command> for Clerk {
    type Result = ();

    fn handle(&mut self, command: Command, ctx: &mut Context<Self>) {
        let may_flush = !matches!(command, Command::Flush);
        match command {
            Command::Acquire(acquire) => self.desk.acquire(*acquire),
            Command::GiveUp(request) => self.desk.give_up(request),
            Command::HangUp(name, request, op) => self.desk.hang_up(&name, request, op),
            Command::Forget(request) => _ = self.desk.acquires.remove(request, None),
            Command::Call(name, op, caller) => self.desk.call(&name, op, caller),
            Command::Guess(name, op, sender) => {
                if let Some(answer) = self.desk.ledger.guess(&name, &op) {
                    let _ = sender.send(answer);
                }
            }
            Command::Listen(name, sender) => {
                if let Some(news) = self.desk.attendance.listen(name) {
                    let _ = sender.send(news);
                }
            }
            Command::Errand(errand) => self.desk.errand(errand),
            Command::Hint(hint) => self.desk.hear(hint),
            Command::Report(report) => self.desk.report(*report),
            Command::Flush => {
                self.pending.flush = false;
                self.flush(false, ctx);
            }
            Command::Finished(finished) => self.finished(*finished),
            Command::Count(sender) => _ = sender.send(self.census()),
            Command::Ping(sender) => _ = sender.send(()),
            Command::Stop(stopped) => {
                self.desk.stop();
                self.stopped.push(stopped);
            }
            Command::Abandon(stopped) => {
                self.desk.abandon();
                self.stopped.push(stopped);
            }
        }
        self.settle(may_flush, ctx);
    }
}

impl Handler<Closed> for Clerk {
    type Result = ();

    fn handle(&mut self, closed: Closed, ctx: &mut Context<Self>) {
        self.desk.streams.closed(&closed, &mut self.desk.orders);
        self.settle(false, ctx);
    }
}
