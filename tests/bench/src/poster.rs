//! Publishers with a connection each. They share the cores with the servers, so they have no pool
//! and no framework.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::vec::IntoIter;

use anyhow::ensure;
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::HOST;
use hyper_util::rt::TokioIo;
use runtime::lock;
use testkit::Daemon;
use tokio::net::TcpStream;

pub struct Poster {
    sender: SendRequest<String>,
    path: &'static str,
}

impl Poster {
    pub async fn connect(address: SocketAddr, path: &'static str) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self { sender, path })
    }

    pub async fn post(&mut self, body: String) -> anyhow::Result<()> {
        let request = Request::post(self.path).header(HOST, "localhost");
        self.sender.ready().await?;
        let response = self.sender.send_request(request.body(body)?).await?;
        let status = response.status();
        let answer = response.collect().await?.to_bytes();
        ensure!(status.is_success(), "{status}: {answer:?}");
        Ok(())
    }

    async fn post_rest(mut self, bodies: Arc<Mutex<IntoIter<String>>>) -> anyhow::Result<()> {
        let next = || lock(&bodies).next();
        while let Some(body) = next() {
            self.post(body).await?;
        }
        Ok(())
    }
}

/// Posts the bodies, `in_flight` at a time, over connections that are spread over the instances.
pub async fn post_all(
    instances: &[Daemon],
    path: &'static str,
    bodies: Vec<String>,
    in_flight: usize,
) -> anyhow::Result<()> {
    let bodies = Arc::new(Mutex::new(bodies.into_iter()));
    let mut posters = Vec::new();
    for instance in instances.iter().cycle().take(in_flight) {
        let poster = Poster::connect(instance.address(), path).await?;
        posters.push(tokio::spawn(poster.post_rest(bodies.clone())));
    }
    try_join_all(posters).await?.into_iter().collect()
}
