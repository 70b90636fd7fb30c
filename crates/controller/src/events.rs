//! Carries public events from the stream of reports to where integrations read them.

use std::convert::Infallible;
use std::time::Duration;

use tenure_bus::nats::Mailroom;
use tenure_bus::{Error, Result};

use crate::Controller;

const PAUSE_IN_TROUBLE: Duration = Duration::from_secs(1);

impl Controller {
    /// It does nothing without a mailroom.
    pub async fn relay_events(&self) {
        let Some(mailroom) = &self.mailroom else { return };
        for_ever("events", || self.relay(mailroom)).await
    }

    /// The cursor moves only once the events are stored, so a crash can repeat a post and never skip one.
    async fn relay(&self, mailroom: &Mailroom) -> Result<Infallible> {
        mailroom.open_events().await?;
        let mut reader = self.bus.read_events(tenure_bus::POSTED).await?;
        loop {
            mailroom.post_events(reader.next().await?).await?;
            reader.pass().await?;
        }
    }
}

pub(crate) async fn for_ever<F: Future<Output = Result<Infallible, Error>>>(
    what: &str,
    work: impl Fn() -> F,
) {
    loop {
        let Err(error) = work().await;
        tracing::warn!(%error, "{what} are held up");
        tokio::time::sleep(PAUSE_IN_TROUBLE).await;
    }
}
