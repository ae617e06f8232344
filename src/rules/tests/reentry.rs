//! An acquire by the holder, and what ends with it.

use super::{bench::*, ops::*};
use crate::rules::*;

#[test]
fn reentry_keeps_the_token_passes_the_queue_and_needs_as_many_releases() {
    let mut bench = Bench::held_by(&claim("ann"));
    bench.enqueue(&claim("bob"));
    let (first, again) = (bench.lease(), bench.grant(&claim("ann")));
    assert_eq!((again.token, again.count), (first.token, 2));
    assert_eq!((bench.release("ann"), bench.holders()), (1, vec!["ann"]));
    assert_eq!((bench.release("ann"), bench.holders()), (0, vec!["bob"]));
}

#[test]
fn a_holder_that_may_not_reenter_is_busy_and_never_queued() {
    let mut bench = Bench::held_by(&claim("ann"));
    for again in [claim("ann").not_reentrant(), claim("ann").shared(0)] {
        assert_is!(bench.run(wait(&again)), Answer::Busy(state) if state.waiting == 0);
    }
}

#[test]
fn a_watchdog_lease_keeps_its_terms_except_for_a_longer_grace_that_is_asked_for() {
    let mut bench = Bench::held_by(&claim("ann").grace(MINUTE));
    for (again, grace) in [
        (claim("ann"), MINUTE),
        (claim("ann").grace(SECOND).max_hold(SECOND), MINUTE),
        (claim("ann").lease(HOUR), MINUTE),
        (claim("ann").grace(HOUR), HOUR),
    ] {
        let ann = bench.grant(&again);
        assert_eq!(
            [ann.grace_ms, ann.expires_at, ann.ends_at],
            [grace, START + W, START + grace]
        );
    }
}

#[test]
fn reentry_lengthens_a_fixed_lease_or_gives_it_the_watchdog() {
    let mut bench = Bench::held_by(&claim("ann").lease(W));
    for (lease, left) in [(100, W), (MINUTE, MINUTE)] {
        assert_eq!(bench.grant(&claim("ann").lease(lease)).ttl_ms(START), left);
    }
    let ann = bench.grant(&claim("ann").max_hold(2 * MINUTE));
    assert!(!ann.is_fixed());
    assert_eq!(
        [ann.expires_at, ann.ends_at],
        [START + MINUTE, START + 2 * MINUTE]
    );
}

/// As in redisson#1626.
#[test]
fn a_reentrys_terms_end_with_it_but_not_the_last_time_to_live() {
    let mut bench = Bench::held_by(&claim("ann").lease(SECOND));
    bench.grant(&claim("ann"));
    bench.after(W / 3).run(Op::Attend);
    let promised = bench.lease().expires_at;
    bench.release("ann");
    assert!(bench.after(W).lease().is_fixed());
    assert_eq!(bench.after(1).end(), (Cause::Expired, promised));
}

#[test]
fn a_reentry_is_a_sign_of_life_until_it_is_released() {
    let mut bench = Bench::held_by(&claim("ann"));
    assert_eq!(
        bench.after(SECOND).grant(&claim("ann")).ends_at,
        START + SECOND + HOUR
    );
    bench.release("ann");
    assert_eq!(bench.lease().ends_at, START + HOUR);
}

#[test]
fn a_reentrys_note_ends_with_it_but_a_renewals_stays() {
    let mut bench = Bench::held_by(&claim("ann").note("outer"));
    assert_eq!(bench.grant(&claim("ann").note("inner")).note, "inner");
    assert_eq!(bench.grant(&claim("ann")).note, "inner");
    assert_eq!([bench.release("ann"), bench.release("ann")], [2, 1]);
    bench.grant(&claim("ann").note("again"));
    bench.run(renew(owner("ann"), 0, Some("renewed")));
    bench.release("ann");
    let notes = Vec::from_iter(bench.events.iter().map(|event| &event.note));
    assert_eq!(notes, ["outer", "inner", "outer", "again", "renewed"]);
}

#[test]
fn a_released_reentrys_min_hold_stands_however_many_follow() {
    for later in [0, 40] {
        let mut bench = Bench::held_by(&claim("ann"));
        bench.after(SECOND).grant(&claim("ann").min_hold(HOUR));
        for _ in 0..later {
            bench.release("ann");
            bench.grant(&claim("ann"));
        }
        for left in [1, 0] {
            assert_eq!(
                (bench.release("ann"), bench.state().reserved_until),
                (left, START + HOUR)
            );
        }
    }
}

#[test]
fn reentry_by_an_earlier_estimate_of_the_time_does_not_shorten_the_lease() {
    let mut bench = Bench::held_by(&claim("ann"));
    let second = bench.after(50).grant(&claim("ann"));
    bench.now -= 20;
    assert_eq!(bench.grant(&claim("ann")).ends_at, second.ends_at);
}
