//! What controllers and units send to a unit's inbox.
//!
//! A run's agents write only to their run, and it to them. So the run sees all that happens in one order, and
//! is the one judge of who exists, who may steer whom, and what may be spent.

mod assignment;
mod control;
mod launch;
mod team;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::assignment::{Assignment, Inputs, Job, Memory, ModelChoice, Needs, SharedInputs};
pub use self::control::{Control, Order, Sender, Settlement};
pub use self::launch::{Inheritance, Launch, Request};
pub use self::team::{
    ChildNews, Completion, Ending, Exit, FromAgent, FromRun, Happening, Heed, Petition, Relay, Revival, Spawn,
};
use crate::budget::Amount;
use crate::conversation::ToolResult;
use crate::ids::{AgentPath, CallKey, LetterId, Name, RunId};
use crate::series::SeriesNews;
use crate::standing::Directive;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub id: LetterId,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// Opens a run.
    Launch(Arc<Launch>),
    /// Opens an agent.
    Assignment(Arc<Assignment>),
    Control(Control),
    FromAgent(AgentPath, FromAgent),
    FromRun(FromRun),
    /// A holder that was replaced has heard back from a call that it sent.
    LateOutcome {
        key: CallKey,
        result: ToolResult,
    },
    /// To a standing launch. The first one opens it.
    Directive(Arc<Directive>),
    /// From a run to its standing launch.
    SeriesNews(RunId, SeriesNews),
    /// From a standing launch: how much of its period's budget the run may spend in all.
    Allowance(Amount),
    /// A later firing of this standing launch takes the run's place.
    Replaced(Name),
    /// Letters that travel as one message. Each counts by its own id.
    Parcel(Vec<Letter>),
    /// To an agent that was restored from a backup of that time, which someone has let go on.
    Thawed {
        by: String,
        frozen_at: Time,
    },
}

impl Letter {
    /// The letters of a parcel, or else this one.
    pub fn parts(&self) -> &[Self] {
        match &self.content {
            Content::Parcel(letters) => letters,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn opens_a_unit(&self) -> bool {
        self.parts()
            .first()
            .is_some_and(|first| matches!(first.content, Content::Launch(_) | Content::Assignment(_)))
    }
}
