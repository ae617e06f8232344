//! A ledger's commits on their way to the store, and back.

use std::sync::Arc;

use crate::{
    node::{Node, Timed},
    store::{Call, Reply, Store, StoreError},
};

/// One call, to be made outside the ledger.
pub struct Batch {
    pub partition: usize,
    pub(super) round: u32,
    pub(super) call: Call,
    pub(super) node: Arc<Node>,
    pub(super) store: Arc<dyn Store>,
}

pub struct Finished {
    pub partition: usize,
    pub(super) round: u32,
    pub(super) call: Call,
    pub(super) result: Result<Timed<Reply>, StoreError>,
}

impl Finished {
    pub fn len(&self) -> usize {
        self.call.commits().len()
    }

    pub fn is_answered(&self) -> bool {
        self.result.is_ok()
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        self.call.commits().len()
    }

    pub async fn send(self) -> Finished {
        Finished {
            result: self
                .node
                .call(&*self.store, self.partition, &self.call)
                .await,
            partition: self.partition,
            round: self.round,
            call: self.call,
        }
    }
}
