//! The tools that every pack can give its agents.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::command::Environment;
use super::read::Reader;
use super::tool::{Action, COMMAND_TIMEOUT};
use super::variables::sees;
use super::{EffectClass, Tool, skill, syntax, team};
use crate::mistake::Mistake;

pub fn is_reserved(name: &str) -> bool {
    let own = [
        "files",
        "read_file",
        "write_file",
        "edit_file",
        "list_files",
        "search_files",
        "shell",
        "user",
        "ask_user",
        "read_result",
        skill::READ_SKILL_FILE,
        "finish",
    ];
    own.contains(&name) || team::tools(&[]).iter().any(|tool| tool.name == name || tool.namespace == name)
}

fn shell(reader: &Reader<'_>, agent: &syntax::Agent, name: &str) -> Result<Tool, Mistake> {
    let effect = agent.effect.unwrap_or(EffectClass::of_a_command(agent.network));
    let about = match agent.network {
        true => "Run a command with `sh -c` in the workspace's root. Its processes end when it does.",
        false => {
            "Run a command with `sh -c` in the workspace's root, with no network. Its processes end when it does."
        }
    };
    let action = Action::Shell(Environment::read(reader, &agent.env, agent.network, sees::ENV)?);
    let tool =
        Tool::builtin(name, name, about, object(&[("command", text("The command line."))]), effect, action);
    Ok(Tool {
        timeout: agent.timeout.unwrap_or(COMMAND_TIMEOUT),
        secrets: reader.uses.take_secrets(),
        ..tool
    })
}

/// Runs a Mission's checks as the agent's shell would.
pub fn check(reader: &Reader<'_>, agent: &syntax::Agent) -> Result<Tool, Mistake> {
    shell(reader, agent, "check")
}

pub fn tools(reader: &Reader<'_>, agent: &syntax::Agent) -> Result<Vec<Arc<Tool>>, Mistake> {
    use EffectClass::{Read, Workspace};

    let path = || ("path", text("Relative to the workspace's root."));
    let folder = || ("path?", text("A folder to look in; the whole workspace by default."));
    let count = |about| json!({"type": "integer", "minimum": 1, "description": about});
    let file = |name, effect, about, fields: &[_]| {
        Tool::builtin("files", name, about, object(fields), effect, Action::File)
    };

    let shell = shell(reader, agent, "shell")?;
    let tools = [
        file(
            "read_file",
            Read,
            "Read a text file or some of its lines, or look at an image.",
            &[
                path(),
                ("offset?", count("The first line, counted from 1.")),
                ("limit?", count("How many lines.")),
            ],
        ),
        file(
            "write_file",
            Workspace,
            "Create a file, or replace all of it.",
            &[path(), ("content", text("The whole text."))],
        ),
        file(
            "edit_file",
            Workspace,
            "Replace one piece of a file.",
            &[
                path(),
                ("old", text("Text that occurs exactly once in the file.")),
                ("new", text("What replaces it.")),
            ],
        ),
        file("list_files", Read, "List files, leaving out those that git ignores.", &[folder()]),
        file(
            "search_files",
            Read,
            "Find lines in files.",
            &[("pattern", text("A regular expression.")), folder()],
        ),
        shell,
        Tool::builtin(
            "user",
            "ask_user",
            "Ask a person, and wait for the answer. That can take hours, so ask only what you cannot find out.",
            object(&[("question", text("The question, with what the person needs to answer it."))]),
            Read,
            Action::AskUser,
        ),
    ];
    Ok(tools.map(Arc::new).into())
}

pub fn text(about: &str) -> Value {
    json!({"type": "string", "description": about})
}

/// A field is required unless its name ends in `?`.
pub fn object(fields: &[(&str, Value)]) -> Value {
    let properties: Map<_, _> =
        fields.iter().map(|(name, schema)| (name.replace('?', ""), schema.clone())).collect();
    let required: Vec<_> = fields.iter().map(|(name, _)| *name).filter(|name| !name.ends_with('?')).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
