//! Sets overdue timers again.
//!
//! nats-server fires a schedule once. If the stream refuses that message, as a full one does, the schedule stays
//! stored and is not tried again until it is rewritten or the leader changes. Its unit would sleep for ever.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::message::StreamMessage;
use futures_util::{TryStreamExt, stream};
use tenure_core::time::Time;
use tokio::time::timeout;

use super::{Nats, if_any, unavailable};
use crate::broker::{Broker, Fault, Store, Write};
use crate::subjects::Slot;

pub const WHEN: &str = "Nats-Schedule";
pub const AT: &str = "@at ";
pub const TARGET: &str = "Nats-Schedule-Target";

/// After this long without a refusal, the store is taken to have room.
const CALM: Duration = Duration::from_secs(2);
/// For refusals that no running node has seen. A round reads every timer, so it is rare.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(3600);
const READS_AT_ONCE: usize = 16;

/// Makes a round soon after connecting, and whenever the store has been full.
pub async fn keep_alive(nats: Nats) {
    loop {
        while timeout(CALM, nats.full_store.refused()).await.is_ok() {}
        match revive_all(&nats).await {
            Ok(()) => _ = timeout(BETWEEN_ROUNDS, nats.full_store.refused()).await,
            Err(fault) => tracing::debug!(%fault, "cannot look for overdue timers"),
        }
    }
}

async fn revive_all(nats: &Nats) -> Result<(), Fault> {
    let timers = nats.subjects(Store::Inboxes, &Slot::Timer.matching('>')).await?;
    stream::iter(timers.into_iter().map(Ok))
        .try_for_each_concurrent(READS_AT_ONCE, |subject| revive(nats, subject))
        .await
}

/// Writing a timer again changes nothing else, so a wrong clock here does no harm.
async fn revive(nats: &Nats, subject: String) -> Result<(), Fault> {
    let inboxes = nats.stream(Store::Inboxes.stream()).await?;
    let last = inboxes.get_last_raw_message_by_subject(&subject).await;
    let Some(timer) = if_any(last).map_err(unavailable)? else { return Ok(()) };
    let schedule = schedule_of(&timer).filter(|(at, _)| *at < Time::from(SystemTime::now()));
    if schedule.is_none() {
        return Ok(());
    }
    match nats
        .write(&Write { schedule, ..Write::new(subject, timer.payload).expecting(timer.sequence) })
        .await
    {
        // It has fired or been set anew in the meantime.
        Ok(_) | Err(Fault::Conflict) => Ok(()),
        Err(fault) => Err(fault),
    }
}

fn schedule_of(timer: &StreamMessage) -> Option<(Time, String)> {
    let at = timer.headers.get(WHEN)?.as_str().strip_prefix(AT)?.parse().ok()?;
    Some((at, timer.headers.get(TARGET)?.to_string()))
}
