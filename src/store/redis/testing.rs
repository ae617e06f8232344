//! What the contract tests need beyond the `Store` trait.

use redis::Connection;

use super::{
    RedisStore,
    delivery::NEVER,
    reply::{self, Answer},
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
        let attempt = Attempt {
            not_after: not_after.unwrap_or(NEVER),
            first_sent,
            with_source: true,
            ..Attempt::default()
        };
        let reply = self.shared.script.command(0, ops, attempt).query(redis);
        match reply::answer(&reply.unwrap(), ops).unwrap() {
            Answer::Applied(applied) => Some(applied),
            Answer::TooLate(_) => None,
        }
    }
}
