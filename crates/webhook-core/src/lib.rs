//! What `webhook-worker` and `holdfast webhook` share: an endpoint's secrets, and the signed
//! requests that it gets.
//!
//! A [`Vault`] decrypts an endpoint's [`Secrets`], which make a [`Destination`]. A [`Sender`] posts
//! a [`Message`] there, and brings back an [`Answer`]. An endpoint with a [`ChannelTemplate`] has
//! none of these: its entries become [`Publication`]s.

mod address;
mod answer;
mod channel;
mod connection;
mod connector;
mod destination;
mod endpoint_settings;
mod message;
mod secrets;
mod sender;
mod settings;
mod stats;
mod target;
mod vault;

pub use address::AddressRule;
pub use answer::Answer;
pub use channel::{ChannelTemplate, Publication};
pub use connection::Reuse;
pub use destination::Destination;
pub use endpoint_settings::{EndpointSettings, Headers, Start};
pub use message::{Entry, FullRow, Message};
pub use secrets::Secrets;
pub use sender::Sender;
pub use settings::WebhookSettings;
pub use stats::correct_stats;
pub use vault::{Vault, VaultError};

/// The name of the queue that holds deliveries and their dead letters.
pub const QUEUE: &str = "webhooks";

/// The name of the program that serves it.
pub const PROGRAM: &str = "webhook-worker";
