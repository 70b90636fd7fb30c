//! The parts of the protocol's messages that Tenure reads. Most fields are optional, and may be null.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tenure_core::conversation::Tokens;
use tenure_core::deed::{Deed, DeedKind};
use tenure_core::text::plain;

#[derive(Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Update {
    AgentMessageChunk {
        content: Content,
    },
    AgentThoughtChunk {
        content: Content,
    },
    #[serde(alias = "tool_call_update")]
    ToolCall(Box<Call>),
    Plan {
        entries: Vec<Step>,
    },
    #[serde(rename = "usage_update")]
    Usage {
        /// The tokens in its context.
        used: Option<u64>,
        /// Of its whole session.
        #[serde(default)]
        cost: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Content {
    #[serde(default)]
    pub text: String,
}

#[derive(Deserialize)]
pub struct Step {
    pub content: String,
    pub status: String,
}

/// A call as it is first announced, or what has changed about it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub tool_call_id: String,
    pub status: Option<Status>,
    kind: Option<DeedKind>,
    title: Option<String>,
    raw_input: Option<Value>,
    raw_output: Option<Value>,
    locations: Option<Vec<Piece>>,
    content: Option<Vec<Piece>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    InProgress,
    Completed,
    Failed,
    #[serde(other)]
    Pending,
}

/// A location and a diff have a path.
#[derive(Deserialize)]
struct Piece {
    path: Option<String>,
    content: Option<Content>,
}

impl Call {
    pub fn amend(&self, deed: &mut Deed, root: &Path) {
        deed.kind = self.kind.unwrap_or(deed.kind);
        self.title.iter().for_each(|title| deed.title.clone_from(title));
        self.raw_input.iter().for_each(|input| deed.input.clone_from(input));
        let pieces = self.locations.iter().chain(&self.content).flatten();
        let from_the_root =
            |path: &str| Path::new(path).strip_prefix(root).unwrap_or(Path::new(path)).display().to_string();
        // Some agents name a file only in the call's own input.
        let in_input = ["path", "file_path", "filePath"].map(|key| self.raw_input.as_ref()?[key].as_str());
        let named = pieces.map(|piece| piece.path.as_deref()).chain(in_input).flatten();
        let mut paths: Vec<_> = named.map(from_the_root).collect();
        paths.retain(|path| !path.is_empty());
        paths.sort();
        paths.dedup();
        if !paths.is_empty() {
            deed.paths = paths;
        }
    }

    pub fn describes_the_deed(&self) -> bool {
        self.kind.is_some() || self.raw_input.is_some()
    }

    pub fn output(&self) -> Option<String> {
        let pieces = self.content.iter().flatten().filter_map(|piece| piece.content.as_ref());
        let texts: Vec<_> = pieces.map(|content| content.text.as_str()).collect();
        match texts.is_empty() {
            true => self.raw_output.as_ref().map(|output| plain(output).into_owned()),
            false => Some(texts.join("\n")),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: Call,
    pub options: Vec<PermissionOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    pub kind: String,
}

/// Usage is not yet a stable part of the protocol. Some agents count cached input and thoughts only in the total.
pub fn tokens(response: &Value) -> Tokens {
    let count = |name| response["usage"][name].as_u64().unwrap_or(0);
    let (cached, cache_write) = (count("cachedReadTokens"), count("cachedWriteTokens"));
    let (input, output, total) = (count("inputTokens"), count("outputTokens"), count("totalTokens"));
    let thoughts_apart = count("thoughtTokens").min(total.saturating_sub(input).saturating_sub(output));
    let output = output + thoughts_apart;
    Tokens { input: input.max(total.saturating_sub(output)), cached, cache_write, output }
}
