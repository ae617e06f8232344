//! What a node believes a lock's record to be, and how a decision about it becomes a commit.

use crate::{
    rules::{
        Answer, Callers, Context, Decision, Id, Ids, Lock, Mirror, Name, NoCallers, Op, Patch,
        Receipt, Stored, decide,
    },
    store::{
        Commit, Conflict, Entry, Guard, KeptReceipt, NewEvent, StoreError, Update, Version, Write,
    },
};

/// An entry of more rows than this is too large to be copied with each renewal.
const LARGE_ENTRY: usize = 4;

/// The leases that may have changed or ended.
#[derive(Clone, Debug)]
pub enum Touched {
    Tokens(Vec<u64>),
    All,
}

impl Touched {
    pub const NONE: Self = Self::Tokens(Vec::new());

    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (Self::Tokens(tokens), Self::Tokens(more)) => tokens.extend(more),
            (this, _) => *this = Self::All,
        }
    }
}

/// The default is a free lock, which is what a node takes any lock to be that it does not know.
#[derive(Debug, Default)]
pub struct Known {
    pub lock: Lock,
    pub version: Version,
    /// In rows: the log's first entry, and all the rest.
    first_size: usize,
    rest_size: usize,
    last_size: usize,
}

/// A decision whose commit is on its way.
#[derive(Debug)]
pub struct Proposal {
    pub decision: Decision,
    version: Version,
    /// The size of its entry, in rows.
    size: usize,
}

impl Known {
    /// Takes in what the store has shown. After an error, nothing is known.
    pub fn update(&mut self, update: &Update, mirror: Mirror) -> Result<Touched, String> {
        let mut touched = Touched::NONE;
        if update.is_whole() {
            (*self, touched) = (Self::default(), Touched::All);
        }
        for entry in &update.entries {
            let patch: Patch = entry.decode().inspect_err(|_| *self = Self::default())?;
            touched.add(Touched::Tokens(patch.touched().collect()));
            self.count(patch.size(), self.first_size == 0);
            self.lock.apply(patch);
        }
        self.set_version(update.version, mirror);
        if self.lock.needs_later_rules() {
            *self = Self::default();
            return Err("a later release has written this lock; upgrade leasehold".into());
        }
        Ok(touched)
    }

    /// A store may keep the version with the newest entry, and so rewrite that at each renewal. The
    /// next write therefore puts a small one after a large one.
    pub fn ends_in_large_entry(&self) -> bool {
        self.last_size > LARGE_ENTRY
    }

    /// Follows a hint, if it starts at the known version.
    pub fn follow(&mut self, from: Version, update: &Update) -> Option<Touched> {
        let mirror = match (update.version.renewed_until, &self.lock.mirror) {
            (0, Mirror::Ours) => Mirror::Absent,
            (0, mirror) => mirror.clone(),
            _ => Mirror::Ours,
        };
        (from.id == self.version.id).then(|| self.update(update, mirror).ok())?
    }

    pub fn decide<'a>(
        &mut self,
        name: &Name,
        ops: impl IntoIterator<Item = &'a Op>,
        given: (&Context, &[(Id, Receipt)], &dyn Callers),
    ) -> Decision {
        // The log is rewritten when its rest outgrows its start or the lock. So a change costs a
        // few rows on average, however many the lock has.
        let (first, rest) = (self.first_size, self.rest_size);
        let wants_snapshot = |size: usize, rows: usize| rest + size >= first.min(rows + 1);
        decide((name, &mut self.lock), ops, given, wants_snapshot)
    }

    pub fn propose(
        &self,
        name: &Name,
        mut decision: Decision,
        (ids, w): (&Ids, u64),
    ) -> (Commit, Proposal) {
        let (mut version, mut size, effects) = (self.version, 0, &decision.effects);
        let write = decision.change.as_mut().map(|change| {
            version.renewed_until = change.upkeep.renewed_until;
            version.keeper = change.keeper;
            if self.ends_in_large_entry() {
                change.patch.get_or_insert_with(|| Patch {
                    header: self.lock.header.clone(),
                    ..Patch::default()
                });
            }
            let entry = match (change.snapshot.take(), &change.patch) {
                _ if change.is_empty => {
                    version = Version::default();
                    Entry::Remove
                }
                (Some(snapshot), _) => {
                    (version.id, version.length, size) = (ids.next_number(), 1, snapshot.size());
                    Entry::Replace(change.label.put_after(snapshot.encode()))
                }
                (None, Some(patch)) => {
                    (version.id, size) = (ids.next_number(), patch.size());
                    version.length += 1;
                    Entry::Append(change.label.put_after(patch.encode()))
                }
                (None, None) => Entry::Keep,
            };
            let receipts = effects
                .receipts
                .iter()
                .map(|(id, until, receipt)| KeptReceipt {
                    id: *id,
                    until: until.next_multiple_of(1000),
                    bytes: receipt.encode(),
                });
            Write {
                entry,
                fencing: change.fencing.take(),
                events: effects.events.iter().map(NewEvent::of).collect(),
                receipts: receipts.collect(),
                draws: effects.draws > 0,
                grows: effects.grows,
                announces: change.concerns_others,
                flag: change.is_awaited,
                ..Write::touch(version, change.mirror.clone(), change.upkeep.due(w))
            }
        });
        // A guard does not cover a Redisson holder's count and time to live, so those are loaded.
        let is_stale = write.is_none() && matches!(self.lock.mirror, Mirror::Foreign(_));
        let commit = Commit {
            name: name.clone(),
            guard: Guard {
                version: self.version,
                mirror: (!is_stale).then(|| self.lock.mirror.clone()),
                is_pinned: Some(self.lock.is_pinned).filter(|&is| is || effects.admits),
                window: decision.window.clone(),
                absent: effects.absent.clone(),
                follows: 0..0,
            },
            write,
            is_relied_on: false,
        };
        let proposal = Proposal {
            decision,
            version,
            size,
        };
        (commit, proposal)
    }

    /// Takes in a decision that the store has committed with this stamp.
    pub fn adopt(&mut self, proposal: &mut Proposal, stamp: u64) -> Touched {
        let Some(change) = proposal.decision.change.take() else {
            return Touched::NONE;
        };
        let mut touched = Vec::new();
        if let Some(mut patch) = change.patch {
            patch.resolve(stamp);
            touched.extend(patch.touched());
            self.count(proposal.size, proposal.version.length <= 1);
            self.lock.apply(patch);
        }
        self.set_version(proposal.version, change.mirror);
        Touched::Tokens(touched)
    }

    fn count(&mut self, size: usize, is_first: bool) {
        self.last_size = size;
        if is_first {
            (self.first_size, self.rest_size) = (size, 0);
        } else {
            self.rest_size += size;
        }
    }

    fn set_version(&mut self, version: Version, mirror: Mirror) {
        self.version = version;
        self.lock.mirror = mirror;
        (self.lock.renewed_until, self.lock.keeper) = (version.renewed_until, version.keeper);
    }
}

/// The answer of a record that a conflict of `Commit::load` shows. Nothing is written.
pub fn peek(
    name: &Name,
    conflict: Option<Conflict>,
    context: &Context,
    op: &Op,
) -> Result<Answer, StoreError> {
    let (mut known, conflict) = (Known::default(), conflict.unwrap_or_default());
    known
        .update(&conflict.update, conflict.mirror)
        .map_err(StoreError::NotApplied)?;
    let mut decision = known.decide(name, [op], (context, &[], &NoCallers));
    Ok(decision.answers.swap_remove(0))
}
