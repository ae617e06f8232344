//! What more cores and more machines would allow, by the processor time of each part.

use crate::load::Load;
use crate::node::Metrics;
use crate::process::Server;
use crate::report::{Bound, Goals, print_figures, spread};
use crate::systems::{Id, Store, System};
use crate::{Options, Result};

/// The default on 16 cores.
const WORKERS: &str = "8";
const CORES: f64 = 16.0;
/// Enough for calls to be full, and for names to fall evenly among partitions.
const CLIENTS: usize = 768;

fn load(options: &Options) -> Load {
    Load {
        clients: CLIENTS,
        names: CLIENTS,
        duration: options.duration * 4,
    }
}

pub async fn run(options: &Options, id: Id, goals: &mut Goals) -> Result<()> {
    threads(options, id, goals).await?;
    if id.nodes() > 1 {
        processes(options, id, goals).await?;
    }
    Ok(())
}

/// A node is bound by its busiest thread, by all its work, or by what only one can do at a time.
async fn threads(options: &Options, id: Id, goals: &mut Goals) -> Result<()> {
    let one_at_a_time = match id.store() {
        Some(Store::Memory) => embedded_store_us(options, id).await?,
        _ => 0.0,
    };
    let workers = [("LEASEHOLD_WORKERS", WORKERS)];
    let mut system = System::start_with(&options.leasehold, id, &workers).await?;
    let sample = system.run(id, load(options)).await?;
    let (node, all) = (system.servers[0].pid(), sample.per_cycle.servers);
    let cycles = (sample.cycles.count + CLIENTS) as f64 / id.nodes() as f64;
    let manager = node.threads_us("manager")?[0] / cycles;
    let clerks = node.threads_us("clerk")?;
    let [_, _, clerk] = spread(clerks.iter().map(|us| us / cycles));
    let allowed = 1e6 / manager.max(clerk).max(one_at_a_time).max(all / CORES);
    let lines = [
        ("Node's µs a cycle", [all]),
        ("Of those, on the manager's thread", [manager]),
        ("On the busiest clerk's", [clerk]),
        ("Clerks", [clerks.len() as f64]),
        ("In the embedded store, one call at a time", [one_at_a_time]),
        ("Cycles a second that this allows a node", [allowed]),
        ("The store's own µs a cycle", [sample.per_cycle.store]),
    ];
    print_figures(&format!("16 cores: {id}"), ["Value"], &lines);
    let what = format!("{id}: cycles a second that 16 cores allow a node, if its store keeps up");
    goals.judge(what, allowed, Bound::AtLeast(200_000.0));
    Ok(())
}

/// For each cycle. With one worker, since the calls of several clerks would also wait for each other.
async fn embedded_store_us(options: &Options, id: Id) -> Result<f64> {
    let workers = [("LEASEHOLD_WORKERS", "1")];
    let mut system = System::start_with(&options.leasehold, id, &workers).await?;
    let sample = system.run(id, load(options)).await?;
    let metrics = Metrics::read(system.servers[0].address).await?;
    Ok(metrics.sum("store_seconds_sum", "")? * 1e6 / (sample.cycles.count + CLIENTS) as f64)
}

/// The clients are dealt out evenly, as a load balancer would.
async fn processes(options: &Options, id: Id, goals: &mut Goals) -> Result<()> {
    let mut system = System::start(options, id).await?;
    system.run(id, load(options)).await?;
    let mut lines = Vec::new();
    for (what, servers) in [("Nodes", &system.servers), ("Shards", &system.redis)] {
        let shares = shares(servers)?;
        let [least, _, most] = spread(shares.into_iter());
        let goal = format!("{what}: the largest share ÷ the smallest");
        goals.judge(goal, most / least, Bound::AtMost(1.25));
        lines.push((what, shares));
    }
    let title = format!("Shares of the processor time, in %: {id}");
    print_figures(&title, ["First", "Second", "Third"], &lines);
    Ok(())
}

fn shares(servers: &[Server]) -> Result<[f64; 3]> {
    let times = servers.iter().map(|server| server.pid().cpu_us());
    let times = times.collect::<Result<Vec<f64>>>()?;
    let times: [f64; 3] = times.try_into().map_err(|_| "there are not three")?;
    Ok(times.map(|time| 100.0 * time / times.iter().sum::<f64>()))
}
