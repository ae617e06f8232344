//! Never a Java holder and one of ours at once, whatever Java does.

use std::cell::Cell;

use futures_util::future::join_all;

use super::java::{Jar, Kind, WATCHDOG};
use super::{Pair, W_MS, on_both_jars};
use crate::support::{encode, ms, throughout};

on_both_jars!(
    our_holders_exclude_every_kind,
    every_kind_excludes_our_holders,
    contenders_from_both_sides_never_overlap,
    an_owner_of_ours_cannot_pass_for_a_java_thread,
    a_java_unlock_leaves_our_lease_alone,
    a_java_force_unlock_is_reported_as_a_loss,
    a_java_watchdog_does_not_touch_our_lease,
);

const OUR_MODES: [&str; 3] = ["mode=exclusive", "mode=shared", "max_holders=5"];

async fn our_holders_exclude_every_kind(jar: &Jar) {
    let Pair { java, node, .. } = &Pair::start(jar).await;
    for kind in Kind::ALL {
        for (index, mode) in OUR_MODES.iter().enumerate() {
            let name = &format!("{kind:?}-{index}");
            let lock = java.lock("joe", kind, name);
            node.acquire(name, &format!("owner=ann&{mode}")).await.ok();
            assert!(!lock.try_lock(0, WATCHDOG).await, "{kind:?} passed {mode}");
            // To RReadWriteLock, every holder of ours is a writer.
            assert_eq!(lock.get::<bool>("isLocked").await, kind != Kind::Read);
            node.release(name, "owner=ann").await.ok();
            lock.take().await;
        }
    }
}

async fn every_kind_excludes_our_holders(jar: &Jar) {
    let Pair { java, node, .. } = &Pair::start(jar).await;
    for kind in Kind::ALL {
        for name in [format!("{kind:?}"), format!("{{tag}}:订单/{kind:?}")] {
            let (lock, path) = (java.lock("joe", kind, &name), encode(&name));
            lock.take().await;
            for mode in OUR_MODES {
                node.acquire(&path, mode).await.problem(409, "busy");
            }
            lock.unlock().await;
            node.acquire(&path, "").await.ok();
        }
    }
}

async fn contenders_from_both_sides_never_overlap(jar: &Jar) {
    const TURNS: usize = 10;
    let Pair { java, node, .. } = &Pair::start(jar).await;
    for kind in [Kind::Plain, Kind::Fenced, Kind::Write] {
        let (name, count) = (&format!("{kind:?}"), &Cell::new(0));
        // Overlapping holders would lose an increment.
        let increment = async || {
            let seen = count.get();
            tokio::time::sleep(ms(3)).await;
            count.set(seen + 1);
        };
        // One Java writer can sleep through another's unlock, with no part of ours in it.
        let threads: &[&str] = match kind {
            Kind::Write => &["joe"],
            _ => &["joe", "jan"],
        };
        let theirs = threads.iter().map(async |thread| {
            let lock = java.lock(thread, kind, name);
            for _ in 0..TURNS {
                assert!(lock.try_lock(15_000, 60_000).await, "{name} was not woken");
                increment().await;
                lock.unlock().await;
            }
        });
        let ours = ["owner=ann", "owner=bob"].map(async |owner| {
            for _ in 0..TURNS {
                node.acquire(name, &format!("{owner}&wait=15s")).await.ok();
                increment().await;
                node.release(name, owner).await.ok();
            }
        });
        tokio::join!(join_all(theirs), join_all(ours));
        assert_eq!(count.get(), (threads.len() + 2) * TURNS, "{kind:?}");
    }
}

async fn an_owner_of_ours_cannot_pass_for_a_java_thread(jar: &Jar) {
    let Pair { java, node, .. } = &Pair::start(jar).await;
    for kind in Kind::ALL {
        let name = &format!("{kind:?}");
        let lock = java.lock("joe", kind, name);
        let owner = &format!("owner={}", lock.owner().await);
        lock.take().await;
        node.acquire(name, owner).await.problem(409, "busy");
        node.renew(name, owner).await.problem(409, "not_holder");
        node.release(name, owner).await.problem(409, "not_holder");
        lock.unlock().await;

        node.acquire(name, owner).await.ok();
        assert!(!lock.try_lock(0, WATCHDOG).await, "{kind:?} re-entered");
        assert!(!lock.try_unlock().await, "{kind:?} released it");
    }
}

async fn a_java_unlock_leaves_our_lease_alone(jar: &Jar) {
    let pair = Pair::start(jar).await;
    let token = pair.node.acquire("a", "lease=1m").await.token();
    for kind in Kind::ALL {
        let lock = pair.java.lock("joe", kind, "a");
        assert!(!lock.try_unlock().await, "{kind:?}");
    }
    let reader = pair.java.lock("joe", Kind::Read, "a");
    assert!(!reader.get::<bool>("forceUnlock").await);
    assert_eq!(pair.node.sole_lease("a").await, (token, 1));
    assert!(pair.ttl_ms("a") > 40_000);
}

async fn a_java_force_unlock_is_reported_as_a_loss(jar: &Jar) {
    let Pair { java, node, .. } = &Pair::start(jar).await;
    let kinds = [Kind::Plain, Kind::Fenced, Kind::Fair, Kind::Write];
    join_all(kinds.map(async |kind| {
        let name = &format!("{kind:?}");
        let lock = java.lock(name, kind, name);
        let mut stream = node.acquire(name, "owner=ann&hold=true").stream().await;
        stream.expect("acquired").await;
        assert!(lock.get::<bool>("forceUnlock").await);
        lock.take().await;
        assert_eq!(stream.ends_with("lost").await["reason"], "vanished");

        // What is left of our lease must not touch the lock's new holder.
        let release = node.release(name, "owner=ann").await;
        release.problem(409, "not_holder");
        lock.unlock().await;
    }))
    .await;
    node.assert_idle().await;
    node.acquire("Plain", "").await.ok();
}

/// Java is not told that its lock was broken, so its watchdog runs on.
async fn a_java_watchdog_does_not_touch_our_lease(jar: &Jar) {
    let pair = &Pair::start(jar).await;
    join_all(Kind::ALL.map(async |kind| {
        let name = &format!("{kind:?}");
        let lock = pair.java.lock(name, kind, name);
        assert!(lock.try_lock(0, WATCHDOG).await);
        pair.node.release(name, "force=true").await.ok();
        let token = pair.node.acquire(name, "lease=1m").await.token();
        throughout(ms(W_MS), "our lease keeps its length", async || {
            pair.ttl_ms(name) > 40_000
        })
        .await;
        assert!(!lock.try_unlock().await, "{kind:?}");
        assert_eq!(pair.node.sole_lease(name).await, (token, 1));
    }))
    .await;
}
