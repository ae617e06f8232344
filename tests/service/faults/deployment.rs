//! The systems under test.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::postgres_faults::PostgresFault;
use super::store_faults::StoreFault;
use super::{STORE_TIMEOUT, W};
use crate::support::{Api, Cluster, Node, Proxy, Redis, Sentinel, Setup, Standbys};

const NODES: usize = 3;

/// A run can keep a core busy. Two at once would starve each other's nodes, which is an outage that
/// no record shows. For the same reason, scripts/test has no other test run beside them.
static TURNS: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Embedded,
    Redis,
    Sentinel,
    Cluster,
    /// Without `--min-replicas`.
    UnconfirmedSentinel,
    Postgres,
    /// Its standbys are asynchronous.
    UnconfirmedPostgres,
}

impl Kind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Embedded => "Embedded store, one node",
            Self::Redis => "One Redis with `appendfsync always`, three nodes",
            Self::Sentinel => "Sentinel with `--min-replicas 1`, three nodes",
            Self::Cluster => "Cluster with `--min-replicas 1`, three nodes",
            Self::UnconfirmedSentinel => "Sentinel without `--min-replicas`, three nodes",
            Self::Postgres => "PostgreSQL with synchronous standbys, three nodes",
            Self::UnconfirmedPostgres => "PostgreSQL with asynchronous standbys, three nodes",
        }
    }

    pub fn store_faults(self) -> &'static [StoreFault] {
        use StoreFault::*;
        match self {
            Self::Embedded => &[],
            Self::Redis => &[FlushScripts, CloseLinks, Freeze, Restart],
            Self::Sentinel => &[
                FlushScripts,
                CloseLinks,
                DelayCalls,
                KillPrimary,
                FreezePrimary,
                StallAndKillPrimary,
            ],
            Self::Cluster => &[
                FlushScripts,
                CloseLinks,
                DelayCalls,
                MoveSlot,
                KillPrimary,
                FreezePrimary,
            ],
            Self::UnconfirmedSentinel => &[StallAndKillPrimary, StallAndKillPrimary],
            Self::Postgres => &[
                Postgres(PostgresFault::CloseLinks),
                Postgres(PostgresFault::Restart),
                Postgres(PostgresFault::KillPrimary),
                Postgres(PostgresFault::FreezePrimary),
                Postgres(PostgresFault::DeposePrimary),
                Postgres(PostgresFault::CancelWaits),
                Postgres(PostgresFault::RestartAlone),
            ],
            Self::UnconfirmedPostgres => &[Postgres(PostgresFault::StallAndKillPrimary); 3],
        }
    }
}

pub enum Backend {
    /// In the node's own folder.
    Embedded,
    Redis(Box<Redis>),
    Sentinel(Sentinel),
    Cluster(Cluster),
    Postgres(Standbys),
}

pub struct Deployment {
    pub nodes: Vec<Node>,
    /// Each node's way to a single Redis. Sentinels and clusters tell nodes their own addresses.
    pub links: Vec<Proxy>,
    pub backend: Backend,
    _turn: SemaphorePermit<'static>,
}

impl Deployment {
    pub async fn start(kind: Kind) -> Self {
        let turn = TURNS.acquire().await.unwrap();
        let backend = match kind {
            Kind::Embedded => Backend::Embedded,
            Kind::Redis => {
                let durable = ["--appendonly", "yes", "--appendfsync", "always"];
                Backend::Redis(Box::new(Redis::start_with(&durable).await))
            }
            Kind::Sentinel | Kind::UnconfirmedSentinel => {
                Backend::Sentinel(Sentinel::start().await)
            }
            Kind::Cluster => Backend::Cluster(Cluster::start_with(&Setup::default(), true).await),
            Kind::Postgres | Kind::UnconfirmedPostgres => {
                // They share a disk, so one that is rebuilt would hold up the primary's commits. A
                // killed process loses nothing that it has written, with `fsync` or without.
                let synchronous = kind == Kind::Postgres;
                Backend::Postgres(Standbys::start_with(synchronous, &["fsync=off"]).await)
            }
        };
        let mut links = Vec::new();
        let urls = match &backend {
            Backend::Embedded => vec!["file:data".to_owned()],
            Backend::Redis(redis) => {
                for _ in 0..NODES {
                    links.push(Proxy::start(redis.address()).await);
                }
                links.iter().map(Proxy::redis_url).collect()
            }
            Backend::Sentinel(group) => vec![group.url(); NODES],
            Backend::Cluster(cluster) => vec![cluster.url(); NODES],
            Backend::Postgres(group) => vec![group.url(); NODES],
        };
        let confirms = matches!(kind, Kind::Sentinel | Kind::Cluster);
        let [w, timeout] = [W, STORE_TIMEOUT].map(|period| format!("{}ms", period.as_millis()));
        let mut nodes = Vec::new();
        for url in urls {
            let node = Node::builder()
                .store(&url)
                .watchdog_timeout(&w)
                .flag("--min-replicas", if confirms { "1" } else { "0" })
                .env("LEASEHOLD_STORE_TIMEOUT", &timeout)
                // The second has a large machine's threads and, on a cluster, several clerks.
                .env(
                    "LEASEHOLD_WORKERS",
                    if nodes.len() == 1 { "4" } else { "1" },
                );
            // The pause would hide the overlaps that this deployment is there to show.
            let node = match kind {
                Kind::UnconfirmedSentinel | Kind::UnconfirmedPostgres => {
                    node.env("LEASEHOLD_LOSS_PAUSE", "0s")
                }
                _ => node,
            };
            nodes.push(node.start().await);
        }
        Self {
            nodes,
            links,
            backend,
            _turn: turn,
        }
    }

    pub fn apis(&self) -> Vec<Api> {
        self.nodes.iter().map(Node::api).collect()
    }
}
