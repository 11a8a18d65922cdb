//! Two readers that follow the feed from any worker to any other: one by pages, one as a stream.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use testkit::http_client;
use tokio::time::{sleep, timeout};

use crate::ledger::Entry;
use crate::wait::POLL;
use crate::world::World;

/// A frozen worker never answers.
const QUIET: Duration = Duration::from_secs(3);

/// Returns only with what no fault excuses, such as a cursor that is refused.
pub async fn follow(world: &World) -> Result<()> {
    world.is_upgraded().await;
    tokio::try_join!(follow_pages(world), follow_stream(world)).map(drop)
}

async fn follow_pages(world: &World) -> Result<()> {
    let client = http_client();
    let mut path = "/api/feed?wait=1".to_owned();
    loop {
        let request = client.get(world.any("chronicle-worker").url(&path));
        let Some(response) = ask(request.timeout(QUIET)).await? else {
            continue;
        };
        let Ok(page) = response.json::<Value>().await else {
            continue;
        };
        for json in page["entries"].as_array().context("no entries")? {
            world.ledger.borrow_mut().feed.paged.push(entry(json)?);
        }
        let cursor = page["cursor"].as_str().context("no cursor")?;
        path = format!("/api/feed?wait=1&after={cursor}");
    }
}

async fn follow_stream(world: &World) -> Result<()> {
    let client = http_client();
    let mut last_id = None;
    loop {
        let worker = world.any("chronicle-worker");
        let url = worker.url("/api/feed?entity_type=rows");
        let mut request = client.get(url).header("accept", "text/event-stream");
        if let Some(id) = &last_id {
            request = request.header("last-event-id", id);
        }
        let Some(mut response) = ask(request).await? else {
            continue;
        };
        let mut unread = String::new();
        while let Ok(Ok(Some(chunk))) = timeout(QUIET, response.chunk()).await {
            unread += str::from_utf8(&chunk)?;
            while let Some((event, rest)) = unread.split_once("\n\n") {
                take_event(world, event)?;
                last_id = field(event, "id").map(str::to_owned).or(last_id);
                unread = rest.to_owned();
            }
        }
    }
}

/// `None`, after a pause, if the worker cannot answer now.
async fn ask(request: RequestBuilder) -> Result<Option<Response>> {
    if let Ok(Ok(response)) = timeout(QUIET, request.send()).await
        && !response.status().is_server_error()
    {
        let response = response.error_for_status();
        return response.map(Some).context("the feed refused a reader");
    }
    sleep(POLL).await;
    Ok(None)
}

fn take_event(world: &World, event: &str) -> Result<()> {
    match (field(event, "event"), field(event, "data")) {
        (Some("error"), _) => bail!("the feed ended a stream: {event}"),
        (None, Some(data)) => {
            let entry = entry(&serde_json::from_str(data)?)?;
            world.ledger.borrow_mut().feed.streamed.push(entry);
        }
        _ => {}
    }
    Ok(())
}

/// Of a server-sent event.
fn field<'a>(event: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = event.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| *key == name)?;
    Some(value.trim_start())
}

fn entry(json: &Value) -> Result<Entry> {
    let payload = &json["payload"];
    let parse = || {
        Some(Entry {
            position: json["position"].as_i64()?,
            event_id: json["event_id"].as_i64()?,
            entity_type: json["entity_type"].as_str()?.to_owned(),
            entity_id: json["entity_id"].as_str()?.to_owned(),
            number: payload["n"].as_i64().or(payload["after"]["n"].as_i64()),
        })
    };
    parse().with_context(|| format!("the feed gave {json}"))
}
