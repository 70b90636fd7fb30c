//! Lets many small requests share one trip to the broker's disk.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::Result;
use crate::broker::{Fault, Write};
use crate::envelope::fitting;
use crate::retry::Link;

/// The broker's limit for an atomic batch.
pub const LARGEST_GROUP: usize = 1000;
pub const LARGEST_BATCH_BYTES: usize = 8 << 20;
/// An atomic batch costs the broker as much as five single writes on a slow disk, and a dozen on a fast one.
const SMALLEST_BATCH: usize = 6;
/// With this many, little is gained by waiting for more.
const AMPLE_BATCH: usize = 48;
/// A refused batch does not say which of its writes was stale, so it is tried again in this many parts.
const PARTS: usize = 8;

#[derive(Clone)]
pub enum Pace {
    /// The next group gathers only under load, and briefly.
    Urgent,
    /// Others are at work meanwhile.
    Unhurried,
    /// Nobody is waiting, except during a rush.
    Idle(Arc<Rushes>),
}

impl Pace {
    /// The larger the last group, the longer the next one gathers.
    async fn rest_after(&self, size: usize, waiting: usize) {
        let millis = |each: usize, most: usize| Duration::from_millis((size * each).min(most) as u64);
        match (self, size) {
            (Self::Urgent, 4..LARGEST_GROUP) if waiting < AMPLE_BATCH => sleep(millis(1, 20)).await,
            (Self::Unhurried, 2..LARGEST_GROUP) => sleep(millis(2, 100)).await,
            (Self::Idle(rushes), ..LARGEST_GROUP) => {
                let least = Instant::now() + millis(1, 10) * u32::from(size >= 4);
                let _ = timeout(millis(25, 250), rushes.begun()).await;
                sleep_until(least).await;
            }
            _ => {}
        }
    }
}

/// Counts those who wait for what is otherwise written at leisure.
#[derive(Default)]
pub struct Rushes {
    under_way: AtomicUsize,
    changed: Notify,
}

/// It lasts until it is dropped.
pub struct Rush(Arc<Rushes>);

impl Rushes {
    pub fn begin(self: &Arc<Self>) -> Rush {
        self.under_way.fetch_add(1, SeqCst);
        self.changed.notify_waiters();
        Rush(self.clone())
    }

    async fn begun(&self) {
        let changed = self.changed.notified();
        if self.under_way.load(SeqCst) == 0 {
            changed.await;
        }
    }
}

impl Drop for Rush {
    fn drop(&mut self) {
        self.0.under_way.fetch_sub(1, SeqCst);
    }
}

/// Serves requests in groups: all that came while the last group was being served.
pub struct Gatherer<Q, A>(mpsc::Sender<(Q, oneshot::Sender<Result<A>>)>);

impl<Q, A> Clone for Gatherer<Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Q: Send + 'static, A: Send + 'static> Gatherer<Q, A> {
    /// `serve` gives one answer for each request, in order.
    pub fn new<F>(pace: Pace, serve: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Result<A>>> + Send,
    {
        let (sender, mut receiver) = mpsc::channel::<(Q, oneshot::Sender<Result<A>>)>(4 * LARGEST_GROUP);
        tokio::spawn(async move {
            let mut group = Vec::new();
            while receiver.recv_many(&mut group, LARGEST_GROUP).await > 0 {
                let (requests, askers): (Vec<_>, Vec<_>) = group.drain(..).unzip();
                let size = requests.len();
                for (asker, answer) in askers.into_iter().zip(serve(requests).await) {
                    let _ = asker.send(answer);
                }
                pace.rest_after(size, receiver.len()).await;
            }
        });
        Self(sender)
    }

    pub async fn ask(&self, request: Q) -> Result<A> {
        let stopping = || Fault::Unavailable("this process is stopping".into());
        let (asker, answer) = oneshot::channel();
        self.0.send((request, asker)).await.map_err(|_| stopping())?;
        answer.await.map_err(|_| stopping())?
    }
}

/// Writes to one stream, in atomic batches when enough are waiting.
#[derive(Clone)]
pub struct Batcher(Gatherer<Write, Option<u64>>);

impl Batcher {
    pub fn new(link: Link, pace: Pace) -> Self {
        Self(Gatherer::new(pace, move |writes| write_group(link.clone(), writes)))
    }

    /// As [`Link::write`].
    pub async fn write(&self, write: Write) -> Result<Option<u64>> {
        self.0.ask(write).await
    }
}

async fn write_group(link: Link, writes: Vec<Write>) -> Vec<Result<Option<u64>>> {
    let mut answers = Vec::with_capacity(writes.len());
    while let rest @ [_, ..] = &writes[answers.len()..] {
        let batch = &rest[..fitting(rest, LARGEST_BATCH_BYTES, |write| write.payload.len())];
        write_batch(&link, batch, &mut answers).await;
    }
    answers
}

async fn write_batch(link: &Link, batch: &[Write], answers: &mut Vec<Result<Option<u64>>>) {
    let together =
        if batch.len() >= SMALLEST_BATCH { Some(link.broker.write_all(batch).await) } else { None };
    match together {
        Some(Ok(last)) => {
            answers.extend((last + 1 - batch.len() as u64..=last).map(|sequence| Ok(Some(sequence))))
        }
        Some(Err(Fault::Conflict)) if batch.len() >= PARTS * SMALLEST_BATCH => {
            for part in batch.chunks(batch.len().div_ceil(PARTS)) {
                Box::pin(write_batch(link, part, answers)).await;
            }
        }
        _ => answers.extend(join_all(batch.iter().map(|write| link.write(write))).await),
    }
}
