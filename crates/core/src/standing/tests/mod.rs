//! A standing launch on a virtual clock, with a test in the place of its runs.

mod budgets;
mod firings;
mod memory;
mod seeded;
mod triggers;

use serde_json::{Value, json};

use super::*;
use crate::digest::Digest;
use crate::ids::LetterId;
use crate::letter::{Launch, Request};
use crate::series::{Entry, Occasion, Record};
use crate::unit::Input;
use crate::unit::world::{World, assert_has, name};
use crate::view::RunStatus::{self, Failed, Stopped, Succeeded, TimedOut};

type Series = World<Standing>;

const MINUTE: Span = Span::seconds(60);
const MOST_KEYS: usize = 3;
const EVERY_MINUTE: &str = "[[triggers]]\ncron = \"* * * * *\"";

fn definition(toml: &str) -> Definition {
    toml::from_str(&format!("name = \"s\"\npack = \"p\"\n{toml}")).unwrap()
}

fn applying(toml: &str) -> Instruction {
    let definition = definition(toml);
    let request = Request {
        pack: name("p"),
        revision: Digest::of(toml.as_bytes()),
        params: Default::default(),
        model: None,
        workspace: None,
        dry_run: false,
        chat: false,
    };
    let ends = definition.feeds().map(|feed| (feed.clone(), Place::default())).collect();
    let (needs, owner) = (Needs::default(), "ada".into());
    Instruction::Apply(Terms { definition, request, needs, owner, most_keys: MOST_KEYS, ends }.into())
}

fn directive(instruction: Instruction) -> Content {
    Content::Directive(
        Directive { id: LetterId::from_key("directive"), by: "ada".into(), instruction }.into(),
    )
}

fn end_of(run: RunId, outcome: RunStatus, cursor: Value, spent: Amount) -> Content {
    let (at, revision, entry) = (Time::default(), Digest::of(b""), Entry::default());
    let record = Record { run, started_at: at, ended_at: at, outcome, revision, link: String::new(), entry };
    Content::SeriesNews(run, SeriesNews::Ended { record: record.into(), cursor: Some(cursor), spent })
}

impl Series {
    /// It is on the hour.
    fn of(toml: &str) -> Self {
        let mut series =
            World::open(UnitId::of_standing(name("acme"), &name("s")), directive(applying(toml)));
        series.step([Input::Loaded]);
        series
    }

    fn instruct(&mut self, instruction: Instruction) {
        self.deliver(directive(instruction));
    }

    fn shown(&self) -> StandingView {
        self.history.series().unwrap().view(&[], self.now).unwrap()
    }

    /// For each firing, how its run ended, or else what was decided.
    fn results(&self) -> Vec<String> {
        let result =
            |firing: &Firing| firing.outcome.map_or(firing.decision.to_string(), |end| end.to_string());
        self.shown().firings.iter().map(result).collect()
    }

    fn last_firing(&self) -> Firing {
        self.shown().firings.pop().unwrap()
    }

    fn fire(&mut self, data: Value) -> Firing {
        self.instruct(Instruction::Fire(if data.is_null() { data } else { json!({"data": data}) }));
        self.last_firing()
    }

    #[track_caller]
    fn start(&mut self, data: Value) -> RunId {
        let firing = self.fire(data);
        firing.run.unwrap_or_else(|| panic!("{firing:?}"))
    }

    fn end(&mut self, run: RunId, outcome: RunStatus, cursor: Value) {
        self.deliver(end_of(run, outcome, cursor, Amount::NOTHING));
    }

    fn play(&mut self, data: Value, outcome: RunStatus, cursor: Value) -> RunId {
        let run = self.start(data);
        self.end(run, outcome, cursor);
        run
    }

    fn sent_to(&self, run: RunId) -> impl Iterator<Item = &Content> {
        let letters = self.letters.iter().filter(move |(to, _)| to.run == run);
        letters.flat_map(|(_, letter)| letter.parts()).map(|letter| &letter.content)
    }

    fn launch_of(&self, run: RunId) -> &Launch {
        let Some(Content::Launch(launch)) = self.sent_to(run).next() else { panic!("it was not launched") };
        launch
    }

    fn occasion_of(&self, run: RunId) -> &Occasion {
        self.launch_of(run).occasion.as_ref().unwrap()
    }

    fn history_of(&self, run: RunId) -> Vec<RunId> {
        self.occasion_of(run).history.iter().map(|record| record.run).collect()
    }
}
