//! The `LockManager` actor: what concerns all of a node's leases at once. A request for one lock
//! goes straight to its clerk, so this thread bounds nothing.

use std::{mem, sync::Arc, time::Duration};

use actix::{Actor, AsyncContext, Context, Handler, Message, ResponseFuture};
use futures_util::future::try_join_all;
use tokio::sync::oneshot;

use super::{clerk::Command, clerks::Clerks, kept::Tally, usage::SharedUsage};
use crate::{
    node::Node,
    store::{Hint, Store},
    watchdog::{Report, Watchdogs},
};

const WATCH_EVERY: Duration = Duration::from_millis(500);

/// Each is answered once every clerk has done its part, with whether they all live.
#[derive(Message)]
#[rtype(result = "bool")]
pub enum Round {
    Ping,
    Census,
    Stop,
    /// The node stops without waiting for the store any longer.
    Abandon,
}

pub struct LockManager {
    pub node: Arc<Node>,
    pub store: Arc<dyn Store>,
    pub clerks: Clerks,
    pub usage: SharedUsage,
    pub watchdogs: Watchdogs,
    pub was_behind: bool,
}

impl Actor for LockManager {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (store, clerks) = (self.store.clone(), self.clerks.clone());
        let hear = Box::new(move |hint: Hint| match &hint {
            Hint::Changed { name, .. } | Hint::Touched(name) => {
                clerks.of(name).do_send(Command::Hint(hint));
            }
            Hint::Gap => clerks.tell_all(|| Command::Hint(Hint::Gap)),
        });
        actix::spawn(async move { store.listen(hear).await });
        self.watch(ctx);
    }
}

impl LockManager {
    fn watch(&mut self, ctx: &mut Context<Self>) {
        let is_behind = self.watchdogs.are_behind();
        match (mem::replace(&mut self.was_behind, is_behind), is_behind) {
            (false, true) => {
                tracing::warn!("the watchdogs cannot keep up, so new leases are refused")
            }
            (true, false) => tracing::info!("the watchdogs have caught up"),
            _ => {}
        }
        ctx.run_later(WATCH_EVERY, Self::watch);
    }

    /// None if a clerk is dead.
    fn ask_all<T>(
        &self,
        command: fn(oneshot::Sender<T>) -> Command,
    ) -> impl Future<Output = Option<Vec<T>>> + use<T> {
        let answers = self.clerks.all().iter().map(|clerk| {
            let (sender, answer) = oneshot::channel();
            clerk.do_send(command(sender));
            answer
        });
        let answers = try_join_all(answers);
        async { answers.await.ok() }
    }

    fn census(&self) -> impl Future<Output = bool> + use<> {
        let (node, usage) = (self.node.clone(), self.usage.clone());
        let counted = self.ask_all(Command::Count);
        async move {
            let Some(desks) = counted.await else {
                return false;
            };
            let metrics = &node.metrics;
            for group in 0..metrics.group_count() {
                let tally: Tally = desks.iter().map(|desk| desk[group]).sum();
                metrics.set_census(group, tally.leases, tally.waiters, tally.oldest);
            }
            let usage = usage.lock();
            metrics.set_streams(usage.streams);
            metrics.set_sessions(usage.sessions);
            let by_key = [
                &usage.leases_by_key,
                &usage.waiting_by_key,
                &usage.sessions_by_key,
            ];
            metrics.keys.set_census(&node.auth.borrow(), by_key);
            true
        }
    }
}

impl Handler<Round> for LockManager {
    type Result = ResponseFuture<bool>;

    fn handle(&mut self, round: Round, _: &mut Context<Self>) -> Self::Result {
        let done = self.ask_all(match round {
            Round::Census => return Box::pin(self.census()),
            Round::Ping => Command::Ping,
            Round::Stop => Command::Stop,
            Round::Abandon => Command::Abandon,
        });
        Box::pin(async { done.await.is_some() })
    }
}

impl Handler<Report> for LockManager {
    type Result = ();

    fn handle(&mut self, report: Report, _: &mut Context<Self>) {
        let clerks = self.clerks.all();
        let shares = report.split(clerks.len(), |name| self.clerks.share_of(name));
        for (clerk, share) in clerks.iter().zip(shares) {
            if !share.is_empty() {
                clerk.do_send(Command::Report(Box::new(share)));
            }
        }
    }
}
