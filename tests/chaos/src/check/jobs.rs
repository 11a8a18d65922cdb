//! A job ends once, as it should. Its reports come in order, and it does not start before its time.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::compare::{difference, disorder, first_arrivals};
use crate::ledger::{Jobs, Ledger, Report, Schedule};

/// Redis's clock is this machine's, cut to milliseconds.
const ROUNDING: Duration = Duration::from_millis(1);

pub fn check(ledger: &Ledger) -> Vec<String> {
    let mut objections = Vec::new();
    for (session, jobs) in &ledger.jobs {
        let place = format!("the jobs of {session}");
        objections.extend(wrong_endings(&place, jobs));
        objections.extend(misordered_reports(&place, jobs));
        objections.extend(early_start(&place, jobs, &ledger.job_starts));
    }
    objections.extend(wrong_times(&ledger.schedule));
    objections
}

/// A report that comes again has the same `seq`, so one with another is a second ending.
fn wrong_endings(place: &str, jobs: &Jobs) -> Option<String> {
    let mut ended = Vec::new();
    for (job, reports) in &jobs.reports {
        let reports = first_arrivals(reports).into_iter();
        ended.extend(reports.filter_map(|report| Some((job, report.ending?))));
    }
    let wanted = jobs.accepted.iter().map(|(job, ending)| (job, *ending));
    difference(place, Vec::from_iter(wanted), ended)
}

fn misordered_reports(place: &str, jobs: &Jobs) -> Option<String> {
    // An ending sorts after any progress.
    let rank = |report: &Report| (report.ending.is_some(), report.seq);
    jobs.reports.iter().find_map(|(job, reports)| {
        let ranks = Vec::from_iter(first_arrivals(reports).iter().map(rank));
        disorder(&format!("{place}, {job} as (has ended, seq)"), &ranks)
    })
}

fn early_start(place: &str, jobs: &Jobs, starts: &BTreeMap<String, SystemTime>) -> Option<String> {
    jobs.not_before.iter().find_map(|(job, due)| {
        let early_by = due.duration_since(*starts.get(job)? + ROUNDING).ok()?;
        Some(format!("{place}: {job} started {early_by:?} early"))
    })
}

/// Each time gets exactly one job.
fn wrong_times(schedule: &Schedule) -> Option<String> {
    let times = schedule.runs.values().copied();
    let in_force = times.filter(|time| schedule.times.contains(time));
    difference("the schedule", schedule.times.clone(), in_force)
}
