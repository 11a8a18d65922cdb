//! Faults in a part of a server that is up. The storm and the drills share them, so each is a
//! function that holds the fault while a `body` runs.

use anyhow::Result;
use serde_json::{Value, json};
use sqlx::Executor;
use testkit::http_client;
use tokio::time::sleep;

use super::recovery::{lasts_and_shows, shows};
use crate::plan::{Fault, PartialFault};
use crate::wait::{MINUTE, until};
use crate::world::{POISON, World};

/// What runs while a fault is on.
pub trait Body<T = ()>: Future<Output = Result<T>> {}

impl<T, F: Future<Output = Result<T>>> Body<T> for F {}

/// In the storm.
pub async fn inject(world: &World, kind: PartialFault, fault: &Fault) -> Result<()> {
    let search_worker = world.elder("search-worker");
    let lasts = async {
        sleep(fault.lasts).await;
        Ok(())
    };
    match kind {
        PartialFault::TooManyRequests => {
            let shown = lasts_and_shows(world, search_worker, "sink", fault);
            world.search_faults.too_many_requests.during(shown).await
        }
        PartialFault::BlockIndex => {
            let _turn = world.search_turn.lock().await;
            let is_blocked = |status: &Value| status["blocked_entity_types"].get("book").is_some();
            let shown = async {
                lasts
                    .await
                    .and(shows(world, search_worker, is_blocked).await)
            };
            block_index(world, "book", shown).await
        }
        PartialFault::HangIndex => {
            let _turn = world.search_turn.lock().await;
            hang_index(world, fault.pick(["book", "rows"]), lasts).await
        }
        PartialFault::PoisonEvent => {
            let _turn = world.postgres_turn.lock().await;
            let id = format!("bad-crash-{}", fault.choice);
            put_poison(world, "book", &id).await?;
            let letter = format!("search crash {id}");
            world.ledger.borrow_mut().poison.insert(letter);
            Ok(())
        }
        // It stops the table's producers too, which leaves the worker nothing to stall on.
        PartialFault::LockTable => {
            let _turn = world.postgres_turn.lock().await;
            lock(world, "rows", lasts).await
        }
        PartialFault::LockTimeline => {
            let _turn = world.postgres_turn.lock().await;
            let shown = lasts_and_shows(world, world.elder("chronicle-worker"), "sink", fault);
            lock(world, "holdfast.chronicle_entries", shown).await
        }
        PartialFault::ReadOnly => {
            let _turn = world.postgres_turn.lock().await;
            read_only(
                world,
                lasts_and_shows(world, search_worker, "postgres", fault),
            )
            .await
        }
        PartialFault::FailOneNode => {
            fault
                .pick(world.nodes())
                .fails_every_job
                .during(lasts)
                .await
        }
        PartialFault::ModelDown => world.model.down.during(lasts).await,
        PartialFault::ModelHangs => world.model.hangs.during(lasts).await,
        PartialFault::ModelGarbles => world.model.garbles.during(lasts).await,
        PartialFault::DenyChannels => deny_channels(world, lasts).await,
        PartialFault::LimitEachCall => world.rpc_faults.limit_each_call.during(lasts).await,
        PartialFault::RefuseWideRanges => world.rpc_faults.refuse_wide_ranges.during(lasts).await,
    }
}

pub async fn block_index<T>(world: &World, entity_type: &str, body: impl Body<T>) -> Result<T> {
    let block = async |on: bool| {
        let request = http_client().put(world.index_url(entity_type, "_settings"));
        let request = request.json(&json!({"index.blocks.write": on}));
        request.send().await?.error_for_status()
    };
    block(true).await?;
    let outcome = body.await;
    block(false).await?;
    outcome
}

pub async fn hang_index<T>(world: &World, entity_type: &str, body: impl Body<T>) -> Result<T> {
    let index = world.start_of_index_name(entity_type);
    world.search_faults.hanging().insert(index.clone());
    let outcome = body.await;
    world.search_faults.hanging().remove(&index);
    outcome
}

/// Stores a document that the search server answers with 500.
pub async fn put_poison(world: &World, entity_type: &str, id: &str) -> Result<()> {
    let document = json!({"text": POISON});
    let put = format!("SELECT holdfast.put_document('{entity_type}', '{id}', '{document}')");
    world.hold(&put).await.map(drop)
}

pub async fn lock<T>(world: &World, table: &str, body: impl Body<T>) -> Result<T> {
    let _holder = world.hold(&format!("BEGIN; LOCK {table}")).await?;
    body.await
}

/// Commits `write` with the lock already in line behind it, so that no worker can read in between.
pub async fn write_and_lock(
    world: &World,
    write: &str,
    table: &str,
    body: impl Body,
) -> Result<()> {
    let mut writer = world.hold(&format!("BEGIN; {write}")).await?;
    let commit = async {
        let in_line = format!(
            "SELECT count(*) > 0 FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted"
        );
        until(MINUTE, "the lock", async || world.db.scalar(&in_line).await).await?;
        anyhow::Ok(writer.execute("COMMIT").await?)
    };
    tokio::try_join!(lock(world, table, body), commit).map(drop)
}

/// As a managed server does when its disk is full. Open sessions are affected too.
pub async fn read_only<T>(world: &World, body: impl Body<T>) -> Result<T> {
    let mut admin = world.db.admin().await;
    let mut alter = async |statement: &'static str| {
        admin.execute(statement).await?;
        admin.execute("SELECT pg_reload_conf()").await
    };
    alter("ALTER SYSTEM SET default_transaction_read_only = on").await?;
    let is_read_only = async || world.hold("CREATE TEMP TABLE probe ()").await.is_err();
    until(MINUTE, "the reload", is_read_only).await?;
    let outcome = body.await;
    alter("ALTER SYSTEM RESET default_transaction_read_only").await?;
    let is_writable = async || !is_read_only().await;
    until(MINUTE, "the reload", is_writable).await?;
    outcome
}

/// Redis denies `INFO`, which only channels need.
pub async fn deny_channels<T>(world: &World, body: impl Body<T>) -> Result<T> {
    let set = async |rule| {
        let redis = world.redis.lock().await;
        redis.execute(&["ACL", "SETUSER", "default", rule]).await;
    };
    set("-info").await;
    let outcome = body.await;
    set("+info").await;
    outcome
}

/// No scheduler can reach Postgres.
pub async fn cut_off_relay<T>(world: &World, body: impl Body<T>) -> Result<T> {
    let schedulers = world.running("scheduler");
    let links = schedulers.iter().flat_map(|scheduler| &scheduler.links);
    let to_postgres = links.filter(|link| link.dependency == "postgres");
    for link in to_postgres.clone() {
        link.proxy.refuse().await;
    }
    let outcome = body.await;
    for link in to_postgres {
        link.proxy.restore().await;
    }
    outcome
}
