//! Events of 300 bytes, each of which becomes one indexed row.

use std::time::{Duration, Instant};

use anyhow::ensure;
use sqlx::{AssertSqlSafe, Executor};
use testkit::{Database, Process, Program};

use crate::rig::{LOADS, Load, Rig, memory, paced, settle, until};

pub const EVENTS: i64 = 100_000;

/// Opens the connections, and is not measured.
pub const WARM_UP: Load = Load {
    name: "warm-up",
    pause: Duration::from_millis(1),
    count: 1000,
};

/// Of event `n`.
pub const ENTITY: &str = "(n % 10000)::text";
pub const PAYLOAD: &str = "jsonb_build_object(
    'entity', (n % 10000)::text, 'sent', clock_timestamp(), 'text', repeat(md5(n::text), 7))";

/// Where the peer and the plain SQL write.
const ENTRIES: &str = "
    CREATE TABLE entries (
        id bigint PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), entity_id text, payload jsonb
    );
    CREATE INDEX ON entries (entity_id, at)";

pub async fn enqueue(db: &Database, events: i64) {
    let record = format!("holdfast.record_event('e', 'thing', {ENTITY}, {PAYLOAD})");
    db.execute(&format!(
        "SELECT count({record}) FROM generate_series(1, {events}) AS n"
    ))
    .await;
}

/// Writes entries as a worker would, and leaves them unsealed.
pub async fn insert_entries(db: &Database, entries: i64) {
    db.execute(&format!(
        "INSERT INTO holdfast.chronicle_entries
             (event_id, occurred_at, event_type, entity_type, entity_id, payload)
         SELECT n, clock_timestamp(), 'e', 'thing', {ENTITY}, {PAYLOAD}
         FROM generate_series(1, {entries}) AS n"
    ))
    .await;
}

/// Starts a worker that signs checkpoints on `events` waiting events, and records its memory and
/// its rate until all are sealed.
pub async fn drain(rig: &Rig, db: &Database, name: &str, events: i64) -> anyhow::Result<()> {
    let last: i64 = db
        .scalar("SELECT max(id) FROM holdfast.chronicle_outbox_live")
        .await;
    let worker = rig.on(db, "chronicle-worker");
    let worker = worker.env("HOLDFAST_CHRONICLE__SIGNING_KEY", rig.signing_key().await?);
    let began = Instant::now();
    let worker = worker.start().await;
    until(async || worker.metric("chronicle_sealed_total", &[]).await >= events as f64).await?;
    let took = began.elapsed();
    let written = format!(
        "SELECT count(*)
         FROM holdfast.chronicle_entries JOIN holdfast.chronicle_log USING (event_id)
         WHERE event_id > {}",
        last - events
    );
    ensure!(
        db.scalar::<i64>(&written).await == events,
        "entries are missing"
    );
    rig.figures.rate(name, events, took);
    rig.figures
        .add(&format!("{name}, peak MB"), memory(&worker, "VmHWM")?);
    Ok(())
}

pub async fn throughput(rig: &Rig) -> anyhow::Result<()> {
    for _ in 0..rig.runs {
        let db = rig.database().await;
        enqueue(&db, EVENTS).await;
        settle(&db).await?;
        drain(rig, &db, "chronicle: Holdfast", EVENTS).await?;
        plain_sql(rig).await?;
        let Some((db, graphile)) = graphile(rig).await else {
            continue;
        };
        let job = format!(
            "('record', {PAYLOAD}::json, NULL, NULL, NULL, NULL, NULL, NULL)
             ::graphile_worker.job_spec"
        );
        db.execute(&format!(
            "SELECT count(*) FROM graphile_worker.add_jobs(
                 ARRAY(SELECT {job} FROM generate_series(1, {EVENTS}) AS n))"
        ))
        .await;
        settle(&db).await?;
        let _worker = started(graphile.arg("batched")).await;
        let began = Instant::now();
        until(async || {
            !db.scalar::<bool>("SELECT EXISTS (SELECT FROM graphile_worker._private_jobs)")
                .await
        })
        .await?;
        rig.figures
            .rate("chronicle: graphile-worker", EVENTS, began.elapsed());
        ensure!(
            db.scalar::<i64>("SELECT count(*) FROM entries").await == EVENTS,
            "entries are missing"
        );
    }
    Ok(())
}

async fn graphile(rig: &Rig) -> Option<(Database, Program)> {
    let script = rig.node("graphile.mjs")?;
    let db = Database::create().await;
    let script = script.env("DATABASE_URL", db.url());
    db.execute(ENTRIES).await;
    script.clone().arg("migrate").run().await.success();
    Some((db, script))
}

async fn started(graphile: Program) -> Process {
    let worker = graphile.spawn();
    worker.wait_for_log("started").await;
    worker
}

/// Claim, insert and mark done on one connection, with no lease, retry or worker.
async fn plain_sql(rig: &Rig) -> anyhow::Result<()> {
    let db = Database::create().await;
    db.execute(&format!(
        "{ENTRIES};
         CREATE TABLE queue (id bigint PRIMARY KEY, status text, entity_id text, payload jsonb);
         INSERT INTO queue
         SELECT n, 'pending', {ENTITY}, {PAYLOAD} FROM generate_series(1, {EVENTS}) AS n;
         CREATE INDEX ON queue (id) WHERE status = 'pending'"
    ))
    .await;
    settle(&db).await?;
    let claim = "
        UPDATE queue SET status = 'processing'
        WHERE id = ANY (ARRAY(
            SELECT id FROM queue WHERE status = 'pending'
            ORDER BY id LIMIT 2000 FOR UPDATE SKIP LOCKED))
        RETURNING id";
    let finish = "
        WITH done AS (UPDATE queue SET status = 'done' WHERE id = ANY ($1) RETURNING *)
        INSERT INTO entries (id, entity_id, payload) SELECT id, entity_id, payload FROM done";
    let mut connection = db.connect().await;
    let began = Instant::now();
    let mut done = 0;
    while done < EVENTS.unsigned_abs() {
        let ids: Vec<i64> = sqlx::query_scalar(claim).fetch_all(&mut connection).await?;
        done += sqlx::query(finish)
            .bind(ids)
            .execute(&mut connection)
            .await?
            .rows_affected();
    }
    rig.figures.rate(
        "chronicle: plain SQL on one connection",
        EVENTS,
        began.elapsed(),
    );
    Ok(())
}

/// From the producer's statement to the row's insert, by the database's clock.
pub async fn latency(rig: &Rig) -> anyhow::Result<()> {
    for _ in 0..rig.runs {
        let db = rig.database().await;
        let worker = rig.on(&db, "chronicle-worker").start().await;
        worker.ready().await;
        let record = format!("holdfast.record_event('e', 'thing', {ENTITY}, {PAYLOAD})");
        waits(rig, &db, "Holdfast", "holdfast.chronicle_entries", &record).await?;
        drop(worker);
        let Some((db, graphile)) = graphile(rig).await else {
            continue;
        };
        let _worker = started(graphile.arg("prompt")).await;
        waits(
            rig,
            &db,
            "graphile-worker",
            "entries",
            &format!("(graphile_worker.add_job('record', {PAYLOAD}::json)).id"),
        )
        .await?;
    }
    Ok(())
}

async fn waits(
    rig: &Rig,
    db: &Database,
    name: &str,
    table: &str,
    enqueue: &str,
) -> anyhow::Result<()> {
    db.execute(&format!(
        "ALTER TABLE {table} ADD seen timestamptz DEFAULT clock_timestamp()"
    ))
    .await;
    let sql = format!("SELECT {enqueue} FROM (SELECT $1::bigint) AS given (n)");
    let send = async |number: u32| {
        db.pool()
            .execute(sqlx::query(AssertSqlSafe(sql.as_str())).bind(i64::from(number)))
            .await?;
        Ok(())
    };
    let run = async |load: Load| {
        db.execute(&format!("DELETE FROM {table}")).await;
        paced(load, &send).await?;
        let count = format!("SELECT count(*) FROM {table}");
        until(async || db.scalar::<i64>(&count).await == i64::from(load.count)).await
    };
    run(WARM_UP).await?;
    for load in LOADS {
        run(load).await?;
        let millis = format!(
            "SELECT 1000 * extract(epoch FROM seen - (payload ->> 'sent')::timestamptz)::float8
             FROM {table}"
        );
        let figure = format!("outbox {}: {name}", load.name);
        rig.figures.latencies(&figure, db.column(&millis).await);
    }
    Ok(())
}
