//! Postgres for every Holdfast program: transactions with deadlines, embedded migrations and
//! heartbeats.
//!
//! Every statement runs in an explicit READ COMMITTED transaction and leaves nothing on its
//! connection, so neither the database's defaults nor a pooler in transaction mode change what it
//! does. A [`Bell`] has a session of its own, and only where there is no pooler.

// For `timeline`, which names this crate as any other does.
extern crate self as store;

mod bell;
mod connector;
mod conninfo;
mod db;
mod error;
mod executor;
pub mod functions;
pub mod heartbeat;
mod listener;
pub mod migrations;
pub mod payload;
pub mod search;
mod settings;
#[deprecated = "use `chronicle_core::timeline`"]
pub mod timeline;
pub mod tracking;
mod tx;

pub use bell::Bell;
pub use db::Db;
pub use error::{describe, is_outage, sqlstate};
pub use settings::DatabaseSettings;
pub use tx::Tx;

/// `name` as an SQL identifier.
pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
