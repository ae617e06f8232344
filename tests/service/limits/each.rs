//! Each limit: all that it allows is served, one more is refused by name, and room comes back.

use futures_util::future::{join_all, select_all};

use super::assert_over;
use crate::support::{Fields, Node, Proxy, Redis, Store, eventually, ms, on_every_store};

on_every_store!(
    waiters,
    streams,
    followers,
    leases,
    holders_and_reentry,
    idempotency_keys
);

async fn node_with(store: &Store, limits: &str) -> Node {
    let config = format!("limits = {{ {limits} }}");
    store.node().config(config).start().await
}

#[tokio::test]
async fn sizes_and_durations() {
    let limits = "body_bytes = 20, wait = '1m', lease = '2m', grace = '3h', page_size = 4";
    let store = Store::embedded();
    let node = node_with(&store, limits).await;
    for (method, path, most, more, limit) in [
        ("POST", "/locks/a?wait=", "1m", "1m1ms", "limits.wait"),
        (
            "POST",
            "/locks/b?owner=me&lease=",
            "2m",
            "121s",
            "limits.lease",
        ),
        (
            "PUT",
            "/locks/b?owner=me&lease=",
            "2m",
            "121s",
            "limits.lease",
        ),
        ("POST", "/locks/c?max_hold=", "2m", "121s", "limits.lease"),
        ("POST", "/locks/d?min_hold=", "2m", "121s", "limits.lease"),
        ("POST", "/locks/e?grace=", "3h", "181m", "limits.grace"),
        ("GET", "/locks?limit=", "4", "5", "limits.page_size"),
        ("GET", "/history?limit=", "4", "5", "limits.page_size"),
    ] {
        let refusal = node.call(method, &format!("{path}{more}")).await;
        let problem = refusal.problem(400, "invalid_request");
        assert!(problem.text("detail").contains(limit), "{problem}");
        node.call(method, &format!("{path}{most}")).await.ok();
    }
    assert_eq!(node.get("/locks").await.ok().list("locks").len(), 4);

    let refusal = node.acquire("f", "").body(" ".repeat(21)).await;
    let problem = refusal.problem(413, "too_large");
    assert!(problem.text("detail").contains("limits.body_bytes"));
    node.acquire("f", "").body(" ".repeat(20)).await.ok();
}

#[tokio::test]
async fn a_limit_is_the_whole_nodes_however_many_clerks_it_has() {
    let node = Node::builder()
        .store("memory:")
        .config("limits.leases = 10");
    let node = node.env("LEASEHOLD_WORKERS", "8").start().await;
    let is_granted = async |number| {
        let reply = node.acquire(&format!("lock-{number}"), "").await;
        if reply.status != 200 {
            assert_over(&reply, "leases");
        }
        reply.status == 200
    };
    let mut grants = join_all((0..100).map(is_granted)).await;
    // Acquires that are on their way count too, so the rush may have left room.
    for number in 100..111 {
        grants.push(is_granted(number).await);
    }
    assert_eq!(grants.iter().filter(|&&is| is).count(), 10);
    assert_eq!(node.metrics().await.sum("leasehold_leases"), 10.0);
}

async fn waiters(store: &Store) {
    let node = node_with(store, "waiters_per_lock = 2, waiters = 3").await;
    let wait = |name| node.acquire(name, "wait=1m");
    for name in ["a", "b"] {
        node.acquire(name, "owner=me").await.ok();
    }
    let _on_a = [wait("a").spawn(), wait("a").spawn()];
    node.until_waiting("a", 2).await;
    assert_over(&wait("a").await, "waiters_per_lock");
    let on_b = wait("b").spawn();
    node.until_waiting("b", 1).await;
    assert_over(&wait("b").await, "waiters");
    node.acquire("c", "").await.ok();

    node.release("b", "owner=me").await.ok();
    on_b.await.unwrap().ok();
    wait("d").await.ok();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn waiters_per_lock_counts_over_all_nodes() {
    let store = Store::redis().await;
    let first = node_with(&store, "waiters_per_lock = 1").await;
    let second = node_with(&store, "waiters_per_lock = 1").await;
    first.acquire("a", "").await.ok();
    let _waiter = first.acquire("a", "wait=1m").spawn();
    second.until_waiting("a", 1).await;
    assert_over(&second.acquire("a", "wait=1m").await, "waiters_per_lock");
}

async fn streams(store: &Store) {
    let node = node_with(store, "streams = 1").await;
    let stream = node.acquire("a", "hold=true").stream().await;
    assert_over(&node.acquire("b", "hold=true").await, "streams");
    node.acquire("b", "owner=me").await.ok();
    assert_over(&node.renew("b", "owner=me&hold=true").await, "streams");
    drop(stream);
    eventually("there is room for a stream", async || {
        node.acquire("b", "hold=true").await.status == 409
    })
    .await;
}

async fn followers(store: &Store) {
    let node = node_with(store, "followers = 1").await;
    let stream = node.get("/events").stream().await;
    assert_over(&node.get("/events?name=a").await, "followers");
    drop(stream);
    eventually("there is room for a follower", async || {
        node.call("HEAD", "/events").await.status == 200
    })
    .await;
}

async fn leases(store: &Store) {
    let node = node_with(store, "leases = 2").await;
    node.acquire("a", "owner=me").await.ok();
    node.acquire("b", "lease=1m").await.ok();
    assert_over(&node.acquire("c", "").await, "leases");
    node.renew("a", "owner=me").await.ok();
    node.release("a", "owner=me").await.ok();
    node.acquire("c", "").await.ok();
}

async fn holders_and_reentry(store: &Store) {
    let node = node_with(store, "holders_per_lock = 2, count = 3").await;
    let acquire = |query| node.acquire("a", query);
    acquire("mode=shared").await.ok();
    for _ in 0..3 {
        acquire("mode=shared&owner=me").await.ok();
    }
    assert_over(&acquire("mode=shared").await, "holders_per_lock");
    assert_over(&acquire("mode=shared&owner=me").await, "count");
    let problem = acquire("max_holders=3")
        .await
        .problem(400, "invalid_request");
    assert!(problem.text("detail").contains("limits.holders_per_lock"));
    assert_eq!(node.release("a", "owner=me").await.ok()["count"], 2);
    acquire("mode=shared&owner=me").await.ok();
}

async fn idempotency_keys(store: &Store) {
    let node = node_with(store, "idempotency_keys = 2").await;
    let acquire = |name| node.acquire(name, "owner=me").idempotency_key("k");
    let token = acquire("a").await.token();
    acquire("b").await.ok();
    assert_over(&acquire("c").await, "idempotency_keys");
    assert_eq!(acquire("a").await.token(), token);
    node.acquire("c", "").await.ok();
    let release = node.release("a", "owner=me").idempotency_key("k");
    assert_eq!(release.await.ok()["released"], true);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn acquires_are_shed_while_renewals_releases_and_probes_go_on() {
    let redis = Redis::start().await;
    let proxy = Proxy::start(redis.address()).await;
    let config = "store_timeout = '15s'\nlimits.requests = 2";
    let node = Node::builder().store(&proxy.redis_url()).config(config);
    let node = node.start().await;
    for name in ["renewed", "released", "broken"] {
        node.acquire(name, "owner=me").await.ok();
    }

    // A slow store keeps two acquires in progress, so the first answer is the third one's.
    proxy.delay_replies(ms(1_000));
    let acquires = ["a", "b", "c"].map(|name| node.acquire(name, "").spawn());
    let (refusal, _, admitted) = select_all(acquires).await;
    assert_over(&refusal.unwrap(), "requests");
    let others = [
        node.renew("renewed", "owner=me").spawn(),
        node.release("released", "owner=me").spawn(),
        node.release("broken", "force=true").spawn(),
        node.get("/readyz").spawn(),
        node.get("/healthz").spawn(),
    ];
    assert_over(&node.get("/locks").await, "requests");
    for call in others.into_iter().chain(admitted) {
        call.await.unwrap().ok();
    }
}
