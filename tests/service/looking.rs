//! Inspecting a lock, checking a token and listing locks.

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{
    Api, Fields, Store, encode, eventually, ms, on_every_store, owners, until_past,
};

on_every_store!(
    a_free_lock_is_shown_as_free,
    a_held_lock_shows_its_holder_and_waiters,
    only_a_current_token_passes_the_check,
    the_list_has_the_locks_held_now,
    a_prefix_is_taken_literally,
    the_list_is_filtered_by_age,
    pages_have_every_lock_once,
    paging_survives_releases_between_pages,
);

fn names(page: &Value) -> Vec<String> {
    page.list("locks")
        .iter()
        .map(|lock| lock.text("name").to_owned())
        .collect()
}

/// The names on all pages, sorted. `each_page` runs between one page and the next.
async fn list_with(api: &Api, query: &str, mut each_page: impl AsyncFnMut(&Value)) -> Vec<String> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    for _ in 0..100 {
        let page = api.get(&format!("/locks?{query}{cursor}")).await.ok();
        all.extend(names(&page));
        each_page(&page).await;
        if page.get("next").is_none() {
            all.sort();
            return all;
        }
        cursor = format!("&cursor={}", encode(page.text("next")));
    }
    panic!("the pages do not end");
}

async fn list(api: &Api, query: &str) -> Vec<String> {
    list_with(api, query, async |_| {}).await
}

async fn a_free_lock_is_shown_as_free(store: &Store) {
    let node = store.node().start().await;
    let free = json!({"name": "a", "held": false, "holders": [], "waiters": [], "waiting": 0});
    assert_eq!(node.inspect("a").await, free);

    node.acquire("a", "owner=ann").await.ok();
    node.release("a", "owner=ann").await.ok();
    assert_eq!(node.inspect("a").await, free);
}

async fn a_held_lock_shows_its_holder_and_waiters(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann&note=deploying").await.ok();
    let _bob = node.acquire("a", "owner=bob&wait=1m&note=hotfix").spawn();
    node.until_waiting("a", 1).await;
    let seen = node.inspect("a").await;
    let bob_came = grant.time("acquired_at") + ms(seen["holders"][0].number("held_ms"))
        - ms(seen["waiters"][0].number("waited_ms"));
    until_past(bob_came.max(grant.time("acquired_at")) + ms(100)).await;
    let _cat = node.acquire("a", "owner=cat&wait=1m").spawn();
    node.until_waiting("a", 2).await;

    let lock = node.inspect("a").await;
    assert_eq!(lock["held"], true);
    let holder = &lock["holders"][0];
    for field in [
        "owner",
        "token",
        "count",
        "mode",
        "renewal",
        "grace_ms",
        "acquired_at",
        "ends_at",
    ] {
        assert_eq!(holder[field], grant[field], "{field}");
    }
    assert!((1..=29_900).contains(&holder.number("ttl_ms")), "{holder}");
    assert!(
        (100..30_000).contains(&holder.number("held_ms")),
        "{holder}"
    );
    assert_eq!(holder["last_seen_at"], grant["acquired_at"]);
    assert_eq!(holder["note"], "deploying");
    assert!(holder.text("client").starts_with("127.0.0.1"), "{holder}");
    assert_eq!(holder.get("key"), None);

    let waiters = lock.list("waiters");
    assert_eq!(owners(waiters), ["bob", "cat"]);
    assert_eq!(lock["waiting"], 2);
    assert_eq!(waiters[0]["mode"], "exclusive");
    assert_eq!(waiters[0]["note"], "hotfix");
    assert_eq!(waiters[1].get("note"), None);
    assert!(
        waiters[0].number("waited_ms") >= waiters[1].number("waited_ms") + 100,
        "{lock}"
    );
}

async fn only_a_current_token_passes_the_check(store: &Store) {
    let node = store.node().start().await;
    let grant = node.acquire("a", "owner=ann").await.ok();
    let token = grant.number("token");
    sleep(ms(20)).await;

    let lock = node.check("a", token).await.ok();
    assert_eq!(owners(lock.list("holders")), ["ann"]);
    assert_eq!(
        node.holder("a").await["ends_at"],
        grant["ends_at"],
        "a check is no sign of life"
    );
    for (name, wrong) in [("a", token - 1), ("a", token + 1), ("b", token)] {
        node.check(name, wrong).await.problem(409, "stale_token");
    }

    node.release("a", "owner=ann").await.ok();
    node.check("a", token).await.problem(409, "stale_token");
    let next = node.acquire("a", "owner=ann").await.token();
    node.check("a", token).await.problem(409, "stale_token");
    node.check("a", next).await.ok();
}

async fn the_list_has_the_locks_held_now(store: &Store) {
    let node = store.node().start().await;
    assert_eq!(
        node.get("/locks").await.ok(),
        json!({"locks": [], "total": 0})
    );

    for name in ["watched", "released", "broken"] {
        node.acquire(name, "owner=ann&note=why").await.ok();
    }
    node.acquire("fixed", "lease=1h").await.ok();
    let brief = node.acquire("expired", "lease=100ms").await.ok();
    node.release("released", "owner=ann").await.ok();
    node.release("broken", "force=true").await.ok();
    let _bob = node.acquire("watched", "owner=bob&wait=1m").spawn();
    node.until_waiting("watched", 1).await;
    until_past(brief.time("ends_at") + ms(1)).await;

    assert_eq!(list(&node, "").await, ["fixed", "watched"]);
    let lock = &node.get("/locks?prefix=watched").await.ok()["locks"][0];
    assert_eq!(lock["held"], true);
    assert_eq!(lock["holders"][0]["note"], "why");
    assert_eq!(owners(lock.list("waiters")), ["bob"]);
}

async fn a_prefix_is_taken_literally(store: &Store) {
    let node = store.node().start().await;
    for name in [
        "de",
        "deploy",
        "deploy/eu",
        "deploy/订单",
        "deploy0",
        "Deploy/us",
        "d*",
        "x/deploy/y",
    ] {
        node.acquire(name, "").await.ok();
    }

    assert_eq!(
        list(&node, "prefix=deploy/").await,
        ["deploy/eu", "deploy/订单"]
    );
    assert_eq!(list(&node, "prefix=deploy/订").await, ["deploy/订单"]);
    assert_eq!(list(&node, "prefix=d*").await, ["d*"]);
    assert_eq!(list(&node, "prefix=deploy").await.len(), 4);
    assert_eq!(list(&node, "prefix=").await.len(), 8);
    assert_eq!(list(&node, "prefix=d.").await.len(), 0);
}

async fn the_list_is_filtered_by_age(store: &Store) {
    let node = store.node().start().await;
    node.acquire("old", "").await.ok();
    assert_eq!(list(&node, "held_for=1h").await.len(), 0);
    eventually("the lock is old enough", async || {
        list(&node, "held_for=1s").await == ["old"]
    })
    .await;

    node.acquire("new", "").await.ok();
    assert_eq!(list(&node, "held_for=1s&limit=1").await, ["old"]);
    assert_eq!(list(&node, "held_for=0").await, ["new", "old"]);
}

async fn hold_many(api: &Api) -> Vec<String> {
    let held: Vec<_> = (10..33).map(|number| format!("job/{number} & é")).collect();
    for name in held.iter().map(String::as_str).chain(["before", "later"]) {
        api.acquire(name, "owner=ann").await.ok();
    }
    held
}

async fn pages_have_every_lock_once(store: &Store) {
    let node = store.node().start().await;
    let held = hold_many(&node).await;

    for limit in [1, 5, 23, 24] {
        let within_limit = async |page: &Value| assert!(names(page).len() <= limit, "{page}");
        assert_eq!(
            list_with(&node, &format!("prefix=job/&limit={limit}"), within_limit).await,
            held
        );
    }
}

async fn paging_survives_releases_between_pages(store: &Store) {
    let node = store.node().start().await;
    let held = hold_many(&node).await;

    let release_all = async |page: &Value| {
        for name in names(page) {
            node.release(&name, "owner=ann").await.ok();
        }
    };
    assert_eq!(
        list_with(&node, "prefix=job/&limit=5", release_all).await,
        held
    );
}
