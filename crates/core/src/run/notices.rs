//! A pack's `notify`. Each call is made by an agent of its own, so it survives whatever any call survives.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Event, Plan, Run, roster};
use crate::budget::Clock;
use crate::ids::AgentPath;
use crate::letter::{Happening, Inputs, Job, SharedInputs};
use crate::public::{self, EventKind};
use crate::time::{Span, Time};
use crate::unit::Outbox;

/// With the delays between them, these last about three hours.
pub const RETRIES: u32 = 40;

/// The end of the run is told whatever the count.
const MOST_NOTICES: u32 = 1_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Notices {
    /// The index of a `notify`, and what it is to be told.
    due: VecDeque<(usize, Happening, Value)>,
    started: u32,
    /// From agents.
    pub heard: u32,
}

impl Notices {
    pub fn note_started(&mut self) {
        self.due.pop_front();
        self.started += 1;
    }
}

impl Run {
    /// Tells both the pack's `notify` and integrations.
    pub(super) fn proclaim(&mut self, happening: Happening, data: Value, at: Time, outbox: &mut Outbox) {
        self.announce(happening, |_| data.clone());
        outbox.publish(EventKind::InRun(happening), at, public::with_launch(data, Some(&*self.launch)));
    }

    pub(super) fn announce(&mut self, happening: Happening, data: impl Fn(&Self) -> Value) {
        for (index, notice) in self.plan.notices.iter().enumerate() {
            if notice.on.contains(&happening)
                && (self.notices.started < MOST_NOTICES || happening == Happening::RunEnded)
            {
                let event = json!({"type": happening, "run": self.id.run, "pack": self.launch.request.pack, "data": data(self)});
                self.notices.due.push_back((index, happening, event));
            }
        }
    }
}

/// Whether the pack wants to hear of what only an agent knows.
pub fn concern_agents(plan: &Plan) -> bool {
    plan.notices
        .iter()
        .flat_map(|notice| &notice.on)
        .any(|happening| matches!(happening, Happening::InputNeeded | Happening::MissionChanged))
}

pub fn start_next(run: &Run) -> Option<Event> {
    let (index, happening, event) = run.notices.due.front()?;
    let tasks = run.tasks.keys().filter(|_| *happening == Happening::RunEnded);
    let inputs = SharedInputs::Here(Inputs { event: event.clone(), ..run.inputs(tasks) }.into());
    let (needs, clock) = (run.plan.notices[*index].needs.clone(), Clock::allowing(Span::seconds(24 * 3600)));
    let agent = AgentPath::of_notification(run.notices.started + 1);
    Some(roster::start(run, agent, roster::assignment(run, Job::Notice(*index), needs, inputs, clock)))
}
