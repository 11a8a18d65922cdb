//! Starting requests. One that ends starts the next, so sending never waits for the database.

mod board;
mod finish;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use outbox_core::OutboxSettings;
use runtime::lock;
use tokio::sync::Notify;
use webhook_core::Reuse;

pub use board::Board;

use crate::endpoint::Endpoint;
use crate::health::Evidence;
use crate::lane::Run;
use crate::meters::Meters;
use crate::outcome::RetryPolicy;
use crate::request::Courier;

pub struct Dispatcher {
    board: Mutex<Board>,
    courier: Courier,
    /// Notified when a lane is running out of deliveries.
    pub running_low: Notify,
    pub meters: Arc<Meters>,
}

/// A request that a lane has allowed.
struct Job {
    endpoint: Arc<Endpoint>,
    reuse: Reuse,
    /// Empty for a probe.
    runs: Vec<Run>,
    /// That the endpoint has worked since the entry last failed.
    evidence: Evidence,
}

impl Dispatcher {
    pub fn new(
        courier: Courier,
        outbox: &OutboxSettings,
        max_requests: usize,
        meters: Arc<Meters>,
    ) -> Arc<Self> {
        let policy = RetryPolicy {
            max_attempts: outbox.max_attempts().into(),
            backoff: outbox.backoff(),
        };
        Arc::new(Self {
            board: Mutex::new(Board::new(policy, max_requests)),
            courier,
            running_low: Notify::new(),
            meters,
        })
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }

    /// Starts whatever may be sent now.
    pub fn start_all(self: &Arc<Self>) {
        let jobs = self.board().all_jobs(Instant::now());
        jobs.into_iter().for_each(|job| self.spawn(job));
    }

    fn spawn(self: &Arc<Self>, first: Job) {
        let dispatcher = self.clone();
        tokio::spawn(async move {
            let mut next = Some(first);
            while let Some(job) = next {
                let mut jobs = dispatcher.run(job).await.into_iter();
                next = jobs.next();
                jobs.for_each(|job| dispatcher.spawn(job));
            }
        });
    }

    /// Returns the jobs that its end has made room for.
    async fn run(&self, mut job: Job) -> Vec<Job> {
        let endpoint = job.endpoint.clone();
        let exchange = if job.runs.is_empty() {
            self.courier.probe(&endpoint, job.reuse).await
        } else {
            let entries = job.runs.iter_mut().map(|run| &mut run.head.entry).collect();
            Some(self.courier.send(&endpoint, entries, job.reuse).await)
        };
        if let Some(exchange) = &exchange {
            self.meters.request(exchange);
        }
        let mut board = self.board();
        board.finish(job, exchange);
        let jobs = board.jobs_of(&endpoint.options.name, Instant::now());
        if std::mem::take(&mut board.has_run_low) {
            self.running_low.notify_one();
        }
        jobs
    }
}
