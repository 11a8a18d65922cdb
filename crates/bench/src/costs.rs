//! What Holdfast costs when it is not delivering: to producers, and when idle.

use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use testkit::{Anvil, Database, OpenSearch, Process};

use crate::rig::{self, Rig, memory, settle};
use crate::scheduler;

const SOCKETS: i64 = 10_000;
const IDLE_FOR: Duration = Duration::from_secs(10);

/// Default pgbench, and one UPDATE at a time, with `pgbench_accounts` tracked and no worker.
pub async fn producers(rig: &Rig) -> anyhow::Result<()> {
    let (plain, tracked) = (rig.database().await, rig.database().await);
    for db in [&plain, &tracked] {
        db.tool("pgbench").args(["--initialize", "--scale=10", "--quiet"]).run().await.success();
    }
    rig.on(&tracked, "holdfast").args(["track", "pgbench_accounts", "--search", "--chronicle"]).run().await.success();
    let update =
        "\\set aid random(1, 1000000)\nUPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;\n";
    for _ in 0..rig.runs {
        let mut rates = Vec::new();
        for (name, db) in [("untracked", &plain), ("tracked", &tracked)] {
            settle(db).await?;
            let rate = pgbench(db, &["--client=8", "--jobs=2", "--time=10"], "").await?;
            rig.figures.add(&format!("pgbench: {name}, per s"), rate);
            rig.figures
                .add(&format!("one UPDATE: {name}, ms"), 1000. / pgbench(db, &["--time=2", "--file=-"], update).await?);
            rates.push(rate);
        }
        rig.figures.add("pgbench: tracked as a share of untracked", rates[1] / rates[0]);
    }
    Ok(())
}

async fn pgbench(db: &Database, args: &[&str], script: &str) -> anyhow::Result<f64> {
    let output = db.tool("pgbench").arg("--no-vacuum").args(args).stdin(script).run().await.success();
    Ok(output
        .split("tps = ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next())
        .context("pgbench gave no rate")?
        .parse()?)
}

pub async fn idle(rig: &Rig) -> anyhow::Result<()> {
    for _ in 0..rig.runs {
        let (db, search, redis) = (rig.database().await, OpenSearch::connect().await, rig::redis().await);
        let anvil = Anvil::start().await;
        let mut daemons = vec![("scheduler", scheduler::instance(rig, &redis, "a").await)];
        for name in ["search-worker", "chronicle-worker", "indexer"] {
            let daemon =
                rig.on(&db, name).envs([("ELASTICSEARCH_URL", search.url()), ("RPC_URLS", anvil.url())]).start().await;
            daemon.ready().await;
            daemons.push((name, daemon));
        }
        let before: Vec<_> = daemons.iter().map(|(_, daemon)| cpu_seconds(daemon)).collect::<Result<_, _>>()?;
        tokio::time::sleep(IDLE_FOR).await;
        for ((name, daemon), before) in daemons.iter().zip(before) {
            let share = (cpu_seconds(daemon)? - before) / IDLE_FOR.as_secs_f64();
            rig.figures.add(&format!("idle: {name}, % of a core"), 100. * share);
        }

        let (scheduler, before) = (&daemons[0].1, memory(&daemons[0].1, "VmRSS")?);
        let connect = stream::iter(0..SOCKETS).map(|session| scheduler::connect(scheduler, session, 512));
        let _sockets: Vec<_> = connect.buffer_unordered(100).try_collect().await?;
        rig.figures
            .add("idle: each of 10,000 sockets, KB", (memory(scheduler, "VmRSS")? - before) * 1000. / SOCKETS as f64);
    }
    Ok(())
}

fn cpu_seconds(process: &Process) -> anyhow::Result<f64> {
    let mut nanoseconds = 0.;
    for thread in std::fs::read_dir(format!("/proc/{}/task", process.pid()))? {
        let counters = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += counters.split(' ').next().context("an empty schedstat")?.parse::<f64>()?;
    }
    Ok(nanoseconds / 1e9)
}
