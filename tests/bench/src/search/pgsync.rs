//! PGSync doing the search worker's work: by its triggers and Redis, and then by `--wal`.

use std::time::Instant;

use serde_json::{Value, json};
use sqlx::Executor;
use tempfile::TempDir;
use testkit::{Database, OpenSearch, Program};

use super::{ROWS, indexed};
use crate::rig::{self, Rig, until};

/// Larger chunks at each stage that its documentation has a setting for.
const TUNED: [(&str, &str); 3] = [
    ("REDIS_READ_CHUNK_SIZE", "10000"),
    ("REDIS_WRITE_CHUNK_SIZE", "5000"),
    ("FILTER_CHUNK_SIZE", "10000"),
];

/// `nodes` is its schema of `db`. Each `change` adds one to every document's `revision`, and returns
/// when it committed.
pub async fn measure(
    rig: &Rig,
    row: &str,
    db: &Database,
    nodes: Value,
    change: impl AsyncFn() -> Instant,
) -> anyhow::Result<()> {
    let Some(bin) = rig.peer("venv/bin") else {
        return Ok(());
    };
    let search = OpenSearch::connect().await;
    let redis = rig::redis().await;
    let index = search.prefix();
    let folder = TempDir::new()?;
    let schema = folder.path().join("schema.json");
    let indices = json!([{"database": db.name(), "index": index, "nodes": nodes}]);
    std::fs::write(&schema, indices.to_string())?;
    let postgres = url::Url::parse(&db.admin_url())?;
    let program = |name| {
        Program::at(bin.join(name))
            .envs([
                ("PG_HOST", "127.0.0.1"),
                ("PG_USER", postgres.username()),
                ("PG_PASSWORD", postgres.password().unwrap_or("")),
            ])
            .env("PG_PORT", postgres.port().unwrap_or(5432).to_string())
            .envs([
                ("ELASTICSEARCH_URL", search.url()),
                ("REDIS_URL", redis.url()),
            ])
            .envs([
                ("OPENSEARCH", "true"),
                ("ELASTICSEARCH", "false"),
                ("PYTHONUNBUFFERED", "1"),
            ])
            .env("CHECKPOINT_PATH", folder.path())
            .envs(TUNED)
            .arg("--config")
            .arg(&schema)
    };
    let note = async |what: &str, revision, began| {
        let took = indexed(&search, index, revision, began).await?;
        rig.figures.rate(&format!("{row}, {what}"), ROWS, took);
        anyhow::Ok(())
    };

    program("bootstrap").run().await.success();
    // Its trigger reads this with the writer's rights.
    let mut admin = db.admin().await;
    admin.execute("GRANT SELECT ON _view TO PUBLIC").await?;
    let began = Instant::now();
    let daemon = program("pgsync").arg("--daemon").spawn();
    note("first load: PGSync", 0, began).await?;
    // It reports its counts once it listens for changes.
    daemon.wait_for_log("Xlog").await;
    note("changes: PGSync", 1, change().await).await?;
    daemon.kill();
    let teardown = program("bootstrap").arg("--teardown");
    teardown.run().await.success();

    let daemon = program("pgsync").args(["--wal", "--bootstrap"]).spawn();
    let is_streaming = "SELECT EXISTS (SELECT FROM pg_stat_replication)";
    until(async || db.scalar(is_streaming).await).await?;
    note("changes: PGSync with --wal", 2, change().await).await?;
    daemon.kill();
    until(async || !db.scalar::<bool>(is_streaming).await).await?;
    teardown.run().await.success();
    Ok(())
}
