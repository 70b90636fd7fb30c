//! The work of one incarnation: which units are here, and how a visit reaches each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tenure_bus::broker::Responder;
use tenure_bus::{Error, Incarnation, Result};
use tenure_core::ids::UnitId;
use tenure_core::letter::Letter;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use crate::slots::Slot;
use crate::{Site, intake, quotas, stay};

const STALLS_REMEMBERED: usize = 10_000;

pub struct Shift {
    pub site: Arc<Site>,
    pub incarnation: Incarnation,
    residents: Mutex<Residents>,
    stays: TaskTracker,
    stalls: Mutex<BTreeSet<(UnitId, u64)>>,
}

struct Residents {
    mode: Mode,
    /// `intake` bounds the visits that are under way, and so the length of these queues.
    mailboxes: BTreeMap<UnitId, mpsc::UnboundedSender<Mail>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Working,
    Draining,
    Lost,
}

pub struct Mailbox {
    first: Option<Mail>,
    rest: mpsc::UnboundedReceiver<Mail>,
}

impl Mailbox {
    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.rest.is_empty()
    }

    /// Returns once it is not empty.
    pub async fn rung(&mut self) {
        if self.first.is_none() {
            self.first = self.rest.recv().await;
        }
    }

    pub async fn recv(&mut self) -> Option<Mail> {
        self.rung().await;
        self.first.take()
    }

    fn try_recv(&mut self) -> Option<Mail> {
        self.first.take().or_else(|| self.rest.try_recv().ok())
    }
}

pub enum Mail {
    Visit(Box<Visit>),
    Mode(Mode),
}

/// A reason to look at a unit.
pub struct Visit {
    pub from: Source,
    /// The inbox has a letter at this position; 0 if none is known.
    pub position: u64,
    /// A launch, or a letter from a unit on this engine.
    pub letter: Option<Letter>,
    pub slot: Option<Slot>,
    /// Hears yes once the journal has all that the visit brought.
    pub receipt: Box<dyn Responder>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Queue,
    /// Another engine got the wake, and found the claim to be this one's.
    Knock,
    /// Another engine has declined the unit.
    Offer,
    Hand,
}

impl Shift {
    /// Works until the engine has been drained, or the incarnation is lost.
    pub async fn work(site: Arc<Site>, incarnation: Incarnation) -> Result<()> {
        let residents = Mutex::new(Residents { mode: Mode::Working, mailboxes: BTreeMap::new() });
        let shift = Arc::new(Self {
            site,
            incarnation,
            residents,
            stays: TaskTracker::new(),
            stalls: Mutex::default(),
        });
        *shift.site.shift.lock() = Arc::downgrade(&shift);
        let ending = EndOnDrop(&shift);
        let drained = async {
            shift.site.drain.run_until_cancelled(intake::take_wakes(&shift)).await.transpose()?;
            let _rush = shift.incarnation.rush();
            shift.change_mode(Mode::Draining);
            shift.stays.wait().await;
            Ok(())
        };
        let worked = tokio::select! {
            biased;
            error = shift.incarnation.lost() => Err(error),
            () = shift.site.cut_off.cancelled() => Ok(()),
            Err(error) = intake::answer_others(&shift) => Err(error),
            never = quotas::keep_shares(&shift.site, shift.incarnation.id()) => match never {},
            drained = drained => drained,
        };
        drop(ending);
        // No command may still be running in a workspace when the next holder opens it.
        shift.stays.wait().await;
        worked?;
        shift.incarnation.end().await
    }

    fn change_mode(&self, mode: Mode) {
        let mut residents = self.residents.lock();
        residents.mode = mode;
        residents.mailboxes.values().for_each(|mailbox| _ = mailbox.send(Mail::Mode(mode)));
        self.stays.close();
    }

    pub fn visit(self: &Arc<Self>, unit: UnitId, visit: Visit) {
        let mut residents = self.residents.lock();
        if let Some(mailbox) = residents.mailboxes.get(&unit) {
            let _ = mailbox.send(Mail::Visit(Box::new(visit)));
        } else if residents.mode == Mode::Working {
            let (sender, rest) = mpsc::unbounded_channel();
            let mailbox = Mailbox { first: Some(Mail::Visit(Box::new(visit))), rest };
            residents.mailboxes.insert(unit.clone(), sender);
            self.stays.spawn(self.clone().house(unit, mailbox));
        } else {
            tokio::spawn(visit.receipt.respond(false));
        }
    }

    /// Gives a letter to a unit without a trip through the broker. False if it has to be posted after all.
    pub async fn hand_over(self: &Arc<Self>, to: UnitId, letter: Letter, slot: Option<Slot>) -> bool {
        if !self.site.works_on(&to) {
            return false;
        }
        let (receipt, taken) = oneshot::channel();
        self.visit(
            to,
            Visit {
                from: Source::Hand,
                position: 0,
                letter: Some(letter),
                slot,
                receipt: Box::new(Hand(receipt)),
            },
        );
        taken.await.unwrap_or(false)
    }

    /// A visit that comes while the unit is being released starts another stay.
    async fn house(self: Arc<Self>, unit: UnitId, mut mailbox: Mailbox) {
        while let Some((visit, mode)) = self.next_visit(&unit, &mut mailbox) {
            if mode != Mode::Working {
                visit.receipt.respond(false).await;
            } else if let Err(error) = stay::stay(&self, &unit, visit, &mut mailbox).await {
                self.incarnation.give_up(error);
            }
        }
    }

    fn next_visit(&self, unit: &UnitId, mailbox: &mut Mailbox) -> Option<(Visit, Mode)> {
        let mut residents = self.residents.lock();
        while let Some(mail) = mailbox.try_recv() {
            if let Mail::Visit(visit) = mail {
                return Some((*visit, residents.mode));
            }
        }
        residents.mailboxes.remove(unit);
        None
    }

    /// Work that no engine can take comes back every few seconds, and history need hear of it only once.
    pub fn is_new_stall(&self, unit: &UnitId, version: u64) -> bool {
        let mut stalls = self.stalls.lock();
        if stalls.len() >= STALLS_REMEMBERED {
            stalls.clear();
        }
        stalls.insert((unit.clone(), version))
    }
}

struct EndOnDrop<'a>(&'a Shift);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.incarnation.give_up(Error::Sealed);
        self.0.change_mode(Mode::Lost);
    }
}

struct Hand(oneshot::Sender<bool>);

impl Responder for Hand {
    fn respond(self: Box<Self>, yes: bool) -> BoxFuture<'static, ()> {
        let _ = self.0.send(yes);
        Box::pin(async {})
    }
}
