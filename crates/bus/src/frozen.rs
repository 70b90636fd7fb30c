//! After a restore, an unfinished run is frozen: no engine can claim any of its units until it is thawed.
//!
//! An order to pause would have to race whatever else is in the run's inboxes and outboxes.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_core::ids::UnitId;

use crate::broker::Store;
use crate::claim::{Fence, Key};
use crate::subjects::{self, Slot};
use crate::{Bus, Error, Result, takeover};

const UNITS_AT_ONCE: usize = 64;

impl Bus {
    /// For a broker on which no node is running.
    pub async fn take_over_from_all(&self) -> Result<()> {
        for holder in takeover::incarnations(self).await? {
            takeover::take_over(self, holder).await?;
        }
        Ok(())
    }

    /// The runs that have a launch or its tombstone.
    pub async fn all_runs(&self) -> Result<Vec<UnitId>> {
        self.launched(&Slot::Launch.matching("*.*")).await
    }

    pub async fn all_standing(&self) -> Result<Vec<UnitId>> {
        self.launched(&subjects::standing_wakes()).await
    }

    async fn launched(&self, filter: &str) -> Result<Vec<UnitId>> {
        let subjects = self.link.subjects(Store::Inboxes, filter).await?;
        let slots = subjects.iter().filter_map(|subject| Slot::parse(subject));
        Ok(slots.filter(|(slot, _)| *slot == Slot::Launch).map(|(_, unit)| unit).collect())
    }

    /// The holders of these units must have been taken over.
    pub async fn freeze(&self, units: BTreeSet<UnitId>) -> Result<()> {
        self.change_keys(units, |key| match key {
            None => Some(Key::Frozen(Some(0))),
            Some(Key::Free(records)) => Some(Key::Frozen(records)),
            Some(Key::Held(..)) => Some(Key::Frozen(None)),
            Some(Key::Frozen(_) | Key::Removed) => None,
        })
        .await
    }

    pub async fn thaw(&self, units: BTreeSet<UnitId>) -> Result<()> {
        let thawed = |key| if let Some(Key::Frozen(records)) = key { Some(Key::Free(records)) } else { None };
        self.change_keys(units.clone(), thawed).await?;
        let nudges = stream::iter(units).map(|unit| async move { self.nudge(&unit).await });
        nudges.buffer_unordered(UNITS_AT_ONCE).try_collect().await
    }

    async fn change_keys(
        &self,
        units: BTreeSet<UnitId>,
        change: fn(Option<Key>) -> Option<Key>,
    ) -> Result<()> {
        let changes = stream::iter(units)
            .map(|unit| async move { self.link.until_settled(|| self.change_key(&unit, change)).await });
        changes.buffer_unordered(UNITS_AT_ONCE).try_collect().await
    }

    async fn change_key(&self, unit: &UnitId, change: fn(Option<Key>) -> Option<Key>) -> Result<Option<()>> {
        let (key, fence) = match Key::read(&self.link, unit).await {
            Ok(key) => key.unzip(),
            // No engine can step it either.
            Err(Error::Unreadable(_)) => return Ok(Some(())),
            Err(error) => return Err(error),
        };
        let Some(key) = change(key) else { return Ok(Some(())) };
        Ok(self.link.write(&key.swap(unit, fence.unwrap_or(Fence(0)))).await?.map(drop))
    }
}
