//! A node's link, stepped by hand.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::jobs::node::backlog::{Backlog, Pending};
use crate::jobs::node::sync::{Attempts, Started, Sync};
use crate::jobs::upkeep::{Expire, Promote};
use crate::jobs::{JobSpec, Outcome};
use crate::testing::Site;

pub struct FakeNode<'a> {
    site: &'a Site,
    id: &'a str,
    slots: u32,
    pub socket: String,
    pub boot: Option<&'a str>,
    pub is_closed: bool,
    pub overdue: Attempts,
    backlog: Backlog,
    /// What it has been sent and has not answered, in the order sent.
    pub jobs: Vec<Started>,
}

impl<'a> FakeNode<'a> {
    /// It has the capabilities `x` and `y`.
    pub fn new(site: &'a Site, id: &'a str, slots: u32) -> Self {
        Self {
            site,
            id,
            slots,
            socket: site.streams.unique(),
            boot: Some("first"),
            is_closed: false,
            overdue: Attempts::new(),
            backlog: Backlog::default(),
            jobs: Vec::new(),
        }
    }

    pub async fn connect(site: &'a Site, id: &'a str, slots: u32) -> Self {
        let mut node = Self::new(site, id, slots);
        node.sync(&[]).await;
        node
    }

    /// Closes the socket, and comes back as a new process.
    pub async fn restart(&mut self, boot: &'a str) {
        self.is_closed = true;
        self.sync(&[]).await;
        *self = Self::new(self.site, self.id, self.slots);
        self.boot = Some(boot);
        self.sync(&[]).await;
    }

    /// Returns whether each report was accepted.
    pub async fn sync(&mut self, reports: &[Pending]) -> Vec<bool> {
        let sent = self
            .jobs
            .iter()
            .map(|job| (job.job_id.clone(), job.attempt));
        let request = Sync {
            node_id: self.id,
            socket: &self.socket,
            stamp: 1,
            slots: self.slots,
            share: None,
            capabilities: r#"["x","y"]"#,
            boot: self.boot,
            asks_drain: false,
            is_closed: self.is_closed,
            reports,
            has_more_reports: false,
            overdue: std::mem::take(&mut self.overdue),
            sent: Some(sent.collect()),
        };
        let main = self.site.jobs.main();
        let synced = request.run(&main).await.unwrap();
        if let Some(changes) = synced.assignments {
            let all = changes.all_job_ids.unwrap();
            self.jobs.retain(|job| all.contains(&job.job_id));
            self.jobs.extend(changes.started);
        }
        synced.accepted
    }

    /// A report of its oldest job, for `sync`.
    pub fn report(&mut self, outcome: Outcome) -> Vec<Pending> {
        self.report_of(0, outcome)
    }

    /// The same for the job at this index of `jobs`.
    pub fn report_of(&mut self, index: usize, outcome: Outcome) -> Vec<Pending> {
        let job = &self.jobs[index];
        self.backlog
            .push(job.job_id.clone(), job.attempt, outcome, true);
        let batch = self.backlog.take_batch();
        if batch[0].ends_attempt() {
            self.jobs.remove(index);
        }
        batch
    }

    pub async fn succeed(&mut self) {
        let report = self.report(Outcome::Result(RawValue::TRUE.to_owned()));
        assert_eq!(self.sync(&report).await, [true]);
    }

    pub async fn fail(&mut self) {
        let report = self.report(Outcome::Failure("é".repeat(200)));
        assert_eq!(self.sync(&report).await, [true]);
    }

    /// The payloads of its jobs, after a heartbeat.
    pub async fn payloads(&mut self) -> Vec<String> {
        self.sync(&[]).await;
        let payload = |job: &Started| job.request.payload.get().trim_matches('"').to_owned();
        self.jobs.iter().map(payload).collect()
    }
}

pub async fn submit(site: &Site, job: Value) -> String {
    let text = job.to_string();
    site.jobs
        .submit(&JobSpec::parse(text.as_bytes()).unwrap(), None)
        .await
        .unwrap()
}

pub async fn submit_all(site: &Site, payloads: &[&str]) -> Vec<String> {
    let mut ids = Vec::new();
    for payload in payloads {
        ids.push(submit(site, json!({"payload": payload})).await);
    }
    ids
}

pub async fn read(site: &Site, id: &str) -> Value {
    serde_json::from_str(&site.jobs.read(id, 0).await.unwrap().unwrap()).unwrap()
}

pub async fn expire(site: &Site) {
    site.jobs.main().runner().run(&Expire).await.unwrap();
}

pub async fn run_old_version(site: &Site) {
    let clock = site.jobs.main().key("clock");
    let far_ahead = "9000000000000";
    site.redis.execute(&["HSET", &clock, "at", far_ahead]).await;
}

/// Makes every delayed job due, and queues it.
pub async fn end_delays(site: &Site) {
    let main = site.jobs.main();
    let delayed = main.key("delayed");
    let shift = ["ZUNIONSTORE", &delayed, "1", &delayed, "WEIGHTS", "0"];
    site.redis.execute(&shift).await;
    main.runner().run(&Promote).await.unwrap();
}
