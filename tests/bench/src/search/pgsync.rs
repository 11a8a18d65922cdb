//! PGSync doing the search worker's work.

use std::time::Instant;

use serde_json::json;
use sqlx::Executor;
use tempfile::TempDir;
use testkit::{Database, OpenSearch, Program};

use super::{ROWS, change, fill, indexed, mapping};
use crate::rig::{self, Rig};

/// Larger chunks at each stage that its documentation has a setting for.
pub const TUNED: &[(&str, &str)] = &[
    ("REDIS_READ_CHUNK_SIZE", "10000"),
    ("REDIS_WRITE_CHUNK_SIZE", "5000"),
    ("FILTER_CHUNK_SIZE", "10000"),
];

pub async fn measure(
    rig: &Rig,
    bodies: &[String],
    name: &str,
    settings: &[(&str, &str)],
) -> anyhow::Result<()> {
    let Some(bin) = rig.peer("venv/bin") else {
        return Ok(());
    };
    let db = Database::create().await;
    let search = OpenSearch::connect().await;
    let redis = rig::redis().await;
    let index = search.prefix();
    let folder = TempDir::new()?;
    fill(&db, bodies).await?;
    let nodes = json!({
        "table": "docs",
        "columns": ["id", "revision", "body"],
        "transform": {"mapping": mapping()},
    });
    let schema = folder.path().join("schema.json");
    std::fs::write(
        &schema,
        json!([{"database": db.name(), "index": index, "nodes": nodes}]).to_string(),
    )?;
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
            .envs(settings.iter().copied())
            .arg("--config")
            .arg(&schema)
    };
    program("bootstrap").run().await.success();
    // Its trigger reads this with the writer's rights.
    db.admin()
        .await
        .execute("GRANT SELECT ON _view TO PUBLIC")
        .await?;
    let began = Instant::now();
    let daemon = program("pgsync").arg("--daemon").spawn();
    rig.figures.rate(
        &format!("search, first load: {name}"),
        ROWS,
        indexed(&search, index, 0, began).await?,
    );
    // It reports its counts once it listens for changes.
    daemon.wait_for_log("Xlog").await;
    let took = indexed(&search, index, 1, change(&db).await).await?;
    rig.figures
        .rate(&format!("search, changes: {name}"), ROWS, took);
    daemon.kill();
    program("bootstrap").arg("--teardown").run().await.success();
    Ok(())
}
