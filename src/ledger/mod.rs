//! A ledger takes operations to the rules, and the rules' decisions to the store.
//!
//! It remembers the locks that it has touched, and takes any other to be free. The store checks
//! each decision, and a conflict brings back what has changed, so the usual cost is one round trip.
//! Each clerk, each watchdog and each sweep have a ledger of their own.

mod batch;
mod known;
mod line;
mod outcome;
mod rider;

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

pub use self::{
    batch::{Batch, Finished},
    known::{Known, Touched, peek},
    outcome::{Answered, Outcome, count_end, count_renewal},
};
use self::{line::Line, rider::Rider};
use crate::{
    map::Map,
    node::{Node, Timed, now},
    rules::{Answer, Callers, Context, Name, NoCallers, Op},
    store::{Commit, MAX_BATCH, Store, StoreError, Update, Version, Work},
};

/// The rank of a ledger whose writes go before those of callers.
pub const URGENT: u32 = 1_000;
/// Past this many locks, only those that were used in the last `BRIEFLY` are remembered.
const MANY_LOCKS: usize = 16_384;
const BRIEFLY: Duration = Duration::from_millis(750);
/// After this many conflicts in a row, another node has the turn, and retries are in no hurry.
const HASTY_CONFLICTS: u32 = 3;

/// The sessions' records of one call, each with its riders.
type Sessions = BTreeMap<Name, Vec<Rider>>;

struct Slot<T> {
    known: Known,
    line: Line<T>,
    used: Instant,
    /// The store denied a call that had it, so it goes alone until one succeeds.
    goes_alone: bool,
}

pub struct Ledger<T> {
    node: Arc<Node>,
    pub store: Arc<dyn Store>,
    rank: u32,
    /// Replies to the calls of an earlier one are no longer waited for.
    round: u32,
    slots: Map<Name, Box<Slot<T>>>,
    /// By partition, the locks that have operations and no commit on its way.
    ready: Vec<VecDeque<Name>>,
    /// Locks whose operations can wait for company.
    unhurried: Vec<Name>,
    /// Records whose operations can wait much longer.
    put_off: Vec<Name>,
}

impl<T> Ledger<T> {
    pub fn new(node: Arc<Node>, store: Arc<dyn Store>, rank: u32) -> Self {
        Self {
            ready: vec![VecDeque::new(); store.partitions()],
            slots: Map::default(),
            unhurried: Vec::new(),
            put_off: Vec::new(),
            round: 0,
            node,
            store,
            rank,
        }
    }

    /// None if the lock is free, or has been forgotten.
    pub fn known(&self, name: &Name) -> Option<&Known> {
        self.slots.get(name).map(|slot| &slot.known)
    }

    /// The answer that an operation would get if the record is as it was last seen. It commits
    /// nothing, so it is only good for what the store will check later.
    pub fn guess(&mut self, name: &Name, op: &Op) -> Option<Timed<Answer>> {
        let context = self.node.context(self.store.partition_of(name));
        let Slot { known, used, .. } = &mut **self.slots.get_mut(name)?;
        *used = context.asked;
        let mut decision = known.decide(name, [op], (&context.value, &[], &NoCallers));
        decision.answers.pop().map(|answer| context.with(answer))
    }

    pub fn is_busy_with(&self, name: &Name) -> bool {
        self.slots.get(name).is_some_and(|slot| slot.line.is_busy())
    }

    /// How many locks are ready in one partition.
    pub fn ready(&self, partition: usize) -> usize {
        self.ready[partition].len()
    }

    pub fn has_ready(&self) -> bool {
        self.ready.iter().any(|ready| !ready.is_empty())
    }

    pub fn has_unhurried(&self) -> bool {
        !self.unhurried.is_empty()
    }

    pub fn push(&mut self, name: &Name, op: Op, then: T) {
        // A renewal is no use of a lock, or one that was attended to once would never be forgotten.
        let slot = match self.slots.get_mut(name) {
            Some(slot) if matches!(op, Op::Attend) => slot,
            _ => self.slot(name),
        };
        slot.line.tasks.push((op, then));
        self.list(name);
    }

    /// The operation goes with the lock's next, or after `hurry`.
    pub fn push_unhurried(&mut self, name: &Name, op: Op, then: T) {
        self.slot(name).line.tasks.push((op, then));
        self.unhurried.push(name.clone());
    }

    pub fn hurry(&mut self) {
        mem::take(&mut self.unhurried)
            .iter()
            .for_each(|name| self.list(name));
    }

    /// The operation goes with the record's next, or after `catch_up`.
    pub fn put_off(&mut self, name: &Name, op: Op, then: T) {
        self.slot(name).line.tasks.push((op, then));
        self.put_off.push(name.clone());
    }

    pub fn has_put_off(&self) -> bool {
        !self.put_off.is_empty()
    }

    pub fn catch_up(&mut self) {
        self.unhurried.append(&mut self.put_off);
    }

    /// Decides about at most `most` of the records that are ready, and those that their riders need.
    pub fn batch(&mut self, partition: usize, most: usize, callers: &dyn Callers) -> Option<Batch> {
        let node = self.node.clone();
        let (mut context, mut commits) = (node.context(partition), Vec::new());
        while commits.is_empty() && self.ready(partition) > 0 {
            let (names, is_open) = self.take_ready(partition, most.min(MAX_BATCH));
            // Sessions go last, since a rider's commit follows its lock's.
            let mut sessions = Sessions::new();
            for name in names {
                if name.is_session() {
                    sessions.entry(name).or_default();
                } else if let Some(commit) = self.propose(&name, &[], &mut context, callers) {
                    if is_open {
                        self.seat_riders((&name, commits.len()), &mut sessions, callers);
                    }
                    commits.push(commit);
                }
            }
            for (name, riders) in sessions {
                commits.extend(self.propose(&name, &riders, &mut context, callers));
            }
        }
        let (draws, paused_until) = (context.value.drawn, context.value.paused_until);
        (!commits.is_empty()).then(|| Batch {
            partition,
            round: self.round,
            call: self
                .node
                .prepare(partition, Work::Commit { commits, draws }, paused_until),
            node: self.node.clone(),
            store: self.store.clone(),
        })
    }

    /// The first names that can share a call, and whether any other record could join them.
    fn take_ready(&mut self, partition: usize, most: usize) -> (Vec<Name>, bool) {
        let (ready, mut names) = (&mut self.ready[partition], Vec::new());
        let mut is_for_full_store = false;
        while names.len() < most
            && let Some(name) = ready.pop_front()
        {
            let Some(slot) = self.slots.get_mut(&name) else {
                continue;
            };
            // One commit that needs room would make a full store refuse the call again.
            let needs_no_room = slot.line.without_room.is_some();
            if !names.is_empty() && (slot.goes_alone || needs_no_room != is_for_full_store) {
                ready.push_front(name);
                break;
            }
            (is_for_full_store, slot.line.is_listed) = (needs_no_room, false);
            names.push(name);
            if slot.goes_alone {
                return (names, false);
            }
        }
        (names, !is_for_full_store)
    }

    /// Gives the sessions the riders of the commit that has this name and this place in its call.
    fn seat_riders(&self, at: (&Name, usize), sessions: &mut Sessions, callers: &dyn Callers) {
        for rider in self.slots[at.0].line.riders(at, callers) {
            let record = &rider.record;
            // One commit can serve any number of sessions, but a call must stay short.
            if (sessions.len() < MAX_BATCH || sessions.contains_key(record))
                && let Some(slot) = self.slots.get(record)
                && (slot.line.takes_riders() && !slot.goes_alone)
                && self.store.partition_of(record) == self.store.partition_of(at.0)
            {
                sessions.entry(record.clone()).or_default().push(rider);
            }
        }
    }

    fn propose(
        &mut self,
        name: &Name,
        riders: &[Rider],
        context: &mut Timed<Context>,
        callers: &dyn Callers,
    ) -> Option<Commit> {
        let Slot { known, line, .. } = &mut **self.slots.get_mut(name)?;
        let sender = (&*self.node, self.rank);
        let (commit, draws) = line.propose((name, known, riders), sender, context, callers)?;
        context.value.drawn += draws;
        Some(commit)
    }

    /// One outcome for each lock of the call.
    pub fn finish(&mut self, mut finished: Finished, callers: &dyn Callers) -> Vec<Outcome<T>> {
        if finished.round != self.round {
            return Vec::new();
        }
        let (node, commits) = (self.node.clone(), finished.call.commits());
        let mut outcomes = Vec::with_capacity(commits.len());
        for (index, commit) in commits.iter().enumerate() {
            let Some(slot) = self.slots.get_mut(&commit.name) else {
                continue;
            };
            let (known, line) = (&mut slot.known, &mut slot.line);
            let mut out = Outcome::new(&commit.name);
            slot.goes_alone = matches!(finished.result, Err(StoreError::Denied(_)));
            match &mut finished.result {
                Ok(reply) => match reply.value.conflicts.get_mut(index).and_then(Option::take) {
                    None => line.committed(known, &node, &reply.value, &mut out),
                    Some(conflict) => {
                        let given = (node.context(finished.partition).value, callers);
                        line.conflicted(known, conflict, given, reply, &mut out);
                    }
                },
                Err(StoreError::Denied(_)) if commits.len() > 1 => line.retry(),
                Err(error @ StoreError::Full(_)) => line.refused_room(error, &mut out),
                Err(error) => line.failed(error, &mut out),
            }
            line.follow_hints(known, &mut out);
            if line.conflicts() > HASTY_CONFLICTS && !line.tasks.is_empty() {
                self.unhurried.push(commit.name.clone());
            } else if !line.tasks.is_empty() {
                self.list(&commit.name);
            } else if known.version == Version::default() && !slot.goes_alone {
                self.slots.remove(&commit.name);
            }
            outcomes.push(out);
        }
        if let Err(StoreError::NotApplied(why) | StoreError::Unknown(why)) = finished.result {
            self.shed(
                finished.partition,
                &StoreError::NotApplied(why),
                &mut outcomes,
            );
        }
        outcomes
    }

    /// Fails all but one call's worth of what waits. Otherwise it would pile up while the store
    /// hangs, and run long after its callers have gone.
    fn shed(&mut self, partition: usize, error: &StoreError, outcomes: &mut Vec<Outcome<T>>) {
        let ready = &mut self.ready[partition];
        for name in ready.drain(..ready.len().saturating_sub(MAX_BATCH)) {
            if let Some(slot) = self.slots.get_mut(&name) {
                let mut out = Outcome::new(&name);
                slot.line.is_listed = false;
                slot.line.fail_all(error, 0, &mut out);
                outcomes.push(out);
            }
        }
    }

    /// Runs everything that has been pushed, one call at a time.
    pub async fn run(&mut self, partition: usize) -> Vec<Outcome<T>> {
        let mut outcomes = Vec::new();
        loop {
            match self.batch(partition, MAX_BATCH, &NoCallers) {
                Some(batch) => outcomes.extend(self.finish(batch.send().await, &NoCallers)),
                None if self.has_unhurried() => {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    self.hurry();
                }
                None => return outcomes,
            }
        }
    }

    /// Takes in another node's change. If that cannot be done, the outcome is in doubt. None if it
    /// has to wait for the reply to a commit.
    pub fn hear(&mut self, name: &Name, from: Version, update: Update) -> Option<Outcome<T>> {
        let mut out = Outcome::new(name);
        match self.slots.get_mut(name) {
            Some(slot) => {
                slot.line.hints.push((from, update));
                if slot.line.is_sent() {
                    return None;
                }
                slot.line.follow_hints(&mut slot.known, &mut out);
            }
            None => out.is_in_doubt = true,
        }
        Some(out)
    }

    /// For a node that stops without waiting for replies, so that it can still take grants back.
    pub fn assume_committed(&mut self) {
        self.round += 1;
        let mut names = Vec::new();
        for (name, slot) in &mut self.slots {
            slot.line.assume_committed(&mut slot.known);
            names.push(name.clone());
        }
        names.iter().for_each(|name| self.list(name));
    }

    /// Forgets the locks that are not in use. One that is idle for long has been renewed anyway.
    pub fn tidy(&mut self) {
        let (now, is_crowded) = (now(), self.slots.len() > MANY_LOCKS);
        let kept = if is_crowded {
            BRIEFLY
        } else {
            BRIEFLY.max(self.node.settings.watchdog_timeout / 2)
        };
        self.slots
            .retain(|_, slot| slot.line.is_busy() || now - slot.used < kept);
    }

    fn slot(&mut self, name: &Name) -> &mut Slot<T> {
        let used = now();
        let slot = self.slots.entry(name.clone()).or_insert_with(|| {
            Box::new(Slot {
                known: Known::default(),
                line: Line::new(used),
                used,
                goes_alone: false,
            })
        });
        slot.used = used;
        slot
    }

    fn list(&mut self, name: &Name) {
        if let Some(Slot { line, .. }) = self.slots.get_mut(name).map(|slot| &mut **slot)
            && !(line.tasks.is_empty() || line.is_sent() || line.is_listed)
        {
            line.is_listed = true;
            self.ready[self.store.partition_of(name)].push_back(name.clone());
        }
    }
}
