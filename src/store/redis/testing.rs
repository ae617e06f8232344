//! What the contract tests need beyond the `Store` trait.

use redis::{Connection, Value};
use serde::de::IgnoredAny;

use super::{
    RedisStore,
    delivery::NEVER,
    reply::{self, Answer, RECORD, Row, TICKET},
    script::Attempt,
};
use crate::{
    lease::Millis,
    store::{Applied, Op},
};

impl RedisStore {
    /// Sends one attempt at a batch. None means that it came too late.
    pub fn attempt(
        &self,
        redis: &mut Connection,
        ops: &[Op],
        first_sent: Millis,
        not_after: Option<Millis>,
    ) -> Option<Applied> {
        applied(&self.raw_reply(redis, ops, first_sent, not_after), ops)
    }

    /// Sends a batch, and also says of each operation whether it took a shortcut.
    pub fn trace(&self, redis: &mut Connection, ops: &[Op]) -> (Applied, Vec<bool>) {
        let reply = self.raw_reply(redis, ops, 0, None);
        let Value::BulkString(bytes) = &reply else {
            panic!("{reply:?}")
        };
        let mut row = Row::new(bytes);
        row.take::<u64>().unwrap();
        let taken = ops.iter().map(|op| {
            let taken = matches!(row.next_byte(), Some(RECORD | TICKET));
            row.take::<IgnoredAny>().unwrap();
            if taken && matches!(op, Op::Tick { .. }) {
                row.take::<Millis>().unwrap();
            }
            taken
        });
        (applied(&reply, ops).unwrap(), taken.collect())
    }

    fn raw_reply(
        &self,
        redis: &mut Connection,
        ops: &[Op],
        first_sent: Millis,
        not_after: Option<Millis>,
    ) -> Value {
        let attempt = Attempt {
            not_after: not_after.unwrap_or(NEVER),
            first_sent,
            with_source: true,
            ..Attempt::default()
        };
        self.shared
            .script
            .command(0, ops, attempt)
            .query(redis)
            .unwrap()
    }
}

fn applied(reply: &Value, ops: &[Op]) -> Option<Applied> {
    match reply::answer(reply, ops).unwrap() {
        Answer::Applied(applied) => Some(applied),
        Answer::TooLate(_) => None,
    }
}
