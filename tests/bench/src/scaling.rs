//! What a piece of work costs with one, two and four replicas, and on a Cluster of three.
//!
//! All share the same cores, so more replicas cannot be faster here. The CPU time for each piece
//! shows what they lose to each other.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use testkit::{Daemon, Program, Redis, RedisCluster};

use crate::rig::{self, Rig, cpu_seconds, machine_cpu_seconds, settle, until};
use crate::{chronicle, indexer, jobs, scheduler, search, webhooks};

const REPLICAS: [usize; 3] = [1, 2, 4];
const PIECES: i64 = 96_000;

/// Times one piece of work, and notes what it cost.
pub struct Meter<'a> {
    rig: &'a Rig,
    row: String,
    began: Instant,
    machine_before: f64,
}

impl<'a> Meter<'a> {
    pub fn start(rig: &'a Rig, work: &str, replicas: usize) -> anyhow::Result<Self> {
        Ok(Self {
            rig,
            row: format!("{work}, {replicas} at work"),
            began: Instant::now(),
            machine_before: machine_cpu_seconds()?,
        })
    }

    /// The daemons must have started since the meter did.
    pub fn stop(&self, pieces: i64, daemons: &[Daemon]) -> anyhow::Result<()> {
        self.stop_after(self.began.elapsed(), pieces, daemons)
    }

    fn stop_after(&self, took: Duration, pieces: i64, daemons: &[Daemon]) -> anyhow::Result<()> {
        let machine = machine_cpu_seconds()? - self.machine_before;
        let own = daemons.iter().map(|daemon| cpu_seconds(daemon));
        self.rig.figures.rate(&self.row, pieces, took);
        self.note("the replicas", own.sum::<anyhow::Result<_>>()?, pieces);
        self.note("the machine", machine, pieces);
        Ok(())
    }

    fn note_redis(&self, nodes: &[Redis], pieces: i64) -> anyhow::Result<()> {
        let seconds = nodes.iter().map(|node| cpu_seconds(node.process()));
        let seconds: Vec<f64> = seconds.collect::<anyhow::Result<_>>()?;
        self.note("Redis", seconds.iter().sum(), pieces);
        if nodes.len() > 1 {
            let most = seconds.into_iter().fold(0., f64::max);
            self.note("the busiest node", most, pieces);
        }
        Ok(())
    }

    fn note(&self, who: &str, seconds: f64, pieces: i64) {
        let name = format!("{}, µs of {who}", self.row);
        self.rig.figures.add(&name, seconds * 1e6 / pieces as f64);
    }
}

pub async fn start_replicas(program: &Program, replicas: usize) -> Vec<Daemon> {
    join_all((0..replicas).map(|_| program.start())).await
}

/// Waits until the daemons' counters add up to `total`.
pub async fn until_counted(daemons: &[Daemon], metric: &str, total: i64) -> anyhow::Result<()> {
    until(async || {
        let counts = join_all(daemons.iter().map(|daemon| daemon.metric(metric, &[]))).await;
        counts.iter().sum::<f64>() >= total as f64
    })
    .await
}

pub async fn measure(rig: &Rig) -> anyhow::Result<()> {
    search::replicas::measure(rig, &REPLICAS).await?;
    indexer::with_standbys(rig, &REPLICAS).await?;
    for _ in 0..rig.runs {
        sealer(rig).await?;
        for replicas in REPLICAS {
            chronicle(rig, replicas).await?;
            webhooks::with_replicas(rig, PIECES, replicas).await?;
            for work in [Work::Messages, Work::Jobs] {
                scheduler(rig, work, &[rig::redis().await], replicas).await?;
            }
        }
        for work in [Work::Messages, Work::Jobs] {
            let cluster = RedisCluster::start().await;
            for node in cluster.nodes() {
                node.execute(&["CONFIG", "SET", "appendonly", "yes"]).await;
            }
            scheduler(rig, work, cluster.nodes(), 4).await?;
        }
    }
    Ok(())
}

async fn chronicle(rig: &Rig, replicas: usize) -> anyhow::Result<()> {
    let db = rig.database().await;
    chronicle::enqueue(&db, PIECES).await;
    settle(&db).await?;
    let meter = Meter::start(rig, "chronicle", replicas)?;
    let workers = start_replicas(&rig.on(&db, "chronicle-worker"), replicas).await;
    until_counted(&workers, "chronicle_sealed_total", PIECES).await?;
    meter.stop(PIECES, &workers)
}

/// Only one seals at a time, so this is the most that any number of workers can do.
async fn sealer(rig: &Rig) -> anyhow::Result<()> {
    let entries = PIECES * 3;
    let db = rig.database().await;
    chronicle::insert_entries(&db, entries).await;
    settle(&db).await?;
    let meter = Meter::start(rig, "the sealer alone", 1)?;
    let workers = start_replicas(&rig.on(&db, "chronicle-worker"), 1).await;
    until_counted(&workers, "chronicle_sealed_total", entries).await?;
    meter.stop(entries, &workers)
}

#[derive(Debug, Clone, Copy)]
enum Work {
    Messages,
    Jobs,
}

async fn scheduler(rig: &Rig, work: Work, nodes: &[Redis], replicas: usize) -> anyhow::Result<()> {
    let pieces = PIECES * 2;
    let row = format!("{work:?} on {} Redis", nodes.len());
    let meter = Meter::start(rig, &row, replicas)?;
    let urls: Vec<_> = nodes.iter().map(Redis::url).collect();
    let program = jobs::without_bound(rig, &urls.join(","));
    let mut instances = Vec::new();
    for id in ["a", "b", "c", "d"].into_iter().take(replicas) {
        let instance = program.clone().args(["--instance-id", id]).start().await;
        instance.ready().await;
        instances.push(instance);
    }
    let took = match work {
        Work::Messages => {
            let workload = scheduler::Workload {
                name: "",
                messages: pieces,
                sessions: 12,
                batch: 500,
                in_flight: 4,
            };
            scheduler::deliver(&instances, &instances, &workload).await?
        }
        Work::Jobs => jobs::run(&instances, &jobs::SPREAD, pieces).await?,
    };
    meter.stop_after(took, pieces, &instances)?;
    meter.note_redis(nodes, pieces)
}
