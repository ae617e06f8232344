//! What only happens on Redis: lost replies, late calls, and scripts that fail half-way.

use std::time::Duration;

use nix::sys::signal::Signal;
use redis::TypedCommands;

use super::{
    bed::{Bed, rules},
    ops::*,
    server::Server,
};
use crate::{
    lease::Name,
    store::{Op, Reply, Rules, Store},
};

#[test]
#[ignore = "needs redis-server"]
fn a_repeated_release_that_the_history_cannot_vouch_for_spares_the_next_lease() {
    let server = Server::start();
    let store = server.store(&Rules {
        history_size: 2,
        ..rules()
    });
    let mut redis = server.connect();
    let mut send = |op: &Op, first_sent| {
        let ops = [op.clone(), inspect()];
        store.attempt(&mut redis, &ops, first_sent, None).unwrap()
    };
    let release = release(owner("ann"));
    send(&acquire(&claim("ann")), 0);
    let first_sent = send(&release, 0).now();
    send(&acquire(&claim("ann")), 0);
    let granted = send(&acquire_named("b", &claim("bob")), 0).now();

    let replies = send(&release, first_sent).replies;
    assert!(
        matches!(&replies[..], [Reply::Failed(_), Reply::State(state)] if state.is_held()),
        "{replies:?}"
    );

    // A lease that is older than the first send needs no history.
    while send(&inspect(), 0).now() <= granted {}
    for name in ["c", "d"] {
        send(&acquire_named(name, &claim("bob")), 0);
    }
    let replies = send(&release, granted + 1).replies;
    assert!(matches!(replies[0], Reply::Released(_)), "{replies:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_script_that_fails_remembers_nothing_that_it_did_not_save() {
    let server = Server::start();
    let (store, mut redis) = (server.store(&rules()), server.connect());
    store.apply(0, &[acquire(&claim("ann"))]).await.unwrap();
    redis.hset("leasehold:locks:lock:", "b", "damaged").unwrap();
    let name = Name::stored("b");
    let ops = [keyed_release(owner("ann"), "f"), Op::Adopt { name }];
    store.apply(0, &ops).await.unwrap_err();

    let replies = store.apply(0, &ops[..1]).await.unwrap().replies;

    assert!(matches!(replies[0], Reply::Released(_)), "{replies:?}");
    assert!(!redis.exists("lock:a").unwrap());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_script_that_fails_leaves_keys_and_records_in_step() {
    let server = Server::start();
    let (store, mut redis) = (server.store(&rules()), server.connect());
    store.apply(0, &[acquire(&claim("ann"))]).await.unwrap();
    redis.hset("leasehold:locks:lock:", "b", "damaged").unwrap();
    let (before, name) = (server.dump(), Name::stored("b"));
    let ops = [
        release(owner("ann")),
        acquire_named("c", &claim("bob")),
        Op::Adopt { name },
    ];

    store.apply(0, &ops).await.unwrap_err();

    assert_eq!(server.dump(), before);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sign_of_life_that_comes_late_is_none() {
    let bed = Bed::redis();
    let Bed::Redis(server) = &bed else {
        unreachable!()
    };
    let (node, store) = (bed.node(), server.store(&rules()));
    let lease = node.grant(&claim("ann")).await;
    let lane = store.lane(Duration::from_millis(300));
    while lane.apply(0, &[tick(lease.token, false)]).await.is_err() {}

    server.signal(Signal::SIGSTOP);
    lane.apply(0, &[tick(lease.token, true)]).await.unwrap_err();
    server.signal(Signal::SIGCONT);

    // By its second answer, Redis has read all that came while it was stopped.
    node.now().await;
    assert_eq!(node.state().await.lock.leases[0].seen_at, lease.seen_at);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sign_of_life_whose_connection_breaks_fails_before_its_deadline() {
    let server = Server::start();
    let (store, ops) = (server.store(&rules()), [tick(1, true)]);
    store.apply(0, &ops).await.unwrap();
    server.signal(Signal::SIGSTOP);
    let mut call = store.apply(0, &ops);
    let patience = Duration::from_millis(50);
    tokio::time::timeout(patience, &mut call).await.unwrap_err();

    drop(server);

    // The deadline is 30 s away.
    let failed = tokio::time::timeout(Duration::from_secs(10), call).await;
    assert!(matches!(failed, Ok(Err(_))), "{failed:?}");
}
