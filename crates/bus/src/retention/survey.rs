//! Reads the old start of the streams that units write to, and purges what may go.
//!
//! All that a run wrote is older than its end. So a round reads only what has expired since the last one, and
//! what old runs and standing launches still need, however much is kept.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_core::codec;
use tenure_core::ids::UnitId;
use tenure_core::retention::{Fate, Heap, Layer, Purge, purges};
use tenure_core::time::Time;

use super::Sweeper;
use crate::Result;
use crate::broker::Store;
use crate::claim::Key;
use crate::nats::{Payloads, Scanned};
use crate::subjects::{self, Slot};

/// The subjects of one stream that a round takes on, beside those that the last one had to leave.
const MOST_SUBJECTS: usize = 100_000;
/// A purge across runs has the broker read the whole stream. One within a run costs about as much as this.
const BYTES_A_PURGE: u64 = 1 << 20;
const FEWEST_FOR_A_WIDE_PURGE: usize = 16;
const PURGES_AT_ONCE: usize = 4;

pub struct Survey {
    /// It has every message up to this time.
    horizon: Time,
    streams: Vec<Start>,
    runs: HashMap<UnitId, Traces>,
    /// It stopped short of the cutoff, so the next round should not wait.
    pub is_partial: bool,
}

struct Start {
    store: Store,
    bytes: u64,
    piles: HashMap<(String, Layer), Pile>,
}

/// A subject's messages of one layer.
struct Pile {
    first: u64,
    last: u64,
    last_at: Time,
    run: Option<UnitId>,
    filters: Option<(String, String)>,
}

impl Pile {
    fn filters(&self) -> Option<(&str, &str)> {
        self.filters.as_ref().map(|(across, own)| (&**across, &**own))
    }
}

/// What a survey found of one run.
#[derive(Default)]
pub(super) struct Traces {
    /// The sequence of the last message where its launch goes, and whether that is a tombstone.
    pub launch: Option<(u64, bool)>,
    /// The claims that were free, with their revisions.
    pub free: Vec<(UnitId, u64)>,
}

impl Survey {
    pub fn runs(&self) -> impl Iterator<Item = &UnitId> {
        self.runs.keys()
    }

    /// The sequence of the run's launch, unless a tombstone was seen to follow it.
    pub fn launch_of(&self, run: &UnitId) -> Option<u64> {
        self.runs.get(run)?.launch.filter(|(_, is_tombstone)| !is_tombstone).map(|(sequence, _)| sequence)
    }

    pub fn tombstone_of(&self, run: &UnitId) -> Option<u64> {
        self.runs.get(run)?.launch.filter(|(_, is_tombstone)| *is_tombstone).map(|(sequence, _)| sequence)
    }

    pub(super) fn traces(&self, run: &UnitId) -> Option<&Traces> {
        self.runs.get(run)
    }

    fn lowest_layers(&self) -> HashMap<UnitId, Layer> {
        let mut lowest = HashMap::new();
        for ((_, layer), pile) in self.streams.iter().flat_map(|start| &start.piles) {
            if let Some(run) = &pile.run {
                let lowest = lowest.entry(run.clone()).or_insert(*layer);
                *lowest = (*layer).min(*lowest);
            }
        }
        lowest
    }

    fn note(&mut self, start: &mut Start, message: Scanned) {
        let (sequence, last_at) = (message.stored.sequence, message.time());
        let (mut layer, mut run) = (Layer::Content, None);
        if let Some((head, unit)) = subjects::owner(start.store, &message.subject) {
            let traces = self.runs.entry(run.insert(unit.root()).clone()).or_default();
            if head == Store::Claims.prefix() {
                match codec::decode(&message.stored.payload) {
                    Ok(Key::Free(_)) => traces.free.push((unit, sequence)),
                    Ok(Key::Removed) => layer = Layer::ClaimTombstone,
                    _ => {}
                }
            } else if unit.path.is_none() && head == Slot::Launch.matching("") {
                traces.launch = Some((sequence, message.is_empty()));
                layer = if message.is_empty() { Layer::LaunchTombstone } else { layer };
            }
        }
        let pile = start.piles.entry((message.subject, layer)).or_insert_with_key(|(subject, _)| {
            let filters = subjects::filters(start.store, subject);
            Pile { first: sequence, last: sequence, last_at, run, filters }
        });
        (pile.last, pile.last_at) = (sequence, last_at);
    }
}

impl Sweeper {
    /// `left` is what [`Self::purge`] gave last time.
    pub async fn survey(&self, cutoff: Time, left: usize) -> Result<Survey> {
        let mut survey =
            Survey { horizon: cutoff, streams: Vec::new(), runs: HashMap::new(), is_partial: false };
        for store in [Store::Inboxes, Store::Claims, Store::Journals] {
            let Some(info) = self.nats.describe(store.stream()).await? else { continue };
            let payloads = if store == Store::Claims { Payloads::Read } else { Payloads::LeftOut };
            let mut scan = self.nats.scan(store.stream(), payloads);
            let mut start = Start { store, bytes: info.state.bytes, piles: HashMap::new() };
            while let Some(message) = scan.next(info.state.last_sequence).await?
                && message.time() < survey.horizon
            {
                if start.piles.len() >= MOST_SUBJECTS + left {
                    (survey.horizon, survey.is_partial) = (message.time(), true);
                    break;
                }
                survey.note(&mut start, message);
            }
            survey.streams.push(start);
        }
        Ok(survey)
    }

    /// Gives the most subjects that it had to leave in any stream.
    pub async fn purge(&self, mut survey: Survey, fates: &HashMap<UnitId, Fate>, now: Time) -> Result<usize> {
        let (overdue, mut left) = (self.terms.overdue_before(now), 0);
        // Each pass can uncover the next layer.
        for _ in [Layer::Content, Layer::ClaimTombstone, Layer::LaunchTombstone] {
            let lowest = survey.lowest_layers();
            left = 0;
            for start in &mut survey.streams {
                let heaps = start.piles.iter().map(|((_, layer), pile)| {
                    let run = pile.run.as_ref().filter(|_| pile.last_at < survey.horizon);
                    let may_go = run.and_then(|run| fates.get_key_value(run)).is_some_and(|(run, fate)| {
                        self.terms.lets_go(*fate, *layer, lowest[run], now - pile.last_at)
                    });
                    // A backlog is taken a part at a time, so waiting would let nothing more into view.
                    let is_overdue = pile.last_at < overdue || survey.is_partial;
                    Heap { first: pile.first, last: pile.last, may_go, is_overdue, filters: pile.filters() }
                });
                let heaps: Vec<_> = heaps.collect();
                left = left.max(heaps.iter().filter(|heap| !heap.may_go).count());
                let reach = self.carry_out(start, &heaps).await?;
                start.piles.retain(|_, pile| {
                    let (across, own) = pile.filters().unwrap_or_default();
                    ["", across, own]
                        .iter()
                        .all(|filter| reach.get(*filter).is_none_or(|last| *last < pile.last))
                });
            }
        }
        Ok(left)
    }

    /// Gives how far each filter was purged. The empty one stands for the whole stream.
    async fn carry_out(&self, start: &Start, heaps: &[Heap<'_>]) -> Result<HashMap<String, u64>> {
        let purges = purges(heaps, FEWEST_FOR_A_WIDE_PURGE.max((start.bytes / BYTES_A_PURGE) as usize));
        let purge = |purge: &Purge| (purge.filter.unwrap_or_default().to_owned(), purge.through);
        let (reach, stream) = (HashMap::from_iter(purges.iter().map(purge)), start.store.stream());
        let purging = purges.iter().map(|purge| self.nats.purge_in(stream, purge.filter, purge.through));
        stream::iter(Vec::from_iter(purging)).buffered(PURGES_AT_ONCE).try_collect::<()>().await?;
        Ok(reach)
    }
}
