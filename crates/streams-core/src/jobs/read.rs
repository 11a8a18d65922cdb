//! A job as a backend sees it.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::options::Options;
use super::{Jobs, Submitter};
use crate::script::script;
use crate::{Error, Fields};

#[derive(Serialize)]
struct Read<'a> {
    job_id: &'a str,
    after: u64,
}

script!(Read<'_> => Option<Stored>, JOB, Reads, JOB_VIEWS, "read.lua");

#[derive(Serialize)]
struct ReadRequest<'a> {
    job_id: &'a str,
}

script!(ReadRequest<'_> => Option<String>, JOB, Reads, JOBS, "request.lua");

/// Lua would write a larger number with an exponent.
const LAST_SEQ: u64 = u32::MAX as u64;

#[derive(Deserialize)]
pub(super) struct Stored {
    job_id: String,
    state: String,
    attempt: u32,
    node_id: Option<String>,
    capability: Option<String>,
    session: String,
    options: Option<String>,
    /// While it is delayed, in milliseconds since 1970.
    run_at: Option<i64>,
    /// Further members of its JSON, each after a comma.
    outcome: Option<String>,
    progress: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Shown {
    job_id: String,
    state: String,
    attempt: u32,
    node_id: Option<String>,
    capability: Option<String>,
    priority: i32,
    submitted_by: Submitter,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduled_for: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Vec<Box<RawValue>>>,
}

impl Stored {
    pub fn into_json(self) -> Result<String, Error> {
        let options = Options::parse(self.options.as_deref());
        let as_json = |frames: Vec<String>| frames.into_iter().flat_map(RawValue::from_string);
        let shown = Shown {
            job_id: self.job_id,
            state: self.state,
            attempt: self.attempt,
            node_id: self.node_id,
            capability: self.capability,
            priority: options.priority.unwrap_or(0),
            submitted_by: options.submitter(&self.session),
            run_at: self.run_at.and_then(DateTime::from_timestamp_millis),
            scheduled_for: options.scheduled_for,
            progress: self.progress.map(|frames| as_json(frames).collect()),
        };
        let mut json = serde_json::to_string(&shown).map_err(|_| Error::unexpected())?;
        json.insert_str(json.len() - 1, self.outcome.as_deref().unwrap_or(""));
        Ok(json)
    }
}

impl Jobs {
    /// A job as JSON, with its progress past the number `after`.
    pub async fn read(&self, job_id: &str, after: u64) -> Result<Option<String>, Error> {
        let stored = self.stored(job_id, after.min(LAST_SEQ)).await?;
        stored.map(Stored::into_json).transpose()
    }

    /// A job's payload as JSON. It is kept only until the job ends.
    pub async fn payload(&self, job_id: &str) -> Result<Option<String>, Error> {
        let Some((_, request)) = self.run_on_job(job_id, &ReadRequest { job_id }).await? else {
            return Ok(None);
        };
        let fields: Fields<'_> = serde_json::from_str(&request).map_err(|_| Error::unexpected())?;
        let payload = fields.json("payload").map_err(|_| Error::unexpected())?;
        Ok(payload.map(|json| json.get().to_owned()))
    }

    /// The job's `state`, while it is kept.
    pub(crate) async fn state(&self, job_id: &str) -> Result<Option<String>, Error> {
        Ok(self.stored(job_id, LAST_SEQ).await?.map(|job| job.state))
    }

    async fn stored(&self, job_id: &str, after: u64) -> Result<Option<Stored>, Error> {
        let found = self.run_on_job(job_id, &Read { job_id, after }).await?;
        Ok(found.map(|(_, job)| job))
    }
}
