//! Where an endpoint's requests go, and how they are signed.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;
use ring::hmac;
use url::Url;

use crate::connection::IdleConnections;
use crate::target::{Target, basic_login};
use crate::{Message, Secrets};

/// Shorter text would be found by chance.
const SHORTEST_SECRET: usize = 6;

/// An endpoint, ready to be posted to.
pub struct Destination {
    pub(crate) url: Url,
    secrets: Secrets,
    signing_key: hmac::Key,
    pub(crate) target: hyper::http::Result<Target>,
    pub(crate) idle: IdleConnections,
    /// Whether the [`AddressRule`](crate::AddressRule) applies.
    pub(crate) is_tenants: bool,
    pub(crate) timeout: Duration,
}

impl Destination {
    pub fn new(secrets: Secrets, tenant: Option<&str>, timeout: Duration) -> Self {
        let url = secrets.url();
        Self {
            target: Target::new(&url, &secrets.headers),
            url,
            signing_key: hmac::Key::new(hmac::HMAC_SHA256, &secrets.signing_key),
            idle: IdleConnections::default(),
            secrets,
            is_tenants: tenant.is_some(),
            timeout,
        }
    }

    /// Closes the connections that have had no request for [`Reuse::IDLE`](crate::Reuse::IDLE).
    pub fn close_old_connections(&self, now: Instant) {
        self.idle.close_old(now);
    }

    /// The value of `webhook-signature`.
    pub(crate) fn sign(&self, message: &Message, now: DateTime<Utc>) -> String {
        let prefix = format!("{}.{}.", message.id, now.timestamp());
        let sign = |key: &hmac::Key| {
            let mut context = hmac::Context::with_key(key);
            context.update(prefix.as_bytes());
            context.update(&message.body);
            format!("v1,{}", STANDARD.encode(context.sign()))
        };
        let current = sign(&self.signing_key);
        match self.secrets.retiring_key {
            Some((key, until)) if now < until => {
                let retiring = sign(&hmac::Key::new(hmac::HMAC_SHA256, &key));
                format!("{current} {retiring}")
            }
            _ => current,
        }
    }

    /// `answer` without this endpoint's secrets. Error pages often repeat the request.
    pub(crate) fn redact(&self, mut answer: String) -> String {
        if answer.len() < SHORTEST_SECRET {
            return answer;
        }
        let retiring = self.secrets.retiring_key.map(|(key, _)| key);
        let keys = retiring.into_iter().chain([self.secrets.signing_key]);
        let mut secrets: Vec<String> = keys.map(|key| STANDARD.encode(key)).collect();
        for (_, value) in &self.secrets.headers {
            secrets.push(value.clone());
            secrets.extend(value.split([' ', ';', '=']).skip(1).map(str::to_owned));
        }
        // A token may stand in the place of either.
        let login = [self.url.username(), self.url.password().unwrap_or_default()];
        let sent = login.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        secrets.extend(basic_login(&self.url));
        secrets.extend(sent);
        secrets.extend(login.map(str::to_owned));
        secrets.extend(self.url.query().map(str::to_owned));
        secrets.extend(self.url.query_pairs().map(|(_, value)| value.into_owned()));
        secrets.push(self.url.path().to_owned());
        // A short part of a path is a word such as "orders".
        let long_parts = self.url.path().split('/').filter(|part| part.len() >= 16);
        secrets.extend(long_parts.map(str::to_owned));

        for secret in secrets.iter().filter(|it| it.len() >= SHORTEST_SECRET) {
            answer = answer.replace(secret, "[redacted]");
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn the_old_secret_signs_until_its_time_is_up() {
        let now = Utc::now();
        let mut secrets = Secrets::new("http://example.com").unwrap();
        secrets.rotate(now + TimeDelta::days(1));
        let destination = Destination::new(secrets, None, Duration::ZERO);
        for (hours, signatures) in [(23, 2), (24, 1)] {
            let signed = destination.sign(&Message::sample(false), now + TimeDelta::hours(hours));
            assert_eq!(signed.split(' ').count(), signatures);
        }
    }

    #[test]
    fn an_answer_that_repeats_the_request_keeps_none_of_its_secrets() {
        let mut secrets =
            Secrets::new("http://u:hunter1@example.com/in/hunter2?t=hunter3").unwrap();
        secrets.set_header("Authorization: Bearer hunter4").unwrap();
        let destination = Destination::new(secrets, None, Duration::ZERO);
        let answer = "no route /in/hunter2; hunter1, hunter3 and hunter4 are wrong";
        assert_eq!(
            destination.redact(answer.to_owned()),
            "no route [redacted]; [redacted], [redacted] and [redacted] are wrong"
        );
    }

    #[test]
    fn a_token_before_the_host_is_a_secret_in_each_of_its_forms() {
        let secrets = Secrets::new("https://hunter%3D1@example.com").unwrap();
        let destination = Destination::new(secrets, None, Duration::ZERO);
        for form in ["hunter%3D1", "hunter=1", &STANDARD.encode("hunter=1:")] {
            assert_eq!(destination.redact(form.to_owned()), "[redacted]");
        }
    }
}
