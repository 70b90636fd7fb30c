//! What a preflight and a model call leave behind: the conversation, and what it has cost.

use std::mem;
use std::sync::Arc;

use crate::agent::calls::Calls;
use crate::agent::{Agent, Brief, Claim, Duty, ModelFacts, Phase, Preflight, Troubles};
use crate::budget::Amount;
use crate::conversation::{Extra, FailureKind, Item, ModelFailure, Reply, Tokens};
use crate::pack::Ruling;
use crate::time::Time;

const TRUNCATION_NOTE: &str = "Your last reply reached the output limit before it was complete, so it was \
    discarded and none of its calls ran. Reply more briefly, or work in smaller steps.";

impl Agent {
    pub(super) fn pass_preflight(&mut self, model: &Option<ModelFacts>, brief: Option<&Brief>, at: Time) {
        (self.preflight, self.model) = (Preflight::Passed, model.clone());
        model.iter().for_each(|model| self.transcript.hand_to(&model.identity, &model.provider.name));
        if let Phase::Calling(calls) = &mut self.phase {
            calls.time_doubts_from(at);
        }
        let Some(brief) = brief else { return };
        self.brief = Some(brief.clone().into());
        if let Brief::Conversation { prompt, .. } = brief {
            prompt.iter().for_each(|prompt| self.transcript.push(Item::User(prompt.clone())));
            self.claim = self.claim.take().or(self.transcript.items().is_empty().then_some(Claim::Said));
            self.measure_afresh();
        }
    }

    pub(super) fn count_failure(&mut self, failure: &ModelFailure) {
        let is_for_a_summary = matches!(self.phase, Phase::Asking { summary: Some(_), .. });
        match failure.kind {
            FailureKind::RateLimited { .. } => {
                return self.troubles.limited_calls = self.troubles.limited_calls.saturating_add(1);
            }
            FailureKind::Unauthorized => return,
            FailureKind::Overflow | FailureKind::Outgrown { .. } => {
                if let FailureKind::Outgrown { tokens } = failure.kind {
                    self.charge(tokens, 0);
                }
                self.troubles.compactions += u8::from(is_for_a_summary);
                return self.troubles.overflows = true;
            }
            FailureKind::Unavailable { .. } => {}
            FailureKind::Declined(Extra::Images) => self.transcript.drop_images(),
            FailureKind::Declined(Extra::Reasoning) => self.transcript.drop_reasoning(),
            FailureKind::Broken => self.forfeit(),
            FailureKind::Rejected { tokens } => self.charge(tokens, 0),
            FailureKind::Truncated { tokens } => {
                self.charge(tokens, 0);
                if !is_for_a_summary {
                    self.tell_the_model(TRUNCATION_NOTE);
                }
                return self.troubles.truncated_calls += 1;
            }
        }
        self.troubles.failed_calls += 1;
    }

    pub(super) fn take_reply(&mut self, reply: &Arc<Reply>, rulings: &[Ruling], at: Time) {
        if self.is_an_outsider() {
            self.end_prompt(reply);
        }
        let item = Item::Reply(reply.clone());
        (self.fruitless_attempts, self.troubles) =
            (0, Troubles { reminders: self.troubles.reminders, ..Troubles::default() });
        self.charge(reply.tokens, 1);
        self.meter.note_reply(reply.tokens, item.size());
        self.transcript.push(item);
        self.claim = reply.is_answer().then_some(Claim::Said);
        self.phase = Phase::Calling(Calls::new(Duty::Tool, reply.clone(), rulings, &mut self.tickets, at));
        self.end_calls_if_done();
    }

    pub(super) fn compact(&mut self, summary: &str, tokens: Tokens) {
        if let Phase::Asking { summary: Some(until), .. } =
            mem::replace(&mut self.phase, Phase::Boundary { retry: None })
        {
            self.transcript.compact(until, summary.into());
        }
        if self.model.as_ref().is_some_and(|model| model.provider.binds_reasoning) {
            self.transcript.drop_reasoning();
        }
        (self.fruitless_attempts, self.troubles.overflows) = (0, false);
        self.troubles.compactions += 1;
        self.charge(tokens, 0);
        self.measure_afresh();
    }

    pub(super) fn tell_the_model(&mut self, text: &str) {
        self.say(Item::User(text.into()));
        (self.claim, self.listening) = (None, None);
        self.mission.iter_mut().for_each(|mission| mission.back_to_work());
    }

    pub(super) fn say(&mut self, item: Item) {
        self.meter.will_send(item.size());
        self.transcript.push(item);
    }

    /// A call that was cut off may have been billed, so its reservation counts as spent.
    pub(in crate::agent) fn forfeit(&mut self) {
        if let (Phase::Asking { reserved, .. }, Some(model)) = (&self.phase, &self.model) {
            self.purse.spend(self.outsider.still_owed(Amount::of(*reserved, model.price)));
        }
    }

    pub(in crate::agent) fn charge(&mut self, tokens: Tokens, turns: u64) {
        let price = self.model.as_ref().and_then(|model| model.price);
        self.meter.charge(tokens, price);
        self.purse.spend(self.outsider.still_owed(Amount { turns, ..Amount::of(tokens, price) }));
    }

    fn measure_afresh(&mut self) {
        let items = self.transcript.items().iter().map(Item::size);
        self.meter.start_afresh(items.chain(self.briefing().map(|briefing| briefing.size())).sum());
    }
}
