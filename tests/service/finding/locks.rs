//! The filters and orders of `GET /locks`.

use super::{Ground, KEYS, entries, on_every_ground, pages};
use crate::support::{Api, Fields, encode, ms, until_past};

/// The names that a query finds, two to a page. Each page must have their count.
async fn found(api: &Api, query: &str) -> Vec<String> {
    let pages = pages(api, &format!("/locks?limit=2&{query}")).await;
    let locks = entries(&pages, "locks");
    for page in &pages {
        assert_eq!(page.number("total"), locks.len() as u64, "{query}: {page}");
    }
    locks.iter().map(|lock| lock.text("name").into()).collect()
}

async fn each_filter_finds_its_locks(ground: &Ground) {
    let node = ground.node().config(KEYS).start().await;
    let [ops, ci, shop] = ["ops", "ci", "shop"].map(|key| node.with_key(key));
    let session = shop.session("").await;
    ci.acquire("prod/Payments", "owner=ann").await.ok();
    ci.acquire(&encode("prod/ÜBERWEISUNG"), "owner=bob")
        .await
        .ok();
    shop.acquire("shop/payments", &format!("owner=ann&session={session}"))
        .await
        .ok();
    // Its label has only the first.
    ops.acquire("readers", "owner=cat&mode=shared").await.ok();
    ci.acquire("readers", "owner=bob&mode=shared").await.ok();
    ci.acquire("reserved", "owner=ann&min_hold=1h").await.ok();
    ci.release("reserved", "owner=ann").await.ok();

    let (by_session, lower_case) = (format!("session={session}"), encode("überw"));
    for (query, names) in [
        (
            "contains=PAYMENTS+",
            &["prod/Payments", "shop/payments"][..],
        ),
        (&format!("contains={lower_case}"), &["prod/ÜBERWEISUNG"]),
        ("contains=payments&prefix=prod/", &["prod/Payments"]),
        ("contains=nothing", &[]),
        ("owner=ann", &["prod/Payments", "shop/payments"]),
        ("owner=bob", &["prod/ÜBERWEISUNG", "readers"]),
        ("key=ci", &["prod/Payments", "prod/ÜBERWEISUNG", "readers"]),
        // One holder must match both.
        ("key=ci&owner=cat", &[]),
        (&by_session, &["shop/payments"]),
        ("client=::ffff:127.0.0.1&prefix=r", &["readers"]),
        ("client=192.0.2.1", &[]),
        ("prefix=r", &["readers", "reserved"]),
        ("held_for=1h", &[]),
    ] {
        assert_eq!(found(&ops, query).await, names, "{query}");
    }
    assert_eq!(found(&shop, "contains=payments").await, ["shop/payments"]);

    ops.release("readers", "owner=cat").await.ok();
    assert_eq!(found(&ops, "owner=cat").await, [""; 0]);
    assert_eq!(found(&ops, "owner=bob&prefix=r").await, ["readers"]);
}

async fn the_oldest_and_the_most_awaited_come_first(ground: &Ground) {
    let mut node = ground.node().start().await;
    for name in ["c", "a", "e", "b", "d"] {
        let grant = node.acquire(name, "owner=ann").await.ok();
        until_past(grant.time("acquired_at") + ms(3)).await;
    }
    let mut waiters = Vec::new();
    for (name, count) in [("b", 1), ("e", 2), ("d", 3)] {
        waiters.extend((0..count).map(|_| node.acquire(name, "wait=1m").spawn()));
        node.until_waiting(name, count).await;
    }
    assert_eq!(
        found(&node, "sort=waiting").await,
        ["d", "e", "b", "a", "c"]
    );
    assert_eq!(found(&node, "waiting=true").await, ["b", "d", "e"]);
    assert_eq!(
        found(&node, "waiting=true&sort=held").await,
        ["e", "b", "d"]
    );

    waiters.iter().for_each(|waiter| waiter.abort());
    for name in ["b", "d", "e"] {
        node.until_waiting(name, 0).await;
    }
    node.restart().await;
    assert_eq!(found(&node, "waiting=true").await, [""; 0]);
    assert_eq!(found(&node, "sort=held").await, ["c", "a", "e", "b", "d"]);
}

/// More than one call of the store lists.
async fn a_rare_match_is_on_the_first_page(ground: &Ground) {
    let node = ground
        .node()
        .env("LEASEHOLD_STORE_TIMEOUT", "10s")
        .start()
        .await;
    for set in 0..21 {
        let names = Vec::from_iter((0..100).map(|index| format!("job-{set:02}-{index:02}")));
        node.acquire_set(&names.join(" "), "lease=1h").await.ok();
    }
    assert_eq!(found(&node, "contains=20-99").await, ["job-20-99"]);
    assert_eq!(
        found(&node, "contains=0-99").await,
        ["job-00-99", "job-10-99", "job-20-99"]
    );
    assert_eq!(node.get("/locks?sort=held").await.ok()["total"], 2_100);
}

on_every_ground!(
    each_filter_finds_its_locks,
    the_oldest_and_the_most_awaited_come_first,
    a_rare_match_is_on_the_first_page,
);
