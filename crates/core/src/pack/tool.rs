//! A tool, and how a call of it becomes an operation.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::command::{Environment, Program, under_sh};
use super::mcp::ServerAccess;
use super::request::Request;
use super::skill::{self, Skill};
use super::{Setting, team};
use crate::conversation::ToolSchema;
use crate::ids::{CallKey, Name};
use crate::operation::{CommandLine, McpCall, Operation, Push};
use crate::secrets::ProjectSecrets;
use crate::template::{Expression, Scope, Template, TemplateError};
use crate::time::Span;

pub(super) const COMMAND_TIMEOUT: Span = Span::seconds(600);

/// What a call can change, and so what may be done when it is cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EffectClass {
    Read,
    Workspace,
    Idempotent,
    External,
}

impl EffectClass {
    pub(super) fn of_a_command(has_the_network: bool) -> Self {
        if has_the_network { Self::External } else { Self::Workspace }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Low,
    #[default]
    Medium,
    High,
}

pub struct Tool {
    pub name: String,
    pub(super) namespace: String,
    pub(super) description: String,
    pub(super) input: Value,
    /// Each role has some twenty built-in tools to choose from, and most are never called.
    pub(super) validator: OnceLock<jsonschema::Validator>,
    pub(super) effect: EffectClass,
    pub(super) risk: Risk,
    pub(super) approval_timeout: Option<Span>,
    pub(super) timeout: Span,
    pub(super) action: Action,
    pub(super) probe: Option<Arc<Probe>>,
    pub(super) secrets: BTreeSet<Name>,
}

pub(super) enum Action {
    File,
    AskUser,
    Shell(Environment),
    Command(Program, Environment),
    Request(Box<Request>),
    /// With the server's own name for the tool.
    Mcp(ServerAccess, String),
    ReadSkillFile(Arc<[Skill]>),
    Push(Box<PushTemplate>),
    Runtime(team::Reading),
}

pub(super) struct PushTemplate {
    pub url: Template,
    pub auth: Option<Name>,
    pub branch: Template,
    pub message: Template,
}

pub(super) enum Probe {
    /// Both expressions are the pack's `happened`. A 404 is bound to lack the fields that it looks for.
    /// A 2xx that lacks them may be a login page or an error, and proves nothing.
    Request {
        request: Box<Request>,
        happened: Expression,
        despite_404: Expression,
    },
    Command(Program, Environment),
}

/// Why these arguments make no operation.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(pub(super) String);

impl From<TemplateError> for Unfit {
    fn from(error: TemplateError) -> Self {
        Self(format!("a template failed on these values ({error})"))
    }
}

/// One call, and all that its templates may see.
pub struct CallScope<'a> {
    pub setting: &'a Setting,
    pub item: Option<&'a Value>,
    pub args: &'a Value,
    pub key: CallKey,
    pub secrets: &'a ProjectSecrets,
}

impl CallScope<'_> {
    fn values(&self) -> Value {
        json!({"item": self.item, "args": self.args, "call": {"key": self.key}})
    }

    fn input(&self) -> String {
        self.setting.json_with(&self.values())
    }

    fn with(&self, more: impl IntoIterator<Item = (&'static str, Value)>) -> Scope {
        let mut values = self.values();
        more.into_iter().for_each(|(name, value)| values[name] = value);
        self.setting.scope().with(values)
    }

    pub(super) fn with_reply(&self, status: u16, body: &str) -> Scope {
        self.with([
            ("status", status.into()),
            ("body", serde_json::from_str(body).unwrap_or_else(|_| body.into())),
        ])
    }
}

/// Most calls fill in no template, and so never pay for a scope.
pub(super) struct LazyScope<'a> {
    call: &'a CallScope<'a>,
    has_secrets: bool,
    scope: OnceCell<Scope>,
}

impl<'a> LazyScope<'a> {
    pub fn new(call: &'a CallScope<'a>) -> Self {
        Self { call, has_secrets: true, scope: OnceCell::new() }
    }

    pub fn without_secrets(call: &'a CallScope<'a>) -> Self {
        Self { has_secrets: false, ..Self::new(call) }
    }

    pub fn get(&self) -> &Scope {
        self.scope
            .get_or_init(|| self.call.with(self.has_secrets.then(|| ("secrets", json!(self.call.secrets)))))
    }
}

impl Tool {
    pub(super) fn builtin(
        namespace: &str,
        name: &str,
        about: &str,
        input: Value,
        effect: EffectClass,
        action: Action,
    ) -> Self {
        Self {
            name: name.into(),
            namespace: namespace.into(),
            description: about.into(),
            validator: OnceLock::new(),
            input,
            effect,
            risk: Risk::Low,
            approval_timeout: None,
            timeout: COMMAND_TIMEOUT,
            action,
            probe: None,
            secrets: BTreeSet::new(),
        }
    }

    pub(super) fn validator(&self) -> &jsonschema::Validator {
        self.validator
            .get_or_init(|| jsonschema::validator_for(&self.input).expect("built-in schemas are valid"))
    }

    pub(super) fn is_command(&self) -> bool {
        matches!(self.action, Action::Shell(_) | Action::Command(..))
            || self.server().is_some_and(ServerAccess::is_a_command)
    }

    /// Whether its calls go on even if this node does not.
    pub(super) fn is_remote(&self) -> bool {
        matches!(self.action, Action::Request(_) | Action::Mcp(..)) && !self.is_command()
    }

    /// The MCP server that it belongs to.
    pub fn server(&self) -> Option<&ServerAccess> {
        match &self.action {
            Action::Mcp(server, _) => Some(server),
            _ => None,
        }
    }

    pub(super) fn schema(&self) -> ToolSchema {
        ToolSchema {
            name: self.name.clone(),
            description: self.description.clone(),
            input: self.input.to_string(),
        }
    }

    pub fn operation(&self, call: &CallScope<'_>) -> Result<Operation, Unfit> {
        let scope = LazyScope::new(call);
        let writes = self.effect > EffectClass::Read;
        match &self.action {
            Action::File => serde_json::from_value(json!({&self.name: call.args}))
                .map(Operation::File)
                .map_err(|error| Unfit(error.to_string())),
            Action::AskUser | Action::Runtime(_) => Err(Unfit("no engine can answer this call".into())),
            Action::Push(push) => Ok(Operation::Push(Push {
                url: push.url.render(scope.get())?,
                token: push.auth.as_ref().and_then(|secret| call.secrets.get(secret)).cloned(),
                branch: push.branch.render(scope.get())?,
                message: push.message.render(scope.get())?,
            })),
            Action::Shell(environment) => {
                let argv = under_sh(call.args["command"].as_str().unwrap_or_default());
                self.command(argv, environment, &scope, None, writes)
            }
            Action::Command(program, environment) => {
                self.command(program.argv(scope.get())?, environment, &scope, Some(call.input()), writes)
            }
            Action::Request(request) => request.operation(call, self.timeout),
            Action::Mcp(_, tool) => Ok(Operation::Mcp(McpCall {
                tool: tool.clone(),
                arguments: call.args.as_object().cloned().unwrap_or_default(),
                key: call.key,
                timeout: self.timeout,
            })),
            Action::ReadSkillFile(skills) => skill::quote(skills, call.args).map(Operation::Quote),
        }
    }

    pub fn probe(&self, call: &CallScope<'_>) -> Result<Operation, Unfit> {
        let scope = LazyScope::new(call);
        match self.probe.as_deref() {
            Some(Probe::Request { request, .. }) => request.operation(call, self.timeout),
            Some(Probe::Command(program, environment)) => {
                self.command(program.argv(scope.get())?, environment, &scope, Some(call.input()), false)
            }
            None => Err(Unfit("the tool has no probe".into())),
        }
    }

    fn command(
        &self,
        argv: Vec<String>,
        environment: &Environment,
        scope: &LazyScope<'_>,
        input: Option<String>,
        writes: bool,
    ) -> Result<Operation, Unfit> {
        Ok(Operation::Command(CommandLine {
            argv,
            env: environment.render(scope.get())?,
            input,
            network: environment.network,
            writes,
            timeout: self.timeout,
        }))
    }
}
