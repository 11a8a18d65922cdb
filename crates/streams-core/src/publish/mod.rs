//! Putting messages into their targets' home inboxes, or handing them to their channels.

mod append;
#[cfg(test)]
mod on_redis;
mod refusal;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;

pub(crate) use append::Append;
pub use refusal::Refusal;

use crate::entry::EntryId;
use crate::routes::{Query, Route};
use crate::script::script;
use crate::{Envelope, Error, InstanceId, Streams, Target, meters};
use append::Answer;

/// How many times a home may move under one publish.
const MOST_MOVES: usize = 8;

#[derive(Serialize)]
struct Seen<'a> {
    messages: Vec<SeenQuery<'a>>,
}

#[derive(Serialize)]
struct SeenQuery<'a> {
    target: &'a Target,
    once: &'a str,
    place: usize,
}

script!(Seen<'_> => Vec<bool>, ROUTE, Writes, INBOX, "seen.lua");

/// A message that Redis has.
#[derive(Debug, Clone)]
pub struct Accepted {
    /// The id that its target will see.
    pub id: String,
    /// Where it is, unless it is a repeat or for a channel.
    pub(crate) entry: Option<(InstanceId, EntryId)>,
}

/// A message to store.
pub(crate) struct Item<'a> {
    pub envelope: &'a Envelope<'a>,
    pub id: String,
    /// What marks a repeat.
    pub once: Option<String>,
    /// Its number, from 1, where several messages for a target share their `once`. They must come in
    /// that order, so an inbox need only remember the last that it accepted.
    pub place: usize,
    /// The plain entry in the preferred inbox that this is. If that is its home, it stays there.
    pub plain: Option<EntryId>,
}

impl Item<'_> {
    fn accepted(&self, entry: Option<(InstanceId, EntryId)>) -> Accepted {
        Accepted {
            id: self.id.clone(),
            entry,
        }
    }
}

/// One target's items. They succeed or move on together, which keeps their order.
struct TargetBatch {
    query: Query,
    route: Option<Arc<Route>>,
    /// Their places in the request.
    indices: Vec<usize>,
}

/// What has become of each item of a request so far.
type Outcomes = [Option<Result<Accepted, Refusal>>];

impl Streams {
    /// Stores the messages, and says what became of each. Once one is refused, so are the later
    /// ones for its target or channel.
    pub async fn publish(&self, envelopes: &[Envelope<'_>]) -> Vec<Result<Accepted, Refusal>> {
        let items = envelopes.iter().map(|envelope| Item {
            envelope,
            id: envelope.id.clone().unwrap_or_else(|| self.unique()),
            once: envelope.id.clone(),
            place: 1,
            plain: None,
        });
        self.store(&items.collect::<Vec<_>>(), &self.instance).await
    }

    /// A target that has no home gets `prefer`.
    pub(crate) async fn store(
        &self,
        items: &[Item<'_>],
        prefer: &InstanceId,
    ) -> Vec<Result<Accepted, Refusal>> {
        let mut outcomes = vec![None; items.len()];
        let (in_inboxes, in_channels) = tokio::join!(
            self.store_in_inboxes(items, prefer, &mut outcomes),
            self.store_in_channels(items),
        );
        for (index, stored) in in_channels {
            let accepted = stored.map(|()| items[index].accepted(None));
            outcomes[index] = Some(accepted.map_err(Refusal::from));
        }
        if let Err(error) = in_inboxes {
            for outcome in &mut outcomes {
                outcome.get_or_insert_with(|| Err(error.clone().into()));
            }
        }
        let outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
        let stored = outcomes.iter().flatten().filter(|it| it.entry.is_some());
        meters::add(meters::PUBLISHED, stored.count());
        outcomes
    }

    /// Unless it fails, every item for a target has an outcome.
    async fn store_in_inboxes(
        &self,
        items: &[Item<'_>],
        prefer: &InstanceId,
        outcomes: &mut Outcomes,
    ) -> Result<(), Error> {
        let mut batches = self.by_target(items, prefer);
        if batches.is_empty() {
            return Ok(());
        }
        for _ in 0..MOST_MOVES {
            self.find_routes(&mut batches, is_new_work(items)).await?;
            self.drop_repeats_of_former_homes(items, &mut batches, outcomes)
                .await?;

            let mut by_home: HashMap<InstanceId, Vec<_>> = HashMap::new();
            for mut batch in batches.drain(..) {
                let route = batch.route.take().ok_or_else(Error::unexpected)?;
                by_home
                    .entry(route.home.clone())
                    .or_default()
                    .push((route, batch));
            }
            let appends = by_home
                .iter()
                .map(|(home, homed)| self.append(home, homed, items, prefer));
            let replies = join_all(appends).await;
            for (homed, reply) in by_home.into_values().zip(replies) {
                batches.extend(record_answers(items, homed, reply, outcomes));
            }
            if batches.is_empty() {
                return Ok(());
            }
        }
        Err(Error::Unavailable(
            "the target's home keeps moving".to_owned(),
        ))
    }

    fn by_target(&self, items: &[Item<'_>], prefer: &InstanceId) -> Vec<TargetBatch> {
        let mut batches = HashMap::new();
        for (index, item) in items.iter().enumerate() {
            let Some(target) = item.envelope.target() else {
                continue;
            };
            let batch = batches.entry(target).or_insert_with(|| TargetBatch {
                query: Query {
                    target: target.clone(),
                    sealed: None,
                    prefer: prefer.clone(),
                },
                route: self.routes.get(target),
                indices: Vec::new(),
            });
            batch.indices.push(index);
        }
        batches.into_values().collect()
    }

    async fn find_routes(
        &self,
        batches: &mut [TargetBatch],
        is_new_work: bool,
    ) -> Result<(), Error> {
        let unrouted: Vec<_> = batches
            .iter_mut()
            .filter(|batch| batch.route.is_none())
            .collect();
        let queries: Vec<_> = unrouted.iter().map(|batch| &batch.query).collect();
        let routes = self.resolve(&queries, is_new_work).await?;
        for (batch, route) in unrouted.into_iter().zip(routes) {
            self.routes.put(&batch.query.target, &route);
            batch.route = Some(route);
        }
        Ok(())
    }

    /// Takes out the items that a home which their target has left already accepted.
    async fn drop_repeats_of_former_homes(
        &self,
        items: &[Item<'_>],
        batches: &mut [TargetBatch],
        outcomes: &mut Outcomes,
    ) -> Result<(), Error> {
        let mut doubtful: HashMap<&InstanceId, (Vec<usize>, Vec<SeenQuery<'_>>)> = HashMap::new();
        for batch in &*batches {
            let target = &batch.query.target;
            for (home, _) in batch.route.iter().flat_map(|route| route.former_homes()) {
                for &index in &batch.indices {
                    if let Some(once) = &items[index].once {
                        let (indices, messages) = doubtful.entry(home).or_default();
                        indices.push(index);
                        let place = items[index].place;
                        messages.push(SeenQuery {
                            target,
                            once,
                            place,
                        });
                    }
                }
            }
        }
        for (home, (indices, messages)) in doubtful {
            let seen = self
                .in_inbox(home)
                .on(&self.intake)
                .run(&Seen { messages })
                .await?;
            for (index, is_repeat) in indices.into_iter().zip(seen) {
                if is_repeat {
                    outcomes[index] = Some(Ok(items[index].accepted(None)));
                }
            }
        }
        for batch in batches {
            batch.indices.retain(|&index| outcomes[index].is_none());
        }
        Ok(())
    }
}

/// A plain entry is already in Redis, so no bound may hold it back.
fn is_new_work(items: &[Item<'_>]) -> bool {
    items.iter().any(|item| item.plain.is_none())
}

/// Records one home's answers, and returns the batches whose target has left it.
fn record_answers(
    items: &[Item<'_>],
    batches: Vec<(Arc<Route>, TargetBatch)>,
    reply: Result<Vec<Answer>, Error>,
    outcomes: &mut Outcomes,
) -> Vec<TargetBatch> {
    let mut answers = match reply {
        Ok(answers) => answers.into_iter(),
        Err(error) => {
            for &index in batches.iter().flat_map(|(_, batch)| &batch.indices) {
                outcomes[index] = Some(Err(error.clone().into()));
            }
            return Vec::new();
        }
    };
    let mut moved = Vec::new();
    for (route, mut batch) in batches {
        let mut has_moved = false;
        for (&index, answer) in batch.indices.iter().zip(&mut answers) {
            let item = &items[index];
            outcomes[index] = match answer {
                Answer::Stored(entry) => Some(Ok(item.accepted(Some((route.home.clone(), entry))))),
                Answer::Repeat => Some(Ok(item.accepted(None))),
                Answer::Refused(refusal) => Some(Err(refusal)),
                Answer::Moved(next_home) => {
                    has_moved = true;
                    if let Some(next_home) = next_home {
                        batch.query.prefer = next_home;
                    }
                    None
                }
            };
        }
        if has_moved {
            batch.query.sealed = Some(route.epoch.clone());
            moved.push(batch);
        }
    }
    moved
}
