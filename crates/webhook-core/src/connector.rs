//! Opening a connection: for a tenant under the address rule, for an operator by any proxy.

use std::sync::Arc;

use hyper::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::crypto::ring;
use rustls::{ClientConfig, RootCertStore};
use tower_service::Service;
use url::Url;

use crate::AddressRule;
use crate::connection::{BoxError, Connection};

pub(crate) struct Connector {
    tls: Arc<ClientConfig>,
    rule: AddressRule,
    proxies: Matcher,
}

impl Connector {
    pub fn new(rule: AddressRule) -> Self {
        let mut roots = RootCertStore::from_iter(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[expect(deprecated, reason = "ring is the only provider in the build")]
        let provider = Arc::new(ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_root_certificates(roots);
        Self {
            tls: Arc::new(tls.with_no_client_auth()),
            rule,
            proxies: Matcher::from_env(),
        }
    }

    /// `url` and `uri` name one host. No proxy is used, since it would resolve the name by itself.
    pub async fn for_tenant(&self, url: &Url, uri: &Uri) -> Result<Connection, BoxError> {
        self.rule.check(url)?;
        let mut direct = self.with_tls(tcp(self.rule.clone()));
        Connection::over(direct.call(uri.clone()).await?).await
    }

    pub async fn for_operator(&self, uri: &Uri) -> Result<Connection, BoxError> {
        let mut direct = self.with_tls(tcp(GaiResolver::new()));
        let Some(proxy) = self.proxies.intercept(uri) else {
            return Connection::over(direct.call(uri.clone()).await?).await;
        };
        if uri.scheme_str() == Some("http") {
            let stream = direct.call(proxy.uri().clone()).await?;
            return Ok(Connection::over(stream).await?.forwarded_by(proxy));
        }
        let mut tunnel = self.with_tls(tunnel(&proxy, direct));
        Connection::over(tunnel.call(uri.clone()).await?).await
    }

    /// It adds TLS only for an `https` address.
    fn with_tls<C>(&self, connector: C) -> HttpsConnector<C> {
        HttpsConnector::from((connector, self.tls.clone()))
    }
}

fn tcp<R>(resolver: R) -> HttpConnector<R> {
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

fn tunnel<C>(proxy: &Intercept, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.uri().clone(), connector);
    match proxy.basic_auth() {
        Some(login) => tunnel.with_auth(login.clone()),
        None => tunnel,
    }
}
