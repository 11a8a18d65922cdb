//! The Postgres outbox: enqueue, projections, leases, failure policy and dead letters.
//!
//! A producer writes a [`DocumentChange`] or a [`NewEvent`] in its own transaction. A consumer implements
//! [`Projection`] and hands it to a [`Worker`]; `examples/webhook.rs` is a whole one. [`Queue`] and [`dlq`] are what
//! the operator's tools use.

pub mod dlq;
mod enqueue;
mod failure;
mod projection;
mod queue;
mod settings;
mod worker;

pub use enqueue::{DocumentChange, NewEvent};
pub use failure::{Failure, Reason};
pub use projection::{Batch, Event, Projection, Report};
pub use queue::{Control, Operator, Queue, QueueError, Stats};
pub use settings::OutboxSettings;
pub use worker::{Worker, WorkerSettings};
