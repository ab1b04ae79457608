//! Accepts TLS connections, and keeps any one client from holding on to the server.

use std::collections::HashMap;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::debug;

use crate::certs::{Current, Identity};

const STREAMS_PER_CONNECTION: u32 = 250;
/// What an HTTP/1 connection may hold of a request's head, or ahead of its handler. hyper's default is 400 KiB.
const HTTP1_BUFFER_BYTES: usize = 64 << 10;
/// rustls alone reads 4 KiB at a time, which takes dozens of system calls for the names of 5,000 nodes.
const READ_BUFFER_BYTES: usize = 32 << 10;
/// Accepting fails while the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    connections: usize,
    per_address: usize,
    /// For the handshake, and again for the head of the first request.
    greeting: Duration,
    /// Between the heads of two requests. Go's clients close an idle connection sooner, so none loses a call to this.
    idle: Duration,
    /// For the calls in progress on a connection that is being closed.
    drain: Duration,
}

pub(super) const LIMITS: Limits = Limits {
    connections: 1000,
    per_address: 400,
    greeting: Duration::from_secs(10),
    idle: Duration::from_mins(2),
    drain: Duration::from_secs(5),
};

/// On every request: whether its sender may call the extender, or else why not.
#[derive(Clone)]
pub(super) struct ClientAuth(pub Result<(), String>);

/// Serves until `stop`, and then lets the calls in progress finish.
pub(super) async fn serve(
    listener: TcpListener,
    tls: &Current,
    routes: Router,
    limits: Limits,
    stop: CancellationToken,
) {
    let (seats, connections) = (Seats::default(), TaskTracker::new());
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((stream, peer)) = accepted else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (Some(identity), Some(seat)) = (tls.get(), seats.take(peer.ip(), limits)) else {
            debug!(%peer, "refused a connection: too many are open, or there is no certificate yet");
            continue;
        };
        let (routes, stop) = (routes.clone(), stop.clone());
        connections.spawn(async move {
            if let Err(error) = converse(stream, &identity, routes, limits, stop).await {
                debug!(%peer, "a connection failed: {error}");
            }
            drop(seat);
        });
    }
    drop(listener);
    connections.close();
    timeout(limits.drain, connections.wait()).await.ok();
}

async fn converse(
    stream: TcpStream,
    identity: &Identity,
    routes: Router,
    limits: Limits,
    stop: CancellationToken,
) -> Result<(), axum::BoxError> {
    stream.set_nodelay(true)?;
    let stream = BufReader::with_capacity(READ_BUFFER_BYTES, stream);
    let stream = timeout(limits.greeting, TlsAcceptor::from(identity.config.clone()).accept(stream)).await??;
    let client_auth = ClientAuth(identity.admit(stream.get_ref().1.peer_certificates().unwrap_or_default()));
    let (routes, called) = (TowerToHyperService::new(routes), Notify::new());
    let service = service_fn(|mut request| {
        called.notify_one();
        request.extensions_mut().insert(client_auth.clone());
        routes.call(request)
    });
    let silence = async {
        let mut limit = limits.greeting;
        while timeout(limit, called.notified()).await.is_ok() {
            limit = limits.idle;
        }
    };
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(HTTP1_BUFFER_BYTES);
    builder.http2().max_concurrent_streams(STREAMS_PER_CONNECTION);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        ended = connection.as_mut() => return ended,
        _ = stop.run_until_cancelled(silence) => connection.as_mut().graceful_shutdown(),
    }
    timeout(limits.drain, connection).await?
}

/// How many connections each address has open.
#[derive(Clone, Default)]
struct Seats(Arc<Mutex<HashMap<IpAddr, usize>>>);

struct Seat(Seats, IpAddr);

impl Seats {
    fn take(&self, address: IpAddr, limits: Limits) -> Option<Seat> {
        let mut taken = self.0.lock();
        let has_room = taken.values().sum::<usize>() < limits.connections
            && taken.get(&address).is_none_or(|own| *own < limits.per_address);
        has_room.then(|| {
            *taken.entry(address).or_default() += 1;
            Seat(self.clone(), address)
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Self(Seats(taken), address) = self;
        let mut taken = taken.lock();
        if let Some(own @ 2..) = taken.remove(address) {
            taken.insert(*address, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::routing::post;
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;
    use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
    use tokio::task::JoinHandle;
    use tokio_rustls::TlsConnector;
    use tokio_rustls::client::TlsStream;

    use super::*;
    use crate::certs::{Credentials, Keyring};

    const PATIENCE: Duration = Duration::from_secs(60);
    const SHORT: Duration = Duration::from_millis(200);
    const PATIENT: Limits = Limits { greeting: PATIENCE, drain: PATIENCE, ..LIMITS };

    struct Echo {
        address: SocketAddr,
        connector: TlsConnector,
        stop: CancellationToken,
        task: JoinHandle<()>,
    }

    impl Echo {
        async fn start(limits: Limits) -> Self {
            let keyring = Keyring::new(&["localhost".into()], jiff::Timestamp::now()).unwrap();
            let mut roots = rustls::RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(keyring.authorities.cert.as_bytes()).unwrap()).unwrap();
            let config =
                rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
            let config = config
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth();
            let tls = Current::default();
            tls.set(Credentials { server: keyring.server, client_authorities: None }).unwrap();
            let (listener, stop) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), CancellationToken::new());
            let (address, stopped) = (listener.local_addr().unwrap(), stop.clone());
            let routes = Router::new().route("/", post(async |body: String| body));
            let task = tokio::spawn(async move { serve(listener, &tls, routes, limits, stopped).await });
            Self { address, connector: Arc::new(config).into(), stop, task }
        }

        async fn send(&self, text: &str) -> std::io::Result<TlsStream<TcpStream>> {
            let stream = TcpStream::connect(self.address).await?;
            let mut stream = self.connector.connect("localhost".try_into().unwrap(), stream).await?;
            stream.write_all(text.as_bytes()).await?;
            Ok(stream)
        }
    }

    /// What the server says before it hangs up.
    async fn last_words(mut stream: impl AsyncRead + Unpin) -> String {
        let mut said = Vec::new();
        timeout(PATIENCE / 2, stream.read_to_end(&mut said)).await.expect("the server hangs up").ok();
        String::from_utf8(said).unwrap()
    }

    #[tokio::test]
    async fn a_client_that_stalls_is_dropped() {
        let hasty = Echo::start(Limits { greeting: SHORT, ..PATIENT }).await;
        assert_eq!(last_words(TcpStream::connect(hasty.address).await.unwrap()).await, "");

        let echo = Echo::start(Limits { idle: SHORT, drain: SHORT, ..PATIENT }).await;
        let one_and_a_half = "POST / HTTP/1.1\r\ncontent-length: 5\r\n\r\nfirstPOST / HT";
        assert!(last_words(echo.send(one_and_a_half).await.unwrap()).await.ends_with("first"));
    }

    #[tokio::test]
    async fn a_connection_past_the_limit_is_refused_until_another_ends() {
        for limits in [Limits { connections: 2, ..PATIENT }, Limits { per_address: 2, ..PATIENT }] {
            let echo = Echo::start(limits).await;
            let (first, _second) = (echo.send("").await.unwrap(), echo.send("").await.unwrap());
            assert!(echo.send("").await.is_err());
            drop(first);
            timeout(PATIENCE, async { while echo.send("").await.is_err() {} }).await.unwrap();
        }
    }

    #[tokio::test]
    async fn a_call_in_progress_is_answered_after_the_stop() {
        let echo = Echo::start(PATIENT).await;
        let mut call = echo.send("POST / HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n").await.unwrap();
        call.read_u8().await.unwrap();
        echo.stop.cancel();
        timeout(PATIENCE, async { while TcpStream::connect(echo.address).await.is_ok() {} }).await.unwrap();
        call.write_all(b"late").await.unwrap();
        assert!(last_words(call).await.ends_with("late"));
        echo.task.await.unwrap();
    }
}
