//! Folds in what an outside agent does, and keeps the account that it is given after a break.

use std::mem;

use super::{
    Connection, DeedState, Doing, Entry, OpenDeed, OutsideEvent, OutsideSession, Outsider, Refusal, Stage,
};
use crate::agent::{Agent, Phase, Tickets};
use crate::budget::Amount;
use crate::conversation::{Reply, Tokens};
use crate::deed::{Deed, Permit};
use crate::digest::Digest;
use crate::ids::PendingId;
use crate::letter::Settlement;
use crate::pack::EffectClass;
use crate::text::abridged;
use crate::time::Time;

const ENTRIES_KEPT: usize = 200;
const REFUSALS_KEPT: usize = 16;
const RESULT_BYTES_IN_A_LINE: usize = 300;
const APPROVED: &str = "was approved by a person, and has not been made. Make it now, exactly as before.";
const QUEUED: &str = "seemed to be waiting its turn. Check that it was not made before you make it.";

impl Agent {
    pub(in crate::agent) fn follow_outsider(&mut self, event: &OutsideEvent, at: Time) {
        let outsider = &mut *self.outsider;
        if matches!(event, OutsideEvent::Connected(_)) {
            outsider.spent = Amount::NOTHING;
        }
        match event {
            OutsideEvent::Connected(Connection::Kept | Connection::Resumed) => {}
            OutsideEvent::Connected(Connection::New(id)) => {
                outsider.sessions_opened += 1;
                outsider.session = Some(OutsideSession { id: id.clone(), number: outsider.sessions_opened });
                outsider.told = 0;
            }
            OutsideEvent::Did(doing) => self.note_doing(doing, at),
            OutsideEvent::Answered(id) => outsider.answer(id),
            OutsideEvent::Unanswered(ids) => {
                let unanswered = outsider.open.iter_mut().filter(|open| ids.contains(&open.deed.id));
                for open in unanswered.filter(|open| matches!(open.state, DeedState::Running)) {
                    open.state = DeedState::Allowed;
                }
                // A refusal that never arrived is no longer open here, and still held these up.
                while !ids.is_empty()
                    && let Some(open) = outsider.take(|open| matches!(open.state, DeedState::Shown))
                {
                    outsider.enter(&open.deed, QUEUED, false);
                }
            }
            OutsideEvent::RequestsDropped => {
                outsider.passes.clear();
                while let Some(open) = outsider.take(|open| matches!(open.state, DeedState::Unapproved(_))) {
                    outsider.enter(&open.deed, "was not made.", false);
                }
            }
            OutsideEvent::BrokenOff(reason) => outsider.break_off(reason, &mut self.tickets, at),
            OutsideEvent::Suspended(tokens) => {
                self.forfeit_unless_counted(*tokens);
                self.charge(*tokens, 1);
                self.phase = Phase::Boundary { retry: None };
            }
        }
    }

    fn note_doing(&mut self, doing: &Doing, at: Time) {
        self.mission.iter_mut().for_each(|mission| mission.note_silence(false, at));
        let outsider = &mut *self.outsider;
        if !matches!(doing, Doing::Saved(None) | Doing::KeptItsModel(_)) {
            (outsider.stage, outsider.told) = (Stage::Working, self.transcript.items().len());
        }
        match doing {
            Doing::Thought(_) | Doing::Planned(_) | Doing::KeptItsModel(_) => {}
            Doing::Spent(so_far) => {
                self.purse.spend(*so_far - outsider.spent);
                outsider.spent = outsider.spent.most(*so_far);
            }
            Doing::Said(text) => outsider.last_said.clone_from(text),
            Doing::Asked(deed, effect, permit) => {
                let is_approved = *permit == Permit::ForAPerson && outsider.use_pass(deed);
                let state = match permit {
                    Permit::Refused(reason) => refusal(deed, &format!("was refused: {reason}."), false),
                    Permit::ForAPerson if !is_approved => DeedState::Unapproved(self.tickets.issue(at)),
                    Permit::ForAPerson | Permit::Given => DeedState::Allowed,
                };
                outsider.put(OpenDeed { deed: deed.clone(), effect: *effect, state, is_approved });
            }
            Doing::Began(deed, effect) | Doing::Shown(deed, effect) => {
                let state =
                    if matches!(doing, Doing::Began(..)) { DeedState::Running } else { DeedState::Shown };
                outsider.put(OpenDeed { deed: deed.clone(), effect: *effect, state, is_approved: false });
            }
            Doing::Ended(id, result) => {
                self.fruitless_attempts = 0;
                let Some(open) = outsider.take(|open| open.deed.id == *id) else { return };
                let how = if result.is_error { "failed" } else { "was made" };
                let fate = format!("{how}: {:?}", abridged(&result.text, RESULT_BYTES_IN_A_LINE));
                outsider.enter(&open.deed, &fate, open.effect > EffectClass::Read);
            }
            Doing::Saved(checkpoint) => {
                outsider.account.iter_mut().for_each(|entry| entry.is_unsaved = false);
                checkpoint.iter().for_each(|checkpoint| self.keep(checkpoint));
            }
        }
    }

    /// Comes just before the reply joins the transcript.
    pub(in crate::agent) fn end_prompt(&mut self, reply: &Reply) {
        self.forfeit_unless_counted(reply.tokens);
        let outsider = &mut *self.outsider;
        if !reply.text.is_empty() || !reply.calls.is_empty() {
            outsider.refusals.retain(|refusal| refusal.must_be_told);
        }
        *outsider = Outsider {
            session: outsider.session.take(),
            sessions_opened: outsider.sessions_opened,
            told: self.transcript.items().len() + 1,
            refusals: mem::take(&mut outsider.refusals),
            spent: outsider.spent,
            ..Outsider::default()
        };
    }

    /// Outside agents need not report their usage.
    fn forfeit_unless_counted(&mut self, tokens: Tokens) {
        if tokens.total() == 0 {
            self.forfeit();
        }
    }
}

impl Outsider {
    /// Another model takes over, and cannot go on with this one's session.
    pub fn forget_session(&mut self) {
        self.session = None;
    }

    pub fn note_told(&mut self) {
        (self.stage, self.left_out) = (Stage::Idle, 0);
        self.account.clear();
        self.refusals.clear();
    }

    pub fn settle(&mut self, pending: PendingId, settlement: &Settlement) {
        let is_meant = |open: &OpenDeed| open.ticket().is_some_and(|ticket| ticket.id == pending);
        let Some(mut open) = self.take(is_meant) else { return };
        let fate = match settlement {
            Settlement::Approve => APPROVED.into(),
            Settlement::Retry => "was cut off, and a person says to make it again.".into(),
            Settlement::Deny(None) => "was denied by a person.".into(),
            Settlement::Deny(Some(reason)) => format!("was denied by a person: {reason}"),
            Settlement::Happened(None) => "was cut off, and a person found that it took effect.".into(),
            Settlement::Happened(Some(result)) => {
                format!("was cut off, and a person found that it took effect: {result}")
            }
            Settlement::Fail | Settlement::Answer(_) => "was cut off, and may have taken effect.".into(),
        };
        let goes_ahead = matches!(settlement, Settlement::Approve | Settlement::Retry);
        if self.stage == Stage::Working {
            let has_a_reason = matches!(settlement, Settlement::Deny(Some(_)));
            open.state =
                if goes_ahead { DeedState::Allowed } else { refusal(&open.deed, &fate, has_a_reason) };
            return self.open.push(OpenDeed { is_approved: goes_ahead, ..open });
        }
        self.passes.extend(goes_ahead.then(|| pass(&open.deed)));
        self.enter(&open.deed, &fate, !goes_ahead && matches!(open.state, DeedState::Uncertain(_)));
    }

    fn answer(&mut self, id: &str) {
        let Some(open) = self.take(|open| open.deed.id == id) else { return };
        match open.state {
            DeedState::Refused(refusal) => {
                self.write(Entry { line: refusal.text.clone(), is_unsaved: false });
                self.refusals.truncate(REFUSALS_KEPT - 1);
                self.refusals.push(refusal);
            }
            _ => self.open.push(OpenDeed { state: DeedState::Running, ..open }),
        }
    }

    fn break_off(&mut self, reason: &str, tickets: &mut Tickets, at: Time) {
        self.stage = Stage::BrokenOff(reason.into());
        let is_asking = self.is_asking();
        for open in mem::take(&mut self.open) {
            match &open.state {
                _ if open.is_in_doubt_if_cut_off(is_asking) => {
                    self.open.push(OpenDeed { state: DeedState::Uncertain(tickets.issue(at)), ..open })
                }
                DeedState::Unapproved(_) | DeedState::Uncertain(_) => self.open.push(open),
                DeedState::Shown if is_asking => self.enter(&open.deed, QUEUED, false),
                DeedState::Running | DeedState::Shown => {
                    self.enter(&open.deed, "was cut off.", open.effect > EffectClass::Read)
                }
                DeedState::Allowed if open.is_approved => {
                    self.passes.push(pass(&open.deed));
                    self.enter(&open.deed, APPROVED, false);
                }
                DeedState::Allowed => self.enter(&open.deed, "was not made.", false),
                DeedState::Refused(refusal) => {
                    self.write(Entry { line: refusal.text.clone(), is_unsaved: false })
                }
            }
        }
    }

    /// An agent that goes on after a refusal needs no word on it.
    fn put(&mut self, open: OpenDeed) {
        self.refusals.retain(|refusal| refusal.must_be_told || !matches!(open.state, DeedState::Allowed));
        self.take(|earlier| earlier.deed.id == open.deed.id);
        self.open.push(open);
    }

    fn take(&mut self, is_meant: impl Fn(&OpenDeed) -> bool) -> Option<OpenDeed> {
        self.open.iter().position(is_meant).map(|index| self.open.remove(index))
    }

    fn use_pass(&mut self, deed: &Deed) -> bool {
        let wanted = pass(deed);
        self.passes.iter().position(|pass| *pass == wanted).map(|index| self.passes.remove(index)).is_some()
    }

    pub(super) fn has_pass(&self, deed: &Deed) -> bool {
        self.passes.contains(&pass(deed))
    }

    fn enter(&mut self, deed: &Deed, fate: &str, is_unsaved: bool) {
        self.write(Entry { line: line(deed, fate), is_unsaved });
    }

    fn write(&mut self, entry: Entry) {
        if self.account.len() == ENTRIES_KEPT {
            self.account.pop_front();
            self.left_out += 1;
        }
        self.account.push_back(entry);
    }
}

fn pass(deed: &Deed) -> Digest {
    Digest::of_value(&(deed.kind, deed.arguments()))
}

fn line(deed: &Deed, fate: &str) -> String {
    format!("[{}] {fate}", deed.line())
}

fn refusal(deed: &Deed, fate: &str, must_be_told: bool) -> DeedState {
    DeedState::Refused(Refusal { text: line(deed, fate), must_be_told })
}
