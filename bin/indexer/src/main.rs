//! Follows an EVM chain into Postgres.

fn main() {}
