//! Carries out an assistant's call, and keeps the answer small enough for its context.

use std::collections::{BTreeSet, VecDeque};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tenure_controller::api::{
    ControlKind, LaunchRequest, PackOutline, PendingQuery, Revision, RunsQuery, Steering, Wait, Word,
};
use tenure_core::ids::Address;
use tenure_core::story::LogLine;
use tenure_core::text::{abridged, page};
use tenure_core::time::Span;
use tenure_core::view::{Pending, RunView};

use super::tools::{Action, How, Request};
use crate::args::AtTurn;
use crate::commands::Session;
use crate::commands::follow::Shown;
use crate::failure::{Failure, Result};

const ANSWER_BYTES: usize = 64 << 10;
const USUAL_RUNS: u8 = 20;
const USUAL_LINES: u8 = 40;
const LINE_BYTES: usize = 4 << 10;

impl Session {
    /// Always an object.
    pub(super) async fn answer_call(&self, call: Request) -> Result<Value> {
        let answer = match call {
            Request::ListPacks {} => json!({"packs": self.outlines().await?}),
            Request::LaunchRun { pack, params, model, key, dry_run, wait_seconds } => {
                let params = params.into_iter().collect();
                let request = LaunchRequest { pack, params, model, dry_run, ..LaunchRequest::default() };
                // Even a wait of no length has a node in this process work on the run.
                json!(self.post_launch(&format!("/runs?wait={wait_seconds}s"), &request, key).await?)
            }
            Request::GetRun { run, wait_seconds } => {
                let wait = Wait { wait: Some(Span::seconds(wait_seconds.into())) };
                self.client.get(&format!("/runs/{run}"), &wait).await?
            }
            Request::ListRuns { status, standing, pack, owner, since, limit } => {
                let (limit, query) = (
                    limit.unwrap_or(USUAL_RUNS).into(),
                    RunsQuery { status, standing, since, pack, owner, id: None },
                );
                let runs: Vec<RunView> = self.client.list_up_to(limit, "/runs", &query).await?;
                json!({"runs": runs.iter().map(in_brief).collect::<Vec<_>>()})
            }
            Request::ReadLogs { address, limit, skip } => {
                self.last_lines(&address, limit.unwrap_or(USUAL_LINES).into(), skip.into()).await?
            }
            Request::ReadDiff { address, offset } => {
                let patch = self.download(AtTurn { address: address.into(), turn: None }, "diff").await?;
                // Not cut any further, since its end says where to go on.
                return Ok(json!({"diff": page(&String::from_utf8_lossy(&patch), offset, ANSWER_BYTES / 2)}));
            }
            Request::ListPending { run } => {
                let pending: Vec<Pending> =
                    self.client.list("/pending", &PendingQuery { run, kind: None }).await?;
                json!({"pending": pending})
            }
            Request::MessageAgent { address, text, redirect } => {
                let kind = if redirect { ControlKind::Redirect } else { ControlKind::Message };
                json!(self.steer(kind, address, Steering { text: Some(text), ..Steering::default() }).await?)
            }
            Request::ControlRun { address, action } => {
                json!(self.steer(control_kind(action, &address)?, address, Steering::default()).await?)
            }
            Request::RaiseBudget { address, tokens: add_tokens, usd: add_usd, turns: add_turns } => {
                let steering = Steering { add_tokens, add_usd, add_turns, ..Steering::default() };
                json!(self.steer(ControlKind::Resume, address, steering).await?)
            }
            Request::AnswerQuestion { id, text } => json!(self.settle(id, Word::Answer { text }).await?),
            Request::DenyCall { id, reason } => json!(self.settle(id, Word::Deny { reason }).await?),
            Request::ApproveCall { id } => json!(self.settle(id, Word::Approve {}).await?),
            Request::ResolvePending { id, how, result } => {
                let word = match how {
                    How::Happened => Word::Happened { result },
                    How::Retry => Word::Retry {},
                    How::Fail => Word::Fail {},
                };
                json!(self.settle(id, word).await?)
            }
        };
        Ok(fitted(answer))
    }

    async fn outlines(&self) -> Result<Vec<PackOutline>> {
        let revisions: Vec<Revision> = self.client.list("/packs", &()).await?;
        let mut outlines = Vec::new();
        for name in revisions.into_iter().map(|revision| revision.name).collect::<BTreeSet<_>>() {
            outlines.push(self.client.get(&format!("/packs/{name}"), &()).await?);
        }
        Ok(outlines)
    }

    async fn last_lines(&self, address: &Address, limit: usize, skip: usize) -> Result<Value> {
        let read = Mutex::new((VecDeque::new(), 0_usize));
        let keep = |LogLine { at, address, telling, .. }: &LogLine| {
            let (lines, total) = &mut *read.lock();
            let text = abridged(&telling.text, LINE_BYTES);
            lines.push_back(json!({"at": at, "agent": address.path, "type": telling.kind, "text": text}));
            lines.drain(..lines.len().saturating_sub(limit + skip));
            *total += 1;
        };
        self.read_lines(address, None, &Shown::default(), keep).await?;
        let (mut lines, total) = read.into_inner();
        lines.truncate(lines.len().saturating_sub(skip));
        Ok(json!({"lines": lines, "total": total}))
    }
}

fn control_kind(action: Action, address: &Address) -> Result<ControlKind> {
    Ok(match action {
        Action::Interrupt => ControlKind::Interrupt,
        Action::Pause => ControlKind::Pause,
        Action::Resume => ControlKind::Resume,
        Action::Retry => ControlKind::Retry,
        Action::Close => ControlKind::Close,
        Action::Reopen => ControlKind::Reopen,
        Action::Stop if address.path.is_some() => {
            return Err(Failure::bad_input(
                "`stop` ends a whole run",
                "give the run alone, or `close` the agent",
            ));
        }
        Action::Stop => ControlKind::Stop,
    })
}

fn in_brief(RunView { id, pack, status, reason, standing, created_at, ended_at, .. }: &RunView) -> Value {
    json!({"id": id, "pack": pack, "status": status, "reason": reason, "standing": standing,
           "created_at": created_at, "ended_at": ended_at})
}

/// Cuts long texts and lists ever shorter until the whole fits. Each cut says what it left out.
fn fitted(answer: Value) -> Value {
    let fits = |value: &Value| value.to_string().len() <= ANSWER_BYTES;
    if fits(&answer) {
        return answer;
    }
    let mut cuts = (1..=8).map(|halvings| cut(&answer, ANSWER_BYTES >> halvings, 4096 >> halvings));
    cuts.find(fits).unwrap_or_else(|| json!({"too_large": abridged(&answer.to_string(), ANSWER_BYTES / 2)}))
}

fn cut(value: &Value, bytes: usize, items: usize) -> Value {
    let rest = |all: usize| (all > items).then(|| format!("[… {} more left out]", all - items));
    match value {
        Value::String(text) => abridged(text, bytes).into(),
        Value::Array(list) => {
            let kept = list.iter().take(items).map(|item| cut(item, bytes, items));
            kept.chain(rest(list.len()).map(Value::from)).collect()
        }
        Value::Object(fields) => {
            let kept =
                fields.iter().take(items).map(|(name, field)| (name.clone(), cut(field, bytes, items)));
            kept.chain(rest(fields.len()).map(|note| (note, Value::Null))).collect()
        }
        other => other.clone(),
    }
}
