//! Carries letters between a run and its agents, and does the work that needs no decision from a test.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::agent::{
    Agent, AgentEffect, AgentOutcome, CallOrder, CallOutcome, Duty, ModelFacts, Product, Readiness,
};
use crate::budget::Price;
use crate::bundle::BundleFile;
use crate::checkpoint::{Checkpoint, Files};
use crate::conversation::{Item, Reply, Tokens, ToolCall, ToolResult};
use crate::digest::Digest;
use crate::ids::AgentPath;
use crate::letter::{Content, Control, Launch, Needs, Order, Request, Settlement, SharedInputs};
use crate::limits::Limits;
use crate::pack::{Circumstances, Confinement, Outfit, PACK_FILE, Pack, Setting, ToolEnd};
use crate::redact::Redactor;
use crate::report::RunRow;
use crate::run::{Prepare, Prepared, PreparedTask, Run, TaskOrder, TaskStart};
use crate::story::Telling;
use crate::time::{Span, Time};
use crate::unit::world::{World, run_unit};
use crate::unit::{Input, Unit};
use crate::view::{AgentStatus, AgentView, Artifact, AttemptStatus, RunView, TaskStatus};

const SANDBOXED: Circumstances = Circumstances { confinement: Confinement::Sandboxed, dry_run: false };

pub struct Stage {
    pack: Pack,
    pub run: World<Run>,
    agents: BTreeMap<AgentPath, World<Agent>>,
    history: RunRow,
    /// What the next preflight finds.
    pub model: ModelFacts,
    /// What went to the standing launch.
    pub series_news: Vec<Content>,
    letters_wait: bool,
}

pub fn path(text: &str) -> AgentPath {
    text.parse().unwrap()
}

impl Stage {
    /// A run that has started whatever can start.
    pub fn of(pack: &str) -> Self {
        let mut stage = Self::launched(pack, |_| {});
        stage.flow();
        stage
    }

    /// A run that is reading its pack.
    pub fn launched(pack: &str, change: impl FnOnce(&mut Launch)) -> Self {
        let file = BundleFile::plain(format!("name = \"test\"\n{pack}"));
        let pack = Pack::read([(PACK_FILE.into(), file)].into_iter().collect()).unwrap();
        let request = Request {
            pack: pack.manifest.name.clone(),
            revision: pack.manifest.revision,
            params: Default::default(),
            model: None,
            workspace: None,
            dry_run: false,
            chat: false,
        };
        let mut launch = Launch {
            fingerprint: Digest::of_value(&request),
            request,
            owner: "ada".into(),
            at: Time::default(),
            needs: Needs::default(),
            inheritance: None,
            occasion: None,
            key: None,
        };
        change(&mut launch);
        let mut run = World::open(run_unit(), Content::Launch(launch.into()));
        run.step([Input::Loaded]);
        // A dollar for a thousand tokens.
        let price = Some(Price { input: 1000.0, output: 1000.0, ..Price::FREE });
        let model = ModelFacts {
            identity: "api/a".into(),
            context_tokens: u32::MAX,
            max_output_tokens: 100,
            price,
            ..ModelFacts::of_a_script()
        };
        Self {
            pack,
            run,
            agents: BTreeMap::new(),
            history: RunRow::default(),
            model,
            series_news: Vec::new(),
            letters_wait: false,
        }
    }

    /// Goes on until all wait for the test.
    pub fn flow(&mut self) {
        while self.prepare() || self.do_a_chore() || (!self.letters_wait && self.carry_letters()) {}
        let agents = self.agents.values_mut().flat_map(|agent| agent.reports.drain(..));
        agents.chain(self.run.reports.drain(..)).for_each(|report| self.history.apply(report));
    }

    /// No letter arrives until all this has happened.
    pub fn at_once(&mut self, happenings: impl FnOnce(&mut Self)) {
        self.letters_wait = true;
        happenings(self);
        self.letters_wait = false;
        self.flow();
    }

    fn carry_letters(&mut self) -> bool {
        let mut letters = mem::take(&mut self.run.letters);
        letters.extend(self.agents.values_mut().flat_map(|agent| agent.letters.drain(..)));
        let any = !letters.is_empty();
        for (to, letter) in letters {
            match &to.path {
                None => self.run.receive(letter),
                Some(_) if to.is_standing() => {
                    self.series_news.extend(letter.parts().iter().map(|part| part.content.clone()))
                }
                Some(path) => {
                    let open = || World::opened_by(to.clone(), &letter, self.run.now);
                    self.agents.entry(path.clone()).or_insert_with(open).receive(letter);
                }
            }
        }
        any
    }

    pub fn plan(&self) -> crate::run::Plan {
        self.pack.plan(self.run.machine.unit().launch(), &Limits::default()).unwrap()
    }

    fn prepare(&mut self) -> bool {
        let prepared = match self.run.running.pop() {
            None => return false,
            Some(Prepare::Run) => Prepared::Run(Ok((self.plan(), None))),
            Some(Prepare::Task(order)) => Prepared::Task(order.task.clone(), self.start_task(*order)),
        };
        self.run.step([Input::Finished(prepared)]);
        true
    }

    fn start_task(&self, TaskOrder { task, inputs, sources, .. }: TaskOrder) -> Result<PreparedTask, String> {
        let setting = Setting::new(run_unit(), String::new(), inputs.into());
        let items = match self.pack.task(&task) {
            Some(task) => match task.why_it_is_skipped(&setting)? {
                Some(reason) => return Ok(PreparedTask::Skipped(reason)),
                None => task.items(&setting, &Limits::default())?.map(Arc::new),
            },
            None => None,
        };
        let mut files = Files::default();
        for checkpoint in sources.iter().flat_map(|(_, files)| files.checkpoints.iter()) {
            if !files.checkpoints.contains(checkpoint) {
                files.keep(checkpoint.clone());
            }
        }
        Ok(PreparedTask::Due(TaskStart {
            files,
            inputs: SharedInputs::Here(setting.inputs().clone()),
            items,
        }))
    }

    fn do_a_chore(&mut self) -> bool {
        let done = self.agents.iter().find_map(|(path, world)| {
            Some((path.clone(), self.chore(world.machine.unit(), world.running.first()?)?))
        });
        let Some((path, outcome)) = done else { return false };
        let world = self.agents.get_mut(&path).unwrap();
        world.running.remove(0);
        world.step([Input::Finished(outcome)]);
        true
    }

    /// A checkpoint is named after the one file that it wrote.
    fn chore(&self, agent: &Agent, effect: &AgentEffect) -> Option<AgentOutcome> {
        let CallOrder { index, duty, .. } = match effect {
            AgentEffect::Preflight { .. } => return Some(self.preflight(agent)),
            AgentEffect::Call(order) => order,
            _ => return None,
        };
        let (result, checkpoint, product) = match duty {
            Duty::Collect { path, since } => match agent.files().checkpoints[*since..]
                .contains(&written(path))
            {
                true => {
                    let artifact = Artifact { path: path.clone(), digest: written(path).objects, bytes: 1 };
                    (ToolResult::ok("stored"), None, Some(Product::Artifact(artifact)))
                }
                false => (ToolResult::error(format!("there is no `{path}`")), None, None),
            },
            Duty::Page { blob, offset, .. } => (ToolResult::ok(format!("{blob} from {offset}")), None, None),
            Duty::Merge(theirs) => (ToolResult::ok("Merged."), theirs.checkpoints.last().cloned(), None),
            Duty::Tool | Duty::Errand { .. } | Duty::Check => return None,
        };
        Some(AgentOutcome::Call(CallOutcome {
            index: *index,
            end: ToolEnd::Done(result),
            checkpoint,
            product,
        }))
    }

    fn outfit(&self, agent: &Agent) -> Outfit {
        self.pack.outfit(&agent.id().path, agent.assignment()).unwrap()
    }

    fn preflight(&self, agent: &Agent) -> AgentOutcome {
        let (assignment, outfit) = (agent.assignment(), self.outfit(agent));
        let SharedInputs::Here(inputs) = &assignment.inputs else { unreachable!("none are stored") };
        let (setting, redactor) =
            (Setting::new(run_unit(), String::new(), inputs.clone()), Redactor::new(["hunter2"]));
        let brief =
            self.pack.brief(&agent.id().path, assignment, &outfit, &setting, SANDBOXED, &redactor).unwrap();
        let model = assignment.job.role().map(|_| self.model.clone());
        AgentOutcome::Preflight(Readiness { model, brief: Some(brief), set_up: None })
    }
}

fn written(file: &str) -> Checkpoint {
    Checkpoint { commit: file.into(), objects: Digest::of(file.as_bytes()) }
}

/// What a test can do.
impl Stage {
    /// Ends the first piece of work that the agent is doing, which must be of this kind.
    #[track_caller]
    pub fn finish(&mut self, agent: &str, work: &str, outcome: impl FnOnce(AgentEffect) -> AgentOutcome) {
        assert_eq!(self.doing(agent), work, "{agent}: {:#?}", self.view());
        let world = self.agents.get_mut(&path(agent)).unwrap();
        let effect = world.running.remove(0);
        world.step([Input::Finished(outcome(effect))]);
        self.flow();
    }

    /// All that was reserved for the model call that the agent is making.
    pub fn reserved(&self, agent: &str) -> Tokens {
        let story = self.agents[&path(agent)].story.iter();
        let total = story.rev().find_map(|line| line.data["reserved_tokens"].as_u64()).unwrap();
        let output = self.model.max_output_tokens.into();
        Tokens { input: total - output, output, ..Tokens::default() }
    }

    #[track_caller]
    pub fn reply_using(&mut self, agent: &str, tokens: Tokens, text: &str, calls: &[(&str, Value)]) {
        let Outfit::Role(role) = self.outfit(self.unit(agent)) else { panic!("{agent} has no model") };
        let turn = self.unit(agent).transcript().turn().0;
        let call = |(index, (name, arguments)): (usize, &(&str, Value))| ToolCall {
            id: format!("{turn}.{index}"),
            name: (*name).into(),
            arguments: arguments.to_string(),
        };
        let calls: Vec<_> = calls.iter().enumerate().map(call).collect();
        let rulings = calls.iter().map(|call| role.rule(call, SANDBOXED)).collect();
        let reply = Reply { raw: text.into(), text: text.into(), calls, tokens, is_paused: false };
        let work = if self.doing(agent) == "summary" && reply.calls.is_empty() { "summary" } else { "model" };
        self.finish(agent, work, |_| AgentOutcome::Model(Ok((reply, rulings))));
    }

    #[track_caller]
    pub fn reply(&mut self, agent: &str, text: &str, calls: &[(&str, Value)]) {
        self.reply_using(agent, self.reserved(agent), text, calls);
    }

    #[track_caller]
    pub fn answer(&mut self, agent: &str, text: &str) {
        self.reply(agent, text, &[]);
    }

    /// Gives the last thing in the agent's conversation: the result, if the runtime has answered the call.
    #[track_caller]
    pub fn call(&mut self, agent: &str, tool: &str, arguments: Value) -> String {
        let before = self.shown(agent).len();
        self.reply(agent, "", &[(tool, arguments)]);
        self.shown(agent).into_iter().nth(before).unwrap_or_default()
    }

    #[track_caller]
    pub fn end_call(
        &mut self,
        agent: &str,
        result: ToolResult,
        wrote: Option<&str>,
        product: Option<Product>,
    ) {
        self.finish(agent, "call", |effect| {
            let AgentEffect::Call(CallOrder { index, .. }) = effect else { unreachable!() };
            let (end, checkpoint) = (ToolEnd::Done(result), wrote.map(written));
            AgentOutcome::Call(CallOutcome { index, end, checkpoint, product })
        });
    }

    #[track_caller]
    pub fn write(&mut self, agent: &str, file: &str) {
        self.call(agent, "write_file", json!({"path": file, "content": ""}));
        self.end_call(agent, ToolResult::ok("written"), Some(file), None);
    }

    /// Ends a command, a check or a notification well.
    #[track_caller]
    pub fn pass(&mut self, agent: &str, output: Value) {
        let is_errand = self.unit(agent).assignment().job.role().is_none();
        self.end_call(
            agent,
            ToolResult::ok(""),
            None,
            is_errand.then_some(Product::Errand { output, exit: None }),
        );
    }

    /// A command task exits with 0, having written this.
    #[track_caller]
    pub fn exit(&mut self, agent: &str, output: &str) {
        let Outfit::Errand(errand) = self.outfit(self.unit(agent)) else { panic!("{agent} has a model") };
        let end =
            crate::operation::CommandEnd::Exited { code: 0, log: String::new(), output: Some(output.into()) };
        let judged = errand.judge_exit(
            end,
            crate::pack::EffectClass::External,
            &Default::default(),
            &Default::default(),
        );
        let (ToolEnd::Done(result), product) = judged else { unreachable!() };
        self.end_call(agent, result, None, product);
    }

    #[track_caller]
    pub fn fail(&mut self, agent: &str, reason: &str) {
        self.end_call(agent, ToolResult::error(reason), None, None);
    }

    /// An empty address is the run's own. Gives the verdict, unless letters are waiting.
    pub fn order(&mut self, agent: &str, order: Order) -> Result<(), String> {
        self.run.deliver(Content::Control(Control { by: "ada".into(), agent: agent.parse().ok(), order }));
        let letter = self.run.last_letter();
        self.flow();
        self.history.verdict(letter).unwrap_or_else(|| Err("no verdict yet".into()))
    }

    /// Settles the first thing at which the agent waits.
    #[track_caller]
    pub fn settle(&mut self, agent: &str, settlement: Settlement) {
        let id = self.unit(agent).pending()[0].id;
        self.agents.get_mut(&path(agent)).unwrap().order(Order::Settle(id, settlement)).unwrap();
        self.flow();
    }

    /// Every unit moves to another node, and sends again what it cannot know to have arrived.
    pub fn crash(&mut self) {
        self.run.crash();
        self.agents.values_mut().for_each(World::crash);
        self.flow();
    }

    /// Each alarm on the way rings at its time.
    pub fn wait(&mut self, span: Span) {
        let end = self.run.now + span;
        while self.run.now < end {
            let alarms = self.agents.values().filter_map(|agent| agent.machine.unit().alarm(self.run.now));
            let step = alarms.fold(end, Time::min) - self.run.now;
            self.run.pass(step);
            self.agents.values_mut().for_each(|agent| agent.pass(step));
            self.flow();
        }
    }
}

/// What a test can see.
impl Stage {
    #[track_caller]
    pub fn unit(&self, agent: &str) -> &Agent {
        self.agents
            .get(&path(agent))
            .unwrap_or_else(|| panic!("no {agent}: {:#?}", self.view()))
            .machine
            .unit()
    }

    pub fn doing(&self, agent: &str) -> &'static str {
        match self.agents.get(&path(agent)).and_then(|agent| agent.running.first()) {
            None => "nothing",
            Some(AgentEffect::AskModel(_)) => "model",
            Some(AgentEffect::Summarize(..)) => "summary",
            Some(_) => "call",
        }
    }

    /// The agents that have work in flight.
    pub fn busy(&self) -> Vec<String> {
        self.agents
            .iter()
            .filter(|(_, agent)| !agent.running.is_empty())
            .map(|(path, _)| path.to_string())
            .collect()
    }

    /// All in its conversation that its model did not write.
    pub fn shown(&self, agent: &str) -> Vec<String> {
        let text = |item: &Item| match item {
            Item::User(text) => Some(text.clone()),
            Item::Result { result, .. } => Some(result.text.clone()),
            Item::Reply(_) => None,
        };
        self.unit(agent).transcript().items().iter().filter_map(text).collect()
    }

    pub fn last_shown(&self, agent: &str) -> String {
        self.shown(agent).pop().unwrap_or_default()
    }

    pub fn times_shown(&self, agent: &str, text: &str) -> usize {
        self.shown(agent).iter().map(|shown| shown.matches(text).count()).sum()
    }

    pub fn lines(&self, agent: &str, kind: &str) -> Vec<&Telling> {
        self.agents[&path(agent)].story.iter().filter(|line| line.kind == kind).collect()
    }

    pub fn files(&self, agent: &str) -> Vec<&str> {
        self.unit(agent).files().checkpoints.iter().map(|checkpoint| &*checkpoint.commit).collect()
    }

    pub fn inputs(&self, agent: &str) -> Value {
        let SharedInputs::Here(inputs) = &self.unit(agent).assignment().inputs else { unreachable!() };
        json!(inputs)
    }

    pub fn view(&self) -> RunView {
        self.history.view(self.run.id.run)
    }

    pub fn reason(&self) -> String {
        self.view().reason.unwrap_or_default()
    }

    #[track_caller]
    pub fn agent(&self, agent: &str) -> AgentView {
        self.history.agent(&path(agent)).unwrap().view.clone()
    }

    pub fn status(&self, agent: &str) -> AgentStatus {
        self.agent(agent).status
    }

    pub fn attempts(&self, agent: &str) -> Vec<AttemptStatus> {
        self.agent(agent).attempts.iter().map(|attempt| attempt.status).collect()
    }

    pub fn task(&self, task: &str) -> TaskStatus {
        self.view().tasks[task].status
    }
}
