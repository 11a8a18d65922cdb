//! JSON-RPC to a pool of providers, none of which is trusted to be up, current or well-behaved.

mod classify;
mod health;
mod limit;
mod pool;
mod provider;
mod redact;
mod transport;
mod wire;

pub use classify::{Fault, Kind};
pub use health::Lane;
pub use pool::{Pool, ProviderStatus};
pub use provider::Provider;
pub use wire::{BlockId, Call, Log, LogFilter, LogScope, Reply};
