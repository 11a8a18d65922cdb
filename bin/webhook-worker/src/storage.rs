//! The SQL of sending. What takes more than a few lines is in `sql/webhooks`.

use serde::Serialize;
use sqlx::PgExecutor;
use sqlx::types::Json;
use store::Db;
use webhook_core::{Entry, FullRow, Publication};

use crate::endpoint::Stored;
use crate::lane::{Ask, Delivery};
use crate::outcome::Outcome;

/// An endpoint that has deliveries, and may send them.
pub struct Work {
    pub name: String,
    pub version: i64,
}

/// The endpoints of some shards that have work.
pub struct Survey {
    pub work: Vec<Work>,
    /// Deliveries are added under one lock, so any that the survey missed has a higher id.
    pub last_id: i64,
    pub is_throttled: bool,
}

/// An endpoint's health, as `holdfast.store_webhook_healths` takes it.
#[derive(Serialize)]
pub struct HealthChange {
    pub name: String,
    pub version: i64,
    pub cause: Option<String>,
    /// In seconds.
    pub rest: f64,
    pub is_gone: bool,
    pub suspects: Vec<i64>,
    /// Whether the outage may be the fault of the entries that have been tried.
    pub wants_more: bool,
}

/// With `after`, only the endpoints that have a delivery with a higher id.
pub async fn survey(db: &Db, shards: &[i32], after: Option<i64>) -> sqlx::Result<Survey> {
    let (names, versions, last_id, is_throttled): (Vec<String>, Vec<i64>, i64, bool) =
        sqlx::query_as("SELECT * FROM holdfast.survey_webhooks($1, $2)")
            .bind(shards)
            .bind(after)
            .fetch_one(db)
            .await?;
    let pairs = names.into_iter().zip(versions);
    Ok(Survey {
        work: pairs
            .map(|(name, version)| Work { name, version })
            .collect(),
        last_id,
        is_throttled,
    })
}

pub async fn endpoints(db: &Db, names: &[String]) -> sqlx::Result<Vec<Stored>> {
    sqlx::query_as(include_str!("endpoints.sql"))
        .bind(names)
        .fetch_all(db)
        .await
}

/// Whether there is an endpoint with secrets, and whether there is one under this key.
pub async fn key_use(db: &Db, key_id: Option<&[u8]>) -> sqlx::Result<(bool, bool)> {
    let sql = "SELECT EXISTS (SELECT FROM holdfast.webhook_endpoints WHERE channel IS NULL),
                   EXISTS (SELECT FROM holdfast.webhook_endpoints WHERE key_id = $1)";
    sqlx::query_as(sql).bind(key_id).fetch_one(db).await
}

pub async fn load(db: &Db, asks: &[Ask], busy: &[i64], budget: i64) -> sqlx::Result<Vec<Delivery>> {
    sqlx::query_as("SELECT * FROM holdfast.load_webhooks($1, $2, $3)")
        .bind(Json(asks))
        .bind(busy)
        .bind(budget)
        .fetch_all(db)
        .await
}

pub async fn settle(db: &Db, outcomes: &[Outcome], healths: &[HealthChange]) -> sqlx::Result<()> {
    let (plain, mut others): (Vec<&Outcome>, Vec<&Outcome>) =
        outcomes.iter().partition(|it| it.is_plain_success());
    let is_all_plain = others.is_empty() && healths.is_empty();
    if is_all_plain && finish(db, &plain).await? {
        return Ok(());
    }
    let mut tx = db.begin().await?;
    if is_all_plain || !finish(&mut tx, &plain).await? {
        others.extend(plain);
    }
    sqlx::query("SELECT holdfast.settle_webhooks($1, $2)")
        .bind(Json(others))
        .bind(Json(healths))
        .execute(&mut tx)
        .await?;
    tx.commit().await
}

/// The cheap way to settle successes. Returns whether it reached them all.
async fn finish(db: impl PgExecutor<'_>, successes: &[&Outcome]) -> sqlx::Result<bool> {
    if successes.is_empty() {
        return Ok(true);
    }
    let ids: Vec<i64> = successes.iter().map(|it| it.id).collect();
    let endpoints: Vec<&str> = successes.iter().map(|it| it.endpoint.as_str()).collect();
    let positions: Vec<i64> = successes.iter().map(|it| it.position).collect();
    sqlx::query_scalar("SELECT holdfast.finish_webhooks($1, $2, $3) = cardinality($1)")
        .bind(ids)
        .bind(endpoints)
        .bind(positions)
        .fetch_one(db)
        .await
}

pub async fn relay(db: &Db, endpoint: &str, publications: &[Publication]) -> sqlx::Result<()> {
    sqlx::query("SELECT holdfast.relay_webhooks($1, $2)")
        .bind(endpoint)
        .bind(Json(publications))
        .execute(db)
        .await
        .map(drop)
}

pub async fn last_accepted(db: &Db, endpoint: &str) -> sqlx::Result<Option<Entry>> {
    sqlx::query_as(include_str!("last_accepted.sql"))
        .bind(endpoint)
        .fetch_optional(db)
        .await
}

pub async fn row_after(db: &Db, change: &Entry) -> sqlx::Result<FullRow> {
    let sql = r#"SELECT fields AS "row", unknown AS row_unknown
                 FROM holdfast.webhook_row($1, $2, $3, $4)"#;
    sqlx::query_as(sql)
        .bind(&change.entity_type)
        .bind(&change.entity_id)
        .bind(change.occurred_at)
        .bind(&change.tenant)
        .fetch_one(db)
        .await
}
