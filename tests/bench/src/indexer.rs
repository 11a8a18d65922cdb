//! 200,000 transfers in 2,000 Anvil blocks, into a table with indexes on token, sender, receiver
//! and transaction.

use std::time::Instant;

use anyhow::ensure;
use serde_json::json;
use testkit::chain::{TOKEN, TRANSFER_TOPIC, word};
use testkit::{Anvil, Daemon, Database, http_client};

use crate::envio;
use crate::ponder::{self, Backfill};
use crate::rig::{Rig, memory, settle, until};
use crate::scaling::{Meter, start_replicas, until_counted};

const BLOCKS: u64 = 2000;
const TRANSFERS: i64 = 200_000;
const CHECKSUM: &str =
    "SELECT count(*) = 200000 AND sum(amount) = 200000 * 200001::bigint / 2 FROM";

/// Given n, logs transfers of n + 1 to n + 100, between that many hashed addresses. The senders are
/// among the receivers.
fn contract(senders: u32, receivers: u32) -> String {
    let address = |of: u32| format!("62{of:06x}9006600052602060002060601c");
    // Without the offset, the first senders would pay themselves, which changes no balance.
    let to = format!("62{:06x}01{}", senders / 2, address(receivers));
    let from = address(senders);
    let topic = &TRANSFER_TOPIC[2..];
    format!("0x60645b80600035018060205280{to}90{from}7f{topic}60206020a3600190038060025700")
}

async fn chain(senders: u32, receivers: u32) -> Anvil {
    let anvil = Anvil::start().await;
    let code = contract(senders, receivers);
    anvil.call("anvil_setCode", json!([TOKEN, code])).await;
    let from = anvil.call("eth_accounts", json!([])).await[0].clone();
    for block in 0..BLOCKS {
        let transaction =
            json!({"from": from, "to": TOKEN, "data": word(block * 100), "gas": "0x80000"});
        anvil
            .call("eth_sendTransactionSync", json!([transaction]))
            .await;
    }
    anvil
}

pub async fn throughput(rig: &Rig) -> anyhow::Result<()> {
    let anvil = chain(1009, 9973).await;
    for _ in 0..rig.runs {
        get_logs(rig, &anvil).await?;
        holdfast(rig, &anvil, "indexer: Holdfast", Some(9973)).await?;
        holdfast(rig, &anvil, "indexer: Holdfast, no balances", None).await?;
        ponder(rig, &anvil).await?;
        envio::measure(rig, &anvil, TRANSFERS, CHECKSUM).await?;
    }
    drop(anvil);

    // A new holder for every second transfer, and none twice in one commit on the same side.
    let anvil = chain(30_011, 100_003).await;
    for _ in 0..rig.runs {
        holdfast(rig, &anvil, "indexer: 100,000 holders", Some(100_003)).await?;
        holdfast(rig, &anvil, "indexer: 100,000 holders, no balances", None).await?;
    }
    Ok(())
}

/// One of the replicas writes, and the others stand by.
pub async fn with_standbys(rig: &Rig, counts: &[usize]) -> anyhow::Result<()> {
    let anvil = chain(1009, 9973).await;
    for _ in 0..rig.runs {
        for &replicas in counts {
            let db = rig.database().await;
            settle(&db).await?;
            let meter = Meter::start(rig, "indexer", replicas)?;
            let program = rig.on(&db, "indexer").env("RPC_URLS", anvil.url());
            let indexers = start_replicas(&program, replicas).await;
            until_settled(&db, &indexers).await?;
            meter.stop(TRANSFERS, &indexers)?;
        }
    }
    Ok(())
}

async fn until_settled(db: &Database, indexers: &[Daemon]) -> anyhow::Result<()> {
    until_counted(indexers, "indexer_transfers_total", TRANSFERS).await?;
    let is_settled = "SELECT NOT EXISTS (SELECT FROM holdfast.unsettled_movements)";
    until(async || db.scalar(is_settled).await).await
}

/// Keeps balances if given the number of `holders` to expect. The clock runs until all are settled.
async fn holdfast(rig: &Rig, anvil: &Anvil, row: &str, holders: Option<i64>) -> anyhow::Result<()> {
    let db = rig.database().await;
    settle(&db).await?;
    let began = Instant::now();
    let indexer = rig
        .on(&db, "indexer")
        .env("RPC_URLS", anvil.url())
        .env("HOLDFAST_INDEXER__BALANCES", holders.is_some().to_string())
        .start()
        .await;
    until_settled(&db, std::slice::from_ref(&indexer)).await?;
    rig.figures.rate(row, TRANSFERS, began.elapsed());
    rig.figures
        .add(&format!("{row}, peak MB"), memory(&indexer, "VmHWM")?);
    ensure!(
        db.scalar::<bool>(&format!("{CHECKSUM} holdfast.transfers"))
            .await,
        "transfers are missing"
    );
    let balances = format!(
        "SELECT count(*) = {} AND coalesce(sum(balance), 0) = 0 FROM holdfast.token_balances",
        holders.unwrap_or(0)
    );
    ensure!(db.scalar::<bool>(&balances).await, "balances are wrong");
    Ok(())
}

async fn get_logs(rig: &Rig, anvil: &Anvil) -> anyhow::Result<()> {
    let began = Instant::now();
    let client = http_client();
    for first in (1..=BLOCKS).step_by(25) {
        let filter =
            json!({"fromBlock": format!("{first:#x}"), "toBlock": format!("{:#x}", first + 24)});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "eth_getLogs", "params": [filter]});
        let response = client.post(anvil.url()).json(&call).send().await?;
        let body = response.bytes().await?;
        ensure!(body.len() > 2500 * 500, "logs are missing");
    }
    rig.figures
        .rate("indexer: eth_getLogs alone", TRANSFERS, began.elapsed());
    Ok(())
}

async fn ponder(rig: &Rig, anvil: &Anvil) -> anyhow::Result<()> {
    let backfill = Backfill {
        row: "indexer: Ponder",
        project: "ponder",
        variables: &[("RPC_URL", anvil.url())],
        logs: TRANSFERS,
        is_complete: &format!("{CHECKSUM} app.transfers"),
    };
    ponder::measure(rig, backfill).await
}
