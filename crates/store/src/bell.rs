//! Hearing that a queue has work: `holdfast.wake` rings after `holdfast.ask_to_be_woken`.
//!
//! A bell only shortens waits. Its loop must still poll, because a ring can be lost, and because
//! through a pooler nothing is heard.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use runtime::{Daemon, Pulse};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::Db;
use crate::listener::Listener;

/// Between two signs of life to the server.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(5);

/// Hears one queue, on a connection of its own.
#[derive(Default)]
pub struct Bell {
    rung: Notify,
    is_listening: AtomicBool,
}

impl Bell {
    /// Starts the loop that listens.
    pub fn start(daemon: &Daemon, db: &Db, queue: &str) -> Arc<Self> {
        let bell = Arc::new(Self::default());
        let (kept, db) = (bell.clone(), db.clone());
        let channel = format!("holdfast_{queue}");
        let name = format!("listen:{queue}");
        let shutdown = daemon.shutdown().clone();
        daemon.spawn(name, db.worst_case() * 2, |pulse| async move {
            let run = kept.run(&db, &channel, &pulse);
            shutdown.run_until_cancelled(run).await;
            Ok(())
        });
        bell
    }

    /// Whether a ring would be heard, and so is worth asking for.
    pub fn is_listening(&self) -> bool {
        self.is_listening.load(Ordering::Relaxed)
    }

    /// Waits at most `poll` for a ring, which may have come since the last wait. Returns whether
    /// there was one.
    pub async fn wait(&self, poll: Duration) -> bool {
        timeout(poll, self.rung.notified()).await.is_ok()
    }

    async fn run(&self, db: &Db, channel: &str, pulse: &Pulse) {
        while db.ready(pulse).await {
            let Err(error) = self.listen(db, channel, pulse).await else {
                pulse.idle(std::future::pending::<()>()).await;
                return;
            };
            tracing::debug!(channel, cause = crate::describe(&error), "not listening");
            self.is_listening.store(false, Ordering::Relaxed);
            pulse.sleep(RECONNECT_INTERVAL).await;
        }
    }

    /// Returns `Ok` only if there is a pooler in the way.
    async fn listen(&self, db: &Db, channel: &str, pulse: &Pulse) -> sqlx::Result<()> {
        let Some(mut listener) = Listener::open(db, channel).await? else {
            tracing::info!(
                channel,
                "nothing is heard through a pooler, so work is found by polling"
            );
            return Ok(());
        };
        loop {
            let can_ring = listener.ping().await?;
            self.is_listening.store(can_ring, Ordering::Relaxed);
            pulse.beat();
            if let Ok(Err(error)) = timeout(PING_INTERVAL, self.pass_on(&mut listener)).await {
                return Err(error);
            }
        }
    }

    async fn pass_on(&self, listener: &mut Listener) -> sqlx::Result<()> {
        loop {
            listener.next().await?;
            self.rung.notify_one();
        }
    }
}
