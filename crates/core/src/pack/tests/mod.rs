//! Packs as their authors write them.

mod deeds;
mod errands;
mod mcp;
mod mistakes;
mod playbooks;
mod policy;
mod prompts;
mod reading;
mod rough;
mod seeded;
mod skills;
mod teams;
mod tools;

use serde_json::{Value, json};

use super::*;
use crate::budget::{Amount, Clock};
use crate::bundle::BundleFile;
use crate::digest::Digest;
use crate::letter::{Inputs, Request, SharedInputs};
use crate::mistake::Mistake;
use crate::time::{Span, Time};
use crate::unit::world::{assert_has, name, run_unit};
use crate::view::{TaskStatus, TaskView};

/// Five lines, which end inside the agent's table.
const START: &str = r#"name = "hello"
[tasks.main]
agent = "helper"
prompt = "Say hello."
[agents.helper]
"#;

fn read(toml: &str, others: &[(&str, &str)]) -> Result<Pack, Mistake> {
    let files = others.iter().copied().chain([(PACK_FILE, toml)]);
    Pack::read(files.map(|(path, text)| (path.into(), BundleFile::plain(text.to_owned()))).collect())
}

/// `rest` goes on from [`START`].
#[track_caller]
fn pack(rest: &str) -> Pack {
    read(&format!("{START}{rest}"), &[]).unwrap()
}

fn helper(pack: &Pack) -> Arc<Role> {
    pack.role(&name("helper")).unwrap().clone()
}

fn params(values: Value) -> Params {
    serde_json::from_value(values).unwrap()
}

const SANDBOXED: Circumstances = Circumstances { confinement: Confinement::Sandboxed, dry_run: false };
const LINK: &str = "https://tenure.example.com/run";

fn setting(inputs: Inputs) -> Setting {
    Setting::new(run_unit(), LINK.into(), inputs.into())
}

fn plan(pack: &Pack, model: Option<&str>) -> Plan {
    let Manifest { name, revision, .. } = pack.manifest.clone();
    let request = Request {
        pack: name,
        revision,
        params: Params::new(),
        model: model.map(Into::into),
        workspace: None,
        dry_run: false,
        chat: false,
    };
    let launch = Launch {
        request,
        fingerprint: Digest::of(b""),
        owner: "ada".into(),
        at: Time::default(),
        needs: Needs::default(),
        inheritance: None,
        occasion: None,
        key: None,
    };
    pack.plan(&launch, &Limits::default()).unwrap()
}

fn assignment(job: Job) -> Assignment {
    Assignment {
        job,
        revision: Digest::of(b""),
        inputs: SharedInputs::Here(Arc::default()),
        item: None,
        ancestors: Vec::new(),
        needs: Needs::default(),
        files: Default::default(),
        grant: Amount::PLENTY,
        paused_by: None,
        needs_price: false,
        clock: Clock::allowing(Span::seconds(60)),
        dry_run: false,
        announces: false,
        memory: None,
    }
}

/// What the agent of a task starts with.
fn brief(pack: &Pack, task: &str, inputs: Inputs, item: Option<Value>) -> Result<Brief, String> {
    let agent = task.parse().unwrap();
    let assignment = Assignment { item, ..assignment(plan(pack, None).tasks[task].job.clone()) };
    let outfit = pack.outfit(&agent, &assignment)?;
    pack.brief(&agent, &assignment, &outfit, &setting(inputs), SANDBOXED, &Redactor::new(["hunter2"]))
}

#[track_caller]
fn prompt(pack: &Pack, task: &str, inputs: Inputs, item: Option<Value>) -> String {
    match brief(pack, task, inputs, item) {
        Ok(Brief::Conversation { prompt: Some(prompt), .. }) => prompt,
        other => panic!("no prompt: {other:?}"),
    }
}

/// For a task that comes after `scan`.
fn after_scan(output: Value) -> Inputs {
    let scan = TaskView { status: TaskStatus::Passed, output, ..TaskView::PENDING };
    Inputs { tasks: [(name("scan"), scan)].into(), ..Inputs::default() }
}
