//! The schema's name, and the script that sets it up.

use std::{fmt, str::FromStr};

use crate::{rules::UNDRAWN, store::call::TAIL_BYTES};

/// Raise it for a change that running nodes of the release before cannot work with.
pub const FORMAT: i32 = 2;
/// Raise it for any other change of the SQL. Functions then keep the last release's signatures too.
pub const REVISION: i32 = 2;
/// The hints of this many writes are kept.
pub const KEPT_HINTS: u64 = 10_000;
/// PostgreSQL would cut a longer one short.
const LONGEST_NAME: usize = 63;

/// A plan is kept for as long as its connection, so it must not suit only the tables' present sizes.
const PLANNING: &str = "
  SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off
  SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
  SET enable_material = off SET max_parallel_workers_per_gather = 0";

/// A name that is safe between quotes of either kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema(String);

impl Schema {
    pub fn script(&self) -> String {
        let functions = [
            include_str!("sql/calls.sql"),
            include_str!("sql/fences.sql"),
            include_str!("sql/commit.sql"),
            include_str!("sql/lists.sql"),
        ];
        include_str!("sql/setup.sql")
            .replace("{tables}", include_str!("sql/tables.sql"))
            .replace("{functions}", &functions.join("\n"))
            .replace(" {planning}", PLANNING)
            .replace("{format}", &FORMAT.to_string())
            .replace("{revision}", &REVISION.to_string())
            .replace("{kept_hints}", &KEPT_HINTS.to_string())
            .replace("{tail_bytes}", &TAIL_BYTES.to_string())
            .replace("{undrawn}", &UNDRAWN.to_string())
            .replace("{schema}", &self.0)
    }
}

impl Default for Schema {
    fn default() -> Self {
        Self("leasehold".into())
    }
}

impl FromStr for Schema {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        match (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(in_name) {
            true if name == "public" => Err("must be a schema of its own, not public".into()),
            true => Ok(Self(name.into())),
            false => Err(format!(
                "must be 1 to {LONGEST_NAME} lower-case letters, digits and underscores"
            )),
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
