//! When the sealer makes a pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chronicle_core::log::{Pass, Sealer};
use runtime::text::describe;
use runtime::{Daemon, lock};
use store::Db;
use tokio::sync::Notify;

use super::Report;

pub(super) fn start(daemon: &Daemon, db: Db, written: Arc<Notify>, report: Arc<Report>) {
    runtime::declare_counters(&[(
        "chronicle_sealed_total",
        "Entries that this worker has given a position in the log",
    )]);
    let sealed = metrics::counter!("chronicle_sealed_total");
    let shutdown = daemon.shutdown().clone();
    let mut sealer = Sealer::new(db.clone());
    daemon.spawn("sealer", db.worst_case() * 3, |pulse| async move {
        while db.ready(&pulse).await
            && let Some(pass) = shutdown.run_until_cancelled(sealer.pass()).await
        {
            let failure = pass.as_ref().err().map(|error| describe(error));
            report.sealing.set("seal", failure);
            if let Ok(Pass::Sealed { entries, .. }) = pass {
                sealed.increment(entries.unsigned_abs());
                *lock(&report.sealed_at) = Some(Instant::now());
            }
            if let Some(Pause { rest, poll }) = pause_after(pass.ok()) {
                pulse.sleep(rest).await;
                pulse
                    .idle(tokio::time::timeout(poll, written.notified()))
                    .await;
            }
        }
        Ok(())
    });
}

struct Pause {
    /// Lets entries gather, since part of the cost of a pass is the same for one or thousands.
    rest: Duration,
    /// After that, the next pass is due when this worker writes entries, or at the latest after
    /// this long. Those of an earlier release's worker are found only so.
    poll: Duration,
}

fn pause_after(pass: Option<Pass>) -> Option<Pause> {
    let (rest, poll) = match pass {
        Some(Pass::Sealed { is_behind, .. }) if is_behind => return None,
        Some(Pass::Sealed { .. }) => (5, 95),
        Some(Pass::Waiting) => (10, 200),
        Some(Pass::Idle) => (0, 500),
        None => (1000, 0),
    };
    Some(Pause {
        rest: Duration::from_millis(rest),
        poll: Duration::from_millis(poll),
    })
}
