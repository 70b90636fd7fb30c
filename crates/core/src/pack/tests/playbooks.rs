//! Graphs of tasks, as a run's plan.

use super::*;
use crate::letter::Happening;
use crate::run::Join;

const PLAYBOOK: &str = r#"name = "repair"
record = "report"
cursor = "scan.head"
limits = { tokens = 5_000_000, usd = 20, turns = 2_000, time = "2h", depth = 4, agents = 200 }

[params.repo]
type = "string"

[workspace]
git = "{{ params.repo }}"
ref = "main"
auth = "github"
setup = "cargo fetch"
cache = ["target"]

[agents.fixer]
model = "default"
instructions_file = "prompts/fixer.md"
tools = ["files", "shell", "agents", "open_pr"]
profile = "full"
deny_paths = ["secrets/**"]
spawn = ["reviewer"]

[agents.reviewer]
instructions = "Review the change."
tools = ["files"]
profile = "read"

[tools.open_pr]
description = "Open a pull request."
input = { type = "object", properties = { title = { type = "string" } }, required = ["title"] }
http = { url = "https://example.com/pulls", headers = { authorization = "Bearer {{ secrets.github }}" } }
effect = "external"
risk = "high"
approval_timeout = "12h"
timeout = "30s"
confirm = { http = { method = "GET", url = "https://example.com/pulls?head=tenure/fix" }, happened = "body | length > 0" }

[tools.slack]
http.url = "{{ secrets.slack }}"

[tasks.scan]
command = "sh $TENURE_PACK/scan.sh"

[tasks.fix]
agent = "fixer"
after = ["scan"]
if = "tasks.scan.output.failing"
prompt = "Fix these tests: {{ tasks.scan.output.failing }}"
history = 5
mission = { checks = ["cargo test"], quality = "reviewer", completion = "reviewer", continuations = 20, tokens = 2_000_000 }

[tasks.push]
push = { branch = "tenure/fix", message = "Fix the failing tests" }
after = ["fix"]

[tasks.report]
command = "sh $TENURE_PACK/report.sh"
after = ["push"]
join = "always"

[[notify]]
on = ["input.needed", "run.ended"]
tool = "slack"
args = { text = "{{ event.type }}: {{ event.link }}" }
"#;

fn playbook() -> Pack {
    read(PLAYBOOK, &[("prompts/fixer.md", "Fix it.")]).unwrap()
}

#[test]
fn a_playbook_becomes_a_plan() {
    let plan = plan(&playbook(), None);
    let [fix, push, report] = ["fix", "push", "report"].map(|task| &plan.tasks[task]);
    assert_eq!((&fix.after, fix.join, report.join), (&vec![name("scan")], Join::Passed, Join::Always));
    assert_eq!(fix.job.mission().unwrap().tokens, Some(2_000_000));
    assert_eq!((&push.job, &push.needs.secrets), (&Job::Errand, &vec![name("github")]));
    assert_eq!(report.needs, Needs::default());
    assert_eq!(plan.finals(), [name("report")]);
    assert_eq!(plan.record, Some((name("report"), 16 << 10)));
    assert_eq!(plan.cursor.map(|cursor| (cursor.task, cursor.pointer)), Some((name("scan"), "/head".into())));
    assert_eq!(plan.notices[0].on, [Happening::InputNeeded, Happening::RunEnded]);
    assert_eq!(plan.notices[0].needs.secrets, [name("slack")]);
}

#[test]
fn a_launchs_model_goes_to_every_agent_and_to_no_command() {
    let plan = plan(&playbook(), Some("big"));
    let big = Some(crate::letter::ModelChoice::Named("big".into()));
    assert_eq!([&plan.tasks["fix"].needs.model, &plan.roles["reviewer"].needs.model], [&big; 2]);
    assert_eq!(plan.tasks["scan"].needs.model, None);
}

#[test]
fn a_task_is_due_only_if_its_condition_holds() {
    let pack = playbook();
    let reason = |output| pack.task("fix").unwrap().why_it_is_skipped(&setting(after_scan(output))).unwrap();
    let missing = "its `if` does not hold: there is no `tasks.scan.output.failing`, and `tasks.scan.output`";
    assert_eq!(reason(json!({"failing": ["a"]})), None);
    assert_eq!(reason(json!({"failing": []})).unwrap(), "its `if` does not hold");
    assert_eq!(reason(json!({"failed": []})).unwrap(), format!("{missing} has `failed`"));
    assert_eq!(reason(Value::Null).unwrap(), format!("{missing} is null"));
}

#[test]
fn a_condition_that_cannot_be_judged_names_its_own_cause() {
    let judged = |condition: &str| {
        let task = format!("next = {{ command = 'wc', after = ['scan'], if = '{condition}' }}");
        let pack = pack(&format!("[tasks]\nscan.command = 'ls'\n{task}"));
        pack.task("next").unwrap().why_it_is_skipped(&setting(after_scan(json!({"n": "a"})))).unwrap_err()
    };
    assert_has(judged("tasks.scan.output.m > 1"), "there is no `tasks.scan.output.m`");
    assert_has(judged("tasks.scan.output.m or tasks.scan.output.n - 1"), "string and number");
}

#[test]
fn each_gives_a_list_within_its_limit_or_says_why_not() {
    let pack = pack(
        "[tasks]\nscan.command = 'ls'\nall = { command = 'wc', after = ['scan'], each = 'tasks.scan.output' }
        wrong = { command = 'wc', after = ['scan'], each = 'tasks.scan.output.files' }",
    );
    let limits = Limits { each_items: 2, ..Limits::default() };
    let items = |output| pack.task("all").unwrap().items(&setting(after_scan(output)), &limits);
    assert_eq!(items(json!(["<a>", {"b": 1}])), Ok(Some(vec![json!("<a>"), json!({"b": 1})])));
    assert_has(items(json!([1, 2, 3])).unwrap_err(), "raise `each_items`");
    assert_has(items(json!("ab")).unwrap_err(), r#"must give a list, and gave "ab""#);

    let wrong = pack.task("wrong").unwrap().items(&setting(after_scan(json!([1]))), &limits);
    assert_has(wrong.unwrap_err(), "there is no `tasks.scan.output.files`");
    let of_nothing = pack.task("wrong").unwrap().items(&setting(after_scan(json!(null))), &limits);
    assert_has(of_nothing.unwrap_err(), "`tasks.scan.output` is null; a command's output is");

    let tasks = plan(&pack, None).tasks;
    assert_eq!([tasks["all"].parallel, tasks["scan"].parallel], [Some(16), None]);
}

#[test]
fn a_task_sees_those_that_it_comes_after_only_through_others() {
    let pack = pack(
        r#"[tasks]
        scan.command = "ls"
        build = { command = "make", after = ["scan"] }
        tell = { agent = "helper", after = ["build"], files_from = "scan", prompt = "{{ tasks.scan.output }}" }"#,
    );
    assert_eq!(prompt(&pack, "tell", after_scan(json!({"n": 1})), None), r#"{"n":1}"#);
    assert_eq!(plan(&pack, None).tasks["tell"].files_from, Some(vec![name("scan")]));
}

#[test]
fn every_field_of_a_task_passes_the_check() {
    let fields = json!(TaskView::PENDING);
    let fields = fields.as_object().unwrap().keys().map(|field| format!("{{{{ tasks.main.{field} }}}}"));
    pack(&format!("[tasks.a]\nafter = ['main']\ncommand = {:?}", Vec::from_iter(fields)));
}
