//! One model call: its wait for admission, the call itself, and the rulings on its reply.

use std::sync::Arc;

use tenure_core::agent::AgentOutcome;
use tenure_core::conversation::{ModelFailure, Reply};
use tenure_core::ids::{AttemptId, TurnId};
use tenure_core::limits::within;
use tenure_models::{Admission, Session};
use tokio::sync::watch;

use super::Trouble;
use super::agent::Desk;

impl Desk {
    /// With `aloud`, the reply's text is told live as that turn's. A call is never sent once `withdrawn` is true.
    pub async fn ask(
        self: &Arc<Self>,
        session: Session,
        aloud: Option<(AttemptId, TurnId)>,
        withdrawn: watch::Receiver<bool>,
    ) -> Result<AgentOutcome, Trouble> {
        let chosen = self.chosen();
        self.fetch_images(&session).await?;
        let Some(admission) = self.admit(withdrawn).await? else { return Ok(AgentOutcome::Withdrawn) };
        let (listener, crier) = aloud.map(|(attempt, turn)| self.cry(attempt, turn)).unzip();
        let credentials = chosen.credentials(&self.shop.vault.secrets());
        let answer = admission.carry(session.ask_with(credentials, listener)).await;
        crier.filter(|_| answer.is_ok()).into_iter().for_each(|crier| crier.note_whole());
        self.judge(answer)
    }

    /// None if the call is withdrawn first.
    pub async fn admit(&self, mut withdrawn: watch::Receiver<bool>) -> Result<Option<Admission>, Trouble> {
        let admitted = async {
            let admission = self.chosen().model.admit(self.id.run).await;
            // The wait can be long, so the lease and the key are looked at after it.
            self.lease.check().await.map(|()| admission)
        };
        tokio::select! {
            biased;
            _ = withdrawn.wait_for(|withdrawn| *withdrawn) => Ok(None),
            admission = admitted => Ok(Some(admission?)),
        }
    }

    /// Redacts a reply, and rules on its calls.
    pub fn judge(&self, answer: Result<Reply, ModelFailure>) -> Result<AgentOutcome, Trouble> {
        let redactor = &self.shop.vault.secrets().redactor;
        let mut reply = match answer {
            Ok(reply) => reply,
            Err(failure) => {
                return Ok(AgentOutcome::Model(Err(ModelFailure {
                    detail: redactor.redacted(failure.detail),
                    ..failure
                })));
            }
        };
        reply.redact(redactor, self.chosen().facts.provider.binds_reasoning);
        let finishes = reply.calls.iter().filter(|call| call.name == "finish").map(|call| &call.arguments);
        for output in finishes.chain(reply.is_answer().then_some(&reply.text)) {
            within(
                "the bytes of the agent's answer",
                output.len(),
                "output_bytes",
                self.shop.limits.output_bytes,
            )
            .map_err(|mistake| mistake.with_fix())?;
        }
        let role = self.kit().role().expect("an errand asks no model");
        let mut rulings: Vec<_> =
            reply.calls.iter().map(|call| role.rule(call, self.circumstances())).collect();
        for (call, ruling) in reply.calls.iter().zip(&mut rulings).filter(|_| self.assignment.dry_run) {
            role.tool(&call.name).and_then(|tool| self.vet(tool, call, ruling));
        }
        Ok(AgentOutcome::Model(Ok((reply, rulings))))
    }
}
