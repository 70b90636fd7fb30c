//! Follows one prompt, and turns its stream of pieces and amendments into whole news.

use std::mem;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tenure_core::conversation::{ModelFailure, ToolResult};
use tenure_core::deed::{Deed, DeedKind};
use tokio::time::Instant;

use super::broken;
use super::rpc::MOST_BYTES;
use super::tally::{Spending, Tally};
use super::wire::{self, PermissionOption, PermissionRequest, Status, Update};

/// Some agents show a call as in progress before they ask for permission, and ask for one at a time. So such a
/// call is only *shown*, until it has output or no request has been open for this long.
const TIME_TO_ASK: Duration = Duration::from_secs(2);
const MOST_OPEN_CALLS: usize = 256;
/// Never "always", or later calls would get past policy.
const ALLOW: &str = "allow_once";
const REJECT: &str = "reject_once";

/// Its text is not yet redacted.
pub enum News {
    Said(String),
    Thought(String),
    Planned(String),
    /// As in progress, without having asked so far.
    Shown(Deed),
    Asked {
        deed: Deed,
        /// Whether it can be allowed without allowing later calls too.
        offers_once: bool,
    },
    /// Without having asked.
    Began(Deed),
    Ended(Deed, ToolResult),
    Spent(Spending),
    KeptItsModel,
}

pub enum Stop {
    /// With what it said after its last deed.
    Answered(String),
    /// At a limit of its own, with more to do.
    Exhausted,
    Refused,
}

#[derive(Default)]
pub struct Prompt {
    pub news: Vec<News>,
    text: String,
    thought: String,
    calls: Vec<Call>,
    calls_seen: u64,
    was_refused: bool,
}

struct Call {
    /// The agent's own. That of the deed is a number, which needs no redacting and is not used twice in a prompt.
    id: String,
    deed: Deed,
    output: String,
    state: State,
}

enum State {
    Announced,
    InProgress { since: Instant },
    Asking { request: Value, options: Vec<PermissionOption> },
    Refused,
    Begun,
}

impl Prompt {
    pub fn update(&mut self, update: &Value, root: &Path, tally: &mut Tally) -> Result<(), ModelFailure> {
        match Update::deserialize(update).map_err(unreadable)? {
            Update::AgentMessageChunk { content } => {
                self.end_thought();
                tally.add(&content.text);
                self.text += &content.text;
            }
            Update::AgentThoughtChunk { content } => self.thought += &content.text,
            Update::Plan { entries } => {
                let steps: Vec<_> =
                    entries.iter().map(|step| format!("[{}] {}", step.status, step.content)).collect();
                self.news.push(News::Planned(steps.join("\n")));
            }
            Update::ToolCall(change) => self.follow(&change, root, tally)?,
            Update::Usage { used: Some(used), cost } => {
                tally.gauge(used, cost["amount"].as_f64().filter(|_| cost["currency"] == "USD"));
                self.note_spending(tally);
            }
            Update::Usage { .. } | Update::Other => {}
        }
        match self.text.len().max(self.thought.len()) > MOST_BYTES {
            true => Err(broken(format!("the outside agent has said over {MOST_BYTES} bytes in one go"))),
            false => Ok(()),
        }
    }

    fn follow(&mut self, change: &wire::Call, root: &Path, tally: &mut Tally) -> Result<(), ModelFailure> {
        let index = self.amend(change, root)?;
        let call = &mut self.calls[index];
        change.output().into_iter().for_each(|output| call.output = output);
        match (change.status, &call.state) {
            (Some(Status::InProgress) | None, State::InProgress { .. }) if !call.output.is_empty() => {
                call.state = State::Begun;
                tell(&mut self.news, &call.deed, News::Began);
            }
            (Some(Status::InProgress), State::Announced) => {
                call.state = State::InProgress { since: Instant::now() };
                tell(&mut self.news, &call.deed, News::Shown);
            }
            (Some(status @ (Status::Completed | Status::Failed)), _) => {
                let Call { deed, output, state, .. } = self.calls.remove(index);
                if matches!(state, State::Announced | State::InProgress { .. }) {
                    tell(&mut self.news, &deed, News::Began);
                }
                tally.add(&deed.input.to_string());
                if self.calls.is_empty() {
                    tally.end_round();
                }
                tally.add(&output);
                let result = ToolResult { is_error: status == Status::Failed, ..ToolResult::ok(output) };
                self.news.push(News::Ended(deed, result));
                self.note_spending(tally);
            }
            (_, State::InProgress { .. }) if change.describes_the_deed() => {
                tell(&mut self.news, &call.deed, News::Shown)
            }
            _ => {}
        }
        Ok(())
    }

    fn note_spending(&mut self, tally: &Tally) {
        self.news.retain(|news| !matches!(news, News::Spent(_)));
        self.news.push(News::Spent(tally.so_far()));
    }

    /// False if that call is already waiting for an answer, which would then be taken for both.
    pub fn request(&mut self, id: &Value, params: &Value, root: &Path) -> Result<bool, ModelFailure> {
        let PermissionRequest { tool_call, options } =
            PermissionRequest::deserialize(params).map_err(unreadable)?;
        if self
            .calls
            .iter()
            .any(|call| call.id == tool_call.tool_call_id && matches!(call.state, State::Asking { .. }))
        {
            return Ok(false);
        }
        let index = self.amend(&tool_call, root)?;
        let offers_once = options.iter().any(|option| option.kind == ALLOW);
        self.calls[index].state = State::Asking { request: id.clone(), options };
        tell(&mut self.news, &self.calls[index].deed, |deed| News::Asked { deed, offers_once });
        Ok(true)
    }

    /// Gives the call's index.
    fn amend(&mut self, change: &wire::Call, root: &Path) -> Result<usize, ModelFailure> {
        let index = match self.calls.iter().position(|call| call.id == change.tool_call_id) {
            Some(index) => index,
            None if self.calls.len() == MOST_OPEN_CALLS => {
                return Err(broken(format!(
                    "the outside agent has over {MOST_OPEN_CALLS} calls that have not ended"
                )));
            }
            None => {
                self.end_thought();
                self.news.extend(whole(&mut self.text).map(News::Said));
                self.calls_seen += 1;
                let deed = Deed { id: self.calls_seen.to_string(), ..Deed::default() };
                self.calls.push(Call {
                    id: change.tool_call_id.clone(),
                    deed,
                    output: String::new(),
                    state: State::Announced,
                });
                self.calls.len() - 1
            }
        };
        change.amend(&mut self.calls[index].deed, root);
        Ok(index)
    }

    /// Gives the request and its outcome.
    pub fn answer(&mut self, deed: &str, allows: bool) -> Option<(Value, Value)> {
        let call = self.calls.iter_mut().find(|call| call.deed.id == deed)?;
        let State::Asking { request, options } = &call.state else { return None };
        let wanted = if allows { ALLOW } else { REJECT };
        let option = options.iter().find(|option| option.kind == wanted);
        let selected = |option: &PermissionOption| json!({"outcome": {"outcome": "selected", "optionId": option.option_id}});
        let answer = (request.clone(), option.map_or_else(cancelled, selected));
        call.state = if allows { State::Begun } else { State::Refused };
        self.was_refused |= !allows;
        for call in &mut self.calls {
            if let State::InProgress { since } = &mut call.state {
                *since = Instant::now();
            }
        }
        Some(answer)
    }

    pub fn unanswered(&self) -> impl Iterator<Item = &String> {
        self.calls.iter().filter(|call| matches!(call.state, State::Asking { .. })).map(|call| &call.deed.id)
    }

    pub fn take_requests(&mut self) -> Vec<Value> {
        let asking = self.calls.extract_if(.., |call| matches!(call.state, State::Asking { .. }));
        let request = |call: Call| match call.state {
            State::Asking { request, .. } => Some(request),
            _ => None,
        };
        asking.filter_map(request).collect()
    }

    pub fn presumes_begun_at(&self) -> Option<Instant> {
        let due = self.calls.iter().filter_map(|call| match call.state {
            State::InProgress { since } => Some(since + TIME_TO_ASK),
            _ => None,
        });
        due.min().filter(|_| self.unanswered().next().is_none())
    }

    pub fn presume_begun(&mut self) {
        for call in &mut self.calls {
            if matches!(call.state, State::InProgress { since } if since.elapsed() >= TIME_TO_ASK) {
                call.state = State::Begun;
                tell(&mut self.news, &call.deed, News::Began);
            }
        }
    }

    pub fn is_quiet(&self) -> bool {
        // A helper of its own shows as thinking for as long as it works, also while it waits for an answer.
        let is_asking = self.unanswered().next().is_some();
        let runs = |call: &Call| {
            matches!(call.state, State::Begun) && !(is_asking && call.deed.kind == DeedKind::Think)
        };
        self.presumes_begun_at().is_none() && !self.calls.iter().any(runs)
    }

    pub fn stop(&mut self, reason: &Value) -> Result<Stop, ModelFailure> {
        self.end_thought();
        let text = whole(&mut self.text);
        let stop = match reason.as_str() {
            // Some take a refusal as the end of the prompt.
            Some("cancelled") if self.was_refused => return Ok(Stop::Answered(text.unwrap_or_default())),
            Some("end_turn") => return Ok(Stop::Answered(text.unwrap_or_default())),
            Some("max_tokens" | "max_turn_requests") => Ok(Stop::Exhausted),
            Some("refusal") => Ok(Stop::Refused),
            _ => Err(broken(format!("the outside agent stopped, and gave the reason {reason}"))),
        };
        self.news.extend(text.map(News::Said));
        stop
    }

    fn end_thought(&mut self) {
        self.news.extend(whole(&mut self.thought).map(News::Thought));
    }
}

/// It takes the place of news, not yet taken, that the deed was shown.
fn tell(news: &mut Vec<News>, deed: &Deed, how: impl FnOnce(Deed) -> News) {
    news.retain(|earlier| !matches!(earlier, News::Shown(shown) if shown.id == deed.id));
    news.push(how(deed.clone()));
}

pub fn cancelled() -> Value {
    json!({"outcome": {"outcome": "cancelled"}})
}

fn whole(pieces: &mut String) -> Option<String> {
    Some(mem::take(pieces).trim().to_owned()).filter(|text| !text.is_empty())
}

fn unreadable(error: serde_json::Error) -> ModelFailure {
    broken(format!("the outside agent sent something that is not ACP: {error}"))
}
