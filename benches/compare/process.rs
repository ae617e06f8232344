//! Servers as child processes that end with the benchmark, and what they use.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use tempfile::TempDir;

use crate::Result;

const START_LIMIT: Duration = Duration::from_secs(30);
const LOG_FILE: &str = "server.log";
/// The unit of times in /proc.
const TICK_US: f64 = 10_000.0;

/// A server with a working folder of its own. Dropping it kills the one and removes the other.
pub struct Server {
    pub address: SocketAddr,
    pub ends_with: Signal,
    child: Child,
    folder: TempDir,
}

/// Loopback addresses, all different, that nothing listens on.
pub fn free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    let listeners = [(); N].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let mut addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)); N];
    for (address, listener) in addresses.iter_mut().zip(listeners) {
        *address = listener?.local_addr()?;
    }
    Ok(addresses)
}

impl Server {
    /// Runs a command that serves `address`, and waits until `probe` succeeds.
    pub async fn start<T>(
        command: &mut Command,
        address: SocketAddr,
        probe: impl AsyncFn() -> Result<T>,
    ) -> Result<Self> {
        // The system's temporary folder is often in memory, where durability would cost nothing.
        fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let log = File::create(folder.path().join(LOG_FILE))?;
        let program = command.get_program().display().to_string();
        let child = command
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let mut server = Self {
            address,
            ends_with: Signal::SIGKILL,
            child,
            folder,
        };
        let deadline = Instant::now() + START_LIMIT;
        while let Err(error) = tokio::time::timeout(START_LIMIT, probe()).await? {
            if server.child.try_wait()?.is_some() || Instant::now() > deadline {
                let log = fs::read_to_string(server.folder.path().join(LOG_FILE))?;
                return Err(format!("{program} did not start ({error}). Its log:\n{log}").into());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(server)
    }

    pub fn pid(&self) -> Pid {
        Pid(self.child.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The id of a child that has been reaped may belong to someone else by now.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill(
                nix::unistd::Pid::from_raw(self.child.id() as i32),
                self.ends_with,
            );
        }
        let _ = self.child.wait();
    }
}

#[derive(Clone, Copy)]
pub struct Pid(pub u32);

impl Pid {
    /// User and system time so far, of all its threads.
    pub fn cpu_us(self) -> Result<f64> {
        self.times_us(2)
    }

    /// With that of its children, living or not. PostgreSQL has one for each connection.
    pub fn family_cpu_us(self) -> Result<f64> {
        let children = Command::new("pgrep")
            .args(["-P", &self.0.to_string()])
            .output()?;
        let children = String::from_utf8(children.stdout)?;
        let living = children
            .lines()
            .filter_map(|id| Self(id.parse().ok()?).cpu_us().ok());
        Ok(living.sum::<f64>() + self.times_us(4)?)
    }

    /// Of each thread with this name. There must be one.
    pub fn threads_us(self, name: &str) -> Result<Vec<f64>> {
        let mut times = Vec::new();
        for thread in fs::read_dir(format!("/proc/{}/task", self.0))? {
            let stat = fs::read_to_string(thread?.path().join("stat"))?;
            if stat.contains(&format!(" ({name}) ")) {
                times.push(times_us(&stat, 2)?);
            }
        }
        if times.is_empty() {
            return Err(format!("no thread is named {name}").into());
        }
        Ok(times)
    }

    fn times_us(self, fields: usize) -> Result<f64> {
        times_us(
            &fs::read_to_string(format!("/proc/{}/stat", self.0))?,
            fields,
        )
    }

    pub fn resident_bytes(self) -> Result<f64> {
        proc_bytes(&format!("/proc/{}/status", self.0), "VmRSS")
    }

    pub fn peak_resident_bytes(self) -> Result<f64> {
        proc_bytes(&format!("/proc/{}/status", self.0), "VmHWM")
    }
}

fn times_us(stat: &str, fields: usize) -> Result<f64> {
    let (_, after_name) = stat.rsplit_once(')').ok_or("unreadable /proc/*/stat")?;
    let times = after_name.split_whitespace().skip(11).take(fields);
    times.map(|ticks| Ok(ticks.parse::<f64>()? * TICK_US)).sum()
}

/// The value in the first `field: value` line of a file.
pub fn proc_field(path: &str, field: &str) -> Result<String> {
    let text = fs::read_to_string(path)?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    let found = pairs.find(|(name, _)| name.trim() == field);
    let (_, value) = found.ok_or_else(|| format!("{path} has no {field}"))?;
    Ok(value.trim().to_owned())
}

pub fn proc_bytes(path: &str, field: &str) -> Result<f64> {
    let kibibytes: f64 = proc_field(path, field)?.trim_end_matches(" kB").parse()?;
    Ok(kibibytes * 1024.0)
}
