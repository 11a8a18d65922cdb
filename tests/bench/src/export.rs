//! The rate and the memory of `holdfast export`.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, ensure};
use testkit::Database;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::chronicle::insert_entries;
use crate::rig::{Rig, memory_of, settle};

/// More than a pipe holds. With these lines unread, the process is still there to be measured.
const LAST_LINES: i64 = 2000;

pub async fn measure(rig: &Rig, entries: i64) -> anyhow::Result<()> {
    ensure!(
        entries > LAST_LINES,
        "export needs over {LAST_LINES} entries"
    );
    let db = rig.database().await;
    insert_entries(&db, entries).await;
    settle(&db).await?;
    for _ in 0..rig.runs {
        export(rig, &db, "jsonl", entries).await?;
        export(rig, &db, "csv", entries + 1).await?;
    }
    Ok(())
}

/// The kit would keep the whole output, so this reads it from a pipe.
async fn export(rig: &Rig, db: &Database, format: &str, expected: i64) -> anyhow::Result<()> {
    let began = Instant::now();
    let mut process = Command::new(rig.program("holdfast").path())
        .args(["export", "--format", format])
        .env("DATABASE_URL", db.url())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let pid = process.id().context("no process id")?;
    let mut lines = BufReader::new(process.stdout.take().context("no output")?).lines();
    let name = format!("export: {format}");
    let mut count = 0;
    while lines.next_line().await?.is_some() {
        count += 1;
        if count == expected - LAST_LINES {
            let peak = memory_of(pid, "VmHWM")?;
            rig.figures.add(&format!("{name}, peak MB"), peak);
        }
    }
    ensure!(process.wait().await?.success(), "the export failed");
    ensure!(count == expected, "{count} lines of {expected}");
    rig.figures.rate(&name, count, began.elapsed());
    Ok(())
}
