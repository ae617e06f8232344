//! Stakes that are made in the same call as their grants and places. Two nodes share one store.

use std::{sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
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
    store::{Call, EmbeddedStore, MAX_BATCH, Reply, Store, StoreError},
    watchdog::Threads,
};

const SECOND: Duration = Duration::from_secs(1);

/// Notes how many commits each call has, unless it is the watchdogs'.
struct Counted(EmbeddedStore, Mutex<Vec<usize>>);

impl Store for Counted {
    fn call<'a>(&'a self, at: usize, call: &'a Call) -> BoxFuture<'a, Result<Reply, StoreError>> {
        self.1.lock().push(call.commits().len());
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
        self.1.lock().drain(..).count()
    }
}

/// The session has been opened through the first node, and the count of calls starts after that.
async fn with_a_session(test: impl AsyncFnOnce([Locks; 2], Id, &Counted)) {
    let settings = Arc::new(Settings::default());
    let store = EmbeddedStore::in_memory(settings.retention());
    let store = Arc::new(Counted(store, Mutex::default()));
    let run = async {
        let nodes = [(); 2].map(|()| {
            let metrics = Arc::new(Metrics::new(&[], settings.watchdog_timeout).unwrap());
            let node = Node::new(Ids::random(), settings.clone(), metrics, &*store);
            let (locks, start) = prepare(Arc::new(node), store.clone(), Threads::Callers);
            start();
            locks
        });
        let session = open_session(&nodes[0]).await;
        store.take_count();
        test(nodes, session, &store).await;
    };
    LocalSet::new().run_until(run).await;
}

async fn open_session(locks: &Locks) -> Id {
    let open = OpenSession {
        received: now(),
        api_key: "".into(),
        client: "".into(),
        idempotency_key: None,
        ttl: None,
        note: "".into(),
    };
    locks.open_session(open).await.unwrap().id
}

async fn release(locks: &Locks, token: u64) {
    let release = Release {
        name: Name::stored("a"),
        caller: Caller {
            token,
            ..Caller::default()
        },
        idempotency_key: None,
    };
    locks.release(release).await.unwrap();
}

/// Those who wait are readers.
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
            shared: !wait.is_zero(),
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

        release(&node, token).await;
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

#[tokio::test(start_paused = true)]
async fn a_hand_off_to_many_sessions_keeps_its_call_short() {
    with_a_session(async |[node, _], _, store| {
        let token = take(&node, None).await.unwrap().holder.value.token;
        let (mut sessions, mut readers) = (Vec::new(), Vec::new());
        for _ in 0..3 * MAX_BATCH {
            let session = open_session(&node).await;
            readers.push(spawn_local(acquire(node.clone(), Some(session), SECOND)));
            sessions.push(session);
        }
        sleep(SECOND / 10).await;
        release(&node, token).await;
        let grants = try_join_all(readers).await.unwrap();
        assert_eq!(store.1.lock().iter().max(), Some(&(1 + MAX_BATCH)));
        for (session, grant) in sessions.into_iter().zip(grants) {
            let tenure = grant.unwrap().holder.value.tenure();
            assert!(tenures(&node, session).await.contains(&tenure));
        }
    })
    .await;
}
