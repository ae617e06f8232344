//! The queue: order, deadlines, hang-ups and mutual exclusion under contention.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::support::{
    Fields, RawRequest, Store, between, length, ms, on_every_store, owners, until_past,
};

on_every_store!(
    waiters_are_granted_in_arrival_order,
    nobody_overtakes_a_waiter,
    a_wait_ends_at_its_deadline,
    a_waiter_that_hangs_up_leaves_the_queue,
    a_long_wait_keeps_its_place_and_its_lease_starts_at_the_grant,
    expiry_passes_the_lock_down_the_queue,
    only_one_of_many_simultaneous_callers_wins,
    clients_sharing_an_unprotected_counter_lose_no_update,
    a_node_with_many_workers_loses_no_update,
);

async fn waiters_are_granted_in_arrival_order(store: &Store) {
    let node = store.node().start().await;
    let mut token = node.acquire("a", "owner=holder").await.token();
    let arrivals = ["m", "z", "a", "q", "b", "y"];
    let mut waiters = Vec::new();
    for owner in arrivals {
        waiters.push(node.acquire("a", &format!("owner={owner}&wait=1m")).spawn());
        node.until_waiting("a", waiters.len()).await;
    }
    assert_eq!(
        node.acquire("a", "").await.problem(409, "busy")["waiting"],
        6
    );

    for (place, waiter) in waiters.into_iter().enumerate() {
        assert_eq!(
            owners(node.inspect("a").await.list("waiters")),
            arrivals[place..]
        );
        assert!(!waiter.is_finished());
        node.release("a", &format!("token={token}")).await.ok();
        let next = waiter.await.unwrap().token();
        assert!(next > token);
        token = next;
    }
}

async fn nobody_overtakes_a_waiter(store: &Store) {
    let node = store.node().start().await;
    let mut release = format!("token={}", node.acquire("a", "").await.token());
    for _ in 0..15 {
        let waiter = node.acquire("a", "wait=1m").spawn();
        node.until_waiting("a", 1).await;

        let released = node.release("a", &release).spawn();
        let rivals: Vec<_> = (0..4).map(|_| node.acquire("a", "").spawn()).collect();
        released.await.unwrap().ok();
        node.acquire("a", "").await.problem(409, "busy");
        for rival in rivals {
            rival.await.unwrap().problem(409, "busy");
        }
        release = format!("token={}", waiter.await.unwrap().token());
    }
}

async fn a_wait_ends_at_its_deadline(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann").await.ok();
    let patient = node.acquire("a", "owner=bob&wait=1m").spawn();
    node.until_waiting("a", 1).await;

    let sent = Instant::now();
    let refusal = node
        .acquire("a", "owner=cat&wait=400ms")
        .await
        .problem(409, "busy");
    assert!(sent.elapsed() >= ms(400), "{:?}", sent.elapsed());
    assert_eq!(owners(refusal.list("holders")), ["ann"]);
    assert_eq!(owners(node.inspect("a").await.list("waiters")), ["bob"]);

    node.release("a", "owner=ann").await.ok();
    patient.await.unwrap().ok();
    node.release("a", "owner=bob").await.ok();
    assert!(!node.is_held("a").await);
}

async fn a_waiter_that_hangs_up_leaves_the_queue(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann").await.ok();
    let bob = RawRequest::send(node.address(), "POST", "/locks/a?owner=bob&wait=1h", &[]).await;
    node.until_waiting("a", 1).await;
    let cat = node.acquire("a", "owner=cat&wait=1m").spawn();
    node.until_waiting("a", 2).await;

    bob.hang_up();
    node.until_waiting("a", 1).await;
    assert_eq!(owners(node.inspect("a").await.list("waiters")), ["cat"]);
    node.release("a", "owner=ann").await.ok();
    cat.await.unwrap().ok();
}

/// The wait outlasts both the lease asked for and the life of an unrefreshed place in Redis.
async fn a_long_wait_keeps_its_place_and_its_lease_starts_at_the_grant(store: &Store) {
    let node = store.node().start().await;
    let ann = node.acquire("a", "owner=ann").await.ok();
    until_past(ann.time("acquired_at")).await;
    let sent = Instant::now();
    let bob = node.acquire("a", "owner=bob&wait=1m&lease=2s").spawn();
    node.until_waiting("a", 1).await;
    sleep(ms(2500)).await;
    let _cat = node.acquire("a", "owner=cat&wait=1m").spawn();
    node.until_waiting("a", 2).await;
    assert_eq!(
        owners(node.inspect("a").await.list("waiters")),
        ["bob", "cat"]
    );

    node.release("a", "owner=ann").await.ok();
    let bob = bob.await.unwrap().ok();
    assert!(
        between(ann.time("acquired_at"), bob.time("acquired_at")) >= 2500,
        "{bob}"
    );
    assert_eq!(length(&bob), 2000);
    assert!((1000..=2000).contains(&bob.number("ttl_ms")), "{bob}");
    let elapsed = ms(bob.number("elapsed_ms"));
    assert!((ms(2500)..=sent.elapsed()).contains(&elapsed), "{bob}");
}

async fn expiry_passes_the_lock_down_the_queue(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann").await.ok();
    let mut waiters = Vec::new();
    for terms in ["lease=200ms", "grace=200ms", "max_hold=200ms", "lease=1m"] {
        waiters.push(node.acquire("a", &format!("wait=1m&{terms}")).spawn());
        node.until_waiting("a", waiters.len()).await;
    }
    node.release("a", "owner=ann").await.ok();

    let replies = join_all(waiters).await;
    let grants: Vec<_> = replies
        .into_iter()
        .map(|reply| reply.unwrap().ok())
        .collect();
    for pair in grants.windows(2) {
        assert!(
            pair[0].time("ends_at") <= pair[1].time("acquired_at"),
            "{pair:?}"
        );
    }
}

async fn only_one_of_many_simultaneous_callers_wins(store: &Store) {
    let node = store.node().start().await;
    let replies = join_all((0..32).map(|_| node.acquire("a", "").into_future())).await;

    let (granted, refused): (Vec<_>, Vec<_>) =
        replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(granted.len(), 1);
    assert_eq!(node.holder("a").await["token"], granted[0].token());
    for reply in refused {
        reply.problem(409, "busy");
    }
}

async fn clients_sharing_an_unprotected_counter_lose_no_update(store: &Store) {
    share_a_counter(&store.node().start().await).await;
}

/// Its manager and its clerks then have threads of their own.
async fn a_node_with_many_workers_loses_no_update(store: &Store) {
    share_a_counter(&store.node().env("LEASEHOLD_WORKERS", "4").start().await).await;
}

async fn share_a_counter(node: &crate::support::Node) {
    const CLIENTS: u64 = 32;
    const ROUNDS: u64 = 8;
    let (counter, last_token) = (AtomicU64::new(0), AtomicU64::new(0));

    join_all((0..CLIENTS).map(|_| async {
        for _ in 0..ROUNDS {
            let token = node.acquire("counter", "wait=1m").await.token();
            assert!(last_token.swap(token, SeqCst) < token);
            // The pause lets any second holder in between the read and the write.
            let read = counter.load(SeqCst);
            sleep(ms(1)).await;
            counter.store(read + 1, SeqCst);
            node.release("counter", &format!("token={token}"))
                .await
                .ok();
        }
    }))
    .await;

    assert_eq!(counter.into_inner(), CLIENTS * ROUNDS);
    assert!(!node.is_held("counter").await);
}
