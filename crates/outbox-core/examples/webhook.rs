//! A projection of your own: posts each batch of events to a URL, as a JSON array.
//!
//! ```sh
//! WEBHOOK_URL=http://127.0.0.1:8000/events cargo run --example webhook
//! psql "$DATABASE_URL" -c "SELECT holdfast.enqueue_webhook('book_added', 'book', '42', '{}')"
//! holdfast dlq list webhook
//! ```

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use outbox_core::{Batch, Event, Failure, Projection, Reason, Report, Worker, WorkerSettings};
use runtime::{DaemonArgs, Invalid, Seconds, SecretUrl, Settings};
use serde::{Deserialize, Serialize};

struct Webhook {
    client: reqwest::Client,
    url: SecretUrl,
}

impl Projection for Webhook {
    const NAME: &'static str = "webhook";

    async fn deliver(&self, batch: &Batch<'_>) -> Result<Report, Failure> {
        self.post(batch.events()).await.map(|()| Report::default())
    }

    async fn probe(&self) -> Result<(), Failure> {
        self.post(&[]).await
    }
}

impl Webhook {
    async fn post(&self, events: &[Event]) -> Result<(), Failure> {
        let response = self
            .client
            .post(self.url.expose().clone())
            .json(events)
            .send()
            .await
            .map_err(|error| {
                // The URL may hold a key.
                let error = error.without_url();
                let message = runtime::text::describe(&error);
                match () {
                    () if error.is_connect() => Failure::outage(Reason::Connect, message),
                    () if error.is_timeout() => Failure::suspect(Reason::Timeout, message),
                    () => Failure::suspect(Reason::Connect, message),
                }
            })?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(Failure::from_http_status(
                status.as_u16(),
                response.text().await.unwrap_or_default(),
            )),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WebhookSettings {
    listen: SocketAddr,
    url: Option<SecretUrl>,
    timeout: Seconds,
}

impl Default for WebhookSettings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 9114).into(),
            url: None,
            timeout: Seconds::new(10),
        }
    }
}

impl Settings for WebhookSettings {
    const SECTION: &'static str = "custom.webhook";
    const PLAIN_NAMES: &'static [(&'static str, &'static str)] = &[("WEBHOOK_URL", "url")];

    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless(self.url.is_some(), "url", "is required: set WEBHOOK_URL")
    }
}

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    daemon: DaemonArgs,
}

fn main() -> ExitCode {
    runtime::main(async {
        let mut config = Cli::parse().daemon.load(WebhookSettings::SECTION)?;
        let settings: WebhookSettings = config.section()?;
        let client = reqwest::Client::builder()
            .timeout(*settings.timeout)
            .build()?;
        let webhook = Webhook {
            client,
            url: settings.url.context("no URL")?,
        };

        let daemon =
            Worker::start("webhook", WorkerSettings::read(&mut config)?)?.project(webhook)?;
        daemon
            .listen(settings.listen, daemon.monitoring_routes())
            .await?;
        daemon.run().await
    })
}
