//! Withdrawals that come late, after the lease has moved on.

use redis::TypedCommands;

use super::{
    bed::{Bed, Node, rules},
    ops::*,
    server::Server,
};
use crate::{
    lease::{Claim, Lease, Millis},
    store::{MEMO_MS, Op, Reply, Store, embedded::State},
};

async fn held(node: &Node) -> Lease {
    node.state().await.lock.leases.remove(0)
}

fn terms(lease: &Lease) -> [Millis; 3] {
    [lease.fixed_ms, lease.grace_ms, lease.max_hold_ms]
}

fn with_grace(grace_ms: Millis) -> Claim {
    Claim {
        grace_ms,
        grace_given: true,
        max_hold_ms: 9 * HOUR,
        ..claim("ann")
    }
}

async fn a_renewed_lease_loses_a_reentry_but_does_not_end(bed: &Bed) {
    let (node, first, second) = (bed.node(), claim("ann"), claim("ann"));
    node.batch(&[acquire(&first), renew(owner("ann"), 0), acquire(&second)])
        .await;
    node.batch(&[withdraw(&second), withdraw(&first)]).await;
    assert!(node.is_busy_for(&claim("bob")).await);
    assert_eq!(held(&node).await.count(), 1);
}

async fn a_withdrawn_repeat_leaves_the_lease_to_the_first_request(bed: &Bed) {
    let (node, first, repeat) = (bed.node(), keyed("ann"), keyed("ann"));
    node.grant(&first).await;
    node.batch(&[acquire(&repeat), withdraw(&repeat)]).await;
    assert!(node.is_busy_for(&claim("bob")).await);
    node.run(withdraw(&first)).await;
    assert!(!node.is_busy_for(&claim("bob")).await);
}

async fn undone_reentries_give_the_terms_back_but_not_the_time_to_live(bed: &Bed) {
    let (node, watched, longer) = (bed.node(), with_grace(HOUR), with_grace(2 * HOUR));
    let first = node.grant(&fixed("ann", W / 2)).await;
    let second = node.grant(&watched).await;
    let promised = node.grant(&longer).await.expires_at;
    for (claim, before) in [(&longer, &second), (&watched, &first)] {
        node.run(withdraw(claim)).await;
        let lease = held(&node).await;
        assert_eq!((terms(&lease), lease.expires_at), (terms(before), promised));
    }
}

async fn terms_that_the_holder_was_shown_since_stay(bed: &Bed) {
    let node = bed.node();
    for shows in [renew(owner("ann"), 0), acquire(&claim("ann"))] {
        let watched = with_grace(HOUR);
        node.batch(&[force(0), acquire(&fixed("ann", W)), acquire(&watched)])
            .await;
        let shown = node.lease(shows).await;
        node.run(withdraw(&watched)).await;
        assert_eq!(terms(&held(&node).await), terms(&shown));
    }
}

async fn streams_hear_when_a_lease_is_fixed_again(bed: &Bed) {
    let (node, watched) = (bed.node(), with_grace(HOUR));
    let streamed = Claim {
        streamed: true,
        ..fixed("ann", W)
    };
    node.batch(&[acquire(&streamed), acquire(&watched)]).await;
    assert_eq!(
        node.batch(&[withdraw(&watched)]).await.news.changed.len(),
        1
    );
}

on_every_store!(
    a_renewed_lease_loses_a_reentry_but_does_not_end,
    a_withdrawn_repeat_leaves_the_lease_to_the_first_request,
    undone_reentries_give_the_terms_back_but_not_the_time_to_live,
    terms_that_the_holder_was_shown_since_stay,
    streams_hear_when_a_lease_is_fixed_again,
);

/// What happens while a keyed grant's memo lasts, what happens after, and the count that is left.
fn after_the_memo() -> [(Vec<Op>, Vec<Op>, u32); 3] {
    let (first, repeat) = (keyed("ann"), keyed("ann"));
    let (granted, repeated, withdrawn) = (acquire(&first), acquire(&repeat), withdraw(&first));
    [
        (vec![granted.clone()], vec![withdrawn.clone()], 0),
        (
            vec![granted.clone(), repeated.clone()],
            vec![withdrawn.clone()],
            1,
        ),
        // The key is forgotten, so its repeat re-enters.
        (vec![granted], vec![repeated, withdrawn], 1),
    ]
}

#[test]
fn a_keyed_grant_is_undone_after_its_memo_has_lapsed_in_the_state_machine() {
    for (early, late, count) in after_the_memo() {
        let (mut state, rules, later) = (State::default(), rules(), 1000 * (MEMO_MS + 1));
        state.apply(&rules, 1000, &early);
        state.apply(&rules, later, &[sweep(1)]);
        assert_eq!(state.memos.len(), 0);
        state.apply(&rules, later, &late);
        let leases = state.lock(&lock()).leases;
        assert_eq!(leases.iter().map(Lease::count).sum::<u32>(), count);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_keyed_grant_is_undone_after_its_memo_has_lapsed_in_redis() {
    let server = Server::start();
    let (store, mut redis) = (server.store(&rules()), server.connect());
    for (early, late, count) in after_the_memo() {
        redis::cmd("FLUSHALL").exec(&mut redis).unwrap();
        store.apply(0, &early).await.unwrap();
        assert_eq!(redis.del("leasehold:memos:lock:").unwrap(), 1);
        store.apply(0, &late).await.unwrap();
        let replies = store.apply(0, &[inspect()]).await.unwrap().replies;
        let [Reply::State(state)] = &replies[..] else {
            panic!("no state in {replies:?}");
        };
        let leases = &state.lock.leases;
        assert_eq!(leases.iter().map(Lease::count).sum::<u32>(), count);
    }
}
