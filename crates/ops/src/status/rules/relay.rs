//! What is particular to the queue `relay`. `outbox.rs` applies these among its own rules.

use crate::status::read::outbox::{FullTarget, Projection};
use crate::status::{Finding, Severity, Snapshot, span};

/// No scheduler says in Postgres that it serves the queue. One may say in Redis why not.
pub(super) fn unserved(it: &Projection, snapshot: &Snapshot) -> Finding {
    let waiting = it.stats.lag;
    let mut summary = format!("No scheduler serves it, and {waiting} messages and jobs wait.");
    let mut statuses = snapshot.scheduler.iter().flat_map(|it| &it.statuses);
    let next = match statuses.find_map(|status| status.details.relay.cause_of_silence()) {
        Some(cause) => {
            summary += &format!(" A running one says: {cause}");
            "mend that, or start another scheduler with this DATABASE_URL"
        }
        None => "start a scheduler with this DATABASE_URL",
    };
    Finding::problem(&it.name, "no_worker", summary, next)
}

pub(super) fn full_targets(it: &Projection, snapshot: &Snapshot) -> Vec<Finding> {
    let describe = |target: &FullTarget| {
        let summary = format!(
            "Events for {} {} have waited {}, while others go on: {}",
            target.entity_type,
            target.entity_id,
            span(target.age_seconds),
            target.error
        );
        let severity = Severity::problem_if(target.age_seconds > snapshot.max_stall_seconds());
        let next = "see \"A target of the relay is full\" in the runbook";
        Finding::new(severity, &it.name, "target_full", summary, next)
            .with("entity_type", &target.entity_type)
            .with("entity_id", &target.entity_id)
    };
    it.full_targets.iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::outbox::diagnose;
    use super::super::testing::{causes, daemon, snapshot, working};
    use super::*;
    use crate::status::read::outbox::RELAY;
    use crate::status::read::scheduler::Scheduler;

    #[test]
    fn a_full_target_is_named_in_place_of_a_stall() {
        for (age_seconds, expected) in [(59., "note: target_full"), (61., "target_full")] {
            let mut relay = working(RELAY);
            relay.stats.lag = 1;
            relay.stats.oldest_age_seconds = age_seconds;
            relay.full_targets.push(FullTarget {
                age_seconds,
                ..FullTarget::default()
            });
            let mut snapshot = snapshot();
            snapshot.projections.push(relay);
            assert_eq!(causes(&diagnose(&snapshot)), [expected]);
        }
    }

    #[test]
    fn a_scheduler_that_does_not_serve_the_queue_is_quoted() {
        let never_began = json!({"cause": "wrong password"});
        let was_cut_off = json!({"dependencies": {"postgres": {"cause": "wrong password"}}});
        for relay in [never_began, was_cut_off] {
            let mut snapshot = snapshot();
            snapshot.scheduler = Some(Scheduler {
                statuses: vec![daemon(json!({"relay": relay}))],
                ..Scheduler::default()
            });
            let finding = unserved(&working(RELAY), &snapshot);
            assert!(finding.summary.ends_with("says: wrong password"), "{relay}");
        }
    }
}
