//! Jobs that share a pack behave as if each were stored alone.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fake::{FakeNode, expire, read, run_old_version};
use crate::jobs::first_release::{Expand, Expansion};
use crate::jobs::{JobSpec, Outcome, Submitter};
use crate::testing::Site;

const SLOTS: usize = 70;

/// Submits the jobs together, and returns their ids. Each has its number as its payload, and as its
/// `id` where that is `true` in `terms`.
async fn submit_numbers(
    site: &Site,
    numbers: std::ops::Range<usize>,
    terms: &Value,
) -> Vec<String> {
    let text_of = |number: usize| {
        let mut job = terms.clone();
        job["payload"] = json!(number);
        if job["id"] == true {
            job["id"] = json!(number.to_string());
        }
        job.to_string()
    };
    let texts: Vec<_> = numbers.map(text_of).collect();
    let parse = |text| JobSpec::parse(String::as_bytes(text)).unwrap();
    let specs: Vec<_> = texts.iter().map(parse).collect();
    let answers = site.jobs.submit_all(&specs, &Submitter::Backend).await;
    answers.into_iter().map(Result::unwrap).collect()
}

async fn count_keys(site: &Site, pattern: &str) -> usize {
    let keys = ["KEYS", &site.jobs.main().key(pattern)];
    site.redis.query::<Vec<String>>(&keys).await.len()
}

/// The ids of the jobs in this state, in order, from pages that end inside packs.
async fn listed(site: &Site, state: &str) -> Vec<String> {
    let mut ids = Vec::new();
    let mut query = json!({"state": state, "limit": "37"});
    loop {
        let page = serde_json::from_value(query.clone()).unwrap();
        let page = json!(site.jobs.list(&page).await.unwrap());
        let jobs = page["jobs"].as_array().unwrap().iter();
        ids.extend(jobs.map(|job| job["job_id"].as_str().unwrap().to_owned()));
        if page["cursor"].is_null() {
            ids.sort();
            return ids;
        }
        query["cursor"] = page["cursor"].clone();
    }
}

/// What should have become of the jobs of one queue that one node serves.
#[derive(Default)]
struct Model {
    /// By number.
    ids: Vec<String>,
    ends: Vec<Option<&'static str>>,
}

impl Model {
    fn states(&self) -> Vec<&'static str> {
        let mut unfinished = 0;
        let state_of = |end: &Option<_>| {
            unfinished += usize::from(end.is_none());
            let is_running = unfinished <= SLOTS;
            end.unwrap_or(if is_running { "running" } else { "queued" })
        };
        self.ends.iter().map(state_of).collect()
    }

    fn numbers_in(&self, state: &str) -> Vec<usize> {
        let states = self.states();
        (0..states.len())
            .filter(|&it| states[it] == state)
            .collect()
    }

    async fn assert_counts(&self, site: &Site, node: &mut FakeNode<'_>) {
        let running = self.numbers_in("running");
        let payloads: Vec<_> = running.iter().map(usize::to_string).collect();
        assert_eq!(node.payloads().await, payloads);
        let stats = site.jobs.overview().await.unwrap();
        assert_eq!(stats.running as usize, running.len());
        assert_eq!(stats.queued as usize, self.numbers_in("queued").len());
    }

    async fn assert_shown(&self, site: &Site) {
        for state in ["queued", "running", "done", "cancelled"] {
            let numbers = self.numbers_in(state).into_iter();
            let mut ids: Vec<_> = numbers.map(|number| self.ids[number].clone()).collect();
            ids.sort();
            assert_eq!(listed(site, state).await, ids, "{state}");
        }
        for (number, state) in self.states().into_iter().enumerate() {
            let job = read(site, &self.ids[number]).await;
            assert_eq!(job["state"], state);
            assert_eq!(job["result"], json!((state == "done").then_some(number)));
            let payload = self.ends[number].is_none().then(|| number.to_string());
            assert_eq!(site.jobs.payload(&self.ids[number]).await.unwrap(), payload);
        }
    }
}

/// Answers some of the node's jobs in a row with their payloads, and sends that twice.
async fn answer_some(node: &mut FakeNode<'_>, model: &mut Model, random: &mut fastrand::Rng) {
    let first = random.usize(..=node.jobs.len());
    let count = random.usize(..=node.jobs.len() - first);
    let mut reports = Vec::new();
    for _ in 0..count {
        let payload = node.jobs[first].request.payload.clone();
        model.ends[payload.get().parse::<usize>().unwrap()] = Some("done");
        if random.u8(..40) == 0 {
            reports.extend(node.report_of(first, Outcome::Progress(RawValue::NULL.to_owned())));
        }
        reports.extend(node.report_of(first, Outcome::Result(payload)));
    }
    for _ in 0..2 {
        assert_eq!(node.sync(&reports).await, vec![true; reports.len()]);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn jobs_keep_their_order_counts_and_results_however_their_packs_are_split() {
    let site = Site::new().await;
    let mut random = fastrand::Rng::with_seed(7);
    let mut node = FakeNode::connect(&site, "n", SLOTS as u32).await;
    let mut model = Model::default();
    for _ in 0..12 {
        let numbers = model.ids.len()..model.ids.len() + random.usize(1..90);
        model.ends.resize(numbers.end, None);
        model
            .ids
            .extend(submit_numbers(&site, numbers, &json!({})).await);
        for _ in 0..2 {
            let number = random.usize(model.ids.len().saturating_sub(100)..model.ids.len());
            let state = site.jobs.cancel(&model.ids[number], None).await.unwrap();
            assert_eq!(
                state.unwrap(),
                *model.ends[number].get_or_insert("cancelled")
            );
        }
        model.assert_counts(&site, &mut node).await;
        answer_some(&mut node, &mut model, &mut random).await;
        model.assert_counts(&site, &mut node).await;
    }
    assert!(count_keys(&site, "job:*").await < model.ids.len() / 4);
    model.assert_shown(&site).await;

    run_old_version(&site).await;
    let main = site.jobs.main();
    while main.runner().run(&Expand).await.unwrap() != Expansion::Done {}
    assert_eq!(count_keys(&site, "request:*").await, 0);
    assert_eq!(count_keys(&site, "followers").await, 0);
    for (id, end) in model.ids.iter().zip(&model.ends) {
        let kept_for: i64 = site
            .redis
            .query(&["PTTL", &main.key(&format!("job:{id}"))])
            .await;
        assert_eq!(kept_for > 0, end.is_some());
    }
    model.assert_counts(&site, &mut node).await;
    model.assert_shown(&site).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn every_job_of_a_pack_times_out_and_dies_with_its_own_request() {
    let site = Site::new().await;
    let ids = submit_numbers(&site, 0..2, &json!({"timeout_ms": 1, "max_attempts": 1})).await;
    let mut node = FakeNode::connect(&site, "n", 2).await;
    node.is_closed = true;
    node.sync(&[]).await;
    site.pass_time(1).await;
    expire(&site).await;

    let events = ["XRANGE", &site.jobs.main().key("events"), "-", "+"];
    let letters: Vec<(String, Vec<String>)> = site.redis.query(&events).await;
    for (number, id) in ids.iter().enumerate() {
        assert_eq!(read(&site, id).await["reason"], "job_timeout");
        let request: Value = serde_json::from_str(letters[number].1.last().unwrap()).unwrap();
        assert_eq!(request["job_id"], *id);
        assert_eq!(request["payload"], number);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_job_that_is_given_the_id_of_a_follower_is_a_repeat() {
    let site = Site::new().await;
    let ids = submit_numbers(&site, 0..3, &json!({})).await;
    let mut spec = JobSpec::parse(br#"{"payload": "again"}"#).unwrap();
    spec.job_id = Some(ids[1].clone());
    assert_eq!(site.jobs.submit(&spec, None).await.unwrap(), ids[1]);
    let mut node = FakeNode::connect(&site, "n", 9).await;
    assert_eq!(node.payloads().await, ["0", "1", "2"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn each_job_of_a_pack_is_recognised_by_its_id_until_it_is_forgotten() {
    let site = Site::new().await;
    let with_id = json!({"id": true});
    let ids = submit_numbers(&site, 0..4, &with_id).await;
    assert_eq!(count_keys(&site, "job:*").await, 1);
    assert_eq!(submit_numbers(&site, 2..5, &with_id).await[..2], ids[2..]);
    let twins = submit_numbers(&site, 5..7, &json!({"id": "twin"})).await;
    assert_eq!(twins[0], twins[1]);

    let mut node = FakeNode::connect(&site, "n", 9).await;
    assert_eq!(node.payloads().await, ["0", "1", "2", "3", "4", "5"]);
    let report = node.report_of(1, Outcome::Result(RawValue::TRUE.to_owned()));
    node.sync(&report).await;
    site.jobs.cancel(&ids[3], None).await.unwrap();
    for (number, has_ended) in [false, true, false, true].into_iter().enumerate() {
        let once = site.jobs.main().key(&format!("once:0::{number}"));
        let kept_for: i64 = site.redis.query(&["PTTL", &once]).await;
        assert_eq!(kept_for > 0, has_ended, "{number}");
    }
}
