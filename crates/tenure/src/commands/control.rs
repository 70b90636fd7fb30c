//! The commands that give an order.

use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_controller::api::{ControlKind, ControlReply, Delivery, Steering, Word};
use tenure_core::ids::{Address, PendingId};

use super::Session;
use crate::args::{Control, Given, GivenAddress, Words};
use crate::failure::Result;

impl Session {
    pub(super) async fn control(&self, control: Control) -> Result<ControlReply> {
        let bare = Steering::default();
        let saying = |text| Steering { text: Some(text), ..Steering::default() };
        let (kind, address, steering) = match control {
            Control::Message(Words { address, text }) => (ControlKind::Message, address, saying(text)),
            Control::Redirect(Words { address, text }) => (ControlKind::Redirect, address, saying(text)),
            Control::Interrupt { address, all } => {
                (ControlKind::Interrupt, address, Steering { all, ..bare })
            }
            Control::Pause { address } => (ControlKind::Pause, address, bare),
            Control::Resume { address, add_tokens, add_usd, add_turns } => {
                (ControlKind::Resume, address, Steering { add_tokens, add_usd, add_turns, ..bare })
            }
            Control::Close { address } => (ControlKind::Close, address, bare),
            Control::Reopen { address } => (ControlKind::Reopen, address, bare),
            Control::Retry { address } => (ControlKind::Retry, address, bare),
            Control::Stop { run } => (ControlKind::Stop, GivenAddress { run, path: None }, bare),
        };
        self.steer(kind, self.address(address).await?, steering).await
    }

    pub(super) async fn steer(
        &self,
        kind: ControlKind,
        to: Address,
        steering: Steering,
    ) -> Result<ControlReply> {
        self.order(&format!("/runs/{}/{kind}", to.run), &Steering { agent: to.path, ..steering }).await
    }

    pub(super) async fn decide(&self, id: Given<PendingId>, word: Word) -> Result<()> {
        self.report(self.settle(self.pending_id(id).await?, word).await?);
        Ok(())
    }

    pub(super) async fn settle(&self, id: PendingId, word: Word) -> Result<ControlReply> {
        self.order(&format!("/pending/{id}"), &word).await
    }

    async fn order(&self, route: &str, body: &impl Serialize) -> Result<ControlReply> {
        self.send_once(Method::POST, route, body).await
    }

    pub(super) async fn send_once<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        // Without a key, a request that has to be repeated would act twice.
        let key = uuid::Uuid::new_v4().to_string();
        self.client.json(method, route, |request| request.header("idempotency-key", &key).json(body)).await
    }

    pub(super) fn report(&self, reply: ControlReply) {
        self.print(&reply, |ControlReply { status, run }| match status {
            Delivery::Accepted => format!("Accepted. Run {} is {}.\n", run.id, run.status),
            Delivery::Stored => {
                let wait = self.invocation().with(format!("wait {}", run.id));
                format!("Stored. No engine has taken it yet; `{wait}` goes on with the run.\n")
            }
        });
    }
}
