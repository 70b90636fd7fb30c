//! A fresh broker of either kind, and the steps that scenarios share.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::StreamExt;
use tempfile::TempDir;
use tenure_bus::broker::{Broker, Store};
use tenure_bus::embedded::Embedded;
use tenure_bus::nats::Nats;
use tenure_bus::{Bus, Claim, Delays, Incarnation, IncarnationId, Journal, Queue, Wake};
use tenure_core::ids::{RunId, UnitId};
use tenure_core::time::Time;
use tenure_sim::{Connection, Dice, SimBroker};

use crate::cluster::Cluster;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub enum Rig {
    Simulated(SimBroker),
    Server(Embedded, TempDir),
    Cluster(Cluster, TempDir),
}

impl Rig {
    pub fn simulated() -> Self {
        Self::Simulated(SimBroker::new(0))
    }

    pub async fn real() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if std::env::var_os("TENURE_TEST_CLUSTER").is_some() {
            Self::Cluster(Cluster::start(folder.path()).await, folder)
        } else {
            Self::Server(Embedded::start(folder.path()).await.unwrap(), folder)
        }
    }

    /// Earlier connections are of no use afterwards.
    pub async fn restarted(self) -> Self {
        match self {
            Self::Simulated(broker) => {
                broker.outage(Duration::from_secs(3));
                tokio::time::sleep(Duration::from_secs(3)).await;
                Self::Simulated(broker)
            }
            Self::Server(server, folder) => {
                server.stop().await;
                Self::Server(Embedded::start(folder.path()).await.unwrap(), folder)
            }
            Self::Cluster(cluster, folder) => {
                cluster.kill().await;
                Self::Cluster(Cluster::start(folder.path()).await, folder)
            }
        }
    }

    pub async fn connect(&self) -> Arc<dyn Broker> {
        match self {
            Self::Simulated(broker) => Arc::new(broker.connect()),
            Self::Server(server, _) => Arc::new(Nats::connect(server.settings()).await.unwrap()),
            Self::Cluster(cluster, _) => Arc::new(Nats::connect(&cluster.settings).await.unwrap()),
        }
    }

    pub async fn bus(&self) -> Bus {
        Bus::new(self.connect().await, PATIENCE)
    }

    /// The first life in that home, on a connection of its own.
    pub async fn node(&self, home: u64) -> Incarnation {
        begin(&self.bus().await, home, 1).await
    }

    pub fn now(&self) -> Time {
        match self {
            Self::Simulated(broker) => broker.now(),
            _ => SystemTime::now().into(),
        }
    }
}

pub async fn in_time<T>(scenario: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), scenario).await.expect("the scenario is stuck")
}

pub async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let mut delays = Delays::default();
    loop {
        match look().await {
            Some(found) => return found,
            None => delays.wait().await,
        }
    }
}

pub async fn begin(bus: &Bus, home: u64, life: u64) -> Incarnation {
    Incarnation::begin(bus, IncarnationId { home, life, stream: 0 }).await.unwrap()
}

pub fn unit(key: impl ToString) -> UnitId {
    let project = "test".parse().unwrap();
    let run = RunId::from_key(&project, &key.to_string());
    UnitId::of_run(project, run)
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Bytes {
    let (mut dice, mut bytes) = (Dice::new(seed), Vec::with_capacity(length + 8));
    while bytes.len() < length {
        bytes.extend_from_slice(&dice.roll().to_le_bytes());
    }
    Bytes::from(bytes).slice(..length)
}

pub async fn try_to_win(node: &Incarnation, unit: &UnitId) -> Option<(Journal, Vec<Bytes>)> {
    match node.claim(unit, false).await.unwrap() {
        Claim::Won(journal, records) => Some((journal, records.unwrap())),
        Claim::HeldBy(_) => None,
    }
}

pub async fn win(node: &Incarnation, unit: &UnitId) -> (Journal, Vec<Bytes>) {
    try_to_win(node, unit).await.expect("the unit is held")
}

pub async fn record(journal: &mut Journal, records: &[&str]) {
    records.iter().for_each(|record| journal.append(record.as_bytes().into()));
    journal.stored().await.unwrap();
}

/// Claims a unit, records these, and goes on holding it.
pub async fn hold(node: &Incarnation, unit: &UnitId, records: &[&str]) -> Journal {
    let (mut journal, _) = win(node, unit).await;
    record(&mut journal, records).await;
    journal
}

pub async fn next_wake(bus: &Bus, queue: &Queue) -> Wake {
    eventually(async || bus.pull(queue, 1).await.unwrap().next().await).await
}

/// A process on the simulated broker, with the line through which a test troubles it.
pub fn process(broker: &SimBroker) -> (Connection, Bus) {
    let line = broker.connect();
    (line.clone(), Bus::new(Arc::new(line), PATIENCE))
}

pub async fn log_is_deleted(broker: &dyn Broker, holder: IncarnationId) {
    let log = Store::Logs.subject(holder);
    eventually(async || broker.last(Store::Logs, &log).await.ok()?.is_none().then_some(())).await;
}
