//! The real Redisson, in a JVM that runs tests/redisson/src/Driver.java.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::support::within_patience;

/// The lease time that asks for Redisson's watchdog.
pub const WATCHDOG: i64 = -1;

/// One release of Redisson.
pub struct Jar {
    version: &'static str,
    classpath: OnceLock<String>,
    jvm: OnceLock<Arc<Jvm>>,
}

impl Jar {
    pub const fn new(version: &'static str) -> Self {
        Self {
            version,
            classpath: OnceLock::new(),
            jvm: OnceLock::new(),
        }
    }

    /// The JVM that the tests share. It exits with this process, when its input closes.
    pub fn shared_jvm(&self) -> Arc<Jvm> {
        self.jvm.get_or_init(|| self.own_jvm()).clone()
    }

    pub fn own_jvm(&self) -> Arc<Jvm> {
        Jvm::start(self.classpath.get_or_init(|| self.build()))
    }

    fn build(&self) -> String {
        // Maven does not guard its local repository against a second Maven.
        static MAVEN: Mutex<()> = Mutex::new(());
        let _turn = MAVEN.lock();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/redisson/build");
        let output = Command::new(script).arg(self.version).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script} failed: {complaint}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

type Pending = Mutex<HashMap<String, oneshot::Sender<String>>>;

pub struct Jvm {
    child: Mutex<Child>,
    pending: Arc<Pending>,
    last_id: AtomicU64,
}

impl Jvm {
    fn start(classpath: &str) -> Arc<Self> {
        let mut child = Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
            .args(["-cp", classpath, "Driver"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("java is installed");
        let output = BufReader::new(child.stdout.take().unwrap());
        let pending = Arc::<Pending>::default();
        let callers = pending.clone();
        std::thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                let (id, answer) = line.split_once(' ').unwrap_or_default();
                match callers.lock().unwrap().remove(id) {
                    Some(caller) => _ = caller.send(answer.to_owned()),
                    None => eprintln!("the JVM said: {line}"),
                }
            }
            callers.lock().unwrap().clear();
        });
        Arc::new(Self {
            child: Mutex::new(child),
            pending,
            last_id: AtomicU64::new(0),
        })
    }

    fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed)
    }

    fn send(&self, line: &str) -> oneshot::Receiver<String> {
        let (id, (caller, answer)) = (self.new_id().to_string(), oneshot::channel());
        let line = format!("{id} {line}\n");
        self.pending.lock().unwrap().insert(id.clone(), caller);
        let mut child = self.child.lock().unwrap();
        let input = child.stdin.as_mut();
        if input.is_none_or(|input| input.write_all(line.as_bytes()).is_err()) {
            self.pending.lock().unwrap().remove(&id);
        }
        answer
    }

    async fn ask(&self, line: &str) -> String {
        let answer = within_patience(line, self.send(line)).await;
        answer.expect("the JVM has exited")
    }

    /// `kill -9`.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
    }
}

/// A `RedissonClient`, shut down when dropped.
pub struct Client {
    jvm: Arc<Jvm>,
    id: u64,
}

impl Client {
    pub async fn connect(jvm: Arc<Jvm>, url: &str, watchdog_ms: u64) -> Self {
        let id = jvm.new_id();
        let line = format!("{id} main connect {url} {watchdog_ms}");
        assert_eq!(jvm.ask(&line).await, "done");
        Self { jvm, id }
    }

    /// The lock as the thread of this name sees it.
    pub fn lock(&self, thread: &str, kind: Kind, name: &str) -> Lock {
        Lock {
            jvm: self.jvm.clone(),
            thread: format!("{} {thread}", self.id),
            lock: format!("{kind:?} {name}"),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.jvm.send(&format!("{} main shutdown", self.id)));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Fenced,
    Fair,
    Spin,
    Read,
    Write,
}

impl Kind {
    pub const ALL: [Self; 6] = {
        use Kind::*;
        [Plain, Fenced, Fair, Spin, Read, Write]
    };
}

#[derive(Clone)]
pub struct Lock {
    jvm: Arc<Jvm>,
    thread: String,
    lock: String,
}

impl Lock {
    async fn call(&self, method: &str) -> String {
        let line = format!("{} {} {method}", self.thread, self.lock);
        self.jvm.ask(&line).await
    }

    /// The result of a method that must not throw.
    pub async fn get<T: std::str::FromStr>(&self, method: &str) -> T {
        let answer = self.call(method).await;
        let parsed = answer.parse();
        parsed.unwrap_or_else(|_| panic!("{} {method} gave {answer}", self.lock))
    }

    /// What Redisson calls this thread in Redis.
    pub async fn owner(&self) -> String {
        self.jvm.ask(&format!("{} owner", self.thread)).await
    }

    pub async fn try_lock(&self, wait_ms: u64, lease_ms: i64) -> bool {
        self.get(&format!("tryLock {wait_ms} {lease_ms}")).await
    }

    /// Takes a lock that must be free, for longer than any test lasts.
    pub async fn take(&self) {
        assert!(self.try_lock(0, 60_000).await, "{} is busy", self.lock);
    }

    /// Waits for the lock in the background.
    pub fn wait(&self, wait_ms: u64) -> JoinHandle<bool> {
        let lock = self.clone();
        tokio::spawn(async move { lock.try_lock(wait_ms, 60_000).await })
    }

    /// False if Redisson says that this thread is not the holder.
    pub async fn try_unlock(&self) -> bool {
        let answer = self.call("unlock").await;
        let refused = answer.starts_with("java.lang.IllegalMonitorStateException");
        assert!(refused || answer == "done", "{}: {answer}", self.lock);
        !refused
    }

    pub async fn unlock(&self) {
        assert!(self.try_unlock().await, "{} was not held", self.lock);
    }
}
