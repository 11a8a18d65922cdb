//! A session's frames: its messages, and its jobs.

use serde_json::{Value, json};

use super::Client;
use crate::ledger::{Ending, Ledger, Report, is_poison};

pub fn take(client: &Client, ledger: &mut Ledger, frame: &Value) -> Option<Vec<Value>> {
    match frame["type"].as_str()? {
        "message" => {
            note_message(client, ledger, &frame["message"])?;
            Some(vec![json!({"type": "ack", "ids": [frame["id"]]})])
        }
        "submitted" => {
            note_acceptance(client, ledger, frame);
            None
        }
        _ => None,
    }
}

pub fn submit_frame(number: i64) -> Value {
    let attempts = if is_poison(number) { 2 } else { 50 };
    json!({"type": "submit", "id": number.to_string(), "payload": number, "max_attempts": attempts})
}

fn note_message(client: &Client, ledger: &mut Ledger, message: &Value) -> Option<()> {
    let Some(job) = message["job_id"].as_str() else {
        let number = message.as_i64().unwrap_or(-1);
        ledger.messages_of(client.id).arrivals.push(number);
        return Some(());
    };
    let ending = match message["state"].as_str() {
        None => None,
        Some("done") => Some(Ending::Done(message["result"].as_i64()?)),
        Some("cancelled") => Some(Ending::Cancelled),
        Some(_) => Some(Ending::Failed),
    };
    let seq = message["seq"].as_i64()?;
    let reports = ledger.jobs_of(client.id).reports.entry(job.to_owned());
    reports.or_default().push(Report { seq, ending });
    Some(())
}

fn note_acceptance(client: &Client, ledger: &mut Ledger, frame: &Value) -> Option<()> {
    let number = frame["id"].as_str()?.parse().ok()?;
    let job = frame["job_id"].as_str()?;
    let ending = if is_poison(number) {
        ledger.poison.insert(format!("scheduler job {job}"));
        Ending::Failed
    } else {
        Ending::Done(number)
    };
    let jobs = ledger.jobs_of(client.id);
    jobs.accepted.insert(job.to_owned(), ending);
    if client.to_submit.get() == Some(number) {
        client.to_submit.set(None);
    }
    Some(())
}
