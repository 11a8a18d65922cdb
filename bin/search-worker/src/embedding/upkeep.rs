//! Serving the queue once there is one, and saying how each type's vectors stand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use outbox_core::{Failure, Worker};
use runtime::lock;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;
use store::Db;

use super::delivery::Embeddings;
use super::queue::QUEUE;
use super::{Recipe, Template, meters, prune, storage};
use crate::registry::Role;
use crate::source::{self, Entity, Reader};
use crate::writer::Writer;

const INTERVAL: Duration = Duration::from_secs(3);

/// How many documents are searched for the fields that a template names.
const SAMPLE: usize = 20;

/// One type's entry under `embeddings` in the worker's status.
#[derive(Default, Serialize)]
struct TypeStatus {
    awaiting: i64,
    has_index: bool,
    /// Whether the settings ask for other vectors than the live index has.
    needs_rebuild: bool,
    unknown_fields: Vec<String>,
    /// If so, all its documents have the same fields.
    is_tracked: bool,
}

type Statuses = BTreeMap<String, TypeStatus>;

pub fn start(worker: Worker, writer: Arc<Writer>) {
    meters::declare();
    let daemon = worker.daemon().clone();
    // Reported even while it is empty: status knows an older worker by its absence.
    let statuses: Arc<Mutex<Statuses>> = Arc::default();
    let reported = statuses.clone();
    daemon.report(move || json!({"embeddings": *lock(&reported)}));
    let max_silence = writer.db.worst_case() * 2;
    daemon
        .clone()
        .spawn("embeddings", max_silence, |pulse| async move {
            // The other loops report a database that is down.
            while writer.db.ready(&pulse).await && !is_in_use(&writer).await.unwrap_or(false) {
                pulse.sleep(INTERVAL).await;
            }
            if pulse.is_stopping() {
                return Ok(());
            }
            worker.serve(QUEUE, Embeddings::new(writer.clone()))?;
            let state = daemon.dependency("vectors");
            let mut pause = INTERVAL;
            while writer.db.ready(&pulse).await {
                let began = Instant::now();
                match pulse.idle(pass(&writer, &statuses)).await {
                    Some(Ok(())) => {
                        state.up();
                        // Counting a long backlog is slow, so it gets a tenth of the time. A pass
                        // that fails may have been slow for another reason.
                        pause = (began.elapsed() * 10).clamp(INTERVAL, INTERVAL * 10);
                    }
                    Some(Err(failure)) => state.down(failure),
                    None => break,
                }
                pulse.sleep(pause).await;
            }
            Ok(())
        });
}

/// A worker with no such settings serves the queue too, since an index may outlive them.
async fn is_in_use(writer: &Writer) -> sqlx::Result<bool> {
    if writer.settings.embedded_types().next().is_some() {
        return storage::register(&writer.db).await.map(|()| true);
    }
    sqlx::query_scalar("SELECT EXISTS (SELECT FROM holdfast.projections WHERE name = $1)")
        .bind(QUEUE)
        .fetch_one(&writer.db)
        .await
}

async fn pass(writer: &Writer, statuses: &Mutex<Statuses>) -> Result<(), Failure> {
    let configured: Vec<_> = writer.settings.embedded_types().collect();
    let types: Vec<(String, i64, bool)> = sqlx::query_as(include_str!("storage/types.sql"))
        .bind(configured)
        .fetch_all(&writer.db)
        .await?;
    let mut fresh = Statuses::new();
    for (entity_type, awaiting, is_tracked) in types {
        let status = TypeStatus {
            awaiting,
            is_tracked,
            ..inspect(writer, &entity_type).await?
        };
        fresh.insert(entity_type, status);
    }
    show(&mut lock(statuses), fresh);
    prune::take_turn(writer).await
}

fn show(shown: &mut Statuses, fresh: Statuses) {
    for entity_type in shown.keys().chain(fresh.keys()) {
        let awaiting = fresh.get(entity_type).map_or(0, |status| status.awaiting);
        meters::awaiting(entity_type, awaiting);
    }
    let is_mismatched =
        |it: &&TypeStatus| it.needs_rebuild || (it.is_tracked && !it.unknown_fields.is_empty());
    meters::mismatched(fresh.values().filter(is_mismatched).count());
    *shown = fresh;
}

async fn inspect(writer: &Writer, entity_type: &str) -> Result<TypeStatus, Failure> {
    let indices = writer.indices(&writer.db, entity_type).await?;
    let Some(live) = indices.iter().find(|index| index.role == Role::Live) else {
        return Ok(TypeStatus::default());
    };
    let mut status = TypeStatus {
        has_index: true,
        needs_rebuild: live.embedding != writer.settings.recipe(entity_type),
        ..TypeStatus::default()
    };
    if let Some(recipe) = &live.embedding {
        // Search reports a source that cannot be read.
        let unknown = unknown_fields(&writer.db, entity_type, recipe).await;
        status.unknown_fields = unknown.unwrap_or_default();
    }
    Ok(status)
}

/// The fields that the template names, and that none of the type's first documents has.
pub async fn unknown_fields(
    db: &Db,
    entity_type: &str,
    recipe: &Recipe,
) -> Result<Vec<String>, Failure> {
    let ids = source::scan(db, entity_type, None, SAMPLE).await?;
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    let entities = Reader::new(db, entity_type, ids).next().await?;
    let mut known = BTreeSet::new();
    for (_, entity) in entities.unwrap_or_default() {
        if let Entity::Present(document) = entity {
            let fields = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&document);
            known.extend(fields.unwrap_or_default().into_keys());
        }
    }
    // A template that cannot be rendered shows in its dead letters.
    let named = Template::of(recipe)?.fields().unwrap_or_default();
    let is_unknown = |name: &String| !known.is_empty() && !known.contains(name);
    Ok(named.into_iter().filter(is_unknown).collect())
}
