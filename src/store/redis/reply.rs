//! Reading the script's reply.

use std::iter::zip;

use redis::Value;

use crate::{
    lease::{Cause, Lease, LeaseId, Lock, Millis},
    store::{Applied, Ended, News, Op, Released, Reply, Ticked},
};

const NOT_THE_SCRIPTS: &str = "Redis's reply is not the script's";
const ANOTHER_BATCH: &str = "Redis answered another batch";

pub enum Answer {
    Applied(Applied),
    /// It arrived after `not_after`; this is Redis's time in microseconds.
    TooLate(u64),
}

pub fn answer(reply: &Value, ops: &[Op]) -> Result<Answer, String> {
    let (now_us, answers, general) = match reply {
        Value::Int(now_us) => return Ok(Answer::TooLate(now_us.unsigned_abs())),
        Value::Array(parts) => match &parts[..] {
            [Value::Int(now_us), Value::Array(answers), general @ ..] => {
                (now_us.unsigned_abs(), answers, general.first())
            }
            _ => return Err(NOT_THE_SCRIPTS.into()),
        },
        _ => return Err(NOT_THE_SCRIPTS.into()),
    };
    let (general, mut news): (Vec<Reply>, News) =
        general.map(unpack).transpose()?.unwrap_or_default();
    let (mut general, mut replies) = (general.into_iter(), Vec::with_capacity(ops.len()));
    for (op, answer) in zip(ops, answers) {
        replies.push(match answer {
            Value::Int(0) => general.next().ok_or(ANOTHER_BATCH)?,
            answer => from_shortcut(op, answer, now_us / 1000, &mut news)?,
        });
    }
    if answers.len() != ops.len() || general.next().is_some() {
        return Err(ANOTHER_BATCH.into());
    }
    Ok(Answer::Applied(Applied {
        now_us,
        replies,
        news,
    }))
}

/// The reply, and the news, that an answer from `shortcuts.lua` stands for.
fn from_shortcut(op: &Op, answer: &Value, now: Millis, news: &mut News) -> Result<Reply, String> {
    match (op, answer) {
        (Op::Acquire { .. }, Value::Int(ticket)) => Ok(Reply::Queued {
            ticket: ticket.unsigned_abs(),
            foreign: false,
        }),
        (Op::Acquire { .. }, _) => Ok(Reply::Granted {
            lease: sole_lease(answer)?,
            count: 1,
            repeat: false,
        }),
        (Op::Release { name, .. }, _) => {
            let Lease {
                owner,
                token,
                acquired_at,
                ..
            } = sole_lease(answer)?;
            news.ended.push(Ended {
                id: LeaseId {
                    name: name.clone(),
                    token,
                },
                cause: Cause::Released,
                held_ms: now.saturating_sub(acquired_at),
            });
            Ok(Reply::Released(Released {
                owner,
                token,
                count: 0,
            }))
        }
        (Op::Tick { .. }, Value::Array(parts)) => match &parts[..] {
            [record, Value::Int(expired_at)] => Ok(Reply::Ticked(Ticked {
                lease: sole_lease(record)?,
                expired_at: expired_at.unsigned_abs(),
            })),
            _ => Err(NOT_THE_SCRIPTS.into()),
        },
        _ => Err(ANOTHER_BATCH.into()),
    }
}

fn sole_lease(record: &Value) -> Result<Lease, String> {
    let mut lock: Lock = unpack(record)?;
    Ok(lock.leases.pop().ok_or(NOT_THE_SCRIPTS)?)
}

fn unpack<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T, String> {
    let Value::BulkString(bytes) = value else {
        return Err(NOT_THE_SCRIPTS.into());
    };
    rmp_serde::from_slice(bytes).map_err(|error| format!("Redis's reply is unreadable ({error})"))
}
