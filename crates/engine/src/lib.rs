//! Claims units, steps them, and has its [`Staff`] carry out their effects.
//!
//! A wake comes in through `intake`, and the `shift` passes it to the unit's `stay`, which claims the unit,
//! has `hold` step it until it must wait, and releases it. None of these touches a file, a model or the
//! wall clock, so a simulation can run them. [`Workshop`] is the real crew.

mod aside;
mod courier;
mod crew;
mod hold;
mod intake;
mod lookout;
mod quotas;
mod shift;
mod slots;
mod stay;
mod tally;
mod workshop;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tenure_bus::{Bus, Grip, Incarnation, IncarnationId};
use tenure_core::ids::{Name, UnitId};
use tenure_core::lease::HEARTBEAT;
use tenure_core::letter::Needs;
use tenure_core::time::Time;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::crew::{Crew, Job, Staff, Worker};
pub use self::lookout::Lookout;
use self::shift::Shift;
use self::slots::Slots;
pub use self::tally::Tally;
pub use self::workshop::{Backend, Cue, Equipment, ModelEntry, Understudy, Workshop, try_model, write_out};

/// How long a stopping engine tries to hand its units over. After that they wait for its lease to lapse.
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(10);

pub struct Settings {
    pub node: Name,
    /// The id of its first incarnation. Later ones count up from it.
    pub first: IncarnationId,
    /// How many agents work at once.
    pub slots: usize,
    /// The projects that it knows from the start, each with its quota in the whole cluster. It finds the others by their packs.
    pub projects: BTreeMap<Name, Option<usize>>,
    pub scope: Scope,
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// Only the runs and standing launches given to [`Engine::follow`], and the series of those runs.
    Followed,
}

/// Dropping it drops its work, which other engines take over when its lease lapses.
pub struct Engine {
    site: Arc<Site>,
    _lives: AbortOnDropHandle<()>,
}

/// What all of an engine's incarnations share.
struct Site {
    bus: Bus,
    staff: Staff,
    settings: Settings,
    slots: Slots,
    shift: Mutex<Weak<Shift>>,
    tally: Mutex<Tally>,
    followed: watch::Sender<BTreeSet<UnitId>>,
    state: watch::Sender<State>,
    drain: CancellationToken,
    cut_off: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Working,
    Stopped,
}

impl Engine {
    pub fn start(bus: Bus, staff: Staff, settings: Settings) -> Self {
        let site = Arc::new(Site {
            bus,
            staff,
            slots: Slots::new(settings.slots, &settings.projects),
            settings,
            shift: Mutex::default(),
            tally: Mutex::default(),
            followed: watch::Sender::default(),
            state: watch::Sender::new(State::Starting),
            drain: CancellationToken::new(),
            cut_off: CancellationToken::new(),
        });
        Self { _lives: AbortOnDropHandle::new(tokio::spawn(site.clone().live())), site }
    }

    pub fn follow(&self, root: UnitId) {
        self.site.follow(root);
    }

    pub fn is_ready(&self) -> bool {
        *self.site.state.borrow() == State::Working && !self.site.drain.is_cancelled()
    }

    pub fn slots(&self) -> usize {
        self.site.settings.slots
    }

    pub fn busy_slots(&self) -> usize {
        self.slots() - self.site.slots.free()
    }

    /// None between incarnations.
    pub fn grip(&self) -> Option<Grip> {
        let shift = self.site.shift.lock().upgrade()?;
        Some(shift.incarnation.grip())
    }

    pub fn tally(&self) -> Tally {
        *self.site.tally.lock()
    }

    /// Takes no more work, lets calls finish, and hands every unit over. Calls that are still running when
    /// `patience` resolves are cut off, as by a crash.
    pub async fn drain(&self, patience: impl Future<Output = ()>) {
        let mut state = self.site.state.subscribe();
        let mut stopped =
            std::pin::pin!(async { state.wait_for(|state| *state == State::Stopped).await.is_ok() });
        self.site.drain.cancel();
        tokio::select! {
            biased;
            _ = &mut stopped => return,
            () = patience => self.site.cut_off.cancel(),
        }
        let _ = tokio::time::timeout(HAND_OVER_PATIENCE, stopped).await;
    }
}

impl Site {
    fn now(&self) -> Time {
        (self.settings.clock)()
    }

    fn follow(&self, root: UnitId) {
        if self.settings.scope == Scope::Followed && self.staff.serves(&root) {
            self.followed.send_if_modified(|followed| followed.insert(root));
        }
    }

    fn works_on(&self, unit: &UnitId) -> bool {
        match self.settings.scope {
            Scope::All => self.staff.serves(unit),
            Scope::Followed => self.followed.borrow().contains(&unit.root()),
        }
    }

    /// What this node lacks for the unit's work, if anything.
    fn lacks(&self, unit: &UnitId, needs: &Needs) -> Option<String> {
        if !unit.is_standing() {
            return self.staff.crew().lacks(&unit.project, needs);
        }
        // It would be gone before the runs that it fired.
        (self.settings.scope == Scope::Followed).then(|| "only `tenure serve` watches triggers".into())
    }

    /// One incarnation after another, until the engine is drained.
    async fn live(self: Arc<Self>) {
        let mut id = self.settings.first;
        while let Some(begun) = self.drain.run_until_cancelled(Incarnation::begin(&self.bus, id)).await {
            let worked = match begun {
                Ok(incarnation) => Shift::work(self.clone(), incarnation).await,
                Err(error) => Err(error),
            };
            self.state.send_replace(State::Starting);
            if let Err(error) = worked {
                self.tally.lock().restarts += 1;
                tracing::warn!(%error, "the engine dropped its work, and starts afresh");
                self.drain.run_until_cancelled(tokio::time::sleep(Duration::from(HEARTBEAT) / 10)).await;
            }
            id.life = id.life.wrapping_add(1);
        }
        self.state.send_replace(State::Stopped);
    }
}
