//! A call as one SQL statement. The files in sql/ have the functions, with arguments in this order.

use std::collections::BTreeMap;

use tokio_postgres::types::{ToSql, Type};

use super::PostgresOptions;
use crate::{
    rules::{Fencing, Id, Mirror},
    store::{Call, Commit, Entry, Mark, Version, Work, Write},
};

/// The last byte of a stored version.
pub const MIRRORS: [Mirror; 2] = [Mirror::Absent, Mirror::Ours];

type Argument<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

pub struct Query<'a> {
    function: &'static str,
    /// All but the first, which is the deadline.
    arguments: Vec<Argument<'a>>,
    /// Whether it matters if it runs after its caller has moved on.
    pub is_lasting: bool,
}

impl<'a> Query<'a> {
    pub fn of(call: &'a Call, options: &PostgresOptions) -> Self {
        let new = |function| Self::new(function, call.seen, call.pause_ms);
        match &call.work {
            Work::Commit { commits, draws } => {
                let only_relies = |commit: &Commit| commit.is_relied_on && commit.write.is_none();
                let given = (call.paused_until, *draws, commits.iter().any(only_relies));
                new("run_commits").commits(commits, given, options)
            }
            Work::Due { skip, limit } => new("list_due").number(*skip).number(*limit),
            Work::Names {
                prefix,
                after,
                limit,
            } => new("list_names").text(prefix).text(after).number(*limit),
            Work::Tails {
                prefix,
                after,
                limit,
            } => new("list_tails").text(prefix).text(after).number(*limit),
            Work::Trail { trail, skip, limit } => {
                let trail = new("list_trail").number(*trail as u8);
                trail.number(*skip).number(*limit)
            }
            Work::Flagged { after, limit } => new("list_flagged").text(after).number(*limit),
            Work::Events {
                from,
                count,
                containing,
            } => {
                let range = new("list_events").number(*from);
                range.number(from.saturating_add(*count)).text(containing)
            }
        }
    }

    /// Commits nothing, but is answered only once a write has been confirmed.
    pub fn probe(options: &PostgresOptions) -> Self {
        Self::new("run_commits", Mark::default(), 0).commits(&[], (0, 0, true), options)
    }

    /// The names that other nodes have announced in the writes after this one.
    pub fn hints(after: u64, options: &PostgresOptions) -> Self {
        let query = Self::new("list_hints", Mark::default(), 0);
        query.number(after).number(options.node)
    }

    pub fn statement(&self, options: &PostgresOptions) -> String {
        let places = Vec::from_iter((1..=self.arguments.len() + 1).map(|n| format!("${n}")));
        let (schema, function) = (&options.settings.schema, self.function);
        format!(
            r#"SELECT * FROM "{schema}".{function}({})"#,
            places.join(",")
        )
    }

    pub fn arguments<'b>(&'b self, not_after_us: &'b i64) -> Vec<(&'b (dyn ToSql + Sync), Type)> {
        let rest = (self.arguments.iter()).map(|(value, kind)| (&**value as _, kind.clone()));
        [(not_after_us as _, Type::INT8)]
            .into_iter()
            .chain(rest)
            .collect()
    }

    fn new(function: &'static str, seen: Mark, pause_ms: u64) -> Self {
        let query = Self {
            function,
            arguments: Vec::new(),
            is_lasting: false,
        };
        query
            .number(seen.epoch)
            .number(seen.writes)
            .number(pause_ms)
    }

    fn commits(
        mut self,
        commits: &'a [Commit],
        (known_pause, draws, must_save): (u64, u64, bool),
        options: &PostgresOptions,
    ) -> Self {
        let all = || commits.iter();
        let writes = || all().map(|commit| commit.write.as_ref());
        let placed = || (1_i64..).zip(all());
        let placed_writes = || {
            (1_i64..)
                .zip(writes())
                .filter_map(|(at, it)| Some((at, it?)))
        };
        self.is_lasting = writes().flatten().any(Write::is_lasting);

        let absent = placed().flat_map(|(at, it)| it.guard.absent.iter().map(move |id| (at, id)));
        let yielded = placed_writes().flat_map(|(at, write)| {
            let rows = write.fencing.iter().flat_map(|fencing| &fencing.yielded);
            rows.map(move |&row| (at, signed(row)))
        });
        let events = placed_writes().flat_map(|(at, it)| it.events.iter().map(move |e| (at, e)));
        // One statement cannot write a row twice, so of two receipts with one id the later stays.
        let receipts: BTreeMap<Id, _> = placed_writes()
            .flat_map(|(at, write)| write.receipts.iter().map(move |kept| (kept.id, (at, kept))))
            .collect();
        let receipts = || receipts.values().copied();

        self.number(known_pause)
            .number(draws)
            .with(must_save, Type::BOOL)
            .number(options.retention.history)
            .number(options.retention.trail)
            .number(options.node)
            .bytes(all().map(|it| it.name.as_str().as_bytes()))
            .bytes(all().map(|it| version(it.guard.version, it.guard.mirror.as_ref())))
            .numbers(all().map(|it| signed(*it.guard.window.start())))
            .numbers(all().map(|it| signed(*it.guard.window.end())))
            .switches(all().map(|it| it.guard.is_pinned))
            .array(writes().map(|it| it.map(action)), Type::TEXT_ARRAY)
            .bytes(writes().map(|it| it.map(|it| version(it.version, Some(&it.mirror)))))
            .bytes(writes().map(|it| it.and_then(entry)))
            .bytes(writes().map(|it| it?.fencing.as_ref().map(fences)))
            .numbers(writes().map(|it| {
                it.filter(|it| it.entry != Entry::Remove)
                    .map(|it| signed(it.due))
            }))
            .switches(writes().map(|it| it.map(|it| it.draws)))
            .switches(writes().map(|it| it?.flag))
            .switches(writes().map(|it| it.map(|it| it.announces)))
            .numbers(writes().map(|it| it.map(|it| signed(it.rank))))
            .numbers(writes().map(|it| it.map(|it| signed(it.turn_ms))))
            .numbers(absent.clone().map(|(at, _)| at))
            .bytes(absent.map(|(_, id)| &id.0[..]))
            .numbers(yielded.clone().map(|(at, _)| at))
            .numbers(yielded.map(|(_, row)| row))
            .numbers(events.clone().map(|(at, _)| at))
            .numbers(events.clone().map(|(_, it)| it.trail.map(|it| it as i64)))
            .bytes(events.map(|(_, event)| &event.bytes))
            .numbers(receipts().map(|(at, _)| at))
            .bytes(receipts().map(|(_, kept)| &kept.id.0[..]))
            .numbers(receipts().map(|(_, kept)| signed(kept.until)))
            .bytes(receipts().map(|(_, kept)| &kept.bytes))
            .numbers(all().map(|it| signed(it.guard.follows.start + 1)))
            .numbers(all().map(|it| signed(it.guard.follows.end)))
    }

    fn with(mut self, value: impl Value<'a>, kind: Type) -> Self {
        self.arguments.push((Box::new(value), kind));
        self
    }

    fn number(self, number: impl TryInto<i64>) -> Self {
        self.with(signed(number), Type::INT8)
    }

    fn text(self, text: &'a str) -> Self {
        self.with(text.as_bytes(), Type::BYTEA)
    }

    fn array(self, values: impl Iterator<Item: Value<'a>>, kind: Type) -> Self {
        self.with(Vec::from_iter(values), kind)
    }

    fn numbers(self, values: impl Iterator<Item: Value<'a>>) -> Self {
        self.array(values, Type::INT8_ARRAY)
    }

    fn bytes(self, values: impl Iterator<Item: Value<'a>>) -> Self {
        self.array(values, Type::BYTEA_ARRAY)
    }

    fn switches(self, values: impl Iterator<Item = Option<bool>>) -> Self {
        self.array(values, Type::BOOL_ARRAY)
    }
}

trait Value<'a>: ToSql + Send + Sync + 'a {}

impl<'a, T: ToSql + Send + Sync + 'a> Value<'a> for T {}

/// What is too large stands for "never" or "all".
pub fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// With its mirror, so that one comparison checks both. A record that does not exist has no bytes.
fn version(version: Version, mirror: Option<&Mirror>) -> Vec<u8> {
    match MIRRORS.iter().position(|known| Some(known) == mirror) {
        Some(0) if version == Version::default() => Vec::new(),
        mirror => [
            &version.to_bytes()[..],
            &[mirror.map_or(u8::MAX, |it| it as u8)],
        ]
        .concat(),
    }
}

fn action(write: &Write) -> &'static str {
    match write.entry {
        Entry::Keep => "keep",
        Entry::Append(_) => "append",
        Entry::Replace(_) => "replace",
        Entry::Remove => "remove",
    }
}

fn entry(write: &Write) -> Option<&[u8]> {
    match &write.entry {
        Entry::Append(bytes) | Entry::Replace(bytes) => Some(bytes),
        Entry::Keep | Entry::Remove => None,
    }
}

fn fences(fencing: &Fencing) -> Vec<u8> {
    let numbers = (fencing.fences.iter()).flat_map(|fence| [fence.row, fence.token, fence.until]);
    numbers
        .flat_map(|number| signed(number).to_be_bytes())
        .collect()
}
