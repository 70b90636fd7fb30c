//! Takes over from an incarnation whose lease has lapsed. Every step can be repeated, so any node can
//! finish a takeover that another began.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{join_all, try_join_all};
use tenure_core::ids::UnitId;
use tenure_core::lease::LeaseWatch;
use tokio::sync::watch;

use crate::broker::{Store, Write};
use crate::claim::{self, Fence};
use crate::journal::Chunk;
use crate::log::{Entry, SEAL};
use crate::log_reader::{self, Stretch};
use crate::{Bus, IncarnationId, Result};

/// Those that have a log.
pub async fn incarnations(bus: &Bus) -> Result<Vec<IncarnationId>> {
    let logs = bus.link.subjects(Store::Logs, &Store::Logs.subject('>')).await?;
    Ok(logs.iter().filter_map(|log| log.strip_prefix(Store::Logs.prefix())?.parse().ok()).collect())
}

impl Bus {
    /// Of the first `count` streams, one that has the fewest logs of other data folders. Nodes that start together
    /// begin their search at different ones.
    pub async fn quietest_log_stream(&self, count: u8, home: u64) -> Result<u8> {
        if count <= 1 {
            return Ok(0);
        }
        let others = incarnations(self).await?;
        let logs_in =
            |stream: &u8| others.iter().filter(|it| it.stream == *stream && it.home != home).count();
        let streams = (0..count).cycle().skip((home % u64::from(count)) as usize).take(count.into());
        Ok(streams.min_by_key(logs_in).unwrap_or_default())
    }
}

/// Looks at the other logs after each of this incarnation's own heartbeats.
pub async fn watch_leases(bus: &Bus, me: IncarnationId, mut slow_beats: watch::Receiver<u64>) {
    let (mut leases, mut slow_so_far) = (LeaseWatch::default(), 0);
    while slow_beats.changed().await.is_ok() {
        let slow = *slow_beats.borrow_and_update();
        if std::mem::replace(&mut slow_so_far, slow) != slow {
            leases.forgive();
        }
        let round = async {
            let lapsed = leases.observe(signs_of_life(bus, me).await?);
            lapsed.iter().for_each(|holder| tracing::warn!(%holder, "a lease has lapsed; taking over"));
            // One that fails must not cut the others off.
            let taken = join_all(lapsed.into_iter().map(|holder| take_over(bus, holder))).await;
            taken.into_iter().collect::<Result<()>>()
        };
        if let Err(error) = round.await {
            tracing::error!(%error, "cannot take over from lost nodes");
            leases.forgive();
        }
    }
}

async fn signs_of_life(bus: &Bus, me: IncarnationId) -> Result<Vec<(IncarnationId, u64)>> {
    let sign = async |other| {
        let last = bus.link.last(Store::Logs, &Store::Logs.subject(other)).await?;
        Ok((other, last.map_or(0, |last| last.sequence)))
    };
    try_join_all(incarnations(bus).await?.into_iter().filter(|other| *other != me).map(sign)).await
}

/// Seals the log, moves its records to their subjects, nudges their units, and deletes the log.
/// Whichever engine a nudge reaches then finds the holder gone, and swaps the claim.
pub async fn take_over(bus: &Bus, holder: IncarnationId) -> Result<()> {
    let log = Store::Logs.subject(holder);
    let attempt = || async {
        let seal = bus.link.write(&Write::new(log.clone(), SEAL)).await?.unwrap_or_default();
        let Some(mut remains) = read_until_seal(bus, &log, seal).await? else { return Ok(None) };
        remains.mark_torn(bus, holder).await?;
        let hand_on = async |(unit, chunk): (UnitId, Chunk)| {
            chunk.store(bus, &unit).await?;
            bus.nudge(&unit).await
        };
        try_join_all(remains.into_units().map(hand_on)).await?;
        bus.link.purge(Store::Logs, &log, seal).await.map(Some)
    };
    bus.link.until_settled(attempt).await
}

/// The units that a log's writer still held, and their records.
#[derive(Default)]
struct Remains {
    units: BTreeMap<Fence, UnitId>,
    chunks: BTreeMap<Fence, Chunk>,
    /// If a message could not be read, the claims that have a record after it.
    since_damage: Option<BTreeSet<Fence>>,
}

impl Remains {
    fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Held(fence, unit) => _ = self.units.insert(fence, unit),
            Entry::Record { fence, number, record } => {
                let fresh = || Chunk { fence, first: number, records: Vec::new() };
                let chunk = self.chunks.entry(fence).or_insert_with(fresh);
                // The log was trimmed while it was being read, so the earlier records have been moved.
                if chunk.first + chunk.records.len() as u64 != number {
                    *chunk = fresh();
                }
                chunk.records.push(record);
                self.since_damage.as_mut().map(|fences| fences.insert(fence));
            }
            Entry::Released(fence) => _ = (self.units.remove(&fence), self.chunks.remove(&fence)),
            Entry::Heartbeat | Entry::Begun => {}
        }
    }

    /// An unreadable message may have held a call's intent, and a unit that went on without it would make the
    /// call again. Where a later record follows, the numbers show whether one is missing. The other units are
    /// marked, so that they are set aside. The message may also have named units, so the claims are searched.
    async fn mark_torn(&mut self, bus: &Bus, holder: IncarnationId) -> Result<()> {
        let Some(since_damage) = &self.since_damage else { return Ok(()) };
        for (fence, unit) in claim::held_by(&bus.link, holder).await? {
            if !since_damage.contains(&fence) {
                if let Some(chunk) = self.chunks.remove(&fence) {
                    chunk.store(bus, &unit).await?;
                }
                Chunk::mark_torn(bus, &unit, fence).await?;
            }
            self.units.insert(fence, unit);
        }
        Ok(())
    }

    fn into_units(mut self) -> impl Iterator<Item = (UnitId, Chunk)> {
        self.units.into_iter().map(move |(fence, unit)| {
            (unit, self.chunks.remove(&fence).unwrap_or(Chunk { fence, first: 0, records: Vec::new() }))
        })
    }
}

/// None if the seal was not reached.
async fn read_until_seal(bus: &Bus, log: &str, seal: u64) -> Result<Option<Remains>> {
    let Stretch { messages, is_whole: true } = log_reader::read(&bus.link, log, 0, seal).await? else {
        return Ok(None);
    };
    let mut remains = Remains::default();
    for stored in messages.into_iter().filter(|stored| stored.payload != SEAL) {
        match bus.link.unwrap::<Vec<Entry>>(&stored.payload).await {
            Ok(entries) => entries.into_iter().for_each(|entry| remains.add(entry)),
            Err(why) if why.is_damage() => {
                let blob = bus.put_blob(stored.payload).await?;
                tracing::error!(log, stored.sequence, %why, %blob, "set aside a log message");
                remains.since_damage = Some(BTreeSet::new());
            }
            // A newer format is among these: a newer engine can finish the takeover.
            Err(error) => return Err(error),
        }
    }
    Ok(Some(remains))
}
