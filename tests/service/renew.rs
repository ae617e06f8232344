//! `PUT /locks/{name}`.

use tokio::time::sleep;

use crate::support::{Fields, Store, between, ms, on_every_store, until_past};

on_every_store!(
    the_holder_renews_by_owner_token_or_both,
    nobody_else_renews,
    an_ended_lease_is_not_brought_back,
    a_fixed_lease_is_renewed_by_its_original_length,
    a_renewed_fixed_lease_ends_at_its_new_end,
    a_watchdog_lease_takes_no_length,
    renewing_replaces_the_note_only_if_one_is_given,
);

async fn the_holder_renews_by_owner_token_or_both(store: &Store) {
    let node = store.node().start().await;
    let mut last = node.acquire("a", "owner=ann").await.ok();
    let token = last.number("token");

    for query in [
        "owner=ann",
        &format!("token={token}"),
        &format!("owner=ann&token={token}"),
    ] {
        until_past(last.time("ends_at") - ms(last.number("grace_ms")) + ms(20)).await;
        let renewed = node.renew("a", query).await.ok();
        for field in [
            "name",
            "owner",
            "token",
            "count",
            "mode",
            "renewal",
            "grace_ms",
            "acquired_at",
        ] {
            assert_eq!(renewed[field], last[field], "{field}");
        }
        assert!(
            (29_000..=30_000).contains(&renewed.number("ttl_ms")),
            "{renewed}"
        );
        assert!(renewed["elapsed_ms"].is_u64(), "{renewed}");
        assert!(
            between(last.time("ends_at"), renewed.time("ends_at")) >= 20,
            "{renewed}"
        );
        last = renewed;
    }
}

async fn nobody_else_renews(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann&lease=1m").await.ok();
    let (token, other) = (grant.number("token"), grant.number("token") + 1);

    for caller in [
        "owner=bob",
        &format!("token={other}"),
        &format!("owner=ann&token={other}"),
        &format!("owner=bob&token={token}"),
    ] {
        node.renew("a", &format!("{caller}&lease=1h&note=mine"))
            .await
            .problem(409, "not_holder");
    }
    let holder = node.holder("a").await;
    assert_eq!(holder["ends_at"], grant["ends_at"]);
    assert_eq!(holder.get("note"), None);
}

async fn an_ended_lease_is_not_brought_back(store: &Store) {
    let node = store.node().start().await;
    node.acquire("expired", "owner=ann&lease=100ms").await.ok();
    node.acquire("abandoned", "owner=ann&grace=100ms")
        .await
        .ok();
    for (name, ending) in [("released", "owner=ann"), ("broken", "force=true")] {
        node.acquire(name, "owner=ann").await.ok();
        node.release(name, ending).await.ok();
    }

    for name in ["expired", "abandoned", "released", "broken", "never-held"] {
        node.until_free(name).await;
        node.renew(name, "owner=ann")
            .await
            .problem(409, "not_holder");
        node.renew(name, "owner=ann&hold=true")
            .await
            .problem(409, "not_holder");
        assert!(!node.is_held(name).await, "{name}");
    }
}

async fn a_fixed_lease_is_renewed_by_its_original_length(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann&lease=1m").await.ok();
    until_past(grant.time("acquired_at") + ms(50)).await;

    let renewed = node.renew("a", "owner=ann").await.ok();
    assert_eq!(renewed["renewal"], "fixed");
    assert!(
        (59_000..=60_000).contains(&renewed.number("ttl_ms")),
        "{renewed}"
    );
    assert!(
        between(grant.time("ends_at"), renewed.time("ends_at")) >= 50,
        "{renewed}"
    );

    let longer = node.renew("a", "owner=ann&lease=1h").await.ok();
    assert!(
        (3_599_000..=3_600_000).contains(&longer.number("ttl_ms")),
        "{longer}"
    );
    sleep(ms(20)).await;
    for query in ["owner=ann&lease=1s", "owner=ann"] {
        assert_eq!(
            node.renew("a", query).await.ok()["ends_at"],
            longer["ends_at"],
            "{query}"
        );
    }
}

async fn a_renewed_fixed_lease_ends_at_its_new_end(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann&lease=1s").await.ok();

    let renewed = node.renew("a", "owner=ann&lease=1500ms").await.ok();
    node.take_over_at("a", renewed.time("ends_at")).await;
}

async fn a_watchdog_lease_takes_no_length(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann").await.ok();

    let problem = node
        .renew("a", "owner=ann&lease=2h")
        .await
        .problem(400, "invalid_request");
    assert!(problem.text("detail").contains("lease"), "{problem}");
    let holder = node.holder("a").await;
    assert_eq!(holder["renewal"], "watchdog");
    assert_eq!(holder["ends_at"], grant["ends_at"]);
}

async fn renewing_replaces_the_note_only_if_one_is_given(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann&note=building").await.ok();

    node.renew("a", "owner=ann").await.ok();
    assert_eq!(node.holder("a").await["note"], "building");
    node.renew("a", "owner=ann&note=testing").await.ok();
    assert_eq!(node.holder("a").await["note"], "testing");
}
