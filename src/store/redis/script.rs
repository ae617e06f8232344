//! The one script, and how a batch becomes a call of it.

use std::sync::LazyLock;

use redis::Cmd;

use super::{
    RedisOptions,
    keys::{Keys, redisson_counter},
};
use crate::{
    lease::{Millis, Name},
    store::{Op, Rules, url::Topology},
};

const BODY: &str = concat!(
    include_str!("scripts/begin.lua"),
    include_str!("scripts/lease.lua"),
    include_str!("scripts/key.lua"),
    include_str!("scripts/memos.lua"),
    include_str!("scripts/records.lua"),
    include_str!("scripts/places.lua"),
    include_str!("scripts/shortcuts.lua"),
    include_str!("scripts/start.lua"),
    include_str!("scripts/replies.lua"),
    include_str!("scripts/redisson.lua"),
    include_str!("scripts/lock.lua"),
    include_str!("scripts/queue.lua"),
    include_str!("scripts/held.lua"),
    include_str!("scripts/acquire.lua"),
    include_str!("scripts/partition.lua"),
    include_str!("scripts/run.lua"),
);

/// Redis refuses this one outright when it is out of memory.
static STRICT: LazyLock<Source> = LazyLock::new(|| Source::new("#!lua\n"));
/// For batches that grant nothing, so that renewals and releases work in a full Redis.
static LENIENT: LazyLock<Source> = LazyLock::new(|| Source::new("#!lua flags=allow-oom\n"));

/// Appends values as MessagePack, one after the other.
macro_rules! row {
    ($out:expr; $($value:expr),+) => {{
        $(rmp_serde::encode::write($out, &$value).expect("plain data always encodes into a Vec");)+
    }};
}

struct Source {
    text: String,
    sha: String,
}

impl Source {
    fn new(shebang: &str) -> Self {
        let text = [shebang, BODY].concat();
        Self {
            sha: redis::Script::new(&text).get_hash().into(),
            text,
        }
    }
}

/// How one attempt at a batch is sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempt {
    /// On Redis's clock. The script does nothing after this.
    pub not_after: Millis,
    /// On Redis's clock, if an earlier attempt's outcome is unknown; else zero.
    pub first_sent: Millis,
    /// Redis is out of memory: fail the acquires and run the rest.
    pub out_of_memory: bool,
    /// Redis does not know the script. `EVAL` caches it, and only on the server that needs it.
    pub with_source: bool,
}

#[derive(Debug)]
pub struct Script {
    pub keys: Keys,
    with_redisson: bool,
    /// The argument that is the same for every call.
    constants: Vec<u8>,
}

impl Script {
    pub fn new(options: &RedisOptions, rules: &Rules) -> Self {
        let is_cluster = options.url.topology == Topology::Cluster;
        let keys = Keys::new(&options.key_prefix, options.url.db, is_cluster);
        let mut rules = rules.clone();
        if is_cluster {
            rules.max_memos = rules.max_memos.div_ceil(keys.partitions());
            // More than an even share: a busy lock's followers need room to lag.
            rules.history_size = rules.history_size.div_ceil(10);
        }
        // Redisson's keys for a name lie in other slots than ours.
        let with_redisson = !is_cluster;
        let create_counter = options.settings.token_counter;
        let mut constants = Vec::new();
        row!(&mut constants; rules.node, rules.watchdog_ms, rules.max_count, rules.max_holders,
            rules.max_waiters, rules.max_memos, rules.history_size,
            keys.scope, keys.channel, with_redisson, create_counter);
        Self {
            keys,
            with_redisson,
            constants,
        }
    }

    pub fn command(&self, partition: usize, ops: &[Op], attempt: Attempt) -> Cmd {
        let acquires = ops
            .iter()
            .filter(|op| matches!(op, Op::Acquire { .. }))
            .count();
        let source = if acquires > 0 && !attempt.out_of_memory {
            &STRICT
        } else {
            &LENIENT
        };
        let bookkeeping = self.keys.bookkeeping(partition);
        let counters = if self.with_redisson { acquires } else { 0 };
        let key_count = bookkeeping.len() + ops.iter().filter_map(Op::name).count() + counters;

        let mut command = Cmd::with_capacity(key_count + 5 + 2 * ops.len(), 512 + 256 * ops.len());
        if attempt.with_source {
            command.arg("EVAL").arg(&source.text);
        } else {
            command.arg("EVALSHA").arg(&source.sha);
        }
        command.arg(key_count).arg(bookkeeping);
        for op in ops {
            let Some(name) = op.name() else { continue };
            let key = self.keys.lock(partition, name);
            command.arg(&key);
            if self.with_redisson && matches!(op, Op::Acquire { .. }) {
                command.arg(redisson_counter(&key));
            }
        }
        let mut row = Vec::with_capacity(256);
        row!(&mut row; attempt.not_after, attempt.first_sent, attempt.out_of_memory);
        command.arg(&self.constants).arg(&row);
        for op in ops {
            command.arg(op.name().map_or("", Name::as_str));
        }
        for op in ops {
            row.clear();
            write_op(&mut row, op);
            command.arg(&row);
        }
        command
    }
}

/// Its kind, and the parameters of its function in the script.
fn write_op(out: &mut Vec<u8>, op: &Op) {
    match op {
        Op::Acquire {
            claim: c,
            queue,
            ticket,
            ..
        } => {
            row!(out; "Acquire", queue, ticket, c.op, c.fingerprint, c.min_hold_ms,
                c.grace_given, c.reentrant, c.request, c.owner, c.key, c.client, c.note, c.shared,
                c.max_holders, c.fixed_ms, c.grace_ms, c.max_hold_ms, c.streamed);
        }
        Op::Withdraw { op, request, .. } => row!(out; "Withdraw", op, request),
        Op::Refresh { ops, .. } => row!(out; "Refresh", ops),
        Op::Renew {
            caller: c,
            fixed_ms,
            note,
            streamed,
            ..
        } => {
            row!(out; "Renew", fixed_ms, note, streamed, c.key, c.admin, c.owner, c.token);
        }
        Op::Release {
            op,
            fingerprint,
            caller: c,
            ..
        } => {
            row!(out; "Release", op, fingerprint, c.key, c.admin, c.owner, c.token);
        }
        Op::Break {
            op,
            fingerprint,
            token,
            by,
            reason,
            ..
        } => row!(out; "Break", op, fingerprint, token, by, reason),
        Op::Inspect { waiters, .. } => row!(out; "Inspect", waiters),
        Op::Check { waiters, .. } => row!(out; "Check", waiters),
        Op::Tick { token, alive, .. } => row!(out; "Tick", token, alive),
        Op::Adopt { .. } => row!(out; "Adopt"),
        Op::Sweep { limit } => row!(out; "Sweep", limit),
        Op::Names {
            prefix,
            after,
            limit,
        } => row!(out; "Names", prefix, after, limit),
        Op::Events {
            from,
            count,
            filter,
        } => row!(out; "Events", from, count, filter),
    }
}
