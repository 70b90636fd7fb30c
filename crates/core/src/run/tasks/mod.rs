//! How each task stands. The `graph` says which starts next, with which `inputs`, and the `inheritance` from an
//! earlier run can settle some beforehand.

mod graph;
mod inheritance;
mod inputs;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::graph::{advance, after_preparation, allowance, any_is_coming, ending, next_to_prepare};
use super::event::Settling;
use super::{CursorPlan, Run, TaskPlan, TaskStart};
use crate::ids::{AgentPath, Name};
use crate::letter::{Completion, Ending};
use crate::time::{Span, Time};
use crate::view::{TaskStatus, TaskView, run_output};

#[derive(Serialize, Deserialize)]
pub enum Task {
    Pending,
    Preparing,
    Running(Box<Running>),
    Settled(Box<TaskResult>),
}

#[derive(Serialize, Deserialize)]
pub struct Running {
    start: TaskStart,
    started_at: Time,
    /// One for each item, or just one.
    ends: Vec<Option<Arc<Completion>>>,
    /// The first that has neither started nor ended.
    next: usize,
    under_way: usize,
    elapsed: Span,
    output_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    view: TaskView,
    /// None if it never started.
    start: Option<TaskStart>,
    ends: Vec<Option<Arc<Completion>>>,
    elapsed: Span,
}

impl Task {
    fn result(&self) -> Option<&TaskResult> {
        match self {
            Self::Settled(result) => Some(result),
            _ => None,
        }
    }

    pub fn view(&self) -> TaskView {
        match self {
            Self::Pending | Self::Preparing => TaskView::PENDING,
            Self::Running(running) => TaskView {
                status: TaskStatus::Running,
                started_at: Some(running.started_at),
                ..TaskView::PENDING
            },
            Self::Settled(result) => result.view.clone(),
        }
    }

    /// Why a running task would fail, if it settled now.
    pub fn failure(&self) -> Option<String> {
        match self {
            Self::Running(running) => running.failure(),
            _ => None,
        }
    }

    pub fn output(&self) -> Option<&Value> {
        self.result().map(|result| &result.view.output)
    }
}

impl Running {
    fn skip_ended(&mut self) {
        while self.ends.get(self.next).is_some_and(Option::is_some) {
            self.next += 1;
        }
    }

    fn output(&self) -> Value {
        let Some(items) = &self.start.items else {
            return self.ends[0].as_ref().map(|end| end.output.clone()).unwrap_or_default();
        };
        let entry = |(item, end): (&Value, &Option<Arc<Completion>>)| {
            let status = match end {
                Some(end) if end.ending == Ending::Succeeded => TaskStatus::Passed,
                Some(_) => TaskStatus::Failed,
                None => TaskStatus::Skipped,
            };
            json!({"item": item, "status": status, "output": end.as_ref().map(|end| &end.output)})
        };
        items.iter().zip(&self.ends).map(entry).collect()
    }

    fn failure(&self) -> Option<String> {
        let mut failures = self.ends.iter().enumerate().filter_map(|(index, end)| match end {
            Some(end) => Some((index, end.ending.reason()?)),
            None => Some((index, "it never started")),
        });
        let (index, reason) = failures.next()?;
        Some(match &self.start.items {
            Some(items) => format!(
                "{} of its {} items did not pass; item {index} ({:.60}): {reason}",
                1 + failures.count(),
                self.ends.len(),
                items[index].to_string()
            ),
            None => reason.into(),
        })
    }
}

impl Run {
    fn result_of(&self, task: &Name) -> Option<&TaskResult> {
        self.tasks.get(task)?.result()
    }

    /// The results of those that it comes after, once all have settled.
    fn before<'a>(&'a self, plan: &'a TaskPlan) -> Option<impl Iterator<Item = (&'a Name, &'a TaskResult)>> {
        let results = plan.after.iter().filter_map(|task| Some((task, self.result_of(task)?)));
        (results.clone().count() == plan.after.len()).then_some(results)
    }

    fn elapsed_before(&self, task: &Name) -> Span {
        self.before(&self.plan.tasks[task])
            .into_iter()
            .flatten()
            .map(|(_, result)| result.elapsed)
            .max()
            .unwrap_or_default()
    }

    pub(super) fn lay_tasks_out(&mut self) {
        let task = |name: &Name| match self
            .inherited(name)
            .filter(|result| result.view.status != TaskStatus::Failed)
        {
            Some(result) => (name.clone(), Task::Settled(Box::new(result.clone()))),
            None => (name.clone(), Task::Pending),
        };
        self.tasks = self.plan.tasks.keys().map(task).collect();
    }

    pub(super) fn start_task(&mut self, task: &Name, start: &TaskStart, at: Time) {
        let mut ends = vec![None; start.items.as_ref().map_or(1, |items| items.len())];
        if let Some(earlier) = self
            .inherited(task)
            .filter(|earlier| earlier.start.as_ref().is_some_and(|was| was.items == start.items))
        {
            ends = earlier
                .ends
                .iter()
                .map(|end| end.clone().filter(|end| end.ending == Ending::Succeeded))
                .collect();
        }
        let elapsed = self.elapsed_before(task);
        let mut running = Running {
            start: start.clone(),
            started_at: at,
            ends,
            next: 0,
            under_way: 0,
            elapsed,
            output_bytes: 0,
        };
        running.skip_ended();
        self.tasks.insert(task.clone(), Task::Running(running.into()));
    }

    pub(super) fn note_root_started(&mut self, agent: &AgentPath) {
        if let Some(Task::Running(running)) = self.tasks.get_mut(agent.task()) {
            running.under_way += 1;
            running.next += 1;
            running.skip_ended();
        }
    }

    pub(super) fn note_root_ended(&mut self, agent: &AgentPath, completion: &Arc<Completion>) {
        if let Some(Task::Running(running)) = self.tasks.get_mut(agent.task()) {
            let index = running.start.items.as_ref().and_then(|_| agent.item().parse().ok()).unwrap_or(0);
            running.under_way -= 1;
            running.elapsed = running.elapsed.max(completion.elapsed);
            running.output_bytes +=
                running.start.items.as_ref().map_or(0, |_| completion.output.to_string().len());
            running.ends[index] = Some(completion.clone());
        }
    }

    pub(super) fn settle_task(&mut self, task: &Name, settling: &Settling, at: Time) {
        let view = TaskView { ended_at: Some(at), usage: self.roster.usage_of(task), ..TaskView::PENDING };
        let mut result =
            TaskResult { view, start: None, ends: Vec::new(), elapsed: self.elapsed_before(task) };
        if let Some(Task::Running(running)) = self.tasks.remove(task) {
            let (view, is_each) = (&mut result.view, running.start.items.is_some());
            view.reason = running.failure();
            view.started_at = Some(running.started_at);
            if matches!(settling, Settling::AsItsAgentsEnded) {
                view.output = running.output();
            }
            if let Some(exit) =
                running.ends.iter().flatten().find_map(|end| end.exit.as_ref()).filter(|_| !is_each)
            {
                (view.exit_code, view.log_tail) = (exit.code, Some(exit.log_tail.clone()));
            }
            (result.start, result.ends, result.elapsed) =
                (Some(running.start), running.ends, running.elapsed);
        }
        (result.view.status, result.view.reason) = match (settling, result.view.reason.take()) {
            (Settling::Skipped(reason), _) => (TaskStatus::Skipped, Some(reason.clone())),
            (Settling::Failed(reason), _) => (TaskStatus::Failed, Some(reason.clone())),
            (Settling::AsItsAgentsEnded, None) => (TaskStatus::Passed, None),
            (Settling::AsItsAgentsEnded, reason) => (TaskStatus::Failed, reason),
        };
        self.tasks.insert(task.clone(), Task::Settled(result.into()));
    }

    /// What the standing launch's cursor becomes at this ending, or the field for it that the output lacks.
    pub(super) fn cursor(&self, ending: &Ending) -> Option<Result<&Value, String>> {
        let CursorPlan { task, pointer, .. } =
            self.plan.cursor.as_ref().filter(|_| *ending == Ending::Succeeded)?;
        let view = &self.result_of(task).filter(|result| result.view.status == TaskStatus::Passed)?.view;
        Some(view.output.pointer(pointer).ok_or_else(|| format!("{task}{}", pointer.replace('/', "."))))
    }

    pub(super) fn output(&self) -> Value {
        run_output(&self.plan.finals(), |task| self.tasks.get(task)?.output())
    }
}

const CUT_SHORT: &str = "the run ended first";

fn root(task: &Name, item: Option<usize>) -> AgentPath {
    let task = AgentPath::from(task.clone());
    item.map_or_else(|| task.clone(), |index| task.child(index))
}
