//! One endpoint's deliveries in memory: how many to load, and which may be sent now.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde::Serialize;
use webhook_core::{Entry, Reuse};

use crate::endpoint::{Endpoint, Receiver};
use crate::health::Health;

const MOST_DELIVERIES: usize = 4000;
pub const BATCH_BYTES: usize = 1 << 20;

/// What a delivery takes in memory besides its payload.
const OVERHEAD_BYTES: usize = 500;

/// Requests under a rate may be this early, to make up for a timer that was late.
const PACE_SLACK: Duration = Duration::from_millis(20);

/// While there is a clone of it, its entity is in memory.
pub type Hold = Arc<()>;

/// A row of `holdfast.load_webhooks`.
#[derive(sqlx::FromRow)]
pub struct Delivery {
    pub endpoint: String,
    pub id: i64,
    order_key: i64,
    pub attempts: i32,
    pub suspected_at: Option<DateTime<Utc>>,
    pub error_reason: Option<String>,
    #[sqlx(flatten)]
    pub entry: Entry,
    #[sqlx(skip)]
    pub hold: Hold,
}

/// One entity's next delivery, and those that follow it.
pub struct Run {
    pub head: Delivery,
    pub rest: VecDeque<Delivery>,
}

/// What a lane asks of `holdfast.load_webhooks`.
#[derive(Serialize)]
pub struct Ask {
    pub name: String,
    version: i64,
    pub most: usize,
    /// In bytes. The last delivery may go over it.
    room: usize,
    trial: Option<&'static str>,
}

pub struct Lane {
    pub endpoint: Arc<Endpoint>,
    pub health: Health,
    /// Whether it had work at the last survey, is not paused, and is this worker's to serve.
    pub is_active: bool,
    /// Whether the database may have a delivery that can be loaded.
    pub has_more: bool,
    pub in_flight: usize,
    /// The entry that a probe is for waits for its answer.
    pub is_probing: bool,
    pub last_request: Option<Instant>,
    /// The newest slots of its rings of attempts: that of failures, then that of successes.
    pub ring_slots: [i32; 2],
    ready: VecDeque<Run>,
    /// The entities in memory, with their bytes.
    busy: HashMap<i64, (Weak<()>, usize)>,
    /// How many entities to have ready. It grows only while the endpoint is faster than loading.
    window: usize,
    next_request: Instant,
    retries: BinaryHeap<Reverse<Instant>>,
}

impl Delivery {
    /// Its id, unless an earlier charge shows it to be bad.
    pub fn as_suspect(&self) -> Option<i64> {
        (self.attempts == 0).then_some(self.id)
    }

    pub fn bytes(&self) -> usize {
        let payload = self.entry.payload.as_ref();
        payload.map_or(0, |json| json.get().len()) + OVERHEAD_BYTES
    }
}

impl Lane {
    pub fn new(endpoint: Arc<Endpoint>, health: Health) -> Self {
        Self {
            endpoint,
            health,
            is_active: true,
            has_more: true,
            in_flight: 0,
            is_probing: false,
            last_request: None,
            ring_slots: [0; 2],
            ready: VecDeque::new(),
            busy: HashMap::new(),
            window: 0,
            next_request: Instant::now(),
            retries: BinaryHeap::new(),
        }
    }

    /// Whether nothing of it is in memory.
    pub fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.busy.values().all(|(hold, _)| hold.strong_count() == 0)
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Whether it is time to load more.
    pub fn is_low(&self) -> bool {
        self.ready.len() <= self.window / 2
    }

    /// Forgets what has not been sent. The database still has it.
    pub fn unload(&mut self) {
        self.ready = VecDeque::new();
        self.has_more = true;
    }

    pub fn retry_in(&mut self, delay: Duration) {
        self.retries.push(Reverse(Instant::now() + delay));
    }

    /// Forgets the entities that have left memory, and closes connections that are not used.
    pub fn tidy(&mut self, now: Instant) {
        if let Receiver::Url(destination) = &self.endpoint.receiver {
            destination.close_old_connections(now);
        }
        self.busy.retain(|_, (hold, _)| hold.strong_count() > 0);
        if self.busy.is_empty() {
            self.busy.shrink_to_fit();
            self.ready.shrink_to_fit();
        }
    }

    pub fn bytes(&self) -> usize {
        self.busy.values().map(|(_, bytes)| bytes).sum()
    }

    pub fn busy_keys(&self) -> impl Iterator<Item = i64> {
        self.busy.keys().copied()
    }

    /// What to load now, if anything, for a lane that may hold `share` bytes.
    pub fn ask(&mut self, now: Instant, share: usize) -> Option<Ask> {
        while self.retries.peek().is_some_and(|due| due.0 <= now) {
            self.retries.pop();
            self.has_more = true;
        }
        if !self.is_active || !self.has_more || !self.health.rest().is_zero() {
            return None;
        }
        let room = share.checked_sub(self.bytes()).filter(|room| *room > 0)?;
        let (most, trial) = if self.health.is_down() {
            // After a run of bad entries, the good ones are at the far end.
            let from_far_end = self.health.has_many_suspects();
            let end = if from_far_end { "newest" } else { "oldest" };
            (self.is_idle().then_some(1)?, Some(end))
        } else {
            self.window = self.window.max(self.smallest_window());
            (self.is_low().then(|| self.window - self.ready.len())?, None)
        };
        Some(Ask {
            name: self.endpoint.options.name.clone(),
            version: self.endpoint.options.version,
            most,
            room,
            trial,
        })
    }

    fn smallest_window(&self) -> usize {
        let options = &self.endpoint.options;
        let per_second = options.rate.map_or(usize::MAX, |rate| rate.ceil() as usize);
        let requests = (options.concurrency * 4).max(32).min(per_second);
        (requests * self.endpoint.entries_per_request()).min(MOST_DELIVERIES)
    }

    /// Takes the answer to an [`Ask`]. `is_full` is whether it got as many as it asked for.
    pub fn fill(&mut self, mut deliveries: Vec<Delivery>, is_full: bool) {
        self.has_more |= is_full;
        if !is_full {
            self.window = self.window.min(self.ready.len() + deliveries.len());
        } else if self.ready.is_empty() && !self.health.is_down() {
            self.window = (self.window * 2).min(MOST_DELIVERIES);
        }
        deliveries.sort_by_key(|it| (it.entry.position, it.id));
        let mut places: HashMap<i64, usize> = HashMap::with_capacity(deliveries.len());
        for mut delivery in deliveries {
            let key = delivery.order_key;
            let entry = self.busy.entry(key);
            let (_, bytes) = entry.or_insert_with(|| (Arc::downgrade(&delivery.hold), 0));
            *bytes += delivery.bytes();
            if let Some(&place) = places.get(&key) {
                let run = &mut self.ready[place];
                delivery.hold = run.head.hold.clone();
                run.rest.push_back(delivery);
            } else {
                places.insert(key, self.ready.len());
                self.ready.push_back(Run {
                    head: delivery,
                    rest: VecDeque::new(),
                });
            }
        }
    }

    /// Lets an entity go on, after its head was accepted.
    pub fn advance(&mut self, mut rest: VecDeque<Delivery>) {
        if let Some(head) = rest.pop_front() {
            self.ready.push_back(Run { head, rest });
        }
    }

    /// Takes back the runs that did not fit their request.
    pub fn put_back(&mut self, runs: Vec<Run>) {
        for run in runs.into_iter().rev() {
            self.ready.push_front(run);
        }
    }

    /// The delivery that is next, if the endpoint may get a request now.
    pub fn peek(&self, now: Instant) -> Option<&Delivery> {
        let run = self.ready.front()?;
        let concurrency = if self.health.is_down() {
            1
        } else {
            self.endpoint.options.concurrency
        };
        let is_due = self.next_request <= now && self.health.rest().is_zero();
        (self.is_active && is_due && self.in_flight < concurrency).then_some(&run.head)
    }

    /// Counts a request against the endpoint's limits. A connection is kept only for an endpoint
    /// that is likely to use it, or thousands of quiet ones would each hold a socket and buffers.
    pub fn begin_request(&mut self, now: Instant) -> Reuse {
        self.in_flight += 1;
        if let Some(rate) = self.endpoint.options.rate {
            let earliest = now.checked_sub(PACE_SLACK).unwrap_or(now);
            self.next_request =
                self.next_request.max(earliest) + Duration::from_secs_f64(rate.recip());
        }
        match self.last_request.replace(now) {
            Some(last) if now - last < Reuse::IDLE => Reuse::Keep,
            _ => Reuse::Close,
        }
    }

    /// The runs whose heads make the next request. A suspect goes alone, to answer for itself.
    pub fn take(&mut self) -> Vec<Run> {
        let most = self.endpoint.entries_per_request();
        let mut runs: Vec<Run> = Vec::with_capacity(most.min(self.ready.len()));
        let mut bytes = 0;
        while runs.len() < most
            && let Some(next) = self.ready.front()
        {
            bytes += next.head.bytes();
            let is_suspect = |run: &Run| run.head.suspected_at.is_some();
            let cannot_join =
                |first: &Run| is_suspect(first) || is_suspect(next) || bytes > BATCH_BYTES;
            if runs.first().is_some_and(cannot_join) {
                break;
            }
            runs.extend(self.ready.pop_front());
        }
        runs
    }
}
