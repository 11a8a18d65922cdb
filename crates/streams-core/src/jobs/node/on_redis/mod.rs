//! The rules for jobs, one script at a time.

mod failures;
mod fake;
mod first_release;
mod lots;
mod packed;
mod queues;
mod reports;
