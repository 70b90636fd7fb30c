//! The parts of a run that are paused. An order reaches only the agents at work, so this is for those that start
//! or wake later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::event::Instruction;
use crate::ids::AgentPath;
use crate::letter::{Order, Sender};

/// Who has paused each agent, each task, or with no path the whole run.
#[derive(Default, Serialize, Deserialize)]
pub struct Pauses(BTreeMap<Option<AgentPath>, String>);

impl Pauses {
    pub fn note_order(&mut self, instruction: &Instruction) {
        match (&instruction.order, &instruction.sender) {
            (Order::Pause, Sender::Person(by)) => _ = self.0.insert(instruction.target.clone(), by.clone()),
            (Order::Resume(_) | Order::Stop, _) => self.0.retain(|part, _| match part {
                Some(part) => !instruction.covers(part),
                None => instruction.target.is_some(),
            }),
            _ => {}
        }
    }

    /// An agent knows best how it stands: `retry` and `resolve` lift its pause too.
    pub fn note_agent(&mut self, agent: &AgentPath, paused_by: Option<String>) {
        match paused_by {
            Some(by) => self.0.insert(Some(agent.clone()), by),
            None => self.0.remove(&Some(agent.clone())),
        };
    }

    /// A root starts paused if its run or its task is.
    pub fn over_root(&self, root: &AgentPath) -> Option<&String> {
        self.0.get(&None).or_else(|| self.0.get(&root.parent()))
    }

    /// A child wakes paused if its parent is.
    pub fn of(&self, parent: &AgentPath) -> Option<&String> {
        self.0.get(&Some(parent.clone()))
    }
}
