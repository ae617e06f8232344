//! What heartbeats keep, and what ends without them.

use super::pulse;
use crate::support::{
    Fields, Node, Signal, Store, between, eventually, ms, on_every_store, until_past,
};

on_every_store!(
    heartbeats_keep_leases_and_silence_ends_them,
    a_waiter_lives_and_ends_with_its_session,
    ending_a_session_frees_its_locks_and_ends_its_waits,
    an_answered_heartbeat_outlasts_every_node,
    sessions_are_listed_in_pages,
);

async fn heartbeats_keep_leases_and_silence_ends_them(store: &Store) {
    let node = store.node().start().await;
    let session = node.session("ttl=1500ms").await;
    let beating = pulse(&node, &session);
    let under = format!("session={session}&owner=me");
    let grant = node.acquire("a", &under).await.ok();
    assert_eq!(
        (grant.text("session"), grant.text("renewal")),
        (&*session, "watchdog")
    );
    assert!((1..=1_500).contains(&grant.number("ttl_ms")), "{grant}");
    let shared = node
        .acquire("b", &format!("{under}&mode=shared"))
        .await
        .token();
    node.keeps(&[("a", grant.number("token")), ("b", shared)], ms(3_000))
        .await;
    node.until_metric("leasehold_sessions", 1.0).await;

    drop(beating);
    assert_eq!(node.heartbeat(&session, "").await.ok()["ttl_ms"], 1_500);
    let holder = node.holder("a").await;
    assert_eq!(holder["session"], session);
    assert_eq!(
        between(holder.time("last_seen_at"), holder.time("ends_at")),
        1_500
    );
    node.take_over_at("a", holder.time("ends_at")).await;
    let ended = &node.get("/history?name=a").await.ok()["events"][1];
    assert_eq!(
        (ended.text("event"), ended.text("reason")),
        ("expired", "abandoned")
    );
    for call in [
        node.heartbeat(&session, ""),
        node.acquire("c", &under),
        node.acquire("a", &under),
        node.release("b", &under),
        node.get(&format!("/sessions/{session}")),
        node.end_session(&session),
    ] {
        call.await.problem(409, "session_ended");
    }
    assert!(!node.is_held("b").await && !node.is_held("c").await);
    node.until_metric("leasehold_sessions", 0.0).await;
    node.until_metric("leasehold_sessions_lapsed_total", 1.0)
        .await;
    node.until_metric(r#"leasehold_heartbeats_total{outcome="ended"}"#, 1.0)
        .await;
    assert!(
        node.metrics()
            .await
            .sum(r#"leasehold_renewals_total{outcome="renewed"}"#)
            > 0.0
    );
}

async fn a_waiter_lives_and_ends_with_its_session(store: &Store) {
    let node = store.node().start().await;
    let token = node.acquire("a", "owner=first").await.token();
    let [live, silent] = [node.session("ttl=1s").await, node.session("ttl=1s").await];
    let _beating = pulse(&node, &live);
    let ahead = node
        .acquire("a", &format!("session={silent}&wait=1m"))
        .spawn();
    node.until_waiting("a", 1).await;
    let behind = node
        .acquire("a", &format!("session={live}&wait=1m"))
        .spawn();
    ahead.await.unwrap().problem(409, "session_ended");
    node.keeps(&[("a", token)], ms(1_500)).await;
    assert_eq!(node.inspect("a").await["waiters"][0]["session"], live);

    node.release("a", "owner=first").await.ok();
    let token = behind.await.unwrap().token();
    node.keeps(&[("a", token)], ms(1_500)).await;
}

async fn ending_a_session_frees_its_locks_and_ends_its_waits(store: &Store) {
    let node = store.node().start().await;
    let session = node.session("").await;
    let under = format!("session={session}");
    for name in ["a", "a", "b"] {
        node.acquire(name, &format!("{under}&owner=me")).await.ok();
    }
    let kept = node.acquire("a", &format!("{under}&keep_place=30s"));
    kept.idempotency_key("k").await.problem(409, "busy");
    let waiter = node.acquire("a", &format!("{under}&wait=1m")).spawn();
    let listener = node.heartbeat(&session, "wait=10s").spawn();
    node.until_waiting("a", 2).await;

    for _ in 0..2 {
        node.end_session(&session).idempotency_key("end").await.ok();
    }
    waiter.await.unwrap().problem(409, "session_ended");
    listener.await.unwrap().problem(409, "session_ended");
    node.assert_idle().await;
    assert_eq!(node.inspect("a").await["waiting"], 0);
    assert_eq!(
        node.get("/history?name=a").await.ok().list("events").len(),
        2
    );
    assert_eq!(
        node.metrics().await.sum("leasehold_sessions_lapsed_total"),
        0.0
    );
}

async fn an_answered_heartbeat_outlasts_every_node(store: &Store) {
    let mut node = store.node().watchdog_timeout("300ms").start().await;
    let session = node.session("ttl=1m").await;
    let token = node
        .acquire("a", &format!("session={session}"))
        .await
        .token();
    let granted = node.holder("a").await.time("ends_at");
    until_past(granted - ms(60_000)).await;
    node.keeps(&[("a", token)], ms(500)).await;
    node.heartbeat(&session, "").await.ok();
    node.kill();
    if let Some(redis) = store.as_redis() {
        let expires_at: i64 = redis.run(&["PEXPIRETIME", "lock:a"]);
        assert!(expires_at >= granted.as_millisecond() + 500);
    }
    node.restart().await;
    assert!(between(granted, node.holder("a").await.time("ends_at")) >= 500);
    assert!(
        node.heartbeat(&session, "")
            .await
            .ok()
            .list("lost")
            .is_empty()
    );
}

async fn sessions_are_listed_in_pages(store: &Store) {
    let node = store.node().start().await;
    let mut opened = Vec::new();
    for _ in 0..3 {
        opened.push(node.session("note=worker").await);
    }
    opened.sort();
    node.acquire("a", &format!("session={}", opened[0]))
        .await
        .ok();
    let first = node.get("/sessions?limit=2").await.ok();
    let rest = node
        .get(&format!("/sessions?cursor={}", first.text("next")))
        .await
        .ok();
    let all = [first.list("sessions"), rest.list("sessions")].concat();
    assert_eq!(
        Vec::from_iter(all.iter().map(|one| one.text("session"))),
        opened
    );
    assert!(rest["next"].is_null());
    let one = node.get(&format!("/sessions/{}", opened[0])).await.ok();
    for shown in [&one, &all[0]] {
        assert_eq!(
            (shown.text("note"), shown.text("client")),
            ("worker", "127.0.0.1")
        );
        assert_eq!(
            (shown.number("leases"), shown.number("ttl_ms")),
            (1, 30_000)
        );
    }
    assert_eq!(node.get("/locks").await.ok().list("locks").len(), 1);
}

#[tokio::test]
async fn a_repeated_open_gets_the_same_session_and_never_one_that_has_ended() {
    let node = Node::builder().start().await;
    let open = |query: &str| {
        node.call("POST", &format!("/sessions?{query}"))
            .idempotency_key("k")
    };
    let first = open("").await.ok()["session"].take();
    let id = first.as_str().unwrap();
    node.acquire("a", &format!("session={id}")).await.ok();
    node.release("a", "force=true").await.ok();
    node.heartbeat(id, "").await.ok();
    let again = open("").await.ok();
    assert_eq!(again["session"], first);
    let answer = node
        .heartbeat(id, &format!("after={}", again.text("seq")))
        .await
        .ok();
    assert_eq!(answer.list("lost").len(), 1);
    open("ttl=1s").await.problem(422, "idempotency_mismatch");
    node.end_session(first.as_str().unwrap()).await.ok();
    assert_ne!(open("").await.ok()["session"], first);
    node.heartbeat(first.as_str().unwrap(), "")
        .await
        .problem(409, "session_ended");
}

#[tokio::test]
async fn a_heartbeat_that_is_held_open_counts_only_from_its_arrival() {
    let node = Node::builder().start().await;
    let session = node.session("ttl=3s").await;
    node.acquire("a", &format!("session={session}")).await.ok();
    let opened = node.holder("a").await;
    node.heartbeat(&session, "wait=1s").await.ok();
    let moved = between(
        opened.time("ends_at"),
        node.holder("a").await.time("ends_at"),
    );
    assert!(moved < 1_000, "{moved}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_heartbeat_that_lies_in_a_frozen_node_counts_from_its_arrival() {
    let mut node = Node::builder().start().await;
    let session = node.session("ttl=5s").await;
    node.acquire("a", &format!("session={session}")).await.ok();
    let opened = node.holder("a").await;
    node.signal(Signal::SIGSTOP);
    let late = node.heartbeat(&session, "").spawn();
    tokio::time::sleep(ms(2_000)).await;
    node.signal(Signal::SIGCONT);
    assert!(late.await.unwrap().ok().number("ttl_ms") < 4_000);
    let moved = between(
        opened.time("ends_at"),
        node.holder("a").await.time("ends_at"),
    );
    assert!(moved < 1_000, "{moved}");
    eventually("it ends", async || !node.is_held("a").await).await;
}
