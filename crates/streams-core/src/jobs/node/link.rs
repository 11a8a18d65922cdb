//! A connected node's link to one shard.
//!
//! One script carries its heartbeat and a batch of its reports, and brings back how its jobs have
//! changed. Each heartbeat compares them in full, so a lost notice needs no path of its own.
//!
//! The link also decides when an attempt has timed out, because only it knows whether an outcome
//! has been received.

use std::sync::Arc;
use std::time::Duration;

use runtime::{Backoff, Outage};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, sleep_until};

use super::assignments::Assignments;
use super::backlog::Pending;
use super::intake::Intake;
use super::shares::{SharedSlots, Usage};
use super::sync::{self, Attempts, Changes, Synced};
use super::{Node, Order, OrderFrame, ReportFrame};
use crate::jobs::shard::Shard;

/// The pause before reports that had to wait are sent again.
const DEFERRAL: Duration = Duration::from_millis(50);
/// How long past its timeout an attempt may run while its node says more than can be read.
const PATIENCE_WHILE_BACKED_UP: Duration = Duration::from_secs(60);

pub(super) struct Link<'a> {
    node: &'a Node,
    shard: Shard,
    /// The node's capabilities that this shard has jobs of, in JSON.
    capabilities: String,
    /// None if the node has no other link.
    shared_slots: Option<&'a SharedSlots>,
    /// The name under which its error is kept, so that another link's success does not hide it.
    task: String,
    changed: Arc<Notify>,
    /// None until the node has been told what it is assigned.
    assignments: Option<Assignments>,
    next_heartbeat: Instant,
}

impl<'a> Link<'a> {
    pub fn new(node: &'a Node, shard: Shard, shared_slots: Option<&'a SharedSlots>) -> Self {
        let offered = node.offer.capabilities.iter();
        let capabilities: Vec<_> = offered.filter(|name| shard.id.may_have(name)).collect();
        let changed = shared_slots.map_or_else(Arc::default, |slots| slots.waker(shard.id));
        shard.add_node(&node.id, changed.clone());
        Self {
            node,
            capabilities: serde_json::json!(capabilities).to_string(),
            shared_slots,
            task: shard.task(&format!("node {} on {}", node.id, node.socket)),
            shard,
            changed,
            assignments: None,
            next_heartbeat: Instant::now(),
        }
    }

    /// Records `reports` in order, through any outage. Each answer of Redis gives `send` its
    /// orders, which may be none. Ends once `reports` is closed and all of them are recorded.
    pub async fn run(
        mut self,
        reports: mpsc::Receiver<ReportFrame>,
        mut send: impl FnMut(Vec<OrderFrame>),
    ) {
        let interval = self.shard.settings().heartbeat_interval();
        let mut intake = Intake::new(reports, self.node.offer.asks_drain);
        let mut outage = Outage::new(Backoff::RECONNECT);
        loop {
            intake.receive_waiting();
            let began = Instant::now();
            let was_closed = intake.is_closed();
            let (synced, mut batch) = self.sync(&mut intake).await;

            let pause = match synced {
                Some(synced) => {
                    outage.end();
                    let deferred = batch.split_off(synced.accepted.len().min(batch.len()));
                    let usage = synced.assignments.as_ref().map(Usage::of);
                    send(self.apply(synced, batch));
                    // Only now, so that a `cancel` comes before the job that takes its slot.
                    if let Some((slots, usage)) = self.shared_slots.zip(usage) {
                        slots.confirm(self.shard.id, usage);
                    }
                    let pause = (!deferred.is_empty()).then_some(DEFERRAL);
                    intake.backlog.put_back(deferred);
                    pause
                }
                None => {
                    intake.backlog.put_back(batch);
                    // The answer that was lost may have told of changes.
                    self.next_heartbeat = began;
                    Some(outage.fail(()).min(interval))
                }
            };
            if was_closed && intake.backlog.is_empty() {
                return;
            }
            match pause {
                Some(pause) => intake.during(sleep(pause)).await,
                None => self.wait(&mut intake, began).await,
            }
        }
    }

    /// Waits until there is something to tell Redis, or to ask it.
    async fn wait(&self, intake: &mut Intake, last_sync: Instant) {
        if intake.has_work() {
            return;
        }
        let next_due = self
            .assignments
            .as_ref()
            .and_then(|it| it.next_due_after(last_sync));
        let wake_at = next_due.map_or(self.next_heartbeat, |due| due.min(self.next_heartbeat));
        tokio::select! {
            () = sleep_until(wake_at) => {}
            () = self.changed.notified() => {}
            () = intake.receive() => {}
        }
    }

    /// Returns Redis's answer, if one came, and the reports that it was sent.
    async fn sync(&mut self, intake: &mut Intake) -> (Option<Synced>, Vec<Pending>) {
        let now = Instant::now();
        let is_heartbeat = now >= self.next_heartbeat;
        if is_heartbeat {
            self.next_heartbeat = now + self.shard.settings().heartbeat_interval();
        }
        let sent = match &self.assignments {
            Some(assignments) => is_heartbeat.then(|| assignments.attempts()),
            None => Some(Attempts::new()),
        };
        let overdue = self.overdue(intake, now);
        let batch = intake.backlog.take_batch();
        let asks_drain = std::mem::take(&mut intake.asks_drain);
        let node = self.node;
        let (slots, share) = match self.shared_slots {
            Some(shared) => {
                let (slots, share) = shared.request(self.shard.id);
                (slots, Some(share))
            }
            None => (node.offer.slots, None),
        };
        let request = sync::Sync {
            node_id: &node.id,
            socket: &node.socket,
            stamp: node.stamp,
            slots,
            share,
            capabilities: &self.capabilities,
            boot: node.offer.boot.as_deref(),
            asks_drain,
            is_closed: intake.is_closed(),
            reports: &batch,
            has_more_reports: !intake.backlog.is_empty(),
            overdue,
            sent,
        };
        let outcome = intake.during(request.run(&self.shard)).await;
        intake.asks_drain |= asks_drain && outcome.is_err();
        if let Ok(synced) = &outcome {
            self.shard.note_outcomes(&synced.outcomes);
            if synced.has_events {
                self.shard.wake_relay();
            }
        }
        (self.shard.jobs.observe(&self.task, outcome), batch)
    }

    /// The attempts whose time is up, and of which no outcome has been received.
    fn overdue(&self, intake: &Intake, now: Instant) -> Attempts {
        let moment = match intake.is_backed_up() {
            true => now.checked_sub(PATIENCE_WHILE_BACKED_UP),
            false => Some(now),
        };
        let Some((assignments, moment)) = self.assignments.as_ref().zip(moment) else {
            return Attempts::new();
        };
        let mut overdue = assignments.due_by(moment);
        if !overdue.is_empty() {
            for (job_id, attempt) in intake.backlog.outcomes() {
                if overdue.get(job_id) == Some(&attempt) {
                    overdue.remove(job_id);
                }
            }
        }
        overdue
    }

    /// The frames that an answer calls for. `recorded` are the reports that it answers.
    fn apply(&mut self, synced: Synced, recorded: Vec<Pending>) -> Vec<OrderFrame> {
        let mut orders = Vec::new();
        if let Some(changes) = &synced.assignments
            && self.assignments.is_none()
        {
            self.assignments = Some(Assignments::default());
            orders.push(assigned(changes).into());
        }
        for (report, accepted) in recorded.into_iter().zip(synced.accepted) {
            if !report.ends_attempt() {
                continue;
            }
            if let Some(assignments) = &mut self.assignments {
                assignments.forget(&report.job_id, report.attempt);
            }
            let recorded = Order::Recorded {
                job_id: report.job_id,
                attempt: report.attempt,
                accepted,
            };
            orders.push(recorded.into());
        }
        if let Some((assignments, changes)) = self.assignments.as_mut().zip(synced.assignments) {
            let was_in_full = changes.all_job_ids.is_some();
            let expected = changes
                .count
                .saturating_sub(changes.withheld.is_some().into());
            let has_more = changes.has_more;
            orders.extend(assignments.apply(changes, Instant::now()));
            if has_more {
                self.changed.notify_one();
            } else if assignments.len() != expected as usize && !was_in_full {
                // A pack was split on its way here, or an instance of version 0.1 made a change.
                self.next_heartbeat = Instant::now();
            }
        }
        orders
    }
}

fn assigned(changes: &Changes) -> Order {
    let mut job_ids = changes.all_job_ids.clone().unwrap_or_default();
    job_ids.retain(|id| Some(id) != changes.withheld.as_ref());
    job_ids.sort();
    Order::Assigned {
        job_ids,
        draining: changes.is_draining,
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        self.shard.remove_node(&self.node.id, &self.changed);
        self.shard.jobs.forget_error(&self.task);
    }
}
