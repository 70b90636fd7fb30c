//! A unit's numbered records. They count once they are in the holder's log, and move to the unit's own
//! subject later, many to a message.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tenure_core::codec::DecodeError;
use tenure_core::ids::{AgentPath, UnitId};

use crate::batch::Batcher;
use crate::broker::{Store, Write};
use crate::claim::{Fence, Key, Occupancy};
use crate::envelope::one_message;
use crate::incarnation::Holder;
use crate::log::{Entry, Log, Ticket};
use crate::snapshot::{Growth, Snapshot};
use crate::{Bus, Result};

/// Consecutive records on a unit's subject. Only stored records are ever moved, so whoever moves them,
/// however late or often, writes the same ones. Readers skip the numbers that they have.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub fence: Fence,
    pub first: u64,
    pub records: Vec<Bytes>,
}

/// A chunk as it is stored. It says whose it is, since a run's journals can be read through one filter.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    pub path: Option<AgentPath>,
    pub chunk: Chunk,
}

impl Chunk {
    /// As `first`, it says that the journal may lack its last records, so nobody may go on from it.
    const TORN: u64 = u64::MAX;

    pub async fn mark_torn(bus: &Bus, unit: &UnitId, fence: Fence) -> Result<()> {
        let mark = Self { fence, first: Self::TORN, records: Vec::new() };
        bus.journals.write(mark.into_write(bus, unit).await?).await.map(drop)
    }

    async fn into_write(self, bus: &Bus, unit: &UnitId) -> Result<Write> {
        let piece = Piece { path: unit.path.clone(), chunk: self };
        Ok(Write::new(Store::Journals.subject(unit), bus.link.wrap(&piece).await?))
    }

    /// Gives the sequence of its last message, if it has any records.
    pub async fn store(self, bus: &Bus, unit: &UnitId) -> Result<Option<u64>> {
        self.store_through(&bus.journals, bus, unit).await
    }

    async fn store_through(self, batcher: &Batcher, bus: &Bus, unit: &UnitId) -> Result<Option<u64>> {
        let (Self { fence, mut first, mut records }, mut sequence) = (self, None);
        while !records.is_empty() {
            let rest = records.split_off(one_message(&records, Bytes::len));
            let chunk = Self { fence, first, records: std::mem::replace(&mut records, rest) };
            first += chunk.records.len() as u64;
            sequence = batcher.write(chunk.into_write(bus, unit).await?).await?;
        }
        Ok(sequence)
    }
}

/// Reads a unit's subject from where it last stopped.
#[derive(Default)]
pub(crate) struct ChunkCursor {
    sequence: u64,
    /// The number of the next record.
    next: u64,
}

impl ChunkCursor {
    /// Hands over each new record with its number as it goes, so a read that fails midway loses none.
    pub async fn read(&mut self, bus: &Bus, unit: &UnitId, mut found: impl FnMut(u64, Bytes)) -> Result<()> {
        let subject = Store::Journals.subject(unit);
        while let Some(stored) = bus.link.next(Store::Journals, &subject, self.sequence).await? {
            let Piece { chunk, .. } = bus.link.unwrap(&stored.payload).await?;
            if chunk.first == Chunk::TORN {
                let why = "its last records may have been in a log message that could not be read";
                return Err(DecodeError::Damaged(why.into()).into());
            }
            let Some(known) = self.next.checked_sub(chunk.first) else {
                return Err(DecodeError::Damaged(format!(
                    "records {} to {} are missing",
                    self.next,
                    chunk.first - 1
                ))
                .into());
            };
            for record in chunk.records.into_iter().skip(known as usize) {
                found(self.next, record);
                self.next += 1;
            }
            self.sequence = stored.sequence;
        }
        Ok(())
    }
}

/// What a new holder goes on from.
#[derive(Default)]
pub(crate) struct Past {
    snapshot: Option<Bytes>,
    /// Those after the snapshot.
    pub records: Vec<Bytes>,
    end: ChunkCursor,
}

/// Reads from the snapshot, or else from the start. A stale read must not pass for the whole journal.
pub(crate) async fn load(
    bus: &Bus,
    unit: &UnitId,
    fence: Fence,
    released_with: Option<u64>,
    snapshot: Option<Snapshot>,
) -> Result<Past> {
    let (sequence, next) = snapshot.as_ref().map_or((0, 0), |snapshot| (snapshot.sequence, snapshot.records));
    let attempt = || async {
        let (mut cursor, mut records) = (ChunkCursor { sequence, next }, Vec::new());
        cursor.read(bus, unit, |_, record| records.push(record)).await?;
        if released_with == Some(cursor.next) {
            return Ok(Some((records, cursor)));
        }
        // After a takeover nobody knows the length, so a write proves that the end was reached.
        let proof = Chunk { fence, first: cursor.next, records: Vec::new() }.into_write(bus, unit).await?;
        match (bus.journals.write(proof.expecting(cursor.sequence)).await?, released_with) {
            (None, _) => Ok(None),
            (Some(_), Some(length)) if length > cursor.next => {
                Err(DecodeError::Damaged(format!("only {} of its {length} records are left", cursor.next))
                    .into())
            }
            (Some(_), _) => Ok(Some((records, cursor))),
        }
    };
    let (records, end) = bus.link.until_settled(attempt).await?;
    Ok(Past { snapshot: snapshot.map(|snapshot| snapshot.state), records, end })
}

/// The part of a held journal that trimming needs too.
pub(crate) struct Holding {
    unit: UnitId,
    pub fence: Fence,
    /// The records that are only in the log, and the ticket of the last.
    unmoved: Mutex<(Chunk, Ticket)>,
    moving: tokio::sync::Mutex<()>,
    /// A sequence on the unit's subject that no unmoved record comes before.
    moved_until: AtomicU64,
}

impl Holding {
    pub async fn move_records(&self, holder: &Holder) -> Result<()> {
        let _one_at_a_time = self.moving.lock().await;
        let (chunk, ticket) = self.unmoved.lock().clone();
        let count = chunk.records.len();
        holder.log.stored(ticket).await?;
        if let Some(sequence) = chunk.store_through(&holder.moves, &holder.bus, &self.unit).await? {
            self.moved_until.store(sequence, Ordering::Relaxed);
        }
        // Not before now: if this failed or were dropped, the next trim would delete the only copy.
        let (unmoved, _) = &mut *self.unmoved.lock();
        unmoved.first += count as u64;
        unmoved.records.drain(..count);
        Ok(())
    }
}

/// The right to add to one unit's records.
pub struct Journal {
    occupancy: Occupancy,
    holding: Arc<Holding>,
    length: Option<u64>,
    last: Ticket,
    snapshot: Option<Bytes>,
    growth: Growth,
}

impl Journal {
    /// `past` is None if it could not be read.
    pub(crate) fn hold(
        occupancy: Occupancy,
        fence: Fence,
        released_with: Option<u64>,
        past: Option<&Past>,
    ) -> Self {
        let length = past.map(|past| past.end.next).or(released_with);
        let snapshot = past.and_then(|past| past.snapshot.clone());
        let mut growth = Growth::past(snapshot.as_deref().unwrap_or_default());
        past.iter().flat_map(|past| &past.records).for_each(|record| growth.add(record));

        let Occupancy { holder, unit } = &occupancy;
        let chunk = Chunk { fence, first: length.unwrap_or_default(), records: Vec::new() };
        let holding = Arc::new(Holding {
            unit: unit.clone(),
            fence,
            unmoved: Mutex::new((chunk, Ticket::default())),
            moving: Default::default(),
            moved_until: past.map_or(0, |past| past.end.sequence).into(),
        });
        let mut held = holder.held.lock();
        let last = holder.log.append(Entry::Held(fence, unit.clone()));
        if let Some(dropped) = held.insert(unit.clone(), holding.clone()) {
            holder.log.append(Entry::Released(dropped.fence));
        }
        drop(held);
        Self { occupancy, holding, length, last, snapshot, growth }
    }

    /// If there is one, the records that came with the claim are only those after it.
    pub fn take_snapshot(&mut self) -> Option<Bytes> {
        self.snapshot.take()
    }

    /// For a holder that has appended nothing yet, and cannot use the snapshot.
    pub async fn all_records(&mut self) -> Result<Vec<Bytes>> {
        let Occupancy { holder, unit } = &self.occupancy;
        let past = load(&holder.bus, unit, self.holding.fence, self.length, None).await?;
        self.growth = Growth::default();
        past.records.iter().for_each(|record| self.growth.add(record));
        Ok(past.records)
    }

    /// Stores a snapshot in the background, if one is due. `state` must follow from just the records so far.
    pub fn offer_snapshot(&mut self, state: impl FnOnce() -> Vec<u8>) {
        let Some(records) = self.length.filter(|_| self.growth.calls_for_a_snapshot()) else { return };
        let (holder, holding) = (self.occupancy.holder.clone(), self.holding.clone());
        let snapshot = Snapshot {
            records,
            sequence: holding.moved_until.load(Ordering::Relaxed),
            state: state().into(),
        };
        self.growth = Growth::past(&snapshot.state);
        tokio::spawn(async move {
            // A snapshot must not tell of a record that a crash could still take back.
            holding.move_records(&holder).await?;
            snapshot.store(&holder.bus.link, &holding.unit).await
        });
    }

    fn log(&self) -> &Arc<Log> {
        &self.occupancy.holder.log
    }

    /// Queues a record. It counts once [`Self::stored`] says so.
    pub fn append(&mut self, record: Vec<u8>) {
        let (record, number) = (Bytes::from(record), self.length.unwrap_or_default());
        self.length = Some(number + 1);
        self.growth.add(&record);
        let (chunk, ticket) = &mut *self.holding.unmoved.lock();
        self.last = self.log().append(Entry::Record { fence: chunk.fence, number, record: record.clone() });
        chunk.records.push(record);
        *ticket = self.last;
    }

    /// Resolves once all that has been appended so far is on disk, and a takeover would find the unit.
    pub fn stored(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.log().stored(self.last)
    }

    /// As [`Self::stored`], and it also proves that the unit was still held when this was called. Wait for
    /// it before saying yes to a wake that came after the claim: that may be the wake of a takeover which
    /// this incarnation has not noticed yet, and no other would follow.
    pub fn confirmed(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.log().heartbeat()
    }

    pub async fn release(self) -> Result<()> {
        let (Occupancy { holder, unit }, fence) = (&self.occupancy, self.holding.fence);
        self.holding.move_records(holder).await?;
        // A conflict means that the key has already moved on, by this write or by a takeover.
        holder.releases.write(Key::Free(self.length).swap(unit, fence)).await?;
        let mut held = holder.held.lock();
        held.remove(unit);
        holder.log.append(Entry::Released(fence));
        Ok(())
    }
}
