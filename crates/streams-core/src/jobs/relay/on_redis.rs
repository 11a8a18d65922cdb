use std::collections::HashMap;

use serde_json::{Value, json};
use testkit::eventually_eq;

use crate::jobs::JobSpec;
use crate::testing::Site;
use crate::{Role, Target};

async fn add_event(site: &Site, fields: &[&str]) {
    let events = site.jobs.main().key("events");
    site.redis
        .execute(&[&["XADD", &events, "*"], fields].concat())
        .await;
}

async fn relay(site: &Site) {
    while site.jobs.main().relay_page().await.unwrap() {}
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_full_session_is_parked_loses_only_progress_and_may_submit_no_more() {
    let site = Site::with(json!({"target_maxlen": 1})).await;
    let progress = r#"{"type":"job_progress"}"#;
    let result = r#"{"type":"job_result"}"#;
    for (id, frame) in [
        ("1", progress),
        ("2", progress),
        ("3", progress),
        ("4", result),
    ] {
        add_event(&site, &["session", "full", "id", id, "frame", frame]).await;
    }
    add_event(&site, &["session", "other", "id", "5", "frame", result]).await;
    relay(&site).await;

    assert_eq!(site.length("inbox").await, 2);
    let parked = site.jobs.main().key("parked:session:full");
    assert_eq!(site.redis.query::<usize>(&["XLEN", &parked]).await, 2);
    let spec = JobSpec::parse(br#"{"payload":1}"#).unwrap();
    let session = Target::new(Role::Session, "full").unwrap();
    let refusal = site.jobs.submit(&spec, Some(&session)).await.unwrap_err();
    assert_eq!(refusal.code(), "target_full");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_dead_job_waits_for_room_in_its_dlq_whose_instance_is_registered_again() {
    let site = Site::with(json!({"dlq_maxlen": 1})).await;
    for id in ["1", "2"] {
        add_event(
            &site,
            &[
                "dlq",
                "gone",
                "id",
                id,
                "payload",
                "{}",
                "reason",
                "job_failed",
            ],
        )
        .await;
    }
    relay(&site).await;
    let stats = site.jobs.overview().await.unwrap();
    assert_eq!([stats.unrelayed, stats.parked], [0, 1]);

    let dlq = site.streams.inbox_slot(&"gone".parse().unwrap()).key("dlq");
    site.redis.execute(&["XTRIM", &dlq, "MAXLEN", "0"]).await;
    let parked = async || {
        relay(&site).await;
        site.jobs.overview().await.unwrap().parked
    };
    eventually_eq("the parked destinations", parked, 0).await;
    let letters = crate::dlq::list(&site.streams, &Default::default())
        .await
        .unwrap();
    assert_eq!(letters[0].message_id, "2");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_destination_that_fails_is_parked_and_its_error_is_kept() {
    let site = Site::new().await;
    let dlq = site.streams.inbox_slot(&"odd".parse().unwrap()).key("dlq");
    site.redis.execute(&["SET", &dlq, "not a stream"]).await;
    add_event(&site, &["dlq", "odd", "id", "1", "payload", "{}"]).await;
    relay(&site).await;

    assert_eq!(site.jobs.overview().await.unwrap().parked, 1);
    let errors = runtime::lock(&site.jobs.shared.errors);
    assert!(
        errors[&site.jobs.main().task(super::PARKING)].contains("WRONGTYPE"),
        "{errors:?}"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn each_result_of_a_bundle_arrives_once_though_only_some_fit_and_it_is_carried_twice() {
    let site = Site::with(json!({"target_maxlen": 3})).await;
    let bundle = [
        "results_for",
        "s",
        "a/b/7/1",
        "0",
        "c000f/8/1",
        "1\u{1e}2\u{1e}3",
    ];
    add_event(&site, &bundle).await;
    relay(&site).await;
    assert_eq!(site.length("inbox").await, 3);

    // As far as the bound goes, this acks them.
    let list = site.key("list:session:s");
    site.redis.execute(&["DEL", &list]).await;
    let parked = async || {
        relay(&site).await;
        site.jobs.overview().await.unwrap().parked
    };
    eventually_eq("the parked destinations", parked, 0).await;
    add_event(&site, &bundle).await;
    relay(&site).await;

    let inbox = ["XRANGE", &site.key("inbox"), "-", "+"];
    let entries: Vec<(String, HashMap<String, String>)> = site.redis.query(&inbox).await;
    assert_eq!(entries.len(), 4);
    // The last has been parked, which makes its frame in Lua.
    for (result, job_id) in ["a/b", "c000f", "c0010", "c0011"].into_iter().enumerate() {
        let envelope: Value = serde_json::from_str(&entries[result].1["payload"]).unwrap();
        let frame = json!({
            "type": "job_result", "job_id": job_id, "seq": 1, "attempt": 1, "state": "done",
            "result": result,
        });
        assert_eq!(envelope["message"], frame);
        assert_eq!(envelope["id"], format!("{job_id}/{}/1", 7 + result));
    }
    assert_eq!(site.jobs.overview().await.unwrap().unrelayed, 0);
}
