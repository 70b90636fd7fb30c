//! The bodies and queries of the HTTP API, for its server and its clients.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenure_core::access::{Role, Token};
use tenure_core::bundle::{Bundle, BundleFile};
use tenure_core::digest::Digest;
use tenure_core::ids::{AgentPath, IdPrefix, LetterId, Name, RunId};
use tenure_core::letter::Settlement;
use tenure_core::mistake::Mistake;
use tenure_core::pack::Param;
use tenure_core::time::{Span, Time};
use tenure_core::view::{PendingKind, RunStatus, RunView};

pub use tenure_history::Glance;

pub use crate::steering::{ControlKind, Resolution, Steering};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PackUpload {
    pub files: BTreeMap<String, UploadedFile>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadedFile {
    pub base64: String,
    #[serde(default)]
    pub executable: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub name: Name,
    pub revision: Digest,
}

/// What it takes to launch a revision.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PackOutline {
    pub name: Name,
    pub revision: Digest,
    pub params: BTreeMap<Name, Param>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StoredWorkspace {
    pub workspace: Digest,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LaunchRequest {
    /// `name`, or `name@revision`.
    pub pack: String,
    #[serde(default)]
    pub params: BTreeMap<String, Value>,
    pub model: Option<String>,
    pub workspace: Option<Digest>,
    #[serde(default)]
    pub dry_run: bool,
    /// Only the pack's first agent runs, and it talks with a person until it is closed.
    #[serde(default)]
    pub chat: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RerunRequest {
    /// Keep the tasks that passed.
    pub failed: bool,
    pub model: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForkRequest {
    pub agent: Option<AgentPath>,
    pub turn: u32,
    pub message: Option<String>,
    pub model: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub wait: Option<Span>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunsQuery {
    pub status: Option<RunStatus>,
    /// Only those that this standing launch fired.
    pub standing: Option<Name>,
    /// A time, or a duration before now.
    pub since: Option<String>,
    pub pack: Option<Name>,
    /// The name of the token that launched them.
    pub owner: Option<String>,
    /// The first digits of their ids.
    pub id: Option<IdPrefix>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PacksQuery {
    pub name: Option<Name>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StandingQuery {
    pub pack: Option<Name>,
    pub enabled: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RejectedQuery {
    pub since: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventsQuery {
    pub agent: Option<AgentPath>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PendingQuery {
    pub run: Option<RunId>,
    pub kind: Option<PendingKind>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogsQuery {
    pub agent: Option<AgentPath>,
    pub follow: Option<Follow>,
}

/// How long new lines keep coming.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Follow {
    /// Until the run ends or needs a person.
    ToRest,
    ToEnd,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilesQuery {
    pub agent: Option<AgentPath>,
    pub turn: Option<u32>,
}

/// A person's word on something that waits.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Word {
    Approve {},
    Deny { reason: Option<String> },
    Answer { text: String },
    Happened { result: Option<String> },
    Retry {},
    Fail {},
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ControlReply {
    pub status: Delivery,
    pub run: RunView,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Accepted,
    /// No engine has taken it yet. One will, as soon as it works on the run.
    Stored,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FireRequest {
    /// `{subject, headers, data}`, or just the data.
    pub event: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CursorRequest {
    pub key: Option<String>,
    /// Null resets it. It must be given, so that an empty body resets nothing.
    #[serde(deserialize_with = "Value::deserialize")]
    pub cursor: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Deleted {
    pub name: Name,
}

/// A webhook has been stored.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// Its firing will have the same.
    pub request: LetterId,
}

/// A message on NATS that was set aside.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    pub at: Time,
    pub subject: String,
    /// Its beginning.
    pub message: String,
    pub cause: String,
    pub fix: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["name", "role", "projects"]))]
pub struct TokenRequest {
    pub name: Name,
    pub role: Role,
    /// Null stands for every project. It must be given, so that no token gets that by an oversight.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schemars(with = "Option<Vec<Name>>")]
    pub projects: Option<BTreeSet<Name>>,
    /// By default it lasts as long as the token that creates it.
    pub expires_in: Option<Span>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// Its text, which is never shown again.
    pub token: String,
    #[serde(flatten)]
    pub about: Token,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokensQuery {
    /// Only those that open this project.
    pub project: Option<Name>,
    pub role: Option<Role>,
}

/// Whose token a request has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Me {
    pub name: String,
    pub role: Role,
    /// Those that it opens. If that is all of them, those that have published a pack.
    pub projects: BTreeSet<Name>,
    pub all_projects: bool,
    pub expires_at: Option<Time>,
}

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
    pub fix: String,
    /// The place of a mistake in a pack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl From<&Bundle> for PackUpload {
    fn from(bundle: &Bundle) -> Self {
        let upload = |file: &BundleFile| UploadedFile {
            base64: STANDARD.encode(&file.content),
            executable: file.executable,
        };
        Self { files: bundle.iter().map(|(path, file)| (path.clone(), upload(file))).collect() }
    }
}

impl TryFrom<PackUpload> for Bundle {
    type Error = Mistake;

    fn try_from(upload: PackUpload) -> Result<Self, Mistake> {
        let read = |(path, UploadedFile { base64, executable }): (String, _)| match STANDARD.decode(base64) {
            Ok(content) => Ok((path, BundleFile { content: content.into(), executable })),
            Err(error) => {
                Err(Mistake::new(format!("this is not base64: {error}"), "use the standard alphabet, padded")
                    .in_file(path))
            }
        };
        upload.files.into_iter().map(read).collect()
    }
}

impl From<Word> for Settlement {
    fn from(word: Word) -> Self {
        match word {
            Word::Approve {} => Self::Approve,
            Word::Deny { reason } => Self::Deny(reason),
            Word::Answer { text } => Self::Answer(text),
            Word::Happened { result } => Self::Happened(result),
            Word::Retry {} => Self::Retry,
            Word::Fail {} => Self::Fail,
        }
    }
}
