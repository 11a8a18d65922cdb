//! An application's migrations, on the tracked table while it is written to.

use crate::wait::{PATIENCE, until};
use crate::world::World;

/// Makes the next change. It does not wait in line for its lock, where it would stop the writers
/// for as long as a snapshot is held.
pub async fn alter_table(world: &World) -> anyhow::Result<()> {
    let is_made = async || {
        let _turn = world.postgres_turn.lock().await;
        let change = change(world.alterations.get());
        let alter = format!("SET lock_timeout = '1s'; ALTER TABLE rows {change}");
        let is_made = world.hold(&alter).await.is_ok();
        world.alterations.update(|count| count + u32::from(is_made));
        is_made
    };
    until(PATIENCE, "the table to be altered", is_made).await
}

/// The table begins with the column `spare_0`, and each four changes replace it with the next.
fn change(step: u32) -> String {
    let old = step / 4;
    let new = old + 1;
    match step % 4 {
        0 => format!("ADD COLUMN added_{new} int DEFAULT {new}"),
        1 => format!("RENAME added_{new} TO spare_{new}"),
        2 => format!("ALTER spare_{new} TYPE bigint USING spare_{new} + 100"),
        _ => format!("DROP COLUMN spare_{old}"),
    }
}
