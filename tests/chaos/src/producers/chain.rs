//! Transactions on the chain. It is its own ledger.

use serde_json::json;
use testkit::chain::{TOKEN, TRANSFER_TOPIC, word};
use testkit::pairs::FACTORY;
use tokio_util::sync::CancellationToken;

use super::goes_on;
use crate::world::World;

/// It logs as a pair does, and no factory made it.
const STRANGER: &str = "0x00000000000000000000000000000000000000cc";

pub async fn transfer(world: &World, stop: &CancellationToken) {
    let from = world.anvil.call("eth_accounts", json!([])).await[0].clone();
    let mut amount = 0;
    while goes_on(stop, 300).await {
        amount += 1;
        let data = [
            TRANSFER_TOPIC,
            &word(1)[2..],
            &word(2)[2..],
            &word(amount)[2..],
        ];
        let transaction = json!([{"from": from, "to": TOKEN, "data": data.concat()}]);
        let _turn = world.mining.lock().await;
        let sent = world.anvil.call("eth_sendTransactionSync", transaction);
        sent.await;
    }
}

/// Has the factory create pairs, and has pairs log. One that a reorg has removed logs nothing,
/// until the factory uses its address again.
pub async fn trade(world: &World, seed: u64, stop: &CancellationToken) {
    let mut random = fastrand::Rng::with_seed(seed);
    world.anvil.deploy_pair(STRANGER).await;
    let mut pairs = Vec::<String>::new();
    let mut reserve = 0;
    while goes_on(stop, 500).await {
        reserve += 1;
        let mut callees = vec![STRANGER];
        callees.extend(pairs.last().map(String::as_str));
        callees.extend(random.choice(&pairs).map(String::as_str));
        callees.extend(random.bool().then_some(FACTORY));
        let calls = Vec::from_iter(callees.into_iter().map(|callee| (callee, reserve)));
        let _turn = world.mining.lock().await;
        let created = world.anvil.call_pairs(&calls).await;
        pairs.extend(created);
    }
}
