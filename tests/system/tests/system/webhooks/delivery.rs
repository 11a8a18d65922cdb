//! What arrives, and in what order.

use std::sync::Mutex;

use super::*;

#[tokio::test]
async fn a_committed_change_arrives_verified_and_a_rolled_back_one_does_not() {
    let hooks = Hooks::new().await;
    let site = &hooks.site;
    let table = "CREATE TABLE orders (id int PRIMARY KEY, total numeric)";
    site.db.execute(table).await;
    let track = site.holdfast(&["track", "orders", "--chronicle"]).await;
    track.success();
    let receiver = Receiver::start().await;
    let _worker = hooks.worker().await;
    let secret = hooks.add("billing", receiver.url(), &[]).await;

    let undone = "BEGIN; INSERT INTO orders VALUES (1, 1); ROLLBACK";
    site.db.execute(undone).await;
    let total = "12345678901234567890.123456789";
    let insert = format!("INSERT INTO orders VALUES (2, {total})");
    site.db.execute(&insert).await;
    hooks.await_quiet(1).await;

    let [arrival] = &receiver.arrivals()[..] else {
        panic!("{:?}", receiver.arrivals());
    };
    assert!(arrival.verifies_with(&secret));
    assert!(!arrival.verifies_with("whsec_AAAA"));
    assert_eq!(arrival.json["type"], "orders.inserted");
    assert_eq!(
        arrival.json["timestamp"],
        arrival.json["data"]["occurred_at"]
    );
    assert_eq!(arrival.json["data"]["entity_id"], "2");
    assert_eq!(arrival.json["data"]["position"], 1);
    assert_has(&arrival.request.text(), total);

    let shown = hooks.json(&["show", "billing"]).await;
    assert_eq!(
        (&shown["state"], &shown["lag"]),
        (&json!("active"), &json!(0))
    );
    assert_eq!(shown["attempts"][0]["status"], 200);
    assert_has(&hooks.run(&["show", "billing"]).await.success(), "thanks");
    let status = async || site.holdfast(&["status"]).await.stdout;
    eventually("health", status, |it| it.contains("Healthy.")).await;
}

#[tokio::test]
async fn everything_arrives_in_order_through_kills_and_random_failures() {
    let hooks = Hooks::new().await;
    let mut receivers = Vec::new();
    for seed in 0..3 {
        let receiver = Receiver::start().await;
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        receiver.answer(move |_| match random.lock().unwrap().u8(..100) {
            0 => None,
            1..3 => Some(answer(429)),
            3..20 => Some(answer(500)),
            _ => Some(answer(200)),
        });
        let name = format!("receiver-{seed}");
        hooks.add(&name, receiver.url(), &["--timeout=300ms"]).await;
        receivers.push(receiver);
    }
    let settings = [("OUTBOX_LEASE_SECONDS", "1"), ("OUTBOX_MAX_ATTEMPTS", "50")];
    let mut workers = vec![
        hooks.worker_with(&settings).await,
        hooks.worker_with(&settings).await,
    ];
    let owners = "(SELECT DISTINCT owner FROM holdfast.webhook_shards
                   JOIN holdfast.webhook_endpoints USING (shard) WHERE owner IS NOT NULL) AS it";
    hooks.site.await_count(owners, 2).await;

    for round in 0..3 {
        let sent = round * 150;
        hooks.record(sent + 1..=sent + 150, "n % 20").await;
        let accepted = async || receivers[round as usize].accepted_numbers().len() as i64;
        eventually("some of the round", accepted, |it| *it > sent + 20).await;
        workers.remove(0).kill();
        workers.push(hooks.worker_with(&settings).await);
    }

    for receiver in &receivers {
        receiver.await_numbers(1..=450).await;
        assert!(is_in_order(&receiver.accepted()));
        let arrivals = receiver.arrivals();
        assert!(is_in_order(&arrivals));
        // One id for each entry, whichever try it was.
        let ids = arrivals.iter().map(|it| it.header("webhook-id"));
        assert_eq!(std::collections::HashSet::<&str>::from_iter(ids).len(), 450);
    }
    hooks.await_quiet(450).await;
}

#[tokio::test]
async fn an_endpoint_starts_at_the_end_unless_told_and_a_resend_keeps_the_ids() {
    let hooks = Hooks::new().await;
    hooks.record(1..=5, "1").await;
    hooks.await_quiet(5).await;
    let (late, early) = (Receiver::start().await, Receiver::start().await);
    hooks.add("late", late.url(), &[]).await;
    hooks.add("early", early.url(), &["--since=3"]).await;
    let _worker = hooks.worker().await;
    hooks.record(6..=7, "1").await;
    late.await_numbers(6..=7).await;
    early.await_numbers(3..=7).await;
    hooks.await_quiet(7).await;

    let resent = hooks.json(&["resend", "late", "--since=1h"]).await;
    assert_eq!(resent["from_position"], 1);
    let arrivals = late.await_requests(9).await;
    let numbers: Vec<_> = arrivals.iter().map(Arrival::number).collect();
    assert_eq!(numbers, [6, 7, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(
        arrivals[0].header("webhook-id"),
        arrivals[7].header("webhook-id")
    );
}

#[tokio::test]
async fn the_same_position_in_another_history_has_another_id() {
    let receiver = Receiver::start().await;
    for _ in 0..2 {
        let hooks = Hooks::new().await;
        hooks.add("billing", receiver.url(), &[]).await;
        let _worker = hooks.worker().await;
        hooks.record(1..=1, "1").await;
        hooks.await_quiet(1).await;
    }
    let arrivals = receiver.arrivals();
    assert_ne!(
        arrivals[0].header("webhook-id"),
        arrivals[1].header("webhook-id")
    );
}

#[tokio::test]
async fn a_pause_of_the_queue_or_of_an_endpoint_keeps_entries_back() {
    let hooks = Hooks::new().await;
    let site = &hooks.site;
    let (paused, other) = (Receiver::start().await, Receiver::start().await);
    hooks.add("paused", paused.url(), &[]).await;
    hooks.add("other", other.url(), &[]).await;
    hooks.json(&["pause", "paused"]).await;
    site.signed(&["pause", "webhooks"]).await;
    let worker = hooks.worker().await;
    hooks.record(1..=3, "n").await;
    site.await_count("holdfast.webhook_deliveries", 6).await;
    let lag = async || worker.metric("outbox_lag_events", &[]).await;
    eventually_eq("the lag", lag, 6.).await;
    assert!(other.arrivals().is_empty());

    site.signed(&["throttle", "webhooks", "5"]).await;
    site.signed(&["resume", "webhooks"]).await;
    let arrivals = other.await_requests(3).await;
    assert!((arrivals[2].at - arrivals[0].at).as_millis() > 150);
    assert!(paused.arrivals().is_empty());
    assert_eq!(hooks.json(&["show", "paused"]).await["lag"], 3);

    hooks.json(&["resume", "paused"]).await;
    paused.await_numbers(1..=3).await;
    assert!(worker.terminate().await.success());
    assert_eq!(site.count("holdfast.webhook_workers").await, 0);
    assert_has(&hooks.await_problem("no_worker").await, "No worker");
}

#[tokio::test]
async fn status_counts_what_is_still_in_the_log_and_answers_while_the_entries_are_locked() {
    let hooks = Hooks::new().await;
    let receiver = Receiver::start().await;
    hooks.add("billing", receiver.url(), &[]).await;
    hooks.record(1..=2, "n").await;
    let aged = "holdfast.webhook_progress WHERE unread = 2 AND oldest_age_seconds > 0";
    hooks.site.await_some(aged).await;
    let lock = "LOCK TABLE holdfast.chronicle_entries";
    let _held = hooks.site.open_transaction(lock).await;
    assert_has(&hooks.await_problem("no_worker").await, "2 events wait");
}

/// A crash can take back a delivery that a worker holds, and give its id to another.
#[tokio::test]
async fn a_success_does_not_finish_another_delivery_with_the_same_id() {
    let hooks = Hooks::new().await;
    let receiver = Receiver::start().await;
    hooks.add("one", receiver.url(), &[]).await;
    hooks.record(1..=1, "n").await;
    hooks.site.await_count("holdfast.chronicle_log", 1).await;
    let db = &hooks.site.db;
    db.execute("SELECT holdfast.route_webhooks()").await;
    for (endpoint, position, finished) in [("one", 2, 0), ("two", 1, 0), ("one", 1, 1)] {
        let finish =
            format!("SELECT holdfast.finish_webhooks('{{1}}', '{{{endpoint}}}', '{{{position}}}')");
        assert_eq!(db.scalar::<i64>(&finish).await, finished);
    }
}
