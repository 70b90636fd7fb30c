//! A run's agents: who exists, who is at work, and what follows when one starts or ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event::Instruction;
use super::ledger::Cap;
use super::{Event, Run, notices, tasks};
use crate::budget::{Amount, Clock};
use crate::checkpoint::Files;
use crate::ids::{AgentPath, Name};
use crate::letter::{Assignment, Completion, Ending, Job, Needs, Order, SharedInputs};
use crate::view::{AgentStatus, Usage};

#[derive(Default, Serialize, Deserialize)]
pub struct Roster {
    members: BTreeMap<AgentPath, Member>,
    live: BTreeSet<AgentPath>,
    /// By agents, and so against the run's limit.
    pub spawned: u32,
    peer_messages: BTreeMap<(AgentPath, AgentPath), u8>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub assignment: Arc<Assignment>,
    pub parent: Option<AgentPath>,
    /// Its clock when it last started or ended, without its own time limit.
    pub clock: Clock,
    /// None while it is live.
    pub ending: Option<Ending>,
    pub usage: Usage,
    pub retries: u32,
    pub is_closed: bool,
    /// It has been told to end, so it may start nothing.
    pub is_leaving: bool,
}

impl Roster {
    pub fn get(&self, agent: &AgentPath) -> Option<&Member> {
        self.members.get(agent)
    }

    pub fn member(&mut self, agent: &AgentPath) -> &mut Member {
        self.members.get_mut(agent).expect("events name only agents that have started")
    }

    pub fn live(&self) -> impl Iterator<Item = &AgentPath> {
        self.live.iter()
    }

    /// The live ones that the run waits for.
    pub fn workers(&self) -> impl Iterator<Item = &AgentPath> {
        self.live().filter(|agent| !agent.is_a_notification())
    }

    /// It is live, and has not been told to end.
    pub fn is_at_work(&self, agent: &AgentPath) -> bool {
        self.get(agent).is_some_and(|member| member.ending.is_none() && !member.is_leaving)
    }

    pub fn has_live_within(&self, root: &AgentPath) -> bool {
        self.live.range(root..).next().is_some_and(|agent| agent.is_within(root))
    }

    pub fn within<'a>(&'a self, root: &'a AgentPath) -> impl Iterator<Item = (&'a AgentPath, &'a Member)> {
        self.members.range(root..).take_while(|(agent, _)| agent.is_within(root))
    }

    pub fn names(&self) -> impl Iterator<Item = &AgentPath> {
        self.members.keys().filter(|agent| !agent.is_a_notification())
    }

    pub fn root_of<'a>(&'a self, agent: &'a AgentPath) -> &'a AgentPath {
        std::iter::successors(Some(agent), |agent| self.members[*agent].parent.as_ref())
            .last()
            .unwrap_or(agent)
    }

    pub fn usage_of(&self, task: &Name) -> Usage {
        self.within(&task.clone().into()).fold(Usage::NONE, |sum, (_, member)| sum + member.usage)
    }

    pub fn enrol(&mut self, agent: &AgentPath, assignment: &Arc<Assignment>, clock: Clock) {
        let parent = agent.parent().filter(|parent| self.members.contains_key(parent));
        self.spawned += u32::from(parent.is_some() && !assignment.job.is_a_review());
        let member = Member {
            assignment: assignment.clone(),
            parent,
            clock,
            ending: None,
            usage: Usage::NONE,
            retries: 0,
            is_closed: false,
            is_leaving: false,
        };
        self.members.insert(agent.clone(), member);
        self.live.insert(agent.clone());
    }

    pub fn note_end(&mut self, agent: &AgentPath, completion: &Completion) {
        self.live.remove(agent);
        let member = self.member(agent);
        (member.ending, member.usage, member.is_leaving) =
            (Some(completion.ending.clone()), completion.usage, false);
        member.clock = member.clock.at_least(completion.elapsed);
    }

    pub fn revive(&mut self, agent: &AgentPath) {
        self.live.insert(agent.clone());
        let member = self.member(agent);
        (member.ending, member.is_closed) = (None, false);
    }

    pub fn peer_messages(&self, from: &AgentPath, to: &AgentPath) -> u8 {
        self.peer_messages.get(&(from.clone(), to.clone())).copied().unwrap_or_default()
    }

    pub fn count_peer_message(&mut self, from: &AgentPath, to: &AgentPath) {
        *self.peer_messages.entry((from.clone(), to.clone())).or_default() += 1;
    }
}

impl Member {
    pub fn status(&self) -> AgentStatus {
        match &self.ending {
            _ if self.is_closed => AgentStatus::Closed,
            Some(ending) => ending.into(),
            None => AgentStatus::Running,
        }
    }
}

/// One with no files, and nothing from the ledger yet.
pub fn assignment(run: &Run, job: Job, needs: Needs, inputs: SharedInputs, clock: Clock) -> Assignment {
    Assignment {
        announces: !matches!(job, Job::Notice(_)) && notices::concern_agents(&run.plan),
        job,
        revision: run.launch.request.revision,
        inputs,
        item: None,
        ancestors: Vec::new(),
        needs,
        files: Files::default(),
        grant: Amount::NOTHING,
        needs_price: false,
        clock,
        dry_run: run.launch.request.dry_run,
        memory: None,
        paused_by: None,
    }
}

/// The limits of its role and of its Mission.
pub fn own_cap(run: &Run, job: &Job) -> Cap {
    let role = job.role().and_then(|role| run.plan.roles.get(role));
    let budgets =
        role.map(|role| role.limits).into_iter().chain(job.mission().map(|mission| mission.budget()));
    let crowd = if role.is_some_and(|role| role.spawns) {
        run.plan.crowd()
    } else {
        1 + u64::from(job.mission().is_some())
    };
    Cap::new(budgets.map(|budget| budget.amount()).fold(Amount::PLENTY, Amount::least), crowd)
}

/// Gives an agent its first grant and its time, and starts it.
pub fn start(run: &Run, agent: AgentPath, mut assignment: Assignment) -> Event {
    if assignment.job.role().is_some() {
        (assignment.grant, assignment.needs_price) =
            run.ledger.opening(&agent, &own_cap(run, &assignment.job));
    }
    let is_root = agent.parent().is_none_or(|parent| run.roster.get(&parent).is_none());
    let outer = assignment.clock;
    assignment.clock = outer.within(tasks::allowance(run, &agent, &assignment.job, is_root));
    Event::AgentStarted { agent, assignment: assignment.into(), outer }
}

pub fn after_completion(run: &Run, agent: AgentPath, completion: Arc<Completion>) -> Vec<Event> {
    let member = &run.roster.members[&agent];
    if member.ending.is_some() {
        return Vec::new();
    }
    let order = |reason, target, order| Event::OrderTaken(Instruction::of_the_runtime(order, target, reason));
    let is_notice = matches!(member.assignment.job, Job::Notice(_));
    let is_exempt = is_notice || run.is_spared(agent.task());
    let is_out_of_time =
        matches!(completion.ending, Ending::TimedOut(_)) && completion.elapsed >= member.clock.limit;
    let retries = if is_notice {
        notices::RETRIES
    } else {
        run.plan.tasks.get(agent.task()).map_or(0, |task| task.retries)
    };
    let is_retried = member.parent.is_none()
        && member.retries < retries
        && completion.ending.is_worth_a_retry()
        && !is_out_of_time
        && !member.is_leaving
        && (is_exempt || run.winding_up.is_none());

    let mut events = vec![Event::AgentEnded {
        agent: agent.clone(),
        completion: completion.clone(),
        is_final: !is_retried,
    }];
    if is_out_of_time && member.parent.is_none() && !is_exempt && run.winding_up.is_none() {
        let reason = format!(
            "the run has used up its {}; `limits.time` at the top of the pack sets it",
            run.plan.time
        );
        events.extend([
            Event::WindingUp(Ending::TimedOut(reason)),
            order("the run's time is used up", None, Order::Stop),
        ]);
    } else if run.roster.within(&agent).skip(1).any(|(below, _)| run.roster.is_at_work(below)) {
        events.push(order("its parent has ended", Some(&agent), Order::Stop));
    }
    events.extend(is_retried.then(|| order("its task has retries left", Some(&agent), Order::Retry)));
    events
}
