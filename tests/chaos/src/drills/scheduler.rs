//! Drills of jobs, channels and the relay.

use anyhow::Result;
use serde_json::{Value, json};
use testkit::http_client;

use super::judge::{follow, is_absorbed, is_named, is_not_named, is_reported, resumes};
use super::work::Work;
use crate::diagnosis::Cause;
use crate::faults::partial;
use crate::ledger::POISON_JOB;
use crate::world::World;

pub async fn failing_node(world: &World) -> Result<()> {
    let cause = Cause::new("scheduler", &[&["fails every job"]]);
    let all_are_done = async {
        Work::jobs(world, 0..40).await?.finishes(world).await?;
        follow(world, &is_named(world, cause).await?).await
    };
    is_absorbed(&world.nodes()[0].fails_every_job, all_are_done).await?;

    // Only a success shows that the node has been mended.
    let steady_jobs = async {
        loop {
            Work::jobs(world, 0..6).await?.finishes(world).await?;
        }
    };
    tokio::select! {
        cleared = is_not_named(world, cause) => cleared,
        failed = steady_jobs => failed,
    }
}

pub async fn dead_job(world: &World) -> Result<()> {
    let cause = Cause::new("scheduler", &[&["dead"], &["job"]]);
    Work::jobs(world, [POISON_JOB]).await?;
    Work::jobs(world, 0..10).await?.finishes(world).await?;
    follow(world, &is_named(world, cause).await?).await?;
    world
        .operate("dlq drop scheduler --entity-type job")
        .await?;
    is_not_named(world, cause).await
}

pub async fn no_capable_node(world: &World) -> Result<()> {
    let cause = Cause {
        may_be_a_note: true,
        ..Cause::new("scheduler", &[&["capability, juggling"]])
    };
    let client = http_client();
    let jobs = world.elder("scheduler").url("/v1/jobs");
    let job = json!({"payload": 0, "capability": "juggling"});
    let answer = client.post(&jobs).json(&job).send().await?;
    let answer: Value = answer.error_for_status()?.json().await?;
    follow(world, &is_named(world, cause).await?).await?;

    let id = answer["job_id"].as_str().unwrap_or_default();
    let cancel = client.delete(format!("{jobs}/{id}"));
    cancel.send().await?.error_for_status()?;
    is_not_named(world, cause).await
}

pub async fn denied_channels(world: &World) -> Result<()> {
    let cause = Cause::new("scheduler", &[&["channels"], &["publications"]]);
    let held = async {
        let work = Work::publication(world).await?;
        is_reported(world, &work, cause).await?;
        Ok(work)
    };
    let work = partial::deny_channels(world, held).await?;
    resumes(world, &work, cause).await
}

pub async fn relay_cut_off(world: &World) -> Result<()> {
    let cause = Cause::new("relay", &[&["postgres"]]);
    let held = async {
        let work = Work::relayed_job(world, json!({"payload": 0})).await?;
        is_reported(world, &work, cause).await?;
        Ok(work)
    };
    let work = partial::cut_off_relay(world, held).await?;
    resumes(world, &work, cause).await
}
