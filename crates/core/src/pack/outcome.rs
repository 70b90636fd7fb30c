//! What the end of an operation means for the call or the probe that it was.

use super::tool::{Action, CallScope, EffectClass, Probe, Tool};
use crate::conversation::ToolResult;
use crate::operation::{CommandEnd, RequestEnd};

/// How one try of a call ended.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolEnd {
    Done(ToolResult),
    /// Certainly nothing happened.
    NotSent(String),
    /// It may or may not have taken effect.
    Broken(String),
}

/// What a `confirm` probe found out.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Happened(String),
    DidNotHappen,
    Unknown(String),
}

impl Tool {
    pub fn judge_reply(&self, end: RequestEnd, call: &CallScope<'_>) -> ToolEnd {
        let request = match &self.action {
            Action::Request(request) => Some(request),
            _ => None,
        };
        let named =
            |status| request.map_or_else(|| format!("status {status}"), |sent| sent.name_status(status));
        let (status, body) = match end {
            RequestEnd::NotSent(reason) => return ToolEnd::NotSent(reason),
            RequestEnd::Broken(reason) => return ToolEnd::Broken(reason),
            // A gateway gave up on the server, which may have gone on and acted.
            RequestEnd::Replied { status: status @ (502 | 504), .. } => {
                return ToolEnd::Broken(format!("a gateway answered {}", named(status)));
            }
            RequestEnd::Replied { status, body } => (status, body),
        };
        let ok = request.and_then(|request| request.ok.as_ref());
        let ok = ok.map(|ok| ok.holds(&call.with_reply(status, &body)).unwrap_or(false));
        ToolEnd::Done(match ok.unwrap_or((200..300).contains(&status)) {
            true => ToolResult::ok(body),
            false => ToolResult::error(format!("The call failed ({}): {body}", named(status))),
        })
    }

    /// `effect` is that of this call, which is stronger than the tool's where there is no sandbox.
    pub fn judge_exit(&self, end: CommandEnd, effect: EffectClass) -> ToolEnd {
        let cut_short = self.why_cut_short(&end);
        match end {
            CommandEnd::Exited { code: 0, log, output } => {
                ToolEnd::Done(ToolResult::ok(output.unwrap_or(log)))
            }
            CommandEnd::Exited { code, log, .. } => {
                ToolEnd::Done(ToolResult::error(format!("{log}\n[exit code {code}]")))
            }
            CommandEnd::TimedOut { .. } | CommandEnd::Flooded { .. } if effect > EffectClass::Workspace => {
                ToolEnd::Broken(cut_short)
            }
            CommandEnd::TimedOut { log } | CommandEnd::Flooded { log } => {
                ToolEnd::Done(ToolResult::error(format!("{log}\n[{cut_short}]")))
            }
            CommandEnd::NotStarted(reason) => {
                ToolEnd::Done(ToolResult::error(format!("The command did not start: {reason}")))
            }
        }
    }

    pub(super) fn why_cut_short(&self, end: &CommandEnd) -> String {
        match end {
            CommandEnd::Flooded { .. } => format!("the command {}", CommandEnd::FLOODED),
            _ => format!("the command timed out after {}", self.timeout),
        }
    }

    pub fn judge_probe_reply(&self, end: RequestEnd, call: &CallScope<'_>) -> Finding {
        let (status, body) = match end {
            RequestEnd::Replied { status, body } => (status, body),
            RequestEnd::NotSent(reason) | RequestEnd::Broken(reason) => return Finding::Unknown(reason),
        };
        let Some(Probe::Request { request, happened, despite_404 }) = self.probe.as_deref() else {
            return Finding::Unknown("the tool has no such probe".into());
        };
        let got = format!("it got {}", request.name_status(status));
        let happened = match status {
            200..300 => happened,
            404 => despite_404,
            _ => return Finding::Unknown(got),
        };
        match happened.holds(&call.with_reply(status, &body)) {
            // The body is then an error page, and a test of it alone says nothing about the call.
            Ok(true) if status == 404 && !happened.variables().contains("status") => {
                Finding::Unknown(format!("{got}, and `happened` does not look at `status`"))
            }
            Ok(true) => Finding::Happened(body),
            Ok(false) => Finding::DidNotHappen,
            Err(error) => Finding::Unknown(format!("`happened` failed on the reply ({error})")),
        }
    }

    pub fn judge_probe_exit(end: CommandEnd) -> Finding {
        match end {
            CommandEnd::Exited { code: 0, log, output } => Finding::Happened(output.unwrap_or(log)),
            CommandEnd::Exited { code: 3, .. } => Finding::DidNotHappen,
            CommandEnd::Exited { code, .. } => Finding::Unknown(format!("it exited with code {code}")),
            CommandEnd::TimedOut { .. } => Finding::Unknown("it timed out".into()),
            CommandEnd::Flooded { .. } => Finding::Unknown(format!("it {}", CommandEnd::FLOODED)),
            CommandEnd::NotStarted(reason) => Finding::Unknown(reason),
        }
    }
}
