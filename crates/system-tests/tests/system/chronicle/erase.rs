//! `holdfast erase`

use serde_json::json;

use crate::site::Site;

/// Leaves `CANARY` in entries, documents, the index, done events, dead letters, error text, history and waiting events.
const SCATTER: [&str; 3] = [
    r#"SELECT holdfast.put_document('user', 'CANARY-id', '{"name": "CANARY", "n": 1}'),
           holdfast.record_event('joined', 'user', 'CANARY-id', '{"name": "CANARY"}', idempotency_key => 'CANARY')"#,
    r#"SELECT holdfast.put_document('user', 'CANARY-id', '{"n": "CANARY"}'),
           holdfast.record_event('broken', 'user', 'CANARY-id', '{"name": "CANARY"}')"#,
    r#"SELECT holdfast.put_document('user', 'CANARY-id', '{"name": "CANARY again"}'),
           holdfast.record_event('waiting', 'user', 'CANARY-id', '{"name": "CANARY"}')"#,
];

#[tokio::test]
async fn after_an_erase_the_canary_is_nowhere_and_others_are_untouched() {
    for subject in
        [&["--entity", "user", "CANARY-id"][..], &["--actor", "CANARY-actor"], &["--tenant", "CANARY-tenant"]]
    {
        let site = Site::new().await;
        let rules = site.file("rules.toml", "[chronicle.rules.broken]\nrequired = ['never']");
        let chronicle = site.program("chronicle-worker").args(["--config", &rules]).start().await;
        let search = site.start("search-worker").await;
        let context = "SET LOCAL holdfast.actor = 'CANARY-actor'; SET LOCAL holdfast.tenant = 'CANARY-tenant'";
        site.db
            .execute(
                r#"SELECT holdfast.put_document('user', 'bo', '{}'), holdfast.record_event('joined', 'user', 'bo')"#,
            )
            .await;
        for writes in &SCATTER[..2] {
            site.db.execute(&format!("{context}; {writes}")).await;
            site.drained("search").await;
            site.drained("chronicle").await;
        }
        for projection in ["search", "chronicle"] {
            assert_eq!(site.signed(&["dlq", "replay", projection]).await["count"], 1);
            site.drained(projection).await;
        }
        search.terminate().await;
        chronicle.terminate().await;
        site.db.execute(&format!("{context}; {}", SCATTER[2])).await;

        let preview = site.signed(&[&["erase", "--dry-run"], subject].concat()).await;
        assert_eq!(site.signed(&[&["erase"], subject].concat()).await["removed"], preview["removed"]);
        let _search = site.start("search-worker").await;
        site.drained("search").await;
        let dump = site.db.tool("pg_dump").args(["--schema", "holdfast"]).run().await.success();
        assert_eq!(dump.lines().filter(|line| line.contains("CANARY")).collect::<Vec<_>>(), [""; 0], "{subject:?}");
        assert_eq!(site.documents("user").await, json!({"bo": {}}));
        assert_eq!(site.count("holdfast.chronicle_entries").await, 1);
        assert_eq!(site.count("holdfast.erasures WHERE erased_by = 'ana' AND reason = 'testing'").await, 1);
    }
}
