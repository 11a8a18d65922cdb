//! Starting the servers and the replicas, and setting the site up.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use anyhow::Context;
use tempfile::TempDir;
use testkit::{Anvil, Database, HttpProxy, OpenSearch, Redis};
use tokio::sync::Mutex;

use super::replica::Upstream;
use super::{Release, Replica, World, settings};
use crate::clients::Client;
use crate::log::LogKeys;
use crate::wait::{MINUTE, until};
use crate::webhooks::Receivers;

/// The storm uses the table `rows` and the documents of type `book`. The drills use the others.
const TABLES: &str = "
    CREATE TABLE rows (id text PRIMARY KEY, n bigint, spare_0 int DEFAULT 0);
    CREATE TABLE shelves (id text PRIMARY KEY, n bigint)";

impl World {
    pub async fn start(release: Release) -> anyhow::Result<Self> {
        let run =
            std::env::var_os("HOLDFAST_CHAOS_RUN").context("run this through scripts/chaos")?;
        let redis = Redis::start_with(&["--appendonly", "yes", "--appendfsync", "always"]).await;
        let mut world = Self {
            release: release.into(),
            replicas: Vec::new(),
            clients: Client::all(),
            db: Database::create().await,
            search: OpenSearch::connect().await,
            redis_url: redis.url().to_owned(),
            redis: redis.into(),
            anvil: Anvil::start().await,
            mining: Mutex::default(),
            postgres_turn: Mutex::default(),
            search_turn: Mutex::default(),
            rebuild_turn: Mutex::default(),
            search_faults: Arc::default(),
            rpc_faults: Arc::default(),
            model: Arc::default(),
            receivers: Receivers::start().await,
            ledger: RefCell::default(),
            objections: RefCell::default(),
            slowest_recovery: RefCell::default(),
            stalls_seen: Cell::default(),
            alterations: Cell::default(),
            log_keys: LogKeys::generate().await?,
            run: run.into(),
            folder: TempDir::new()?,
            proxies: Vec::new(),
        };
        world.write_settings().await?;
        world.anvil.deploy_token().await;
        world.anvil.deploy_factory().await;
        // Tall enough for a tear.
        world.anvil.mine(1100).await;
        world.create_tables().await;
        if release == Release::Today {
            world.use_what_the_first_release_lacks().await?;
        }
        world.start_replicas().await;
        world.create_indices(&["book"]).await?;
        world
            .ledger
            .borrow_mut()
            .books
            .insert("first".to_owned(), 0);
        Ok(world)
    }

    async fn write_settings(&mut self) -> std::io::Result<()> {
        let model = self.model.clone();
        let server = HttpProxy::serve(move |request| {
            let model = model.clone();
            async move { model.answer(request).await }
        });
        let server = server.await;
        std::fs::write(self.config(Release::First), settings::FIRST_RELEASE)?;
        std::fs::write(self.config(Release::Today), settings::today(server.url()))?;
        self.proxies.push(server);
        Ok(())
    }

    async fn create_tables(&self) {
        self.db.execute(TABLES).await;
        let holdfast = self.unproxied(self.program(self.release.get(), "holdfast"));
        for command in [
            "migrate",
            "track rows --search --chronicle",
            "track shelves --search",
        ] {
            let command = holdfast.clone().args(command.split(' '));
            command.run().await.success();
        }
    }

    pub async fn use_what_the_first_release_lacks(&self) -> anyhow::Result<()> {
        let follow = ["track", "rows", "--follow-columns"];
        let output = self.command("holdfast").args(follow).run().await;
        anyhow::ensure!(output.code == 0, "holdfast {follow:?}: {output:?}");
        self.receivers.add_endpoints(self).await
    }

    /// The first document decides the mapping, which the poison then breaks.
    pub async fn create_indices(&self, entity_types: &[&str]) -> anyhow::Result<()> {
        for entity_type in entity_types {
            let put =
                format!(r#"SELECT holdfast.put_document('{entity_type}', 'first', '{{"n": 0}}')"#);
            self.db.execute(&put).await;
        }
        for entity_type in entity_types {
            let is_indexed = async || self.document(entity_type, "first").await.is_some();
            until(MINUTE, "the first documents", is_indexed).await?;
        }
        Ok(())
    }

    async fn start_replicas(&mut self) {
        let faults = self.search_faults.clone();
        let search_proxy = HttpProxy::start(self.search.url(), move |request| {
            let faults = faults.clone();
            async move { faults.answer(request).await }
        });
        let search_proxy = search_proxy.await;
        let faults = self.rpc_faults.clone();
        let rpc_proxy = HttpProxy::start(self.anvil.url(), move |request| {
            let faults = faults.clone();
            async move { faults.answer(request).await }
        });
        let rpc_proxy = rpc_proxy.await;

        let upstream = |setting, dependency, url| Upstream {
            setting,
            dependency,
            url,
        };
        let postgres = upstream("DATABASE_URL", "postgres", self.db.url());
        let search = upstream("ELASTICSEARCH_URL", "sink", search_proxy.url());
        let redis = upstream("REDIS_URL", "redis", &self.redis_url);
        let rpc = upstream("RPC_URLS", "rpc", rpc_proxy.url());
        let fleet: [(&str, usize, &[Upstream]); 5] = [
            ("search-worker", 2, &[postgres, search]),
            ("chronicle-worker", 2, &[postgres]),
            ("webhook-worker", 2, &[postgres]),
            ("scheduler", 3, &[redis, postgres]),
            ("indexer", 2, &[postgres, rpc]),
        ];
        let mut replicas = Vec::new();
        for (program, count, upstreams) in fleet {
            for number in 1..=count {
                replicas.push(Replica::start(self, program, number, upstreams).await);
            }
        }
        self.replicas = replicas;
        self.proxies.extend([search_proxy, rpc_proxy]);
    }
}
