//! Listing jobs, a page at a time.
//!
//! Each shard has a sorted set for each state. A listing goes through the states in the order in
//! which a job does, so one that moves on meanwhile is met again rather than missed.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Jobs;
use super::read::Stored;
use super::shard::ShardId;
use crate::Error;
use crate::script::script;
use crate::target::check_name;

pub(super) const DEFAULT_LIMIT: usize = 100;
pub(super) const MAX_LIMIT: usize = 1000;
/// How often one page may go on in a list that has few jobs of the capability.
const MOST_SEARCHES: usize = 25;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Delayed,
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

impl State {
    const ALL: [Self; 6] = [
        Self::Delayed,
        Self::Queued,
        Self::Running,
        Self::Done,
        Self::Failed,
        Self::Cancelled,
    ];

    /// A delayed job's `state` is `queued`.
    fn includes(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Queued, Self::Delayed)
    }
}

/// A job's place in a sorted set.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Place {
    score: i64,
    job_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct Cursor(State, ShardId, Place);

impl Cursor {
    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string())
    }

    fn decode(text: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
    }
}

/// A query as it is written. An empty value is as good as none.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct QueryText {
    state: String,
    capability: String,
    limit: String,
    cursor: String,
}

/// Which jobs to list. It is read from `state`, `capability`, `limit` and `cursor`, all text.
#[derive(Debug, Deserialize)]
#[serde(try_from = "QueryText")]
pub struct JobQuery {
    state: Option<State>,
    capability: Option<String>,
    limit: usize,
    cursor: Option<Cursor>,
}

impl TryFrom<QueryText> for JobQuery {
    type Error = String;

    fn try_from(text: QueryText) -> Result<Self, String> {
        let given = |value: String| (!value.is_empty()).then_some(value);
        let state = given(text.state).map(|name| serde_json::from_value(name.into()));
        let capability = given(text.capability);
        if let Some(capability) = &capability {
            check_name("`capability`", capability)?;
        }
        let limit = given(text.limit).map_or(Some(DEFAULT_LIMIT), |text| text.parse().ok());
        let cursor = given(text.cursor).map(|text| {
            Cursor::decode(&text).ok_or("`cursor` is not one that a listing has given")
        });
        Ok(Self {
            state: state
                .transpose()
                .map_err(|error| format!("`state`: {error}"))?,
            capability,
            limit: limit
                .filter(|limit| (1..=MAX_LIMIT).contains(limit))
                .ok_or(format!("`limit` must be 1 to {MAX_LIMIT}"))?,
            cursor: cursor.transpose()?,
        })
    }
}

/// Part of a listing.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct JobPage {
    /// Each in JSON, without its progress and its result.
    #[schemars(with = "Vec<super::JobJson>")]
    pub jobs: Vec<Box<RawValue>>,
    /// Where to go on. Only its absence marks the end: a page may be short, or empty.
    pub cursor: Option<String>,
}

#[derive(Serialize)]
struct List<'a> {
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    capability: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Place>,
    limit: usize,
}

#[derive(Deserialize)]
struct Listed {
    jobs: Vec<Stored>,
    /// The last that was looked at, unless the list has ended.
    last: Option<Place>,
}

script!(List<'_> => Listed, JOB, Reads, JOB_VIEWS, "list.lua");

impl JobQuery {
    /// Whether the page may have jobs of this state and shard.
    fn covers(&self, state: State, shard: ShardId) -> bool {
        let is_past =
            |Cursor(at_state, at_shard, _): &Cursor| (state, shard) < (*at_state, *at_shard);
        self.state.is_none_or(|wanted| wanted.includes(state))
            && self.capability.as_ref().is_none_or(|it| shard.may_have(it))
            && !self.cursor.as_ref().is_some_and(is_past)
    }

    fn start_in(&self, state: State, shard: ShardId) -> Option<Place> {
        let Cursor(at_state, at_shard, place) = self.cursor.as_ref()?;
        ((state, shard) == (*at_state, *at_shard)).then(|| place.clone())
    }
}

impl Jobs {
    /// The next page of the jobs that are kept.
    pub async fn list(&self, query: &JobQuery) -> Result<JobPage, Error> {
        let shards = self.shards().await?;
        let mut page = JobPage::default();
        let mut searches = 0;
        for state in State::ALL {
            for shard in shards.iter().filter(|it| query.covers(state, it.id)) {
                let mut after = query.start_in(state, shard.id);
                loop {
                    let request = List {
                        state,
                        capability: query.capability.as_deref(),
                        after,
                        limit: query.limit - page.jobs.len(),
                    };
                    let listed = shard.runner().run(&request).await?;
                    for job in listed.jobs {
                        let json = RawValue::from_string(job.into_json()?);
                        page.jobs.push(json.map_err(|_| Error::unexpected())?);
                    }
                    let Some(last) = listed.last else { break };
                    searches += 1;
                    if page.jobs.len() == query.limit || searches == MOST_SEARCHES {
                        page.cursor = Some(Cursor(state, shard.id, last).encode());
                        return Ok(page);
                    }
                    after = Some(last);
                }
            }
        }
        Ok(page)
    }
}
