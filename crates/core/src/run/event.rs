//! What a run records, what it asks of the engine, and what it hears back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Plan;
use super::ledger::Entry;
use crate::budget::Clock;
use crate::checkpoint::{Checkpoint, Files};
use crate::conversation::ToolResult;
use crate::ids::{AgentPath, CallKey, LetterId, Name};
use crate::letter::{
    Assignment, Completion, Ending, Happening, Heed, Inputs, Order, Revival, Sender, SharedInputs,
};

#[derive(Serialize, Deserialize)]
pub enum RunEvent {
    /// Of a task, or else of the run itself.
    PreparationStarted(Option<Name>),
    PreparationsCutOff,
    Planned(Arc<Plan>, Option<Checkpoint>),
    TaskStarted(Name, TaskStart),
    TaskSettled(Name, Settling),
    /// `outer` is its clock before its own time limit was put on it.
    AgentStarted {
        agent: AgentPath,
        assignment: Arc<Assignment>,
        outer: Clock,
    },
    /// Unless it `is_final`, the task's `retries` start another attempt.
    AgentEnded {
        agent: AgentPath,
        completion: Arc<Completion>,
        is_final: bool,
    },
    Answered {
        agent: AgentPath,
        key: CallKey,
        result: ToolResult,
    },
    Announced {
        happening: Happening,
        data: Value,
    },
    OrderTaken(Instruction),
    OrderRelayed {
        number: u32,
        to: Vec<AgentPath>,
        revival: Option<Revival>,
    },
    OrderHeeded {
        number: u32,
        agent: AgentPath,
        heed: Heed,
    },
    OrderDone {
        number: u32,
        refusal: Option<String>,
    },
    Booked(Entry),
    /// From here on, only `always` tasks start.
    WindingUp(Ending),
    Ended(Ending),
    /// By nobody, once the pause is lifted.
    AgentPaused {
        agent: AgentPath,
        by: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskStart {
    pub files: Files,
    pub inputs: SharedInputs,
    /// Only under `each`.
    pub items: Option<Arc<Vec<Value>>>,
}

#[derive(Serialize, Deserialize)]
pub enum Settling {
    AsItsAgentsEnded,
    Skipped(String),
    Failed(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Instruction {
    pub sender: Sender,
    pub asker: Asker,
    pub target: Option<AgentPath>,
    pub order: Order,
    /// That of the agent that gave it.
    pub clock: Option<Clock>,
}

/// Who waits to hear what became of an order.
#[derive(Clone, Serialize, Deserialize)]
pub enum Asker {
    Nobody,
    Controller(LetterId),
    Call(AgentPath, CallKey),
}

#[derive(Debug)]
pub enum Prepare {
    /// Read the pack, and pin the workspace.
    Run,
    Task(Box<TaskOrder>),
}

/// Judge the task's `if`, list its items, and merge the files that it starts from.
#[derive(Debug)]
pub struct TaskOrder {
    pub task: Name,
    /// Its history is still to be filled in.
    pub inputs: Inputs,
    /// There is at least one. Each has the address that it comes from.
    pub sources: Vec<(String, Files)>,
    /// Whether it does without a source that conflicts with those before it. Otherwise the conflict that failed
    /// a run would also fail the task that is there to report on it.
    pub leaves_out_conflicts: bool,
    pub has_many_agents: bool,
}

pub enum Prepared {
    Run(Result<(Plan, Option<Checkpoint>), String>),
    /// The pack was read, and its workspace could not be pinned.
    Unpinned(Plan, String),
    Task(Name, Result<PreparedTask, String>),
}

pub enum PreparedTask {
    Due(TaskStart),
    /// With the reason.
    Skipped(String),
}
