//! Projects a Postgres outbox into Elasticsearch or OpenSearch.

fn main() {}
