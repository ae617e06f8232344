//! What one run is made of. Its seed chooses all of it.

use std::time::Duration;

use crate::{
    rules::{Millis, Name},
    settings::Settings,
};

pub const STORE_TIMEOUT: Millis = 300;
/// The longest grace that a client asks for.
pub const LONG_GRACE: Millis = 8_000;
/// The locks of the programs that hold several. They are numbered after the rest.
pub const PROGRAM_LOCKS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deployment {
    /// One node, whose crash loses what is not durable.
    Embedded,
    /// Redisson's clients take the same locks.
    RedisWithRedisson,
    /// It restarts empty.
    RedisWithoutFile,
    /// Three partitions with replicas, which stall and take over.
    Cluster,
}

/// Something that chance alone brings about too seldom.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Theme {
    None,
    /// Wild programs wait for each other in circles of three.
    Rings,
    /// Nodes are killed just as a set has been decided.
    AimedKills,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub theme: Theme,
    pub deployment: Deployment,
    pub nodes: usize,
    pub partitions: usize,
    /// With four, a node has several clerks, unless its store is one shared partition.
    pub workers: usize,
    pub locks: usize,
    pub quick_clients: usize,
    pub slow_clients: usize,
    pub session_clients: usize,
    /// Every other one is orderly.
    pub programs: usize,
    pub w: Millis,
    /// The most that a healthy link takes each way.
    pub latency: Millis,
    /// The most time between two faults.
    pub calm: Millis,
    /// How long the clients and the faults go on.
    pub length: Millis,
}

impl Setup {
    pub fn of(seed: u64) -> Self {
        let setup = Self::random();
        match seed % 10 {
            7 => Self {
                theme: Theme::Rings,
                programs: 16,
                calm: 12_000,
                ..setup
            },
            8 => Self {
                theme: Theme::AimedKills,
                deployment: Deployment::RedisWithRedisson,
                nodes: 3,
                partitions: 1,
                programs: 16,
                latency: 3,
                calm: 4_000,
                ..setup
            },
            _ => setup,
        }
    }

    fn random() -> Self {
        use Deployment::*;
        let deployment = pick([Embedded, RedisWithRedisson, RedisWithoutFile, Cluster]);
        Self {
            theme: Theme::None,
            deployment,
            nodes: if deployment == Embedded {
                1
            } else {
                pick([1, 2, 3, 3])
            },
            partitions: if deployment == Cluster { 3 } else { 1 },
            workers: pick([1, 4]),
            locks: pick([2, 8, 24, 64]),
            quick_clients: pick([2, 8, 32]),
            slow_clients: pick([2, 6, 12]),
            session_clients: pick([0, 2, 6]),
            programs: pick([0, 6, 16]),
            w: pick([1_500, 2_000, 3_000]),
            latency: pick([0, 1, 3]),
            calm: pick([1_000, 4_000, 12_000]),
            length: 30_000,
        }
    }

    pub fn settings(&self) -> Settings {
        Settings {
            watchdog_timeout: Duration::from_millis(self.w),
            store_timeout: Duration::from_millis(STORE_TIMEOUT),
            workers: self.workers,
            ..Settings::default()
        }
    }

    pub fn partition_of(&self, name: &Name) -> usize {
        name.as_str().bytes().map(usize::from).sum::<usize>() % self.partitions
    }
}

/// A lock's name is its number.
pub fn name(lock: usize) -> Name {
    Name::stored(itoa::Buffer::new().format(lock))
}

pub fn pick<T: Copy, const N: usize>(choices: [T; N]) -> T {
    choices[fastrand::usize(..N)]
}

pub fn one_in(chances: u32) -> bool {
    fastrand::u32(..chances) == 0
}

pub async fn sleep(ms: Millis) {
    if ms > 0 {
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
}
