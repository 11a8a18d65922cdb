//! Makes each kind of fault happen, and end. A fault returns once the daemons have recovered.

mod crash;
mod link;
pub mod partial;
mod process;
mod recovery;
mod schema;
mod upset;

use std::time::Instant;

use futures_util::future::join_all;

pub use recovery::all_are_ready;
pub use upset::rebuild;

use crate::plan::{Fault, Kind};
use crate::world::World;

pub async fn inject_all(world: &World, plan: &[Fault]) {
    let began = Instant::now();
    join_all(plan.iter().map(|fault| inject(world, fault, began))).await;
}

/// Waits for the fault's time, counted from `began`.
async fn inject(world: &World, fault: &Fault, began: Instant) {
    tokio::time::sleep_until((began + fault.at).into()).await;
    let announce = |subject: &str| {
        let seconds = began.elapsed().as_secs_f64();
        eprintln!("{seconds:6.1} s  {} {subject}", fault.kind);
    };
    if !matches!(fault.kind, Kind::Process(_) | Kind::Link(_)) {
        announce("");
    }
    let outcome = match fault.kind {
        Kind::Process(kind) => process::inject(world, kind, fault, announce).await,
        Kind::Link(kind) => link::inject(world, kind, fault, announce).await,
        Kind::Crash(server) => crash::inject(world, server, fault).await,
        Kind::Partial(kind) => partial::inject(world, kind, fault).await,
        Kind::Upset(upset) => upset::inject(world, upset, fault).await,
    };
    world.object_to(&format!("{} at {:.0?}", fault.kind, fault.at), outcome);
}
