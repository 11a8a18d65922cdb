//! The change of every row, with several workers.

use testkit::OpenSearch;

use super::{ROWS, bodies, change, fill, indexed, track, until_idle, worker};
use crate::rig::Rig;
use crate::scaling::{Meter, start_replicas};

pub async fn measure(rig: &Rig, counts: &[usize]) -> anyhow::Result<()> {
    let db = rig.database().await;
    let search = OpenSearch::connect().await;
    let program = worker(rig, &db, &search);
    fill(&db, &bodies()).await?;
    let first = program.start().await;
    first.ready().await;
    let alias = track(rig, &db, &search, &[]).await?;
    // The JVM needs this long to reach its speed.
    let mut revision = 0;
    while revision < 3 {
        until_idle(&db).await?;
        revision += 1;
        indexed(&search, &alias, revision, change(&db).await).await?;
    }
    first.terminate().await;

    for _ in 0..rig.runs {
        for &replicas in counts {
            revision += 1;
            let committed = change(&db).await;
            let meter = Meter::start(rig, "search", replicas)?;
            let workers = start_replicas(&program, replicas).await;
            until_idle(&db).await?;
            meter.stop(ROWS, &workers)?;
            indexed(&search, &alias, revision, committed).await?;
        }
    }
    Ok(())
}
