//! What a store is asked.
//!
//! A *record* is what a store keeps under one name: a version, a time at which it is due, and a log
//! of *entries*, which are bytes to the store.

use std::ops::{Range, RangeInclusive};

use crate::rules::{Event, Fencing, Id, Label, Millis, Mirror, Name, NodeId, Stored, Trail};

/// The most locks that one call decides about, and the most sessions. A script blocks Redis while
/// it runs.
pub const MAX_BATCH: usize = 128;
/// Part of the stored format, as Redis keeps tails in an index; see `tails.lua`.
pub const TAIL_BYTES: usize = Label::BYTES;

#[derive(Clone, Debug)]
pub struct Call {
    /// By this a store knows a call that reaches it twice.
    pub id: Id,
    /// How far the caller has seen the partition get. A store that is not that far has lost data,
    /// and notes a pause of `pause_ms`.
    pub seen: Mark,
    pub pause_ms: Millis,
    /// The end of the last pause that the caller knows of. If there is a later one, no guard holds.
    pub paused_until: Millis,
    pub work: Work,
}

/// A point in a partition's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    /// When it drew its first number or last lost data, in microseconds. Zero before that.
    pub epoch: u64,
    /// How many calls have written to it.
    pub writes: u64,
}

#[derive(Clone, Debug)]
pub enum Work {
    /// Each commit is for another name, and stands or fails by its own guard. Together they need
    /// `draws` numbers, which the store draws as one run above all that it has drawn, and above its
    /// clock in microseconds. The first of them is the call's *stamp*.
    Commit { commits: Vec<Commit>, draws: u64 },
    /// Lists the records that are due, oldest first, and drops some receipts that have lapsed.
    Due { skip: usize, limit: usize },
    /// Lists the records with this prefix, in order, after `after`.
    Names {
        prefix: String,
        after: String,
        limit: usize,
    },
    /// The same, each with the last `TAIL_BYTES` of its newest entry, after zeros if that is shorter.
    Tails {
        prefix: String,
        after: String,
        limit: usize,
    },
    /// Lists the records that are flagged, in order, after `after`.
    Flagged { after: String, limit: usize },
    /// Of the `count` events that are numbered from `from` on, at least those with this text.
    Events {
        from: u64,
        count: u64,
        containing: String,
    },
    /// Lists a trail's events, newest first, after the `skip` newest.
    Trail {
        trail: Trail,
        skip: usize,
        limit: usize,
    },
}

/// How many events a store keeps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub history: usize,
    /// For each trail.
    pub trail: usize,
}

/// The default is that of a record that does not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version {
    /// Of the newest entry. Its writer chose it, and no other entry has it.
    pub id: u64,
    /// How many entries the log has.
    pub length: u32,
    /// These two can change without an entry. Such a change need not survive a crash of a store
    /// that only one node uses.
    pub renewed_until: Millis,
    pub keeper: NodeId,
}

/// Without a write, it checks what a node believes, or loads a record.
#[derive(Clone, Debug)]
pub struct Commit {
    pub name: Name,
    pub guard: Guard,
    pub write: Option<Write>,
    /// Its outcome counts only once replicas have all that it rests on.
    pub is_relied_on: bool,
}

#[derive(Clone, Debug)]
pub struct Guard {
    pub version: Version,
    /// A foreign one matches if its owners do. None matches nothing.
    pub mirror: Option<Mirror>,
    /// Whether a lease that has yielded is still pinned, counting the write's own. None matches both.
    pub is_pinned: Option<bool>,
    /// On the store's clock.
    pub window: RangeInclusive<Millis>,
    /// Receipts that must not exist.
    pub absent: Vec<Id>,
    /// Earlier commits of the same call, by their places from 0, which must all hold.
    pub follows: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub version: Version,
    pub entry: Entry,
    pub due: Millis,
    /// `Ours` makes the mirror expire at `version.renewed_until`, and `Absent` removes it.
    pub mirror: Mirror,
    pub fencing: Option<Fencing>,
    pub events: Vec<NewEvent>,
    pub receipts: Vec<KeptReceipt>,
    /// Its bytes are stored with the call's stamp if this is set, else with the record's last.
    pub draws: bool,
    /// A store that is full refuses it.
    pub grows: bool,
    /// Other nodes get a hint.
    pub announces: bool,
    /// Sets or clears the record's flag. A store that only one node uses may forget flags in a crash.
    pub flag: Option<bool>,
    /// If its guard fails, writes of this rank or lower fail for the next `turn_ms`, so that its
    /// retry gets through. Without that, a node that is nearer to the store could always win. A write
    /// that misses its window gets no turn, since its node may have moved on long ago.
    pub rank: u32,
    pub turn_ms: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// The log stays as it is.
    Keep,
    Append(Vec<u8>),
    /// This becomes the whole log.
    Replace(Vec<u8>),
    /// The record goes.
    Remove,
}

/// Bytes for the history.
#[derive(Clone, Debug)]
pub struct NewEvent {
    pub bytes: Vec<u8>,
    /// Where they are kept as well, with their number in the history.
    pub trail: Option<Trail>,
}

impl NewEvent {
    pub fn of(event: &Event) -> Self {
        Self {
            bytes: event.encode(),
            trail: event.trail(),
        }
    }
}

/// Bytes that are kept under an id until a time, or a little longer. No two locks share an id.
#[derive(Clone, Debug)]
pub struct KeptReceipt {
    pub id: Id,
    /// Receipts with the same time are dropped together, so it should be round.
    pub until: Millis,
    pub bytes: Vec<u8>,
}

impl Version {
    pub const BYTES: usize = 28;

    /// As the shared stores keep it.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&self.id.to_be_bytes());
        bytes[8..12].copy_from_slice(&self.length.to_be_bytes());
        bytes[12..20].copy_from_slice(&self.renewed_until.to_be_bytes());
        bytes[20..].copy_from_slice(&self.keeper.to_be_bytes());
        bytes
    }

    /// Reads the start of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let number = |at: usize| Some(u64::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
        Some(Self {
            id: number(0)?,
            length: u32::from_be_bytes(*bytes.get(8..)?.first_chunk()?),
            renewed_until: number(12)?,
            keeper: number(20)?,
        })
    }
}

impl Commit {
    /// Fails with the whole record, unless there is none.
    pub fn load(name: Name) -> Self {
        let guard = Guard {
            version: Version::default(),
            mirror: Some(Mirror::Absent),
            is_pinned: None,
            window: 0..=Millis::MAX,
            absent: Vec::new(),
            follows: 0..0,
        };
        Self {
            name,
            guard,
            write: None,
            is_relied_on: false,
        }
    }
}

impl Write {
    /// One that changes only the version and when the record is due.
    pub fn touch(version: Version, mirror: Mirror, due: Millis) -> Self {
        Self {
            version,
            entry: Entry::Keep,
            due,
            mirror,
            fencing: None,
            events: Vec::new(),
            receipts: Vec::new(),
            draws: false,
            grows: false,
            announces: false,
            flag: None,
            rank: 0,
            turn_ms: 0,
        }
    }

    /// Whether it must be durable, and must not be made twice or late.
    pub fn is_lasting(&self) -> bool {
        let has_entry = match self.entry {
            Entry::Keep => false,
            Entry::Append(_) | Entry::Replace(_) | Entry::Remove => true,
        };
        has_entry || !self.events.is_empty() || !self.receipts.is_empty()
    }
}

impl Call {
    pub fn commits(&self) -> &[Commit] {
        match &self.work {
            Work::Commit { commits, .. } => commits,
            _ => &[],
        }
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.commits().iter().flat_map(|commit| &commit.write)
    }
}
