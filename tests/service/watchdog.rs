//! How long a lease lasts: the watchdog, `lease`, `grace` and `max_hold`.

use futures_util::future::join_all;
use jiff::Timestamp;

use crate::support::{
    Fields, Store, between, eventually, length, ms, on_every_store, throughout, until_past,
};

on_every_store!(
    the_watchdog_keeps_a_silent_holders_lease,
    the_watchdog_keeps_many_leases,
    the_watchdog_never_touches_a_fixed_lease,
    a_lease_ends_on_time_and_not_at_the_next_tick,
    renewing_keeps_a_lease_beyond_its_grace,
    max_hold_ends_a_lease_whatever_its_holder_does,
    the_time_to_live_never_reaches_past_the_end,
    the_watchdog_leaves_the_next_lease_alone,
);

async fn the_watchdog_keeps_a_silent_holders_lease(store: &Store) {
    let node = store.node().watchdog_timeout("1200ms").start().await;
    let grant = node.acquire("a", "owner=ann").await.ok();
    until_past(grant.time("acquired_at")).await;

    throughout(ms(3000), "the lease lives on", async || {
        let holder = node.holder("a").await;
        assert!(holder.number("ttl_ms") <= 1200, "{holder}");
        // The watchdog's own renewals are no sign of life.
        assert_eq!(holder["ends_at"], grant["ends_at"]);
        assert_eq!(holder["last_seen_at"], grant["acquired_at"]);
        holder["token"] == grant["token"]
    })
    .await;
}

async fn the_watchdog_keeps_many_leases(store: &Store) {
    const LEASES: usize = 300;
    let node = store.node().watchdog_timeout("2s").start().await;
    let names: Vec<_> = (0..LEASES).map(|number| format!("job/{number}")).collect();
    for chunk in names.chunks(30) {
        for reply in join_all(
            chunk
                .iter()
                .map(|name| node.acquire(name, "").into_future()),
        )
        .await
        {
            reply.ok();
        }
    }

    eventually("the last lease is older than W", async || {
        node.holder(&names[LEASES - 1]).await.number("held_ms") > 2500
    })
    .await;
    assert_eq!(
        node.get("/locks?limit=1000").await.ok().list("locks").len(),
        LEASES
    );
}

async fn the_watchdog_never_touches_a_fixed_lease(store: &Store) {
    let node = store.node().watchdog_timeout("600ms").start().await;
    let short = node.acquire("short", "lease=500ms").await.ok();
    let long = node.acquire("long", "lease=1500ms").await.ok();

    node.take_over_at("short", short.time("ends_at")).await;
    node.take_over_at("long", long.time("ends_at")).await;
    node.check("long", long.number("token"))
        .await
        .problem(409, "stale_token");
}

/// Ticks come every 600 ms, and each of these leases ends 100 ms after one.
async fn a_lease_ends_on_time_and_not_at_the_next_tick(store: &Store) {
    let node = store.node().watchdog_timeout("1800ms").start().await;
    let terms = [
        "grace=700ms",
        "grace=2500ms",
        "max_hold=700ms",
        "max_hold=2500ms",
    ];
    join_all(terms.map(async |terms| {
        let grant = node.acquire(terms, terms).await.ok();
        node.take_over_at(terms, grant.time("ends_at")).await;
    }))
    .await;
}

async fn renewing_keeps_a_lease_beyond_its_grace(store: &Store) {
    let node = store.node().watchdog_timeout("1200ms").start().await;
    node.acquire("a", "owner=ann&grace=1500ms").await.ok();

    throughout(ms(1700), "renewals succeed", async || {
        node.renew("a", "owner=ann").await.status == 200
    })
    .await;
    let holder = node.holder("a").await;
    assert_eq!(
        between(holder.time("last_seen_at"), holder.time("ends_at")),
        1500
    );
    node.take_over_at("a", holder.time("ends_at")).await;
}

async fn max_hold_ends_a_lease_whatever_its_holder_does(store: &Store) {
    let node = store.node().watchdog_timeout("1200ms").start().await;
    let grant = node.acquire("a", "owner=ann&max_hold=1500ms").await.ok();
    assert_eq!(length(&grant), 1500);

    let renewing = eventually("a renewal is refused", async || {
        let reply = node.renew("a", "owner=ann").await;
        if reply.status == 200 {
            assert_eq!(reply.ok()["ends_at"], grant["ends_at"]);
        } else {
            reply.problem(409, "not_holder");
        }
        reply.status != 200
    });
    tokio::join!(renewing, node.take_over_at("a", grant.time("ends_at")));
}

async fn the_time_to_live_never_reaches_past_the_end(store: &Store) {
    let node = store.node().watchdog_timeout("1200ms").start().await;
    join_all(
        ["lease=1500ms", "grace=1500ms", "max_hold=1500ms"].map(async |terms| {
            let end = node.acquire(terms, terms).await.ok().time("ends_at");
            eventually("the lease ends", async || {
                let left_ms = between(Timestamp::now(), end);
                let lock = node.inspect(terms).await;
                for holder in lock.list("holders") {
                    assert!(
                        holder.number("ttl_ms").cast_signed() <= left_ms,
                        "{left_ms} ms left: {holder}"
                    );
                }
                lock["held"] == false
            })
            .await;
            assert!(between(end, Timestamp::now()) >= 0, "{terms} ended early");
        }),
    )
    .await;
}

async fn the_watchdog_leaves_the_next_lease_alone(store: &Store) {
    let node = store.node().watchdog_timeout("1200ms").start().await;
    node.acquire("a", "owner=ann").await.ok();
    node.release("a", "owner=ann").await.ok();

    let fixed = node.acquire("a", "owner=ann&lease=900ms").await.ok();
    node.take_over_at("a", fixed.time("ends_at")).await;
}
