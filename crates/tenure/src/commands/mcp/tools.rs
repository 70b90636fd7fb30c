//! The tools that an assistant is offered. The comments here are the descriptions that it reads.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value};
use tenure_core::ids::{Address, Name, PendingId, RunId};
use tenure_core::view::RunStatus;

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// List the packs that can be launched, with their parameters.
    ListPacks {},
    /// Start a run of a published pack, and give the run.
    LaunchRun {
        /// A pack's name, or name@revision.
        pack: String,
        #[serde(default)]
        params: Map<String, Value>,
        /// Use this model of the node's config for all its agents.
        model: Option<String>,
        /// The same key gives the same run, so that the call is safe to repeat.
        key: Option<String>,
        /// Show outside calls, and send none.
        #[serde(default)]
        dry_run: bool,
        /// Wait up to this long for the run to end or to need a person.
        #[serde(default)]
        wait_seconds: u16,
    },
    /// Give a run's status, output, tasks and agents, and what it needs from a person.
    GetRun {
        run: RunId,
        /// Wait up to this long for the run to end or to need a person.
        #[serde(default)]
        wait_seconds: u16,
    },
    /// List runs, the newest first.
    ListRuns {
        status: Option<RunStatus>,
        /// Only those that this standing launch fired.
        standing: Option<Name>,
        pack: Option<Name>,
        /// Who launched them.
        owner: Option<String>,
        /// A duration such as 24h, or a time.
        since: Option<String>,
        /// 20 by default.
        limit: Option<u8>,
    },
    /// Give the last events of a run or of one agent: what was said, each call and its result.
    ReadLogs {
        /// RUN, or RUN/TASK/ITEM… for one agent.
        address: Address,
        /// 40 by default.
        limit: Option<u8>,
        /// Leave out this many of the newest, to read further back.
        #[serde(default)]
        skip: u16,
    },
    /// Give what an agent has changed in its files, as a patch.
    ReadDiff {
        /// RUN, or RUN/TASK/ITEM… for one agent.
        address: Address,
        /// Go on from this byte of a long patch.
        #[serde(default)]
        offset: usize,
    },
    /// List the approvals, questions and faults that wait for a person.
    ListPending { run: Option<RunId> },
    /// Tell an agent something at its next turn.
    MessageAgent {
        /// RUN/TASK/ITEM…, or RUN for its only root agent.
        address: Address,
        text: String,
        /// Have it leave what it is doing for this.
        #[serde(default)]
        redirect: bool,
    },
    /// Steer a run or an agent. `interrupt` cuts off an agent's work, and `pause` lets its call finish; `resume`
    /// goes on after either. `retry` starts again one that failed. `close` ends an agent, and `reopen` undoes
    /// that. `stop` ends the whole run for good.
    ControlRun {
        /// RUN, or RUN/TASK/ITEM… for one agent.
        address: Address,
        action: Action,
    },
    /// Answer a pending item of kind `question`.
    AnswerQuestion { id: PendingId, text: String },
    /// Refuse a pending item of kind `approval`. The agent is told, and goes on.
    DenyCall { id: PendingId, reason: Option<String> },
    /// Let a pending item of kind `approval` go ahead. Do so only on the user's word.
    ApproveCall { id: PendingId },
    /// Settle a call that may or may not have taken effect, or a halted agent. Do so only on the user's word.
    ResolvePending {
        id: PendingId,
        how: How,
        /// With `happened`: what the agent gets as the call's result.
        result: Option<String>,
    },
    /// Raise a budget that is spent, and go on. Do so only on the user's word.
    RaiseBudget {
        /// RUN, or RUN/TASK/ITEM… for one agent.
        address: Address,
        tokens: Option<u64>,
        usd: Option<f64>,
        turns: Option<u64>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Interrupt,
    Pause,
    Resume,
    Retry,
    Close,
    Reopen,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum How {
    Happened,
    Retry,
    Fail,
}

/// Each lets a run do what its pack leaves to a person.
pub fn acts_for_the_person(tool: &str) -> bool {
    matches!(tool, "approve_call" | "resolve_pending" | "raise_budget")
}

pub fn offered(allows_approvals: bool) -> Vec<Tool> {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<Request>().to_value();
    let tool = |call: &Value| {
        let name = call["properties"]["name"]["const"].as_str()?;
        let mut input = call["properties"]["arguments"].as_object()?.clone();
        // Some providers refuse a tool without it.
        input.entry("properties").or_insert_with(|| Map::new().into());
        let only_reads = ["list_", "get_", "read_"].iter().any(|verb| name.starts_with(verb));
        let tool = Tool::new(name.to_owned(), call["description"].as_str()?.replace('\n', " "), input);
        Some(tool.with_annotations(ToolAnnotations::new().read_only(only_reads)))
    };
    let all = schema["oneOf"].as_array().into_iter().flatten();
    let tools = all.map(|call| tool(call).expect("each call has a name, arguments and a description"));
    tools.filter(|tool| allows_approvals || !acts_for_the_person(&tool.name)).collect()
}
