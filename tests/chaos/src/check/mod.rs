//! The promises, as comparisons of the ledger with the evidence.

mod channels;
mod compare;
mod feed;
mod footprints;
mod jobs;
mod tampering;

use compare::{difference, disorder, first_arrivals};
pub use footprints::footprints;
pub use tampering::undetected_tampering;

use crate::evidence::Evidence;
use crate::ledger::Ledger;

/// What is wrong. Empty if nothing is.
pub fn check(ledger: &Ledger, evidence: &Evidence) -> Vec<String> {
    [
        search(ledger, evidence),
        chronicle(ledger, evidence),
        messages(ledger),
        jobs::check(ledger),
        channels::check(ledger),
        chain(evidence),
        queues(ledger, evidence),
    ]
    .concat()
}

fn search(ledger: &Ledger, it: &Evidence) -> Vec<String> {
    let books = Vec::from_iter(ledger.books.clone());
    let rows = ledger.rows();
    let objections = [
        difference("Postgres's books", &books, &it.stored_books),
        difference("the index of books", &books, &it.indexed_books),
        difference("Postgres's rows", &rows, &it.stored_rows),
        difference("the index of rows", &it.stored_columns, &it.indexed_columns),
        difference("the vectors", &rows, &it.embedded_rows),
    ];
    objections.into_iter().flatten().collect()
}

fn chronicle(ledger: &Ledger, it: &Evidence) -> Vec<String> {
    let mut objections = feed::check(ledger, &it.event_ids);
    objections.extend(difference("the chronicle", &ledger.events, &it.entries));
    objections
}

fn messages(ledger: &Ledger) -> Vec<String> {
    let mut objections = Vec::new();
    for (session, messages) in &ledger.messages {
        let place = format!("the messages of {session}");
        let first = first_arrivals(&messages.arrivals);
        objections.extend(disorder(&place, &first));
        objections.extend(difference(&place, 0..messages.accepted, first));
    }
    objections
}

fn chain(Evidence { mined, indexed, .. }: &Evidence) -> Vec<String> {
    let objections = [
        difference("the transfers", &mined.transfers, &indexed.transfers),
        difference("the factory's pairs", &mined.pairs, &indexed.pairs),
        difference("the pairs' logs", &mined.syncs, &indexed.syncs),
    ];
    objections.into_iter().flatten().collect()
}

fn queues(ledger: &Ledger, it: &Evidence) -> Vec<String> {
    let letters = difference("the dead letters", &ledger.poison, &it.dead_letters);
    let unfinished = it.unfinished.iter().filter(|(_, count)| *count != 0);
    let waiting = unfinished.map(|(what, count)| format!("{count} {what} still wait"));
    letters.into_iter().chain(waiting).collect()
}
