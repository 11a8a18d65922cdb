//! Envio, the indexer's other peer, over plain RPC and without its GraphQL server.

use std::time::Instant;

use anyhow::ensure;
use tempfile::TempDir;
use testkit::{Anvil, Database, Port, Program};

use crate::rig::{Rig, memory, settle, until};

const ROW: &str = "indexer: Envio";

/// The clock starts when Envio says that it has begun, and stops when it exits at the last block.
/// `checksum` lacks only its table.
pub async fn measure(rig: &Rig, anvil: &Anvil, logs: i64, checksum: &str) -> anyhow::Result<()> {
    let Some(peers) = rig.peer("") else {
        return Ok(());
    };
    let db = Database::create().await;
    // Below the peers' folder, so that it finds their packages.
    let root = TempDir::new_in(&peers)?;
    std::fs::write(root.path().join("package.json"), r#"{"type": "module"}"#)?;
    for file in ["config.yaml", "schema.graphql", "handlers.mjs"] {
        std::fs::copy(peers.join("envio").join(file), root.path().join(file))?;
    }
    settle(&db).await?;
    let postgres = url::Url::parse(db.url())?;
    let port = Port::reserve();
    let envio = Program::at(peers.join("node_modules/.bin/envio"))
        .envs([
            ("ENVIO_RPC_URL", anvil.url()),
            ("ENVIO_HASURA", "false"),
            ("ENVIO_TUI", "false"),
            ("ENVIO_PG_HOST", "127.0.0.1"),
            ("ENVIO_PG_USER", postgres.username()),
            ("ENVIO_PG_PASSWORD", postgres.password().unwrap_or("")),
            ("ENVIO_PG_DATABASE", db.name()),
            ("ENVIO_PG_SCHEMA", "app"),
        ])
        .env("ENVIO_PG_PORT", postgres.port().unwrap_or(5432).to_string())
        .env("ENVIO_INDEXER_PORT", port.number().to_string())
        .args(["start", "--directory"])
        .arg(root.path())
        .spawn();
    envio.wait_for_log("Starting indexing").await;
    let began = Instant::now();
    let mut peak = 0.;
    until(async || {
        peak = memory(&envio, "VmHWM").unwrap_or(peak);
        envio.exit_status().is_some()
    })
    .await?;
    let took = began.elapsed();
    ensure!(envio.wait().await.success(), "{}", envio.logs());
    let is_complete = format!(r#"{checksum} app."Transfer""#);
    ensure!(db.scalar::<bool>(&is_complete).await, "logs are missing");
    rig.figures.rate(ROW, logs, took);
    rig.figures.add(&format!("{ROW}, peak MB"), peak);
    Ok(())
}
