//! The script that stores messages in one inbox.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Item, Refusal, TargetBatch, is_new_work};
use crate::batcher;
use crate::entry::EntryId;
use crate::routes::Route;
use crate::script::script;
use crate::{Error, InstanceId, Streams, Target};

/// With this many messages a request gains nothing from sharing a call, so it waits for none.
const MANY: usize = 100;

#[derive(Serialize)]
pub(crate) struct Append {
    is_bounded: bool,
    batches: Vec<Batch>,
    #[serde(skip)]
    ids_and_payloads: Vec<[String; 2]>,
}

script!(Append => Vec<Answer>, XADD, Writes, INBOX, "append.lua");

/// One target's messages.
#[derive(Serialize)]
struct Batch {
    target: Target,
    epoch: String,
    count: usize,
    runs: Vec<Run>,
}

/// Messages in a row that are stored alike.
#[derive(Serialize)]
struct Run {
    count: usize,
    first_place: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    once: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<u64>,
    /// The entry of this inbox to adopt, in place of adding one.
    #[serde(skip_serializing_if = "Option::is_none")]
    adopt: Option<EntryId>,
}

impl Run {
    fn is_continued_by(&self, next: &Self) -> bool {
        let is_next_place =
            self.once.is_none() || next.first_place == self.first_place + self.count;
        is_next_place && (&self.once, self.ttl, self.adopt) == (&next.once, next.ttl, next.adopt)
    }
}

/// What became of one message.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) enum Answer {
    Stored(EntryId),
    Repeat,
    /// The home is sealed. The target's socket may have named the next.
    Moved(Option<InstanceId>),
    Refused(Refusal),
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        if let Ok(entry) = text.parse() {
            Self::Stored(entry)
        } else if text == "repeat" {
            Self::Repeat
        } else if let Some(next_home) = text.strip_prefix("moved ") {
            Self::Moved(next_home.parse().ok())
        } else {
            Self::Refused(Refusal::from_code(&text))
        }
    }
}

impl batcher::Request for Append {
    type Answer = Answer;

    fn items(&self) -> usize {
        self.ids_and_payloads.len()
    }

    fn bytes(&self) -> usize {
        self.ids_and_payloads
            .iter()
            .flatten()
            .map(String::len)
            .sum()
    }
}

impl Streams {
    /// Answers for each item of each batch, in order. Plain entries lie in the inbox `plain_in`.
    pub(super) async fn append(
        &self,
        home: &InstanceId,
        batches: &[(Arc<Route>, TargetBatch)],
        items: &[Item<'_>],
        plain_in: &InstanceId,
    ) -> Result<Vec<Answer>, Error> {
        let mut append = Append {
            is_bounded: is_new_work(items),
            batches: Vec::with_capacity(batches.len()),
            ids_and_payloads: Vec::with_capacity(items.len()),
        };
        for (route, batch) in batches {
            let mut runs = Vec::<Run>::new();
            for item in batch.indices.iter().map(|&index| &items[index]) {
                let adopt = item.plain.filter(|_| home == plain_in);
                let payload = if adopt.is_some() {
                    ""
                } else {
                    item.envelope.text
                };
                append
                    .ids_and_payloads
                    .push([item.id.clone(), payload.to_owned()]);
                let run = Run {
                    count: 1,
                    first_place: item.place,
                    once: item.once.clone(),
                    ttl: item.envelope.ttl_ms,
                    adopt,
                };
                match runs.last_mut() {
                    Some(last) if last.is_continued_by(&run) => last.count += 1,
                    _ => runs.push(run),
                }
            }
            append.batches.push(Batch {
                target: batch.query.target.clone(),
                epoch: route.epoch.clone(),
                count: batch.indices.len(),
                runs,
            });
        }
        if !append.is_bounded || append.ids_and_payloads.len() >= MANY {
            return self.run_append(home, &append).await;
        }
        let (streams, inbox) = (self.clone(), home.clone());
        let send = move |requests| streams.clone().append_together(inbox.clone(), requests);
        self.appending.submit(home, append, send).await
    }

    async fn append_together(
        self,
        home: InstanceId,
        requests: Vec<Append>,
    ) -> Result<Vec<Answer>, Error> {
        let mut all = Append {
            is_bounded: true,
            batches: Vec::new(),
            ids_and_payloads: Vec::new(),
        };
        for request in requests {
            all.batches.extend(request.batches);
            all.ids_and_payloads.extend(request.ids_and_payloads);
        }
        self.run_append(&home, &all).await
    }

    async fn run_append(&self, home: &InstanceId, append: &Append) -> Result<Vec<Answer>, Error> {
        let texts = append.ids_and_payloads.as_flattened();
        let tail: Vec<_> = texts.iter().map(String::as_str).collect();
        let inbox = self
            .in_inbox(home)
            .on(&self.intake)
            .new_work(append.is_bounded);
        let answers = inbox.run_with_tail(append, &tail).await?;
        if answers.len() != append.ids_and_payloads.len() {
            return Err(Error::unexpected());
        }
        Ok(answers)
    }
}
