//! What becomes of a delivery that has been sent, in the form that `holdfast.settle_webhooks` takes.

use chrono::{DateTime, Utc};
use outbox_core::Reason;
use runtime::Backoff;
use serde::Serialize;

use crate::health::{Evidence, Verdict};
use crate::lane::{Delivery, Hold};
use crate::request::Exchange;

/// How many successes are kept of each endpoint, and how many failures.
pub const RING_SLOTS: i32 = 20;

#[derive(Clone, Copy)]
pub struct RetryPolicy {
    pub max_attempts: i32,
    pub backoff: Backoff,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Done,
    Retry,
    Dead,
    /// Its entry was deleted.
    Void,
}

#[derive(Serialize)]
pub struct Outcome {
    pub endpoint: String,
    pub position: i64,
    pub id: i64,
    pub fate: Fate,
    pub attempts: i32,
    #[serde(flatten)]
    pub failure: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
    /// Keeps its entity from being loaded again until this is stored.
    #[serde(skip)]
    _hold: Hold,
}

#[derive(Serialize)]
pub struct Failure {
    /// In seconds.
    pub delay: f64,
    suspected_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub reason: Reason,
    error_reason: &'static str,
    error: String,
}

/// A request, for `holdfast webhook show`.
#[derive(Serialize)]
pub struct Attempt {
    pub is_success: bool,
    pub slot: i32,
    started_at: DateTime<Utc>,
    seconds: f64,
    status: Option<u16>,
    answer: String,
}

impl Attempt {
    pub fn new(exchange: &Exchange) -> Self {
        Self {
            is_success: exchange.answer.is_success(),
            slot: 0,
            started_at: exchange.started_at,
            seconds: exchange.took.as_secs_f64(),
            status: exchange.answer.status(),
            answer: exchange.answer.text(),
        }
    }
}

impl RetryPolicy {
    /// The fate of a delivery that failed, and the attempts that it has then spent.
    fn judge(
        &self,
        verdict: Verdict,
        evidence: Evidence,
        spent: i32,
        is_alike: bool,
    ) -> (Fate, i32) {
        let may_be_its_fault = matches!(verdict, Verdict::Refused | Verdict::Doubtful);
        if !may_be_its_fault || evidence == Evidence::None {
            return (Fate::Retry, spent);
        }
        let is_final = (verdict == Verdict::Refused && is_alike) || spent + 1 >= self.max_attempts;
        (if is_final { Fate::Dead } else { Fate::Retry }, spent + 1)
    }
}

impl Outcome {
    pub fn new(delivery: Delivery, fate: Fate) -> Self {
        Self {
            endpoint: delivery.endpoint,
            position: delivery.entry.position,
            id: delivery.id,
            fate,
            attempts: delivery.attempts,
            failure: None,
            attempt: None,
            _hold: delivery.hold,
        }
    }

    /// Whether there is nothing to store but that it is done.
    pub fn is_plain_success(&self) -> bool {
        self.fate == Fate::Done && self.attempt.is_none()
    }

    pub fn failed(
        delivery: Delivery,
        exchange: &Exchange,
        evidence: Evidence,
        policy: &RetryPolicy,
    ) -> Self {
        let answer = &exchange.answer;
        let verdict = Verdict::of(answer);
        let reason = answer.reason();
        let is_alike = delivery.error_reason.as_deref() == Some(reason.as_str());
        let (fate, attempts) = policy.judge(verdict, evidence, delivery.attempts, is_alike);

        let mut error = format!("endpoint {}: {}", delivery.endpoint, answer.cause());
        if answer.status().is_some() && !answer.text().is_empty() {
            error = format!("{error}: {}", answer.text());
        }
        let is_suspect = matches!(verdict, Verdict::Refused | Verdict::Doubtful);
        let delay = policy.backoff.delay(attempts.unsigned_abs() + 1);
        let failure = Failure {
            // In an outage it is the endpoint that rests.
            delay: if is_suspect { delay.as_secs_f64() } else { 0. },
            suspected_at: is_suspect.then(Utc::now),
            reason,
            error_reason: reason.as_str(),
            error,
        };
        Self {
            attempts,
            failure: Some(failure),
            ..Self::new(delivery, fate)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Fate::{Dead, Retry};
    use super::Verdict::{Doubtful, Gone, Refused, Unavailable};
    use super::*;

    #[test]
    fn an_attempt_is_spent_only_with_evidence_that_the_endpoint_works() {
        let policy = RetryPolicy {
            max_attempts: 3,
            backoff: Backoff::RECONNECT,
        };
        for (verdict, evidence, spent, is_alike, expected) in [
            (Unavailable, Evidence::OtherWork, 2, true, (Retry, 2)),
            (Gone, Evidence::OtherWork, 2, true, (Retry, 2)),
            (Doubtful, Evidence::None, 2, true, (Retry, 2)),
            (Refused, Evidence::None, 0, true, (Retry, 0)),
            (Doubtful, Evidence::Probe, 1, true, (Retry, 2)),
            (Doubtful, Evidence::OtherWork, 2, false, (Dead, 3)),
            (Refused, Evidence::OtherWork, 0, false, (Retry, 1)),
            (Refused, Evidence::Probe, 0, true, (Dead, 1)),
        ] {
            let judged = policy.judge(verdict, evidence, spent, is_alike);
            assert_eq!(judged, expected, "{verdict:?} with {evidence:?}");
        }
    }
}
