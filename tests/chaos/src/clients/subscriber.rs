//! A subscriber's frames. On each socket it goes on after the last offset that it saw.

use serde_json::{Value, json};

use super::{CHANNELS, Client, DRILLED_CHANNEL, RELAY};
use crate::ledger::{ChannelFrame, FrameKind, Ledger};

pub fn take(client: &Client, ledger: &mut Ledger, frame: &Value) -> Option<Vec<Value>> {
    let kind = match frame["type"].as_str()? {
        "ready" => return Some(subscriptions(client, ledger)),
        "subscribed" => FrameKind::Subscribed,
        "publication" => FrameKind::Publication(frame["message"].as_i64()?),
        "gap" => FrameKind::Gap,
        _ => return None,
    };
    let offset = frame["offset"].as_i64()?;
    let channel = frame["channel"].as_str()?;
    frames(client, ledger, channel).push(ChannelFrame { offset, kind });
    None
}

fn subscriptions(client: &Client, ledger: &mut Ledger) -> Vec<Value> {
    let subscribe = |channel| {
        let last = frames(client, ledger, channel).last();
        let after = last.map_or(0, |frame| frame.offset);
        json!({"type": "subscribe", "channel": channel, "after": after})
    };
    let channels = CHANNELS.into_iter().chain([RELAY, DRILLED_CHANNEL]);
    channels.map(subscribe).collect()
}

fn frames<'a>(client: &Client, ledger: &'a mut Ledger, channel: &str) -> &'a mut Vec<ChannelFrame> {
    let subscribers = &mut ledger.channel(channel).frames;
    subscribers.entry(client.id.to_owned()).or_default()
}
