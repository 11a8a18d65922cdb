//! A job behaves the same whether it is packed or a hash.

use serde_json::json;
use serde_json::value::RawValue;
use testkit::eventually_eq;

use super::fake::{FakeNode, read, run_old_version, submit};
use crate::jobs::first_release::{Expand, Expansion};
use crate::jobs::submit::Submission;
use crate::jobs::{JobSpec, Outcome, Submitter};
use crate::testing::Site;

/// Text that a script could take for a separator.
const AWKWARD: &str = "\0 é,\"payload\":";

async fn kind_of(site: &Site, id: &str) -> String {
    let key = site.jobs.main().key(&format!("job:{id}"));
    site.redis.query(&["TYPE", &key]).await
}

/// What a backend and a node see of one job on its way, and how it is stored at the end.
async fn story(site: &Site) -> (Vec<String>, String) {
    let job = json!({
        "payload": {"payload": AWKWARD}, "id": AWKWARD, "correlation_id": AWKWARD,
        "session_id": AWKWARD, "capability": "x", "priority": -3, "timeout_ms": 600_000,
    });
    let id = submit(site, job.clone()).await;
    let look = async || {
        let shown = read(site, &id).await;
        let payload = site.jobs.payload(&id).await.unwrap();
        json!([shown, payload]).to_string().replace(&id, "ID")
    };
    let mut seen = vec![look().await];

    let mut node = FakeNode::connect(site, AWKWARD, 1).await;
    let sent = &node.jobs[0];
    assert_eq!(sent.request.payload.get(), job["payload"].to_string());
    assert_eq!(sent.request.submitted_by, Some(Submitter::Backend));
    seen.push(json!([sent.attempt, sent.timeout_ms, sent.time_left_ms]).to_string());
    seen.push(look().await);

    for _ in 0..2 {
        let report = node.report(Outcome::Progress(RawValue::NULL.to_owned()));
        assert_eq!(node.sync(&report).await, [true]);
        assert_eq!(node.sync(&report).await, [true]);
    }
    let report = node.report(Outcome::Result(RawValue::TRUE.to_owned()));
    for _ in 0..2 {
        assert_eq!(node.sync(&report).await, [true]);
    }
    assert_eq!(submit(site, job).await, id);
    seen.push(look().await);
    let stats = site.jobs.overview().await.unwrap();
    assert_eq!([stats.queued, stats.running, stats.unrelayed], [0, 0, 3]);

    for pattern in ["job:*", "once:*", "progress:*", "request:*"] {
        let keys = ["KEYS", &site.jobs.main().key(pattern)];
        for key in site.redis.query::<Vec<String>>(&keys).await {
            assert!(site.redis.query::<i64>(&["PTTL", &key]).await > 0, "{key}");
        }
    }
    (seen, kind_of(site, &id).await)
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_packed_job_is_shown_sent_and_forgotten_as_a_hash_is() {
    let (of_packed, kind) = story(&Site::new().await).await;
    assert_eq!(kind, "string");

    let beside_old = Site::new().await;
    run_old_version(&beside_old).await;
    assert_eq!(story(&beside_old).await, (of_packed, "hash".to_owned()));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn packed_jobs_and_hashes_keep_one_order() {
    let site = Site::new().await;
    let texts: Vec<_> = (0..6)
        .map(|number| json!({"payload": number, "priority": number / 5}).to_string())
        .collect();
    let parse = |text| JobSpec::parse(String::as_bytes(text)).unwrap();
    let specs: Vec<_> = texts.iter().map(parse).collect();
    let ids = site.jobs.submit_all(&specs, &Submitter::Backend).await;
    let ids: Vec<_> = ids.into_iter().map(Result::unwrap).collect();
    let mut first = FakeNode::connect(&site, "first", 3).await;
    assert_eq!(first.payloads().await, ["5", "0", "1"]);

    site.jobs.drain("first", true).await.unwrap();
    first.succeed().await;
    first.succeed().await;
    first.fail().await;
    assert_eq!(kind_of(&site, &ids[1]).await, "hash");
    submit(&site, json!({"payload": 6, "priority": 1})).await;
    submit(&site, json!({"payload": 7, "priority": 1})).await;
    let mut second = FakeNode::connect(&site, "second", 5).await;
    assert_eq!(second.payloads().await, ["6", "7", "1", "2", "3"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_batch_that_a_client_sends_again_is_stored_once() {
    let site = Site::new().await;
    let spec = JobSpec::parse(br#"{"payload": 1}"#).unwrap();
    let mut jobs =
        [(); 3].map(|()| Submission::new(&spec, &Submitter::Backend, site.jobs.settings()));
    Submission::form_lots(&mut jobs);
    let mut node = FakeNode::connect(&site, "n", 2).await;
    let main = site.jobs.main();
    let send = async || {
        let answers = main.run_submit(&jobs, None).await.unwrap();
        answers.into_iter().map(Result::unwrap).collect::<Vec<_>>()
    };
    let ids = send().await;
    node.sync(&[]).await;
    node.succeed().await;

    assert_eq!(send().await, ids);
    for (id, state) in ids.iter().zip(["done", "running", "running"]) {
        assert_eq!(read(&site, id).await["state"], state);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_job_in_its_last_millisecond_does_not_stop_the_rewriting() {
    let site = Site::new().await;
    for _ in 0..200 {
        submit(&site, json!({"payload": 1})).await;
    }
    let mut node = FakeNode::connect(&site, "n", 200).await;
    while !node.jobs.is_empty() {
        node.succeed().await;
    }
    run_old_version(&site).await;

    let main = site.jobs.main();
    let one_in_each_millisecond = "
        local time = redis.call('TIME')
        local now = time[1] * 1000 + math.floor(time[2] / 1000)
        for i, key in ipairs(redis.call('KEYS', ARGV[1])) do
            redis.call('PEXPIREAT', key, now + i)
        end";
    let jobs = main.key("job:*");
    let expire = ["EVAL", one_in_each_millisecond, "0", &jobs];
    site.redis.execute(&expire).await;
    while main.runner().run(&Expand).await.unwrap() != Expansion::Done {}

    let count = async || {
        site.redis
            .query::<Vec<String>>(&["KEYS", &jobs])
            .await
            .len()
    };
    eventually_eq("the jobs that are kept", count, 0).await;
}
