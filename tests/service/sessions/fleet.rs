//! Sessions across nodes and shards.

use std::time::Duration;

use leasehold::Client;

use super::losses;
use crate::support::{
    Cluster, Fields, Node, Proxy, Redis, Signal, Store, eventually, in_parallel, ms,
    on_shared_stores, owners, until_past, within_patience,
};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_node_keeps_a_sessions_leases_on_every_shard() {
    let cluster = Cluster::start().await;
    let node = || Node::builder().store(&cluster.url()).start();
    let (mut first, second) = tokio::join!(node(), node());
    let session = first.session("ttl=4s").await;
    let under = &format!("session={session}");
    let tokens = in_parallel(0..100, async |n| {
        first.acquire(&format!("job/{n}"), under).await.token()
    })
    .await;
    first.kill();
    second.release("job/7", "force=true").await.ok();
    for _ in 0..6 {
        assert_eq!(
            losses(&second.heartbeat(&session, "").await.ok()),
            [("job/7", tokens[7], "broken")]
        );
        second.keeps(&[("job/0", tokens[0])], ms(800)).await;
    }
    assert_eq!(second.get("/locks").await.ok().list("locks").len(), 99);
    assert_eq!(
        second.get("/sessions").await.ok()["sessions"][0]["leases"],
        99
    );
    second.until_free("job/0").await;
    second.assert_idle().await;
}

async fn a_rolling_restart_keeps_every_lease_and_the_order_of_every_queue(store: &Store) {
    const OWNERS: [&str; 6] = ["1", "2", "3", "4", "5", "6"];
    let node = || store.node().watchdog_timeout("6s").start();
    let mut nodes: [Node; 3] = tokio::join!(node(), node(), node()).into();
    let client = |first: usize| {
        let urls = (0..3).map(|n| nodes[(first + n) % 3].url());
        Client::new(&Vec::from_iter(urls).join(",")).unwrap()
    };
    let (mut guards, mut waiters) = (Vec::new(), Vec::new());
    for name in ["a", "b"] {
        guards.push(client(guards.len()).lock(name).acquire().await.unwrap());
        for (place, owner) in OWNERS.into_iter().enumerate() {
            let request = client(place)
                .lock(name)
                .owner(owner)
                .wait(Duration::from_secs(600));
            waiters.push(tokio::spawn(async {
                request.acquire().await?.release().await
            }));
            nodes[0].until_waiting(name, place + 1).await;
        }
    }

    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        for node in &mut nodes {
            node.signal(signal);
            node.exited().await;
            node.restart().await;
            node.keeps(
                &[("a", guards[0].token()), ("b", guards[1].token())],
                ms(1_000),
            )
            .await;
        }
    }
    for guard in guards {
        assert_eq!(
            owners(nodes[0].inspect(guard.name()).await.list("waiters")),
            OWNERS
        );
        guard.release().await.unwrap();
    }
    for waiter in waiters {
        within_patience("its turn", waiter).await.unwrap().unwrap();
    }
    for name in ["a", "b"] {
        let history = nodes[0].get(&format!("/history?name={name}")).await.ok();
        let grants = history
            .list("events")
            .iter()
            .filter(|event| event["event"] == "acquired");
        assert_eq!(
            Vec::from_iter(grants.rev().skip(1).map(|event| event.text("owner"))),
            OWNERS
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_heartbeat_keeps_its_leases_though_its_caller_hangs_up() {
    let redis = Redis::start().await;
    let proxy = Proxy::start(redis.address()).await;
    let start = |url: String| Node::builder().store(&url).start();
    let (slow, node) = tokio::join!(start(proxy.redis_url()), start(redis.url()));
    let session = slow.session("ttl=1m").await;
    slow.acquire("a", &format!("session={session}")).await.ok();
    // Its watchdog connects now. Through the delay, that would take longer than a call may.
    slow.heartbeat(&session, "").await.ok();
    let end = node.holder("a").await.time("ends_at");
    until_past(end - ms(60_000) + ms(51)).await;
    let seen = async || node.get(&format!("/sessions/{session}")).await.ok()["last_seen_at"].take();
    let before = seen().await;

    proxy.delay_replies(ms(500));
    let heartbeat = slow.heartbeat(&session, "").spawn();
    eventually("it has arrived", async || seen().await != before).await;
    heartbeat.abort();
    eventually("the lease is extended", async || {
        node.holder("a").await.time("ends_at") > end
    })
    .await;
}

on_shared_stores!(a_rolling_restart_keeps_every_lease_and_the_order_of_every_queue,);
