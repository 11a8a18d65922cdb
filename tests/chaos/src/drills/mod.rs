//! The third promise: no stall is silent.
//!
//! In the storm `holdfast status` always has something to report, so its exit code proves nothing.
//! The drills start from a healthy site, and have one fault at a time on each path. The fault is
//! held until the work gets through in spite of it, or status names it, for a minute at most.

mod chain;
mod chronicle;
mod judge;
mod scheduler;
mod search;
mod work;

use std::time::Instant;

use anyhow::Result;

use judge::{follow, is_healthy};

use crate::diagnosis::Diagnosis;
use crate::world::World;

pub async fn run(world: &World) -> Result<()> {
    let began = Instant::now();
    let entity_types = ["atlas", "memo", "label", "verse"];
    world.create_indices(&entity_types).await?;
    drill(world, "a healthy start", is_healthy).await;
    // Each of these is on a path of its own, and has a cause that none of the others can match.
    tokio::join!(
        async {
            drill(world, "a blocked index", search::blocked_index).await;
            drill(world, "a hanging index", search::hanging_index).await;
        },
        async {
            drill(world, "a locked table", search::locked_table).await;
            drill(world, "a renamed column", search::renamed_column).await;
            drill(world, "a disabled trigger", search::disabled_trigger).await;
        },
        drill(world, "a poisoned event", search::poisoned_event),
        async {
            drill(world, "a model that is down", search::model_down).await;
            drill(world, "a refused text", search::refused_text).await;
        },
        async {
            drill(world, "a locked timeline", chronicle::locked_timeline).await;
            drill(world, "a pause", chronicle::pause).await;
            drill(world, "an endpoint that is down", chronicle::endpoint_down).await;
        },
        async {
            drill(world, "a failing node", scheduler::failing_node).await;
            drill(world, "a dead job", scheduler::dead_job).await;
            drill(world, "no capable node", scheduler::no_capable_node).await;
        },
        async {
            drill(world, "denied channels", scheduler::denied_channels).await;
            drill(world, "a relay that is cut off", scheduler::relay_cut_off).await;
        },
        async {
            drill(world, "a limit on each call", chain::limit_on_each_call).await;
            drill(world, "no wide ranges", chain::no_wide_ranges).await;
            drill(world, "a provider that is down", chain::provider_down).await;
        },
    );
    drill(world, "health again", is_healthy).await;
    drill(world, "a read-only Postgres", chronicle::read_only).await;
    drill(world, "a healthy end", is_healthy).await;
    println!("The drills took {:.0?}.", began.elapsed());
    Ok(())
}

/// The storm leaves dead letters in every queue.
pub async fn follow_every_suggestion(world: &World) -> Result<()> {
    let diagnosis = Diagnosis::take(world).await?;
    anyhow::ensure!(
        diagnosis.exit_code == 1,
        "status is healthy over dead letters"
    );
    follow(world, &diagnosis.findings).await
}

async fn drill(world: &World, name: &str, body: impl AsyncFnOnce(&World) -> Result<()>) {
    let began = Instant::now();
    let outcome = body(world).await;
    let verdict = if outcome.is_ok() { "passed" } else { "FAILED" };
    eprintln!(
        "Drill {verdict} in {:4.1} s: {name}",
        began.elapsed().as_secs_f64()
    );
    world.object_to(name, outcome);
}
