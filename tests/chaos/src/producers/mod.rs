//! The steady load. Each producer repeats a request until it is accepted, and only then writes it
//! in the ledger.

mod chain;
mod jobs;
mod messages;
mod relay;
mod retry;
mod writes;

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::clients::{CHANNELS, SESSIONS};
use crate::ledger::WRITERS;
use crate::world::World;

pub async fn run(world: &World, seed: u64, stop: &CancellationToken) {
    let what_the_first_release_lacks = async {
        world.is_upgraded().await;
        tokio::join!(
            join_all(CHANNELS.map(|channel| messages::publish(world, channel, stop))),
            jobs::post(world, stop),
            jobs::schedule(world, stop),
            relay::send(world, seed, stop),
        )
    };
    tokio::join!(
        join_all((0..WRITERS).map(|writer| writes::write(world, writer, seed, stop))),
        join_all(SESSIONS.map(|session| messages::send(world, session, stop))),
        messages::poison_the_inboxes(world),
        jobs::submit(world, stop),
        chain::transfer(world, stop),
        chain::trade(world, seed, stop),
        what_the_first_release_lacks,
    );
}

async fn goes_on(stop: &CancellationToken, pause_ms: u64) -> bool {
    stop.run_until_cancelled(sleep(Duration::from_millis(pause_ms)))
        .await
        .is_some()
}
