//! An endpoint's HTTP/1.1 connections.
//!
//! Each endpoint keeps its own, so none gets a connection that was opened under another's rule. A
//! general client would also parse the URL and look for a proxy at every request, which costs as
//! much as the request itself.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::PROXY_AUTHORIZATION;
use hyper::{Request, Response};
use hyper_util::client::proxy::matcher::Intercept;
use runtime::lock;
use tokio_util::task::AbortOnDropHandle;

use crate::target::Target;

pub(crate) type Post = Request<Full<Bytes>>;
pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Whether to keep a connection for the next request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Keep,
    Close,
}

impl Reuse {
    /// How long a connection is kept.
    pub const IDLE: Duration = Duration::from_secs(4);
}

/// Dropping it closes it.
pub(crate) struct Connection {
    requests: SendRequest<Full<Bytes>>,
    /// The proxy that it leads to, if that is to forward each request.
    proxy: Option<Box<Intercept>>,
    /// Left alone, it would wait for ever to finish a body that the other side does not read.
    _traffic: AbortOnDropHandle<hyper::Result<()>>,
}

/// Why a request has no answer.
pub(crate) enum Failure {
    /// The connection had closed, so here it is again.
    Unsent(Box<Post>, hyper::Error),
    Broken(hyper::Error),
}

impl Connection {
    pub async fn over(
        stream: impl hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static,
    ) -> Result<Self, BoxError> {
        let (requests, traffic) = http1::handshake(stream).await?;
        Ok(Self {
            requests,
            proxy: None,
            _traffic: AbortOnDropHandle::new(tokio::spawn(traffic)),
        })
    }

    pub fn forwarded_by(self, proxy: Intercept) -> Self {
        let proxy = Some(Box::new(proxy));
        Self { proxy, ..self }
    }

    pub async fn send(
        &mut self,
        to: &Target,
        mut post: Post,
    ) -> Result<Response<Incoming>, Failure> {
        if let Err(error) = self.requests.ready().await {
            return Err(Failure::Unsent(Box::new(post), error));
        }
        if let Some(proxy) = &self.proxy {
            *post.uri_mut() = to.uri.clone();
            if let Some(login) = proxy.basic_auth() {
                post.headers_mut()
                    .insert(PROXY_AUTHORIZATION, login.clone());
            }
        }
        let sent = self.requests.try_send_request(post).await;
        sent.map_err(|mut error| match error.take_message() {
            Some(post) => Failure::Unsent(Box::new(post), error.into_error()),
            None => Failure::Broken(error.into_error()),
        })
    }
}

/// The connections that wait for a request, the one that has waited longest first.
#[derive(Default)]
pub(crate) struct IdleConnections(Mutex<VecDeque<(Connection, Instant)>>);

impl IdleConnections {
    pub fn put(&self, connection: Connection) {
        lock(&self.0).push_back((connection, Instant::now()));
    }

    /// The one that was used last, so that those beyond the need grow old.
    pub fn take(&self) -> Option<Connection> {
        let (connection, since) = lock(&self.0).pop_back()?;
        (since.elapsed() < Reuse::IDLE).then_some(connection)
    }

    pub fn close_old(&self, now: Instant) {
        lock(&self.0).retain(|(_, since)| now < *since + Reuse::IDLE);
    }
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn dropping_a_connection_closes_it_though_the_body_is_not_being_read() {
        let (near, mut far) = duplex(1024);
        let mut connection = Connection::over(TokioIo::new(near)).await.unwrap();
        let target = Target::new(&"http://example.com".parse().unwrap(), &[]).unwrap();
        let post = Post::new(vec![0; 1 << 20].into());
        tokio::select! {
            _ = connection.send(&target, post) => panic!("nothing has answered"),
            first_byte = far.read_u8() => first_byte.unwrap(),
        };
        drop(connection);

        // An empty write fails once the other end has gone, and cannot be taken for an answer.
        let closed = async {
            while far.write(&[]).await.is_ok() {
                tokio::task::yield_now().await;
            }
        };
        timeout(Duration::from_secs(30), closed).await.unwrap();
    }
}
