//! Folds an agent's events into its state, and fills its outbox.

mod attempts;
mod calls;
mod news;
mod team;
mod turns;

use self::news::Look;
use super::calls::{CallState, Doubt, Probe};
use super::event::Topic;
use super::{Agent, AgentEvent as Event, Phase, Preflight, Setback};
use crate::ids::UnitId;
use crate::letter::{Content, FromAgent, Happening};
use crate::public::EventKind;
use crate::time::Time;
use crate::unit::Outbox;
use crate::view::AttemptStatus;

pub fn apply(agent: &mut Agent, event: &Event, at: Time, outbox: &mut Outbox) {
    let before = Look::of(agent);
    let word = agent.fold(event, at);
    let after = Look::of(agent);
    agent.keep_time(&after, at);

    agent.has_unreported_usage |= matches!(event, Event::Replied { .. } | Event::Compacted { .. });
    let happenings = news::happenings(agent, event, &before);
    if !happenings.is_empty() || news::concerns_history(agent, event, at, &before, &after) {
        (agent.reported_at, agent.has_unreported_usage) = (at, false);
        outbox.report();
    }
    let mut announcements = Vec::new();
    for (happening, data) in happenings {
        // Its run learns of an end from the completion.
        if agent.assignment.announces && happening != Happening::AgentEnded {
            announcements.push(FromAgent::Announces(happening, data.clone()));
        }
        outbox.publish(EventKind::InRun(happening), at, data);
    }
    agent.announcements += announcements.len() as u32;
    let pause = (before.is_paused != after.is_paused).then(|| FromAgent::Paused(agent.paused_by.clone()));
    for word in pause.into_iter().chain(word).chain(announcements) {
        let run = UnitId::of_run(agent.id.project.clone(), agent.id.run);
        outbox.send(run, Content::FromAgent(agent.id.path.clone(), word));
    }
}

impl Agent {
    fn keep_time(&mut self, look: &Look, at: Time) {
        let is_working = self.ended.is_none() && !look.waits_for_a_person && !look.waits_for_children;
        self.stopwatch.run(is_working, at);
        let is_owed_a_reply = matches!(self.phase, Phase::Asking { .. } | Phase::Boundary { retry: Some(_) })
            && !self.outsider.is_doing_a_deed();
        self.mission.iter_mut().for_each(|mission| mission.note_silence(is_working && is_owed_a_reply, at));
    }

    /// Gives what its run must hear.
    fn fold(&mut self, event: &Event, at: Time) -> Option<FromAgent> {
        match event {
            Event::ReportDue => {}
            Event::Outside(event) => self.follow_outsider(event, at),
            Event::AttemptStarted { node } => self.start_attempt(node),
            Event::AttemptAbandoned => self.end_attempt(AttemptStatus::Abandoned),
            Event::PreflightDue => self.preflight = Preflight::Due,
            Event::PreflightStarted { node } => {
                self.preflight = Preflight::Running;
                self.attempts.last_mut().into_iter().for_each(|attempt| attempt.node = node.clone());
            }
            Event::PreflightPassed { model, brief } => self.pass_preflight(model, brief.as_deref(), at),
            Event::FilesSetUp(checkpoint) => {
                self.mission.iter_mut().for_each(|mission| mission.note_set_up(self.files.checkpoints.len()));
                self.files.keep(checkpoint.clone());
            }
            Event::ModelAsked { reserved, summary } => {
                self.purse.note_reservation();
                self.phase = Phase::Asking { reserved: *reserved, summary: *summary };
            }
            Event::ModelCutOff => {
                self.forfeit();
                self.phase = Phase::Boundary { retry: None };
            }
            Event::ModelWithdrawn => self.phase = Phase::Boundary { retry: None },
            Event::ModelFailed { failure, retry_at } => {
                self.count_failure(failure);
                self.phase = Phase::Boundary { retry: retry_at.map(|at| (at, failure.detail.clone())) };
            }
            Event::Replied { reply, rulings } => self.take_reply(reply, rulings, at),
            Event::Compacted { summary, tokens } => self.compact(summary, *tokens),
            Event::ErrandBegun => self.begin_errand(at),
            Event::ArtifactSought => self.seek_artifact(at),
            Event::CallPetitioned { call } => return self.petition(*call, at),
            Event::ChoreSet { call, duty } => self.change(*call, |call| call.make_a_chore(duty.clone())),
            Event::CallStarted { call } => self.change(*call, |call| call.state = CallState::Started),
            Event::CallEnded { call, result, checkpoint, product } => {
                self.end_call(*call, result, checkpoint.as_ref(), product.as_deref())
            }
            Event::CallDeferred { call, setback, reason: _, until } => self.change(*call, |call| {
                call.state = CallState::Ready { from: *until };
                call.failed_tries += u8::from(*setback != Setback::CutOff);
                call.perhaps_done |= *setback != Setback::NotSent;
            }),
            Event::CallDoubted { call, reason } => self.change(*call, |call| {
                call.state = CallState::InDoubt(Doubt {
                    since: at,
                    reason: reason.clone(),
                    probe: Probe::Due(at),
                    failed_probes: 0,
                });
            }),
            Event::ProbeSent { call } => self.change_probe(*call, Probe::Sent(at), false),
            Event::ProbeDeferred { call, until, failed } => {
                self.change_probe(*call, Probe::Due(*until), *failed)
            }
            Event::CallUncertain { call, evidence } => {
                let ticket = self.tickets.issue(at);
                self.change(*call, |call| {
                    call.state = CallState::Uncertain { ticket, evidence: evidence.clone() }
                });
            }
            Event::Noted(note) => {
                self.focus = note.is_redirect.then(|| note.text.clone()).or(self.focus.take());
                self.listening = None;
                self.notes.push(note.clone());
            }
            Event::HeardOf(item, news) => self.hear_of(item, news, at),
            Event::NewsTaken => self.family.note_told(),
            Event::Told(topic, text) => {
                match topic {
                    Topic::Notes => self.notes.clear(),
                    Topic::Children => self.family.note_told(),
                    Topic::Reminder => self.troubles.reminders += 1,
                    Topic::Deeds => self.outsider.note_told(),
                }
                self.tell_the_model(text);
            }
            Event::Listening => self.listening = Some(self.tickets.issue(at)),
            Event::Purse(dealing) => return self.purse.apply(*dealing),
            Event::Mission(event) => return self.follow_mission(event, at),
            Event::Heeded(number, heed) => return Some(FromAgent::Heeded(*number, heed.clone())),
            Event::Halted(halt) => self.come_to_a_halt(halt, at),
            Event::Thawed { frozen_at, .. } => {
                // Both start again, as after any other event.
                self.stopwatch.run(false, *frozen_at);
                self.mission.iter_mut().for_each(|mission| mission.note_silence(false, at));
            }
            Event::Released(_) => self.lift_halt(at),
            Event::Settled { pending, settlement, .. } => {
                self.outsider.settle(*pending, settlement);
                self.release(*pending, at);
            }
            Event::Closed => self.is_closed = true,
            Event::Leaving(ending) => self.start_leaving(ending.clone()),
            Event::Ended(ending) => return Some(self.end(ending, at)),
            Event::Revived(revival) => self.revive(*revival, at),
        }
        None
    }
}
