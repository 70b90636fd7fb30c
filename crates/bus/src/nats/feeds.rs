//! Reads other people's streams, for the triggers of standing launches.
//!
//! It makes no consumer. A reader's place is in its own journal, beside what it made of each message, so there
//! is no acknowledgement to lose and nothing to clean up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{Info, RetentionPolicy, State};
use bytes::Bytes;
use tenure_core::ids::Name;
use tenure_core::standing::{Feed, Place};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Nats, if_any, unavailable};

/// However many triggers read a stream, the broker is asked this often whether it has grown.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const BATCH_MESSAGES: usize = 100;
const BATCH_BYTES: usize = 4 << 20;

/// The streams that the operator lets each project read.
pub type Grants = BTreeMap<Name, BTreeSet<Name>>;

/// Why a feed cannot be read, as "cause; fix".
type Trouble = String;

type Look = Option<(Instant, Result<Extent, Trouble>)>;

pub struct Feeds {
    /// None on the embedded broker, where nobody else can publish.
    nats: Option<Arc<Nats>>,
    grants: Grants,
    last_looks: BTreeMap<Name, Mutex<Look>>,
}

pub struct Item {
    pub subject: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub place: Place,
}

#[derive(Clone, Copy)]
struct Extent {
    /// None if it is empty.
    first: Option<Place>,
    last: Place,
}

impl Feeds {
    pub fn new(nats: Option<Arc<Nats>>, grants: Grants) -> Self {
        let last_looks = grants.values().flatten().map(|stream| (stream.clone(), Mutex::default())).collect();
        Self { nats, grants, last_looks }
    }

    /// Where the feed ends now.
    pub async fn end(&self, project: &Name, feed: &Feed) -> Result<Place, Trouble> {
        Ok(measure(self.access(project, feed)?, &feed.stream).await?.last)
    }

    /// The next messages after a place. Unless it `waits` for some, there may be none.
    pub async fn read(
        &self,
        project: &Name,
        feed: &Feed,
        mut after: Place,
        waits: bool,
    ) -> Result<Vec<Item>, Trouble> {
        let nats = self.access(project, feed)?;
        // A backlog is read without waiting for a new look.
        let mut oldest_look = LOOK_INTERVAL;
        loop {
            let Extent { first, last } = self.extent(nats, &feed.stream, oldest_look).await?;
            // A later message under an earlier number: the stream has been made anew.
            if first.is_some_and(|first| first.sequence <= after.sequence && first.nanos > after.nanos) {
                after = Place::default();
            }
            let has_grown = last.sequence > after.sequence;
            let items = if has_grown { batch(nats, feed, after.sequence).await? } else { Vec::new() };
            if !items.is_empty() || !waits {
                return Ok(items);
            }
            if has_grown {
                after = last;
            }
            oldest_look = Duration::ZERO;
        }
    }

    fn access(&self, project: &Name, Feed { stream, .. }: &Feed) -> Result<&Nats, Trouble> {
        let nats = self.nats.as_deref().ok_or_else(|| {
            format!("the private broker has no stream {stream}; give `url` under [nats] in the node's config")
        })?;
        match self.grants.get(project).is_some_and(|granted| granted.contains(stream)) {
            true => Ok(nats),
            false => Err(format!(
                "this project may not read the stream {stream}; add it to `streams` under [projects.{project}] in the config of each controller"
            )),
        }
    }

    /// Readers wait together for the next look, so none acts on it later than it has to.
    async fn extent(&self, nats: &Nats, stream: &Name, oldest_look: Duration) -> Result<Extent, Trouble> {
        let asked_at = Instant::now();
        loop {
            let mut last_look = self.last_looks[stream].lock().await;
            let next_look = match &*last_look {
                Some((at, extent)) if *at + oldest_look > asked_at => return extent.clone(),
                Some((at, _)) if at.elapsed() < LOOK_INTERVAL => *at + LOOK_INTERVAL,
                _ => {
                    let extent = measure(nats, stream).await;
                    *last_look = Some((Instant::now(), extent.clone()));
                    return extent;
                }
            };
            drop(last_look);
            tokio::time::sleep_until(next_look).await;
        }
    }
}

async fn measure(nats: &Nats, stream: &Name) -> Result<Extent, Trouble> {
    let info = nats.jetstream.request(format!("STREAM.INFO.{stream}"), &serde_json::json!({})).await;
    match info.map_err(out_of_reach)? {
        Response::Ok(Info { config, .. }) if config.retention != RetentionPolicy::Limits => Err(format!(
            "the stream {stream} drops what its consumers have taken, so a trigger would miss messages; name one with `limits` retention, which can have this one as its source"
        )),
        Response::Ok(Info { state, .. }) => Ok(Extent::from(state)),
        Response::Err { error } if error.error_code() == ErrorCode::STREAM_NOT_FOUND => {
            Err(format!("the broker has no stream {stream}; create it, or correct its name"))
        }
        Response::Err { error } => Err(out_of_reach(error)),
    }
}

async fn batch(nats: &Nats, feed: &Feed, mut after: u64) -> Result<Vec<Item>, Trouble> {
    let stream = nats.jetstream.get_stream_no_info(&*feed.stream).await.map_err(out_of_reach)?;
    let (mut items, mut bytes) = (Vec::new(), 0);
    while items.len() < BATCH_MESSAGES && bytes < BATCH_BYTES {
        let next = stream.get_first_raw_message_by_subject(&feed.subject, after + 1).await;
        let Some(message) = if_any(next).map_err(out_of_reach)? else { break };
        (after, bytes) = (message.sequence, bytes + message.payload.len());
        items.push(Item::from(message));
    }
    Ok(items)
}

fn out_of_reach(error: impl std::fmt::Display) -> Trouble {
    format!("{}; check the broker, and that Tenure's user may read the stream", unavailable(error))
}

fn place(sequence: u64, nanos: i128) -> Place {
    // An empty stream gives the year 1 as its time.
    Place { sequence, nanos: nanos.try_into().unwrap_or_default() }
}

impl From<State> for Extent {
    fn from(state: State) -> Self {
        let first = place(state.first_sequence, state.first_timestamp.unix_timestamp_nanos());
        let last = place(state.last_sequence, state.last_timestamp.unix_timestamp_nanos());
        Self { first: (state.messages > 0).then_some(first), last }
    }
}

impl From<StreamMessage> for Item {
    fn from(StreamMessage { subject, sequence, headers, payload, time }: StreamMessage) -> Self {
        let headers =
            headers.iter().filter_map(|(name, values)| Some((name.to_string(), values.last()?.to_string())));
        Self {
            subject: subject.into_string(),
            headers: headers.collect(),
            body: payload,
            place: place(sequence, time.unix_timestamp_nanos()),
        }
    }
}
