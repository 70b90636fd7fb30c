//! What a tool call comes to once it is checked and its templates are filled in: plain work to carry out.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ids::CallKey;
use crate::time::Span;

/// Holds secrets, so it has no `Debug` and is never stored.
pub enum Operation {
    File(FileOperation),
    Command(CommandLine),
    Http(HttpRequest),
    Nats(NatsRequest),
    Mcp(McpCall),
    Push(Push),
    /// Give this text of the pack.
    Quote(String),
}

pub struct Push {
    pub url: String,
    pub token: Option<String>,
    pub branch: String,
    pub message: String,
}

/// Paths are as the model wrote them. [`PathPolicy`](crate::paths::PathPolicy) says which are allowed.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOperation {
    /// `offset` is the first line, counted from 1; `limit` is a number of lines.
    ReadFile {
        path: String,
        offset: Option<usize>,
        limit: Option<usize>,
    },
    WriteFile {
        path: String,
        content: String,
    },
    /// `old` must occur exactly once.
    EditFile {
        path: String,
        old: String,
        new: String,
    },
    ListFiles {
        path: Option<String>,
    },
    /// `pattern` is a regular expression.
    SearchFiles {
        pattern: String,
        path: Option<String>,
    },
}

#[derive(Clone)]
pub struct CommandLine {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// JSON for the file that `TENURE_INPUT` names. A command that has it also gets `TENURE_OUTPUT` and
    /// `TENURE_PACK`; the agent's shell gets none of the three.
    pub input: Option<String>,
    pub network: bool,
    /// Whether the workspace is writable.
    pub writes: bool,
    pub timeout: Span,
}

pub fn is_a_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
}

/// How a command ended. By then none of its processes is left.
#[derive(Debug, PartialEq)]
pub enum CommandEnd {
    /// `log` is stdout and stderr as they came; `output` is the file `TENURE_OUTPUT`, if it was written.
    Exited {
        code: i32,
        log: String,
        output: Option<String>,
    },
    TimedOut {
        log: String,
    },
    /// It printed more than [`CommandEnd::MOST_PRINTED`].
    Flooded {
        log: String,
    },
    NotStarted(String),
}

impl CommandEnd {
    pub const MOST_PRINTED: u64 = 1 << 30;
    pub const FLOODED: &str = "was killed for printing more than 1 GiB";
}

pub struct HttpRequest {
    pub method: String,
    pub url: url::Url,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    pub timeout: Span,
}

pub struct NatsRequest {
    pub subject: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub timeout: Span,
}

#[derive(Debug, PartialEq)]
pub enum RequestEnd {
    /// A NATS service's status is 200, or the code of its error.
    Replied { status: u16, body: String },
    /// Certainly nothing reached the server.
    NotSent(String),
    /// It timed out or broke, and the server may have acted.
    Broken(String),
}

/// How an MCP server is reached. Each `timeout` is for the start, up to its list of tools.
pub enum McpAddress {
    Command(CommandLine),
    Url { url: url::Url, headers: Vec<(String, String)>, timeout: Span },
}

/// One tool, as its server describes it.
pub struct McpTool {
    pub name: String,
    pub description: String,
    pub input: Map<String, Value>,
}

pub struct McpCall {
    /// As its server names it.
    pub tool: String,
    pub arguments: Map<String, Value>,
    pub key: CallKey,
    pub timeout: Span,
}

#[derive(Debug, PartialEq)]
pub enum McpEnd {
    Answered { text: String, is_error: bool, images: Vec<Vec<u8>> },
    NotSent(String),
    Broken(String),
}
