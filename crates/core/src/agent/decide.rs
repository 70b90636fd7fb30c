//! What an agent makes of each thing that reaches it.

use super::calls::CallState;
use super::purse::Dealing;
use super::recovery::{after_call, after_probe, backoff, ended, fail, late_outcome, leave, recover};
use super::{
    Agent, AgentEvent as Event, AgentOutcome, CallOutcome, Halt, Phase, Preflight, Readiness, boundary,
    compaction, orders, outsider,
};
use crate::conversation::{FailureKind, ModelFailure, Reply};
use crate::letter::{Content, Control, Ending, FromRun, Sender};
use crate::pack::{Ruling, ToolEnd};
use crate::time::{Span, Time};
use crate::unit::{Command, Decision, Refusal, Unit};

const MODEL_RETRIES: u8 = 5;
const TRUNCATION_RETRIES: u8 = 2;

pub fn decide(agent: &Agent, command: Command<AgentOutcome>, now: Time) -> Result<Decision<Agent>, Refusal> {
    Ok(match command {
        Command::Letter(Content::FromRun(word)) => hear(agent, word, now),
        Command::Letter(Content::LateOutcome { key, result }) => late_outcome(agent, key, result),
        Command::Letter(Content::Thawed { by, frozen_at }) if !agent.has_ended() => {
            Decision::record([Event::Thawed { by, frozen_at }])
        }
        Command::Control(..) if agent.has_ended() => {
            return Err(Refusal("the agent has already ended".into()));
        }
        Command::Control(_, Control { by, order, .. }) => {
            orders::obey(agent, Sender::Person(by), order, now)?
        }
        Command::Loaded if !agent.has_ended() => Decision::record(recover(agent, now)),
        Command::Finished(outcome) if !agent.has_ended() && awaits(agent, &outcome) => {
            take(agent, outcome, now)
        }
        Command::Loaded | Command::Finished(_) | Command::Letter(_) => Decision::nothing(),
    })
}

/// An agent that has ended still keeps up with its run, since it may be started again.
fn hear(agent: &Agent, word: FromRun, now: Time) -> Decision<Agent> {
    let may_halt = agent.halt.is_none() && agent.leaving.is_none() && !agent.has_ended();
    match word {
        FromRun::Relay(relay) => orders::heed(agent, relay, now),
        FromRun::Child(item, news) => Decision::record([Event::HeardOf(item, news)]),
        FromRun::Answer(key, result) => {
            let mut petitioned =
                agent.call_states().filter(|(_, state)| matches!(state, CallState::Petitioned));
            let call = petitioned.find(|(call, _)| agent.transcript.turn().call_key(&agent.id, *call) == key);
            Decision::record(call.map(|(call, _)| ended(call, result)))
        }
        FromRun::Grant(ceiling) => {
            Decision::record(agent.purse.is_waiting().then_some(Event::Purse(Dealing::Granted(ceiling))))
        }
        // One that has asked for more, or has ended, has already given up the rest.
        FromRun::Recall => Decision::record(
            (!agent.purse.is_waiting() && !agent.has_ended()).then_some(Event::Purse(Dealing::Recalled)),
        ),
        FromRun::Denial { .. } if !agent.purse.is_waiting() => Decision::nothing(),
        FromRun::Denial { reason, waits } => match (may_halt, waits) {
            (true, true) => Decision::record([Event::Halted(Halt::Budget(reason))]),
            (true, false) => leave(agent, Ending::GivenUp(reason), now),
            (false, _) => Decision::nothing(),
        }
        .then(Event::Purse(Dealing::Denied)),
        FromRun::Paused(by) => Decision::record(may_halt.then_some(Event::Halted(Halt::Paused { by }))),
        FromRun::Shortage(reason) => {
            Decision::record(may_halt.then_some(Event::Halted(Halt::Budget(reason))))
        }
    }
}

/// An outcome can be on its way when an interrupt or a stop accounts for its work, which must not count twice.
fn awaits(agent: &Agent, outcome: &AgentOutcome) -> bool {
    let state = |index: usize| agent.calls()?.state(index);
    match outcome {
        AgentOutcome::Preflight(_) | AgentOutcome::Unbriefed(_) => agent.preflight == Preflight::Running,
        AgentOutcome::Model(_) | AgentOutcome::Withdrawn | AgentOutcome::Outside(_) => {
            matches!(agent.phase, Phase::Asking { .. })
        }
        AgentOutcome::Call(CallOutcome { index, end, .. }) => match state(*index) {
            Some(CallState::Started) => true,
            // Better than anything that a probe or a person could find out.
            Some(state) if state.is_unsettled() => !matches!(end, ToolEnd::Broken(_)),
            _ => false,
        },
        AgentOutcome::Probe { index, .. } => state(*index).is_some_and(CallState::is_being_probed),
        AgentOutcome::Fatal(_) => true,
    }
}

fn take(agent: &Agent, outcome: AgentOutcome, now: Time) -> Decision<Agent> {
    match outcome {
        AgentOutcome::Preflight(readiness) => after_preflight(agent, readiness),
        AgentOutcome::Unbriefed(reason) => leave(agent, Ending::GivenUp(reason), now),
        AgentOutcome::Fatal(reason) => fail(agent, reason),
        AgentOutcome::Model(Ok((reply, rulings))) => Decision::record([after_reply(agent, reply, rulings)]),
        AgentOutcome::Model(Err(failure)) => {
            let broken_off = outsider::decide::break_off(agent, &failure.detail);
            Decision::record(broken_off.into_iter().chain(after_model_failure(agent, failure, now)))
        }
        AgentOutcome::Outside(heard) => outsider::decide::hear(agent, heard),
        AgentOutcome::Withdrawn => Decision::record([Event::ModelWithdrawn]),
        AgentOutcome::Call(outcome) => {
            Decision::record(agent.calls().map(|calls| after_call(agent, calls, outcome, now)))
        }
        AgentOutcome::Probe { index, finding } => {
            Decision::record(agent.calls().and_then(|calls| after_probe(agent, calls, index, finding, now)))
        }
    }
}

fn after_preflight(agent: &Agent, Readiness { model, brief, set_up }: Readiness) -> Decision<Agent> {
    let verdict = match (&agent.model, model) {
        (Some(was), Some(is)) if was.identity != is.identity => {
            Event::Halted(Halt::Drift { was: was.identity.clone(), is: is.identity })
        }
        (_, Some(model)) if agent.assignment.needs_price && model.price.is_none() => {
            return fail(
                agent,
                format!(
                    "a dollar limit covers this agent, and the model {} has no `price` in the config",
                    model.identity
                ),
            );
        }
        (_, model) => {
            Event::PreflightPassed { model, brief: brief.filter(|_| agent.brief.is_none()).map(Box::new) }
        }
    };
    Decision::record(set_up.map(Event::FilesSetUp)).then(verdict)
}

fn after_reply(agent: &Agent, reply: Reply, rulings: Vec<Ruling>) -> Event {
    match (&agent.phase, &agent.model) {
        (Phase::Asking { summary: Some(until), .. }, Some(model)) => Event::Compacted {
            summary: compaction::summary(agent, model, *until, &reply.text),
            tokens: reply.tokens,
        },
        _ if agent.is_an_outsider() => {
            Event::Replied { reply: outsider::decide::complete(agent, reply).into(), rulings }
        }
        _ => Event::Replied { reply: reply.into(), rulings },
    }
}

fn after_model_failure(agent: &Agent, failure: ModelFailure, now: Time) -> Vec<Event> {
    let (troubles, detail) = (&agent.troubles, &failure.detail);
    let failed_until = |retry_at| Event::ModelFailed { failure: failure.clone(), retry_at };
    let retry = |wait: Span| vec![failed_until(Some(now + wait))];
    let give_up = |reason: String| vec![failed_until(None), boundary::give_up(agent, reason)];
    let may_retry = troubles.failed_calls < MODEL_RETRIES;
    match failure.kind {
        // However many there are. The run's time limit is their bound.
        FailureKind::RateLimited { retry_after } => {
            let least = Span::from_millis(50 << troubles.limited_calls.min(5));
            retry(
                retry_after.map_or_else(|| backoff(agent, troubles.limited_calls, 7), |wait| wait.max(least)),
            )
        }
        FailureKind::Unavailable { retry_after: Some(wait) } if may_retry => retry(wait),
        FailureKind::Unavailable { .. } | FailureKind::Broken if may_retry => {
            retry(backoff(agent, troubles.failed_calls, 4))
        }
        FailureKind::Declined(_) if may_retry => retry(Span::ZERO),
        FailureKind::Unavailable { .. } | FailureKind::Broken | FailureKind::Declined(_) => {
            give_up(format!("{} model calls in a row failed: {detail}", troubles.failed_calls + 1))
        }
        FailureKind::Truncated { .. } if troubles.truncated_calls < TRUNCATION_RETRIES => retry(Span::ZERO),
        FailureKind::Truncated { .. } => {
            give_up("the model's replies keep reaching its output limit; raise `max_output_tokens`".into())
        }
        // Compaction is next, and has its own bound.
        FailureKind::Overflow | FailureKind::Outgrown { .. } => vec![failed_until(None)],
        FailureKind::Rejected { .. } => give_up(format!("the model gave no reply: {detail}")),
        FailureKind::Unauthorized => {
            vec![failed_until(None), Event::Halted(Halt::Unauthorized { detail: detail.clone() })]
        }
    }
}
