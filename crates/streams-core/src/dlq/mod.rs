//! The scheduler's dead letters, across all instances, and what operators do to them.

mod change;
mod letter;
mod read;

pub use change::{Action, ChangeError, Progress, Replayed, change, progress};
pub use letter::{Letter, LetterId, Payload, Reason};
pub use read::{HistoryEntry, Selector, Traced, history, list, trace};
