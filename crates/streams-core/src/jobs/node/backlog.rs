//! The reports that a node has made and Redis has yet to record.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::Outcome;
use crate::jobs::lot;

/// Past either of these, no more is read from the node.
const MOST_REPORTS: usize = 16_384;
const MOST_BYTES: usize = 8 << 20;

const BATCH_REPORTS: usize = 1000;
const BATCH_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct Pending {
    /// Counts this socket's reports, so that Redis knows one that is sent again.
    pub number: u64,
    pub job_id: String,
    pub attempt: u32,
    kind: Kind,
    body: String,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Progress,
    Result,
    Failure,
    FinalFailure,
}

impl Kind {
    fn as_str(&self) -> &'static str {
        match self {
            Self::Progress => "progress",
            Self::Result => "result",
            Self::Failure => "failure",
            Self::FinalFailure => "final_failure",
        }
    }
}

/// What the script gets of these reports.
pub(super) fn texts(reports: &[Pending]) -> impl Iterator<Item = Cow<'_, str>> {
    reports.chunk_by(Pending::is_followed_by).flat_map(|item| {
        let bodies: Vec<_> = item.iter().map(|report| report.body.as_str()).collect();
        let first = &item[0];
        [
            first.job_id.as_str().into(),
            first.attempt.to_string().into(),
            first.kind.as_str().into(),
            bodies.join(lot::RESULT_SEPARATOR).into(),
        ]
    })
}

impl Pending {
    pub fn ends_attempt(&self) -> bool {
        self.kind != Kind::Progress
    }

    /// Whether both are results, for jobs in a row of one lot.
    fn is_followed_by(&self, next: &Self) -> bool {
        let are_results = self.kind == Kind::Result && next.kind == Kind::Result;
        let is_next_job = || lot::id_after(&self.job_id).as_ref() == Some(&next.job_id);
        are_results && self.attempt == next.attempt && is_next_job()
    }

    fn bytes(&self) -> usize {
        self.job_id.len() + self.body.len()
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    reports: VecDeque<Pending>,
    bytes: usize,
    received: u64,
}

impl Backlog {
    pub fn push(&mut self, job_id: String, attempt: u32, outcome: Outcome, may_retry: bool) {
        let (kind, body) = match outcome {
            Outcome::Progress(json) => (Kind::Progress, Box::<str>::from(json).into()),
            Outcome::Result(json) => (Kind::Result, Box::<str>::from(json).into()),
            Outcome::Failure(error) if may_retry => (Kind::Failure, error),
            Outcome::Failure(error) => (Kind::FinalFailure, error),
        };
        self.received += 1;
        let report = Pending {
            number: self.received,
            job_id,
            attempt,
            kind,
            body,
        };
        self.bytes += report.bytes();
        self.reports.push_back(report);
    }

    pub fn is_empty(&self) -> bool {
        self.reports.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.reports.len() >= MOST_REPORTS || self.bytes >= MOST_BYTES
    }

    /// The job and the attempt of each result and failure.
    pub fn outcomes(&self) -> impl Iterator<Item = (&str, u32)> {
        let outcomes = self.reports.iter().filter(|report| report.ends_attempt());
        outcomes.map(|report| (report.job_id.as_str(), report.attempt))
    }

    /// The oldest reports, as many as one script should get.
    pub fn take_batch(&mut self) -> Vec<Pending> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < BATCH_REPORTS
            && bytes < BATCH_BYTES
            && let Some(report) = self.reports.pop_front()
        {
            bytes += report.bytes();
            batch.push(report);
        }
        self.bytes -= bytes;
        batch
    }

    /// Returns the end of a batch to the head of the line.
    pub fn put_back(&mut self, reports: Vec<Pending>) {
        for report in reports.into_iter().rev() {
            self.bytes += report.bytes();
            self.reports.push_front(report);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backlog_of(count: usize, bytes: usize) -> Backlog {
        let mut backlog = Backlog::default();
        for _ in 0..count {
            backlog.push(String::new(), 1, Outcome::Failure("x".repeat(bytes)), true);
        }
        backlog
    }

    #[test]
    fn a_batch_is_bounded_in_reports_and_in_bytes_and_takes_at_least_one() {
        for (count, bytes, expected) in [(5000, 1, 1000), (9, 1 << 20, 2), (2, 8 << 20, 1)] {
            assert_eq!(backlog_of(count, bytes).take_batch().len(), expected);
        }
    }

    #[test]
    fn what_is_put_back_keeps_its_order_and_its_weight() {
        let mut backlog = backlog_of(8, 1 << 20);
        assert!(backlog.is_full());
        let batch = backlog.take_batch();
        assert!(!backlog.is_full());
        backlog.put_back(batch);
        assert!(backlog.is_full());
        let numbers: Vec<_> = backlog.reports.iter().map(|it| it.number).collect();
        assert_eq!(numbers, [1, 2, 3, 4, 5, 6, 7, 8]);
    }
}
