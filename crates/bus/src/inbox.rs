//! Letters to units, and the deliveries that wake them.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tenure_core::codec::{self, DecodeError};
use tenure_core::ids::{Name, UnitId};
use tenure_core::letter::Letter;
use tenure_core::time::Time;

use crate::broker::{Consumer, Delivery, Responder, Store, Write};
use crate::subjects::{self, Slot};
use crate::{Bus, Error, IncarnationId, Result};

/// Where an engine gets its wakes.
pub enum Queue {
    /// A project's new runs and agents. They have a queue of their own, so that a full engine can leave them and
    /// still hear a stop, and so that no project's launches wait behind another's.
    Launches(Name),
    /// All else for runs and agents.
    Wakes,
    /// Everything for standing launches.
    Standing,
    /// Everything for one run or standing launch, from its start, apart from the shared queues.
    Run(UnitId, IncarnationId),
}

impl Queue {
    pub(crate) fn consumer(&self) -> Consumer {
        let (name, filters) = match self {
            Self::Launches(project) => {
                (format!("launches_{project}"), vec![Slot::Launch.matching(format_args!("{project}.>"))])
            }
            Self::Wakes => ("wakes".into(), vec![Slot::Letter.matching('>'), Slot::Nudge.matching('>')]),
            Self::Standing => ("standing".into(), vec![subjects::standing_wakes()]),
            Self::Run(run, follower) => {
                let filters = Slot::WAKING
                    .iter()
                    .flat_map(|slot| [slot.of(run), slot.matching(format_args!("{run}.>"))]);
                (format!("follow_{:x}_{}", follower.life, run.run), filters.collect())
            }
        };
        Consumer { name, filters, durable: !matches!(self, Self::Run(..)) }
    }
}

/// A reason to look at a unit. It comes again until it is answered with yes.
pub struct Wake {
    pub unit: UnitId,
    /// The inbox has a letter at this position; 0 if the wake was not a letter's.
    pub position: u64,
    /// Comes along, to save the first holder a read.
    pub launch: Option<Letter>,
    pub receipt: Box<dyn Responder>,
}

pub enum Launched {
    Now,
    /// The run already has this launch. It may be the same one, stored by an earlier try.
    Before(Letter),
}

impl Bus {
    /// A unit has at most one launch, for as long as it or its tombstone is kept.
    pub async fn launch(&self, run: &UnitId, letter: &Letter) -> Result<Launched> {
        let write = Write::new(Slot::Launch.of(run), self.link.wrap(letter).await?).expecting(0);
        match self.inboxes.write(write).await? {
            Some(_) => Ok(Launched::Now),
            None => self.link.until_settled(|| self.read_launch(run)).await.map(Launched::Before),
        }
    }

    pub async fn read_launch(&self, run: &UnitId) -> Result<Option<Letter>> {
        match self.link.last(Store::Inboxes, &Slot::Launch.of(run)).await? {
            Some(tombstone) if tombstone.payload.is_empty() => Err(Error::Removed),
            Some(stored) => self.link.unwrap(&stored.payload).await.map(Some),
            None => Ok(None),
        }
    }

    /// As [`Self::read_launch`], but no stale read can hide a launch that came before the letter at `position`.
    pub async fn find_launch(&self, unit: &UnitId, position: u64) -> Result<Option<Letter>> {
        let (mut launch, mut after, filter) = (self.read_launch(unit).await?, 0, Slot::any_of(unit));
        while launch.is_none() && after < position {
            let stored = self.link.until_settled(|| self.link.next(Store::Inboxes, &filter, after)).await?;
            launch = self.link.unwrap(&stored.payload).await.ok().filter(Letter::opens_a_unit);
            after = stored.sequence;
        }
        Ok(launch)
    }

    pub async fn post(&self, to: &UnitId, letter: &Letter) -> Result<()> {
        self.inboxes.write(Write::new(Slot::Letter.of(to), self.link.wrap(letter).await?)).await.map(drop)
    }

    /// The first letter after a position, with its own. One must be there if `known` is beyond `after`.
    pub async fn next_letter(
        &self,
        unit: &UnitId,
        after: u64,
        known: u64,
    ) -> Result<Option<(u64, Result<Letter, DecodeError>)>> {
        let subject = Slot::Letter.of(unit);
        let current = || async {
            let next = self.link.next(Store::Inboxes, &subject, after).await?;
            Ok((next.is_some() || known <= after).then_some(next))
        };
        let Some(stored) = self.link.until_settled(current).await? else { return Ok(None) };
        match self.link.unwrap(&stored.payload).await {
            Ok(letter) => Ok(Some((stored.sequence, Ok(letter)))),
            Err(Error::Unreadable(why)) => Ok(Some((stored.sequence, Err(why)))),
            Err(lost) if lost.is_damage() => {
                Ok(Some((stored.sequence, Err(DecodeError::Damaged(lost.to_string())))))
            }
            Err(error) => Err(error),
        }
    }

    /// The units inside a run that have been claimed or launched. It needs no journal.
    pub async fn units_within(&self, run: &UnitId) -> Result<BTreeSet<UnitId>> {
        let mut units = BTreeSet::new();
        for (store, prefix) in
            [(Store::Claims, Store::Claims.subject("")), (Store::Inboxes, Slot::Launch.matching(""))]
        {
            let subjects = self.link.subjects(store, &format!("{prefix}{run}.>")).await?;
            units.extend(subjects.iter().filter_map(|subject| subject.strip_prefix(&prefix)?.parse().ok()));
        }
        Ok(units)
    }

    pub async fn nudge(&self, unit: &UnitId) -> Result<()> {
        self.inboxes.write(Write::new(Slot::Nudge.of(unit), Bytes::new())).await.map(drop)
    }

    /// The broker keeps one timer for each unit, and the earliest stands: a late write, or a replaced
    /// holder's, must not put off a wake. So a unit can be woken early, and has to set its timer each time.
    pub async fn nudge_at(&self, unit: &UnitId, at: Time) -> Result<()> {
        let subject = Slot::Timer.of(unit);
        let set = async |at: Time, replacing| {
            let timer = Write::new(subject.clone(), codec::encode(&at).into()).expecting(replacing);
            self.timers.write(Write { schedule: Some((at, Slot::Nudge.of(unit))), ..timer }).await
        };
        // An earlier timer is written again, since a stale read could show one that has already fired.
        let attempt = || async {
            match self.link.last(Store::Inboxes, &subject).await? {
                Some(last) => set(codec::decode(&last.payload).unwrap_or(at).min(at), last.sequence).await,
                None => set(at, 0).await,
            }
        };
        self.link.until_settled(attempt).await.map(drop)
    }

    /// Up to `most` wakes, as they come. It ends within seconds.
    pub async fn pull(&self, queue: &Queue, most: usize) -> Result<BoxStream<'static, Wake>> {
        let (consumer, link) = (queue.consumer(), self.link.clone());
        let deliveries = self.link.patiently(|| self.link.broker.pull(&consumer, most)).await?;
        let wakes = deliveries.filter_map(move |Delivery { subject, message, receipt }| {
            let link = link.clone();
            async move {
                let Some((slot, unit)) = Slot::parse(&subject) else {
                    tracing::error!(subject, "set aside a message that is addressed to no unit");
                    receipt.respond(true).await;
                    return None;
                };
                // A tombstone wakes nobody.
                if slot == Slot::Launch && message.payload.is_empty() {
                    receipt.respond(true).await;
                    return None;
                }
                // If it cannot be read, the holder finds that out for itself and reports it.
                let launch =
                    if slot == Slot::Launch { link.unwrap(&message.payload).await.ok() } else { None };
                Some(Wake {
                    unit,
                    position: if slot == Slot::Letter { message.sequence } else { 0 },
                    launch,
                    receipt,
                })
            }
        });
        Ok(wakes.boxed())
    }
}
