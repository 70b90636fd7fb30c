//! Slots, firings by hand, ends, pauses and outages in an order that a seed picks.

use std::collections::BTreeSet;

use tenure_dice::for_each_seed;

use super::*;

impl Series {
    /// Each run with its firing's number, in the order of their launches.
    fn launches(&self) -> Vec<(RunId, u64)> {
        let (firings, mut seen) = (self.shown().firings, BTreeSet::new());
        let number =
            |run| firings.iter().find(|firing| firing.run == Some(run)).expect("it was decided").number;
        let runs = self.letters.iter().map(|(to, _)| to.run).filter(|run| seen.insert(*run));
        runs.map(|run| (run, number(run))).collect()
    }

    /// The cursor that a run leaves is its firing's number.
    fn end_one(&mut self, run: RunId, outcome: RunStatus) {
        let (_, number) = self.launches().into_iter().find(|(launched, _)| *launched == run).unwrap();
        self.end(run, outcome, number.into());
    }
}

#[test]
fn each_slot_is_decided_once_the_cursor_never_goes_back_and_the_queue_drains() {
    for_each_seed(100, |dice| {
        let overlap = dice.pick(&["skip", "queue", "replace", "allow"]);
        let catch_up = dice.pick(&["none", "latest", "all"]);
        let mut series =
            Series::of(&format!("overlap = '{overlap}'\ncatch_up = '{catch_up}'\n{EVERY_MINUTE}"));
        for _ in 0..24 {
            let StandingView { running, cursor, .. } = series.shown();
            match dice.below(10) {
                0 => series.crash(),
                1 => series.park_for(Span::seconds(dice.below(200) as u64)),
                2 => series.instruct(dice.pick(&[Instruction::Pause, Instruction::Restored])),
                3 => series.instruct(Instruction::Resume),
                4 => series.instruct(Instruction::Fire(json!({"data": 1}))),
                5..8 if !running.is_empty() => {
                    series.end_one(dice.pick(&running), dice.pick(&[Succeeded, Succeeded, Failed, Stopped]))
                }
                _ => series.pass(MINUTE),
            }
            assert!(series.shown().cursor.as_u64() >= cursor.as_u64());
            assert!(overlap == "allow" || series.shown().running.len() <= 1);
        }

        series.instruct(Instruction::Resume);
        while let Some(run) = series.shown().running.pop() {
            series.end_one(run, Succeeded);
        }
        assert!(!series.results().iter().any(|result| result == "queued" || result == "launched"));
        let slots = series.shown().firings.into_iter().filter(|firing| firing.trigger == Cause::Clock);
        assert!(slots.is_sorted_by(|earlier, later| earlier.slot < later.slot));
    });
}
