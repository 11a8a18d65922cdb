//! Small pieces of work, to show whether a path is open.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testkit::{http_client, unique_name};

use crate::clients::DRILLED_CHANNEL;
use crate::ledger::FrameKind;
use crate::wait::{MINUTE, until};
use crate::world::{World, embedded_number};

/// Work that was accepted.
#[derive(Debug)]
pub enum Work {
    Document {
        entity_type: &'static str,
        id: String,
    },
    /// Of the document `number`, of type `verse`.
    Vector {
        number: i64,
    },
    Entry {
        id: String,
    },
    Publication,
    Jobs {
        ids: Vec<String>,
    },
    Blocks {
        head: u64,
    },
}

impl Work {
    pub async fn document(world: &World, entity_type: &'static str) -> Result<Self> {
        let id = unique_name("drill");
        write(
            world,
            &format!("put_document('{entity_type}', '{id}', '{{}}')"),
        )
        .await?;
        Ok(Self::Document { entity_type, id })
    }

    pub async fn vector(world: &World, number: i64) -> Result<Self> {
        let document = json!({"n": number});
        let put = format!("put_document('verse', '{number}', '{document}')");
        write(world, &put).await?;
        Ok(Self::Vector { number })
    }

    /// Through the relay, which holds it while Redis refuses it. The storm's check sees this
    /// channel too, so it goes in the ledger.
    pub async fn publication(world: &World) -> Result<Self> {
        let envelope = json!({"type": "send_to_channel", "channel": DRILLED_CHANNEL, "message": 0});
        write(world, &format!("send_message('{envelope}')")).await?;
        world.ledger.borrow_mut().channel(DRILLED_CHANNEL).accepted = 1;
        Ok(Self::Publication)
    }

    pub async fn relayed_job(world: &World, job: Value) -> Result<Self> {
        let submit = format!("SELECT holdfast.submit_job('{job}')::text");
        let ids = vec![world.db.scalar(&submit).await];
        Ok(Self::Jobs { ids })
    }

    pub async fn entry(world: &World) -> Result<Self> {
        let id = unique_name("drill");
        write(
            world,
            &format!("record_event('drilled', 'drill', '{id}', '{{}}')"),
        )
        .await?;
        Ok(Self::Entry { id })
    }

    /// With the default number of attempts.
    pub async fn jobs(world: &World, payloads: impl IntoIterator<Item = i64>) -> Result<Self> {
        let url = world.elder("scheduler").url("/v1/jobs");
        let client = http_client();
        let mut ids = Vec::new();
        for payload in payloads {
            let request = client.post(&url).json(&json!({"payload": payload}));
            let answer: Value = request.send().await?.error_for_status()?.json().await?;
            ids.push(answer["job_id"].as_str().context("no job_id")?.to_owned());
        }
        Ok(Self::Jobs { ids })
    }

    pub async fn blocks(world: &World, count: u64) -> Self {
        world.anvil.mine(count).await;
        Self::Blocks {
            head: world.anvil.head().await,
        }
    }

    pub async fn is_done(&self, world: &World) -> bool {
        let holds = async |condition: String| world.db.scalar(&format!("SELECT {condition}")).await;
        match self {
            Self::Document { entity_type, id } => world.document(entity_type, id).await.is_some(),
            Self::Vector { number } => {
                let document = world.document("verse", &number.to_string()).await;
                document.as_ref().and_then(embedded_number) == Some(*number)
            }
            Self::Publication => {
                let ledger = world.ledger.borrow();
                let mut subscribers = ledger.channels[DRILLED_CHANNEL].frames.values();
                subscribers.all(|seen| seen.iter().any(|it| it.kind == FrameKind::Publication(0)))
            }
            Self::Entry { id } => {
                holds(format!(
                    "EXISTS (SELECT FROM holdfast.chronicle_entries WHERE entity_id = '{id}')"
                ))
                .await
            }
            Self::Jobs { ids } => {
                for id in ids.iter().rev() {
                    if job(world, id).await.unwrap_or_default()["state"] != "done" {
                        return false;
                    }
                }
                true
            }
            Self::Blocks { head } => {
                holds(format!(
                    "EXISTS (SELECT FROM holdfast.sync_checkpoints WHERE last_synced_block = {head})
                     AND NOT EXISTS (SELECT FROM holdfast.sync_gaps)"
                ))
                .await
            }
        }
    }

    pub async fn finishes(&self, world: &World) -> Result<()> {
        let what = format!("{self:?} to be done");
        until(MINUTE, &what, async || self.is_done(world).await).await
    }
}

/// Calls a function of the schema, even while Postgres is read-only by default.
async fn write(world: &World, call: &str) -> Result<()> {
    let sql = format!("BEGIN READ WRITE; SELECT holdfast.{call}; COMMIT");
    world.hold(&sql).await.map(drop)
}

async fn job(world: &World, id: &str) -> reqwest::Result<Value> {
    let url = world.elder("scheduler").url(&format!("/v1/jobs/{id}"));
    http_client().get(url).send().await?.json().await
}
