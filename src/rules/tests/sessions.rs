//! A session's record, and its counts and waiters at a lock.

use super::{bench::*, ops::*};
use crate::rules::*;

const TTL: Millis = 9 * SECOND;

fn bond(session: u64, until: Millis) -> Bond {
    Bond {
        session: Id::new(session, 1),
        until,
        ttl_ms: TTL,
    }
}

fn under(bond: Bond, owner: &str) -> Claim {
    Claim {
        bond: Some(bond),
        grace_ms: 0,
        ..claim(owner)
    }
}

fn enter(bench: &mut Bench, claim: &Claim) -> Tenure {
    let Holder { token, tenure, .. } = bench.grant(claim);
    Tenure {
        token,
        request: tenure.unwrap(),
    }
}

fn call(op: SessionOp) -> Op {
    Op::Session(Box::new(SessionCall {
        id: Some(Id::new(1, 1)),
        api_key: None,
        op,
    }))
}

fn opened() -> Bench {
    let mut bench = Bench::new();
    let session = Session {
        id: Id::new(1, 1),
        ttl_ms: TTL,
        last_seen_at: START,
        ..Session::default()
    };
    bench.run(call(SessionOp::Open {
        session,
        no_room: None,
    }));
    bench
}

fn state(bench: &mut Bench, op: SessionOp) -> SessionState {
    match bench.run(call(op)) {
        Answer::Session(state) => state,
        other => panic!("no session in {other:?}"),
    }
}

#[test]
fn a_session_lasts_from_the_arrival_of_its_latest_heartbeat() {
    let mut bench = opened();
    for at in [START + 5 * SECOND, START + SECOND] {
        let beat = call(SessionOp::Beat {
            at,
            heard: 0,
            wait_ms: 0,
        });
        assert!(*bench.after(4_500).window(beat).end() <= START + 5 * SECOND + TTL);
    }
    assert_eq!(bench.lock.upkeep().due(W), START + 5 * SECOND + TTL + 1);
    bench.after(5 * SECOND + 1);
    bench.refuses(
        call(SessionOp::Beat {
            at: START + TTL,
            heard: 0,
            wait_ms: 0,
        }),
        Refusal::SessionEnded,
    );
    assert!(bench.change().is_empty && bench.decision().effects.has_lapsed);
}

#[test]
fn news_from_before_a_new_stake_does_not_remove_it() {
    let (mut bench, name) = (opened(), Name::stored("a"));
    let enrol = || SessionOp::Enrol {
        name: name.clone(),
        tenure: WAITERS,
        token: 0,
    };
    for number in [enrol(), enrol()].map(|op| state(&mut bench, op).session.seq) {
        assert_eq!(bench.lock.rows(), 1);
        let (name, tenure, number) = (name.clone(), WAITERS, Some(number));
        state(
            &mut bench,
            SessionOp::Strike(vec![Parting {
                name,
                tenure,
                cause: None,
                number,
            }]),
        );
    }
    assert_eq!(bench.lock.rows(), 0);
}

#[test]
fn a_loss_stays_until_its_own_number_is_acknowledged() {
    let (mut bench, name) = (opened(), Name::stored("a"));
    let (tenure, cause) = (
        Tenure {
            token: 7,
            ..WAITERS
        },
        Some(Cause::Broken),
    );
    let before = state(
        &mut bench,
        SessionOp::Enrol {
            name: name.clone(),
            tenure,
            token: tenure.token,
        },
    )
    .session
    .seq;
    let strike = SessionOp::Strike(vec![Parting {
        name,
        tenure,
        cause,
        number: None,
    }]);
    let lost = state(&mut bench, strike).session.seq;
    for (heard, left) in [(before, 1), (lost + 1, 1), (lost, 0)] {
        assert_eq!(
            state(
                &mut bench,
                SessionOp::Beat {
                    at: START,
                    heard,
                    wait_ms: 0
                }
            )
            .stakes
            .len(),
            left
        );
    }
}

#[test]
fn a_lease_lasts_as_far_as_heartbeats_have_reached_it() {
    let mut bench = Bench::new();
    let tenure = enter(&mut bench, &under(bond(1, START + SECOND), "ann"));
    assert_eq!(bench.lease().expires_at, START + SECOND);
    let until = START + HOUR;
    bench.run(Op::Extend {
        bond: bond(1, until),
        tenure,
    });
    assert_eq!(bench.lock.renewed_until, until);
    assert_eq!(bench.after(HOUR + 1).end(), (Cause::Abandoned, until));
    let late = Op::Extend {
        bond: bond(1, until + TTL),
        tenure,
    };
    assert_eq!(bench.run(late), Answer::Gone(Cause::Abandoned));
}

#[test]
fn entering_again_does_not_erase_a_loss() {
    let (mut bench, bond) = (
        Bench::held_by(&under(bond(1, START + TTL), "ann")),
        bond(2, START + TTL),
    );
    let lost = enter(&mut bench, &under(bond, "ann"));
    bench.release("ann");
    assert_eq!(bench.decision().effects.partings[0].1.tenure, lost);
    let left = enter(&mut bench, &under(bond, "ann"));
    let session = Some(bond.session);
    bench.run(release(
        Caller {
            session,
            ..owner("ann")
        },
        None,
    ));
    for (tenure, answer) in [(lost, Answer::Gone(Cause::Released)), (left, Answer::Left)] {
        assert_eq!(bench.run(Op::Extend { bond, tenure }), answer);
    }
}

#[test]
fn a_sessions_counts_have_one_tenure_and_one_deadline() {
    let mut bench = Bench::new();
    let tenures = [2, 3, 1].map(|n| enter(&mut bench, &under(bond(1, START + n * TTL), "ann")));
    assert_eq!(tenures, [tenures[0]; 3]);
    assert_eq!(bench.after(3 * TTL).lease().count, 3);
}

#[test]
fn the_end_of_one_session_brings_no_max_hold_into_force() {
    let mut bench = Bench::held_by(&claim("ann").lease(SECOND));
    let tenure = enter(&mut bench, &under(bond(1, START + TTL), "ann"));
    bench.grant(&under(bond(2, START + TTL), "ann").max_hold(SECOND));
    bench.run(Op::Dismiss {
        by: "".into(),
        session: Id::new(1, 1),
        tenure,
    });
    assert_eq!(bench.lease().ends_at, START + TTL);
}

#[test]
fn a_waiter_is_granted_with_the_deadline_that_its_row_has() {
    let mut bench = Bench::held_by(&claim("ann"));
    bench.enqueue(&under(bond(1, START + TTL), "bob"));
    bench.enqueue(&under(bond(2, START + TTL), "cy"));
    bench.run(Op::Extend {
        bond: bond(2, START + 2 * TTL),
        tenure: WAITERS,
    });
    bench.after(TTL + 1).release("ann");
    assert_eq!(bench.holders(), ["cy"]);
    assert_eq!(bench.lease().ends_at, START + 2 * TTL);
}

#[test]
fn the_grace_of_a_plain_count_ends_with_it() {
    let mut bench = Bench::held_by(&claim("ann"));
    bench.grant(&under(bond(1, START + TTL), "ann"));
    assert_eq!(bench.release("ann"), 1);
    let lease = bench.lease();
    assert_eq!(
        (lease.session, lease.ends_at),
        (Some(Id::new(1, 1)), START + W)
    );
}

#[test]
fn a_caller_outside_the_session_keeps_what_it_was_promised() {
    let mut bench = Bench::new();
    let tenure = enter(&mut bench, &under(bond(1, START + HOUR), "ann"));
    bench.grant(&under(bond(2, START + SECOND), "ann"));
    assert_eq!(
        bench.holder(renew(owner("ann"), 0, None)).expires_at,
        START + W
    );
    bench.run(Op::Dismiss {
        by: "".into(),
        session: Id::new(1, 1),
        tenure,
    });
    assert_eq!(bench.lease().ends_at, START + W);
}

#[test]
fn a_grant_that_is_undone_is_no_loss_to_its_session() {
    let (mut bench, bond) = (Bench::new(), bond(1, START + TTL));
    let claim = under(bond, "ann");
    let tenure = enter(&mut bench, &claim);
    bench.run(withdraw(&claim));
    let partings = &bench.decision().effects.partings;
    assert!(matches!(partings[..], [(_, Parting { cause: None, .. })]));
    assert_eq!(bench.run(Op::Extend { bond, tenure }), Answer::Left);
}

#[test]
fn a_deadline_by_a_later_estimate_of_the_time_promises_no_more_than_the_ttl() {
    let holder = Bench::new().grant(&under(bond(1, START + TTL + 20), "ann"));
    assert_eq!(holder.ttl_ms(START), TTL);
}
