//! Puts a node together, runs it, and takes it down in order.

mod check;
mod options;
mod reload;

use std::{io, net::TcpListener, path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use actix_web::{App, HttpServer};
use parking_lot::Mutex;
use socket2::SockRef;

use self::options::{postgres_options, redis_options};
pub use self::{
    check::{Checked, Mistake, check},
    reload::Live,
};
use crate::{
    deadlocks, http, manager,
    metrics::Metrics,
    node::Node,
    query::{Feeds, Reader},
    rules::{Ids, NodeId},
    settings::Settings,
    store::{EmbeddedStore, OpenError, PostgresStore, RedisStore, Store, url::StoreUrl},
    watchdog::Threads,
};

/// Longer than the idle time of common clients and proxies, so that they close first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const BACKLOG: i32 = 4096;
/// A stop has two steps, which together must take under 2 s: the store hears that the waiters
/// have left, and then the last answers go out.
const STOP_STEP: Duration = Duration::from_millis(700);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot use the data folder {}: {cause}", path.display())]
    Store { path: PathBuf, cause: OpenError },
    #[error("{0}")]
    Options(String),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(String, io::Error),
    #[error("cannot set up the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("cannot serve: {0}")]
    Io(#[from] io::Error),
}

/// Serves until `shutdown` resolves. Must run inside an actix `System`.
pub async fn serve(
    live: Live,
    listener: TcpListener,
    shutdown: impl Future<Output = ()>,
) -> Result<(), ServeError> {
    let Live {
        settings,
        access,
        identity,
    } = live;
    // First, since a large data folder may need more files than the limit allows so far.
    let threads = settings.workers + settings.watchdogs + manager::most_threads(settings.workers);
    let connections = http::Connections::make_room(settings.limits.connections, threads);
    let connections = Arc::new(connections.map_err(io::Error::from)?);
    let (mut node, store) = open(&settings)?;
    node.auth = access.watch();
    let node = Arc::new(node);
    let address = listener.local_addr()?;
    tune(&listener, settings.watchdog_timeout)?;

    let feeds = Feeds::new(Reader::new(node.clone(), &*store));
    let (locks, start_manager) = manager::prepare(node.clone(), store, Threads::Own);
    let patrol = deadlocks::patrol(node.clone(), feeds.reader.clone(), locks.clone());
    let patrol = actix::spawn(patrol);
    let start_manager = Arc::new(Mutex::new(Some(start_manager)));
    let app = {
        let (locks, connections) = (locks.clone(), connections.clone());
        move || {
            // From the first worker's thread: in a small node, most messages then cross none.
            if let Some(start) = start_manager.lock().take() {
                start();
            }
            let state = http::State::new(
                (locks.clone(), feeds.clone()),
                &node,
                connections.clone(),
                access.clone(),
            );
            App::new().configure(|app| http::configure(app, Rc::new(state)))
        }
    };
    let most = connections.most();
    let server = HttpServer::new(app)
        .workers(settings.workers)
        .max_connections(most.div_ceil(settings.workers))
        .on_connect(move |connection, data| {
            data.insert(connections.count());
            http::Wire::of(connection).map(|wire| data.insert(wire));
        })
        .keep_alive(KEEP_ALIVE)
        // Otherwise a waiter that hung up would stay in the queue, and be granted the lock.
        .h1_allow_half_closed(false)
        .disable_signals();
    let (scheme, server) = match identity.map(http::tls::Identity::config) {
        Some(tls) => ("https", server.listen_rustls_0_23(listener, tls)?.run()),
        None => ("http", server.listen(listener)?.run()),
    };
    let handle = server.handle();
    let mut server = actix::spawn(server);
    tracing::info!(%address, store = %settings.store, %scheme, connections = most, "listening");

    tokio::select! {
        ended = &mut server => return Ok(ended.map_err(io::Error::other)??),
        () = shutdown => tracing::info!("stopping; locks stay held"),
    }
    patrol.abort();
    locks.stop(STOP_STEP).await;
    let _ = tokio::time::timeout(STOP_STEP, handle.stop(true)).await;
    locks.stop_threads();
    Ok(())
}

pub fn install_tls_provider() {
    // This fails only if a provider is installed already, which serves as well.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is quick to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Runs `work` on a store, with no node that serves or renews. Must run inside an actix `System`.
pub async fn visit<T>(
    settings: Settings,
    work: impl AsyncFnOnce(&Reader) -> T,
) -> Result<T, ServeError> {
    let (node, store) = open(&Arc::new(settings))?;
    let reader = Reader::new(Arc::new(node), &*store);
    // It is what finds a primary, and migrates old data.
    let listener = actix::spawn(async move { store.listen(Box::new(drop)).await });
    let outcome = work(&reader).await;
    listener.abort();
    Ok(outcome)
}

fn open(settings: &Arc<Settings>) -> Result<(Node, Arc<dyn Store>), ServeError> {
    let metrics = Metrics::new(&settings.metrics.groups, settings.watchdog_timeout)?;
    let ids = Ids::random();
    let store = open_store(settings, ids.node)?;
    Ok((
        Node::new(ids, settings.clone(), metrics.into(), &*store),
        store,
    ))
}

fn open_store(settings: &Settings, node: NodeId) -> Result<Arc<dyn Store>, ServeError> {
    Ok(match &settings.store {
        StoreUrl::Memory => Arc::new(EmbeddedStore::in_memory(settings.retention())),
        StoreUrl::File(path) => {
            let store = EmbeddedStore::open(path, settings.retention());
            Arc::new(store.map_err(|cause| ServeError::Store {
                path: path.clone(),
                cause,
            })?)
        }
        StoreUrl::Redis(url) => {
            let options = redis_options(settings, url, node);
            Arc::new(RedisStore::new(options).map_err(ServeError::Options)?)
        }
        StoreUrl::Postgres(url) => {
            let options = postgres_options(settings, url, node);
            Arc::new(PostgresStore::new(options).map_err(ServeError::Options)?)
        }
    })
}

/// Accepted sockets inherit these options.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn tune(listener: &TcpListener, watchdog_timeout: Duration) -> io::Result<()> {
    let socket = SockRef::from(listener);
    // Closes the stream of a holder whose host died without a word.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(watchdog_timeout))?;
    socket.set_tcp_nodelay(true)?;
    socket.listen(BACKLOG)
}
