//! The scripts, and how a call becomes their arguments.

use std::sync::LazyLock;

use redis::Cmd;

use super::{
    keys::{Keys, redisson_counter},
    options::RedisOptions,
};
use crate::{
    rules::{Millis, Mirror, Trail, millis},
    store::{
        call::{Call, Commit, Entry, Version, Work, Write},
        url::Topology,
    },
};

/// Stands for "no deadline" in Lua, whose numbers are doubles.
pub const NEVER: Millis = 1 << 52;
/// A call's receipt outlasts its repeat by about this much.
const CALL_SLACK_MS: Millis = 5_000;

const BEGIN: &str = include_str!("scripts/begin.lua");
const COMMIT: &str = concat!(
    include_str!("scripts/mirror.lua"),
    include_str!("scripts/tails.lua"),
    include_str!("scripts/commit.lua")
);
const WHEN_FULL: &str = "#!lua flags=allow-oom\n";

/// Redis refuses this one outright when it is out of memory.
static GROW: LazyLock<Source> = LazyLock::new(|| Source::new("#!lua\n", COMMIT));
/// Renewals and releases work in a full Redis.
static SHRINK: LazyLock<Source> = LazyLock::new(|| Source::new(WHEN_FULL, COMMIT));
static READ: LazyLock<Source> =
    LazyLock::new(|| Source::new(WHEN_FULL, include_str!("scripts/read.lua")));

struct Source {
    text: String,
    sha: String,
}

impl Source {
    fn new(shebang: &str, body: &str) -> Self {
        let text = [shebang, BEGIN, body].concat();
        Self {
            sha: redis::Script::new(&text).get_hash().into(),
            text,
        }
    }
}

/// One argument: MessagePack values, one after the other.
#[derive(Default)]
struct Row(Vec<u8>);

impl Row {
    fn number(&mut self, number: impl TryInto<u64>) -> &mut Self {
        let number = number.try_into().unwrap_or(NEVER).min(2 * NEVER);
        let _ = rmp::encode::write_uint(&mut self.0, number);
        self
    }

    fn flag(&mut self, flag: bool) -> &mut Self {
        let _ = rmp::encode::write_bool(&mut self.0, flag);
        self
    }

    /// As a string, since Redis's MessagePack has no type for bytes.
    fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        let _ = rmp::encode::write_str_len(&mut self.0, bytes.len() as u32);
        self.0.extend_from_slice(bytes);
        self
    }

    /// A number that only Redis reads. Lua would be slow to format it.
    fn digits(&mut self, number: u64) -> &mut Self {
        self.bytes(itoa::Buffer::new().format(number.min(NEVER)))
    }

    fn version(&mut self, version: Version) -> &mut Self {
        self.bytes(version.to_bytes())
    }

    fn mirror(&mut self, mirror: Option<&Mirror>) -> &mut Self {
        match mirror {
            None => self.bytes(""),
            Some(Mirror::Absent) => self.bytes("absent"),
            Some(Mirror::Ours) => self.bytes("ours"),
            Some(Mirror::Data) => self.bytes("data"),
            Some(Mirror::Foreign(holders)) => {
                let owners = holders.iter().map(|holder| holder.owner.as_str());
                self.bytes(String::from_iter(["foreign"].into_iter().chain(owners)))
            }
        }
    }

    fn range(&mut self, prefix: &str, after: &str, limit: usize) -> &mut Self {
        // In the index, a zero byte follows each name.
        let start = if after < prefix {
            ["[", prefix, ""]
        } else {
            ["[", after, "\u{1}"]
        };
        self.bytes(start.concat()).bytes(prefix).number(limit)
    }

    fn write(&mut self, write: &Write) {
        self.number(write.rank).number(write.turn_ms);
        match write.mirror {
            Mirror::Ours => self.digits(write.version.renewed_until),
            Mirror::Absent => self.digits(0),
            Mirror::Foreign(_) | Mirror::Data => self.bytes(""),
        };
        let (action, entry): (u8, &[u8]) = match &write.entry {
            Entry::Keep => (1, &[]),
            Entry::Append(entry) => (2, entry),
            Entry::Replace(entry) => (3, entry),
            Entry::Remove => (4, &[]),
        };
        self.number(action)
            .version(write.version)
            .bytes(entry)
            .digits(write.due);
        let trails = write.events.iter().map(|event| event.trail);
        self.flag(write.draws)
            .flag(write.announces)
            .number(write.flag.map_or(0, |is_set| 1 + u8::from(is_set)))
            .bytes(Vec::from_iter(
                trails.map(|trail| trail.map_or(0, trail_number)),
            ));
        // In an array, since there can be more than Lua's stack holds.
        let rest = write.events.len() + 3 * write.receipts.len();
        if rest > 0 {
            let _ = rmp::encode::write_array_len(&mut self.0, rest as u32);
        }
        for event in &write.events {
            self.bytes(&event.bytes);
        }
        for receipt in &write.receipts {
            self.digits(receipt.until)
                .bytes(receipt.id.0)
                .bytes(&receipt.bytes);
        }
    }

    /// Moves the row into the command.
    fn end(&mut self, command: &mut Cmd) {
        command.arg(&self.0);
        self.0.clear();
    }
}

/// How one attempt at a call is sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempt {
    /// On Redis's clock. The script does nothing after this.
    pub not_after: Millis,
    /// An earlier attempt's outcome is unknown.
    pub is_repeat: bool,
    /// Redis does not know the script. `EVAL` caches it, and only on the server that needs it.
    pub with_source: bool,
}

#[derive(Debug)]
pub struct Script {
    pub keys: Keys,
    with_redisson: bool,
    /// How long after its deadline a call may still be repeated.
    repeat_ms: Millis,
    /// The argument that is the same for every commit.
    constants: Vec<u8>,
}

impl Script {
    pub fn new(options: &RedisOptions) -> Self {
        let is_cluster = options.url.topology == Topology::Cluster;
        let keys = Keys::new(&options.key_prefix, options.url.db, is_cluster);
        // More than an even share: a busy lock's followers need room to lag.
        let share = |size: usize| format!("-{}", size.div_ceil(if is_cluster { 10 } else { 1 }));
        // Redisson's keys for a name lie in other slots than ours.
        let with_redisson = !is_cluster;
        let mut row = Row::default();
        row.bytes(&keys.scope)
            .bytes(&keys.channel)
            .number(options.node);
        row.bytes(share(options.retention.history));
        row.bytes(share(options.retention.trail))
            .flag(with_redisson);
        row.flag(options.settings.token_counter);
        Self {
            keys,
            with_redisson,
            repeat_ms: 2 * millis(options.timeout) + CALL_SLACK_MS,
            constants: row.0,
        }
    }

    pub fn command(&self, partition: usize, call: &Call, attempt: Attempt) -> Cmd {
        let source = match call.work {
            Work::Commit { .. } if call.writes().any(|write| write.grows) => &GROW,
            Work::Commit { .. } => &SHRINK,
            _ => &READ,
        };
        let (commits, bookkeeping) = (call.commits(), self.keys.bookkeeping(partition));
        let declared = self.declare(partition, commits);
        let mut command = Cmd::with_capacity(16 + 5 * commits.len(), 512 + 512 * commits.len());
        if attempt.with_source {
            command.arg("EVAL").arg(&source.text);
        } else {
            command.arg("EVALSHA").arg(&source.sha);
        }
        command.arg(bookkeeping.len() + declared.keys.len());
        command.arg(bookkeeping).arg(&declared.keys);
        let row = &mut Row(Vec::with_capacity(512));
        row.number(attempt.not_after)
            .number(call.seen.epoch)
            .number(call.seen.writes);
        row.number(call.pause_ms).end(&mut command);
        match &call.work {
            Work::Commit { draws, .. } => {
                command.arg(&self.constants);
                let kept_until = attempt.not_after.saturating_add(self.repeat_ms);
                row.bytes(call.id.0)
                    .digits(kept_until)
                    .flag(attempt.is_repeat);
                row.number(call.paused_until)
                    .number(commits.len())
                    .number(*draws);
                row.number(declared.first_counter)
                    .number(declared.last_counter);
                row.end(&mut command);
                write_commits(&mut command, row, commits, &declared.indexes);
            }
            Work::Due { skip, limit } => row.number(*skip).number(*limit).end(command.arg("due")),
            Work::Names {
                prefix,
                after,
                limit,
            } => row.range(prefix, after, *limit).end(command.arg("names")),
            Work::Tails {
                prefix,
                after,
                limit,
            } => row.range(prefix, after, *limit).end(command.arg("tails")),
            Work::Trail { trail, skip, limit } => {
                row.number(trail_number(*trail)).number(*skip);
                row.number(*limit).end(command.arg("trail"));
            }
            Work::Flagged { after, limit } => {
                row.bytes(after).number(*limit).end(command.arg("flagged"));
            }
            Work::Events {
                from,
                count,
                containing,
            } => {
                row.number(*from).number(*count).bytes(containing);
                row.end(command.arg("events"));
            }
        }
        command
    }

    /// Puts together the keys that are usually absent, so that one `EXISTS` checks them all.
    fn declare(&self, partition: usize, commits: &[Commit]) -> Declared {
        let (mut keys, mut indexes) = (Vec::new(), vec![[0; 2]; commits.len()]);
        let before = self.keys.bookkeeping(partition).len();
        let mut add = |column: usize, wanted: &dyn Fn(&Commit) -> bool| {
            for (commit, indexes) in commits.iter().zip(&mut indexes) {
                if commit.name.is_lock() && wanted(commit) {
                    let key = self.keys.mirror(partition, &commit.name);
                    keys.push(if column == 0 {
                        key
                    } else {
                        redisson_counter(&key)
                    });
                    indexes[column] = before + keys.len();
                }
            }
            before + keys.len()
        };
        let is_absent = |commit: &Commit| commit.guard.mirror == Some(Mirror::Absent);
        let needs_token = |write: &Write| write.draws && write.mirror == Mirror::Ours;
        let first_counter = add(0, &is_absent) + 1;
        let last_counter = add(1, &|commit| {
            self.with_redisson && commit.write.as_ref().is_some_and(needs_token)
        });
        add(0, &|commit| !is_absent(commit));
        Declared {
            keys,
            indexes,
            first_counter,
            last_counter,
        }
    }
}

/// A call's keys after the bookkeeping ones. Indexes are into Lua's `KEYS`, and zero is none.
struct Declared {
    keys: Vec<String>,
    /// Of each commit's mirror and its RFencedLock counter.
    indexes: Vec<[usize; 2]>,
    first_counter: usize,
    last_counter: usize,
}

/// From 1, as Lua counts.
fn trail_number(trail: Trail) -> u8 {
    trail as u8 + 1
}

fn write_commits(command: &mut Cmd, row: &mut Row, commits: &[Commit], indexes: &[[usize; 2]]) {
    for commit in commits {
        command.arg(commit.name.as_str());
    }
    let mut absent = 0;
    for (Commit { guard, write, .. }, &[mirror, counter]) in commits.iter().zip(indexes) {
        row.version(guard.version).number(mirror).number(counter);
        row.mirror(guard.mirror.as_ref());
        row.number(*guard.window.start())
            .number(guard.window.end().saturating_add(1));
        row.number(absent + 1).number(absent + guard.absent.len());
        absent += guard.absent.len();
        row.number(guard.follows.start + 1)
            .number(guard.follows.end);
        if let Some(write) = write {
            row.write(write);
        }
        row.end(command);
    }
    for id in commits.iter().flat_map(|commit| &commit.guard.absent) {
        command.arg(&id.0[..]);
    }
}
