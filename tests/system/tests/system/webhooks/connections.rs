//! How a request reaches its endpoint: TLS, proxies, and connections that are kept.

use testkit::{TcpProxy, TlsProxy, eventually_eq};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::{Hooks, Receiver};
use crate::site::assert_has;

/// `ana:secret`
const LOGIN: &str = "Basic YW5hOnNlY3JldA==";

fn with_login(url: &str) -> String {
    url.replace("://", "://ana:secret@")
}

#[tokio::test]
async fn https_needs_a_trusted_certificate_for_the_hosts_name() {
    let hooks = Hooks::new().await;
    let receiver = Receiver::start().await;
    let right = TlsProxy::start(receiver.url()).await;
    let other = TlsProxy::start_as(receiver.url(), &["other.test"]).await;
    hooks.add("right", &with_login(right.url()), &[]).await;
    hooks.add("other", other.url(), &[]).await;
    let test = async |name: &str, trusted: &TlsProxy| {
        let holdfast = hooks.program("holdfast").args(["webhook", "test", name]);
        holdfast.env("SSL_CERT_FILE", trusted.ca_path()).run().await
    };

    assert_has(&test("right", &other).await.stdout, "certificate");
    assert_has(&test("other", &other).await.stdout, "not valid for name");
    assert!(receiver.arrivals().is_empty());
    test("right", &right).await.success();
    assert_eq!(receiver.arrivals()[0].header("authorization"), LOGIN);
}

#[tokio::test]
async fn an_operators_http_request_is_given_to_the_proxy_whole() {
    let hooks = Hooks::new().await;
    let (receiver, proxy) = (Receiver::start().await, Receiver::start().await);
    let url = format!("{}/in?x=1", receiver.url());
    hooks.add("far", &url, &[]).await;
    let settings = [("HTTP_PROXY", &*with_login(proxy.url())), ("NO_PROXY", "")];
    let _worker = hooks.worker_with(&settings).await;
    hooks.record(1..=1, "n").await;

    let arrival = &proxy.await_requests(1).await[0];
    assert_eq!(arrival.request.path, url);
    assert_eq!(arrival.header("proxy-authorization"), LOGIN);
    assert!(receiver.arrivals().is_empty());
}

/// Serves one CONNECT to `server`, and returns its head once the tunnel has closed.
async fn tunnel(listener: TcpListener, server: &TlsProxy) -> String {
    let mut client = BufReader::new(listener.accept().await.unwrap().0);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(client.read_line(&mut head).await.unwrap(), 0);
    }
    let mut server = TcpStream::connect(server.address()).await.unwrap();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    let _ = copy_bidirectional(&mut client, &mut server).await;
    head
}

#[tokio::test]
async fn an_operators_https_request_goes_through_the_proxys_tunnel() {
    let hooks = Hooks::new().await;
    let receiver = Receiver::start().await;
    let server = TlsProxy::start(receiver.url()).await;
    hooks.add("far", server.url(), &[]).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = with_login(&format!("http://{}", listener.local_addr().unwrap()));
    let test = hooks.program("holdfast").args(["webhook", "test", "far"]);
    let test = test.env("SSL_CERT_FILE", server.ca_path());
    let test = test.envs([("HTTPS_PROXY", &*proxy), ("NO_PROXY", "")]);

    let tunnel = testkit::within("the tunnel", tunnel(listener, &server));
    let (tested, head) = tokio::join!(test.run(), tunnel);
    tested.success();
    assert_has(&head, &format!("CONNECT {} ", server.address()));
    assert_has(&head, LOGIN);
    let headers = &receiver.arrivals()[0].request.headers;
    assert!(!headers.contains_key("proxy-authorization"));
}

#[tokio::test]
async fn a_busy_endpoints_connection_is_kept_and_a_quiet_ones_is_closed() {
    let hooks = Hooks::new().await;
    let receiver = Receiver::start().await;
    let link = TcpProxy::start(receiver.url()).await;
    hooks.add("one", link.url(), &["--concurrency=1"]).await;
    let _worker = hooks.worker().await;
    hooks.record(1..=100, "n").await;
    receiver.await_numbers(1..=100).await;
    assert!(link.connections() < 10, "{}", link.connections());

    let open = async || link.open_connections().len();
    eventually_eq("open connections", open, 0).await;
}
