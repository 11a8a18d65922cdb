//! Jobs from a session, from a backend and from a schedule.

use std::time::{Duration, Instant, SystemTime};

use chrono::Utc;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::goes_on;
use super::retry::Backend;
use crate::clients::{BACKEND, SUBMITTER};
use crate::ledger::{Ending, is_poison};
use crate::wait::{MINUTE, POLL};
use crate::world::World;

/// Longer than any run.
const NEVER: Duration = Duration::from_secs(7 * 24 * 3600);

/// A job that is to end as done with the result `n`, which must not be poison.
pub fn for_session(session: &str, n: i64) -> Value {
    let id = format!("{session}-{n}");
    json!({"id": id, "payload": n, "session_id": session, "max_attempts": 50})
}

/// Over a session's socket. Some are poison.
pub async fn submit(world: &World, stop: &CancellationToken) {
    let submitter = world.client(SUBMITTER);
    let mut n = 0;
    while goes_on(stop, 200).await {
        submitter.submit(n).await;
        n += 1;
    }
    // Bad jobs with no good one after them look like a broken node, and wait.
    let poison_waits = || world.ledger.borrow().jobs[SUBMITTER].has_unended_poison();
    let began = Instant::now();
    while poison_waits() && began.elapsed() < MINUTE {
        if !is_poison(n) {
            submitter.submit(n).await;
        }
        n += 1;
        sleep(POLL).await;
    }
}

/// Over HTTP, with priorities and delays. Some are cancelled while they wait.
pub async fn post(world: &World, stop: &CancellationToken) {
    let backend = Backend::new(world);
    for n in (0..).filter(|n| !is_poison(*n)) {
        if !goes_on(stop, 250).await {
            return;
        }
        let (delay, ending) = match n % 8 {
            0 => (NEVER, Ending::Cancelled),
            1 | 2 => (Duration::from_secs(3), Ending::Done(n)),
            _ => (Duration::ZERO, Ending::Done(n)),
        };
        let mut job = for_session(BACKEND, n);
        job["priority"] = json!(n % 3);
        job["delay_ms"] = json!(delay.as_millis());
        let not_before = SystemTime::now() + delay;
        let answer = backend.post("/v1/jobs", &job).await;
        let id = answer["job_id"].as_str().unwrap_or_default();
        if ending == Ending::Cancelled {
            let path = format!("/v1/jobs/{id}");
            backend.call(Method::DELETE, &path, &Value::Null).await;
        }
        let ledger = &mut world.ledger.borrow_mut();
        let jobs = ledger.jobs_of(BACKEND);
        jobs.accepted.insert(id.to_owned(), ending);
        jobs.not_before.insert(id.to_owned(), not_before);
    }
}

/// A job for every second. The schedule stays, so that it can catch up after the last fault.
pub async fn schedule(world: &World, stop: &CancellationToken) {
    let backend = Backend::new(world);
    let schedule = json!({"cron": "* * * * * *", "job": {"payload": 0, "max_attempts": 50}});
    let path = "/v1/schedules/every-second";
    backend.call(Method::PUT, path, &schedule).await;
    let first = Utc::now().timestamp() + 1;
    stop.cancelled().await;
    world.ledger.borrow_mut().schedule.times = first..Utc::now().timestamp();
}
