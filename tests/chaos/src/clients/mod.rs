//! Sessions and nodes that follow the protocol: they ack what they have, and reconnect anywhere
//! when a socket goes quiet.

mod node;
mod session;
mod subscriber;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::join_all;
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::connect_async;

use crate::world::{Switch, World};

/// These get messages that are posted over HTTP.
pub const SESSIONS: [&str; 4] = ["session-1", "session-2", "session-3", "session-4"];
/// The session that submits jobs over its socket.
pub const SUBMITTER: &str = "submitter";
/// The session that hears of the jobs that are posted over HTTP.
pub const BACKEND: &str = "backend";
/// The session, and the channel, that get what goes through the relay.
pub const RELAY: &str = "relay";
/// These get publications that are posted over HTTP. They are in different shards.
pub const CHANNELS: [&str; 2] = ["team-1", "team-2"];
pub const DRILLED_CHANNEL: &str = "drilled";

const QUIET: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Session,
    /// A session that follows every channel.
    Subscriber,
    Node,
}

pub struct Client {
    pub id: &'static str,
    pub role: Role,
    pub fails_every_job: Switch,
    hops: Cell<bool>,
    rests: Cell<Duration>,
    /// The job that is to be submitted, until it is accepted.
    to_submit: Cell<Option<i64>>,
}

pub async fn run(world: &World) {
    join_all(world.clients.iter().map(async |client| {
        if client.role == Role::Subscriber {
            world.is_upgraded().await;
        }
        loop {
            let _ = client.connection(world).await;
            sleep(TICK).await;
        }
    }))
    .await;
}

impl Client {
    pub fn all() -> Vec<Self> {
        let mut all = Vec::from(SESSIONS.map(|id| Self::new(id, Role::Session)));
        all.extend([SUBMITTER, BACKEND, RELAY].map(|id| Self::new(id, Role::Session)));
        all.extend(["tab-1", "tab-2", "tab-3"].map(|id| Self::new(id, Role::Subscriber)));
        all.extend(["node-1", "node-2"].map(|id| Self::new(id, Role::Node)));
        all
    }

    fn new(id: &'static str, role: Role) -> Self {
        Self {
            id,
            role,
            fails_every_job: Switch::default(),
            hops: Cell::default(),
            rests: Cell::default(),
            to_submit: Cell::default(),
        }
    }

    pub fn hop(&self) {
        self.hops.set(true);
    }

    pub fn stop_reading(&self, time: Duration) {
        self.rests.set(time);
    }

    /// Returns once the job is accepted.
    pub async fn submit(&self, number: i64) {
        self.to_submit.set(Some(number));
        while self.to_submit.get().is_some() {
            sleep(TICK).await;
        }
    }

    fn url(&self, world: &World) -> String {
        let address = world.any("scheduler").port.address();
        match self.role {
            Role::Node => format!("ws://{address}/ws/node?slots=3&id={}", self.id),
            _ => format!("ws://{address}/ws/session?id={}", self.id),
        }
    }

    async fn connection(&self, world: &World) -> anyhow::Result<()> {
        let (mut socket, _) = timeout(QUIET, connect_async(self.url(world))).await??;
        let mut heard = Instant::now();
        let mut is_ready = false;
        let mut submitted = None;
        while !self.hops.take() && heard.elapsed() < QUIET {
            if !self.rests.get().is_zero() {
                sleep(self.rests.take()).await;
                heard = Instant::now();
            }
            let mut to_send = Vec::new();
            if let Some(number) = self.to_submit.get()
                && is_ready
                && submitted != Some(number)
            {
                to_send.push(session::submit_frame(number));
                submitted = Some(number);
            } else if let Ok(received) = timeout(TICK, socket.next()).await {
                let bytes = received.context("closed")??.into_data();
                let frame: Value = serde_json::from_slice(&bytes).unwrap_or_default();
                heard = Instant::now();
                is_ready |= frame["type"] == "ready";
                anyhow::ensure!(frame["type"] != "error", "{frame}");
                to_send = self.take(world, &frame).unwrap_or_default();
            }
            for frame in to_send {
                timeout(QUIET, socket.send(frame.to_string().into())).await??;
            }
        }
        Ok(())
    }

    /// Notes a frame in the ledger, and returns its answers if it has any.
    fn take(&self, world: &World, frame: &Value) -> Option<Vec<Value>> {
        let ledger = &mut world.ledger.borrow_mut();
        match self.role {
            Role::Session => session::take(self, ledger, frame),
            Role::Subscriber => subscriber::take(self, ledger, frame),
            Role::Node => node::take(self, ledger, frame),
        }
    }
}
