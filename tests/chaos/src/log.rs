//! The chronicle's log: its keys, and the proof at the end.

use anyhow::ensure;
use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::wait::{PATIENCE, until};
use crate::world::{World, built};

#[derive(Deserialize)]
pub struct LogKeys {
    pub signing_key: String,
    verifier_key: String,
}

impl LogKeys {
    pub async fn generate() -> anyhow::Result<Self> {
        let keygen = built("holdfast").args(["log", "keygen", "chaos", "--json"]);
        Ok(serde_json::from_value(keygen.run().await.json())?)
    }
}

/// The newest signed checkpoint, as soon as Postgres gives one.
pub async fn checkpoint(world: &World) -> anyhow::Result<String> {
    let command = world.command("holdfast").args(["log", "checkpoint"]);
    let mut note = String::new();
    let is_read = async || {
        let output = command.run().await;
        note = output.stdout;
        output.code == 0
    };
    until(PATIENCE, "a checkpoint", is_read).await?;
    Ok(note)
}

/// Recomputes the log, which must hold the `earlier` checkpoint.
pub async fn verify(world: &World, earlier: anyhow::Result<String>) -> anyhow::Result<()> {
    let file = NamedTempFile::new()?;
    std::fs::write(&file, earlier?)?;
    let verify = world
        .command("holdfast")
        .args(["log", "verify", "--key", &world.log_keys.verifier_key])
        .arg("--checkpoint")
        .arg(file.path());
    let output = verify.run().await;
    ensure!(output.code == 0, "it does not verify: {output:?}");
    Ok(())
}
