//! Events of 300 bytes, each of which becomes one signed request.

mod bare;
mod receiver;

use std::time::{Duration, Instant};

use ops::webhook::Options;
use ops::{Caller, Ops};
use sqlx::AssertSqlSafe;
use testkit::{Daemon, Database, Port, Program};

use crate::rig::{Load, Rig, memory, paced, settle, until};
use crate::scaling::{Meter, start_replicas, until_counted};
use receiver::Receiver;

const EVENTS: i64 = 100_000;
const ENDPOINTS: i64 = 10_000;

/// The peer has as many jobs at once.
const CONCURRENCY: i32 = 24;

const SETTINGS: [(&str, &str); 2] = [
    (
        "HOLDFAST_WEBHOOKS__SECRET_KEY",
        "the benchmark's key, which guards nothing",
    ),
    ("HOLDFAST_WEBHOOKS__ALLOW_NETWORKS", "127.0.0.1"),
];

/// Of event `n`.
const PAYLOAD: &str = "jsonb_build_object(
    'n', n, 'sent', extract(epoch FROM clock_timestamp()), 'text', repeat(md5(n::text), 7))";

/// `shrink` divides every size.
pub async fn measure(rig: &Rig, shrink: i64) -> anyhow::Result<()> {
    let steady = Load {
        name: "at 1,000 per s",
        pause: Duration::from_millis(1),
        count: (20_000 / shrink) as u32,
    };
    for _ in 0..rig.runs {
        holdfast(rig, EVENTS / shrink, steady).await?;
        graphile(rig, EVENTS / shrink, steady).await?;
        bare::measure(rig, EVENTS / shrink).await?;
        many_endpoints(rig, ENDPOINTS / shrink, steady).await?;
    }
    Ok(())
}

fn record(tenant: &str) -> String {
    format!("holdfast.record_event('e', 'thing', (n % 10000)::text, {PAYLOAD}, tenant => {tenant})")
}

fn administrator(db: &Database) -> anyhow::Result<Ops> {
    let variables = SETTINGS.into_iter().chain([("DATABASE_URL", db.url())]);
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let config = runtime::Config::from_parts(None, variables)?;
    Ok(Ops::new(config).acting_as(Caller::Administrator))
}

fn posting_to(url: &str) -> Options {
    Options {
        url: Some(url.to_owned()),
        concurrency: Some(CONCURRENCY),
        ..Options::default()
    }
}

fn worker(rig: &Rig, db: &Database) -> Program {
    rig.on(db, "webhook-worker").envs(SETTINGS)
}

/// Commits `call` for each number `n` at its time. Returns the latencies of `expected` arrivals.
async fn stream(
    db: &Database,
    load: Load,
    call: &str,
    receiver: &Receiver,
    expected: i64,
) -> anyhow::Result<Vec<f64>> {
    let sql = format!("SELECT count({call}) FROM (SELECT $1::bigint) AS it (n)");
    let commit = |number: u32| {
        let query = sqlx::query(AssertSqlSafe(sql.as_str())).bind(-1 - i64::from(number));
        async move { Ok(query.execute(db.pool()).await.map(drop)?) }
    };
    paced(load, commit).await?;
    until(async || receiver.count() >= expected).await?;
    Ok(receiver.take())
}

/// Runs `call` for each number `n`, and returns the worker that has sealed the entries.
async fn fill_log(rig: &Rig, db: &Database, call: &str, events: i64) -> anyhow::Result<Daemon> {
    let all = format!("SELECT count({call}) FROM generate_series(1, {events}) AS n");
    db.execute(&all).await;
    let chronicle = rig.on(db, "chronicle-worker").start().await;
    let size = "SELECT coalesce(max(position), 0) FROM holdfast.chronicle_log";
    until(async || db.scalar::<i64>(size).await >= events).await?;
    settle(db).await?;
    Ok(chronicle)
}

/// The rate is from entries that are in the log, as the peer's is from jobs that are in its table.
/// Both clocks start with the worker's process.
async fn holdfast(rig: &Rig, events: i64, steady: Load) -> anyhow::Result<()> {
    let db = rig.database().await;
    let receiver = Receiver::start().await?;
    let ops = administrator(&db)?;
    let options = posting_to(&receiver.url);
    ops.webhook_add("one", None, None, &options).await?;
    let call = record("NULL");
    let _chronicle = fill_log(rig, &db, &call, events).await?;

    let began = Instant::now();
    let worker = worker(rig, &db).start().await;
    let processed = async || worker.metric("outbox_processed_total", &[]).await as i64;
    until(async || receiver.count() >= events && processed().await >= events).await?;
    let figures = &rig.figures;
    figures.rate("webhooks: Holdfast", events, began.elapsed());
    figures.add("webhooks: Holdfast, peak MB", memory(&worker, "VmHWM")?);

    receiver.take();
    settle(&db).await?;
    let millis = stream(&db, steady, &call, &receiver, steady.count.into()).await?;
    figures.latencies(&format!("webhooks {}: Holdfast", steady.name), millis);
    Ok(())
}

async fn graphile(rig: &Rig, events: i64, steady: Load) -> anyhow::Result<()> {
    let Some(script) = rig.node("graphile.mjs") else {
        return Ok(());
    };
    let db = Database::create().await;
    let receiver = Receiver::start().await?;
    let script = script.env("DATABASE_URL", db.url());
    let script = script.env("WEBHOOK_URL", &receiver.url);
    script.clone().arg("migrate").run().await.success();
    db.execute(&format!(
        "SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
             SELECT ('post', {PAYLOAD}::json, NULL, NULL, NULL, NULL, NULL, NULL)
                 ::graphile_worker.job_spec
             FROM generate_series(1, {events}) AS n))"
    ))
    .await;
    settle(&db).await?;

    let began = Instant::now();
    let worker = script.clone().arg("batched").spawn();
    let is_empty = "SELECT NOT EXISTS (SELECT FROM graphile_worker._private_jobs)";
    until(async || receiver.count() >= events && db.scalar::<bool>(is_empty).await).await?;
    let figures = &rig.figures;
    figures.rate("webhooks: graphile-worker", events, began.elapsed());
    worker.kill();

    receiver.take();
    settle(&db).await?;
    let worker = script.arg("prompt").spawn();
    worker.wait_for_log("started").await;
    let call = format!("graphile_worker.add_job('post', {PAYLOAD}::json)");
    let millis = stream(&db, steady, &call, &receiver, steady.count.into()).await?;
    let name = format!("webhooks {}: graphile-worker", steady.name);
    figures.latencies(&name, millis);
    Ok(())
}

/// Each tenant has an endpoint. Of every twenty, one refuses connections and one hangs.
async fn many_endpoints(rig: &Rig, endpoints: i64, steady: Load) -> anyhow::Result<()> {
    let db = rig.database().await;
    let receiver = Receiver::start().await?;
    let closed = Port::reserve();
    let ops = administrator(&db)?;
    for number in 0..endpoints {
        let url = match number % 20 {
            0 => format!("http://{}", closed.address()),
            10 => format!("{}hang", receiver.url),
            _ => receiver.url.clone(),
        };
        let name = number.to_string();
        let options = posting_to(&url);
        ops.webhook_add(&name, Some(&name), None, &options).await?;
    }
    settle(&db).await?;

    let _chronicle = rig.on(&db, "chronicle-worker").start().await;
    let worker = worker(rig, &db).start().await;
    worker.ready().await;
    let call = record(&format!("(-n % {endpoints})::text"));
    let for_working_ones = (1..=steady.count).filter(|n| n % 10 != 0).count() as i64;
    let millis = stream(&db, steady, &call, &receiver, for_working_ones).await?;
    let name = format!(
        "webhooks {}: {endpoints} endpoints, a tenth down",
        steady.name
    );
    rig.figures.latencies(&name, millis);
    let peak = memory(&worker, "VmHWM")?;
    rig.figures.add(&format!("{name}, peak MB"), peak);
    Ok(())
}

/// One worker serves an endpoint, so each of 16 tenants has one.
pub async fn with_replicas(rig: &Rig, events: i64, replicas: usize) -> anyhow::Result<()> {
    const TENANTS: i64 = 16;
    let db = rig.database().await;
    let receiver = Receiver::start().await?;
    let ops = administrator(&db)?;
    for number in 0..TENANTS {
        let name = number.to_string();
        let options = posting_to(&receiver.url);
        ops.webhook_add(&name, Some(&name), None, &options).await?;
    }
    let call = record(&format!("(n % {TENANTS})::text"));
    let _chronicle = fill_log(rig, &db, &call, events).await?;

    let meter = Meter::start(rig, "webhooks", replicas)?;
    let workers = start_replicas(&worker(rig, &db), replicas).await;
    until(async || receiver.count() >= events).await?;
    until_counted(&workers, "outbox_processed_total", events).await?;
    meter.stop(events, &workers)
}
