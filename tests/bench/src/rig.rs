//! What every part uses: the programs, the peers, and ways to wait and to pace.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use sqlx::Executor;
use testkit::{Database, Process, Program, Redis};
use tokio::sync::OnceCell;

use crate::figures::Figures;

/// A steady stream of sends, whose latency is measured.
#[derive(Clone, Copy)]
pub struct Load {
    pub name: &'static str,
    /// Between two sends.
    pub pause: Duration,
    pub count: u32,
}

pub const LOADS: [Load; 2] = [
    Load {
        name: "at 1,000 per s",
        pause: Duration::from_millis(1),
        count: 8000,
    },
    Load {
        name: "when idle",
        // Longer than any poll takes to slow down, and out of step with them all.
        pause: Duration::from_millis(137),
        count: 300,
    },
];

pub struct Rig {
    pub runs: usize,
    pub figures: Figures,
    programs: PathBuf,
    signing_key: OnceCell<String>,
    /// Holds `node_modules`, `venv` and the peers' scripts.
    peers: Option<PathBuf>,
}

impl Rig {
    pub fn new(runs: usize, with_peers: bool) -> anyhow::Result<Self> {
        let peers = with_peers.then(|| {
            std::env::var_os("HOLDFAST_BENCH_PEERS").context("run this through scripts/bench")
        });
        let programs = std::env::current_exe()?.with_file_name("");
        Ok(Self {
            runs,
            figures: Figures::default(),
            programs,
            signing_key: OnceCell::new(),
            peers: peers.transpose()?.map(PathBuf::from),
        })
    }

    pub fn program(&self, name: &str) -> Program {
        Program::at(self.programs.join(name))
    }

    pub fn on(&self, db: &Database, name: &str) -> Program {
        self.program(name).env("DATABASE_URL", db.url())
    }

    /// A path among the peers, unless they are left out.
    pub fn peer(&self, path: &str) -> Option<PathBuf> {
        self.peers.as_ref().map(|peers| peers.join(path))
    }

    pub fn node(&self, script: &str) -> Option<Program> {
        self.peer(script)
            .map(|script| Program::at("node").arg(script))
    }

    /// The same for every call, so that a second worker can go on with a log.
    pub async fn signing_key(&self) -> anyhow::Result<&String> {
        let generate = async || {
            let keygen = self.program("holdfast");
            let keygen = keygen.args(["log", "keygen", "bench", "--json"]);
            let keys = keygen.run().await.json();
            let key = keys["signing_key"].as_str().map(str::to_owned);
            key.context("keygen gave no key")
        };
        self.signing_key.get_or_try_init(generate).await
    }

    pub async fn database(&self) -> Database {
        let db = Database::create().await;
        self.on(&db, "holdfast")
            .arg("migrate")
            .run()
            .await
            .success();
        db
    }
}

pub async fn redis() -> Redis {
    Redis::start_with(&["--appendonly", "yes", "--maxclients", "1000"]).await
}

/// Keeps the cost of setting up out of what is measured next.
pub async fn settle(db: &Database) -> anyhow::Result<()> {
    let mut admin = db.admin().await;
    admin.execute("VACUUM ANALYZE").await?;
    admin.execute("CHECKPOINT").await?;
    Ok(())
}

/// Asks seldom enough to cost little, and often enough to be exact to about a hundredth of the
/// time.
pub async fn until(mut is_done: impl AsyncFnMut() -> bool) -> anyhow::Result<()> {
    let began = Instant::now();
    while !is_done().await {
        ensure!(
            began.elapsed() < Duration::from_secs(600),
            "not done after ten minutes"
        );
        tokio::time::sleep((began.elapsed() / 100).max(Duration::from_millis(20))).await;
    }
    Ok(())
}

/// Starts `send` for each number at its time, whether or not earlier ones have finished.
pub async fn paced<F>(load: Load, send: impl Fn(u32) -> F) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<()>>,
{
    let began = tokio::time::Instant::now();
    let due = stream::iter(0..load.count).then(async |number| {
        tokio::time::sleep_until(began + load.pause * number).await;
        Ok(number)
    });
    due.try_for_each_concurrent(64, send).await
}

/// A field of the process's memory in /proc, such as its peak `VmHWM`, in MB.
pub fn memory(process: &Process, field: &str) -> anyhow::Result<f64> {
    memory_of(process.pid(), field)
}

pub fn memory_of(pid: u32, field: &str) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status
        .lines()
        .find(|line| line.starts_with(field))
        .context("the process has ended")?;
    let kibibytes: f64 = line.split_whitespace().nth(1).context("no size")?.parse()?;
    Ok(kibibytes * 1024. / 1e6)
}

/// The CPU time of the process's threads.
pub fn cpu_seconds(process: &Process) -> anyhow::Result<f64> {
    let mut nanoseconds = 0.;
    for thread in std::fs::read_dir(format!("/proc/{}/task", process.pid()))? {
        let counters = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        let running = counters.split(' ').next().context("an empty schedstat")?;
        nanoseconds += running.parse::<f64>()?;
    }
    Ok(nanoseconds / 1e9)
}

/// The CPU time of everything on the machine.
pub fn machine_cpu_seconds() -> anyhow::Result<f64> {
    // In hundredths of a second: user, nice and system time, idle and waiting, and two kinds of
    // interrupt.
    let counters = std::fs::read_to_string("/proc/stat")?;
    let ticks: Vec<f64> = counters
        .split_whitespace()
        .skip(1)
        .take(7)
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    Ok((ticks.iter().sum::<f64>() - ticks[3] - ticks[4]) / 100.)
}
