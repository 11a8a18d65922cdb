//! Postgres for Holdfast: transactions with deadlines, migrations and heartbeats.
