//! A node's HTTP server: the routes that every node has, in front of the controller's.

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::serve::{Listener, ListenerExt};
use futures_util::future::OptionFuture;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tenure_bus::broker::Fault;
use tenure_bus::{Bus, Error};
use tenure_history::History;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use url::Url;

use super::monitor::Monitor;
use super::tls::TlsListener;
use super::worker::Worker;
use crate::config::Tls;
use crate::failure::{Failure, Result};

/// All of a busy node's clients reconnect at once when it restarts.
const BACKLOG: u32 = 4096;
/// An open connection keeps as much as it ever needed. It bounds a request's line and headers too.
const CONNECTION_BUFFER: usize = 64 << 10;
/// Enough for any request but one that waits, whose client asks again.
const LAST_REQUESTS: Duration = Duration::from_millis(500);
const READY_PATIENCE: Duration = Duration::from_secs(1);
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Server {
    stopping: CancellationToken,
    task: AbortOnDropHandle<()>,
}

/// A certificate seldom names loopback, so with TLS the folder's own commands get a plain port there.
pub struct Doors {
    pub url: Url,
    pub local_url: Url,
    plain: TcpListener,
    secure: Option<TlsListener>,
}

impl Doors {
    pub fn open(address: SocketAddr, tls: Option<&Tls>) -> Result<Self> {
        let Some(files) = tls else {
            let (plain, url) = bind("http", address)?;
            return Ok(Self { local_url: url.clone(), url, plain, secure: None });
        };
        let ((tcp, url), (plain, local_url)) =
            (bind("https", address)?, bind("http", (Ipv4Addr::LOCALHOST, 0).into())?);
        Ok(Self { url, local_url, plain, secure: Some(TlsListener::new(tcp, files.clone())?) })
    }
}

/// Also gives the URL at which this machine reaches it.
fn bind(scheme: &str, address: SocketAddr) -> Result<(TcpListener, Url)> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        std::io::Result::Ok((socket.listen(BACKLOG)?, bound))
    };
    let (listener, mut bound) = listen().map_err(|error| {
        Failure::new(format!("cannot listen on {address}: {error}"), "give --listen another address")
    })?;
    if bound.ip().is_unspecified() {
        bound.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    Ok((listener, format!("{scheme}://{bound}").parse().expect("an address makes a URL")))
}

impl Server {
    pub fn start(
        doors: Doors,
        api: Router,
        bus: Bus,
        worker: Arc<Worker>,
        history: History,
        monitor: Arc<Monitor>,
    ) -> Self {
        let routes = api
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(async move || readiness(&bus, &worker, &history).await))
            .route(
                "/metrics",
                get(async move || ([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], monitor.metrics().await)),
            );
        let stopping = CancellationToken::new();
        let secure = doors.secure.map(|door| serve(door, routes.clone(), stopping.clone()));
        let plain = doors.plain.tap_io(|connection| _ = connection.set_nodelay(true));
        let plain = serve(plain, routes, stopping.clone());
        let serving = async { _ = tokio::join!(plain, OptionFuture::from(secure)) };
        Self { stopping, task: AbortOnDropHandle::new(tokio::spawn(serving)) }
    }

    pub async fn stop(self) {
        self.stopping.cancel();
        let _ = timeout(LAST_REQUESTS, self.task).await;
    }
}

/// As `axum::serve`, which has no way to size a connection's buffer.
async fn serve(mut door: impl Listener, routes: Router, stopping: CancellationToken) {
    let (mut http, connections) = (http1::Builder::new(), TaskTracker::new());
    http.max_buf_size(CONNECTION_BUFFER);
    // Otherwise each request would make its handler into a route anew.
    let routes = TowerToHyperService::new(routes.with_state::<()>(()));
    while let Some((stream, _)) = stopping.run_until_cancelled(door.accept()).await {
        let connection = http.serve_connection(TokioIo::new(stream), routes.clone());
        let stopping = stopping.clone();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            if stopping.run_until_cancelled(&mut connection).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(door);
    connections.close();
    connections.wait().await;
}

async fn readiness(bus: &Bus, worker: &Worker, history: &History) -> (StatusCode, &'static str) {
    match timeout(READY_PATIENCE, bus.check_health()).await {
        Ok(Ok(())) if worker.engine().is_some_and(|engine| !engine.is_ready()) => {
            (StatusCode::SERVICE_UNAVAILABLE, "the engine is starting or draining\n")
        }
        Ok(Ok(())) if !history.is_ready() => {
            (StatusCode::SERVICE_UNAVAILABLE, "history is being built from the broker\n")
        }
        Ok(Ok(())) => (StatusCode::OK, "ready\n"),
        Ok(Err(Error::Broker(Fault::Full(_)))) => {
            (StatusCode::SERVICE_UNAVAILABLE, "the broker's store is full\n")
        }
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the broker does not answer\n"),
    }
}
