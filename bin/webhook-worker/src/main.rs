//! Follows the log, and posts its entries to endpoints.
//!
//! `router` turns entries into deliveries, which are rows of the queue `webhooks`. Each endpoint is
//! served by the worker that holds its shard (`shards`). There `pump` loads its deliveries into a
//! `lane`, and stores their outcomes, for all endpoints in one statement. `dispatch` starts each
//! `request` that a lane allows, and `health` decides whose fault a failure is.
//!
//! An entity's deliveries are loaded only while none of them is in memory, and each is sent only
//! once the one before it has been accepted. So order rests on no lease and on no clock.

mod dispatch;
mod endpoint;
mod health;
mod lane;
mod meters;
mod outcome;
mod pump;
mod request;
mod router;
mod shards;
mod storage;
mod upkeep;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};
use outbox_core::OutboxSettings;
use runtime::http::Routes;
use runtime::{Daemon, DaemonArgs, DaemonSettings, Settings};
use serde_json::json;
use store::Db;
use webhook_core::{PROGRAM, QUEUE, Sender, WebhookSettings};

use dispatch::Dispatcher;
use meters::Meters;
use request::Courier;

/// Posts the log's entries to endpoints, signed and in order. With no command, runs the worker.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    daemon: DaemonArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the settings in force
    CheckConfig,
}

fn main() -> ExitCode {
    runtime::main(async {
        let cli = Cli::parse();
        let mut config = cli.daemon.load(WebhookSettings::SECTION)?;
        let daemon_settings = DaemonSettings::read(&mut config)?;
        let database = config.section()?;
        let outbox: OutboxSettings = config.section()?;
        let settings: WebhookSettings = config.section()?;
        if let Some(Command::CheckConfig) = cli.command {
            print!("{}", config.report());
            return Ok(());
        }

        let daemon = Daemon::start(PROGRAM, daemon_settings)?;
        let db = Db::new(&database)?;
        store::heartbeat::start(&daemon, &db)?;
        let meters = Arc::new(Meters::new());
        let reported = meters.clone();
        daemon.report(move || {
            json!({"projection": QUEUE, "events_per_second": reported.queue.events_per_second()})
        });

        // Requests that wait for a row must not take the connections that the loops need.
        let loops_db = db.reserve(3)?;
        let courier = Courier {
            sender: Sender::new(settings.address_rule()),
            db,
        };
        let dispatcher = Dispatcher::new(courier, &outbox, settings.max_requests, meters.clone());
        let signals = router::start(&daemon, loops_db.clone());
        pump::start(
            &daemon,
            loops_db.clone(),
            dispatcher,
            signals,
            &settings,
            &outbox,
        );
        upkeep::start(&daemon, loops_db, meters, &settings, outbox);
        daemon
            .listen(settings.listen, daemon.router(Routes::new()))
            .await?;
        daemon.run().await
    })
}
