//! One process with a real engine in it.

use std::sync::Arc;
use std::time::Duration;

use tenure_bus::nats::Feeds;
use tenure_bus::{Bus, IncarnationId};
use tenure_core::secrets::{Secrets, Vault};
use tenure_core::time::Span;
use tenure_engine::{Engine, Lookout, Scope, Settings, Staff};
use tenure_sim::Connection;

use crate::crew::StandIn;
use crate::facts::Process;
use crate::plan::name;
use crate::scene::Scene;

pub const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Config {
    pub name: &'static str,
    pub slots: usize,
    pub labels: Vec<&'static str>,
    pub scope: Scope,
    /// Its data folder, if that is not a new one each time.
    pub home: Option<u64>,
    pub clock_ahead: Span,
    pub clock_behind: Span,
}

impl Config {
    pub fn named(name: &'static str) -> Self {
        Self {
            name,
            slots: 16,
            labels: Vec::new(),
            scope: Scope::All,
            home: None,
            clock_ahead: Span::ZERO,
            clock_behind: Span::ZERO,
        }
    }
}

struct NoSecrets;

impl Vault for NoSecrets {
    fn secrets(&self) -> Arc<Secrets> {
        Arc::default()
    }
}

pub struct Node {
    pub engine: Engine,
    pub line: Connection,
}

impl Node {
    pub fn start(scene: &Arc<Scene>, config: &Config) -> Self {
        let (broker, line) = (scene.broker.clone(), scene.broker.connect());
        let Config { name: node, slots, scope, clock_ahead, clock_behind, .. } = *config;
        let crew = StandIn {
            scene: scene.clone(),
            line: line.clone(),
            process: Process { node, connection: line.id() },
            labels: config.labels.iter().copied().map(name).collect(),
        };
        let life = (line.id() as u64) << 12;
        let settings = Settings {
            node: name(node),
            first: IncarnationId { home: config.home.unwrap_or(life), life, stream: (life % 3) as u8 },
            slots,
            projects: [(name("sim"), None)].into(),
            scope,
            clock: Box::new(move || broker.now() + clock_ahead - clock_behind),
        };
        let bus = Bus::new(Arc::new(line.clone()), PATIENCE);
        let feeds = Feeds::new(None, Default::default()).into();
        let lookout = Lookout { feeds, vault: Arc::new(NoSecrets), event_bytes: 0 };
        let staff = Staff { crew: Some(Arc::new(crew)), lookout: Some(lookout.into()) };
        Self { engine: Engine::start(bus, staff, settings), line }
    }
}
