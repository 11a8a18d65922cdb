//! A job as it is sent to Redis.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::jobs::options::Options;
use crate::jobs::shard::ShardId;
use crate::jobs::{JobSettings, JobSpec, Submitter, lot};

/// A longer request is in a lot of its own, which bounds what a node is sent with one pack.
const LONGEST_IN_LOT: usize = 4096;
/// Where a request has the job's id.
const JOB_ID_AT: usize = r#"{"type":"job","job_id":""#.len();

pub(in crate::jobs) struct Submission {
    pub(super) job_id: String,
    /// What marks a repeat, or nothing.
    pub(super) once: String,
    /// The shard that it goes to if jobs are spread.
    pub(super) shard: ShardId,
    pub(super) terms: Terms,
    /// A [`Request`] in JSON.
    request: String,
    /// Whether its id is the next after that of the job before it.
    follows: bool,
}

/// What many jobs of a batch have in common.
#[derive(PartialEq, Serialize)]
pub(super) struct Terms {
    /// The session that submits it, or nothing.
    pub submitter: String,
    /// Whether an earlier job may have its `job_id` or its `once`.
    pub may_repeat: bool,
    /// Whether the caller chose its `job_id`.
    has_chosen_id: bool,
    /// The session that gets its frames, or nothing.
    session: String,
    capability: String,
    timeout_ms: u64,
    max_attempts: u32,
    delay_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<String>,
    /// The dead letter that it brings back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
}

impl Terms {
    pub fn is_delayed(&self) -> bool {
        self.delay_ms > 0 || self.run_at.is_some()
    }
}

/// What a node is sent is taken from this, and it is the job's dead letter. It has no delay, so a
/// replay runs at once.
#[derive(Serialize)]
#[serde(tag = "type", rename = "job")]
struct Request<'a> {
    job_id: &'a str,
    session_id: Option<&'a str>,
    capability: Option<&'a str>,
    timeout_ms: Option<u64>,
    max_attempts: Option<u32>,
    correlation_id: Option<&'a str>,
    #[serde(flatten)]
    options: &'a Options,
    /// Comes last, so that a script can cut it off.
    payload: &'a RawValue,
}

impl Request<'_> {
    fn to_json(&self) -> String {
        const USUAL_HEADER_BYTES: usize = 256;
        let mut json = Vec::with_capacity(USUAL_HEADER_BYTES + self.payload.get().len());
        serde_json::to_writer(&mut json, self).expect("text and numbers are JSON");
        String::from_utf8(json).expect("JSON is text")
    }
}

impl Submission {
    pub fn new(spec: &JobSpec<'_>, submitter: &Submitter, defaults: &JobSettings) -> Self {
        let shard = ShardId::of_capability(spec.capability());
        let job_id = spec.job_id.clone().unwrap_or_else(|| shard.new_job_id());
        let can_be_found_there = ShardId::of_job(&job_id) == shard;
        let session = submitter.session_id().or(spec.session_id.as_deref());
        let is_implied = *submitter == Submitter::implied_by(session.unwrap_or(""));
        let options = Options {
            priority: spec.priority,
            backoff_ms: spec.backoff_ms,
            channel: spec.channel.clone(),
            submitted_by: (!is_implied).then(|| submitter.clone()),
            scheduled_for: spec.scheduled_for,
        };
        let request = Request {
            job_id: &job_id,
            session_id: session,
            capability: spec.capability.as_deref(),
            timeout_ms: spec.timeout_ms,
            max_attempts: spec.max_attempts,
            correlation_id: spec.correlation_id.as_deref(),
            options: &options,
            payload: spec.payload,
        };
        let terms = Terms {
            submitter: submitter.session_id().unwrap_or("").to_owned(),
            may_repeat: spec.id.is_some() || spec.job_id.is_some(),
            has_chosen_id: spec.job_id.is_some(),
            session: session.unwrap_or("").to_owned(),
            capability: spec.capability().to_owned(),
            timeout_ms: spec
                .timeout_ms
                .unwrap_or(defaults.timeout.as_millis() as u64),
            max_attempts: spec.max_attempts.unwrap_or(defaults.max_attempts),
            delay_ms: spec.delay_ms.unwrap_or(0),
            run_at: spec.run_at.map(|time| time.timestamp_millis()),
            options: options.to_stored(),
            replay_of: None,
        };
        Self {
            request: request.to_json(),
            job_id,
            once: spec.id.clone().unwrap_or_default(),
            shard: if can_be_found_there {
                shard
            } else {
                ShardId::MAIN
            },
            terms,
            follows: false,
        }
    }

    /// Gives jobs in a row ids that count up, where they can have them.
    pub fn form_lots(jobs: &mut [Self]) {
        for index in 1..jobs.len() {
            if jobs[index].can_follow(&jobs[index - 1])
                && let Some(job_id) = lot::id_after(&jobs[index - 1].job_id)
            {
                jobs[index].follow_as(job_id);
            }
        }
    }

    /// An id tells those of its lot, so only a backend's jobs with the same recipient share one.
    fn can_follow(&self, earlier: &Self) -> bool {
        let fits = |job: &Self| !job.terms.has_chosen_id && job.bytes() <= LONGEST_IN_LOT;
        let is_alike = self.terms == earlier.terms && self.shard == earlier.shard;
        fits(self) && fits(earlier) && is_alike && self.terms.submitter.is_empty()
    }

    fn follow_as(&mut self, job_id: String) {
        let place = JOB_ID_AT..JOB_ID_AT + self.job_id.len();
        self.request.replace_range(place, &job_id);
        self.job_id = job_id;
        self.follows = true;
    }

    /// Whether the script may take it in one run with the job before it.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        self.terms == earlier.terms && (self.follows || self.terms.has_chosen_id)
    }

    /// What the script gets beside its JSON.
    pub(super) fn texts(&self) -> [&str; 3] {
        [&self.job_id, &self.once, &self.request]
    }

    pub(super) fn bytes(&self) -> usize {
        self.request.len()
    }
}
