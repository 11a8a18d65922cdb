//! The connection pool.
//!
//! sqlx's own pool pings with no deadline and reports every failure to connect as a timeout, which
//! hides the cause that an operator needs. Here `BEGIN` is the health check.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Object, Pool, PoolError, QueueMode};
use runtime::Pulse;
use sqlx::postgres::PgConnectOptions;
use tokio::sync::watch;

use crate::connector::Connector;
use crate::error::timed_out;
use crate::{DatabaseSettings, Tx};

pub(crate) type Pooled = Object<Connector>;

/// A pool of connections, opened on demand. Clones share it.
///
/// `&Db` is a sqlx executor that gives each statement a transaction of its own.
#[derive(Clone)]
pub struct Db {
    pool: Pool<Connector>,
    settings: Arc<DatabaseSettings>,
    pub(crate) migrated: watch::Sender<bool>,
}

impl Db {
    /// Connects to nothing yet. Fails only on settings that were not validated.
    pub fn new(settings: &DatabaseSettings) -> sqlx::Result<Self> {
        let info = settings
            .conninfo()
            .map_err(|problem| sqlx::Error::Configuration(problem.into()))?;
        for warning in &info.warnings {
            tracing::warn!("database.url: {warning}");
        }
        let connector = Connector::new(info, *settings.connect_timeout);
        Ok(Self {
            pool: pool(connector, settings.pool_size)?,
            settings: Arc::new(settings.clone()),
            migrated: watch::Sender::new(false),
        })
    }

    /// A separate pool to the same database, for what must not queue behind work.
    pub fn reserve(&self, pool_size: usize) -> sqlx::Result<Self> {
        Ok(Self {
            pool: pool(self.pool.manager().another(), pool_size)?,
            ..self.clone()
        })
    }

    /// The most connections that it opens.
    pub fn pool_size(&self) -> usize {
        self.pool.status().max_size
    }

    /// A bound on the time that one statement on `&Db` takes, for sizing a loop's silence.
    pub fn worst_case(&self) -> Duration {
        self.wait_for_connection() * 4
    }

    /// Waits until the [heartbeat](crate::heartbeat::start) has seen a current schema. Returns
    /// false on shutdown.
    pub async fn ready(&self, pulse: &Pulse) -> bool {
        let mut migrated = self.migrated.subscribe();
        pulse
            .idle(async { migrated.wait_for(|migrated| *migrated).await.is_ok() })
            .await
            .unwrap_or(false)
    }

    /// Starts a READ COMMITTED transaction whose statements each get `database.timeout`.
    pub async fn begin(&self) -> sqlx::Result<Tx> {
        self.begin_with(*self.settings.timeout).await
    }

    /// Like [`begin`](Self::begin), with another deadline for each statement and for each pause
    /// between two.
    pub async fn begin_with(&self, timeout: Duration) -> sqlx::Result<Tx> {
        let begin = |connection| Tx::begin(connection, timeout, *self.settings.connect_timeout);
        let connection = self.connection().await?;
        let reused = Object::metrics(&connection).recycle_count > 0;
        match begin(connection).await {
            // What broke this idle connection has broken the others too.
            Err(_) if reused => {
                self.pool.manager().retire_all();
                begin(self.connection().await?).await
            }
            begun => begun,
        }
    }

    /// Of the servers that the URL names, the one that work goes to.
    pub(crate) async fn server(&self) -> sqlx::Result<PgConnectOptions> {
        Ok(self.connection().await?.server.clone())
    }

    pub(crate) fn connect_timeout(&self) -> Duration {
        *self.settings.connect_timeout
    }

    fn wait_for_connection(&self) -> Duration {
        *self.settings.timeout + self.pool.manager().worst_case()
    }

    async fn connection(&self) -> sqlx::Result<Pooled> {
        let limit = self.wait_for_connection();
        match tokio::time::timeout(limit, self.pool.get()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(error),
            Ok(Err(_)) | Err(_) => Err(timed_out(
                "none of the database.pool_size connections came free",
                limit,
            )),
        }
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Db").field(&self.settings.url).finish()
    }
}

fn pool(connector: Connector, size: usize) -> sqlx::Result<Pool<Connector>> {
    Pool::builder(connector)
        .max_size(size)
        .queue_mode(QueueMode::Lifo)
        .build()
        .map_err(sqlx::Error::config)
}
