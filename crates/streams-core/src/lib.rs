//! Messages and jobs across instances, on Redis Streams. `docs/scheduler.md` lists the keys.
//!
//! **Entries never move.** A target has one home inbox, with a list of its entries in the same
//! Cluster slot. Whichever instance holds its socket claims them there, oldest first, and acks
//! there. The home changes only while the list is empty. Every socket therefore sees a run of that
//! list from its head, which is what keeps first arrivals in order.
//!
//! A message is stored by `publish`, in the home that `routes` finds. `inbox` reads it, `delivery`
//! hands it to a socket and takes the ack, and what never gets one ends in [`dlq`].
//! What is for many sockets goes through [`channels`] instead.

mod batcher;
pub mod channels;
pub mod closing;
mod connection;
mod delivery;
pub mod dlq;
mod entry;
mod envelope;
mod fields;
mod inbox;
pub mod jobs;
mod keys;
mod meters;
mod pairing;
mod publish;
pub mod registry;
mod routes;
mod script;
mod settings;
mod streams;
mod target;
#[cfg(test)]
mod testing;
pub mod token;
mod topology;

pub use connection::Error;
pub use delivery::{Event, Hub, Message, Subscription};
pub use envelope::{BadEnvelope, Envelope};
pub use fields::Fields;
pub use inbox::serve;
pub use keys::InstanceId;
pub use pairing::{DatabaseClaim, Pairing};
pub use publish::{Accepted, Refusal};
pub use settings::{RedisSettings, StreamSettings};
pub use streams::Streams;
pub use target::{Role, Target};
