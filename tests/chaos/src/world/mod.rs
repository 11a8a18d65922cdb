//! The servers, the replicas and the clients of a run.

mod model;
mod replica;
mod rpc_proxy;
mod search_proxy;
mod settings;
mod setup;
mod switch;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;
use testkit::{Anvil, Database, HttpProxy, OpenSearch, Program, Redis, http_client};
use tokio::sync::Mutex;

use model::Model;
pub use model::{REFUSED_NUMBER, embedded_number};
pub use replica::{Footprint, Replica, is_down};
use rpc_proxy::RpcFaults;
pub use search_proxy::POISON;
use search_proxy::SearchFaults;
pub use switch::Switch;

use crate::clients::{Client, Role};
use crate::ledger::Ledger;
use crate::log::LogKeys;
use crate::wait::POLL;
use crate::webhooks::{Receivers, SECRET_KEY};

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// As `scripts/build-released` made it.
    First,
    Today,
}

pub struct World {
    /// That of the oldest replica.
    pub release: Cell<Release>,
    pub replicas: Vec<Replica>,
    pub clients: Vec<Client>,
    pub db: Database,
    pub search: OpenSearch,
    pub redis: Mutex<Redis>,
    pub anvil: Anvil,
    /// Held while the chain is written to: Anvil cannot reorganise and mine at once.
    pub mining: Mutex<()>,
    /// Held by the faults that cannot overlap each other on Postgres.
    pub postgres_turn: Mutex<()>,
    /// The same for the search server.
    pub search_turn: Mutex<()>,
    /// Held by a rebuild, since a second one would take it over.
    pub rebuild_turn: Mutex<()>,
    pub search_faults: Arc<SearchFaults>,
    pub rpc_faults: Arc<RpcFaults>,
    pub model: Arc<Model>,
    pub receivers: Receivers,
    pub ledger: RefCell<Ledger>,
    pub objections: RefCell<Vec<String>>,
    pub slowest_recovery: RefCell<(Duration, String)>,
    pub stalls_seen: Cell<u32>,
    /// How often the table `rows` has been altered.
    pub alterations: Cell<u32>,
    pub log_keys: LogKeys,
    redis_url: String,
    /// The folder of `scripts/chaos`, whose servers these are.
    run: PathBuf,
    folder: TempDir,
    proxies: Vec<HttpProxy>,
}

/// A program that was built beside this one, with no settings.
pub fn built(name: &str) -> Program {
    let beside_us = std::env::current_exe().unwrap_or_default();
    Program::at(beside_us.with_file_name(name))
}

impl World {
    /// Returns once no replica is of the first release.
    pub async fn is_upgraded(&self) {
        while self.release.get() == Release::First {
            tokio::time::sleep(POLL).await;
        }
    }

    fn program(&self, release: Release, name: &str) -> Program {
        let checkpoints = self.folder.path().join("checkpoints");
        let signing_key = &self.log_keys.signing_key;
        let program = match release {
            Release::First => Program::released(name),
            Release::Today => built(name)
                .env("HOLDFAST_CHRONICLE__SIGNING_KEY", signing_key)
                .env("HOLDFAST_CHRONICLE__CHECKPOINT_URL", checkpoints)
                .env("HOLDFAST_WEBHOOKS__SECRET_KEY", SECRET_KEY),
        };
        program
            .env("HOLDFAST_CONFIG", self.config(release))
            .env("HOLDFAST_SEARCH__PREFIX", self.search.prefix())
    }

    fn config(&self, release: Release) -> PathBuf {
        self.folder.path().join(match release {
            Release::First => "first.toml",
            Release::Today => "today.toml",
        })
    }

    fn unproxied(&self, program: Program) -> Program {
        program.envs([
            ("DATABASE_URL", self.db.url()),
            ("ELASTICSEARCH_URL", self.search.url()),
            ("REDIS_URL", &self.redis_url),
            ("RPC_URLS", self.anvil.url()),
        ])
    }

    /// An operator's command, with no proxy in its way.
    pub fn command(&self, name: &str) -> Program {
        self.unproxied(self.program(Release::Today, name))
    }

    /// Runs `holdfast` with a command that changes something, and must succeed.
    pub async fn operate(&self, command: &str) -> anyhow::Result<()> {
        let holdfast = self.command("holdfast").args(command.split(' '));
        let output = holdfast.args(["--by=chaos", "--reason=chaos"]).run().await;
        anyhow::ensure!(output.code == 0, "holdfast {command}: {output:?}");
        Ok(())
    }

    /// Runs `sql` on a connection of its own, which keeps any transaction open until it is dropped.
    pub async fn hold(&self, sql: &str) -> anyhow::Result<PgConnection> {
        let mut connection = PgConnection::connect(self.db.url()).await?;
        connection.execute(AssertSqlSafe(sql)).await?;
        Ok(connection)
    }

    pub fn alias(&self, entity_type: &str) -> String {
        format!("{}-{entity_type}", self.search.prefix())
    }

    /// A bulk names the index itself, and not its alias.
    pub fn start_of_index_name(&self, entity_type: &str) -> String {
        format!("{}_{entity_type}_", self.search.prefix())
    }

    /// The URL of `path` under the type's alias, with no proxy in the way.
    pub fn index_url(&self, entity_type: &str, path: &str) -> String {
        format!("{}/{}/{path}", self.search.url(), self.alias(entity_type))
    }

    /// As the index has it.
    pub async fn document(&self, entity_type: &str, id: &str) -> Option<Value> {
        let url = self.index_url(entity_type, &format!("_source/{id}"));
        let answer = http_client().get(url).send().await.ok()?;
        answer.error_for_status().ok()?.json().await.ok()
    }

    pub fn running(&self, program: &str) -> Vec<&Replica> {
        let replicas = self.replicas.iter();
        replicas.filter(|it| it.program == program).collect()
    }

    pub fn elder(&self, program: &str) -> &Replica {
        self.running(program)[0]
    }

    pub fn any(&self, program: &str) -> &Replica {
        let replicas = self.running(program);
        replicas[fastrand::usize(..replicas.len())]
    }

    pub fn client(&self, id: &str) -> &Client {
        let client = self.clients.iter().find(|client| client.id == id);
        client.expect("a client with this id")
    }

    pub fn nodes(&self) -> Vec<&Client> {
        let clients = self.clients.iter();
        clients.filter(|client| client.role == Role::Node).collect()
    }

    /// Fails the run, and lets it go on.
    pub fn object(&self, objection: String) {
        eprintln!("OBJECTION: {objection}");
        self.objections.borrow_mut().push(objection);
    }

    /// Objects if `outcome` is an error.
    pub fn object_to(&self, what: &str, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            self.object(format!("{what}: {error:#}"));
        }
    }

    /// The process id of a server that `scripts/chaos` starts again whenever it is killed.
    pub fn server_pid(&self, name: &str) -> anyhow::Result<i32> {
        let file = self.run.join(format!("{name}.current"));
        Ok(std::fs::read_to_string(file)?.trim().parse()?)
    }

    /// Of the elders.
    pub fn footprints(&self) -> Vec<Footprint> {
        let elders = self.replicas.iter().filter(|replica| replica.is_elder);
        elders.filter_map(Replica::footprint).collect()
    }

    pub fn last_words(&self) -> String {
        self.replicas.iter().map(Replica::last_words).collect()
    }
}
