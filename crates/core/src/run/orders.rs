//! Orders on their way: whom each is for, and what became of it. Its verdict waits until every agent that it
//! concerns has recorded it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::event::{Asker, Instruction};
use super::ledger::Entry;
use super::roster::Member;
use super::{Event, Run, Stage, tasks};
use crate::budget::Amount;
use crate::ids::{AgentPath, LetterId, Name};
use crate::letter::{Control, Ending, Heed, Order, Revival, Sender};
use crate::mistake::Mistake;
use crate::time::Span;
use crate::unit::{Refusal, Unit};

const MOST_OPEN: usize = 10_000;
const LONGEST_RETRY_DELAY: Span = Span::seconds(300);

#[derive(Default, Serialize, Deserialize)]
pub struct Orders {
    open: BTreeMap<u32, Open>,
    taken: u32,
    /// How often people have stopped the run.
    pub stops: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Open {
    pub instruction: Instruction,
    /// None until it has been relayed.
    awaited: Option<BTreeSet<AgentPath>>,
    was_obeyed: bool,
    refusal: Option<String>,
}

impl Instruction {
    /// One that no person or agent gave, and whose verdict nobody waits for.
    pub(super) fn of_the_runtime(order: Order, target: Option<&AgentPath>, reason: &str) -> Self {
        let sender = Sender::Runtime(reason.into());
        Self { sender, asker: Asker::Nobody, target: target.cloned(), order, clock: None }
    }

    /// Whether it also reaches the agents that start while it is on its way.
    fn spreads(&self) -> bool {
        matches!(self.order, Order::Pause | Order::Resume(_) | Order::InterruptAll)
    }

    pub(super) fn covers(&self, agent: &AgentPath) -> bool {
        self.target.as_ref().is_none_or(|target| agent.is_within(target))
    }
}

impl Orders {
    pub fn get(&self, number: u32) -> Option<&Instruction> {
        self.open.get(&number).map(|open| &open.instruction)
    }

    pub fn take(&mut self, instruction: &Instruction) {
        self.taken += 1;
        self.stops += u32::from(instruction.order == Order::Stop && instruction.sender.is_a_person());
        let was_obeyed = match instruction.order {
            Order::Resume(added) => added != Amount::NOTHING,
            _ => instruction.order == Order::Stop,
        };
        self.open.insert(
            self.taken,
            Open { instruction: instruction.clone(), awaited: None, was_obeyed, refusal: None },
        );
    }

    pub fn relay(&mut self, number: u32, to: &[AgentPath]) {
        if let Some(open) = self.open.get_mut(&number) {
            open.awaited.get_or_insert_default().extend(to.iter().cloned());
        }
    }

    /// Those that an agent which starts now must hear too.
    pub fn spreading_to(&self, agent: &AgentPath) -> Vec<u32> {
        let reaches = |open: &Open| {
            open.awaited.is_some() && open.instruction.spreads() && open.instruction.covers(agent)
        };
        self.open.iter().filter(|(_, open)| reaches(open)).map(|(number, _)| *number).collect()
    }

    pub fn note(&mut self, number: u32, agent: &AgentPath, heed: &Heed) {
        let Some(open) = self.open.get_mut(&number) else { return };
        open.awaited.iter_mut().for_each(|awaited| _ = awaited.remove(agent));
        match (heed, &open.instruction.order) {
            (Heed::Obeyed, _) => open.was_obeyed = true,
            (Heed::Refused(refusal), _) => _ = open.refusal.get_or_insert_with(|| refusal.clone()),
            (Heed::Missed, Order::Message(_) | Order::Redirect(_) | Order::Reopen | Order::Retry)
                if open.awaited.as_ref().is_some_and(BTreeSet::is_empty) && !open.was_obeyed =>
            {
                open.awaited = None
            }
            (Heed::Missed, _) => {
                _ = open.refusal.get_or_insert_with(|| format!("the agent {agent} has already ended"))
            }
        }
    }

    pub fn finish(&mut self, number: u32) -> Option<Instruction> {
        self.open.remove(&number).map(|open| open.instruction)
    }
}

pub fn take(
    run: &Run,
    letter: LetterId,
    Control { by, agent, order }: Control,
) -> Result<Vec<Event>, Refusal> {
    if run.has_ended() {
        return Err(Refusal("the run has already ended".into()));
    }
    if run.orders.open.len() >= MOST_OPEN && order != Order::Stop {
        return Err(Refusal(format!("{MOST_OPEN} orders are already on their way to this run's agents")));
    }
    let first = match &order {
        Order::Settle(..) => return Err(Refusal("that does not wait at the run itself".into())),
        Order::Stop if agent.is_some() => {
            return Err(Refusal("`stop` is for a whole run, and `close` for an agent".into()));
        }
        Order::Stop => Some(Event::WindingUp(Ending::Stopped(format!("stopped by {by}")))),
        Order::Mission(_, terms) => {
            terms.check(run.plan.roles.keys()).map_err(|mistake| Refusal(mistake.with_fix()))?;
            None
        }
        Order::Resume(added) if *added != Amount::NOTHING => {
            if run.stage != Stage::Planned {
                return Err(Refusal("the run has not started, so it has no budget to add to yet".into()));
            }
            agent.iter().try_for_each(|agent| known(run, agent).map(drop)).map_err(Refusal)?;
            Some(Event::Booked(Entry::Raised { agent: agent.clone(), by: *added }))
        }
        _ => None,
    };
    let instruction = Instruction {
        sender: Sender::Person(by),
        asker: Asker::Controller(letter),
        target: agent,
        order,
        clock: None,
    };
    Ok(first.into_iter().chain([Event::OrderTaken(instruction)]).collect())
}

/// No person is behind this stop, so it does not pass over a call that is in doubt.
pub fn make_way(run: &Run, series: &Name) -> Vec<Event> {
    let reason = format!("a later firing of {series} replaced it");
    let ending = Ending::Stopped(format!("stopped because {reason}"));
    let stop = Instruction::of_the_runtime(Order::Stop, None, &reason);
    if run.has_ended() { Vec::new() } else { vec![Event::WindingUp(ending), Event::OrderTaken(stop)] }
}

fn known<'a>(run: &'a Run, agent: &AgentPath) -> Result<&'a Member, String> {
    run.roster.get(agent).ok_or_else(|| match run.tasks.contains_key(agent.as_ref()) {
        true => format!(
            "the task `{agent}` has no agent at that address; `tenure show` lists those that there are"
        ),
        false => Mistake::unknown("agent", agent, run.roster.names().take(20)).with_fix(),
    })
}

/// Sends the oldest order that can go now to those that it concerns.
pub fn relay_next(run: &Run) -> Option<Event> {
    let mut undecided = run.orders.open.iter().filter(|(_, open)| open.awaited.is_none());
    undecided.find_map(|(&number, Open { instruction, .. })| {
        Some(match recipients(run, instruction).transpose()? {
            Ok((to, revival)) => Event::OrderRelayed { number, to, revival },
            Err(refusal) => Event::OrderDone { number, refusal: Some(refusal) },
        })
    })
}

pub fn finish_next(run: &Run) -> Option<Event> {
    let is_heard = |open: &Open| {
        let waits_for_more =
            open.instruction.spreads() && open.instruction.target.is_none() && run.is_preparing();
        open.awaited.as_ref().is_some_and(BTreeSet::is_empty) && !waits_for_more
    };
    let (&number, open) = run.orders.open.iter().find(|(_, open)| is_heard(open))?;
    Some(Event::OrderDone { number, refusal: open.refusal.clone().filter(|_| !open.was_obeyed) })
}

type Recipients = (Vec<AgentPath>, Option<Revival>);

/// None while the agent that it is for may be about to start.
fn recipients(
    run: &Run,
    instruction @ Instruction { target, order, .. }: &Instruction,
) -> Result<Option<Recipients>, String> {
    let (roster, to) =
        (&run.roster, |agents: Vec<&AgentPath>| Ok(Some((agents.into_iter().cloned().collect(), None))));
    let covered = || roster.workers().filter(|agent| instruction.covers(agent));
    let names_a_tree = target.as_ref().is_none_or(|target| roster.within(target).next().is_some());
    match order {
        Order::Stop if target.is_some() => return to(covered().collect()),
        Order::Stop => return to(covered().filter(|agent| !run.is_spared(agent.task())).collect()),
        Order::Pause | Order::InterruptAll | Order::Resume(_) if names_a_tree => {
            return match (covered().next(), target) {
                (None, Some(target)) => Err(format!("the agent {target} has already ended")),
                _ => to(covered().collect()),
            };
        }
        _ => {}
    }
    let is_there = target
        .as_ref()
        .map_or_else(|| roster.workers().next().is_some(), |target| roster.get(target).is_some());
    if !is_there && (run.is_preparing() || tasks::advance(run).is_some()) {
        return Ok(None);
    }
    let agent = match target {
        Some(target) => target,
        None => match (
            roster.workers().filter(|agent| roster.root_of(agent) == *agent).collect::<Vec<_>>(),
            order,
        ) {
            (roots, _) if roots.is_empty() => return Err("no agent of this run is at work".into()),
            (roots, _) if roots.len() == 1 => roots[0],
            (roots, Order::Interrupt(_) | Order::Retry) => return to(roots),
            (roots, _) => {
                return Err(format!(
                    "{} root agents are at work; name one, as in {}/{}",
                    roots.len(),
                    run.id.run,
                    roots[0]
                ));
            }
        },
    };
    let member = known(run, agent)?;
    match (&member.ending, order) {
        (Some(_), _) if member.parent.is_none() && !matches!(instruction.sender, Sender::Runtime(_)) => {
            Err(format!(
                "the agent {agent} has ended, and so has its part in its task; `fork` or `rerun` goes on from there"
            ))
        }
        (_, Order::Close) if member.is_closed => Err(format!("the agent {agent} is closed already")),
        (_, Order::Close) => {
            to(roster.within(agent).filter(|(_, member)| !member.is_closed).map(|(agent, _)| agent).collect())
        }
        (None, _) => to(vec![agent]),
        (Some(ending), _) => revival(run, instruction, agent, member, ending)
            .map(|revival| Some((vec![agent.clone()], Some(revival)))),
    }
}

/// The terms on which an order starts the next attempt of an agent that has ended.
fn revival(
    run: &Run,
    Instruction { sender, order, clock, .. }: &Instruction,
    agent: &AgentPath,
    member: &Member,
    ending: &Ending,
) -> Result<Revival, String> {
    let is_orphan = member.parent.as_ref().is_some_and(|parent| !run.roster.is_at_work(parent));
    let refusal = match (order, member.is_closed) {
        _ if member.assignment.job.is_a_review() && member.parent.is_some() => Some("has given its review"),
        _ if is_orphan => Some("has ended, and so has its parent"),
        (Order::Reopen, true) => None,
        (Order::Reopen, false) => Some("is not closed"),
        (_, true) => Some("is closed; reopen it first"),
        (Order::Retry, _) => (*ending == Ending::Succeeded)
            .then_some("has completed, so there is nothing to retry; a message gives it more to do"),
        (Order::Message(_), _) if matches!(sender, Sender::Peer(_)) => (*ending != Ending::Succeeded)
            .then_some("has ended without completing, and only an ancestor can start it again"),
        (Order::Message(_) | Order::Redirect(_), _) => None,
        _ => Some("has already ended"),
    };
    if let Some(refusal) = refusal {
        return Err(format!("the agent {agent} {refusal}"));
    }
    let delay = match sender {
        Sender::Runtime(_) => Span::from_millis(250 << member.retries.min(12)).min(LONGEST_RETRY_DELAY),
        _ => Span::ZERO,
    };
    let allowance = tasks::allowance(run, agent, &member.assignment.job, member.parent.is_none());
    // The time since it ended has passed for it too, or restarting children would outrun any time limit.
    let clock = match (sender, clock) {
        (Sender::Ancestor(_), Some(theirs)) => *theirs,
        (_, Some(theirs)) => member.clock.at_least(theirs.elapsed),
        (_, None) => member.clock,
    };
    Ok(Revival { clock: clock.within(allowance.map(|allowance| allowance + delay)), delay })
}
