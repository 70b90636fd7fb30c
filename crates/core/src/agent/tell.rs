//! An agent's events as `logs` and live progress show them.

use serde_json::{Value, json};

use super::event::Note;
use super::mission::{MissionEvent, Verdict};
use super::{Agent, AgentEvent as Event, Brief, ModelFacts, Product, outsider};
use crate::conversation::{Reply, ToolCall};
use crate::letter::ChildNews;
use crate::pack::Ruling;
use crate::story::Telling;

pub fn tell(agent: &Agent, event: &Event) -> Option<Telling> {
    let turn = agent.transcript.turn();
    let about = |kind: &str, index: usize, text: &dyn Fn(&ToolCall) -> String, mut data: Value| {
        let call = agent.calls()?.asked_for(index);
        data["turn"] = turn.0.into();
        data["tool"] = call.name.as_str().into();
        data["key"] = json!(turn.call_key(&agent.id, index));
        data["arguments"] = arguments(call);
        Some(Telling::new(kind, text(call), data))
    };
    Some(match event {
        Event::PreflightDue
        | Event::Leaving(_)
        | Event::ModelWithdrawn
        | Event::ReportDue
        | Event::ArtifactSought
        | Event::ChoreSet { .. } => return None,
        Event::NewsTaken | Event::Purse(_) | Event::Heeded(..) | Event::Closed | Event::Revived(_) => {
            return None;
        }
        Event::ErrandBegun => match agent.brief.as_deref()? {
            Brief::Errand { call, ruling: Ruling::Withheld(result) } => {
                let why = if result.is_error {
                    &result.text
                } else {
                    "This is a dry run, so the call was not sent."
                };
                Telling::new(
                    "call.withheld",
                    format!("{} {}\n{why}", call.name, call.arguments),
                    json!({"tool": call.name, "arguments": arguments(call)}),
                )
            }
            _ => return None,
        },
        Event::AttemptStarted { node } => {
            let text = format!("attempt {} on {node}", agent.attempts.len() + 1);
            Telling::new(
                "attempt.started",
                text,
                json!({"attempt": agent.id.attempt(agent.attempts.len()), "node": node}),
            )
        }
        Event::PreflightStarted { node } => {
            let attempt = agent.attempts.last().filter(|attempt| attempt.node != *node)?;
            Telling::new(
                "attempt.moved",
                format!("from {} to {node}", attempt.node),
                json!({"attempt": attempt.id, "node": node}),
            )
        }
        Event::AttemptAbandoned => Telling::new(
            "attempt.abandoned",
            "its node was lost",
            json!({"attempt": agent.running_attempt()}),
        ),
        Event::PreflightPassed { model: Some(model), brief } if agent.model.is_none() => {
            let text = match model.identity.as_str() {
                ModelFacts::SCRIPT => {
                    "the pack's scripted model: its replies are fixed, and everything else is real. Use --model for a real one."
                }
                identity => identity,
            };
            let mut data = json!({"model": model.identity});
            if let Some(Brief::Conversation { briefing, prompt, .. }) = brief.as_deref() {
                (data["instructions"], data["prompt"]) = (json!(briefing.system), json!(prompt));
            }
            Telling::new("model.chosen", text, data)
        }
        Event::PreflightPassed { .. } => return None,
        Event::FilesSetUp(checkpoint) => Telling::new(
            "files.set_up",
            "the pack's `setup` changed files",
            json!({"checkpoint": checkpoint.commit}),
        ),
        Event::ModelAsked { reserved, summary: Some(until) } => Telling::new(
            "context.compacting",
            format!("summarizing {} messages", until - 1),
            json!({"reserved_tokens": reserved.total()}),
        ),
        Event::Compacted { summary, tokens } => Telling::new(
            "context.compacted",
            "a summary has taken their place",
            json!({"summary": summary, "tokens": tokens}),
        ),
        Event::ModelAsked { reserved, summary: None } => Telling::new(
            "model.asked",
            format!("turn {}", turn.next().0),
            json!({"turn": turn.next(), "reserved_tokens": reserved.total()}),
        ),
        Event::ModelCutOff => {
            Telling::new("model.failed", "the call was cut off", json!({"turn": turn.next()}))
        }
        Event::ModelFailed { failure, retry_at } => {
            let retry = retry_at.map(|at| format!(" (asks again at {at})")).unwrap_or_default();
            Telling::new(
                "model.failed",
                format!("{}{retry}", failure.detail),
                json!({"turn": turn.next(), "retry_at": retry_at}),
            )
        }
        Event::Replied { reply, rulings } => replied(reply, rulings, turn.next().0),
        Event::CallStarted { call } | Event::CallPetitioned { call } => {
            about("call.started", *call, &|call| format!("{} {}", call.name, call.arguments), json!({}))?
        }
        Event::CallEnded { call, result, checkpoint, product } => {
            let whole = match product.as_deref() {
                Some(Product::LongResult(blob)) => Some(blob),
                _ => None,
            };
            let commit = checkpoint.as_ref().map(|checkpoint| &checkpoint.commit);
            let images: Vec<_> = result.images.iter().map(|image| image.blob).collect();
            let data = json!({"is_error": result.is_error, "checkpoint": commit, "whole_result": whole, "images": images});
            // The result of a command task that failed is only the reason, which its ending tells.
            let text = match product.as_deref() {
                Some(Product::Errand { exit: Some(exit), .. }) if !exit.log_tail.is_empty() => &exit.log_tail,
                _ => &result.text,
            };
            about("call.ended", *call, &|_| text.clone(), data)?
        }
        Event::CallDeferred { call, reason, until, .. } => about(
            "call.deferred",
            *call,
            &|call| format!("{} will be called again: {reason}", call.name),
            json!({"until": until}),
        )?,
        Event::CallDoubted { call, reason } | Event::CallUncertain { call, evidence: reason } => {
            let kind =
                if matches!(event, Event::CallDoubted { .. }) { "call.doubted" } else { "call.uncertain" };
            about(kind, *call, &|call| format!("{} may have taken effect: {reason}", call.name), json!({}))?
        }
        Event::ProbeSent { call } => {
            about("probe.sent", *call, &|call| format!("did {} take effect?", call.name), json!({}))?
        }
        Event::ProbeDeferred { call, until, .. } => about(
            "probe.deferred",
            *call,
            &|_| format!("no certain answer yet; asks again at {until}"),
            json!({"until": until}),
        )?,
        Event::Noted(Note { sender, text, is_redirect }) => Telling::new(
            if *is_redirect { "agent.redirected" } else { "agent.messaged" },
            text,
            json!({"sent": sender.to_string()}),
        ),
        Event::HeardOf(item, ChildNews::Ended(end)) => {
            match agent.mission.as_ref().and_then(|mission| mission.review(item, end, agent.files.tip())) {
                Some(Ok(review)) => Telling::new(
                    "mission.reviewed",
                    format!("{}: {}. {}", review.gate, review.status, review.findings),
                    json!(review),
                ),
                _ => Telling::new(
                    "child.ended",
                    format!("{item} {}", end.ending),
                    json!({"item": item, "attempt": end.attempt, "artifact": end.artifact}),
                ),
            }
        }
        Event::HeardOf(..) => return None,
        Event::Told(_, text) => Telling::new("model.told", text, json!({"turn": turn.next()})),
        Event::Listening => Telling::new("chat.listening", "waits for a message", json!({})),
        Event::Mission(event) => mission(event)?,
        Event::Outside(event) => outsider::tell::tell(agent, event)?,
        Event::Thawed { by, frozen_at } => Telling::new(
            "agent.restored",
            format!("restored as it was at {frozen_at}, and released by {by}"),
            json!({"backup": frozen_at, "by": by}),
        ),
        Event::Released(sender) => Telling::new("agent.resumed", format!("resumed {sender}"), json!({})),
        Event::Halted(halt) => Telling::new("agent.halted", halt.to_string(), json!({"kind": halt.kind()})),
        Event::Settled { pending, settlement, by } => {
            let data = json!({"pending": pending, "settlement": settlement.to_string(), "by": by});
            Telling::new("pending.settled", format!("{settlement}, by {by}"), data)
        }
        Event::Ended(ending) => {
            Telling::new("agent.ended", ending.to_string(), json!({"usage": agent.meter.usage()}))
        }
    })
}

fn mission(event: &MissionEvent) -> Option<Telling> {
    Some(match event {
        MissionEvent::Set(objective, terms) => Telling::new("mission.set", objective, json!(terms)),
        MissionEvent::GateOpened | MissionEvent::ReviewAsked(..) => return None,
        MissionEvent::GateClosed { progress, verdict, reason } => {
            let decision = match verdict {
                Verdict::Complete => "complete",
                Verdict::Continue(_) => "continue",
                Verdict::Block(_) => "block",
                Verdict::Fail => "fail",
            };
            Telling::new(
                "mission.decided",
                format!("{decision}: {reason}"),
                json!({"decision": decision, "reason": reason, "progress": progress}),
            )
        }
        MissionEvent::Changed(state, reason) => {
            let text =
                reason.as_ref().map_or_else(|| state.to_string(), |reason| format!("{state}: {reason}"));
            Telling::new("mission.changed", text, json!({"state": state, "reason": reason}))
        }
    })
}

fn arguments(call: &ToolCall) -> Value {
    call.parse_arguments().unwrap_or_else(|_| call.arguments.as_str().into())
}

fn replied(reply: &Reply, rulings: &[Ruling], turn: u32) -> Telling {
    let call = |(call, ruling): (&ToolCall, &Ruling)| {
        let withheld = match ruling {
            Ruling::Withheld(result) => Some(&result.text),
            Ruling::Question | Ruling::ForTheRuntime(_) | Ruling::Allowed(_) => None,
        };
        json!({"tool": call.name, "arguments": arguments(call), "withheld": withheld})
    };
    let calls: Vec<_> = reply.calls.iter().zip(rulings).map(call).collect();
    Telling::new("model.replied", &reply.text, json!({"turn": turn, "calls": calls, "tokens": reply.tokens}))
}
