//! The stream in which integrations read events. Each is stored once, however often it is posted.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, SystemTime};

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::consumer;
use async_nats::jetstream::context::CreateStreamError;
use async_nats::jetstream::stream::Config;
use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_core::time::{Span, Time};

use super::connect::{create_stream, plain_stream};
use super::{Mailroom, Nats, if_any, unavailable};
use crate::Reported;
use crate::batch::{LARGEST_BATCH_BYTES, LARGEST_GROUP};
use crate::broker::{Broker, Fault, Write};
use crate::envelope::fitting;

pub const STREAM: &str = "TENURE_EVENTS";
/// For this long, the broker refuses a batch with an id that it has stored.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(120);
/// The broker may have forgotten an older event's id, so that is looked for first. The rest of the window is
/// room for clocks that differ.
const FRESH: Span = Span::seconds(30);
const READS_AT_ONCE: usize = 32;

/// It is not compressed: after `kill -9`, nats-server 2.15.1 can fail to read such a stream's blocks again.
pub(super) async fn put_up(nats: &Nats) -> Result<(), CreateStreamError> {
    let config = Config {
        allow_atomic_publish: true,
        duplicate_window: DUPLICATE_WINDOW,
        ..plain_stream(STREAM, "tenure.*.events.>".into(), nats.replicas)
    };
    create_stream(&nats.jetstream, config).await
}

impl Nats {
    /// Those that last while nobody reads from them.
    pub(crate) async fn event_consumers(&self) -> Result<Vec<consumer::Info>, Fault> {
        if self.describe_patiently(STREAM).await?.is_none() {
            return Ok(Vec::new());
        }
        let mut all: Vec<consumer::Info> =
            self.stream(STREAM).await?.consumers().try_collect().await.map_err(unavailable)?;
        all.retain(|info| info.config.durable_name.is_some() || info.config.inactive_threshold.is_zero());
        Ok(all)
    }
}

impl Mailroom {
    /// Makes the stream of events, if there is none.
    pub async fn open_events(&self) -> Result<(), Fault> {
        put_up(&self.0).await.map_err(unavailable)
    }

    /// Stores those that the stream lacks, in order.
    pub async fn post_events(&self, events: &[Reported]) -> Result<(), Fault> {
        let now = Time::from(SystemTime::now());
        let are_fresh = events.iter().all(|reported| now - reported.event.at < FRESH);
        let mut ids = HashSet::new();
        let writes: Vec<_> =
            events.iter().filter(|reported| ids.insert(reported.event.id)).map(write).collect();
        let mut rest = &writes[..];
        while !rest.is_empty() {
            let batch;
            let count = fitting(rest, LARGEST_BATCH_BYTES, |write| write.payload.len()).min(LARGEST_GROUP);
            (batch, rest) = rest.split_at(count);
            if !are_fresh || store(&self.0, batch).await.is_err() {
                store(&self.0, &lacking(&self.0, batch).await?).await?;
            }
        }
        Ok(())
    }
}

fn write(Reported { from, event, .. }: &Reported) -> Write {
    Write {
        id: Some(event.id.to_string()),
        expect: event.kind.is_once_a_run().then_some(0),
        ..Write::new(event.subject(from), event.to_cloud_event(from).into())
    }
}

async fn store(nats: &Nats, writes: &[Write]) -> Result<(), Fault> {
    match writes {
        [] => Ok(()),
        [only] => nats.write(only).await.map(drop),
        _ => nats.write_all(writes).await.map(drop),
    }
}

async fn lacking(nats: &Nats, writes: &[Write]) -> Result<Vec<Write>, Fault> {
    let subjects: BTreeSet<_> = writes.iter().map(|write| write.subject.clone()).collect();
    let reads = stream::iter(subjects).map(|subject| ids_on(nats, subject)).buffer_unordered(READS_AT_ONCE);
    let stored: HashMap<_, _> = reads.try_collect().await?;
    let if_lacking = |write: &Write| {
        let (ids, last) = &stored[&write.subject];
        // A client may have published on the subject, and must not hold up every project's events.
        let write = Write { expect: write.expect.map(|_| *last), ..write.clone() };
        write.id.as_ref().is_none_or(|id| !ids.contains(id)).then_some(write)
    };
    Ok(writes.iter().filter_map(if_lacking).collect())
}

/// Also gives the subject's last sequence.
async fn ids_on(nats: &Nats, subject: String) -> Result<(String, (HashSet<String>, u64)), Fault> {
    let (events, mut ids, mut from) = (nats.stream(STREAM).await?, HashSet::new(), 1);
    while let Some(message) =
        if_any(events.get_first_raw_message_by_subject(&subject, from).await).map_err(unavailable)?
    {
        ids.extend(message.headers.get(NATS_MESSAGE_ID).map(ToString::to_string));
        from = message.sequence + 1;
    }
    Ok((subject, (ids, from - 1)))
}
