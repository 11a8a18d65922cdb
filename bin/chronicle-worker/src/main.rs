//! Projects a Postgres outbox into an audit timeline.

fn main() {}
