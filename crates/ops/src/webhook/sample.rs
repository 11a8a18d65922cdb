//! Sending a sample.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use store::Db;
use webhook_core::{ChannelTemplate, Destination, Entry, Message, Publication, Reuse, Sender};

use super::stored::Stored;
use crate::{Ops, Result};

/// Stands for `{tenant}` where the endpoint has none of its own.
const SAMPLE_TENANT: &str = "holdfast.test";

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What came of a sample.
#[derive(Serialize, JsonSchema)]
pub struct Tested {
    pub is_success: bool,
    pub status: Option<u16>,
    pub seconds: f64,
    /// The start of the answer, or why there was none.
    pub answer: String,
}

impl Ops {
    /// Sends an entry of type `holdfast.test`: to a URL from this process, storing nothing, and to
    /// a channel through the relay.
    pub async fn webhook_test(&self, name: &str) -> Result<Tested> {
        self.caller().author()?;
        let db = self.db_for_endpoint(name).await?;
        let mut tx = db.begin().await?;
        let endpoint = Stored::read(&mut tx, name).await?;
        tx.rollback().await?;
        if let Some(template) = &endpoint.channel {
            return publish_sample(&db, &endpoint, template).await;
        }

        let secrets = endpoint.secrets(&self.vault()?)?;
        let sender = Sender::new(self.webhook_settings()?.address_rule());
        let to = Destination::new(secrets, endpoint.tenant.as_deref(), endpoint.timeout());
        let sample = Message::sample(endpoint.batch.is_some());
        let began = Instant::now();
        let answer = sender.send(&to, sample, Reuse::Close).await;
        Ok(Tested {
            is_success: answer.is_success(),
            status: answer.status(),
            seconds: began.elapsed().as_secs_f64(),
            answer: answer.text(),
        })
    }
}

/// Succeeds once a scheduler has moved the sample to Redis. One that none has moved is taken back.
async fn publish_sample(db: &Db, endpoint: &Stored, template: &ChannelTemplate) -> Result<Tested> {
    let tenant = endpoint.tenant.as_deref().unwrap_or(SAMPLE_TENANT);
    let sample = template.publication(&Entry::sample(Some(tenant)));
    let Publication {
        channel, message, ..
    } = sample.expect("the sample has a tenant");
    let began = Instant::now();
    let send = "SELECT holdfast.send_message(jsonb_build_object(
                    'type', 'send_to_channel', 'channel', $1::text, 'message', $2::jsonb))";
    let mut tx = db.begin().await?;
    let send = sqlx::query(send).bind(&channel).bind(message.get());
    send.execute(&mut tx).await?;
    let event = sqlx::query_as("SELECT currval('holdfast.relay_outbox_ids'), now()");
    let (id, sent_at): (i64, DateTime<Utc>) = event.fetch_one(&mut tx).await?;
    tx.commit().await?;

    let mut is_success = false;
    while !is_success && began.elapsed() < endpoint.timeout() {
        tokio::time::sleep(POLL_INTERVAL).await;
        let is_done = "SELECT EXISTS (
                           SELECT FROM holdfast.relay_outbox_done
                           WHERE processed_at >= $2 AND id = $1)";
        let is_done = sqlx::query_scalar(is_done).bind(id).bind(sent_at);
        is_success = is_done.fetch_one(db).await?;
    }
    let answer = if is_success {
        format!("published to {channel}")
    } else {
        let take_back = "DELETE FROM holdfast.relay_outbox_live WHERE id = $1";
        sqlx::query(take_back).bind(id).execute(db).await?;
        "no scheduler published it in time; one needs DATABASE_URL, and to reach Redis".to_owned()
    };
    Ok(Tested {
        is_success,
        status: None,
        seconds: began.elapsed().as_secs_f64(),
        answer,
    })
}
