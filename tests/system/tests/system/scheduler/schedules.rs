//! Schedules: one job for each time, whatever becomes of the instances.

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use serde_json::{Value, json};
use testkit::{Daemon, Redis, RedisCluster, eventually, http_client};

use super::fleet::Fleet;
use super::worker::{delete, next_job, node, time_of};
use crate::site::{assert_has, await_metric};

const EVERY_SECOND: &str = "* * * * * *";
const SCHEDULES: &str = "lingua:streams:{jobs}:schedules";
/// A schedule goes through every time that it has missed, rather than make up for them with one run.
const CATCHES_UP: (&str, &str) = ("HOLDFAST_SCHEDULER__JOBS__SCHEDULE_CATCH_UP", "36500d");

async fn put(daemon: &Daemon, name: &str, schedule: &Value) -> (u16, Value) {
    let url = daemon.url(&format!("/v1/schedules/{name}"));
    let response = http_client().put(url).json(schedule).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

/// Waits until there are `count` jobs, and returns the time that each is for, in order.
async fn runs(daemon: &Daemon, count: usize) -> Vec<DateTime<Utc>> {
    let times = async || {
        let page = daemon.json("/v1/jobs?limit=1000").await;
        let jobs = page["jobs"].as_array().unwrap().iter();
        let mut times: Vec<_> = jobs.map(|job| time_of(&job["scheduled_for"])).collect();
        times.sort();
        times
    };
    eventually("the schedule's jobs", times, |times| times.len() >= count).await
}

/// Leaves three instances to race for a schedule, and kills two of them.
pub async fn fires_once_for_each_time(fleet: &Fleet) {
    let (a, b, c) = tokio::join!(fleet.start("a"), fleet.start("b"), fleet.start("c"));
    let schedule = json!({"cron": EVERY_SECOND, "job": {"capability": "tick", "payload": 1}});
    let first = time_of(&put(&a, "tick", &schedule).await.1["next_run_at"]);
    let so_far = runs(&c, 2).await.len();
    a.kill();
    assert_eq!(put(&b, "tick", &schedule).await.0, 200);
    // It may have read a time that the others then fire.
    b.freeze();
    let so_far = runs(&c, so_far + 1).await.len();
    b.thaw();
    let so_far = runs(&c, so_far + 1).await.len();
    b.kill();
    runs(&c, so_far + 1).await;

    assert_eq!(delete(&c, "/v1/schedules/tick").await.0, 200);
    let times = runs(&c, 0).await;
    let offsets: Vec<_> = times
        .iter()
        .map(|&time| (time - times[0]).num_seconds())
        .collect();
    assert_eq!(offsets, Vec::from_iter(0..times.len() as i64));
    assert!(times[0] <= first);

    let mut worker = node(&c, "id=n&slots=1&capabilities=tick").await;
    let job = next_job(&mut worker).await;
    assert_eq!(
        job["submitted_by"],
        json!({"type": "schedule", "name": "tick"})
    );
    assert_eq!(time_of(&job["scheduled_for"]), times[0]);
}

#[tokio::test]
async fn a_schedule_fires_once_for_each_time_with_three_instances_and_a_kill() {
    fires_once_for_each_time(&Fleet::new(&[]).await).await;
}

/// Sets a schedule's next time, as an outage since then would leave it.
async fn make_due(redis: &Redis, name: &str, time: DateTime<Utc>) {
    let score = time.timestamp_millis().to_string();
    redis.execute(&["ZADD", SCHEDULES, &score, name]).await;
}

#[tokio::test]
async fn a_long_outage_is_made_up_for_by_one_run_and_a_refused_job_keeps_its_time() {
    let fleet = Fleet::new(&[("HOLDFAST_SCHEDULER__JOBS__MAX_QUEUED", "1")]).await;
    let a = fleet.start("a").await;
    let yearly = json!({"cron": "0 0 1 7 *", "job": {"payload": 1}});
    let next = put(&a, "yearly", &yearly).await.1["next_run_at"].take();
    let [long_ago, also_long_ago] =
        ["2020", "2021"].map(|year| time_of(&json!(format!("{year}-07-01T00:00:00Z"))));
    make_due(&fleet.redis, "yearly", long_ago).await;
    assert_eq!(runs(&a, 1).await, [long_ago]);
    let schedule = a.json("/v1/schedules/yearly").await;
    assert_eq!(schedule["next_run_at"], next);
    assert_eq!(time_of(&schedule["last_run_at"]), long_ago);
    a.wait_for_log("one run makes up for missed times").await;

    // The queue is full. That holds up no other schedule, and putting it again skips nothing.
    make_due(&fleet.redis, "yearly", also_long_ago).await;
    assert_eq!(
        time_of(&put(&a, "yearly", &yearly).await.1["next_run_at"]),
        also_long_ago
    );
    let other = json!({"cron": EVERY_SECOND, "job": {"capability": "other", "payload": 1}});
    put(&a, "other", &other).await;
    runs(&a, 2).await;
    assert_eq!(
        fleet.finding("schedule_late").await["evidence"]["schedule"],
        "yearly"
    );
    await_metric(&a, "scheduler_schedules_late_seconds", &[], |late| {
        late > 60.
    })
    .await;
    let mut worker = node(&a, "id=n&slots=2").await;
    for expected in [long_ago, also_long_ago] {
        assert_eq!(
            time_of(&next_job(&mut worker).await["scheduled_for"]),
            expected
        );
    }
}

/// `redis` is the server that has the schedules.
async fn runs_once_a_night(fleet: &Fleet, redis: &Redis) {
    let a = fleet.start("a").await;
    let nightly = json!({
        "cron": "30 2 24-31 3,10 *",
        "timezone": "Europe/Berlin",
        "job": {"payload": 1},
    });
    put(&a, "nightly", &nightly).await;
    make_due(
        redis,
        "nightly",
        time_of(&json!("2024-03-30T02:30:00+01:00")),
    )
    .await;
    let times = runs(&a, 7).await;
    let shown: Vec<_> = times[..7]
        .iter()
        .map(|time| time.format("%m-%d %R").to_string())
        .collect();
    let in_utc = [
        "03-30 01:30",
        "03-31 01:00", // 03:00, since there is no 02:30
        "10-24 00:30",
        "10-25 00:30",
        "10-26 00:30",
        "10-27 00:30", // the first of two
        "10-28 01:30",
    ];
    assert_eq!(shown, in_utc);
}

#[tokio::test]
async fn a_schedule_runs_once_a_night_across_both_changes_of_the_clocks() {
    let fleet = Fleet::new(&[CATCHES_UP]).await;
    runs_once_a_night(&fleet, &fleet.redis).await;
}

#[tokio::test]
async fn schedules_are_put_listed_changed_and_deleted() {
    let fleet = Fleet::new(&[]).await;
    let a = fleet.start("a").await;
    let job = json!({"payload": 1, "priority": 3});
    let mut schedule = json!({"cron": "0 9 * * MON", "timezone": "Asia/Kolkata", "job": job});
    let (status, stored) = put(&a, "a%2F%7Bb%7D", &schedule).await;
    assert_eq!(
        (status, &stored["name"], &stored["job"]),
        (200, &json!("a/{b}"), &job)
    );
    let next = time_of(&stored["next_run_at"]);
    assert_eq!((next.hour(), next.minute()), (3, 30));
    assert!(next - Utc::now() <= TimeDelta::weeks(1));

    schedule["timezone"] = json!("Berlin");
    let (status, refusal) = put(&a, "a%2F%7Bb%7D", &schedule).await;
    assert_eq!(status, 400);
    assert_has(&refusal.to_string(), "such as Europe/Paris");
    assert_eq!(
        a.json("/v1/schedules").await,
        json!({"schedules": [stored]})
    );

    schedule["timezone"] = Value::Null;
    let changed = put(&a, "a%2F%7Bb%7D", &schedule).await.1;
    assert_eq!(time_of(&changed["next_run_at"]).hour(), 9);
    for status in [200, 404] {
        assert_eq!(delete(&a, "/v1/schedules/a%2F%7Bb%7D").await.0, status);
    }
    assert_eq!(a.get("/v1/schedules/a%2F%7Bb%7D").await.0, 404);
    assert!(
        fleet
            .redis
            .query::<Vec<String>>(&["KEYS", "*schedule*"])
            .await
            .is_empty()
    );
}

mod slow {
    use super::*;

    #[tokio::test]
    async fn on_a_cluster_a_schedule_runs_once_a_night_across_both_changes_of_the_clocks() {
        let cluster = RedisCluster::start().await;
        let fleet = Fleet::on_cluster(&cluster, &[CATCHES_UP]).await;
        runs_once_a_night(&fleet, cluster.owner(SCHEDULES).await).await;
    }
}
