//! What an agent records, what it asks of the engine, and what it hears back.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mission::MissionEvent;
use super::outsider::{Heard, OutsideEffect, OutsideEvent};
use super::purse::Dealing;
use crate::budget::Price;
use crate::checkpoint::{Checkpoint, Files};
use crate::conversation::{Briefing, ModelFailure, Provider, Reply, Tokens, ToolCall, ToolResult};
use crate::digest::Digest;
use crate::ids::{AttemptId, CallKey, Name, PendingId};
use crate::letter::{ChildNews, Ending, Exit, Heed, Revival, Sender, Settlement};
use crate::pack::{Finding, Ruling, Served, Terms, ToolEnd};
use crate::time::Time;
use crate::view::{Artifact, PendingKind};

/// `call` is an index into the calls that are being made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AgentEvent {
    AttemptStarted {
        node: Name,
    },
    AttemptAbandoned,
    PreflightDue,
    PreflightStarted {
        node: Name,
    },
    /// Only the first one has a brief.
    PreflightPassed {
        model: Option<ModelFacts>,
        brief: Option<Box<Brief>>,
    },
    /// The pack's `setup` changed files that are kept.
    FilesSetUp(Checkpoint),
    /// `summary` is there if the call is for one, of the items before this index.
    ModelAsked {
        reserved: Tokens,
        summary: Option<usize>,
    },
    ModelCutOff,
    /// It was never sent, so it costs nothing.
    ModelWithdrawn,
    ModelFailed {
        failure: ModelFailure,
        retry_at: Option<Time>,
    },
    Replied {
        reply: Arc<Reply>,
        rulings: Vec<Ruling>,
    },
    Compacted {
        summary: String,
        tokens: Tokens,
    },
    ErrandBegun,
    ArtifactSought,
    /// The call is for its run to answer.
    CallPetitioned {
        call: usize,
    },
    /// The call is the runtime's, and takes an engine.
    ChoreSet {
        call: usize,
        duty: Duty,
    },
    /// The intent: from here on the call may have taken effect.
    CallStarted {
        call: usize,
    },
    CallEnded {
        call: usize,
        result: ToolResult,
        checkpoint: Option<Checkpoint>,
        product: Option<Box<Product>>,
    },
    /// It will be made again, which is safe.
    CallDeferred {
        call: usize,
        setback: Setback,
        reason: String,
        until: Time,
    },
    /// It may have taken effect, and making it again is not safe.
    CallDoubted {
        call: usize,
        reason: String,
    },
    ProbeSent {
        call: usize,
    },
    ProbeDeferred {
        call: usize,
        until: Time,
        failed: bool,
    },
    /// Only a person can tell what became of the call.
    CallUncertain {
        call: usize,
        evidence: String,
    },
    Noted(Note),
    HeardOf(Name, ChildNews),
    /// What a `wait_agents` call is about to give counts as told.
    NewsTaken,
    Told(Topic, String),
    Listening,
    Purse(Dealing),
    Mission(MissionEvent),
    Heeded(u32, Heed),
    Halted(Halt),
    /// The halt is over.
    Released(Sender),
    /// The time since its backup does not count against it.
    Thawed {
        by: String,
        frozen_at: Time,
    },
    Settled {
        pending: PendingId,
        settlement: Settlement,
        by: String,
    },
    Closed,
    Leaving(Ending),
    Ended(Ending),
    Revived(Revival),
    /// History has not heard of its last turns, and no reply has come since to bring it up to date.
    ReportDue,
    Outside(OutsideEvent),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub sender: Sender,
    pub text: String,
    pub is_redirect: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Topic {
    Notes,
    Children,
    Reminder,
    /// What became of an outside agent's last prompt.
    Deeds,
}

/// What the first preflight makes of the pack. It is stored, so that a newer binary goes on with the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Brief {
    Conversation {
        briefing: Briefing,
        /// Which of its tools are those of MCP servers.
        served: Vec<Served>,
        /// A chat has none, and a fork has had its own.
        prompt: Option<String>,
        must_call_finish: bool,
        /// On the checks of a Mission, if it can have one.
        checks: Option<Ruling>,
    },
    Errand {
        call: ToolCall,
        ruling: Ruling,
    },
}

/// Why a call is made again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setback {
    /// Its holder was lost or interrupted. That is no fault of the tool, so it uses up no try.
    CutOff,
    Broken,
    /// This try had no effect.
    NotSent,
}

/// Why the whole agent waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Halt {
    Interrupted { by: String },
    Paused { by: String },
    Budget(String),
    Blocked(String),
    Unauthorized { detail: String },
    Drift { was: String, is: String },
    Exhausted { nodes: Vec<Name> },
}

impl Halt {
    pub(super) fn kind(&self) -> PendingKind {
        match self {
            Self::Drift { .. } => PendingKind::Drift,
            Self::Exhausted { .. } => PendingKind::Exhausted,
            _ => PendingKind::Halted,
        }
    }

    /// The commands that lift it or give it up.
    pub(super) fn choices(&self) -> Vec<String> {
        let resumes: &[&str] = match self {
            Self::Budget(_) => &["resume --add-tokens N", "resume --add-usd N", "resume --add-turns N"],
            _ if self.kind().is_manual() => return self.kind().choices(),
            _ => &["resume"],
        };
        resumes.iter().map(ToString::to_string).chain([Settlement::Fail.to_string()]).collect()
    }

    /// Whether work that is under way may finish.
    pub(super) fn is_gentle(&self) -> bool {
        matches!(self, Self::Paused { .. } | Self::Budget(_))
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interrupted { by } => write!(f, "interrupted by {by}"),
            Self::Paused { by } => write!(f, "paused by {by}"),
            Self::Budget(reason) => {
                write!(f, "{reason}, and `resume` with `--add-tokens`, `--add-usd` or `--add-turns` goes on")
            }
            Self::Blocked(reason) => write!(f, "blocked: {reason}"),
            Self::Unauthorized { detail } => {
                write!(f, "the provider refused the key or the account: {detail}")
            }
            Self::Drift { was, is } => {
                write!(f, "the agent began on the model {was}, and its name now stands for {is}")
            }
            Self::Exhausted { nodes } => write!(
                f,
                "{} attempts in a row were lost before they achieved anything, on {}",
                nodes.len(),
                nodes.join(", ")
            ),
        }
    }
}

/// The model, as the holder's config has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelFacts {
    /// Its API and name. This is the one input that the journal does not fix, and it must not change.
    pub identity: String,
    pub context_tokens: u32,
    pub max_output_tokens: u32,
    pub price: Option<Price>,
    #[serde(default)]
    pub provider: Provider,
}

impl ModelFacts {
    pub const SCRIPT: &str = "script";

    pub fn of_a_script() -> Self {
        Self {
            identity: Self::SCRIPT.into(),
            context_tokens: u32::MAX,
            max_output_tokens: 0,
            price: Some(Price::FREE),
            provider: Provider::default(),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum AgentEffect {
    Preflight {
        needs_brief: bool,
    },
    AskModel(AttemptId),
    /// A call apart from the conversation, with this briefing and this one message.
    Summarize(AttemptId, Briefing, String),
    Call(CallOrder),
    Probe(CallOrder),
    Outside(OutsideEffect),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallOrder {
    pub index: usize,
    pub key: CallKey,
    pub terms: Terms,
    pub duty: Duty,
    pub(super) reply: Arc<Reply>,
}

impl CallOrder {
    pub fn call(&self) -> &ToolCall {
        &self.reply.calls[self.index]
    }
}

/// What a call asks of the engine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Duty {
    /// One of its role's tools.
    Tool,
    /// `since` is the same on every try, and dates the commit of a push.
    Errand {
        since: Time,
    },
    /// One of its Mission's. What it does to the files is not kept.
    Check,
    /// Store the file, if it has changed since the first `since` checkpoints.
    Collect {
        path: String,
        since: usize,
    },
    /// Give a blob's text from this byte on. It may be the artifact `of` a child.
    Page {
        blob: Digest,
        offset: usize,
        of: Option<Name>,
    },
    Merge(Files),
}

/// What a call gives besides its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Product {
    /// The blob of a result that was too long to show the model.
    LongResult(Digest),
    Artifact(Artifact),
    Errand {
        output: Value,
        exit: Option<Exit>,
    },
    /// An errand's call succeeded, and what it gave cannot be its task's output.
    UnfitOutput(Option<Exit>),
}

/// Text in an outcome is already redacted, so that what is stored is what is sent.
#[derive(Debug)]
pub enum AgentOutcome {
    Preflight(Readiness),
    /// Its prompt or its arguments cannot be filled in, and no retry would change that.
    Unbriefed(String),
    /// Of a summary too.
    Model(Result<(Reply, Vec<Ruling>), ModelFailure>),
    /// The agent was halted while its model call waited to be sent.
    Withdrawn,
    Outside(Heard),
    Call(CallOutcome),
    Probe {
        index: usize,
        finding: Finding,
    },
    /// The agent cannot go on: its preflight failed, its files cannot be laid out, or its answer is past the limit.
    Fatal(String),
}

#[derive(Debug)]
pub struct Readiness {
    /// An errand has none.
    pub model: Option<ModelFacts>,
    pub brief: Option<Brief>,
    /// What the pack's `setup` changed, if it ran.
    pub set_up: Option<Checkpoint>,
}

#[derive(Debug)]
pub struct CallOutcome {
    pub index: usize,
    pub end: ToolEnd,
    pub checkpoint: Option<Checkpoint>,
    pub product: Option<Product>,
}
