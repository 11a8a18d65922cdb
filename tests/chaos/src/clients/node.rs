//! A node's frames. A job's payload is a number, which decides how it goes.

use std::time::SystemTime;

use chrono::DateTime;
use serde_json::{Value, json};

use super::Client;
use crate::ledger::{Ledger, is_poison};

pub fn take(client: &Client, ledger: &mut Ledger, job: &Value) -> Option<Vec<Value>> {
    if job["type"] != "job" {
        return None;
    }
    note_start(ledger, job)?;
    let progress = |percent| json!({"type": "progress", "progress": percent});
    let mut frames = vec![progress(30), progress(60), outcome(client, job)?];
    for frame in &mut frames {
        frame["job_id"] = job["job_id"].clone();
        frame["attempt"] = job["attempt"].clone();
    }
    Some(frames)
}

fn note_start(ledger: &mut Ledger, job: &Value) -> Option<()> {
    let id = job["job_id"].as_str()?;
    let start = ledger.job_starts.entry(id.to_owned());
    start.or_insert_with(SystemTime::now);
    if let Some(time) = job["scheduled_for"].as_str() {
        let time = DateTime::parse_from_rfc3339(time).ok()?;
        ledger.schedule.runs.insert(id.to_owned(), time.timestamp());
    }
    Some(())
}

fn outcome(client: &Client, job: &Value) -> Option<Value> {
    let number = job["payload"].as_i64()?;
    let error = if is_poison(number) {
        "poison"
    } else if needs_a_retry(number) && job["attempt"] == 1 {
        "unlucky"
    } else if client.fails_every_job.hits() {
        "this node is broken"
    } else {
        return Some(json!({"type": "result", "result": number}));
    };
    Some(json!({"type": "fail", "error": error}))
}

/// The drills' numbers are lower.
fn needs_a_retry(number: i64) -> bool {
    matches!(number % 50, 41 | 45)
}
