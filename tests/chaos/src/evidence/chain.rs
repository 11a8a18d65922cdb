//! The chain's logs, as Anvil has them and as the indexer stored them.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sqlx::PgConnection;
use testkit::chain::{TRANSFER_TOPIC, quantity};
use testkit::pairs::{PAIR_CREATED_TOPIC, SYNC_TOPIC};

use crate::world::World;

/// Block hash, log index, address, and the first word of its data.
pub type Log = (String, i64, String, i64);

#[derive(Clone, Default)]
pub struct Chain {
    pub transfers: Vec<Log>,
    /// The factory's children, each with the block that announced it.
    pub pairs: Vec<(String, i64)>,
    /// What those logged.
    pub syncs: Vec<Log>,
}

const TRANSFERS: &str =
    "SELECT block_hash, log_index, token_address, amount::bigint FROM holdfast.transfers";

const PAIRS: &str = "SELECT address, block_number FROM holdfast.factory_children";

const SYNCS: &str = "
    SELECT block_hash, log_index, contract_address, (args ->> 'reserve0')::bigint
    FROM holdfast.chain_events WHERE event_name = 'Sync'";

impl Chain {
    pub async fn stored(db: &mut PgConnection) -> sqlx::Result<Self> {
        Ok(Self {
            transfers: sqlx::query_as(TRANSFERS).fetch_all(&mut *db).await?,
            pairs: sqlx::query_as(PAIRS).fetch_all(&mut *db).await?,
            syncs: sqlx::query_as(SYNCS).fetch_all(&mut *db).await?,
        })
    }

    pub async fn mined(world: &World) -> Self {
        let everything = json!([{"fromBlock": "0x0", "toBlock": "latest"}]);
        let logs = world.anvil.call("eth_getLogs", everything).await;
        let with_topic = |topic: &'static str| {
            let logs = logs.as_array().into_iter().flatten();
            logs.filter(move |log| log["topics"][0] == topic)
        };
        let pairs = Vec::from_iter(with_topic(PAIR_CREATED_TOPIC).map(announced));
        let addresses = BTreeSet::from_iter(pairs.iter().map(|(address, _)| address));
        let is_of_a_pair = |log: &&Value| addresses.contains(&text(&log["address"]));
        let syncs = with_topic(SYNC_TOPIC).filter(is_of_a_pair);
        Self {
            transfers: with_topic(TRANSFER_TOPIC).map(log).collect(),
            syncs: syncs.map(log).collect(),
            pairs,
        }
    }
}

fn announced(log: &Value) -> (String, i64) {
    let address = format!("0x{}", &text(&log["data"])[26..66]);
    (address, quantity(&log["blockNumber"]).cast_signed())
}

fn log(log: &Value) -> Log {
    let first_word = json!(text(&log["data"])[..66]);
    (
        text(&log["blockHash"]),
        quantity(&log["logIndex"]).cast_signed(),
        text(&log["address"]),
        quantity(&first_word).cast_signed(),
    )
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
