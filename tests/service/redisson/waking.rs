//! Whose release wakes whom.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::task::JoinHandle;

use super::java::{Client, Jar, Kind, Lock};
use super::{Pair, W_MS, on_both_jars};
use crate::support::{Proxy, encode, eventually, ms, throughout};

on_both_jars!(
    our_release_wakes_every_kind,
    our_release_wakes_a_java_waiter_that_is_not_yet_asleep,
    breaking_a_java_holder_wakes_a_java_waiter,
    the_end_of_our_lease_lets_a_java_waiter_in,
    a_java_release_wakes_our_waiter,
    our_waiter_polls_for_the_kinds_that_do_not_tell_it,
);

/// How often a node asks Redis whose turn it is.
const POLL: Duration = ms(500);

/// A Java waiter that has gone to sleep. Behind a lease of a minute, it gives up unless woken.
async fn asleep(pair: &Pair, kind: Kind, name: &str) -> JoinHandle<bool> {
    let waiter = pair.java.lock(name, kind, name).wait(15_000);
    let channels = format!("redisson*{name}*");
    eventually("Java subscribes", async || {
        let found: Vec<String> = pair.redis.run(&["PUBSUB", "CHANNELS", &channels]);
        kind == Kind::Spin || !found.is_empty()
    })
    .await;
    // It makes one more attempt after subscribing.
    throughout(ms(200), "Java waits", async || !waiter.is_finished()).await;
    waiter
}

async fn our_release_wakes_every_kind(jar: &Jar) {
    let pair = &Pair::start(jar).await;
    // Redisson derives its channels' names differently for a name with a brace.
    for start in ["plain:", "{tag}:"] {
        join_all(Kind::ALL.map(async |kind| {
            let name = &format!("{start}{kind:?}");
            let path = &encode(name);
            pair.node.acquire(path, "owner=ann&lease=1m").await.ok();
            let waiter = asleep(pair, kind, name).await;
            let released = Instant::now();
            pair.node.release(path, "owner=ann").await.ok();
            assert!(waiter.await.unwrap(), "{name} was not woken");
            assert!(released.elapsed() < ms(5000), "{name} was not woken");
        }))
        .await;
    }
}

/// The news of the release overtakes the refusal of Java's last attempt.
async fn our_release_wakes_a_java_waiter_that_is_not_yet_asleep(jar: &Jar) {
    let Pair { node, redis, .. } = &Pair::start(jar).await;
    let proxy = Proxy::start(redis.address()).await;
    let java = Client::connect(jar.shared_jvm(), &proxy.redis_url(), W_MS).await;
    for kind in [Kind::Plain, Kind::Read, Kind::Write] {
        let name = &format!("{kind:?}");
        node.acquire(name, "owner=ann&lease=1m").await.ok();
        redis.run::<()>(&["CONFIG", "RESETSTAT"]);
        proxy.delay_replies(ms(500));
        let waiter = java.lock(name, kind, name).wait(15_000);
        // Each refusal reads the time to live.
        eventually("Java is refused again after subscribing", async || {
            let reads = redis.info("cmdstat_pttl");
            reads.is_some_and(|reads| reads.starts_with("calls=2,"))
        })
        .await;
        // The proxy must take the refusal in before it stops delaying.
        throughout(ms(50), "Java waits", async || !waiter.is_finished()).await;
        proxy.heal();
        node.release(name, "owner=ann").await.ok();
        assert!(waiter.await.unwrap(), "{name} was not woken");
    }
}

async fn breaking_a_java_holder_wakes_a_java_waiter(jar: &Jar) {
    let pair = &Pair::start(jar).await;
    let kinds = [Kind::Plain, Kind::Fenced, Kind::Fair, Kind::Write];
    join_all(kinds.map(async |kind| {
        let name = &format!("{kind:?}");
        pair.java.lock("joe", kind, name).take().await;
        let waiter = asleep(pair, kind, name).await;
        let broken = Instant::now();
        pair.node.release(name, "force=true").await.ok();
        assert!(waiter.await.unwrap(), "{name} was not woken");
        assert!(broken.elapsed() < ms(5000), "{name} was not woken");
    }))
    .await;
}

async fn the_end_of_our_lease_lets_a_java_waiter_in(jar: &Jar) {
    let Pair { java, node, .. } = &Pair::start(jar).await;
    join_all(Kind::ALL.map(async |kind| {
        let (name, asked) = (&format!("{kind:?}"), Instant::now());
        node.acquire(name, "lease=600ms").await.ok();
        assert!(java.lock(name, kind, name).try_lock(15_000, 60_000).await);
        let waited = asked.elapsed();
        assert!((ms(599)..ms(5000)).contains(&waited), "{name}: {waited:?}");
    }))
    .await;
}

/// How long our waiter takes to get the lock once Java has let go.
async fn hand_off(pair: &Pair, lock: &Lock, name: &str) -> Duration {
    let path = &encode(name);
    lock.take().await;
    let waiter = pair.node.acquire(path, "owner=ann&wait=15s").spawn();
    pair.node.until_waiting(path, 1).await;
    // Long enough for the look that follows the node's subscription to be over.
    throughout(ms(50), "ours waits", async || !waiter.is_finished()).await;
    lock.unlock().await;
    let released = Instant::now();
    waiter.await.unwrap().ok();
    let took = released.elapsed();
    pair.node.release(path, "owner=ann").await.ok();
    took
}

/// Were it left to polling, each hand-off would begin just after one poll and wait for the next.
async fn a_java_release_wakes_our_waiter(jar: &Jar) {
    let pair = &Pair::start(jar).await;
    for start in ["plain:", "{tag}:"] {
        let kinds = [Kind::Plain, Kind::Fenced, Kind::Read, Kind::Write];
        join_all(kinds.map(async |kind| {
            let name = &format!("{start}{kind:?}");
            let lock = pair.java.lock(name, kind, name);
            let mut times = Vec::new();
            for _ in 0..5 {
                times.push(hand_off(pair, &lock, name).await);
            }
            times.sort();
            assert!(times[2] < POLL / 4, "{name}: {times:?}");
        }))
        .await;
    }
    eventually("no subscription is left", async || {
        let found: Vec<String> = pair.redis.run(&["PUBSUB", "CHANNELS", "redisson*"]);
        found.is_empty()
    })
    .await;
}

async fn our_waiter_polls_for_the_kinds_that_do_not_tell_it(jar: &Jar) {
    let pair = &Pair::start(jar).await;
    join_all([Kind::Fair, Kind::Spin].map(async |kind| {
        let name = &format!("{kind:?}");
        let took = hand_off(pair, &pair.java.lock(name, kind, name), name).await;
        assert!(took < 3 * POLL, "{name}: {took:?}");
    }))
    .await;
}
