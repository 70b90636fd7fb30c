//! Whoever carries out effects, and the little in which the engine treats the kinds of unit differently.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tenure_bus::Lease;
use tenure_core::agent::{Agent, AgentEffect, AgentOutcome, CallOutcome};
use tenure_core::conversation::ToolResult;
use tenure_core::ids::{CallKey, Name, UnitId};
use tenure_core::letter::Needs;
use tenure_core::pack::{EffectClass, ToolEnd};
use tenure_core::run::{Prepare, Run};
use tenure_core::standing::{Listen, Standing};
use tenure_core::time::Span;
use tenure_core::unit::Unit;

use crate::{Lookout, Tally};

/// One effect. It does nothing until it is polled, and dropping it cancels it. It fails only if the broker
/// or the lease does; all else is an outcome.
pub type Job<O> = BoxFuture<'static, tenure_bus::Result<O>>;

/// An engine holds the kinds of unit that it has staff for. They share its log and its lease.
pub struct Staff {
    /// For runs and agents.
    pub crew: Option<Arc<dyn Crew>>,
    /// For standing launches.
    pub lookout: Option<Arc<Lookout>>,
}

impl Staff {
    pub(crate) fn serves(&self, unit: &UnitId) -> bool {
        if unit.is_standing() { self.lookout.is_some() } else { self.crew.is_some() }
    }

    pub(crate) fn crew(&self) -> &Arc<dyn Crew> {
        self.crew.as_ref().expect("only an engine with a crew takes runs")
    }
}

pub trait Crew: Send + Sync + 'static {
    /// What this node lacks for such work, if anything.
    fn lacks(&self, project: &Name, needs: &Needs) -> Option<String>;
    fn for_run(self: Arc<Self>) -> Box<dyn Worker<Run>>;
    fn for_agent(self: Arc<Self>, agent: &Agent, lease: Lease) -> Box<dyn Worker<Agent>>;
}

/// Serves one unit for as long as this engine holds it.
pub trait Worker<U: Unit>: Send {
    fn start(&mut self, unit: &U, effect: U::Effect) -> Job<U::Outcome>;

    /// Sees the unit after each step, before that step is stored, and when the engine begins to drain.
    fn observe(&mut self, _: &U, _is_draining: bool) {}

    /// Ends what outlasts its jobs, before the unit is let go.
    fn leave(&mut self) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Clears up after a unit whose end is on record.
    fn finish(&mut self, _: &U) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}

pub(crate) trait Kind: Unit {
    const TAKES_A_SLOT: bool;

    /// How long before its alarm it is woken.
    fn head_start(&self) -> Span {
        Span::ZERO
    }

    fn worker(&self, staff: &Staff, lease: Lease) -> Box<dyn Worker<Self>>;

    /// The standing launch that it may have to wait for.
    fn series(&self) -> Option<&UnitId> {
        None
    }

    /// Whether others should have its slot until it next has work.
    fn can_spare_its_slot(&self) -> bool {
        false
    }

    /// An effect that the world cannot notice need not wait for its record to be stored.
    fn is_harmless(effect: &Self::Effect) -> bool;

    /// The key of a call that goes on without this node, and that its successor cannot make again.
    fn outlasts_its_holder(_: &Self::Effect) -> Option<CallKey> {
        None
    }

    fn count(_: &Self::Outcome, _: &mut Tally) {}

    fn result(_: &Self::Outcome) -> Option<&ToolResult> {
        None
    }
}

impl Kind for Run {
    const TAKES_A_SLOT: bool = false;

    fn worker(&self, staff: &Staff, _: Lease) -> Box<dyn Worker<Self>> {
        staff.crew().clone().for_run()
    }

    fn series(&self) -> Option<&UnitId> {
        self.launch().series().map(|series| &series.unit)
    }

    fn is_harmless(_: &Prepare) -> bool {
        true
    }
}

impl Kind for Standing {
    const TAKES_A_SLOT: bool = false;

    /// Thousands may share a slot. Loading one costs far more than firing it, and the broker syncs its disk for
    /// each timer, so they are woken over some minutes.
    fn head_start(&self) -> Span {
        Span::seconds(20) + Span::from_millis((self.id().run.as_u128() % 160_000) as u64)
    }

    fn worker(&self, staff: &Staff, _: Lease) -> Box<dyn Worker<Self>> {
        staff.lookout.clone().expect("only an engine with a lookout takes standing launches").worker()
    }

    fn is_harmless(_: &Listen) -> bool {
        true
    }
}

impl Kind for Agent {
    const TAKES_A_SLOT: bool = true;

    fn worker(&self, staff: &Staff, lease: Lease) -> Box<dyn Worker<Self>> {
        staff.crew().clone().for_agent(self, lease)
    }

    fn can_spare_its_slot(&self) -> bool {
        self.waits_for_its_team()
    }

    fn is_harmless(effect: &AgentEffect) -> bool {
        matches!(effect, AgentEffect::Preflight { .. })
    }

    fn outlasts_its_holder(effect: &AgentEffect) -> Option<CallKey> {
        match effect {
            AgentEffect::Call(order) if order.terms.remote && order.terms.effect == EffectClass::External => {
                Some(order.key)
            }
            _ => None,
        }
    }

    fn count(outcome: &AgentOutcome, tally: &mut Tally) {
        tally.note_outcome(outcome);
    }

    fn result(outcome: &AgentOutcome) -> Option<&ToolResult> {
        match outcome {
            AgentOutcome::Call(CallOutcome { end: ToolEnd::Done(result), .. }) => Some(result),
            _ => None,
        }
    }
}
