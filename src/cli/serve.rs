//! `leasehold serve`.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::{FAILED, WRONG_INPUT, fail, logging};
use crate::server::{self, ServeError};
use crate::settings::Settings;

const AFTER_HELP: &str = "\
Flags override variables, which override the file. Every setting has a variable: \
`limits.wait` is LEASEHOLD_LIMITS_WAIT.

Examples:
  leasehold serve
  leasehold serve --store redis://localhost:6379
  curl -X POST localhost:7420/locks/nightly";

/// Serve locks over HTTP
///
/// Runs until SIGTERM or SIGINT. Stopping releases nobody's lock.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Serve {
    /// A TOML file of settings
    #[arg(short, long, value_name = "FILE", env = "LEASEHOLD_CONFIG")]
    config: Option<PathBuf>,

    /// Where to serve; port 0 picks a free one [default: 127.0.0.1:7420]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,

    /// Listen beyond loopback without API keys, so that anyone can take and break locks
    #[arg(long)]
    allow_anonymous: bool,

    /// Where to keep locks: file:DIR, memory:, redis://HOST, redis+sentinel://HOSTS/NAME or
    /// redis+cluster://HOSTS; rediss for TLS [default: file:leasehold-data]
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// Put before a lock's name in Redis; '' shares names with Redisson [default: lock:]
    #[arg(long, value_name = "TEXT")]
    key_prefix: Option<String>,

    /// How many of Redis's replicas must confirm what is said about a lease [default: 0]
    #[arg(long, value_name = "N")]
    min_replicas: Option<String>,

    /// The time to live that the watchdog gives a lease, and renews every third of it
    /// [default: 30s]
    #[arg(long, value_name = "DURATION")]
    watchdog_timeout: Option<String>,
}

impl Serve {
    pub fn run(self) -> ExitCode {
        let flags = [
            ("listen", self.listen),
            (
                "allow_anonymous",
                self.allow_anonymous.then(|| "true".into()),
            ),
            ("store", self.store),
            ("key_prefix", self.key_prefix),
            ("min_replicas", self.min_replicas),
            ("watchdog_timeout", self.watchdog_timeout),
        ];
        let settings = match Settings::load(self.config.as_deref(), std::env::vars_os(), &flags) {
            Ok(settings) => settings,
            Err(error) => return fail(WRONG_INPUT, error),
        };
        logging::start(&settings.log);
        match actix::System::new().block_on(serve(settings)) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error @ (ServeError::Exposed(_) | ServeError::Tls(_))) => fail(WRONG_INPUT, error),
            Err(error) => fail(FAILED, error),
        }
    }
}

async fn serve(settings: Settings) -> Result<(), ServeError> {
    // Before the port opens: whoever sees it open may send a signal at once.
    let shutdown = stop_signal()?;
    let listener = bind(&settings)?;
    server::serve(settings, listener, shutdown).await
}

fn bind(settings: &Settings) -> Result<TcpListener, ServeError> {
    let listen = &settings.listen;
    let failed = |cause| ServeError::Listen(listen.clone(), cause);
    let addresses: Vec<SocketAddr> = listen.to_socket_addrs().map_err(failed)?.collect();
    if server::is_exposed(settings, &addresses) {
        return Err(ServeError::Exposed(listen.clone()));
    }
    TcpListener::bind(&*addresses).map_err(failed)
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
