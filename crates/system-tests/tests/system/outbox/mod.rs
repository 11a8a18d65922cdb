mod control;
mod crashes;
mod custom;
mod dlq;
mod enqueue;
mod extra;
mod slow;

pub use crashes::churn;
