//! Keeping jobs readable for instances of version 0.1, which know only the main shard and no packed
//! job. See `lib/records.lua`.

use std::time::Duration;

use runtime::Pulse;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::Jobs;
use super::upkeep::INTERVAL;
use crate::Error;
use crate::script::script;

const TASK: &str = "rewriting jobs";
/// Leaves Redis to others between two steps.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Serialize)]
pub(super) struct Expand;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Expansion {
    /// Version 0.1 does not run.
    NotNeeded,
    UnderWay,
    Done,
}

script!(Expand => Expansion, JOB, Writes, JOB_VIEWS, "expand.lua");

impl Jobs {
    /// Rewrites the packed jobs whenever version 0.1 turns up.
    ///
    /// This may be the last instance that can, so it goes on for up to `overtime` after shutdown
    /// has begun.
    pub(super) async fn expand_for_first_release(
        self,
        pulse: Pulse,
        overtime: Duration,
    ) -> anyhow::Result<()> {
        let mut state = Expansion::NotNeeded;
        let mut pause = INTERVAL;
        while pulse.sleep(pause).await {
            let step = self.expand_some(&mut state).await;
            pause = match self.observe(TASK, step) {
                Some(Expansion::UnderWay) => PAUSE,
                _ => INTERVAL,
            };
        }

        let finish = async {
            while let Ok(Expansion::UnderWay) = self.expand_some(&mut state).await {
                pulse.beat();
                sleep(PAUSE).await;
            }
        };
        timeout(overtime, finish).await.ok();
        if state == Expansion::UnderWay {
            tracing::warn!("version 0.1 cannot read every job yet: keep a newer instance running");
        }
        Ok(())
    }

    /// Takes one step, and brings `state` up to date.
    async fn expand_some(&self, state: &mut Expansion) -> Result<Expansion, Error> {
        let reached = self.main().runner().run(&Expand).await?;
        if reached == Expansion::Done && *state != Expansion::Done {
            tracing::info!("every job is now stored as version 0.1 can read it");
        }
        *state = reached;
        Ok(reached)
    }
}
