//! `chat`: begins a chat or finds an earlier one, and says at the end how to come back to it.

mod conversation;
mod slash;

use std::path::{Path, PathBuf};
use std::process::Command;

use tenure_controller::api::{LaunchRequest, PackUpload, Revision, RunsQuery};
use tenure_core::bundle::{Bundle, BundleFile};
use tenure_core::ids::{Address, RunId};
use tenure_core::pack::{CHAT_TASK, PACK_FILE};
use tenure_core::view::{RunStatus, RunView};

use self::conversation::Conversation;
use super::Session;
use super::launch::by_name;
use crate::args::{Chat, Given};
use crate::failure::{Exit, Failure, Result};
use crate::signals::Signals;
use crate::terminal;

/// How many of the runs that wait `--resume` looks through.
const RUNS_SEARCHED: usize = 1_000;

impl Session {
    pub(super) async fn chat(&self, options: Chat) -> Result<Exit> {
        let (folder, is_new) = (options.workspace.clone(), options.resume.is_none());
        let run = match options.resume.clone() {
            Some(run) => self.find_chat(run).await?,
            None => self.begin_chat(options).await?,
        };
        terminal::note(&format!("Chat {}. /help lists the commands.", run.id));
        let conversation = Conversation::new(self, run.id, folder.unwrap_or_else(|| ".".into()))?;
        if !is_new {
            conversation.recall().await?;
        }
        conversation.hold().await
    }

    async fn begin_chat(&self, Chat { pack, params, workspace, model, .. }: Chat) -> Result<RunView> {
        let params = by_name(params)?;
        let workspace = match (&pack, workspace) {
            (None, None) => Some(current_folder()?),
            (_, named) => named,
        };
        let pack = match pack {
            Some(pack) => self.pin(&pack).await?,
            None => self.publish_built_in_pack().await?,
        };
        let workspace = match workspace {
            Some(folder) => Some(self.store_workspace(&folder).await?),
            None => None,
        };
        let request = LaunchRequest { pack, params, model, workspace, chat: true, ..Default::default() };
        self.send_launch("/runs", &request, None, &mut Signals::listen()).await
    }

    async fn publish_built_in_pack(&self) -> Result<String> {
        let file = BundleFile { content: include_str!("pack.toml").into(), executable: false };
        let upload = PackUpload::from(&Bundle::from([(PACK_FILE.into(), file)]));
        let Revision { name, revision } = self.client.post("/packs", &upload).await?;
        Ok(format!("{name}@{revision}"))
    }

    /// The one that is named, or else the newest that waits.
    async fn find_chat(&self, named: Option<Given<RunId>>) -> Result<RunView> {
        // A run that no engine has taken yet lists no tasks.
        let is_a_chat = |run: &RunView| run.tasks.keys().all(|task| &**task == CHAT_TASK);
        let Some(run) = named else {
            let query = RunsQuery { status: Some(RunStatus::Waiting), ..Default::default() };
            let waiting: Vec<RunView> = self.client.list_up_to(RUNS_SEARCHED, "/runs", &query).await?;
            let none = || {
                Failure::new("no chat waits for a message", "start one, or give --resume the id of its run")
            };
            return waiting.into_iter().find(is_a_chat).ok_or_else(none);
        };
        let run = self.run_id(run).await?;
        Some(self.show(run).await?).filter(is_a_chat).ok_or_else(|| {
            let fix = format!("steer it with `{}`", self.invocation().with(format!("message {run} TEXT")));
            Failure::new(format!("the run {run} is not a chat"), fix)
        })
    }

    /// The command that brings an agent's changes into the folder that it has a copy of.
    fn how_to_apply(&self, agent: &Address, folder: &Path) -> String {
        let mut git = "git".to_owned();
        if folder != Path::new(".") {
            git += &format!(" -C {}", terminal::quote(&folder.to_string_lossy()));
        }
        // Below the top of a repository, git would pass over every path of the patch without a word.
        let found = Command::new("git").args(["rev-parse", "--show-prefix"]).current_dir(folder).output();
        let below = found.ok().and_then(|found| String::from_utf8(found.stdout).ok()).unwrap_or_default();
        let directory = match below.trim_end() {
            "" => String::new(),
            below => format!(" --directory={}", terminal::quote(below)),
        };
        format!("{} | {git} apply{directory}", self.invocation().with(format!("diff {agent}")))
    }
}

/// A home folder holds keys and caches, which nobody means to hand to a model just by starting there.
fn current_folder() -> Result<PathBuf> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    if home.is_some() && home == Path::new(".").canonicalize().ok() {
        return Err(Failure::bad_input(
            "a chat here would work on a copy of your whole home folder",
            "start it in a project's folder, or name one with --workspace",
        ));
    }
    Ok(".".into())
}
