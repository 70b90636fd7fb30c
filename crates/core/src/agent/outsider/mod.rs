//! An agent whose model is an *outside agent*: another program, which makes its own calls.
//!
//! One prompt to it is one model call. While that lasts, what it does is recorded as it is heard, and its
//! requests for permission are answered. A prompt that is broken off is never sent again as it was: the next
//! one says which deeds are done, once a person has settled those in doubt.

mod apply;
pub mod decide;
pub mod prompt;
pub mod tell;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Agent, ModelFacts, Phase, Ticket};
use crate::budget::Amount;
use crate::checkpoint::Checkpoint;
use crate::conversation::{Tokens, ToolResult};
use crate::deed::{Deed, Permit};
use crate::digest::Digest;
use crate::pack::EffectClass;
use crate::view::PendingKind;

#[derive(Default, Serialize, Deserialize)]
pub struct Outsider {
    session: Option<OutsideSession>,
    sessions_opened: u32,
    /// How many items of the transcript the session is known to have.
    told: usize,
    stage: Stage,
    open: Vec<OpenDeed>,
    /// The last deeds that have ended since its last reply, or since it was told of a break.
    account: VecDeque<Entry>,
    left_out: usize,
    /// Deeds that a person approved and that could not be done then. Each is let through once.
    passes: Vec<Digest>,
    /// The protocol carries no reason for a refusal, so these are told in the next prompt.
    refusals: Vec<Refusal>,
    last_said: String,
    /// What the purse has paid so far for the prompt that is under way.
    spent: Amount,
}

/// The outside agent's own record of the conversation, which only the node that opened it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutsideSession {
    pub id: String,
    /// Counts from 1. It tells this session from an older one that a node may still have.
    pub number: u32,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    #[default]
    Idle,
    /// It has shown that it got the prompt.
    Working,
    /// For this reason, which it has yet to be told.
    BrokenOff(String),
}

#[derive(Serialize, Deserialize)]
struct OpenDeed {
    deed: Deed,
    effect: EffectClass,
    state: DeedState,
    is_approved: bool,
}

#[derive(Serialize, Deserialize)]
enum DeedState {
    Unapproved(Ticket),
    /// This and the next have yet to be answered.
    Allowed,
    Refused(Refusal),
    Running,
    Uncertain(Ticket),
    /// It is running, or about to be asked for.
    Shown,
}

#[derive(Clone, Serialize, Deserialize)]
struct Refusal {
    text: String,
    /// A person gave a reason, which is told even if the agent has gone on without it.
    must_be_told: bool,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    line: String,
    /// It may have changed files that no checkpoint holds.
    is_unsaved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OutsideEvent {
    Connected(Connection),
    Did(Doing),
    /// For a deed that is allowed, this is the intent.
    Answered(String),
    /// The answers for these deeds never reached it.
    Unanswered(Vec<String>),
    /// Nobody need approve what it asked for.
    RequestsDropped,
    BrokenOff(String),
    /// It was stopped on purpose. That is a turn, and no failure.
    Suspended(Tokens),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Connection {
    /// The process of the last prompt is still there.
    Kept,
    Resumed,
    New(String),
}

/// What it does during a prompt. All text is redacted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doing {
    /// On its way. What it says last is its reply.
    Said(String),
    Thought(String),
    Planned(String),
    Asked(Deed, EffectClass, Permit),
    /// Without having asked.
    Began(Deed, EffectClass),
    Ended(String, ToolResult),
    /// The last checkpoint now holds all that the deeds so far have changed.
    Saved(Option<Checkpoint>),
    /// As in progress. Some agents show a deed so before they ask for it.
    Shown(Deed, EffectClass),
    /// By the whole prompt so far, as well as can be told.
    Spent(Amount),
    /// It offers no choice of model, so this one from the config is only a name.
    KeptItsModel(String),
}

#[derive(Debug, PartialEq)]
pub enum OutsideEffect {
    /// Has the program running, in this session if it can be resumed, and else in the one with the next number.
    Connect {
        last: Option<OutsideSession>,
        next: u32,
    },
    /// Sends a prompt, and listens.
    Prompt(String),
    Listen,
    /// It runs beside the listening.
    Answer {
        deed: String,
        allows: bool,
    },
}

/// A prompt that ends with a reply or a failure gives the outcome of any model call instead.
#[derive(Debug)]
pub enum Heard {
    Connected(Connection),
    Doings(Vec<Doing>),
    Suspended { reason: String, tokens: Tokens, unanswered: Vec<String> },
    Nothing,
}

impl ModelFacts {
    /// What the identity of an outside agent starts with.
    pub const OUTSIDE: &str = "acp/";

    pub fn is_outside(&self) -> bool {
        self.identity.starts_with(Self::OUTSIDE)
    }
}

impl Agent {
    pub(super) fn is_an_outsider(&self) -> bool {
        self.model.as_ref().is_some_and(ModelFacts::is_outside)
    }

    /// Its prompt has used up all that its run has granted, and must be put on hold while it asks for more.
    pub fn has_overspent(&self) -> bool {
        self.outsider.spent != Amount::NOTHING
            && matches!(self.phase, Phase::Asking { .. })
            && !self.purse.covers(Amount::NOTHING)
    }
}

impl Outsider {
    pub fn connect(&self) -> OutsideEffect {
        OutsideEffect::Connect { last: self.session.clone(), next: self.sessions_opened + 1 }
    }

    /// The deeds that wait for a person, and why.
    pub(super) fn waiting(&self) -> impl Iterator<Item = (&Deed, Ticket, PendingKind, String)> {
        self.open.iter().filter_map(|OpenDeed { deed, state, .. }| match (state, &self.stage) {
            (DeedState::Unapproved(ticket), _) => {
                Some((deed, *ticket, PendingKind::Approval, format!("`{}` needs approval", deed.kind)))
            }
            (DeedState::Uncertain(ticket), Stage::BrokenOff(why)) => {
                let reason = format!("`{}` may or may not have taken effect: {why}", deed.kind);
                Some((deed, *ticket, PendingKind::Uncertain, reason))
            }
            _ => None,
        })
    }

    pub fn waits_for_a_person(&self) -> bool {
        self.open.iter().any(|open| open.ticket().is_some())
    }

    pub fn is_doing_a_deed(&self) -> bool {
        self.open.iter().any(|open| matches!(open.state, DeedState::Running))
    }

    pub fn in_doubt(&self) -> Option<&Deed> {
        self.open.iter().find(|open| matches!(open.state, DeedState::Uncertain(_))).map(|open| &open.deed)
    }

    /// The part of a prompt's cost that was not paid as it went.
    pub(super) fn still_owed(&mut self, cost: Amount) -> Amount {
        cost - std::mem::take(&mut self.spent)
    }

    /// Agents ask for one deed at a time, so those that are shown meanwhile wait their turn.
    fn is_asking(&self) -> bool {
        let is_unanswered = |open: &OpenDeed| {
            matches!(open.state, DeedState::Unapproved(_) | DeedState::Allowed | DeedState::Refused(_))
        };
        self.open.iter().any(is_unanswered)
    }

    fn find(&self, id: &str) -> Option<&OpenDeed> {
        self.open.iter().find(|open| open.deed.id == id)
    }
}

impl OpenDeed {
    fn ticket(&self) -> Option<Ticket> {
        match self.state {
            DeedState::Unapproved(ticket) | DeedState::Uncertain(ticket) => Some(ticket),
            _ => None,
        }
    }

    /// The effect table: nothing says that such a deed is safe to do twice, since it carries no key of ours.
    fn is_in_doubt_if_cut_off(&self, is_asking: bool) -> bool {
        let may_be_running = match self.state {
            DeedState::Running => true,
            DeedState::Shown => !is_asking,
            _ => false,
        };
        may_be_running && self.effect == EffectClass::External
    }
}
