//! One workspace, laid out on this node.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tenure_core::checkpoint::Checkpoint;
use tenure_core::paths::PathPolicy;
use tenure_core::redact::Redactor;

use crate::Blobs;
use crate::caches::CacheSet;
use crate::checkout::Checkout;
use crate::commit::{Commit, Paths, commit, edits_from};
use crate::disk;
use crate::error::{Error, Result};
use crate::limits::MIB;
use crate::lock::FolderLock;

/// The file that says that `setup` has run. It names the boot, because a power cut can keep this file
/// and lose those that `setup` wrote.
pub const SET_UP: &str = "set-up";
static BOOT: LazyLock<Vec<u8>> =
    LazyLock::new(|| fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default());

/// The file that names the last checkpoint that this folder has matched.
const REACHED: &str = "reached";

/// Files that the index lags behind on are read again after each command. Once that has cost as much as
/// rewriting the index would, it is rewritten. Costs are in the bytes that could be read in the same time.
const COST_OF_A_FILE: u64 = 8 * 1024;
const COST_OF_A_PROCESS: u64 = MIB / 2;

/// What may have changed since the last checkpoint.
#[derive(Clone, Copy, Debug)]
pub enum Changed<'a> {
    /// Only this file, named from the worktree's root or in full. It is kept even if git ignores it.
    File(&'a Path),
    /// Anything.
    Unknown,
    /// Anything, and these files are kept even if git ignores them.
    Among(&'a [PathBuf]),
}

/// Dropping a worktree leaves its folder for the next `open`. Any of its futures can be dropped too.
pub struct Worktree {
    folder: PathBuf,
    checkout: Arc<Checkout>,
    caches: CacheSet,
    blobs: Arc<dyn Blobs>,
    readable: [PathBuf; 1],
    /// The commit of the last checkpoint.
    tip: String,
    lag: u64,
}

impl Worktree {
    pub(crate) fn new(
        folder: PathBuf,
        checkout: Arc<Checkout>,
        caches: CacheSet,
        blobs: Arc<dyn Blobs>,
        tip: String,
    ) -> Self {
        Self { folder, readable: [checkout.view.dir().to_owned()], checkout, caches, blobs, tip, lag: 0 }
    }

    pub fn path(&self) -> &Path {
        &self.checkout.files
    }

    /// What a sandbox must expose, read-only, for `git status`, `git diff` and `git log` to work.
    /// It holds every file of the base, so it shows those that the sandbox hides in the worktree too.
    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }

    /// Whether the pack's `setup` has yet to run here.
    pub fn is_new(&self) -> bool {
        !fs::read(self.folder.join(SET_UP)).is_ok_and(|boot| boot == *BOOT)
    }

    pub fn mark_set_up(&self) -> Result<()> {
        disk::write(&self.folder.join(SET_UP), &*BOOT)
    }

    /// Goes back to the last checkpoint. Ignored files stay.
    pub async fn restore(&mut self) -> Result<()> {
        let lock = self.lock().await?;
        self.reset(&lock).await
    }

    /// Stores what has changed, if anything has.
    ///
    /// After an error that [is a refusal](Error::is_refusal), the files are back at the last checkpoint.
    /// After any other they are untouched, and the call can be made again.
    pub async fn checkpoint(
        &mut self,
        changed: Changed<'_>,
        redactor: &Redactor,
    ) -> Result<Option<Checkpoint>> {
        let lock = self.lock().await?;
        let named = self.named(changed);
        match self.store(changed, named.clone(), redactor).await {
            Err(refusal) if refusal.is_refusal() => {
                // A reset spares a new file that git ignores.
                named.iter().try_for_each(|path| disk::remove_file_within(self.path(), path.as_ref()))?;
                self.reset(&lock).await?;
                Err(refusal)
            }
            other => other,
        }
    }

    /// The same, but it never touches the files, so a process may still be at work in them.
    pub async fn try_checkpoint(
        &mut self,
        changed: Changed<'_>,
        redactor: &Redactor,
    ) -> Result<Option<Checkpoint>> {
        let _lock = self.lock().await?;
        self.store(changed, self.named(changed), redactor).await
    }

    fn named(&self, changed: Changed<'_>) -> Paths {
        match changed {
            Changed::File(path) => self.spellings(path),
            Changed::Among(paths) => paths.iter().flat_map(|path| self.spellings(path)).collect(),
            Changed::Unknown => Paths::new(),
        }
    }

    /// Also undoes whatever a future that was dropped, or an earlier handle, did to the repository.
    async fn lock(&self) -> Result<FolderLock> {
        let lock = FolderLock::acquire(&self.folder).await?;
        self.prepare(&lock)?;
        Ok(lock)
    }

    pub(crate) fn prepare(&self, _lock: &FolderLock) -> Result<()> {
        disk::remove(&self.checkout.repo.path("index.lock"))?;
        self.checkout.repo.set_head(&self.tip)
    }

    /// Makes the files those of the last of `checkpoints`, some of which other nodes may have made.
    pub(crate) async fn bring_up_to(&mut self, checkpoints: &[Checkpoint], lock: &FolderLock) -> Result<()> {
        let reached =
            reached(&self.folder, checkpoints).last().map_or(&self.checkout.base_commit, |last| &last.commit);
        if *reached != self.tip {
            self.checkout.remove_deleted_since(reached, lock).await?;
        }
        self.reset(lock).await?;
        disk::overwrite(&self.folder.join(REACHED), &self.tip)
    }

    async fn reset(&mut self, lock: &FolderLock) -> Result<()> {
        self.checkout.reset(&self.caches, lock).await?;
        self.lag = 0;
        Ok(())
    }

    /// The path as it was given and as its links resolve, as far as those lie in the worktree.
    fn spellings(&self, path: &Path) -> Paths {
        let given = self.path().join(path);
        let within =
            |root: &Path, path: &Path| PathPolicy::default().check(path.strip_prefix(root).ok()?).ok();
        let resolved = self.path().canonicalize().ok().zip(given.canonicalize().ok());
        let resolved = resolved.and_then(|(root, path)| within(&root, &path));
        // A folder's name would stand for its removal.
        let is_file = |path: &PathBuf| !disk::is_real_folder(self.path(), path);
        within(self.path(), &given).into_iter().chain(resolved).filter(is_file).map(Into::into).collect()
    }

    async fn store(
        &mut self,
        changed: Changed<'_>,
        named: Paths,
        redactor: &Redactor,
    ) -> Result<Option<Checkpoint>> {
        let Some(commit) = self.commit(changed, named, redactor).await? else { return Ok(None) };
        let repo = &self.checkout.repo;
        let may_have_moves = commit.tally.absent > 0 && commit.tally.files > 0;
        let pack = repo.pack_change(&commit.id, &self.tip, may_have_moves).await?;
        let objects = self.blobs.put(pack.into()).await.map_err(Error::Blobs)?;
        repo.set_head(&commit.id)?;
        disk::overwrite(&self.folder.join(REACHED), &commit.id)?;
        self.tip.clone_from(&commit.id);
        Ok(Some(Checkpoint { commit: commit.id, objects }))
    }

    async fn commit(
        &mut self,
        changed: Changed<'_>,
        mut paths: Paths,
        redactor: &Redactor,
    ) -> Result<Option<Commit>> {
        let is_known = matches!(changed, Changed::File(_)) && !paths.is_empty();
        // New ignore rules can bring any file to light.
        if !is_known || paths.iter().any(|path| Path::new(path).ends_with(".gitignore")) {
            if self.lag > COST_OF_A_PROCESS + 2 * self.checkout.index_bytes() {
                self.checkout.catch_up().await?;
                self.lag = 0;
            }
            paths.append(&mut self.checkout.suspects().await?);
        }
        paths.retain(|path| !self.caches.contains(path.as_ref()));
        if paths.is_empty() {
            return Ok(None);
        }
        let edits = edits_from(self.path(), paths)?;
        let commit = commit(&self.checkout.repo, Some(&self.tip), edits, redactor).await?;
        self.lag += commit.tally.bytes + COST_OF_A_FILE * (commit.tally.files + commit.tally.absent);
        self.lag += if commit.is_empty { 2 * COST_OF_A_PROCESS } else { 0 };
        Ok((!commit.is_empty).then_some(commit))
    }
}

/// The checkpoints up to the last one that a folder has matched.
pub(crate) fn reached<'a>(folder: &Path, checkpoints: &'a [Checkpoint]) -> &'a [Checkpoint] {
    let commit = fs::read_to_string(folder.join(REACHED)).unwrap_or_default();
    &checkpoints[..checkpoints.iter().rposition(|known| known.commit == commit).map_or(0, |at| at + 1)]
}
