//! An outside agent's events as `logs` shows them. Its deeds read as any other calls do.

use serde_json::{Value, json};

use super::{Connection, DeedState, Doing, OpenDeed, OutsideEvent};
use crate::agent::Agent;
use crate::deed::{Deed, Permit};
use crate::story::Telling;

pub fn tell(agent: &Agent, event: &OutsideEvent) -> Option<Telling> {
    let (outsider, turn) = (&agent.outsider, agent.transcript.turn().next());
    let plain = |kind, text: &str| Telling::new(kind, text, json!({"turn": turn}));
    let about = |kind, deed: &Deed, text: String, mut data: Value| {
        (data["turn"], data["tool"], data["arguments"]) = (json!(turn), json!(deed.kind), deed.arguments());
        Telling::new(kind, text, data)
    };
    let started = |deed: &Deed, asked| about("call.started", deed, deed.line(), json!({"asked": asked}));
    Some(match event {
        OutsideEvent::Connected(Connection::Resumed) => plain("session.resumed", "resumed on this node"),
        OutsideEvent::Connected(Connection::New(_)) if outsider.told > 0 || turn.0 > 1 => {
            plain("session.rebuilt", "rebuilt from the journal")
        }
        OutsideEvent::Did(Doing::KeptItsModel(model)) => plain(
            "session.model",
            &format!("the program offers no choice of model, so it uses its own, which may not be `{model}`"),
        ),
        OutsideEvent::Did(Doing::Said(text)) => plain("model.said", text),
        OutsideEvent::Did(Doing::Thought(text)) => plain("model.thought", text),
        OutsideEvent::Did(Doing::Planned(text)) => plain("model.planned", text),
        OutsideEvent::Did(Doing::Asked(deed, _, Permit::ForAPerson)) if !outsider.has_pass(deed) => {
            about("approval.asked", deed, deed.line(), json!({}))
        }
        OutsideEvent::Did(Doing::Began(deed, _)) => started(deed, false),
        OutsideEvent::Did(Doing::Ended(id, result)) => about(
            "call.ended",
            &outsider.find(id)?.deed,
            result.text.clone(),
            json!({"is_error": result.is_error}),
        ),
        OutsideEvent::Did(Doing::Saved(Some(checkpoint))) => {
            Telling::new("files.saved", "", json!({"turn": turn, "checkpoint": checkpoint.commit}))
        }
        OutsideEvent::Answered(id) => match outsider.find(id)? {
            OpenDeed { deed, state: DeedState::Refused(refusal), .. } => {
                about("call.withheld", deed, refusal.text.clone(), json!({}))
            }
            OpenDeed { deed, .. } => started(deed, true),
        },
        OutsideEvent::BrokenOff(reason) => {
            match outsider.open.iter().find(|open| open.is_in_doubt_if_cut_off(outsider.is_asking())) {
                Some(OpenDeed { deed, .. }) => about(
                    "call.uncertain",
                    deed,
                    format!("{} may have taken effect: {reason}", deed.line()),
                    json!({}),
                ),
                None => plain("prompt.broken_off", reason),
            }
        }
        OutsideEvent::Connected(_)
        | OutsideEvent::Did(Doing::Asked(..) | Doing::Shown(..) | Doing::Spent(_) | Doing::Saved(None))
        | OutsideEvent::Unanswered(_)
        | OutsideEvent::RequestsDropped
        | OutsideEvent::Suspended(_) => return None,
    })
}
