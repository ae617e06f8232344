//! The same scenario, once among Java's holders and once among ours.

use std::time::Instant;

use tokio::time::sleep;

use super::java::{Client, Jar, Kind, Lock, WATCHDOG};
use super::{Pair, W_MS, on_both_jars};
use crate::support::{Api, Fields, ms};

on_both_jars!(
    without_a_lease_it_is_held_until_released,
    a_fixed_lease_ends_on_time,
    a_timed_wait_gives_up_or_is_granted,
    reentry_is_counted,
    the_wrong_owner_cannot_unlock,
    a_killed_holder_loses_it_within_w,
    only_redisson_shortens_a_lease_on_reentry,
    only_redisson_draws_a_token_on_reentry,
);

/// A would-be holder of RLock, or of our lock.
enum Caller {
    Java(Lock),
    Http(Api, &'static str),
}

/// The names of the two sides' locks.
const THEIRS: &str = "theirs";
const OURS: &str = "ours";

impl Caller {
    async fn try_lock(&self, wait_ms: u64, lease_ms: i64) -> bool {
        let (api, owner) = match self {
            Self::Java(lock) => return lock.try_lock(wait_ms, lease_ms).await,
            Self::Http(api, owner) => (api, owner),
        };
        let mut query = format!("owner={owner}&wait={wait_ms}ms");
        if lease_ms != WATCHDOG {
            query += &format!("&lease={lease_ms}ms");
        }
        let reply = api.acquire(OURS, &query).await;
        if reply.status != 200 {
            reply.problem(409, "busy");
        }
        reply.status == 200
    }

    async fn unlock(&self) -> bool {
        let reply = match self {
            Self::Java(lock) => return lock.try_unlock().await,
            Self::Http(api, owner) => api.release(OURS, &format!("owner={owner}")).await,
        };
        if reply.status != 200 {
            reply.problem(409, "not_holder");
        }
        reply.status == 200
    }

    async fn count(&self) -> u64 {
        let (lock, owner) = match self {
            Self::Java(lock) => return lock.get("getHoldCount").await,
            Self::Http(api, owner) => (api.inspect(OURS).await, owner),
        };
        let mut holders = lock.list("holders").iter();
        let own = holders.find(|holder| holder["owner"] == *owner);
        own.map_or(0, |holder| holder.number("count"))
    }
}

impl Pair {
    /// Redisson's outcome of the scenario, and ours.
    async fn play<T>(&self, scenario: impl AsyncFn(Caller, Caller) -> T) -> (T, T) {
        let java = |thread| Caller::Java(self.java.lock(thread, Kind::Plain, THEIRS));
        let http = |owner| Caller::Http(self.node.api(), owner);
        tokio::join!(
            scenario(java("ann"), java("bob")),
            scenario(http("ann"), http("bob"))
        )
    }
}

/// Each step says what was seen, and whether it was so. All must be so on both sides.
async fn agree<const N: usize>(
    jar: &Jar,
    scenario: impl AsyncFn(Caller, Caller) -> [(&'static str, bool); N],
) {
    let (theirs, ours) = Pair::start(jar).await.play(scenario).await;
    assert_eq!(theirs, ours, "Redisson is on the left");
    assert!(ours.iter().all(|(_, was_so)| *was_so), "{ours:?}");
}

async fn without_a_lease_it_is_held_until_released(jar: &Jar) {
    agree(jar, async |ann, bob| {
        [
            ("granted", ann.try_lock(0, WATCHDOG).await),
            ("held for 2 W", !bob.try_lock(2 * W_MS, WATCHDOG).await),
            ("released", ann.unlock().await),
            ("then free", bob.try_lock(0, WATCHDOG).await),
        ]
    })
    .await;
}

async fn a_fixed_lease_ends_on_time(jar: &Jar) {
    agree(jar, async |ann, bob| {
        let asked = Instant::now();
        [
            ("granted", ann.try_lock(0, 1000).await),
            ("passes on", bob.try_lock(3000, WATCHDOG).await),
            ("not early", asked.elapsed() >= ms(999)),
            ("a late unlock is refused", !ann.unlock().await),
            ("the next holder stays", bob.count().await == 1),
        ]
    })
    .await;
}

async fn a_timed_wait_gives_up_or_is_granted(jar: &Jar) {
    agree(jar, async |ann, bob| {
        let asked = Instant::now();
        let release_soon = async {
            sleep(ms(200)).await;
            ann.unlock().await
        };
        let wait_for_release = async { tokio::join!(bob.try_lock(10_000, 60_000), release_soon) };
        [
            ("granted", ann.try_lock(0, 60_000).await),
            ("gives up", !bob.try_lock(400, 60_000).await),
            ("not early", asked.elapsed() >= ms(390)),
            ("granted on release", wait_for_release.await == (true, true)),
        ]
    })
    .await;
}

async fn reentry_is_counted(jar: &Jar) {
    agree(jar, async |ann, bob| {
        [
            ("granted", ann.try_lock(0, WATCHDOG).await),
            ("granted again", ann.try_lock(0, WATCHDOG).await),
            ("count 2", ann.count().await == 2),
            ("released once", ann.unlock().await),
            ("count 1", ann.count().await == 1),
            ("still held", !bob.try_lock(0, WATCHDOG).await),
            ("released twice", ann.unlock().await),
            ("not three times", !ann.unlock().await),
            ("then free", bob.try_lock(0, WATCHDOG).await),
        ]
    })
    .await;
}

async fn the_wrong_owner_cannot_unlock(jar: &Jar) {
    agree(jar, async |ann, bob| {
        [
            ("refused while free", !bob.unlock().await),
            ("granted", ann.try_lock(0, WATCHDOG).await),
            ("refused while held", !bob.unlock().await),
            ("the holder stays", ann.count().await == 1),
        ]
    })
    .await;
}

/// Redisson's watchdog dies with its holder. Ours learns of the death from the `hold` stream.
async fn a_killed_holder_loses_it_within_w(jar: &Jar) {
    let (pair, doomed) = (Pair::start(jar).await, jar.own_jvm());
    let java = Client::connect(doomed.clone(), &pair.redis.url(), W_MS).await;
    let lock = java.lock("joe", Kind::Plain, THEIRS);
    assert!(lock.try_lock(0, WATCHDOG).await);
    let stream = pair.node.acquire(OURS, "hold=true").stream().await;
    let alive = pair.play(async |ann, _| ann.try_lock(W_MS + 300, WATCHDOG).await);
    assert_eq!(alive.await, (false, false));

    doomed.kill();
    drop(stream);
    let dead = pair.play(async |ann, _| {
        let at_once = ann.try_lock(0, WATCHDOG).await;
        (at_once, ann.try_lock(W_MS + 500, WATCHDOG).await)
    });
    assert_eq!(dead.await, ((false, true), (false, true)));
}

async fn only_redisson_shortens_a_lease_on_reentry(jar: &Jar) {
    let pair = Pair::start(jar).await;
    let passed_on = pair.play(async |ann, bob| {
        assert!(ann.try_lock(0, 60_000).await && ann.try_lock(0, 200).await);
        bob.try_lock(1500, WATCHDOG).await
    });
    assert_eq!(passed_on.await, (true, false));
}

async fn only_redisson_draws_a_token_on_reentry(jar: &Jar) {
    let Pair { java, node, .. } = &Pair::start(jar).await;
    let lock = java.lock("ann", Kind::Fenced, THEIRS);
    let first: u64 = lock.get("lockAndGetToken").await;
    assert_eq!(lock.get::<u64>("lockAndGetToken").await, first + 1);
    let first = node.acquire(OURS, "owner=ann").await.token();
    assert_eq!(node.acquire(OURS, "owner=ann").await.token(), first);
}
