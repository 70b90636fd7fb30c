//! One life of an engine: from opening a log until that log is sealed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tenure_core::ids::UnitId;
use tenure_core::lease::HEARTBEAT;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

use crate::batch::{Batcher, Pace, Rush, Rushes};
use crate::broker::Store;
use crate::journal::Holding;
use crate::log::{Entry, Lease, Log, Progress};
use crate::{Bus, Error, Result, takeover};

/// The log is trimmed whenever it has grown by this many bytes, so a takeover has little to read.
const TRIM_VOLUME: u64 = 8 << 20;
/// The same for a quiet log, whose messages are many and small.
const TRIM_MESSAGES: u64 = 2_000;
/// A heartbeat that took longer than this met trouble, which other nodes may have met too.
const PROMPT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IncarnationId {
    /// Stands for a data folder, which only one process at a time can use.
    pub home: u64,
    /// Never used twice.
    pub life: u64,
    /// Which of the logs' streams has its log.
    #[serde(default)]
    pub stream: u8,
}

impl fmt::Display for IncarnationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.stream > 0 {
            write!(f, "{}.", self.stream)?;
        }
        write!(f, "{:x}-{:x}", self.home, self.life)
    }
}

impl FromStr for IncarnationId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (stream, text) = text.split_once('.').unwrap_or(("0", text));
        let (home, life) = text.split_once('-').unwrap_or_default();
        let (home, life) = (u64::from_str_radix(home, 16)?, u64::from_str_radix(life, 16)?);
        Ok(Self { home, life, stream: stream.parse()? })
    }
}

/// Dropping it stops its heartbeat, and leaves its units to be taken over.
pub struct Incarnation {
    pub(crate) holder: Arc<Holder>,
    _upkeep: AbortOnDropHandle<()>,
}

/// What an incarnation holds, and how firmly.
#[derive(Clone, Copy)]
pub struct Grip {
    pub claims: usize,
    pub lease_age: Duration,
}

pub(crate) struct Holder {
    pub id: IncarnationId,
    pub bus: Bus,
    pub log: Arc<Log>,
    pub claims: Batcher,
    /// Of records, from the log to their subjects.
    pub moves: Batcher,
    pub releases: Batcher,
    pub rushes: Arc<Rushes>,
    pub held: Mutex<BTreeMap<UnitId, Arc<Holding>>>,
    /// The units that are being claimed, or have a [`crate::Journal`].
    pub occupied: Mutex<BTreeSet<UnitId>>,
    /// Incarnations that are proven to have been taken over.
    pub gone: Mutex<Vec<IncarnationId>>,
    pub proving: tokio::sync::Mutex<()>,
}

impl Incarnation {
    /// Takes over from earlier lives in the same data folder at once, as they cannot be running.
    pub async fn begin(bus: &Bus, id: IncarnationId) -> Result<Self> {
        let mut earlier = takeover::incarnations(bus).await?;
        earlier.retain(|other| other.home == id.home);
        for life in &earlier {
            takeover::take_over(bus, *life).await?;
        }
        let rushes = Arc::<Rushes>::default();
        let holder = Arc::new(Holder {
            id,
            bus: bus.clone(),
            log: Arc::new(Log::new(id)),
            claims: Batcher::new(bus.link.clone(), Pace::Urgent),
            moves: Batcher::new(bus.link.clone(), Pace::Idle(rushes.clone())),
            releases: Batcher::new(bus.link.clone(), Pace::Idle(rushes.clone())),
            rushes,
            held: Mutex::default(),
            occupied: Mutex::default(),
            gone: Mutex::new(earlier),
            proving: Default::default(),
        });
        let begun = holder.log.append(Entry::Begun);
        let upkeep = AbortOnDropHandle::new(tokio::spawn(holder.clone().keep_up()));
        // A claim may name it only once its log exists: one with no log counts as taken over.
        holder.log.stored(begun).await?;
        Ok(Self { holder, _upkeep: upkeep })
    }

    pub fn id(&self) -> IncarnationId {
        self.holder.id
    }

    /// Releases gather for up to half a second, unless there is one of these.
    pub fn rush(&self) -> Rush {
        self.holder.rushes.begin()
    }

    pub fn lease(&self) -> Lease {
        Lease(self.holder.log.clone())
    }

    pub fn grip(&self) -> Grip {
        let lease_age = self.holder.log.progress().sent_at.elapsed();
        Grip { claims: self.holder.held.lock().len(), lease_age }
    }

    /// Resolves when it can record nothing more.
    pub async fn lost(&self) -> Error {
        self.holder.log.lost().await
    }

    pub fn give_up(&self, error: Error) {
        self.holder.log.give_up(error);
    }

    /// Moves all records to their subjects and shortens the log, as happens anyway when the log is long.
    pub async fn trim(&self) -> Result<()> {
        self.holder.trim().await
    }

    /// Takes itself over, so that whatever it still holds moves on without waiting for the lease.
    pub async fn end(&self) -> Result<()> {
        self.give_up(Error::Sealed);
        takeover::take_over(&self.holder.bus, self.holder.id).await
    }
}

impl Drop for Incarnation {
    fn drop(&mut self) {
        self.give_up(Error::Sealed);
    }
}

impl Holder {
    async fn keep_up(self: Arc<Self>) {
        let (beats, heard) = watch::channel(0);
        let error = tokio::select! {
            biased;
            error = self.log.lost() => error,
            Err(error) = self.log.write(&self.bus.link) => error,
            Err(error) = self.beat(beats) => error,
            Err(error) = self.trim_when_long() => error,
            () = takeover::watch_leases(&self.bus, self.id, heard) => Error::Sealed,
        };
        self.log.give_up(error);
    }

    /// After each heartbeat, tells how many so far were slow.
    async fn beat(&self, beats: watch::Sender<u64>) -> Result<()> {
        let mut ticks = tokio::time::interval(HEARTBEAT.into());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let sent = Instant::now();
            self.log.heartbeat().await?;
            beats.send_modify(|slow| *slow += u64::from(sent.elapsed() >= PROMPT));
        }
    }

    async fn trim_when_long(&self) -> Result<()> {
        loop {
            let Progress { volume, messages, .. } = self.log.progress();
            let is_long = |now: &Progress| {
                now.volume - volume >= TRIM_VOLUME || now.messages - messages >= TRIM_MESSAGES
            };
            self.log.until(is_long).await?;
            self.trim().await?;
        }
    }

    async fn trim(&self) -> Result<()> {
        let through = self.log.progress().sequence;
        let (held, ticket) = {
            // A takeover finds the units in the log, so those still held are named again. The lock
            // keeps each of these entries ahead of the one that releases its unit.
            let held = self.held.lock();
            for (unit, holding) in &*held {
                self.log.append(Entry::Held(holding.fence, unit.clone()));
            }
            (held.values().cloned().collect::<Vec<_>>(), self.log.append(Entry::Heartbeat))
        };
        self.log.stored(ticket).await?;
        try_join_all(held.iter().map(|holding| holding.move_records(self))).await?;
        self.bus.link.purge(Store::Logs, &self.log.subject, through).await
    }
}
