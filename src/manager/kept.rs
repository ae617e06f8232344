//! The locks that this node keeps: it renews them, and counts their leases in its metrics.

use std::{iter::Sum, sync::Arc, time::Duration};

use super::usage::{SharedUsage, Usage};
use crate::{
    ledger::count_end,
    map::Map,
    node::Node,
    rules::{ByKey, Cause, Ended, Lock, Millis, Name},
};

/// Kept small: there may be millions.
struct Summary {
    leases: u32,
    keyed_leases: u32,
    by_key: ByKey,
    group: u16,
    partition: u16,
    /// Of the oldest lease.
    acquired_at: Millis,
    /// The partition's last loss of data when this was noted.
    last_loss: Millis,
}

/// One group's leases and waiters.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub leases: usize,
    pub waiters: usize,
    pub oldest: Duration,
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |sum, tally| Self {
            leases: sum.leases + tally.leases,
            waiters: sum.waiters + tally.waiters,
            oldest: sum.oldest.max(tally.oldest),
        })
    }
}

pub struct Kept {
    node: Arc<Node>,
    usage: SharedUsage,
    locks: Map<Name, Summary>,
}

impl Summary {
    fn count(&self, usage: &mut Usage, change: fn(&mut usize, usize)) {
        change(&mut usage.leases, self.leases as usize);
        change(&mut usage.keyed_leases, self.keyed_leases as usize);
        for (key, leases) in self.by_key.iter() {
            (usage.leases_by_key).change(key, |count| change(count, leases));
        }
    }
}

impl Kept {
    pub fn new(node: Arc<Node>, usage: SharedUsage) -> Self {
        Self {
            node,
            usage,
            locks: Map::default(),
        }
    }

    pub fn has(&self, name: &Name) -> bool {
        self.locks.contains_key(name)
    }

    /// Takes note of a lock as the store has shown it. `ended` of its leases were ended here.
    pub fn note(&mut self, (name, partition): (&Name, usize), lock: &Lock, ended: usize) {
        let (last_loss, oldest) = (self.node.last_loss(partition), lock.leases().next());
        let summary = (lock.keeper == self.node.ids.node).then(|| Summary {
            leases: lock.leases().len() as u32,
            keyed_leases: lock.keyed_leases(),
            by_key: lock.leases_by_key().clone(),
            group: self.node.metrics.group_of(name.as_str()) as u16,
            partition: partition as u16,
            acquired_at: oldest.map_or(Millis::MAX, |lease| lease.acquired_at),
            last_loss,
        });
        let before = self.locks.remove(name);
        let mut usage = self.usage.lock();
        (summary.iter()).for_each(|it| it.count(&mut usage, |count, by| *count += by));
        (before.iter()).for_each(|it| it.count(&mut usage, |count, by| *count -= by));
        drop(usage);
        self.locks.extend(summary.map(|it| (name.clone(), it)));
        let Some(before) = before else { return };
        // They went with their record, so no commit of any node will end them.
        if before.last_loss < last_loss
            && oldest.is_none_or(|lease| lease.acquired_at > before.acquired_at)
        {
            let lost = Ended {
                token: 0,
                cause: Cause::Vanished,
                held_ms: self
                    .node
                    .context(partition)
                    .now
                    .saturating_sub(before.acquired_at),
            };
            (ended..before.leases as usize)
                .for_each(|_| count_end(&self.node.metrics, name, &lost));
        }
    }

    pub fn names_in(&self, partition: usize) -> impl Iterator<Item = &Name> {
        let locks = self.locks.iter();
        locks.filter_map(move |(name, lock)| {
            (usize::from(lock.partition) == partition).then_some(name)
        })
    }

    /// By group.
    pub fn tally(&self, partitions: usize) -> Vec<Tally> {
        let times =
            Vec::from_iter((0..partitions).map(|partition| self.node.context(partition).now));
        let mut groups = vec![Tally::default(); self.node.metrics.group_count()];
        for lock in self.locks.values() {
            let age_ms = times[usize::from(lock.partition)].saturating_sub(lock.acquired_at);
            let tally = &mut groups[usize::from(lock.group)];
            tally.leases += lock.leases as usize;
            tally.oldest = tally.oldest.max(Duration::from_millis(age_ms));
        }
        groups
    }
}
