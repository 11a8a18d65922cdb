//! 100,000 rows of 40 words: loaded, changed and rebuilt.

mod pgsync;
pub mod related;
pub mod replicas;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Database, OpenSearch, Process, Program, http_client};

use crate::rig::{Rig, cpu_seconds, machine_cpu_seconds, memory, settle, until};

const ROWS: i64 = 100_000;

pub async fn throughput(rig: &Rig) -> anyhow::Result<()> {
    let bodies = bodies();
    // The JVM needs this long to reach its speed, and compiles other paths for versioned writes
    // than for plain ones.
    for _ in 0..2 {
        bulks(&bodies).await?;
        holdfast(rig, &bodies).await?;
    }
    for _ in 0..rig.runs {
        let [load, change] = bulks(&bodies).await?;
        rig.figures
            .rate("search, first load: ready-made bulks", ROWS, load);
        rig.figures
            .rate("search, changes: ready-made bulks", ROWS, change);
        let Run {
            load,
            change,
            refill,
            rebuild,
            megabytes,
            cpu,
        } = holdfast(rig, &bodies).await?;
        rig.figures.rate("search, first load: Holdfast", ROWS, load);
        rig.figures.rate("search, changes: Holdfast", ROWS, change);
        for (name, seconds) in ["OpenSearch", "the worker", "Postgres and the rest"]
            .into_iter()
            .zip(cpu)
        {
            rig.figures.add(
                &format!("search, changes: {name}, % of the CPU"),
                100. * seconds / cpu.iter().sum::<f64>(),
            );
        }
        rig.figures
            .add("search: Holdfast's peak memory, MB", megabytes);
        rig.figures
            .rate("search, rebuild: filling the new index", ROWS, refill);
        rig.figures.rate(
            "search, rebuild: with its comparison and swap",
            ROWS,
            rebuild,
        );
        peer(rig, &bodies).await?;
    }
    Ok(())
}

async fn peer(rig: &Rig, bodies: &[String]) -> anyhow::Result<()> {
    let db = Database::create().await;
    fill(&db, bodies).await?;
    let nodes = json!({
        "table": "docs",
        "columns": ["id", "revision", "body"],
        "transform": {"mapping": mapping()},
    });
    pgsync::measure(rig, "search", &db, nodes, async || change(&db).await).await
}

fn bodies() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..5000)
        .map(|_| {
            (0..random.usize(3..9))
                .map(|_| random.lowercase())
                .collect()
        })
        .collect();
    let body = |_| {
        (0..40)
            .map(|_| words[random.usize(..words.len())].as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    (0..ROWS).map(body).collect()
}

fn mapping() -> Value {
    json!({"id": {"type": "integer"}, "revision": {"type": "integer"}, "body": {"type": "text"}})
}

async fn fill(db: &Database, bodies: &[String]) -> anyhow::Result<()> {
    db.execute("CREATE TABLE docs (id int PRIMARY KEY, revision int, body text)")
        .await;
    let insert = "INSERT INTO docs SELECT id, 0, body
                  FROM unnest($1::text[]) WITH ORDINALITY AS given (body, id)";
    sqlx::query(insert).bind(bodies).execute(db.pool()).await?;
    settle(db).await
}

/// How many documents an answer of `_stats/indexing` says were written.
fn writes_in(stats: &Value) -> Option<i64> {
    stats["_all"]["primaries"]["indexing"]["index_total"].as_i64()
}

/// The time from `began` until the server has taken every row at `revision`, which is then checked
/// by a search.
async fn indexed(
    search: &OpenSearch,
    index: &str,
    revision: i64,
    began: Instant,
) -> anyhow::Result<Duration> {
    let written = async || {
        let (_, stats) = search
            .request("GET", &format!("{index}/_stats/indexing"), None)
            .await;
        writes_in(&stats) >= Some(ROWS * (revision + 1))
    };
    until(written).await?;
    loop {
        let took = began.elapsed();
        ensure!(took < Duration::from_secs(600), "{index} lacks rows");
        search
            .request("POST", &format!("{index}/_refresh"), None)
            .await;
        if search
            .get(&format!("{index}/_count?q=revision:{revision}"))
            .await["count"]
            == ROWS
        {
            return Ok(took);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Changes every row, and returns when that committed.
async fn change(db: &Database) -> Instant {
    db.execute("UPDATE docs SET revision = revision + 1, body = body || ' more'")
        .await;
    Instant::now()
}

async fn bulks(bodies: &[String]) -> anyhow::Result<[Duration; 2]> {
    let search = OpenSearch::connect().await;
    let index = search.prefix();
    let client = http_client();
    let mut times = [Duration::ZERO; 2];
    search
        .put(index, json!({"mappings": {"properties": mapping()}}))
        .await;
    for (revision, time) in (0..).zip(&mut times) {
        let action = |(id, body)| {
            format!(
                "{}\n{}\n",
                json!({"index": {"_id": format!("{id}")}}),
                json!({"id": id, "revision": revision, "body": body})
            )
        };
        let actions: Vec<_> = bodies.iter().enumerate().map(action).collect();
        let requests: Vec<_> = actions.chunks(2000).map(<[String]>::concat).collect();
        let began = Instant::now();
        let url = format!("{}/{index}/_bulk?filter_path=errors", search.url());
        let send = |body| {
            client
                .post(&url)
                .header("content-type", "application/x-ndjson")
                .body(body)
                .send()
        };
        stream::iter(requests)
            .map(send)
            .buffer_unordered(4)
            .try_collect::<Vec<_>>()
            .await?;
        *time = indexed(&search, index, revision, began).await?;
    }
    Ok(times)
}

struct Run {
    load: Duration,
    change: Duration,
    /// Until the new index is full.
    refill: Duration,
    rebuild: Duration,
    /// The worker's peak.
    megabytes: f64,
    /// What the change cost, as from [`cpu_so_far`].
    cpu: [f64; 3],
}

/// The CPU seconds of the search server, of the worker, and of all else on the machine.
async fn cpu_so_far(search: &OpenSearch, worker: &Process) -> anyhow::Result<[f64; 3]> {
    let nodes = search.get("_nodes/stats/process").await;
    let node = nodes["nodes"]
        .as_object()
        .and_then(|nodes| nodes.values().next())
        .context("no node")?;
    let server = node["process"]["cpu"]["total_in_millis"]
        .as_f64()
        .context("no CPU time")?
        / 1000.;
    let machine = machine_cpu_seconds()?;
    let worker = cpu_seconds(worker)?;
    Ok([server, worker, machine - server - worker])
}

fn worker(rig: &Rig, db: &Database, search: &OpenSearch) -> Program {
    rig.on(db, "search-worker").envs([
        ("ELASTICSEARCH_URL", search.url()),
        ("HOLDFAST_SEARCH__PREFIX", search.prefix()),
    ])
}

/// Tracks `docs`, and returns its alias.
async fn track(
    rig: &Rig,
    db: &Database,
    search: &OpenSearch,
    options: &[&str],
) -> anyhow::Result<String> {
    let folder = TempDir::new()?;
    let file = folder.path().join("mapping.json");
    std::fs::write(&file, json!({"properties": mapping()}).to_string())?;
    let track = rig.on(db, "holdfast").args(["track", "docs", "--search"]);
    let track = track.args(options).arg("--mapping").arg(&file);
    track.run().await.success();
    Ok(format!("{}-docs", search.prefix()))
}

/// A load ends by looking for documents that have no row, which must not run into a change.
async fn until_idle(db: &Database) -> anyhow::Result<()> {
    let is_idle = "SELECT NOT EXISTS (SELECT FROM holdfast.search_outbox_live)";
    until(async || db.scalar(is_idle).await).await
}

async fn holdfast(rig: &Rig, bodies: &[String]) -> anyhow::Result<Run> {
    let db = rig.database().await;
    let search = OpenSearch::connect().await;
    fill(&db, bodies).await?;
    let program = worker(rig, &db, &search);
    let worker = program.start().await;
    worker.ready().await;
    let alias = track(rig, &db, &search, &[]).await?;
    let load = indexed(&search, &alias, 0, Instant::now()).await?;
    until_idle(&db).await?;
    let committed = change(&db).await;
    let before = cpu_so_far(&search, &worker).await?;
    let change = indexed(&search, &alias, 1, committed).await?;
    let after = cpu_so_far(&search, &worker).await?;
    let cpu = [0, 1, 2].map(|who| after[who] - before[who]);
    let megabytes = memory(&worker, "VmHWM")?;

    let began = Instant::now();
    let rebuild = program.args(["rebuild", "docs"]).spawn();
    let old = writes_in(&search.get(&format!("{alias}/_stats/indexing")).await);
    let all = format!("*{}*/_stats/indexing", search.prefix());
    let written = async || writes_in(&search.get(&all).await);
    until(async || written().await >= old.map(|old| old + ROWS)).await?;
    let refill = began.elapsed();
    ensure!(rebuild.wait().await.success(), "{}", rebuild.logs());
    Ok(Run {
        load,
        change,
        refill,
        rebuild: began.elapsed(),
        megabytes,
        cpu,
    })
}
