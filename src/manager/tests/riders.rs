//! Stakes that are made in the same call as their grants and places. Two nodes share one store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::{
    task::{LocalSet, spawn_local},
    time::sleep,
};

use crate::{
    manager::{Acquire, EndSession, Grant, Heartbeat, Locks, OpenSession, Release, Terms, prepare},
    metrics::Metrics,
    node::{Failure, Node, now},
    rules::{Caller, Id, Ids, Name, Refusal, SessionOp, Tenure, WAITERS},
    settings::Settings,
    store::{Call, EmbeddedStore, Reply, Store, StoreError},
    watchdog::Threads,
};

const SECOND: Duration = Duration::from_secs(1);

/// Counts the calls that are not the watchdogs'.
struct Counted(EmbeddedStore, AtomicUsize);

impl Store for Counted {
    fn call<'a>(&'a self, at: usize, call: &'a Call) -> BoxFuture<'a, Result<Reply, StoreError>> {
        self.1.fetch_add(1, SeqCst);
        self.0.call(at, call)
    }

    fn lane(&self, patience: Duration) -> Arc<dyn Store> {
        self.0.lane(patience)
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl Counted {
    fn take_count(&self) -> usize {
        self.1.swap(0, SeqCst)
    }
}

/// The session has been opened through the first node, and the count of calls starts after that.
async fn with_a_session(test: impl AsyncFnOnce([Locks; 2], Id, &Counted)) {
    let settings = Arc::new(Settings::default());
    let store = EmbeddedStore::in_memory(settings.retention());
    let store = Arc::new(Counted(store, 0.into()));
    let run = async {
        let nodes = [(); 2].map(|()| {
            let metrics = Arc::new(Metrics::new(&[], settings.watchdog_timeout).unwrap());
            let node = Node::new(Ids::random(), settings.clone(), metrics, &*store);
            let (locks, start) = prepare(Arc::new(node), store.clone(), Threads::Callers);
            start();
            locks
        });
        let open = OpenSession {
            received: now(),
            api_key: "".into(),
            client: "".into(),
            idempotency_key: None,
            ttl: None,
            note: "".into(),
        };
        let session = nodes[0].open_session(open).await.unwrap().id;
        store.take_count();
        test(nodes, session, &store).await;
    };
    LocalSet::new().run_until(run).await;
}

async fn acquire(locks: Locks, session: Option<Id>, wait: Duration) -> Result<Grant, Failure> {
    let acquire = Acquire {
        name: Name::stored("a"),
        arrived: now(),
        received: now(),
        api_key: "".into(),
        client: "".into(),
        idempotency_key: None,
        terms: Terms {
            session,
            wait,
            ..Terms::default()
        },
    };
    locks.acquire(acquire).await
}

async fn take(locks: &Locks, session: Option<Id>) -> Result<Grant, Failure> {
    acquire(locks.clone(), session, Duration::ZERO).await
}

async fn tenures(locks: &Locks, session: Id) -> Vec<Tenure> {
    let (at, heard, wait_ms) = Default::default();
    let list = SessionOp::Beat { at, heard, wait_ms };
    let state = locks.on_session(session, None, list).await.unwrap();
    Vec::from_iter(state.value.stakes.iter().map(|stake| stake.tenure))
}

#[tokio::test(start_paused = true)]
async fn a_grant_and_its_stake_take_one_call() {
    with_a_session(async |[first, second], session, store| {
        let grant = take(&first, Some(session)).await.unwrap();
        assert_eq!(store.take_count(), 1);
        for node in [first, second] {
            assert_eq!(tenures(&node, session).await, [grant.holder.value.tenure()]);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_place_and_a_hand_off_take_one_call_each() {
    with_a_session(async |[node, _], session, store| {
        let token = take(&node, None).await.unwrap().holder.value.token;
        store.take_count();
        let waiter = spawn_local(acquire(node.clone(), Some(session), SECOND));
        sleep(SECOND / 100).await;
        assert_eq!(store.take_count(), 1);

        let release = Release {
            name: Name::stored("a"),
            caller: Caller {
                token,
                ..Caller::default()
            },
            idempotency_key: None,
        };
        node.release(release).await.unwrap();
        let tenure = waiter.await.unwrap().unwrap().holder.value.tenure();
        assert_eq!(store.take_count(), 1);
        assert_eq!(tenures(&node, session).await, [WAITERS, tenure]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_the_store_refuses_leaves_no_stake() {
    with_a_session(async |[first, second], session, _| {
        take(&second, None).await.unwrap();
        let outcome = take(&first, Some(session)).await;
        assert!(matches!(outcome, Err(Failure::Busy(_))));
        assert_eq!(tenures(&first, session).await, []);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_grant_catches_up_with_a_heartbeat_at_another_node() {
    with_a_session(async |[first, second], id, _| {
        sleep(5 * SECOND).await;
        let heartbeat = Heartbeat {
            id,
            received: now(),
            api_key: "".into(),
            wait: Duration::ZERO,
            heard: 0,
        };
        second.heartbeat(heartbeat).await.unwrap();
        let holder = take(&first, Some(id)).await.unwrap().holder;
        assert!(holder.value.ttl_ms(holder.now) > 29_900);
        assert_eq!(tenures(&second, id).await, [holder.value.tenure()]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_session_that_another_node_has_ended_gets_no_grant() {
    with_a_session(async |[first, second], id, _| {
        let end = EndSession {
            id,
            api_key: "".into(),
            admin: None,
            idempotency_key: None,
        };
        second.end_session(end).await.unwrap();
        let outcome = take(&first, Some(id)).await;
        assert!(matches!(
            outcome,
            Err(Failure::Refused(Refusal::SessionEnded))
        ));
        take(&first, None).await.unwrap();
    })
    .await;
}
