//! What is stored of an endpoint only in encrypted form.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use hyper::header::{HeaderName, HeaderValue};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use url::Url;

const MAX_URL_BYTES: usize = 2048;
const MAX_HEADERS: usize = 20;
const MAX_HEADER_BYTES: usize = 4096;

/// These frame or sign a request.
const OWN_HEADERS: &[&str] = &[
    "connection",
    "content-length",
    "content-type",
    "expect",
    "host",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

/// A URL is among them, since many carry a token. No error quotes a value.
#[derive(Serialize, Deserialize)]
pub struct Secrets {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) signing_key: [u8; 32],
    /// The key before the last rotation, and until when it signs too.
    pub(crate) retiring_key: Option<([u8; 32], DateTime<Utc>)>,
}

impl Secrets {
    /// With a new signing secret.
    pub fn new(url: &str) -> Result<Self, String> {
        Ok(Self {
            url: parse_url(url)?.into(),
            headers: Vec::new(),
            signing_key: random(),
            retiring_key: None,
        })
    }

    pub fn set_url(&mut self, url: &str) -> Result<(), String> {
        self.url = parse_url(url)?.into();
        Ok(())
    }

    /// Takes `Name: value`. With no value, it removes the header.
    pub fn set_header(&mut self, line: &str) -> Result<(), String> {
        let (name, value) = line
            .split_once(':')
            .ok_or("--header: expected \"Name: value\"")?;
        let name: HeaderName = (name.trim().parse())
            .map_err(|_| "--header: what stands before the colon is not a header's name")?;
        let value = value.trim();
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(format!("--header: {name} cannot be set"));
        }
        if HeaderValue::from_str(value).is_err() || line.len() > MAX_HEADER_BYTES {
            return Err(format!(
                "--header: {name} must be one line of at most {MAX_HEADER_BYTES} bytes"
            ));
        }
        self.headers.retain(|(known, _)| known != name.as_str());
        if !value.is_empty() {
            self.headers.push((name.to_string(), value.to_owned()));
        }
        if self.headers.len() > MAX_HEADERS {
            return Err(format!("--header: at most {MAX_HEADERS} can be set"));
        }
        Ok(())
    }

    /// Makes a new signing secret. The present one signs beside it `until` then.
    pub fn rotate(&mut self, until: DateTime<Utc>) {
        self.retiring_key = Some((self.signing_key, until));
        self.signing_key = random();
    }

    /// In the form that Standard Webhooks libraries take.
    pub fn signing_secret(&self) -> String {
        format!("whsec_{}", STANDARD.encode(self.signing_key))
    }

    pub fn header_names(&self) -> Vec<String> {
        self.headers.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Whether both send the same headers, in whatever order.
    pub fn has_headers_of(&self, other: &Self) -> bool {
        let is_shared = |header| other.headers.contains(header);
        self.headers.len() == other.headers.len() && self.headers.iter().all(is_shared)
    }

    /// Takes the URL and the headers of `other`, and keeps its own signing secrets.
    pub fn send_as(&mut self, other: &Self) {
        self.url.clone_from(&other.url);
        self.headers.clone_from(&other.headers);
    }

    pub fn url(&self) -> Url {
        self.url.parse().expect("it was parsed when it was set")
    }
}

fn parse_url(text: &str) -> Result<Url, String> {
    const EXPECTED: &str = "--url: expected one such as https://example.com/hook";
    let url = Url::parse(text).map_err(|error| format!("{EXPECTED} ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(EXPECTED.to_owned());
    }
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(format!("--url: the limit is {MAX_URL_BYTES} bytes"));
    }
    Ok(url)
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .expect("the system has a source of randomness");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_header_is_refused_without_quoting_its_value() {
        let mut secrets = Secrets::new("http://example.com").unwrap();
        for line in [
            "hunter2",
            "A b: hunter2",
            "A: hunter2\r\nB: c",
            "Host: hunter2",
            "Webhook-Id: hunter2",
        ] {
            let refusal = secrets.set_header(line).unwrap_err();
            assert!(!refusal.contains("hunter2"), "{refusal}");
        }
    }

    #[test]
    fn a_header_is_replaced_or_removed_by_its_name() {
        let mut secrets = Secrets::new("http://example.com").unwrap();
        for line in ["A: 1", "B: 2", "a: 3", "b:"] {
            secrets.set_header(line).unwrap();
        }
        assert_eq!(secrets.headers, [("a".to_owned(), "3".to_owned())]);
    }
}
