//! The loop that keeps a queue's delivery slots full, and drains them on shutdown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::FutureExt;
use runtime::{Daemon, Pulse, lock};
use store::Bell;
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use super::queue_state::QueueState;
use super::slots::{Slot, SlotKind, Slots};
use super::{Shared, delivery};
use crate::Projection;
use crate::queue::{ClaimRequest, ClaimResult, Claimed, Cursor, Lane, Types};

/// The pause after an empty claim doubles between these.
const BUSY_POLL: Duration = Duration::from_millis(1);
const IDLE_POLL: Duration = Duration::from_millis(100);

/// After a batch that is not full, events gather until a delivery ends, or at most this long. Most
/// of a small batch's cost is the same for one event or twenty.
const GATHERING: Duration = Duration::from_millis(10);

/// From this pause on, the queue is quiet enough for a producer to wake the worker.
const QUIET_POLL: Duration = Duration::from_millis(4);

/// The pause after an empty claim of retries, or for a side slot.
const SLOW_POLL: Duration = Duration::from_millis(250);

pub(super) fn start<P: Projection>(daemon: &Daemon, shared: &Arc<Shared<P>>) {
    let claimer = Claimer {
        shared: shared.clone(),
        owner: daemon.instance().to_owned(),
        state: QueueState::new(shared.queue_state.clone()),
        bell: Bell::start(daemon, &shared.db, shared.queue.name()),
        poll: BUSY_POLL,
        was_batch_small: false,
        next_asking: Instant::now(),
        deliveries: JoinSet::new(),
        slots: Slots::new(),
        hand_back: CancellationToken::new(),
        cursor: Cursor::default(),
        side_cursor: Cursor::default(),
        first_lane: Lane::Retry,
        next_retry_poll: Instant::now(),
        next_side_poll: Instant::now(),
    };
    let grace = daemon.shutdown_grace();
    let max_silence = shared.db.worst_case() * 2;
    daemon.spawn(shared.label("claim"), max_silence, |pulse| {
        claimer.run(pulse, grace)
    });
}

struct Claimer<P> {
    shared: Arc<Shared<P>>,
    owner: String,
    state: QueueState,
    bell: Arc<Bell>,
    poll: Duration,
    /// Whether the last claim took a batch with room for more.
    was_batch_small: bool,
    /// Events that cannot be claimed ring too, so after a ring in vain it does not ask at once.
    next_asking: Instant,
    deliveries: JoinSet<Lane>,
    slots: Slots<Id>,
    hand_back: CancellationToken,
    cursor: Cursor,
    side_cursor: Cursor,
    /// The two lanes take turns.
    first_lane: Lane,
    next_retry_poll: Instant,
    next_side_poll: Instant,
}

impl<P: Projection> Claimer<P> {
    async fn run(mut self, pulse: Pulse, grace: Duration) -> anyhow::Result<()> {
        while self.shared.db.ready(&pulse).await {
            while let Some(ended) = self.deliveries.try_join_next_with_id() {
                self.ended(ended)?;
            }
            let pause = match self.step().await {
                Ok(true) => {
                    self.poll = BUSY_POLL;
                    self.next_asking = Instant::now();
                    if !std::mem::take(&mut self.was_batch_small) {
                        continue;
                    }
                    GATHERING
                }
                Ok(false) => {
                    self.poll = (self.poll * 2).min(IDLE_POLL);
                    self.poll
                }
                Err(error) => {
                    // So that it does not ask to be woken from its backoff.
                    self.poll = BUSY_POLL;
                    self.state.claim_failed(&error)
                }
            };
            let next_end = async {
                tokio::select! {
                    Some(ended) = self.deliveries.join_next_with_id() => Some(ended),
                    has_rung = self.bell.wait(pause) => {
                        if has_rung {
                            self.next_asking = Instant::now() + IDLE_POLL;
                        }
                        None
                    }
                }
            };
            if let Some(Some(ended)) = pulse.idle(next_end).await {
                self.ended(ended)?;
            }
        }
        self.drain(grace).await
    }

    /// Fills at most one slot. Returns whether it found work.
    async fn step(&mut self) -> sqlx::Result<bool> {
        self.shared.register().await?;
        if let Some(first_fresh_id) = lock(&self.shared.swept).take() {
            self.cursor.fresh_id = first_fresh_id;
            self.side_cursor.fresh_id = first_fresh_id;
        }
        // During an outage of the whole sink, one batch at a time is tried.
        let next_trial = self.shared.health().next_trial();
        let concurrency = match next_trial {
            None => self.shared.settings.concurrency.into(),
            Some(Duration::ZERO) if self.slots.regular_in_use() == 0 => 1,
            Some(_) => return Ok(false),
        };
        if self.fill_side_slot(concurrency).await? {
            return Ok(true);
        }
        if self.slots.regular_in_use() >= concurrency {
            return Ok(false);
        }
        let found = self.fill_regular_slot().await?;
        self.state.claim_worked(|| self.shared.oldest_age());
        if !found && self.slots.regular_in_use() == 0 {
            self.shared.learn(|health| health.found_no_work());
        }
        Ok(found)
    }

    async fn fill_regular_slot(&mut self) -> sqlx::Result<bool> {
        Ok(match std::mem::replace(&mut self.first_lane, Lane::Retry) {
            Lane::Retry => self.start_retry().await? || self.start_fresh().await?,
            Lane::Fresh => self.start_fresh().await? || self.start_retry().await?,
        })
    }

    async fn start_fresh(&mut self) -> sqlx::Result<bool> {
        let types = Types::Except(self.shared.health().blocked_types());
        self.start(Lane::Fresh, types, SlotKind::Regular).await
    }

    async fn start_retry(&mut self) -> sqlx::Result<bool> {
        let must_wait = Instant::now() < self.next_retry_poll
            || self.slots.holds_suspects()
            || self.shared.health().retries_rest();
        if must_wait {
            return Ok(false);
        }
        let types = Types::OneExcept(self.shared.health().blocked_types());
        let found = self.start(Lane::Retry, types, SlotKind::Regular).await?;
        if found {
            self.first_lane = Lane::Fresh;
        } else {
            self.next_retry_poll = Instant::now() + SLOW_POLL;
        }
        Ok(found)
    }

    /// Tries a blocked entity type whose rest is over, or lets a type past one that may be stuck.
    /// Either can hang, so neither takes a regular slot.
    async fn fill_side_slot(&mut self, concurrency: usize) -> sqlx::Result<bool> {
        let began = Instant::now();
        if began < self.next_side_poll || !self.slots.has_side_room() {
            return Ok(false);
        }
        let busy = self.slots.busy_types();
        let mut due = self.shared.health().types_to_try();
        due.retain(|entity_type| !busy.contains(entity_type));
        let is_stalled = P::PATH_PER_ENTITY_TYPE && self.slots.is_stalled(concurrency, began);
        if due.is_empty() && !is_stalled {
            return Ok(false);
        }

        for entity_type in due {
            if self.start_side(Types::Only(entity_type.clone())).await? {
                return Ok(true);
            }
            self.shared.learn(|it| it.found_no_work_of(&entity_type));
        }
        let except = [busy, self.shared.health().blocked_types()].concat();
        if is_stalled && self.start_side(Types::OneExcept(except)).await? {
            return Ok(true);
        }
        // These claims step over the other types' backlog, so they get a tenth of the time.
        self.next_side_poll = Instant::now() + SLOW_POLL.max(began.elapsed() * 10);
        Ok(false)
    }

    async fn start_side(&mut self, types: Types) -> sqlx::Result<bool> {
        for lane in [Lane::Retry, Lane::Fresh] {
            if self.start(lane, types.clone(), SlotKind::Side).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Claims a batch and starts its delivery. Returns whether there was work.
    async fn start(&mut self, lane: Lane, types: Types, kind: SlotKind) -> sqlx::Result<bool> {
        let shared = &self.shared;
        let request = ClaimRequest {
            owner: &self.owner,
            settings: &shared.settings,
            lane,
            types,
            takes_runs: P::TAKES_RUNS,
            asks_to_be_woken: self.poll >= QUIET_POLL
                && self.next_asking <= Instant::now()
                && self.bell.is_listening(),
        };
        let cursor = match kind {
            SlotKind::Side => &mut self.side_cursor,
            _ => &mut self.cursor,
        };
        match shared.queue.claim(&shared.db, request, cursor).await? {
            ClaimResult::Nothing => return Ok(false),
            ClaimResult::Resized(dead_letters) => shared.meters.failed(&dead_letters),
            ClaimResult::Batch(batch) => self.spawn(batch, lane, kind),
        }
        Ok(true)
    }

    fn spawn(&mut self, batch: Claimed, lane: Lane, mut kind: SlotKind) {
        let events = &batch.events;
        self.was_batch_small = events.len() < self.shared.settings.batch_size as usize;
        if kind == SlotKind::Regular && lane == Lane::Fresh {
            let last_id = events.last().map_or(0, |event| event.id);
            self.cursor.fresh_id = self.cursor.fresh_id.max(last_id);
        }
        if kind == SlotKind::Regular && events.iter().any(|event| event.suspect) {
            kind = SlotKind::Suspects;
        }
        let first_type = events.first().map(|event| &event.entity_type);
        let entity_type = first_type
            .filter(|first| events.iter().all(|event| event.entity_type == **first))
            .cloned();
        let delivery = delivery::run(self.shared.clone(), batch, lane, self.hand_back.clone());
        self.slots.take(Slot {
            task: self.deliveries.spawn(delivery.map(move |()| lane)).id(),
            kind,
            began: Instant::now(),
            entity_type,
        });
    }

    fn ended(&mut self, ended: Result<(Id, Lane), JoinError>) -> anyhow::Result<()> {
        let (task, lane) = ended.context("a delivery panicked outside `Projection::deliver`")?;
        self.slots.free(&task);
        // The rest of a run that was put back is due as soon as its start has gone.
        if P::TAKES_RUNS && lane == Lane::Retry {
            self.next_retry_poll = Instant::now();
        }
        Ok(())
    }

    /// Lets deliveries finish for most of `grace`, and uses the rest to hand back the others.
    async fn drain(mut self, grace: Duration) -> anyhow::Result<()> {
        let patience = tokio::time::Instant::now() + grace.mul_f64(0.75);
        while let Ok(Some(ended)) = timeout_at(patience, self.deliveries.join_next_with_id()).await
        {
            self.ended(ended)?;
        }
        self.hand_back.cancel();
        while let Some(ended) = self.deliveries.join_next_with_id().await {
            self.ended(ended)?;
        }
        Ok(())
    }
}
