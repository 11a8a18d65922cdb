//! Which addresses a tenant's endpoint may have.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::vec;

use hyper_util::client::legacy::connect::dns::Name;
use ipnet::IpNet;
use serde::{Serialize, Serializer};
use tower_service::Service;
use url::{Host, Url};

use crate::connection::BoxError;

/// What is not reachable from the whole internet. Of IPv6, neither is anything outside 2000::/3.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let networks = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
        192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
        203.0.113.0/24 224.0.0.0/3 \
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    let parse = |text: &str| text.parse().expect("the list holds networks");
    networks.split_whitespace().map(parse).collect()
});

/// A network such as `10.1.0.0/16`, or one address.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Network(IpNet);

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network = text.parse().or(text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .or(Err("expected a network such as 10.1.0.0/16"))
    }
}

impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Public addresses, and those in `webhooks.allow_networks`.
#[derive(Debug, Clone)]
pub struct AddressRule {
    allowed: Arc<[Network]>,
}

/// It does not say which address, since a tenant may be shown it.
#[derive(Debug, thiserror::Error)]
#[error("a tenant's endpoint may not have a private address outside webhooks.allow_networks")]
pub struct PrivateAddress;

impl AddressRule {
    pub(crate) fn new(allowed: &[Network]) -> Self {
        Self {
            allowed: allowed.into(),
        }
    }

    /// Refuses a URL whose host is an address, in any spelling. A name is judged when it is resolved.
    pub fn check(&self, url: &Url) -> Result<(), PrivateAddress> {
        let is_allowed = match url.host() {
            Some(Host::Ipv4(address)) => self.allows(address.into()),
            Some(Host::Ipv6(address)) => self.allows(address.into()),
            Some(Host::Domain(_)) | None => true,
        };
        is_allowed.then_some(()).ok_or(PrivateAddress)
    }

    fn allows(&self, address: IpAddr) -> bool {
        let address = match address {
            IpAddr::V6(address) => embedded_v4(address).map_or(address.into(), IpAddr::V4),
            IpAddr::V4(_) => address,
        };
        let is_public = !NOT_PUBLIC.iter().any(|it| it.contains(&address));
        is_public || self.allowed.iter().any(|it| it.0.contains(&address))
    }
}

/// The IPv4 address that a mapped or a NAT64 one leads to.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => Some(Ipv4Addr::from_bits(address.to_bits() as u32)),
        _ => address.to_ipv4_mapped(),
    }
}

/// The client connects to just what this returns, so a name cannot change after it was checked.
impl Service<Name> for AddressRule {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let rule = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|it| rule.allows(it.ip())).collect();
            if allowed.is_empty() {
                return Err(PrivateAddress.into());
            }
            Ok(allowed.into_iter())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(rule: &AddressRule, host: &str) -> bool {
        let url = format!("http://{host}/").parse().unwrap();
        rule.check(&url).is_ok()
    }

    #[test]
    fn no_spelling_of_a_private_address_passes() {
        let rule = AddressRule::new(&[]);
        let private = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. %31%32%37.0.0.1 \
            ①②⑦.0.0.1 0 10.0.0.1 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 \
            255.255.255.255 example.com@10.0.0.1 [::] [::1] [::127.0.0.1] [::ffff:127.0.0.1] \
            [::ffff:a00:1] [64:ff9b::a00:1] [64:ff9b:1::1] [2002:a00:1::] [2001::1] [fd00::1] \
            [fe80::1] [ff02::1]";
        for host in private.split_whitespace() {
            assert!(!accepts(&rule, host), "{host}");
        }
        let public = "1.2.3.4 172.32.0.1 100.128.0.1 [2a00::1] [::ffff:1.2.3.4] [64:ff9b::102:304]";
        for host in public.split_whitespace() {
            assert!(accepts(&rule, host), "{host}");
        }
    }

    #[test]
    fn an_allowed_network_opens_only_itself() {
        let rule = AddressRule::new(&["10.1.0.0/16", "::1"].map(|it| it.parse().unwrap()));
        for (host, expected) in [
            ("10.1.2.3", true),
            ("[::ffff:10.1.2.3]", true),
            ("[::1]", true),
            ("10.2.0.1", false),
            ("127.0.0.1", false),
        ] {
            assert_eq!(accepts(&rule, host), expected, "{host}");
        }
    }
}
