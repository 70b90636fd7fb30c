//! What `check` finds before anything runs.

use super::*;

/// Each case goes on from [`START`]. Its last line is the place, the cause and the fix.
const MISTAKES: &str = r#"
instructions = "unclosed
=> pack.toml:6: string | write

model = “big”
=> pack.toml:6: does not take “ for a quote | the straight

model = big
=> pack.toml:6: has no quotes | between two

model = "a"
model = "b"
=> pack.toml:7: the key `model` is given twice | keep one

instructions_file = "prompts\system.md"
=> pack.toml:6: starts an escape | single quotes

record = "main"
=> pack.toml:6: there is no key `record` | move it above the file's first [heading]

limits = true
=> pack.toml:6: invalid type: boolean | a table of keys and values

[notify]
=> pack.toml:6: invalid type: table | [[NAME]]

[tools.t]
command = "true"
input = { type = "object", properties.a = { tpye = "string" } }
=> pack.toml:8: no keyword of JSON Schema called `tpye` | did you mean `type`?

env.A = """
Fine.
{{ params.a }}"""
=> pack.toml:8: there is no parameter `a` | declare

env.A = """
Fine.
{{ run.id }"""
=> pack.toml:8: the template has a syntax error | write it in MiniJinja

toolz = []
=> pack.toml:6: there is no key `toolz` | did you mean `tools`?

tools = "files"
=> pack.toml:6: invalid type: string "files" | write a list in square brackets here

limits.turns = -1
=> pack.toml:6: invalid value: integer `-1` | write a whole number of 0 or more here

profile = "admin"
=> pack.toml:6: there is no choice `admin` | use one of `read`, `write`, `full`

timeout = "soon"
=> pack.toml:6: `soon` is not a duration | write one like "90s"

[agents."a.b"]
=> pack.toml:6: `a.b` cannot be a name | use 1 to 64 ASCII letters

tools = [
  "files",
  "shel",
]
=> pack.toml:8: there is no tool `shel` | did you mean `shell`?

instructions_file = "prompt.mb"
=> pack.toml:6: there is no file `prompt.mb` | did you mean `prompt.md`?

instructions_file = "../prompt.md"
=> pack.toml:6: leads out of its folder | give a relative path

instructions = ""
instructions_file = "prompt.md"
=> pack.toml:7: has `instructions` and `instructions_file` | keep one

model = "big"
script = "play.toml"
=> pack.toml:7: has `model` and `script` | keep one

script = "play.toml"
=> play.toml:2: there is no key `txet` | `text`

deny_paths = ["a/[b"]
=> pack.toml:6: unclosed character class | write patterns such as

env = { "1st" = "" }
=> pack.toml:6: `1st` cannot name a variable | use letters, digits and `_`

env = { A = "{{ params.a" }
=> pack.toml:6: the template has a syntax error | write it in MiniJinja

env = { A = "{% if false %}{{ 1 | tojsn }}{% endif %}" }
=> pack.toml:6: the template has an unknown filter | write it in MiniJinja

env = { A = "{{ 1 is nope }}" }
=> pack.toml:6: the template has an unknown test | write it in MiniJinja

env = { A = "{{ params.a }}" }
=> pack.toml:6: there is no parameter `a` | declare that parameter

env = { A = "{{ args.a }}" }
=> pack.toml:6: there is no template value here called `args` | use one of `params`, `run`, `event`

[tasks.other]
agent = "helper"
=> pack.toml:6: the key `prompt` is missing | add it

[params.n]
type = "integer"
default = 1.5
=> pack.toml:6: the parameter `n` cannot be 1.5 | give a whole number

[params.size]
choices = ["s", "m"]
default = "l"
=> pack.toml:6: the parameter `size` cannot be "l" | give one of ["s","m"]

[workspace]
git = "https://{{ secrets.github }}@example.com/app.git"
=> pack.toml:7: there is no template value here called `secrets` | use one of `params`, `run`

[workspace]
git = "https://example.com/app.git"
dir = "app"
=> pack.toml:8: has `dir` and `git` | keep one

[workspace]
ref = "main"
=> pack.toml:6: `ref` and `auth` are about a repository | add `git`

[workspace]
dir = "app"
=> pack.toml:7: the pack has no files in `app` | name a folder

[workspace]
cache = ["."]
=> pack.toml:7: the whole workspace cannot be a cache | name a folder in it

[tools.shell]
command = "true"
=> pack.toml:6: `shell` is the name of a built-in tool | choose another

[tools.t]
=> pack.toml:6: needs one way to run | one of `http`, `command`, `nats` and `mcp`

[tools.t]
command = []
=> pack.toml:7: the command is empty | list a program

[tools.t]
command = 7
=> pack.toml:7: this is not a command | write a string for `sh -c`

[tools.t]
command = "true"
input = { type = "string" }
=> pack.toml:8: a tool's input is an object | write a JSON Schema

[tools.t]
command = "true"
input = { type = "object", required = "a" }
=> pack.toml:8: the schema is not valid | write a JSON Schema

[tools.t]
command = "true"
confirm = { http = { url = "https://example.com" } }
=> pack.toml:8: the probe is incomplete | give it `happened` with `http`

[tools.t]
http = { url = "https://example.com" }
effect = "workspace"
=> pack.toml:6: only a command can change the workspace | use `read`

[tools.t]
mcp.url = "https://example.com"
overrides.save.effect = "workspace"
=> pack.toml:8: only a command can change the workspace | use `read`

[tools.t]
mcp = { command = "serve", url = "https://example.com" }
=> pack.toml:7: needs one way to be reached | either `command`, or `url`

[tools.t]
mcp.command = ["serve", "{{ args.port }}"]
=> pack.toml:7: there is no template value here called `args` | use one of

[tools.t]
mcp.command = "serve"
confirm.command = "true"
=> pack.toml:8: a probe is for one tool | `overrides.TOOL.confirm`

[tools.t]
command = "true"
overrides.other.risk = "high"
=> pack.toml:8: `overrides` is for a tool with `mcp` | remove it

[tasks.call]
tool = "t"
[tools.t]
mcp.command = "serve"
=> pack.toml:7: `t` is an MCP server | as `t_TOOL`

[tools.t]
nats.subject = "tenure.default.launch"
=> pack.toml:7: a tool cannot publish under `tenure` | write one like

[tools.t]
nats.subject = "$JS.API.STREAM.NAMES"
=> pack.toml:7: a tool cannot publish under `$JS` | write one like

[tools.t]
nats.subject = "orders.*"
=> pack.toml:7: `*` cannot be part of a subject | write one like

[tools.t]
nats.subject = "{{ args.service }}.get"
=> pack.toml:7: there is no template value here called `args` | use one of

[tools.t]
nats = { subject = "orders", headers.key = "{{ secrets.key }}" }
=> pack.toml:7: there is no template value here called `secrets` | use one of

skills = ["skills/none"]
=> pack.toml:6: there is no file `skills/none/SKILL.md` | use one of

[tools.t]
http = { url = "file:///notes" }
=> pack.toml:7: neither http nor https | write one like

[tools.t]
http = { url = "https://example.com{{ args.path }}" }
=> pack.toml:7: there is no template value here called `args` | other values can fill only the path and the query

[tools.t]
http = { url = "https://example.com", method = "SEND" }
=> pack.toml:7: `SEND` is not a method | use one of GET

[tools.t]
http = { url = "https://example.com", headers = { "a b" = "" } }
=> pack.toml:7: `a b` cannot name a header | use letters, digits and `-`

[tools.t]
http.url = "https://{{ event.data.host }}/alerts"
=> pack.toml:7: no template value here called `event` | other values can fill only the path and the query

[tools.t]
http.url = "https://{{ (event.data.host | trim)[:63] }}/alerts"
=> pack.toml:7: no template value here called `event` | other values can fill only the path and the query

[tools.t]
command = "true"
confirm = { http.url = "https://{% set cursor = cursor.host %}{{ cursor }}/", happened = "true" }
=> pack.toml:8: no template value here called `cursor` | other values can fill only the path and the query

[workspace]
git = "{{ event.data.repo[:200] }}"
=> pack.toml:7: no template value here called `event` | use one of `params`, `run`

[tasks.a]
push = { url = "{{ event.data.repo }}", branch = "fix" }
=> pack.toml:7: no template value here called `event` | use one of `params`, `run`

[tasks.a]
push = { branch = "fix" }
=> pack.toml:7: there is no repository to push to | give the workspace a `git`

spawn = ["helpr"]
=> pack.toml:6: there is no agent `helpr` | did you mean `helper`?

limits = { depth = 2 }
=> pack.toml:6: `depth` and `agents` bound a whole run | move them to the pack's own `limits`

limits = { usd = -1 }
=> pack.toml:6: `usd` is no amount of money | 0 or more

[tools.spawn_agent]
command = "true"
=> pack.toml:6: is the name of a built-in tool | choose another

[tasks._a]
command = "true"
=> pack.toml:6: cannot start with `_` | choose another

[tasks.a]
command = "true"
after = ["mainn"]
=> pack.toml:8: there is no task `mainn` | did you mean `main`?

[tasks.a]
command = "true"
after = ["a"]
=> pack.toml:8: `a` would have to wait for itself | remove one of the `after`s

[tasks]
a = { command = "true", after = ["b"] }
c = { command = "true", after = ["b"] }
d = { command = "true", after = ["c"] }
[tasks.b]
command = "true"
after = [
  "main",
  "d",
]
=> pack.toml:14: `b`, `c`, `d` would have to wait for each other | remove one of the `after`s

[tasks.a]
after = ["main"]
=> pack.toml:6: a task does one kind of work | one of `agent`, `command`, `tool` and `push`

[tasks.a]
command = "true"
agent = "helper"
=> pack.toml:6: a task does one kind of work | one of `agent`, `command`, `tool` and `push`

[tasks.a]
command = "true"
prompt = "Go."
=> pack.toml:6: `prompt` is for a task with `agent` | remove it

[tasks.a]
command = "true"
mission = { checks = ["true"] }
=> pack.toml:6: `mission` is for a task with `agent` | remove it

[tasks.a]
agent = "helper"
network = true
=> pack.toml:6: `network` is for a task with `command` | remove it

[tasks.a]
command = "true"
args = {}
=> pack.toml:6: `args` is for a task with `tool` | remove it

[tasks.a]
command = "true"
parallel = 2
=> pack.toml:6: `parallel` is for a task with `each` | remove it

[tasks.a]
push = { url = "https://example.com/app.git", branch = "fix" }
history = 2
=> pack.toml:6: `history` is for a task with `agent`, `command` or `tool` | remove it

[tasks.a]
command = "true"
each = "[1]"
parallel = 0
=> pack.toml:9: `parallel` cannot be 0 | from 1 to 10000

[tasks.a]
command = "true"
history = 31
=> pack.toml:8: `history` cannot be 31 | from 1 to 30

[tasks.a]
command = "true"
retries = 101
=> pack.toml:8: `retries` cannot be 101 | from 0 to 100

[tasks.a]
command = "true"
join = "any"
=> pack.toml:8: there is no choice `any` | use one of `passed`, `settled`, `always`

[tasks.a]
command = "true"
if = "event.subjct"
=> pack.toml:8: there is no part of an event called `subjct` | did you mean `subject`?

[tasks.a]
command = "true"
if = "{{ params }}"
=> pack.toml:8: the expression has a syntax error | without braces

[tasks.a]
command = "true"
if = "tasks.main.output"
=> pack.toml:8: this task does not come after `main` | add `main` to its `after`

[tasks.a]
command = "true"
after = ["main"]
if = "tasks.main.outptu"
=> pack.toml:9: there is no field of a task called `outptu` | did you mean `output`?

[tasks.a]
command = ["echo", "{{ run.name }}"]
=> pack.toml:7: there is no field of the run called `name` | use one of `id`, `project`, `link`

[tasks.run-tests]
command = "true"
[tasks.a]
command = ["echo", "{{ tasks.run-tests.output }}"]
after = ["run-tests"]
=> pack.toml:9: the `-` in `.run-tests` is read as a minus | write `['run-tests']`

[tasks.a]
command = ["echo", "{{ item }}"]
=> pack.toml:7: only a task with `each` has an `item` | add `each`

[tasks.a]
command = "true"
each = "[1]"
if = "item > 0"
=> pack.toml:9: no template value here called `item` | use one of

[tasks.a]
agent = "helper"
prompt = "{{ history }}"
=> pack.toml:8: no template value here called `history` | use one of

[tasks.a]
command = "true"
files_from = "main"
=> pack.toml:8: this task does not come after `main` | add `main` to its `after`

[tasks.a]
command = "true"
output = { type = "text" }
=> pack.toml:8: the schema is not valid | write a JSON Schema

[tasks.a]
agent = "helper"
prompt = ""
output = { type = "array" }
=> pack.toml:9: an agent's output is an object | `type = "object"`

[tasks.a]
agent = "helper"
prompt = ""
mission = { quality = "helper" }
=> pack.toml:9: nothing but the agent's own word could complete | give it `checks`, or a `completion` role

[tasks.a]
agent = "helper"
prompt = ""
mission = { completion = "judge" }
=> pack.toml:9: there is no agent `judge` | use one of `helper`

[tasks.a]
tool = "slack"
=> pack.toml:7: there is no tool `slack` | declare that tool

[[notify]]
on = ["run.ended"]
tool = "slack"
=> pack.toml:8: there is no tool `slack` | declare that tool

[[notify]]
on = ["run.endd"]
tool = "slack"
=> pack.toml:7: there is no choice `run.endd` | did you mean `run.ended`?

[tools.slack]
command = "true"
[[notify]]
on = []
tool = "slack"
=> pack.toml:8: `on` is empty | list the events

[tools.slack]
command = "true"
risk = "high"
[[notify]]
on = ["run.ended"]
tool = "slack"
=> pack.toml:11: nobody is asked about a notification | lower its `risk`

[tools.slack]
command = "true"
[[notify]]
on = ["run.ended"]
tool = "slack"
args = { text = "{{ item }}" }
=> pack.toml:11: no template value here called `item` | use one of

[tools.slack]
command = "true"
[[notify]]
on = ["run.ended"]
tool = "slack"
args = { text = "{{ event.lnk }}" }
=> pack.toml:11: no field of a notification's event called `lnk` | did you mean `link`?

[tools.slack]
command = "true"
[[notify]]
on = ["input.needed"]
tool = "slack"
args = { text = "{{ tasks.main.status }}" }
=> pack.toml:11: only a notification of `run.ended` sees `tasks` | read `event.data`

[tools.slack]
command = "true"
input = { type = "object", required = ["text"] }
[[notify]]
on = ["run.ended"]
tool = "slack"
args = { txet = "Over." }
=> pack.toml:12: `slack` needs the argument `text` | add it to `args`

[tools.slack]
command = "true"
input = { type = "object", required = ["text"] }
[tasks.tell]
tool = "slack"
=> pack.toml:9: `slack` needs the argument `text` | add it to `args`
"#;

#[track_caller]
pub(super) fn assert_mistake(result: Result<Pack, Mistake>, place: &str, cause: &str, fix: &str) {
    let Err(mistake) = result else { panic!("nobody noticed that {cause}") };
    let fits = mistake.to_string().starts_with(&format!("{place}: "))
        && mistake.cause.contains(cause)
        && mistake.fix.contains(fix);
    assert!(fits, "wanted {place}: {cause} | {fix}, and got {mistake:?}");
}

#[test]
fn a_mistake_is_told_with_its_file_line_cause_and_fix() {
    let others = [("prompt.md", ""), ("play.toml", "[[replies]]\ntxet = 'Hello.'")];
    for case in MISTAKES.trim().split("\n\n") {
        let (rest, told) = case.split_once("=> ").unwrap();
        let (place, told) = told.split_once(": ").unwrap();
        let (cause, fix) = told.split_once(" | ").unwrap();
        let toml = format!("{START}{rest}");
        assert_mistake(read(&toml, &others), place, cause, fix);
        assert_mistake(read(&format!("\u{feff}{}", toml.replace('\n', "\r\n")), &others), place, cause, fix);
    }
}

#[test]
fn so_is_a_mistake_in_the_task_or_in_the_pack_file_itself() {
    let changed = |old, new| read(&START.replace(old, new), &[]);
    assert_mistake(changed("\"helper\"", "\"helpr\""), "pack.toml:3", "no agent `helpr`", "`helper`?");
    assert_mistake(changed("hello.", "{{ secrets.key }}"), "pack.toml:4", "called `secrets`", "`params`");
    assert_mistake(read("name = 'idle'", &[]), "pack.toml:1", "has no task", "add `[tasks.main]`");

    assert_mistake(changed("name =", "name\u{a0}="), "pack.toml:1", "character U+00A0", "a plain space");

    let latin1 = Bundle::from([(PACK_FILE.into(), BundleFile::plain(&b"name = 'a'\n# caf\xe9"[..]))]);
    assert_mistake(Pack::read(latin1), "pack.toml:2", "not UTF-8", "save the file as UTF-8");
    assert_eq!(Pack::read(Bundle::new()).err().unwrap().to_string(), "there is no pack.toml");
}

#[test]
fn so_is_a_record_or_a_cursor_that_names_nothing() {
    let with = |key| read(&format!("{key}\n{START}"), &[]);
    assert_mistake(with("record = 'mainn'"), "pack.toml:1", "no task `mainn`", "`main`?");
    assert_mistake(with("cursor = 'scan.head'"), "pack.toml:1", "no task `scan`", "`main`");
    assert_mistake(with("cursor = 'main.'"), "pack.toml:1", "no part of an output", "`TASK.FIELD`");
}
