//! Whole runs of real packs: a run and its agents exchange letters, and the test plays their models and tools.

mod budgets;
mod compaction;
mod controls;
mod graphs;
mod launches;
mod missions;
mod seeded;
mod stage;
mod trees;

use serde_json::{Value, json};

use self::stage::Stage;
use crate::budget::Amount;
use crate::letter::{Order, Settlement};
use crate::time::Span;
use crate::unit::world::assert_has;
use crate::view::{AgentStatus, AttemptStatus, PendingKind, RunStatus, TaskStatus};

const DAY: Span = Span::seconds(24 * 3600);
const RESUME: Order = Order::Resume(Amount::NOTHING);

/// It ends inside the table of the task `main`.
const TEAM: &str = r#"
[agents.lead]
tools = ["agents", "team", "files", "user"]
spawn = ["worker"]
[agents.worker]
tools = ["agents", "team", "files"]
spawn = ["worker"]
[agents.judge]
[tasks.main]
agent = "lead"
prompt = "Mend the parser."
"#;

fn about(agent: &str) -> Value {
    json!({"agent": agent})
}

fn saying(agent: &str, text: &str) -> Value {
    json!({"agent": agent, "text": text})
}

fn add_turns(turns: u64) -> Order {
    Order::Resume(Amount { turns, ..Amount::NOTHING })
}

impl Stage {
    /// `main` has spawned these, and all are in a model call.
    fn with_children(items: &[&str]) -> Self {
        let mut stage = Self::of(TEAM);
        stage.spawn("main", items);
        stage
    }

    fn spawn(&mut self, parent: &str, items: &[&str]) {
        let spawn = |item| ("spawn_agent", json!({"role": "worker", "item": item, "task": "Look."}));
        self.reply(parent, "", &items.iter().map(spawn).collect::<Vec<_>>());
    }

    /// A turn that changes nothing.
    fn idle_turn(&mut self, agent: &str) {
        self.call(agent, "list_agents", json!({}));
    }
}
