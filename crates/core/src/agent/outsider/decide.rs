//! What follows from what an outside agent is heard to do.

use serde_json::json;

use super::{Connection, DeedState, Heard, OutsideEffect, OutsideEvent, Stage, prompt};
use crate::agent::{Agent, AgentEffect as Effect, AgentEvent as Event};
use crate::conversation::Reply;
use crate::unit::Decision;

/// A prompt is listened to until it ends, also through a pause or a drain, as any call that is under way.
pub fn hear(agent: &Agent, heard: Heard) -> Decision<Agent> {
    let then = |events: Vec<OutsideEvent>, effect| Decision {
        effects: vec![Effect::Outside(effect)],
        ..Decision::record(events.into_iter().map(Event::Outside))
    };
    match heard {
        Heard::Nothing => Decision::nothing(),
        Heard::Connected(connection) => {
            let told = if matches!(connection, Connection::New(_)) { 0 } else { agent.outsider.told };
            then(
                vec![OutsideEvent::Connected(connection)],
                OutsideEffect::Prompt(prompt::compose(agent, told)),
            )
        }
        Heard::Doings(doings) => {
            then(doings.into_iter().map(OutsideEvent::Did).collect(), OutsideEffect::Listen)
        }
        Heard::Suspended { reason, tokens, unanswered } => Decision::record(
            [
                OutsideEvent::Unanswered(unanswered),
                OutsideEvent::BrokenOff(match agent.has_overspent() {
                    true => "it had used up its share of the budget".into(),
                    false => reason,
                }),
                OutsideEvent::Suspended(tokens),
            ]
            .map(Event::Outside),
        ),
    }
}

/// An agent that is halted or has overspent is allowed nothing new. Its prompt is about to be suspended.
pub fn next_answer(agent: &Agent) -> Option<Decision<Agent>> {
    let (deed, allows) = agent.outsider.open.iter().find_map(|open| match open.state {
        DeedState::Allowed if agent.halt.is_none() && !agent.has_overspent() => {
            Some((open.deed.id.clone(), true))
        }
        DeedState::Refused(_) => Some((open.deed.id.clone(), false)),
        _ => None,
    })?;
    Some(Decision::start(
        Event::Outside(OutsideEvent::Answered(deed.clone())),
        Effect::Outside(OutsideEffect::Answer { deed, allows }),
    ))
}

/// A prompt that has shown no sign of being taken up is simply sent again.
pub fn break_off(agent: &Agent, reason: &str) -> Option<Event> {
    (agent.outsider.stage == Stage::Working).then(|| Event::Outside(OutsideEvent::BrokenOff(reason.into())))
}

/// Approvals outlast a crash, but not an interrupt.
pub fn drop_requests(agent: &Agent) -> Option<Event> {
    let has_any = !agent.outsider.open.is_empty() || !agent.outsider.passes.is_empty();
    has_any.then_some(Event::Outside(OutsideEvent::RequestsDropped))
}

/// The reply keeps the account of its deeds, for a session that has to be rebuilt.
pub fn complete(agent: &Agent, mut reply: Reply) -> Reply {
    let outsider = &agent.outsider;
    // Some end with a deed, such as ticking off their plan. Others end at once when they are refused.
    if reply.text.is_empty() && reply.calls.is_empty() && outsider.refusals.is_empty() {
        reply.text.clone_from(&outsider.last_said);
    }
    if !outsider.account.is_empty() {
        reply.raw = json!(outsider.account.iter().map(|entry| &entry.line).collect::<Vec<_>>()).to_string();
    }
    reply
}
