//! The systems under test: how each is started, and how its clients speak to it.

mod consul;
pub mod driver;
pub mod empty;
pub mod etcd;
mod id;
pub mod leasehold;
pub mod postgres;
mod redis;

use std::path::Path;
use std::time::{Duration, Instant};

use crate::load::{Cycles, Load, STALL_LIMIT, within};
use crate::process::{Pid, Server};
use crate::{Options, Result};
use driver::Driver;
pub use id::Store;
pub use id::{Id, Requests};

/// The running processes of a system. Dropping it stops them.
pub struct System {
    pub servers: Vec<Server>,
    driver: Option<Driver>,
    /// One, or a cluster's shards.
    pub redis: Vec<Server>,
    pub postgres: Option<Server>,
}

/// Processor time, in microseconds.
#[derive(Clone, Copy)]
pub struct Cpu {
    pub servers: f64,
    /// Redis or PostgreSQL.
    pub store: f64,
    /// The load generator, or the driver.
    pub clients: f64,
}

impl Cpu {
    /// What each of `count` operations has cost since `before`.
    pub fn each_since(self, before: Self, count: f64) -> Self {
        Self {
            servers: (self.servers - before.servers) / count,
            store: (self.store - before.store) / count,
            clients: (self.clients - before.clients) / count,
        }
    }
}

/// One run of one load on one system.
pub struct Sample {
    pub cycles: Cycles,
    pub per_second: f64,
    pub per_cycle: Cpu,
}

impl System {
    pub async fn start(options: &Options, id: Id) -> Result<Self> {
        Self::start_with(&options.leasehold, id, &[]).await
    }

    /// Any nodes run `binary`, with these variables.
    pub async fn start_with(binary: &Path, id: Id, variables: &[(&str, &str)]) -> Result<Self> {
        let mut system = Self {
            servers: Vec::new(),
            driver: None,
            redis: Vec::new(),
            postgres: None,
        };
        let url = match id.store() {
            Some(store) => system.start_store(store).await?,
            None => String::new(),
        };
        for _ in 0..id.nodes() {
            let node = leasehold::start(binary, &url, variables).await?;
            system.servers.push(node);
        }
        system.servers.extend(match id {
            Id::Etcd => Some(etcd::start("etcd").await?),
            Id::EtcdGrpc => Some(etcd::start(etcd::CURRENT).await?),
            Id::Consul => Some(consul::start().await?),
            Id::Empty => Some(empty::start().await?),
            _ => None,
        });
        system.driver = match id {
            Id::Java => Some(Driver::our_java(system.servers[0].address)?),
            Id::Rlock | Id::Rfairlock => Some(Driver::redisson(&url)?),
            Id::EtcdGrpc => Some(Driver::etcd(system.servers[0].address)?),
            _ => None,
        };
        // For `perf record -p`.
        let pids: Vec<u32> = system.all_servers().map(|server| server.pid().0).collect();
        eprintln!("started {id}: process ids {pids:?}");
        Ok(system)
    }

    /// Returns its URL.
    async fn start_store(&mut self, store: Store) -> Result<String> {
        Ok(match store {
            Store::Redis(appendfsync) => {
                self.redis = vec![redis::start_single(appendfsync).await?];
                format!("redis://{}", self.redis[0].address)
            }
            Store::Cluster => {
                self.redis = redis::start_cluster().await?;
                format!("redis+cluster://{}", self.redis[0].address)
            }
            Store::Postgres => {
                postgres::url(self.postgres.insert(postgres::start().await?).address)
            }
            Store::File => "file:data".into(),
            Store::Memory => "memory:".into(),
        })
    }

    fn all_servers(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().chain(&self.redis).chain(&self.postgres)
    }

    pub fn cpu(&self) -> Result<Cpu> {
        let total = |servers: &[Server]| -> Result<f64> {
            servers
                .iter()
                .map(|server| server.pid().family_cpu_us())
                .sum()
        };
        let clients = self.driver.as_ref().map(|driver| driver.pid);
        Ok(Cpu {
            servers: total(&self.servers)?,
            store: total(self.redis.as_slice())? + total(self.postgres.as_slice())?,
            clients: clients.unwrap_or(Pid(std::process::id())).cpu_us()?,
        })
    }

    /// The percentage of a core that each part takes while it is left alone.
    pub async fn idle_percent(&self, duration: Duration) -> Result<Cpu> {
        let (before, began) = (self.cpu()?, Instant::now());
        tokio::time::sleep(duration).await;
        let one_percent_us = began.elapsed().as_secs_f64() * 1e4;
        Ok(self.cpu()?.each_since(before, one_percent_us))
    }

    /// Puts the system under load, and leaves no lock held.
    pub async fn run(&mut self, id: Id, load: Load) -> Result<Sample> {
        let before = self.cpu()?;
        let cycles = within(load.duration + STALL_LIMIT, self.drive(id, load)).await;
        let cycles = cycles.map_err(|error| format!("{id}: {error}"))?;
        // Each client has also finished one cycle after the end.
        let all_cycles = (cycles.count + load.clients) as f64;
        Ok(Sample {
            per_second: cycles.count as f64 / load.duration.as_secs_f64(),
            per_cycle: self.cpu()?.each_since(before, all_cycles),
            cycles,
        })
    }

    async fn drive(&mut self, id: Id, load: Load) -> Result<Cycles> {
        let addresses: Vec<_> = self.all_servers().map(|server| server.address).collect();
        let first = addresses[0];
        if let Some(driver) = &mut self.driver {
            return driver.run(load, id == Id::Rfairlock).await;
        }
        match id {
            Id::Etcd => {
                load.drive(async |_, name| etcd::Locker::connect(first, &name).await)
                    .await
            }
            Id::Consul => {
                load.drive(async |_, name| consul::Holder::connect(first, name).await)
                    .await
            }
            Id::Scripts => {
                load.drive(async |_, name| redis::Holder::connect(first, &name).await)
                    .await
            }
            Id::Advisory | Id::LeaseTable => {
                let statements = match id {
                    Id::Advisory => postgres::ADVISORY,
                    _ => postgres::LEASES,
                };
                load.drive(async |_, name| postgres::Holder::connect(first, name, statements).await)
                    .await
            }
            Id::Empty => {
                load.drive(async |_, name| empty::Caller::connect(first, name).await)
                    .await
            }
            _ => {
                let requests = id.requests().ok_or("it has no client")?;
                let query = match (load.is_contended(), requests) {
                    (false, _) => "",
                    (true, Requests::Session) => leasehold::POLL,
                    (true, _) => "?wait=1m",
                };
                load.drive(async |client, name| {
                    let node = addresses[client % id.nodes()];
                    leasehold::Holder::connect(node, name, query, requests).await
                })
                .await
            }
        }
    }
}
