//! What the producers were told was accepted, and what the clients saw. It is kept in this process
//! alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::SystemTime;

/// A writer's numbers rise, and are those that leave its own remainder when divided by this.
pub const WRITERS: i64 = 3;

#[derive(Clone, Default)]
pub struct Ledger {
    /// The last committed number of each document.
    pub books: BTreeMap<String, i64>,
    /// Every number that each row of the tracked table has had. `None` is a deletion.
    pub row_histories: BTreeMap<String, Vec<Option<i64>>>,
    pub events: BTreeSet<i64>,
    pub feed: Feed,
    /// By session.
    pub messages: BTreeMap<String, Messages>,
    /// By the session that hears of them.
    pub jobs: BTreeMap<String, Jobs>,
    /// When a node was first sent each job.
    pub job_starts: BTreeMap<String, SystemTime>,
    pub schedule: Schedule,
    pub channels: BTreeMap<String, Channel>,
    /// Each excuses one gap in a channel.
    pub redis_restarts: usize,
    /// What must be a dead letter, as `QUEUE REASON SUBJECT`.
    pub poison: BTreeSet<String>,
}

impl Ledger {
    /// The rows that exist, each with its number.
    pub fn rows(&self) -> Vec<(String, i64)> {
        let histories = self.row_histories.iter();
        histories
            .filter_map(|(id, history)| Some((id.clone(), (*history.last()?)?)))
            .collect()
    }

    pub fn messages_of(&mut self, session: &str) -> &mut Messages {
        self.messages.entry(session.to_owned()).or_default()
    }

    pub fn jobs_of(&mut self, session: &str) -> &mut Jobs {
        self.jobs.entry(session.to_owned()).or_default()
    }

    pub fn channel(&mut self, name: &str) -> &mut Channel {
        self.channels.entry(name.to_owned()).or_default()
    }
}

/// What the feed gave its two readers, in order.
#[derive(Clone, Default)]
pub struct Feed {
    /// Every entry.
    pub paged: Vec<Entry>,
    /// Those of the tracked table.
    pub streamed: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub position: i64,
    pub event_id: i64,
    pub entity_type: String,
    pub entity_id: String,
    /// An event's number, or that of a row after its change.
    pub number: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Messages {
    /// How many, numbered from 0.
    pub accepted: i64,
    /// In order, with repeats.
    pub arrivals: Vec<i64>,
}

/// All by job id.
#[derive(Clone, Default)]
pub struct Jobs {
    /// How each must end.
    pub accepted: BTreeMap<String, Ending>,
    /// The earliest start of those with a delay.
    pub not_before: BTreeMap<String, SystemTime>,
    /// In order, with repeats.
    pub reports: BTreeMap<String, Vec<Report>>,
}

impl Jobs {
    pub fn has_unended_poison(&self) -> bool {
        let has_ended = |job| {
            let mut reports = self.reports.get(job).into_iter().flatten();
            reports.any(|report| report.ending.is_some())
        };
        let mut accepted = self.accepted.iter();
        accepted.any(|(job, ending)| *ending == Ending::Failed && !has_ended(job))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Report {
    pub seq: i64,
    /// `None` for progress.
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Done(i64),
    Failed,
    Cancelled,
}

/// One that has a job for every second. Times are in seconds since 1970.
#[derive(Clone, Default)]
pub struct Schedule {
    /// The times for which it is known to have been in force.
    pub times: Range<i64>,
    /// The time of each job that a node was sent, by job id.
    pub runs: BTreeMap<String, i64>,
}

#[derive(Clone, Default)]
pub struct Channel {
    /// How many publications, numbered from 0.
    pub accepted: i64,
    /// What each subscriber got, in order.
    pub frames: BTreeMap<String, Vec<ChannelFrame>>,
}

#[derive(Clone, Copy, Debug)]
pub struct ChannelFrame {
    pub offset: i64,
    pub kind: FrameKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameKind {
    Subscribed,
    Publication(i64),
    Gap,
}

/// The first number that [`is_poison`].
pub const POISON_JOB: i64 = 49;

/// A job with such a number always fails.
pub fn is_poison(number: i64) -> bool {
    number % 50 == POISON_JOB
}
