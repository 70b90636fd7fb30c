//! A case as its author writes it: what a run is given, and what is to come of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::{Map, Value};
use tenure_controller::api::Word;
use tenure_core::bundle::{Bundle, BundleFile};
use tenure_core::conversation::{Script, ScriptedReply};
use tenure_core::ids::{AgentPath, RunId};
use tenure_core::mistake::{Document, Mistake};
use tenure_core::pack::{Pack, Params};
use tenure_core::paths::PathPolicy;
use tenure_core::series::{Entry, Occasion, Record};
use tenure_core::time::Span;
use tenure_core::view::{RunStatus, TaskStatus};
use toml::Spanned;

const USUAL_TIMEOUT: Span = Span::seconds(120);
const DAY: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

/// A table whose keys name something in the pack.
type Named<T> = BTreeMap<Spanned<String>, T>;

pub struct Case {
    pub name: String,
    pub params: Params,
    pub occasion: Arc<Occasion>,
    /// In the place of the pack's own source, which may be a repository.
    pub workspace: Bundle,
    pub runs_setup: bool,
    pub timeout: Span,
    pub scripts: BTreeMap<String, Arc<Script>>,
    pub replies: BTreeMap<String, Vec<Reply>>,
    pub answers: BTreeMap<String, Vec<Answer>>,
    pub expect: Expect,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "description")]
    _description: String,
    params: Named<Value>,
    event: Value,
    cursor: Value,
    history: Vec<Earlier>,
    workspace: Option<Spanned<String>>,
    files: Named<String>,
    setup: Option<bool>,
    timeout: Option<Span>,
    scripts: Named<Vec<ScriptedReply>>,
    replies: Named<Vec<Reply>>,
    answers: BTreeMap<String, Vec<Answer>>,
    expect: Expect,
}

/// A run of the series before this one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Earlier {
    outcome: Option<RunStatus>,
    status: Option<TaskStatus>,
    output: Option<Value>,
}

/// What a server, a command or a git remote says.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    /// What the call's arguments must fit.
    pub when: Map<String, Value>,
    /// An HTTP status, or an exit code. That of a push is 0 unless it is refused.
    pub status: Option<u16>,
    pub body: Value,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Approve,
    Deny(String),
    #[serde(rename = "answer")]
    Say(String),
    Happened(String),
    Retry,
    Fail,
}

/// Each value is a pattern for `fit`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    pub status: Option<RunStatus>,
    pub reason: Option<Value>,
    pub output: Option<Value>,
    pub cursor: Option<Value>,
    pub tasks: Named<Value>,
    pub agents: BTreeMap<AgentPath, Value>,
    pub calls: Named<Vec<Value>>,
    pub diff: BTreeMap<AgentPath, Value>,
}

/// The name of the case that a file of a pack holds, if it holds one.
pub fn name_of(path: &str) -> Option<&str> {
    path.strip_prefix("tests/")?.strip_suffix(".toml").filter(|name| !name.contains('/'))
}

impl Case {
    pub fn read(name: &str, document: Document<'_>, pack: &Pack) -> Result<Self, Mistake> {
        let written: Written = document.parse_toml()?;
        let tasks = || pack.task_names().map(|name| &**name);
        let named =
            written.replies.keys().chain(written.expect.calls.keys()).map(|name| name.get_ref().as_str());
        let served = named.filter(|name| pack.may_serve(name));
        let callable = pack.tool_names().into_iter().chain(tasks()).chain(served).collect::<Vec<_>>();
        check_names(
            document,
            "agent",
            &written.scripts,
            &Vec::from_iter(pack.role_names().map(|name| &**name)),
        )?;
        check_names(document, "task", &written.expect.tasks, &Vec::from_iter(tasks()))?;
        check_names(document, "tool or task", &written.replies, &callable)?;
        check_names(document, "tool or task", &written.expect.calls, &callable)?;

        let workspace = written.workspace(document, pack)?;
        pack.manifest.check_written(document, &written.params)?;
        let given = written.params.into_iter().map(|(name, value)| (name.into_inner(), value));
        let params = pack.manifest.complete(given.collect());
        let params = params.map_err(|missing| {
            Mistake::new(missing.cause, "give it under [params]").in_file(document.file)
        })?;
        let days_ago = (1..=written.history.len() as u32).rev();
        let history =
            written.history.into_iter().zip(days_ago).map(|(run, days)| run.record(pack, days).into());
        let occasion = Occasion {
            event: written.event,
            cursor: written.cursor,
            history: history.collect(),
            series: None,
        };
        let script =
            |(role, replies): (Spanned<String>, _)| (role.into_inner(), Arc::new(Script { replies }));
        Ok(Self {
            name: name.into(),
            params,
            occasion: occasion.into(),
            workspace,
            runs_setup: written.setup.unwrap_or(true),
            timeout: written.timeout.unwrap_or(USUAL_TIMEOUT),
            scripts: written.scripts.into_iter().map(script).collect(),
            replies: written.replies.into_iter().map(|(name, all)| (name.into_inner(), all)).collect(),
            answers: written.answers,
            expect: written.expect,
        })
    }
}

fn check_names<T>(
    document: Document<'_>,
    kind: &str,
    table: &Named<T>,
    known: &[&str],
) -> Result<(), Mistake> {
    match table.keys().find(|name| !known.contains(&name.get_ref().as_str())) {
        Some(name) => Err(document.at(name.span(), Mistake::unknown(kind, name.get_ref(), known))),
        None => Ok(()),
    }
}

impl Written {
    fn workspace(&self, document: Document<'_>, pack: &Pack) -> Result<Bundle, Mistake> {
        let mut files = match &self.workspace {
            Some(folder) => {
                pack.folder(folder.get_ref()).map_err(|mistake| document.at(folder.span(), mistake))?
            }
            None => pack.workspace.folder().cloned().unwrap_or_default(),
        };
        for (path, text) in &self.files {
            let inside = PathPolicy::default().check(path.get_ref().as_ref()).map_err(|refusal| {
                document
                    .at(path.span(), Mistake::new(refusal.to_string(), "give a relative path without `..`"))
            })?;
            files.insert(inside.to_string_lossy().into(), BundleFile::plain(text.clone()));
        }
        Ok(files)
    }
}

impl Earlier {
    fn record(self, pack: &Pack, days_ago: u32) -> Record {
        let at = (SystemTime::now() - DAY * days_ago).into();
        let status = self.status.or(self.output.as_ref().map(|_| TaskStatus::Passed));
        let output = self.output.filter(|_| status == Some(TaskStatus::Passed)).unwrap_or_default();
        Record {
            run: RunId::from_u128(days_ago.into()),
            started_at: at,
            ended_at: at,
            outcome: self.outcome.unwrap_or(RunStatus::Succeeded),
            revision: pack.manifest.revision,
            link: String::new(),
            entry: Entry { task: pack.record().cloned(), status, output },
        }
    }
}

impl From<Answer> for Word {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Approve => Self::Approve {},
            Answer::Deny(reason) => Self::Deny { reason: Some(reason) },
            Answer::Say(text) => Self::Answer { text },
            Answer::Happened(result) => Self::Happened { result: Some(result) },
            Answer::Retry => Self::Retry {},
            Answer::Fail => Self::Fail {},
        }
    }
}
