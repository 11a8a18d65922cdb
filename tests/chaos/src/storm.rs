//! The first two promises: nothing is lost, and an outage is not a dead letter.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::evidence::{self, Evidence};
use crate::plan::Fault;
use crate::world::{Footprint, Release, World};
use crate::{check, drills, faults, log, plan, producers, summary, upgrade};

/// What the faults leave for the checks.
struct Injected {
    /// From the middle of the storm.
    early: Vec<Footprint>,
    checkpoint: Result<String>,
    calm_since: Instant,
}

/// After the last fault, the daemons get `grace` to catch up.
pub async fn run(world: &World, seed: u64, length: Duration, grace: Duration) -> Result<()> {
    let plan = plan::draw(seed, length);
    let stop = CancellationToken::new();
    let inject = async {
        let injected = inject(world, seed, &plan, length).await;
        stop.cancel();
        injected
    };
    let (injected, ()) = tokio::try_join!(inject, load(world, seed, &stop, grace))?;
    let Injected {
        early,
        checkpoint,
        calm_since,
    } = injected;
    let evidence = settle(world, calm_since + grace).await?;
    let settled_in = calm_since.elapsed();

    let ledger = world.ledger.borrow().clone();
    let late = world.footprints();
    let mut objections = check::check(&ledger, &evidence);
    if objections.is_empty() {
        objections = check::undetected_tampering(&ledger, &evidence);
    }
    objections.extend(check::footprints(&early, &late));
    for objection in objections {
        world.object(objection);
    }

    faults::all_are_ready(world).await;
    let followed = drills::follow_every_suggestion(world).await;
    world.object_to("after the storm", followed);
    world.object_to("the patrol", evidence::patrol_found_nothing(world).await);
    world.object_to("the log", log::verify(world, checkpoint).await);
    let delivered = world.receivers.check(&ledger.events).await;
    world.object_to("the webhooks", delivered);

    let (slowest, after) = world.slowest_recovery.take();
    let tally = summary::faults(&plan);
    println!("\nSeed {seed}: {} faults: {tally}.", plan.len());
    println!("{}.", summary::work(&ledger, &evidence));
    println!(
        "{} long stalls showed in the status.",
        world.stalls_seen.get()
    );
    println!("Memory: {}.", summary::memory(&early, &late));
    println!("Slowest recovery: {slowest:.1?}, {after}.");
    println!("The evidence was final {settled_in:.1?} after the last fault.");
    Ok(())
}

async fn inject(world: &World, seed: u64, plan: &[Fault], length: Duration) -> Result<Injected> {
    if world.release.get() == Release::First {
        let faults = upgrade::run(world, seed).await?;
        println!("The upgrade is done, under {faults} faults.");
    }
    let halfway = async {
        sleep(length / 2).await;
        (world.footprints(), log::checkpoint(world).await)
    };
    let ((early, checkpoint), ()) = tokio::join!(halfway, faults::inject_all(world, plan));
    eprintln!("The faults are over.");
    Ok(Injected {
        early,
        checkpoint,
        calm_since: Instant::now(),
    })
}

async fn load(world: &World, seed: u64, stop: &CancellationToken, grace: Duration) -> Result<()> {
    let is_overdue = async {
        stop.cancelled().await;
        sleep(grace).await;
    };
    tokio::select! {
        () = producers::run(world, seed, stop) => Ok(()),
        () = is_overdue => bail!("a producer is still refused {grace:?} after the last fault"),
    }
}

/// Gathers evidence until it passes, or the time is up.
async fn settle(world: &World, deadline: Instant) -> Result<Evidence> {
    let passes = |evidence: &_| check::check(&world.ledger.borrow(), evidence).is_empty();
    loop {
        let evidence = Evidence::gather(world).await;
        if evidence.as_ref().is_ok_and(passes) || Instant::now() > deadline {
            return evidence;
        }
        sleep(Duration::from_secs(1)).await;
    }
}
