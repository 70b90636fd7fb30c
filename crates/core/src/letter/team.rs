//! What a run and its agents say to each other.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Job, Order, Sender};
use crate::budget::{Amount, Clock};
use crate::checkpoint::{Checkpoint, Files};
use crate::conversation::ToolResult;
use crate::ids::{AttemptId, CallKey, Name};
use crate::time::Span;
use crate::view::{Artifact, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromAgent {
    /// The call with this key, if there is one, waits for the answer. Whatever the petition starts goes on from
    /// the agent's clock.
    Petition(Option<CallKey>, Petition, Clock),
    /// What became of the relayed order with this number.
    Heeded(u32, Heed),
    /// It gives up what is left of its grant, and waits for one that covers `total`.
    Wants {
        spent: Amount,
        total: Amount,
    },
    /// Answers a recall.
    Returns {
        spent: Amount,
    },
    Announces(Happening, Value),
    Ended(Arc<Completion>),
    /// By whom. None once the pause is lifted.
    Paused(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromRun {
    Answer(CallKey, ToolResult),
    Relay(Relay),
    /// What it may spend, counted from its very start.
    Grant(Amount),
    /// Another agent is short, so this one is to give back what it has not spent.
    Recall,
    /// The budget is spent. If it `waits`, a person can add to it.
    Denial {
        reason: String,
        waits: bool,
    },
    /// A descendant waits for a person to add to the budget.
    Shortage(String),
    Child(Name, ChildNews),
    /// It has been started again below an agent that this person has paused.
    Paused(String),
}

/// `agent` is as the model wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Petition {
    Spawn(Box<Spawn>),
    Steer { agent: String, order: Order },
    MessagePeer { agent: String, text: String },
    ListPeers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    pub item: Name,
    pub job: Job,
    pub files: Files,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    pub number: u32,
    pub sender: Sender,
    pub order: Order,
    /// The agent has ended, and the order starts its next attempt.
    pub revival: Option<Revival>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revival {
    pub clock: Clock,
    pub delay: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Heed {
    Obeyed,
    Refused(String),
    /// The agent ended first. The run has heard of that by now, and decides afresh.
    Missed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChildNews {
    /// Its files are a copy of its parent's first `shared` checkpoints.
    Started {
        role: Name,
        shared: usize,
    },
    Revived,
    Ended(Arc<Completion>),
    Closed,
}

/// What a pack's `notify` can ask to hear of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Happening {
    #[serde(rename = "run.started")]
    RunStarted,
    #[serde(rename = "run.ended")]
    RunEnded,
    #[serde(rename = "task.ended")]
    TaskEnded,
    #[serde(rename = "agent.ended")]
    AgentEnded,
    #[serde(rename = "mission.changed")]
    MissionChanged,
    #[serde(rename = "input.needed")]
    InputNeeded,
}

/// The end of one attempt. Its figures count from the agent's very start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// None if it was ended between attempts.
    pub attempt: Option<AttemptId>,
    pub ending: Ending,
    pub output: Value,
    pub artifact: Option<Artifact>,
    /// Those that it added to the files it was given.
    pub checkpoints: Vec<Checkpoint>,
    pub exit: Option<Exit>,
    pub usage: Usage,
    /// None if that is not known, and then all that it was granted counts.
    pub spent: Option<Amount>,
    pub elapsed: Span,
}

impl Completion {
    /// For an agent whose journal cannot be read.
    pub fn knowing_only(ending: Ending) -> Self {
        Self {
            attempt: None,
            ending,
            output: Value::Null,
            artifact: None,
            checkpoints: Vec::new(),
            exit: None,
            usage: Usage::NONE,
            spent: None,
            elapsed: Span::ZERO,
        }
    }
}

/// How the command of a task ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub log_tail: String,
}

/// How an attempt or a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Succeeded,
    /// It said that it was done, and the evidence is missing.
    Incomplete(String),
    Failed(String),
    /// It failed in a way that a task's `retries` must not pass over.
    GivenUp(String),
    Stopped(String),
    Interrupted(String),
    Closed(String),
    TimedOut(String),
}

impl Ending {
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Succeeded => None,
            Self::Incomplete(reason)
            | Self::Failed(reason)
            | Self::GivenUp(reason)
            | Self::Stopped(reason)
            | Self::Interrupted(reason)
            | Self::Closed(reason)
            | Self::TimedOut(reason) => Some(reason),
        }
    }

    pub fn is_worth_a_retry(&self) -> bool {
        matches!(self, Self::Incomplete(_) | Self::Failed(_) | Self::TimedOut(_))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Succeeded => f.write_str("succeeded"),
            Self::Incomplete(reason) => write!(f, "incomplete: {reason}"),
            Self::Failed(reason) | Self::GivenUp(reason) => write!(f, "failed: {reason}"),
            Self::Stopped(reason) | Self::Interrupted(reason) | Self::Closed(reason) => f.write_str(reason),
            Self::TimedOut(reason) => write!(f, "timed out: {reason}"),
        }
    }
}
