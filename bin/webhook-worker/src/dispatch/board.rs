//! Every lane of this worker, and the limits that they share. Nothing here does I/O.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use webhook_core::{Vault, VaultError};

use super::Job;
use crate::endpoint::Stored;
use crate::health::{Evidence, Health};
use crate::lane::{Ask, Delivery, Lane};
use crate::outcome::{Fate, Outcome, RetryPolicy};
use crate::storage::{HealthChange, Work};

const MEMORY_BYTES: usize = 24 << 20;
const LANE_BYTES: usize = 4 << 20;
const MOST_ASKED: usize = 5000;

/// A lane with no work is kept this long, to save reading and decrypting its endpoint again.
const LINGER: Duration = Duration::from_secs(60);

pub struct Board {
    pub(super) lanes: HashMap<String, Lane>,
    pub(super) policy: RetryPolicy,
    pub(super) outcomes: Vec<Outcome>,
    pub(super) health_changes: HashMap<String, HealthChange>,
    /// Requests in flight beyond each endpoint's first.
    pub(super) extra_requests: usize,
    /// The endpoints with a request in flight.
    pub(super) sending_lanes: usize,
    /// Whether a lane has run low since this was cleared.
    pub(super) has_run_low: bool,
    max_requests: usize,
    /// After this, another worker may have the endpoints.
    pub lease_ends: Instant,
}

/// The arguments of a load.
pub struct Plan {
    pub asks: Vec<Ask>,
    pub busy: Vec<i64>,
    pub budget: usize,
}

impl Board {
    pub(super) fn new(policy: RetryPolicy, max_requests: usize) -> Self {
        Self {
            lanes: HashMap::new(),
            policy,
            outcomes: Vec::new(),
            health_changes: HashMap::new(),
            extra_requests: 0,
            sending_lanes: 0,
            has_run_low: false,
            max_requests,
            lease_ends: Instant::now(),
        }
    }

    /// Stops every lane that is not in `work`, which is all that there is.
    pub fn keep_only(&mut self, work: &[Work]) {
        let names: HashSet<&str> = work.iter().map(|it| it.name.as_str()).collect();
        self.lanes.retain(|name, lane| {
            if names.contains(name.as_str()) {
                return true;
            }
            lane.is_active = false;
            lane.unload();
            let is_recent = lane.last_request.is_some_and(|at| at.elapsed() < LINGER);
            // Another worker may serve it next, so what it knows of an outage would go stale.
            !lane.is_idle() || (is_recent && !lane.health.is_down())
        });
    }

    /// Wakes the lanes in `work`. Returns the endpoints that are new to this worker, or changed.
    pub fn wake(&mut self, work: Vec<Work>) -> Vec<String> {
        let mut unknown = Vec::new();
        for Work { name, version } in work {
            match self.lanes.get_mut(&name) {
                Some(lane) if lane.endpoint.options.version == version => {
                    lane.is_active = true;
                    lane.has_more = true;
                }
                _ => unknown.push(name),
            }
        }
        unknown
    }

    /// Adds a lane, or gives one its endpoint's new version.
    pub fn install(&mut self, mut stored: Stored, vault: &Result<Vault, VaultError>) {
        let suspects = std::mem::take(&mut stored.suspects);
        let mut health = Health::new(self.policy.backoff, suspects);
        if let Some(cause) = stored.cause.take() {
            health.inherit(cause, Duration::from_secs_f64(stored.rest_seconds));
        }
        let ring_slots = [stored.failure_slot, stored.success_slot];
        let endpoint = Arc::new(stored.open(vault));
        let name = endpoint.options.name.clone();
        if let Some(lane) = self.lanes.get_mut(&name) {
            lane.endpoint = endpoint;
            lane.health = health;
            lane.is_active = true;
            lane.unload();
        } else {
            let mut lane = Lane::new(endpoint, health);
            lane.ring_slots = ring_slots;
            self.lanes.insert(name, lane);
        }
    }

    /// What the lanes want loaded.
    pub fn plan(&mut self, now: Instant) -> Plan {
        let mut plan = Plan {
            asks: Vec::new(),
            busy: Vec::new(),
            budget: MEMORY_BYTES,
        };
        let mut holders = 0;
        for lane in self.lanes.values_mut() {
            lane.tidy(now);
            let bytes = lane.bytes();
            plan.budget = plan.budget.saturating_sub(bytes);
            holders += usize::from(bytes > 0);
        }
        let share = fair_share(MEMORY_BYTES, holders).min(LANE_BYTES);
        let mut asked = 0;
        for lane in self.lanes.values_mut() {
            let Some(mut ask) = lane.ask(now, share) else {
                continue;
            };
            // Past the limit, each still gets a few, so that none waits behind the others.
            ask.most = ask.most.min(MOST_ASKED.saturating_sub(asked).max(4));
            asked += ask.most;
            lane.has_more = false;
            plan.busy.extend(lane.busy_keys());
            plan.asks.push(ask);
        }
        plan
    }

    /// Hands out what a plan got. `is_cut` is whether a limit on all lanes may have cut it short.
    pub fn fill(&mut self, asks: &[Ask], deliveries: Vec<Delivery>, is_cut: bool) {
        let mut by_endpoint: HashMap<String, Vec<Delivery>> = HashMap::new();
        for delivery in deliveries {
            if delivery.entry.payload.is_none() {
                self.outcomes.push(Outcome::new(delivery, Fate::Void));
            } else {
                let of_endpoint = by_endpoint.entry(delivery.endpoint.clone()).or_default();
                of_endpoint.push(delivery);
            }
        }
        for ask in asks {
            let deliveries = by_endpoint.remove(&ask.name).unwrap_or_default();
            if let Some(lane) = self.lanes.get_mut(&ask.name) {
                let is_full = deliveries.len() == ask.most;
                lane.has_more |= is_cut;
                lane.fill(deliveries, is_full);
            }
        }
    }

    /// Notes that outcomes are in the database, which frees their entities.
    pub fn settled(&mut self, outcomes: Vec<Outcome>) {
        for outcome in outcomes {
            let Some(lane) = self.lanes.get_mut(&outcome.endpoint) else {
                continue;
            };
            lane.has_more = true;
            if let (Fate::Retry, Some(failure)) = (outcome.fate, &outcome.failure) {
                lane.retry_in(Duration::from_secs_f64(failure.delay));
            }
        }
    }

    /// The shards with a request in flight or an outcome to store. A trial of an endpoint that is
    /// down does not count, since it may hang for the whole of its timeout.
    pub fn busy_shards(&self) -> HashSet<i32> {
        let lanes = self.lanes.values();
        lanes
            .filter(|lane| !lane.is_idle() && !lane.health.is_down())
            .map(|lane| lane.endpoint.options.shard)
            .collect()
    }

    pub fn in_flight(&self) -> usize {
        self.lanes.values().map(|lane| lane.in_flight).sum()
    }

    pub(super) fn all_jobs(&mut self, now: Instant) -> Vec<Job> {
        let lanes = self.lanes.iter().filter(|(_, lane)| lane.has_ready());
        let names: Vec<String> = lanes.map(|(name, _)| name.clone()).collect();
        let jobs = names.iter().flat_map(|name| self.jobs_of(name, now));
        jobs.collect()
    }

    pub(super) fn jobs_of(&mut self, name: &str, now: Instant) -> Vec<Job> {
        std::iter::from_fn(|| self.next_job(name, now)).collect()
    }

    fn next_job(&mut self, name: &str, now: Instant) -> Option<Job> {
        let lane = self.lanes.get_mut(name).filter(|_| now < self.lease_ends)?;
        let next = lane.peek(now)?;
        let evidence = lane
            .health
            .evidence_since(next.as_suspect(), next.suspected_at);
        let is_in_doubt = next.suspected_at.is_some() && evidence == Evidence::None;
        if lane.in_flight > 0 {
            // Endpoints that hang can take only half of the room.
            let room = self.max_requests / if lane.health.is_brisk() { 1 } else { 2 };
            let has_its_share = lane.in_flight > fair_share(self.max_requests, self.sending_lanes);
            if lane.is_probing || has_its_share || self.extra_requests >= room {
                return None;
            }
            self.extra_requests += 1;
        } else {
            self.sending_lanes += 1;
        }
        lane.is_probing = is_in_doubt && lane.health.take_probe();
        let was_low = lane.is_low();
        let runs = if lane.is_probing {
            Vec::new()
        } else {
            lane.take()
        };
        self.has_run_low |= (lane.is_low() && !was_low) || !lane.has_ready();
        Some(Job {
            endpoint: lane.endpoint.clone(),
            reuse: lane.begin_request(now),
            runs,
            evidence,
        })
    }
}

/// What each of `holders` may have of `total`, so that as much is left for one more.
fn fair_share(total: usize, holders: usize) -> usize {
    (total / (holders + 1)).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_leaves_room_for_a_newcomer_and_is_never_nothing() {
        for (holders, expected) in [(0, 1024), (1, 512), (70, 14), (5000, 1)] {
            assert_eq!(fair_share(1024, holders), expected);
        }
    }
}
