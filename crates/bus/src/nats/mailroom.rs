//! The subjects on which integrations publish launches and controls.
//!
//! The broker deduplicates by stream, so each project has its own: no project can use up another's message ids.
//! This is outside [`Broker`](crate::broker::Broker), since nothing under a unit depends on it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{self, AckKind};
use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tenure_core::ids::Name;
use tokio::time::timeout;

use super::connect::{create_stream, plain_stream};
use super::{Nats, TIMEOUT, found, if_any, noticeboard, unavailable};
use crate::broker::{Fault, REDELIVERY, Write};

const CONSUMER: &str = "controllers";
/// Past these, the broker refuses the publisher.
const MOST_WAITING: i64 = 100_000;
const LARGEST_MESSAGE: i32 = 512 << 10;
pub const REJECTED_STREAM: &str = "TENURE_REJECTED";
/// For each project. Older ones make way.
const REJECTIONS_KEPT: i64 = 1_000;

#[derive(Clone)]
pub struct Mailroom(pub(super) Arc<Nats>);

/// Each has its own stream, so a control is neither held up by a flood of launches nor dropped for a launch's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MailKind {
    Launch,
    Control,
}

impl MailKind {
    const ALL: [Self; 2] = [Self::Launch, Self::Control];

    fn prefix(self) -> &'static str {
        match self {
            Self::Launch => "TENURE_LAUNCH_",
            Self::Control => "TENURE_IN_",
        }
    }

    fn stream(self, project: &Name) -> String {
        format!("{}{project}", self.prefix())
    }

    fn subjects(self, project: &Name) -> String {
        match self {
            Self::Launch => format!("tenure.{project}.launch"),
            Self::Control => format!("tenure.{project}.control.>"),
        }
    }

    /// How many are out at a time. Controls keep their order, and launches share the broker's writes.
    fn at_once(self) -> usize {
        match self {
            Self::Launch => 256,
            Self::Control => 1,
        }
    }
}

/// One project's mail of one kind. All controllers share it.
pub struct Mailbox {
    consumer: PullConsumer,
    kind: MailKind,
}

/// It comes again until it is done.
pub struct Mail {
    /// The same on every delivery, and no other message's.
    pub place: String,
    message: jetstream::Message,
}

/// The time tells it from a message at the same place in a stream that was made again.
fn place(stream: &str, sequence: u64, nanos: i128) -> String {
    format!("{stream}/{sequence}/{nanos}")
}

fn key<'a>(headers: Option<&'a HeaderMap>, place: &'a str) -> &'a str {
    let id = headers.and_then(|headers| headers.get(NATS_MESSAGE_ID));
    id.map(|id| id.as_str()).filter(|id| !id.is_empty()).unwrap_or(place)
}

fn rejected_subject(project: &str) -> String {
    format!("tenure.{project}.rejected")
}

impl Mailroom {
    pub fn new(nats: Arc<Nats>) -> Self {
        Self(nats)
    }

    /// From now on, the broker keeps the project's mail, whether or not a node is up.
    pub async fn open(&self, project: &Name) -> Result<(), Fault> {
        let Nats { jetstream, replicas, .. } = &*self.0;
        let queue = |kind: MailKind| Config {
            retention: RetentionPolicy::WorkQueue,
            max_messages: MOST_WAITING,
            max_message_size: LARGEST_MESSAGE,
            ..plain_stream(&kind.stream(project), kind.subjects(project), *replicas)
        };
        self.open_for_answers().await?;
        let queues = MailKind::ALL.map(|kind| create_stream(jetstream, queue(kind)));
        try_join_all(queues).await.map(drop).map_err(unavailable)
    }

    pub(crate) async fn open_for_answers(&self) -> Result<(), Fault> {
        let rejected = Config {
            max_messages_per_subject: REJECTIONS_KEPT,
            discard: DiscardPolicy::Old,
            ..plain_stream(REJECTED_STREAM, rejected_subject("*"), self.0.replicas)
        };
        let both = try_join(create_stream(&self.0.jetstream, rejected), noticeboard::put_up(&self.0));
        both.await.map(drop).map_err(unavailable)
    }

    pub(crate) async fn streams(&self) -> Result<Vec<String>, Fault> {
        Ok(self.mailboxes().await?.iter().map(|(project, kind)| kind.stream(project)).collect())
    }

    /// The first mail in a stream after a sequence, with its own. Its id is its [`Mail::key`].
    pub(crate) async fn peek(&self, stream: &str, after: u64) -> Result<Option<(u64, Write)>, Fault> {
        let next = self.0.stream(stream).await?.get_first_raw_message_by_subject(">", after + 1).await;
        let Some(mail) = if_any(next).map_err(unavailable)? else { return Ok(None) };
        let place = place(stream, mail.sequence, mail.time.unix_timestamp_nanos());
        let id = Some(key(Some(&mail.headers), &place).to_owned());
        Ok(Some((mail.sequence, Write { id, ..Write::new(mail.subject.into_string(), mail.payload) })))
    }

    /// How much mail no controller has passed on yet.
    pub async fn waiting(&self) -> Result<u64, Fault> {
        let mut waiting = 0;
        for stream in self.streams().await? {
            waiting += self.0.describe_patiently(&stream).await?.map_or(0, |info| info.state.messages);
        }
        Ok(waiting)
    }

    /// Those that have been opened.
    pub async fn mailboxes(&self) -> Result<BTreeSet<(Name, MailKind)>, Fault> {
        let streams: Vec<_> = self.0.jetstream.stream_names().try_collect().await.map_err(unavailable)?;
        let mailbox = |stream: &String| {
            let of_kind = |kind: MailKind| Some((stream.strip_prefix(kind.prefix())?.parse().ok()?, kind));
            MailKind::ALL.into_iter().find_map(of_kind)
        };
        Ok(streams.iter().filter_map(mailbox).collect())
    }

    pub async fn mailbox(&self, project: &Name, kind: MailKind) -> Result<Mailbox, Fault> {
        let config = pull::Config {
            durable_name: Some(CONSUMER.into()),
            ack_wait: REDELIVERY,
            max_ack_pending: kind.at_once() as i64,
            ..pull::Config::default()
        };
        let consumer = self.0.jetstream.create_consumer_on_stream(config, kind.stream(project));
        Ok(Mailbox { consumer: consumer.await.map_err(unavailable)?, kind })
    }

    /// Keeps a notice where the project's own users can subscribe to it.
    pub async fn reject(&self, project: &Name, notice: Bytes) -> Result<(), Fault> {
        let sent = self.0.jetstream.publish(rejected_subject(project), notice).await.map_err(unavailable)?;
        sent.await.map(drop).map_err(unavailable)
    }

    /// The oldest first.
    pub async fn rejections(&self, project: &Name) -> Result<Vec<Bytes>, Fault> {
        if !self.mailboxes().await?.contains(&(project.clone(), MailKind::Control)) {
            return Ok(Vec::new());
        }
        let (stream, subject) = (self.0.stream(REJECTED_STREAM).await?, rejected_subject(project));
        let (mut notices, mut from) = (Vec::new(), 1);
        while notices.len() < REJECTIONS_KEPT as usize
            && let Some(stored) = found(stream.get_first_raw_message_by_subject(&subject, from).await)?
        {
            notices.push(stored.payload);
            from = stored.sequence + 1;
        }
        Ok(notices)
    }
}

impl Mailbox {
    /// What comes within seconds, and no more than may be out at once.
    pub async fn next(&self) -> Result<impl Stream<Item = Result<Mail, Fault>>, Fault> {
        let batch = self.consumer.batch().max_messages(self.kind.at_once()).expires(TIMEOUT).messages();
        let messages = timeout(TIMEOUT, batch).await.map_err(unavailable)?.map_err(unavailable)?;
        Ok(stream::try_unfold(messages, |mut messages| async move {
            let message = timeout(2 * TIMEOUT, messages.next()).await.map_err(unavailable)?;
            let Some(message) = message.transpose().map_err(unavailable)? else { return Ok(None) };
            let info = message.info().map_err(unavailable)?;
            let place = place(info.stream, info.stream_sequence, info.published.unix_timestamp_nanos());
            Ok(Some((Mail { place, message }, messages)))
        }))
    }
}

impl Mail {
    /// The publisher's `Nats-Msg-Id`, or else its place.
    pub fn key(&self) -> &str {
        key(self.message.headers.as_ref(), &self.place)
    }

    pub fn subject(&self) -> &str {
        &self.message.subject
    }

    /// All that follows `tenure.PROJECT.control.` in its subject.
    pub fn run(&self) -> &str {
        self.subject().splitn(4, '.').nth(3).unwrap_or_default()
    }

    pub fn payload(&self) -> &[u8] {
        &self.message.payload
    }

    pub async fn done(self) {
        let _ = self.message.ack().await;
    }

    pub async fn again_later(self) {
        let _ = self.message.ack_with(AckKind::Nak(Some(Duration::from_secs(1)))).await;
    }
}
