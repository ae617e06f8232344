//! Callers that hang up while their acquire is under way.
//!
//! A grant that is not undone lasts for the default grace of an hour, so it cannot just run out.

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Proxied;
use crate::support::{
    Api, Node, RawRequest, Redis, Signal, Store, eventually, ms, on_every_store, throughout,
};

on_every_store!(
    a_waiter_that_hangs_up_as_the_holder_releases_keeps_nothing,
    a_storm_of_hang_ups_does_not_harm_the_next_holder,
);

async fn begin_acquire(api: &Api, query: &str) -> RawRequest {
    RawRequest::send(api.address(), "POST", &format!("/locks/job?{query}"), &[]).await
}

/// Asks Redis itself, because the node's answers are held up.
async fn until_granted_in(redis: &Redis, owner: &str) {
    eventually("Redis has made the grant", async || {
        let events: Vec<Vec<u8>> = redis.run(&["LRANGE", "leasehold:history:lock:", "0", "-1"]);
        String::from_utf8_lossy(&events.concat()).contains(owner)
    })
    .await;
}

async fn start_with_patient_store() -> Proxied {
    Proxied::start(Node::builder().env("LEASEHOLD_STORE_TIMEOUT", "5s")).await
}

/// redisson#2714.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_grant_whose_caller_hung_up_is_undone() {
    let Proxied { node, proxy, redis } = start_with_patient_store().await;
    proxy.delay_replies(ms(1000));
    let request = begin_acquire(&node, "owner=quitter").await;
    until_granted_in(&redis, "quitter").await;

    request.hang_up();
    proxy.heal();

    eventually("the grant is undone", async || !redis.has_lock("job")).await;
    node.assert_idle().await;
}

/// redisson#2714, from a wait.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_hand_over_to_a_waiter_that_hung_up_is_undone() {
    let Proxied { node, proxy, redis } = start_with_patient_store().await;
    node.acquire("job", "owner=ann").await.ok();
    let request = begin_acquire(&node, "owner=quitter&wait=1m").await;
    node.until_waiting("job", 1).await;
    let next = node.acquire("job", "owner=bob&wait=15s").spawn();
    node.until_waiting("job", 2).await;
    proxy.delay_replies(ms(700));
    let release = node.release("job", "owner=ann").spawn();
    until_granted_in(&redis, "quitter").await;

    request.hang_up();
    proxy.heal();

    release.await.unwrap().ok();
    let bob = next.await.unwrap().token();
    assert_eq!(node.sole_lease("job").await, (bob, 1));
}

/// redisson#2714. The node is frozen meanwhile, so that it learns of both at the same moment.
async fn a_waiter_that_hangs_up_as_the_holder_releases_keeps_nothing(store: &Store) {
    // Two workers would each learn of one, in any order.
    let mut node = store.node().env("LEASEHOLD_WORKERS", "1").start().await;
    for _ in 0..20 {
        node.acquire("job", "owner=ann").await.ok();
        let request = begin_acquire(&node, "owner=quitter&wait=1m").await;
        node.until_waiting("job", 1).await;

        node.signal(Signal::SIGSTOP);
        request.hang_up();
        let mut release =
            RawRequest::send(node.address(), "DELETE", "/locks/job?owner=ann", &[]).await;
        node.signal(Signal::SIGCONT);

        release.reply().await.ok();
        node.until_waiting("job", 0).await;
        node.until_free("job").await;
    }
    node.assert_idle().await;
}

/// redisson#7272.
async fn a_storm_of_hang_ups_does_not_harm_the_next_holder(store: &Store) {
    let w = ms(1000);
    let node = store.node().watchdog_timeout("1s").start().await;
    join_all((0..8).map(|client| acquire_and_quit_at_random(&node, client))).await;

    let bob = node.acquire("job", "owner=bob&wait=10s").await.token();
    node.keeps(&[("job", bob)], 5 * w).await;
    assert_eq!(
        node.release("job", "owner=bob").await.ok()["released"],
        true
    );

    node.assert_idle().await;
    store.assert_no_lock_keys();
    let renewals = async || node.metrics().await.sum("leasehold_renewals_total");
    let so_far = renewals().await;
    // One renewal may have been under way at the release.
    throughout(w, "nothing is renewed", async || {
        renewals().await <= so_far + 1.0
    })
    .await;
}

async fn acquire_and_quit_at_random(api: &Api, client: u64) {
    let mut random = fastrand::Rng::with_seed(client);
    for _ in 0..250 {
        if random.bool() {
            let owner = format!("owner=stayer-{client}");
            let query = format!("{owner}&wait=15s");
            let token = api.acquire("job", &query).await.token();
            let release = api.release("job", &owner).await;
            assert_eq!(release.token(), token);
            assert_eq!(release.ok()["released"], true);
        } else {
            // No server can undo a grant that it has sent already. So the quitter releases in case
            // there was one, and a short grace covers a grant that crosses that release.
            let owner = format!("owner=quitter-{client}");
            let request = begin_acquire(api, &format!("{owner}&wait=15s&grace=300ms")).await;
            sleep(ms(random.u64(0..4))).await;
            request.hang_up();
            let release = api.release("job", &owner).await;
            if release.status != 200 {
                release.problem(409, "not_holder");
            }
        }
    }
}
