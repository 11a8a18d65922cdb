//! Drills of the chronicle and the webhooks, and of Postgres under them.

use anyhow::Result;

use super::judge::{follow, is_named, is_not_named, is_reported, resumes};
use super::work::Work;
use crate::diagnosis::Cause;
use crate::faults::partial;
use crate::wait::{MINUTE, until};
use crate::world::World;

pub async fn locked_timeline(world: &World) -> Result<()> {
    let cause = Cause::new("chronicle", &[&[" lock"]]);
    let held = async {
        let work = Work::entry(world).await?;
        // Nobody can read the timeline now, to see that the entry is not there.
        follow(world, &is_named(world, cause).await?).await?;
        Ok(work)
    };
    let work = partial::lock(world, "holdfast.chronicle_entries", held).await?;
    resumes(world, &work, cause).await
}

/// Only the command that status suggests ends it.
pub async fn pause(world: &World) -> Result<()> {
    let cause = Cause {
        may_be_a_note: true,
        ..Cause::new("chronicle", &[&["paused"]])
    };
    world.operate("pause chronicle").await?;
    let findings = is_named(world, cause).await?;
    let work = Work::entry(world).await?;
    follow(world, &findings).await?;
    resumes(world, &work, cause).await
}

pub async fn endpoint_down(world: &World) -> Result<()> {
    let cause = Cause::new("webhooks", &[&["drilled"], &["502"]]);
    let held = async {
        let event = "SELECT holdfast.record_event('hooked', 'drill', 'hooked', '{}')";
        world.hold(event).await?;
        follow(world, &is_named(world, cause).await?).await
    };
    world.receivers.is_down().during(held).await?;
    let has_arrived = async || world.receivers.has_had("drilled");
    until(MINUTE, "the entry to arrive", has_arrived).await?;
    is_not_named(world, cause).await
}

pub async fn read_only(world: &World) -> Result<()> {
    let cause = Cause::new("postgres", &[&["read-only"]]);
    let held = async {
        let work = Work::entry(world).await?;
        is_reported(world, &work, cause).await?;
        Ok(work)
    };
    let work = partial::read_only(world, held).await?;
    // Until its next beat, a daemon that was kept from writing cannot be told from a dead one.
    let all_have_beaten = async || {
        let is_recent = "SELECT min(beat_at) > now() - interval '10 s' FROM holdfast.heartbeats";
        world.db.scalar::<bool>(is_recent).await
    };
    until(MINUTE, "every daemon's next beat", all_have_beaten).await?;
    resumes(world, &work, cause).await
}
