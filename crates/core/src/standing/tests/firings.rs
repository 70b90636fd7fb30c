//! Overlap, pauses, failures and crashes.

use super::*;

#[test]
fn overlap_holds_alike_for_a_slot_and_a_firing_by_hand() {
    for (overlap, during, after) in [
        ("skip", ["launched", "skipped", "skipped"], ["stopped", "skipped", "skipped"]),
        ("queue", ["launched", "queued", "queued"], ["stopped", "launched", "queued"]),
        ("replace", ["launched", "skipped", "queued"], ["stopped", "skipped", "launched"]),
        ("allow", ["launched", "launched", "launched"], ["stopped", "launched", "launched"]),
    ] {
        let mut series = Series::of(&format!("overlap = \"{overlap}\"\n{EVERY_MINUTE}"));
        series.sleep();
        let first = series.last_firing().run.unwrap();
        series.sleep();
        series.fire(Value::Null);
        assert_eq!(series.results(), during, "{overlap}");
        let is_a_stop = |sent: &&Content| matches!(sent, Content::Replaced(_));
        assert_eq!(series.sent_to(first).filter(is_a_stop).count(), usize::from(overlap == "replace"));

        series.end(first, Stopped, Value::Null);
        assert_eq!(series.results(), after, "{overlap}");
    }
}

#[test]
fn a_crash_between_a_slot_and_its_launch_sends_that_launch_and_no_other() {
    let mut series = Series::of(EVERY_MINUTE);
    series.sending = false;
    series.sleep();
    series.send();

    series.sending = true;
    series.crash();

    let [first, again] = &series.letters[..] else { panic!("{:?}", series.letters) };
    assert_eq!(first, again);
    assert_eq!(series.results(), ["launched"]);
}

#[test]
fn a_pause_holds_the_queue_and_drops_slots_and_a_person_can_still_fire() {
    let mut series = Series::of(&format!("overlap = \"queue\"\ncatch_up = \"all\"\n{EVERY_MINUTE}"));
    let first = series.start(Value::Null);
    series.sleep();
    series.instruct(Instruction::Pause);
    series.end(first, Succeeded, Value::Null);
    series.park_for(Span::seconds(600));
    series.play(Value::Null, Succeeded, Value::Null);
    assert_eq!(series.results(), ["succeeded", "queued", "succeeded"]);

    series.instruct(Instruction::Resume);
    assert_eq!(series.results(), ["succeeded", "launched", "succeeded"]);
    assert_eq!(series.shown().next_slot, Some(series.now + MINUTE));
    assert_eq!(series.shown().coming[..2], [series.now + MINUTE, series.now + MINUTE + MINUTE]);
}

#[test]
fn only_failures_in_a_row_disable_it() {
    let mut series = Series::of(&format!("disable_after = 2\n{EVERY_MINUTE}"));
    for outcome in [Failed, Succeeded, Failed, Stopped] {
        series.play(Value::Null, outcome, Value::Null);
        assert!(series.shown().enabled);
    }

    series.play(Value::Null, TimedOut, Value::Null);
    series.instruct(applying(EVERY_MINUTE));

    assert_eq!((series.shown().enabled, series.shown().next_slot), (false, None));
    series.instruct(Instruction::Resume);
    assert_eq!((series.shown().enabled, series.shown().failures), (true, 0));
}

#[test]
fn deleting_drops_the_queue_and_a_run_that_outlives_it_leaves_nothing_behind() {
    let mut series = Series::of("");
    let orphan = series.start(json!(1));
    series.fire(json!(2));

    series.instruct(Instruction::Delete);
    series.instruct(applying(""));
    series.end(orphan, Succeeded, json!("stale"));

    assert!(series.results().is_empty());
    let run = series.start(json!(3));
    assert_eq!((series.history_of(run), &series.occasion_of(run).cursor), (vec![], &Value::Null));
}

#[test]
fn after_a_restore_only_the_same_firing_gives_the_same_run() {
    let run_after = |outage| {
        let mut series = Series::of(EVERY_MINUTE);
        series.instruct(Instruction::Restored);
        series.park_for(outage);
        series.instruct(Instruction::Resume);
        series.sleep();
        (series.last_firing().number, series.last_firing().run.unwrap())
    };
    let (lost, new) = (run_after(Span::ZERO), run_after(MINUTE));
    assert_eq!(lost, run_after(Span::ZERO));
    assert_eq!(lost.0, new.0);
    assert_ne!(lost.1, new.1);
}
