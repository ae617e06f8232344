//! The Redis script against the embedded state machine, on random operations.
//!
//! A seed fixes the choices but not Redis's clock, so a failure prints the batch that differed.

use std::{
    collections::{BTreeSet, HashMap},
    slice,
    time::Duration,
};

use super::{
    bed::rules,
    generator::{Generator, NAMES},
    ops::*,
    server::Server,
};
use crate::{
    lease::{Lock, Name},
    store::{Applied, Op, Reply, Rules, Store, embedded::State},
};

const SEEDS: [u64; 2] = [1, 2];
const BATCHES: usize = 2_500;
const MAX_HOLDERS: usize = 3;

/// All that the stores have in common. Only Redis has foreign keys and `Failed`.
const OUTCOMES: &str = "Done Granted Granted:repeat Granted:reentry Queued Busy Busy:reserved Renewed \
    Released Broken State Ticked Gone Missing Adopted Adopted:some Names Events \
    NotHolder StaleToken Forbidden NotFixed IdempotencyMismatch Limit:count Limit:holders_per_lock \
    Limit:waiters_per_lock Limit:idempotency_keys Ended:Released Ended:Undone Ended:Expired \
    Ended:Abandoned Ended:Broken wakes changed";

/// Two nodes. W is long, because only Redis ends a lease that no watchdog renews.
pub fn nodes() -> [Rules; 2] {
    [100_000, 50].map(|max_memos| Rules {
        max_count: 2,
        max_holders: MAX_HOLDERS,
        max_waiters: 2,
        max_memos,
        history_size: 20,
        ..rules()
    })
}

#[derive(Default)]
pub struct Run {
    pub model: State,
    last_tokens: HashMap<Name, u64>,
    reached: BTreeSet<String>,
}

impl Run {
    async fn compare(&mut self, store: &dyn Store, rules: &Rules, ops: &[Op]) -> Applied {
        self.check(rules, ops, store.apply(0, ops).await.unwrap())
    }

    /// Runs on the model what Redis has run.
    pub fn check(&mut self, rules: &Rules, ops: &[Op], real: Applied) -> Applied {
        let real = comparable(real);
        let expected = comparable(self.model.apply(rules, real.now_us, ops));
        assert_eq!(
            real, expected,
            "Redis (left) and the model differ on {ops:?}"
        );
        for (op, reply) in ops.iter().zip(&real.replies) {
            self.reached.insert(outcome(reply));
            match (op.name(), reply) {
                (
                    Some(name),
                    Reply::Granted {
                        lease,
                        count: 1,
                        repeat: false,
                    },
                ) => {
                    let last = self.last_tokens.insert(name.clone(), lease.token);
                    assert!(
                        last < Some(lease.token),
                        "{op:?} got a token below {last:?}"
                    );
                }
                (_, Reply::State(state) | Reply::Busy(state)) => check_holders(&state.lock),
                _ => {}
            }
        }
        for name in NAMES {
            check_holders(&self.model.lock(&Name::stored(name)));
        }
        let news = &real.news;
        self.reached.extend(
            news.ended
                .iter()
                .map(|ended| format!("Ended:{:?}", ended.cause)),
        );
        self.reached
            .extend(news.wakes.first().map(|_| "wakes".into()));
        self.reached
            .extend(news.changed.first().map(|_| "changed".into()));
        real
    }
}

/// Makes the wakes a set, groups the ends by lock, and numbers events from the oldest that is kept.
fn comparable(mut applied: Applied) -> Applied {
    applied
        .news
        .ended
        .sort_by_key(|ended| ended.id.name.clone());
    applied.news.wakes.sort();
    applied.news.wakes.dedup();
    for reply in &mut applied.replies {
        if let Reply::Events(page) = reply {
            let origin = std::mem::take(&mut page.first);
            page.next -= origin;
            page.events
                .iter_mut()
                .for_each(|(number, _)| *number -= origin);
        }
    }
    applied
}

fn check_holders(lock: &Lock) {
    let holders = lock.leases.len();
    assert!(holders <= MAX_HOLDERS, "{lock:?}");
    for lease in &lock.leases {
        assert!(
            lease.shared || holders == 1,
            "a writer has company: {lock:?}"
        );
        assert!(
            lease.max_holders == 0 || holders <= lease.max_holders as usize,
            "too many holders: {lock:?}"
        );
    }
}

pub fn outcome(reply: &Reply) -> String {
    let words = |text: String| -> Vec<String> {
        text.split(['(', ')', '"', ' '])
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect()
    };
    match reply {
        Reply::Granted { repeat: true, .. } => "Granted:repeat".into(),
        Reply::Granted { count: 2.., .. } => "Granted:reentry".into(),
        Reply::Busy(state) if state.lock.reserved_until > 0 => "Busy:reserved".into(),
        Reply::Adopted(leases) if !leases.is_empty() => "Adopted:some".into(),
        Reply::Refused(refusal) => words(format!("{refusal:?}")).join(":"),
        other => words(format!("{other:?}")).remove(0),
    }
}

async fn compare_run(seed: u64) -> BTreeSet<String> {
    let (server, nodes) = (Server::start(), nodes());
    let stores = nodes.each_ref().map(|rules| server.store(rules));
    let (mut run, mut generator) = (Run::default(), Generator::new(seed, &[1, 5, 20, 60, HOUR]));

    // A node with a short W grants a lease and goes, so that there is one to adopt.
    let gone = Rules {
        watchdog_ms: 2,
        ..rules()
    };
    run.compare(
        &server.store(&gone),
        &gone,
        &[acquire_named("orphan", &fixed("ann", HOUR))],
    )
    .await;

    // Chance does not always bring this many readers together.
    let readers = ["ann", "bob", "cat", "dan"].map(|owner| acquire(&shared(owner, 0)));
    run.compare(&stores[0], &nodes[0], &readers).await;
    run.compare(&stores[0], &nodes[0], &[force(0)]).await;

    for batch in 0..BATCHES {
        let mut ops: Vec<Op> = (0..generator.rng.usize(1..6))
            .map(|_| generator.op())
            .collect();
        if batch == BATCHES / 2 {
            // An outage, and then time for the places in the queues to lapse.
            for pause in [1_100, 700, 700, 700] {
                run.compare(&stores[0], &nodes[0], &[sweep(10)]).await;
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
            ops.extend([
                sweep(10),
                Op::Adopt {
                    name: Name::stored("orphan"),
                },
            ]);
        }
        let node = generator.rng.usize(..2);
        let applied = run.compare(&stores[node], &nodes[node], &ops).await;
        for (op, reply) in ops.iter().zip(&applied.replies) {
            generator.learn(op, reply);
        }
    }
    run.reached
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_script_and_the_state_machine_agree() {
    let runs = futures_util::future::join_all(SEEDS.map(compare_run)).await;
    let reached: BTreeSet<String> = runs.into_iter().flatten().collect();
    assert_eq!(reached, OUTCOMES.split(' ').map(String::from).collect());
}

/// Drops the times that a second renewal moves on, because it runs a moment later.
fn timeless(mut reply: Reply) -> Reply {
    let leases = match &mut reply {
        Reply::Renewed(lease) => slice::from_mut(lease),
        Reply::Ticked(ticked) => {
            ticked.expired_at = 0;
            slice::from_mut(&mut ticked.lease)
        }
        Reply::State(state) => &mut state.lock.leases[..],
        _ => &mut [],
    };
    for lease in leases {
        (lease.expires_at, lease.seen_at, lease.overdue_at) = (0, 0, 0);
    }
    reply
}

#[test]
#[ignore = "needs redis-server"]
fn an_operation_that_is_sent_again_counts_once() {
    let (server, [rules, _]) = (Server::start(), nodes());
    let (store, mut redis) = (server.store(&rules), server.connect());
    let mut send =
        |ops: &[Op], first_sent| store.attempt(&mut redis, ops, first_sent, None).unwrap();
    let mut look = NAMES
        .map(|name| Op::Inspect {
            name: Name::stored(name),
            waiters: usize::MAX,
        })
        .to_vec();
    look.push(Op::Events {
        from: 0,
        count: u64::MAX,
        filter: Default::default(),
    });
    let (mut generator, mut reached) = (Generator::new(3, &[HOUR, 2 * HOUR]), BTreeSet::new());

    for _ in 0..600 {
        let op = generator.op();
        // On a slow machine a sweep finds lapsed places, and only the first time.
        if matches!(op, Op::Sweep { .. }) {
            continue;
        }
        let batch = [slice::from_ref(&op), &look].concat();
        let first = send(&batch, 0);
        let second = send(&batch, first.now());
        generator.learn(&op, &first.replies[0]);
        reached.insert(outcome(&first.replies[0]));
        assert_eq!(second.news.ended, [], "{op:?}");
        let [first, second] = [first, second].map(|applied| {
            let mut replies = applied.replies;
            if matches!(op, Op::Renew { .. } | Op::Tick { .. }) {
                replies = replies.into_iter().map(timeless).collect();
            }
            replies
        });
        assert_eq!(first, second, "{op:?}");
    }
    for outcome in [
        "Granted",
        "Granted:reentry",
        "Queued",
        "Renewed",
        "Released",
        "Broken",
        "Done",
    ] {
        assert!(reached.contains(outcome), "no {outcome} among {reached:?}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_late_batch_does_nothing() {
    let server = Server::start();
    let (store, mut redis) = (server.store(&rules()), server.connect());
    let granted = store
        .attempt(&mut redis, &[acquire(&claim("ann"))], 0, None)
        .unwrap();
    let (before, ops) = (server.dump(), [force(0), acquire(&claim("bob"))]);
    assert_eq!(
        store.attempt(&mut redis, &ops, 0, Some(granted.now() - 1)),
        None
    );
    assert_eq!(server.dump(), before);
    store
        .attempt(&mut redis, &ops, 0, Some(granted.now() + HOUR))
        .unwrap();
    assert_ne!(server.dump(), before);
}
