//! From a process that has just started to a session that takes prompts.

use std::path::Path;

use serde_json::{Value, json};
use tenure_core::agent::Connection;
use tenure_core::conversation::{FailureKind, ModelFailure, Tokens};

use super::Program;
use super::rpc::Rpc;

const VERSION: u64 = 1;
const LONGEST_SESSION_ID: usize = 1024;

/// Gives the session's id, and what the agent says of it. It is `last`, if the agent can go on with that.
pub async fn open(
    rpc: &mut Rpc,
    program: &Program,
    root: &Path,
    last: Option<&str>,
) -> Result<(String, Value, Connection), ModelFailure> {
    // With no capabilities, the agent reads, writes and runs things itself, inside its sandbox.
    let client = json!({"name": "tenure", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client});
    let agent = rpc.call("initialize", hello).await?.into_result()?;
    if agent["protocolVersion"] != VERSION {
        let theirs = &agent["protocolVersion"];
        return Err(unfit(format!("speaks version {theirs} of ACP, and Tenure speaks version {VERSION}")));
    }
    if let Some(method) = &program.auth_method {
        let refused = |failure| ModelFailure { kind: FailureKind::Unauthorized, ..failure };
        rpc.call("authenticate", json!({"methodId": method})).await?.into_result().map_err(refused)?;
    }

    let cwd = root.to_string_lossy();
    let mut resumed = None;
    if let Some((id, method)) = last.zip(way_to_resume(&agent["agentCapabilities"])) {
        let answer = rpc.call(method, json!({"sessionId": id, "cwd": cwd, "mcpServers": []})).await?;
        resumed = answer.into_result().ok().map(|session| (id.to_owned(), session, Connection::Resumed));
    }
    if let Some(resumed) = resumed {
        return Ok(resumed);
    }
    let session = rpc.call("session/new", json!({"cwd": cwd, "mcpServers": []})).await?.into_result()?;
    let id = session["sessionId"].as_str().filter(|id| id.len() <= LONGEST_SESSION_ID);
    let id = id.ok_or_else(|| unfit("gave its session no usable id".into()))?.to_owned();
    Ok((id.clone(), session, Connection::New(id)))
}

/// False if the agent offers no choice.
pub async fn choose_model(
    rpc: &mut Rpc,
    id: &str,
    session: &Value,
    model: &str,
) -> Result<bool, ModelFailure> {
    let mut options = session["configOptions"].as_array().into_iter().flatten();
    let (current, method, choice) = match options.find(|option| option["category"] == "model") {
        Some(option) => (
            &option["currentValue"],
            "session/set_config_option",
            json!({"sessionId": id, "configId": option["id"], "value": model}),
        ),
        // Agents from before the protocol had options.
        None if session["models"].is_object() => (
            &session["models"]["currentModelId"],
            "session/set_model",
            json!({"sessionId": id, "modelId": model}),
        ),
        None => return Ok(false),
    };
    if current != model {
        rpc.call(method, choice).await?.into_result().map_err(|ModelFailure { detail, .. }| {
            unfit(format!("does not take the model `{model}` ({detail}); correct `model` in the config"))
        })?;
    }
    Ok(true)
}

fn way_to_resume(capabilities: &Value) -> Option<&'static str> {
    match capabilities["sessionCapabilities"]["resume"].is_object() {
        true => Some("session/resume"),
        false => (capabilities["loadSession"] == true).then_some("session/load"),
    }
}

fn unfit(how: String) -> ModelFailure {
    let kind = FailureKind::Rejected { tokens: Tokens::default() };
    ModelFailure { kind, detail: format!("the outside agent {how}") }
}
