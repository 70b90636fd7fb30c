//! The part of a node that holds units: runs for the engine role, and standing launches for the controller role.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tenure_bus::nats::{Feeds, Nats};
use tenure_bus::{Bus, IncarnationId};
use tenure_controller::Host;
use tenure_core::ids::{Name, UnitId};
use tenure_core::letter::Needs;
use tenure_core::mistake::Mistake;
use tenure_core::secrets::Vault;
use tenure_engine::{Crew, Engine, Equipment, Lookout, Scope, Settings, Staff, Workshop};
use tenure_tools::{Sandbox, SandboxConfig};
use tenure_workspace::Workspaces;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Plan, Tenancy};
use crate::config::Config;
use crate::failure::{Failure, Result};

/// A node that runs nothing has no call to wait for, only the broker.
const PATIENCE_WITHOUT_CALLS: Duration = Duration::from_secs(1);

/// None if the node has no duties.
pub struct Worker(Option<Running>);

struct Running {
    engine: Engine,
    workshop: Option<Arc<Workshop>>,
    scope: Scope,
    /// Nobody else can reach its broker, so there is no other engine.
    is_alone: bool,
    _janitor: Option<AbortOnDropHandle<()>>,
}

/// What it has in common with the controller.
pub struct Shared {
    pub bus: Bus,
    pub vault: Arc<dyn Vault>,
    pub workspaces: Arc<Workspaces>,
    pub feeds: Arc<Feeds>,
    /// The broker, if others can reach it.
    pub services: Option<Arc<Nats>>,
    /// Where the node listens.
    pub url: Url,
}

impl Worker {
    /// A node that holds runs has a `sandbox`.
    pub async fn start(
        tenancy: &Tenancy,
        config: &Config,
        plan: &Plan,
        is_alone: bool,
        sandbox: Option<Sandbox>,
        shared: Shared,
    ) -> Result<Arc<Self>> {
        let (runs, standing, scope) = (sandbox.is_some(), plan.duties.standing, plan.scope);
        if !runs && !standing {
            return Ok(Arc::new(Self(None)));
        }
        let workshop = sandbox.map(|sandbox| workshop(tenancy, config, plan, sandbox, &shared));
        let Shared { bus, vault, feeds, .. } = shared;
        let staff = Staff {
            crew: workshop.clone().map(|workshop| workshop as Arc<dyn Crew>),
            lookout: standing
                .then(|| Lookout { feeds, vault, event_bytes: config.limits.params_bytes }.into()),
        };
        let (home, life) = (tenancy.home()?, uuid::Uuid::new_v4().as_u64_pair().1);
        let stream = bus.quietest_log_stream(config.nats.log_streams(), home).await;
        let stream = stream.map_err(|error| Failure::new(error, "check the broker"))?;
        let settings = Settings {
            node: plan.node_name(),
            first: IncarnationId { home, life, stream },
            slots: if runs { config.slots() } else { 0 },
            projects: config.quotas(),
            scope,
            clock: Box::new(|| SystemTime::now().into()),
        };
        let engine = Engine::start(bus, staff, settings);
        let janitor = workshop.clone().map(|workshop| {
            AbortOnDropHandle::new(tokio::spawn(async move { match workshop.tidy_for_ever().await {} }))
        });
        Ok(Arc::new(Self(Some(Running { engine, workshop, scope, is_alone, _janitor: janitor }))))
    }

    pub fn engine(&self) -> Option<&Engine> {
        self.0.as_ref().map(|running| &running.engine)
    }

    pub async fn drain(&self, patience: impl Future<Output = ()>) {
        match &self.0 {
            Some(Running { engine, workshop: Some(_), .. }) => engine.drain(patience).await,
            Some(Running { engine, .. }) => engine.drain(tokio::time::sleep(PATIENCE_WITHOUT_CALLS)).await,
            None => {}
        }
    }
}

fn workshop(
    Tenancy { folder, .. }: &Tenancy,
    config: &Config,
    plan: &Plan,
    sandbox: Sandbox,
    Shared { bus, vault, workspaces, services, url, .. }: &Shared,
) -> Arc<Workshop> {
    let equipment = Equipment {
        folder: folder.path().to_owned(),
        models: config.model_entries(),
        shared_models: config.shared_models(),
        labels: config.engine.labels.clone(),
        vault: vault.clone(),
        workspaces: workspaces.clone(),
        services: services.clone(),
        subjects: config.subject_grants(),
        sandbox,
        allow_unconfined: config.sandbox.allow_unconfined,
        limits: config.limits,
        understudy: plan.understudy.clone(),
        public_url: config.public_url.as_ref().map_or(url, |url| &url.0).as_str().into(),
    };
    Workshop::new(bus.clone(), equipment)
}

/// None if the node holds no runs.
pub async fn sandbox_for(plan: &Plan, config: &Config, data: &Path) -> Result<Option<Sandbox>> {
    if !plan.duties.runs {
        return Ok(None);
    }
    let detected = Sandbox::detect(sandbox_config(config, data)?).await;
    Ok(Some(detected.map_err(|error| Mistake::from_message(&error.to_string()))?))
}

pub fn sandbox_config(config: &Config, data: &Path) -> Result<SandboxConfig> {
    Ok(SandboxConfig {
        kind: config.sandbox.kind,
        supervisor: std::env::current_exe()
            .map_err(|error| Failure::new(error, "start Tenure by its full path"))?,
        hidden: config.private_files().cloned().chain([data.to_owned()]).collect(),
        readable: config.sandbox.readable.clone(),
        scratch: data.join("commands"),
    })
}

impl Host for Worker {
    fn admit(&self, project: &Name, needs: &Needs) -> Result<(), Mistake> {
        let Some(Running { workshop: Some(workshop), scope, is_alone: true, .. }) = &self.0 else {
            return Ok(());
        };
        // A server's work can wait for its operator to add a label or a secret. An unknown model is a slip.
        let only_the_model = Needs { model: needs.model.clone(), ..Needs::default() };
        let needs = if *scope == Scope::All { &only_the_model } else { needs };
        workshop.lacks(project, needs).map_or(Ok(()), |lack| Err(Mistake::from_message(&lack)))
    }

    fn follow(&self, root: &UnitId) {
        if let Some(engine) = self.engine() {
            engine.follow(root.clone());
        }
    }
}

pub fn host_name() -> Name {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    host.split('.').next().unwrap_or_default().parse().or_else(|_| "node".parse()).expect("`node` is a name")
}
