//! The loop between the database and the lanes: store outcomes, find work, load it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outbox_core::OutboxSettings;
use runtime::{Backoff, Daemon, Dependency, Outage, Pulse};
use store::Db;
use tokio::time::{sleep, timeout};
use webhook_core::{Vault, VaultError, WebhookSettings};

use crate::dispatch::Dispatcher;
use crate::lane::Delivery;
use crate::outcome::Outcome;
use crate::router::{Signals, poll_interval};
use crate::shards::Shards;
use crate::storage::{self, HealthChange};

/// Between two of these, only new deliveries are looked for. A sweep also finds the rest: replays,
/// pauses, changes to endpoints, and the work of shards that have been taken over.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const HANDOVER_INTERVAL: Duration = Duration::from_millis(100);
const BUSY_POLL: Duration = Duration::from_millis(10);

/// A pass that loads or settles this many is working through a backlog.
const MANY: usize = 200;

/// The longest that outcomes gather during a backlog.
const GATHERING: Duration = Duration::from_millis(50);

/// The router hears each time that this many deliveries have been settled.
const DRAINED: usize = 1500;

struct Pump {
    db: Db,
    dispatcher: Arc<Dispatcher>,
    signals: Arc<Signals>,
    vault: Result<Vault, VaultError>,
    key: Dependency,
    shards: Shards,
    /// Taken from the board, and kept here until the database has them.
    outcomes: Vec<Outcome>,
    health_changes: Vec<HealthChange>,
    /// Since the router last heard.
    settled: usize,
    last_id: i64,
    next_sweep: Instant,
    last_work: Instant,
}

pub fn start(
    daemon: &Daemon,
    db: Db,
    dispatcher: Arc<Dispatcher>,
    signals: Arc<Signals>,
    settings: &WebhookSettings,
    outbox: &OutboxSettings,
) {
    let queue = daemon.dependency("queue");
    let mut pump = Pump {
        db,
        dispatcher,
        signals,
        vault: settings.vault(),
        key: daemon.dependency("secret_key"),
        shards: Shards::new(daemon.instance(), outbox.lease()),
        outcomes: Vec::new(),
        health_changes: Vec::new(),
        settled: 0,
        last_id: 0,
        next_sweep: Instant::now(),
        last_work: Instant::now(),
    };
    daemon.spawn("send", pump.db.worst_case() * 6, |pulse| async move {
        pump.run(&pulse, &queue).await;
        if queue.is_up()
            && let Err(error) = pump.drain().await
        {
            let cause = store::describe(&error);
            tracing::warn!(cause, "what was in flight will be sent again");
        }
        Ok(())
    });
}

impl Pump {
    async fn run(&mut self, pulse: &Pulse, queue: &Dependency) {
        let mut outage = Outage::new(Backoff::RECONNECT);
        while self.db.ready(pulse).await {
            match self.pass().await {
                Ok(deliveries) => {
                    queue.up();
                    outage.end();
                    if deliveries >= MANY {
                        pulse.idle(self.gather()).await;
                    } else {
                        let pause = poll_interval(self.last_work, BUSY_POLL);
                        pulse
                            .idle(timeout(pause, self.signals.routed.notified()))
                            .await;
                    }
                }
                Err(error) => {
                    queue.down(store::describe(&error));
                    self.next_sweep = Instant::now();
                    pulse.sleep(outage.fail(())).await;
                }
            }
        }
    }

    /// Waits until a lane runs low. Part of the cost of a pass is the same for few or many.
    async fn gather(&self) {
        let keep_pace = async {
            loop {
                sleep(BUSY_POLL).await;
                self.dispatcher.start_all();
            }
        };
        tokio::select! {
            () = self.signals.routed.notified() => {}
            () = self.dispatcher.running_low.notified() => {}
            _ = timeout(GATHERING, keep_pace) => {}
        }
    }

    /// Returns how many deliveries it settled or loaded, whichever is more.
    async fn pass(&mut self) -> sqlx::Result<usize> {
        let settled = self.settle().await?;
        let is_sweep = self.next_sweep <= Instant::now();
        if is_sweep {
            self.renew().await?;
        }
        let is_throttled = self.survey(is_sweep).await?;
        let loaded = self.load(is_throttled).await?;
        self.dispatcher.start_all();
        if loaded > 0 {
            self.last_work = Instant::now();
        }
        Ok(loaded.max(settled))
    }

    async fn settle(&mut self) -> sqlx::Result<usize> {
        if self.outcomes.is_empty() && self.health_changes.is_empty() {
            (self.outcomes, self.health_changes) = self.dispatcher.board().take_unsettled();
        }
        if self.outcomes.is_empty() && self.health_changes.is_empty() {
            return Ok(0);
        }
        let began = Instant::now();
        storage::settle(&self.db, &self.outcomes, &self.health_changes).await?;
        self.health_changes.clear();
        let outcomes = std::mem::take(&mut self.outcomes);
        self.dispatcher.meters.settled(&outcomes, began.elapsed());
        let count = outcomes.len();
        self.dispatcher.board().settled(outcomes);
        self.last_work = Instant::now();
        self.settled += count;
        if self.settled >= DRAINED {
            self.settled = 0;
            self.signals.drained.notify_one();
        }
        Ok(count)
    }

    async fn renew(&mut self) -> sqlx::Result<()> {
        let began = Instant::now();
        if self.check_key().await? {
            let busy = self.dispatcher.board().busy_shards();
            self.shards.renew(&self.db, &busy).await?;
        } else if !self.shards.kept.is_empty() {
            self.shards.resign(&self.db).await?;
        }
        let interval = if self.shards.is_handing_over() {
            HANDOVER_INTERVAL
        } else {
            SWEEP_INTERVAL.min(self.shards.lease / 3)
        };
        self.next_sweep = began + interval;
        let mut board = self.dispatcher.board();
        board.lease_ends = began + self.shards.lease;
        let meters = &self.dispatcher.meters;
        meters.worker(board.in_flight(), self.key.is_up());
        Ok(())
    }

    /// Whether this worker has the key, or none is needed. If not, it leaves the shards to workers that have one.
    async fn check_key(&self) -> sqlx::Result<bool> {
        let key_id = self.vault.as_ref().ok().map(Vault::key_id);
        let (is_needed, fits) = storage::key_use(&self.db, key_id).await?;
        if is_needed && !fits {
            let error = self.vault.as_ref().err().unwrap_or(&VaultError::WrongKey);
            self.key
                .down_because(format_args!("nothing is sent: {error}"));
            return Ok(false);
        }
        self.key.up();
        Ok(true)
    }

    /// Wakes the lanes that have work. Returns whether the queue is throttled.
    async fn survey(&mut self, is_sweep: bool) -> sqlx::Result<bool> {
        let after = (!is_sweep).then_some(self.last_id);
        let survey = storage::survey(&self.db, &self.shards.kept, after).await?;
        self.last_id = survey.last_id;
        if is_sweep {
            self.dispatcher.board().keep_only(&survey.work);
        }
        let unknown = self.dispatcher.board().wake(survey.work);
        if !unknown.is_empty() {
            for stored in storage::endpoints(&self.db, &unknown).await? {
                self.dispatcher.board().install(stored, &self.vault);
            }
        }
        Ok(survey.is_throttled)
    }

    async fn load(&mut self, is_throttled: bool) -> sqlx::Result<usize> {
        let plan = self.dispatcher.board().plan(Instant::now());
        if plan.asks.is_empty() {
            return Ok(0);
        }
        let deliveries =
            storage::load(&self.db, &plan.asks, &plan.busy, plan.budget as i64).await?;
        let loaded = deliveries.len();
        let bytes: usize = deliveries.iter().map(Delivery::bytes).sum();
        let is_cut = is_throttled || bytes >= plan.budget;
        self.dispatcher.board().fill(&plan.asks, deliveries, is_cut);
        Ok(loaded)
    }

    /// Lets the requests in flight end, and stores their outcomes.
    async fn drain(&mut self) -> sqlx::Result<()> {
        self.dispatcher.board().keep_only(&[]);
        loop {
            self.settle().await?;
            if self.dispatcher.board().busy_shards().is_empty() {
                return self.shards.resign(&self.db).await;
            }
            sleep(BUSY_POLL).await;
        }
    }
}
