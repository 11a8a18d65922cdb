//! What operators, clients and the chain do.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::ensure;
use serde_json::json;
use tokio::time::sleep;

use super::schema;
use crate::plan::{Fault, Upset};
use crate::wait::{PATIENCE, until};
use crate::world::World;

pub async fn inject(world: &World, upset: Upset, fault: &Fault) -> anyhow::Result<()> {
    match upset {
        Upset::HoldSnapshot => {
            let snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM rows";
            let _open = world.hold(snapshot).await;
            sleep(fault.lasts * 4).await;
        }
        Upset::ClientHops => fault.pick(&world.clients).hop(),
        Upset::ClientStopsReading => fault.pick(&world.clients).stop_reading(fault.lasts),
        Upset::Reorg => {
            let _turn = world.mining.lock().await;
            let depth = fault.pick([1, 2, 10, 50]);
            world.anvil.call("anvil_reorg", json!([depth, []])).await;
        }
        Upset::LaggingNode => {
            let height = world.anvil.head().await - fault.pick([1, 10, 200]);
            world.rpc_faults.lagging_at.store(height, Relaxed);
            sleep(fault.lasts).await;
            world.rpc_faults.lagging_at.store(0, Relaxed);
        }
        Upset::RewindCursor => {
            let _turn = world.postgres_turn.lock().await;
            let to = fault.pick(["40", "greatest(last_synced_block - 30, 0)"]);
            let rewind = format!("UPDATE holdfast.sync_checkpoints SET last_synced_block = {to}");
            world.hold(&rewind).await?;
        }
        Upset::Replay => {
            let _turn = world.postgres_turn.lock().await;
            let queue = fault.pick(["search", "chronicle"]);
            world.operate(&format!("dlq replay {queue} --all")).await?;
        }
        Upset::AlterTable => schema::alter_table(world).await?,
        Upset::Rebuild => rebuild(world).await?,
    }
    Ok(())
}

/// One that a fault ends is run again, and resumes.
pub async fn rebuild(world: &World) -> anyhow::Result<()> {
    let _turn = world.rebuild_turn.lock().await;
    let rebuild = world.command("search-worker").args(["rebuild", "rows"]);
    let is_calm = || {
        world.search_turn.try_lock().is_ok()
            && world.postgres_turn.try_lock().is_ok()
            && !world.model.is_faulty()
    };
    let mut unexplained = 0;
    loop {
        let _ = until(PATIENCE, "its servers", async || is_calm()).await;
        let process = rebuild.spawn();
        if process.wait_within(PATIENCE * 2).await.success() {
            return Ok(());
        }
        unexplained += u32::from(is_calm());
        ensure!(
            unexplained < 3,
            "it keeps failing with its servers up: {}",
            process.logs()
        );
    }
}
