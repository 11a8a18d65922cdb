//! What an operator is told of the scheduler, and whether the advice works.

use serde_json::json;
use testkit::{Redis, eventually_eq};

use super::fleet::{Fleet, IMPATIENT, Socket, key, numbered, post, publish, to_session};
use super::worker::{next_job, node, reject, submit};

/// A number from `INFO`.
async fn info(redis: &Redis, name: &str) -> u64 {
    let text: String = redis.query(&["INFO"]).await;
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{name}:")));
    value.unwrap().parse().unwrap()
}

#[tokio::test]
async fn reading_changes_nothing() {
    let fleet = Fleet::new(&IMPATIENT).await;
    let a = fleet.start("a").await;
    let _worker = node(&a, "id=n&slots=1").await;
    submit(&a, json!({"payload": 1})).await;
    publish(&a, to_session("absent", 0)).await;
    fleet.await_length("a", "dlq", 1).await;
    a.kill();
    let clients = async || info(&fleet.redis, "connected_clients").await;
    eventually_eq("the clients of Redis", clients, 1).await;

    let writes = async || info(&fleet.redis, "rdb_changes_since_last_save").await;
    let before = writes().await;
    fleet.finding("expiring_dead_letters").await;
    for command in ["list", "show", "history"] {
        fleet
            .holdfast(&["dlq", command, "scheduler"])
            .run()
            .await
            .success();
    }
    assert_eq!(writes().await, before);
}

#[tokio::test]
async fn dead_jobs_are_a_problem_and_the_suggested_command_lists_them() {
    let fleet = Fleet::new(&IMPATIENT).await;
    let a = fleet.start("a").await;
    publish(&a, numbered("absent", 0..3)).await;
    fleet.await_length("a", "dlq", 3).await;
    assert_eq!(
        fleet.finding("expiring_dead_letters").await["severity"],
        "note"
    );

    let mut worker = node(&a, "id=n&slots=1").await;
    for number in 0..4 {
        submit(&a, json!({"payload": number})).await;
        let job = next_job(&mut worker).await;
        reject(&mut worker, &job).await;
    }
    fleet.await_length("a", "dlq", 7).await;
    let finding = fleet.finding("dead_letters").await;
    assert_eq!(finding["severity"], "problem");
    assert_eq!(finding["evidence"]["dead_letters"], 4);
    let listed = fleet.follow(&finding).await;
    let types: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["entity_type"])
        .collect();
    assert_eq!(types, ["job"; 4]);
}

#[tokio::test]
async fn at_the_memory_limit_the_suggested_drop_makes_room_and_the_history_tells_of_it() {
    let fleet = Fleet::new(&[]).await;
    let a = fleet.start("a").await;
    let not_json = "x".repeat(200_000);
    for _ in 0..60 {
        let add = ["XADD", &key("a", "inbox"), "*", "payload", &not_json];
        fleet.redis.execute(&add).await;
    }
    fleet.await_length("a", "dlq", 60).await;
    let limit = (8 << 20).to_string();
    fleet
        .redis
        .execute(&["CONFIG", "SET", "maxmemory", &limit])
        .await;
    let status_of_a_publish = async || post(&a, "/v1/messages", to_session("s", 0)).await.0;
    assert_eq!(status_of_a_publish().await, 429);

    let finding = fleet.finding("redis_out_of_memory").await;
    assert_eq!(fleet.follow(&finding).await["count"], 60);
    eventually_eq("a publish", status_of_a_publish, 202).await;
    let history = fleet
        .holdfast(&["dlq", "history", "scheduler", "--json"])
        .run()
        .await
        .json();
    assert_eq!(history[0]["payload"], not_json);
    assert_eq!(history[59]["payload"], "");
    assert_eq!(history[59]["action"], "drop");
}

#[tokio::test]
async fn the_registry_forgets_an_instance_that_left_nothing_and_keeps_one_that_did() {
    let brief = [
        ("HOLDFAST_SCHEDULER__PHASE2__LEASE", "1"),
        ("HOLDFAST_SCHEDULER__PHASE2__INSTANCE_RETENTION", "0.5"),
        ("HOLDFAST_SCHEDULER__PHASE2__DLQ_HISTORY_RETENTION", "0.5"),
    ];
    let fleet = Fleet::new(&brief).await;
    let empty = fleet.start("empty").await;
    let indebted = fleet.start("indebted").await;
    let add = [
        "XADD",
        &key("indebted", "inbox"),
        "*",
        "payload",
        "not JSON",
    ];
    fleet.redis.execute(&add).await;
    fleet.await_length("indebted", "dlq", 1).await;
    let _survivor = fleet.start("survivor").await;
    let registered = async || {
        let read = ["HKEYS", "lingua:streams:{registry}:instances"];
        let mut ids: Vec<String> = fleet.redis.query(&read).await;
        ids.sort();
        ids
    };
    eventually_eq(
        "the registry",
        registered,
        ["empty", "indebted", "survivor"],
    )
    .await;

    empty.kill();
    indebted.kill();
    eventually_eq("the registry", registered, ["indebted", "survivor"]).await;
    fleet.change("drop", &[]).await;
    eventually_eq("the registry", registered, ["survivor"]).await;
    for id in ["empty", "indebted"] {
        let keys = async || {
            fleet
                .redis
                .query::<Vec<String>>(&["KEYS", &key(id, "*")])
                .await
                .len()
        };
        eventually_eq("its keys", keys, 0).await;
    }
}

#[tokio::test]
async fn a_script_that_redis_keeps_refusing_shows_in_the_status() {
    let fleet = Fleet::new(&[]).await;
    let a = fleet.start("a").await;
    let mut session = Socket::ready(&a, "session?id=s").await;
    fleet
        .redis
        .execute(&["ACL", "SETUSER", "default", "-ltrim", "-lrem", "-scard"])
        .await;
    publish(&a, numbered("s", 0..1)).await;
    session.take_numbers(0..1).await;
    let has_failed = async || a.status().await["jobs_error"].is_string();
    eventually_eq("the error of jobs", has_failed, true).await;
    fleet
        .redis
        .execute(&["ACL", "SETUSER", "default", "+scard"])
        .await;
    fleet.finding("delivery_failing").await;

    fleet
        .redis
        .execute(&["ACL", "SETUSER", "default", "+@all"])
        .await;
    publish(&a, numbered("s", 1..2)).await;
    session.take_numbers(1..2).await;
    fleet.await_length("a", "inbox", 0).await;
}
