//! Reads a journal without holding it, as it grows.

use std::collections::BTreeMap;

use bytes::Bytes;
use tenure_core::ids::UnitId;

use crate::claim::{Fence, Key};
use crate::journal::ChunkCursor;
use crate::log::Entry;
use crate::log_reader::read_on;
use crate::{Bus, Result};

pub struct JournalReader {
    bus: Bus,
    unit: UnitId,
    moved: ChunkCursor,
    /// How far the log of the claim with this fence has been read.
    log: (Fence, u64),
    found: InOrder,
}

/// Takes a journal's records in any order and any number of times, and gives each once, in order.
#[derive(Default)]
pub(crate) struct InOrder {
    next: u64,
    beyond: BTreeMap<u64, Bytes>,
}

impl InOrder {
    pub fn insert(&mut self, number: u64, record: Bytes) {
        if number >= self.next {
            self.beyond.insert(number, record);
        }
    }

    pub fn take(&mut self) -> Vec<Bytes> {
        let mut records = Vec::new();
        while let Some(record) = self.beyond.remove(&self.next) {
            records.push(record);
            self.next += 1;
        }
        records
    }
}

impl Bus {
    pub fn read_journal(&self, unit: UnitId) -> JournalReader {
        JournalReader {
            bus: self.clone(),
            unit,
            moved: ChunkCursor::default(),
            log: (Fence(0), 0),
            found: InOrder::default(),
        }
    }
}

impl JournalReader {
    /// The records stored since the last call.
    pub async fn more(&mut self) -> Result<Vec<Bytes>> {
        // Records move from the log to the subject, so reading in that order misses none.
        self.read_log().await?;
        self.moved.read(&self.bus, &self.unit, |number, record| self.found.insert(number, record)).await?;
        Ok(self.found.take())
    }

    async fn read_log(&mut self) -> Result<()> {
        let link = &self.bus.link;
        let Some((Key::Held(holder, start), claim)) = Key::read(link, &self.unit).await? else {
            return Ok(());
        };
        if self.log.0 != claim {
            self.log = (claim, start);
        }
        read_on(link, holder, &mut self.log.1, |entry| match entry {
            Entry::Record { fence, number, record } if fence == claim => self.found.insert(number, record),
            _ => {}
        })
        .await
    }
}
