//! Messages, jobs and dead letters in Redis.

use serde_json::{Value, json};
use testkit::{Daemon, Program, RedisCluster, eventually_eq};

use super::{NEW, OLD, Release, start, stop};
use crate::scheduler::fleet::{Fleet, SECRET, Socket, key, numbered, post, publish};
use crate::site::SIGNED;

/// A node that is away while its scheduler is replaced keeps its jobs, however slow the machine.
const PATIENT: [(&str, &str); 1] = [("HOLDFAST_SCHEDULER__JOBS__NODE_GRACE", "5m")];

/// The manual tells operators to wait for this before they go back to the old release.
const HANDED_BACK: &str = "every job is now stored as version 0.1 can read it";

async fn scheduler(fleet: &Fleet, release: Release, id: &str) -> Daemon {
    let program = release("scheduler").envs(fleet.settings.clone());
    start(program.args(["--instance-id", id])).await
}

fn dlq(fleet: &Fleet, release: Release, action: &str) -> Program {
    let program = release("holdfast").envs(fleet.settings.clone());
    program.args(["dlq", action, "scheduler", "--json"])
}

/// Returns the node, and the ids of the jobs that it is told it has.
async fn node(daemon: &Daemon) -> (Socket, Value) {
    let mut node = Socket::ready(daemon, "node?id=n&slots=1").await;
    let mut assigned = node.frame().await;
    assert_eq!(assigned["type"], "assigned");
    (node, assigned["job_ids"].take())
}

/// The job's id is also its payload.
async fn submit(daemon: &Daemon, id: &str) -> Value {
    let job = json!({"id": id, "payload": id, "max_attempts": 1, "timeout_ms": 600_000});
    let (status, mut answer) = post(daemon, "/v1/jobs", job).await;
    assert_eq!(status, 202, "{answer}");
    answer["job_id"].take()
}

async fn read(daemon: &Daemon, job_id: &Value) -> Value {
    let path = format!("/v1/jobs/{}", job_id.as_str().unwrap());
    daemon.json(&path).await
}

async fn await_state(daemon: &Daemon, job_id: &Value, state: &str) {
    let current = async || read(daemon, job_id).await["state"].take();
    eventually_eq("the job's state", current, state).await;
}

/// Waits for the job with this payload, and sends the `result` or `fail` frame.
async fn answer(node: &mut Socket, payload: &str, kind: &str) {
    let mut job = node.frame().await;
    while job["type"] == "recorded" {
        assert_eq!(job["accepted"], true);
        job = node.frame().await;
    }
    assert_eq!(job["payload"], payload, "{job}");
    let field = if kind == "fail" { "error" } else { "result" };
    let outcome =
        json!({"type": kind, "job_id": job["job_id"], "attempt": job["attempt"], field: payload});
    node.send(outcome).await;
}

/// Every field of each of the old release's records is there, unchanged.
#[track_caller]
fn assert_kept(before: &Value, after: &Value) {
    match before {
        Value::Array(items) => {
            assert_eq!(after.as_array().map(Vec::len), Some(items.len()), "{after}");
            (0..items.len()).for_each(|place| assert_kept(&before[place], &after[place]));
        }
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, value)| assert_kept(value, &after[name])),
        _ => assert_eq!(before, after),
    }
}

#[tokio::test]
async fn waiting_messages_jobs_and_dead_letters_outlive_the_old_release() {
    let fleet = Fleet::new(&PATIENT).await;
    let old = scheduler(&fleet, OLD, "a").await;
    let mut session = Socket::ready(&old, "session?id=s").await;
    publish(&old, numbered("s", 0..5)).await;
    let unacked = session.frame().await;
    publish(&old, numbered("absent", 0..5)).await;

    let (mut worker, _) = node(&old).await;
    let done = submit(&old, "done").await;
    answer(&mut worker, "done", "result").await;
    let dead = submit(&old, "dead").await;
    answer(&mut worker, "dead", "fail").await;
    await_state(&old, &dead, "failed").await;
    let running = submit(&old, "running").await;
    let queued = submit(&old, "queued").await;
    await_state(&old, &running, "running").await;
    let of_session = json!({"type": "submit", "id": "r", "payload": "of a session"});
    let mut submitter = Socket::ready(&old, "session?id=t").await;
    submitter.send(of_session).await;
    assert_eq!(submitter.frame().await["type"], "submitted");

    let inbox = key("a", "inbox");
    for junk in ["dropped", "kept"] {
        let add = ["XADD", &inbox, "*", "payload", junk];
        fleet.redis.execute(&add).await;
    }
    let dead_letters = async |release| dlq(&fleet, release, "show").run().await.json();
    let count = async || dead_letters(OLD).await.as_array().unwrap().len();
    eventually_eq("the dead letters", count, 3).await;
    let drop = dlq(&fleet, OLD, "drop").args(["--error-reason=bad_json", "--limit=1"]);
    drop.args(SIGNED).run().await.success();

    let history = async |release| dlq(&fleet, release, "history").run().await.json();
    let stored = async |release, daemon| {
        let letters = dead_letters(release).await;
        json!([letters, history(release).await, read(daemon, &done).await])
    };
    let before = stored(OLD, &old).await;
    assert!(old.terminate().await.success());

    let new = scheduler(&fleet, NEW, "a").await;
    assert_kept(&before, &stored(NEW, &new).await);
    let mut session = Socket::ready(&new, "session?id=s").await;
    assert_eq!(session.frame().await, unacked);
    session.ack(&unacked).await;
    session.take_numbers(1..5).await;
    let mut absent = Socket::ready(&new, "session?id=absent").await;
    absent.take_numbers(0..5).await;

    assert_eq!(submit(&new, "queued").await, queued);
    let (mut worker, assigned) = node(&new).await;
    assert_eq!(assigned, json!([running]));
    for payload in ["running", "queued", "of a session"] {
        answer(&mut worker, payload, "result").await;
    }
    let mut submitter = Socket::ready(&new, "session?id=t").await;
    assert_eq!(submitter.take().await["result"], "of a session");
    fleet.change("replay", &["--entity-type=job"]).await;
    answer(&mut worker, "dead", "result").await;
    for job_id in [running, queued, dead] {
        await_state(&new, &job_id, "done").await;
    }
}

#[tokio::test]
async fn old_and_new_instances_carry_each_others_messages_and_jobs() {
    let fleet = Fleet::new(&PATIENT).await;
    let old = scheduler(&fleet, OLD, "old").await;
    let new = scheduler(&fleet, NEW, "new").await;
    // Though there was no job to rewrite.
    new.wait_for_log(HANDED_BACK).await;
    for (round, (near, far)) in (0..).zip([(&old, &new), (&new, &old)]) {
        let numbers = round * 20..(round + 1) * 20;
        let mut session = Socket::ready(near, "session?id=s").await;
        publish(far, numbered("s", numbers.clone())).await;
        session.take_numbers(numbers).await;

        let (mut worker, _) = node(far).await;
        let payload = format!("job {round}");
        let request = json!({"type": "submit", "id": payload, "payload": payload});
        session.send(request).await;
        assert_eq!(session.frame().await["type"], "submitted");
        answer(&mut worker, &payload, "result").await;
        assert_eq!(session.take().await["result"], payload);

        let payload = format!("posted job {round}");
        let job_id = submit(near, &payload).await;
        answer(&mut worker, &payload, "result").await;
        await_state(near, &job_id, "done").await;
        for id in ["old", "new"] {
            fleet.await_length(id, "inbox", 0).await;
        }
    }

    // The old instance's waiting messages are delivered without it.
    publish(&old, numbered("late", 0..5)).await;
    stop([old]).await;
    let mut late = Socket::ready(&new, "session?id=late").await;
    late.take_numbers(0..5).await;
    assert_eq!(fleet.dead_letters().await, [Value::Null; 0]);
}

#[tokio::test]
async fn the_old_release_takes_back_jobs_that_were_stored_while_it_was_away() {
    let fleet = Fleet::new(&PATIENT).await;
    let new = scheduler(&fleet, NEW, "new").await;
    let (mut worker, _) = node(&new).await;
    let done = submit(&new, "done").await;
    answer(&mut worker, "done", "result").await;
    await_state(&new, &done, "done").await;
    let running = submit(&new, "running").await;
    await_state(&new, &running, "running").await;
    let queued = submit(&new, "queued").await;
    // More than one step rewrites.
    let backlog = vec![json!({"payload": 0, "capability": "other"}); 600];
    let (_, mut backlog) = post(&new, "/v1/jobs", json!(backlog)).await;
    let last = backlog["job_ids"][599].take();
    // The first has the string of its pack, and the last has no key.
    for (job_id, expected) in [(&backlog["job_ids"][0], "string"), (&last, "none")] {
        let stored = format!("lingua:streams:{{jobs}}:job:{}", job_id.as_str().unwrap());
        let kind: String = fleet.redis.query(&["TYPE", &stored]).await;
        assert_eq!(kind, expected);
    }

    let old = scheduler(&fleet, OLD, "old").await;
    new.wait_for_log(HANDED_BACK).await;
    stop([new]).await;
    assert_eq!(read(&old, &done).await["result"], "done");
    assert_eq!(read(&old, &last).await["state"], "queued");
    assert_eq!(submit(&old, "queued").await, queued);
    let (mut worker, assigned) = node(&old).await;
    assert_eq!(assigned, json!([running]));
    for payload in ["running", "queued"] {
        answer(&mut worker, payload, "result").await;
    }
    await_state(&old, &queued, "done").await;
}

#[tokio::test]
async fn a_new_instance_that_is_stopped_as_an_old_one_starts_still_hands_the_jobs_back() {
    let fleet = Fleet::new(&PATIENT).await;
    let new = scheduler(&fleet, NEW, "new").await;
    let first = submit(&new, "first").await;
    let backlog = json!(vec![json!({"payload": 0}); 1000]);
    let (_, mut backlog) = post(&new, "/v1/jobs", backlog).await;

    let old = scheduler(&fleet, OLD, "old").await;
    // Its first script is what makes it known.
    old.json("/v1/nodes").await;
    assert!(new.terminate().await.success());
    assert!(new.logs().contains(HANDED_BACK), "{}", new.logs());

    let last = backlog["job_ids"][999].take();
    assert_eq!(read(&old, &last).await["state"], "queued");
    let (mut worker, _) = node(&old).await;
    answer(&mut worker, "first", "result").await;
    await_state(&old, &first, "done").await;
}

#[tokio::test]
async fn on_a_cluster_jobs_are_spread_only_once_the_old_release_has_gone() {
    let cluster = RedisCluster::start().await;
    let fleet = Fleet::on_cluster(&cluster, &PATIENT).await;
    let main = "lingua:streams:{jobs}";
    let main_node = cluster.owner(main).await;
    let is_in_main = async |job_id: &Value| {
        let key = format!("{main}:job:{}", job_id.as_str().unwrap());
        main_node.query::<bool>(&["EXISTS", &key]).await
    };
    let submit = async |daemon: &Daemon, id: &str| {
        let job = json!({"id": id, "payload": id, "capability": "ocr"});
        post(daemon, "/v1/jobs", job).await.1["job_id"].take()
    };
    let connect = async |daemon: &Daemon| {
        let mut node = Socket::ready(daemon, "node?id=n&slots=1&capabilities=ocr").await;
        (node.frame().await["job_ids"].take(), node)
    };

    let old = scheduler(&fleet, OLD, "old").await;
    let (_, mut worker) = connect(&old).await;
    let new = scheduler(&fleet, NEW, "new").await;
    let carried = submit(&new, "carried").await;
    answer(&mut worker, "carried", "result").await;
    await_state(&old, &carried, "done").await;
    let running = submit(&new, "running").await;
    let queued = submit(&old, "queued").await;
    stop([old]).await;

    // As if it had been gone for long.
    let clock = format!("{main}:clock");
    let is_spreading = async || {
        main_node.execute(&["HSET", &clock, "old_at", "0"]).await;
        let job = json!({"payload": 0, "capability": "other"});
        !is_in_main(&post(&new, "/v1/jobs", job).await.1["job_id"]).await
    };
    eventually_eq("jobs to be spread", is_spreading, true).await;
    assert_eq!(submit(&new, "queued").await, queued);

    let (assigned, mut worker) = connect(&new).await;
    assert_eq!(assigned, json!([running]));
    for payload in ["running", "queued"] {
        answer(&mut worker, payload, "result").await;
    }
    let spread = submit(&new, "spread").await;
    assert!(!is_in_main(&spread).await);
    answer(&mut worker, "spread", "result").await;
    for job_id in [running, queued, spread] {
        await_state(&new, &job_id, "done").await;
    }
}

#[tokio::test]
async fn each_releases_token_works_at_the_others_instance() {
    let fleet = Fleet::new(&[SECRET]).await;
    let claims = ["--capability", "ocr", "--channel", "news"];
    for (id, signer, flags, instance) in [("a", OLD, &[][..], NEW), ("b", NEW, &claims, OLD)] {
        let daemon = scheduler(&fleet, instance, id).await;
        let command = signer("holdfast").envs(fleet.settings.clone());
        let command = command.args(["token", "session", id]).args(flags);
        let token = command.run().await.success();
        let path = format!("session?id={id}");
        let mut socket = Socket::open(&daemon, &path).await.unwrap();
        let auth = json!({"type": "auth", "token": token.trim()});
        socket.send(auth).await;
        assert_eq!(socket.frame().await["type"], "ready");
        let job = json!({"type": "submit", "capability": "ocr", "payload": 1});
        socket.send(job).await;
        assert_eq!(socket.frame().await["type"], "submitted");
    }
}
