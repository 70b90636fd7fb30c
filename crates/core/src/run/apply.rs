//! Folds a run's events into its state, and fills its outbox.

use std::sync::Arc;

use serde_json::{Value, json};

use super::event::{Asker, Instruction};
use super::ledger::{Cap, Entry, Scope};
use super::{Event, Run, Stage, Task, roster};
use crate::budget::Clock;
use crate::conversation::ToolResult;
use crate::ids::{AgentPath, Name};
use crate::letter::{
    Assignment, ChildNews, Completion, Content, Ending, FromRun, Happening, Job, Order, Relay, Revival,
    Sender,
};
use crate::public;
use crate::report::{AgentSummary, Change};
use crate::series::{self, Record, SeriesNews};
use crate::time::Time;
use crate::unit::Outbox;
use crate::view::{TaskStatus, TaskView};

impl Run {
    pub(super) fn fold(&mut self, event: &Event, at: Time, outbox: &mut Outbox) {
        match event {
            Event::PreparationStarted(None) => self.stage = Stage::Preparing,
            Event::PreparationStarted(Some(task)) => _ = self.tasks.insert(task.clone(), Task::Preparing),
            Event::PreparationsCutOff => {
                self.lost_preparations += 1;
                if self.stage == Stage::Preparing {
                    self.stage = Stage::Unprepared;
                }
                self.tasks
                    .values_mut()
                    .filter(|task| matches!(task, Task::Preparing))
                    .for_each(|task| *task = Task::Pending);
            }
            Event::Planned(plan, base) => {
                (self.plan, self.base, self.stage, self.lost_preparations) =
                    (plan.clone(), base.clone(), Stage::Planned, 0);
                self.lay_tasks_out();
                self.open_the_books();
                self.tasks
                    .keys()
                    .filter(|task| self.tasks[*task].output().is_some())
                    .for_each(|kept| self.report_task(kept, outbox));
                self.proclaim(Happening::RunStarted, json!({}), at, outbox);
            }
            Event::TaskStarted(task, start) => {
                self.lost_preparations = 0;
                self.start_task(task, start, at);
                self.report_task(task, outbox);
                outbox.report();
            }
            Event::TaskSettled(task, settling) => {
                self.lost_preparations = 0;
                self.settle_task(task, settling, at);
                self.report_task(task, outbox);
                let TaskView { status, output, reason, .. } = self.tasks[task].view();
                let data = json!({"task": task, "status": status, "output": output, "reason": reason});
                self.proclaim(Happening::TaskEnded, data, at, outbox);
            }
            Event::AgentStarted { agent, assignment, outer } => self.enrol(agent, assignment, *outer, outbox),
            Event::AgentEnded { agent, completion, is_final } => {
                self.note_end(agent, completion, *is_final, outbox)
            }
            Event::AgentPaused { agent, by } => self.pauses.note_agent(agent, by.clone()),
            Event::Answered { agent, key, result } => {
                self.write_to(agent, FromRun::Answer(*key, result.clone()), outbox)
            }
            Event::Announced { happening, data } => {
                self.notices.heard += 1;
                self.announce(*happening, |_| data.clone());
                outbox.report();
            }
            Event::OrderTaken(instruction) => {
                if let Instruction { sender: Sender::Peer(from), target: Some(to), .. } = instruction {
                    self.roster.count_peer_message(from, to);
                }
                self.orders.take(instruction);
            }
            Event::OrderRelayed { number, to, revival } => {
                self.orders.get(*number).into_iter().for_each(|order| self.pauses.note_order(order));
                self.relay(*number, to, *revival, outbox)
            }
            Event::OrderHeeded { number, agent, heed } => self.orders.note(*number, agent, heed),
            Event::OrderDone { number, refusal } => {
                match self.orders.finish(*number).map(|instruction| instruction.asker) {
                    Some(Asker::Controller(letter)) => outbox.verdict(letter, refusal.clone()),
                    Some(Asker::Call(agent, key)) => {
                        let result =
                            refusal.as_ref().map_or_else(|| ToolResult::ok("Done."), ToolResult::refused);
                        self.write_to(&agent, FromRun::Answer(key, result), outbox);
                    }
                    Some(Asker::Nobody) | None => {}
                }
            }
            Event::Booked(entry) => self.book(entry, outbox),
            Event::WindingUp(ending) => _ = self.winding_up.get_or_insert_with(|| ending.clone()),
            Event::Ended(ending) => {
                (self.ended, self.stage) = (Some((ending.clone(), at)), Stage::Planned);
                self.proclaim(Happening::RunEnded, public::run_ended(ending, self.output()), at, outbox);
                outbox.report();
                self.tell_the_series(|run| run.last_word(ending, at), outbox);
            }
        }
    }

    fn write_to(&self, agent: &AgentPath, word: FromRun, outbox: &mut Outbox) {
        outbox.send(self.id.agent(agent.clone()), Content::FromRun(word));
    }

    fn tell_the_parent(&self, agent: &AgentPath, news: ChildNews, outbox: &mut Outbox) {
        if let (Some(parent), Ok(item)) =
            (self.roster.get(agent).and_then(|member| member.parent.as_ref()), agent.item().parse())
        {
            self.write_to(parent, FromRun::Child(item, news), outbox);
        }
    }

    fn tell_the_series(&self, news: impl FnOnce(&Self) -> SeriesNews, outbox: &mut Outbox) {
        if let Some(series) = self.launch.series() {
            outbox.send(series.unit.clone(), Content::SeriesNews(self.id.run, news(self)));
        }
    }

    fn report_task(&self, task: &Name, outbox: &mut Outbox) {
        outbox.report_change(Change::Task(task.clone(), Box::new(self.tasks[task].view())));
    }

    fn open_the_books(&mut self) {
        let crowd = self.plan.crowd();
        let tasks =
            self.plan.tasks.iter().map(|(name, task)| (Scope::Task(name.clone()), task.limits.amount()));
        let period = self
            .launch
            .series()
            .and_then(|series| series.allowance)
            .map(|allowance| (Scope::Period, allowance));
        for (scope, limit) in tasks.chain(period).chain([(Scope::Run, self.plan.budget)]) {
            self.ledger.cap(scope, Cap::new(limit, crowd));
        }
    }

    fn enrol(&mut self, agent: &AgentPath, assignment: &Arc<Assignment>, clock: Clock, outbox: &mut Outbox) {
        self.roster.enrol(agent, assignment, clock);
        outbox.send(self.id.agent(agent.clone()), Content::Assignment(assignment.clone()));
        if let Job::Notice(_) = assignment.job {
            return self.notices.note_started();
        }
        if assignment.job.role().is_some() {
            self.ledger.open(agent, roster::own_cap(self, &assignment.job), assignment.grant);
        }
        match assignment.job.role().filter(|_| self.roster.root_of(agent) != agent) {
            Some(role) => {
                let news =
                    ChildNews::Started { role: role.clone(), shared: assignment.files.checkpoints.len() };
                self.tell_the_parent(agent, news, outbox);
                outbox.report_change(Change::Enrolled(Box::new(AgentSummary::queued(agent, assignment))));
            }
            None => self.note_root_started(agent),
        }
        self.spread_orders_to(agent, outbox);
    }

    fn spread_orders_to(&mut self, agent: &AgentPath, outbox: &mut Outbox) {
        for number in self.orders.spreading_to(agent) {
            self.relay(number, std::slice::from_ref(agent), None, outbox);
        }
    }

    fn note_end(
        &mut self,
        agent: &AgentPath,
        completion: &Arc<Completion>,
        is_final: bool,
        outbox: &mut Outbox,
    ) {
        self.roster.note_end(agent, completion);
        self.pauses.note_agent(agent, None);
        self.ledger.close(agent, completion.spent);
        self.tell_the_parent(agent, ChildNews::Ended(completion.clone()), outbox);
        let member = self.roster.member(agent);
        let (is_root, assignment) = (member.parent.is_none(), member.assignment.clone());
        if is_root && is_final {
            self.note_root_ended(agent, completion);
        }
        match assignment.job {
            Job::Notice(_) => outbox.report(),
            Job::Errand => {}
            _ => self.announce(Happening::AgentEnded, |_| public::agent_ended(agent, &completion.ending)),
        }
    }

    fn relay(&mut self, number: u32, to: &[AgentPath], revival: Option<Revival>, outbox: &mut Outbox) {
        let Some(Instruction { sender, order, .. }) = self.orders.get(number).cloned() else { return };
        self.orders.relay(number, to);
        for agent in to {
            self.write_to(
                agent,
                FromRun::Relay(Relay { number, sender: sender.clone(), order: order.clone(), revival }),
                outbox,
            );
            let member = self.roster.member(agent);
            let is_live = member.ending.is_none();
            member.is_leaving |= is_live && matches!(order, Order::Stop | Order::Close);
            member.is_closed |= order == Order::Close;
            if revival.is_some() {
                member.retries += u32::from(matches!(sender, Sender::Runtime(_)));
                self.roster.revive(agent);
                self.tell_the_parent(agent, ChildNews::Revived, outbox);
                let parent = self.roster.get(agent).and_then(|member| member.parent.as_ref());
                if let Some(by) = parent.and_then(|parent| self.pauses.of(parent)) {
                    self.write_to(agent, FromRun::Paused(by.clone()), outbox);
                }
                self.spread_orders_to(agent, outbox);
            } else if order == Order::Close {
                self.tell_the_parent(agent, ChildNews::Closed, outbox);
            }
        }
    }

    fn book(&mut self, entry: &Entry, outbox: &mut Outbox) {
        self.ledger.apply(entry);
        match entry {
            Entry::Granted { agent, ceiling } => self.write_to(agent, FromRun::Grant(*ceiling), outbox),
            Entry::Recalled(agents) => {
                agents.iter().for_each(|agent| self.write_to(agent, FromRun::Recall, outbox))
            }
            Entry::Denied { agent, scope, reason } => {
                let root = self.roster.root_of(agent);
                let is_a_childs_own = matches!(scope, Scope::Tree(owner) if owner != root);
                let waits = !is_a_childs_own
                    && self.roster.get(root).is_some_and(|root| root.assignment.job.outlasts_its_budget());
                self.write_to(agent, FromRun::Denial { reason: reason.clone(), waits }, outbox);
                if waits && root != agent {
                    self.write_to(root, FromRun::Shortage(reason.clone()), outbox);
                }
            }
            Entry::AllowanceWanted(total) => self.tell_the_series(|_| SeriesNews::Wants(*total), outbox),
            Entry::Wanted { .. } | Entry::Returned { .. } | Entry::Allowed(_) | Entry::Raised { .. } => {}
        }
    }

    fn last_word(&self, ending: &Ending, at: Time) -> SeriesNews {
        let task = self.plan.record.as_ref().map(|(task, _)| task);
        let view = task.and_then(|task| self.tasks.get(task)).map(Task::view);
        // One that the end of the run kept from starting did not settle of its own accord.
        let view = view.filter(|view| {
            view.status.is_settled() && (view.status != TaskStatus::Skipped || self.winding_up.is_none())
        });
        let entry = series::Entry {
            task: task.cloned(),
            status: view.as_ref().map(|view| view.status),
            output: view
                .filter(|view| view.status == TaskStatus::Passed)
                .map_or(Value::Null, |view| view.output),
        };
        let record = Record::of(self.id.run, &self.launch, ending.into(), at, entry);
        let cursor = self.cursor(ending).and_then(Result::ok).cloned();
        SeriesNews::Ended { record: record.into(), cursor, spent: self.ledger.committed() }
    }
}
