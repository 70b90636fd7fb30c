//! Faults, outcomes and people in an order that a seed picks.

use std::collections::BTreeSet;

use tenure_dice::{Dice, for_each_seed};

use super::*;

struct Simulation<'a> {
    world: World,
    dice: &'a mut Dice,
    /// External calls that may have taken effect, as far as anyone has told the agent.
    perhaps_done: BTreeSet<CallKey>,
}

impl Simulation<'_> {
    /// Ends a piece of work, or else lets a person act, or else waits.
    fn go_on(&mut self, faults: bool) {
        let Self { world, dice, perhaps_done } = self;
        let mut pick = |options: usize| if faults { dice.below(options) } else { 0 };
        match world.running.first() {
            Some(AgentEffect::Preflight { .. }) => world.preflight(model(["api/a", "api/b"][pick(20) / 19])),
            Some(AgentEffect::AskModel(_)) if !faults => world.answer("Finished."),
            Some(AgentEffect::AskModel(_)) if pick(4) == 0 => world.fail_model(FailureKind::Broken),
            Some(AgentEffect::AskModel(_)) => {
                let rulings = [
                    call(Read),
                    call(Idempotent),
                    call(External),
                    probed(),
                    risky(Some(HOUR)),
                    Ruling::Question,
                ];
                world.reply([(); 3].map(|()| dice.pick(&rulings)));
            }
            Some(AgentEffect::Call(order)) => {
                let end = [done(""), broken(), not_sent()][pick(3)].clone();
                if end == not_sent() {
                    perhaps_done.remove(&order.key);
                }
                world.end_call(order.index, end);
            }
            Some(&AgentEffect::Probe(CallOrder { index, key, .. })) => {
                let findings = [
                    Finding::Happened(String::new()),
                    Finding::DidNotHappen,
                    Finding::Unknown(String::new()),
                ];
                let finding = findings[pick(3)].clone();
                if finding == Finding::DidNotHappen {
                    perhaps_done.remove(&key);
                }
                world.finish(&format!("probe {index}"), AgentOutcome::Probe { index, finding });
            }
            Some(AgentEffect::Summarize(..)) => unreachable!("the window is endless"),
            Some(AgentEffect::Outside(_)) => unreachable!("the model is no outside agent"),
            None if world.pending().is_empty() => drop(world.sleep()),
            None => {
                let pending = dice.pick(&world.pending());
                let settlement = match pending.kind {
                    PendingKind::Approval => dice.pick(&[Settlement::Approve, Settlement::Deny(None)]),
                    PendingKind::Question => Settlement::Answer(String::new()),
                    PendingKind::Uncertain => dice.pick(&[Settlement::Happened(None), Settlement::Retry]),
                    _ => Settlement::Retry,
                };
                if pending.kind == PendingKind::Uncertain {
                    perhaps_done.clear();
                }
                world.order(Order::Settle(pending.id, settlement)).unwrap();
            }
        }
    }

    fn step(&mut self, faults: bool) {
        let records = self.world.journal.len();
        match if faults { self.dice.below(100) } else { 99 } {
            0..15 => self.world.crash(),
            15..20 => drop(self.world.order(Order::Interrupt(None))),
            20 => drop(self.world.order(Order::Stop)),
            _ => self.go_on(faults),
        }
        let world = &self.world;
        // An external call runs alone and every step ends it, so one that runs now has just been sent.
        if let [AgentEffect::Call(order)] = &world.running[..]
            && order.terms.effect == External
            && world.journal.len() > records
        {
            assert!(self.perhaps_done.insert(order.key), "repeated on a guess");
        }
        assert_eq!(world.pending(), world.machine.unit().pending(), "history was not told");
    }
}

#[test]
fn nothing_external_is_repeated_on_a_guess_and_every_agent_ends_once_faults_stop() {
    for_each_seed(200, |dice| {
        let mut simulation = Simulation { world: World::asking(), dice, perhaps_done: BTreeSet::new() };
        for step in 0..200 {
            if simulation.world.machine.unit().has_ended() {
                break;
            }
            simulation.step(step < 150);
        }
        let world = simulation.world;
        assert_eq!(world.letters.len(), 1, "{:?}", world.log);
        assert_ne!(world.agent().status, AgentStatus::TimedOut, "stuck until its time ran out");
        assert_eq!(world.replayed().unit().transcript(), world.machine.unit().transcript());
    });
}
