//! A million rows.

use std::time::Duration;

use testkit::eventually_within;

use crate::site::Site;

#[tokio::test]
async fn a_million_row_update_ends_indexed_and_recorded_in_bounded_memory() {
    let site = Site::new().await;
    site.db
        .execute(
            "CREATE TABLE rows (id int PRIMARY KEY, n int); INSERT INTO rows SELECT generate_series(1, 1000000), 0",
        )
        .await;
    site.holdfast(&["track", "rows", "--search", "--chronicle"]).await.success();
    site.db.execute("UPDATE rows SET n = id % 7 + 1").await;
    let workers = [site.start("search-worker").await, site.start("chronicle-worker").await];

    let mut most_memory = 0f64;
    let lag = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        for worker in &workers {
            most_memory = most_memory.max(worker.metric("process_resident_memory_bytes", &[]).await);
        }
        site.count("(SELECT FROM holdfast.outbox_events WHERE status IN ('pending', 'processing') LIMIT 1) AS any_left")
            .await
    };
    eventually_within(Duration::from_secs(1800), "the backlog to drain", lag, |left| *left == 0).await;
    assert!(most_memory < 100e6, "{most_memory} bytes");
    assert_eq!(site.count("holdfast.chronicle_entries").await, 1_000_000);

    for command in [&["rebuild", "rows"][..], &["verify"]] {
        let process = site.program("search-worker").args(command).spawn();
        assert!(process.wait_within(Duration::from_secs(1800)).await.success(), "{}", process.logs());
        assert!(command[0] == "rebuild" || process.stdout().contains("1000000 checked, 0 missing, 0 stale, 0 extra"));
    }
}
