//! The feed gives every entry once, in the order in which things happened.

use std::collections::BTreeMap;

use super::compare::{difference, disorder};
use crate::ledger::{Entry, Ledger, WRITERS};

/// `event_ids` are those of the chronicle's entries.
pub fn check(ledger: &Ledger, event_ids: &[i64]) -> Vec<String> {
    let paged = &ledger.feed.paged;
    let streamed = &ledger.feed.streamed;
    let given = paged.iter().map(|entry| &entry.event_id);
    let of_rows = paged.iter().filter(|entry| entry.entity_type == "rows");
    let objections = [
        difference("the feed", event_ids, given),
        misplaced(paged),
        (0..WRITERS).find_map(|writer| out_of_commit_order(paged, writer)),
        difference("the stream", positions(of_rows), positions(streamed)),
        disorder("the stream's positions", &positions(streamed)),
        wrong_history(ledger),
    ];
    objections.into_iter().flatten().collect()
}

fn positions<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<i64> {
    entries.into_iter().map(|entry| entry.position).collect()
}

/// Positions go 1, 2, 3.
fn misplaced(entries: &[Entry]) -> Option<String> {
    let mut pairs = positions(entries).into_iter().zip(1..);
    let (given, due) = pairs.find(|(given, due)| given != due)?;
    Some(format!("the feed gave position {given} in place of {due}"))
}

/// A writer commits each event before it writes the next.
fn out_of_commit_order(entries: &[Entry], writer: i64) -> Option<String> {
    let events = entries.iter().filter(|entry| entry.entity_type == "book");
    let numbers = events.filter_map(|entry| entry.number);
    let own = Vec::from_iter(numbers.filter(|number| number % WRITERS == writer));
    disorder("one writer's events in the feed", &own)
}

/// The triggers captured each change of each row, whatever became of the table's columns.
fn wrong_history(ledger: &Ledger) -> Option<String> {
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    for entry in &ledger.feed.streamed {
        let history = histories.entry(entry.entity_id.clone()).or_default();
        history.push(entry.number);
    }
    let place = "the rows' histories";
    difference(place, steps(&ledger.row_histories), steps(&histories))
}

/// Each change as its row, its place in that row's history, and its number.
fn steps(histories: &BTreeMap<String, Vec<Option<i64>>>) -> Vec<(&str, usize, Option<i64>)> {
    let mut steps = Vec::new();
    for (id, history) in histories {
        let numbered = history.iter().enumerate();
        steps.extend(numbered.map(|(place, number)| (id.as_str(), place, *number)));
    }
    steps
}
