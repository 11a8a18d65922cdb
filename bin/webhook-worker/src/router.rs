//! Turning the log into deliveries. Every worker tries, and one at a time does it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use runtime::{Backoff, Daemon, Outage};
use store::{Bell, Db};
use tokio::sync::Notify;
use webhook_core::QUEUE;

const REFILL_INTERVAL: Duration = Duration::from_millis(200);

/// Where the sealer cannot wake the router, half of this is part of every delivery's latency.
const BUSY_POLL: Duration = Duration::from_millis(3);
const IDLE_POLL: Duration = Duration::from_millis(50);

/// How long to wait before looking for work again: `when_busy`, unless there has long been none.
pub fn poll_interval(last_work: Instant, when_busy: Duration) -> Duration {
    if last_work.elapsed() < Duration::from_secs(2) {
        when_busy
    } else {
        IDLE_POLL
    }
}

/// How the router and the pump wake each other.
#[derive(Default)]
pub struct Signals {
    /// There may be new deliveries.
    pub routed: Notify,
    /// Many deliveries have gone, so an endpoint that is behind may want more.
    pub drained: Notify,
}

struct Router {
    db: Db,
    sealed: Arc<Bell>,
    signals: Arc<Signals>,
    last_work: Instant,
    next_refill: Instant,
}

pub fn start(daemon: &Daemon, db: Db) -> Arc<Signals> {
    let signals = Arc::new(Signals::default());
    let log = daemon.dependency("log");
    let mut router = Router {
        sealed: Bell::start(daemon, &db, QUEUE),
        db,
        signals: signals.clone(),
        last_work: Instant::now(),
        next_refill: Instant::now(),
    };
    daemon.spawn("route", router.db.worst_case() * 2, |pulse| async move {
        let mut outage = Outage::new(Backoff::RECONNECT);
        while router.db.ready(&pulse).await {
            match router.pass().await {
                Ok(found_work) => {
                    log.up();
                    outage.end();
                    if !found_work {
                        pulse.idle(router.wait()).await;
                    }
                }
                Err(error) => {
                    log.down(store::describe(&error));
                    pulse.sleep(outage.fail(())).await;
                }
            }
        }
        Ok(())
    });
    signals
}

impl Router {
    /// Returns whether it found work, after which there may be more.
    async fn pass(&mut self) -> sqlx::Result<bool> {
        let sql = "SELECT holdfast.route_webhooks(),
                       CASE WHEN $1 THEN holdfast.ask_to_be_woken('webhooks')::text END";
        let positions: i64 = sqlx::query_scalar(sql)
            .bind(self.sealed.is_listening())
            .fetch_one(&self.db)
            .await?;
        if positions > 0 {
            self.announce();
        }
        let has_refilled = self.next_refill <= Instant::now() && self.refill().await?;
        Ok(has_refilled || positions > 0)
    }

    async fn wait(&mut self) {
        let poll = if self.sealed.is_listening() {
            IDLE_POLL
        } else {
            poll_interval(self.last_work, BUSY_POLL)
        };
        tokio::select! {
            _ = self.sealed.wait(poll) => {}
            () = self.signals.drained.notified() => self.next_refill = Instant::now(),
        }
    }

    async fn refill(&mut self) -> sqlx::Result<bool> {
        let has_refilled = sqlx::query_scalar("SELECT holdfast.refill_webhooks()")
            .fetch_one(&self.db)
            .await?;
        if has_refilled {
            self.announce();
        } else {
            self.next_refill = Instant::now() + REFILL_INTERVAL;
        }
        Ok(has_refilled)
    }

    fn announce(&mut self) {
        self.last_work = Instant::now();
        self.signals.routed.notify_one();
    }
}
