//! The filters and pages of `GET /history`, and the audit trail.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Ground, KEYS, entries, on_every_ground, pages};
use crate::support::{Api, Fields, Node, ms, until_past};

/// What a query finds, two to a page, each as its kind and its owner.
async fn told(api: &Api, query: &str) -> Vec<String> {
    let pages = pages(api, &format!("/history?limit=2&{query}")).await;
    let events = entries(&pages, "events");
    let ids = BTreeSet::from_iter(events.iter().map(|event| event.text("id")));
    assert_eq!(ids.len(), events.len(), "{events:?}");
    let told = events
        .iter()
        .map(|it| format!("{} {}", it.text("event"), it.text("owner")));
    told.collect()
}

async fn each_filter_finds_its_events(ground: &Ground) {
    let node = ground.node().config(KEYS).start().await;
    let [ops, shop] = ["ops", "shop"].map(|key| node.with_key(key));
    let mut times = Vec::new();
    for (name, owner, end) in [
        ("prod/Payments", "ann", "owner=ann"),
        ("shop/cart", "bob", "force=true"),
        ("prod/mail", "cat", "owner=cat"),
    ] {
        let grant = ops.acquire(name, &format!("owner={owner}")).await.ok();
        times.push(grant.time("acquired_at"));
        until_past(grant.time("acquired_at") + ms(3)).await;
        ops.release(name, end).await.ok();
    }

    let since = format!("event=acquired&since={}", times[1]);
    // As it is typed, with a `+` that turns into a space.
    let until = format!(
        "event=acquired&until={}",
        times[1].display_with_offset(jiff::tz::offset(1))
    );
    for (query, events) in [
        (
            "event=acquired",
            &["acquired cat", "acquired bob", "acquired ann"][..],
        ),
        (
            "event=broken&event=released",
            &["released cat", "broken bob", "released ann"],
        ),
        ("event=Broken,expired", &["broken bob"]),
        ("owner=ann", &["released ann", "acquired ann"]),
        ("owner=an", &[]),
        ("contains=PAY", &["released ann", "acquired ann"]),
        (&since, &["acquired cat", "acquired bob"]),
        (&until, &["acquired bob", "acquired ann"]),
        ("until=1h", &[]),
    ] {
        assert_eq!(told(&ops, query).await, events, "{query}");
    }
    assert_eq!(told(&ops, "since=1h").await.len(), 6);
    assert_eq!(told(&shop, "").await, ["broken bob", "acquired bob"]);
    let in_json = ops
        .get("/history")
        .json(&json!({"event": ["broken", "released"]}));
    assert_eq!(in_json.await.ok().list("events").len(), 3);
}

async fn what_people_did_and_what_was_lost_outlast_a_busy_night(ground: &Ground) {
    let node = ground.node().config(KEYS);
    let node = node.env("LEASEHOLD_HISTORY_SIZE", &ground.size(2));
    let mut node = node
        .env("LEASEHOLD_AUDIT_SIZE", &ground.size(3))
        .start()
        .await;
    let [ops, ci] = ["ops", "ci"].map(|key| node.with_key(key));
    ci.acquire("a", "owner=pushed-out").await.ok();
    ops.release("a", "force=true").await.ok();
    ci.acquire("a", "owner=ann").await.ok();
    ops.release("a", "force=true&reason=stuck").await.ok();
    let token = ci.acquire("a", "owner=bob&min_hold=1h").await.token();
    ops.release("a", &format!("token={token}")).await.ok();
    ops.release("a", "force=true").await.ok();
    // Losses have room of their own, and a fixed lease that runs out is none.
    for terms in [
        "owner=1&grace=100ms",
        "owner=2&grace=100ms",
        "owner=3&grace=100ms",
        "owner=4&grace=100ms",
        "lease=100ms",
    ] {
        ci.acquire("a", terms).await.ok();
        ci.until_free("a").await;
    }
    for _ in 0..3 {
        ops.acquire("a", "owner=night").await.ok();
        ops.release("a", "owner=night").await.ok();
    }

    node.restart().await;
    let ops = node.with_key("ops");
    let kept = [
        "released night",
        "acquired night",
        "expired 4",
        "expired 3",
        "expired 2",
        "broken bob",
        "released bob",
        "broken ann",
    ];
    assert_eq!(told(&ops, "").await, kept);
    assert_eq!(
        told(&ops, "name=a&event=broken").await,
        ["broken bob", "broken ann"]
    );
    let all = ops.get("/history").await.ok();
    let by = all.list("events").iter().map(|event| event["by"].as_str());
    let expected = [vec![None; 5], vec![Some("ops (127.0.0.1)"); 3]].concat();
    assert_eq!(Vec::from_iter(by), expected);
    assert_eq!(all["events"][7]["reason"], "stuck");
}

on_every_ground!(
    each_filter_finds_its_events,
    what_people_did_and_what_was_lost_outlast_a_busy_night
);

#[tokio::test]
async fn an_admin_who_ends_the_session_of_another_key_is_named() {
    let node = Node::builder().config(KEYS).start().await;
    let [ops, ci] = ["ops", "ci"].map(|key| node.with_key(key));
    for (holder, by) in [(&ci, Some("ops (127.0.0.1)")), (&ops, None)] {
        let session = holder.session("").await;
        holder
            .acquire("a", &format!("session={session}"))
            .await
            .ok();
        ops.end_session(&session).await.ok();
        let history = ops.get("/history?event=released").await.ok();
        assert_eq!(history["events"][0]["by"].as_str(), by);
    }
}

#[tokio::test]
async fn a_reservations_token_breaks_nothing_else() {
    let node = Node::builder().start().await;
    let reserve = async |min_hold| {
        node.acquire("a", &format!("owner=ann&min_hold={min_hold}"))
            .await
            .ok();
        assert_eq!(node.inspect("a").await.get("reserved_token"), None);
        node.release("a", "owner=ann").await.ok();
        format!(
            "force=true&token={}",
            node.inspect("a").await.number("reserved_token")
        )
    };
    let first = reserve("1h").await;
    assert_eq!(node.release("a", &first).await.ok()["released"], true);

    node.acquire("a", "owner=bob").await.ok();
    node.release("a", &first).await.problem(409, "stale_token");
    node.release("a", "owner=bob").await.ok();
    reserve("2h").await;
    node.release("a", &first).await.problem(409, "stale_token");
    assert!(node.is_held("a").await);
}
