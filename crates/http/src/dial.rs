//! Opens connections: directly or through a proxy, and with or without TLS.

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tower_service::Service;
use url::{Position, Url};

use crate::line::{Line, Socket};
use crate::{Error, root_cause, uri};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Keeps a gateway from dropping a connection on which a model thinks for minutes.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub struct Dialer {
    tcp: HttpConnector,
    proxies: Matcher,
    /// Made on first use: reading the system's certificates is slow, and fails where there are none.
    tls: OnceCell<Arc<ClientConfig>>,
    patience: Duration,
}

/// Chooses what TLS is done with in this process.
pub fn install_cryptography() {
    // This fails only if that has been done.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Dialer {
    pub fn new(proxies: Matcher, patience: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEP_ALIVE));
        // It is shared out among a host's addresses.
        tcp.set_connect_timeout(Some(patience));
        Self { tcp, proxies, tls: OnceCell::new(), patience }
    }

    pub async fn dial(&self, url: &Url, deadline: Instant) -> Result<Box<Line>, Error> {
        let server = uri(&format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]))?;
        let proxy = self.proxies.intercept(&server);
        let forwarder = proxy.clone().filter(|_| !is_secure(&server));
        let socket =
            match timeout_at(deadline.min(Instant::now() + self.patience), self.connect(server, proxy)).await
            {
                Ok(socket) => socket.map_err(|cause| Error::Unconnected(root_cause(&*cause)))?,
                Err(_) => return Err(Error::Unconnected("it timed out".into())),
            };
        Line::open(socket, url, forwarder).await.map(Box::new)
    }

    async fn connect(&self, server: Uri, proxy: Option<Intercept>) -> Result<Box<dyn Socket>, Cause> {
        let first_hop = proxy.as_ref().map_or(&server, Intercept::uri).clone();
        if !is_secure(&server) && !is_secure(&first_hop) {
            return Ok(Box::new(self.tcp.clone().call(first_hop).await?));
        }
        let tls = self.tls().await?;
        let mut direct = HttpsConnector::from((self.tcp.clone(), tls.clone()));
        let Some(proxy) = proxy.filter(|_| is_secure(&server)) else {
            return Ok(Box::new(direct.call(first_hop).await?));
        };
        let tunnel =
            proxy.basic_auth().cloned().into_iter().fold(Tunnel::new(first_hop, direct), Tunnel::with_auth);
        Ok(Box::new(HttpsConnector::from((tunnel, tls)).call(server).await?))
    }

    async fn tls(&self) -> Result<Arc<ClientConfig>, Cause> {
        let make = async || {
            install_cryptography();
            let mut config = spawn_blocking(ClientConfig::with_platform_verifier).await??;
            config.alpn_protocols = vec![b"http/1.1".into()];
            Ok(Arc::new(config))
        };
        self.tls.get_or_try_init(make).await.cloned()
    }
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}
