//! The Postgres outbox: enqueue, projections, leases, failure policy and dead letters.
