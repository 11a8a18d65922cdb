//! Jobs of 256 bytes from submit to result, beside BullMQ with the same batches and concurrency.
//!
//! On both sides one worker answers each job at once, and Redis keeps every result.
//!
//! The clients differ. BullMQ's run in Node. Holdfast's are the bare ones here, which leave more of
//! the CPU to the servers than a client library would. Redis's time for each job depends less on that.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::json;
use testkit::{Daemon, Program, Redis};
use tokio_tungstenite::connect_async_with_config;

use crate::poster::post_all;
use crate::rig::{self, Rig};
use crate::scheduler::{Socket, connect, text};

const JOBS: i64 = 100_000;
const CONCURRENCY: usize = 200;

pub struct Workload {
    name: &'static str,
    /// Jobs in one request.
    batch: i64,
    /// Requests under way at once.
    in_flight: usize,
    /// Whether the submitter is sent each result. If not, the clock stops when Redis has them all.
    is_delivered: bool,
    /// Each has a worker of its own.
    capabilities: i64,
}

const WORKLOADS: [Workload; 3] = [
    Workload {
        name: "in batches, until stored",
        batch: 500,
        in_flight: 2,
        is_delivered: false,
        capabilities: 1,
    },
    Workload {
        name: "in batches, until the submitter has the result",
        batch: 500,
        in_flight: 2,
        is_delivered: true,
        capabilities: 1,
    },
    Workload {
        name: "one by one, until stored",
        batch: 1,
        in_flight: CONCURRENCY,
        is_delivered: false,
        capabilities: 1,
    },
];

/// Work that several instances and a Cluster can share.
pub const SPREAD: Workload = Workload {
    name: "of 12 capabilities",
    batch: 500,
    in_flight: 4,
    is_delivered: false,
    capabilities: 12,
};

#[derive(Deserialize)]
struct ToNode<'a> {
    job_id: &'a str,
    attempt: u32,
    /// Of a `job`.
    payload: Option<&'a str>,
    /// Of a `recorded`.
    accepted: Option<bool>,
}

#[derive(Deserialize)]
struct ToSession<'a> {
    id: &'a str,
    message: JobResult,
}

#[derive(Deserialize)]
struct JobResult {
    result: i64,
}

pub async fn measure(rig: &Rig, shrink: i64) -> anyhow::Result<()> {
    for workload in &WORKLOADS {
        let count = JOBS / shrink / workload.batch * workload.batch;
        let note = |who: &str, redis: &Redis, took| -> anyhow::Result<()> {
            let name = format!("jobs {}: {who}", workload.name);
            rig.figures.rate(&name, count, took);
            let micros = rig::cpu_seconds(redis.process())? * 1e6 / count as f64;
            rig.figures
                .add(&format!("{name}, µs of Redis each"), micros);
            Ok(())
        };
        for _ in 0..rig.runs {
            let redis = rig::redis().await;
            let scheduler = [without_bound(rig, redis.url()).start().await];
            scheduler[0].ready().await;
            note("Holdfast", &redis, run(&scheduler, workload, count).await?)?;
            drop((scheduler, redis));

            let Some(bullmq) = rig.node("bullmq-jobs.mjs") else {
                continue;
            };
            let redis = rig::redis().await;
            let until = if workload.is_delivered {
                "delivered"
            } else {
                "stored"
            };
            let peer = bullmq
                .args([redis.address().port().to_string(), count.to_string()])
                .args([workload.batch.to_string(), workload.in_flight.to_string()])
                .args([&CONCURRENCY.to_string(), until])
                .spawn();
            let status = peer.wait_within(Duration::from_secs(600)).await;
            ensure!(status.success(), "BullMQ failed: {}", peer.stderr());
            note(
                "BullMQ",
                &redis,
                Duration::from_secs_f64(peer.stdout().trim().parse()?),
            )?;
        }
    }
    Ok(())
}

/// BullMQ's queue has no bound.
pub fn without_bound(rig: &Rig, redis_url: &str) -> Program {
    rig.program("scheduler")
        .env("REDIS_URL", redis_url)
        .env("HOLDFAST_SCHEDULER__JOBS__MAX_QUEUED", "1000000")
}

pub async fn run(
    instances: &[Daemon],
    workload: &Workload,
    count: i64,
) -> anyhow::Result<Duration> {
    let nodes = (0..workload.capabilities).zip(instances.iter().cycle());
    let nodes = try_join_all(nodes.map(|(number, at)| connect_node(at, number))).await?;
    let session = connect(&instances[0], 0, 128 << 10).await?;
    let firsts = (0..count).step_by(workload.batch as usize);
    let bodies = firsts.map(|first| body(workload, first)).collect();

    let began = Instant::now();
    let submit = post_all(instances, "/v1/jobs", bodies, workload.in_flight);
    let share = count / workload.capabilities;
    let work = |node| async move { tokio::spawn(work(node, share)).await? };
    let work = try_join_all(nodes.into_iter().map(work));
    let results = if workload.is_delivered { count } else { 0 };
    let ((), sums, ()) = tokio::try_join!(submit, work, take_results(session, results))?;
    let took = began.elapsed();
    let sum: i64 = sums.iter().sum();
    ensure!(sum == (0..count).sum::<i64>(), "jobs are missing");
    Ok(took)
}

fn body(workload: &Workload, first: i64) -> String {
    let recipient = if workload.is_delivered {
        r#","session_id":"s0""#
    } else {
        ""
    };
    let capability = first / workload.batch % workload.capabilities;
    let job = |number| {
        let payload = text(number as u128);
        format!(r#"{{"capability":"work{capability}","payload":"{payload}"{recipient}}}"#)
    };
    if workload.batch == 1 {
        return job(first);
    }
    let jobs: Vec<_> = (first..first + workload.batch).map(job).collect();
    format!("[{}]", jobs.join(","))
}

async fn connect_node(scheduler: &Daemon, number: i64) -> anyhow::Result<Socket> {
    let address = scheduler.address();
    let query = format!("id=n{number}&slots={CONCURRENCY}&capabilities=work{number}");
    let url = format!("ws://{address}/ws/node?{query}");
    let (mut socket, _) = connect_async_with_config(url, None, true).await?;
    socket.next().await.context("no `ready`")??;
    socket.next().await.context("no `assigned`")??;
    Ok(socket)
}

/// Answers each job with its number, until `count` answers are recorded. Returns their sum.
async fn work(socket: Socket, count: i64) -> anyhow::Result<i64> {
    let mut socket = socket.ready_chunks(CONCURRENCY * 2);
    let mut recorded = 0;
    let mut sum = 0;
    while recorded < count {
        for frame in socket.next().await.context("closed")? {
            let frame = frame?;
            if !frame.is_text() {
                continue;
            }
            let order: ToNode = serde_json::from_str(frame.to_text()?)?;
            let Some(payload) = order.payload else {
                ensure!(order.accepted == Some(true), "unexpected: {frame}");
                recorded += 1;
                continue;
            };
            let number: i64 = payload.trim_end().parse()?;
            sum += number;
            let result = format!(
                r#"{{"type":"result","job_id":"{}","attempt":{},"result":{number}}}"#,
                order.job_id, order.attempt
            );
            socket.feed(result.into()).await?;
        }
        socket.flush().await?;
    }
    Ok(sum)
}

async fn take_results(socket: Socket, count: i64) -> anyhow::Result<()> {
    let mut socket = socket.ready_chunks(256);
    let mut taken = 0;
    let mut sum = 0;
    while taken < count {
        let frames = socket.next().await.context("closed")?;
        let frames: Vec<_> = frames.into_iter().collect::<Result<_, _>>()?;
        let mut ids = Vec::new();
        for frame in frames.iter().filter(|frame| frame.is_text()) {
            let ToSession { id, message } = serde_json::from_str(frame.to_text()?)?;
            ids.push(id);
            sum += message.result;
            taken += 1;
        }
        let ack = json!({"type": "ack", "ids": ids});
        socket.send(ack.to_string().into()).await?;
    }
    ensure!(sum == (0..count).sum::<i64>(), "results are missing");
    Ok(())
}
