//! `Idempotency-Key`: a repeated acquire or release counts once.

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::support::{Fields, RawRequest, Store, ms, on_every_store, owners, until_past};

on_every_store!(
    a_repeated_grant_is_the_same_lease,
    a_repeated_reentry_has_its_own_count,
    simultaneous_repeats_count_once,
    a_repeat_joins_the_wait_of_the_first,
    a_repeat_waits_on_when_the_first_hangs_up,
    a_repeated_grant_of_an_ended_lease_is_stale,
    a_refusal_is_not_remembered,
    a_repeated_release_counts_once,
    a_repeated_force_spares_the_next_holder,
    other_parameters_are_a_mismatch,
    keys_are_scoped_by_method_and_lock,
    a_key_in_quotes_is_the_same_key,
);

async fn a_repeated_grant_is_the_same_lease(store: &Store) {
    let node = store.node().start().await;
    let first = node
        .acquire("a", "lease=1m")
        .idempotency_key("k")
        .await
        .ok();
    until_past(first.time("acquired_at") + ms(100)).await;

    // The same parameters, sent another way.
    let body = json!({"lease": "60s"});
    let repeat = node
        .acquire("a", "")
        .json(&body)
        .idempotency_key("k")
        .await
        .ok();
    for field in ["owner", "token", "count", "acquired_at", "ends_at"] {
        assert_eq!(repeat[field], first[field], "{field}");
    }
    assert!(
        repeat.number("ttl_ms") <= 59_900,
        "the time to live must be fresh: {repeat}"
    );
    assert_eq!(node.holder("a").await["count"], 1);
}

async fn a_repeated_reentry_has_its_own_count(store: &Store) {
    let node = store.node().start().await;
    for (key, count) in [("k1", 1), ("k2", 2), ("k2", 2), ("k1", 1)] {
        assert_eq!(
            node.acquire("a", "owner=ann")
                .idempotency_key(key)
                .await
                .ok()["count"],
            count
        );
    }
    assert_eq!(node.holder("a").await["count"], 2);
}

async fn simultaneous_repeats_count_once(store: &Store) {
    let node = store.node().start().await;
    for (name, query) in [("a", "owner=ann"), ("b", "")] {
        let repeats = (0..16).map(|_| node.acquire(name, query).idempotency_key("k").into_future());
        let replies = join_all(repeats).await;

        let holder = node.holder(name).await;
        assert_eq!(holder["count"], 1);
        assert!(
            replies.iter().all(|reply| holder["token"] == reply.token()),
            "{replies:?}"
        );
    }
}

async fn a_repeat_joins_the_wait_of_the_first(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann").await.ok();
    let first = node.acquire("a", "wait=1m").idempotency_key("k").spawn();
    node.until_waiting("a", 1).await;
    let repeat = node.acquire("a", "wait=1m").idempotency_key("k").spawn();
    let _cat = node.acquire("a", "owner=cat&wait=1m").spawn();
    node.until_waiting("a", 2).await;
    // A repeat that has arrived shows nowhere, so there is nothing to wait for.
    sleep(ms(200)).await;
    assert_eq!(node.inspect("a").await.list("waiters").len(), 2);

    node.release("a", "owner=ann").await.ok();
    assert_eq!(first.await.unwrap().token(), repeat.await.unwrap().token());
    assert_eq!(node.holder("a").await["count"], 1);
    assert_eq!(owners(node.inspect("a").await.list("waiters")), ["cat"]);
}

async fn a_repeat_waits_on_when_the_first_hangs_up(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann").await.ok();
    let target = "/locks/a?owner=bob&wait=1m";
    let first = RawRequest::send(node.address(), "POST", target, &["Idempotency-Key: k"]).await;
    node.until_waiting("a", 1).await;
    let repeat = node.call("POST", target).idempotency_key("k").spawn();
    sleep(ms(200)).await;

    first.hang_up();
    node.release("a", "owner=ann").await.ok();
    let token = repeat.await.unwrap().token();
    // Time for a wrong undo of the first request to land.
    sleep(ms(200)).await;
    let holder = node.holder("a").await;
    assert_eq!((holder.number("token"), holder.number("count")), (token, 1));
}

async fn a_repeated_grant_of_an_ended_lease_is_stale(store: &Store) {
    let node = store.node().start().await;
    let expiring = || node.acquire("expired", "lease=100ms").idempotency_key("k");
    expiring().await.ok();
    node.until_free("expired").await;
    expiring().await.problem(409, "stale_token");
    assert!(!node.is_held("expired").await);

    let released = || node.acquire("a", "owner=ann").idempotency_key("k");
    released().await.ok();
    node.release("a", "owner=ann").await.ok();
    released().await.problem(409, "stale_token");
    node.acquire("a", "owner=ann").await.ok();
    released().await.problem(409, "stale_token");
    assert_eq!(node.holder("a").await["count"], 1);
}

async fn a_refusal_is_not_remembered(store: &Store) {
    let node = store.node().start().await;
    for (name, query) in [("a", "owner=bob"), ("b", "owner=bob&wait=100ms")] {
        let acquire = || node.acquire(name, query).idempotency_key("k");
        let release = || node.release(name, "owner=bob").idempotency_key("k");
        node.acquire(name, "owner=ann").await.ok();
        acquire().await.problem(409, "busy");
        release().await.problem(409, "not_holder");

        node.release(name, "owner=ann").await.ok();
        acquire().await.ok();
        assert_eq!(release().await.ok()["released"], true);
    }
}

async fn a_repeated_release_counts_once(store: &Store) {
    let node = store.node().start().await;
    let release = |key| node.release("a", "owner=ann").idempotency_key(key);
    node.acquire("a", "owner=ann").await.ok();
    node.acquire("a", "owner=ann").await.ok();

    let partial = release("k1").await.ok();
    assert_eq!(release("k1").await.ok(), partial);
    assert_eq!(node.holder("a").await["count"], 1);

    let last = release("k2").await.ok();
    assert_eq!(release("k2").await.ok(), last);
    let next = node.acquire("a", "owner=ann").await.token();
    assert_eq!(release("k2").await.ok(), last);
    assert_eq!(node.holder("a").await["token"], next);
}

async fn a_repeated_force_spares_the_next_holder(store: &Store) {
    let node = store.node().start().await;
    let force = || node.release("a", "force=true").idempotency_key("k");
    node.acquire("a", "owner=ann").await.ok();
    force().await.ok();
    node.acquire("a", "owner=bob").await.ok();

    let repeat = force().await.ok();
    assert_eq!(repeat["released"], true);
    assert_eq!(owners(repeat.list("holders")), ["ann"]);
    assert_eq!(node.holder("a").await["owner"], "bob");
}

async fn other_parameters_are_a_mismatch(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann")
        .idempotency_key("k")
        .await
        .ok();
    for query in ["", "owner=bob", "owner=ann&lease=1m", "owner=ann&note=x"] {
        node.acquire("a", query)
            .idempotency_key("k")
            .await
            .problem(422, "idempotency_mismatch");
    }

    node.acquire("a", "owner=ann").await.ok();
    node.release("a", "owner=ann")
        .idempotency_key("k")
        .await
        .ok();
    for query in ["owner=bob", "force=true"] {
        node.release("a", query)
            .idempotency_key("k")
            .await
            .problem(422, "idempotency_mismatch");
    }
    assert_eq!(node.holder("a").await["count"], 1);

    let _bob = node
        .acquire("a", "owner=bob&wait=1m")
        .idempotency_key("waits")
        .spawn();
    node.until_waiting("a", 1).await;
    let other = node
        .acquire("a", "owner=cat&wait=1m")
        .idempotency_key("waits");
    other.await.problem(422, "idempotency_mismatch");
}

async fn keys_are_scoped_by_method_and_lock(store: &Store) {
    let node = store.node().start().await;
    for (name, key) in [("a", "b:c"), ("b", "b:c"), ("a:b", "c")] {
        let owner = format!("owner={name}");
        node.acquire(name, &owner).idempotency_key(key).await.ok();
        assert!(node.is_held(name).await, "{name}");
        node.release(name, &owner).idempotency_key(key).await.ok();
        assert!(!node.is_held(name).await, "{name}");
    }
}

async fn a_key_in_quotes_is_the_same_key(store: &Store) {
    let node = store.node().start().await;
    let longest = "k".repeat(255);
    let forms = [
        ("abc", r#""abc""#),
        (r#"a"b\c"#, r#""a\"b\\c""#),
        // A lone quote is part of the key.
        (r#""abc"#, r#""\"abc""#),
        (&longest, &format!(r#""{longest}""#)),
    ];
    for (count, (bare, quoted)) in (1..).zip(forms) {
        let acquire = |key| node.acquire("a", "owner=me").idempotency_key(key);
        for call in [
            acquire(bare),
            acquire(quoted),
            acquire(bare).idempotency_key(quoted),
        ] {
            assert_eq!(call.await.ok()["count"], count, "{quoted}");
        }
    }
    for key in ["r", r#""r""#] {
        node.release("a", "owner=me")
            .idempotency_key(key)
            .await
            .ok();
    }
    assert_eq!(node.sole_lease("a").await.1, 3);
    let empty = node.acquire("b", "").idempotency_key(r#""""#).await;
    empty.problem(400, "invalid_request");
}
