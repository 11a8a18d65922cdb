//! What every request to one endpoint has in common.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, HeaderName, HeaderValue, USER_AGENT,
};
use hyper::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

pub(crate) struct Target {
    /// The URL without its login and its fragment.
    pub uri: Uri,
    /// Its path and query.
    pub path: Uri,
    pub headers: HeaderMap,
}

impl Target {
    /// A header in `extra` replaces one of the same name. No error quotes a value.
    pub fn new(url: &Url, extra: &[(String, String)]) -> hyper::http::Result<Self> {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let agent = concat!("holdfast/", env!("CARGO_PKG_VERSION"));
        let mut headers = HeaderMap::from_iter([
            (HOST, host.parse()?),
            (USER_AGENT, HeaderValue::from_static(agent)),
            (ACCEPT, HeaderValue::from_static("*/*")),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        if let Some(login) = basic_login(url) {
            headers.insert(AUTHORIZATION, format!("Basic {login}").parse()?);
        }
        for (name, value) in extra {
            headers.insert(name.parse::<HeaderName>()?, value.parse()?);
        }
        let uri = || Uri::builder().path_and_query(path);
        Ok(Self {
            uri: uri().scheme(url.scheme()).authority(host).build()?,
            path: uri().build()?,
            headers,
        })
    }
}

/// The URL's user and password, as `Authorization: Basic` has them.
pub(crate) fn basic_login(url: &Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let bytes: Vec<u8> = percent_decode_str(&login).collect();
    (login != ":").then(|| STANDARD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_becomes_a_header_and_a_fragment_is_not_sent() {
        let url = "https://ana:a%40b@[::1]:8443//in?x=1#top".parse().unwrap();
        let target = Target::new(&url, &[]).unwrap();
        assert_eq!(target.uri.to_string(), "https://[::1]:8443//in?x=1");
        assert_eq!(target.path.to_string(), "//in?x=1");
        assert_eq!(target.headers[HOST], "[::1]:8443");
        assert_eq!(target.headers[AUTHORIZATION], "Basic YW5hOmFAYg==");
    }

    #[test]
    fn an_endpoints_own_header_replaces_the_usual_one() {
        let url = "http://example.com".parse().unwrap();
        let extra = [("user-agent".to_owned(), "billing".to_owned())];
        let headers = Target::new(&url, &extra).unwrap().headers;
        assert_eq!(Vec::from_iter(headers.get_all(USER_AGENT)), ["billing"]);
        assert!(!headers.contains_key(AUTHORIZATION));
    }
}
