//! What agents ask of their run. Who asks is known from the letter, and never from what a model wrote.

use std::fmt::Write;

use super::event::{Asker, Instruction};
use super::{Event, Run, roster};
use crate::budget::Clock;
use crate::conversation::ToolResult;
use crate::ids::{AgentPath, CallKey, Name};
use crate::letter::{Assignment, Needs, Order, Petition, Sender, Spawn};

/// From one agent to one other. It is what keeps peers from waking each other for ever.
const MOST_PEER_MESSAGES: u8 = 16;
const MOST_PEERS_LISTED: usize = 500;

enum Granted {
    Answer(String),
    Start(Box<Event>, String),
    /// The answer waits for what becomes of it.
    Order(Sender, AgentPath, Order),
}

pub fn answer(
    run: &Run,
    agent: AgentPath,
    key: Option<CallKey>,
    petition: Petition,
    clock: Clock,
) -> Vec<Event> {
    let answered = |result| key.map(|key| Event::Answered { agent: agent.clone(), key, result });
    match consider(run, &agent, petition, clock) {
        Err(reason) => Vec::from_iter(answered(ToolResult::refused(reason))),
        Ok(Granted::Answer(text)) => Vec::from_iter(answered(ToolResult::ok(text))),
        Ok(Granted::Start(started, text)) => {
            [*started].into_iter().chain(answered(ToolResult::ok(text))).collect()
        }
        Ok(Granted::Order(sender, target, order)) => {
            let asker = key.map_or(Asker::Nobody, |key| Asker::Call(agent.clone(), key));
            vec![Event::OrderTaken(Instruction {
                sender,
                asker,
                target: Some(target),
                order,
                clock: Some(clock),
            })]
        }
    }
}

fn consider(run: &Run, agent: &AgentPath, petition: Petition, clock: Clock) -> Result<Granted, String> {
    match petition {
        _ if !run.roster.is_at_work(agent) => Err("this agent is being ended".into()),
        Petition::Spawn(asked) => spawn(run, agent, *asked, clock),
        Petition::ListPeers => Ok(Granted::Answer(list_peers(run, agent))),
        Petition::Steer { agent: name, order } => match find(run, agent, &name, None) {
            Some(target) if target.is_within(agent) => {
                Ok(Granted::Order(Sender::Ancestor(agent.clone()), target, order))
            }
            _ => Err(format!(
                "`{name:.200}` is not one of this agent's descendants, and it may control only those; \
                 `list_agents` lists them"
            )),
        },
        Petition::MessagePeer { agent: name, text } => match find(run, agent, &name, agent.parent()) {
            Some(peer) if run.roster.peer_messages(agent, &peer) >= MOST_PEER_MESSAGES => Err(format!(
                "this agent has already sent {peer} {MOST_PEER_MESSAGES} messages, which is the limit"
            )),
            Some(peer) => Ok(Granted::Order(Sender::Peer(agent.clone()), peer, Order::Message(text))),
            None => Err(format!("there is no peer `{name:.200}`; `list_peers` lists them")),
        },
    }
}

/// None unless `other` is in the asker's team. Those who work and those who review them are kept apart.
fn role_of_a_teammate<'a>(run: &'a Run, asker: &AgentPath, other: &AgentPath) -> Option<&'a Name> {
    let member =
        run.roster.get(other).filter(|_| other != asker && other.is_reserved() == asker.is_reserved())?;
    member.assignment.job.role()
}

/// The agent that a model means by an item's name or an address.
fn find(run: &Run, asker: &AgentPath, text: &str, among: Option<AgentPath>) -> Option<AgentPath> {
    let text = text.strip_prefix(&format!("{}/", run.id.run)).unwrap_or(text);
    let relative = among.iter().chain([asker]).map(|parent| format!("{parent}/{text}"));
    let mut candidates = relative.chain([text.to_owned()]).filter_map(|text| text.parse::<AgentPath>().ok());
    candidates.find(|agent| role_of_a_teammate(run, asker, agent).is_some())
}

fn spawn(
    run: &Run,
    parent: &AgentPath,
    Spawn { item, job, files }: Spawn,
    clock: Clock,
) -> Result<Granted, String> {
    let agent = parent.child(&item);
    let above = &run.roster.get(parent).ok_or("this agent is not on the run's roster")?.assignment;
    if let Some(known) = run.roster.get(&agent) {
        if known.assignment.job.role() != job.role() {
            return Err(format!(
                "the item `{item}` belongs to an agent of another role; choose another name"
            ));
        }
        let status = known.status();
        return Ok(Granted::Answer(format!(
            "The agent `{item}` exists already, as {agent}, and is {status}. No other was started."
        )));
    }
    // A Mission's continuations bound its reviewers.
    if !job.is_a_review() {
        room_below(run, above)?;
    }
    let role = job.role().and_then(|role| run.plan.roles.get(role)).ok_or("the pack has no such role")?;
    let needs = Needs { labels: above.needs.labels.clone(), ..role.needs.clone() };
    let child = Assignment {
        item: above.item.clone(),
        ancestors: above.ancestors.iter().chain(above.job.role()).cloned().collect(),
        files,
        ..roster::assignment(run, job, needs, above.inputs.clone(), clock)
    };
    let text = format!(
        "Started the agent `{item}`, as {agent}. You will be told when it ends; `wait_agents` waits for that."
    );
    Ok(Granted::Start(roster::start(run, agent, child).into(), text))
}

fn room_below(run: &Run, parent: &Assignment) -> Result<(), String> {
    let (depth, agents) = (run.plan.depth, run.plan.agents);
    if parent.ancestors.len() >= depth.into() {
        Err(format!(
            "the run's depth limit of {depth} (`limits.depth`) has been reached; do this work yourself"
        ))
    } else if run.roster.spawned >= agents {
        Err(format!(
            "the run's limit of {agents} spawned agents (`limits.agents`) has been reached; do this work yourself, \
             or message one of those that exist"
        ))
    } else {
        Ok(())
    }
}

fn list_peers(run: &Run, asker: &AgentPath) -> String {
    let describe =
        |agent| Some((agent, role_of_a_teammate(run, asker, agent)?, run.roster.get(agent)?.status()));
    let mut peers = run.roster.names().filter_map(describe);
    let mut text = format!("You are {asker}. The other agents of this run:");
    for (agent, role, status) in peers.by_ref().take(MOST_PEERS_LISTED) {
        let _ = write!(text, "\n{agent} ({role}): {status}");
    }
    match peers.count() {
        0 => text,
        more => format!("{text}\nand {more} more"),
    }
}
