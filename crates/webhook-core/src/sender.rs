//! Posting a message, in bounded time and memory whatever the other side does.

use std::error::Error;
use std::time::Duration;

use chrono::Utc;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, Method, Response};
use runtime::text::{bounded, printable};
use tokio::time::timeout;

use crate::answer::parse_retry_after;
use crate::connection::{Connection, Failure, Post};
use crate::connector::Connector;
use crate::target::Target;
use crate::{AddressRule, Answer, Destination, Message, Reuse};

/// More is read than is kept, so that a secret which begins in what is kept is seen whole.
const READ_BYTES: usize = 8192;
const KEPT_BYTES: usize = 500;

/// The status decides. The body is only for an operator to read, and is not worth a long wait.
const BODY_PATIENCE: Duration = Duration::from_secs(1);

/// It follows no redirect.
pub struct Sender {
    connector: Connector,
}

impl Sender {
    /// Reads the system's certificates, and the proxies that the environment names.
    pub fn new(rule: AddressRule) -> Self {
        let connector = Connector::new(rule);
        Self { connector }
    }

    /// Signs the message and posts it once.
    pub async fn send(&self, to: &Destination, message: Message, reuse: Reuse) -> Answer {
        let (response, connection) = match timeout(to.timeout, self.post(to, message, reuse)).await
        {
            Ok(Ok(answered)) => answered,
            Ok(Err(failure)) => return failure,
            Err(_) => return Answer::TimedOut(to.timeout),
        };
        let (head, mut body) = response.into_parts();
        let mut start = Vec::new();
        let is_whole = body.is_end_stream() || {
            let patience = BODY_PATIENCE.min(to.timeout);
            timeout(patience, read(&mut body, &mut start)).await == Ok(true)
        };
        if is_whole && reuse == Reuse::Keep {
            to.idle.put(connection);
        }
        let text = to.redact(String::from_utf8_lossy(&start).into_owned());
        let retry_after = head.headers.get(RETRY_AFTER);
        Answer::Http {
            status: head.status.as_u16(),
            text: printable(text[..text.floor_char_boundary(KEPT_BYTES)].trim()),
            retry_after: retry_after
                .and_then(|it| parse_retry_after(it.to_str().ok()?, Utc::now())),
        }
    }

    async fn post(
        &self,
        to: &Destination,
        message: Message,
        reuse: Reuse,
    ) -> Result<(Response<Incoming>, Connection), Answer> {
        let target = to.target.as_ref();
        let target = target.map_err(|error| Answer::Unreachable(root_cause(error)))?;
        let mut post = request(to, target, message, reuse);
        loop {
            let idle = to.idle.take();
            let is_new = idle.is_none();
            let mut connection = match idle {
                Some(connection) => connection,
                // Boxed, or every request would move this large future about.
                None => Box::pin(self.connect(to, target)).await?,
            };
            match connection.send(target, post).await {
                Ok(response) => return Ok((response, connection)),
                Err(Failure::Unsent(unsent, _)) if !is_new => post = *unsent,
                Err(Failure::Unsent(_, error) | Failure::Broken(error)) => {
                    return Err(Answer::Broken(root_cause(&error)));
                }
            }
        }
    }

    async fn connect(&self, to: &Destination, target: &Target) -> Result<Connection, Answer> {
        let connection = if to.is_tenants {
            self.connector.for_tenant(&to.url, &target.uri).await
        } else {
            self.connector.for_operator(&target.uri).await
        };
        connection.map_err(|error| Answer::Unreachable(root_cause(&*error)))
    }
}

/// No header holds anything of an entry but its id, which is a hash.
fn request(to: &Destination, target: &Target, message: Message, reuse: Reuse) -> Post {
    let now = Utc::now();
    let signature = to.sign(&message, now);
    let value = |text: String| HeaderValue::try_from(text).expect("hex and Base64 fit a header");
    let own = [
        (
            const { HeaderName::from_static("webhook-id") },
            value(message.id),
        ),
        (
            const { HeaderName::from_static("webhook-timestamp") },
            now.timestamp().into(),
        ),
        (
            const { HeaderName::from_static("webhook-signature") },
            value(signature),
        ),
    ];
    // With room for `connection` and `content-length`.
    let mut headers = HeaderMap::with_capacity(target.headers.len() + own.len() + 2);
    let shared = target.headers.iter();
    headers.extend(shared.map(|(name, value)| (name.clone(), value.clone())));
    headers.extend(own);
    if reuse == Reuse::Close {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let mut post = Post::new(message.body.into());
    *post.method_mut() = Method::POST;
    *post.uri_mut() = target.path.clone();
    *post.headers_mut() = headers;
    post
}

/// Reads the start of a body. Returns whether that was all of it.
async fn read(body: &mut Incoming, start: &mut Vec<u8>) -> bool {
    while start.len() < READ_BYTES {
        match body.frame().await {
            None => return true,
            Some(Err(_)) => return false,
            Some(Ok(frame)) => {
                let data = frame.into_data().unwrap_or_default();
                start.extend(&data[..data.len().min(READ_BYTES - start.len())]);
            }
        }
    }
    false
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&it| it.source());
    bounded(&causes.last().unwrap_or(error).to_string())
}
