//! What the scenarios share: servers that end with the test, clients, and ways to wait.

mod api;
mod cluster;
mod crowd;
mod events;
mod leases;
mod member;
mod metrics;
mod monitor;
mod nginx;
mod node;
mod port;
mod postgres;
mod process;
mod proxy;
mod raw;
mod redis;
mod sentinel;
mod standbys;
mod store;
mod tls;
mod wait;

pub use self::redis::Redis;
pub use api::{Api, Call, Fields, Reply, encode};
pub use cluster::Cluster;
pub use crowd::{allow_open_files, in_parallel};
pub use events::EventStream;
pub use leases::{between, length, owners};
pub use member::{Member, Setup, hosts};
pub use metrics::Metrics;
pub use monitor::{Monitor, ScriptRun};
pub use nginx::Nginx;
pub use nix::sys::signal::Signal;
pub use node::{Node, NodeBuilder};
pub use port::Port;
pub use postgres::{PgBouncer, Postgres, Session, children, postgres_url, unprivileged};
pub use process::Process;
pub use proxy::Proxy;
pub use raw::RawRequest;
pub use sentinel::Sentinel;
pub use standbys::Standbys;
pub use store::Store;
pub(crate) use store::{on_every_store, on_shared_stores, on_store};
pub use tls::Certificates;
pub use wait::{
    PATIENCE, eventually, eventually_within, ms, throughout, until_past, within_patience,
};
