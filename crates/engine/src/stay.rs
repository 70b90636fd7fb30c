//! A unit's stay on this engine, from its claim to its release.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tenure_bus::broker::{Fault, Responder};
use tenure_bus::{Claim, Error, Journal, Offer, Result};
use tenure_core::agent::Agent;
use tenure_core::codec::DecodeError;
use tenure_core::ids::UnitId;
use tenure_core::letter::Needs;
use tenure_core::report::{Change, Report, Stall};
use tenure_core::run::Run;
use tenure_core::standing::Standing;
use tenure_core::time::{Span, Time};

use crate::aside::set_aside;
use crate::hold::hold;
use crate::shift::{Mailbox, Shift, Source, Visit};

/// Declined work is offered again after a quarter of the time that it has waited, within these bounds.
const SOONEST_OFFER: Span = Span::from_millis(50);
const LATEST_OFFER: Span = Span::seconds(5);

/// What outlasts a panic in the unit's code.
pub struct Stay<'a> {
    pub shift: &'a Arc<Shift>,
    pub unit: &'a UnitId,
    pub journal: Journal,
    /// How many records it has, as far as they could be read.
    pub version: u64,
    /// The last position in its inbox that a visit has named.
    pub position: u64,
    /// The visit that is being served.
    pub unanswered: Option<(Source, Box<dyn Responder>)>,
}

/// Why a unit is put down.
pub enum Parting {
    /// It has nothing to do before its alarm, or its next letter.
    Parked(Option<Time>),
    /// It has work, and the engine is draining.
    HandedOn,
    Declined {
        lack: Lack,
        needs: Needs,
        waited: Span,
    },
    SetAside(String),
}

/// Why this engine does not do a unit's work.
pub enum Lack {
    Slot,
    Means(String),
}

impl Parting {
    /// A fault in what one unit has stored stops only that unit.
    fn after(error: Error) -> Result<Self> {
        match error {
            Error::Unreadable(DecodeError::Format(_)) => Ok(Self::Declined {
                lack: Lack::Means(error.to_string()),
                needs: Needs::default(),
                waited: Span::LONGEST,
            }),
            Error::Unreadable(_) | Error::Broker(Fault::NoBlob(_)) => Ok(Self::SetAside(error.to_string())),
            Error::Removed | Error::Frozen => Ok(Self::Parked(None)),
            Error::Sealed | Error::Broker(_) => Err(error),
        }
    }

    fn after_panic(panic: &(dyn Any + Send)) -> Self {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::SetAside(format!("it met a bug in Tenure: {}", message.unwrap_or("a panic")))
    }

    fn offer(&self, unit: &UnitId) -> Option<Offer> {
        let Self::Declined { lack, needs, .. } = self else { return None };
        Some(Offer { unit: unit.clone(), needs: needs.clone(), wants_a_slot: matches!(lack, Lack::Slot) })
    }

    /// Sees to it that the unit is woken when it should be, and that people hear why it waits.
    async fn arrange(self, shift: &Shift, unit: &UnitId, version: u64, position: u64) -> Result<()> {
        let (bus, node, at) = (&shift.site.bus, &shift.site.settings.node, shift.site.now());
        let (lack, waited) = match self {
            Self::Parked(None) => return Ok(()),
            Self::Parked(Some(alarm)) => return bus.nudge_at(unit, alarm).await,
            Self::HandedOn => return bus.nudge(unit).await,
            Self::SetAside(reason) => return set_aside(&shift.site, unit, version, position, &reason).await,
            Self::Declined { lack, waited, .. } => (lack, waited),
        };
        let delay = Span::from_millis(waited.millis() / 4).clamp(SOONEST_OFFER, LATEST_OFFER);
        let reason = match &lack {
            Lack::Means(reason) => reason,
            Lack::Slot => shift.site.slots.keep_for_an_agent_due_in(&unit.project, delay.into()),
        };
        bus.nudge_at(unit, at + delay).await?;
        if !shift.is_new_stall(unit, version) {
            return Ok(());
        }
        let reason = format!("waits for an engine that can take it; on {node}, {reason}");
        let stall = Stall { reason, set_aside: false, at };
        bus.report(&[Report { unit: unit.clone(), version, change: Change::Stalled(stall) }]).await
    }
}

/// An error here is the end of the incarnation, whose takeover then deals with the claim.
pub async fn stay(shift: &Arc<Shift>, unit: &UnitId, visit: Visit, mailbox: &mut Mailbox) -> Result<()> {
    let Visit { from, position, letter, slot, receipt } = visit;
    let probably_new = letter.as_ref().is_some_and(|letter| letter.opens_a_unit());
    let (journal, records) = match Box::pin(shift.incarnation.claim(unit, probably_new)).await {
        Ok(Claim::Won(journal, records)) => (journal, records),
        Ok(Claim::HeldBy(holder)) => {
            drop(slot);
            let passed_on =
                from == Source::Queue && Box::pin(shift.site.bus.knock(holder, unit, position)).await;
            receipt.respond(passed_on).await;
            return Ok(());
        }
        Err(error) => {
            Box::pin(Parting::after(error)?.arrange(shift, unit, 0, position)).await?;
            receipt.respond(from != Source::Hand).await;
            return Ok(());
        }
    };
    let mut stay = Stay { shift, unit, journal, version: 0, position, unanswered: Some((from, receipt)) };
    let held = async {
        match unit.path {
            None => hold::<Run>(&mut stay, records?, position, letter, slot, mailbox).boxed().await,
            Some(_) if unit.is_standing() => {
                hold::<Standing>(&mut stay, records?, position, letter, slot, mailbox).boxed().await
            }
            Some(_) => hold::<Agent>(&mut stay, records?, position, letter, slot, mailbox).boxed().await,
        }
    };
    let parting = match AssertUnwindSafe(held).catch_unwind().await {
        Ok(parting) => parting.or_else(Parting::after)?,
        Err(panic) => Parting::after_panic(&*panic),
    };
    Box::pin(stay.end(parting, from, mailbox)).await
}

impl Stay<'_> {
    pub fn append(&mut self, record: Vec<u8>) {
        self.journal.append(record);
        self.version += 1;
    }

    /// Says yes to the visit, once all that has been appended is stored.
    pub fn answer(&mut self) {
        if let Some((_, receipt)) = self.unanswered.take() {
            let confirmed = self.journal.confirmed();
            tokio::spawn(async move { receipt.respond(confirmed.await.is_ok()).await });
        }
    }

    /// `from` is where the visit that began it came from.
    async fn end(self, parting: Parting, from: Source, mailbox: &mut Mailbox) -> Result<()> {
        let Self { shift, unit, .. } = self;
        // History must never hear of a record that a crash could still take back.
        if self.unanswered.is_some() {
            self.journal.confirmed().await?
        } else {
            self.journal.stored().await?
        }
        // Engines that passed offers on could keep a unit going round without a pause.
        let offer = parting.offer(unit).filter(|_| from != Source::Offer);
        let is_parked = matches!(parting, Parting::Parked(_));
        parting.arrange(shift, unit, self.version, self.position).await?;
        if let Some((from, receipt)) = self.unanswered {
            let is_served = match from {
                // The inbox keeps what a wake stands for. A letter by hand is kept nowhere, so it has to be posted.
                Source::Hand => false,
                // It may stand for the launch, which a stale read has hidden. That has to be delivered again.
                Source::Knock => self.version > 0,
                Source::Queue | Source::Offer => true,
            };
            receipt.respond(is_served).await;
        }
        let rush_once_wanted = async {
            if is_parked {
                mailbox.rung().await;
            }
            let _rush = shift.incarnation.rush();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = rush_once_wanted => never,
            released = self.journal.release() => released?,
        }
        if let Some(offer) = offer {
            let bus = shift.site.bus.clone();
            tokio::spawn(async move { bus.offer(&offer).await });
        }
        Ok(())
    }
}
