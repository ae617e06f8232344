//! `min_hold`: a name that stays busy after its lease has ended.

use jiff::SignedDuration;

use super::queue;
use crate::support::{
    Fields, Node, Proxy, RawRequest, Redis, Store, eventually, ms, on_every_store, until_past,
};

on_every_store!(
    a_released_name_stays_busy_for_its_owner_too,
    the_name_passes_on_at_min_hold_however_the_lease_ended,
    a_lease_that_outlasts_min_hold_leaves_nothing_behind,
    force_ends_it,
    it_survives_a_restart,
    it_is_for_exclusive_locks_only,
);

async fn a_released_name_stays_busy_for_its_owner_too(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann&min_hold=1m").await.ok();
    let token = grant.number("token");
    until_past(grant.time("acquired_at")).await;
    assert_eq!(node.acquire("a", "owner=ann").await.ok()["count"], 2);
    node.release("a", "owner=ann").await.ok();
    assert_eq!(node.release("a", "owner=ann").await.ok()["released"], true);

    let lock = node.inspect("a").await;
    assert_eq!(lock["held"], true);
    let mut views = vec![lock];
    for query in ["owner=ann", "owner=bob", "mode=shared"] {
        views.push(node.acquire("a", query).await.problem(409, "busy"));
    }
    for view in views {
        assert!(view.list("holders").is_empty(), "{view}");
        assert_eq!(view["reserved_by"], "ann");
        assert!((30_000..=60_000).contains(&view.number("reserved_ms")));
    }
    node.check("a", token).await.problem(409, "stale_token");
    let renewal = node.renew("a", "owner=ann").await;
    renewal.problem(409, "not_holder");
}

async fn the_name_passes_on_at_min_hold_however_the_lease_ended(store: &Store) {
    let node = store.node().start().await;
    for (name, terms) in [
        ("released", "grace=1m"),
        ("expired", "lease=100ms"),
        ("abandoned", "grace=100ms"),
        ("capped", "max_hold=100ms"),
    ] {
        let query = format!("owner=ann&min_hold=600ms&{terms}");
        let granted = node.acquire(name, &query).await.ok().time("acquired_at");
        if name == "released" {
            node.release(name, "owner=ann").await.ok();
        }
        let end = granted + SignedDuration::from_millis(600);
        node.take_over_at(name, end).await;
    }
}

async fn a_lease_that_outlasts_min_hold_leaves_nothing_behind(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann&min_hold=200ms").await.ok();
    until_past(grant.time("acquired_at") + ms(201)).await;

    node.release("a", "owner=ann").await.ok();
    let lock = node.inspect("a").await;
    assert_eq!(lock["held"], false);
    assert!(lock.get("reserved_by").is_none(), "{lock}");
    store.assert_no_lock_keys();
}

async fn force_ends_it(store: &Store) {
    let node = store.node().start().await;
    let token = node.acquire("a", "min_hold=1h").await.token();
    let by_token = format!("force=true&token={token}");
    node.release("a", &by_token).await.ok();
    node.acquire("a", "min_hold=1h").await.ok();
    node.release("a", "force=true").await.ok();
    node.acquire("a", "owner=ann&min_hold=1h").await.ok();
    node.release("a", "owner=ann").await.ok();

    let waiter = queue(&node, "owner=bob").await;
    assert_eq!(node.release("a", "force=true").await.ok()["released"], true);
    waiter.await.unwrap().ok();
}

async fn it_survives_a_restart(store: &Store) {
    let mut node = store.node().start().await;
    node.acquire("a", "owner=ann&min_hold=1h").await.ok();
    node.release("a", "owner=ann").await.ok();

    node.restart().await;
    let refusal = node.acquire("a", "").await.problem(409, "busy");
    assert_eq!(refusal["reserved_by"], "ann");
}

async fn it_is_for_exclusive_locks_only(store: &Store) {
    let node = store.node().start().await;
    for query in ["min_hold=1m&mode=shared", "min_hold=1m&max_holders=2"] {
        let refusal = node.acquire("a", query).await;
        let problem = refusal.problem(400, "invalid_request");
        assert!(problem.text("detail").contains("min_hold"), "{problem}");
    }
    assert!(!node.is_held("a").await);
}

/// Only with Redis can a grant be held up, from outside, between the store and its caller.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_undone_grant_reserves_nothing() {
    let redis = Redis::start().await;
    let proxy = Proxy::start(redis.address()).await;
    let node = Node::builder().env("LEASEHOLD_STORE_TIMEOUT", "5s");
    let node = node.store(&proxy.redis_url()).start().await;
    node.acquire("warm-up", "").await.ok();
    proxy.delay_replies(ms(1000));
    let request = RawRequest::send(node.address(), "POST", "/locks/a?min_hold=1h", &[]).await;
    eventually("Redis has made the grant", async || redis.has_lock("a")).await;

    request.hang_up();
    proxy.heal();
    node.acquire("a", "wait=15s").await.ok();
}
