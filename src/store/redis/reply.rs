//! Reading the script's reply: a row of MessagePack values. They are the time, an answer for each
//! operation and, unless all took shortcuts, the news.

use redis::Value;
use rmp_serde::{Deserializer, decode::ReadReader};
use serde::de::DeserializeOwned;

use crate::{
    lease::{Cause, Lease, LeaseId, Lock, Millis},
    store::{Applied, Ended, News, Op, Released, Reply, Ticked},
};

/// The first bytes of a shortcut's answers: an array of three, and a 64-bit integer. A `Reply` is
/// a map or a string.
pub const RECORD: u8 = 0x93;
pub const TICKET: u8 = 0xcf;

const ANOTHER_BATCH: &str = "Redis answered another batch";

pub enum Answer {
    Applied(Applied),
    /// It arrived after `not_after`; this is Redis's time in microseconds.
    TooLate(u64),
}

pub fn answer(reply: &Value, ops: &[Op]) -> Result<Answer, String> {
    match reply {
        Value::Int(now_us) => Ok(Answer::TooLate(now_us.unsigned_abs())),
        Value::BulkString(bytes) => Row::new(bytes).applied(ops).map(Answer::Applied),
        _ => Err("Redis's reply is not the script's".into()),
    }
}

pub struct Row<'a>(Deserializer<ReadReader<&'a [u8]>>);

impl<'a> Row<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Deserializer::new(bytes))
    }

    pub fn next_byte(&self) -> Option<u8> {
        self.0.get_ref().first().copied()
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        T::deserialize(&mut self.0)
            .map_err(|error| format!("Redis's reply is unreadable ({error})"))
    }

    fn applied(mut self, ops: &[Op]) -> Result<Applied, String> {
        let now_us: u64 = self.take()?;
        let (mut replies, mut released) = (Vec::with_capacity(ops.len()), Vec::new());
        for op in ops {
            replies.push(match self.next_byte() {
                Some(RECORD) => self.shortcut(op, now_us / 1000, &mut released)?,
                Some(TICKET) => Reply::Queued {
                    ticket: self.take()?,
                    foreign: false,
                },
                _ => self.take()?,
            });
        }
        let mut news = match self.next_byte() {
            Some(_) => self.take()?,
            None => News::default(),
        };
        // Shortcuts come before any general operation on their lock.
        released.append(&mut news.ended);
        news.ended = released;
        match self.next_byte() {
            Some(_) => Err(ANOTHER_BATCH.into()),
            None => Ok(Applied {
                now_us,
                replies,
                news,
            }),
        }
    }

    /// The reply that a lock's record stands for. A tick's has one more value after it.
    fn shortcut(
        &mut self,
        op: &Op,
        now: Millis,
        released: &mut Vec<Ended>,
    ) -> Result<Reply, String> {
        let lease = self.take::<Lock>()?.leases.pop().ok_or(ANOTHER_BATCH)?;
        match op {
            Op::Acquire { .. } => Ok(Reply::Granted {
                lease,
                count: 1,
                repeat: false,
            }),
            Op::Tick { .. } => Ok(Reply::Ticked(Ticked {
                lease,
                expired_at: self.take()?,
            })),
            Op::Release { name, .. } => {
                let Lease { owner, token, .. } = lease;
                released.push(Ended {
                    id: LeaseId {
                        name: name.clone(),
                        token,
                    },
                    cause: Cause::Released,
                    held_ms: now.saturating_sub(lease.acquired_at),
                });
                Ok(Reply::Released(Released {
                    owner,
                    token,
                    count: 0,
                }))
            }
            _ => Err(ANOTHER_BATCH.into()),
        }
    }
}
