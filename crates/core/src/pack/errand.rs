//! The one call of a command, tool or push task, or of a `notify`, and the output that it gives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};

use super::command::{Environment, Program};
use super::declared::Declared;
use super::policy::{misfit, weigh};
use super::read::Reader;
use super::request::JsonTemplate;
use super::spanned::Spanned;
use super::tool::{Action, PushTemplate};
use super::variables::sees;
use super::{Circumstances, EffectClass, Ruling, Setting, Tool, ToolEnd, builtin, syntax};
use crate::agent::{Brief, Product};
use crate::conversation::{ToolCall, ToolResult};
use crate::letter::{Exit, Needs};
use crate::limits::{Limits, within};
use crate::mistake::Mistake;
use crate::operation::CommandEnd;
use crate::redact::Redactor;
use crate::template::Escape;
use crate::text::{abridged, json_or_text, parse_json, tail};
use crate::time::Span;

const LOG_TAIL_BYTES: usize = 4_096;
const REASON_BYTES: usize = 500;

pub struct Errand {
    pub tool: Arc<Tool>,
    pub(super) arguments: Option<JsonTemplate>,
    pub(super) output: Option<jsonschema::Validator>,
    /// Its output is then the file `TENURE_OUTPUT`, and never its log.
    pub is_command_task: bool,
}

impl Errand {
    pub(super) fn needs(&self) -> Needs {
        Needs { secrets: self.tool.secrets.iter().cloned().collect(), ..Needs::default() }
    }

    pub(super) fn brief(
        &self,
        setting: &Setting,
        item: Option<&Value>,
        circumstances: Circumstances,
        redactor: &Redactor,
    ) -> Result<Brief, String> {
        let arguments =
            self.arguments.as_ref().map(|shape| shape.render(&setting.scope_of(item))).transpose();
        let arguments = arguments
            .map_err(|error| format!("its `args` cannot be filled in: {error}"))?
            .unwrap_or_else(|| json!({}));
        if let Some(faults) = misfit(self.tool.validator(), &arguments, "args") {
            return Err(format!("its `args` do not fit the schema of `{}`: {faults}", self.tool.name));
        }
        let call = ToolCall {
            id: String::new(),
            name: self.tool.name.clone(),
            arguments: redactor.redacted(arguments.to_string()),
        };
        let ruling = match weigh(&self.tool, circumstances) {
            Ruling::Withheld(_) => Ruling::Withheld(ToolResult::ok("")),
            ruling => ruling,
        };
        Ok(Brief::Errand { call, ruling })
    }

    /// How the command of a command task ended.
    pub fn judge_exit(
        &self,
        end: CommandEnd,
        effect: EffectClass,
        limits: &Limits,
        redactor: &Redactor,
    ) -> (ToolEnd, Option<Product>) {
        let cut_short = self.tool.why_cut_short(&end);
        let (code, log, output) = match end {
            CommandEnd::Exited { code, log, output } => (Some(code), log, output),
            CommandEnd::TimedOut { log } | CommandEnd::Flooded { log }
                if effect <= EffectClass::Workspace =>
            {
                (None, log, None)
            }
            end => return (self.tool.judge_exit(end, effect), None),
        };
        let log_tail = tail(&redactor.redacted(log), LOG_TAIL_BYTES).to_owned();
        let last_words = log_tail
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| format!(": {}", abridged(line.trim(), REASON_BYTES)))
            .unwrap_or_default();
        let output =
            match (code, output.as_deref().map_or("", |text| text.trim_start_matches('\u{feff}').trim())) {
                (Some(0), "") => Ok(Value::Null),
                // A vast one has been cut, and only for that reason is no JSON.
                (Some(0), text) => parse_json(text).or_else(|fault| {
                    check_size(text, limits)?;
                    Err(format!("what the command wrote to TENURE_OUTPUT is {fault}"))
                }),
                (Some(code), _) => Err(format!("the command exited with code {code}{last_words}")),
                (None, _) => Err(cut_short),
            };
        self.conclude(output, log_tail.clone(), Some(Exit { code, log_tail }), limits, redactor)
    }

    /// How any other errand ended. Its output is the result: as JSON if it is that, and else as text.
    pub fn judge_result(
        &self,
        end: ToolEnd,
        limits: &Limits,
        redactor: &Redactor,
    ) -> (ToolEnd, Option<Product>) {
        let ToolEnd::Done(ToolResult { text, is_error, .. }) = end else { return (end, None) };
        let text = redactor.redacted(text);
        let output = match is_error {
            true => Err(abridged(&text, REASON_BYTES).into_owned()),
            false => Ok(json_or_text(&text)),
        };
        self.conclude(output, abridged(&text, LOG_TAIL_BYTES).into_owned(), None, limits, redactor)
    }

    fn conclude(
        &self,
        output: Result<Value, String>,
        shown: String,
        exit: Option<Exit>,
        limits: &Limits,
        redactor: &Redactor,
    ) -> (ToolEnd, Option<Product>) {
        let has_succeeded = exit.as_ref().map_or(output.is_ok(), |exit| exit.code == Some(0));
        let accepted = output.and_then(|output| {
            // Written afresh, a secret that the text had spelled with escapes is as the redactor knows it.
            let text = redactor.redacted(output.to_string());
            check_size(&text, limits)?;
            let output =
                parse_json(&text).map_err(|_| "its output holds a secret outside any string".to_owned())?;
            match self.output.as_ref().and_then(|schema| misfit(schema, &output, "output")) {
                Some(faults) => Err(format!("its output does not fit its schema: {faults}")),
                None => Ok(output),
            }
        });
        let (result, product) = match accepted {
            Ok(output) => (ToolResult::ok(shown), Product::Errand { output, exit }),
            Err(reason) if has_succeeded => (ToolResult::error(reason), Product::UnfitOutput(exit)),
            Err(reason) => (ToolResult::error(reason), Product::Errand { output: Value::Null, exit }),
        };
        (ToolEnd::Done(result), Some(product))
    }
}

fn check_size(output: &str, limits: &Limits) -> Result<(), String> {
    within("the bytes of its output", output.len(), "output_bytes", limits.output_bytes)
        .map_err(|mistake| mistake.with_fix())
}

impl Reader<'_> {
    pub(super) fn errand(
        &self,
        spanned: &Spanned<syntax::Task>,
        tools: &Declared,
    ) -> Result<Errand, Mistake> {
        let task = spanned.get_ref();
        let own = |name, effect, action| {
            let timeout = task.timeout.unwrap_or(Span::LONGEST);
            Arc::new(Tool {
                timeout,
                secrets: self.uses.take_secrets(),
                ..Tool::builtin(name, name, "", builtin::object(&[]), effect, action)
            })
        };
        let tool = match (&task.command, &task.push, &task.tool) {
            (Some(command), ..) => {
                let network = task.network.unwrap_or(false);
                let environment = Environment::read(
                    self,
                    task.env.as_ref().unwrap_or(&BTreeMap::new()),
                    network,
                    sees::ENV,
                )?;
                own(
                    "command",
                    task.effect.unwrap_or(EffectClass::of_a_command(network)),
                    Action::Command(Program::read(self, command, sees::CALL)?, environment),
                )
            }
            (_, Some(push), _) => own("push", EffectClass::Idempotent, Action::Push(self.push(push)?.into())),
            (_, _, name) => self.tool_named(name.as_ref().expect("it has one kind of work"), tools)?,
        };
        let output =
            task.output.as_ref().map(|schema| self.schema(schema, "the output", false)).transpose()?;
        Ok(Errand {
            arguments: self.arguments(&tool, task.args.as_ref(), spanned.span(), sees::TASK)?,
            tool,
            output,
            is_command_task: task.command.is_some(),
        })
    }

    /// Their values are known only in a run, but a table's keys are known now.
    pub(super) fn arguments(
        &self,
        tool: &Tool,
        args: Option<&Spanned<Value>>,
        owner: Range<usize>,
        sees: &[&str],
    ) -> Result<Option<JsonTemplate>, Mistake> {
        let lacks = |key: &&str| {
            args.is_none_or(|args| args.get_ref().as_object().is_some_and(|table| !table.contains_key(*key)))
        };
        let required = tool.input["required"].as_array().into_iter().flatten();
        if let Some(key) = required.filter_map(Value::as_str).find(lacks) {
            return self.refuse(
                args.map_or(owner, Spanned::span),
                format!("`{}` needs the argument `{key}`", tool.name),
                "add it to `args`",
            );
        }
        args.map(|args| JsonTemplate::read(self, args.get_ref(), &args.span(), sees)).transpose()
    }

    fn push(&self, spanned: &Spanned<syntax::Push>) -> Result<PushTemplate, Mistake> {
        let (push, workspace) = (spanned.get_ref(), self.pack.workspace.as_ref().map(Spanned::get_ref));
        // The workspace's credential goes to no other repository.
        let (url, auth) = match (&push.url, workspace) {
            (Some(url), _) => (url, push.auth.clone()),
            (None, Some(syntax::Workspace { git: Some(url), auth, .. })) => {
                (url, push.auth.clone().or(auth.clone()))
            }
            (None, _) => {
                return self.refuse(
                    spanned.span(),
                    "there is no repository to push to",
                    "give the workspace a `git`, or the push a `url`",
                );
            }
        };
        self.uses.secrets.borrow_mut().extend(auth.clone());
        let message = push
            .message
            .clone()
            .unwrap_or_else(|| Spanned::new(spanned.span(), format!("Changes by {}", self.pack.name)));
        let template = |text| self.template(text, Escape::Nothing, sees::TASK);
        Ok(PushTemplate {
            url: self.repository(url, auth.as_ref())?,
            auth,
            branch: template(&push.branch)?,
            message: template(&message)?,
        })
    }
}
