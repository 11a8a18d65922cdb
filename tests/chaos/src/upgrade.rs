//! From the first release to this build, as docs/deploy.md has it, under load and faults.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::sleep;

use crate::wait::{PATIENCE, until};
use crate::world::{Release, World};
use crate::{faults, plan};

/// For how long the first release works alone.
const BEFORE: Duration = Duration::from_secs(10);
/// From one step to the next, so that every mixture of the releases has some work.
const STEP: Duration = Duration::from_millis(1500);

/// Returns how many faults there were.
pub async fn run(world: &World, seed: u64) -> Result<usize> {
    let steps = world.replicas.len() as u32;
    let plan = plan::draw_for_upgrade(seed, BEFORE + STEP * steps);
    let inject = async {
        faults::inject_all(world, &plan).await;
        Ok(())
    };
    tokio::try_join!(roll_out(world, seed), inject).context("the upgrade")?;
    world.use_what_the_first_release_lacks().await?;
    faults::rebuild(world).await.context("adding the vectors")?;
    Ok(plan.len())
}

async fn roll_out(world: &World, seed: u64) -> Result<()> {
    let began = Instant::now();
    let announce = |step: &str| {
        let seconds = began.elapsed().as_secs_f64();
        eprintln!("{seconds:6.1} s  Upgraded {step}");
    };
    sleep(BEFORE).await;
    let migrate = world.command("holdfast").arg("migrate");
    let is_migrated = async || migrate.run().await.code == 0;
    until(PATIENCE, "`holdfast migrate` to succeed", is_migrated).await?;
    announce("the schema");

    let mut replicas = Vec::from_iter(&world.replicas);
    replicas.retain(|replica| replica.release.get() == Release::First);
    fastrand::Rng::with_seed(seed).shuffle(&mut replicas);
    for replica in replicas {
        sleep(STEP).await;
        let _turn = replica.turn.lock().await;
        replica.terminate().await?;
        replica.release.set(Release::Today);
        replica.restart(world).await;
        announce(&replica.name);
    }
    world.release.set(Release::Today);
    Ok(())
}
