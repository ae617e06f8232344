//! The manager with its watchdogs, on the store in memory.

mod health;
mod riders;
mod timing;

use super::*;
use crate::{metrics::Metrics, rules::Ids, settings::Settings, store::EmbeddedStore};

fn node(threads: Threads) -> (Locks, impl FnOnce() + Send + 'static) {
    let settings = Settings::default();
    let metrics = Metrics::new(&[], settings.watchdog_timeout).unwrap();
    let store = Arc::new(EmbeddedStore::in_memory(settings.retention()));
    let node = Node::new(
        Ids::random(),
        Arc::new(settings),
        Arc::new(metrics),
        &*store,
    );
    prepare(Arc::new(node), store, threads)
}
