//! A producer wakes an idle worker, and no commit fails because of that.

use sqlx::postgres::PgListener;
use sqlx::{AssertSqlSafe, Executor};
use testkit::{PostgresServer, Program, eventually_eq, within};

use crate::site::Site;

const RECORD: &str = "SELECT holdfast.record_event('e', 'book', '1')";
const LISTENERS: &str = "pg_stat_activity
    WHERE datname = current_database() AND application_name = 'holdfast-listener'";

/// Hears what a queue's workers would.
struct Ear<'a> {
    site: &'a Site,
    queue: &'static str,
    listener: PgListener,
}

impl<'a> Ear<'a> {
    async fn on(site: &'a Site, queue: &'static str) -> Self {
        let mut listener = PgListener::connect(site.db.url()).await.unwrap();
        listener.listen(&format!("holdfast_{queue}")).await.unwrap();
        Self {
            site,
            queue,
            listener,
        }
    }

    async fn ask(&self) {
        let ask = format!("SELECT holdfast.ask_to_be_woken('{}')", self.queue);
        self.site.db.execute(&ask).await;
    }

    /// How many notifications `sql` sends.
    async fn rings(&mut self, sql: &str) -> usize {
        self.site.db.execute(sql).await;
        let mark = format!("NOTIFY holdfast_{}, 'end'", self.queue);
        self.site.db.execute(&mark).await;
        let mut rings = 0;
        while self.next().await != "end" {
            rings += 1;
        }
        rings
    }

    async fn next(&mut self) -> String {
        let heard = within("a notification", self.listener.recv()).await;
        heard.unwrap().payload().to_owned()
    }
}

#[tokio::test]
async fn every_kind_of_producer_notifies_once_when_asked_and_otherwise_never() {
    let site = Site::new().await;
    site.db
        .execute(
            "CREATE TABLE shelves (id serial PRIMARY KEY);
             SELECT holdfast.register_projection('mail')",
        )
        .await;
    let track = ["track", "shelves", "--search", "--chronicle"];
    site.holdfast(&track).await.success();
    let insert = "INSERT INTO shelves DEFAULT VALUES";
    for (queue, sql) in [
        ("chronicle", RECORD),
        ("chronicle", insert),
        ("search", insert),
        ("search", "SELECT holdfast.put_document('book', '1', '{}')"),
        ("mail", "SELECT holdfast.enqueue_mail('e', 'book', '1')"),
        (
            "relay",
            r#"SELECT holdfast.submit_job('{"capability": "c", "payload": 1}')"#,
        ),
    ] {
        let mut ear = Ear::on(&site, queue).await;
        assert_eq!(ear.rings(sql).await, 0, "{queue}: {sql}");
        ear.ask().await;
        assert_eq!(ear.rings(sql).await, 1, "{queue}: {sql}");
        assert_eq!(ear.rings(sql).await, 0, "{queue}: {sql}");
    }
}

#[tokio::test]
async fn a_session_with_a_lock_timeout_does_not_notify() {
    let site = Site::new().await;
    let mut ear = Ear::on(&site, "chronicle").await;
    ear.ask().await;
    let impatient = format!("BEGIN; SET LOCAL lock_timeout = '1s'; {RECORD}; COMMIT");
    assert_eq!(ear.rings(&impatient).await, 0);
}

#[tokio::test]
async fn a_transaction_can_be_prepared_while_the_worker_sleeps() {
    let server = PostgresServer::start().await;
    let migrate = Program::new("holdfast").env("DATABASE_URL", server.url());
    migrate.arg("migrate").run().await.success();
    let pool = sqlx::PgPool::connect(&server.url()).await.unwrap();
    let prepare = format!(
        "SELECT holdfast.ask_to_be_woken('chronicle');
         BEGIN; {RECORD}; PREPARE TRANSACTION 'two phases'"
    );
    pool.execute(AssertSqlSafe(prepare)).await.unwrap();
    pool.execute("COMMIT PREPARED 'two phases'").await.unwrap();
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM holdfast.chronicle_outbox_live");
    assert_eq!(count.fetch_one(&pool).await.unwrap(), 1);
}

async fn await_asleep(site: &Site, queue: &str) {
    let flag = format!("SELECT pg_sequence_last_value(holdfast.asleep_flag('{queue}'))");
    let read = async || site.db.scalar::<Option<i64>>(&flag).await;
    eventually_eq("the queue's flag", read, Some(1)).await;
}

#[tokio::test]
async fn an_idle_worker_asks_again_after_a_rollback_and_after_losing_its_session() {
    let site = Site::new().await;
    let _worker = site.start("chronicle-worker").await;
    await_asleep(&site, "chronicle").await;
    site.db.execute(&format!("BEGIN; {RECORD}; ROLLBACK")).await;
    await_asleep(&site, "chronicle").await;

    let end = format!("SELECT pg_terminate_backend(pid, 60000) FROM {LISTENERS}");
    assert!(site.db.scalar::<bool>(&end).await);
    site.db.execute(RECORD).await;
    site.await_count("holdfast.chronicle_entries", 1).await;
    site.await_count(LISTENERS, 1).await;
    await_asleep(&site, "chronicle").await;
}

#[tokio::test]
async fn the_sealer_wakes_the_webhooks() {
    let site = Site::new().await;
    let mut ear = Ear::on(&site, "webhooks").await;
    let _workers = [
        site.start("chronicle-worker").await,
        site.start("webhook-worker").await,
    ];
    await_asleep(&site, "webhooks").await;
    site.db.execute(RECORD).await;
    ear.next().await;
    assert_eq!(site.count("holdfast.chronicle_log").await, 1);
}

mod extra {
    use testkit::PgBouncer;

    use super::*;

    #[tokio::test]
    async fn through_a_pooler_a_worker_polls_and_says_so() {
        let site = Site::new().await;
        let pooler = PgBouncer::start(site.db.url()).await;
        let worker = site.program("chronicle-worker");
        let worker = worker.env("DATABASE_URL", pooler.url()).start().await;
        worker.wait_for_log("through a pooler").await;
        site.db.execute(RECORD).await;
        site.await_count("holdfast.chronicle_entries", 1).await;
        let asked = "holdfast.chronicle_outbox_asleep WHERE is_called";
        assert_eq!(site.count(asked).await, 0);
    }
}
