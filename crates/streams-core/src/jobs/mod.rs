//! Jobs: work that goes to the least-loaded capable node, and is tried again if that node fails.
//!
//! All of a job's state is in one Cluster slot, its `shard`, so each change is one script, and the
//! rules are in `lib/`. What must leave that slot, a frame for a submitter or a dead letter, is
//! written to a stream with the change, and `relay` takes it from there.

mod first_release;
mod list;
mod lot;
mod node;
mod options;
mod outcomes;
mod overview;
mod read;
mod relay;
mod schedules;
mod schema;
mod settings;
mod shard;
mod spec;
mod submit;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::try_join_all;
use runtime::lock;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use list::{JobPage, JobQuery};
pub use node::{Node, Offer, Order, OrderFrame, Outcome, Report, ReportFrame};
pub use options::Submitter;
pub use overview::{JobOverview, JobStats, LateSchedule, Rest, Unserved};
pub use schedules::{Schedule, ScheduleSpec};
pub use schema::{JobJson, NodeJson};
pub use settings::JobSettings;
pub use spec::JobSpec;

use crate::batcher::Batcher;
use crate::script::script;
use crate::{Error, Streams, Target};
use outcomes::{CapabilityLabels, Tally};
use shard::{Shard, ShardId, ShardState};
use submit::Submission;

#[derive(Serialize)]
struct Cancel<'a> {
    job_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a str>,
}

#[derive(Deserialize)]
struct Cancelled {
    state: String,
    outcomes: Vec<Tally>,
}

script!(Cancel<'_> => Option<Cancelled>, JOB, Writes, JOBS, "cancel.lua");

#[derive(Serialize)]
struct Drain<'a> {
    node_id: &'a str,
    is_draining: bool,
}

script!(Drain<'_> => Option<u64>, JOB, Writes, JOBS, "drain.lua");

/// One process's way to the jobs. Clones are handles to the same one.
#[derive(Clone)]
pub struct Jobs {
    shared: Arc<Shared>,
}

struct Shared {
    streams: Streams,
    settings: JobSettings,
    /// What the scripts see as `cfg`.
    script_config: String,
    /// For every shard that there can be, by [`ShardId::index`].
    shards: Vec<ShardState>,
    submitting: Batcher<ShardId, Vec<Submission>>,
    /// Known once Redis has answered.
    is_cluster: OnceLock<bool>,
    /// Whether new jobs go to their capability's shard, as last heard.
    may_spread: AtomicBool,
    labels: CapabilityLabels,
    /// The tasks whose last try failed, and why.
    errors: Mutex<BTreeMap<String, String>>,
}

impl Jobs {
    /// Starts nothing; a daemon also calls [`serve`](Self::serve).
    pub fn new(streams: Streams, settings: JobSettings) -> Self {
        let script_config = json!({
            "instance": streams.instance,
            "run": streams.run,
            "max_queued": settings.max_queued,
            "max_delayed": settings.max_delayed,
            "max_per_session": settings.max_per_session,
            "max_parked": streams.settings.target_maxlen,
            "backoff": settings.backoff.as_millis(),
            "silence": settings.silence().as_millis(),
            "grace": settings.node_grace.as_millis(),
            "result_ttl": settings.result_ttl.as_millis(),
        });
        let shared = Arc::new(Shared {
            shards: ShardId::all()
                .map(|id| ShardState::new(&streams, id))
                .collect(),
            streams,
            settings,
            script_config: script_config.to_string(),
            submitting: Batcher::default(),
            is_cluster: OnceLock::new(),
            may_spread: AtomicBool::default(),
            labels: CapabilityLabels::default(),
            errors: Mutex::default(),
        });
        Self { shared }
    }

    /// Cancels a job unless it has ended, and returns its state. A `session` can cancel only a job
    /// that it submitted.
    pub async fn cancel(
        &self,
        job_id: &str,
        session: Option<&Target>,
    ) -> Result<Option<String>, Error> {
        let request = Cancel {
            job_id,
            session: session.map(Target::id),
        };
        let Some((shard, cancelled)) = self.run_on_job(job_id, &request).await? else {
            return Ok(None);
        };
        shard.note_outcomes(&cancelled.outcomes);
        shard.wake_relay();
        Ok(Some(cancelled.state))
    }

    /// Stops or resumes giving a node new jobs. Returns how many it is running, if it is known.
    pub async fn drain(&self, node_id: &str, is_draining: bool) -> Result<Option<u64>, Error> {
        let request = Drain {
            node_id,
            is_draining,
        };
        let shards = self.shards().await?;
        let running = try_join_all(shards.iter().map(|shard| shard.runner().run(&request))).await?;
        Ok(running
            .into_iter()
            .flatten()
            .reduce(|sum, count| sum + count))
    }

    fn streams(&self) -> &Streams {
        &self.shared.streams
    }

    fn settings(&self) -> &JobSettings {
        &self.shared.settings
    }

    fn main(&self) -> Shard {
        self.shard(ShardId::MAIN)
    }

    fn forget_error(&self, task: &str) {
        lock(&self.shared.errors).remove(task);
    }

    /// Keeps a task's error for the status, until its next success.
    fn observe<T>(&self, task: &str, outcome: Result<T, Error>) -> Option<T> {
        let mut errors = lock(&self.shared.errors);
        match &outcome {
            Ok(_) => drop(errors.remove(task)),
            Err(error) => {
                if errors.insert(task.to_owned(), error.to_string()).is_none() {
                    tracing::warn!(task, %error, "jobs are held up");
                }
            }
        }
        outcome.ok()
    }
}
