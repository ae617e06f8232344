//! `/events` and `/history`.

use serde_json::Value;

use crate::support::{
    Api, Fields, Node, Redis, Signal, Store, eventually, in_parallel, on_every_store,
    on_shared_stores, until_past,
};

on_every_store!(
    every_kind_of_end_is_recorded_once,
    an_expiry_during_a_restart_is_recorded_once,
    a_follower_tracks_a_leader_without_a_gap,
    filters_tell_a_name_from_a_prefix,
    the_record_is_bounded_and_survives_a_restart,
    a_reader_that_would_miss_events_is_cut_off,
    a_stopping_node_tells_its_followers,
);

async fn history(api: &Api, query: &str) -> Vec<Value> {
    api.get(&format!("/history?{query}"))
        .await
        .ok()
        .list("events")
        .to_vec()
}

fn column<'a>(events: &'a [Value], field: &str) -> Vec<&'a str> {
    events
        .iter()
        .map(|event| event[field].as_str().unwrap_or(""))
        .collect()
}

async fn every_kind_of_end_is_recorded_once(store: &Store) {
    let node = store.node().start().await;
    let mut stream = node.get("/events").stream().await;
    let until_later = async || until_past(history(&node, "name=a").await[0].time("at")).await;
    node.acquire("a", "owner=ann&note=one").await.ok();
    until_later().await;
    node.acquire("a", "owner=ann").await.ok();
    node.renew("a", "owner=ann&note=two").await.ok();
    until_later().await;
    node.release("a", "owner=ann").await.ok();
    node.release("a", "owner=ann").await.ok();
    until_later().await;
    node.acquire("a", "lease=100ms").await.ok();
    node.acquire("a", "grace=100ms&wait=10s").await.ok();
    let token = node
        .acquire("a", "owner=bo&note=why&wait=10s")
        .await
        .token();
    until_later().await;
    for _ in 0..2 {
        node.release("a", "force=true&reason=stuck").await.ok();
    }

    let mut events = history(&node, "name=a").await;
    events.reverse();
    let kinds = [
        "acquired", "updated", "released", "acquired", "expired", "acquired", "expired",
        "acquired", "broken",
    ];
    assert_eq!(column(&events, "event"), kinds);
    assert_eq!(
        column(&events, "reason"),
        ["", "", "", "", "", "", "abandoned", "", "stuck"]
    );
    assert_eq!(
        column(&events, "note"),
        ["one", "two", "two", "", "", "", "", "why", "why"]
    );
    assert!(events.is_sorted_by_key(|event| event.time("at")));
    let broken = &events[8];
    assert_eq!(
        (
            broken.text("owner"),
            broken.number("token"),
            broken.text("by")
        ),
        ("bo", token, "127.0.0.1")
    );
    for event in &events {
        assert_eq!(&stream.expect(event.text("event")).await, event);
    }
}

/// Nobody asks for the lock again, so the node has to notice by itself.
async fn an_expiry_during_a_restart_is_recorded_once(store: &Store) {
    let mut node = store.node().watchdog_timeout("900ms").start().await;
    node.acquire("a", "lease=100ms").await.ok();
    node.kill();
    node.restart().await;
    eventually("the expiry is on record", async || {
        history(&node, "").await.len() > 1
    })
    .await;
    node.restart().await;
    node.acquire("a", "lease=1h").await.ok();
    assert_eq!(
        column(&history(&node, "").await, "event"),
        ["acquired", "expired", "acquired"]
    );
}

async fn two_nodes_that_race_to_end_a_lease_report_it_once(store: &Store) {
    let (a, b) = (store.node().start().await, store.node().start().await);
    let mut streams = [
        a.get("/events").stream().await,
        b.get("/events").stream().await,
    ];
    let names: Vec<_> = (0..10).map(|n| format!("lock-{n}")).collect();
    in_parallel(&names, async |name| {
        a.acquire(name, "lease=100ms").await.ok();
        // The expiry is due to both a's watchdog and b's waiter.
        b.acquire(name, "wait=10s").await.ok();
        let breaks = in_parallel([&a, &b], async |node| {
            node.release(name, "force=true").await.ok()["released"] == true
        });
        assert_eq!(breaks.await.iter().filter(|&&broke| broke).count(), 1);
    })
    .await;
    a.acquire("last", "").await.ok();

    for name in &names {
        assert_eq!(
            column(&history(&b, &format!("name={name}")).await, "event"),
            ["broken", "acquired", "expired", "acquired"]
        );
    }
    for event in history(&a, "").await.iter().rev() {
        for stream in &mut streams {
            assert_eq!(&stream.expect(event.text("event")).await, event);
        }
    }
}

/// Followers join while the lock changes hands as fast as it can.
async fn a_follower_tracks_a_leader_without_a_gap(store: &Store) {
    let node = store.node().start().await;
    let api = node.api();
    let churn = tokio::spawn(async move {
        loop {
            let token = api.acquire("leader", "").await.token();
            api.release("leader", &format!("token={token}")).await.ok();
        }
    });
    for _ in 0..15 {
        let mut stream = node.get("/events?name=leader").stream().await;
        let state = stream.expect("state").await;
        let mut leader = state
            .list("holders")
            .first()
            .map(|holder| holder.number("token"));
        for _ in 0..6 {
            leader = match leader {
                None => Some(stream.expect("acquired").await.number("token")),
                Some(token) => {
                    assert_eq!(stream.expect("released").await.number("token"), token);
                    None
                }
            };
        }
    }
    churn.abort();
}

async fn filters_tell_a_name_from_a_prefix(store: &Store) {
    let node = store.node().start().await;
    let mut by_name = node.get("/events?name=a/b").stream().await;
    let mut by_prefix = node.get("/events?prefix=a/b").stream().await;
    for name in ["x/a/b", "a/bc", "a/b"] {
        node.acquire(name, "note=a/b").await.ok();
    }
    assert_eq!(by_name.expect("state").await["held"], false);
    assert_eq!(by_name.expect("acquired").await["name"], "a/b");
    assert_eq!(by_prefix.expect("acquired").await["name"], "a/bc");
    assert_eq!(column(&history(&node, "name=a/b").await, "name"), ["a/b"]);
    assert_eq!(
        column(&history(&node, "prefix=a/").await, "name"),
        ["a/b", "a/bc"]
    );
    assert_eq!(
        column(&history(&node, "prefix=x&limit=1").await, "name"),
        ["x/a/b"]
    );
    assert_eq!(history(&node, "name=never").await, [] as [Value; 0]);
    for path in [
        "/history?name=a&prefix=a",
        "/events?name=",
        "/history?limit=0",
        "/events?limit=1",
    ] {
        node.get(path).await.problem(400, "invalid_request");
    }
}

async fn the_record_is_bounded_and_survives_a_restart(store: &Store) {
    let mut node = store
        .node()
        .env("LEASEHOLD_HISTORY_SIZE", "3")
        .start()
        .await;
    for name in ["a", "b", "c", "d", "e"] {
        node.acquire(name, "").await.ok();
    }
    assert_eq!(column(&history(&node, "").await, "name"), ["e", "d", "c"]);
    node.restart().await;
    assert_eq!(column(&history(&node, "").await, "name"), ["e", "d", "c"]);
}

async fn a_reader_that_would_miss_events_is_cut_off(store: &Store) {
    let node = store
        .node()
        .env("LEASEHOLD_HISTORY_SIZE", "4")
        .start()
        .await;
    in_parallel(0..10, async |_| node.acquire("a", "mode=shared").await.ok()).await;
    let mut stream = node.get("/events").stream().await;
    // This ends all ten in one step, which is more than the record holds.
    node.release("a", "force=true").await.ok();
    assert_eq!(stream.ends_with("cut_off").await["code"], "overloaded");
}

#[tokio::test]
async fn a_stalled_reader_holds_up_no_lock_and_no_other_reader() {
    // A connection that takes nothing for W is closed, which must not come first.
    let node = Node::builder().store("memory:").watchdog_timeout("10m");
    let node = node.start().await;
    node.acquire("a", "owner=ann").await.ok();
    let mut stalled = node.get("/events").stream().await;
    let mut reading = node.get("/events").stream().await;
    // Each control character takes six bytes of JSON, which soon fills the socket's buffers.
    let padding = "%01".repeat(1000);
    for round in 0..200 {
        let note = |n| format!("owner=ann&note={round}-{n}{padding}");
        in_parallel(0..25, async |n| node.renew("a", &note(n)).await.ok()).await;
        for _ in 0..25 {
            reading.expect("updated").await;
        }
    }
    let mut updates = 0;
    let last = loop {
        match stalled.next().await.unwrap() {
            event if event.name == "updated" => updates += 1,
            last => break last,
        }
    };
    assert_eq!(
        (last.name.as_str(), last.data.text("code")),
        ("cut_off", "overloaded")
    );
    assert!(updates < 200 * 25);
}

async fn a_stopping_node_tells_its_followers(store: &Store) {
    let mut node = store.node().start().await;
    let mut stream = node.get("/events").stream().await;
    node.signal(Signal::SIGTERM);
    assert_eq!(stream.ends_with("cut_off").await["code"], "shutting_down");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_deleted_key_vanishes_and_lost_data_cuts_followers_off() {
    let redis = Redis::start().await;
    let node = Node::builder()
        .store(&redis.url())
        .watchdog_timeout("1500ms")
        .start()
        .await;
    let token = node.acquire("a", "").await.token();
    let mut stream = node.get("/events?name=a").stream().await;
    stream.expect("state").await;
    redis.run::<()>(&["DEL", "lock:a"]);
    assert_eq!(stream.expect("vanished").await.number("token"), token);
    redis.run::<()>(&["FLUSHALL"]);
    stream.ends_with("cut_off").await;
}

on_shared_stores!(two_nodes_that_race_to_end_a_lease_report_it_once,);
