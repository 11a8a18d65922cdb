//! NATS JetStream doing the scheduler's work: a work queue on disk, acked publishes and explicit
//! acks.

use std::time::Instant;

use anyhow::{Context as _, ensure};
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::{self, Context, stream};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use tempfile::TempDir;
use testkit::{Port, Process, Program};

use crate::rig::{LOADS, Rig, paced, until};
use crate::scheduler::{Workload, text};

const STREAM: &str = "work";

struct Server {
    publisher: Context,
    port: Port,
    _running: (Process, TempDir),
}

async fn connect(port: &Port) -> anyhow::Result<Context> {
    let client = async_nats::connect(port.address().to_string()).await?;
    Ok(jetstream::new(client))
}

fn subject(session: i64) -> String {
    format!("{STREAM}.{session}")
}

impl Server {
    async fn start() -> anyhow::Result<Self> {
        let port = Port::reserve();
        let folder = TempDir::new()?;
        let server = Program::at("nats-server")
            .args(["-js", "-a", "127.0.0.1", "-p", &port.number().to_string()])
            .arg("-sd");
        let process = server.arg(folder.path()).spawn();
        process.wait_for_log("Server is ready").await;
        let publisher = connect(&port).await?;
        let queue = stream::Config {
            name: STREAM.to_owned(),
            subjects: vec![format!("{STREAM}.*")],
            retention: stream::RetentionPolicy::WorkQueue,
            ..Default::default()
        };
        publisher.create_stream(queue).await?;
        Ok(Self {
            publisher,
            port,
            _running: (process, folder),
        })
    }

    /// A client with a connection and a consumer of its own.
    async fn session(&self, session: i64) -> anyhow::Result<pull::Stream> {
        let durable = pull::Config {
            durable_name: Some(format!("s{session}")),
            filter_subject: subject(session),
            max_ack_pending: 5120,
            ..Default::default()
        };
        let client = connect(&self.port).await?;
        let consumer = client.create_consumer_on_stream(durable, STREAM).await?;
        let messages = consumer.stream().max_messages_per_batch(1000);
        Ok(messages.messages().await?)
    }

    async fn publish(&self, session: i64, number: u128) -> anyhow::Result<()> {
        let sent = self
            .publisher
            .publish(subject(session), text(number).into());
        sent.await?.await?;
        Ok(())
    }

    async fn is_empty(&self) -> bool {
        let queue = self.publisher.get_stream(STREAM).await;
        queue.is_ok_and(|it| it.cached_info().state.messages == 0)
    }
}

async fn receive(
    messages: &mut pull::Stream,
    count: i64,
    mut each: impl FnMut(u128),
) -> anyhow::Result<()> {
    for _ in 0..count {
        let message = messages.next().await.context("closed")??;
        each(std::str::from_utf8(&message.payload)?.trim_end().parse()?);
        message.ack().await.map_err(anyhow::Error::from_boxed)?;
    }
    Ok(())
}

/// It has no batches, so it gets as many single publishes in flight as they would hold.
pub async fn throughput(rig: &Rig, workload: &Workload) -> anyhow::Result<()> {
    let Workload {
        messages, sessions, ..
    } = *workload;
    let server = Server::start().await?;
    let clients = futures_util::stream::iter(0..sessions).map(|session| server.session(session));
    let clients: Vec<_> = clients.buffered(10).try_collect().await?;

    let began = Instant::now();
    let readers = try_join_all(clients.into_iter().map(|mut client| {
        tokio::spawn(async move {
            let mut sum = 0;
            receive(&mut client, messages / sessions, |number| {
                sum += number as i64
            })
            .await?;
            // It stays open until its last ack has counted.
            anyhow::Ok((sum, client))
        })
    }));
    let in_flight = workload.in_flight * workload.batch as usize;
    let numbers = futures_util::stream::iter(0..messages).map(Ok);
    let publish = |number| server.publish(number % sessions, number as u128);
    numbers.try_for_each_concurrent(in_flight, publish).await?;
    let received: Vec<_> = readers.await?.into_iter().collect::<Result<_, _>>()?;
    until(async || server.is_empty().await).await?;
    let name = format!("{}: JetStream", workload.name);
    rig.figures.rate(&name, messages, began.elapsed());
    let sum: i64 = received.iter().map(|(sum, _)| sum).sum();
    ensure!(sum == (0..messages).sum::<i64>(), "messages are missing");
    Ok(())
}

pub async fn latency(rig: &Rig) -> anyhow::Result<()> {
    let server = Server::start().await?;
    let mut messages = server.session(0).await?;
    let clock = Instant::now();
    for load in LOADS {
        let publish = paced(load, |_| server.publish(0, clock.elapsed().as_micros()));
        let mut millis = Vec::new();
        let note = |sent| millis.push((clock.elapsed().as_micros() - sent) as f64 / 1000.);
        tokio::try_join!(receive(&mut messages, load.count.into(), note), publish)?;
        rig.figures
            .latencies(&format!("scheduler {}: JetStream", load.name), millis);
    }
    Ok(())
}
