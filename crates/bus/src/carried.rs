//! The rows of history that outlive their reports.
//!
//! Reports are packed, so they can only be purged from the start of their stream. What they said of runs and
//! standing launches that are still there is first folded into one row for each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tenure_core::ids::UnitId;
use tenure_core::report::RunRow;

use crate::broker::{Store, Stored, Write};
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
    pub async fn next_carried(&self, mut after: u64) -> Result<Option<(Carried, u64)>> {
        while let Some(stored) = self.link.next(Store::Claims, &subjects::carried('>'), after).await? {
            after = stored.sequence;
            if let Some(carried) = self.unless_damaged(stored).await? {
                return Ok(Some((carried, after)));
            }
        }
        Ok(None)
    }

    /// One damaged row must not keep all of history from being built.
    async fn unless_damaged(&self, Stored { sequence, payload }: Stored) -> Result<Option<Carried>> {
        match self.link.unwrap(&payload).await {
            Err(why) if why.is_damage() => {
                tracing::error!(%why, sequence, "set aside a row of history");
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    pub(crate) async fn all_carried(&self) -> Result<BTreeSet<UnitId>> {
        let keys = self.link.subjects(Store::Claims, &subjects::carried('>')).await?;
        let prefix = subjects::carried("");
        Ok(keys.iter().filter_map(|key| key.strip_prefix(&prefix)?.parse().ok()).collect())
    }

    /// With its revision. It is blank if there is none.
    pub(crate) async fn carried(&self, run: &UnitId) -> Result<(Carried, u64)> {
        let blank = Carried { run: run.clone(), through: 0, row: RunRow::default() };
        let Some(stored) = self.link.last(Store::Claims, &subjects::carried(run)).await? else {
            return Ok((blank, 0));
        };
        let revision = stored.sequence;
        Ok((self.unless_damaged(stored).await?.unwrap_or(blank), revision))
    }

    pub(crate) async fn carrying(&self, carried: &Carried, revision: u64) -> Result<Write> {
        Ok(Write::new(subjects::carried(&carried.run), self.link.wrap(carried).await?).expecting(revision))
    }
}
