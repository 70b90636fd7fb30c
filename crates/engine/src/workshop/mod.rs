//! The real crew: this node's models, tools, sandbox and workspaces.

mod agent;
mod asking;
mod briefing;
mod call;
mod chores;
mod dry_run;
mod files;
mod images;
mod janitor;
mod live;
mod models;
mod outsider;
mod packs;
mod prepare;
mod recent;
mod servers;
mod settings;
mod trial;
mod understudy;

use std::path::PathBuf;
use std::sync::Arc;

use tenure_bus::nats::Nats;
use tenure_bus::{Bus, Lease, Listeners};
use tenure_core::agent::Agent;
use tenure_core::digest::Digest;
use tenure_core::grants::SubjectGrants;
use tenure_core::ids::Name;
use tenure_core::letter::{ModelChoice, Needs};
use tenure_core::limits::Limits;
use tenure_core::pack::Confinement;
use tenure_core::run::Run;
use tenure_core::secrets::Vault;
use tenure_tools::{HttpTools, Sandbox};
use tenure_workspace::Workspaces;

use self::briefing::AgentsMd;
use self::janitor::Tenancies;
pub use self::models::{Backend, ModelEntry};
use self::models::{ModelBook, SharedModels};
use self::packs::Packs;
pub use self::packs::write_out;
use self::recent::Recent;
use self::settings::Settings;
pub use self::trial::try_model;
pub use self::understudy::{Cue, Understudy};
use crate::crew::{Crew, Worker};

/// What the node's operator provides.
pub struct Equipment {
    /// For the engine's own files.
    pub folder: PathBuf,
    pub models: Vec<ModelEntry>,
    pub shared_models: SharedModels,
    pub labels: Vec<Name>,
    pub vault: Arc<dyn Vault>,
    pub workspaces: Arc<Workspaces>,
    /// Where NATS tools are asked. None on the private broker, which no service can reach.
    pub services: Option<Arc<Nats>>,
    pub subjects: SubjectGrants,
    pub sandbox: Sandbox,
    pub allow_unconfined: bool,
    pub limits: Limits,
    /// What links to runs start with.
    pub public_url: String,
    pub understudy: Option<Arc<dyn Understudy>>,
}

pub struct Workshop {
    bus: Bus,
    listeners: Listeners,
    folder: PathBuf,
    models: ModelBook,
    labels: Vec<Name>,
    vault: Arc<dyn Vault>,
    workspaces: Arc<Workspaces>,
    sandbox: Sandbox,
    confinement: Confinement,
    http: HttpTools,
    services: Option<Arc<Nats>>,
    subjects: SubjectGrants,
    packs: Packs,
    /// By base.
    agents_mds: Recent<Digest, AgentsMd>,
    settings: Settings,
    tenancies: Tenancies,
    understudy: Option<Arc<dyn Understudy>>,
    limits: Limits,
}

/// Why a job gave none of its usual outcomes.
enum Trouble {
    /// The engine's own, which no unit should pay for.
    Bus(tenure_bus::Error),
    /// The end of the agent, or of the task.
    Fatal(String),
}

impl Trouble {
    /// For a command that nobody can be asked to approve.
    fn no_sandbox(what: &str) -> Self {
        let fix = "install bubblewrap, or set `allow_unconfined` under [sandbox] in the node's config";
        Self::Fatal(format!("{what}, and this node has no sandbox to run it in; {fix}"))
    }
}

impl From<tenure_bus::Error> for Trouble {
    fn from(error: tenure_bus::Error) -> Self {
        Self::Bus(error)
    }
}

impl From<tenure_workspace::Error> for Trouble {
    fn from(error: tenure_workspace::Error) -> Self {
        match error.is_transient() {
            true => Self::Bus(tenure_bus::broker::Fault::Unavailable(error.to_string()).into()),
            false => Self::Fatal(error.to_string()),
        }
    }
}

impl From<String> for Trouble {
    fn from(reason: String) -> Self {
        Self::Fatal(reason)
    }
}

impl Workshop {
    pub fn new(bus: Bus, equipment: Equipment) -> Arc<Self> {
        let Equipment {
            folder,
            models,
            shared_models,
            labels,
            vault,
            workspaces,
            services,
            subjects,
            sandbox,
            allow_unconfined,
            limits,
            public_url,
            understudy,
        } = equipment;
        let confinement = match (sandbox.confines(), allow_unconfined) {
            (true, _) => Confinement::Sandboxed,
            (false, true) => Confinement::Trusted,
            (false, false) => Confinement::Unconfined,
        };
        tracing::debug!(sandbox = %sandbox.kind(), "the engine is set up");
        let (models, http, packs) =
            (ModelBook::new(models, shared_models), HttpTools::default(), Packs::new(folder.join("packs")));
        Arc::new(Self {
            listeners: bus.listeners(),
            bus,
            folder,
            models,
            labels,
            vault,
            workspaces,
            sandbox,
            confinement,
            http,
            services,
            subjects,
            packs,
            agents_mds: Recent::new(),
            settings: Settings::new(public_url),
            tenancies: Tenancies::default(),
            understudy,
            limits,
        })
    }

    /// Parts a job's trouble from the engine's. A reason can quote anything, so it is redacted.
    fn settle<T>(&self, result: Result<T, Trouble>) -> tenure_bus::Result<Result<T, String>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Trouble::Fatal(reason)) => Ok(Err(self.vault.secrets().redactor.redacted(reason))),
            Err(Trouble::Bus(error)) => Err(error),
        }
    }
}

impl Crew for Workshop {
    fn lacks(&self, project: &Name, needs: &Needs) -> Option<String> {
        let secrets = self.vault.secrets();
        if let Some(label) = needs.labels.iter().find(|label| !self.labels.contains(label)) {
            return Some(format!(
                "the label `{label}` is missing; add it to `labels` under [engine] in the node's config"
            ));
        }
        if let Some(secret) = needs.secrets.iter().find(|secret| !secrets.of(project).contains_key(*secret)) {
            return Some(format!(
                "the secret `{secret}` has no value; name a variable or file that has one under [projects.{project}.secrets] in the node's config"
            ));
        }
        match needs.model.as_ref().filter(|_| self.understudy.is_none()) {
            Some(ModelChoice::Named(name)) => self.models.lacks(project, name, &secrets),
            Some(ModelChoice::Script) | None => None,
        }
    }

    fn for_run(self: Arc<Self>) -> Box<dyn Worker<Run>> {
        Box::new(prepare::Preparer(self))
    }

    fn for_agent(self: Arc<Self>, agent: &Agent, lease: Lease) -> Box<dyn Worker<Agent>> {
        Box::new(agent::Attendant::new(self, agent, lease))
    }
}
