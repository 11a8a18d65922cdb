//! The loops that every instance runs for jobs, in each shard.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use metrics::gauge;
use runtime::{Daemon, Pulse, lock};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::outcomes::{self, Tally};
use super::shard::{Shard, ShardId};
use super::{JobOverview, Jobs};
use crate::Error;
use crate::connection::Redis;
use crate::meters::{self, Op};
use crate::script::script;

#[derive(Serialize)]
pub(super) struct Expire;

#[derive(Deserialize)]
pub(super) struct Expired {
    stats: JobOverview,
    outcomes: Vec<Tally>,
    may_spread: bool,
}

script!(Expire => Expired, JOB, Writes, JOB_VIEWS, "expire.lua");

/// Gives the milliseconds until the next delayed job is due.
#[derive(Serialize)]
pub(super) struct Promote;

script!(Promote => Option<u64>, JOB, Writes, JOB_VIEWS, "promote.lua");

/// Under a second, or the jobs' clock would lose time.
pub(super) const INTERVAL: Duration = Duration::from_millis(500);
/// Delayed jobs that are due closer together than this are queued by one script.
const PROMOTION_PAUSE: Duration = Duration::from_millis(10);
const MOST_NOTICES: usize = 1000;

impl Jobs {
    /// Starts the loops that notice lost nodes, tell nodes of changes, relay frames, and queue
    /// delayed and scheduled jobs.
    pub fn serve(&self, daemon: &Daemon) {
        outcomes::register();
        self.spawn_in_each_shard(daemon, "job timeouts", Shard::expire);
        self.spawn_in_each_shard(daemon, "job notices", Shard::listen);
        self.spawn_in_each_shard(daemon, "job relay", Shard::relay);
        self.spawn_in_each_shard(daemon, "delayed jobs", Shard::promote);
        daemon.spawn("schedules", self.max_silence(), |pulse| {
            self.clone().fire_schedules(pulse)
        });
        let overtime = daemon.shutdown_grace() / 2;
        daemon.spawn("jobs for version 0.1", self.max_silence(), |pulse| {
            self.clone().expand_for_first_release(pulse, overtime)
        });
        let jobs = self.clone();
        daemon.report(move || {
            json!({
                "jobs": jobs.last_stats(),
                "jobs_error": lock(&jobs.shared.errors).values().next(),
            })
        });
    }

    fn max_silence(&self) -> Duration {
        self.streams().redis.timeout() * 12
    }

    /// The shards' loops run side by side, so one that is unreachable holds up no other.
    fn spawn_in_each_shard<F>(
        &self,
        daemon: &Daemon,
        name: &'static str,
        run: fn(Shard, Pulse) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let jobs = self.clone();
        daemon.spawn(name, self.max_silence(), |pulse| async move {
            let shards = loop {
                match jobs.observe("finding shards", jobs.shards().await) {
                    Some(shards) => break shards,
                    None if pulse.sleep(INTERVAL).await => {}
                    None => return Ok(()),
                }
            };
            let loops: Vec<_> = shards
                .into_iter()
                .map(|it| run(it, pulse.clone()))
                .collect();
            join_all(loops).await;
            Ok(())
        });
    }

    /// The numbers that the shards last gave.
    fn last_stats(&self) -> JobOverview {
        let shards = self.shared.shards.iter();
        let each = shards.map(|shard| lock(&shard.stats).clone());
        each.reduce(JobOverview::add).unwrap_or_default()
    }

    fn set_gauges(&self) {
        let stats = self.last_stats();
        let late_seconds = stats.late_schedule.map_or(0., |it| it.late_seconds);
        gauge!(meters::JOBS_QUEUED).set(stats.queued as f64);
        gauge!(meters::JOBS_DELAYED).set(stats.delayed as f64);
        gauge!(meters::JOBS_RUNNING).set(stats.running as f64);
        gauge!(meters::JOBS_OLDEST).set(stats.oldest_age_seconds);
        gauge!(meters::NODES_RESTING).set(stats.resting_nodes as f64);
        gauge!(meters::SCHEDULES_LATE).set(late_seconds);
    }
}

impl Shard {
    async fn expire(self, pulse: Pulse) {
        let task = self.task("timeouts");
        while pulse.sleep(INTERVAL).await {
            let Some(expired) = self.jobs.observe(&task, self.runner().run(&Expire).await) else {
                continue;
            };
            self.note_outcomes(&expired.outcomes);
            let stats = expired.stats;
            if stats.unrelayed + stats.parked > 0 {
                self.wake_relay();
            }
            if stats.parked == 0 {
                self.jobs.forget_error(&self.task(super::relay::PARKING));
            }
            *lock(&self.state().stats) = stats;
            self.jobs.set_gauges();
            if self.id == ShardId::MAIN {
                let may_spread = &self.jobs.shared.may_spread;
                may_spread.store(expired.may_spread, Ordering::Relaxed);
            }
        }
    }

    async fn promote(self, pulse: Pulse) {
        let task = self.task("delayed jobs");
        while pulse.sleep(PROMOTION_PAUSE).await {
            let next_due = self.jobs.observe(&task, self.runner().run(&Promote).await);
            // Another instance may add a job that is due sooner.
            let wait = next_due.flatten().map_or(INTERVAL, Duration::from_millis);
            let wait = wait.min(INTERVAL).saturating_sub(PROMOTION_PAUSE);
            let woken = self.state().wake_promotion.notified();
            pulse.idle(timeout(wait, woken)).await;
        }
    }

    async fn listen(self, pulse: Pulse) {
        // It takes a connection, which a shard that has no node here can do without.
        pulse.idle(self.state().node_added.notified()).await;
        let redis = self.streams().redis.another();
        let notices = self.key(&format!("notices:{}", self.streams().run));
        while let Some(outcome) = pulse.idle(self.pass_on_notices(&redis, &notices)).await {
            // Heartbeats make up for notices, so their loss holds nothing up.
            if outcome.is_err() {
                pulse.sleep(INTERVAL).await;
            }
        }
    }

    /// Waits for a notice, and wakes the node that it names and those of the notices behind it.
    async fn pass_on_notices(&self, redis: &Redis, notices: &str) -> Result<(), Error> {
        let mut wait = redis::cmd("BLPOP");
        wait.arg(notices).arg(redis.block().as_secs_f64());
        let first: Option<(IgnoredAny, String)> = redis.query(Op::JOB, &wait).await?;
        let Some((_, node_id)) = first else {
            return Ok(());
        };
        self.wake_nodes(&[node_id]);

        let mut take = redis::cmd("LPOP");
        take.arg(notices).arg(MOST_NOTICES);
        let others: Option<Vec<String>> = redis.query(Op::JOB, &take).await?;
        self.wake_nodes(&others.unwrap_or_default());
        Ok(())
    }

    fn wake_nodes(&self, ids: &[String]) {
        let nodes = lock(&self.state().nodes);
        for node in ids.iter().filter_map(|id| nodes.get(id)) {
            node.notify_one();
        }
    }
}
