//! An agent's files on this node: laid out when first needed, and always as its journal describes them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tenure_core::checkpoint::{Checkpoint, Files};
use tenure_core::operation::{CommandEnd, CommandLine};
use tenure_core::pack::{Confinement, Role};
use tenure_core::paths::PathPolicy;
use tenure_core::text::tail;
use tenure_tools::Place;
use tenure_workspace::{Caches, Changed, Worktree};

use super::Trouble;
use super::agent::Desk;
use super::janitor::Tenancy;

const SETUP_LOG_BYTES: usize = 2_000;

#[derive(Default)]
pub struct Folder {
    tenancy: Option<Tenancy>,
    worktree: Option<Worktree>,
    /// The checkpoint that the files are at. The journal may lack it, if its call was cancelled just then.
    at: Option<Checkpoint>,
    /// What may have changed them since.
    last_use: Use,
    /// `setup` has run, and counts once the journal has what it changed.
    is_set_up_unmarked: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Use {
    #[default]
    Read,
    Write,
    /// A check sees what those before it built, and none of that is kept.
    Check {
        is_first: bool,
    },
}

/// Where an operation runs.
pub struct Site {
    pub root: PathBuf,
    readable: Vec<PathBuf>,
    needs_setup: bool,
}

/// All that one command may reach.
pub struct Surroundings<'a> {
    workspace: &'a Path,
    policy: &'a PathPolicy,
    pack: Option<&'a Path>,
    readable: Vec<PathBuf>,
}

impl Surroundings<'_> {
    pub fn place(&self) -> Place<'_> {
        let Self { workspace, policy, pack, readable } = self;
        Place { workspace, policy, pack: *pack, readable, writable: &[] }
    }
}

impl Folder {
    fn serves(&self, files: &Files, purpose: Use) -> bool {
        let is_clean = matches!(
            (self.last_use, purpose),
            (Use::Read, _) | (Use::Check { .. }, Use::Check { is_first: false })
        );
        self.worktree.is_some() && is_clean && self.at.as_ref() == files.checkpoints.last()
    }
}

impl Desk {
    /// Brings the files to the last checkpoint. Only calls that read run side by side, so they stay there.
    pub async fn lay_out(&self, files: &Files, purpose: Use) -> Result<Site, Trouble> {
        let (mut folder, pack) = (self.folder.lock().await, &self.kit().revision.pack);
        if !folder.serves(files, purpose) {
            self.end_residents();
            *folder = Folder::default();
            folder.tenancy = Some(self.shop.move_in(&self.id).await?);
            let caches = Caches { pack: &pack.manifest.name, paths: &pack.workspace.cache };
            let worktree = self
                .shop
                .workspaces
                .open(&self.id.project, self.id.workspace(), files.into(), Some(caches))
                .await?;
            (folder.worktree, folder.at) = (Some(worktree), files.checkpoints.last().cloned());
        }
        folder.last_use = purpose;
        let is_unmarked = std::mem::take(&mut folder.is_set_up_unmarked);
        let worktree = folder.worktree.as_ref().expect("it has just been opened");
        if is_unmarked {
            worktree.mark_set_up()?;
        }
        Ok(self.site_of(worktree))
    }

    /// The files as they are. They must have been laid out.
    pub async fn site(&self) -> Site {
        self.site_of(self.folder.lock().await.worktree.as_ref().expect("they have been laid out"))
    }

    fn site_of(&self, worktree: &Worktree) -> Site {
        // The git folder holds every file, the denied ones too.
        let readable = if self.kit().paths.is_open() { worktree.readable().to_vec() } else { Vec::new() };
        Site { root: worktree.path().into(), readable, needs_setup: worktree.is_new() }
    }

    /// The last step before a command starts.
    pub async fn surround<'a>(
        &'a self,
        command: &mut CommandLine,
        site: &'a Site,
    ) -> Result<Surroundings<'a>, Trouble> {
        command.network &= self.shop.understudy.is_none();
        let (kit, mut readable) = (self.kit(), site.readable.clone());
        let pack = if command.input.is_some() { Some(kit.revision.folder().await?) } else { None };
        // The agent's shell sees no more of the pack than its skills.
        let skills = Vec::from_iter(kit.role().into_iter().flat_map(Role::skill_folders));
        if pack.is_none() && !skills.is_empty() {
            let folder = kit.revision.folder().await?;
            let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
            readable.extend(skills.iter().map(|skill| folder.join(skill)));
            command.env.push(("TENURE_PACK".into(), folder.to_string_lossy().into()));
        }
        self.lease.check().await?;
        Ok(Surroundings { workspace: &site.root, policy: &kit.paths, pack, readable })
    }

    pub async fn run(&self, mut command: CommandLine, site: &Site) -> Result<CommandEnd, Trouble> {
        let surroundings = self.surround(&mut command, site).await?;
        let end = self.shop.sandbox.run(command, surroundings.place()).await;
        // After a slip such as `chmod -R 644 .`, no command could start there to mend it.
        let _ = fs::set_permissions(&site.root, Permissions::from_mode(0o755));
        Ok(end)
    }

    pub async fn checkpoint(&self, changed: Changed<'_>) -> tenure_workspace::Result<Option<Checkpoint>> {
        let (mut folder, secrets) = (self.folder.lock().await, self.shop.vault.secrets());
        let Some(worktree) = &mut folder.worktree else { return Ok(None) };
        let checkpoint = match worktree.try_checkpoint(changed, &secrets.redactor).await {
            Err(refusal) if refusal.is_refusal() => {
                self.end_residents();
                worktree.checkpoint(changed, &secrets.redactor).await?
            }
            tried => tried?,
        };
        folder.last_use = Use::Read;
        folder.at = checkpoint.clone().or(folder.at.take());
        Ok(checkpoint)
    }

    /// For a call that goes on, and so may change more before it has an outcome. A refusal undoes nothing.
    pub async fn checkpoint_midway(
        &self,
        changed: Changed<'_>,
    ) -> tenure_workspace::Result<Option<Checkpoint>> {
        let (mut folder, secrets) = (self.folder.lock().await, self.shop.vault.secrets());
        let Some(worktree) = &mut folder.worktree else { return Ok(None) };
        let checkpoint = worktree.try_checkpoint(changed, &secrets.redactor).await?;
        folder.at = checkpoint.clone().or(folder.at.take());
        Ok(checkpoint)
    }

    /// Git resets files from outside the sandbox, so no process may be left that could swap a folder for a link.
    fn end_residents(&self) {
        self.servers.kill_processes();
        self.outsider.kill();
    }

    /// Runs the pack's `setup` unless it has run in this folder, and gives what it changed in kept files.
    pub async fn set_up(&self, setup: CommandLine, files: &Files) -> Result<Option<Checkpoint>, Trouble> {
        if self.shop.understudy.as_ref().is_some_and(|understudy| understudy.skips_setup(&self.id)) {
            return Ok(None);
        }
        if self.shop.confinement == Confinement::Unconfined {
            return Err(Trouble::no_sandbox("the pack has a `setup`"));
        }
        let site = self.lay_out(files, Use::Read).await?;
        if !site.needs_setup {
            return Ok(None);
        }
        self.folder.lock().await.last_use = Use::Write;
        let failure = match self.run(setup, &site).await? {
            CommandEnd::Exited { code: 0, .. } => {
                let checkpoint = self.checkpoint(Changed::Unknown).await?;
                self.folder.lock().await.is_set_up_unmarked = true;
                return Ok(checkpoint);
            }
            CommandEnd::Exited { code, log, .. } => (format!("exited with code {code}"), log),
            CommandEnd::TimedOut { log } => ("timed out".into(), log),
            CommandEnd::Flooded { log } => (CommandEnd::FLOODED.into(), log),
            CommandEnd::NotStarted(cause) => ("did not start".into(), cause),
        };
        let log = self.shop.vault.secrets().redactor.redacted(failure.1);
        let reason = format!("the workspace's `setup` {}: {}", failure.0, tail(log.trim(), SETUP_LOG_BYTES));
        Err(reason.trim_end_matches([':', ' ']).to_owned().into())
    }

    /// Takes the folder of an agent that has ended off this node.
    pub async fn clear_away(&self, files: &Files) {
        self.servers.let_go();
        let holds_nothing_more =
            std::mem::take(&mut *self.folder.lock().await).serves(files, Use::Check { is_first: false });
        if self.shop.has_folder_of(&self.id) {
            Box::pin(self.shop.clear_away(&self.id, (!holds_nothing_more).then(|| files.into()))).await;
        }
    }
}
