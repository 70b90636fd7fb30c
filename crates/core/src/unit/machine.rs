//! Drives a unit, one journal record a step.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Command, Decision, Dispatch, Outbox, Unit};
use crate::codec::{self, DecodeError};
use crate::ids::{LetterId, Name, UnitId};
use crate::letter::{Content, Letter};
use crate::story::Telling;
use crate::time::Time;

/// A unit's state is no stored format, so only the code that took a snapshot goes on from it.
const SNAPSHOT_TAG: &str = env!("TENURE_CORE_SOURCE");

/// A record is the facts of one step, which are stored together or not at all.
#[derive(Serialize, Deserialize)]
struct Record<O, E> {
    at: Time,
    facts: Vec<Fact<O, E>>,
}

#[derive(Serialize, Deserialize)]
enum Fact<O, E> {
    Opened(LetterId, O),
    /// `position` is its place in the inbox, or 0 if it came by hand from a unit on the same engine.
    Received {
        letter: LetterId,
        position: u64,
    },
    Verdict {
        letter: LetterId,
        refusal: Option<String>,
    },
    SetAside {
        position: u64,
        reason: String,
    },
    Sent(u64),
    Event(E),
    /// The letter at this position needs no remembering.
    Passed(u64),
}

type FactOf<U> = Fact<<U as Unit>::Opening, <U as Unit>::Event>;
type RecordOf<U> = Record<<U as Unit>::Opening, <U as Unit>::Event>;

pub enum Input<O> {
    Loaded,
    Letter { letter: Letter, position: u64 },
    Unreadable { position: u64, reason: String },
    Finished(O),
}

impl<O> Input<O> {
    /// Such a letter is taken before all else, or a time limit would run out first.
    pub fn makes_up_for_lost_time(&self) -> bool {
        matches!(self, Self::Letter { letter: Letter { content: Content::Thawed { .. }, .. }, .. })
    }
}

/// Append the record first. Only once it is stored may the effects start and the outbox be sent.
pub struct Step<E> {
    pub record: Option<Vec<u8>>,
    pub cancel: bool,
    pub effects: Vec<E>,
    /// There is work to start, and the host would not have it.
    pub declined: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Machine<U> {
    id: UnitId,
    unit: U,
    records: u64,
    last_record_at: Time,
    seen: BTreeSet<LetterId>,
    /// Those of `seen` that will be forgotten, the oldest first. The opening never is.
    fading: VecDeque<LetterId>,
    position: u64,
    outbox: Outbox,
    /// The journal may lag behind the outbox: the worst outcome is a duplicate, which is dropped.
    recorded_as_sent: u64,
}

/// A step in the making.
struct Draft<U: Unit> {
    now: Time,
    facts: Vec<FactOf<U>>,
    cancel: bool,
    effects: Vec<U::Effect>,
}

impl<U: Unit> Machine<U> {
    /// Starts a unit from its first letter, and gives the first record. None if it is no such letter.
    /// What else came in the same parcel is still to be taken.
    pub fn open(id: UnitId, letter: &Letter, now: Time) -> Option<(Self, Vec<u8>)> {
        let letter = letter.parts().first()?;
        let opening = U::opening(letter.content.clone())?;
        let machine = Self::opened(id, letter.id, &opening, now);
        let record: RecordOf<U> = Record { at: now, facts: vec![Fact::Opened(letter.id, opening)] };
        Some((machine, codec::encode(&record)))
    }

    fn opened(id: UnitId, letter: LetterId, opening: &U::Opening, at: Time) -> Self {
        Self {
            unit: U::open(&id, opening, at),
            id,
            records: 1,
            last_record_at: at,
            seen: BTreeSet::from([letter]),
            fading: VecDeque::new(),
            position: 0,
            outbox: Outbox::default(),
            recorded_as_sent: 0,
        }
    }

    /// None if there are no records.
    pub fn replay(id: UnitId, records: &[impl AsRef<[u8]>]) -> Result<Option<Self>, DecodeError> {
        Self::replay_until(id, records, |_| false)
    }

    /// The unit as it was after the first record that made it `far_enough`, or else after the last.
    pub fn replay_until(
        id: UnitId,
        records: &[impl AsRef<[u8]>],
        far_enough: impl Fn(&U) -> bool,
    ) -> Result<Option<Self>, DecodeError> {
        let Some((first, rest)) = records.split_first() else { return Ok(None) };
        let first: RecordOf<U> = codec::decode(first.as_ref())?;
        let [Fact::Opened(letter, opening)] = &first.facts[..] else {
            return Err(DecodeError::Damaged("it has no opening".into()));
        };
        let mut machine = Self::opened(id, *letter, opening, first.at);
        for record in rest {
            if far_enough(&machine.unit) {
                break;
            }
            machine.read(record.as_ref(), |_, _| {})?;
        }
        Ok(Some(machine))
    }

    pub fn snapshot(&self) -> Vec<u8> {
        [SNAPSHOT_TAG.as_bytes(), &codec::encode(self)].concat()
    }

    /// From a snapshot and the records after it. None if the whole journal has to be replayed instead.
    pub fn restore(snapshot: &[u8], records: &[impl AsRef<[u8]>]) -> Option<Self> {
        let mut machine: Self = codec::decode(snapshot.strip_prefix(SNAPSHOT_TAG.as_bytes())?).ok()?;
        records.iter().try_for_each(|record| machine.read(record.as_ref(), |_, _| {})).ok()?;
        Some(machine)
    }

    /// Folds in the next stored record, and gives what `logs` shows of it.
    pub fn narrate(&mut self, record: &[u8]) -> Result<Vec<Telling>, DecodeError> {
        let mut told = Vec::new();
        self.read(record, |unit, fact| {
            told.extend(match fact {
                Fact::Event(event) => unit.tell(event),
                Fact::Verdict { refusal: Some(refusal), .. } => {
                    Some(Telling::new("control.refused", refusal, json!({})))
                }
                Fact::SetAside { position, reason } => {
                    let text = format!("set aside a letter, because {reason}");
                    Some(Telling::new("letter.unreadable", text, json!({"position": position})))
                }
                _ => None,
            });
        })?;
        Ok(told)
    }

    fn read(&mut self, record: &[u8], mut before: impl FnMut(&U, &FactOf<U>)) -> Result<(), DecodeError> {
        let record: RecordOf<U> = codec::decode(record)?;
        for fact in &record.facts {
            before(&self.unit, fact);
            self.apply(fact, record.at);
        }
        self.records += 1;
        self.last_record_at = record.at;
        Ok(())
    }

    fn apply(&mut self, fact: &FactOf<U>, at: Time) {
        match fact {
            Fact::Opened(..) => {}
            Fact::Received { letter, position } => {
                self.remember(*letter);
                self.position = self.position.max(*position);
            }
            Fact::Verdict { letter, refusal } => self.outbox.verdict(*letter, refusal.clone()),
            Fact::SetAside { position, .. } | Fact::Passed(position) => {
                self.position = self.position.max(*position)
            }
            Fact::Sent(sent) => {
                self.outbox.clear_until(*sent);
                self.recorded_as_sent = *sent;
            }
            Fact::Event(event) => self.unit.apply(event, at, &mut self.outbox),
        }
    }

    fn remember(&mut self, letter: LetterId) {
        self.seen.insert(letter);
        let Some(most) = U::LETTERS_REMEMBERED else { return };
        self.fading.push_back(letter);
        if self.fading.len() > most
            && let Some(oldest) = self.fading.pop_front()
        {
            self.seen.remove(&oldest);
        }
    }

    /// Takes the inputs, and goes on until the unit has to wait. `may_work` is asked before work starts.
    pub fn step(
        &mut self,
        inputs: impl IntoIterator<Item = Input<U::Outcome>>,
        now: Time,
        node: &Name,
        mut may_work: impl FnMut(&U) -> bool,
    ) -> Step<U::Effect> {
        let mut draft = Draft { now, facts: Vec::new(), cancel: false, effects: Vec::new() };
        for input in inputs {
            self.take(input, &mut draft);
            self.conclude(&mut draft);
        }
        let declined = loop {
            self.conclude(&mut draft);
            match self.unit.work(now, node) {
                Some(decision) if may_work(&self.unit) => self.adopt(decision, &mut draft),
                work => break work.is_some(),
            }
        };
        let record = (!draft.facts.is_empty()).then(|| self.seal(mem::take(&mut draft.facts), now));
        Step { record, cancel: draft.cancel, effects: draft.effects, declined }
    }

    fn take(&mut self, input: Input<U::Outcome>, draft: &mut Draft<U>) {
        match input {
            Input::Loaded => self.decide(Command::Loaded, draft),
            Input::Finished(outcome) => self.decide(Command::Finished(outcome), draft),
            Input::Unreadable { position, reason } => self.note(Fact::SetAside { position, reason }, draft),
            Input::Letter { letter: Letter { content: Content::Parcel(letters), .. }, position } => {
                for letter in letters {
                    self.take(Input::Letter { letter, position }, draft);
                    self.conclude(draft);
                }
            }
            Input::Letter { letter, position } if self.seen.contains(&letter.id) => {
                self.position = self.position.max(position)
            }
            Input::Letter { letter: Letter { id, content }, position } => {
                let fact = match U::may_take_twice(&content) {
                    true => Fact::Passed(position),
                    false => Fact::Received { letter: id, position },
                };
                self.note(fact, draft);
                self.decide(
                    match content {
                        Content::Control(control) => Command::Control(id, control),
                        content => Command::Letter(content),
                    },
                    draft,
                );
            }
        }
    }

    fn decide(&mut self, command: Command<U::Outcome>, draft: &mut Draft<U>) {
        let control = match command {
            Command::Control(letter, _) => Some(letter),
            _ => None,
        };
        let decided = self.unit.decide(command, draft.now);
        let control = control.filter(|_| !decided.as_ref().is_ok_and(|decision| decision.defers_verdict));
        let refusal = decided.map(|decision| self.adopt(decision, draft)).err();
        if let Some(letter) = control {
            self.note(Fact::Verdict { letter, refusal: refusal.map(|refusal| refusal.0) }, draft);
        }
    }

    fn conclude(&mut self, draft: &mut Draft<U>) {
        while let Some(decision) = self.unit.conclude(draft.now) {
            self.adopt(decision, draft);
        }
    }

    fn adopt(&mut self, decision: Decision<U>, draft: &mut Draft<U>) {
        decision.events.into_iter().for_each(|event| self.note(Fact::Event(event), draft));
        if decision.cancel {
            // Also what this very step was about to start.
            draft.effects.clear();
            draft.cancel = true;
        }
        draft.effects.extend(decision.effects);
    }

    fn note(&mut self, fact: FactOf<U>, draft: &mut Draft<U>) {
        self.apply(&fact, draft.now);
        draft.facts.push(fact);
    }

    fn seal(&mut self, mut facts: Vec<FactOf<U>>, at: Time) -> Vec<u8> {
        if self.recorded_as_sent < self.outbox.sent() {
            self.recorded_as_sent = self.outbox.sent();
            facts.push(Fact::Sent(self.recorded_as_sent));
        }
        self.records += 1;
        self.last_record_at = at;
        codec::encode(&Record { at, facts })
    }

    /// The record that brings the journal up to date before the unit is released, if one is needed.
    pub fn last_record(&mut self, now: Time) -> Option<Vec<u8>> {
        (self.recorded_as_sent < self.outbox.sent()).then(|| self.seal(Vec::new(), now))
    }

    /// The next thing to send, and the mark to give [`Self::sent`] afterwards.
    pub fn dispatch(&self) -> Option<(Dispatch, u64)> {
        self.outbox.next(&self.id, self.records, || self.unit.summary())
    }

    pub fn sent(&mut self, mark: u64) {
        self.outbox.clear_until(mark);
    }

    pub fn unit(&self) -> &U {
        &self.unit
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    pub fn last_record_at(&self) -> Time {
        self.last_record_at
    }

    /// Letters up to this position in the inbox have been taken.
    pub fn position(&self) -> u64 {
        self.position
    }
}
