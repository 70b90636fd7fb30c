//! Removes a run, by a tombstone in the claim of each of its units, and then one in the place of its launch.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::try_join_all;
use tenure_core::ids::UnitId;

use super::{Survey, Sweeper};
use crate::broker::{Store, Write};
use crate::claim::{Fence, Key};
use crate::subjects::Slot;
use crate::{Error, Result};

/// What is last on the subject of a run's launch, with its sequence.
#[derive(Clone, Copy)]
pub enum LaunchSlot {
    Empty,
    Launch(u64),
    Tombstone(u64),
}

impl Sweeper {
    pub async fn launch_slot(&self, run: &UnitId) -> Result<LaunchSlot> {
        Ok(match self.bus.link.last(Store::Inboxes, &Slot::Launch.of(run)).await? {
            None => LaunchSlot::Empty,
            Some(last) if last.payload.is_empty() => LaunchSlot::Tombstone(last.sequence),
            Some(last) => LaunchSlot::Launch(last.sequence),
        })
    }

    /// Gives the sequence of the last tombstone, or None if an engine has one of the units just now.
    pub async fn bury(&self, survey: &Survey, run: &UnitId, agents: &[UnitId]) -> Result<Option<u64>> {
        let mut units: BTreeMap<_, _> = agents.iter().chain([run]).map(|unit| (unit, None)).collect();
        let seen_free = survey.traces(run).into_iter().flat_map(|traces| &traces.free);
        units.extend(seen_free.map(|(unit, revision)| (unit, Some(Fence(*revision)))));

        let mut tombstones = Vec::new();
        for (unit, fence) in units {
            let key = match fence {
                Some(fence) => Ok(Some((Key::Free(None), fence))),
                None => Key::read(&self.bus.link, unit).await,
            };
            match key {
                Ok(None) => tombstones.push(Key::Removed.swap(unit, Fence(0))),
                Ok(Some((Key::Free(_), fence))) => tombstones.push(Key::Removed.swap(unit, fence)),
                Ok(Some((Key::Removed, _))) => {}
                Ok(Some(_)) | Err(Error::Unreadable(_)) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        if try_join_all(tombstones.into_iter().map(|write| self.claims.write(write))).await?.contains(&None) {
            return Ok(None);
        }

        let cover =
            |launch| self.bus.inboxes.write(Write::new(Slot::Launch.of(run), Bytes::new()).expecting(launch));
        if let Some(launch) = survey.launch_of(run)
            && let Some(tombstone) = cover(launch).await?
        {
            return Ok(Some(tombstone));
        }
        match self.launch_slot(run).await? {
            LaunchSlot::Tombstone(tombstone) => Ok(Some(tombstone)),
            LaunchSlot::Empty => cover(0).await,
            // One that the survey did not see is either beyond its horizon, or that of a later run.
            LaunchSlot::Launch(_) => Ok(None),
        }
    }
}
