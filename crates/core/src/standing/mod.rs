//! A standing launch: starts runs when its `triggers` say so, and carries history and a cursor from each to
//! the next.
//!
//! Its state is bounded however long it stands, and a `firing` reads nothing but that state.

mod apply;
mod clock;
mod definition;
mod event;
mod firing;
mod lanes;
mod outside;
mod purse;
mod row;
mod tell;
#[cfg(test)]
mod tests;
mod triggers;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::definition::{
    CatchUp, Definition, Feed, Filter, KeyTemplate, LONGEST_KEY, Overlap, PeriodBudget, Source,
};
use self::event::{Arrival, StandingEvent as Event};
pub use self::event::{Batch, Directive, Heard, Instruction, Listen, Place, StandingEvent, Terms};
use self::lanes::Lanes;
pub use self::outside::{Message, check_event_part, event_by_hand, redacted};
use self::purse::Purse;
pub use self::row::{
    BudgetView, Cause, Fate, Firing, StandingBrief, StandingChange, StandingRow, StandingView, TriggerView,
};
use crate::budget::Amount;
use crate::ids::{LetterId, Name, RunId, UnitId};
use crate::letter::{Content, Needs};
use crate::report::Change;
use crate::series::SeriesNews;
use crate::story::Telling;
use crate::time::{Span, Time};
use crate::unit::{Command, Decision, Outbox, Refusal, Unit};

#[derive(Serialize, Deserialize)]
pub struct Standing {
    id: UnitId,
    /// Goes into its runs' ids, and so into their calls' keys. Its name does not set it apart from one on
    /// another broker that calls the same servers.
    origin: (LetterId, Time),
    /// Its first letter, until that has been carried out like any later one.
    opening: Option<Arc<Directive>>,
    terms: Arc<Terms>,
    state: State,
    /// In a row.
    failures: u32,
    /// No slot up to this time fires again, wherever a clock is set.
    clock_read: Time,
    next_slot: Option<Time>,
    feeds: BTreeMap<Feed, Reading>,
    firings: u64,
    /// This and the next are by the firing's number.
    arrivals: BTreeMap<u64, Arc<Arrival>>,
    queue: BTreeMap<u64, Arc<Arrival>>,
    running: BTreeMap<RunId, Flight>,
    lanes: Lanes,
    purse: Purse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Enabled,
    /// By whom.
    Paused(String),
    /// After how many failures.
    Disabled(u32),
    Deleted,
}

#[derive(Serialize, Deserialize)]
struct Reading {
    place: Place,
    is_listening: bool,
    trouble: Option<String>,
}

/// A run that has not ended.
#[derive(Serialize, Deserialize)]
struct Flight {
    firing: Firing,
    is_replaced: bool,
    /// False once a person has set the cursor that it started from.
    moves_cursor: bool,
    /// False once the series that it belonged to has been deleted.
    is_remembered: bool,
}

impl State {
    fn why_not_enabled(&self) -> Option<String> {
        match self {
            Self::Enabled => None,
            Self::Paused(by) => Some(format!("paused by {by}")),
            Self::Disabled(1) => Some("disabled after a failure".into()),
            Self::Disabled(failures) => Some(format!("disabled after {failures} failures in a row")),
            Self::Deleted => Some("deleted".into()),
        }
    }
}

impl Standing {
    pub fn id(&self) -> &UnitId {
        &self.id
    }

    fn limit(&self) -> Option<Amount> {
        self.terms.definition.budget.map(|budget| budget.amount())
    }

    fn obey(&self, Directive { id, by, instruction }: &Directive, now: Time) -> Decision<Self> {
        let fired = |cause, source: Option<Source>, event: &serde_json::Value| {
            let arrival = triggers::arrival(self, cause, source.as_ref(), Ok(event.clone()), now);
            let by = (cause == Cause::Hand).then(|| by.clone());
            Event::Fired(Arrival { request: Some(*id), by, ..arrival }.into())
        };
        let event = match instruction {
            Instruction::Apply(terms) => Ok(Some(Event::Applied(terms.clone()))),
            _ if self.state == State::Deleted => Err("it has been deleted".to_owned()),
            Instruction::Fire(event) => Ok(Some(fired(Cause::Hand, None, event))),
            Instruction::Deliver(secret, event) => {
                Ok(Some(fired(Cause::Webhook, Some(Source::Webhook(secret.clone())), event)))
            }
            Instruction::Pause | Instruction::Restored => {
                Ok((self.state == State::Enabled).then(|| Event::Paused(by.clone())))
            }
            Instruction::Resume => Ok((self.state != State::Enabled).then(|| Event::Resumed(by.clone()))),
            Instruction::Delete => Ok(Some(Event::Deleted(by.clone()))),
            Instruction::SetCursor { key, cursor } => self.room_for_key(key).map(|()| {
                Some(Event::CursorSet { by: by.clone(), key: key.clone(), cursor: cursor.clone() })
            }),
        };
        let changes_feeds = matches!(event, Ok(Some(Event::Applied(_) | Event::Deleted(_))));
        let answer = Event::Answered(*id, event.as_ref().err().cloned());
        let queue = (*instruction == Instruction::Restored).then_some(&self.queue).into_iter().flatten();
        let dropped = queue.filter(|(_, arrival)| arrival.cause == Cause::Hand).map(|(number, _)| {
            Event::Decided(*number, event::Ruling::skipped("it was restored from a backup"))
        });
        let events = event.ok().flatten().into_iter().chain(dropped);
        Decision { cancel: changes_feeds, ..Decision::record(events).then(answer) }
    }

    fn hear_from(&self, run: RunId, news: SeriesNews, now: Time) -> Option<Event> {
        self.running.get(&run)?;
        Some(match news {
            SeriesNews::Wants(total) => Event::Granted(
                run,
                self.purse.grant(self.limit().unwrap_or(Amount::PLENTY), Some((run, total)), now),
            ),
            SeriesNews::Ended { record, cursor, spent } => Event::RunEnded { record, cursor, spent },
            SeriesNews::GivenUp(record) => {
                Event::RunEnded { record, cursor: None, spent: self.purse.drawn(run) }
            }
        })
    }

    /// The events and the place after them are one record, so none is lost and none fires twice.
    fn take_in(&self, Heard { feed, batch }: Heard, now: Time) -> Vec<Event> {
        let (events, reached) = match batch {
            Ok(Batch { events, reached }) => (events, Ok(reached)),
            Err(trouble) => (Vec::new(), Err(trouble)),
        };
        let source = Source::Stream(feed.clone());
        let fired =
            |event| Event::Fired(triggers::arrival(self, Cause::Stream, Some(&source), event, now).into());
        events.into_iter().map(fired).chain([Event::Listened(feed, reached)]).collect()
    }

    fn has_failed_too_often(&self) -> bool {
        let most = self.terms.definition.disable_after;
        self.state == State::Enabled && most.is_some_and(|most| self.failures >= most.get())
    }
}

impl Unit for Standing {
    type Opening = (Arc<Directive>, Arc<Terms>);
    type Event = StandingEvent;
    type Effect = Listen;
    type Outcome = Heard;

    const LETTERS_REMEMBERED: Option<usize> = Some(10_000);

    fn may_take_twice(content: &Content) -> bool {
        matches!(content, Content::SeriesNews(_, SeriesNews::Ended { .. } | SeriesNews::GivenUp(_)))
    }

    fn opening(content: Content) -> Option<Self::Opening> {
        let Content::Directive(directive) = content else { return None };
        let Instruction::Apply(terms) = directive.instruction.clone() else { return None };
        Some((directive, terms))
    }

    fn open(id: &UnitId, (directive, terms): &Self::Opening, at: Time) -> Self {
        Self {
            id: id.clone(),
            origin: (directive.id, at),
            opening: Some(directive.clone()),
            terms: terms.clone(),
            state: State::Deleted,
            failures: 0,
            clock_read: at,
            next_slot: None,
            feeds: BTreeMap::new(),
            firings: 0,
            arrivals: BTreeMap::new(),
            queue: BTreeMap::new(),
            running: BTreeMap::new(),
            lanes: Lanes::default(),
            purse: Purse::default(),
        }
    }

    fn decide(&self, command: Command<Heard>, now: Time) -> Result<Decision<Self>, Refusal> {
        Ok(match command {
            Command::Loaded => Decision::record(
                self.feeds.values().any(|feed| feed.is_listening).then_some(Event::ListeningCutOff),
            ),
            Command::Finished(heard) => Decision::record(self.take_in(heard, now)),
            Command::Letter(Content::Directive(directive)) => self.obey(&directive, now),
            Command::Letter(Content::SeriesNews(run, news)) => {
                Decision::record(self.hear_from(run, news, now))
            }
            Command::Letter(_) => Decision::nothing(),
            Command::Control(..) => return Err(Refusal("a standing launch is not a run".into())),
        })
    }

    fn conclude(&self, now: Time) -> Option<Decision<Self>> {
        match &self.opening {
            Some(directive) => Some(self.obey(directive, now)),
            None if self.has_failed_too_often() => Some(Decision::record([Event::Disabled])),
            None => firing::decide_next(self, now).map(Decision::record),
        }
    }

    /// Clocks and streams are work, so that a node which will not stay to run what they fire can decline them.
    fn work(&self, now: Time, _: &Name) -> Option<Decision<Self>> {
        if self.next_slot.is_some_and(|slot| slot <= now) {
            return Some(Decision::record(triggers::slots(self, now)));
        }
        let (feed, reading) = self.feeds.iter().find(|(_, reading)| !reading.is_listening)?;
        let listen = Listen { feed: feed.clone(), after: reading.place, trouble: reading.trouble.clone() };
        firing::has_room_for_a_batch(self).then(|| Decision::start(Event::Listening(feed.clone()), listen))
    }

    fn apply(&mut self, event: &StandingEvent, at: Time, outbox: &mut Outbox) {
        self.fold(event, at, outbox);
    }

    fn needs(&self) -> &Needs {
        static NOTHING: Needs = Needs { model: None, secrets: Vec::new(), labels: Vec::new() };
        &NOTHING
    }

    fn alarm(&self, now: Time) -> Option<Time> {
        self.next_slot.filter(|slot| *slot > now)
    }

    /// Even a deleted one can be applied again.
    fn has_ended(&self) -> bool {
        false
    }

    /// A short run then finds it still loaded.
    fn linger(&self) -> Span {
        if self.running.is_empty() { Span::ZERO } else { Span::seconds(10) }
    }

    fn summary(&self) -> Change {
        StandingChange::Summary(row::Summary::of(self)).into()
    }

    fn tell(&self, event: &StandingEvent) -> Option<Telling> {
        tell::tell(self, event)
    }
}
