//! Connects to a broker, checks it, and makes Tenure's streams.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::stream::{Config, DiscardPolicy};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{ConnectOptions, Event, ServerAddr};
use futures_util::FutureExt;
use futures_util::future::{join3, try_join_all};
use semver::Version;
use tokio_util::task::AbortOnDropHandle;

use super::{Nats, TIMEOUT, blobs, log_streams, timers};
use crate::broker::{Fault, Store};
use crate::retry::retry_while;

/// The first to share fsyncs across an atomic batch and across a Raft log.
pub const OLDEST_SERVER: Version = Version::new(2, 15, 0);
/// A cluster that has just started takes a few seconds to elect its leaders.
const SET_UP_PATIENCE: Duration = Duration::from_secs(20);
/// A silent server is left after three of these, and may then be tried once more for [`TIMEOUT`]. All that has
/// to fit in a lease.
const PING_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Settings {
    /// One URL, or several with commas between. Each may hold `user:password@` or `token@`.
    pub url: String,
    /// By default 3 on a cluster, and 1 on a lone server.
    pub replicas: Option<usize>,
    /// How many streams the logs have at least.
    pub log_streams: usize,
    /// It replaces what the URL holds.
    pub login: Option<Login>,
    pub tls: Tls,
}

#[derive(Clone)]
pub enum Login {
    /// With the password.
    User(String, String),
    Token(String),
    /// Its seed.
    Nkey(String),
    CredentialsFile(PathBuf),
}

/// With any of these, as with a `tls://` URL, a broker that offers no TLS is refused.
#[derive(Clone, Default)]
pub struct Tls {
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    /// The files of the node's own certificate, and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// For a broker with `handshake_first`.
    pub first: bool,
}

impl Settings {
    async fn options(&self, server: &ServerAddr) -> std::io::Result<ConnectOptions> {
        let in_url = server.username().map(|user| match server.password() {
            Some(password) => Login::User(user.into(), password.into()),
            None => Login::Token(user.into()),
        });
        let mut options = match self.login.clone().or(in_url) {
            Some(Login::User(user, password)) => ConnectOptions::with_user_and_password(user, password),
            Some(Login::Token(token)) => ConnectOptions::with_token(token),
            Some(Login::Nkey(seed)) => ConnectOptions::with_nkey(seed),
            Some(Login::CredentialsFile(file)) => ConnectOptions::with_credentials_file(file).await?,
            None => ConnectOptions::new(),
        };
        // The other servers that a cluster names have no scheme, and must be held to the same.
        options = options.require_tls(server.tls_required());
        if let Some(file) = &self.tls.ca_file {
            options = options.add_root_certificates(file.clone()).require_tls(true);
        }
        if let Some((certificate, key)) = self.tls.identity.clone() {
            options = options.add_client_certificate(certificate, key).require_tls(true);
        }
        Ok(if self.tls.first { options.tls_first() } else { options })
    }
}

/// None of these shows a credential from the URL.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("the broker's URL is not valid: {0}")]
    BadUrl(String),
    #[error("cannot connect to the broker at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("{what} is nats-server {version}, and Tenure needs {OLDEST_SERVER} or later")]
    TooOld { what: String, version: String },
    #[error("cannot make Tenure's streams on the broker at {address}: {cause}")]
    Streams { address: String, cause: String },
}

impl ConnectError {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::BadUrl(_) => "write one like nats://127.0.0.1:4222",
            Self::Unreachable { .. } => "check that it is running and that the URL and credentials are right",
            Self::TooOld { .. } => "upgrade it, or name none, and Tenure fetches and runs its own",
            Self::Streams { .. } => {
                "enable JetStream on it, and keep `replicas` within the number of servers"
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum SetUpError {
    #[error(transparent)]
    Making(#[from] CreateStreamError),
    #[error(transparent)]
    Listing(#[from] Fault),
}

pub fn check_version(what: &str, version: &str) -> Result<(), ConnectError> {
    match Version::parse(version) {
        Ok(parsed) if (parsed.major, parsed.minor) >= (OLDEST_SERVER.major, OLDEST_SERVER.minor) => Ok(()),
        _ => Err(ConnectError::TooOld { what: what.into(), version: version.into() }),
    }
}

impl Nats {
    pub async fn connect(settings: &Settings) -> Result<Self, ConnectError> {
        Self::connect_pinging(settings, PING_INTERVAL).await
    }

    /// A server answers no ping while it stores a chunk of a restore, and that can take it seconds.
    pub async fn connect_to_restore(settings: &Settings) -> Result<Self, ConnectError> {
        Self::connect_pinging(settings, Duration::from_secs(60)).await
    }

    async fn connect_pinging(settings: &Settings, ping_interval: Duration) -> Result<Self, ConnectError> {
        let servers = settings.url.split(',').map(|url| url.trim().parse::<ServerAddr>());
        let servers: Vec<_> =
            servers.collect::<Result<_, _>>().map_err(|error| ConnectError::BadUrl(error.to_string()))?;
        let address = format!("{}:{}", servers[0].host(), servers[0].port());
        let unreachable = |cause: &dyn ToString| ConnectError::Unreachable {
            address: address.clone(),
            cause: cause.to_string(),
        };

        let options = settings.options(&servers[0]).await.map_err(|error| unreachable(&error))?;
        let leaving = Arc::new(AtomicBool::new(false));
        let is_leaving = leaving.clone();
        let client = options
            .name("tenure")
            .request_timeout(Some(TIMEOUT))
            .connection_timeout(TIMEOUT)
            .ping_interval(ping_interval)
            .event_callback(move |event| {
                if event == Event::Disconnected && !is_leaving.load(Ordering::Relaxed) {
                    tracing::warn!("lost the connection to the broker; connecting again");
                }
                async {}
            })
            .reconnect_delay_callback(|tries| Duration::from_millis(20 * tries.min(12) as u64))
            .connect(servers)
            .await
            .map_err(|error| unreachable(&error))?;

        let info = client.server_info();
        check_version(&format!("the broker at {address}"), &info.version)?;
        let streams = |cause| ConnectError::Streams { address: address.clone(), cause };
        if !info.jetstream {
            return Err(streams("JetStream is off".into()));
        }
        let replicas = settings.replicas.unwrap_or(if info.cluster.is_some() { 3 } else { 1 });
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(TIMEOUT);
        let log_streams = Arc::new(AtomicUsize::new(1));
        let (full_store, intermission) = (Arc::default(), Arc::default());
        let with = |_upkeep| Self {
            client: client.clone(),
            jetstream: jetstream.clone(),
            replicas,
            log_streams: log_streams.clone(),
            full_store: Arc::clone(&full_store),
            intermission: Arc::clone(&intermission),
            leaving: leaving.clone(),
            _upkeep,
        };
        // A lone server's refusal is final, but it can be slow.
        let may_pass = |made: &Result<(), SetUpError>| match made {
            Err(SetUpError::Making(error)) => {
                info.cluster.is_some() || error.kind() == CreateStreamErrorKind::TimedOut
            }
            made => made.is_err(),
        };
        let make_streams = || async {
            set_up(&jetstream, replicas, settings.log_streams).await?;
            Ok(with(None).look_for_log_streams().await?)
        };
        retry_while(SET_UP_PATIENCE, may_pass, make_streams)
            .await
            .map_err(|error| streams(error.to_string()))?;
        let upkeep = join3(
            timers::keep_alive(with(None)),
            with(None).watch_log_streams(),
            Arc::clone(&intermission).heed(client.clone()),
        );
        Ok(with(Some(AbortOnDropHandle::new(tokio::spawn(upkeep.map(drop))))))
    }

    /// From now on, losing the connection is worth no warning.
    pub fn take_leave(&self) {
        self.leaving.store(true, Ordering::Relaxed);
    }
}

pub(super) async fn create_stream(
    jetstream: &jetstream::Context,
    config: Config,
) -> Result<(), CreateStreamError> {
    match jetstream.create_stream(config).await {
        Ok(_) => Ok(()),
        // An operator may have changed its limits or placement since.
        Err(error) if matches!(error.kind(), CreateStreamErrorKind::JetStream(error) if error.error_code() == ErrorCode::STREAM_NAME_EXIST) => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}

async fn set_up(
    jetstream: &jetstream::Context,
    replicas: usize,
    logs: usize,
) -> Result<(), CreateStreamError> {
    let blobs = plain_stream(blobs::STREAM, format!("{}>", blobs::PREFIX), replicas);
    let streams = Store::ALL.into_iter().map(|store| stream(store, replicas)).chain([blobs]);
    try_join_all(streams.map(|config| create_stream(jetstream, config))).await?;
    log_streams::open(jetstream, replicas, logs).await
}

/// No stream has a limit within reach, so none evicts; when the store is full, writes are refused.
pub(super) fn plain_stream(name: &str, subjects: String, replicas: usize) -> Config {
    Config {
        name: name.into(),
        subjects: vec![subjects],
        num_replicas: replicas,
        discard: DiscardPolicy::New,
        // With any such limit the broker halves its blocks, of which it keeps several in memory for each stream.
        max_messages_per_subject: i64::MAX,
        ..Config::default()
    }
}

pub(super) fn log_stream(name: &str, subjects: String, replicas: usize) -> Config {
    Config { allow_direct: true, ..plain_stream(name, subjects, replicas) }
}

fn stream(store: Store, replicas: usize) -> Config {
    let config = plain_stream(store.stream(), store.subject('>'), replicas);
    match store {
        Store::Logs => log_stream(store.stream(), store.subject('*'), replicas),
        Store::Reports | Store::Packs | Store::Tokens => config,
        Store::Journals => Config { allow_atomic_publish: true, ..config },
        Store::Claims => Config { allow_atomic_publish: true, max_messages_per_subject: 1, ..config },
        // Schedules rule out `DiscardPolicy::New`.
        Store::Inboxes => Config {
            allow_atomic_publish: true,
            allow_message_schedules: true,
            allow_rollup: true,
            discard: DiscardPolicy::Old,
            ..config
        },
    }
}
