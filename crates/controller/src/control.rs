//! Sends a person's order to the unit that must decide on it, and waits for its word.

use std::time::Duration;

use tenure_core::access::Right;
use tenure_core::digest::Digest;
use tenure_core::ids::{AgentPath, AttemptId, LetterId, PendingId, RunId, UnitId};
use tenure_core::letter::{Content, Control, Letter, Order, Settlement};
use tenure_core::limits::within;
use tenure_core::mistake::Mistake;
use tenure_core::pack::MOST_MESSAGE_CHARS;
use tenure_core::report::{Change, Report, RunRow};
use tenure_core::view::AttemptStatus;
use tenure_history::Until;

use crate::api::{ControlReply, Delivery};
use crate::{Caller, Controller, Error, Result};

/// Long enough for a lost holder to be taken over.
pub const VERDICT_PATIENCE: Duration = Duration::from_secs(10);

/// An order for a run, before the controller has checked it.
pub struct Directive {
    pub run: RunId,
    pub agent: Option<AgentPath>,
    pub order: Order,
    /// The same order with the same key acts once.
    pub key: Option<String>,
}

impl Directive {
    fn letter(&self) -> LetterId {
        // With the key alone, a stop that reused a message's key would be dropped, and answered as accepted.
        let key = self.key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        LetterId::from_key(&Digest::of_value(&(key, &self.agent, &self.order)).to_string())
    }
}

impl Controller {
    /// Returns once the journal has accepted or refused the order or, with no engine up, once it is stored.
    pub(crate) async fn control(&self, caller: &Caller, directive: Directive) -> Result<ControlReply> {
        let (project, run, is_a_stop) = (&caller.project, directive.run, directive.order == Order::Stop);
        let letter = self.store_order(caller, directive).await?;
        let has_engine = self.bus.has_engine_for(&UnitId::of_run(project.clone(), run)).await;
        let patience = if has_engine { VERDICT_PATIENCE } else { Duration::ZERO };
        let row = self.history.wait(project, run, Until::Verdict(letter), patience).await?;
        let mut row = row.ok_or_else(|| Error::no_run(run))?;
        let status = match row.verdict(letter) {
            Some(Ok(())) => Delivery::Accepted,
            Some(Err(refusal)) => return Err(refused(&refusal)),
            None => Delivery::Stored,
        };
        // Its agents have only been told so far, and whoever asked will look at the run next.
        if is_a_stop && status == Delivery::Accepted {
            row = self.history.wait(project, run, Until::AtRest, VERDICT_PATIENCE).await?.unwrap_or(row);
        }
        Ok(ControlReply { status, run: row.view(run) })
    }

    /// The run in which something waits under this id.
    pub(crate) async fn run_of(&self, caller: &Caller, id: PendingId) -> Result<RunId> {
        let row = self.history.run_of(&caller.project, id).await?;
        let pending = row.iter().flat_map(|row| row.pending()).find(|pending| pending.id == id);
        pending.map(|pending| pending.run).ok_or_else(|| not_pending(id))
    }

    /// Checks the order, and puts it in an inbox unless it is known to be there.
    pub(crate) async fn store_order(&self, caller: &Caller, directive: Directive) -> Result<LetterId> {
        let id = directive.letter();
        let Directive { run, mut agent, mut order, .. } = directive;
        self.clean(&mut order)?;
        let row = self.row(&caller.project, run).await?;
        let is_for_owners = !matches!(order, Order::Settle(..)) && !caller.role.has(Right::Operate);
        if is_for_owners && row.owner() != Some(&*caller.name) {
            let cause = format!("`{}` did not launch this run", caller.name);
            return Err(Error::forbidden(cause, "use a token with the role operator or admin"));
        }
        if row.has_heard_of(id) {
            return Ok(id);
        }
        if row.status().has_ended() {
            let fix = "an ended run is final; `fork` or `rerun` goes on from it";
            return Err(Error::refused(format!("the run has already ended, as {}", row.status()), fix));
        }
        let mut to = UnitId::of_run(caller.project.clone(), run);
        if let Some(frozen) = row.frozen() {
            let control = Control { by: caller.name.to_string(), agent, order };
            return self.thaw(&to, frozen, id, control).await.map(|()| id);
        }
        let mut answered = Vec::new();
        match &mut order {
            Order::Settle(id, settlement) => {
                let pending =
                    row.pending().find(|pending| pending.id == *id).ok_or_else(|| not_pending(*id))?;
                pending
                    .kind
                    .takes(settlement)
                    .map_err(|refusal| Error::refused(refusal.0, "use one of those"))?;
                (to, agent, answered) = (to.agent(pending.agent.clone()), None, vec![*id]);
            }
            Order::Interrupt(attempt @ None) => *attempt = running_attempt(&row, agent.as_ref()),
            Order::Stop if agent.is_none() => answered.extend(row.pending().map(|pending| pending.id)),
            _ => {}
        }
        let control = Control { by: caller.name.to_string(), agent, order };
        self.bus.post(&to, &Letter { id, content: Content::Control(control) }).await?;
        // Until an engine takes the order, history would have the run still waiting for a person.
        if row.status().needs_a_person() {
            let report = |change| Report { unit: to.clone(), version: 0, change };
            self.bus.report(&[Change::Answered(answered), Change::Ordered(id)].map(report)).await?;
        }
        Ok(id)
    }

    /// Bounds a person's words, and takes secrets out of them before they reach the broker.
    fn clean(&self, order: &mut Order) -> Result<(), Mistake> {
        let redactor = &self.vault.secrets().redactor;
        match order {
            Order::Message(text) | Order::Redirect(text) => self.clean_message(text)?,
            Order::Mission(objective, terms) => {
                self.clean_message(objective)?;
                terms.checks.iter_mut().try_for_each(|check| self.clean_message(check))?;
            }
            Order::Settle(
                _,
                Settlement::Deny(Some(text)) | Settlement::Answer(text) | Settlement::Happened(Some(text)),
            ) => {
                within("the text's bytes", text.len(), "result_bytes", self.limits.result_bytes)?;
                redactor.redact(text);
            }
            _ => {}
        }
        Ok(())
    }

    fn clean_message(&self, text: &mut String) -> Result<(), Mistake> {
        if text.trim().is_empty() {
            return Err(Mistake::new("the text is empty", "say something"));
        }
        if text.chars().count() > MOST_MESSAGE_CHARS {
            let cause = format!("the text is past the limit of {MOST_MESSAGE_CHARS} characters");
            return Err(Mistake::new(cause, "shorten it, or send it in parts"));
        }
        self.vault.secrets().redactor.redact(text);
        Ok(())
    }
}

/// An interrupt that is slow to arrive must not cut off work that someone started after it was sent.
fn running_attempt(row: &RunRow, agent: Option<&AgentPath>) -> Option<AttemptId> {
    let agent = match agent {
        Some(agent) => row.agent(agent)?,
        None => crate::address::only_root(row)?,
    };
    agent.view.attempts.last().filter(|last| last.status == AttemptStatus::Running).map(|last| last.id)
}

fn refused(refusal: &str) -> Error {
    let (cause, fix) =
        refusal.rsplit_once("; ").unwrap_or((refusal, "see how the run stands with `tenure show`"));
    Error::refused(cause, fix)
}

fn not_pending(id: PendingId) -> Error {
    Error::not_found(
        format!("nothing waits under the id {id}; it may have been settled already"),
        "`tenure pending` lists what waits",
    )
}
