//! Picks the public events out of the stream of reports.
//!
//! Any number of nodes may read for one purpose. They share a cursor in the broker, so each skips what another
//! has dealt with, and none has to be chosen or taken over.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tenure_core::codec;
use tenure_core::ids::UnitId;
use tenure_core::public::PublicEvent;
use tenure_core::report::{Change, Report};
use tokio::time::{Instant, timeout_at};

use crate::broker::{Fault, Store, Write};
use crate::{Bus, ReportBatch, Result, subjects};

/// A round ends this long after the last for each event of that one, within the bounds below. So a lone event is
/// prompt, and a steady flow costs the broker few trips to its disk.
const ROUND_FOR_AN_EVENT: Duration = Duration::from_millis(10);
const SHORTEST_ROUND: Duration = Duration::from_millis(10);
const LONGEST_ROUND: Duration = Duration::from_millis(250);
const FULL_ROUND: usize = 900;

/// The purpose of the readers that post events for integrations. Retention keeps what they have not read.
pub const POSTED: &str = "posted";

pub struct Reported {
    pub from: UnitId,
    pub event: PublicEvent,
    /// Of the message that brought it.
    sequence: u64,
}

pub struct EventReader {
    bus: Bus,
    cursor: String,
    /// Where the cursor was last seen to be stored.
    revision: u64,
    batches: BoxStream<'static, Result<ReportBatch>>,
    round: Vec<Reported>,
    next_end: Instant,
}

impl Bus {
    /// From where the readers with this `purpose` have got to. When it fails, ask for another.
    pub async fn read_events(&self, purpose: &str) -> Result<EventReader> {
        let cursor = subjects::event_cursor(purpose);
        let (passed, revision) = self.read_cursor(&cursor).await?;
        let batches = self.reports_after(passed).await?;
        Ok(EventReader {
            bus: self.clone(),
            cursor,
            revision,
            batches,
            round: Vec::new(),
            next_end: Instant::now(),
        })
    }

    pub(crate) async fn read_cursor(&self, cursor: &str) -> Result<(u64, u64)> {
        match self.link.last(Store::Claims, cursor).await? {
            Some(stored) => Ok((codec::decode(&stored.payload)?, stored.sequence)),
            None => Ok((0, 0)),
        }
    }
}

impl EventReader {
    /// Waits for events that no reader has passed. A unit that was recovered may have reported one twice.
    pub async fn next(&mut self) -> Result<&[Reported]> {
        loop {
            if self.round.is_empty() {
                self.gather().await?;
            }
            let passed;
            (passed, self.revision) = self.bus.read_cursor(&self.cursor).await?;
            self.round.retain(|reported| reported.sequence > passed);
            if !self.round.is_empty() {
                return Ok(&self.round);
            }
        }
    }

    /// Moves the cursor past the events of [`Self::next`], and gives them up. It gives none if another reader
    /// has moved the cursor first, and then `next` gives what is left of them.
    pub async fn pass(&mut self) -> Result<Vec<Reported>> {
        let Some(last) = self.round.last() else { return Ok(Vec::new()) };
        let moved = Write::new(self.cursor.clone(), codec::encode(&last.sequence).into());
        let stored = self.bus.link.write(&moved.expecting(self.revision)).await?;
        Ok(stored.map(|_| std::mem::take(&mut self.round)).unwrap_or_default())
    }

    async fn gather(&mut self) -> Result<()> {
        while self.round.is_empty() {
            self.read().await?;
        }
        let end = self.next_end.max(Instant::now() + SHORTEST_ROUND);
        while self.round.len() < FULL_ROUND
            && let Ok(read) = timeout_at(end, self.read()).await
        {
            read?;
        }
        self.next_end = Instant::now() + (ROUND_FOR_AN_EVENT * self.round.len() as u32).min(LONGEST_ROUND);
        Ok(())
    }

    async fn read(&mut self) -> Result<()> {
        let broken = || Fault::Unavailable("the stream of reports broke off".into());
        let ReportBatch { bookmark, reports } = self.batches.next().await.ok_or_else(broken)??;
        // History tells of a batch that cannot be read.
        for Report { unit, change, .. } in reports.unwrap_or_default() {
            if let Change::Event(event) = change {
                self.round.push(Reported { from: unit, event: *event, sequence: bookmark.sequence });
            }
        }
        Ok(())
    }
}
