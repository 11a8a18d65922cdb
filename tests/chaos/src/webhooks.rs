//! Receivers that fail at random, and the check of what reached them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::ensure;
use serde_json::Value;
use testkit::{HttpProxy, Reply, Request};

use crate::wait::{MINUTE, until};
use crate::world::{Switch, World};

pub const SECRET_KEY: &str = "the chaos run's key, which guards nothing";

/// The first two get the storm's events, and are in the shards of different workers.
const ENDPOINTS: [(&str, &str); 3] = [
    ("flaky-1", "counted"),
    ("flaky-2", "counted"),
    ("drilled", "hooked"),
];

/// An accepted request.
#[derive(Debug, Clone, PartialEq)]
struct Arrival {
    entity: String,
    position: i64,
    number: i64,
}

#[derive(Default)]
struct Script {
    /// By endpoint.
    arrivals: Mutex<BTreeMap<String, Vec<Arrival>>>,
    is_down: Switch,
}

pub struct Receivers {
    script: Arc<Script>,
    server: HttpProxy,
}

impl Script {
    fn arrivals(&self) -> MutexGuard<'_, BTreeMap<String, Vec<Arrival>>> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(&self, request: Request) -> Reply {
        let endpoint = request.path.trim_start_matches('/');
        let luck = fastrand::u8(..100);
        if self.is_down.hits() {
            return Reply::text(502, "down");
        } else if endpoint != "drilled" && luck < 10 {
            return Reply::text(if luck == 0 { 429 } else { 500 }, "unlucky");
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let entry = &body["data"];
        let arrival = Arrival {
            entity: entry["entity_id"].to_string(),
            position: entry["position"].as_i64().unwrap_or(-1),
            number: entry["payload"]["n"].as_i64().unwrap_or(-1),
        };
        let endpoint = endpoint.to_owned();
        self.arrivals().entry(endpoint).or_default().push(arrival);
        if luck == 10 {
            // It did the work, and the sender gives up before it says so.
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        Reply::text(200, "thanks")
    }
}

impl Receivers {
    pub async fn start() -> Self {
        let script = Arc::new(Script::default());
        let shared = script.clone();
        let server = HttpProxy::serve(move |request| {
            let script = shared.clone();
            async move { script.answer(request).await }
        });
        Self {
            script,
            server: server.await,
        }
    }

    pub fn is_down(&self) -> &Switch {
        &self.script.is_down
    }

    pub fn has_had(&self, endpoint: &str) -> bool {
        self.script.arrivals().contains_key(endpoint)
    }

    /// They begin at the log's start, which after an upgrade has the first release's entries.
    pub async fn add_endpoints(&self, world: &World) -> anyhow::Result<()> {
        for (name, events) in ENDPOINTS {
            let url = format!("{}/{name}", self.server.url());
            let options = "--timeout=1s --since=2000-01-01T00:00:00Z";
            let add = format!("webhook add {name} --url={url} --events={events} {options}");
            world.operate(&add).await?;
        }
        Ok(())
    }

    /// Waits until each of the storm's endpoints has had `events`.
    pub async fn check(&self, events: &BTreeSet<i64>) -> anyhow::Result<()> {
        for (name, _) in &ENDPOINTS[..2] {
            let arrivals = || {
                self.script
                    .arrivals()
                    .get(*name)
                    .cloned()
                    .unwrap_or_default()
            };
            // What is still wrong at the deadline says more than that the time is up.
            let _ = until(MINUTE, name, async || judge(events, &arrivals()).is_ok()).await;
            let arrivals = arrivals();
            judge(events, &arrivals)?;
            let repeats = arrivals.len() - events.len();
            println!("{name} got {} entries, and {repeats} again.", events.len());
        }
        Ok(())
    }
}

/// Every event arrived and no other, and each entity's first arrivals are in the log's order.
fn judge(events: &BTreeSet<i64>, arrivals: &[Arrival]) -> anyhow::Result<()> {
    let mut seen = BTreeSet::new();
    let mut last = BTreeMap::new();
    for arrival in arrivals.iter().filter(|it| seen.insert(it.number)) {
        let before = last.insert(&arrival.entity, arrival.position);
        ensure!(
            before < Some(arrival.position),
            "{arrival:?} came after position {before:?}"
        );
    }
    let missing: Vec<_> = events.difference(&seen).take(5).collect();
    let extra: Vec<_> = seen.difference(events).take(5).collect();
    ensure!(seen == *events, "missing {missing:?}, extra {extra:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_passes_and_a_loss_a_stranger_or_a_swap_does_not() {
        let arrival = |&number: &i64| Arrival {
            entity: (number % 2).to_string(),
            position: number,
            number,
        };
        for (numbers, is_sound) in [
            (&[2, 1, 3, 1][..], true),
            (&[1, 2], false),
            (&[1, 2, 3, 4], false),
            (&[3, 2, 1], false),
        ] {
            let arrivals: Vec<_> = numbers.iter().map(arrival).collect();
            let verdict = judge(&[1, 2, 3].into(), &arrivals);
            assert_eq!(verdict.is_ok(), is_sound, "{numbers:?}");
        }
    }
}
