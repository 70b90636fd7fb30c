//! Names and identities. Each is safe as a subject token, a path component and a URL segment.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Deref, RangeInclusive};
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::digest::Digest;
use crate::text::serde_as_text;

/// What people call a project, pack, task, role, tool, parameter, secret or node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

serde_as_text!(Name);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = |c: u8| c.is_ascii_alphanumeric() || c == b'-' || c == b'_';
        if (1..=64).contains(&text.len()) && text.bytes().all(allowed) {
            Ok(Self(text.into()))
        } else {
            Err(format!("`{text:.80}` cannot be a name; use 1 to 64 ASCII letters, digits, `-` and `_`"))
        }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Uuid);

        impl $name {
            /// The same parts always give the same id, on every node and after every crash.
            pub(crate) fn derive(parts: impl Serialize) -> Self {
                Self(Digest::of_value(&(stringify!($name), parts)).to_uuid())
            }

            pub fn from_u128(number: u128) -> Self {
                Self(Uuid::from_u128(number))
            }

            pub fn as_u128(self) -> u128 {
                self.0.as_u128()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.parse().map(Self).map_err(|_| format!("`{text:.80}` is not the id of {}", $what))
            }
        }
    };
}

uuid_id!(
    /// One launch of a pack.
    RunId, "a run; `tenure runs` lists them"
);
uuid_id!(
    /// One claimable execution of an agent.
    AttemptId, "an attempt"
);
uuid_id!(
    /// The conversation with a provider that one attempt uses.
    SessionId, "a session"
);
uuid_id!(
    /// The files of one agent, on whichever node they are laid out.
    WorkspaceId, "a workspace"
);
uuid_id!(
    /// Something that waits for a person.
    PendingId, "anything that waits; `tenure pending` lists them"
);
uuid_id!(
    /// A letter to a unit. A unit takes each id once, however often it is delivered.
    LetterId, "a letter"
);
uuid_id!(
    /// `call.key`: the same for every try of one tool call, in any attempt.
    CallKey, "a call"
);
uuid_id!(
    /// A public event. It is the same however often the event is reported.
    EventId, "an event"
);

/// The first digits of an id, which is all that people need to type.
#[derive(Clone, Debug, PartialEq)]
pub struct IdPrefix(String);

serde_as_text!(IdPrefix);

impl IdPrefix {
    const DIGITS: RangeInclusive<usize> = 4..=32;

    /// The ids that start so.
    pub fn ids(&self) -> RangeInclusive<u128> {
        let digits = self.0.replace('-', "");
        let id = |padded: String| u128::from_str_radix(&padded, 16).expect("it has 32 hex digits");
        id(format!("{digits:0<32}"))..=id(format!("{digits:f<32}"))
    }
}

impl FromStr for IdPrefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let groups = || text.strip_suffix('-').unwrap_or(text).split('-');
        let is_hex = |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_hexdigit());
        if groups().all(is_hex) && Self::DIGITS.contains(&groups().map(str::len).sum()) {
            Ok(Self(text.into()))
        } else {
            Err(format!("`{text:.80}` is not an id; give one whole, or at least its first four digits"))
        }
    }
}

impl fmt::Display for IdPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl RunId {
    pub fn from_key(project: &Name, key: &str) -> Self {
        Self::derive((project, key))
    }
}

impl LetterId {
    pub fn from_key(key: &str) -> Self {
        Self::derive(key)
    }
}

impl AttemptId {
    pub fn session(self) -> SessionId {
        SessionId::derive(self)
    }
}

/// Where an agent stands in its run: `TASK`, and then `/ITEM` for each step down the tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AgentPath(Arc<str>);

serde_as_text!(AgentPath);

impl AgentPath {
    /// Of the tree that a pack may ask for.
    pub const DEEPEST: u8 = 16;
    /// A task and an item of its `each` stand above that tree.
    const MOST_NAMES: usize = Self::DEEPEST as usize + 2;
    const NOTIFICATIONS: &str = "_notify";

    pub fn child(&self, item: impl fmt::Display) -> Self {
        Self(format!("{self}/{item}").into())
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once('/').map(|(parent, _)| Self(parent.into()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split('/')
    }

    pub fn task(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(task, _)| task)
    }

    pub fn item(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, item)| item)
    }

    /// Whether it is `root`, or one of its descendants.
    pub fn is_within(&self, root: &Self) -> bool {
        self.0.strip_prefix(&*root.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Each call for a pack's `notify` is made by an agent of its own.
    pub fn of_notification(number: u32) -> Self {
        Self(format!("{}/{number}", Self::NOTIFICATIONS).into())
    }

    pub fn is_a_notification(&self) -> bool {
        self.task() == Self::NOTIFICATIONS
    }

    /// Names that start with `_` are kept for what the runtime starts, such as a Mission's reviewers.
    pub fn is_reserved(&self) -> bool {
        self.names().any(|name| name.starts_with('_'))
    }
}

/// Each agent's descendants come right after it, and numbered items are in the order of their numbers.
impl Ord for AgentPath {
    fn cmp(&self, other: &Self) -> Ordering {
        fn rank(name: &str) -> (Option<u32>, &str) {
            (name.parse().ok(), name)
        }
        self.names().map(rank).cmp(other.names().map(rank))
    }
}

impl PartialOrd for AgentPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<Name> for AgentPath {
    fn from(task: Name) -> Self {
        Self(task.0)
    }
}

impl FromStr for AgentPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.split('/').count() > Self::MOST_NAMES {
            return Err(format!("`{text:.80}` is deeper than any agent; `tenure show` lists them"));
        }
        text.split('/').try_for_each(|name| name.parse::<Name>().map(drop))?;
        Ok(Self(text.into()))
    }
}

impl Deref for AgentPath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for AgentPath {
    fn as_ref(&self) -> &str {
        self
    }
}

impl fmt::Display for AgentPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

/// An agent's stable address. It outlives every attempt.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AgentId {
    pub project: Name,
    pub run: RunId,
    pub path: AgentPath,
}

impl AgentId {
    pub fn attempt(&self, ordinal: usize) -> AttemptId {
        AttemptId::derive((self, ordinal))
    }

    pub fn workspace(&self) -> WorkspaceId {
        WorkspaceId::derive(self)
    }
}

/// One model call and its tool calls, counted from 1 within an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct TurnId(pub u32);

impl TurnId {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn call_key(self, agent: &AgentId, index: usize) -> CallKey {
        CallKey::derive((agent, self, index))
    }
}

const STANDING: &str = "_standing";

/// Whatever has a journal, an inbox and a claim: a run, something at a path inside it, or a standing launch.
///
/// As text it is `PROJECT.RUN` or `PROJECT.RUN.TASK.ITEM…`, which is the end of its subjects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UnitId {
    pub project: Name,
    pub run: RunId,
    pub path: Option<AgentPath>,
}

impl UnitId {
    pub fn of_run(project: Name, run: RunId) -> Self {
        Self { project, run, path: None }
    }

    /// A standing launch is no run's, so it has an id of its own in that place, and a path that no agent can have.
    pub fn of_standing(project: Name, name: &Name) -> Self {
        let (run, path) = (RunId::derive((STANDING, &project, name)), format!("{STANDING}/{name}"));
        Self { project, run, path: Some(AgentPath(path.into())) }
    }

    pub fn is_standing(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.task() == STANDING)
    }

    /// The unit of the run that this one belongs to. A standing launch is its own.
    pub fn root(&self) -> Self {
        if self.is_standing() { self.clone() } else { Self::of_run(self.project.clone(), self.run) }
    }

    /// An agent of the same run.
    pub fn agent(&self, path: AgentPath) -> Self {
        Self { path: Some(path), ..self.root() }
    }

    pub fn address(&self) -> Address {
        Address { run: self.run, path: self.path.clone() }
    }
}

impl From<AgentId> for UnitId {
    fn from(agent: AgentId) -> Self {
        Self { project: agent.project, run: agent.run, path: Some(agent.path) }
    }
}

impl fmt::Display for UnitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.project, self.run)?;
        self.path.iter().flat_map(AgentPath::names).try_for_each(|name| write!(f, ".{name}"))
    }
}

impl FromStr for UnitId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.splitn(3, '.');
        Ok(Self {
            project: parts.next().unwrap_or_default().parse()?,
            run: parts.next().unwrap_or_default().parse()?,
            path: parts.next().map(|path| path.replace('.', "/").parse()).transpose()?,
        })
    }
}

/// How people name a run or an agent within a project: `RUN` or `RUN/TASK/ITEM…`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub run: RunId,
    pub path: Option<AgentPath>,
}

serde_as_text!(Address);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.run.fmt(f)?;
        self.path.iter().try_for_each(|path| write!(f, "/{path}"))
    }
}

impl Address {
    /// The parts of an address whose run may be named in some other way.
    pub fn split<R: FromStr<Err = String>>(text: &str) -> Result<(R, Option<AgentPath>), String> {
        let (run, path) = text.split_once('/').map_or((text, None), |(run, path)| (run, Some(path)));
        Ok((run.parse()?, path.map(str::parse).transpose()?))
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::split(text).map(|(run, path)| Self { run, path })
    }
}
