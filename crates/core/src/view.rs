//! A run as the API and `--json` show it.

use std::collections::BTreeMap;

use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::ids::{AgentPath, AttemptId, Name, PendingId, RunId};
use crate::letter::{Ending, Settlement};
use crate::mission::MissionState;
use crate::standing::Firing;
use crate::time::Time;
use crate::unit::Refusal;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunView {
    pub id: RunId,
    /// Missing only if the launch could not be read.
    pub pack: Option<Name>,
    pub revision: Option<Digest>,
    pub status: RunStatus,
    pub reason: Option<String>,
    pub output: Value,
    pub usage: Usage,
    pub owner: Option<String>,
    /// The standing launch that fired it.
    pub standing: Option<Name>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    pub tasks: BTreeMap<Name, TaskView>,
    pub agents: Vec<AgentView>,
    pub pending: Vec<Pending>,
    /// A `notify` call is still to be made.
    pub notifying: bool,
    /// Why one has failed, if any has.
    pub notify_failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskView {
    pub status: TaskStatus,
    pub output: Value,
    pub reason: Option<String>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub usage: Usage,
    /// This and the next are of a command.
    pub exit_code: Option<i32>,
    pub log_tail: Option<String>,
}

impl TaskView {
    pub const PENDING: Self = Self {
        status: TaskStatus::Pending,
        output: Value::Null,
        reason: None,
        started_at: None,
        ended_at: None,
        usage: Usage::NONE,
        exit_code: None,
        log_tail: None,
    };
}

/// That of its only final task, or else those of all of them by name.
pub fn run_output<'a>(finals: &[Name], output_of: impl Fn(&Name) -> Option<&'a Value>) -> Value {
    let output = |task| output_of(task).cloned().unwrap_or_default();
    match finals {
        [] => Value::Null,
        [only] => output(only),
        _ => finals.iter().map(|task| (task.to_string(), output(task))).collect(),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissionView {
    pub state: MissionState,
    pub reason: Option<String>,
    pub continuations: u32,
}

/// A file that a child was asked for, as it was stored when the child ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub path: String,
    pub digest: Digest,
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentView {
    pub address: AgentPath,
    pub parent: Option<AgentPath>,
    pub depth: usize,
    pub role: Name,
    pub status: AgentStatus,
    /// Why it ended as it did, unless it completed.
    pub reason: Option<String>,
    /// As `API/NAME`, or `script`. Missing until its first preflight.
    pub model: Option<String>,
    pub turns: u32,
    /// How many of its calls changed files.
    pub checkpoints: usize,
    pub usage: Usage,
    pub mission: Option<MissionView>,
    pub artifact: Option<Artifact>,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub id: AttemptId,
    /// Where it last ran. Parking and draining move an attempt without ending it.
    pub node: Name,
    pub status: AttemptStatus,
    pub predecessor: Option<AttemptId>,
}

/// What the providers reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The cached ones included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Missing if the model has no price.
    pub usd: Option<f64>,
    /// Part of the input too. Few providers count it, so it is left out when zero, which only a last field can be.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    pub const NONE: Self =
        Self { input_tokens: 0, cached_tokens: 0, output_tokens: 0, usd: None, cache_write_tokens: 0 };
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            usd: self.usd.into_iter().chain(other.usd).reduce(f64::add),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
        }
    }
}

/// Something that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pending {
    pub id: PendingId,
    pub kind: PendingKind,
    pub run: RunId,
    pub agent: AgentPath,
    pub tool: Option<String>,
    pub arguments: Option<Value>,
    /// Why it waits, with the evidence that there is.
    pub reason: String,
    /// The commands that settle it.
    pub choices: Vec<String>,
    pub since: Time,
    /// The firings of its standing launch that were skipped or are queued because its run has not ended.
    pub holds_up: Vec<Firing>,
}

macro_rules! words {
    ($($name:ident { $($variant:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($variant),+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )+};
}

pub(crate) use words;

words! {
    RunStatus { Queued, Running, Waiting, ManualRequired, Succeeded, Failed, Stopped, TimedOut }
    TaskStatus { Pending, Running, Passed, Failed, Skipped }
    AgentStatus {
        Queued, Running, Waiting, ManualRequired,
        Completed, Incomplete, Failed, Stopped, TimedOut, Interrupted, Closed
    }
    AttemptStatus { Running, Completed, Incomplete, Failed, Stopped, TimedOut, Interrupted, Closed, Abandoned }
    PendingKind { Approval, Question, Uncertain, Drift, Exhausted, Halted }
}

impl RunStatus {
    pub fn needs_a_person(self) -> bool {
        matches!(self, Self::Waiting | Self::ManualRequired)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Stopped | Self::TimedOut)
    }

    /// Whether it will stay as it is until a person acts.
    pub fn is_at_rest(self) -> bool {
        self.has_ended() || self.needs_a_person()
    }
}

impl TaskStatus {
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

impl From<&Ending> for RunStatus {
    fn from(ending: &Ending) -> Self {
        match ending {
            Ending::Succeeded => Self::Succeeded,
            Ending::Failed(_) | Ending::GivenUp(_) | Ending::Incomplete(_) => Self::Failed,
            Ending::Stopped(_) | Ending::Interrupted(_) | Ending::Closed(_) => Self::Stopped,
            Ending::TimedOut(_) => Self::TimedOut,
        }
    }
}

macro_rules! after_ending {
    ($($status:ty),+) => {$(
        impl From<&Ending> for $status {
            fn from(ending: &Ending) -> Self {
                match ending {
                    Ending::Succeeded => Self::Completed,
                    Ending::Incomplete(_) => Self::Incomplete,
                    Ending::Failed(_) | Ending::GivenUp(_) => Self::Failed,
                    Ending::Stopped(_) => Self::Stopped,
                    Ending::Interrupted(_) => Self::Interrupted,
                    Ending::Closed(_) => Self::Closed,
                    Ending::TimedOut(_) => Self::TimedOut,
                }
            }
        }
    )+};
}

after_ending!(AgentStatus, AttemptStatus);

impl PendingKind {
    /// Whether something went wrong, as opposed to the ordinary course of a run.
    pub fn is_manual(self) -> bool {
        matches!(self, Self::Uncertain | Self::Drift | Self::Exhausted)
    }

    pub fn choices(self) -> Vec<String> {
        let choices: &[Settlement] = match self {
            Self::Approval => &[Settlement::Approve, Settlement::Deny(None)],
            Self::Question => &[Settlement::Answer(String::new())],
            Self::Uncertain => &[Settlement::Happened(None), Settlement::Retry, Settlement::Fail],
            Self::Drift | Self::Exhausted | Self::Halted => &[Settlement::Retry, Settlement::Fail],
        };
        choices.iter().map(Settlement::to_string).collect()
    }

    pub fn takes(self, settlement: &Settlement) -> Result<(), Refusal> {
        let choices = self.choices();
        if choices.contains(&settlement.to_string()) {
            return Ok(());
        }
        Err(Refusal(format!(
            "what waits is of kind `{self}`, which takes `{}`, not `{settlement}`",
            choices.join("` or `")
        )))
    }
}
