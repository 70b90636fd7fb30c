//! A run's events as `logs` and live progress show them.

use serde_json::{Map, json};

use super::event::{Instruction, Settling};
use super::ledger::Entry;
use super::{Event, Plan, Run, Task};
use crate::letter::{Launch, Sender};
use crate::story::Telling;
use crate::view::{RunStatus, TaskStatus};

pub fn tell(run: &Run, event: &Event) -> Option<Telling> {
    let Launch { request, owner, .. } = &*run.launch;
    Some(match event {
        Event::PreparationStarted(None) => Telling::new(
            "run.started",
            format!("{}@{:.12}, launched by {owner}", request.pack, request.revision),
            json!({"pack": request.pack, "revision": request.revision, "params": request.params, "owner": owner}),
        ),
        Event::Planned(plan, _) => planned(plan),
        Event::PreparationsCutOff => {
            Telling::new("run.recovered", "its node was lost while it prepared the run", json!({}))
        }
        Event::TaskStarted(task, start) => {
            let items = start.items.as_ref().map(|items| items.len());
            let text = items.map_or_else(|| task.to_string(), |items| format!("{task}, for {items} items"));
            Telling::new(
                "task.started",
                text,
                json!({"task": task, "items": items, "base": start.files.tip(), "of": run.tasks.len()}),
            )
        }
        Event::TaskSettled(task, settling) => {
            let (status, reason) = match (settling, run.tasks.get(task)) {
                (Settling::Skipped(reason), _) => (TaskStatus::Skipped, Some(reason.clone())),
                (Settling::Failed(reason), _) => (TaskStatus::Failed, Some(reason.clone())),
                (Settling::AsItsAgentsEnded, task) => match task.and_then(Task::failure) {
                    None => (TaskStatus::Passed, None),
                    reason => (TaskStatus::Failed, reason),
                },
            };
            let text = format!(
                "{task} {status}{}",
                reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
            );
            Telling::new(
                "task.ended",
                text,
                json!({"task": task, "status": status, "reason": reason, "of": run.tasks.len()}),
            )
        }
        Event::AgentStarted { agent, assignment, .. } if !assignment.ancestors.is_empty() => {
            let role = assignment.job.role()?;
            Telling::new(
                "agent.spawned",
                format!("{agent} ({role})"),
                json!({"agent": agent, "role": role, "depth": assignment.ancestors.len()}),
            )
        }
        Event::OrderDone { number, refusal } => {
            let Instruction { sender, target, order, .. } = run.orders.get(*number)?;
            let text = format!(
                "{order}{}, {sender}",
                target.as_ref().map(|target| format!(" {target}")).unwrap_or_default()
            );
            let by = match sender {
                Sender::Person(name) => Some(name.as_str()),
                Sender::Ancestor(agent) | Sender::Peer(agent) => Some(agent.as_ref()),
                Sender::Runtime(_) => None,
            };
            let data = json!({"control": order.to_string(), "agent": target, "by": by});
            match refusal {
                Some(refusal) => Telling::new("control.refused", format!("{text}: {refusal}"), data),
                None => Telling::new("control.accepted", text, data),
            }
        }
        Event::Booked(Entry::Denied { agent, reason, .. }) => {
            Telling::new("budget.spent", reason, json!({"agent": agent}))
        }
        Event::Booked(Entry::Raised { agent, by }) => Telling::new(
            "budget.raised",
            format!("by {} tokens, ${} and {} turns", by.tokens, by.usd(), by.turns),
            json!({"agent": agent, "tokens": by.tokens, "usd": by.usd(), "turns": by.turns}),
        ),
        Event::Ended(ending) => {
            let mut text = ending.to_string();
            let mut data = json!({"status": RunStatus::from(ending), "output": run.output()});
            if let Some(Err(field)) = run.cursor(ending) {
                text += &format!(", and the cursor stays, since there is no `{field}`");
                data["missing_cursor"] = field.into();
            }
            Telling::new("run.ended", text, data)
        }
        _ => return None,
    })
}

fn planned(plan: &Plan) -> Telling {
    let tasks = plan.tasks.iter().map(|(name, task)| {
        (
            name.to_string(),
            json!({"after": task.after, "role": task.job.role(), "each": task.parallel.is_some()}),
        )
    });
    let names: Vec<&str> = plan.tasks.keys().map(|name| &**name).collect();
    Telling::new("run.planned", names.join(", "), json!({"tasks": Map::from_iter(tasks)}))
}
