//! A server that accepts every request but those to `/hang`, and notes each entry's first arrival.
//! It shares the cores with the sender, so it has no framework.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use runtime::lock;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// The milliseconds that each number took.
type Arrivals = Arc<Mutex<HashMap<i64, f64>>>;

pub struct Receiver {
    pub url: String,
    arrivals: Arrivals,
    server: JoinHandle<std::io::Result<()>>,
}

#[derive(Deserialize)]
struct Body {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    payload: Payload,
}

#[derive(Deserialize)]
struct Payload {
    n: i64,
    /// Seconds since 1970, just before the commit.
    sent: f64,
}

impl Receiver {
    pub async fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let arrivals = Arrivals::default();
        Ok(Self {
            url: format!("http://{}/", listener.local_addr()?),
            server: tokio::spawn(serve(listener, arrivals.clone())),
            arrivals,
        })
    }

    pub fn count(&self) -> i64 {
        lock(&self.arrivals).len() as i64
    }

    /// The latencies so far, which it then forgets.
    pub fn take(&self) -> Vec<f64> {
        let arrivals = std::mem::take(&mut *lock(&self.arrivals));
        arrivals.into_values().collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, arrivals: Arrivals) -> std::io::Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        let arrivals = arrivals.clone();
        let service = service_fn(move |request| receive(arrivals.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn receive(
    arrivals: Arrivals,
    request: Request<Incoming>,
) -> anyhow::Result<Response<String>> {
    if request.uri().path() == "/hang" {
        return std::future::pending().await;
    }
    let body = request.collect().await?.to_bytes();
    let Body { data } = serde_json::from_slice(&body)?;
    let seconds = UNIX_EPOCH.elapsed()?.as_secs_f64() - data.payload.sent;
    lock(&arrivals)
        .entry(data.payload.n)
        .or_insert(seconds * 1000.);
    Ok(Response::builder().status(204).body(String::new())?)
}
