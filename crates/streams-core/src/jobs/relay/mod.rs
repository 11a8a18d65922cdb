//! Carries frames for submitters into their inboxes and channels, and failed jobs into a DLQ.
//!
//! Any number of instances may do this at once. Each goes oldest first, and what is carried twice
//! is a repeat.

mod frame;
#[cfg(test)]
mod on_redis;

use std::collections::BTreeSet;
use std::time::Duration;

use runtime::Pulse;
use serde::{Deserialize, Serialize};

use super::shard::Shard;
use crate::entry::{Entry, EntryId};
use crate::script::script;
use crate::{Envelope, Error, InstanceId, Refusal, meters};
use frame::Frame;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// The task that keeps the error of a destination that was parked for more than lack of room.
pub(super) const PARKING: &str = "parked outcomes";

#[derive(Serialize)]
struct Fetch;

#[derive(Deserialize)]
struct Fetched {
    batches: Vec<Batch>,
    has_more: bool,
    /// Progress frames for which even the parking space had no room.
    dropped: usize,
}

/// Events from one stream.
#[derive(Deserialize)]
struct Batch {
    /// The destination whose own stream that is, unless it is the shared one.
    parked_for: Option<String>,
    entries: Vec<Entry>,
}

script!(Fetch => Fetched, JOB, Writes, JOB_EVENTS, "fetch.lua");

#[derive(Default, Serialize)]
struct Settle {
    #[serde(skip_serializing_if = "Option::is_none")]
    parked_for: Option<String>,
    relayed: Vec<EntryId>,
    /// Destinations: `session:ID`, `channel:NAME` or `dlq:INSTANCE`.
    refused: BTreeSet<String>,
    /// Why one of them refused, if not for lack of room.
    #[serde(skip)]
    error: Option<Error>,
}

impl Settle {
    fn refuse(&mut self, destination: String, error: Option<Error>) {
        self.refused.insert(destination);
        self.error = self.error.take().or(error);
    }
}

script!(Settle => (), JOB, Writes, JOB_EVENTS, "settle.lua");

#[derive(Serialize)]
struct DeadLetter<'a> {
    stream: String,
    event: String,
    job_id: &'a str,
    payload: &'a str,
    deliveries: &'a str,
    reason: &'a str,
    error: &'a str,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum DeadLettered {
    Added,
    Repeat,
    Full,
}

script!(DeadLetter<'_> => DeadLettered, DLQ_MOVE, Writes, INBOX, "dead_letter.lua");

impl Shard {
    pub(super) async fn relay(self, pulse: Pulse) {
        let task = self.task("relay");
        let woken = &self.state().wake_relay;
        while pulse.idle(woken.notified()).await.is_some() {
            match self.jobs.observe(&task, self.relay_page().await) {
                Some(true) => self.wake_relay(),
                Some(false) => {}
                None => {
                    pulse.sleep(PAUSE_AFTER_ERROR).await;
                    self.wake_relay();
                }
            }
        }
    }

    /// Returns whether more may be waiting.
    async fn relay_page(&self) -> Result<bool, Error> {
        let fetched = self.runner().run(&Fetch).await?;
        meters::add(meters::PROGRESS_DROPPED, fetched.dropped);
        let has_more = fetched.has_more || !fetched.batches.is_empty();
        for batch in fetched.batches {
            let mut settle = Settle {
                parked_for: batch.parked_for,
                ..Settle::default()
            };
            self.relay_frames(&batch.entries, &mut settle).await;
            self.relay_dead_letters(&batch.entries, &mut settle).await;
            self.runner().run(&settle).await?;
            if let Some(error) = settle.error {
                self.jobs.observe::<()>(&self.task(PARKING), Err(error));
            }
        }
        Ok(has_more)
    }

    /// An event has been relayed once all of its frames have.
    async fn relay_frames(&self, events: &[Entry], settle: &mut Settle) {
        let frames: Vec<_> = events.iter().flat_map(Frame::all_in).collect();
        let mut relayed: BTreeSet<_> = frames.iter().map(|frame| frame.event).collect();
        let mut refuse = |frame: &Frame<'_>, error| {
            relayed.remove(&frame.event);
            settle.refuse(frame.destination(), error);
        };
        let mut parsed = Vec::new();
        for frame in &frames {
            match Envelope::parse(frame.envelope.as_bytes(), usize::MAX) {
                Ok(envelope) => parsed.push((frame, envelope)),
                Err(_) => refuse(frame, Some(Error::unexpected())),
            }
        }
        let items: Vec<_> = parsed
            .iter()
            .map(|(frame, envelope)| frame.as_item(envelope))
            .collect();
        let streams = self.streams();
        let outcomes = streams.store(&items, &streams.instance).await;
        for ((frame, _), outcome) in parsed.iter().zip(outcomes) {
            match outcome {
                Ok(_) => {}
                Err(Refusal::Full { .. }) => refuse(frame, None),
                Err(Refusal::Unavailable(error)) => refuse(frame, Some(error)),
            }
        }
        settle.relayed.extend(relayed);
    }

    async fn relay_dead_letters(&self, events: &[Entry], settle: &mut Settle) {
        let is_letter =
            |event: &&Entry| event.text("frame").or(event.text("results_for")).is_none();
        for event in events.iter().filter(is_letter) {
            let destination = format!("dlq:{}", event.text("dlq").unwrap_or_default());
            if settle.refused.contains(&destination) {
                continue;
            }
            match self.dead_letter(event).await {
                Ok(DeadLettered::Added | DeadLettered::Repeat) => settle.relayed.push(event.id),
                Ok(DeadLettered::Full) => settle.refuse(destination, None),
                Err(error) => settle.refuse(destination, Some(error)),
            }
        }
    }

    async fn dead_letter(&self, event: &Entry) -> Result<DeadLettered, Error> {
        let field = |name| event.text(name).unwrap_or_default();
        let instance: InstanceId = field("dlq").parse().map_err(|_| Error::unexpected())?;
        // A parked event is still known by the id that it had in the shared stream.
        let first_id = event.text("event").map(str::to_owned);
        let letter = DeadLetter {
            stream: self.key("events"),
            event: first_id.unwrap_or_else(|| event.id.to_string()),
            job_id: field("id"),
            payload: field("payload"),
            deliveries: field("deliveries"),
            reason: field("reason"),
            error: field("error"),
        };
        let streams = self.streams();
        let outcome = streams.in_inbox(&instance).run(&letter).await?;
        meters::add(meters::DLQ_MOVED, (outcome == DeadLettered::Added).into());
        if instance != streams.instance {
            streams.register(&instance).await?;
        }
        Ok(outcome)
    }
}
