//! The write-ahead log of one incarnation.
//!
//! The broker's fsync is the scarce thing, so one message is in flight at a time, and it packs all the
//! entries queued since the last. Each message states the position that it expects. So any other
//! write to the subject, a seal, shuts the incarnation out of all its units at once.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tenure_core::ids::UnitId;
use tenure_core::lease::{HEARTBEAT, LEASE};
use tokio::sync::Notify;
use tokio::time::{Duration, Instant};

use crate::broker::{Store, Write};
use crate::claim::Fence;
use crate::envelope::one_message;
use crate::retry::Link;
use crate::{Error, IncarnationId, Result};

/// A seal is the only message with no payload.
pub const SEAL: Bytes = Bytes::new();

/// A claim's fence is unique, so it also stands for the unit.
#[derive(Serialize, Deserialize)]
pub enum Entry {
    Held(Fence, UnitId),
    Record {
        fence: Fence,
        number: u64,
        record: Bytes,
    },
    Released(Fence),
    Heartbeat,
    /// Only in the first message. That one expects an empty subject, so a late copy of it can land after a
    /// takeover has deleted the log, and the writer must not take it for any later message.
    Begun,
}

impl Entry {
    fn size(&self) -> usize {
        match self {
            Self::Record { record, .. } => 32 + record.len(),
            _ => 192,
        }
    }
}

/// Stands for an entry, and all that were queued before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Ticket(u64);

#[derive(Clone)]
pub struct Progress {
    stored: Ticket,
    /// The last entry that is on its way, and how often the queue has been taken.
    taken: Ticket,
    round: usize,
    /// Where the last message was stored, and when it was first sent.
    pub sequence: u64,
    pub sent_at: Instant,
    /// About the bytes stored so far.
    pub volume: u64,
    pub messages: u64,
    lost: Option<Error>,
}

pub struct Log {
    pub subject: String,
    queue: Mutex<(Vec<Entry>, Ticket)>,
    queued: Notify,
    // Not a `watch` channel, which wakes its waiters in random order: a simulation must repeat exactly.
    progress: Mutex<Progress>,
    progressed: Notify,
    /// The ends of the even rounds and of the odd ones, so that none wakes those who wait for the next.
    rounds: [Notify; 2],
}

impl Log {
    pub fn new(id: IncarnationId) -> Self {
        let progress = Progress {
            stored: Ticket(0),
            taken: Ticket(0),
            round: 0,
            sequence: 0,
            sent_at: Instant::now(),
            volume: 0,
            messages: 0,
            lost: None,
        };
        Self {
            subject: Store::Logs.subject(id),
            queue: Mutex::default(),
            queued: Notify::new(),
            progress: Mutex::new(progress),
            progressed: Notify::new(),
            rounds: Default::default(),
        }
    }

    pub fn append(&self, entry: Entry) -> Ticket {
        let (entries, last) = &mut *self.queue.lock();
        entries.push(entry);
        last.0 += 1;
        self.queued.notify_one();
        *last
    }

    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }

    /// Fails once the log is lost, however far it had come.
    pub async fn until(&self, reached: impl Fn(&Progress) -> bool) -> Result<()> {
        loop {
            let progressed = self.progressed.notified();
            match &*self.progress.lock() {
                Progress { lost: Some(error), .. } => return Err(error.clone()),
                progress if reached(progress) => return Ok(()),
                _ => {}
            }
            progressed.await;
        }
    }

    pub fn stored(self: &Arc<Self>, ticket: Ticket) -> impl Future<Output = Result<()>> + Send + use<> {
        let log = self.clone();
        async move {
            loop {
                let round_ended = match &*log.progress.lock() {
                    Progress { lost: Some(error), .. } => return Err(error.clone()),
                    Progress { stored, .. } if *stored >= ticket => return Ok(()),
                    Progress { taken, round, .. } => {
                        log.rounds[(round + usize::from(ticket > *taken)) % 2].notified()
                    }
                };
                round_ended.await;
            }
        }
    }

    /// Succeeds only if the log was still unsealed when this was called.
    pub fn heartbeat(self: &Arc<Self>) -> impl Future<Output = Result<()>> + Send + use<> {
        self.stored(self.append(Entry::Heartbeat))
    }

    pub async fn lost(&self) -> Error {
        self.until(|_| false).await.err().unwrap_or(Error::Sealed)
    }

    /// Nothing more will be stored, and all who wait are told why.
    pub fn give_up(&self, error: Error) {
        self.progress.lock().lost.get_or_insert(error);
        self.rounds.iter().chain([&self.progressed]).for_each(Notify::notify_waiters);
    }

    /// Stores entries as they are queued, until that fails.
    pub async fn write(&self, link: &Link) -> Result<()> {
        loop {
            self.queued.notified().await;
            // Whoever else is ready to run gets to add its entries to this message.
            tokio::task::yield_now().await;
            let entries = std::mem::take(&mut self.queue.lock().0);
            let round = {
                let progress = &mut *self.progress.lock();
                progress.taken.0 += entries.len() as u64;
                progress.round += 1;
                progress.round
            };
            let mut rest = &entries[..];
            while !rest.is_empty() {
                let message;
                (message, rest) = rest.split_at(one_message(rest, Entry::size));
                self.write_message(link, message).await?;
            }
            self.rounds[round % 2].notify_waiters();
        }
    }

    async fn write_message(&self, link: &Link, entries: &[Entry]) -> Result<()> {
        let (last, sent_at) = (self.progress.lock().sequence, Instant::now());
        let write = Write::new(self.subject.clone(), link.wrap_in_haste(&entries).await?).expecting(last);
        let attempt = || async {
            if let Some(sequence) = link.write(&write).await? {
                return Ok(Some(sequence));
            }
            // Either a takeover came first, or this message was stored and its acknowledgement lost. A read
            // that shows neither is stale.
            match link.last(Store::Logs, &self.subject).await? {
                Some(head) if head.sequence <= last => Ok(None),
                Some(head) if head.payload == write.payload => Ok(Some(head.sequence)),
                Some(_) => Err(Error::Sealed),
                None if last > 0 && is_deleted(link, &self.subject).await? == Some(true) => {
                    Err(Error::Sealed)
                }
                None => Ok(None),
            }
        };
        let sequence = link.until_settled(attempt).await?;
        let progress = &mut *self.progress.lock();
        progress.stored.0 += entries.len() as u64;
        progress.volume += entries.iter().map(Entry::size).sum::<usize>() as u64;
        progress.messages += 1;
        (progress.sequence, progress.sent_at) = (sequence, sent_at);
        self.progressed.notify_waiters();
        Ok(())
    }
}

/// Whether a takeover has deleted a log that once existed. None if it has to be asked again.
pub async fn is_deleted(link: &Link, log: &str) -> Result<Option<bool>> {
    match link.next(Store::Logs, log, 0).await? {
        Some(first) if first.payload != SEAL => return Ok(Some(false)),
        // A trim always leaves a message, so a seal comes first only once a takeover has finished. It is
        // a rival takeover's, or someone's proof.
        Some(leftover) => link.purge(Store::Logs, log, leftover.sequence).await?,
        None => {}
    }
    // The read could be stale, and then a live holder would lose its units. This write cannot be.
    let Some(proof) = link.write(&Write::new(log.into(), SEAL).expecting(0)).await? else { return Ok(None) };
    link.purge(Store::Logs, log, proof).await?;
    Ok(Some(true))
}

/// An incarnation's right to act. Every stored log message renews it.
#[derive(Clone)]
pub struct Lease(pub(crate) Arc<Log>);

impl Lease {
    /// Returns at once unless the process has been frozen or cut off. Call it just before an outside call.
    pub async fn check(&self) -> Result<()> {
        let safe = Duration::from(LEASE) - Duration::from(HEARTBEAT);
        loop {
            match &*self.0.progress.lock() {
                Progress { lost: Some(error), .. } => return Err(error.clone()),
                progress if progress.sent_at.elapsed() < safe => return Ok(()),
                _ => {}
            }
            self.0.heartbeat().await?;
        }
    }
}
