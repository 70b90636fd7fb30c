//! Takes a backup that is the state of all streams at one instant, as a crash would have left them.
//!
//! It copies while the nodes work, until it has caught up. Then it calls an intermission, reads where each stream
//! stands, copies the rest, and reads that again. If no stream has moved, all stood there together. The inboxes
//! may move, since the broker's own timers write to them: they are read between the two rounds, and that read is
//! the instant.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_nats::header::NATS_MESSAGE_ID;
use futures_util::future::try_join_all;
use serde_json::json;
use tenure_core::time::{Span, Time};
use tokio::time::{Instant, sleep};

use super::file::{Cut, Frame, Message, Writer};
use super::{Error, MAIL, Result, streams};
use crate::broker::{Broker, Store, Stored, Write};
use crate::nats::{LOG_STREAMS, Mailroom, Nats, Payloads, Scan, Scanned, intermission};
use crate::retention::turn_of;
use crate::subjects::Slot;

const MOST_ROUNDS: usize = 60;
/// After a round as quick as this, the next fits in an intermission.
const CAUGHT_UP: Duration = Duration::from_millis(500);
/// For the writes that were already on their way.
const SETTLING: Duration = Duration::from_millis(10);
const SWEEPERS_HELD_FOR: Span = Span::seconds(15);

pub struct Taken {
    pub at: Time,
    pub messages: u64,
}

/// Where a stream ends, and how many messages it has. Any write or purge changes one of them.
type Mark = (u64, u64);
type Marks = BTreeMap<&'static str, Mark>;

struct Copier<'a> {
    nats: &'a Nats,
    scans: Vec<(&'static str, Scan<'a>)>,
    file: Writer<'a>,
    messages: u64,
}

pub async fn take(nats: &Arc<Nats>, file: &File) -> Result<Taken> {
    nats.check_whole().await?;
    let mut copier = Copier { nats, scans: Vec::new(), file: Writer::begin(file)?, messages: 0 };
    for stream in streams() {
        // A node can add a stream for its log meanwhile.
        if LOG_STREAMS.contains(&stream) || nats.describe(stream).await?.is_some() {
            copier.scans.push((stream, nats.scan(stream, Payloads::Read)));
        }
    }
    let marks = copier.marks().await?;
    if [Store::Packs, Store::Tokens].iter().all(|store| marks[store.stream()].1 == 0) {
        return Err(Error::Empty);
    }
    // A consumer is read first, so that it cannot be ahead of the events.
    let consumers = nats.event_consumers().await?;
    let consumers =
        consumers.iter().map(|info| (json!(info.config).to_string(), info.ack_floor.stream_sequence));
    let consumers = consumers.collect();
    copier.copy_mail(&Mailroom::new(nats.clone())).await?;
    let (marks, at) = tokio::select! {
        biased;
        never = hold_off_retention(nats) => match never {},
        cut = copier.copy_until_cut() => cut?,
    };
    let last_sequences = marks.into_iter().map(|(stream, (last, _))| (stream.to_owned(), last)).collect();
    copier.file.end(Cut { at, last_sequences, consumers })?;
    Ok(Taken { at, messages: copier.messages })
}

/// Otherwise a long backup could have the first messages of a run, and miss its tombstones.
async fn hold_off_retention(nats: &Nats) -> Infallible {
    loop {
        // A full store can still be backed up, and no sweeper gets a turn in it.
        let _ = nats.write(&turn_of(0, Time::from(SystemTime::now()) + SWEEPERS_HELD_FOR)).await;
        sleep(Duration::from(SWEEPERS_HELD_FOR) / 3).await;
    }
}

impl Copier<'_> {
    /// It comes before the cut, so mail is either here or has been passed on by then. If both, its key tells.
    async fn copy_mail(&mut self, mailroom: &Mailroom) -> Result<()> {
        for stream in mailroom.streams().await? {
            let last =
                self.nats.describe_patiently(&stream).await?.map_or(0, |info| info.state.last_sequence);
            let mut after = 0;
            while after < last
                && let Some((sequence, Write { subject, id, payload, .. })) =
                    mailroom.peek(&stream, after).await?
            {
                self.file.add(&Frame::Message(
                    MAIL.into(),
                    Message { sequence, nanos: 0, subject, id, payload },
                ))?;
                (after, self.messages) = (sequence, self.messages + 1);
            }
        }
        Ok(())
    }

    async fn copy_until_cut(&mut self) -> Result<(Marks, Time)> {
        for round in 0..MOST_ROUNDS {
            let (began, mut marks) = (Instant::now(), self.marks().await?);
            marks.retain(|stream, _| round > 0 || !LOG_STREAMS.contains(stream));
            self.copy(&marks).await?;
            // Nodes that write faster than this copies are slowed by the intermissions.
            if round > 0 && (began.elapsed() < CAUGHT_UP || round > MOST_ROUNDS / 10) {
                self.nats.call_intermission(true).await?;
                let cut = self.cut().await;
                self.nats.call_intermission(false).await?;
                if let Some(cut) = cut? {
                    return Ok(cut);
                }
            }
        }
        Err(Error::NoCut)
    }

    async fn cut(&mut self) -> Result<Option<(Marks, Time)>> {
        let (inboxes, deadline) = (Store::Inboxes.stream(), Instant::now() + intermission::LONGEST / 2);
        let are_alike = |one: &Marks, other: &Marks| {
            one.iter().all(|(stream, mark)| *stream == inboxes || other[stream] == *mark)
        };
        let mut before = self.marks().await?;
        let cut = loop {
            sleep(SETTLING).await;
            let now = self.marks().await?;
            if are_alike(&before, &now) {
                break now;
            } else if Instant::now() >= deadline {
                return Ok(None);
            }
            before = now;
        };
        let at = SystemTime::now().into();
        self.copy(&cut).await?;
        // `before` was read ahead of the cut's inboxes, and this comes after them and after the copying.
        Ok(are_alike(&cut, &self.marks().await?).then_some((cut, at)))
    }

    async fn marks(&self) -> Result<Marks> {
        let nats = self.nats;
        let mark = async |stream: &'static str| {
            let state = nats.describe_patiently(stream).await?.map(|info| info.state);
            Ok((stream, state.map_or((0, 0), |state| (state.last_sequence, state.messages))))
        };
        try_join_all(self.scans.iter().map(|(stream, _)| mark(stream))).await.map(Marks::from_iter)
    }

    async fn copy(&mut self, through: &Marks) -> Result<()> {
        let timers = Slot::Timer.matching("");
        for (stream, scan) in &mut self.scans {
            let last = through.get(stream).map_or(0, |(last, _)| *last);
            while let Some(Scanned { subject, nanos, headers, stored }) = scan.next(last).await? {
                // Every unit that can have a timer is woken after a restore, and sets it again.
                if !subject.starts_with(&timers) {
                    let id =
                        headers.and_then(|headers| headers.get(NATS_MESSAGE_ID).map(ToString::to_string));
                    let Stored { sequence, payload } = stored;
                    let message = Message { sequence, nanos, subject, id, payload };
                    self.file.add(&Frame::Message((*stream).into(), message))?;
                    self.messages += 1;
                }
            }
        }
        Ok(())
    }
}
