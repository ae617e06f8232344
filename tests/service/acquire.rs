//! Grants, refusals and fencing tokens.

use std::time::Instant;

use jiff::Timestamp;
use serde_json::json;

use crate::support::{Fields, Store, between, length, on_every_store, owners};

on_every_store!(
    a_bare_request_gets_a_watchdog_lease,
    the_terms_follow_the_parameters,
    a_held_lock_is_refused_and_names_its_holder,
    each_caller_without_an_owner_gets_its_own,
    tokens_rise_however_a_lease_ends,
    a_note_is_shown_to_others_and_ends_with_the_lease,
);

async fn a_bare_request_gets_a_watchdog_lease(store: &Store) {
    let node = store.node().start().await;
    let lead = node.clock_lead().await;
    let (before, sent) = (Timestamp::now(), Instant::now());
    let grant = node.acquire("nightly", "").await.ok();

    assert_eq!(grant["name"], "nightly");
    assert_eq!(grant["count"], 1);
    assert_eq!(grant["mode"], "exclusive");
    assert_eq!(grant["renewal"], "watchdog");
    assert_eq!(grant["grace_ms"], 3_600_000);
    assert_eq!(length(&grant), 3_600_000);
    assert!(!grant.text("owner").is_empty());
    assert!((1..1 << 53).contains(&grant.number("token")), "{grant}");
    assert!(
        (29_000..=30_000).contains(&grant.number("ttl_ms")),
        "{grant}"
    );
    assert!(
        u128::from(grant.number("elapsed_ms")) <= sent.elapsed().as_millis(),
        "{grant}"
    );
    assert!(between(before, grant.time("acquired_at")) >= 0, "{grant}");
    assert!(
        between(grant.time("acquired_at"), Timestamp::now() + lead) >= 0,
        "{grant}"
    );
    assert_eq!(grant.get("note"), None);
    assert!(
        grant
            .as_object()
            .unwrap()
            .values()
            .all(|value| !value.is_null()),
        "{grant}"
    );
}

async fn the_terms_follow_the_parameters(store: &Store) {
    let node = store.node().start().await;
    for (query, renewal, grace_ms, ttl_ms, length_ms) in [
        ("lease=10s", "fixed", None, 10_000, 10_000),
        ("lease=2h", "fixed", None, 7_200_000, 7_200_000),
        ("grace=10s", "watchdog", Some(10_000), 10_000, 10_000),
        ("grace=5m", "watchdog", Some(300_000), 30_000, 300_000),
        ("max_hold=10s", "watchdog", Some(3_600_000), 10_000, 10_000),
        (
            "grace=2m&max_hold=1m",
            "watchdog",
            Some(120_000),
            30_000,
            60_000,
        ),
        (
            "grace=1m&max_hold=2m",
            "watchdog",
            Some(60_000),
            30_000,
            60_000,
        ),
        (
            "mode=exclusive&hold=false",
            "watchdog",
            Some(3_600_000),
            30_000,
            3_600_000,
        ),
    ] {
        let grant = node.acquire(query, query).await.ok();
        assert_eq!(grant["renewal"], renewal, "{grant}");
        assert_eq!(
            grant.get("grace_ms").map(|_| grant.number("grace_ms")),
            grace_ms,
            "{grant}"
        );
        assert!(
            (ttl_ms - 1000..=ttl_ms).contains(&grant.number("ttl_ms")),
            "{grant}"
        );
        assert_eq!(length(&grant), length_ms, "{grant}");
    }
}

async fn a_held_lock_is_refused_and_names_its_holder(store: &Store) {
    let node = store.node().start().await;
    let token = node.acquire("a", "owner=ann").await.token();

    for query in [
        "owner=bob",
        "owner=Ann",
        "owner=bob&wait=0",
        "owner=bob&lease=1s",
    ] {
        let refusal = node.acquire("a", query).await.problem(409, "busy");
        assert_eq!(owners(refusal.list("holders")), ["ann"]);
        assert_eq!(refusal["waiting"], 0);
    }
    let holder = node.holder("a").await;
    assert_eq!((holder.number("token"), holder.number("count")), (token, 1));
}

async fn each_caller_without_an_owner_gets_its_own(store: &Store) {
    let node = store.node().start().await;
    let first = node.acquire("a", "").await.ok();
    let second = node.acquire("b", "").await.ok();

    assert_ne!(first["owner"], second["owner"]);
    node.acquire("a", "").await.problem(409, "busy");
    node.release("a", "")
        .json(&json!({"owner": first["owner"]}))
        .await
        .ok();
}

async fn tokens_rise_however_a_lease_ends(store: &Store) {
    let node = store.node().start().await;
    let mut tokens = Vec::new();
    for ending in ["owner=ann", "force=true"].repeat(10) {
        tokens.push(node.acquire("a", "owner=ann").await.token());
        node.release("a", ending).await.ok();
    }
    tokens.push(node.acquire("a", "owner=ann&lease=100ms").await.token());
    node.until_free("a").await;
    tokens.push(node.acquire("a", "owner=ann").await.token());

    assert!(
        tokens.is_sorted_by(|earlier, later| earlier < later),
        "{tokens:?}"
    );
}

async fn a_note_is_shown_to_others_and_ends_with_the_lease(store: &Store) {
    let node = store.node().start().await;
    let awkward = "https://ci.example/1?a=b&c=%20 \"quoted\" \\ <b>部署</b>\nsecond line";
    for note in [awkward, "007", &"é".repeat(512)] {
        node.acquire("a", "owner=ann")
            .json(&json!({"note": note}))
            .await
            .ok();
        assert_eq!(node.holder("a").await["note"], note);
        let refusal = node.acquire("a", "").await.problem(409, "busy");
        assert_eq!(refusal["holders"][0]["note"], note);
        node.release("a", "owner=ann").await.ok();
    }
    node.acquire("a", "owner=ann").await.ok();
    assert_eq!(node.holder("a").await.get("note"), None);
}
