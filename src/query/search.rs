//! The held locks that pass some filters, counted, sorted and in pages.
//!
//! It goes through the locks' labels, and loads only those of the page.

use serde::{Deserialize, Serialize};

use super::reader::{Reader, give_way};
use crate::{
    node::{Failure, Timed},
    rules::{Answer, HolderFilter, Label, LockState, Millis, Name, Op},
    store::Work,
};

/// The most waiters that a page lists for each lock.
const WAITERS_SHOWN: usize = 10;
/// How many labels one call of the store lists. Renewals wait for no more than that.
const STEP: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sort {
    Name,
    /// Longest first.
    Held,
    /// Most first.
    Waiting,
}

pub struct Search {
    /// Any of these. `""` is for all, and none may start with another.
    pub prefixes: Vec<String>,
    pub is_named: Box<dyn Fn(&str) -> bool>,
    pub holder: HolderFilter,
    pub held_for_ms: Millis,
    /// Only locks with waiters, whoever holds them.
    pub is_awaited: bool,
    pub sort: Sort,
}

/// Where a lock comes in a search's order.
type Position = (u64, Name);

/// Where a page ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bookmark {
    pub sort: Sort,
    total: u64,
    last: Position,
}

pub struct Found {
    pub locks: Vec<(Name, Timed<LockState>)>,
    /// As counted for the first page.
    pub total: u64,
    pub next: Option<Bookmark>,
}

/// The first few of all the locks that match.
struct Shortlist<'a> {
    after: Option<&'a Position>,
    room: usize,
    best: Vec<Position>,
    count: u64,
}

impl Bookmark {
    /// In the order of names, for a first page that had no `total`.
    pub fn after(name: Name) -> Self {
        Self {
            sort: Sort::Name,
            total: 0,
            last: (0, name),
        }
    }
}

impl Search {
    /// Whether it passes all but the filters for its name and its holder.
    fn admits(&self, label: &Label, now: Millis) -> bool {
        let is_old_enough = match label.leases {
            0 => self.held_for_ms == 0 && (label.is_reserved || self.is_awaited),
            _ => now.saturating_sub(label.acquired_at) >= self.held_for_ms,
        };
        is_old_enough && (label.waiting > 0 || !self.is_awaited)
    }

    fn rank(&self, label: &Label) -> u64 {
        match self.sort {
            Sort::Name => 0,
            Sort::Held if label.leases == 0 => u64::MAX,
            Sort::Held => label.acquired_at,
            Sort::Waiting => (u32::MAX - label.waiting).into(),
        }
    }
}

impl Shortlist<'_> {
    fn offer(&mut self, rank: u64, name: &str) {
        if self
            .after
            .is_none_or(|(before, last)| (rank, name) > (*before, last.as_str()))
        {
            self.count += 1;
            self.best.push((rank, Name::stored(name)));
        }
        if self.best.len() > 2 * self.room {
            self.best.select_nth_unstable(self.room);
            self.best.truncate(self.room);
        }
    }
}

impl Reader {
    pub async fn search(
        &self,
        search: &Search,
        after: Option<Bookmark>,
        limit: usize,
    ) -> Result<Found, Failure> {
        let _permits = self.admit_listing().await?;
        let mut shortlist = Shortlist {
            after: after.as_ref().map(|after| &after.last),
            room: limit,
            best: Vec::new(),
            count: 0,
        };
        for prefix in &search.prefixes {
            for partition in 0..self.store.partitions() {
                self.scan(search, (prefix, partition), &mut shortlist)
                    .await?;
            }
        }
        let Shortlist {
            mut best, count, ..
        } = shortlist;
        best.sort_unstable();
        best.truncate(limit);

        let names = best.iter().map(|(_, name)| name.clone());
        let mut locks = self.matching(search, names.collect()).await?;
        locks.sort_by_cached_key(|(name, _)| best.iter().position(|(_, other)| other == name));
        // A label outlasts its lease until a node has seen that end.
        let gone = (best.len() - locks.len()) as u64;
        let total = after.map_or(count - gone, |after| after.total);
        let (sort, last) = (search.sort, best.pop().filter(|_| count > limit as u64));
        let next = last.map(|last| Bookmark { sort, total, last });
        Ok(Found { locks, total, next })
    }

    async fn scan(
        &self,
        search: &Search,
        (prefix, partition): (&str, usize),
        shortlist: &mut Shortlist<'_>,
    ) -> Result<(), Failure> {
        // A later page in the order of names needs no count, so it can start late and stop early.
        let start = shortlist.after.filter(|_| search.sort == Sort::Name);
        let (mut after, enough, mut limit) = match start {
            Some((_, last)) => (
                last.to_string(),
                shortlist.count + shortlist.room as u64,
                shortlist.room + 1,
            ),
            None => (Name::BEFORE_LOCKS.into(), u64::MAX, STEP),
        };
        let has_holder = search.holder.by_label();
        while shortlist.count <= enough {
            give_way().await;
            limit = limit.min(STEP);
            let work = Work::Tails {
                prefix: prefix.into(),
                after,
                limit,
            };
            let reply = self.ask(partition, work).await?;
            let (tails, mut unsure) = (Vec::from_iter(reply.value.tails()), Vec::new());
            for (name, tail) in tails.iter().filter(|(name, _)| (search.is_named)(name)) {
                let label = Label::read(tail);
                match label.and_then(|label| Some((label, has_holder(&label)?))) {
                    Some((label, true)) if search.admits(&label, reply.now) => {
                        shortlist.offer(search.rank(&label), name);
                    }
                    Some(_) => {}
                    None => unsure.push(Name::stored(name)),
                }
            }
            for (name, state) in self.matching(search, unsure).await? {
                shortlist.offer(search.rank(&Label::of_state(&state.value)), name.as_str());
            }
            match tails.last().filter(|_| tails.len() == limit) {
                Some((last, _)) => (after, limit) = (last.to_string(), STEP),
                None => break,
            }
        }
        Ok(())
    }

    /// Loads these locks, and keeps those that match now.
    async fn matching(
        &self,
        search: &Search,
        names: Vec<Name>,
    ) -> Result<Vec<(Name, Timed<LockState>)>, Failure> {
        let (token, waiters) = (None, WAITERS_SHOWN);
        let answers = self.answers(names, &Op::Inspect { token, waiters }).await?;
        let matching = answers.into_iter().filter_map(|(name, answer)| {
            let (at, Answer::State(state)) = answer.split() else {
                return None;
            };
            let matches = search.admits(&Label::of_state(&state), at.now);
            (matches && search.holder.matches_any(&state)).then(|| (name, at.with(state)))
        });
        Ok(matching.collect())
    }
}
