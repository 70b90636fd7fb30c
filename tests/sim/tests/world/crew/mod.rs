//! Stands in for one process's models, tools and files, and for the servers that they call.

mod model;

use std::sync::Arc;
use std::time::Duration;

use tenure_bus::Lease;
use tenure_core::agent::{
    Agent, AgentEffect, AgentOutcome, Brief, CallOrder, CallOutcome, Duty, ModelFacts, Product, Readiness,
};
use tenure_core::checkpoint::Checkpoint;
use tenure_core::conversation::{Briefing, ToolResult};
use tenure_core::digest::Digest;
use tenure_core::ids::{AgentPath, Name, RunId};
use tenure_core::letter::{Assignment, Needs, SharedInputs};
use tenure_core::pack::{Finding, ToolEnd};
use tenure_core::run::{Prepare, Prepared, PreparedTask, Run, TaskOrder, TaskStart};
use tenure_core::view::Artifact;
use tenure_engine::{Crew, Job, Worker};
use tenure_sim::Connection;
use tokio::time::sleep;

use crate::facts::{Act, Process, Step};
use crate::plan::{ARTIFACT_OF, Move, OUTPUT_TOKENS, Plan, Tool};
use crate::scene::Scene;

const MOMENT: Duration = Duration::from_millis(5);

pub struct StandIn {
    pub scene: Arc<Scene>,
    pub line: Connection,
    pub process: Process,
    pub labels: Vec<Name>,
}

impl Crew for StandIn {
    fn lacks(&self, _: &Name, needs: &Needs) -> Option<String> {
        let missing = needs.labels.iter().find(|label| !self.labels.contains(label));
        missing.map(|label| format!("the label `{label}` is missing"))
    }

    fn for_run(self: Arc<Self>) -> Box<dyn Worker<Run>> {
        Box::new(Preparer(self))
    }

    fn for_agent(self: Arc<Self>, agent: &Agent, lease: Lease) -> Box<dyn Worker<Agent>> {
        let run = agent.id().run;
        let plan = self.scene.facts().run(run).plan.clone();
        Box::new(Attendant {
            crew: self,
            run,
            agent: agent.id().path.clone(),
            assignment: agent.assignment().clone(),
            plan,
            lease,
        })
    }
}

struct Preparer(Arc<StandIn>);

impl Worker<Run> for Preparer {
    fn start(&mut self, run: &Run, effect: Prepare) -> Job<Prepared> {
        let plan = self.0.scene.facts().run(run.id().run).plan.clone();
        if let Some(occasion) = &run.launch().occasion {
            crate::series::check_cursor(&mut self.0.scene.facts(), run.id().run, &occasion.cursor).unwrap();
        }
        let prepared = match effect {
            Prepare::Run => Prepared::Run(Ok((plan.for_the_run(), None))),
            Prepare::Task(order) => {
                let TaskOrder { task, inputs, mut sources, .. } = *order;
                let start = plan.tasks[&task].is_due.then(|| TaskStart {
                    files: sources.pop().expect("there is at least one").1,
                    inputs: SharedInputs::Here(inputs.into()),
                    items: plan.tasks[&task]
                        .items
                        .map(|count| Arc::new((0..count).map(Into::into).collect())),
                });
                let skipped = || PreparedTask::Skipped("it is not due".into());
                Prepared::Task(task, Ok(start.map_or_else(skipped, PreparedTask::Due)))
            }
        };
        Box::pin(async {
            sleep(MOMENT).await;
            Ok(prepared)
        })
    }
}

#[derive(Clone)]
struct Attendant {
    crew: Arc<StandIn>,
    run: RunId,
    agent: AgentPath,
    assignment: Arc<Assignment>,
    plan: Arc<Plan>,
    lease: Lease,
}

impl Worker<Agent> for Attendant {
    fn start(&mut self, agent: &Agent, effect: AgentEffect) -> Job<AgentOutcome> {
        let (this, transcript) = (self.clone(), agent.transcript().clone());
        let checkpoints = agent.files().checkpoints[agent.began_at()..].to_vec();
        Box::pin(async move {
            // A frozen process's tasks still run here, so one can get past the engine's look at the lease
            // while it should be standing still.
            while !this.crew.line.is_running() {
                this.crew.line.running().await;
                this.lease.check().await?;
            }
            let outcome = match effect {
                AgentEffect::Preflight { .. } => this.preflight().await,
                AgentEffect::AskModel(_) => {
                    let (run, transcript, checkpoints) = (this.run, &transcript, &checkpoints);
                    this.crew.scene.see(Step::ShownToModel { run, transcript, checkpoints });
                    this.ask_model(transcript.turn().0 as usize, &this.next_moves(transcript)).await
                }
                AgentEffect::Summarize(..) => this.ask_model(0, &[]).await,
                AgentEffect::Call(order) => match Tool::of(&order.call().id) {
                    Some(tool) => this.call(&order, tool).await,
                    None => this.do_chore(&order).await,
                },
                AgentEffect::Probe(order) => this.probe(&order).await,
                AgentEffect::Outside(_) => unreachable!("no model here is an outside agent"),
            };
            this.crew.line.running().await;
            Ok(outcome)
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    NotSent,
    RequestLost,
    /// The connection breaks at once, and the request takes effect as late as it can.
    RequestLate,
    ReplyLost,
}

impl Attendant {
    fn begin(&self, act: Act) {
        self.crew.scene.see(Step::Began { run: self.run, by: self.crew.process, act });
    }

    fn perhaps<T: Clone>(&self, troubles: &[T]) -> Option<T> {
        let mut dice = self.crew.scene.dice.lock();
        dice.chance(*self.crew.scene.flakiness.lock()).then(|| dice.pick(troubles))
    }

    async fn preflight(&self) -> AgentOutcome {
        sleep(MOMENT).await;
        let (plan, job) = (&self.plan, &self.assignment.job);
        let model = job.role().map(|_| ModelFacts {
            identity: "sim/model".into(),
            context_tokens: plan.context_tokens,
            max_output_tokens: OUTPUT_TOKENS,
            price: None,
            ..ModelFacts::of_a_script()
        });
        let brief = if model.is_some() {
            Brief::Conversation {
                briefing: Briefing { system: String::new(), tools: Vec::new() },
                served: Vec::new(),
                prompt: Some("Go.".into()),
                must_call_finish: job.is_a_review(),
                checks: Some(plan.ruling(Tool::Read)),
            }
        } else {
            let tool = plan.tasks.get(self.agent.task()).map_or(Tool::Upsert, |task| task.tool);
            let (mut calls, mut rulings) = plan.calls_for(&self.agent, 0, &[Move::Call(tool)]);
            Brief::Errand { call: calls.remove(0), ruling: rulings.remove(0) }
        };
        AgentOutcome::Preflight(Readiness { model, brief: Some(brief), set_up: None })
    }

    /// Each try makes a commit of its own, and names it in its result.
    fn change_files(&self) -> (ToolResult, Option<Checkpoint>) {
        let commit = format!("commit {:x}", self.crew.scene.dice.lock().roll());
        (ToolResult::ok(&commit), Some(Checkpoint { commit, objects: Digest::of(b"") }))
    }

    async fn do_chore(&self, order: &CallOrder) -> AgentOutcome {
        sleep(MOMENT + self.plan.call_takes / 4).await;
        let goes_well = self.crew.scene.dice.lock().chance(self.plan.luck);
        let (result, checkpoint) = match &order.duty {
            Duty::Page { of: Some(item), .. } => (ToolResult::ok(format!("{ARTIFACT_OF}{item}")), None),
            Duty::Merge(_) => self.change_files(),
            Duty::Check | Duty::Collect { .. } if !goes_well => (ToolResult::error("it is not there"), None),
            _ => (ToolResult::ok("all is well"), None),
        };
        let product = match &order.duty {
            Duty::Collect { path, .. } if goes_well => {
                Some(Product::Artifact(Artifact { path: path.clone(), digest: Digest::of(b""), bytes: 0 }))
            }
            _ => None,
        };
        AgentOutcome::Call(CallOutcome {
            index: order.index,
            end: ToolEnd::Done(result),
            checkpoint,
            product,
        })
    }

    async fn call(&self, order: &CallOrder, tool: Tool) -> AgentOutcome {
        let call = &order.call().id;
        self.begin(Act::Call(call.clone()));
        if tool == Tool::Bug {
            // Unlike `panic!`, this passes the hook that takes every panic for a breach.
            std::panic::resume_unwind(Box::new("a planted bug"));
        }
        let trouble =
            self.perhaps(&[Trouble::NotSent, Trouble::RequestLost, Trouble::RequestLate, Trouble::ReplyLost]);
        match trouble {
            Some(Trouble::NotSent | Trouble::RequestLost) => {}
            Some(Trouble::RequestLate) => self.send(order, tool, self.plan.timeout()),
            Some(Trouble::ReplyLost) | None => self.send(order, tool, self.plan.call_takes / 2),
        }
        sleep(if trouble == Some(Trouble::RequestLate) { MOMENT } else { MOMENT + self.plan.call_takes })
            .await;
        let (result, checkpoint) = match (tool, trouble) {
            (Tool::Write, None) => self.change_files(),
            _ => (ToolResult::ok("done"), None),
        };
        let end = match trouble {
            None => ToolEnd::Done(result),
            Some(Trouble::NotSent) => ToolEnd::NotSent("no connection".into()),
            Some(_) => ToolEnd::Broken("the connection broke".into()),
        };
        AgentOutcome::Call(CallOutcome { index: order.index, end, checkpoint, product: None })
    }

    /// The request goes on, whatever becomes of its sender.
    fn send(&self, order: &CallOrder, tool: Tool, arrives_in: Duration) {
        let (scene, run, key, call) = (self.crew.scene.clone(), self.run, order.key, order.call().id.clone());
        if tool.acts_outside() {
            tokio::spawn(async move {
                sleep(arrives_in).await;
                if tool != Tool::Upsert || scene.facts().keys.insert(key) {
                    scene.see(Step::TookEffect { run, call });
                }
            });
        }
    }

    async fn probe(&self, order: &CallOrder) -> AgentOutcome {
        let call = &order.call().id;
        self.begin(Act::Probe(call.clone()));
        let happened = self.crew.scene.facts().run(self.run).took_effect(call);
        let truth = if happened { Finding::Happened("shipped".into()) } else { Finding::DidNotHappen };
        let finding = self.perhaps(&[Finding::Unknown("no reply".into())]).unwrap_or(truth);
        sleep(self.plan.model_takes).await;
        AgentOutcome::Probe { index: order.index, finding }
    }
}
