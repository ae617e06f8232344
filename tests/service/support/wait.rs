//! Waiting for conditions instead of sleeping.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::time::{sleep, timeout};

/// How long anything may take before a test fails. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(20);

const POLL_INTERVAL: Duration = ms(10);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Polls until `condition` holds.
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(PATIENCE, what, condition).await;
}

/// For what takes longer than `PATIENCE` by design.
pub async fn eventually_within(
    patience: Duration,
    what: &str,
    mut condition: impl AsyncFnMut() -> bool,
) {
    within(patience, what, async {
        while !condition().await {
            sleep(POLL_INTERVAL).await;
        }
    })
    .await;
}

/// Waits for a stored time. That is a node's estimate of the store's clock, which is ahead while the
/// node has had only slow calls, and then drops. No estimate made after this can undercut `time`.
pub async fn until_past(time: Timestamp) {
    eventually(&format!("it is {time}"), async || Timestamp::now() >= time).await;
}

/// Polls for `period`, and fails as soon as `condition` does not hold.
pub async fn throughout(period: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(condition().await, "untrue after {elapsed:?}: {what}");
        if elapsed >= period {
            return;
        }
        sleep(POLL_INTERVAL * 5).await;
    }
}

/// Turns a hang into a failure that says what was awaited.
pub async fn within_patience<T>(what: &str, future: impl Future<Output = T>) -> T {
    within(PATIENCE, what, future).await
}

async fn within<T>(patience: Duration, what: &str, future: impl Future<Output = T>) -> T {
    timeout(patience, future)
        .await
        .unwrap_or_else(|_| panic!("gave up after {patience:?} waiting for: {what}"))
}
