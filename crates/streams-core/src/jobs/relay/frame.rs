//! The frames in the entries of `events`, which `lib/frames.lua` writes.

use crate::Envelope;
use crate::entry::{Entry, EntryId};
use crate::jobs::lot;
use crate::publish::Item;

/// A job's progress or its result.
pub(super) struct Frame<'a> {
    pub event: EntryId,
    /// `session` or `channel`.
    kind: &'static str,
    name: &'a str,
    id: String,
    /// The id of its bundle's first frame, or its own.
    once: &'a str,
    /// In its bundle, from 1.
    place: usize,
    pub envelope: String,
}

impl<'a> Frame<'a> {
    /// None for a dead letter.
    pub fn all_in(event: &'a Entry) -> Vec<Self> {
        let Some(session) = event.text("results_for") else {
            return Self::alone_in(event).into_iter().collect();
        };
        let head = envelope_head("session", session);
        let packs = || event.texts().skip(1);
        let once = packs().next().map_or("", |(first_id, _)| first_id);
        let frame = |(place, (id, frame)): (usize, (String, String))| Self {
            event: event.id,
            kind: "session",
            name: session,
            envelope: envelope(&head, &id, &frame),
            id,
            once,
            place,
        };
        let frames = packs().flat_map(|(first_id, results)| frames_of_pack(first_id, results));
        (1..).zip(frames).map(frame).collect()
    }

    fn alone_in(event: &'a Entry) -> Option<Self> {
        let (kind, name) = match event.text("session") {
            Some(session) => ("session", session),
            None => ("channel", event.text("channel")?),
        };
        let id = event.text("id")?;
        let place = event.text("place").and_then(|place| place.parse().ok());
        Some(Self {
            event: event.id,
            kind,
            name,
            id: id.to_owned(),
            once: event.text("once").unwrap_or(id),
            place: place.unwrap_or(1),
            envelope: envelope(&envelope_head(kind, name), id, event.text("frame")?),
        })
    }

    pub fn destination(&self) -> String {
        format!("{}:{}", self.kind, self.name)
    }

    pub fn as_item<'b>(&self, envelope: &'b Envelope<'b>) -> Item<'b> {
        Item {
            envelope,
            id: self.id.clone(),
            once: Some(self.once.to_owned()),
            place: self.place,
            plain: None,
        }
    }
}

/// The message id and the frame of each job of a pack, as `bundled_jobs` in Lua. A message's id is
/// the job's, its order and its `seq`.
fn frames_of_pack(first_id: &str, results: &str) -> impl Iterator<Item = (String, String)> {
    let mut parts = first_id.rsplitn(3, '/').skip(1);
    let order = parts.next().and_then(|order| order.parse().ok());
    let job_ids = lot::ids_from(parts.next().unwrap_or_default().to_owned());
    let jobs = job_ids.zip(order.unwrap_or(0_u64)..);
    let frame = |((job_id, order), result): ((String, u64), _)| {
        let id = [&job_id, "/", &order.to_string(), "/1"].concat();
        let head = r#"{"type":"job_result","job_id":"#;
        let rest = r#","seq":1,"attempt":1,"state":"done","result":"#;
        (id, [head, &quote(&job_id), rest, result, "}"].concat())
    };
    jobs.zip(results.split(lot::RESULT_SEPARATOR)).map(frame)
}

fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("text is JSON")
}

fn envelope_head(kind: &str, name: &str) -> String {
    let field = if kind == "session" {
        "session_id"
    } else {
        kind
    };
    format!(r#"{{"type":"send_to_{kind}","{field}":{}"#, quote(name))
}

fn envelope(head: &str, id: &str, frame: &str) -> String {
    [head, r#","id":"#, &quote(id), r#","message":"#, frame, "}"].concat()
}
