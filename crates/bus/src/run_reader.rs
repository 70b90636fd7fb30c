//! Reads the journals of a run and its agents together, as they grow.
//!
//! The claims, their holders' logs and the stream of journals are each read once for all units, so a look costs
//! what is new, however many agents there are.

use std::collections::BTreeMap;

use bytes::Bytes;
use tenure_core::codec;
use tenure_core::ids::{AgentPath, UnitId};

use crate::broker::Store;
use crate::claim::{Fence, Key};
use crate::journal::Piece;
use crate::log::Entry;
use crate::log_reader::read_on;
use crate::reader::InOrder;
use crate::{Bus, IncarnationId, Result};

pub struct RunReader {
    bus: Bus,
    top: UnitId,
    with_descendants: bool,
    /// Each subject filter, and how far it has been read.
    claims: Vec<(String, u64)>,
    moved: Vec<(String, u64)>,
    logs: BTreeMap<IncarnationId, LogCursor>,
    found: Found,
}

struct LogCursor {
    sequence: u64,
    /// The wanted units that its writer holds.
    held: BTreeMap<Fence, UnitId>,
}

#[derive(Default)]
struct Found {
    units: BTreeMap<UnitId, InOrder>,
    ready: BTreeMap<UnitId, Vec<Bytes>>,
}

impl Bus {
    pub fn read_journals(&self, top: UnitId, with_descendants: bool) -> RunReader {
        let filters = |store: Store| {
            let below = with_descendants.then(|| format!("{top}.>"));
            [top.to_string()].into_iter().chain(below).map(|filter| (store.subject(filter), 0)).collect()
        };
        RunReader {
            bus: self.clone(),
            claims: filters(Store::Claims),
            moved: filters(Store::Journals),
            top,
            with_descendants,
            logs: BTreeMap::new(),
            found: Found::default(),
        }
    }
}

impl RunReader {
    /// The records stored since the last call, for each unit that has some.
    pub async fn more(&mut self) -> Result<BTreeMap<UnitId, Vec<Bytes>>> {
        // Records move from a log to their subject before their claim does, so reading in this order misses none.
        self.read_claims().await?;
        self.read_logs().await?;
        self.read_moved().await?;
        Ok(std::mem::take(&mut self.found.ready))
    }

    async fn read_claims(&mut self) -> Result<()> {
        for (filter, after) in &mut self.claims {
            while let Some(stored) = self.bus.link.next(Store::Claims, filter, *after).await? {
                // A unit whose key cannot be read is set aside, and what it has moved can still be shown.
                if let Ok(Key::Held(holder, start)) = codec::decode(&stored.payload) {
                    let cursor = LogCursor { sequence: start, held: BTreeMap::new() };
                    let cursor = self.logs.entry(holder).or_insert(cursor);
                    cursor.sequence = cursor.sequence.min(start);
                }
                *after = stored.sequence;
            }
        }
        Ok(())
    }

    async fn read_logs(&mut self) -> Result<()> {
        let Self { bus, top, with_descendants, logs, found, .. } = self;
        let is_below = |path: &AgentPath| top.path.as_ref().is_none_or(|top| path.is_within(top));
        let is_wanted = |unit: &UnitId| {
            unit == top
                || (*with_descendants
                    && unit.root() == top.root()
                    && unit.path.as_ref().is_some_and(is_below))
        };
        for (holder, LogCursor { sequence, held }) in logs {
            read_on(&bus.link, *holder, sequence, |entry| match entry {
                Entry::Held(fence, unit) if is_wanted(&unit) => _ = held.insert(fence, unit),
                Entry::Released(fence) => _ = held.remove(&fence),
                Entry::Record { fence, number, record } => {
                    if let Some(unit) = held.get(&fence) {
                        found.take(unit, number, [record]);
                    }
                }
                _ => {}
            })
            .await?;
        }
        Ok(())
    }

    async fn read_moved(&mut self) -> Result<()> {
        let link = &self.bus.link;
        for (filter, after) in &mut self.moved {
            while let Some(stored) = link.next(Store::Journals, filter, *after).await? {
                let Piece { path, chunk } = link.unwrap(&stored.payload).await?;
                self.found.take(&UnitId { path, ..self.top.root() }, chunk.first, chunk.records);
                *after = stored.sequence;
            }
        }
        Ok(())
    }
}

impl Found {
    fn take(&mut self, unit: &UnitId, first: u64, records: impl IntoIterator<Item = Bytes>) {
        let journal = self.units.entry(unit.clone()).or_default();
        (first..).zip(records).for_each(|(number, record)| journal.insert(number, record));
        let records = journal.take();
        if !records.is_empty() {
            self.ready.entry(unit.clone()).or_default().extend(records);
        }
    }
}
