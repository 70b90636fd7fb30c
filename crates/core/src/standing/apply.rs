//! Folds a standing launch's events into its state, and fills its outbox.

use std::sync::Arc;

use serde_json::{Value, json};

use super::event::{Arrival, Ruling};
use super::purse::{Grant, Period};
use super::{Event, Fate, Firing, Flight, Reading, Standing, StandingChange, State, Terms};
use crate::budget::Amount;
use crate::digest::Digest;
use crate::ids::{RunId, UnitId};
use crate::letter::{Content, Launch};
use crate::public::EventKind;
use crate::series::{Membership, Occasion, Record};
use crate::time::Time;
use crate::unit::Outbox;
use crate::view::RunStatus;

impl Standing {
    pub(super) fn fold(&mut self, event: &Event, at: Time, outbox: &mut Outbox) {
        self.purse.keep_up_with(at, self.period());
        match event {
            Event::Applied(terms) => {
                self.adopt(terms, at);
                outbox.report_change(StandingChange::Applied(terms.clone()).into());
            }
            Event::Paused(by) => self.enter(State::Paused(by.clone()), at),
            Event::Resumed(_) => self.enter(State::Enabled, at),
            Event::Disabled => {
                self.enter(State::Disabled(self.failures), at);
                let data = json!({"standing": self.terms.definition.name, "failures": self.failures});
                outbox.publish(EventKind::StandingDisabled, at, data);
                outbox.report();
            }
            Event::Deleted(_) => {
                self.enter(State::Deleted, at);
                self.feeds.clear();
                self.lanes.forget_all_but_runs_in_flight();
                self.running.values_mut().for_each(|flight| flight.is_remembered = false);
                outbox.report_change(StandingChange::Deleted { firings: self.firings }.into());
            }
            Event::CursorSet { key, cursor, .. } => {
                let lane = self.lanes.open(key, self.terms.most_keys);
                lane.cursor = cursor.clone();
                for run in &lane.running {
                    self.running.entry(*run).and_modify(|flight| flight.moves_cursor = false);
                }
                outbox.report_change(StandingChange::Cursor(key.clone(), cursor.clone()).into());
            }
            Event::Answered(letter, refusal) => outbox.verdict(*letter, refusal.clone()),
            Event::ClockRead(time) => {
                self.read_clock(*time);
                outbox.report();
            }
            Event::Listening(feed) => {
                self.feeds.get_mut(feed).into_iter().for_each(|reading| reading.is_listening = true)
            }
            Event::Listened(feed, reached) => {
                let Some(reading) = self.feeds.get_mut(feed) else { return };
                let (place, trouble) = (reached.clone().unwrap_or(reading.place), reached.clone().err());
                if trouble != reading.trouble {
                    outbox.report();
                }
                *reading = Reading { place, is_listening: false, trouble };
            }
            Event::ListeningCutOff => {
                self.feeds.values_mut().for_each(|reading| reading.is_listening = false)
            }
            Event::Fired(arrival) => {
                self.firings += 1;
                self.arrivals.insert(self.firings, arrival.clone());
            }
            Event::Decided(number, ruling) => self.carry_out(*number, ruling, at, outbox),
            Event::Replaced(run) => {
                self.running.entry(*run).and_modify(|flight| flight.is_replaced = true);
                outbox.send(self.unit_of(*run), Content::Replaced(self.terms.definition.name.clone()));
            }
            Event::Granted(run, grant) => {
                let allowance = self.give(*run, *grant);
                outbox.send(self.unit_of(*run), Content::Allowance(allowance));
            }
            Event::RunEnded { record, cursor, spent } => {
                self.note_end(record, cursor.as_ref(), *spent, outbox)
            }
        }
    }

    /// Spending is counted even without a budget, for the day when one is applied.
    fn period(&self) -> Period {
        self.terms.definition.budget.map_or(Period::Day, |budget| budget.per)
    }

    fn unit_of(&self, run: RunId) -> UnitId {
        UnitId::of_run(self.id.project.clone(), run)
    }

    fn adopt(&mut self, terms: &Arc<Terms>, at: Time) {
        let old = std::mem::replace(&mut self.terms, terms.clone());
        let mut feeds = std::mem::take(&mut self.feeds);
        for (feed, end) in &terms.ends {
            let (place, trouble) =
                feeds.remove(feed).map_or((*end, None), |known| (known.place, known.trouble));
            self.feeds.entry(feed.clone()).or_insert(Reading { place, is_listening: false, trouble });
        }
        (self.opening, self.purse.period_ends) = (None, self.period().end(at));
        if self.state == State::Deleted {
            self.enter(State::Enabled, at);
        } else if old.definition.schedule().0 != terms.definition.schedule().0 {
            self.read_clock(at);
        }
    }

    /// Slots that pass while it is not enabled are not caught up on.
    fn enter(&mut self, state: State, at: Time) {
        if state == State::Enabled {
            self.failures = 0;
        }
        self.state = state;
        self.read_clock(at);
    }

    fn read_clock(&mut self, now: Time) {
        self.clock_read = self.clock_read.max(now);
        let is_enabled = self.state == State::Enabled;
        self.next_slot = self.terms.definition.schedule().after(self.clock_read).filter(|_| is_enabled);
    }

    fn carry_out(&mut self, number: u64, ruling: &Ruling, at: Time, outbox: &mut Outbox) {
        let Some(arrival) = self.arrivals.remove(&number).or_else(|| self.queue.remove(&number)) else {
            return;
        };
        let firing = self.firing(number, &arrival, ruling);
        match (ruling, firing.run) {
            (Ruling::Launched(grant), Some(run)) => {
                let launch = self.launch(run, &firing, &arrival.event, *grant, at);
                outbox.send(self.unit_of(run), Content::Launch(launch.into()));
            }
            (Ruling::Queued { .. }, _) => _ = self.queue.insert(number, arrival),
            _ => {}
        }
        outbox.report_change(StandingChange::Firing(firing).into());
    }

    pub(super) fn firing(&self, number: u64, arrival: &Arrival, ruling: &Ruling) -> Firing {
        let (decision, reason, behind) = match ruling.clone() {
            Ruling::Launched(_) => (Fate::Launched, None, None),
            Ruling::Queued { behind } => (Fate::Queued, None, behind),
            Ruling::Skipped { reason, behind } => (Fate::Skipped, Some(reason), behind),
            Ruling::Missed(reason) => (Fate::Missed, Some(reason), None),
        };
        Firing {
            number,
            slot: arrival.slot,
            trigger: arrival.cause,
            key: Some(arrival.key.clone()).filter(|key| !key.is_empty()),
            decision,
            run: (decision == Fate::Launched).then(|| self.run_of(number, arrival)),
            outcome: None,
            reason,
            behind,
            by: arrival.by.clone(),
            request: arrival.request,
        }
    }

    /// A restore hands numbers out again. By its number alone, a new firing would get the call keys of a lost
    /// one, and a server that deduplicates would drop its calls.
    fn run_of(&self, number: u64, arrival: &Arrival) -> RunId {
        RunId::derive((&self.id, self.origin, number, arrival.request.ok_or(arrival.slot)))
    }

    /// History and cursor are those of the moment when the firing leaves the queue.
    fn launch(
        &mut self,
        run: RunId,
        firing: &Firing,
        event: &Value,
        grant: Option<Grant>,
        at: Time,
    ) -> Launch {
        let allowance = grant.map(|grant| self.give(run, grant));
        let Terms { definition, request, needs, owner, most_keys, .. } = &*self.terms;
        let lane = self.lanes.open(firing.lane(), *most_keys);
        lane.start(run, firing.number);
        let flight =
            Flight { firing: firing.clone(), is_replaced: false, moves_cursor: true, is_remembered: true };
        self.running.insert(run, flight);
        let occasion = Occasion {
            event: event.clone(),
            cursor: lane.cursor.clone(),
            history: lane.history.iter().cloned().collect(),
            series: Some(Membership { name: definition.name.clone(), unit: self.id.clone(), allowance }),
        };
        Launch {
            request: request.clone(),
            fingerprint: Digest::of_value(&run),
            owner: owner.clone(),
            at,
            needs: needs.clone(),
            inheritance: None,
            occasion: Some(occasion.into()),
            key: None,
        }
    }

    /// Gives the run's whole allowance.
    fn give(&mut self, run: RunId, grant: Grant) -> Amount {
        self.purse.give(run, grant);
        self.purse.allowance(run, self.limit().unwrap_or(Amount::PLENTY))
    }

    fn note_end(&mut self, record: &Arc<Record>, cursor: Option<&Value>, spent: Amount, outbox: &mut Outbox) {
        let Some(Flight { firing, moves_cursor, is_remembered, .. }) = self.running.remove(&record.run)
        else {
            return;
        };
        let has_failed = matches!(record.outcome, RunStatus::Failed | RunStatus::TimedOut);
        // The next period mends that by itself.
        let lacked_budget = self.purse.settle(record.run, spent, has_failed);
        let lane = self.lanes.get_mut(firing.lane());
        lane.running.remove(&record.run);
        outbox.report();
        if !is_remembered {
            return;
        }
        lane.remember(record.clone());
        if record.outcome == RunStatus::Succeeded {
            self.failures = 0;
            if let Some(cursor) = cursor.filter(|cursor| moves_cursor && !cursor.is_null())
                && lane.move_cursor(cursor, firing.number)
            {
                outbox.report_change(StandingChange::Cursor(firing.lane().into(), cursor.clone()).into());
            }
        } else if has_failed && !lacked_budget {
            self.failures += 1;
        }
        outbox
            .report_change(StandingChange::Firing(Firing { outcome: Some(record.outcome), ..firing }).into());
    }
}
