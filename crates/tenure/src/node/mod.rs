//! A node: a broker, the roles that it was given, and an HTTP server.

mod blobs;
mod collector;
mod controller;
mod folder;
mod monitor;
mod restore;
mod server;
mod tls;
mod vault;
mod worker;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tenure_bus::Bus;
use tenure_bus::embedded::Embedded;
use tenure_bus::nats::{self, ConnectError, Feeds, Mailroom, Nats};
use tenure_bus::retention::Sweeper;
use tenure_controller::{Controller, http};
use tenure_core::ids::Name;
use tenure_core::retention;
use tenure_engine::{Scope, Understudy};
use tenure_history::History;
use tenure_workspace::Workspaces;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use self::blobs::BusBlobs;
use self::collector::Collector;
use self::folder::random_token;
pub use self::folder::{Contact, DataFolder, StartedWith, Tenancy};
use self::monitor::Monitor;
pub use self::restore::{PausedRun, PausedStanding, Restored, restore};
use self::server::{Doors, Server};
pub use self::vault::NodeVault;
pub use self::worker::sandbox_config;
use self::worker::{Shared, Worker};
use crate::config::{Config, SecretSource};
use crate::failure::{Failure, Result};

/// An engine has calls in flight whose results it would lose, so it sits out a long outage of the broker.
const ENGINE_PATIENCE: Duration = Duration::from_secs(3600);
/// Whoever made a request is waiting. This is still enough for a cluster to elect new leaders.
const REQUEST_PATIENCE: Duration = Duration::from_secs(20);

pub struct Plan {
    /// By default the host's.
    pub name: Option<Name>,
    pub listen: SocketAddr,
    pub controller: bool,
    pub history: bool,
    pub duties: Duties,
    pub scope: Scope,
    pub admin_token: Option<String>,
    /// With one, the engine only rehearses.
    pub understudy: Option<Arc<dyn Understudy>>,
    pub finishes_a_restore: bool,
}

/// The kinds of unit that a node holds.
#[derive(Clone, Copy, Default)]
pub struct Duties {
    pub runs: bool,
    pub standing: bool,
}

impl Plan {
    fn node_name(&self) -> Name {
        self.name.clone().unwrap_or_else(worker::host_name)
    }

    fn serves_the_api(&self) -> bool {
        self.controller && self.admin_token.is_some()
    }

    /// Whether it is a server or follows a run, and not a command that is gone in a moment.
    fn is_here_to_stay(&self) -> bool {
        self.duties.runs || self.admin_token.is_some()
    }
}

pub struct Node {
    /// Where it listens.
    pub url: Url,
    pub contact: Contact,
    pub bus: Bus,
    server: Server,
    worker: Arc<Worker>,
    history: History,
    /// What it does for others through the broker.
    services: Vec<AbortOnDropHandle<()>>,
    broker: Arc<Nats>,
    embedded: Option<Embedded>,
    tenancy: Tenancy,
}

impl Node {
    pub async fn start(tenancy: Tenancy, config: Arc<Config>, plan: Plan) -> Result<Self> {
        // Each agent at work has a connection or two.
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: getrlimit(Resource::Nofile).maximum, ..getrlimit(Resource::Nofile) },
        );
        let collector = if plan.serves_the_api() { Collector::from_environment()? } else { None };
        // A command that becomes the node listens only for the folder's other commands.
        let doors = Doors::open(plan.listen, config.tls.as_ref().filter(|_| plan.scope == Scope::All))?;
        let url = doors.url.clone();
        let contact = Contact {
            url: doors.local_url.clone(),
            token: random_token(),
            started_with: StartedWith::of(&config),
        };

        let connect = async {
            let (embedded, settings) = find_broker(&tenancy.folder, &config).await?;
            Ok::<_, Failure>((Arc::new(Nats::connect(&settings).await?), embedded, settings))
        };
        // Each waits for another process.
        let (connected, sandbox) =
            tokio::join!(connect, worker::sandbox_for(&plan, &config, tenancy.folder.path()));
        let ((broker, embedded, settings), sandbox) = (connected?, sandbox?);
        if !plan.finishes_a_restore {
            broker.check_whole().await?;
        }
        let mailroom = (embedded.is_none() || plan.finishes_a_restore).then(|| Mailroom::new(broker.clone()));
        if let Some(mailroom) = mailroom.as_ref().filter(|_| plan.serves_the_api()) {
            open_projects(mailroom, &config).await;
        }
        let grants = config.projects.iter().map(|(name, project)| (name.clone(), project.streams.clone()));
        let feeds = Arc::new(Feeds::new(embedded.is_none().then(|| broker.clone()), grants.collect()));
        let (patient_bus, bus) =
            (Bus::new(broker.clone(), ENGINE_PATIENCE), Bus::for_requests(broker.clone(), REQUEST_PATIENCE));

        let own_credentials = credentials_in(&settings.url)
            .chain(config.nats.secret_sources().filter_map(SecretSource::read))
            .chain(plan.admin_token.clone())
            .chain([contact.token.clone()]);
        let vault = Arc::new(NodeVault::new(config.clone(), own_credentials.collect()));
        let workspaces =
            Workspaces::new(tenancy.folder.join("workspaces"), Arc::new(BusBlobs(patient_bus.clone())));
        let workspaces = Arc::new(workspaces.keeping_out_of(tenancy.folder.join("commands")));
        let shared = Shared {
            bus: patient_bus,
            vault: vault.clone(),
            workspaces: workspaces.clone(),
            feeds: feeds.clone(),
            url: url.clone(),
            services: embedded.is_none().then(|| broker.clone()),
        };
        let worker = Worker::start(&tenancy, &config, &plan, embedded.is_some(), sandbox, shared);
        let history = async {
            match plan.history {
                true => History::serve(bus.clone(), &tenancy.folder.join("history.redb")).await,
                false => Ok(History::elsewhere(bus.clone())),
            }
            .map_err(|error| {
                Failure::new(error, "check the broker, and that the data folder's disk has room")
            })
        };
        let (worker, history) = tokio::try_join!(worker, history)?;

        let monitor = Arc::new(Monitor::new(
            &plan,
            &config,
            worker.clone(),
            history.clone(),
            bus.clone(),
            broker.clone(),
        ));
        let mut services = Vec::new();
        if plan.is_here_to_stay() || plan.scope == Scope::All {
            services.push(monitor.serve().await?);
        }
        if let Some(runs) =
            config.retention.runs.filter(|_| plan.scope == Scope::All && !plan.finishes_a_restore)
        {
            let terms = retention::Terms::keeping_runs_for(runs);
            let sweeper =
                Sweeper::new(bus.clone(), broker.clone(), tenancy.home()?, terms, embedded.is_none());
            services.push(service(history.clone().retain(sweeper)));
        }
        let api = if plan.controller {
            let (bus, history, host, broker) = (bus.clone(), history.clone(), worker.clone(), broker.clone());
            let limits = config.limits;
            let controller =
                Controller { bus, history, workspaces, vault, limits, host, mailroom, feeds, broker };
            let (api, more) = controller::start(controller.into(), &plan, &contact, collector);
            services.extend(more);
            api
        } else {
            http::no_api()
        };
        let server = Server::start(doors, api, bus.clone(), worker.clone(), history.clone(), monitor);
        tenancy.announce(Some(&contact))?;
        Ok(Self { url, contact, bus, server, worker, history, services, broker, embedded, tenancy })
    }

    /// The API stays up while the engine drains. Calls that outlast `patience` are cut off.
    pub async fn stop(self, patience: impl Future<Output = ()>) {
        self.worker.drain(patience).await;
        drop(self.services);
        let _ = self.tenancy.announce(None);
        self.server.stop().await;
        if let Err(error) = self.history.save().await {
            tracing::warn!(%error, "the next start will have more to read");
        }
        self.broker.take_leave();
        if let Some(embedded) = self.embedded {
            embedded.stop().await;
        }
    }
}

fn service(work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

/// Integrations can then publish as soon as the node is ready. Publishing a pack opens any other project.
async fn open_projects(mailroom: &Mailroom, config: &Config) {
    let default = "default".parse().expect("it is a name");
    for project in config.projects.keys().chain([&default]) {
        if let Err(error) = mailroom.open(project).await {
            tracing::warn!(%error, %project, "the project takes no launches on NATS until a pack is published");
        }
    }
}

async fn find_broker(folder: &DataFolder, config: &Config) -> Result<(Option<Embedded>, nats::Settings)> {
    if let Some(url) = config.nats.url.clone() {
        return Ok((None, config.nats.settings(url)?));
    }
    let embedded = Embedded::start(&folder.join("broker")).await?;
    let settings = embedded.settings().clone();
    Ok((Some(embedded), settings))
}

/// A URL's password, or its token, which stands in the place of a user.
fn credentials_in(urls: &str) -> impl Iterator<Item = String> {
    urls.split(',')
        .filter_map(|url| Url::parse(url.trim()).ok())
        .map(|url| url.password().unwrap_or(url.username()).to_owned())
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Unreachable { .. } => Self::new(&error, error.hint()),
            _ => Self::bad_input(&error, error.hint()),
        }
    }
}

impl From<tenure_bus::embedded::Error> for Failure {
    fn from(error: tenure_bus::embedded::Error) -> Self {
        use tenure_bus::embedded::Error::{Program, Version};
        match error {
            Program { .. } | Version(_) => Self::bad_input(&error, error.hint()),
            _ => Self::new(&error, error.hint()),
        }
    }
}
