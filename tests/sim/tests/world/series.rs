//! A standing launch on a clock, and its promise: each slot is decided once, and the cursor never goes back.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tenure_core::ids::{LetterId, RunId, UnitId};
use tenure_core::letter::{Content, Letter, Needs};
use tenure_core::standing::{CatchUp, Directive, Fate, Firing, Instruction, Overlap, Terms};
use tenure_core::story::Telling;
use tenure_core::time::Span;
use tenure_sim::Dice;
use tokio::time::sleep;

use crate::facts::{Facts, RunFacts};
use crate::node::Config;
use crate::people::request;
use crate::plan::{Plan, Tool, name};
use crate::promises::{Kept, require};
use crate::world::{World, seconds};

pub struct Series {
    plan: Plan,
    overlap: Overlap,
    interval: Span,
    firings: BTreeMap<u64, Firing>,
    /// In the order of their launches.
    runs: Vec<RunId>,
    is_deleted: bool,
}

/// Applies it, and deletes it after that time.
pub async fn stand(world: &World, dice: Dice, lasting: Duration) {
    let unit = apply(world, dice, Span::seconds(4)).await;
    sleep(lasting).await;
    world.controller.post(&unit, &letter("delete", Instruction::Delete)).await.unwrap();
}

async fn apply(world: &World, mut dice: Dice, interval: Span) -> UnitId {
    let overlap =
        dice.pick(&[Overlap::Skip, Overlap::Queue, Overlap::Replace, Overlap::Allow, Overlap::Allow]);
    let mut plan = Plan::calls(&[dice.pick(&[Tool::Read, Tool::Pay, Tool::Ship])]);
    (plan.model_takes, plan.overlap) = (seconds(dice.pick(&[1, 8, 8])), Some(overlap));
    let series =
        Series { plan, overlap, interval, firings: BTreeMap::new(), runs: Vec::new(), is_deleted: false };
    world.scene.facts().series = Some(series);

    let catch_up = dice.pick(&[CatchUp::None, CatchUp::Latest, CatchUp::All]);
    let triggers = json!([{"every": interval.to_string()}]);
    let written =
        json!({"name": "s", "pack": "pack", "overlap": overlap, "catch_up": catch_up, "triggers": triggers});
    let terms = Terms {
        definition: serde_json::from_value(written).unwrap(),
        request: request(),
        needs: Needs::default(),
        owner: "ada".into(),
        most_keys: 1,
        ends: Vec::new(),
    };
    let unit = UnitId::of_standing(name("sim"), &name("s"));
    world.controller.launch(&unit, &letter("apply", Instruction::Apply(terms.into()))).await.unwrap();
    unit
}

fn letter(key: &str, instruction: Instruction) -> Letter {
    let id = LetterId::from_key(key);
    Letter { id, content: Content::Directive(Directive { id, by: "ada".into(), instruction }.into()) }
}

/// Checks a line of the standing launch's journal, and takes it in.
pub fn hear(Facts { series, runs, .. }: &mut Facts, line: &Telling) -> Kept {
    let series = series.as_mut().expect("it has been applied");
    series.is_deleted |= line.kind == "standing.deleted";
    if !line.kind.starts_with("firing.") {
        return Ok(());
    }
    let firing: Firing = serde_json::from_value(line.data.clone()).unwrap();
    let is_next =
        series.firings.values().next_back().is_none_or(|last| firing.slot == last.slot + series.interval);
    match series.firings.insert(firing.number, firing.clone()) {
        Some(earlier) => require(earlier.decision == Fate::Queued, "a slot was decided twice")?,
        None => require(is_next, "a slot was passed over, or fired twice")?,
    }
    let Some(run) = firing.run else { return Ok(()) };
    let is_alone = series.runs.iter().all(|earlier| runs[earlier].has_line("run.ended"));
    series.runs.push(run);
    require(runs.insert(run, RunFacts::new(series.plan.clone())).is_none(), "two slots share a run")?;
    require(is_alone || series.overlap == Overlap::Allow, "two runs of a series overlap")
}

/// A run's output is its own id, and so is the cursor that it leaves.
pub fn check_cursor(facts: &mut Facts, run: RunId, cursor: &Value) -> Kept {
    let place = |series: &Series, cursor: &Value| series.runs.iter().position(|run| json!(run) == *cursor);
    facts.run(run).cursor = Some(cursor.clone());
    let series = facts.series.as_ref().expect("only its runs have a cursor");
    let left_by = place(series, cursor).map(|place| &facts.runs[&series.runs[place]]);
    let has_succeeded = |run: &RunFacts| run.lines("run.ended").any(|line| line.text == "succeeded");
    require(left_by.map_or(cursor.is_null(), has_succeeded), "no success moved the cursor there")?;
    let given = series.runs.iter().filter_map(|run| facts.runs[run].cursor.as_ref());
    require(given.map(|cursor| place(series, cursor)).is_sorted(), "the cursor went back")
}

impl Series {
    pub fn outstanding(&self) -> Option<String> {
        let is_over = self.is_deleted && self.firings.values().all(|firing| firing.decision != Fate::Queued);
        (!is_over).then(|| format!("the standing launch is not done: {:?}", self.firings))
    }
}

#[tokio::test(start_paused = true)]
async fn a_standing_launch_parks_until_a_distant_slot_and_any_node_fires_it_on_time() {
    let world = World::with_node("east");
    let runs = || world.scene.facts().series.as_ref().unwrap().runs.len();
    apply(&world, Dice::new(0), Span::seconds(300)).await;
    for _ in (0..=300).take_while(|_| runs() == 0) {
        world.pass(seconds(1)).await;
    }

    world.pass(seconds(60)).await;
    assert_eq!(world.node("east").engine.grip().unwrap().claims, 0);
    world.crash("east");
    world.start(&Config::named("west"));

    world.pass(seconds(238)).await;
    assert_eq!(runs(), 1);
    world.pass(seconds(3)).await;
    assert_eq!(runs(), 2);
}
