mod claims;
mod connections;
mod control;
mod crashes;
mod custom;
mod dlq;
mod enqueue;
mod extra;
mod lifecycle;
mod order;
mod paths;
mod slow;
mod waking;

pub use crashes::churn;
