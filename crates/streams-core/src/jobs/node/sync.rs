//! The script that a node's link runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::backlog::{self, Pending};
use super::shares::Share;
use crate::Error;
use crate::jobs::outcomes::Tally;
use crate::jobs::shard::Shard;
use crate::jobs::{Submitter, lot};
use crate::script::script;

/// An attempt at each of some jobs, by the job's id.
pub(super) type Attempts = BTreeMap<String, u32>;

#[derive(Serialize)]
pub(super) struct Sync<'a> {
    pub node_id: &'a str,
    pub socket: &'a str,
    pub stamp: u64,
    /// How many of its jobs may be this shard's.
    pub slots: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
    /// In JSON, as they are stored.
    pub capabilities: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<&'a str>,
    pub asks_drain: bool,
    pub is_closed: bool,
    /// Their numbers follow one another.
    #[serde(rename = "first_report", serialize_with = "first_number")]
    pub reports: &'a [Pending],
    pub has_more_reports: bool,
    /// The attempts whose time is up, and of which no outcome has been received.
    pub overdue: Attempts,
    /// What the node has been sent, to compare in full. With none, only changes are looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<Attempts>,
}

script!(Sync<'_> => Synced, JOB, Writes, JOB_RESULTS, "sync.lua");

impl Sync<'_> {
    pub async fn run(&self, shard: &Shard) -> Result<Synced, Error> {
        let texts: Vec<_> = backlog::texts(self.reports).collect();
        let tail: Vec<_> = texts.iter().map(AsRef::as_ref).collect();
        shard.runner().run_with_tail(self, &tail).await
    }
}

fn first_number<S: Serializer>(reports: &&[Pending], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(reports.first().map_or(0, |report| report.number))
}

#[derive(Deserialize)]
pub(super) struct Synced {
    /// For each report whether it was of use, up to the first that has to wait.
    pub accepted: Vec<bool>,
    /// None once the socket is closed or replaced.
    pub assignments: Option<Changes>,
    pub outcomes: Vec<Tally>,
    /// Whether frames or dead letters wait to be relayed.
    pub has_events: bool,
}

#[derive(Default, Deserialize)]
pub(super) struct Changes {
    pub is_draining: bool,
    /// The node's jobs, after a comparison in full.
    pub all_job_ids: Option<Vec<String>>,
    /// One of its jobs that it is not to be sent yet.
    pub withheld: Option<String>,
    /// How many jobs it has.
    pub count: u32,
    /// How many wait that it could run. Counted only for a node that has a share.
    pub waiting: u32,
    /// By priority, and then oldest first.
    #[serde(deserialize_with = "from_columns")]
    pub started: Vec<Started>,
    pub ended: Vec<String>,
    /// Whether more have started than the reply had room for.
    pub has_more: bool,
}

#[derive(Default)]
pub(super) struct Started {
    pub job_id: String,
    /// Its place among all submissions.
    pub order: u64,
    pub attempt: u32,
    pub timeout_ms: u64,
    pub time_left_ms: u64,
    pub request: Request,
}

/// What a node is told of the JSON that was submitted.
#[derive(Default, Deserialize)]
pub(super) struct Request {
    pub capability: Option<String>,
    pub session_id: Option<String>,
    pub submitted_by: Option<Submitter>,
    pub scheduled_for: Option<DateTime<Utc>>,
    pub priority: Option<i32>,
    pub payload: Box<RawValue>,
}

/// A list for each field of [`Started`], with an item for the first job of each pack. The last has
/// the requests of all of the pack's jobs. A list for each job would cost Redis several times as
/// much.
type StartedColumns = (
    Vec<String>,
    Vec<u64>,
    Vec<u32>,
    Vec<u64>,
    Vec<u64>,
    Vec<Vec<Option<String>>>,
);

fn from_columns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Started>, D::Error> {
    let (first_ids, orders, attempts, timeouts, times_left, requests) =
        StartedColumns::deserialize(deserializer)?;
    let job = |row: usize, offset: u64, job_id: String, request: Option<String>| {
        let request = request.and_then(|json| serde_json::from_str(&json).ok());
        Some(Started {
            job_id,
            order: orders.get(row)? + offset,
            attempt: *attempts.get(row)?,
            timeout_ms: *timeouts.get(row)?,
            time_left_ms: *times_left.get(row)?,
            request: request.unwrap_or_default(),
        })
    };
    let mut jobs = Vec::with_capacity(requests.iter().map(Vec::len).sum());
    for (row, (first_id, requests)) in first_ids.into_iter().zip(requests).enumerate() {
        for (offset, (job_id, request)) in (0..).zip(lot::ids_from(first_id).zip(requests)) {
            jobs.extend(job(row, offset, job_id, request));
        }
    }
    jobs.sort_by_key(|job| (Reverse(job.request.priority.unwrap_or(0)), job.order));
    Ok(jobs)
}
