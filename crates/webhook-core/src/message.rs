//! The body of a request, and its id.

use chrono::{DateTime, Utc};
use ring::digest::{Context, SHA256};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use sqlx::types::Json;

use crate::secrets::random;

/// Most bodies fit this, and so are not moved as they grow.
const USUAL_BYTES: usize = 1000;

/// An entry of the log, with the fields that the feed gives it.
#[derive(Debug, Serialize, sqlx::FromRow)]
pub struct Entry {
    /// Its leaf in the log. That is salted, so no other event ever has it, even after a restore.
    #[serde(skip)]
    pub commitment: Vec<u8>,
    pub position: i64,
    pub event_id: i64,
    pub event_type: String,
    pub entity_type: String,
    pub entity_id: String,
    pub tenant: Option<String>,
    pub actor: Option<String>,
    pub correlation_id: Option<String>,
    pub occurred_at: DateTime<Utc>,
    pub summary: Option<String>,
    /// None if the entry has been deleted.
    pub payload: Option<Json<Box<RawValue>>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub payload_omitted: bool,
    #[serde(flatten)]
    #[sqlx(skip)]
    pub full_row: Option<FullRow>,
}

/// What `--full-row` adds to the change of a row.
#[derive(Debug, Default, Serialize, sqlx::FromRow)]
pub struct FullRow {
    pub row: Option<Json<Box<RawValue>>>,
    /// Why there is none, unless it is that the change left none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_unknown: Option<String>,
}

/// What is signed and posted.
pub struct Message {
    /// The value of `webhook-id`.
    pub id: String,
    pub body: Vec<u8>,
}

#[derive(Serialize)]
struct Envelope<'a, Data> {
    /// Only within a batch and on a channel, where no header can say it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    r#type: &'a str,
    timestamp: DateTime<Utc>,
    data: Data,
}

impl Entry {
    /// A made-up entry of type `holdfast.test`, with an id of its own.
    pub fn sample(tenant: Option<&str>) -> Self {
        Self {
            commitment: random::<32>().to_vec(),
            position: 0,
            event_id: 0,
            event_type: "holdfast.test".to_owned(),
            entity_type: "holdfast".to_owned(),
            entity_id: "test".to_owned(),
            tenant: tenant.map(str::to_owned),
            actor: None,
            correlation_id: None,
            occurred_at: Utc::now(),
            summary: Some("A sample from `holdfast webhook test`".to_owned()),
            payload: RawValue::from_string("{}".to_owned()).ok().map(Json),
            payload_omitted: false,
            full_row: None,
        }
    }

    /// The usual body with its `id`, for where no header can say that.
    pub(crate) fn with_id(&self) -> Box<RawValue> {
        to_raw_value(&self.identified()).expect("an entry is plain JSON")
    }

    fn identified(&self) -> Envelope<'_, &Self> {
        Envelope {
            id: Some(id_from(&self.commitment)),
            ..self.envelope()
        }
    }

    fn envelope(&self) -> Envelope<'_, &Self> {
        Envelope {
            id: None,
            r#type: &self.event_type,
            timestamp: self.occurred_at,
            data: self,
        }
    }
}

impl Message {
    /// A request for one entry.
    pub fn single(entry: &Entry) -> Self {
        Self::new(&entry.commitment, &entry.envelope())
    }

    /// A request for an endpoint that takes batches. The same entries give the same id.
    pub fn batch(entries: &[&Entry]) -> Self {
        let mut digest = Context::new(&SHA256);
        let mut items = Vec::new();
        for entry in entries {
            digest.update(&entry.commitment);
            items.push(entry.identified());
        }
        let times = entries.iter().map(|entry| entry.occurred_at);
        let envelope = Envelope {
            id: None,
            r#type: "holdfast.batch",
            timestamp: times.max().unwrap_or_default(),
            data: items,
        };
        Self::new(digest.finish().as_ref(), &envelope)
    }

    /// A request for a [sample](Entry::sample).
    pub fn sample(is_batch: bool) -> Self {
        let entry = Entry::sample(None);
        if is_batch {
            Self::batch(&[&entry])
        } else {
            Self::single(&entry)
        }
    }

    fn new(hash: &[u8], envelope: &impl Serialize) -> Self {
        let mut body = Vec::with_capacity(USUAL_BYTES);
        serde_json::to_writer(&mut body, envelope).expect("an entry is plain JSON");
        let id = id_from(hash);
        Self { id, body }
    }
}

fn id_from(hash: &[u8]) -> String {
    format!("msg_{}", hex::encode(&hash[..hash.len().min(16)]))
}
