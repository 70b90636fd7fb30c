//! [`Broker`] on NATS JetStream.

pub(crate) mod blobs;
mod connect;
mod feeds;
mod full;
pub(crate) mod intermission;
mod log_streams;
mod mailroom;
mod noticeboard;
mod pages;
mod presence;
mod pull;
mod scan;
mod services;
mod survey;
mod timers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{RawMessageError, RawMessageErrorKind, Stream};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, HeaderMap, RequestErrorKind, Subject, header};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tenure_core::digest::Digest;
use tokio_util::task::AbortOnDropHandle;

pub use self::connect::{ConnectError, Login, OLDEST_SERVER, Settings, Tls, check_version};
pub use self::feeds::{Feeds, Grants, Item};
use self::full::FullStore;
use self::intermission::Intermission;
pub use self::log_streams::LOG_STREAMS;
use self::log_streams::stream_of;
pub(crate) use self::mailroom::REJECTED_STREAM as REJECTED;
pub use self::mailroom::{Mail, MailKind, Mailbox, Mailroom};
pub(crate) use self::noticeboard::STREAM as EVENTS;
pub(crate) use self::scan::{Payloads, Scan, Scanned};
pub use self::survey::{Replicas, Survey};
use crate::broker::{
    Answer, Audience, Broker, Consumer, Delivery, Fault, Question, Responder, Store, Stored, Write,
};

/// After this long without an answer a request is sent again. It is well within a lease.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Where the rest of a message's time-out comes from: a slow disk or link takes a second for this much.
const BYTES_A_SECOND: usize = 1 << 20;

pub struct Nats {
    client: Client,
    jetstream: jetstream::Context,
    pub(crate) replicas: usize,
    /// How many it knows of.
    log_streams: Arc<AtomicUsize>,
    full_store: Arc<FullStore>,
    intermission: Arc<Intermission>,
    leaving: Arc<AtomicBool>,
    _upkeep: Option<AbortOnDropHandle<()>>,
}

fn unavailable(error: impl std::fmt::Display) -> Fault {
    Fault::Unavailable(error.to_string())
}

impl Nats {
    pub(crate) async fn stream(&self, name: &str) -> Result<Stream<()>, Fault> {
        self.jetstream.get_stream_no_info(name).await.map_err(unavailable)
    }

    pub(crate) async fn create_consumer(&self, consumer: &Consumer) -> Result<(), Fault> {
        pull::create(self, consumer).await.map(drop)
    }

    async fn last_in(&self, stream: &str, filter: &str) -> Result<Option<Stored>, Fault> {
        found(self.stream(stream).await?.get_last_raw_message_by_subject(filter).await)
    }

    /// Sends a write, and waits for the stream's word on it and on the `bytes` that went ahead of it.
    async fn acknowledged(&self, write: &Write, headers: HeaderMap, bytes: usize) -> Result<u64, Fault> {
        self.intermission.sit_out().await;
        let timeout = TIMEOUT + Duration::from_secs((bytes / BYTES_A_SECOND) as u64);
        let request =
            async_nats::Request::new().headers(headers).payload(write.payload.clone()).timeout(Some(timeout));
        let reply = self.client.send_request(write.subject.clone(), request).await.map_err(unavailable)?;
        if let Ok(ack) = serde_json::from_slice::<PublishAck>(&reply.payload)
            && ack.sequence > 0
        {
            return Ok(ack.sequence);
        }
        match serde_json::from_slice::<Response<PublishAck>>(&reply.payload).map_err(unavailable)? {
            // Not its look-alike 10164, which says that an earlier write is still in flight.
            Response::Err { error } if error.error_code() == ErrorCode::STREAM_WRONG_LAST_SEQUENCE => {
                Err(Fault::Conflict)
            }
            Response::Err { error } => Err(self.full_store.explain(&error)),
            Response::Ok(_) => Err(unavailable("it acknowledged a write without storing it")),
        }
    }
}

fn headers(write: &Write) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(last) = write.expect {
        headers.insert(header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, last.to_string());
    }
    if let Some(id) = &write.id {
        headers.insert(header::NATS_MESSAGE_ID, id.as_str());
    }
    if let Some((at, target)) = &write.schedule {
        headers.insert(timers::WHEN, format!("{}{at}", timers::AT));
        headers.insert(timers::TARGET, target.as_str());
        // Work that no engine can take sets timer after timer, and only the last one matters.
        headers.insert("Nats-Schedule-Rollup", "sub");
    }
    headers
}

/// To the broker, it is an error that there is no such message.
fn if_any(read: Result<StreamMessage, RawMessageError>) -> Result<Option<StreamMessage>, RawMessageError> {
    match read {
        Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        read => read.map(Some),
    }
}

fn found(read: Result<StreamMessage, RawMessageError>) -> Result<Option<Stored>, Fault> {
    let message = if_any(read).map_err(unavailable)?;
    Ok(message.map(|message| Stored { sequence: message.sequence, payload: message.payload }))
}

impl Broker for Nats {
    fn write<'a>(&'a self, write: &'a Write) -> Answer<'a, u64> {
        self.acknowledged(write, headers(write), write.payload.len()).boxed()
    }

    fn write_all<'a>(&'a self, writes: &'a [Write]) -> Answer<'a, u64> {
        Box::pin(async move {
            // Each message is stored with it, so it is short.
            let batch = format!("{:x}", uuid::Uuid::new_v4().as_u64_pair().1);
            let in_batch = |write, place: usize| {
                let mut headers = headers(write);
                headers.insert("Nats-Batch-Id", batch.as_str());
                headers.insert("Nats-Batch-Sequence", place.to_string());
                headers
            };
            let (last, earlier) = writes.split_last().ok_or_else(|| unavailable("the batch is empty"))?;
            for (write, place) in earlier.iter().zip(1..) {
                let sent = self.client.publish_with_headers(
                    write.subject.clone(),
                    in_batch(write, place),
                    write.payload.clone(),
                );
                tokio::time::timeout(TIMEOUT, sent).await.map_err(unavailable)?.map_err(unavailable)?;
            }
            let mut commit = in_batch(last, writes.len());
            commit.insert("Nats-Batch-Commit", "1");
            self.acknowledged(last, commit, writes.iter().map(|write| write.payload.len()).sum()).await
        })
    }

    fn next<'a>(&'a self, store: Store, filter: &'a str, after: u64) -> Answer<'a, Option<Stored>> {
        Box::pin(async move {
            found(
                self.stream(stream_of(store, filter))
                    .await?
                    .get_first_raw_message_by_subject(filter, after + 1)
                    .await,
            )
        })
    }

    fn page<'a>(&'a self, store: Store, filter: &'a str, after: u64) -> Answer<'a, Vec<Stored>> {
        Box::pin(async move {
            let page = pages::from_any_replica(&self.client, stream_of(store, filter), filter, after).await;
            if page.is_empty() { self.next(store, filter, after).await.map(Vec::from_iter) } else { Ok(page) }
        })
    }

    fn last<'a>(&'a self, store: Store, filter: &'a str) -> Answer<'a, Option<Stored>> {
        self.last_in(stream_of(store, filter), filter).boxed()
    }

    fn subjects<'a>(&'a self, store: Store, filter: &'a str) -> Answer<'a, Vec<String>> {
        Box::pin(async move {
            let mut subjects = Vec::new();
            for stream in self.streams_of(store) {
                let counts =
                    self.stream(stream).await?.info_with_subjects(filter).await.map_err(unavailable)?;
                let found = counts.map_ok(|(subject, _)| subject).try_collect::<Vec<_>>();
                subjects.extend(found.await.map_err(unavailable)?);
            }
            subjects.sort();
            Ok(subjects)
        })
    }

    fn purge<'a>(&'a self, store: Store, subject: &'a str, through: u64) -> Answer<'a, ()> {
        Box::pin(async move {
            self.intermission.sit_out().await;
            let request = serde_json::json!({"filter": subject, "seq": through + 1});
            let purged =
                self.jetstream.request(format!("STREAM.PURGE.{}", stream_of(store, subject)), &request);
            match purged.await.map_err(unavailable)? {
                Response::Ok(serde::de::IgnoredAny) => Ok(()),
                Response::Err { error } => Err(unavailable(error)),
            }
        })
    }

    fn pull<'a>(&'a self, consumer: &'a Consumer, most: usize) -> Answer<'a, BoxStream<'static, Delivery>> {
        pull::deliveries(self, consumer, most).boxed()
    }

    fn tail(&self, store: Store, after: u64) -> Answer<'_, BoxStream<'static, Stored>> {
        pull::tail(self, store, after).boxed()
    }

    fn ask(&self, subject: String, payload: Bytes) -> Answer<'_, Bytes> {
        Box::pin(async move {
            match self.client.request(subject, payload).await {
                Ok(reply) => Ok(reply.payload),
                Err(error) if error.kind() == RequestErrorKind::NoResponders => Err(Fault::Unheard),
                Err(error) => Err(unavailable(error)),
            }
        })
    }

    fn tell(&self, subject: String, payload: Bytes) -> Answer<'_, ()> {
        Box::pin(async move {
            let sent = tokio::time::timeout(TIMEOUT, self.client.publish(subject, payload));
            sent.await.map_err(unavailable)?.map_err(unavailable)
        })
    }

    fn listen(&self, subject: String, audience: Audience) -> Answer<'_, BoxStream<'static, Question>> {
        Box::pin(async move {
            let messages = match audience {
                Audience::All => self.client.subscribe(subject).await,
                Audience::One => self.client.queue_subscribe(subject, "tenure".into()).await,
            };
            let client = self.client.clone();
            let question = move |message: async_nats::Message| {
                let sender = Sender { client: client.clone(), to: message.reply };
                Question { payload: message.payload, reply: Box::new(|answer| sender.tell(answer).boxed()) }
            };
            Ok(messages.map_err(unavailable)?.map(question).boxed())
        })
    }

    fn put_blob(&self, digest: Digest, bytes: Bytes) -> Answer<'_, ()> {
        blobs::put(self, digest, bytes).boxed()
    }

    fn get_blob(&self, digest: Digest) -> Answer<'_, Bytes> {
        blobs::get(self, digest).boxed()
    }
}

const ACK: Bytes = Bytes::from_static(b"+ACK");
const NAK: Bytes = Bytes::from_static(br#"-NAK {"delay":200000000}"#);

/// Whoever sent a message, and would like a reply.
struct Sender {
    client: Client,
    to: Option<Subject>,
}

impl Sender {
    async fn tell(self, reply: Bytes) {
        if let Some(to) = self.to {
            let _ = self.client.publish(to, reply).await;
        }
    }
}

impl Responder for Sender {
    fn respond(self: Box<Self>, yes: bool) -> BoxFuture<'static, ()> {
        self.tell(if yes { ACK } else { NAK }).boxed()
    }
}
