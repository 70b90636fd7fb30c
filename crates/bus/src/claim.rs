//! Who holds a unit: a compare-and-swap on its key in the claims bucket.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tenure_core::codec;
use tenure_core::ids::UnitId;

use crate::broker::{Store, Write};
use crate::incarnation::Holder;
use crate::journal::{self, Journal, Past};
use crate::log;
use crate::retry::Link;
use crate::snapshot::Snapshot;
use crate::{Error, Incarnation, IncarnationId, Result};

const GONE_REMEMBERED: usize = 64;
const READS_AT_ONCE: usize = 64;

/// The revision of a claim's key: higher than that of any earlier claim, on any unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fence(pub u64);

#[derive(Serialize, Deserialize)]
pub(crate) enum Key {
    /// Nothing of this claim is in the holder's log up to that sequence.
    Held(IncarnationId, u64),
    /// All of its records are on its own subject, and there are this many, if its holder could count them.
    Free(Option<u64>),
    /// A tombstone. What is left of the journal must not pass for all of it.
    Removed,
    /// As `Free`, but nobody may claim it until a person has resumed its run.
    Frozen(Option<u64>),
}

impl Key {
    pub async fn read(link: &Link, unit: &UnitId) -> Result<Option<(Self, Fence)>> {
        let stored = link.last(Store::Claims, &Store::Claims.subject(unit)).await?;
        stored.map(|stored| Ok((codec::decode(&stored.payload)?, Fence(stored.sequence)))).transpose()
    }

    pub fn swap(&self, unit: &UnitId, from: Fence) -> Write {
        Write::new(Store::Claims.subject(unit), codec::encode(self).into()).expecting(from.0)
    }
}

/// The claims that name an incarnation. It reads every key there is, so it is only for repairs.
pub(crate) async fn held_by(link: &Link, holder: IncarnationId) -> Result<Vec<(Fence, UnitId)>> {
    let keys = link.subjects(Store::Claims, &Store::Claims.subject('>')).await?;
    let units: Vec<UnitId> =
        keys.iter().filter_map(|key| key.strip_prefix(Store::Claims.prefix())?.parse().ok()).collect();
    let mut held = Vec::new();
    for units in units.chunks(READS_AT_ONCE) {
        for (unit, key) in units.iter().zip(join_all(units.iter().map(|unit| Key::read(link, unit))).await) {
            match key {
                Ok(Some((Key::Held(by, _), fence))) if by == holder => held.push((fence, unit.clone())),
                // A unit whose key cannot be read is set aside anyway.
                Ok(_) | Err(Error::Unreadable(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(held)
}

pub enum Claim {
    /// Its records since the journal's snapshot are given unless they cannot be read. Either way it has to be
    /// released.
    Won(Journal, Result<Vec<Bytes>>),
    HeldBy(IncarnationId),
}

/// Keeps an incarnation from claiming a unit a second time. Only a seal shuts out a unit's writer, so two
/// claims in one log could both record.
pub(crate) struct Occupancy {
    pub holder: Arc<Holder>,
    pub unit: UnitId,
}

impl Occupancy {
    fn take(holder: &Arc<Holder>, unit: &UnitId) -> Option<Self> {
        let vacant = holder.occupied.lock().insert(unit.clone());
        vacant.then(|| Self { holder: holder.clone(), unit: unit.clone() })
    }
}

impl Drop for Occupancy {
    fn drop(&mut self) {
        self.holder.occupied.lock().remove(&self.unit);
    }
}

enum Contest {
    /// With the number of its records, if that is known.
    Won(Fence, Option<u64>),
    Lost(IncarnationId),
}

impl Incarnation {
    /// `probably_new` saves a read for a unit that has never been claimed. While this incarnation has the
    /// unit's journal, the unit is held by it; a journal that was dropped unreleased can be claimed again.
    pub async fn claim(&self, unit: &UnitId, probably_new: bool) -> Result<Claim> {
        let holder = &self.holder;
        let Some(occupancy) = Occupancy::take(holder, unit) else { return Ok(Claim::HeldBy(holder.id)) };
        let unopposed = if probably_new { holder.swap(unit, Fence(0), Some(0)).await? } else { None };
        let contest = match unopposed {
            Some(contest) => contest,
            None => holder.bus.link.until_settled(|| holder.contest(unit)).await?,
        };
        let (fence, released_with) = match contest {
            Contest::Won(fence, released_with) => (fence, released_with),
            Contest::Lost(other) => return Ok(Claim::HeldBy(other)),
        };
        let load = async {
            let snapshot = Snapshot::read(&holder.bus.link, unit, released_with).await?;
            journal::load(&holder.bus, unit, fence, released_with, snapshot).await
        };
        let past = if released_with == Some(0) { Ok(Past::default()) } else { load.await };
        let journal = Journal::hold(occupancy, fence, released_with, past.as_ref().ok());
        Ok(Claim::Won(journal, past.map(|past| past.records)))
    }
}

impl Holder {
    /// None if it met a stale read or lost a race.
    async fn contest(&self, unit: &UnitId) -> Result<Option<Contest>> {
        match Key::read(&self.bus.link, unit).await? {
            None => self.swap(unit, Fence(0), Some(0)).await,
            Some((Key::Free(records), fence)) => self.swap(unit, fence, records).await,
            Some((Key::Removed, _)) => Err(Error::Removed),
            // The write proves that this is not a stale read, which would cost the unit the wake of its thaw.
            Some((frozen @ Key::Frozen(_), fence)) => {
                self.claims.write(frozen.swap(unit, fence)).await?.map_or(Ok(None), |_| Err(Error::Frozen))
            }
            // It is swapped all the same, since the read may be stale.
            Some((Key::Held(holder, _), fence)) if holder == self.id => {
                let dropped = self.held.lock().get(unit).cloned();
                if let Some(dropped) = dropped {
                    dropped.move_records(self).await?;
                }
                self.swap(unit, fence, None).await
            }
            Some((Key::Held(other, _), fence)) => match self.is_gone(other).await? {
                Some(true) => self.swap(unit, fence, None).await,
                Some(false) => Ok(Some(Contest::Lost(other))),
                None => Ok(None),
            },
        }
    }

    async fn swap(&self, unit: &UnitId, from: Fence, records: Option<u64>) -> Result<Option<Contest>> {
        let key = Key::Held(self.id, self.log.progress().sequence);
        let swapped = self.claims.write(key.swap(unit, from)).await?;
        Ok(swapped.map(|fence| Contest::Won(Fence(fence), records)))
    }

    /// A takeover ends by deleting the log, so an incarnation without one has left all its records on
    /// their subjects and can add none.
    async fn is_gone(&self, other: IncarnationId) -> Result<Option<bool>> {
        if self.gone.lock().contains(&other) {
            return Ok(Some(true));
        }
        let (link, log) = (&self.bus.link, Store::Logs.subject(other));
        if link.next(Store::Logs, &log, 0).await?.is_some_and(|first| first.payload != log::SEAL) {
            return Ok(Some(false));
        }
        // All of its units are claimed at once, and their proofs would refute each other.
        let _one_at_a_time = self.proving.lock().await;
        if self.gone.lock().contains(&other) {
            return Ok(Some(true));
        }
        let is_gone = log::is_deleted(link, &log).await?;
        let mut gone = self.gone.lock();
        if is_gone == Some(true) {
            gone.insert(0, other);
            gone.truncate(GONE_REMEMBERED);
        }
        Ok(is_gone)
    }
}
