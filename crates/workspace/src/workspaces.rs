//! The workspaces of one node.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tempfile::TempDir;
use tenure_core::checkpoint::Checkpoint;
use tenure_core::digest::Digest;
use tenure_core::ids::{Name, WorkspaceId};
use tenure_core::redact::Redactor;

use crate::base_store::BaseStore;
use crate::caches::{CacheSet, Caches};
use crate::checkout::Checkout;
use crate::commit::commit;
use crate::disk::{self, Scratch, blocking};
use crate::error::{At, Error, Result};
use crate::lock::FolderLock;
use crate::packs::Joined;
use crate::pin::{Pinner, Source};
use crate::replicas::Replicas;
use crate::repo::Repo;
use crate::worktree::{Changed, SET_UP, Worktree, reached};
use crate::{Blobs, History, remote};

const WORKTREES: &str = "worktrees";
const FILES: &str = "files";

/// How many checkpoints are downloaded ahead of the one that is being unpacked.
const READ_AHEAD: usize = 4;

pub struct Workspaces {
    root: PathBuf,
    /// They hold every project's files, so no repository may be read or written there.
    off_limits: Vec<PathBuf>,
    pub(crate) blobs: Arc<dyn Blobs>,
    scratch: Scratch,
    pub(crate) replicas: Replicas,
    /// Kept until a workspace is removed, so that waking an agent reads no blobs and few files.
    checkouts: Mutex<HashMap<WorkspaceId, Arc<Checkout>>>,
}

impl Workspaces {
    /// Touches nothing until it is used. One process at a time may use `root`.
    pub fn new(root: PathBuf, blobs: Arc<dyn Blobs>) -> Self {
        let root = std::path::absolute(&root).unwrap_or(root);
        let scratch = Scratch::new(root.join("scratch"));
        let off_limits = vec![root.clone()];
        Self { scratch, root, off_limits, blobs, replicas: Replicas::default(), checkouts: Mutex::default() }
    }

    /// For another folder in which agents write.
    pub fn keeping_out_of(mut self, folder: PathBuf) -> Self {
        self.off_limits.push(folder);
        self
    }

    pub(crate) fn check_place(&self, url: &str) -> Result<(), String> {
        match remote::may_lie_in(url, &self.off_limits) {
            true => Err(
                "the path may lead into the node's own working copies; name a repository elsewhere, in full"
                    .into(),
            ),
            false => Ok(()),
        }
    }

    /// Stores a base, from which any node can lay a workspace out.
    pub async fn pin(&self, project: &Name, source: Source<'_>, redactor: &Redactor) -> Result<Checkpoint> {
        if let Source::Git { url, .. } = source {
            self.check_place(url).map_err(Error::BadSource)?;
        }
        let clones = self.root.join(project_folder(project)).join("clones");
        let pinner = Pinner { clones, bases: self.bases(project), scratch: &self.scratch, redactor };
        let base = pinner.base_of(source).await?;
        let (blob, commit) = blocking(move || (base.encode(), base.commit)).await;
        Ok(Checkpoint { commit, objects: self.blobs.put(blob).await.map_err(Error::Blobs)? })
    }

    /// Lays the files out as they were at the last checkpoint. In a folder that is here already,
    /// ignored files stay and all other changes are lost.
    pub async fn open(
        &self,
        project: &Name,
        id: WorkspaceId,
        history: History<'_>,
        caches: Option<Caches<'_>>,
    ) -> Result<Worktree> {
        let caches = caches.map(|caches| CacheSet::new(&project_folder(project), caches)).transpose()?;
        let lock = FolderLock::create(&self.folder(id)).await?;
        let is_fresh = !self.folder(id).join(FILES).is_dir();
        let mut worktree = self.attach(project, id, history, caches.unwrap_or_default(), &lock).await?;
        if !is_fresh || !history.checkpoints.is_empty() {
            worktree.bring_up_to(history.checkpoints, &lock).await?;
        }
        Ok(worktree)
    }

    /// A patch from the base to the files of a folder left on this node, if they have changes that no
    /// checkpoint holds. The folder may have stayed behind at any checkpoint of `history`.
    pub async fn salvage(
        &self,
        project: &Name,
        id: WorkspaceId,
        history: History<'_>,
        redactor: &Redactor,
    ) -> Result<Option<Bytes>> {
        let folder = self.folder(id);
        if !folder.join(FILES).is_dir() {
            return Ok(None);
        }
        let lock = FolderLock::acquire(&folder).await?;
        let mut checkpoints = reached(&folder, history.checkpoints).to_vec();
        let so_far = History { checkpoints: &checkpoints, ..history };
        let mut worktree = self.attach(project, id, so_far, CacheSet::recorded(&folder), &lock).await?;
        drop(lock);
        let Some(unsaved) = worktree.checkpoint(Changed::Unknown, redactor).await? else { return Ok(None) };
        checkpoints.push(unsaved);
        self.diff(project, History { checkpoints: &checkpoints, ..history }).await.map(Some)
    }

    /// A patch from the base to the last checkpoint, for `git apply`.
    pub async fn diff(&self, project: &Name, history: History<'_>) -> Result<Bytes> {
        self.diff_since(project, history, 0).await
    }

    /// The files at the last checkpoint, as a tar archive.
    pub async fn archive(&self, project: &Name, history: History<'_>) -> Result<Bytes> {
        let (_home, repo) = self.repo_at_base(project, history.base).await?;
        repo.archive(self.replay(&repo, &repo.head()?, history.checkpoints).await?).await
    }

    /// Takes a workspace off this node, and keeps its caches. Its checkpoints stay in the blob store.
    pub async fn remove(&self, id: WorkspaceId) -> Result<()> {
        let folder = self.folder(id);
        if !folder.exists() {
            return Ok(());
        }
        let lock = match FolderLock::acquire(&folder).await {
            Err(_) if !folder.exists() => return Ok(()),
            other => other?,
        };
        self.scratch.sweep().await?;
        let (root, checkout) = (self.root.clone(), self.checkouts.lock().remove(&id));
        lock.outlasting(move || {
            drop(checkout);
            // In place, so that a removal that is cut off still shows in `list`.
            disk::remove(&folder.join(SET_UP))?;
            CacheSet::recorded(&folder).give_back(&root, &folder.join(FILES), &folder.join("trash"));
            disk::remove(&folder)
        })
        .await
    }

    /// A place beside a workspace's files, which no checkpoint holds and which is removed with them.
    pub fn annex(&self, id: WorkspaceId) -> PathBuf {
        self.folder(id).join("annex")
    }

    /// The workspaces that have a folder on this node.
    pub fn list(&self) -> Vec<WorkspaceId> {
        let folders = disk::children(&self.root.join(WORKTREES));
        folders.iter().filter_map(|folder| folder.file_name()?.to_str()?.parse().ok()).collect()
    }

    fn folder(&self, id: WorkspaceId) -> PathBuf {
        self.root.join(WORKTREES).join(id.to_string())
    }

    fn bases(&self, project: &Name) -> BaseStore<'_> {
        BaseStore { folder: self.root.join(project_folder(project)).join("bases"), scratch: &self.scratch }
    }

    /// Gives a folder repositories that hold `history`. One with no files yet gets those of the base.
    async fn attach(
        &self,
        project: &Name,
        id: WorkspaceId,
        history: History<'_>,
        caches: CacheSet,
        lock: &FolderLock,
    ) -> Result<Worktree> {
        let folder = self.folder(id);
        caches.record(&folder)?;
        // Taken out until the work is done, so that no failure leaves a half-made one to be used again.
        let known = self.checkouts.lock().remove(&id);
        let known = known.filter(|known| known.files.is_dir() && known.base.as_ref() == history.base);
        let checkout = match known {
            Some(known) => known,
            None => Arc::new(self.check_out_base(project, &folder, history.base, &caches, lock).await?),
        };
        checkout.ignore(&caches)?;
        let tip = self.replay(&checkout.repo, &checkout.base_commit, history.checkpoints).await?.to_owned();
        self.checkouts.lock().insert(id, checkout.clone());
        let worktree = Worktree::new(folder, checkout, caches, self.blobs.clone(), tip);
        worktree.prepare(lock)?;
        Ok(worktree)
    }

    async fn check_out_base(
        &self,
        project: &Name,
        folder: &Path,
        base: Option<&Checkpoint>,
        caches: &CacheSet,
        lock: &FolderLock,
    ) -> Result<Checkout> {
        let (home, repo) = self.repo_at_base(project, base).await?;
        let checkout = Checkout::new(folder.join(FILES), base.cloned(), home, repo).await?;
        if checkout.files.is_dir() {
            checkout.survey().await?;
        } else {
            disk::remove(&folder.join(SET_UP))?;
            fs::create_dir(&checkout.files).at(&checkout.files)?;
            caches.take(&self.root, &checkout.files);
            checkout.write_files(lock).await?;
        }
        checkout.repo.share_with(&checkout.view)?;
        Ok(checkout)
    }

    /// A new repository with the base as its `HEAD`, and the folder that it lives and goes with.
    pub(crate) async fn repo_at_base(
        &self,
        project: &Name,
        base: Option<&Checkpoint>,
    ) -> Result<(TempDir, Repo)> {
        let home = self.scratch.folder().await?;
        let repo = Repo::create(home.path().join("own"))?;
        match base {
            Some(base) => {
                self.bases(project).load(base.objects, &*self.blobs, &repo).await?;
                repo.set_head(&base.commit)?;
            }
            None => {
                repo.set_head(&commit(&repo, None, std::iter::empty(), &Redactor::default()).await?.id)?
            }
        }
        Ok((home, repo))
    }

    /// Brings in the checkpoints that come after the repository's `HEAD`, and gives the last commit.
    pub(crate) async fn replay<'a>(
        &self,
        repo: &Repo,
        base: &'a str,
        checkpoints: &'a [Checkpoint],
    ) -> Result<&'a str> {
        let head = repo.head()?;
        let held =
            checkpoints.iter().rposition(|checkpoint| checkpoint.commit == head).map_or(0, |at| at + 1);
        self.unpack(repo, checkpoints[held..].iter().map(|checkpoint| checkpoint.objects).collect()).await?;
        Ok(checkpoints.last().map_or(base, |last| &last.commit))
    }

    /// Brings in the blobs of checkpoints, in order, and gives their size.
    pub(crate) async fn unpack(&self, repo: &Repo, blobs: Vec<Digest>) -> Result<u64> {
        let mut packs = stream::iter(blobs).map(|blob| self.blobs.get(blob)).buffered(READ_AHEAD);
        let (mut bytes, mut small) = (0, Joined::default());
        while let Some(pack) = packs.next().await {
            let pack = pack.map_err(Error::Blobs)?;
            bytes += pack.len() as u64;
            if !small.add(&pack) {
                repo.add_loose(&mut small).await?;
                repo.add_pack(pack).await?;
            } else if small.is_full() {
                repo.add_loose(&mut small).await?;
            }
        }
        repo.add_loose(&mut small).await?;
        Ok(bytes)
    }
}

/// Relative to the node's root.
fn project_folder(project: &Name) -> PathBuf {
    Path::new("projects").join(&**project)
}
