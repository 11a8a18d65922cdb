//! Signals to one daemon.

use std::time::Duration;

use tokio::time::sleep;

use super::recovery::recovers;
use crate::plan::{Fault, ProcessFault};
use crate::world::World;

/// Longer than every lease.
const PAST_THE_LEASE: Duration = Duration::from_secs(5);

pub async fn inject(
    world: &World,
    kind: ProcessFault,
    fault: &Fault,
    announce: impl Fn(&str),
) -> anyhow::Result<()> {
    let replicas = world.replicas.iter();
    let replica = fault.pick(replicas.filter(|it| kind == ProcessFault::Freeze || !it.is_elder));
    let process = || replica.process.borrow();
    let turn = replica.turn.lock().await;
    announce(&replica.name);
    replica.is_alive()?;
    match kind {
        ProcessFault::Freeze => {
            process().freeze();
            sleep(PAST_THE_LEASE + fault.lasts / 2).await;
            process().thaw();
        }
        ProcessFault::Kill => process().kill(),
        ProcessFault::Terminate => replica.terminate().await?,
    }
    if kind != ProcessFault::Freeze {
        sleep(fault.lasts / 2).await;
        replica.restart(world).await;
    }
    drop(turn);
    recovers(world, replica, fault).await
}
