//! What units and controllers tell history.

mod row;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::row::RunRow;
use crate::digest::Digest;
use crate::ids::{AgentPath, LetterId, Name, PendingId, UnitId};
use crate::letter::{Assignment, Ending, Launch};
use crate::public::{EventKind, PublicEvent};
use crate::standing::StandingChange;
use crate::time::Time;
use crate::view::{AgentStatus, AgentView, AttemptStatus, Pending, TaskView, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub unit: UnitId,
    /// The length of the unit's journal. Reports can come twice or late, and the highest counts.
    pub version: u64,
    pub change: Change,
}

impl Report {
    /// Lets history list a run before any engine has taken it.
    pub fn queued(run: &UnitId, launch: &Launch) -> Self {
        Self { unit: run.clone(), version: 0, change: Change::Run(Box::new(launch.into())) }
    }

    /// Trouble that fails no run, so that whoever expects to hear of it takes silence for good news.
    pub fn warning(&self) -> Option<String> {
        match &self.change {
            Change::Agent(agent) => {
                Some(format!("a notification has failed: {}", agent.lost_notification()?))
            }
            Change::Event(event) if event.kind == EventKind::StandingDisabled => Some(format!(
                "the standing launch `{}` is disabled by its failures",
                event.data["standing"].as_str()?
            )),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Run(Box<RunSummary>),
    Task(Name, Box<TaskView>),
    Agent(Box<AgentSummary>),
    /// The run's word on an agent, which stands until the agent's own.
    Enrolled(Box<AgentSummary>),
    /// A control is in the inbox, so these no longer wait for a person.
    Answered(Vec<PendingId>),
    Verdict {
        letter: LetterId,
        refusal: Option<String>,
    },
    Stalled(Stall),
    /// The run was stopped while it was set aside, so its journal has no end.
    GivenUp(Ending, Time),
    /// A control is in the inbox of a run that waits for a person, and may end that wait.
    Ordered(LetterId),
    Standing(Box<StandingChange>),
    /// For integrations. It changes no row.
    Event(Box<PublicEvent>),
    /// Retention has removed the run. One that was created after this time is another, with the same key.
    Removed(Time),
    /// The run was restored from a backup of this time, and no engine can claim it.
    Frozen(Time),
    Thawed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub pack: Name,
    pub revision: Digest,
    pub owner: String,
    pub created_at: Time,
    pub standing: Option<Name>,
    pub tasks: Vec<Name>,
    /// The tasks whose outputs are the run's.
    pub finals: Vec<Name>,
    pub ended: Option<(Ending, Time)>,
    pub announcements_heard: u32,
    pub is_notifying: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSummary {
    pub view: AgentView,
    pub pending: Vec<Pending>,
    /// Why it waits, if not for a person.
    pub delay: Option<String>,
    /// It makes one call for the pack, and users do not count it among the agents.
    pub is_errand: bool,
    /// How often it has given its run something for `notify`.
    pub announcements: u32,
}

impl AgentSummary {
    /// If it is a notification that has been given up, why.
    fn lost_notification(&self) -> Option<&str> {
        self.view.reason.as_deref().filter(|_| self.view.address.is_a_notification())
    }

    fn is_a_retried_notification(&self) -> bool {
        let AgentView { address, attempts, status, .. } = &self.view;
        address.is_a_notification()
            && *status != AgentStatus::Completed
            && attempts.iter().any(|attempt| attempt.status == AttemptStatus::Failed)
    }

    pub fn queued(agent: &AgentPath, assignment: &Assignment) -> Self {
        let role = assignment.job.role().cloned();
        let is_child = !assignment.ancestors.is_empty() && assignment.memory.is_none();
        let view = AgentView {
            address: agent.clone(),
            parent: agent.parent().filter(|_| is_child),
            depth: if is_child { assignment.ancestors.len() } else { 0 },
            role: role.clone().unwrap_or_else(|| agent.task().parse().expect("a path is made of names")),
            status: AgentStatus::Queued,
            reason: None,
            model: None,
            turns: 0,
            checkpoints: 0,
            usage: Usage::NONE,
            mission: None,
            artifact: None,
            attempts: Vec::new(),
        };
        Self { view, pending: Vec::new(), delay: None, is_errand: role.is_none(), announcements: 0 }
    }
}

/// Why an engine put a unit down without doing its work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub reason: String,
    /// No other engine would do better.
    pub set_aside: bool,
    pub at: Time,
}

impl From<&Launch> for RunSummary {
    fn from(launch: &Launch) -> Self {
        let (pack, revision) = (launch.request.pack.clone(), launch.request.revision);
        Self {
            pack,
            revision,
            owner: launch.owner.clone(),
            created_at: launch.at,
            standing: launch.series().map(|series| series.name.clone()),
            tasks: Vec::new(),
            finals: Vec::new(),
            ended: None,
            announcements_heard: 0,
            is_notifying: false,
        }
    }
}
