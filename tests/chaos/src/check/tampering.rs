//! Shows that the checks can fail, on the very records that they have passed. A part that did no
//! work has nothing to lose, and so fails the run.

use std::time::{Duration, SystemTime};

use super::check;
use crate::clients::{BACKEND, CHANNELS, RELAY, SESSIONS, SUBMITTER};
use crate::evidence::Evidence;
use crate::ledger::{ChannelFrame, Entry, FrameKind, Ledger, Report, WRITERS};

/// What is done to the records, and how one of the objections to it must begin.
type Tampering<Records> = (&'static str, &'static str, fn(&mut Records));

#[rustfmt::skip]
const OF_EVIDENCE: &[Tampering<Evidence>] = &[
    ("a lost document", "the index of books", |it| lose(&mut it.indexed_books)),
    ("an older document", "the index of books", |it| age(&mut it.indexed_books)),
    ("a doubled row", "the index of rows", |it| double(&mut it.indexed_columns)),
    ("a column's old name", "the index of rows", |it| rename_a_column(&mut it.indexed_columns)),
    ("a lost vector", "the vectors", |it| lose(&mut it.embedded_rows)),
    ("an older text's vector", "the vectors", |it| age(&mut it.embedded_rows)),
    ("a lost entry", "the chronicle", |it| lose(&mut it.entries)),
    ("a doubled entry", "the chronicle", |it| double(&mut it.entries)),
    ("a lost transfer", "the transfers", |it| lose(&mut it.indexed.transfers)),
    ("a doubled transfer", "the transfers", |it| double(&mut it.indexed.transfers)),
    ("a lost pair", "the factory's pairs", |it| lose(&mut it.indexed.pairs)),
    ("a pair that a reorg removed", "the factory's pairs", |it| lose(&mut it.mined.pairs)),
    ("a pair's lost log", "the pairs' logs", |it| lose(&mut it.indexed.syncs)),
    ("a pair's doubled log", "the pairs' logs", |it| double(&mut it.indexed.syncs)),
    ("a lost dead letter", "the dead letters", |it| lose(&mut it.dead_letters)),
    ("a doubled dead letter", "the dead letters", |it| double(&mut it.dead_letters)),
    ("a good event that died", "the dead letters", |it| it.dead_letters.push("relay".into())),
    ("an open gap", "1 gaps", |it| it.unfinished.push(("gaps", 1))),
];

#[rustfmt::skip]
const OF_LEDGER: &[Tampering<Ledger>] = &[
    ("an entry left out of a page", "the feed:", |it| lose(&mut it.feed.paged)),
    ("an entry in two pages", "the feed:", |it| double(&mut it.feed.paged)),
    ("reordered pages", "the feed gave", |it| it.feed.paged.reverse()),
    ("commits sealed out of order", "one writer's", |it| count_down(&mut it.feed.paged)),
    ("an entry that was not streamed", "the stream:", |it| lose(&mut it.feed.streamed)),
    ("an entry streamed twice", "the stream:", |it| double(&mut it.feed.streamed)),
    ("a reordered stream", "the stream's", |it| it.feed.streamed.reverse()),
    ("a change that was not captured", "the rows' histories", change_a_row_unseen),
    ("a lost message", "the messages of session", |it| lose_all_of(arrivals(it, SESSIONS[0]), 1)),
    ("reordered messages", "the messages of session", |it| arrivals(it, SESSIONS[0]).insert(0, 1)),
    ("a lost relayed message", "the messages of relay", |it| lose_all_of(arrivals(it, RELAY), 1)),
    ("reordered relayed messages", "the messages of relay", |it| arrivals(it, RELAY).insert(0, 1)),
    ("a session's lost job", "the jobs of submitter:", |it| reports(it, SUBMITTER).clear()),
    ("a backend's lost job", "the jobs of backend:", |it| reports(it, BACKEND).clear()),
    ("a lost relayed job", "the jobs of relay:", |it| reports(it, RELAY).clear()),
    ("a job that ended twice", "the jobs of submitter:", |it| end_again(reports(it, SUBMITTER))),
    ("a job that was rolled back", "the jobs of relay:", |it| it.jobs_of(RELAY).accepted.clear()),
    ("progress after the end", "the jobs of relay,", |it| report_late(reports(it, RELAY))),
    ("a delay that was cut short", "the jobs of backend:", start_jobs_early),
    ("a time with no job", "the schedule", skip_a_time),
    ("a time with two jobs", "the schedule", run_a_time_twice),
    ("a lost publication", "the channel team", |it| lose_publications(frames(it, CHANNELS[0]))),
    ("a doubled publication", "the channel team", |it| publish_again(frames(it, CHANNELS[0]))),
    ("reordered publications", "the channel team", |it| frames(it, CHANNELS[0]).reverse()),
    ("a publication relayed twice", "the channel relay", |it| publish_again(frames(it, RELAY))),
];

/// Spoils a run that passed in each way, and returns the ways that the check lets through.
pub fn undetected_tampering(ledger: &Ledger, evidence: &Evidence) -> Vec<String> {
    let mut objections = undetected(OF_LEDGER, ledger, |spoilt| check(spoilt, evidence));
    objections.extend(undetected(OF_EVIDENCE, evidence, |it| check(ledger, it)));
    objections
}

fn undetected<Records: Clone>(
    tamperings: &[Tampering<Records>],
    records: &Records,
    check: impl Fn(&Records) -> Vec<String>,
) -> Vec<String> {
    let mut undetected = Vec::new();
    for (name, objection, tamper) in tamperings {
        let mut spoilt = records.clone();
        tamper(&mut spoilt);
        if !check(&spoilt).iter().any(|it| it.starts_with(objection)) {
            undetected.push(format!("the checker did not object to {name}"));
        }
    }
    undetected
}

fn lose<T>(records: &mut Vec<T>) {
    records.pop();
}

fn lose_all_of(arrivals: &mut Vec<i64>, number: i64) {
    arrivals.retain(|arrival| *arrival != number);
}

fn double<T: Clone>(records: &mut Vec<T>) {
    records.extend(records.first().cloned());
}

fn age(records: &mut [(String, i64)]) {
    if let Some((_, number)) = records.first_mut() {
        *number -= 1;
    }
}

fn rename_a_column(documents: &mut [String]) {
    if let Some(document) = documents.first_mut() {
        *document = document.replace("spare", "added");
    }
}

fn count_down(entries: &mut [Entry]) {
    for (entry, step) in entries.iter_mut().rev().zip(0..) {
        entry.number = Some(step * WRITERS);
    }
}

fn change_a_row_unseen(ledger: &mut Ledger) {
    if let Some(history) = ledger.row_histories.values_mut().next() {
        history.insert(0, Some(0));
    }
}

fn arrivals<'a>(ledger: &'a mut Ledger, session: &str) -> &'a mut Vec<i64> {
    &mut ledger.messages_of(session).arrivals
}

/// Of one of the session's jobs.
fn reports<'a>(ledger: &'a mut Ledger, session: &str) -> &'a mut Vec<Report> {
    let jobs = ledger.jobs_of(session);
    let job = jobs.accepted.keys().next().cloned();
    jobs.reports.entry(job.unwrap_or_default()).or_default()
}

fn end_again(reports: &mut Vec<Report>) {
    let ending = reports.iter().find_map(|report| report.ending);
    let seq = i64::MAX;
    reports.push(Report { seq, ending });
}

fn report_late(reports: &mut Vec<Report>) {
    let seq = i64::MAX;
    reports.push(Report { seq, ending: None });
}

fn start_jobs_early(ledger: &mut Ledger) {
    for due in ledger.jobs_of(BACKEND).not_before.values_mut() {
        *due = SystemTime::now() + Duration::from_secs(1);
    }
}

fn skip_a_time(Ledger { schedule, .. }: &mut Ledger) {
    let first = schedule.times.start;
    schedule.runs.retain(|_, time| *time != first);
}

fn run_a_time_twice(Ledger { schedule, .. }: &mut Ledger) {
    let first = schedule.times.start;
    schedule.runs.insert("another".to_owned(), first);
}

/// Of one of the channel's subscribers.
fn frames<'a>(ledger: &'a mut Ledger, channel: &str) -> &'a mut Vec<ChannelFrame> {
    let subscribers = &mut ledger.channel(channel).frames;
    let subscriber = subscribers.keys().next().cloned();
    subscribers
        .entry(subscriber.unwrap_or_default())
        .or_default()
}

/// With the gaps that could excuse it.
fn lose_publications(frames: &mut Vec<ChannelFrame>) {
    frames.retain(|frame| frame.kind == FrameKind::Subscribed);
}

/// Under the next offset, as if Redis had stored it twice.
fn publish_again(frames: &mut Vec<ChannelFrame>) {
    let mut kinds = frames.iter().map(|frame| frame.kind);
    let publication = kinds.rfind(|kind| matches!(kind, FrameKind::Publication(_)));
    let offset = frames.last().map_or(0, |frame| frame.offset + 1);
    frames.extend(publication.map(|kind| ChannelFrame { offset, kind }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Chain;
    use crate::ledger::{Ending, Feed, Jobs, Messages, Schedule};

    fn entry(position: i64, entity_type: &str, number: i64) -> Entry {
        Entry {
            position,
            event_id: 10 - position,
            entity_type: entity_type.to_owned(),
            entity_id: "k".to_owned(),
            number: Some(number),
        }
    }

    /// One job, whose reports both come twice.
    fn jobs(start: SystemTime) -> Jobs {
        let reports = [(1, None), (2, Some(Ending::Done(4)))];
        let reports = reports.map(|(seq, ending)| Report { seq, ending });
        Jobs {
            accepted: [("j".to_owned(), Ending::Done(4))].into(),
            not_before: [("j".to_owned(), start)].into(),
            reports: [("j".to_owned(), reports.repeat(2))].into(),
        }
    }

    fn sound_ledger() -> Ledger {
        let start = SystemTime::now();
        let of_rows = vec![entry(1, "rows", 4), entry(3, "rows", 7)];
        let of_books = vec![entry(2, "book", 4), entry(4, "book", 7)];
        let mut paged = [of_rows.clone(), of_books].concat();
        paged.sort_by_key(|entry| entry.position);
        let mut ledger = Ledger {
            books: [("k".to_owned(), 7)].into(),
            row_histories: [("k".to_owned(), vec![Some(4), Some(7)])].into(),
            events: [4, 7].into(),
            feed: Feed {
                paged,
                streamed: of_rows,
            },
            job_starts: [("j".to_owned(), start)].into(),
            schedule: Schedule {
                times: 60..61,
                runs: [("a".to_owned(), 60), ("b".to_owned(), 61)].into(),
            },
            poison: ["search es_4xx bad-49".to_owned()].into(),
            ..Ledger::default()
        };
        for session in [SESSIONS[0], RELAY] {
            *ledger.messages_of(session) = Messages {
                accepted: 3,
                arrivals: vec![0, 1, 0, 1, 2],
            };
        }
        for session in [SUBMITTER, BACKEND, RELAY] {
            *ledger.jobs_of(session) = jobs(start);
        }
        for channel in [CHANNELS[0], RELAY] {
            ledger.channel(channel).accepted = 2;
            frames(&mut ledger, channel).extend((0..2).map(|number| ChannelFrame {
                offset: 100 + number,
                kind: FrameKind::Publication(number),
            }));
        }
        ledger
    }

    fn sound_evidence() -> Evidence {
        let state = vec![("k".to_owned(), 7)];
        let columns = vec![r#"{"id":"k","n":7,"spare_0":0}"#.to_owned()];
        let logs = vec![("0xaa".to_owned(), 0, "0xbb".to_owned(), 5)];
        let chain = Chain {
            transfers: logs.clone(),
            pairs: vec![("0xbb".to_owned(), 1)],
            syncs: logs,
        };
        Evidence {
            stored_books: state.clone(),
            indexed_books: state.clone(),
            stored_rows: state.clone(),
            embedded_rows: state,
            stored_columns: columns.clone(),
            indexed_columns: columns,
            entries: vec![4, 7],
            event_ids: vec![6, 7, 8, 9],
            mined: chain.clone(),
            indexed: chain,
            dead_letters: vec!["search es_4xx bad-49".to_owned()],
            unfinished: vec![("gaps", 0)],
        }
    }

    #[test]
    fn a_sound_run_passes_with_repeats_and_no_tampering_does() {
        let ledger = sound_ledger();
        let evidence = sound_evidence();
        assert_eq!(check(&ledger, &evidence), [""; 0]);
        assert_eq!(undetected_tampering(&ledger, &evidence), [""; 0]);
    }

    #[test]
    fn a_part_that_did_no_work_fails_the_run() {
        let mut ledger = sound_ledger();
        ledger.schedule = Schedule::default();
        let undetected = undetected_tampering(&ledger, &sound_evidence());
        assert!(undetected[0].ends_with("a time with no job"));
    }
}
