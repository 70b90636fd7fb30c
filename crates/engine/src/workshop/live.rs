//! Tells whoever watches the text of a reply as it comes. The call never waits for this.

use std::sync::Arc;
use std::time::Duration;

use tenure_core::ids::{AttemptId, TurnId, UnitId};
use tenure_core::story::LiveText;
use tenure_core::text;
use tenure_models::Listener;
use tokio::sync::watch;

use super::agent::Desk;

/// What comes within this time goes in one message.
const PACE: Duration = Duration::from_millis(30);
/// Far below any broker's limit on a message.
const PIECE_BYTES: usize = 32 << 10;

pub struct Crier(watch::Sender<Heard>);

#[derive(Default)]
struct Heard {
    text: String,
    is_whole: bool,
}

impl Crier {
    /// Lets the end be told. That of a broken reply never is, since it could be half a secret.
    pub fn note_whole(self) {
        self.0.send_modify(|heard| heard.is_whole = true);
    }
}

impl Desk {
    pub fn has_a_listener(&self) -> bool {
        self.shop.listeners.has_one_for(&UnitId::of_run(self.id.project.clone(), self.id.run))
    }

    pub fn cry(self: &Arc<Self>, attempt: AttemptId, turn: TurnId) -> (Listener, Crier) {
        let (crier, heard) = watch::channel(Heard::default());
        tokio::spawn(self.clone().relay(attempt, turn, heard));
        let ear = crier.clone();
        (Box::new(move |more| ear.send_modify(|heard| heard.text += more)), Crier(crier))
    }

    /// Ends with the call, or at the first fault.
    async fn relay(
        self: Arc<Self>,
        attempt: AttemptId,
        turn: TurnId,
        mut heard: watch::Receiver<Heard>,
    ) -> tenure_bus::Result<()> {
        let run = UnitId::of_run(self.id.project.clone(), self.id.run);
        let (mut taken, mut offset) = (0, 0);
        while heard.changed().await.is_ok() {
            let clean = {
                let (heard, secrets) = (heard.borrow_and_update(), self.shop.vault.secrets());
                let new = &heard.text[taken..];
                let settled = if heard.is_whole { new.len() } else { secrets.redactor.settled(new) };
                taken += settled;
                secrets.redactor.redacted(&new[..settled])
            };
            let mut rest = clean.as_str();
            while !rest.is_empty() {
                let text = text::head(rest, PIECE_BYTES);
                let piece =
                    LiveText { agent: self.id.path.clone(), attempt, turn, offset, text: text.into() };
                self.shop.bus.tell_live(&run, &piece).await?;
                (rest, offset) = (&rest[text.len()..], offset + text.len());
            }
            tokio::time::sleep(PACE).await;
        }
        Ok(())
    }
}
