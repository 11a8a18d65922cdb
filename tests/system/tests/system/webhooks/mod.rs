//! `webhook-worker` and `holdfast webhook`, against receivers on loopback.

mod channels;
mod connections;
mod delivery;
mod letters;
mod options;
mod outages;
mod receiver;
mod safety;

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use testkit::{Daemon, Output, Program, Reply, eventually, eventually_eq};

use crate::site::{Site, assert_has, diagnosis};
use receiver::{Arrival, Receiver};

const KEY_VARIABLE: &str = "HOLDFAST_WEBHOOKS__SECRET_KEY";
const KEY: &str = "a key of thirty-two characters or more";

/// A site whose log is being written.
struct Hooks {
    site: Site,
    _chronicle: Daemon,
}

impl Hooks {
    async fn new() -> Self {
        let site = Site::new().await;
        let chronicle = site.start("chronicle-worker").await;
        Self {
            site,
            _chronicle: chronicle,
        }
    }

    fn program(&self, name: &str) -> Program {
        self.site.program(name).env(KEY_VARIABLE, KEY)
    }

    async fn worker(&self) -> Daemon {
        self.worker_with(&[]).await
    }

    async fn worker_with(&self, settings: &[(&str, &str)]) -> Daemon {
        let program = self.program("webhook-worker");
        let worker = program.envs(settings.iter().copied()).start().await;
        worker.ready().await;
        worker
    }

    async fn run(&self, args: &[&str]) -> Output {
        let holdfast = self.program("holdfast").arg("webhook");
        holdfast.args(args).run().await
    }

    async fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).await.json()
    }

    /// Returns the signing secret.
    async fn add(&self, name: &str, url: &str, flags: &[&str]) -> String {
        let added = self
            .json(&[&["add", name, "--url", url], flags].concat())
            .await;
        added["secret"].as_str().unwrap().to_owned()
    }

    /// Records an event `{"n": n}` for each number, of the entity that the SQL `entity` gives.
    async fn record(&self, numbers: RangeInclusive<i64>, entity: &str) {
        let (first, last) = numbers.into_inner();
        let sql = format!(
            "SELECT count(holdfast.record_event('thing.seen', 'thing', ({entity})::text,
                 jsonb_build_object('n', n), correlation_id => 'request-' || n))
             FROM generate_series({first}, {last}) AS n"
        );
        self.site.db.execute(&sql).await;
    }

    async fn await_state(&self, name: &str, state: &str) {
        let row = format!("holdfast.webhook_progress WHERE name = '{name}' AND state = '{state}'");
        self.site.await_some(&row).await;
    }

    /// Waits until the log has `size` entries, and no endpoint is owed any.
    async fn await_quiet(&self, size: i64) {
        self.site.await_count("holdfast.chronicle_log", size).await;
        let owed = "holdfast.webhook_progress WHERE waiting > 0 OR unread > 0";
        self.site.await_count(owed, 0).await;
    }

    /// Waits until `holdfast status` has a problem with this cause, and returns its summary.
    async fn await_problem(&self, cause: &str) -> String {
        let summary = async || {
            let status = self.site.holdfast(&["status", "--json"]).await;
            let findings = diagnosis(&status).into_iter();
            let matching = findings.filter(|it| it["cause"] == cause && status.code == 1);
            matching.map(|it| it["summary"].to_string()).collect()
        };
        eventually(cause, summary, |it: &String| !it.is_empty()).await
    }

    async fn attempts_spent(&self) -> i64 {
        let spent = "holdfast.webhooks_outbox_events WHERE attempts > 0 OR status = 'failed'";
        self.site.count(spent).await
    }
}

fn answer(status: u16) -> Reply {
    Reply::text(status, "")
}

fn is_in_order(arrivals: &[Arrival]) -> bool {
    let mut seen = std::collections::HashSet::new();
    let mut last = std::collections::HashMap::new();
    let mut first_arrivals = arrivals.iter().filter(|it| seen.insert(it.number()));
    first_arrivals.all(|it| {
        let entity = it.json["data"]["entity_id"].to_string();
        last.insert(entity, it.number()) < Some(it.number())
    })
}
