//! `kill -9` of a server, and its restart.

use std::time::Duration;

use futures_util::future::try_join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use testkit::http_client;
use tokio::time::sleep;

use super::recovery::{lasts_and_shows, recovers};
use crate::plan::{Fault, Server};
use crate::wait::{PATIENCE, until};
use crate::world::World;

pub async fn inject(world: &World, server: Server, fault: &Fault) -> anyhow::Result<()> {
    let dependency = match server {
        Server::Postgres => {
            let _turn = world.postgres_turn.lock().await;
            let is_up = async || world.hold("SELECT").await.is_ok();
            kill_and_await(world, "postgres", is_up).await?;
            "postgres"
        }
        Server::Search => {
            let _turn = world.search_turn.lock().await;
            let url = world.search.url();
            let health = format!("{url}/_cluster/health?wait_for_status=yellow&timeout=1s");
            let is_up = async || {
                let answer = http_client().get(&health).send().await;
                answer.is_ok_and(|answer| answer.status() == 200)
            };
            kill_and_await(world, "opensearch", is_up).await?;
            "sink"
        }
        Server::Redis => {
            let mut redis = world.redis.lock().await;
            redis.process().kill();
            world.ledger.borrow_mut().redis_restarts += 1;
            let shown = lasts_and_shows(world, world.elder("scheduler"), "redis", fault).await;
            redis.restart().await;
            shown?;
            "redis"
        }
    };
    let dependants = world.replicas.iter().filter(|it| it.needs(dependency));
    try_join_all(dependants.map(|replica| recovers(world, replica, fault))).await?;
    Ok(())
}

/// `scripts/chaos` starts it again.
async fn kill_and_await(
    world: &World,
    server: &str,
    is_up: impl AsyncFnMut() -> bool,
) -> anyhow::Result<()> {
    kill(Pid::from_raw(world.server_pid(server)?), Signal::SIGKILL)?;
    sleep(Duration::from_secs(1)).await;
    until(PATIENCE, server, is_up).await
}
