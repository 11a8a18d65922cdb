//! `holdfast trace`

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::output::{Output, optional, table, time};
use crate::servers::Servers;

#[derive(clap::Args)]
pub struct Args {
    correlation_id: String,
    /// The most events to show from each server
    #[arg(long, default_value_t = 1000)]
    limit: u32,
}

/// One event or message of a request.
#[derive(Serialize, sqlx::FromRow)]
pub struct Step {
    queue: String,
    id: String,
    event_type: String,
    entity_type: String,
    entity_id: String,
    status: String,
    created_at: DateTime<Utc>,
    processed_at: Option<DateTime<Utc>>,
    attempts: i32,
    error_reason: Option<String>,
    error: Option<String>,
}

pub async fn run(servers: &Servers, args: Args) -> anyhow::Result<Output> {
    let steps = steps(servers, &args.correlation_id, args.limit).await?;
    let rows = steps.iter().map(|step| {
        let entity = format!("{} {}", step.entity_type, step.entity_id);
        let [queue, id, event, status] = [&step.queue, &step.id, &step.event_type, &step.status].map(String::clone);
        [time(step.created_at), queue, id, event, entity, status, optional(&step.error)]
    });
    let header = ["WHEN", "QUEUE", "ID", "EVENT", "ENTITY", "STATUS", "ERROR"];
    Output::new(&steps, table(header, rows, "Nothing has this correlation id."))
}

pub async fn steps(servers: &Servers, correlation_id: &str, limit: u32) -> anyhow::Result<Vec<Step>> {
    let read = sqlx::query_as(include_str!("trace.sql")).bind(correlation_id).bind(i64::from(limit));
    Ok(read.fetch_all(&servers.db().await?).await?)
}
