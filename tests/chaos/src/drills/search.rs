//! Drills of the indices, the tracked tables and the vectors.

use anyhow::Result;

use super::judge::{follow, is_named, is_not_named, is_reported, resumes};
use super::work::Work;
use crate::diagnosis::Cause;
use crate::faults::partial;
use crate::wait::{MINUTE, until};
use crate::world::{REFUSED_NUMBER, World};

pub async fn blocked_index(world: &World) -> Result<()> {
    let cause = Cause::new("search", &[&["atlas"], &["cluster_block"]]);
    let held = async {
        let work = Work::document(world, "atlas").await?;
        is_reported(world, &work, cause).await?;
        other_types_go_on(world).await?;
        Ok(work)
    };
    let work = partial::block_index(world, "atlas", held).await?;
    resumes(world, &work, cause).await
}

pub async fn hanging_index(world: &World) -> Result<()> {
    let cause = Cause::new("search", &[&["atlas"], &["did not answer", "timeout"]]);
    let held = async {
        let work = Work::document(world, "atlas").await?;
        is_reported(world, &work, cause).await?;
        other_types_go_on(world).await?;
        Ok(work)
    };
    let work = partial::hang_index(world, "atlas", held).await?;
    resumes(world, &work, cause).await
}

pub async fn locked_table(world: &World) -> Result<()> {
    let cause = Cause::new("search", &[&["shelves"], &[" lock"]]);
    let work = Work::Document {
        entity_type: "shelves",
        id: "top".to_owned(),
    };
    let held = async {
        is_reported(world, &work, cause).await?;
        other_types_go_on(world).await
    };
    let insert = "INSERT INTO shelves VALUES ('top', 0)";
    partial::write_and_lock(world, insert, "shelves", held).await?;
    resumes(world, &work, cause).await
}

/// Only the command that status suggests exports it again.
pub async fn renamed_column(world: &World) -> Result<()> {
    let cause = Cause::new("tracking", &[&["shelves"], &["renamed"]]);
    world.hold("ALTER TABLE shelves RENAME n TO height").await?;
    follow(world, &is_named(world, cause).await?).await?;
    let has_new_name = async || {
        let document = world.document("shelves", "top").await;
        document.is_some_and(|it| it["height"] == 0)
    };
    until(MINUTE, "the column's new name", has_new_name).await?;
    is_not_named(world, cause).await
}

pub async fn disabled_trigger(world: &World) -> Result<()> {
    let cause = Cause::new("tracking", &[&["shelves"], &["disabled"]]);
    let unseen = "ALTER TABLE shelves DISABLE TRIGGER USER; INSERT INTO shelves VALUES ('low', 0)";
    world.hold(unseen).await?;
    let work = Work::Document {
        entity_type: "shelves",
        id: "low".to_owned(),
    };
    follow(world, &is_named(world, cause).await?).await?;
    resumes(world, &work, cause).await
}

pub async fn poisoned_event(world: &World) -> Result<()> {
    let cause = Cause::new("search", &[&["dead letter"], &["memo"]]);
    partial::put_poison(world, "memo", "poisoned").await?;
    Work::document(world, "memo").await?.finishes(world).await?;
    follow(world, &is_named(world, cause).await?).await?;

    let mend = "SELECT holdfast.put_document('memo', 'poisoned', '{}')";
    world.hold(mend).await?;
    world
        .operate("dlq replay search --entity-type memo --wait")
        .await?;
    is_not_named(world, cause).await
}

pub async fn model_down(world: &World) -> Result<()> {
    let cause = Cause::new("search_embeddings", &[&["model server"], &["loading"]]);
    let held = async {
        let work = Work::vector(world, 7).await?;
        is_reported(world, &work, cause).await?;
        Work::document(world, "verse")
            .await?
            .finishes(world)
            .await?;
        anyhow::Ok(work)
    };
    let work = world.model.down.during(held).await?;
    resumes(world, &work, cause).await
}

pub async fn refused_text(world: &World) -> Result<()> {
    let cause = Cause::new("search_embeddings", &[&["dead letter"]]);
    Work::vector(world, REFUSED_NUMBER).await?;
    Work::vector(world, 8).await?.finishes(world).await?;
    follow(world, &is_named(world, cause).await?).await?;

    let delete = format!("SELECT holdfast.delete_document('verse', '{REFUSED_NUMBER}')");
    world.hold(&delete).await?;
    world.operate("dlq replay search_embeddings --all").await?;
    is_not_named(world, cause).await
}

async fn other_types_go_on(world: &World) -> Result<()> {
    Work::document(world, "label").await?.finishes(world).await
}
