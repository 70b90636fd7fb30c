//! Scenarios for one agent. The test plays its model, its tools and the people around it. All that takes a run
//! is in `run::tests`.

mod budgets;
mod journal;
mod model;
mod outsiders;
mod people;
mod providers;
mod recovery;
mod seeded;

use super::*;
use crate::budget::{Amount, Budget, Clock, Price};
use crate::conversation::{FailureKind, ModelFailure, Provider, Reply, ToolCall, ToolResult};
use crate::digest::Digest;
use crate::ids::CallKey;
use crate::lease::LEASE;
use crate::letter::{FromAgent, Job, Letter, Order, Settlement, SharedInputs};
use crate::pack::EffectClass::{External, Idempotent, Read, Workspace};
use crate::pack::{EffectClass, Finding, Ruling, Terms, ToolEnd};
use crate::unit::Input;
use crate::unit::world::{assert_has, control, name, run_unit};
use crate::view::{AgentStatus, AgentView, Pending, PendingKind};

type World = crate::unit::world::World<Agent>;

const HOUR: Span = Span::seconds(3600);
const DAY: Span = Span::seconds(24 * 3600);
const TIMEOUT: Span = Span::seconds(30);
/// What each reply uses.
const TOKENS: Tokens = Tokens { input: 100, cached: 40, cache_write: 0, output: 10 };

fn terms(effect: EffectClass) -> Terms {
    Terms {
        effect,
        timeout: TIMEOUT,
        needs_approval: false,
        approval_timeout: None,
        has_probe: false,
        remote: effect == External,
        sandboxed: false,
    }
}

fn call(effect: EffectClass) -> Ruling {
    Ruling::Allowed(terms(effect))
}

fn probed() -> Ruling {
    Ruling::Allowed(Terms { has_probe: true, ..terms(External) })
}

fn risky(approval_timeout: Option<Span>) -> Ruling {
    Ruling::Allowed(Terms { needs_approval: true, approval_timeout, ..terms(External) })
}

fn done(text: &str) -> ToolEnd {
    ToolEnd::Done(ToolResult::ok(text))
}

fn broken() -> ToolEnd {
    ToolEnd::Broken("the connection broke".into())
}

fn not_sent() -> ToolEnd {
    ToolEnd::NotSent("no connection".into())
}

fn late(key: CallKey, text: &str) -> Content {
    Content::LateOutcome { key, result: ToolResult::ok(text) }
}

/// A dollar for a thousand tokens.
fn model(identity: &str) -> ModelFacts {
    let price = Price { input: 1000.0, output: 1000.0, ..Price::FREE };
    ModelFacts {
        identity: identity.into(),
        context_tokens: u32::MAX,
        max_output_tokens: 100,
        price: Some(price),
        provider: Provider::default(),
    }
}

fn replied(text: &str, rulings: Vec<Ruling>) -> AgentOutcome {
    let call =
        |index| ToolCall { id: format!("id{index}"), name: format!("tool{index}"), arguments: "{}".into() };
    let calls = (0..rulings.len()).map(call).collect();
    AgentOutcome::Model(Ok((
        Reply { raw: text.into(), text: text.into(), calls, tokens: TOKENS, is_paused: false },
        rulings,
    )))
}

fn call_ended(index: usize, end: ToolEnd) -> AgentOutcome {
    AgentOutcome::Call(CallOutcome { index, end, checkpoint: None, product: None })
}

fn assignment() -> Assignment {
    Assignment {
        job: Job::Task { role: name("helper"), mission: None },
        revision: Digest::of(b"pack"),
        inputs: SharedInputs::Here(Arc::default()),
        item: None,
        ancestors: Vec::new(),
        needs: Needs::default(),
        files: Files::default(),
        grant: Amount::PLENTY,
        paused_by: None,
        needs_price: false,
        clock: Clock::allowing(DAY),
        dry_run: false,
        announces: false,
        memory: None,
    }
}

impl World {
    fn assigned(assignment: Assignment) -> Self {
        Self::open(run_unit().agent(name("main").into()), Content::Assignment(assignment.into()))
    }

    /// An agent in its first model call, if its grant allows one.
    fn begun(assignment: Assignment) -> Self {
        let mut world = Self::assigned(assignment);
        world.step([Input::Loaded]);
        world.preflight(model("api/a"));
        world
    }

    fn asking() -> Self {
        Self::begun(assignment())
    }

    fn granted(grant: Budget) -> Self {
        Self::begun(Assignment { grant: grant.amount(), ..assignment() })
    }

    /// An agent whose first reply made these calls.
    fn calling(rulings: impl Into<Vec<Ruling>>) -> Self {
        let mut world = Self::asking();
        world.reply(rulings);
        world
    }

    /// Ends one piece of the work that `doing` lists.
    #[track_caller]
    fn finish(&mut self, work: &str, outcome: AgentOutcome) {
        let doing = self.doing();
        let Some(at) = doing.iter().position(|running| running == work) else {
            panic!("`{work}` is not among {doing:?}")
        };
        self.running.remove(at);
        self.step([Input::Finished(outcome)]);
    }

    #[track_caller]
    fn preflight(&mut self, model: ModelFacts) {
        let briefing = Briefing { system: format!("Written on {}.", self.node), tools: Vec::new() };
        let prompt = self.machine.unit().assignment().memory.is_none().then(|| "Go.".into());
        let brief = Brief::Conversation {
            briefing,
            served: Vec::new(),
            prompt,
            must_call_finish: false,
            checks: None,
        };
        let readiness = Readiness { model: Some(model), brief: Some(brief), set_up: None };
        self.finish("preflight", AgentOutcome::Preflight(readiness));
    }

    /// Passes the preflight, if the holder has begun one.
    fn ready(&mut self) {
        if self.doing() == ["preflight"] {
            self.preflight(model("api/a"));
        }
    }

    fn recover(&mut self) {
        self.crash();
        self.ready();
    }

    #[track_caller]
    fn reply(&mut self, rulings: impl Into<Vec<Ruling>>) {
        self.finish("model", replied("", rulings.into()));
    }

    #[track_caller]
    fn answer(&mut self, text: &str) {
        self.finish("model", replied(text, Vec::new()));
    }

    #[track_caller]
    fn fail_model(&mut self, kind: FailureKind) {
        self.finish(
            "model",
            AgentOutcome::Model(Err(ModelFailure { kind, detail: "the provider's words".into() })),
        );
    }

    #[track_caller]
    fn end_call(&mut self, index: usize, end: ToolEnd) {
        self.finish(&format!("call {index}"), call_ended(index, end));
    }

    #[track_caller]
    fn end_probe(&mut self, finding: Finding) {
        self.finish("probe 0", AgentOutcome::Probe { index: 0, finding });
    }

    /// Settles the first thing that waits.
    #[track_caller]
    fn settle(&mut self, settlement: Settlement) {
        assert_eq!(self.order(Order::Settle(self.pending()[0].id, settlement)), Ok(()));
        self.ready();
    }

    fn doing(&self) -> Vec<String> {
        let label = |effect: &AgentEffect| match effect {
            AgentEffect::Preflight { .. } => "preflight".into(),
            AgentEffect::Summarize(..) => "summary".into(),
            AgentEffect::AskModel(_) => "model".into(),
            AgentEffect::Call(order) => format!("call {}", order.index),
            AgentEffect::Probe(order) => format!("probe {}", order.index),
            AgentEffect::Outside(OutsideEffect::Connect { .. }) => "connect".into(),
            AgentEffect::Outside(OutsideEffect::Prompt(_) | OutsideEffect::Listen) => "listen".into(),
            AgentEffect::Outside(OutsideEffect::Answer { deed, allows }) => {
                format!("{} {deed}", if *allows { "allow" } else { "refuse" })
            }
        };
        self.running.iter().map(label).collect()
    }

    fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    #[track_caller]
    fn key(&self) -> CallKey {
        match &self.running[..] {
            [AgentEffect::Call(order) | AgentEffect::Probe(order)] => order.key,
            other => panic!("not one call: {other:?}"),
        }
    }

    /// The tool results that the model is shown.
    fn results(&self) -> Vec<&str> {
        let items = self.machine.unit().transcript().items().iter();
        items
            .filter_map(|item| match item {
                Item::Result { result, .. } => Some(result.text.as_str()),
                _ => None,
            })
            .collect()
    }

    // The rest look from outside, so they also show that history and the run were told.

    fn pending(&self) -> Vec<Pending> {
        self.view().pending
    }

    fn waits_for(&self) -> Vec<PendingKind> {
        self.pending().iter().map(|pending| pending.kind).collect()
    }

    fn agent(&self) -> AgentView {
        self.view().agents.remove(0)
    }

    fn attempts(&self) -> Vec<AttemptStatus> {
        self.agent().attempts.iter().map(|attempt| attempt.status).collect()
    }

    fn last_word(&self) -> Option<&FromAgent> {
        match self.letters.last().and_then(|(_, letter)| letter.parts().last()) {
            Some(Letter { content: Content::FromAgent(_, word), .. }) => Some(word),
            _ => None,
        }
    }

    /// Empty until the run has been sent a completion.
    fn ending(&self) -> String {
        match self.last_word() {
            Some(FromAgent::Ended(completion)) => completion.ending.to_string(),
            _ => String::new(),
        }
    }
}
