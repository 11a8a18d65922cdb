//! The scheduler's instances and jobs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use streams_core::dlq::{self, Lasting};
use streams_core::jobs::{JobOverview, Rest};
use streams_core::registry::Instance;

use super::daemon::{DaemonStatus, Dependency};
use crate::{Result, Servers};

/// Everything in Redis.
#[derive(Default, Serialize, JsonSchema)]
pub struct Scheduler {
    pub instances: Vec<Instance>,
    pub jobs: JobOverview,
    /// The nodes that fail every job of a capability.
    #[serde(skip)]
    pub rests: Vec<Rest>,
    /// The dead letters, of all instances, that wait for an operator.
    pub lasting_dead_letters: Lasting,
    /// The `status` of each live instance, parsed.
    #[serde(skip)]
    pub statuses: Vec<DaemonStatus<SchedulerDetails>>,
}

/// What only a scheduler says of itself.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct SchedulerDetails {
    pub sweep_error: Option<String>,
    pub delivery_error: Option<String>,
    pub channels_error: Option<String>,
    pub jobs_error: Option<String>,
    pub closing_error: Option<String>,
    pub jwks_error: Option<String>,
    pub redis_out_of_memory: bool,
    pub relay: RelayDetails,
}

/// What a scheduler says of its relay.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct RelayDetails {
    /// Why it has not begun to serve the queue.
    pub cause: Option<String>,
    /// Once it has begun.
    pub dependencies: BTreeMap<String, Dependency>,
}

impl RelayDetails {
    /// Why it stores no heartbeat in Postgres.
    pub fn cause_of_silence(&self) -> Option<&str> {
        let outage = || self.dependencies.get("postgres")?.cause.as_deref();
        self.cause.as_deref().or_else(outage)
    }
}

impl Scheduler {
    /// Whether any instance is alive.
    pub fn is_running(&self) -> bool {
        self.instances.iter().any(|instance| instance.alive)
    }

    /// The messages in all inboxes.
    pub fn waiting(&self) -> u64 {
        self.instances.iter().map(|it| it.inbox.length).sum()
    }

    /// The entries in all DLQs.
    pub fn dead_letters(&self) -> u64 {
        self.instances.iter().map(|it| it.inbox.dead_letters).sum()
    }
}

pub(super) async fn read(servers: &Servers) -> Result<Scheduler> {
    let streams = servers.streams()?;
    let jobs = servers.jobs()?;
    let (instances, jobs, rests) =
        tokio::try_join!(streams.instances(), jobs.overview(), jobs.rests())?;
    let mut lasting_dead_letters = Lasting::default();
    for instance in instances.iter().filter(|it| it.inbox.dead_letters > 0) {
        let lasting = dlq::lasting(&streams, &instance.id).await?;
        lasting_dead_letters.count += lasting.count;
        lasting_dead_letters.reason = lasting_dead_letters.reason.or(lasting.reason);
    }
    let statuses = instances
        .iter()
        .filter_map(|instance| instance.status.as_ref())
        .map(DaemonStatus::parse)
        .collect();
    Ok(Scheduler {
        instances,
        jobs,
        rests,
        lasting_dead_letters,
        statuses,
    })
}
