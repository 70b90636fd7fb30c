//! Which task starts or settles next, and how the run ends.

use serde_json::Value;

use super::{CUT_SHORT, Running, Task, root};
use crate::budget::Clock;
use crate::ids::{AgentPath, Name};
use crate::letter::{Assignment, Ending, Job};
use crate::run::event::Settling;
use crate::run::{Event, Join, PreparedTask, Run, TaskOrder, TaskStart, roster, upstream};
use crate::time::Span;
use crate::view::TaskStatus;

/// What an `always` task has at the least, unless it has a `timeout`.
const TIME_OF_ITS_OWN: Span = Span::seconds(600);

/// Of all the items of one `each`.
const MOST_OUTPUT_BYTES: usize = 32 << 20;

impl Run {
    /// Those that can be prepared now.
    fn ready_tasks(&self) -> impl Iterator<Item = &Name> {
        let pending = self.tasks.iter().filter(|(_, task)| matches!(task, Task::Pending));
        pending.map(|(name, _)| name).filter(|name| self.before(&self.plan.tasks[*name]).is_some())
    }

    /// Whether the end of the run does not cut this task short. A second stop cuts any short.
    pub(in crate::run) fn is_spared(&self, task: &str) -> bool {
        self.plan.tasks.get(task).is_some_and(|plan| plan.join == Join::Always) && self.orders.stops < 2
    }
}

pub fn any_is_coming(run: &Run) -> bool {
    run.has_preparations_under_way() || run.ready_tasks().next().is_some()
}

pub fn next_to_prepare(run: &Run) -> Option<TaskOrder> {
    let task = run.ready_tasks().next()?;
    let plan = &run.plan.tasks[task];
    let spawns = plan.job.role().and_then(|role| run.plan.roles.get(role)).is_some_and(|role| role.spawns);
    let inputs = run.inputs(upstream(task, |task| &run.plan.tasks[task].after));
    let has_gone_wrong =
        run.winding_up.is_some() || inputs.tasks.values().any(|task| task.status == TaskStatus::Failed);
    Some(TaskOrder {
        task: task.clone(),
        inputs,
        sources: run.sources(plan),
        leaves_out_conflicts: plan.join == Join::Always && has_gone_wrong,
        has_many_agents: plan.parallel.is_some() || spawns,
    })
}

pub fn after_preparation(run: &Run, task: Name, start: Result<PreparedTask, String>) -> Option<Event> {
    matches!(run.tasks.get(&task), Some(Task::Preparing)).then(|| match start {
        Ok(PreparedTask::Due(start)) => Event::TaskStarted(task, start),
        Ok(PreparedTask::Skipped(reason)) => Event::TaskSettled(task, Settling::Skipped(reason)),
        Err(reason) => Event::TaskSettled(task, Settling::Failed(reason)),
    })
}

/// The next thing to happen in the graph that needs no engine.
pub fn advance(run: &Run) -> Option<Event> {
    run.tasks.iter().find_map(|(name, task)| {
        let plan = &run.plan.tasks[name];
        let cut_short = run.winding_up.as_ref().filter(|_| !run.is_spared(name));
        let settle = |settling| Some(Event::TaskSettled(name.clone(), settling));
        match (task, cut_short) {
            (Task::Settled(_), _) | (Task::Preparing, None) => None,
            // It waits its turn, or an `always` task behind it would start while earlier ones still run.
            (Task::Pending | Task::Preparing, Some(ending)) => {
                run.before(plan).and_then(|_| settle(Settling::Skipped(format!("{CUT_SHORT} ({ending})"))))
            }
            (Task::Pending, None) => {
                let unpassed = run.before(plan)?.find(|(_, result)| result.view.status != TaskStatus::Passed);
                if let Some((other, _)) = unpassed.filter(|_| plan.join == Join::Passed) {
                    return settle(Settling::Skipped(format!("`{other}` did not pass")));
                }
                if let Some(Assignment { files, inputs, .. }) = run.fork() {
                    return Some(Event::TaskStarted(
                        name.clone(),
                        TaskStart { files: files.clone(), inputs: inputs.clone(), items: None },
                    ));
                }
                settle(Settling::Failed(run.why_preparing_is_hopeless()?))
            }
            (Task::Running(running), _) => {
                let goes_on = running.next < running.ends.len()
                    && cut_short.is_none()
                    && running.output_bytes <= MOST_OUTPUT_BYTES;
                match running.under_way {
                    under_way if goes_on && under_way < plan.parallel.unwrap_or(1) => {
                        Some(start_root(run, name, running))
                    }
                    0 if !run.roster.has_live_within(&root(name, None)) => settle(
                        oversized(run, name, running).map_or(Settling::AsItsAgentsEnded, Settling::Failed),
                    ),
                    _ => None,
                }
            }
        }
    })
}

fn start_root(run: &Run, task: &Name, running: &Running) -> Event {
    let (plan, TaskStart { files, inputs, items }, fork) =
        (&run.plan.tasks[task], &running.start, run.fork());
    let mut clock = Clock::allowing(run.plan.time).at_least(running.elapsed);
    if plan.join == Join::Always {
        let own = plan.limits.time.unwrap_or(TIME_OF_ITS_OWN);
        if clock.limit < clock.elapsed + own {
            clock = Clock { limit: clock.elapsed + own, allowance: own, ..clock };
        }
    }
    let agent = root(task, items.as_ref().map(|_| running.next));
    let assignment = Assignment {
        paused_by: run.pauses.over_root(&agent).cloned(),
        item: items.as_ref().map(|items| items[running.next].clone()).or_else(|| fork?.item.clone()),
        ancestors: fork.map(|fork| fork.ancestors.clone()).unwrap_or_default(),
        memory: fork.and_then(|fork| fork.memory.clone()),
        files: files.clone(),
        ..roster::assignment(run, plan.job.clone(), plan.needs.clone(), inputs.clone(), clock)
    };
    roster::start(run, agent, assignment)
}

/// Why an output cannot go where the pack sends it.
fn oversized(run: &Run, task: &Name, running: &Running) -> Option<String> {
    let past = |what: &str, value: &Value, key: &str, limit: usize| {
        let fault = crate::limits::within(what, value.to_string().len(), key, limit).err()?;
        Some(fault.with_fix())
    };
    if running.output_bytes > MOST_OUTPUT_BYTES {
        return Some(format!(
            "its items' outputs are together past the limit of {MOST_OUTPUT_BYTES} bytes; make them smaller"
        ));
    }
    let record = run.plan.record.as_ref().filter(|(record, _)| record == task);
    let cursor = run.plan.cursor.as_ref().filter(|cursor| cursor.task == *task);
    record
        .and_then(|(_, limit)| {
            past("the bytes of the record task's output", &running.output(), "record_bytes", *limit)
        })
        .or_else(|| {
            cursor.and_then(|cursor| {
                past(
                    "the cursor's bytes",
                    running.output().pointer(&cursor.pointer)?,
                    "cursor_bytes",
                    cursor.most_bytes,
                )
            })
        })
}

/// How the run ends, once every task has settled.
pub fn ending(run: &Run) -> Option<Ending> {
    run.tasks.values().try_for_each(|task| task.result().map(drop))?;
    let results = run.tasks.iter().filter_map(|(name, task)| Some((name, task.result()?)));
    let failed = results
        .filter(|(name, result)| result.view.status == TaskStatus::Failed && run.plan.tasks[*name].required);
    let first_failure = failed.min_by_key(|(_, result)| result.view.ended_at).map(|(name, result)| {
        let reason = result.view.reason.clone().unwrap_or_default();
        let reason = if run.tasks.len() > 1 { format!("the task `{name}` failed: {reason}") } else { reason };
        match &result.ends[..] {
            [Some(only)] if matches!(only.ending, Ending::Closed(_) | Ending::Stopped(_)) => {
                Ending::Stopped(reason)
            }
            _ => Ending::Failed(reason),
        }
    });
    // The only agent of a run knows best how it was stopped.
    let told_best = first_failure.clone().filter(|ending| {
        run.tasks.len() == 1
            && matches!((ending, &run.winding_up), (Ending::Stopped(_), Some(Ending::Stopped(_))))
    });
    Some(told_best.or_else(|| run.winding_up.clone()).or(first_failure).unwrap_or(Ending::Succeeded))
}

/// The most that one try of an agent may take.
pub fn allowance(run: &Run, agent: &AgentPath, job: &Job, is_root: bool) -> Option<Span> {
    let of_task = run.plan.tasks.get(agent.task()).filter(|_| is_root).and_then(|task| task.limits.time);
    let of_role = job.role().and_then(|role| run.plan.roles.get(role)?.limits.time);
    [of_task, of_role, job.mission().and_then(|mission| mission.time)].into_iter().flatten().min()
}
