//! Takes launches and controls from NATS. Each is in its unit's inbox or set aside before the broker lets go of it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Map, Value, json};
use tenure_bus::Delays;
use tenure_bus::nats::{Mail, MailKind, Mailroom};
use tenure_core::access::Role;
use tenure_core::ids::Name;
use tenure_core::mistake::Mistake;
use tenure_core::public::PublicEvent;

use crate::api::{ControlKind, Problem, Rejection, Steering};
use crate::control::Directive;
use crate::launch::{Terms, read_key};
use crate::{Caller, Controller, Result, now};

/// Journals record this name. The broker's permissions say who may publish, and it does not say who did.
const SENDER: &str = "nats";
const NEW_PROJECTS_INTERVAL: Duration = Duration::from_secs(1);
const CHARS_QUOTED: usize = 1_000;

impl Controller {
    /// Serves every project, and those that other controllers open later. It does nothing without a mailroom.
    pub async fn take_mail(&self) {
        let Some(mailroom) = &self.mailroom else { return };
        let (mut served, mut mailboxes) = (BTreeSet::new(), FuturesUnordered::new());
        loop {
            let look = async {
                let open = mailroom.mailboxes().await.unwrap_or_default();
                if open.is_subset(&served) {
                    tokio::time::sleep(NEW_PROJECTS_INTERVAL).await;
                }
                open
            };
            let open = tokio::select! {
                open = look => open,
                Some(never) = mailboxes.next() => match never {},
            };
            for (project, kind) in open.into_iter().filter(|mailbox| served.insert(mailbox.clone())) {
                // A client of the broker can publish no pack, and so has no say in where a secret goes.
                let role = if kind == MailKind::Launch { Role::Launcher } else { Role::Operator };
                let caller = Caller { name: SENDER.into(), role, project };
                mailboxes.push(self.serve_mailbox(mailroom, caller, kind));
            }
        }
    }

    async fn serve_mailbox(&self, mailroom: &Mailroom, caller: Caller, kind: MailKind) -> Infallible {
        let mut delays = Delays::default();
        loop {
            let Err(error) = self.empty_mailbox(mailroom, &caller, kind).await;
            tracing::warn!(%error, project = %caller.project, ?kind, "mail on NATS is held up");
            delays.wait().await;
        }
    }

    async fn empty_mailbox(
        &self,
        mailroom: &Mailroom,
        caller: &Caller,
        kind: MailKind,
    ) -> tenure_bus::Result<Infallible> {
        let mailbox = mailroom.mailbox(&caller.project, kind).await?;
        loop {
            let mail = mailbox.next().await?.map_err(tenure_bus::Error::from);
            mail.try_for_each_concurrent(None, |mail| self.deal_with(mailroom, caller, kind, mail)).await?;
        }
    }

    async fn deal_with(
        &self,
        mailroom: &Mailroom,
        caller: &Caller,
        kind: MailKind,
        mail: Mail,
    ) -> tenure_bus::Result<()> {
        let stored = match kind {
            MailKind::Launch => self.store_launch(caller, &mail).await,
            MailKind::Control => self.store_control(caller, &mail).await,
        };
        match stored {
            Ok(()) => mail.done().await,
            Err(error) if error.is_passing() => mail.again_later().await,
            Err(error) => {
                let rejection = self.rejection(&mail, error.into_problem());
                tracing::warn!(subject = rejection.subject, cause = rejection.cause, "set a message aside");
                if kind == MailKind::Launch {
                    self.report_rejected_launch(&caller.project, &mail, &rejection).await?;
                }
                mailroom.reject(&caller.project, json!(rejection).to_string().into()).await?;
                mail.done().await;
            }
        }
        Ok(())
    }

    async fn store_launch(&self, caller: &Caller, mail: &Mail) -> Result<()> {
        let request = serde_json::from_slice(mail.payload()).map_err(|error| {
            Mistake::new(format!("this is not a launch: {error}"), "publish JSON {pack, params}")
        })?;
        let terms = Terms { caller: caller.clone(), key: Some(read_key(mail.key().as_bytes())?), wait: None };
        self.launch(terms, request).await.map(drop)
    }

    async fn report_rejected_launch(
        &self,
        project: &Name,
        mail: &Mail,
        Rejection { at, message, cause, fix, .. }: &Rejection,
    ) -> tenure_bus::Result<()> {
        let key = self.vault.secrets().redactor.redacted(mail.key());
        let data = json!({"key": key, "reason": cause, "fix": fix, "message": message});
        self.bus.report(&[PublicEvent::launch_rejected(project, &mail.place, *at, data)]).await
    }

    async fn store_control(&self, caller: &Caller, mail: &Mail) -> Result<()> {
        let run = mail.run().parse().map_err(|cause: String| Mistake::from_message(&cause))?;
        let (kind, steering) = parse(mail.payload()).map_err(|error| {
            Mistake::new(
                format!("this is not a control: {error}"),
                "publish JSON {kind, agent?, text?, pending?}",
            )
        })?;
        let (agent, order) = steering.into_order(kind)?;
        self.store_order(caller, Directive { run, agent, order, key: Some(mail.key().into()) })
            .await
            .map(drop)
    }

    fn rejection(&self, mail: &Mail, Problem { detail, fix, .. }: Problem) -> Rejection {
        let redactor = &self.vault.secrets().redactor;
        let quote = |text: &str| format!("{:.CHARS_QUOTED$}", redactor.redacted(text));
        let message = quote(&String::from_utf8_lossy(mail.payload()));
        Rejection {
            at: now(),
            subject: quote(mail.subject()),
            message,
            cause: quote(&detail),
            fix: quote(&fix),
        }
    }

    pub(crate) async fn rejections(&self, project: &Name) -> Result<Vec<Rejection>> {
        let Some(mailroom) = &self.mailroom else { return Ok(Vec::new()) };
        let notices = mailroom.rejections(project).await.map_err(tenure_bus::Error::from)?;
        Ok(notices.iter().filter_map(|notice| serde_json::from_slice(notice).ok()).collect())
    }
}

fn parse(payload: &[u8]) -> serde_json::Result<(ControlKind, Steering)> {
    let mut fields: Map<String, Value> = serde_json::from_slice(payload)?;
    let kind = fields.remove("kind").ok_or_else(|| serde::de::Error::missing_field("kind"))?;
    Ok((serde_json::from_value(kind)?, serde_json::from_value(fields.into())?))
}
