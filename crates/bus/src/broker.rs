//! What Tenure asks of a broker. No method retries.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tenure_core::digest::Digest;
use tenure_core::time::Time;

pub use crate::subjects::Store;

pub type Answer<'a, T> = BoxFuture<'a, Result<T, Fault>>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The subject's last message is not the expected one. Nothing was stored.
    #[error("another writer came first")]
    Conflict,
    /// A write may have been stored all the same, and may still be.
    #[error("the broker is unavailable: {0}")]
    Unavailable(String),
    /// Nothing was stored.
    #[error("the broker's store is full: {0}")]
    Full(String),
    #[error("nobody is listening")]
    Unheard,
    #[error("the broker has no blob {0}")]
    NoBlob(Digest),
}

#[derive(Clone, Debug, Default)]
pub struct Write {
    pub subject: String,
    pub payload: Bytes,
    /// Store it only if this is the sequence of the subject's last message; 0 if it must have none.
    pub expect: Option<u64>,
    /// For a while, the stream takes a second write with the same id for the first.
    pub id: Option<String>,
    /// At that time, put the payload on that subject. It replaces this subject's earlier schedule.
    pub schedule: Option<(Time, String)>,
}

impl Write {
    pub fn new(subject: String, payload: Bytes) -> Self {
        Self { subject, payload, ..Self::default() }
    }

    pub fn expecting(self, last: u64) -> Self {
        Self { expect: Some(last), ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub sequence: u64,
    pub payload: Bytes,
}

/// Hands each matching message of the inboxes to one of those who pull, until it is acknowledged.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub name: String,
    pub filters: Vec<String>,
    /// Otherwise the broker forgets it when nobody pulls.
    pub durable: bool,
}

/// How long a delivery may go unacknowledged before it is made again.
pub const REDELIVERY: Duration = Duration::from_secs(5);

pub struct Delivery {
    pub subject: String,
    pub message: Stored,
    pub receipt: Box<dyn Responder>,
}

pub struct Question {
    pub payload: Bytes,
    pub reply: Reply,
}

pub type Reply = Box<dyn FnOnce(Bytes) -> BoxFuture<'static, ()> + Send + Sync>;

/// Which of those who listen on a subject hear a question. The first answer counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    All,
    One,
}

/// A response can be lost, so the other side never depends on it.
pub trait Responder: Send + Sync {
    /// Yes acknowledges a delivery; no has it made again soon.
    fn respond(self: Box<Self>, yes: bool) -> BoxFuture<'static, ()>;
}

/// A read finds nothing only if the stream's leader says so. One that was cut off can still answer, so only a write
/// with `expect` proves that a read was current.
pub trait Broker: Send + Sync + 'static {
    /// Gives the message's sequence once it is on disk.
    fn write<'a>(&'a self, write: &'a Write) -> Answer<'a, u64>;

    /// Stores all or none, in one stream at consecutive sequences, and gives the last.
    fn write_all<'a>(&'a self, writes: &'a [Write]) -> Answer<'a, u64>;

    fn next<'a>(&'a self, store: Store, filter: &'a str, after: u64) -> Answer<'a, Option<Stored>>;

    /// As [`Self::next`], with as many of the messages that follow it as are quickly had.
    fn page<'a>(&'a self, store: Store, filter: &'a str, after: u64) -> Answer<'a, Vec<Stored>>;

    fn last<'a>(&'a self, store: Store, filter: &'a str) -> Answer<'a, Option<Stored>>;

    /// The matching subjects that have a message, sorted.
    fn subjects<'a>(&'a self, store: Store, filter: &'a str) -> Answer<'a, Vec<String>>;

    /// Deletes a subject's messages up to and including a sequence.
    fn purge<'a>(&'a self, store: Store, subject: &'a str, through: u64) -> Answer<'a, ()>;

    /// Gives up to `most` deliveries as they come, and ends within seconds.
    fn pull<'a>(&'a self, consumer: &'a Consumer, most: usize) -> Answer<'a, BoxStream<'static, Delivery>>;

    /// Gives every later message in order. It ends when it can no longer be sure of that.
    fn tail(&self, store: Store, after: u64) -> Answer<'_, BoxStream<'static, Stored>>;

    /// Asks whoever listens on a subject. Nothing is stored.
    fn ask(&self, subject: String, payload: Bytes) -> Answer<'_, Bytes>;

    /// The same with no answer, so nobody learns whether it was heard.
    fn tell(&self, subject: String, payload: Bytes) -> Answer<'_, ()>;

    fn listen(&self, subject: String, audience: Audience) -> Answer<'_, BoxStream<'static, Question>>;

    fn put_blob(&self, digest: Digest, bytes: Bytes) -> Answer<'_, ()>;

    fn get_blob(&self, digest: Digest) -> Answer<'_, Bytes>;
}
