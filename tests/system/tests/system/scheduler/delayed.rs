//! Delayed jobs cost those that are due nothing.

use std::slice::from_ref;

use serde_json::json;
use testkit::{Daemon, Redis, RedisCluster};

use super::fleet::Fleet;
use super::worker::{finish, next_job, node, submit, submit_all};
use crate::site::await_metric;

const DUE: u64 = 100;

/// How often the servers have looked at any key. Unlike time, it does not depend on the machine's
/// load.
async fn lookups(servers: &[Redis]) -> u64 {
    let mut sum = 0;
    for server in servers {
        let info: redis::InfoDict = server.query(&["INFO", "stats"]).await;
        let count = |name| info.get::<u64>(name).unwrap();
        sum += count("keyspace_hits") + count("keyspace_misses");
    }
    sum
}

/// The median of the lookups that it takes to run one job, which leaves out those of the timers.
async fn cost_of_a_job(servers: &[Redis], daemon: &Daemon) -> u64 {
    let mut worker = node(daemon, "id=n&slots=1&capabilities=x").await;
    let mut costs = Vec::new();
    for number in 0..DUE {
        let before = lookups(servers).await;
        submit(daemon, json!({"capability": "x", "payload": number})).await;
        let job = next_job(&mut worker).await;
        assert_eq!(job["payload"], number);
        assert!(finish(&mut worker, &job, "ok").await);
        costs.push(lookups(servers).await - before);
    }
    costs.sort_unstable();
    costs[costs.len() / 2]
}

async fn due_jobs_cost_the_same_beside(thousands: usize, fleet: &Fleet, servers: &[Redis]) {
    let a = fleet.start("a").await;
    let alone = cost_of_a_job(servers, &a).await;

    let later = json!({"capability": "x", "payload": 0, "priority": 9, "delay_ms": 86_400_000});
    let thousand = json!(vec![later; 1000]);
    for _ in 0..thousands {
        submit_all(&a, thousand.clone()).await;
    }
    let all = (thousands * 1000) as f64;
    await_metric(&a, "scheduler_jobs_delayed", &[], |jobs| jobs == all).await;
    let beside = cost_of_a_job(servers, &a).await;
    assert!(beside < alone * 2, "{beside} lookups, and {alone} alone");

    let mut worker = node(&a, "id=n&slots=1&capabilities=x").await;
    submit(
        &a,
        json!({"capability": "x", "payload": "soon", "delay_ms": 50}),
    )
    .await;
    assert_eq!(next_job(&mut worker).await["payload"], "soon");
    let page = a.json("/v1/jobs?state=delayed").await;
    assert_eq!(page["jobs"].as_array().unwrap().len(), 100);
    fleet.holdfast(&["status"]).run().await.success();
}

/// More than `max_queued`, which they do not count against.
#[tokio::test]
async fn twelve_thousand_delayed_jobs_slow_nothing_that_is_due() {
    let fleet = Fleet::new(&[]).await;
    due_jobs_cost_the_same_beside(12, &fleet, from_ref(&fleet.redis)).await;
}

mod slow {
    use super::*;

    #[tokio::test]
    async fn a_million_delayed_jobs_slow_nothing_that_is_due() {
        let fleet = Fleet::new(&[]).await;
        due_jobs_cost_the_same_beside(1000, &fleet, from_ref(&fleet.redis)).await;
    }

    #[tokio::test]
    async fn on_a_cluster_a_million_delayed_jobs_slow_nothing_that_is_due() {
        let cluster = RedisCluster::start().await;
        let fleet = Fleet::on_cluster(&cluster, &[]).await;
        due_jobs_cost_the_same_beside(1000, &fleet, cluster.nodes()).await;
    }
}
