//! Transactions that change a document and a tracked row, and record an event.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::goes_on;
use super::retry::Application;
use crate::ledger::{Ledger, WRITERS, is_poison};
use crate::world::World;

const HOT_KEYS: u32 = 15;

/// Each writer has keys of its own, so the ledger knows the order of their changes.
pub async fn write(world: &World, writer: i64, seed: u64, stop: &CancellationToken) {
    let mut random = fastrand::Rng::with_seed(seed ^ writer.unsigned_abs());
    let mut application = Application::new(world);
    let mut n = writer;
    while goes_on(stop, 50).await {
        let hot_key = format!("{writer}-{}", random.u32(..HOT_KEYS));
        let change = match random.u8(..8) {
            _ if is_poison(n) => Change::Poison,
            0 | 1 => Change::Delete(hot_key),
            // No later change of this key can hide the loss of this one.
            2 => Change::Put(format!("once-{n}")),
            _ => Change::Put(hot_key),
        };
        let committed = application.transact(&change.sql(n), &mut random).await;
        if committed.is_some() {
            change.note(n, &mut world.ledger.borrow_mut());
        }
        n += WRITERS;
    }
}

/// One transaction's change to the books and the rows. It also records the event `n`.
enum Change {
    Put(String),
    Delete(String),
    /// A document that the index refuses, and an event that breaks a rule.
    Poison,
}

impl Change {
    fn sql(&self, n: i64) -> String {
        let event = |id: &str, payload: Value| {
            format!(
                "SELECT holdfast.record_event(
                     'counted', 'book', '{id}', '{payload}', idempotency_key => '{n}')"
            )
        };
        match self {
            Self::Put(key) => format!(
                r#"SELECT holdfast.put_document('book', '{key}', '{{"n": {n}}}');
                   INSERT INTO rows (id, n) VALUES ('{key}', {n})
                   ON CONFLICT (id) DO UPDATE SET n = {n};
                   {}"#,
                event(key, json!({"n": n}))
            ),
            Self::Delete(key) => format!(
                "SELECT holdfast.delete_document('book', '{key}');
                 DELETE FROM rows WHERE id = '{key}';
                 {}",
                event(key, json!({"n": n}))
            ),
            Self::Poison => format!(
                r#"SELECT holdfast.put_document('book', 'bad-{n}', '{{"n": "text"}}'); {}"#,
                event(&format!("bad-{n}"), json!({}))
            ),
        }
    }

    fn note(self, n: i64, ledger: &mut Ledger) {
        match self {
            Self::Put(key) => {
                ledger.books.insert(key.clone(), n);
                ledger.row_histories.entry(key).or_default().push(Some(n));
                ledger.events.insert(n);
            }
            Self::Delete(key) => {
                let existed = ledger.books.remove(&key).is_some();
                if existed {
                    ledger.row_histories.entry(key).or_default().push(None);
                }
                ledger.events.insert(n);
            }
            Self::Poison => ledger.poison.extend([
                format!("search es_4xx bad-{n}"),
                format!("chronicle deterministic_exception bad-{n}"),
            ]),
        }
    }
}
