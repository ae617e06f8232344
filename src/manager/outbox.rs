//! Operations on their way to the store. Those that arrive together go as one batch.

use std::{collections::HashMap, mem, sync::Arc};

use actix::Addr;
use tokio::sync::oneshot;

use super::actor::{Command, LockManager, Outcome};
use crate::{
    lease::{Id, Name},
    node::Node,
    store::{Confirmed, MAX_BATCH, News, Op, Reply, Store, StoreError},
};

/// A batch is full when it refreshes this many places.
pub const MAX_PLACES: usize = 1_000;

/// A run this short is not worth a second call of the store.
const MIN_SPLIT: usize = 32;

/// What to do with an operation's reply.
pub enum Then {
    /// It is an attempt of the acquire with this request id.
    Attempt(Id),
    Answer(oneshot::Sender<Outcome>),
    /// Nothing, but send it again if it failed.
    Insist,
    Ignore,
}

#[derive(Default)]
pub struct Batch {
    pub partition: usize,
    pub ops: Vec<Op>,
    pub thens: Vec<Then>,
    places: usize,
    /// One of these operations should not wait for the timer.
    is_hurried: bool,
}

pub type BatchResult = Result<(Confirmed<Vec<Reply>>, News), StoreError>;

pub struct Outbox {
    node: Arc<Node>,
    pub store: Arc<dyn Store>,
    manager: Addr<LockManager>,
    /// One for each partition.
    filling: Vec<Batch>,
    /// Operations here or at the store.
    unfinished: usize,
    /// Those of them that are releases, by lock.
    releasing: HashMap<Name, usize>,
    flush_asked: bool,
}

impl Outbox {
    pub fn new(node: Arc<Node>, store: Arc<dyn Store>, manager: Addr<LockManager>) -> Self {
        let filling = (0..store.partitions()).map(|_| Batch::default()).collect();
        Self {
            node,
            store,
            manager,
            filling,
            unfinished: 0,
            releasing: HashMap::new(),
            flush_asked: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    /// Whether operations are here for which no flush has been asked.
    pub fn needs_timer(&self) -> bool {
        !self.flush_asked && self.filling.iter().any(|batch| !batch.ops.is_empty())
    }

    pub fn is_releasing(&self, name: &Name) -> bool {
        self.releasing.contains_key(name)
    }

    pub fn push(&mut self, op: Op, then: Then) {
        self.add(op, then, true);
        if !mem::replace(&mut self.flush_asked, true) {
            // It goes to the back of the mailbox, behind every request that is already there.
            self.manager.do_send(Command::Flush);
        }
    }

    /// The operation goes with the next batch, or at the manager's timer.
    pub fn push_unhurried(&mut self, op: Op, then: Then) {
        self.add(op, then, false);
    }

    fn add(&mut self, op: Op, then: Then, is_hurried: bool) {
        let partition = op.name().map_or(0, |name| self.store.partition_of(name));
        let batch = &mut self.filling[partition];
        match &op {
            Op::Release { name, .. } => *self.releasing.entry(name.clone()).or_default() += 1,
            Op::Refresh { ops, .. } => batch.places += ops.len(),
            _ => {}
        }
        batch.is_hurried |= is_hurried;
        batch.ops.push(op);
        batch.thens.push(then);
        self.unfinished += 1;
        if batch.ops.len() >= MAX_BATCH || batch.places >= MAX_PLACES {
            self.send(partition, MAX_BATCH);
        }
    }

    /// Sends what has arrived. The end of a long run stays until its start is back, so that the
    /// store and this node work at the same time and not in turns.
    pub fn flush(&mut self) {
        self.flush_asked = false;
        for partition in 0..self.filling.len() {
            if !self.filling[partition].ops.is_empty() {
                self.send(partition, MIN_SPLIT.max(self.unfinished / 2));
            }
        }
    }

    /// A batch is back, so nothing need wait for it any more.
    pub fn send_rest(&mut self, partition: usize) {
        if self.filling[partition].is_hurried {
            self.send(partition, MAX_BATCH);
        }
    }

    pub fn finish(&mut self, op: &Op) {
        self.unfinished -= 1;
        if let Op::Release { name, .. } = op
            && let Some(count @ 2..) = self.releasing.remove(name)
        {
            self.releasing.insert(name.clone(), count - 1);
        }
    }

    /// In a task of its own: actix polls all of an actor's futures whenever one wakes.
    fn send(&mut self, partition: usize, most: usize) {
        let waiting = &mut self.filling[partition];
        let count = waiting.ops.len().min(most);
        let batch = Batch {
            partition,
            ops: waiting.ops.drain(..count).collect(),
            thens: waiting.thens.drain(..count).collect(),
            places: mem::take(&mut waiting.places),
            ..Batch::default()
        };
        waiting.is_hurried &= !waiting.ops.is_empty();
        let (node, store, manager) = (self.node.clone(), self.store.clone(), self.manager.clone());
        actix::spawn(async move {
            let result = node.apply(&*store, partition, &batch.ops).await;
            manager.do_send(Command::Finished(Box::new((batch, result))));
        });
    }
}
