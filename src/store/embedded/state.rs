//! Everything that the embedded store holds, and how a call changes it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
};

use crate::{
    map::Map,
    rules::{Id, Millis, Mirror, Name, Trail},
    store::{
        call::{
            Call, Commit, Entry, KeptReceipt, Mark, Retention, TAIL_BYTES, Version, Work, Write,
        },
        reply::{Conflict, Reply, Stamped, Update},
    },
};

/// About how many lapsed receipts one call drops.
const DROPS: usize = 5_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub version: Version,
    pub due: Millis,
    /// Each with its id.
    pub entries: Vec<(u64, Stamped)>,
}

/// What the journal has not been given yet.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    pub records: Map<Name, Rewrite>,
    /// By when they lapse.
    pub receipts: BTreeMap<Millis, Vec<(Id, Stamped)>>,
    pub events: Vec<Stamped>,
    /// By trail and number. None is for one that has been pushed out.
    pub trails: BTreeMap<[u64; 2], Option<Stamped>>,
}

/// How a record's log differs from what the journal has.
#[derive(Clone, Copy, Debug)]
pub struct Rewrite {
    pub saved: usize,
    /// How many of the saved entries still stand.
    pub unchanged: usize,
}

impl Unsaved {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.receipts.is_empty() && self.events.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub records: BTreeMap<Name, Record>,
    due: BTreeSet<(Millis, Name)>,
    flagged: BTreeSet<Name>,
    /// The rank that a write must pass, and until when.
    turns: Map<Name, (u32, Millis)>,
    receipts: Map<Id, Stamped>,
    receipt_ends: BTreeMap<Millis, Vec<Id>>,
    /// Every receipt that lapsed before this has been dropped.
    pub dropped_before: Millis,
    pub events: VecDeque<Stamped>,
    pub next_event: u64,
    /// By trail, oldest first, each with its number.
    pub trails: [VecDeque<(u64, Stamped)>; Trail::ALL.len()],
    pub retention: Retention,
    pub last_drawn: u64,
    /// The sum of the entries' ids.
    pub checksum: u64,
    /// None without a journal.
    pub unsaved: Option<Unsaved>,
}

impl State {
    pub fn call(&mut self, call: &Call, now_us: u64) -> Reply {
        let now = now_us / 1000;
        let mut reply = Reply {
            now_us,
            // A folder that has lost data is refused, so there is nothing to compare.
            mark: Some(Mark::default()),
            ..Reply::default()
        };
        match &call.work {
            Work::Commit { commits, draws } => {
                // The clock is a floor, so that numbers rise even if the data is lost.
                reply.stamp = now_us.max(self.last_drawn + 1);
                if *draws > 0 {
                    self.last_drawn = reply.stamp + draws - 1;
                }
                for commit in commits {
                    let conflict = self.commit(commit, &reply);
                    reply.conflicts.push(conflict);
                }
            }
            Work::Due { skip, limit } => {
                let has_more = self.drop_lapsed(now);
                let (mut records, is_due) =
                    (self.due.iter().peekable(), |next: &&(Millis, Name)| {
                        next.0 <= now
                    });
                let due = std::iter::from_fn(|| records.next_if(is_due)).skip(*skip);
                reply.names = due.take(*limit).map(|(_, name)| name.clone()).collect();
                reply.next_due = has_more
                    .then_some(now)
                    .or(records.next().map(|next| next.0));
            }
            Work::Names {
                prefix,
                after,
                limit,
            } => {
                let records = self.range(prefix, after).take(*limit);
                reply.names = records.map(|(name, _)| name.clone()).collect();
            }
            Work::Tails {
                prefix,
                after,
                limit,
            } => {
                for (name, record) in self.range(prefix, after).take(*limit) {
                    let entry = record.entries.last().map_or(&[][..], |(_, it)| it.bytes());
                    let tail = &entry[entry.len().saturating_sub(TAIL_BYTES)..];
                    reply.tails.extend(name.as_str().as_bytes());
                    let zeros = 1 + TAIL_BYTES - tail.len();
                    reply.tails.extend(std::iter::repeat_n(0, zeros));
                    reply.tails.extend(tail);
                }
            }
            Work::Flagged { after, limit } => {
                let start = Bound::Excluded(after.as_str());
                let names = self.flagged.range::<str, _>((start, Bound::Unbounded));
                reply.names = names.take(*limit).cloned().collect();
            }
            Work::Events { from, count, .. } => {
                let first = self.next_event - self.events.len() as u64;
                let numbers = first.max(*from)..from.saturating_add(*count).min(self.next_event);
                let event = |number| (number, self.events[(number - first) as usize].clone());
                (reply.first_event, reply.events) = (first, numbers.map(event).collect());
            }
            Work::Trail { trail, skip, limit } => {
                let newest = self.trails[*trail as usize].iter().rev();
                reply.events = newest.skip(*skip).take(*limit).cloned().collect();
            }
        }
        reply.next_event = self.next_event;
        reply
    }

    pub fn insert(&mut self, name: &Name, record: Record) {
        self.due.insert((record.due, name.clone()));
        self.records.insert(name.clone(), record);
    }

    pub fn keep_receipt(&mut self, id: Id, until: Millis, receipt: Stamped) {
        self.receipt_ends.entry(until).or_default().push(id);
        self.receipts.insert(id, receipt);
    }

    /// `reply` is that of its call so far.
    fn commit(&mut self, commit: &Commit, reply: &Reply) -> Option<Conflict> {
        let (name, guard, now) = (&commit.name, &commit.guard, reply.now());
        let followed = reply.conflicts.get(guard.follows.clone());
        let record = self.records.get(name);
        let version = record.map_or(Version::default(), |record| record.version);
        let mirror = match version.renewed_until {
            0 => Mirror::Absent,
            _ => Mirror::Ours,
        };
        let receipt = |id: &Id| Some((*id, self.receipts.get(id)?.clone()));
        let receipts = Vec::from_iter(guard.absent.iter().filter_map(receipt));
        let turn = self.turns.get(name).filter(|(_, until)| *until > now);
        let write = commit.write.as_ref();
        let must_wait = write
            .zip(turn)
            .is_some_and(|(write, turn)| write.rank <= turn.0);
        let is_in_time = guard.window.contains(&now);
        if !must_wait
            && (version, Some(&mirror)) == (guard.version, guard.mirror.as_ref())
            && is_in_time
            && receipts.is_empty()
            && followed.is_some_and(|followed| followed.iter().all(Option::is_none))
        {
            if let Some(write) = write {
                self.write(name, write, reply.stamp);
            }
            return None;
        }
        let entries = record.map_or(&[][..], |record| &record.entries);
        let known = entries.get((guard.version.length as usize).wrapping_sub(1));
        let from = match known {
            Some((id, _)) if *id == guard.version.id => guard.version.length as usize,
            _ => 0,
        };
        let entries = entries[from..]
            .iter()
            .map(|(_, entry)| entry.clone())
            .collect();
        if let Some(write) = write.filter(|write| write.turn_ms > 0 && is_in_time && !must_wait) {
            self.turns
                .insert(name.clone(), (write.rank, now + write.turn_ms));
        }
        Some(Conflict {
            update: Update { version, entries },
            mirror,
            is_pinned: false,
            receipts,
        })
    }

    fn write(&mut self, name: &Name, write: &Write, stamp: u64) {
        self.turns.remove(name);
        match write.flag {
            Some(true) => _ = self.flagged.insert(name.clone()),
            Some(false) => _ = self.flagged.remove(name),
            None => {}
        }
        let record = self.records.entry(name.clone()).or_default();
        let was_due = (!record.entries.is_empty()).then_some(record.due);
        let last_stamp = record.entries.last().map(|(_, entry)| entry.stamp());
        let stamp = last_stamp.filter(|_| !write.draws).unwrap_or(stamp);
        let saved = record.entries.len();
        if matches!(write.entry, Entry::Replace(_) | Entry::Remove) {
            for (id, _) in std::mem::take(&mut record.entries) {
                self.checksum = self.checksum.wrapping_sub(id);
            }
            record.entries.reserve_exact(1);
        }
        let unchanged = record.entries.len();
        if let Entry::Append(bytes) | Entry::Replace(bytes) = &write.entry {
            record
                .entries
                .push((write.version.id, Stamped::new(stamp, bytes)));
            self.checksum = self.checksum.wrapping_add(write.version.id);
        }
        if let Some(unsaved) = &mut self.unsaved
            && (saved, saved) != (unchanged, record.entries.len())
        {
            let rewrite = unsaved.records.entry(name.clone());
            let rewrite = rewrite.or_insert(Rewrite { saved, unchanged });
            rewrite.unchanged = rewrite.unchanged.min(unchanged);
        }
        (record.version, record.due) = (write.version, write.due);
        let due = (!record.entries.is_empty()).then_some(record.due);
        if due.is_none() {
            self.records.remove(name);
        }
        if due != was_due {
            was_due.inspect(|&at| _ = self.due.remove(&(at, name.clone())));
            self.due.extend(due.map(|at| (at, name.clone())));
        }
        for event in &write.events {
            let stamped = Stamped::new(stamp, &event.bytes);
            if let Some(trail) = event.trail {
                self.add_to_trail(trail, stamped.clone());
            }
            self.add_event(stamped);
        }
        for KeptReceipt { id, until, bytes } in &write.receipts {
            let receipt = Stamped::new(stamp, bytes);
            if let Some(unsaved) = &mut self.unsaved {
                unsaved
                    .receipts
                    .entry(*until)
                    .or_default()
                    .push((*id, receipt.clone()));
            }
            self.keep_receipt(*id, *until, receipt);
        }
    }

    fn add_event(&mut self, event: Stamped) {
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.events.push(event.clone());
        }
        let excess = (self.events.len() + 1).saturating_sub(self.retention.history.max(1));
        self.events.drain(..excess);
        self.events.push_back(event);
        self.next_event += 1;
    }

    fn add_to_trail(&mut self, trail: Trail, event: Stamped) {
        let events = &mut self.trails[trail as usize];
        let excess = (events.len() + 1).saturating_sub(self.retention.trail.max(1));
        let gone = events.drain(..excess).map(|(number, _)| (number, None));
        for (number, event) in gone.chain([(self.next_event, Some(event.clone()))]) {
            if let Some(unsaved) = &mut self.unsaved {
                unsaved.trails.insert([trail as u64, number], event);
            }
        }
        events.push_back((self.next_event, event));
    }

    /// Returns whether more have lapsed than one call may drop.
    fn drop_lapsed(&mut self, now: Millis) -> bool {
        self.turns.retain(|_, (_, until)| *until > now);
        for _ in 0..DROPS {
            let Some(mut ids) = self
                .receipt_ends
                .first_entry()
                .filter(|ids| *ids.key() <= now)
            else {
                return false;
            };
            match ids.get_mut().pop() {
                Some(id) => _ = self.receipts.remove(&id),
                None => self.dropped_before = ids.remove_entry().0 + 1,
            }
        }
        true
    }

    fn range(&self, prefix: &str, after: &str) -> impl Iterator<Item = (&Name, &Record)> {
        let start = if after < prefix {
            Bound::Included(prefix)
        } else {
            Bound::Excluded(after)
        };
        let records = self.records.range::<str, _>((start, Bound::Unbounded));
        records.take_while(move |(name, _)| name.as_str().starts_with(prefix))
    }
}
