//! A model server that is out, refuses a text, or answers wrongly.

use std::time::Duration;

use testkit::{Reply, TcpProxy, eventually, eventually_within};

use super::super::{FAST_PATROL, await_pass, await_problem, findings};
use super::*;
use crate::site::{assert_has, await_metric};

#[tokio::test]
async fn while_the_model_is_out_keywords_stay_current_and_no_vector_is_of_an_old_text() {
    let site = library(3, &[]).await;
    let model = Model::start().await;
    let link = TcpProxy::start(model.url()).await;
    let url = link.url().trim_end_matches('/').to_owned();
    let program = worker(&site, &url, &[("TIMEOUT", "1s")]);

    // Even before the model has ever answered.
    link.refuse().await;
    let daemon = program.clone().envs(FAST_PATROL).start().await;
    site.await_index_of("book", "SELECT id, to_jsonb(book) FROM book")
        .await;
    await_problem(&site, "type_blocked", "cannot reach the model server").await;
    let awaiting = "search_embedding_awaiting_documents";
    await_metric(&daemon, awaiting, &[], |it| it == 3.).await;
    let backlog = async || json!(findings(&site, "vectors_awaited").await);
    eventually("the backlog", backlog, |it| {
        it[0]["evidence"]["waiting"] == 3
    })
    .await;
    site.db.execute("UPDATE book SET price = 2").await;
    site.drained("search").await;
    await_pass(&site, "book").await;
    let verified = program.clone().arg("verify").run().await.success();
    assert_has(&verified, "3 await a vector");
    let keyword = program.args(["query", "book", "3", "--mode", "keyword", "--json"]);
    assert_eq!(keyword.run().await.json()[0]["id"], "3");
    link.restore().await;
    await_vectors(&site, "one", "true").await;

    let busy = Reply::text(429, "slow down").with_header("retry-after", "1");
    for (answer, cause) in [
        (None, "did not answer within embedding.timeout"),
        (Some(busy), "HTTP 429"),
        (Some(Reply::text(400, "no such model")), "no such model"),
        (Some(Reply::text(500, "out of memory")), "out of memory"),
    ] {
        model.behave(move |_, _| answer.clone());
        let edit = format!("UPDATE book SET blurb = '{cause}' WHERE id = 1");
        site.db.execute(&edit).await;
        site.drained("search").await;
        assert_eq!(site.documents("book").await["1"]["blurb"], cause);
        await_vectors(&site, "one", "id <> 1").await;
        await_problem(&site, "type_blocked", cause).await;
        let charged = "holdfast.search_embeddings_outbox_events WHERE attempts > 0";
        assert_eq!(site.count(charged).await, 0);
        model.recover();
        await_vectors(&site, "one", "true").await;
    }
    assert_eq!(daemon.metric("search_drift_total", &[]).await, 0.);
    let status = async || site.holdfast(&["status"]).await.stdout;
    eventually("health", status, |it| it.contains("Healthy")).await;
}

#[tokio::test]
async fn a_text_that_the_server_refuses_is_a_dead_letter_and_its_neighbours_go_through() {
    let site = library(20, &[]).await;
    let model = Model::start().await;
    model.behave(|texts, reply| {
        let has = |text: &str| texts.iter().any(|it| it == text);
        Some(if has("Book 7") {
            Reply::json(400, &json!({"error": {"message": "too long"}}))
        } else if has("Book 13") {
            Reply::text(500, "crashed")
        } else {
            reply
        })
    });
    let program = worker(&site, model.url(), &[]);
    let daemon = program.clone().envs(FAST_PATROL).start().await;
    await_vectors(&site, "one", "id NOT IN (7, 13)").await;
    settled(&site).await;
    let letters = ["7 http_4xx", "13 http_5xx"];
    let has_the_letters = async || {
        let found = site.dead_letters(QUEUE).await;
        found.len() == 2 && letters.iter().all(|it| found.contains(&it.to_string()))
    };
    assert!(has_the_letters().await);
    await_problem(&site, "dead_letters", "2 dead letters").await;

    // They stay current for keywords, and are not sent or counted again.
    let calls = model.requests().len();
    site.db.execute("UPDATE book SET price = 2").await;
    settled(&site).await;
    assert_eq!(site.documents("book").await["7"]["price"], 2);
    await_pass(&site, "book").await;
    assert_eq!(daemon.metric("search_drift_total", &[]).await, 0.);
    let verified = program.clone().arg("verify").run().await;
    assert_eq!(verified.code, 1);
    assert_has(&verified.stdout, "2 have no vector");
    program.args(["rebuild", "book"]).run().await.success();
    assert!(has_the_letters().await);
    assert_eq!(model.requests().len(), calls);

    model.recover();
    site.signed(&["dlq", "replay", QUEUE, "--all"]).await;
    await_vectors(&site, "one", "true").await;
}

#[tokio::test]
async fn a_wrong_reply_never_gives_a_row_a_wrong_vector() {
    let site = library(6, &[]).await;
    let model = Model::start().await;
    let _daemon = worker(&site, model.url(), &[]).start().await;
    // Every reply of this model is in reverse order.
    await_vectors(&site, "one", "true").await;

    // Right for a text alone, so the batch is split until it is.
    let edits: [fn(&mut Vec<Value>); 4] = [
        |data| drop(data.remove(0)),
        |data| data.iter_mut().for_each(|item| item["index"] = json!(0)),
        |data| data[0]["index"] = json!(data.len()),
        |data| data[0]["embedding"] = json!([1, 2]),
    ];
    for (round, edit) in edits.into_iter().enumerate() {
        model.behave(move |texts, reply| match texts {
            [_] => Some(reply),
            _ => Some(reply.edit_json(|body| edit(body["data"].as_array_mut().unwrap()))),
        });
        let sent = model.texts().len();
        let edit = format!("UPDATE book SET blurb = 'round {round}'");
        site.db.execute(&edit).await;
        await_vectors(&site, "one", "true").await;
        assert!(model.texts().len() > sent + 6, "round {round} met no fault");
    }

    // Another model under the same name: of another size, and then of the same.
    model.behave(|texts, _| Some(scripted::reply("wide", texts)));
    site.db.execute("UPDATE book SET blurb = 'swapped'").await;
    await_problem(&site, "type_blocked", "12 dimensions, and 8 before").await;
    model.behave(|texts, _| Some(scripted::reply("two", texts)));
    await_problem(&site, "type_blocked", "8 dimensions, and 8 before").await;
    await_vectors(&site, "one", "false").await;
    model.recover();
    await_vectors(&site, "one", "true").await;
    assert!(site.dead_letters(QUEUE).await.is_empty());
}

/// A slow count earns a rest of up to 30 s, which would hold the worker back from being ready.
#[tokio::test]
async fn a_count_of_the_backlog_that_timed_out_is_soon_tried_again() {
    let site = library(1, &[]).await;
    let model = Model::start().await;
    let program = worker(&site, model.url(), &[]).env("HOLDFAST_DATABASE__TIMEOUT", "12s");
    let daemon = program.start().await;
    await_vectors(&site, "one", "true").await;
    let is_up = async || daemon.status().await["dependencies"]["vectors"]["up"].clone();
    eventually_eq("the vectors' state", &is_up, true).await;

    let lock = "LOCK holdfast.search_embeddings_outbox_live";
    let held = site.open_transaction(lock).await;
    eventually_eq("the vectors' state", &is_up, false).await;
    drop(held);
    let limit = Duration::from_secs(25);
    eventually_within(limit, "another count", &is_up, |up| *up == true).await;
}
