//! Listens to a prompt, a few doings at a time, and checkpoints the files whenever the agent has changed them and is quiet.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tenure_core::agent::{AgentOutcome, Doing, Heard, read_calls};
use tenure_core::budget::{Amount, nano};
use tenure_core::conversation::{FailureKind, ModelFailure, Reply, Tokens, ToolResult};
use tenure_core::deed::{Deed, DeedKind, Permit};
use tenure_core::ids::TurnId;
use tenure_core::pack::EffectClass;
use tenure_core::text::{abridged, json_or_text};
use tenure_models::Admission;
use tenure_models::acp::{Client, News, Spending, Stop, broken};
use tenure_workspace::Changed;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::{Answer, Visit};
use crate::workshop::Trouble;
use crate::workshop::agent::Desk;

/// What comes within this time shares a record.
const PACE: Duration = Duration::from_millis(20);
/// A process is not kept for a person who takes longer than this.
const APPROVAL_PATIENCE: Duration = Duration::from_secs(600);
/// Of what goes on record only to be looked at.
const SHOWN_BYTES: usize = 16 << 10;
const NAME_BYTES: usize = 1 << 10;
const MOST_PATHS: usize = 64;

/// A prompt that is under way.
pub struct Turn {
    _admission: Admission,
    /// One for each request, and those are bounded.
    answers: mpsc::UnboundedReceiver<Answer>,
    heard_at: Instant,
    has_unsaved_changes: bool,
    /// What it has edited since the last checkpoint, which is kept as a file tool's work is.
    edited: Vec<PathBuf>,
}

enum End {
    Stopped(Stop, Tokens),
    Suspended(&'static str),
    Failed(ModelFailure),
}

impl Turn {
    pub fn new(admission: Admission, answers: mpsc::UnboundedReceiver<Answer>) -> Self {
        Self {
            _admission: admission,
            answers,
            heard_at: Instant::now(),
            has_unsaved_changes: false,
            edited: Vec::new(),
        }
    }

    /// Returns once there is news, or the prompt has ended. It is suspended only between deeds.
    async fn gather(
        &mut self,
        client: &mut Client,
        longest_silence: Duration,
        withdrawn: &mut watch::Receiver<bool>,
    ) -> Option<End> {
        let mut news_due = None;
        loop {
            let (is_quiet, is_asking) = (client.is_quiet(), client.unanswered().next().is_some());
            if is_quiet && *withdrawn.borrow_and_update() {
                return Some(End::Suspended("it was put on hold"));
            }
            if !client.news().is_empty()
                && *news_due.get_or_insert_with(|| Instant::now() + PACE) <= Instant::now()
            {
                return None;
            }
            let patience = if is_quiet && is_asking { APPROVAL_PATIENCE } else { longest_silence };
            tokio::select! {
                biased;
                Some((deed, allows)) = self.answers.recv() => client.answer(&deed, allows),
                heard = client.listen() => match heard {
                    Ok(None) => {}
                    Ok(Some((stop, tokens))) => return Some(End::Stopped(stop, tokens)),
                    Err(failure) => return Some(End::Failed(failure)),
                },
                Ok(()) = withdrawn.changed() => continue,
                () = sleep_until(news_due.unwrap_or(self.heard_at + patience)) => {
                    return match news_due {
                        Some(_) => None,
                        None if is_quiet && is_asking => Some(End::Suspended("it was put on hold until a person answered")),
                        None => Some(End::Failed(broken("the outside agent was silent for longer than its `timeout`"))),
                    };
                }
            }
            self.heard_at = Instant::now();
        }
    }
}

impl Desk {
    /// Sends `prompt` first, if there is one.
    pub async fn listen(
        self: &Arc<Self>,
        prompt: Option<String>,
        number: TurnId,
        mut withdrawn: watch::Receiver<bool>,
    ) -> Result<AgentOutcome, Trouble> {
        let visit = &mut *self.outsider.visit.lock().await;
        let (Some(client), Some(turn)) = (visit.client.as_deref_mut(), &mut visit.turn) else {
            return Ok(*visit.ending.take().expect("a prompt is listened to only until it ends"));
        };
        match prompt {
            Some(_) if *withdrawn.borrow() => {
                visit.turn = None;
                return Ok(AgentOutcome::Withdrawn);
            }
            Some(prompt) => client.send(&prompt),
            None => {}
        }
        let end = turn.gather(client, self.program().timeout.into(), &mut withdrawn).await;
        let mut doings: Vec<_> =
            mem::take(client.news()).into_iter().map(|news| self.doing(news, turn)).collect();
        // What a deed that was cut off has left is not kept.
        let keeps_files = client.is_quiet() || matches!(end, Some(End::Stopped(..)));

        if end.is_none() && keeps_files && mem::take(&mut turn.has_unsaved_changes) {
            match self.checkpoint_midway(Changed::Among(&turn.edited)).await {
                Ok(checkpoint) => {
                    turn.edited.clear();
                    doings.push(Doing::Saved(checkpoint));
                }
                // It may be changing files again, or have yet to tidy up. Only the last checkpoint must succeed.
                Err(error) => tracing::debug!(%error, "no checkpoint in the middle of a prompt"),
            }
        }
        let Some(end) = end else { return Ok(AgentOutcome::Outside(Heard::Doings(doings))) };

        let edited = mem::take(&mut turn.edited);
        let mut ending = self.wind_up(visit, end, number).await?;
        if keeps_files {
            match self.checkpoint(Changed::Among(&edited)).await {
                Ok(checkpoint) => doings.push(Doing::Saved(checkpoint)),
                Err(refusal) if refusal.is_refusal() => {
                    let failure = broken(format!("its last changes to files were undone: {refusal}"));
                    ending = self.wind_up(visit, End::Failed(failure), number).await?
                }
                Err(error) => return Err(error.into()),
            }
        }
        (visit.turn, visit.ending) = (None, Some(ending.into()));
        Ok(AgentOutcome::Outside(Heard::Doings(doings)))
    }

    /// Only a prompt that stopped by itself leaves the process running.
    async fn wind_up(&self, visit: &mut Visit, end: End, number: TurnId) -> Result<AgentOutcome, Trouble> {
        let suspended = |reason: &str, tokens, unanswered| {
            Ok(AgentOutcome::Outside(Heard::Suspended { reason: reason.into(), tokens, unanswered }))
        };
        match end {
            End::Stopped(Stop::Answered(text), tokens) => {
                let (text, calls) = read_calls(&text, number);
                self.judge(Ok(Reply { text, calls, tokens, ..Reply::default() }))
            }
            End::Stopped(Stop::Exhausted, tokens) => {
                suspended("it reached a limit of its own", tokens, Vec::new())
            }
            End::Stopped(Stop::Refused, tokens) => {
                let detail = "the outside agent refuses to go on".into();
                self.judge(Err(ModelFailure { kind: FailureKind::Rejected { tokens }, detail }))
            }
            End::Suspended(reason) => {
                let unanswered =
                    visit.client.iter().flat_map(|client| client.unanswered()).cloned().collect();
                suspended(reason, self.outsider.see_off(visit).await.0, unanswered)
            }
            End::Failed(failure) => {
                let (_, stderr) = self.outsider.see_off(visit).await;
                self.judge(Err(self.with_last_words(failure, &stderr)))
            }
        }
    }

    fn doing(&self, news: News, turn: &mut Turn) -> Doing {
        let (role, reach) = (self.own_role(), self.reach());
        match news {
            News::Said(text) => Doing::Said(self.clean(text, self.shop.limits.output_bytes)),
            News::Thought(text) => Doing::Thought(self.clean(text, SHOWN_BYTES)),
            News::Planned(text) => Doing::Planned(self.clean(text, SHOWN_BYTES)),
            News::KeptItsModel => Doing::KeptItsModel(self.program().name().into()),
            News::Spent(Spending { tokens, usd }) => {
                let price = self.chosen().facts.price;
                let reported = Amount { nano_usd: price.map_or(0, |_| nano(usd)), ..Amount::NOTHING };
                Doing::Spent(Amount::of(tokens, price).most(reported))
            }
            News::Shown(deed) => {
                let effect = role.effect_of_deed(deed.kind, reach);
                Doing::Shown(self.shorten(deed), effect)
            }
            News::Asked { deed, offers_once } => {
                let (effect, whole) = (role.effect_of_deed(deed.kind, reach), self.shop.limits.output_bytes);
                let permit = match role.rule_on_deed(&deed, reach) {
                    Permit::ForAPerson if deed.arguments().to_string().len() > whole => {
                        Permit::Refused("it needs approval, and is too large to show to a person".into())
                    }
                    Permit::Refused(reason) => Permit::Refused(self.clean(reason, NAME_BYTES)),
                    _ if !offers_once => {
                        Permit::Refused("the request offers no way to allow just this call".into())
                    }
                    permit => permit,
                };
                let deed =
                    if permit == Permit::ForAPerson { self.redact_deed(deed) } else { self.shorten(deed) };
                Doing::Asked(deed, effect, permit)
            }
            News::Began(deed) => {
                let effect = role.effect_of_deed(deed.kind, reach);
                Doing::Began(self.shorten(deed), effect)
            }
            News::Ended(deed, result) => {
                turn.has_unsaved_changes |= role.effect_of_deed(deed.kind, reach) > EffectClass::Read;
                if deed.kind == DeedKind::Edit && !result.is_error {
                    turn.edited.extend(deed.paths.iter().take(MOST_PATHS).map(PathBuf::from));
                }
                Doing::Ended(deed.id, ToolResult { text: self.clean(result.text, SHOWN_BYTES), ..result })
            }
        }
    }

    fn redact_deed(&self, mut deed: Deed) -> Deed {
        let redactor = &self.shop.vault.secrets().redactor;
        deed.paths.iter_mut().chain([&mut deed.title]).for_each(|text| redactor.redact(text));
        Deed { input: json_or_text(&redactor.redacted(deed.input.to_string())), ..deed }
    }

    fn shorten(&self, deed: Deed) -> Deed {
        let mut deed = self.redact_deed(deed);
        deed.paths.truncate(MOST_PATHS);
        for text in deed.paths.iter_mut().chain([&mut deed.title]) {
            *text = abridged(text, NAME_BYTES).into_owned();
        }
        let input = deed.input.to_string();
        if input.len() > SHOWN_BYTES {
            deed.input = Value::from(abridged(&input, SHOWN_BYTES));
        }
        deed
    }

    /// Redacts first, since a cut could fall inside a secret.
    pub(super) fn clean(&self, text: String, bytes: usize) -> String {
        abridged(&self.shop.vault.secrets().redactor.redacted(text), bytes).into_owned()
    }
}
