//! Steps a unit that this engine has claimed, until it has to wait.
//!
//! A step's record is queued and not awaited. Whatever the world could notice (an effect, a letter, a report,
//! the answer to a wake) waits for that record itself, so all the steps that are ready share one write.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tenure_bus::{Error, Result};
use tenure_core::codec::DecodeError;
use tenure_core::conversation::ToolResult;
use tenure_core::ids::{CallKey, LetterId};
use tenure_core::letter::{Content, Letter};
use tenure_core::time::{Span, Time};
use tenure_core::unit::{Input, Machine};
use tokio::time::Instant;

use crate::courier::Courier;
use crate::crew::{Job, Kind, Worker};
use crate::shift::{Mail, Mailbox, Mode, Visit};
use crate::slots::Slot;
use crate::stay::{Lack, Parting, Stay};

/// A unit stays for an alarm that is this near, since parking and waking would cost more.
const NEAR: Span = Span::seconds(10);

struct Hold<'a, 's, U: Kind> {
    stay: &'a mut Stay<'s>,
    machine: Machine<U>,
    worker: Box<dyn Worker<U>>,
    mode: Mode,
    slot: Option<Slot>,
    /// Its place in the queue for a slot, which it joins once each time that it needs one.
    queueing: Option<BoxFuture<'static, Option<Slot>>>,
    has_queued: bool,
    /// Whether this node has been found to have all that the unit needs.
    is_admitted: bool,
    /// Why the work that is due has not started.
    hindrance: Option<Parting>,
    stepped_at: Time,
    alarm: Option<Time>,
    jobs: FuturesUnordered<Job<U::Outcome>>,
    /// The next dispatch of the outbox, on its way.
    sending: Option<Job<Sent>>,

    may_hand_over: bool,
    outside_call: Option<OutsideCall>,
}

/// The last call whose result a successor could not get for itself.
enum OutsideCall {
    Running(CallKey),
    Ended(CallKey, ToolResult),
}

/// A future is as large as the largest thing that it ever awaits, and this one lasts for as long as a model thinks.
/// So whatever is brief is boxed.
pub async fn hold<U: Kind>(
    stay: &mut Stay<'_>,
    records: Vec<Bytes>,
    position: u64,
    letter: Option<Letter>,
    slot: Option<Slot>,
    mailbox: &mut Mailbox,
) -> Result<Parting> {
    let Some(mut hold) = Box::pin(take_up::<U>(stay, records, position, letter, slot)).await? else {
        return Ok(Parting::Parked(None));
    };
    let parting = hold.run(mailbox).await;
    if parting.is_err() {
        hold.send_late_outcome();
    }
    parting
}

/// Loads the unit, and makes its first step. None if it has had no first letter yet.
async fn take_up<'a, 's, U: Kind>(
    stay: &'a mut Stay<'s>,
    records: Vec<Bytes>,
    position: u64,
    letter: Option<Letter>,
    slot: Option<Slot>,
) -> Result<Option<Box<Hold<'a, 's, U>>>> {
    let known = recall::<U>(stay, records).await?;
    let is_new = known.is_none();
    let machine = if is_new { open(stay, letter.as_ref()).await? } else { known };
    let Some(machine) = machine else { return Ok(None) };

    let (site, lease) = (&stay.shift.site, stay.shift.incarnation.lease());
    if let Some(series) = machine.unit().series() {
        site.follow(series.clone());
    }
    let mut hold = Box::new(Hold {
        worker: machine.unit().worker(&site.staff, lease),
        stepped_at: site.now(),
        stay,
        machine,
        mode: Mode::Working,
        slot,
        queueing: None,
        has_queued: false,
        is_admitted: false,
        hindrance: None,
        alarm: None,
        jobs: FuturesUnordered::new(),
        sending: None,
        may_hand_over: is_new,
        outside_call: None,
    });
    let mut inputs = vec![Input::Loaded];
    // A stop that is waiting must be heard before any work starts.
    if !is_new || !letter.as_ref().is_some_and(Letter::opens_a_unit) {
        hold.read_inbox(position, &mut inputs).await?;
        inputs.sort_by_key(|input| !input.makes_up_for_lost_time());
    }
    inputs.extend(letter.map(|letter| Input::Letter { letter, position: 0 }));
    hold.step(inputs);
    Ok(Some(hold))
}

/// The unit as its journal has it. None if it has no records.
async fn recall<U: Kind>(stay: &mut Stay<'_>, mut records: Vec<Bytes>) -> Result<Option<Machine<U>>> {
    if let Some(snapshot) = stay.journal.take_snapshot() {
        if let Some(machine) = Machine::restore(&snapshot, &records) {
            stay.version = machine.records();
            return Ok(Some(machine));
        }
        records = stay.journal.all_records().await?;
    }
    stay.version = records.len() as u64;
    Ok(Machine::replay(stay.unit.clone(), &records)?)
}

/// Starts a unit from its first letter, wherever that is. None if it has had none yet.
async fn open<U: Kind>(stay: &mut Stay<'_>, in_hand: Option<&Letter>) -> Result<Option<Machine<U>>> {
    let (site, unit) = (&stay.shift.site, stay.unit);
    let first = match in_hand {
        Some(letter) if letter.opens_a_unit() => Some(letter.clone()),
        _ => site.bus.find_launch(unit, stay.position).await?,
    };
    Ok(first.and_then(|first| Machine::open(unit.clone(), &first, site.now())).map(|(machine, record)| {
        stay.append(record);
        machine
    }))
}

impl<U: Kind> Hold<'_, '_, U> {
    async fn run(&mut self, mailbox: &mut Mailbox) -> Result<Parting> {
        let (mut timer, mut timer_at) = (pin!(tokio::time::sleep(Duration::MAX)), None);
        loop {
            self.send_next();
            let is_idle = self.jobs.is_empty() && self.sending.is_none() && self.queueing.is_none();
            // A launch that came twice brought a slot for an agent that has one.
            self.slot.take_if(|_| is_idle && !U::TAKES_A_SLOT);
            let due = match is_idle.then(|| self.stays_until()) {
                Some(None) if mailbox.is_empty() => return Box::pin(self.part()).await,
                Some(until) => until,
                None => self.alarm,
            };
            if let Some(at) = due.filter(|_| due != timer_at) {
                timer.as_mut().reset(Instant::now() + (at - self.stay.shift.site.now()).into());
                timer_at = due;
            }
            tokio::select! {
                biased;
                Some(mail) = mailbox.recv() => match mail {
                    Mail::Visit(visit) => Box::pin(self.receive(*visit)).await?,
                    Mail::Mode(Mode::Lost) => return Err(Error::Sealed),
                    Mail::Mode(mode) => {
                        self.mode = mode;
                        self.worker.observe(self.machine.unit(), mode != Mode::Working);
                    }
                },
                Some(outcome) = self.jobs.next() => self.finish(outcome?),
                sent = if_any(&mut self.sending) => self.note_sent(sent?),
                slot = if_any(&mut self.queueing) => {
                    (self.slot, self.queueing) = (slot, None);
                    self.step([]);
                }
                () = &mut timer, if due.is_some() => {
                    timer_at = None;
                    self.step([]);
                }
            }
        }
    }

    /// When an idle unit is next looked at. None if it should go now.
    fn stays_until(&self) -> Option<Time> {
        if self.mode != Mode::Working || self.hindrance.is_some() {
            return None;
        }
        let near_alarm =
            self.alarm.filter(|alarm| *alarm - self.stepped_at <= NEAR + self.machine.unit().head_start());
        let lingers_until = self.machine.last_record_at() + self.machine.unit().linger();
        let lingers = self.machine.unit().linger() > Span::ZERO && lingers_until > self.stepped_at;
        near_alarm.or(lingers.then(|| self.alarm.map_or(lingers_until, |alarm| alarm.min(lingers_until))))
    }

    async fn part(&mut self) -> Result<Parting> {
        self.worker.leave().await;
        self.slot = None;
        if let Some(record) = self.machine.last_record(self.stay.shift.site.now()) {
            self.stay.append(record);
        }
        if self.machine.unit().has_ended() {
            self.stay.journal.stored().await?;
            self.worker.finish(self.machine.unit()).await;
        }
        Ok(self
            .hindrance
            .take()
            .unwrap_or(Parting::Parked(self.alarm.map(|alarm| alarm - self.machine.unit().head_start()))))
    }

    async fn receive(&mut self, Visit { from, position, letter, slot: _, receipt }: Visit) -> Result<()> {
        self.stay.unanswered = Some((from, receipt));
        self.stay.position = self.stay.position.max(position);
        let mut inputs = Vec::new();
        if position > self.machine.position() {
            self.read_inbox(position, &mut inputs).await?;
        }
        inputs.extend(letter.map(|letter| Input::Letter { letter, position: 0 }));
        self.step(inputs);
        Ok(())
    }

    async fn read_inbox(&mut self, known: u64, inputs: &mut Vec<Input<U::Outcome>>) -> Result<()> {
        let (bus, mut after) = (&self.stay.shift.site.bus, self.machine.position());
        while let Some((position, letter)) = bus.next_letter(self.stay.unit, after, known).await? {
            inputs.push(match letter {
                Ok(letter) => Input::Letter { letter, position },
                // A newer engine can read it.
                Err(newer @ DecodeError::Format(_)) if self.jobs.is_empty() => return Err(newer.into()),
                Err(why) => Input::Unreadable { position, reason: why.to_string() },
            });
            after = position;
        }
        Ok(())
    }

    fn finish(&mut self, outcome: U::Outcome) {
        U::count(&outcome, &mut self.stay.shift.site.tally.lock());
        if let Some(OutsideCall::Running(key)) = self.outside_call {
            self.outside_call = U::result(&outcome).map(|result| OutsideCall::Ended(key, result.clone()));
        }
        self.step([Input::Finished(outcome)]);
    }

    fn step(&mut self, inputs: impl IntoIterator<Item = Input<U::Outcome>>) {
        let (site, now) = (&self.stay.shift.site, self.stay.shift.site.now());
        let mut lacking = None;
        let may_work = |unit: &U| {
            if !self.is_admitted {
                lacking = site.lacks(self.stay.unit, unit.needs()).map(Lack::Means);
                if lacking.is_none() && U::TAKES_A_SLOT && self.slot.is_none() {
                    self.slot = site.slots.take(&self.stay.unit.project);
                    lacking = self.slot.is_none().then_some(Lack::Slot);
                }
                self.is_admitted = lacking.is_none();
            }
            self.is_admitted && self.mode == Mode::Working
        };
        let step = self.machine.step(inputs, now, &site.settings.node, may_work);
        if !matches!(lacking, Some(Lack::Slot)) {
            self.queueing = None;
        } else if !std::mem::replace(&mut self.has_queued, true) {
            self.queueing = Some(site.slots.queue(&self.stay.unit.project));
        }
        self.hindrance = step.declined.then(|| match lacking {
            Some(lack) => Parting::Declined {
                lack,
                needs: self.machine.unit().needs().clone(),
                waited: now - self.machine.last_record_at(),
            },
            None => Parting::HandedOn,
        });
        (self.stepped_at, self.alarm) = (now, self.machine.unit().alarm(now));
        self.worker.observe(self.machine.unit(), self.mode != Mode::Working);
        if let Some(record) = step.record {
            self.stay.append(record);
            self.stay.journal.offer_snapshot(|| self.machine.snapshot());
        }
        self.stay.answer();
        if step.cancel {
            self.jobs.clear();
            self.outside_call = None;
        }
        step.effects.into_iter().for_each(|effect| self.start(effect));
        if self.jobs.is_empty() && !step.declined && self.machine.unit().can_spare_its_slot() {
            (self.slot, self.is_admitted, self.has_queued) = (None, false, false);
        }
    }

    fn start(&mut self, effect: U::Effect) {
        if let Some(key) = U::outlasts_its_holder(&effect) {
            self.outside_call = Some(OutsideCall::Running(key));
        }
        let is_harmless = U::is_harmless(&effect);
        let job = self.worker.start(self.machine.unit(), effect);
        if is_harmless {
            return self.jobs.push(job);
        }
        let (intent_stored, lease) = (self.stay.journal.stored(), self.stay.shift.incarnation.lease());
        self.jobs.push(Box::pin(async move {
            intent_stored.await?;
            lease.check().await?;
            job.await
        }));
    }

    fn send_next(&mut self) {
        if self.sending.is_some() {
            return;
        }
        let Some((dispatch, mark)) = self.machine.dispatch() else { return };
        let opens_a_unit = dispatch.letters.iter().any(|(_, letter)| letter.opens_a_unit());
        let slot = self.slot.take_if(|_| opens_a_unit && !U::TAKES_A_SLOT);
        let courier = Courier { shift: self.stay.shift.clone(), may_hand_over: self.may_hand_over, slot };
        let stored = self.stay.journal.stored();
        self.sending = Some(Box::pin(async move {
            stored.await?;
            Ok(Sent { mark, may_hand_over: courier.send(dispatch).await? })
        }));
    }

    fn note_sent(&mut self, Sent { mark, may_hand_over }: Sent) {
        (self.sending, self.may_hand_over) = (None, may_hand_over);
        self.machine.sent(mark);
    }

    /// This holder can record nothing more, but its successor may be in doubt about a call that it made.
    fn send_late_outcome(&mut self) {
        let (bus, unit) = (self.stay.shift.site.bus.clone(), self.stay.unit.clone());
        let ended = match self.outside_call.take() {
            None => return,
            Some(OutsideCall::Ended(key, result)) => async move { Some((key, result)) }.boxed(),
            Some(OutsideCall::Running(key)) => {
                let mut jobs = std::mem::take(&mut self.jobs);
                async move { Some((key, U::result(&jobs.next().await?.ok()?)?.clone())) }.boxed()
            }
        };
        tokio::spawn(async move {
            if let Some((key, result)) = ended.await {
                let letter = Letter {
                    id: LetterId::from_key(&key.to_string()),
                    content: Content::LateOutcome { key, result },
                };
                let _ = bus.post(&unit, &letter).await;
            }
        });
    }
}

async fn if_any<T>(future: &mut Option<BoxFuture<'static, T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

struct Sent {
    mark: u64,
    may_hand_over: bool,
}
