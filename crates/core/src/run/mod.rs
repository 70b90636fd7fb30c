//! A run: works through its graph of `tasks`, keeps the `roster` of its agents, answers their `petitions`,
//! relays `orders` to them, shares its budgets out in a `ledger`, and has its `notices` delivered.

mod apply;
mod event;
mod ledger;
mod notices;
mod orders;
mod pauses;
mod petitions;
mod plan;
mod roster;
mod tasks;
mod tell;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::event::RunEvent as Event;
pub use self::event::{Prepare, Prepared, PreparedTask, RunEvent, TaskOrder, TaskStart};
use self::ledger::{Entry, Ledger};
use self::notices::Notices;
use self::orders::Orders;
use self::pauses::Pauses;
pub use self::plan::{CursorPlan, Join, NoticePlan, Plan, RolePlan, TaskPlan, upstream};
use self::roster::Roster;
use self::tasks::Task;
pub use self::tasks::TaskResult;
use crate::checkpoint::Checkpoint;
use crate::ids::{AgentPath, Name, UnitId};
use crate::letter::{Content, Ending, FromAgent, Launch, Needs};
use crate::report::{Change, RunSummary};
use crate::story::Telling;
use crate::time::{Span, Time};
use crate::unit::{Command, Decision, Outbox, Refusal, Unit};

/// A preparation that takes its node down with it is tried this often.
const MOST_LOST_PREPARATIONS: u8 = 5;

#[derive(Serialize, Deserialize)]
pub struct Run {
    id: UnitId,
    launch: Arc<Launch>,
    stage: Stage,
    /// In a row.
    lost_preparations: u8,
    /// Empty until it has been prepared.
    plan: Arc<Plan>,
    base: Option<Checkpoint>,
    tasks: BTreeMap<Name, Task>,
    roster: Roster,
    orders: Orders,
    pauses: Pauses,
    ledger: Ledger,
    notices: Notices,
    winding_up: Option<Ending>,
    ended: Option<(Ending, Time)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Stage {
    Unprepared,
    Preparing,
    Planned,
}

impl Run {
    pub fn id(&self) -> &UnitId {
        &self.id
    }

    pub fn launch(&self) -> &Arc<Launch> {
        &self.launch
    }

    /// Whether agents may yet start without any other agent's doing.
    fn is_preparing(&self) -> bool {
        !self.has_ended() && (self.stage != Stage::Planned || tasks::any_is_coming(self))
    }

    fn hear(&self, agent: AgentPath, word: FromAgent) -> Decision<Self> {
        if self.roster.get(&agent).is_none() {
            return Decision::nothing();
        }
        Decision::record(match word {
            FromAgent::Petition(key, petition, clock) => petitions::answer(self, agent, key, petition, clock),
            FromAgent::Ended(completion) => roster::after_completion(self, agent, completion),
            FromAgent::Paused(by) => vec![Event::AgentPaused { agent, by }],
            FromAgent::Heeded(number, heed) => vec![Event::OrderHeeded { number, agent, heed }],
            FromAgent::Wants { spent, total } => vec![Event::Booked(Entry::Wanted { agent, spent, total })],
            FromAgent::Returns { spent } => vec![Event::Booked(Entry::Returned { agent, spent })],
            FromAgent::Announces(happening, data) => vec![Event::Announced { happening, data }],
        })
    }

    fn after_preparation(&self, prepared: Prepared) -> Vec<Event> {
        match prepared {
            Prepared::Task(task, start) => Vec::from_iter(tasks::after_preparation(self, task, start)),
            _ if self.stage != Stage::Preparing => Vec::new(),
            Prepared::Run(Ok((plan, base))) => vec![Event::Planned(plan.into(), base)],
            Prepared::Run(Err(reason)) => vec![Event::Ended(Ending::Failed(reason))],
            // Without files not even an `always` task can start, but the pack's `notify` must still hear.
            Prepared::Unpinned(mut plan, reason) => {
                plan.tasks.values_mut().for_each(|task| task.join = Join::Passed);
                vec![Event::Planned(plan.into(), None), Event::WindingUp(Ending::Failed(reason))]
            }
        }
    }

    fn has_preparations_under_way(&self) -> bool {
        self.stage == Stage::Preparing || self.tasks.values().any(|task| matches!(task, Task::Preparing))
    }

    /// None while it is worth trying again.
    fn why_preparing_is_hopeless(&self) -> Option<String> {
        (self.lost_preparations >= MOST_LOST_PREPARATIONS)
            .then(|| format!("{MOST_LOST_PREPARATIONS} nodes in a row were lost while they prepared it"))
    }

    fn ending(&self) -> Option<Ending> {
        match self.stage {
            _ if self.has_ended() => None,
            Stage::Planned => tasks::ending(self).filter(|_| self.roster.workers().next().is_none()),
            Stage::Unprepared | Stage::Preparing => {
                self.winding_up.clone().or_else(|| self.why_preparing_is_hopeless().map(Ending::Failed))
            }
        }
    }
}

impl Unit for Run {
    type Opening = Arc<Launch>;
    type Event = RunEvent;
    type Effect = Prepare;
    type Outcome = Prepared;

    fn opening(content: Content) -> Option<Arc<Launch>> {
        match content {
            Content::Launch(launch) => Some(launch),
            _ => None,
        }
    }

    fn open(id: &UnitId, launch: &Arc<Launch>, _: Time) -> Self {
        Self {
            id: id.clone(),
            launch: launch.clone(),
            stage: Stage::Unprepared,
            lost_preparations: 0,
            plan: Arc::default(),
            base: None,
            tasks: BTreeMap::new(),
            roster: Roster::default(),
            orders: Orders::default(),
            pauses: Pauses::default(),
            ledger: Ledger::default(),
            notices: Notices::default(),
            winding_up: None,
            ended: None,
        }
    }

    fn decide(&self, command: Command<Prepared>, _: Time) -> Result<Decision<Self>, Refusal> {
        Ok(match command {
            Command::Loaded => {
                Decision::record(self.has_preparations_under_way().then_some(Event::PreparationsCutOff))
            }
            Command::Finished(prepared) => Decision::record(self.after_preparation(prepared)),
            Command::Control(letter, control) => {
                Decision::record(orders::take(self, letter, control)?).deferring_verdict()
            }
            Command::Letter(Content::FromAgent(agent, word)) => self.hear(agent, word),
            Command::Letter(Content::Allowance(allowance)) => {
                Decision::record([Event::Booked(Entry::Allowed(allowance))])
            }
            Command::Letter(Content::Replaced(series)) => Decision::record(orders::make_way(self, &series)),
            Command::Letter(_) => Decision::nothing(),
        })
    }

    fn conclude(&self, _: Time) -> Option<Decision<Self>> {
        let event = orders::relay_next(self)
            .or_else(|| self.ledger.next().map(Event::Booked))
            .or_else(|| tasks::advance(self))
            .or_else(|| notices::start_next(self))
            .or_else(|| orders::finish_next(self));
        match event {
            Some(event) => Some(Decision::record([event])),
            None => self.ending().map(|ending| Decision::record([Event::Ended(ending)]).cancelling()),
        }
    }

    fn work(&self, _: Time, _: &Name) -> Option<Decision<Self>> {
        match self.stage {
            _ if self.has_ended() => None,
            Stage::Unprepared => Some(Decision::start(Event::PreparationStarted(None), Prepare::Run)),
            Stage::Preparing => None,
            Stage::Planned => tasks::next_to_prepare(self).map(|order| {
                Decision::start(
                    Event::PreparationStarted(Some(order.task.clone())),
                    Prepare::Task(order.into()),
                )
            }),
        }
    }

    fn apply(&mut self, event: &RunEvent, at: Time, outbox: &mut Outbox) {
        self.fold(event, at, outbox);
    }

    fn needs(&self) -> &Needs {
        &self.launch.needs
    }

    fn alarm(&self, _: Time) -> Option<Time> {
        None
    }

    fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// A quick agent can then hand its completion over directly, and a busy run is not read again and again.
    fn linger(&self) -> Span {
        if self.has_ended() { Span::ZERO } else { Span::seconds(10) }
    }

    fn summary(&self) -> Change {
        Change::Run(Box::new(RunSummary {
            tasks: self.tasks.keys().cloned().collect(),
            finals: if self.has_ended() { self.plan.finals() } else { Vec::new() },
            ended: self.ended.clone(),
            announcements_heard: self.notices.heard,
            is_notifying: self.roster.live().any(AgentPath::is_a_notification),
            ..self.launch.as_ref().into()
        }))
    }

    fn tell(&self, event: &RunEvent) -> Option<Telling> {
        tell::tell(self, event)
    }
}
