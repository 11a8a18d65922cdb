//! What a storm did, for the reader of its output.

use std::collections::{BTreeMap, BTreeSet};

use crate::evidence::Evidence;
use crate::ledger::Ledger;
use crate::plan::Fault;
use crate::world::Footprint;

/// Such as `Cut 2, Kill 5`.
pub fn faults(plan: &[Fault]) -> String {
    let mut counts = BTreeMap::new();
    for fault in plan {
        *counts.entry(fault.kind.to_string()).or_insert(0) += 1;
    }
    let counts = counts.iter().map(|(kind, count)| format!("{kind} {count}"));
    counts.collect::<Vec<_>>().join(", ")
}

pub fn work(ledger: &Ledger, evidence: &Evidence) -> String {
    let mut messages = 0;
    let mut repeats = 0;
    for session in ledger.messages.values() {
        messages += session.accepted;
        repeats += session.arrivals.len() - BTreeSet::from_iter(&session.arrivals).len();
    }
    let jobs: usize = ledger.jobs.values().map(|it| it.accepted.len()).sum();
    let publications: i64 = ledger.channels.values().map(|it| it.accepted).sum();
    [
        format!("{} transactions", ledger.events.len()),
        format!("{} entries by the feed", ledger.feed.paged.len()),
        format!("{} vectors", evidence.embedded_rows.len()),
        format!("{messages} messages ({repeats} arrived again)"),
        format!("{publications} publications"),
        format!("{jobs} jobs"),
        format!("{} times of the schedule", ledger.schedule.runs.len()),
        format!("{} transfers", evidence.mined.transfers.len()),
        format!("{} pairs", evidence.mined.pairs.len()),
        format!("{} dead letters", evidence.dead_letters.len()),
    ]
    .join(", ")
}

/// Such as `indexer-1 9 to 10 MB`.
pub fn memory(early: &[Footprint], late: &[Footprint]) -> String {
    let growth = |(early, late): (&Footprint, &Footprint)| {
        format!(
            "{} {} to {} MB",
            early.name, early.megabytes, late.megabytes
        )
    };
    Vec::from_iter(early.iter().zip(late).map(growth)).join(", ")
}
