//! Messages of 256 bytes, published at one instance and acked by clients of another.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use testkit::{Daemon, Program, Redis};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use crate::jetstream;
use crate::poster::{Poster, post_all};
use crate::rig::{self, LOADS, Rig, paced};
use crate::scaling::until_counted;

pub const BYTES: usize = 256;
const BATCH: i64 = 500;

pub struct Workload {
    pub name: &'static str,
    pub messages: i64,
    pub sessions: i64,
    /// Messages in one request.
    pub batch: i64,
    /// Requests under way at once.
    pub in_flight: usize,
}

const WORKLOADS: [Workload; 2] = [
    Workload {
        name: "scheduler, batches to 10 sessions",
        messages: 200_000,
        sessions: 10,
        batch: BATCH,
        in_flight: 2,
    },
    Workload {
        name: "scheduler, one by one to 5,000 sessions",
        messages: 100_000,
        sessions: 5000,
        batch: 1,
        in_flight: 200,
    },
];

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

#[derive(Deserialize)]
struct Frame<'a> {
    id: &'a str,
    message: &'a str,
}

pub async fn instance(rig: &Rig, redis: &Redis, id: &str) -> Daemon {
    instance_with(rig, redis, id, &[]).await
}

pub async fn instance_with(
    rig: &Rig,
    redis: &Redis,
    id: &str,
    settings: &[(&str, &str)],
) -> Daemon {
    let scheduler = rig
        .program("scheduler")
        .env("REDIS_URL", redis.url())
        .envs(settings.iter().copied())
        .args(["--instance-id", id])
        .start()
        .await;
    scheduler.ready().await;
    scheduler
}

pub async fn connect(
    scheduler: &Daemon,
    session: i64,
    read_buffer: usize,
) -> anyhow::Result<Socket> {
    let url = format!("ws://{}/ws/session?id=s{session}", scheduler.address());
    let config = WebSocketConfig::default().read_buffer_size(read_buffer);
    let (mut socket, _) = connect_async_with_config(url, Some(config), true).await?;
    socket.next().await.context("no `ready`")??;
    Ok(socket)
}

/// A message is a number, padded.
pub fn text(number: u128) -> String {
    format!("{number:<BYTES$}")
}

fn envelope(session: i64, number: u128) -> String {
    format!(
        r#"{{"type":"send_to_session","session_id":"s{session}","message":"{}"}}"#,
        text(number)
    )
}

/// Hands the next `count` messages' numbers to `each`, and acks whatever has arrived together.
async fn receive(
    socket: &mut Socket,
    mut count: i64,
    mut each: impl FnMut(u128),
) -> anyhow::Result<()> {
    let mut socket = socket.ready_chunks(256);
    while count > 0 {
        let frames: Vec<_> = socket
            .next()
            .await
            .context("closed")?
            .into_iter()
            .collect::<Result<_, _>>()?;
        let mut ids = Vec::new();
        for frame in frames.iter().filter(|frame| frame.is_text()) {
            let Frame { id, message } = serde_json::from_str(frame.to_text()?)?;
            each(message.trim_end().parse()?);
            ids.push(id);
            count -= 1;
        }
        socket
            .send(json!({"type": "ack", "ids": ids}).to_string().into())
            .await?;
    }
    Ok(())
}

pub async fn throughput(rig: &Rig) -> anyhow::Result<()> {
    for _ in 0..rig.runs {
        for workload in &WORKLOADS {
            holdfast(rig, workload).await?;
            if let Some(script) = rig.node("bullmq.mjs") {
                bullmq(rig, script, workload).await?;
                jetstream::throughput(rig, workload).await?;
            }
        }
        xadd(rig).await?;
    }
    Ok(())
}

/// It has no sessions: one worker takes every job.
async fn bullmq(rig: &Rig, script: Program, workload: &Workload) -> anyhow::Result<()> {
    let redis = rig::redis().await;
    let jobs = workload.messages / 4;
    let script = script
        .args([redis.address().port().to_string(), jobs.to_string()])
        .args([workload.batch.to_string(), workload.in_flight.to_string()]);
    let took = Duration::from_secs_f64(script.run().await.success().trim().parse()?);
    rig.figures
        .rate(&format!("{}: BullMQ", workload.name), jobs, took);
    Ok(())
}

async fn holdfast(rig: &Rig, workload: &Workload) -> anyhow::Result<()> {
    let redis = rig::redis().await;
    let here = [instance(rig, &redis, "a").await];
    let there = [instance(rig, &redis, "b").await];
    let took = deliver(&here, &there, workload).await?;
    let name = format!("{}: Holdfast", workload.name);
    rig.figures.rate(&name, workload.messages, took);
    Ok(())
}

/// Publishes at the instances `here`, to sessions of those `there`. Returns how long it took until
/// the last ack had counted.
pub async fn deliver(
    here: &[Daemon],
    there: &[Daemon],
    workload: &Workload,
) -> anyhow::Result<Duration> {
    let Workload {
        messages,
        sessions,
        batch,
        ..
    } = *workload;
    // The client clears its whole buffer for each read, so a large one suits only a busy socket.
    let read_buffer = if batch > 1 { 128 << 10 } else { 2 << 10 };
    let sockets = (0..sessions).zip(there.iter().cycle());
    let sockets = stream::iter(sockets).map(|(session, at)| connect(at, session, read_buffer));
    let sockets: Vec<_> = sockets.buffered(100).try_collect().await?;
    let body = |first| {
        let numbers = first..first + batch;
        let envelopes: Vec<_> = numbers.map(|n| envelope(n % sessions, n as u128)).collect();
        match envelopes.as_slice() {
            [only] => only.clone(),
            _ => format!("[{}]", envelopes.join(",")),
        }
    };
    let bodies: Vec<_> = (0..messages).step_by(batch as usize).map(body).collect();

    let began = Instant::now();
    let publish = post_all(here, "/v1/messages", bodies, workload.in_flight);
    let readers = sockets.into_iter().map(|mut socket| {
        tokio::spawn(async move {
            let mut sum = 0;
            receive(&mut socket, messages / sessions, |number| {
                sum += number as i64
            })
            .await?;
            // It stays open until its last ack has counted.
            anyhow::Ok((sum, socket))
        })
    });
    let readers = try_join_all(readers);
    publish.await?;
    let received: Vec<_> = readers.await?.into_iter().collect::<Result<_, _>>()?;
    until_counted(there, "scheduler_acked_total", messages).await?;
    let took = began.elapsed();
    let sum: i64 = received.iter().map(|(sum, _)| sum).sum();
    ensure!(sum == (0..messages).sum::<i64>(), "messages are missing");
    Ok(took)
}

async fn xadd(rig: &Rig) -> anyhow::Result<()> {
    const MESSAGES: i64 = 200_000;
    let redis = rig::redis().await;
    let mut connection = redis.connect().await;
    let mut pipeline = redis::pipe();
    for _ in 0..BATCH {
        pipeline
            .xadd("inbox", "*", &[("payload", envelope(0, 0))])
            .ignore();
    }
    let began = Instant::now();
    for _ in 0..MESSAGES / BATCH {
        pipeline.exec_async(&mut connection).await?;
    }
    rig.figures
        .rate("scheduler: pipelined XADD alone", MESSAGES, began.elapsed());
    Ok(())
}

/// From the start of the publisher's call to the client's having the message.
pub async fn latency(rig: &Rig) -> anyhow::Result<()> {
    for _ in 0..rig.runs {
        let redis = rig::redis().await;
        let here = instance(rig, &redis, "a").await;
        let there = instance(rig, &redis, "b").await;
        let poster = Mutex::new(Poster::connect(here.address(), "/v1/messages").await?);
        let mut socket = connect(&there, 0, 16 << 10).await?;
        let clock = Instant::now();
        for load in LOADS {
            let publish = paced(load, async |_| {
                let message = envelope(0, clock.elapsed().as_micros());
                poster.lock().await.post(message).await
            });
            let mut millis = Vec::new();
            let note = |sent| millis.push((clock.elapsed().as_micros() - sent) as f64 / 1000.);
            tokio::try_join!(publish, receive(&mut socket, load.count.into(), note))?;
            rig.figures
                .latencies(&format!("scheduler {}: Holdfast", load.name), millis);
        }
        drop((here, there));
        if rig.peer("").is_some() {
            jetstream::latency(rig).await?;
        }
    }
    Ok(())
}
