//! A node with many leases is killed, and the other must take them all over.

use std::time::{Duration, Instant};

use crate::node::{self, Metrics};
use crate::report::{Bound, Goals, figure, print_figures};
use crate::systems::{Id, System};
use crate::{Options, Result};

pub async fn run(options: &Options, id: Id, goals: &mut Goals) -> Result<()> {
    let count = options.scaled(100_000);
    let mut system = System::start(options, id).await?;
    let (doomed, survivor) = (system.servers.remove(0), system.servers[0].address);
    let tokens = node::fill(doomed.address, count).await?;
    drop(doomed);
    let (killed, leases) = (Instant::now(), count as f64);
    eprintln!("killed the node that held {count} leases");

    // After W, whatever has not been taken over has expired.
    let (w, taken_over) = loop {
        let metrics = Metrics::read(survivor).await?;
        let watched = metrics.sum("leases", "")?;
        let w = metrics.watchdog_timeout()?;
        if watched >= leases || killed.elapsed() > w {
            break (w, watched);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    };
    let seconds = killed.elapsed().as_secs_f64();
    // Taking a lease over renews it once; only after W does a lack of further renewals show.
    tokio::time::sleep(w + Duration::from_secs(1)).await;
    let metrics = Metrics::read(survivor).await?;
    let missing = node::count_missing(survivor, &tokens).await? as f64;
    let losses = metrics.losses()?;

    let lines = [
        ("Leases", [leases]),
        ("Taken over by the other node", [taken_over]),
        ("Seconds from the kill until then", [seconds]),
        (
            "Every lease had more than this left, s",
            [metrics.least_headroom_seconds()],
        ),
        ("Leases missing from the listing", [missing]),
        ("Leases lost, by the metrics", [losses]),
    ];
    print_figures("A node is killed", ["Measured"], &lines);
    let what = format!("A node with {} leases is killed", figure(leases));
    goals.judge(
        format!("{what}: not taken over"),
        leases - taken_over,
        Bound::Zero,
    );
    goals.judge(format!("{what}: lost"), missing.max(losses), Bound::Zero);
    Ok(())
}
