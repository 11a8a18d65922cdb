//! What the servers hold at the end, read with plain SQL, HTTP and Redis commands.

mod chain;
mod search;

use std::collections::HashMap;

use serde_json::Value;
use sqlx::{Connection, PgConnection};

pub use chain::Chain;

use crate::world::{World, embedded_number};

#[derive(Clone)]
pub struct Evidence {
    /// Ids and numbers: in Postgres, and in the index.
    pub stored_books: Vec<(String, i64)>,
    pub indexed_books: Vec<(String, i64)>,
    pub stored_rows: Vec<(String, i64)>,
    /// The number that each row's vector was made from.
    pub embedded_rows: Vec<(String, i64)>,
    /// Each row whole, with the columns that the table has now.
    pub stored_columns: Vec<String>,
    pub indexed_columns: Vec<String>,
    /// The numbers of the writers' events.
    pub entries: Vec<i64>,
    /// The id of every entry, the rows' and the drills' too.
    pub event_ids: Vec<i64>,
    pub mined: Chain,
    pub indexed: Chain,
    /// As in [`Ledger::poison`](crate::ledger::Ledger::poison).
    pub dead_letters: Vec<String>,
    /// Whatever is still waiting, each with how much.
    pub unfinished: Vec<(&'static str, i64)>,
}

const WAITING: &str = "
    SELECT
        (SELECT count(*) FROM holdfast.outbox_events WHERE status IN ('pending', 'processing')),
        (SELECT count(*) FROM holdfast.sync_gaps),
        (SELECT last_synced_block FROM holdfast.sync_checkpoints)";

/// A producer that is unsure of its commit puts its document again, which is a second event. One
/// that crashes the server may lose its last attempt to a fault first, so its reason is left out.
const FAILED: &str = "
    SELECT DISTINCT concat_ws(
        ' ', 'search', CASE WHEN entity_id LIKE 'bad-crash-%' THEN 'crash' ELSE error_reason END,
        entity_id)
    FROM holdfast.search_outbox_events WHERE status = 'failed'
    UNION ALL
    SELECT concat_ws(' ', projection, error_reason, entity_id)
    FROM holdfast.outbox_events WHERE status = 'failed' AND projection <> 'search'";

const BOOKS: &str = "
    SELECT entity_id, (document ->> 'n')::bigint FROM holdfast.documents
    WHERE entity_type = 'book' AND entity_id NOT LIKE 'bad-%'";

const ROWS: &str = "SELECT id, n FROM rows";

const WHOLE_ROWS: &str = "SELECT to_jsonb(rows) FROM rows";

const ENTRIES: &str = "
    SELECT coalesce((payload ->> 'n')::bigint, -1) FROM holdfast.chronicle_entries
    WHERE entity_type = 'book'";

const EVENT_IDS: &str = "SELECT event_id FROM holdfast.chronicle_entries";

impl Evidence {
    pub async fn gather(world: &World) -> anyhow::Result<Self> {
        let db = &mut PgConnection::connect(world.db.url()).await?;
        let (events, gaps, cursor): (_, _, i64) =
            sqlx::query_as(WAITING).fetch_one(&mut *db).await?;
        let lag = world.anvil.head().await.cast_signed() - cursor;
        let mut unfinished = vec![("events", events), ("gaps", gaps), ("blocks", lag)];

        let mut dead_letters: Vec<String> = sqlx::query_scalar(FAILED).fetch_all(&mut *db).await?;
        let redis = world.redis.lock().await;
        for scheduler in world.running("scheduler") {
            let key = |name| format!("lingua:streams:{{instance:{}}}:{name}", scheduler.name);
            unfinished.push(("messages", redis.query(&["XLEN", &key("inbox")]).await));
            let letters: Vec<(String, HashMap<String, String>)> =
                redis.query(&["XRANGE", &key("dlq"), "-", "+"]).await;
            dead_letters.extend(letters.iter().map(|(_, fields)| scheduler_letter(fields)));
        }

        let books = search::documents(world, "book").await?;
        let rows = search::documents(world, "rows").await?;
        let whole_rows: Vec<Value> = sqlx::query_scalar(WHOLE_ROWS).fetch_all(&mut *db).await?;
        Ok(Self {
            stored_books: sqlx::query_as(BOOKS).fetch_all(&mut *db).await?,
            indexed_books: numbers(&books, |book| book["n"].as_i64()),
            stored_rows: sqlx::query_as(ROWS).fetch_all(&mut *db).await?,
            embedded_rows: numbers(&rows, embedded_number),
            stored_columns: whole_rows.iter().map(search::columns).collect(),
            indexed_columns: rows.iter().map(|(_, row)| search::columns(row)).collect(),
            entries: sqlx::query_scalar(ENTRIES).fetch_all(&mut *db).await?,
            event_ids: sqlx::query_scalar(EVENT_IDS).fetch_all(&mut *db).await?,
            mined: Chain::mined(world).await,
            indexed: Chain::stored(db).await?,
            dead_letters,
            unfinished,
        })
    }
}

/// With -1 for a document that has none.
fn numbers(documents: &[(String, Value)], read: fn(&Value) -> Option<i64>) -> Vec<(String, i64)> {
    let number = |(id, document): &(String, Value)| (id.clone(), read(document).unwrap_or(-1));
    documents.iter().map(number).collect()
}

/// The patrol repairs what the queue loses, which would hide a loss from the checker.
pub async fn patrol_found_nothing(world: &World) -> anyhow::Result<()> {
    let drifted = "SELECT to_jsonb(patrol)::text FROM holdfast.search_patrols AS patrol
                   WHERE drift_found_at IS NOT NULL";
    let db = &mut PgConnection::connect(world.db.url()).await?;
    let drifted: Vec<String> = sqlx::query_scalar(drifted).fetch_all(db).await?;
    anyhow::ensure!(drifted.is_empty(), "it found drift: {drifted:?}");
    Ok(())
}

fn scheduler_letter(fields: &HashMap<String, String>) -> String {
    // A job that always fails may lose its last attempt to a fault first, so its reason is left
    // out.
    if !fields["src_stream"].ends_with(":inbox") {
        return format!("scheduler job {}", fields["id"]);
    }
    let envelope: Value = serde_json::from_str(&fields["payload"]).unwrap_or_default();
    format!(
        "scheduler {} {}",
        fields["reason"],
        envelope["session_id"].as_str().unwrap_or_default()
    )
}
