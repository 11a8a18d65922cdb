//! The state of the queue and the nodes. Reading it changes nothing.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::Jobs;
use crate::Error;
use crate::script::script;

#[derive(Serialize)]
struct Stats;

script!(Stats => JobOverview, JOB, Reads, JOB_VIEWS, "stats.lua");

#[derive(Serialize)]
struct Nodes {
    only_resting: bool,
}

script!(Nodes => Vec<NodeState>, JOB, Reads, JOBS, "nodes.lua");

/// The main numbers of a [`JobOverview`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobStats {
    /// Jobs that wait for a slot.
    pub queued: u64,
    /// Jobs that nodes hold.
    pub running: u64,
    /// How long the oldest queued job has waited.
    pub oldest_age_seconds: f64,
    /// Nodes that offer slots, those within their grace period included.
    pub nodes: u64,
    /// Frames and dead letters that have not been relayed, those that are parked aside.
    pub unrelayed: u64,
}

/// The queue and the nodes.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct JobOverview {
    /// Jobs that wait for a slot.
    pub queued: u64,
    /// Jobs that wait for their time, or for the end of a backoff.
    pub delayed: u64,
    /// Jobs that nodes hold.
    pub running: u64,
    /// How long the oldest queued job has waited.
    pub oldest_age_seconds: f64,
    /// The oldest job that no connected node can take. Only [`Jobs::overview`] looks for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unserved: Option<Unserved>,
    /// The schedule that has been due for longest without its job being queued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_schedule: Option<LateSchedule>,
    /// Nodes that offer slots, those within their grace period included.
    pub nodes: u64,
    /// Those of them that fail every job of some capability.
    pub resting_nodes: u64,
    /// Frames and dead letters that have not been relayed, those that are parked aside.
    pub unrelayed: u64,
    /// How long the oldest of them has waited.
    pub unrelayed_age_seconds: f64,
    /// Sessions and DLQs that have no room for what waits for them.
    pub parked: u64,
    /// How long the oldest of what waits for them has waited.
    pub parked_age_seconds: f64,
}

impl JobOverview {
    /// Takes in the numbers of a further shard. The main one has every node, and the schedules.
    pub(super) fn add(mut self, other: Self) -> Self {
        self.queued += other.queued;
        self.delayed += other.delayed;
        self.running += other.running;
        self.unrelayed += other.unrelayed;
        self.parked += other.parked;
        // One node may rest in several shards.
        self.resting_nodes = (self.resting_nodes + other.resting_nodes).min(self.nodes);
        self.oldest_age_seconds = self.oldest_age_seconds.max(other.oldest_age_seconds);
        self.unrelayed_age_seconds = self.unrelayed_age_seconds.max(other.unrelayed_age_seconds);
        self.parked_age_seconds = self.parked_age_seconds.max(other.parked_age_seconds);
        let unserved = self.unserved.into_iter().chain(other.unserved);
        self.unserved = unserved.max_by(|a, b| a.age_seconds.total_cmp(&b.age_seconds));
        self
    }
}

/// A schedule whose time has come, and whose job has not been queued.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct LateSchedule {
    /// The schedule.
    pub name: String,
    /// How long ago that time was.
    pub late_seconds: f64,
}

/// A job that no connected node can take.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Unserved {
    /// None if it names no capability.
    pub capability: Option<String>,
    /// How long it has waited.
    pub age_seconds: f64,
}

/// A node that fails every job of one capability. It gets one at a time, which spends no attempt.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Rest {
    /// The node.
    pub node_id: String,
    /// None for the jobs that name no capability.
    pub capability: Option<String>,
    /// Of its latest failure: `job_failed`, `job_timeout` or `node_lost`.
    pub reason: String,
    /// The start of that failure's text, which may hold users' data.
    pub error: String,
    /// The age of that failure.
    pub last_failure_seconds_ago: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct NodeState {
    node_id: String,
    slots: u32,
    running: u32,
    connected: bool,
    draining: bool,
    capabilities: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resting: Vec<Rest>,
}

impl Jobs {
    /// The queue's main numbers.
    pub async fn stats(&self) -> Result<JobStats, Error> {
        let all = self.overview().await?;
        Ok(JobStats {
            queued: all.queued,
            running: all.running,
            oldest_age_seconds: all.oldest_age_seconds,
            nodes: all.nodes,
            unrelayed: all.unrelayed,
        })
    }

    /// All of the queue's numbers, and what holds it up.
    pub async fn overview(&self) -> Result<JobOverview, Error> {
        let shards = self.shards().await?;
        let each = try_join_all(shards.iter().map(|shard| shard.runner().run(&Stats))).await?;
        Ok(each
            .into_iter()
            .reduce(JobOverview::add)
            .unwrap_or_default())
    }

    /// Each node with its slots and load, in JSON.
    pub async fn nodes(&self) -> Result<Vec<Box<RawValue>>, Error> {
        let nodes = self.node_states(false).await?;
        let json: Result<_, _> = nodes.iter().map(to_raw_value).collect();
        json.map_err(|_| Error::unexpected())
    }

    /// The nodes that are resting, once for each capability that they fail.
    pub async fn rests(&self) -> Result<Vec<Rest>, Error> {
        let nodes = self.node_states(true).await?;
        Ok(nodes.into_iter().flat_map(|node| node.resting).collect())
    }

    /// By id, each with its jobs and its rests in all shards.
    async fn node_states(&self, only_resting: bool) -> Result<Vec<NodeState>, Error> {
        let shards = self.shards().await?;
        let request = Nodes { only_resting };
        let each = try_join_all(shards.iter().map(|shard| shard.runner().run(&request))).await?;
        let mut nodes = BTreeMap::<String, NodeState>::new();
        for node in each.into_iter().flatten() {
            if let Some(known) = nodes.get_mut(&node.node_id) {
                known.running += node.running;
                known.resting.extend(node.resting);
            } else {
                nodes.insert(node.node_id.clone(), node);
            }
        }
        Ok(nodes.into_values().collect())
    }
}
