//! Reads a pack's `[tools]`.

use std::ops::Range;
use std::sync::Arc;

use serde_json::json;

use super::command::{Environment, Program};
use super::mcp::{Handling, Server, ServerAccess, Transport};
use super::read::Reader;
use super::request::{Headers, Request};
use super::spanned::Spanned;
use super::tool::{Action, COMMAND_TIMEOUT, Probe};
use super::url_template::UrlTemplate;
use super::variables::sees;
use super::{EffectClass, Tool, builtin, syntax};
use crate::ids::Name;
use crate::mistake::Mistake;
use crate::template::Expression;
use crate::time::Span;

const REQUEST_TIMEOUT: Span = Span::seconds(30);
const MCP_TIMEOUT: Span = Span::seconds(60);

#[derive(Default)]
pub(super) struct Declared {
    pub tools: Vec<Arc<Tool>>,
    pub servers: Vec<Arc<Server>>,
}

impl Declared {
    /// The server that `SERVER` or `SERVER_TOOL` names, and the tool if it names one.
    pub fn server_of<'n>(&self, name: &'n str) -> Option<(&Arc<Server>, Option<&'n str>)> {
        let named = self.servers.iter().filter_map(|server| match name.strip_prefix(&*server.name)? {
            "" => Some((server, None)),
            rest => Some((server, Some(rest.strip_prefix('_').filter(|tool| !tool.is_empty())?))),
        });
        named.max_by_key(|(server, _)| server.name.len())
    }
}

impl Reader<'_> {
    pub(super) fn declared(&self) -> Result<Declared, Mistake> {
        let mut declared = Declared::default();
        for (name, spanned) in &self.pack.tools {
            let tool = spanned.get_ref();
            if builtin::is_reserved(name) {
                let cause = format!("`{name}` is the name of a built-in tool");
                return self.refuse(spanned.span(), cause, "choose another");
            }
            let (action, timeout) = match (&tool.http, &tool.nats, &tool.command, &tool.mcp) {
                (Some(http), None, None, None) => {
                    (Action::Request(Request::http(self, http.get_ref(), "POST")?.into()), REQUEST_TIMEOUT)
                }
                (None, Some(nats), None, None) => {
                    (Action::Request(Request::nats(self, nats.get_ref())?.into()), REQUEST_TIMEOUT)
                }
                (None, None, Some(command), None) => {
                    let environment = Environment::read(self, &tool.env, tool.network, sees::CALL)?;
                    (Action::Command(Program::read(self, command, sees::CALL)?, environment), COMMAND_TIMEOUT)
                }
                (None, None, None, Some(mcp)) => {
                    declared.servers.push(self.server(name, spanned, mcp)?.into());
                    continue;
                }
                _ => {
                    let cause = format!("the tool `{name}` needs one way to run");
                    return self.refuse(
                        spanned.span(),
                        cause,
                        "give it one of `http`, `command`, `nats` and `mcp`",
                    );
                }
            };
            declared.tools.push(self.single_tool(name, spanned, action, timeout)?.into());
        }
        Ok(declared)
    }

    /// The tool that a task or a notification calls.
    pub(super) fn tool_named(&self, name: &syntax::Text, declared: &Declared) -> Result<Arc<Tool>, Mistake> {
        let wanted = name.get_ref();
        match (declared.tools.iter().find(|tool| tool.name == *wanted), declared.server_of(wanted)) {
            (Some(tool), _) => Ok(tool.clone()),
            (None, Some((server, Some(tool)))) => Ok(ServerAccess::sole_tool(server, tool).into()),
            (None, Some((_, None))) => self.refuse(
                name.span(),
                format!("`{wanted}` is an MCP server"),
                format!("name one of its tools, as `{wanted}_TOOL`"),
            ),
            (None, None) => {
                Err(self.place(name.span(), Mistake::unknown("tool", wanted, self.pack.tools.keys())))
            }
        }
    }

    fn single_tool(
        &self,
        name: &Name,
        spanned: &Spanned<syntax::Tool>,
        action: Action,
        timeout: Span,
    ) -> Result<Tool, Mistake> {
        let tool = spanned.get_ref();
        if let Some(overridden) = tool.overrides.keys().next() {
            return self.refuse(overridden.span(), "`overrides` is for a tool with `mcp`", "remove it");
        }
        let effect = self.effect(tool.effect, tool.command.is_some(), spanned.span())?;
        let probe = self.probe(tool.confirm.as_ref(), tool)?;
        let input = tool
            .input
            .clone()
            .unwrap_or_else(|| Spanned::new(spanned.span(), json!({"type": "object", "properties": {}})));
        let (validator, input) = (self.schema(&input, "a tool's input", true)?, input.into_inner());
        Ok(Tool {
            name: name.to_string(),
            namespace: name.to_string(),
            description: tool.description.clone(),
            input,
            validator: validator.into(),
            effect,
            risk: tool.risk,
            approval_timeout: tool.approval_timeout,
            timeout: tool.timeout.unwrap_or(timeout),
            action,
            probe,
            secrets: self.uses.take_secrets(),
        })
    }

    fn server(
        &self,
        name: &Name,
        spanned: &Spanned<syntax::Tool>,
        mcp: &Spanned<syntax::Mcp>,
    ) -> Result<Server, Mistake> {
        let (entry, syntax::Mcp { command, url, headers, start_timeout }) =
            (spanned.get_ref(), mcp.get_ref());
        if let Some(input) = &entry.input {
            return self.refuse(
                input.span(),
                "an MCP server gives its tools' schemas itself",
                "remove `input`",
            );
        }
        if let Some(confirm) = &entry.confirm {
            return self.refuse(
                confirm.span(),
                "a probe is for one tool",
                "move it to `overrides.TOOL.confirm`",
            );
        }
        let transport = match (command, url) {
            (Some(command), None) if headers.is_empty() => Transport::Command(
                Program::read(self, command, sees::ENV)?,
                Environment::read(self, &entry.env, entry.network, sees::ENV)?,
            ),
            (None, Some(url)) => Transport::Url(
                UrlTemplate::read(self, url, sees::ENV)?,
                Headers::read(self, headers, sees::ENV)?,
            ),
            _ => {
                let fix = "give it either `command`, or `url` and any `headers`";
                return self.refuse(
                    mcp.span(),
                    format!("the server `{name}` needs one way to be reached"),
                    fix,
                );
            }
        };
        let usual = Handling {
            effect: self.effect(entry.effect, command.is_some(), spanned.span())?,
            risk: entry.risk,
            approval_timeout: entry.approval_timeout,
            timeout: entry.timeout.unwrap_or(MCP_TIMEOUT),
            probe: None,
        };
        let overrides = entry.overrides.iter().map(|(tool, own)| {
            let handling = Handling {
                effect: self.effect(own.effect.or(entry.effect), command.is_some(), tool.span())?,
                risk: own.risk.unwrap_or(usual.risk),
                approval_timeout: own.approval_timeout.or(usual.approval_timeout),
                timeout: own.timeout.unwrap_or(usual.timeout),
                probe: self.probe(own.confirm.as_ref(), entry)?,
            };
            Ok((tool.get_ref().clone(), handling))
        });
        Ok(Server {
            name: name.clone(),
            transport,
            start_timeout: start_timeout.unwrap_or(MCP_TIMEOUT),
            overrides: overrides.collect::<Result<_, Mistake>>()?,
            usual,
            secrets: self.uses.take_secrets(),
        })
    }

    fn effect(
        &self,
        given: Option<EffectClass>,
        is_a_command: bool,
        span: Range<usize>,
    ) -> Result<EffectClass, Mistake> {
        match given.unwrap_or(EffectClass::External) {
            EffectClass::Workspace if !is_a_command => self.refuse(
                span,
                "only a command can change the workspace",
                "use `read`, `idempotent` or `external`",
            ),
            effect => Ok(effect),
        }
    }

    fn probe(
        &self,
        confirm: Option<&Spanned<syntax::Confirm>>,
        tool: &syntax::Tool,
    ) -> Result<Option<Arc<Probe>>, Mistake> {
        let Some(confirm) = confirm else { return Ok(None) };
        let (request, happened) = match confirm.get_ref() {
            syntax::Confirm { http: Some(http), nats: None, happened: Some(happened), command: None } => {
                (Request::http(self, http.get_ref(), "GET")?, happened)
            }
            syntax::Confirm { http: None, nats: Some(nats), happened: Some(happened), command: None } => {
                (Request::nats(self, nats.get_ref())?, happened)
            }
            syntax::Confirm { http: None, nats: None, happened: None, command: Some(command) } => {
                let environment = Environment::read(self, &tool.env, tool.network, sees::CALL)?;
                return Ok(Some(
                    Probe::Command(Program::read(self, command, sees::CALL)?, environment).into(),
                ));
            }
            _ => {
                let fix = "give it `happened` with `http` or `nats`, or only `command`";
                return self.refuse(confirm.span(), "the probe is incomplete", fix);
            }
        };
        Ok(Some(Arc::new(Probe::Request {
            request: request.into(),
            happened: self.expression(happened, Expression::strict_condition, sees::REPLY)?,
            despite_404: self.expression(happened, Expression::condition, sees::REPLY)?,
        })))
    }
}
