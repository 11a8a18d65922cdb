//! The metrics of how jobs and their attempts end. Whichever instance ends one counts it.

use std::collections::HashSet;
use std::sync::Mutex;

use metrics::{counter, describe_counter, describe_histogram, histogram};
use runtime::lock;
use serde::Deserialize;

use super::shard::Shard;

const OUTCOMES: &str = "scheduler_job_outcomes_total";
const DURATION: &str = "scheduler_job_duration_seconds";
const RETRIED: &str = "retried";

/// Submitters choose capabilities, so only so many get series of their own.
const MOST_LABELS: usize = 200;
const OTHER_LABEL: &str = "(other)";

/// What one script has ended, for one capability and outcome.
#[derive(Deserialize)]
#[serde(from = "(String, String, u64, Vec<u64>)")]
pub(super) struct Tally {
    capability: String,
    outcome: String,
    count: u64,
    /// Of those that were running: milliseconds and how many took them, in turn.
    millis: Vec<u64>,
}

impl From<(String, String, u64, Vec<u64>)> for Tally {
    fn from((capability, outcome, count, millis): (String, String, u64, Vec<u64>)) -> Self {
        Self {
            capability,
            outcome,
            count,
            millis,
        }
    }
}

#[derive(Default)]
pub(super) struct CapabilityLabels(Mutex<HashSet<String>>);

impl CapabilityLabels {
    /// A capability gets its label once a node has run one of its jobs.
    fn of(&self, tally: &Tally) -> String {
        let mut known = lock(&self.0);
        if known.len() < MOST_LABELS && !tally.millis.is_empty() {
            known.insert(tally.capability.clone());
        }
        let label = known.get(&tally.capability).cloned();
        label.unwrap_or_else(|| OTHER_LABEL.to_owned())
    }
}

pub(super) fn register() {
    describe_counter!(OUTCOMES, "Jobs that ended, and attempts that were retried");
    describe_histogram!(DURATION, "How long their attempts ran");
    for outcome in ["done", "failed", "cancelled", RETRIED] {
        let labels = [("capability", ""), ("outcome", outcome)];
        counter!(OUTCOMES, &labels).increment(0);
        drop(histogram!(DURATION, &labels));
    }
}

impl Shard {
    pub(super) fn note_outcomes(&self, tallies: &[Tally]) {
        for tally in tallies {
            let labels = [
                ("capability", self.jobs.shared.labels.of(tally)),
                ("outcome", tally.outcome.clone()),
            ];
            counter!(OUTCOMES, &labels).increment(tally.count);
            let durations = histogram!(DURATION, &labels);
            for &[millis, count] in tally.millis.as_chunks().0 {
                durations.record_many(millis as f64 / 1000., count as usize);
            }
            if tally.outcome == RETRIED {
                // Its backoff may end before the next look.
                self.state().wake_promotion.notify_one();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_bounded_and_a_capability_that_nobody_runs_takes_none() {
        let labels = CapabilityLabels::default();
        let label = |name: &str, millis| labels.of(&(name.into(), "done".into(), 1, millis).into());
        assert_eq!(label("never run", vec![]), OTHER_LABEL);
        for name in (0..MOST_LABELS).map(|number| number.to_string()) {
            assert_eq!(label(&name, vec![1]), name);
        }
        assert_eq!(label("one more", vec![1]), OTHER_LABEL);
        assert_eq!(label("0", vec![]), "0");
    }
}
