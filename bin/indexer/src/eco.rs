//! Eco-Mode: poll slowly while nobody is looking. It changes the pause between polls and nothing else, so the
//! watchdog sees the same numbers with it as without.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use runtime::lock;
use tokio::sync::Notify;

use crate::settings::IndexerSettings;

pub struct Eco {
    after: Duration,
    slow: Duration,
    usual: Duration,
    last_visit: Mutex<Instant>,
    visited: Notify,
}

impl Eco {
    pub fn new(settings: &IndexerSettings) -> Self {
        Self {
            after: *settings.eco_after,
            slow: *settings.eco_poll_interval,
            usual: *settings.poll_interval,
            last_visit: Mutex::new(Instant::now()),
            visited: Notify::new(),
        }
    }

    /// A client asked for data. Probes and scrapes do not count.
    pub fn visit(&self) {
        *lock(&self.last_visit) = Instant::now();
        self.visited.notify_waiters();
    }

    pub fn is_unwatched(&self) -> bool {
        lock(&self.last_visit).elapsed() >= self.after
    }

    /// The pause between two polls. A visit ends the slow one.
    pub async fn pause(&self, dozing: bool) {
        let visited = self.visited.notified();
        tokio::time::sleep(self.usual).await;
        if dozing && self.is_unwatched() {
            let _ = tokio::time::timeout(self.slow.saturating_sub(self.usual), visited).await;
        }
    }
}
