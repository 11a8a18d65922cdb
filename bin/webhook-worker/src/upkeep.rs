//! The gauges and retention.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outbox_core::{OutboxSettings, Queue, QueueError};
use runtime::Daemon;
use store::Db;
use webhook_core::{QUEUE, WebhookSettings, correct_stats};

use crate::meters::Meters;

const INTERVAL: Duration = Duration::from_secs(2);
/// A measurement that was slow because it waited for a lock must not leave the gauges stale.
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

struct Upkeep {
    db: Db,
    meters: Arc<Meters>,
    outbox: OutboxSettings,
    attempt_retention: Duration,
    next_measure: Instant,
    next_prune: Instant,
}

pub fn start(
    daemon: &Daemon,
    db: Db,
    meters: Arc<Meters>,
    settings: &WebhookSettings,
    outbox: OutboxSettings,
) {
    let dependency = daemon.dependency("upkeep");
    let mut upkeep = Upkeep {
        db,
        meters,
        outbox,
        attempt_retention: *settings.attempt_retention,
        next_measure: Instant::now(),
        next_prune: Instant::now(),
    };
    daemon.spawn("upkeep", upkeep.db.worst_case() * 8, |pulse| async move {
        while upkeep.db.ready(&pulse).await {
            let pause = match upkeep.pass().await {
                Ok(pause) => {
                    dependency.up();
                    pause
                }
                Err(error) => {
                    dependency.down(error);
                    INTERVAL
                }
            };
            pulse.sleep(pause).await;
        }
        Ok(())
    });
}

impl Upkeep {
    /// Returns how long to pause.
    async fn pass(&mut self) -> Result<Duration, QueueError> {
        let queue = Queue::find(&self.db, QUEUE).await?;
        let began = Instant::now();
        if self.next_measure <= began {
            self.measure(&queue).await?;
            // Its cost grows with the endpoints, and stays a small share of the time.
            self.next_measure = began + (began.elapsed() * 50).clamp(INTERVAL, LONGEST_INTERVAL);
        }
        if self.next_prune <= began {
            self.next_prune = began + self.prune(&queue).await?;
        }
        let next = self.next_measure.min(self.next_prune);
        Ok(next.saturating_duration_since(Instant::now()))
    }

    async fn measure(&self, queue: &Queue) -> sqlx::Result<()> {
        let stats = queue.stats(&self.db, self.outbox.max_processing()).await?;
        let stats = correct_stats(&self.db, stats).await?;
        self.meters.queue.queue(&stats);
        let states = "SELECT state, count(*) FROM holdfast.webhook_progress GROUP BY state";
        let counts = sqlx::query_as(states).fetch_all(&self.db).await?;
        self.meters.endpoints(&counts);
        Ok(())
    }

    /// Returns when to do it again.
    async fn prune(&self, queue: &Queue) -> sqlx::Result<Duration> {
        let meters = &self.meters.queue;
        let pause = queue
            .apply_retention(&self.db, &self.outbox, meters)
            .await?;
        if pause.is_zero() {
            return Ok(pause);
        }
        let sql = "DELETE FROM holdfast.webhook_attempts WHERE ctid = ANY (ARRAY(
                       SELECT ctid FROM holdfast.webhook_attempts
                       WHERE started_at < now() - make_interval(secs => $1)
                       FOR UPDATE SKIP LOCKED))";
        sqlx::query(sql)
            .bind(self.attempt_retention.as_secs_f64())
            .execute(&self.db)
            .await?;
        Ok(pause.min(self.attempt_retention.max(INTERVAL)))
    }
}
