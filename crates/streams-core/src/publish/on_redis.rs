use futures_util::future::join_all;
use serde_json::json;

use crate::Envelope;
use crate::testing::{Site, to_session};

/// Publishes a message with each id, and says what became of it.
async fn publish(streams: &crate::Streams, ids: &[&str]) -> Vec<&'static str> {
    let text = |id: &&str| {
        let mut envelope = to_session("s");
        envelope["id"] = json!(id);
        envelope.to_string()
    };
    let texts: Vec<_> = ids.iter().map(text).collect();
    let envelopes = texts
        .iter()
        .map(|text| Envelope::parse(text.as_bytes(), 1000).unwrap());
    let outcomes = streams.publish(&envelopes.collect::<Vec<_>>()).await;
    let describe = |outcome: Result<super::Accepted, super::Refusal>| match outcome {
        Ok(accepted) if accepted.entry.is_some() => "stored",
        Ok(_) => "repeat",
        Err(refusal) => refusal.code(),
    };
    outcomes.into_iter().map(describe).collect()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn each_message_is_stored_a_repeat_or_refused() {
    let site = Site::with(json!({"target_maxlen": 2})).await;
    let outcomes = publish(&site.streams, &["1", "1", "2", "3", "2"]).await;
    assert_eq!(
        outcomes,
        ["stored", "repeat", "stored", "target_full", "repeat"]
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_sealed_home_is_replaced_and_still_knows_its_repeats() {
    let site = Site::new().await;
    assert_eq!(publish(&site.streams, &["1"]).await, ["stored"]);
    site.redis
        .execute(&["DEL", &site.key("target:session:s")])
        .await;
    assert_eq!(
        publish(&site.process("b"), &["1", "2"]).await,
        ["repeat", "stored"]
    );
    assert_eq!(site.length("inbox").await, 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_route_that_cannot_be_read_is_replaced() {
    let site = Site::new().await;
    let routes = site.streams.registry_slot().key("routes");
    site.redis
        .execute(&["HSET", &routes, "session:s", "{oops"])
        .await;
    assert_eq!(publish(&site.streams, &["1"]).await, ["stored"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn publishes_that_share_a_call_keep_their_own_outcomes_and_the_bounds() {
    let site = Site::with(json!({"target_maxlen": 4})).await;
    assert_eq!(publish(&site.streams, &["0"]).await, ["stored"]);
    site.redis.execute(&["CONFIG", "RESETSTAT"]).await;

    let requests: [&[&str]; 4] = [&["1"], &["1", "2"], &["3", "4"], &["0"]];
    let outcomes = join_all(requests.map(|ids| publish(&site.streams, ids))).await;
    let expected: [&[&str]; 4] = [
        &["stored"],
        &["repeat", "stored"],
        &["stored", "target_full"],
        &["repeat"],
    ];
    assert_eq!(outcomes, expected);
    let calls: String = site.redis.query(&["INFO", "commandstats"]).await;
    assert!(calls.contains("cmdstat_evalsha:calls=1,"), "{calls}");
}
