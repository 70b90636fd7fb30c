//! `pack.toml` as it is written. Spans let a mistake name its line, and editors show these comments.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::spanned::Spanned;
use super::{EffectClass, Param, Profile, Risk};
use crate::budget::Budget;
use crate::ids::Name;
use crate::letter::Happening;
use crate::mission::MissionTerms;
use crate::run::Join;
use crate::time::Span;

pub type Text = Spanned<String>;
pub type Table<T> = BTreeMap<Name, Spanned<T>>;
pub type Texts = BTreeMap<String, Text>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    pub name: Name,
    /// For people who read the pack.
    #[serde(rename = "description")]
    pub _description: Option<String>,
    /// The task whose output later runs of a series see.
    pub record: Option<Text>,
    /// `TASK` or `TASK.FIELD`: the value that a successful run leaves to the next.
    pub cursor: Option<Text>,
    /// What a whole run may spend.
    pub limits: Option<Spanned<Budget>>,
    /// What a launch gives.
    #[serde(default)]
    pub params: Table<Param>,
    /// The files that a run starts from. By default there are none.
    pub workspace: Option<Spanned<Workspace>>,
    #[serde(default)]
    pub agents: Table<Agent>,
    #[serde(default)]
    pub tools: Table<Tool>,
    #[serde(default)]
    pub tasks: Table<Task>,
    /// Calls of a tool, made when something happens in a run.
    #[serde(default)]
    pub notify: Vec<Spanned<Notify>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    /// A folder of the pack.
    pub dir: Option<Text>,
    /// A template for the URL or path of a repository.
    pub git: Option<Text>,
    /// A branch, a tag or a full commit id.
    #[serde(rename = "ref")]
    pub reference: Option<Text>,
    /// The secret that the runtime's git uses.
    pub auth: Option<Name>,
    /// A script that runs, with the network, whenever the files are laid out on a node.
    pub setup: Option<String>,
    /// Folders that stay on a node between the pack's runs.
    #[serde(default)]
    pub cache: Vec<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// A model of the node. By default, `default`.
    pub model: Option<String>,
    /// A file of fixed replies, in place of a model.
    pub script: Option<Text>,
    /// The system prompt. It is not a template.
    pub instructions: Option<String>,
    /// A file of the pack that holds the system prompt.
    pub instructions_file: Option<Text>,
    /// Folders of the pack, each with a `SKILL.md`.
    #[serde(default)]
    pub skills: Vec<Text>,
    /// Whether it is shown the workspace's `AGENTS.md`, as it is by default.
    pub agents_md: Option<bool>,
    /// `files`, `shell`, `user`, `agents`, `team`, single tools of those, and declared tools.
    #[serde(default)]
    pub tools: Vec<Text>,
    pub profile: Option<Profile>,
    /// Patterns, as in `.gitignore`, that its tools cannot read or write.
    pub deny_paths: Option<Spanned<Vec<String>>>,
    /// The agents that it may start as children.
    #[serde(default)]
    pub spawn: Vec<Text>,
    pub limits: Option<Spanned<Budget>>,
    /// Whether its shell has the network.
    #[serde(default)]
    pub network: bool,
    /// Its shell's variables, as templates.
    #[serde(default)]
    pub env: Texts,
    /// That of its shell commands.
    pub effect: Option<EffectClass>,
    /// For one shell command.
    pub timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// What the model is told.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema of its arguments, with `type = "object"`.
    pub input: Option<Spanned<Value>>,
    pub http: Option<Spanned<Http>>,
    pub nats: Option<Spanned<Nats>>,
    pub command: Option<Spanned<Command>>,
    pub mcp: Option<Spanned<Mcp>>,
    #[serde(default)]
    pub network: bool,
    #[serde(default)]
    pub env: Texts,
    pub effect: Option<EffectClass>,
    /// With `high`, a person approves each call.
    #[serde(default)]
    pub risk: Risk,
    /// After this long, an unanswered approval is denied.
    pub approval_timeout: Option<Span>,
    /// For one try.
    pub timeout: Option<Span>,
    /// A probe, which finds out whether a call that was cut off took effect.
    pub confirm: Option<Spanned<Confirm>>,
    /// For single tools of an MCP server.
    #[serde(default)]
    pub overrides: BTreeMap<Text, Override>,
}

/// Where one tool of an MCP server differs from the rest.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub effect: Option<EffectClass>,
    pub risk: Option<Risk>,
    pub approval_timeout: Option<Span>,
    pub timeout: Option<Span>,
    pub confirm: Option<Spanned<Confirm>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    pub command: Option<Spanned<Command>>,
    pub url: Option<Text>,
    #[serde(default)]
    pub headers: Texts,
    pub start_timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nats {
    pub subject: Text,
    #[serde(default)]
    pub headers: Texts,
    pub body: Option<Spanned<Value>>,
    pub ok: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// By default, `POST` for a tool and `GET` for a probe.
    pub method: Option<Text>,
    /// A template. `args` can fill only the path and the query.
    pub url: Text,
    #[serde(default)]
    pub headers: Texts,
    /// A table of templates, or one string. By default, the arguments as JSON.
    pub body: Option<Spanned<Value>>,
    /// An expression over `status` and `body`. By default, any 2xx.
    pub ok: Option<Text>,
}

/// A script for `sh -c`, which is never templated, or a list of templates that give one argument each.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "this is not a command; write a string for `sh -c`, or a list of arguments")]
pub enum Command {
    Script(String),
    Arguments(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confirm {
    pub http: Option<Spanned<Http>>,
    pub nats: Option<Spanned<Nats>>,
    /// An expression over `status` and `body`.
    pub happened: Option<Text>,
    /// It exits with 0 if the call happened, and with 3 if it did not.
    pub command: Option<Spanned<Command>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub agent: Option<Text>,
    /// A template for the agent's first message.
    pub prompt: Option<Text>,
    /// The checks and reviews that must pass before the task does.
    pub mission: Option<Spanned<MissionTerms>>,
    pub command: Option<Spanned<Command>>,
    pub network: Option<bool>,
    pub env: Option<Texts>,
    pub effect: Option<EffectClass>,
    /// A declared tool, called with `args`.
    pub tool: Option<Text>,
    pub args: Option<Spanned<Value>>,
    /// Commits the task's files, and pushes them to a branch.
    pub push: Option<Spanned<Push>>,
    /// The tasks that must settle first.
    #[serde(default)]
    pub after: Vec<Text>,
    /// An expression. If it is false, the task is skipped.
    #[serde(rename = "if")]
    pub condition: Option<Text>,
    /// Which endings of the tasks before it let it start.
    #[serde(default)]
    pub join: Join,
    /// An expression that gives a list. The task runs once for each `item`.
    pub each: Option<Text>,
    /// How many items at once.
    pub parallel: Option<Spanned<usize>>,
    /// The tasks whose files it starts from. By default, its `after`.
    pub files_from: Option<Spanned<Names>>,
    /// Labels that its engine must have.
    #[serde(default)]
    pub needs: Vec<Name>,
    /// With `false`, its failure does not fail the run.
    pub required: Option<bool>,
    /// How many more tries it gets.
    pub retries: Option<Spanned<u32>>,
    /// For each try of each item.
    pub timeout: Option<Span>,
    pub limits: Option<Spanned<Budget>>,
    /// A JSON Schema that its output must fit.
    pub output: Option<Spanned<Value>>,
    /// How many earlier runs of the series it is shown.
    pub history: Option<Spanned<usize>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "this names no tasks; write a task's name, or a list of them")]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Push {
    pub branch: Text,
    pub message: Option<Text>,
    pub url: Option<Text>,
    pub auth: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    pub on: Vec<Happening>,
    pub tool: Text,
    pub args: Option<Spanned<Value>>,
}
