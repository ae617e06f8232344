//! The `LockManager` actor owns this node's leases, waiters, streams and sessions. It keeps them on
//! desks, each worked by a `Clerk` actor.

mod acquires;
mod acquiring;
mod actor;
mod attendance;
mod claims;
mod clerk;
mod clerks;
mod desk;
mod handle;
mod hold;
mod intake;
mod kept;
mod obstacles;
mod request;
mod sessions;
mod set;
mod streams;
#[cfg(test)]
mod tests;
mod usage;

use std::sync::Arc;

use actix::{Addr, Context, dev::channel};

#[cfg(test)]
pub use self::request::Grant;
use self::{
    actor::LockManager,
    clerk::{Clerk, Command},
    clerks::Clerks,
    desk::{Desk, Errand},
    usage::SharedUsage,
};
pub use self::{
    handle::{Locks, WAITERS_SHOWN},
    hold::{Hold, HoldEvent},
    request::{
        Acquire, AcquireSet, Beat, Break, Convert, EndSession, Evict, Heartbeat, OpenSession,
        Release, Renew, Terms,
    },
    set::MAX_SET,
};
use crate::{
    node::{Node, Thread},
    store::Store,
    watchdog::{Threads, Watchdogs},
};

/// With this many workers there are cores to spare, and one of the workers' threads would bound the
/// node. So the manager and its clerks get threads of their own.
const MANY_WORKERS: usize = 4;

/// The most threads of their own that they take, on any store.
pub fn most_threads(workers: usize) -> usize {
    match workers {
        ..MANY_WORKERS => 0,
        _ => 1 + workers,
    }
}

/// Where calls are costly, two clerks on one partition would only make them smaller, and part locks
/// from their sessions.
fn clerk_count(workers: usize, store: &dyn Store) -> usize {
    match workers {
        ..MANY_WORKERS => 1,
        _ if store.is_instant() => workers,
        _ => workers.min(store.partitions()),
    }
}

/// Starts the watchdogs. The returned function starts the manager and its clerks: on its caller's
/// thread, unless there are many workers.
pub fn prepare(
    node: Arc<Node>,
    store: Arc<dyn Store>,
    threads: Threads,
) -> (Locks, impl FnOnce() + Send + 'static) {
    let workers = node.settings.workers;
    let thread = |name| match workers >= MANY_WORKERS && threads == Threads::Own {
        true => Thread::named(name),
        false => Thread::default(),
    };
    let (sender, mailbox) = channel::channel(0);
    let address: Addr<LockManager> = Addr::new(sender);
    let (clerks, mailboxes) = Clerks::new(store.clone(), clerk_count(workers, &*store));
    let manager = LockManager {
        watchdogs: Watchdogs::start(&node, &*store, &address.clone().recipient(), threads),
        usage: SharedUsage::default(),
        was_behind: false,
        clerks,
        store,
        node,
    };
    let clerk_threads = mailboxes.iter().map(|_| thread(c"clerk"));
    let threads: Arc<[Thread]> = clerk_threads.chain([thread(c"manager")]).collect();
    let locks = Locks {
        node: manager.node.clone(),
        store: manager.store.clone(),
        clerks: manager.clerks.clone(),
        watchdogs: manager.watchdogs.clone(),
        threads: threads.clone(),
        manager: address,
    };
    let start = move || {
        let own = &threads[mailboxes.len()];
        for (index, mailbox) in mailboxes.into_iter().enumerate() {
            let clerk = Clerk::new(desk(&manager, index));
            threads[index].run(move || _ = Context::with_receiver(mailbox).run(clerk));
        }
        own.run(move || _ = Context::with_receiver(mailbox).run(manager));
    };
    (locks, start)
}

fn desk(manager: &LockManager, index: usize) -> Desk {
    let clerks = manager.clerks.clone();
    let clerk = clerks.all()[index].clone().recipient();
    let send = move |errand: Errand| clerks.of(&errand.name).do_send(Command::Errand(errand));
    Desk::new(
        (manager.node.clone(), manager.store.clone()),
        (manager.watchdogs.clone(), manager.usage.clone()),
        (clerk, Box::new(send)),
    )
}
