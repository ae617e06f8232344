//! `DELETE /locks/{name}`, by the holder and by force.

use serde_json::json;
use tokio::time::sleep;

use crate::support::{Fields, Store, ms, on_every_store, owners, until_past};

on_every_store!(
    the_holder_releases_by_owner_token_or_both,
    nobody_else_releases,
    an_old_token_does_not_release_its_owners_new_lease,
    releasing_an_expired_lease_is_no_success,
    a_partial_release_leaves_the_time_to_live_alone,
    force_breaks_the_lock_whatever_its_count,
    force_on_a_free_lock_says_so,
    force_with_a_token_breaks_only_that_lease,
);

async fn the_holder_releases_by_owner_token_or_both(store: &Store) {
    let node = store.node().start().await;
    for form in [
        "owner=ann",
        "token=TOKEN",
        "owner=ann&token=TOKEN",
        "owner=ann&force=false",
    ] {
        let token = node.acquire("a", "owner=ann").await.token();
        let query = form.replace("TOKEN", &token.to_string());

        assert_eq!(
            node.release("a", &query).await.ok(),
            json!({"name": "a", "owner": "ann", "token": token, "count": 0, "released": true})
        );
        assert!(!node.is_held("a").await);
        node.release("a", &query).await.problem(409, "not_holder");
    }
}

async fn nobody_else_releases(store: &Store) {
    let node = store.node().start().await;
    let token = node.acquire("a", "owner=ann").await.token();
    let other = node.acquire("b", "owner=bob").await.token();

    for caller in [
        "owner=bob",
        &format!("token={}", token + 1),
        &format!("owner=ann&token={other}"),
        &format!("owner=bob&token={token}"),
    ] {
        node.release("a", caller).await.problem(409, "not_holder");
    }
    assert_eq!(node.holder("a").await["token"], token);
}

async fn an_old_token_does_not_release_its_owners_new_lease(store: &Store) {
    let node = store.node().start().await;
    let old = format!(
        "owner=ann&token={}",
        node.acquire("a", "owner=ann").await.token()
    );
    node.release("a", &old).await.ok();
    let new = node.acquire("a", "owner=ann").await.token();

    node.release("a", &old).await.problem(409, "not_holder");
    assert_eq!(node.holder("a").await["token"], new);
}

async fn releasing_an_expired_lease_is_no_success(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann&lease=100ms").await.ok();
    until_past(grant.time("ends_at") + ms(1)).await;

    node.release("a", "owner=ann")
        .await
        .problem(409, "not_holder");
}

async fn a_partial_release_leaves_the_time_to_live_alone(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann&lease=1s").await.ok();
    let again = node.acquire("a", "owner=ann&lease=1500ms").await.ok();
    sleep(ms(400)).await;

    assert_eq!(
        node.release("a", "owner=ann").await.ok(),
        json!({"name": "a", "owner": "ann", "token": again["token"], "count": 1, "released": false})
    );
    node.take_over_at("a", again.time("ends_at")).await;
}

async fn force_breaks_the_lock_whatever_its_count(store: &Store) {
    let node = store.node().start().await;
    node.acquire("a", "owner=ann").await.ok();
    let token = node.acquire("a", "owner=ann").await.token();
    let bob = node.acquire("a", "owner=bob&wait=1m").spawn();
    node.until_waiting("a", 1).await;

    let broken = node
        .release("a", "force=true&reason=runner+is+gone")
        .await
        .ok();
    assert_eq!(broken["name"], "a");
    assert_eq!(broken["released"], true);
    assert_eq!(owners(broken.list("holders")), ["ann"]);
    assert_eq!(broken["holders"][0]["token"], token);

    assert!(bob.await.unwrap().token() > token);
    node.release("a", "owner=ann")
        .await
        .problem(409, "not_holder");
    node.logged("runner is gone").await;
}

async fn force_on_a_free_lock_says_so(store: &Store) {
    let node = store.node().start().await;
    assert_eq!(
        node.release("a", "force=true").await.ok(),
        json!({"name": "a", "released": false, "holders": []})
    );
}

async fn force_with_a_token_breaks_only_that_lease(store: &Store) {
    let node = store.node().start().await;
    let break_ann = format!(
        "force=true&token={}",
        node.acquire("a", "owner=ann").await.token()
    );

    assert_eq!(node.release("a", &break_ann).await.ok()["released"], true);
    node.release("a", &break_ann)
        .await
        .problem(409, "stale_token");
    node.acquire("a", "owner=bob").await.ok();
    node.release("a", &break_ann)
        .await
        .problem(409, "stale_token");
    assert_eq!(node.holder("a").await["owner"], "bob");
}
