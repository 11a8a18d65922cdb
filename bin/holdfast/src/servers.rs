//! The servers that commands use. Each is needed only by the commands that ask for it.

use std::str::FromStr;
use std::sync::Mutex;

use runtime::{Config, ConfigError, Settings, lock};
use store::{DatabaseSettings, Db};
use streams_core::{InstanceId, RedisSettings, StreamSettings, Streams};

pub struct Servers {
    config: Mutex<Config>,
}

impl Servers {
    pub fn new(config: Config) -> Self {
        Self { config: Mutex::new(config) }
    }

    pub fn settings<S: Settings>(&self) -> Result<S, ConfigError> {
        lock(&self.config).section()
    }

    /// Whether anything in the section `S` has been set.
    pub fn is_configured<S: Settings>(&self) -> bool {
        lock(&self.config).mentions::<S>()
    }

    /// Postgres, in whatever state its schema is.
    pub fn unchecked_db(&self) -> anyhow::Result<Db> {
        Ok(Db::new(&self.settings::<DatabaseSettings>()?)?)
    }

    /// Postgres, with a current schema.
    pub async fn db(&self) -> anyhow::Result<Db> {
        let db = self.unchecked_db()?;
        store::migrations::require(&db).await.map(|()| db)
    }

    /// The scheduler's Redis.
    pub fn streams(&self) -> anyhow::Result<Streams> {
        let name = InstanceId::from_str("holdfast").map_err(anyhow::Error::msg)?;
        Ok(Streams::new(self.settings()?, self.settings()?, name))
    }

    pub fn report(&self) -> Result<String, ConfigError> {
        if self.is_configured::<DatabaseSettings>() {
            self.settings::<DatabaseSettings>()?;
        }
        self.settings::<outbox_core::OutboxSettings>()?;
        self.settings::<RedisSettings>()?;
        self.settings::<StreamSettings>()?;
        Ok(lock(&self.config).report())
    }
}
