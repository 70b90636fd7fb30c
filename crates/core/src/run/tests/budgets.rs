//! Budgets that several agents share.

use super::*;
use crate::conversation::Tokens;
use crate::ids::UnitId;
use crate::letter::Content;
use crate::mission::MissionState;
use crate::series::{Membership, Occasion, SeriesNews};
use crate::unit::world::name;

impl Stage {
    fn limited(limits: &str) -> Self {
        Self::of(&format!("limits = {{ {limits} }}{TEAM}"))
    }

    /// All take turns until none can. Gives how many they took.
    fn race(&mut self) -> usize {
        let mut turns = 0;
        while let Some(agent) = self.busy().into_iter().cycle().nth(turns) {
            self.reply(&agent, "", &[("read_artifact", about(&turns.to_string()))]);
            turns += 1;
            assert!(turns < 500, "no budget stops them");
        }
        turns
    }

    fn tokens(&self) -> u64 {
        self.view().usage.input_tokens + self.view().usage.output_tokens
    }
}

#[test]
fn a_tree_gets_every_turn_of_its_runs_budget_and_no_more() {
    let mut stage = Stage::limited("turns = 30");
    stage.spawn("main", &["a", "b", "c", "d"]);
    assert_eq!(stage.race(), 29);
    assert_eq!(stage.view().status, RunStatus::Failed);
    assert_has(stage.reason(), "`limits.turns`");
}

#[test]
fn tokens_and_dollars_hold_for_a_tree_and_usage_adds_up() {
    for limits in ["tokens = 50_000", "usd = 50"] {
        let mut stage = Stage::limited(limits);
        stage.spawn("main", &["a", "b", "c", "d"]);
        stage.race();
        assert!((45_000..=50_000).contains(&stage.tokens()), "{}", stage.tokens());
        let view = stage.view();
        let inputs = view.agents.iter().map(|agent| agent.usage.input_tokens);
        assert_eq!([inputs.sum(), view.tasks["main"].usage.input_tokens], [view.usage.input_tokens; 2]);
    }
}

#[test]
fn the_usage_of_a_quick_turn_shows_during_the_long_call_after_it() {
    let mut stage = Stage::of(TEAM);
    let reserved = stage.reserved("main").total();
    stage.call("main", "read_file", json!({"path": "a"}));
    stage.wait(Span::seconds(2));
    assert_eq!((stage.agent("main").turns, stage.tokens()), (1, reserved));
}

#[test]
fn a_wrong_estimate_adds_its_error_once_for_each_agent_and_then_nothing_starts() {
    const ERROR: u64 = 30_000;
    let mut stage = Stage::limited("tokens = 20_000");
    stage.spawn("main", &["a", "b"]);
    for agent in ["main/a", "main/b", "main"] {
        let reserved = stage.reserved(agent);
        stage.reply_using(
            agent,
            Tokens { input: reserved.input + ERROR, ..reserved },
            "",
            &[("list_agents", json!({}))],
        );
    }
    assert_eq!((stage.view().status, stage.busy().len()), (RunStatus::Failed, 0));
    assert!((3 * ERROR..=20_000 + 3 * ERROR).contains(&stage.tokens()));
}

#[test]
fn an_agent_that_waits_for_a_person_gives_back_what_another_needs() {
    let mut stage = Stage::limited("turns = 40, agents = 1");
    stage.spawn("main", &["a"]);
    stage.call("main", "ask_user", json!({"question": "Which?"}));
    assert_eq!(stage.race(), 38);
}

#[test]
fn a_child_that_runs_out_of_its_own_budget_fails_alone() {
    let mut stage = Stage::of(&TEAM.replace("[agents.worker]", "[agents.worker]\nlimits = { turns = 5 }"));
    stage.spawn("main", &["a"]);
    stage.spawn("main/a", &["x"]);
    stage.call("main", "wait_agents", json!({}));
    stage.call("main/a", "wait_agents", json!({}));
    (0..3).for_each(|_| stage.idle_turn("main/a/x"));
    assert_has(stage.last_shown("main"), "the agent main/a has used up its budget of 5 turns");
    stage.answer("main", "I did it myself.");
    assert_eq!(stage.view().status, RunStatus::Succeeded);
}

#[test]
fn a_tasks_budget_covers_all_its_items_and_no_other_task() {
    let other = "[tasks.other]\nagent = \"lead\"\nprompt = \"Go.\"\nafter = [\"main\"]\njoin = \"settled\"";
    let mut stage = Stage::of(&format!("{TEAM}each = \"[1, 2, 3]\"\nlimits = {{ turns = 2 }}\n{other}"));
    assert_eq!(stage.busy().len(), 2);
    stage.busy().iter().for_each(|agent| stage.answer(agent, "Done."));
    assert_eq!((stage.task("main"), stage.busy()), (TaskStatus::Failed, vec!["other".into()]));
}

#[test]
fn a_mission_waits_at_its_budget_and_goes_on_from_there_with_what_is_added() {
    let mut stage = Stage::on_a_mission(r#"checks = ["true"], turns = 6"#);
    stage.spawn("main", &["a"]);
    assert_eq!(stage.race(), 5);
    stage.wait(DAY + DAY);
    stage.crash();
    assert_eq!((stage.view().status, stage.mission()), (RunStatus::Waiting, MissionState::BudgetLimited));
    assert_has(stage.reason(), "--add-turns");
    assert!(stage.view().pending[0].choices.contains(&"resume --add-turns N".into()));

    stage.order("", RESUME).unwrap();
    assert_eq!((stage.mission(), stage.busy().len()), (MissionState::BudgetLimited, 0));
    stage.order("", add_turns(3)).unwrap();
    assert_eq!(stage.race(), 3);
    assert_eq!(stage.attempts("main"), [AttemptStatus::Running]);
}

#[test]
fn a_review_draws_on_its_missions_budget() {
    let mut stage = Stage::on_a_mission(r#"completion = "judge", turns = 1"#);
    stage.answer("main", "Done.");
    assert_eq!((stage.mission(), stage.busy().len()), (MissionState::BudgetLimited, 0));
    stage.order("", add_turns(1)).unwrap();
    stage.call("main/_completion-1", "finish", json!({"status": "complete"}));
    assert_eq!(stage.view().status, RunStatus::Succeeded);
}

#[test]
fn a_dollar_limit_anywhere_above_an_agent_needs_its_model_to_have_a_price() {
    let mut stage = Stage::on_a_mission(r#"checks = ["true"], usd = 100"#);
    stage.model.price = None;
    stage.spawn("main", &["a"]);
    assert_has(stage.agent("main/a").reason.unwrap(), "has no `price`");
}

#[test]
fn a_runs_time_passes_while_children_work_and_not_while_they_wait_for_a_person() {
    let mut stage = Stage::limited(r#"time = "1h""#);
    stage.spawn("main", &["a"]);
    stage.call("main", "wait_agents", json!({}));
    stage.wait(Span::seconds(3000));
    stage.order("main/a", Order::Interrupt(None)).unwrap();
    stage.wait(DAY);
    stage.order("main/a", Order::Retry).unwrap();
    stage.answer("main/a", "Done.");
    stage.wait(Span::seconds(599));
    assert_eq!(stage.view().status, RunStatus::Running);
    stage.wait(Span::seconds(1));
    assert_eq!(stage.view().status, RunStatus::TimedOut);
    assert_has(stage.view().reason.unwrap(), "the run has used up its 1h; `limits.time` at the top");
}

#[test]
fn a_run_asks_its_standing_launch_for_more_and_ends_when_there_is_none() {
    let turns = |turns| Amount { turns, ..Amount::PLENTY };
    let unit = UnitId::of_standing(name("acme"), &name("nightly"));
    let series = Some(Membership { name: name("nightly"), unit, allowance: Some(turns(2)) });
    let occasion = Occasion { series, ..Occasion::default() };
    let mut stage = Stage::launched(TEAM, |launch| launch.occasion = Some(occasion.into()));
    stage.flow();
    for expected in [2, 3] {
        assert_eq!(stage.race(), expected);
        assert!(matches!(stage.series_news.pop(), Some(Content::SeriesNews(_, SeriesNews::Wants(_)))));
        stage.run.deliver(Content::Allowance(turns(5)));
        stage.flow();
    }
    assert_has(stage.reason(), "the standing launch has too little left");
    let last_word = stage.series_news.pop();
    assert!(
        matches!(last_word, Some(Content::SeriesNews(_, SeriesNews::Ended { spent, .. })) if spent.turns == 5)
    );
}
