//! Taking a batch of events under a lease.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::value::RawValue;
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row, ValueRef};
use store::{Db, Tx};

use super::lane::Candidates;
use super::size::{MAX_BYTES, Measured};
use super::{AttemptHistory, Claim, Cursor, FailureOutcome, Lane, Queue, Types, WALK_INDEXES};
use crate::{Event, OutboxSettings};

/// The column of `claim.sql` that is null for an event that must be measured first.
const PAYLOAD: usize = 11;

/// Who claims, and what.
pub(crate) struct ClaimRequest<'a> {
    pub owner: &'a str,
    pub settings: &'a OutboxSettings,
    pub lane: Lane,
    pub types: Types,
    /// In an ordered queue, whether to take the events behind each head too.
    pub takes_runs: bool,
    /// Whether the next producer is to wake the queue's workers.
    pub asks_to_be_woken: bool,
}

pub(crate) enum ClaimResult {
    /// There is no work, or an operator holds it back.
    Nothing,
    Batch(Claimed),
    /// No batch yet: sizes were corrected, and these events were too large. Ask again.
    Resized(Vec<FailureOutcome>),
}

/// A batch. Both lists are by id and not empty.
#[derive(Debug)]
pub(crate) struct Claimed {
    pub claim: Claim,
    pub events: Vec<Event>,
    pub histories: Vec<AttemptHistory>,
}

/// The queue's row of `holdfast.projections`.
#[derive(FromRow)]
struct Rules {
    is_held: bool,
    throttle: Option<f64>,
    key_sql: Option<String>,
}

impl Rules {
    /// A throttled batch is a quarter of a second's worth.
    fn batch_size(&self, settings: &OutboxSettings) -> i64 {
        let throttled = self.throttle.map(|rate| (rate / 4.).ceil() as i64);
        throttled
            .unwrap_or(i64::MAX)
            .min(settings.batch_size.into())
    }
}

impl Queue {
    pub(crate) async fn claim(
        &self,
        db: &Db,
        request: ClaimRequest<'_>,
        cursor: &mut Cursor,
    ) -> sqlx::Result<ClaimResult> {
        let began = Instant::now();
        let mut tx = db.begin().await?;
        let rules = self.prepare(&mut tx, request.asks_to_be_woken).await?;
        let mut rows = self.take(&mut tx, &request, &rules, cursor).await?;
        rows.sort_by_cached_key(|row| row.try_get::<i64, _>(0).ok());
        let Some(first) = rows.first() else {
            tx.commit().await?;
            return Ok(ClaimResult::Nothing);
        };
        let started_at = first.try_get(3)?;
        let lease = request.settings.lease();
        let claim = Claim::new(self, request.owner.to_owned(), started_at, began, lease);

        let mut late_payloads = HashMap::new();
        let unmeasured = unmeasured(&rows)?;
        if !unmeasured.is_empty() {
            match claim.measure(&mut tx, &unmeasured).await? {
                Measured::Fits(payloads) => late_payloads = payloads,
                Measured::Released(dead_letters) => {
                    tx.commit().await?;
                    return Ok(ClaimResult::Resized(dead_letters));
                }
            }
        }
        if rules.throttle.is_some() {
            self.spend_throttle(&mut tx, rows.len()).await?;
        }
        tx.commit().await?;

        let histories = rows.iter().map(history).collect::<sqlx::Result<_>>()?;
        let events = rows
            .into_iter()
            .map(|row| event(&row, &mut late_payloads))
            .collect::<sqlx::Result<_>>()?;
        Ok(ClaimResult::Batch(Claimed {
            claim,
            events,
            histories,
        }))
    }

    async fn prepare(&self, tx: &mut Tx, asks_to_be_woken: bool) -> sqlx::Result<Rules> {
        // A claim that a crash undoes was never made, so it need not wait for the disk.
        let sql = format!(
            "{WALK_INDEXES}; SET LOCAL synchronous_commit = off;
             SELECT paused OR next_claim_at > now() AS is_held, throttle,
                 holdfast.order_key_sql(order_by) AS key_sql,
                 CASE WHEN {asks_to_be_woken} AND NOT paused AND throttle IS NULL
                     THEN holdfast.ask_to_be_woken(name)::text
                 END
             FROM holdfast.projections WHERE name = '@'"
        );
        Rules::from_row(&sqlx::raw_sql(self.sql(&sql)).fetch_one(tx).await?)
    }

    async fn take(
        &self,
        tx: &mut Tx,
        request: &ClaimRequest<'_>,
        rules: &Rules,
        cursor: &mut Cursor,
    ) -> sqlx::Result<Vec<PgRow>> {
        let ClaimRequest { lane, types, .. } = request;
        let size = rules.batch_size(request.settings);
        let candidates = match &rules.key_sql {
            _ if rules.is_held => None,
            Some(key_sql) => self.in_order(tx, key_sql, request, cursor, size).await?,
            None => self.candidates(tx, *lane, types.clone(), cursor).await?,
        };
        let Some(candidates) = candidates else {
            return Ok(Vec::new());
        };
        let sql = include_str!("claim.sql").replace("{candidates}", candidates.condition());
        let claim = sqlx::query(self.sql(&sql))
            .bind(request.owner)
            .bind(request.settings.lease().as_secs_f64())
            .bind(size)
            .bind(MAX_BYTES);
        let claim = match candidates {
            Candidates::Fresh { from, except } => claim.bind(from).bind(except),
            Candidates::FreshOfType { from, entity_type } => claim.bind(from).bind(entity_type),
            Candidates::RetriesOfType(entity_type) => claim.bind(entity_type),
            Candidates::Rows(places) => claim.bind(places),
        };
        claim.fetch_all(tx).await
    }

    async fn spend_throttle(&self, tx: &mut Tx, events: usize) -> sqlx::Result<()> {
        let sql = "UPDATE holdfast.projections
                   SET next_claim_at = greatest(next_claim_at, now() - interval '0.25 s')
                       + make_interval(secs => $1 / throttle)
                   WHERE name = '@' AND throttle IS NOT NULL";
        sqlx::query(self.sql(sql))
            .bind(events as f64)
            .execute(tx)
            .await?;
        Ok(())
    }
}

fn unmeasured(rows: &[PgRow]) -> sqlx::Result<Vec<i64>> {
    let mut ids = Vec::new();
    for row in rows {
        if row.try_get_raw(PAYLOAD)?.is_null() {
            ids.push(row.try_get(0)?);
        }
    }
    Ok(ids)
}

/// Columns are read by place, which is quicker than by name.
fn history(row: &PgRow) -> sqlx::Result<AttemptHistory> {
    Ok(AttemptHistory {
        id: row.try_get(0)?,
        attempts: row.try_get(1)?,
        batch_limit: row.try_get(2)?,
    })
}

fn event(row: &PgRow, late_payloads: &mut HashMap<i64, String>) -> sqlx::Result<Event> {
    let history = history(row)?;
    let payload = match late_payloads.remove(&history.id) {
        Some(payload) => payload,
        None => row.try_get(PAYLOAD)?,
    };
    Ok(Event {
        id: history.id,
        suspect: history.batch_limit.is_some(),
        event_type: row.try_get(4)?,
        entity_type: row.try_get(5)?,
        entity_id: row.try_get(6)?,
        tenant: row.try_get(7)?,
        actor: row.try_get(8)?,
        correlation_id: row.try_get(9)?,
        occurred_at: row.try_get(10)?,
        payload: RawValue::from_string(payload)
            .map_err(|error| sqlx::Error::Decode(error.into()))?,
    })
}
