//! The same 100,000 documents, each with a field of its author. One author has a thousand.

use std::time::Instant;

use serde_json::json;
use testkit::{Database, OpenSearch};

use super::{ROWS, bodies, indexed, pgsync, track, until_idle, worker};
use crate::rig::{Rig, settle};

const ROW: &str = "search with related rows";

const DOCUMENTS: &str = "
    SELECT docs.id, body, revision FROM docs JOIN authors ON authors.id = author_id";

pub async fn throughput(rig: &Rig) -> anyhow::Result<()> {
    let bodies = bodies();
    // The JVM needs this long to reach its speed.
    for _ in 0..2 {
        super::bulks(&bodies).await?;
    }
    for _ in 0..rig.runs {
        holdfast(rig, &bodies).await?;
        peer(rig, &bodies).await?;
    }
    Ok(())
}

async fn fill(db: &Database, bodies: &[String]) -> anyhow::Result<()> {
    db.execute(
        "CREATE TABLE authors (id int PRIMARY KEY, revision int);
         INSERT INTO authors SELECT generate_series(0, 99), 0;
         CREATE TABLE docs (id int PRIMARY KEY, author_id int REFERENCES authors, body text);
         CREATE INDEX ON docs (author_id)",
    )
    .await;
    let insert = "INSERT INTO docs SELECT id, id % 100, body
                  FROM unnest($1::text[]) WITH ORDINALITY AS given (body, id)";
    sqlx::query(insert).bind(bodies).execute(db.pool()).await?;
    settle(db).await
}

/// Changes every author, and returns when that committed.
async fn change(db: &Database) -> Instant {
    db.execute("UPDATE authors SET revision = revision + 1")
        .await;
    Instant::now()
}

async fn holdfast(rig: &Rig, bodies: &[String]) -> anyhow::Result<()> {
    let db = rig.database().await;
    let search = OpenSearch::connect().await;
    fill(&db, bodies).await?;
    let worker = worker(rig, &db, &search).start().await;
    worker.ready().await;
    let related = "authors.id = docs.author_id";
    let options = ["--query", DOCUMENTS, "--related", related];
    let alias = track(rig, &db, &search, &options).await?;

    let figures = &rig.figures;
    let took = indexed(&search, &alias, 0, Instant::now()).await?;
    figures.rate(&format!("{ROW}, first load: Holdfast"), ROWS, took);
    until_idle(&db).await?;
    let took = indexed(&search, &alias, 1, change(&db).await).await?;
    figures.rate(&format!("{ROW}, changes: Holdfast"), ROWS, took);
    Ok(())
}

async fn peer(rig: &Rig, bodies: &[String]) -> anyhow::Result<()> {
    let db = Database::create().await;
    fill(&db, bodies).await?;
    let nodes = json!({
        "table": "docs",
        "columns": ["id", "body"],
        "children": [{
            "table": "authors",
            "columns": ["revision"],
            "label": "revision",
            "relationship": {"variant": "scalar", "type": "one_to_one"},
        }],
    });
    pgsync::measure(rig, ROW, &db, nodes, async || change(&db).await).await
}
