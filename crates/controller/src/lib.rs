//! Takes packs, launches and controls in, and answers questions about runs and standing launches.
//!
//! It holds no state. What it accepts is in the broker before it says so, and what it tells comes from
//! history or from a journal.

mod address;
pub mod api;
mod bookmark;
mod control;
mod error;
mod events;
pub mod http;
mod inspect;
mod launch;
mod live;
mod logs;
mod mail;
mod past;
mod publish;
mod standing;
mod steering;
mod thaw;
mod tokens;
mod traces;

use std::sync::Arc;
use std::time::SystemTime;

use tenure_bus::Bus;
use tenure_bus::nats::{Feeds, Mailroom, Nats};
use tenure_core::access::Role;
use tenure_core::ids::{Name, UnitId};
use tenure_core::letter::Needs;
use tenure_core::limits::Limits;
use tenure_core::mistake::Mistake;
use tenure_core::secrets::Vault;
use tenure_core::time::Time;
use tenure_history::History;
use tenure_workspace::Workspaces;

use self::error::{Error, Result};
pub use self::tokens::Tokens;

pub struct Controller {
    pub bus: Bus,
    pub history: History,
    pub workspaces: Arc<Workspaces>,
    pub vault: Arc<dyn Vault>,
    pub limits: Limits,
    pub host: Arc<dyn Host>,
    /// None on the embedded broker, which no integration can reach.
    pub mailroom: Option<Mailroom>,
    pub feeds: Arc<Feeds>,
    /// For asking the nodes how they stand.
    pub broker: Arc<Nats>,
}

/// The node that a controller is part of.
pub trait Host: Send + Sync {
    /// Refuses work that no engine could ever take, where the node can know that.
    fn admit(&self, project: &Name, needs: &Needs) -> Result<(), Mistake>;

    /// Someone is waiting for this run or standing launch.
    fn follow(&self, root: &UnitId);
}

/// Who asks, and in which project.
#[derive(Clone)]
pub(crate) struct Caller {
    pub name: Arc<str>,
    pub role: Role,
    pub project: Name,
}

fn now() -> Time {
    SystemTime::now().into()
}
