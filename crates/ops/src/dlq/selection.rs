//! Which dead letters a call is about.
//!
//! A field here is a flag of the command line and a field of the console's API. To add one, follow
//! the compiler to `selector` in each backend, which applies it or refuses it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::SCHEDULER;
use crate::status::read::outbox::RELAY;
use crate::{Error, Result};

const SESSION: &str = "session";
const DEFAULT_LIMIT: u32 = 1000;

/// A queue, and those of its dead letters that match every filter.
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    /// search, search_embeddings, chronicle, webhooks, relay, scheduler, or one of your own
    pub queue: String,
    /// Only these
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    #[serde(default)]
    pub ids: Vec<String>,
    /// Only this entity type. For the scheduler: session, node or job
    #[arg(long)]
    pub entity_type: Option<String>,
    /// Only this entity's
    #[arg(long, value_name = "ID")]
    pub entity_id: Option<String>,
    /// Only this session's, of the queues scheduler and relay
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only this tenant's
    #[arg(long)]
    pub tenant: Option<String>,
    /// Only this endpoint's, of the queue webhooks
    #[arg(long, value_name = "NAME")]
    pub endpoint: Option<String>,
    /// Only those that failed for this reason
    #[arg(long)]
    pub error_reason: Option<String>,
    /// Only those that failed in the last HOURS
    #[arg(long, value_name = "HOURS", value_parser = parse_hours)]
    pub since_hours: Option<f64>,
    /// At most this many, oldest first [default: 1000]
    #[arg(long, conflicts_with = "all")]
    pub limit: Option<u32>,
    /// With no limit
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

impl Selection {
    /// Whether `count` is all that a limit allows which the caller did not choose.
    pub fn fills_default_limit(&self, count: usize) -> bool {
        !self.all && self.limit.is_none() && count == DEFAULT_LIMIT as usize
    }

    pub(super) fn check_endpoint(&self) -> Result<()> {
        if self.endpoint.is_some() && self.queue != webhook_core::QUEUE {
            return Err(Error::refused("--endpoint is only for the queue webhooks"));
        }
        Ok(())
    }

    /// The entity type and the entity id. A session is short for one of each.
    pub(super) fn entity(&self) -> Result<(Option<String>, Option<String>)> {
        let Some(session) = &self.session else {
            return Ok((self.entity_type.clone(), self.entity_id.clone()));
        };
        if self.queue != SCHEDULER && self.queue != RELAY {
            let why = "--session is only for the queues scheduler and relay";
            return Err(Error::refused(why));
        }
        let is_other_type = self.entity_type.as_ref().is_some_and(|it| it != SESSION);
        let is_other_id = self.entity_id.as_ref().is_some_and(|it| it != session);
        if is_other_type || is_other_id {
            let why = "--session contradicts --entity-type or --entity-id";
            return Err(Error::refused(why));
        }
        Ok((Some(SESSION.to_owned()), Some(session.clone())))
    }

    /// Whether a call that reached `count` may have been stopped by the limit.
    pub(super) fn fills_limit(&self, count: usize) -> bool {
        self.effective_limit()
            .is_some_and(|limit| count >= limit as usize)
    }

    pub(super) fn effective_limit(&self) -> Option<u32> {
        (!self.all).then(|| self.limit.unwrap_or(DEFAULT_LIMIT))
    }
}

/// A misspelt value would select nothing, and look like an empty queue.
pub(super) fn require_one_of(flag: &str, value: Option<&str>, known: &[&str]) -> Result<()> {
    match value {
        Some(value) if !known.contains(&value) => Err(Error::Refused(format!(
            "{flag} must be one of {}",
            known.join(", ")
        ))),
        _ => Ok(()),
    }
}

fn parse_hours(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|hours: &f64| hours.is_finite() && *hours >= 0.)
        .ok_or("expected a number, 0 or more")
}
