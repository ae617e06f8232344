//! An owner acquiring a lock that it already holds.

use jiff::Timestamp;

use crate::support::{Fields, Store, between, length, ms, on_every_store, owners, until_past};

on_every_store!(
    reentry_raises_the_count_and_keeps_the_token,
    reentry_can_be_refused_at_once,
    the_holder_reenters_ahead_of_waiters,
    a_watchdog_lease_keeps_its_terms,
    a_fixed_lease_only_gets_longer,
    a_fixed_lease_gains_the_watchdog,
    gaining_the_watchdog_never_shortens_a_lease,
    reentry_is_a_sign_of_life_until_it_is_released,
    an_ended_lease_is_not_reentered,
    a_reentrys_watchdog_ends_with_it,
    a_reentrys_note_ends_with_it,
);

/// A promise counts from the sending of its request. `acquired_at` will not do for that: it is an
/// estimate of the store's clock, which a later one can undercut.
fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap()
}

async fn reentry_raises_the_count_and_keeps_the_token(store: &Store) {
    let node = store.node().start().await;
    let first = node.acquire("a", "owner=ann").await.ok();
    for count in [2, 3] {
        let again = node.acquire("a", "owner=ann").await.ok();
        assert_eq!(again["count"], count);
        assert_eq!(again["token"], first["token"]);
        assert_eq!(again["acquired_at"], first["acquired_at"]);
    }
    for count in [2, 1, 0] {
        node.acquire("a", "owner=bob").await.problem(409, "busy");
        let release = node.release("a", "owner=ann").await.ok();
        assert_eq!(release["count"], count);
        assert_eq!(release["released"], count == 0);
    }
    node.acquire("a", "owner=bob").await.ok();
}

async fn reentry_can_be_refused_at_once(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann&reentrant=false").await.ok();

    let refusal = node
        .acquire("a", "owner=ann&reentrant=false&wait=1h")
        .await
        .problem(409, "busy");
    assert_eq!(owners(refusal.list("holders")), ["ann"]);
    assert_eq!(node.holder("a").await["count"], 1);
}

async fn the_holder_reenters_ahead_of_waiters(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann").await.ok();
    let bob = node.acquire("a", "owner=bob&wait=1m").spawn();
    node.until_waiting("a", 1).await;

    assert_eq!(node.acquire("a", "owner=ann").await.ok()["count"], 2);
    assert_eq!(
        node.acquire("a", "owner=ann&wait=1m").await.ok()["count"],
        3
    );
    for _ in 0..3 {
        assert_eq!(node.holder("a").await["owner"], "ann");
        node.release("a", "owner=ann").await.ok();
    }
    assert_eq!(bob.await.unwrap().ok()["count"], 1);
}

async fn a_watchdog_lease_keeps_its_terms(store: &Store) {
    let node = store.node().start().await;
    let mut end = node
        .acquire("a", "owner=ann&grace=10m")
        .await
        .ok()
        .time("ends_at");
    for (terms, grace_ms) in [
        ("lease=1s", 600_000),
        ("grace=1s", 600_000),
        ("max_hold=1s", 600_000),
        ("wait=0", 600_000),
        ("grace=20m", 1_200_000),
    ] {
        let again = node.acquire("a", &format!("owner=ann&{terms}")).await.ok();
        assert_eq!(again["renewal"], "watchdog", "{terms}");
        assert_eq!(again["grace_ms"], grace_ms, "{terms}");
        assert!(again.time("ends_at") >= end, "{terms}: {again}");
        end = again.time("ends_at");
    }

    node.acquire("capped", "owner=ann&max_hold=1m").await.ok();
    let again = node
        .acquire("capped", "owner=ann&grace=2h&max_hold=2h")
        .await
        .ok();
    assert_eq!(length(&again), 60_000);
}

async fn a_fixed_lease_only_gets_longer(store: &Store) {
    let node = store.node().start().await;
    let first = node.acquire("a", "owner=ann&lease=1m").await.ok();

    let shorter = node.acquire("a", "owner=ann&lease=1s").await.ok();
    assert_eq!(shorter["ends_at"], first["ends_at"]);

    let sent = now();
    let longer = node.acquire("a", "owner=ann&lease=10m").await.ok();
    assert_eq!(longer["renewal"], "fixed");
    assert!(between(sent, longer.time("ends_at")) >= 600_000, "{longer}");
    assert!(
        (599_000..=600_000).contains(&longer.number("ttl_ms")),
        "{longer}"
    );
}

async fn a_fixed_lease_gains_the_watchdog(store: &Store) {
    let node = store.node().watchdog_timeout("1200ms").start().await;
    let token = node.acquire("a", "owner=ann&lease=1s").await.token();

    let sent = now();
    let again = node.acquire("a", "owner=ann&grace=2s").await.ok();
    assert_eq!(again["renewal"], "watchdog");
    assert_eq!(again["token"], token);
    assert!(between(sent, again.time("ends_at")) >= 2000, "{again}");
    node.take_over_at("a", again.time("ends_at")).await;
}

async fn gaining_the_watchdog_never_shortens_a_lease(store: &Store) {
    let node = store.node().watchdog_timeout("600ms").start().await;
    let first = node.acquire("a", "owner=ann&lease=1500ms").await.ok();

    let again = node.acquire("a", "owner=ann&grace=100ms").await.ok();
    assert!(again.time("ends_at") >= first.time("ends_at"), "{again}");
    node.take_over_at("a", again.time("ends_at")).await;
}

/// A crashed run leaves a count behind, which the same owner's later runs must not keep alive.
async fn reentry_is_a_sign_of_life_until_it_is_released(store: &Store) {
    let node = store.node().watchdog_timeout("1200ms").start().await;
    let crashed = node.acquire("a", "owner=cron&grace=2500ms").await.ok();
    until_past(crashed.time("acquired_at") + ms(600)).await;

    let later = node.acquire("a", "owner=cron").await.ok();
    assert!(
        between(crashed.time("ends_at"), later.time("ends_at")) >= 600,
        "{later}"
    );
    node.release("a", "owner=cron").await.ok();

    assert_eq!(node.holder("a").await["ends_at"], crashed["ends_at"]);
    node.take_over_at("a", crashed.time("ends_at")).await;
}

async fn an_ended_lease_is_not_reentered(store: &Store) {
    let node = store.node().start().await;
    let token = node.acquire("a", "owner=ann&lease=500ms").await.token();
    node.acquire("a", "owner=ann&lease=100ms").await.ok();
    node.until_free("a").await;

    let fresh = node.acquire("a", "owner=ann").await.ok();
    assert_eq!(fresh["count"], 1);
    assert!(fresh.number("token") > token);
}

/// redisson#1626.
async fn a_reentrys_watchdog_ends_with_it(store: &Store) {
    let node = store.node().watchdog_timeout("1500ms").start().await;
    node.acquire("job", "owner=ann&lease=1s").await.ok();
    let sent = now();
    let inner = node.acquire("job", "owner=ann").await.ok();
    assert_eq!(inner["renewal"], "watchdog");
    until_past(node.holder("job").await.time("last_seen_at")).await;

    node.release("job", "owner=ann").await.ok();

    let outer = node.holder("job").await;
    assert_eq!(outer["renewal"], "fixed");
    // The time to live that the re-entry was promised stands, and nothing is added to it.
    assert!(between(sent, outer.time("ends_at")) >= 1500, "{outer}");
    assert!(outer.number("ttl_ms") <= 1500, "{outer}");
    node.take_over_at("job", outer.time("ends_at")).await;
}

async fn a_reentrys_note_ends_with_it(store: &Store) {
    let node = store.node().start().await;
    node.acquire("job", "owner=ann&note=outer").await.ok();
    node.acquire("job", "owner=ann&note=inner").await.ok();
    assert_eq!(node.holder("job").await["note"], "inner");

    node.release("job", "owner=ann").await.ok();

    assert_eq!(node.holder("job").await["note"], "outer");
}
