//! Drills of the indexer.

use anyhow::Result;

use super::judge::{is_absorbed, is_reported, resumes};
use super::work::Work;
use crate::diagnosis::Cause;
use crate::world::World;

pub async fn limit_on_each_call(world: &World) -> Result<()> {
    let catches_up = async { Work::blocks(world, 100).await.finishes(world).await };
    is_absorbed(&world.rpc_faults.limit_each_call, catches_up).await
}

pub async fn no_wide_ranges(world: &World) -> Result<()> {
    // Mined unseen, so that the indexer cannot follow in short steps.
    let catches_up = async {
        let work = world.rpc_faults.down.during(Work::blocks(world, 200)).await;
        work.finishes(world).await
    };
    is_absorbed(&world.rpc_faults.refuse_wide_ranges, catches_up).await
}

pub async fn provider_down(world: &World) -> Result<()> {
    let cause = Cause::new("chain", &[&["rpc"], &["503"]]);
    let held = async {
        let work = Work::blocks(world, 5).await;
        is_reported(world, &work, cause).await?;
        anyhow::Ok(work)
    };
    let work = world.rpc_faults.down.during(held).await?;
    resumes(world, &work, cause).await
}
