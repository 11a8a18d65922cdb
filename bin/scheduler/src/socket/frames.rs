//! The frames of `docs/protocol.md`.

use serde_json::json;
use serde_json::value::RawValue;
use streams_core::channels::Channel;
use streams_core::jobs::{Outcome, Report, ReportFrame};
use streams_core::{Fields, Message};

pub const READY: &str = r#"{"type":"ready"}"#;
const TYPES: &str =
    "auth, ack, ping, subscribe, unsubscribe, submit, cancel, progress, result, fail or drain";

/// What a client sends.
pub enum Frame {
    Auth(String),
    Ack(Vec<String>),
    Ping,
    /// With the offset to go on after.
    Subscribe(Channel, Option<u64>),
    Unsubscribe(Channel),
    /// The frame itself is the job.
    Submit,
    Cancel(String),
    Report(ReportFrame),
}

impl Frame {
    pub fn parse(text: &str) -> Result<Self, String> {
        let fields: Fields<'_> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let allow = |names: &[&str]| fields.only(&[&["type"], names]);
        match fields.required::<String>("type")?.as_str() {
            "ack" => {
                allow(&["ids"])?;
                fields.required("ids").map(Self::Ack)
            }
            "auth" => {
                allow(&["token"])?;
                fields.required("token").map(Self::Auth)
            }
            "ping" => {
                allow(&[])?;
                Ok(Self::Ping)
            }
            "subscribe" => {
                allow(&["channel", "after"])?;
                Ok(Self::Subscribe(channel(&fields)?, offset(&fields)?))
            }
            "unsubscribe" => {
                allow(&["channel"])?;
                channel(&fields).map(Self::Unsubscribe)
            }
            "submit" => Ok(Self::Submit),
            "cancel" => {
                allow(&["job_id"])?;
                fields.required("job_id").map(Self::Cancel)
            }
            "drain" => {
                allow(&[])?;
                Ok(Self::Report(Report::Drain.into()))
            }
            "progress" => {
                allow(&["job_id", "attempt", "progress"])?;
                let progress = any_json(&fields, "progress")?.to_owned();
                report(&fields, Outcome::Progress(progress)).map(Self::Report)
            }
            "result" => {
                allow(&["job_id", "attempt", "result"])?;
                let result = any_json(&fields, "result")?.to_owned();
                report(&fields, Outcome::Result(result)).map(Self::Report)
            }
            "fail" => {
                allow(&["job_id", "attempt", "error", "retry"])?;
                let error = error_text(any_json(&fields, "error")?);
                let may_retry = fields.optional::<bool>("retry")?.unwrap_or(true);
                let failure = report(&fields, Outcome::Failure(error))?;
                Ok(Self::Report(failure.with_retry(may_retry)))
            }
            _ => Err(format!("unknown `type`; expected {TYPES}")),
        }
    }
}

fn report(fields: &Fields<'_>, outcome: Outcome) -> Result<ReportFrame, String> {
    let job_id = fields.required("job_id")?;
    let attempt = fields.required("attempt")?;
    Ok(Report::Attempt(job_id, attempt, outcome).into())
}

fn channel(fields: &Fields<'_>) -> Result<Channel, String> {
    Channel::new(&fields.required::<String>("channel")?)
}

fn offset(fields: &Fields<'_>) -> Result<Option<u64>, String> {
    match fields.optional::<u64>("after") {
        Ok(after) if after.is_none_or(|after| after < 1 << 53) => Ok(after),
        _ => Err("`after` must be an offset: a whole number from 0, and under 2^53".to_owned()),
    }
}

/// A field that is `null` if it is left out.
fn any_json<'a>(fields: &Fields<'a>, name: &str) -> Result<&'a RawValue, String> {
    Ok(fields.json(name)?.unwrap_or(RawValue::NULL))
}

/// An error that is not a string is kept as its JSON text.
fn error_text(error: &RawValue) -> String {
    let text = serde_json::from_str(error.get()).unwrap_or_else(|_| Some(error.get().to_owned()));
    runtime::text::bounded(text.as_deref().unwrap_or("the node gave no cause"))
}

pub fn pong(max_message_bytes: usize) -> String {
    json!({"type": "pong", "max_message_bytes": max_message_bytes}).to_string()
}

pub fn message(Message { id, body }: &Message) -> String {
    [
        r#"{"type":"message","id":"#,
        &serde_json::to_string(id).expect("text is JSON"),
        r#","message":"#,
        body,
        "}",
    ]
    .concat()
}

/// The answer to `request`, which names its `id`, `job_id` or `channel` if it had one.
pub fn error(request: &str, code: &str, error: impl ToString) -> String {
    let fields: Fields<'_> = serde_json::from_str(request).unwrap_or_default();
    let [id, job_id] = ["id", "job_id"].map(|name| fields.required::<String>(name).ok());
    let error = runtime::text::bounded(&error.to_string());
    let mut frame =
        json!({"type": "error", "code": code, "error": error, "id": id, "job_id": job_id});
    if let Ok(channel) = fields.required::<String>("channel") {
        frame["channel"] = channel.into();
    }
    frame.to_string()
}
