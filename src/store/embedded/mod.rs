//! The embedded store: records in memory, and a thread that commits its changes in groups.

mod check;
mod folder;
mod journal;
mod keys;
mod migration;
mod state;

use std::{
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

pub use self::folder::OpenError;
#[cfg(test)]
pub use self::state::State as Records;
use self::{
    folder::Folder,
    journal::{Changes, Journal},
    state::State,
};
use super::{
    call::{Call, Commit, Retention, Version, Work, Write},
    interface::{Store, StoreError},
    reply::Reply,
};

/// A disk that takes longer than this counts as failed for the callers who wait on it.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// The most calls that may wait for the disk.
const MAX_UNCOMMITTED: usize = 20_000;
/// How often a failed disk is tried again.
const REOPEN_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Shared {
    state: State,
    /// Calls whose answers wait for the next commit. Dropping one fails it.
    waiting: Vec<oneshot::Sender<()>>,
    committing: bool,
    /// Why the disk failed. The state is ahead of it, and must not be shown.
    failure: Option<String>,
}

#[derive(Clone)]
pub struct EmbeddedStore {
    shared: Arc<Mutex<Shared>>,
    retention: Retention,
    /// Wakes the journal's thread, which ends when the last of these is gone.
    writer: Option<mpsc::SyncSender<()>>,
    /// The wall clock is read once, so that setting it cannot end a lease.
    started: (Duration, Instant),
}

impl EmbeddedStore {
    pub fn in_memory(retention: Retention) -> Self {
        let started = (
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            Instant::now(),
        );
        Self {
            shared: Arc::default(),
            retention,
            writer: None,
            started,
        }
    }

    pub fn open(path: &Path, retention: Retention) -> Result<Self, OpenError> {
        let mut folder = Folder::open(path)?;
        let (journal, state) = Journal::open(&mut folder)?;
        let (writer, wakes) = mpsc::sync_channel(1);
        let store = Self {
            writer: Some(writer),
            ..Self::in_memory(retention)
        };
        store.shared.lock().state = state;
        let shared = store.shared.clone();
        thread::Builder::new()
            .name("journal".into())
            .spawn(move || write(&shared, folder, journal, &wakes))?;
        Ok(store)
    }

    pub fn is_at(path: &Path) -> bool {
        Folder::exists(path)
    }

    /// Also returns what to wait for, if the answer rests on anything that is not yet durable.
    fn step(&self, call: &Call) -> Result<(Reply, Option<oneshot::Receiver<()>>), StoreError> {
        let mut shared = self.shared.lock();
        if let Some(failure) = &shared.failure {
            return Err(StoreError::NotApplied(failure.clone()));
        }
        if shared.waiting.len() >= MAX_UNCOMMITTED {
            return Err(StoreError::NotApplied("the disk is not keeping up".into()));
        }
        let now = self.started.0 + self.started.1.elapsed();
        shared.state.retention = self.retention;
        // Numbering from the clock makes a new store look like a gap to anyone who resumes a feed.
        if shared.state.next_event == 0 {
            shared.state.next_event = now.as_micros() as u64;
        }
        let reply = shared.state.call(call, now.as_micros() as u64);
        let changed = shared
            .state
            .unsaved
            .as_ref()
            .is_some_and(|unsaved| !unsaved.is_empty());
        let Some(writer) = self
            .writer
            .as_ref()
            .filter(|_| (changed || shared.committing) && !rests_on_earlier_answers(call, &reply))
        else {
            return Ok((reply, None));
        };
        let (done, committed) = oneshot::channel();
        shared.waiting.push(done);
        drop(shared);
        // If the channel is full, the thread will wake anyway.
        let _ = writer.try_send(());
        Ok((reply, Some(committed)))
    }
}

impl Store for EmbeddedStore {
    fn call<'a>(&'a self, _: usize, call: &'a Call) -> BoxFuture<'a, Result<Reply, StoreError>> {
        Box::pin(async move {
            let (reply, committed) = self.step(call)?;
            let Some(committed) = committed else {
                return Ok(reply);
            };
            if let Ok(Ok(())) = tokio::time::timeout(COMMIT_TIMEOUT, committed).await {
                return Ok(reply);
            }
            let failure = self.shared.lock().failure.clone();
            Err(StoreError::Unknown(
                failure.unwrap_or_else(|| "the disk does not answer".into()),
            ))
        })
    }

    fn lane(&self, _: Duration) -> Arc<dyn Store> {
        Arc::new(self.clone())
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn is_instant(&self) -> bool {
        self.writer.is_none()
    }
}

/// A node knows a version only from an answer, which waited for the disk. So a call that finds its
/// versions unchanged and writes nothing lasting, as renewals do, need not queue behind other writes.
fn rests_on_earlier_answers(call: &Call, reply: &Reply) -> bool {
    let is_known = |commit: &Commit| commit.guard.version != Version::default();
    matches!(&call.work, Work::Commit { commits, .. } if commits.iter().all(is_known))
        && reply.conflicts.iter().all(Option::is_none)
        && !call.writes().any(Write::is_lasting)
}

/// The journal's thread. After a failed write it goes back to what the disk holds.
fn write(
    shared: &Mutex<Shared>,
    mut folder: Folder,
    mut journal: Journal,
    wakes: &mpsc::Receiver<()>,
) {
    while wakes.recv().is_ok() {
        let (changes, waiting) = {
            let mut shared = shared.lock();
            let changes = Changes::take(&mut shared.state);
            shared.committing = changes.is_some();
            (changes, std::mem::take(&mut shared.waiting))
        };
        let Some(Err(error)) = changes.map(|changes| journal.commit(&mut folder, changes)) else {
            shared.lock().committing = false;
            waiting.into_iter().for_each(|done| _ = done.send(()));
            continue;
        };
        let failure = format!("cannot write to the data folder, which may be full ({error})");
        tracing::error!(%failure, "the embedded store refuses all calls until the disk works again");
        {
            let mut shared = shared.lock();
            shared.failure = Some(failure);
            shared.waiting.clear();
        }
        drop((waiting, journal));
        let Some((reopened, state)) = reopen(&mut folder, wakes) else {
            return;
        };
        journal = reopened;
        *shared.lock() = Shared {
            state,
            ..Shared::default()
        };
    }
    // The database must close before the folder's lock goes.
    drop(journal);
}

fn reopen(folder: &mut Folder, wakes: &mpsc::Receiver<()>) -> Option<(Journal, State)> {
    while wakes.recv_timeout(REOPEN_EVERY) != Err(mpsc::RecvTimeoutError::Disconnected) {
        match Journal::open(folder) {
            Ok(opened) => return Some(opened),
            Err(error) => tracing::debug!(%error, "the data folder still fails"),
        }
    }
    None
}
