//! A node's way to the simulated store. It does the worst that the `Store` interface allows.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::{
    setup::{Deployment, STORE_TIMEOUT, Setup, one_in, sleep},
    world::{Shared, Weather},
};
use crate::{
    rules::{Millis, Name, millis},
    store::{Call, Hint, Reply, Store, StoreError, Write},
};

/// The longest that a call can be on its way.
const LATEST: Millis = 3_000;

#[derive(Clone)]
pub struct Link {
    world: Shared,
    setup: Setup,
    node: usize,
    timeout: Millis,
    /// Whether a lasting write can still be made after its call has failed.
    may_be_late: bool,
}

impl Link {
    pub fn new(world: &Shared, node: usize) -> Self {
        Self {
            world: world.clone(),
            setup: world.lock().setup,
            node,
            timeout: STORE_TIMEOUT,
            may_be_late: false,
        }
    }

    /// How long a call takes to arrive, and its reply to come back. None is never.
    fn delays(&self, weather: Weather) -> (Option<Millis>, Option<Millis>) {
        let usual = || Some(fastrand::u64(..=self.setup.latency));
        let erratic = || match fastrand::u8(..8) {
            0 => None,
            1 => Some(fastrand::u64(..LATEST)),
            2 | 3 => Some(fastrand::u64(..self.timeout)),
            _ => usual(),
        };
        match weather {
            Weather::Fine => (usual(), usual()),
            Weather::Refuses | Weather::DropsCalls => (None, None),
            Weather::DropsReplies => (usual(), None),
            Weather::Erratic => (erratic(), erratic()),
        }
    }

    /// The call is on its way whatever becomes of its node.
    fn send(&self, partition: usize, call: &Call, delay: Millis) -> oneshot::Receiver<Reply> {
        let (reply, replied) = oneshot::channel();
        if delay == 0 {
            let _ = reply.send(self.world.lock().arrive(self.node, partition, call));
        } else {
            let (world, node, call) = (self.world.clone(), self.node, call.clone());
            tokio::spawn(async move {
                sleep(delay).await;
                let _ = reply.send(world.lock().arrive(node, partition, &call));
            });
        }
        replied
    }

    async fn deliver(&self, partition: usize, call: &Call) -> Result<Reply, StoreError> {
        let weather = self.world.lock().weather(self.node);
        if weather == Weather::Refuses {
            sleep(1).await;
            return Err(StoreError::NotApplied("refused".into()));
        }
        let (there, back) = self.delays(weather);
        // The embedded store makes a call at once. Only its disk can be slow.
        let there = if self.is_shared() {
            there
        } else {
            there.map(|_| 0)
        };
        let is_harmless = self.is_shared() && !call.writes().any(Write::is_lasting);
        if weather == Weather::Erratic && is_harmless && one_in(4) {
            self.send(partition, call, fastrand::u64(..LATEST));
        }
        let there = there.filter(|&delay| delay < self.timeout || self.may_be_late || is_harmless);
        let replied = there.map(|delay| self.send(partition, call, delay));
        let took = there.zip(back).map(|(there, back)| there + back);
        if let Some((replied, back)) = replied.zip(back).filter(|_| took < Some(self.timeout))
            && let Ok(reply) = replied.await
        {
            // Replicas that do not confirm are waited for.
            sleep(
                reply
                    .unconfirmed
                    .as_ref()
                    .map_or(back, |_| self.timeout / 2),
            )
            .await;
            return Ok(reply);
        }
        sleep(self.timeout).await;
        Err(StoreError::Unknown("no answer".into()))
    }
}

impl Store for Link {
    fn call<'a>(
        &'a self,
        partition: usize,
        call: &'a Call,
    ) -> BoxFuture<'a, Result<Reply, StoreError>> {
        Box::pin(self.deliver(partition, call))
    }

    fn lane(&self, patience: Duration) -> Arc<dyn Store> {
        Arc::new(Self {
            timeout: millis(patience),
            may_be_late: true,
            ..self.clone()
        })
    }

    fn is_shared(&self) -> bool {
        self.setup.deployment != Deployment::Embedded
    }

    /// Though its disk can be slow, so that clerks which share a partition meet faults too.
    fn is_instant(&self) -> bool {
        !self.is_shared()
    }

    fn partitions(&self) -> usize {
        self.setup.partitions
    }

    fn partition_of(&self, name: &Name) -> usize {
        self.setup.partition_of(name)
    }

    fn listen(&self, hear: Box<dyn Fn(Hint) + Send + Sync>) -> BoxFuture<'_, ()> {
        self.world.lock().ports[self.node].hear = Some(hear.into());
        Box::pin(std::future::pending())
    }
}
