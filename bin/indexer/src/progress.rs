//! Where indexing stands. It lives outside the pipeline, so a restart of that hides no idle time.

use std::time::{Duration, Instant};

use runtime::Rate;

use crate::chain::{BlockNumber, Span};

#[derive(Default)]
pub struct Progress {
    /// The stored cursor, as last read or written.
    pub cursor: Option<BlockNumber>,
    /// The block that the sequencer waits for. `None` until the pipeline has read the cursor.
    pub expected: Option<BlockNumber>,
    /// The highest block of a commit that was sent, and so may have landed.
    pub attempted: BlockNumber,
    pub buffered: usize,
    pub gaps: Vec<Span>,
    pub live: IdleClock,
    pub backfill: IdleClock,
    pub rate: Rate,
    /// Why the node's chain cannot be followed, until an operator acts.
    pub halted: Option<String>,
    pub metadata_pending: i64,
    pub metadata_error: Option<String>,
}

impl Progress {
    /// Makes the sequencer expect the block after `cursor`.
    pub fn resume_after(&mut self, cursor: BlockNumber) {
        (self.cursor, self.expected, self.attempted) = (Some(cursor), Some(cursor + 1), cursor);
    }

    pub fn gap_blocks(&self) -> i64 {
        self.gaps.iter().map(|gap| gap.blocks()).sum()
    }
}

/// How long there has been work to do and none done.
#[derive(Default)]
pub struct IdleClock(Option<Instant>);

impl IdleClock {
    pub fn read(&mut self, has_work: bool) -> Duration {
        self.0 = has_work.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn reset(&mut self) {
        self.0 = None;
    }
}
