//! The rows of history that outlive their reports.
//!
//! Reports are packed, so they can only be purged from the start of their stream. What they said of runs and
//! standing launches that are still there is first folded into one row for each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tenure_core::ids::UnitId;
use tenure_core::report::RunRow;

use crate::broker::{Store, Write};
use crate::{Bus, Result, subjects};

#[derive(Serialize, Deserialize)]
pub struct Carried {
    /// With no path, even for a standing launch.
    pub run: UnitId,
    /// It follows from all reports up to this sequence, and from no later one.
    pub through: u64,
    pub row: RunRow,
}

impl Bus {
    /// The next one in the order of their writing, with the place to go on from.
    pub async fn next_carried(&self, after: u64) -> Result<Option<(Carried, u64)>> {
        match self.link.next(Store::Claims, &subjects::carried('>'), after).await? {
            Some(stored) => Ok(Some((self.link.unwrap(&stored.payload).await?, stored.sequence))),
            None => Ok(None),
        }
    }

    pub(crate) async fn all_carried(&self) -> Result<BTreeSet<UnitId>> {
        let keys = self.link.subjects(Store::Claims, &subjects::carried('>')).await?;
        let prefix = subjects::carried("");
        Ok(keys.iter().filter_map(|key| key.strip_prefix(&prefix)?.parse().ok()).collect())
    }

    /// With its revision.
    pub(crate) async fn carried(&self, run: &UnitId) -> Result<Option<(Carried, u64)>> {
        match self.link.last(Store::Claims, &subjects::carried(run)).await? {
            Some(stored) => Ok(Some((self.link.unwrap(&stored.payload).await?, stored.sequence))),
            None => Ok(None),
        }
    }

    pub(crate) async fn carrying(&self, carried: &Carried, revision: u64) -> Result<Write> {
        Ok(Write::new(subjects::carried(&carried.run), self.link.wrap(carried).await?).expecting(revision))
    }
}
