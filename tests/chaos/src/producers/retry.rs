//! Requests and transactions that are repeated until they are accepted.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use testkit::http_client;
use tokio::time::sleep;

use crate::world::World;

const PAUSE: Duration = Duration::from_millis(100);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

/// A backend, which asks any scheduler.
pub struct Backend<'a> {
    world: &'a World,
    client: reqwest::Client,
}

impl<'a> Backend<'a> {
    pub fn new(world: &'a World) -> Self {
        let client = http_client();
        Self { world, client }
    }

    pub async fn post(&self, path: &str, body: &Value) -> Value {
        self.call(Method::POST, path, body).await
    }

    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        loop {
            let url = self.world.any("scheduler").url(path);
            let request = self.client.request(method.clone(), url).json(body);
            let sent = request.timeout(REQUEST_TIMEOUT).send();
            let answer = async { sent.await?.error_for_status()?.json().await };
            match answer.await {
                Ok(answer) => return answer,
                Err(_) => sleep(PAUSE).await,
            }
        }
    }
}

/// An application's connection to Postgres.
pub struct Application<'a> {
    world: &'a World,
    connection: Option<PgConnection>,
}

impl<'a> Application<'a> {
    pub fn new(world: &'a World) -> Self {
        let connection = None;
        Self { world, connection }
    }

    /// Runs `statements` in a transaction, and returns their rows if it commits. Now and then it is
    /// rolled back, or commits late, after those with higher ids.
    pub async fn transact(
        &mut self,
        statements: &str,
        random: &mut fastrand::Rng,
    ) -> Option<Vec<PgRow>> {
        let commits = random.u8(..20) > 0;
        let end = if commits { "COMMIT" } else { "ROLLBACK" };
        let delay = if random.u8(..30) == 0 { 0.7 } else { 0. };
        let sql = format!("BEGIN; {statements}; SELECT pg_sleep({delay}); {end}");
        loop {
            match self.fetch(&sql).await {
                Ok(rows) => return commits.then_some(rows),
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    async fn fetch(&mut self, sql: &str) -> sqlx::Result<Vec<PgRow>> {
        let mut connection = match self.connection.take() {
            Some(open) => open,
            None => PgConnection::connect(self.world.db.url()).await?,
        };
        let rows = connection.fetch_all(AssertSqlSafe(sql)).await?;
        self.connection = Some(connection);
        Ok(rows)
    }
}
