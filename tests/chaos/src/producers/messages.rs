//! Messages and publications that are posted over HTTP.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::goes_on;
use super::retry::Backend;
use crate::world::World;

const MESSAGES: &str = "/v1/messages";

pub fn to_session(session: &str, n: i64) -> Value {
    let id = format!("{session}-{n}");
    json!({"type": "send_to_session", "session_id": session, "id": id, "message": n})
}

pub fn to_channel(channel: &str, n: i64) -> Value {
    let id = format!("{channel}-{n}");
    json!({"type": "send_to_channel", "channel": channel, "id": id, "message": n})
}

pub async fn send(world: &World, session: &str, stop: &CancellationToken) {
    let backend = Backend::new(world);
    let mut n = 0;
    while goes_on(stop, 30).await {
        backend.post(MESSAGES, &to_session(session, n)).await;
        n += 1;
        world.ledger.borrow_mut().messages_of(session).accepted = n;
    }
}

pub async fn publish(world: &World, channel: &str, stop: &CancellationToken) {
    let backend = Backend::new(world);
    let mut n = 0;
    while goes_on(stop, 50).await {
        backend.post(MESSAGES, &to_channel(channel, n)).await;
        n += 1;
        world.ledger.borrow_mut().channel(channel).accepted = n;
    }
}

/// One message for a session that never comes, and one entry that is not JSON.
pub async fn poison_the_inboxes(world: &World) {
    let inbox = "lingua:streams:{instance:scheduler-2}:inbox";
    let not_json = ["XADD", inbox, "*", "payload", "{"];
    world.redis.lock().await.execute(&not_json).await;
    let unclaimed = to_session("ghost", 0);
    Backend::new(world).post(MESSAGES, &unclaimed).await;
    let letters = ["scheduler bad_json ", "scheduler target_absent ghost"];
    let poison = &mut world.ledger.borrow_mut().poison;
    poison.extend(letters.map(str::to_owned));
}
