//! redis-semaphore#13: two nodes whose wall clocks are ten minutes apart.

use std::process::Command;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use super::nodes::{W, node_on};
use super::nodes_waiters::{queue_up, serve_in_order};
use crate::support::{Fields, Node, Redis, between, length, ms, owners, throughout};

const SHIFT_SECONDS: i64 = 300;

/// A node whose wall clock is this far ahead of Redis's.
async fn shifted_node(redis: &Redis, seconds: i64) -> Node {
    // `faketime` would run the node as its child, which killing it leaves alive. So it only tells
    // where its library is.
    let library = Command::new("faketime")
        .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        .output()
        .expect("faketime is installed");
    let node = node_on(redis)
        .env(
            "LD_PRELOAD",
            str::from_utf8(&library.stdout).unwrap().trim(),
        )
        .env("FAKETIME", &format!("{seconds:+}"))
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .start()
        .await;

    let reply = node.get("/healthz").await;
    let its_time = DateTimeParser::new().parse_timestamp(reply.header("date").unwrap());
    let ahead = between(Timestamp::now(), its_time.unwrap()) / 1000;
    assert!((ahead - seconds).abs() <= 5, "its clock is {ahead} s ahead");
    node
}

async fn slow_and_fast() -> (Redis, [Node; 2]) {
    let redis = Redis::start().await;
    let slow = shifted_node(&redis, -SHIFT_SECONDS).await;
    let fast = shifted_node(&redis, SHIFT_SECONDS).await;
    (redis, [slow, fast])
}

#[tokio::test]
#[ignore = "needs redis-server and faketime"]
async fn no_lease_ends_early_or_late() {
    let (_redis, [slow, fast]) = &slow_and_fast().await;
    let ends_on_time = async |name: &str, terms: &str, holder: &Node, waiter: &Node| {
        let (lead, asked) = (holder.clock_lead().await, Timestamp::now());
        let grant = holder.acquire(name, terms).await.ok();
        let granted = grant.time("acquired_at");
        assert!(between(asked, granted) >= 0 && granted <= Timestamp::now() + lead);
        assert_eq!(length(&grant), 2000);
        let next = waiter.take_over_at(name, grant.time("ends_at")).await;
        assert!(next.number("token") > grant.number("token"));
    };

    tokio::join!(
        ends_on_time("a", "lease=2s", slow, fast),
        ends_on_time("b", "lease=2s", fast, slow),
        ends_on_time("c", "grace=2s", slow, fast),
        ends_on_time("d", "grace=2s", fast, slow),
    );
}

#[tokio::test]
#[ignore = "needs redis-server and faketime"]
async fn no_place_in_a_queue_ends_early() {
    let (_redis, nodes) = &slow_and_fast().await;
    nodes[0].acquire("job", "owner=holder").await.ok();
    let waiters = queue_up(nodes, 4).await;

    // Longer than a place lasts without its node.
    throughout(ms(2500), "all keep their places", async || {
        owners(nodes[1].inspect("job").await.list("waiters")) == ["w0", "w1", "w2", "w3"]
    })
    .await;

    serve_in_order(nodes, waiters).await;
}

#[tokio::test]
#[ignore = "needs redis-server and faketime"]
async fn a_slow_node_takes_over_from_a_fast_one_on_time() {
    let (_redis, [slow, fast]) = &mut slow_and_fast().await;
    takes_over_on_time(slow, fast).await;
}

#[tokio::test]
#[ignore = "needs redis-server and faketime"]
async fn a_fast_node_takes_over_from_a_slow_one_on_time() {
    let (_redis, [slow, fast]) = &mut slow_and_fast().await;
    takes_over_on_time(fast, slow).await;
}

async fn takes_over_on_time(survivor: &Node, victim: &mut Node) {
    let kept = victim.acquire("kept", "").await.token();
    survivor.acquire("job", "owner=holder").await.ok();
    let _stranded = tokio::spawn(victim.acquire("job", "wait=1m").try_send());
    survivor.until_waiting("job", 1).await;

    let killed = Timestamp::now();
    victim.kill();
    survivor.release("job", "owner=holder").await.ok();

    let grant = survivor.acquire("job", "wait=15s").await.ok();
    let held_up_ms = between(killed, grant.time("acquired_at"));
    assert!((1000..=3000).contains(&held_up_ms), "{held_up_ms} ms");
    survivor.keeps(&[("kept", kept)], W).await;
}
