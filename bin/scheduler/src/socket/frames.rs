//! The frames of `docs/protocol.md`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use streams_core::Message;
use streams_core::jobs::{Outcome, Report};

pub const READY: &str = r#"{"type":"ready"}"#;

pub enum Frame {
    Auth(String),
    Ack(Vec<String>),
    /// The frame itself is the job.
    Submit,
    Cancel(String),
    Report(Report),
}

/// Flat, because `RawValue` does not work inside a tagged enum.
#[derive(Deserialize)]
#[serde(expecting = "an object with a `type`")]
struct Fields<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    token: Option<String>,
    ids: Option<Vec<String>>,
    job_id: Option<String>,
    attempt: Option<u32>,
    progress: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    error: Option<String>,
}

impl Frame {
    pub fn parse(text: &str) -> Result<Self, String> {
        let it: Fields<'_> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let missing = |name| format!("missing field `{name}`");
        let or_null = |json: Option<Box<RawValue>>| json.unwrap_or_else(|| RawValue::NULL.to_owned());
        let outcome = match &*it.kind {
            "ack" => return it.ids.map(Self::Ack).ok_or_else(|| missing("ids")),
            "auth" => return it.token.map(Self::Auth).ok_or_else(|| missing("token")),
            "submit" => return Ok(Self::Submit),
            "cancel" => return it.job_id.map(Self::Cancel).ok_or_else(|| missing("job_id")),
            "drain" => return Ok(Self::Report(Report::Drain)),
            "progress" => Outcome::Progress(or_null(it.progress)),
            "result" => Outcome::Result(or_null(it.result)),
            "fail" => Outcome::Failure(runtime::text::bounded(&it.error.unwrap_or_default())),
            _ => {
                return Err(
                    "unknown `type`; expected auth, ack, submit, cancel, progress, result, fail or drain".into()
                );
            }
        };
        let job_id = it.job_id.ok_or_else(|| missing("job_id"))?;
        Ok(Self::Report(Report::Attempt(job_id, it.attempt.ok_or_else(|| missing("attempt"))?, outcome)))
    }
}

pub fn message(Message { id, body }: &Message) -> String {
    [r#"{"type":"message","id":"#, &json!(id).to_string(), r#","message":"#, body, "}"].concat()
}

/// The answer to `request`, which names its `id` or `job_id` if it had one.
pub fn error(request: &str, code: &str, error: impl ToString) -> String {
    #[derive(Default, Deserialize)]
    struct Names {
        id: Option<String>,
        job_id: Option<String>,
    }
    let Names { id, job_id } = serde_json::from_str(request).unwrap_or_default();
    let error = runtime::text::bounded(&error.to_string());
    json!({"type": "error", "code": code, "error": error, "id": id, "job_id": job_id}).to_string()
}
