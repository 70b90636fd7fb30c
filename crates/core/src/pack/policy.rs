//! What an agent may do: the checks that every call passes, in their order.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mcp::ServerAccess;
use super::skill::Skill;
use super::tool::Action;
use super::{EffectClass, Risk, RuntimeCall, Tool};
use crate::conversation::{Briefing, Script, ToolCall, ToolResult};
use crate::ids::Name;
use crate::paths::PathPolicy;
use crate::run::RolePlan;
use crate::time::Span;

/// One of a pack's `[agents]`.
#[derive(Clone)]
pub struct Role {
    pub(super) instructions: String,
    pub(super) skills: Arc<[Skill]>,
    pub reads_agents_md: bool,
    pub script: Option<Arc<Script>>,
    pub(super) tools: Vec<Arc<Tool>>,
    /// Their tools are not among `tools` until it is [equipped](Self::equipped).
    pub(super) servers: Vec<ServerAccess>,
    /// Runs its Mission's checks.
    pub check: Arc<Tool>,
    /// The roles that it may start.
    pub(super) spawns: Vec<Name>,
    pub(super) profile: Profile,
    pub paths: PathPolicy,
    pub(super) plan: RolePlan,
}

/// The strongest effect that an agent's calls may have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Read,
    Write,
    Full,
}

impl Profile {
    pub(super) fn refuses(self, effect: EffectClass) -> Option<&'static str> {
        match self {
            Self::Read if effect > EffectClass::Read => Some("`read` lets it change nothing"),
            Self::Write if effect > EffectClass::Workspace => {
                Some("`write` lets it change only its workspace")
            }
            _ => None,
        }
    }
}

/// How a node runs commands.
#[derive(Clone, Copy, PartialEq)]
pub enum Confinement {
    Sandboxed,
    /// There is no sandbox, so a person approves each command.
    Unconfined,
    /// There is no sandbox, and the operator accepts that.
    Trusted,
}

impl Confinement {
    /// Only a sandbox holds a command to the effect that it declares.
    pub(super) fn effect_of(self, tool: &Tool) -> EffectClass {
        if tool.is_command() && self != Self::Sandboxed { EffectClass::External } else { tool.effect }
    }
}

/// What bears on a call, besides the pack.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub confinement: Confinement,
    pub dry_run: bool,
}

/// What policy made of a call. It is stored with the reply, so recovery needs no second opinion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ruling {
    /// The call is not made, and this is its result.
    Withheld(ToolResult),
    Question,
    ForTheRuntime(Box<RuntimeCall>),
    Allowed(Terms),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub effect: EffectClass,
    pub timeout: Span,
    pub needs_approval: bool,
    pub approval_timeout: Option<Span>,
    pub has_probe: bool,
    /// It is a request to a server, which goes on even if this node does not.
    pub remote: bool,
    /// The ruling relied on a sandbox, so a node without one must not make the call.
    pub sandboxed: bool,
}

impl Terms {
    /// Of work that the runtime does on an agent's files and blobs.
    pub(crate) fn of_a_chore(writes: bool) -> Self {
        let effect = if writes { EffectClass::Workspace } else { EffectClass::Read };
        Self {
            effect,
            timeout: Span::ZERO,
            needs_approval: false,
            approval_timeout: None,
            has_probe: false,
            remote: false,
            sandboxed: false,
        }
    }
}

impl Role {
    /// It may do nothing that one of its ancestors may not.
    pub(super) fn under(&self, ancestors: &[&Arc<Self>], finish: Option<Arc<Tool>>) -> Self {
        let mut role = self.clone();
        for ancestor in ancestors {
            role.profile = role.profile.min(ancestor.profile);
            role.paths.also_deny(&ancestor.paths);
        }
        role.servers.iter_mut().for_each(|server| server.profile = role.profile);
        role.tools.extend(finish);
        role
    }

    pub fn briefing(&self) -> Briefing {
        let usable = self.tools.iter().filter(|tool| self.profile.refuses(tool.effect).is_none());
        let has_a_shell = usable.clone().any(|tool| matches!(tool.action, Action::Shell(_)));
        let tools = usable.map(|tool| tool.schema()).collect();
        let mut briefing = Briefing { system: self.instructions.clone(), tools };
        self.skills.iter().for_each(|skill| briefing.append(&skill.compose(has_a_shell)));
        briefing
    }

    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub fn rule(&self, call: &ToolCall, circumstances: Circumstances) -> Ruling {
        let ruling =
            self.check(call, circumstances.confinement).and_then(|(tool, arguments)| match tool.action {
                Action::Runtime(read) => {
                    read(self, &arguments).map(|asked| Ruling::ForTheRuntime(asked.into()))
                }
                _ => Ok(weigh(tool, circumstances)),
            });
        ruling.unwrap_or_else(|reason| Ruling::Withheld(ToolResult::refused(reason)))
    }

    /// The namespace, profile, schema and path checks.
    fn check(&self, call: &ToolCall, confinement: Confinement) -> Result<(&Tool, Value), String> {
        let tool = self.tool(&call.name).ok_or_else(|| {
            let names: Vec<_> = self.briefing().tools.into_iter().map(|tool| tool.name).collect();
            format!("this agent has no tool `{:.80}`; its tools are [{}]", call.name, names.join(", "))
        })?;
        if let Some(limit) = self.profile.refuses(confinement.effect_of(tool)) {
            let aggravation = match self.profile.refuses(tool.effect) {
                Some(_) => "",
                None => ", and this node has no sandbox to hold the command to that",
            };
            return Err(format!(
                "this agent may not call `{}`, because its profile {limit}{aggravation}",
                tool.name
            ));
        }
        let arguments = call.parse_arguments()?;
        if let Some(faults) = misfit(tool.validator(), &arguments, "arguments") {
            return Err(format!("the arguments do not fit the tool's schema: {faults}"));
        }
        if let (Action::File, Some(path)) = (&tool.action, arguments["path"].as_str()) {
            self.paths.check(Path::new(path)).map_err(|refusal| refusal.to_string())?;
        }
        Ok((tool, arguments))
    }
}

/// The first few ways in which a value, called `what`, does not fit a schema.
pub(super) fn misfit(schema: &jsonschema::Validator, value: &Value, what: &str) -> Option<String> {
    (!schema.is_valid(value)).then(|| {
        let faults = schema
            .iter_errors(value)
            .take(5)
            .map(|fault| format!("{what}{}: {:.300}", fault.instance_path(), fault.to_string()));
        faults.collect::<Vec<_>>().join("; ")
    })
}

/// The risk and approval checks.
pub(super) fn weigh(tool: &Tool, Circumstances { confinement, dry_run }: Circumstances) -> Ruling {
    if matches!(tool.action, Action::AskUser) {
        return Ruling::Question;
    }
    let (is_command, effect) = (tool.is_command(), confinement.effect_of(tool));
    if dry_run && effect > EffectClass::Workspace {
        return Ruling::Withheld(ToolResult::ok(
            "This is a dry run, so the call was not sent. Go on as if it had succeeded.",
        ));
    }
    Ruling::Allowed(Terms {
        effect,
        timeout: tool.timeout,
        needs_approval: tool.risk == Risk::High || (is_command && confinement == Confinement::Unconfined),
        approval_timeout: tool.approval_timeout,
        has_probe: tool.probe.is_some(),
        remote: tool.is_remote(),
        sandboxed: is_command && confinement == Confinement::Sandboxed,
    })
}
