//! What every store must do, and the proof that the Redis script and the embedded state machine
//! are the same machine. `TEST_REDIS_SERVER` names another server binary, such as Valkey's.

/// Runs each of these functions as three tests, one on each store.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::store::contract::bed::Bed;

            #[tokio::test]
            async fn memory() {
                super::$test(&Bed::memory()).await;
            }

            #[tokio::test]
            async fn file() {
                super::$test(&Bed::file()).await;
            }

            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn redis() {
                super::$test(&Bed::redis()).await;
            }
        }
    )*};
}

pub mod bed;
mod faults;
mod generator;
mod leases;
mod model;
pub mod ops;
mod queue;
mod records;
mod repeats;
mod server;
mod sharing;
mod shortcuts;
mod undoing;
mod watching;
