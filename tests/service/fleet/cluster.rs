//! Nodes on a Redis Cluster of three shards.

use crate::support::{
    Api, Cluster, Fields, Node, Redis, Setup, Signal, encode, eventually, in_parallel, ms,
    throughout,
};

type Held = (String, u64);

/// Some of the names have a tag, and some share one.
async fn hold(node: &Api, count: usize) -> Vec<Held> {
    let names = (0..count).map(|n| match n % 3 {
        0 => format!("job/{n}"),
        1 => format!("job/{{{n}}}"),
        _ => format!("job/{{tag}}{n}"),
    });
    in_parallel(names, async |name| {
        let token = node.acquire(&encode(&name), "owner=a").await.token();
        (name, token)
    })
    .await
}

async fn all_current(node: &Api, held: &[Held]) -> bool {
    let check = async |(name, token): &Held| node.check(&encode(name), *token).await.status == 200;
    in_parallel(held, check)
        .await
        .into_iter()
        .all(|current| current)
}

async fn release_all(node: &Api, held: &[Held]) {
    let release = async |(name, token): &Held| {
        node.release(&encode(name), &format!("token={token}"))
            .await
            .ok()
    };
    in_parallel(held, release).await;
}

fn lock_keys(server: &Redis) -> Vec<String> {
    server.run(&["KEYS", "lock:*"])
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redisson_6867_locks_on_every_shard_are_renewed_and_released() {
    let cluster = Cluster::start().await;
    // One seed is enough.
    let url = format!("redis+cluster://{}", cluster.servers[1].address());
    let node = Node::builder()
        .store(&url)
        .watchdog_timeout("2s")
        .start()
        .await;
    node.logged("set --min-replicas").await;
    let held = hold(&node, 200).await;
    for server in &cluster.servers {
        assert!(lock_keys(server).len() > 30, "{:?}", lock_keys(server));
    }
    let listed = async || node.get("/locks?limit=1000").await.ok().list("locks").len();
    throughout(ms(6000), "all are held", async || listed().await == 200).await;
    assert!(all_current(&node, &held).await);

    release_all(&node, &held).await;
    node.assert_idle().await;
    assert!(
        cluster
            .servers
            .iter()
            .all(|server| lock_keys(server).is_empty())
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn lists_events_and_waiters_span_shards_and_nodes() {
    let cluster = Cluster::start().await;
    let node = || Node::builder().store(&cluster.url()).start();
    let (first, second) = (node().await, node().await);
    let mut events = second.get("/events?prefix=job/").stream().await;
    let held = hold(&first, 30).await;
    let mut names: Vec<_> = held.iter().map(|(name, _)| name.clone()).collect();
    names.sort();

    let mut seen = Vec::new();
    for _ in &held {
        seen.push(events.expect("acquired").await.text("name").to_owned());
    }
    seen.sort();
    assert_eq!(seen, names);
    let (mut listed, mut path) = (Vec::new(), Some("/locks?limit=7".to_owned()));
    while let Some(next) = path {
        let page = second.get(&next).await.ok();
        listed.extend(
            page.list("locks")
                .iter()
                .map(|lock| lock.text("name").to_owned()),
        );
        path = page["next"]
            .as_str()
            .map(|next| format!("/locks?limit=7&cursor={}", encode(next)));
    }
    assert_eq!(listed, names);
    assert_eq!(
        second
            .get("/history?prefix=job/")
            .await
            .ok()
            .list("events")
            .len(),
        30
    );

    let waiter = second.acquire("job/0", "wait=1m").spawn();
    first.until_waiting("job/0", 1).await;
    first.release("job/0", "owner=a").await.ok();
    assert!(waiter.await.unwrap().token() > held[0].1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_resharding_loses_no_lock_and_admits_no_second_holder() {
    let cluster = std::sync::Arc::new(Cluster::start().await);
    // On a busy machine one slot's move takes over a second, and calls must wait that out.
    let node = Node::builder()
        .store(&cluster.url())
        .env("LEASEHOLD_STORE_TIMEOUT", "10s")
        .watchdog_timeout("6s")
        .start()
        .await;
    let held = hold(&node, 90).await;

    let keys: Vec<String> = cluster.servers[0].run(&["KEYS", "leasehold:meta:*"]);
    let mover = cluster.clone();
    let resharding = tokio::task::spawn_blocking(move || {
        let slot = |key: &String| mover.servers[0].run(&["CLUSTER", "KEYSLOT", key]);
        keys.iter()
            .map(|key| mover.move_slot(slot(key), 0, 2))
            .sum::<usize>()
    });
    while !resharding.is_finished() {
        let rival = async |(name, _): &Held| {
            node.acquire(&encode(name), "owner=b")
                .await
                .problem(409, "busy")
        };
        in_parallel(&held, rival).await;
    }
    assert!(resharding.await.unwrap() > 30);

    assert!(lock_keys(&cluster.servers[0]).is_empty());
    throughout(ms(6500), "all are held", async || {
        all_current(&node, &held).await
    })
    .await;
    release_all(&node, &held).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sick_shard_starves_no_other() {
    let mut cluster = Cluster::start().await;
    let node = Node::builder()
        .store(&cluster.url())
        .watchdog_timeout("2s")
        .start()
        .await;
    let held = hold(&node, 90).await;
    let sick_keys = lock_keys(&cluster.servers[0]);
    let (sick, well): (Vec<_>, Vec<_>) = held.into_iter().partition(|(name, _)| {
        sick_keys
            .iter()
            .any(|key| key.split_once('}').unwrap().1 == name)
    });

    cluster.servers[0].signal(Signal::SIGSTOP);
    throughout(ms(4000), "the others are held", async || {
        all_current(&node, &well).await
    })
    .await;
    node.renew(&encode(&sick[0].0), "owner=a")
        .await
        .problem(503, "store_unavailable");
    node.get("/readyz").await.ok();
    assert_eq!(node.metrics().await.sum("leasehold_store_up"), 0.0);

    cluster.servers[0].signal(Signal::SIGCONT);
    node.until_metric("leasehold_store_up", 1.0).await;
    node.renew(&encode(&sick[0].0), "owner=a")
        .await
        .problem(409, "not_holder");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn locks_outlive_the_primary_that_was_the_only_seed() {
    let mut cluster = Cluster::start_with(&Setup::default(), true).await;
    let url = format!("redis+cluster://{}", cluster.servers[0].address());
    let node = Node::builder()
        .store(&url)
        .flag("--min-replicas", "1")
        .start()
        .await;
    let held = hold(&node, 60).await;

    cluster.servers[0].kill();
    eventually("the replica takes over", async || {
        node.get("/locks").await.status == 200
    })
    .await;
    for (name, token) in &held {
        assert_eq!(node.sole_lease(&encode(name)).await, (*token, 1));
    }
    // The new primary can confirm nothing until the old one is back as its replica.
    let key = lock_keys(&cluster.servers[3]).pop().unwrap();
    let name = encode(key.split_once('}').unwrap().1);
    node.renew(&name, "owner=a")
        .await
        .problem(503, "store_unavailable");
    cluster.servers[0].restart().await;
    eventually("renewals count again", async || {
        node.renew(&name, "owner=a").await.status == 200
    })
    .await;
    eventually("token checks pass again", async || {
        all_current(&node, &held).await
    })
    .await;
    release_all(&node, &held).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_wrong_kind_of_url_is_explained() {
    let (cluster, single) = (Cluster::start().await, Redis::start().await);
    for (url, hint) in [
        (cluster.servers[0].url(), "redis+cluster://"),
        (
            format!("redis+cluster://{}", single.address()),
            "cluster support disabled",
        ),
    ] {
        let mut node = Node::builder().store(&url).spawn();
        node.listening().await;
        let problem = node
            .acquire("job", "")
            .await
            .problem(503, "store_unavailable");
        assert!(problem.text("detail").contains(hint), "{problem}");
    }
}
