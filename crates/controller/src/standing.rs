//! Standing launches. A request becomes a directive in the unit's inbox, and its journal has the last word.

use std::sync::Arc;

use axum::http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json};
use tenure_bus::Launched;
use tenure_core::digest::Digest;
use tenure_core::ids::{LetterId, Name, UnitId};
use tenure_core::letter::{Content, Letter};
use tenure_core::limits::within;
use tenure_core::mistake::Mistake;
use tenure_core::report::RunRow;
use tenure_core::standing::{
    Definition, Directive, Firing, Instruction, LONGEST_KEY, Message, StandingView, Terms, event_by_hand,
    redacted,
};
use tenure_core::story::{LogLine, Narrator};
use tenure_history::{Series, Until};
use tokio::time::Instant;

use crate::api::{CursorRequest, LaunchRequest};
use crate::control::VERDICT_PATIENCE;
use crate::{Caller, Controller, Error, Result, now};

/// Who asks something of which standing launch.
pub struct Errand {
    pub caller: Caller,
    pub name: Name,
    /// The same request with the same key acts once.
    pub key: Option<String>,
}

impl Errand {
    fn unit(&self) -> UnitId {
        UnitId::of_standing(self.caller.project.clone(), &self.name)
    }

    fn letter_id(&self, request: &impl Serialize) -> LetterId {
        let key = self.key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        LetterId::from_key(&Digest::of_value(&(key, request)).to_string())
    }
}

impl Controller {
    pub(crate) async fn apply(&self, errand: &Errand, definition: Definition) -> Result<StandingView> {
        let (id, unit) = (errand.letter_id(&definition), errand.unit());
        let terms = self.terms(&errand.caller, definition).await?;
        let letter = letter(id, &errand.caller.name, Instruction::Apply(terms.into()));
        // The first one opens the unit, and the later ones are ordinary letters.
        if let Launched::Before(_) = self.bus.launch(&unit, &letter).await? {
            self.bus.post(&unit, &letter).await?;
        }
        self.verdict(&unit, id).await?;
        self.standing(&unit.project, &errand.name).await
    }

    /// Checks and pins all that a firing will need.
    async fn terms(&self, Caller { name, project, .. }: &Caller, definition: Definition) -> Result<Terms> {
        let (secrets, written) = (self.vault.secrets(), json!(definition));
        if redacted(written.clone(), &secrets.redactor) != written {
            let fix = "take it out, and use `{{ secrets.NAME }}` in the pack";
            return Err(Mistake::new("the standing launch holds a configured secret", fix).into());
        }
        if let Some(secret) =
            definition.webhook_secrets().find(|name| !secrets.of(project).contains_key(*name))
        {
            let fix = format!(
                "name a variable or file that has one under [projects.{project}.secrets] in the config of each controller"
            );
            return Err(Mistake::new(format!("the webhook's secret `{secret}` has no value"), fix).into());
        }
        let Definition { pack, params, model, .. } = definition.clone();
        let asked = LaunchRequest { pack, params, model, ..LaunchRequest::default() };
        let (manifest, request, _) = self.pin(project, asked).await?;
        definition.check_against(&manifest)?;
        let (needs, mut ends) = (self.admit(project, &manifest, &request, None)?, Vec::new());
        for feed in definition.feeds() {
            let end =
                self.feeds.end(project, feed).await.map_err(|trouble| Mistake::from_message(&trouble))?;
            ends.push((feed.clone(), end));
        }
        let (owner, most_keys) = (name.to_string(), self.limits.standing_keys);
        Ok(Terms { definition, request, needs, owner, most_keys, ends })
    }

    pub(crate) async fn fire(&self, errand: &Errand, event: Value) -> Result<Firing> {
        let event = match event {
            Value::Null => event,
            _ => event_by_hand(&event, &self.vault.secrets().redactor, self.limits.params_bytes)?,
        };
        let (id, row) = self.direct(errand, Instruction::Fire(event)).await?;
        let firing =
            row.series().and_then(|series| series.firings().rfind(|firing| firing.request == Some(id)));
        firing.cloned().ok_or_else(|| {
            Error::refused(
                "its firing is no longer among the recent ones",
                "`tenure standing logs` has them all",
            )
        })
    }

    pub(crate) async fn set_cursor(&self, errand: &Errand, asked: CursorRequest) -> Result<StandingView> {
        let (key, redactor) = (asked.key.unwrap_or_default(), &self.vault.secrets().redactor);
        within(
            "the cursor's bytes",
            asked.cursor.to_string().len(),
            "cursor_bytes",
            self.limits.cursor_bytes,
        )?;
        if key.len() > LONGEST_KEY {
            let cause = format!("no key is longer than {LONGEST_KEY} bytes");
            return Err(Mistake::new(cause, "`tenure standing show` lists those that have a cursor").into());
        }
        let (key, cursor) = (redactor.redacted(key), redacted(asked.cursor, redactor));
        self.instruct(errand, Instruction::SetCursor { key, cursor }).await
    }

    /// Gives the standing launch as it is afterwards.
    pub(crate) async fn instruct(&self, errand: &Errand, instruction: Instruction) -> Result<StandingView> {
        self.direct(errand, instruction).await?;
        self.standing(&errand.caller.project, &errand.name).await
    }

    /// Returns once the journal has accepted it.
    pub(crate) async fn direct(
        &self,
        errand: &Errand,
        instruction: Instruction,
    ) -> Result<(LetterId, Arc<RunRow>)> {
        let (id, unit) = (errand.letter_id(&instruction), errand.unit());
        let row = self.settled(&unit).await?.map(|series| series.row);
        if row.as_ref().is_none_or(|row| row.verdict(id).is_none()) {
            row.as_deref().and_then(terms_of).ok_or_else(|| unknown(&errand.name))?;
            self.bus.post(&unit, &letter(id, &errand.caller.name, instruction)).await?;
        }
        Ok((id, self.verdict(&unit, id).await?))
    }

    async fn verdict(&self, unit: &UnitId, letter: LetterId) -> Result<Arc<RunRow>> {
        self.host.follow(unit);
        let row =
            self.history.wait(&unit.project, unit.run, Until::Verdict(letter), VERDICT_PATIENCE).await?;
        match row.and_then(|row| Some((row.verdict(letter)?, row))) {
            Some((Ok(()), row)) => Ok(row),
            Some((Err(refusal), _)) => {
                let (cause, fix) = refusal.split_once("; ").unwrap_or((&refusal, "apply it again"));
                Err(Error::refused(cause, fix))
            }
            None => Err(Error::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the request is stored, and no controller has carried it out yet",
                "see how it stands with `tenure standing show`",
            )),
        }
    }

    /// Stores a signed webhook. A stranger is not told which standing launches there are.
    pub(crate) async fn deliver(&self, project: Name, name: &Name, message: Message<'_>) -> Result<LetterId> {
        let (unit, secrets) = (UnitId::of_standing(project, name), self.vault.secrets());
        let row = self.history.run(&unit.project, unit.run).await?;
        let mut names = row
            .as_deref()
            .and_then(terms_of)
            .into_iter()
            .flat_map(|terms| terms.definition.webhook_secrets());
        let signed = names.find_map(|name| {
            Some((name.clone(), message.signed_with(secrets.of(&unit.project).get(name)?, now())?))
        });
        drop(names);
        let (secret, id) = signed.ok_or_else(|| {
            Error::new(
                StatusCode::UNAUTHORIZED,
                "no webhook trigger of this name takes the signature, or its time is not within five minutes",
                "sign the body with the trigger's secret, in GitHub's form or that of Standard Webhooks",
            )
        })?;
        let event = message.to_event(&secrets.redactor, self.limits.params_bytes)?;
        self.bus.post(&unit, &letter(id, "a webhook", Instruction::Deliver(secret, event))).await?;
        Ok(id)
    }

    pub(crate) async fn standing(&self, project: &Name, name: &Name) -> Result<StandingView> {
        let series = self.settled(&UnitId::of_standing(project.clone(), name)).await?;
        series
            .and_then(|series| series.row.series()?.view(&series.runs_at_rest, now()))
            .ok_or_else(|| unknown(name))
    }

    /// History hears of a run's end a moment before its series does. Whoever has seen the one must find the other,
    /// or their next firing would overlap a run that is over.
    async fn settled(&self, unit: &UnitId) -> Result<Option<Series>> {
        let series = self.history.series(unit).await?;
        let at_rest = series.iter().flat_map(|series| &series.runs_at_rest);
        let ended: Vec<_> =
            at_rest.filter(|(_, row)| row.status().has_ended()).map(|(run, _)| *run).collect();
        if ended.is_empty() {
            return Ok(series);
        }
        self.host.follow(unit);
        let deadline = Instant::now() + VERDICT_PATIENCE;
        for run in ended {
            let patience = deadline.saturating_duration_since(Instant::now());
            self.history.glance(&unit.project, unit.run, Until::HeardOfEnd(run), patience).await?;
        }
        Ok(self.history.series(unit).await?)
    }

    /// All that it has decided, also before it was deleted.
    pub(crate) async fn standing_logs(&self, project: Name, name: &Name) -> Result<Vec<LogLine>> {
        let unit = UnitId::of_standing(project, name);
        self.settled(&unit).await?.ok_or_else(|| unknown(name))?;
        let (mut narrator, mut lines) = (Narrator::new(unit.clone()), Vec::new());
        for record in self.bus.read_journal(unit).more().await? {
            lines.extend(narrator.read(&record)?);
        }
        Ok(lines)
    }
}

fn letter(id: LetterId, by: &str, instruction: Instruction) -> Letter {
    Letter { id, content: Content::Directive(Directive { id, by: by.into(), instruction }.into()) }
}

fn terms_of(row: &RunRow) -> Option<&Arc<Terms>> {
    row.series()?.terms()
}

fn unknown(name: &Name) -> Error {
    Error::not_found(
        format!("there is no standing launch `{name}` in this project"),
        "`tenure standing list` lists them",
    )
}
