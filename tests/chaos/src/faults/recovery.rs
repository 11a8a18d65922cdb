//! What a daemon owes during a fault, and after it.

use std::time::Instant;

use anyhow::ensure;
use serde_json::Value;
use tokio::time::sleep;

use crate::plan::{Fault, LONG};
use crate::wait::{MINUTE, POLL, until};
use crate::world::{Release, Replica, World, is_down};

/// Waits until the replica's `/api/status` has the `sign` of a stall.
pub async fn shows(
    world: &World,
    replica: &Replica,
    sign: impl Fn(&Value) -> bool,
) -> anyhow::Result<()> {
    let what = format!("the stall to show in the status of {}", replica.name);
    until(MINUTE, &what, async || sign(&replica.status().await)).await?;
    world.stalls_seen.update(|count| count + 1);
    Ok(())
}

/// Waits out the fault and then, if it is a long one, until the dependency shows as down.
pub async fn lasts_and_shows(
    world: &World,
    replica: &Replica,
    dependency: &str,
    fault: &Fault,
) -> anyhow::Result<()> {
    sleep(fault.lasts).await;
    if fault.lasts <= LONG {
        return Ok(());
    }
    shows(world, replica, |status| is_down(status, dependency)).await
}

/// Whether a fault is at work on the replica or on a server that it needs, or the upgrade is.
fn is_disturbed(world: &World, replica: &Replica) -> bool {
    let is_faulty = |dependency| match dependency {
        "postgres" => world.postgres_turn.try_lock().is_err(),
        "sink" => {
            world.search_turn.try_lock().is_err()
                || world.search_faults.too_many_requests.is_on()
                || world.model.is_faulty()
        }
        "redis" => world.redis.try_lock().is_err(),
        _ => world.rpc_faults.is_any_on(),
    };
    world.release.get() == Release::First
        || replica.turn.try_lock().is_err()
        || replica.links.iter().any(|it| is_faulty(it.dependency))
}

/// Faults overlap, so the time counts from the end of the last one that bears on this replica.
pub async fn recovers(world: &World, replica: &Replica, fault: &Fault) -> anyhow::Result<()> {
    let mut began = Instant::now();
    while !replica.is_ready().await {
        if is_disturbed(world, replica) {
            began = Instant::now();
        }
        ensure!(
            began.elapsed() < MINUTE,
            "{} is not ready: {}",
            replica.name,
            replica.status().await
        );
        sleep(POLL).await;
    }
    let mut slowest = world.slowest_recovery.borrow_mut();
    if began.elapsed() > slowest.0 {
        let after = format!("{} after {}", replica.name, fault.kind);
        *slowest = (began.elapsed(), after);
    }
    Ok(())
}

/// Once the faults are over, every replica must work, and not only enough of them to drain the
/// load.
pub async fn all_are_ready(world: &World) {
    for replica in &world.replicas {
        let ready = until(MINUTE, "it to be ready", async || replica.is_ready().await).await;
        world.object_to(&format!("{} at the end", replica.name), ready);
    }
}
