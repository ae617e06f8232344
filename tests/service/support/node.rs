//! The real `leasehold serve`, as a child process.

use std::ops::Deref;
use std::path::Path;
use std::process::{Command, ExitStatus};

use tempfile::TempDir;
use tokio::net::TcpStream;

use super::{Api, Certificates, Port, Process, Signal, eventually};

/// How to start a node. It runs in a fresh folder, so the default store is its own.
pub struct NodeBuilder {
    command: Command,
    port: Port,
    folder: TempDir,
    /// Whom to trust, if the node serves HTTPS.
    authority: Option<Vec<u8>>,
    secret: Option<&'static str>,
}

impl NodeBuilder {
    pub fn flag(mut self, flag: &str, value: &str) -> Self {
        self.command.args([flag, value]);
        self
    }

    pub fn switch(mut self, flag: &str) -> Self {
        self.command.arg(flag);
        self
    }

    pub fn env(mut self, variable: &str, value: &str) -> Self {
        self.command.env(variable, value);
        self
    }

    /// Passes a file with this content as `--config`.
    pub fn config(self, toml: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.folder.path().join("leasehold.toml"), toml).unwrap();
        self.flag("--config", "leasehold.toml")
    }

    pub fn store(self, url: &str) -> Self {
        self.flag("--store", url)
    }

    pub fn watchdog_timeout(self, duration: &str) -> Self {
        self.flag("--watchdog-timeout", duration)
    }

    /// Serves HTTPS, which the node's client then speaks.
    pub fn tls(mut self, certificates: &Certificates) -> Self {
        self.authority = Some(std::fs::read(certificates.ca_file()).unwrap());
        self.env("LEASEHOLD_TLS_CERT_FILE", &certificates.cert_file())
            .env("LEASEHOLD_TLS_KEY_FILE", &certificates.key_file())
    }

    /// The node's client sends this API key's secret.
    pub fn calling_with(mut self, secret: &'static str) -> Self {
        self.secret = Some(secret);
        self
    }

    /// Starts the node and waits until it is ready.
    pub async fn start(self) -> Node {
        let mut node = self.spawn();
        node.ready().await;
        node
    }

    /// Starts the node without waiting, for one that should fail or whose store is away.
    pub fn spawn(mut self) -> Node {
        Node {
            process: self.run(),
            api: self.client(),
            setup: self,
        }
    }

    fn client(&self) -> Api {
        let api = Api::trusting(self.port.address(), self.authority.as_deref());
        self.secret
            .map(|secret| api.with_key(secret))
            .unwrap_or(api)
    }

    fn run(&mut self) -> Process {
        Process::spawn(&mut self.command, &self.folder.path().join("node.log"))
    }
}

/// A running node, killed when dropped. It dereferences to a client of its [`Api`].
pub struct Node {
    process: Process,
    api: Api,
    setup: NodeBuilder,
}

impl Node {
    pub fn builder() -> NodeBuilder {
        Self::builder_for(Command::new(env!("CARGO_BIN_EXE_leasehold")))
    }

    /// For a node that starts under `ulimit` with these arguments, such as `-n 128`.
    pub fn builder_under(limit: &str) -> NodeBuilder {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]);
        shell.arg(env!("CARGO_BIN_EXE_leasehold"));
        Self::builder_for(shell)
    }

    /// For a node that files' permissions bind, even if the tests run as root.
    pub fn builder_without_privileges() -> NodeBuilder {
        let mut setpriv = Command::new("setpriv");
        if nix::unistd::geteuid().is_root() {
            setpriv.args(["--bounding-set=-all", "--inh-caps=-all"]);
        }
        setpriv.arg(env!("CARGO_BIN_EXE_leasehold"));
        Self::builder_for(setpriv)
    }

    /// For another build of `leasehold`, or one that `command` starts.
    pub fn builder_for(mut command: Command) -> NodeBuilder {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        command.arg("serve").current_dir(folder.path());
        for (variable, _) in std::env::vars_os() {
            if variable.to_string_lossy().starts_with("LEASEHOLD_") {
                command.env_remove(variable);
            }
        }
        command.env("LEASEHOLD_LISTEN", port.address().to_string());
        NodeBuilder {
            command,
            port,
            folder,
            authority: None,
            secret: None,
        }
    }

    /// A client that does not borrow the node, for tasks and across restarts.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The working directory.
    pub fn folder(&self) -> &Path {
        self.setup.folder.path()
    }

    /// Everything printed so far, by earlier runs too.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub async fn logged(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), async || {
            self.log().contains(text)
        })
        .await;
    }

    pub async fn listening(&mut self) {
        eventually("the node listens", async || {
            assert!(self.process.is_running(), "the node has exited");
            TcpStream::connect(self.api.address()).await.is_ok()
        })
        .await;
    }

    pub async fn ready(&mut self) {
        self.listening().await;
        eventually("the node is ready", async || {
            self.get("/readyz").await.status == 200
        })
        .await;
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    pub async fn exited(&mut self) -> ExitStatus {
        self.process.exited().await
    }

    /// Kills the node if it still runs, and starts it on the same port and data without waiting.
    pub fn respawn(&mut self) {
        self.kill();
        self.process = self.setup.run();
        // The old client's pooled connections lead to the dead process.
        self.api = self.setup.client();
    }

    /// [`Self::respawn`], then waits until the node is ready.
    pub async fn restart(&mut self) {
        self.respawn();
        self.ready().await;
    }
}

impl Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
