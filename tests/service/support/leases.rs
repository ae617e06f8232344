//! Checks on what became of leases.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::{Api, Fields, Redis, Store, throughout};

/// The bookkeeping keys are a fixed few, however many names there have been.
const MAX_BOOKKEEPING_KEYS: usize = 16;

/// How long after its end a lease may still block a waiter.
const EXPIRY_SLACK_MS: i64 = 250;

/// Milliseconds from `earlier` to `later`.
pub fn between(earlier: Timestamp, later: Timestamp) -> i64 {
    later.as_millisecond() - earlier.as_millisecond()
}

/// Milliseconds from a lease's grant to its end, if its holder stays silent.
pub fn length(lease: &Value) -> i64 {
    between(lease.time("acquired_at"), lease.time("ends_at"))
}

/// The owner of each of these holders or waiters.
pub fn owners(entries: &[Value]) -> Vec<&str> {
    entries.iter().map(|entry| entry.text("owner")).collect()
}

impl Api {
    /// The one holder that the lock must have.
    pub async fn holder(&self, name: &str) -> Value {
        let lock = self.inspect(name).await;
        assert_eq!(lock.list("holders").len(), 1, "{lock}");
        lock["holders"][0].clone()
    }

    /// The most that the node's estimate of the store's clock is ahead: as long as one call takes.
    pub async fn clock_lead(&self) -> Duration {
        let called = Instant::now();
        self.inspect("other").await;
        called.elapsed()
    }

    /// Waits for the lock, which must pass on at `end`: never before, and only just after.
    /// Both times are the store's, so a slow test thread does not disturb the result.
    pub async fn take_over_at(&self, name: &str, end: Timestamp) -> Value {
        let next = self.acquire(name, "owner=next&wait=15s").await.ok();
        let late_ms = between(end, next.time("acquired_at"));
        assert!(
            (0..=EXPIRY_SLACK_MS).contains(&late_ms),
            "{name} passed on {late_ms} ms after {end}"
        );
        next
    }

    /// Checks for `period` that each of these names still has the lease with this token.
    pub async fn keeps(&self, leases: &[(&str, u64)], period: Duration) {
        throughout(period, &format!("{leases:?} are held"), async || {
            for &(name, token) in leases {
                if self.check(name, token).await.status != 200 {
                    return false;
                }
            }
            true
        })
        .await;
    }

    /// The token and the count of the one lease that `name` must have.
    pub async fn sole_lease(&self, name: &str) -> (u64, u64) {
        let lock = self.inspect(name).await;
        let [holder] = lock.list("holders") else {
            panic!("expected one holder in {lock}");
        };
        (holder.number("token"), holder.number("count"))
    }

    /// Checks that no lock is listed, and that the node keeps no lease and no waiter.
    pub async fn assert_idle(&self) {
        let page = self.get("/locks").await.ok();
        assert!(page.list("locks").is_empty(), "{page}");
        self.until_metric("leasehold_leases", 0.0).await;
        self.until_metric("leasehold_waiters", 0.0).await;
    }
}

impl Redis {
    /// Whether the lock's key exists, under the default prefix.
    pub fn has_lock(&self, name: &str) -> bool {
        self.run(&["EXISTS", &format!("lock:{name}")])
    }
}

impl Store {
    /// The server, for the checks that only Redis allows from outside.
    pub fn as_redis(&self) -> Option<&Redis> {
        match self {
            Self::Embedded(_) | Self::Postgres(_) | Self::Pooled(_) => None,
            Self::Redis(redis) => Some(redis),
        }
    }

    /// Checks that Redis has nothing but the bookkeeping keys. The other stores have no keys.
    #[track_caller]
    pub fn assert_no_lock_keys(&self) {
        let Some(redis) = self.as_redis() else { return };
        let keys: Vec<String> = redis.run(&["KEYS", "*"]);
        assert!(keys.len() <= MAX_BOOKKEEPING_KEYS, "{} keys", keys.len());
        let is_bookkeeping = |key: &String| key.starts_with("leasehold:");
        assert!(keys.iter().all(is_bookkeeping), "{keys:?}");
    }
}
