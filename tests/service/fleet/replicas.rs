//! `--min-replicas`: a grant or renewal counts only once replicas have it.

use crate::support::{
    Fields, Member, Node, NodeBuilder, Port, Setup, Signal, eventually, ms, throughout,
};

const ERRORS: &str = r#"leasehold_renewals_total{outcome="error"}"#;

async fn primary_and_replicas() -> (Member, [Member; 2]) {
    let setup = Setup::default();
    let primary = Member::start(&setup, None).await;
    let replica = || Member::start(&setup, Some(&primary));
    let replicas = [replica().await, replica().await];
    primary.until_replicated(2).await;
    (primary, replicas)
}

fn node(primary: &Member, min_replicas: &str) -> NodeBuilder {
    let node = Node::builder().store(&primary.url());
    node.flag("--min-replicas", min_replicas)
        .watchdog_timeout("1500ms")
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redisson_5256_one_replica_of_two_is_not_enough() {
    let (primary, mut replicas) = primary_and_replicas().await;
    let (strict, lenient) = (
        node(&primary, "2").start().await,
        node(&primary, "1").start().await,
    );
    strict.acquire("before", "").await.ok();
    assert!(replicas.iter().all(|replica| replica.has_lock("before")));

    replicas[0].signal(Signal::SIGSTOP);
    let problem = strict
        .acquire("job", "owner=a")
        .await
        .problem(503, "store_unavailable");
    assert!(problem.text("detail").contains("min_replicas"), "{problem}");
    lenient.acquire("job", "owner=b&wait=5s").await.ok();
    assert!(replicas[1].has_lock("job"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redisson_4822_unconfirmed_tries_leave_no_count_and_no_renewal() {
    let (primary, mut replicas) = primary_and_replicas().await;
    let node = node(&primary, "2").start().await;
    let token = node.acquire("held", "owner=a&lease=1m").await.token();

    replicas[0].signal(Signal::SIGSTOP);
    for _ in 0..5 {
        let (first, reentry) = tokio::join!(
            node.acquire("job", "owner=a"),
            node.acquire("held", "owner=a&lease=1m")
        );
        first.problem(503, "store_unavailable");
        reentry.problem(503, "store_unavailable");
    }
    replicas[0].signal(Signal::SIGCONT);

    node.until_free("job").await;
    assert_eq!(node.sole_lease("held").await, (token, 1));
    assert_eq!(node.acquire("job", "owner=a").await.ok().number("count"), 1);
    for name in ["job", "held"] {
        assert_eq!(node.release(name, "owner=a").await.ok()["released"], true);
    }
    node.assert_idle().await;
    throughout(ms(1000), "no key comes back", async || {
        !primary.has_lock("job")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_unconfirmed_renewal_promises_nothing() {
    let (primary, mut replicas) = primary_and_replicas().await;
    let node = node(&primary, "2").start().await;
    node.acquire("plain", "owner=a&lease=1m").await.ok();
    let mut stream = node.acquire("job", "hold=true").stream().await;
    stream.expect("acquired").await;
    stream.expect("renewed").await;

    replicas[1].signal(Signal::SIGSTOP);
    node.renew("plain", "owner=a")
        .await
        .problem(503, "store_unavailable");
    assert_eq!(
        stream.ends_with("lost").await.text("reason"),
        "store_unavailable"
    );
    assert!(node.metrics().await.sum(ERRORS) > 0.0);
    node.logged("calls that need replicas fail").await;
    // Looking needs no replica. A release is made, but a failover could still undo it.
    assert!(node.is_held("plain").await);
    node.release("plain", "owner=a")
        .await
        .problem(503, "store_unavailable");
    assert!(!node.is_held("plain").await);
}

/// A primary that no replica follows may have been replaced, and the lease live on elsewhere.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_primary_without_replicas_neither_confirms_nor_denies_a_lease() {
    let (primary, mut replicas) = primary_and_replicas().await;
    let node = node(&primary, "2").start().await;
    let held = node.acquire("job", "lease=1m").await.token();
    let unknown = format!("token={}", held + 1);
    let calls = || {
        [
            (node.get(&format!("/locks/job?token={held}")), 200),
            (node.get(&format!("/locks/job?{unknown}")), 409),
            (node.renew("job", &unknown), 409),
            (node.release("job", &unknown), 409),
            (node.acquire("job", "owner=another"), 409),
        ]
    };
    for (call, status) in calls() {
        assert_eq!(call.await.status, status);
    }

    replicas[0].signal(Signal::SIGSTOP);
    for (call, _) in calls() {
        call.await.problem(503, "store_unavailable");
    }
}

/// A failover could bring the lease back, so the caller must not hear that it has ended.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_unconfirmed_release_or_break_is_no_success() {
    let (primary, mut replicas) = primary_and_replicas().await;
    let node = node(&primary, "2").start().await;
    for name in ["released", "broken"] {
        node.acquire(name, "owner=a&lease=1m").await.token();
    }
    replicas[0].signal(Signal::SIGSTOP);
    for (name, query) in [("released", "owner=a"), ("broken", "force=true")] {
        node.release(name, query)
            .await
            .problem(503, "store_unavailable");
    }
}

/// The repeat writes nothing new, so a `WAIT` that covered only its own writes would pass it.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_repeat_at_another_node_is_confirmed_too() {
    let (primary, mut replicas) = primary_and_replicas().await;
    let (lax, strict) = (
        node(&primary, "0").start().await,
        node(&primary, "2").start().await,
    );
    replicas[0].signal(Signal::SIGSTOP);
    let acquire = |node: &Node| node.acquire("job", "owner=a").idempotency_key("k");
    let token = acquire(&lax).await.token();
    acquire(&strict).await.problem(503, "store_unavailable");

    replicas[0].signal(Signal::SIGCONT);
    eventually("the repeat is confirmed", async || {
        acquire(&strict).await.status == 200
    })
    .await;
    assert_eq!(strict.sole_lease("job").await, (token, 1));
}

#[tokio::test]
async fn settings_that_cannot_work_together_are_refused() {
    let port = Port::reserve();
    for (scheme, variable, value, named) in [
        ("memory", "MIN_REPLICAS", "1", "min_replicas"),
        ("redis+cluster", "KEY_PREFIX", "", "key_prefix"),
        ("redis", "REDIS_CA_FILE", "ca.pem", "rediss"),
        ("rediss", "REDIS_CA_FILE", "absent.pem", "redis.ca_file"),
        ("rediss", "REDIS_CA_FILE", "node.log", "no PEM certificate"),
        ("rediss", "REDIS_CERT_FILE", "a.pem", "redis.key_file"),
    ] {
        let host = if scheme == "memory" {
            String::new()
        } else {
            port.address().to_string()
        };
        let node = Node::builder().store(&format!("{scheme}://{host}"));
        let mut node = node.env(&format!("LEASEHOLD_{variable}"), value).spawn();
        assert!(!node.exited().await.success());
        assert!(node.log().contains(named), "{}", node.log());
    }
}
