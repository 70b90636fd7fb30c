//! Compares a folder with a commit, and makes the folder match it.
//!
//! The index here only remembers which files need not be read, and may lag behind `HEAD`. `git status`
//! reports each path where either differs from it, and so every path where the two differ from each other.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tenure_core::checkpoint::Checkpoint;

use crate::caches::CacheSet;
use crate::commit::Paths;
use crate::disk::{self, blocking, is_real_folder};
use crate::error::Result;
use crate::git::{Git, records};
use crate::lock::FolderLock;
use crate::repo::Repo;

pub struct Checkout {
    pub files: PathBuf,
    /// The runtime's repository, with the checkpoints. Commands cannot see it.
    pub repo: Repo,
    /// The repository that the worktree's `.git` points to. It has the base and no more, and the
    /// runtime's git never reads it.
    pub view: Repo,
    pub base: Option<Checkpoint>,
    /// A workspace with no base starts from an empty commit.
    pub base_commit: String,
    submodules: Vec<PathBuf>,
    _home: TempDir,
}

impl Checkout {
    /// `repo` lies in `home`, with the base as its `HEAD`.
    pub async fn new(files: PathBuf, base: Option<Checkpoint>, home: TempDir, repo: Repo) -> Result<Self> {
        let folders = repo.git("ls-tree").args(["-r", "-d", "-z", "HEAD"]).output().await?;
        let submodules = records(&folders)
            .filter(|record| record.starts_with(b"160000"))
            .filter_map(|record| record.splitn(2, |&byte| byte == b'\t').nth(1))
            .map(|path| OsStr::from_bytes(path).into())
            .collect();
        let view = Repo::create(home.path().join("view"))?;
        Ok(Self { files, base, base_commit: repo.head()?, repo, view, submodules, _home: home })
    }

    fn git(&self, name: &'static str) -> Git {
        self.repo.git(name).env("GIT_WORK_TREE", &self.files).within(&self.files)
    }

    pub fn ignore(&self, caches: &CacheSet) -> Result<()> {
        let patterns: String = caches.ignore_patterns().map(|pattern| pattern + "\n").collect();
        [&self.repo, &self.view].iter().try_for_each(|repo| repo.write("info/exclude", &patterns))
    }

    pub fn index_bytes(&self) -> u64 {
        self.repo.path("index").metadata().map_or(0, |index| index.len())
    }

    /// Brings the index up to `HEAD`, and touches no file.
    pub async fn catch_up(&self) -> Result<()> {
        self.git("read-tree").args(["--reset", "-i", "HEAD"]).output().await.map(drop)
    }

    /// Catches up, and notes which files match already, so that those keep their times.
    pub async fn survey(&self) -> Result<()> {
        self.catch_up().await?;
        self.git("update-index").args(["-q", "--ignore-submodules", "--refresh"]).output().await.map(drop)
    }

    /// Writes each file of `HEAD` that is not known to match.
    pub async fn write_files(&self, lock: &FolderLock) -> Result<()> {
        self.git("read-tree").args(["--reset", "-u", "HEAD"]).holding(lock)?.output().await?;
        let pointer = self.files.join(".git");
        let content = [b"gitdir: ", self.view.dir().as_os_str().as_bytes(), b"\n"].concat();
        lock.outlasting(move || disk::remove(&pointer).and_then(|()| disk::write(&pointer, content))).await
    }

    /// Removes the files that the checkpoints after `commit` deleted. A reset would take those of them
    /// that git ignores for build products.
    pub async fn remove_deleted_since(&self, commit: &str, lock: &FolderLock) -> Result<()> {
        let args = ["-z", "--format=", "--name-only", "--no-renames", "--diff-filter=D"];
        // A merge counts as one step: what its other side made and deleted was never in this folder.
        let git = self.repo.git("log").args(["--first-parent", "-m"]);
        let deleted = git.args(args).args([format!("{commit}..HEAD")]).output().await?;
        let files = self.files.clone();
        lock.outlasting(move || {
            let remove = |path| disk::remove_file_within(&files, OsStr::from_bytes(path).as_ref());
            let remove_all = || records(&deleted).try_for_each(remove);
            remove_all().or_else(|_| {
                disk::unlock_folders(&files);
                remove_all()
            })
        })
        .await
    }

    /// Makes the files those of `HEAD`, and leaves only ignored ones besides.
    pub async fn reset(&self, caches: &CacheSet, lock: &FolderLock) -> Result<()> {
        let attempt = || async {
            self.survey().await?;
            self.write_files(lock).await?;
            self.clean(caches, lock).await
        };
        if attempt().await.is_ok() {
            return Ok(());
        }
        let files = self.files.clone();
        lock.outlasting(move || disk::unlock_folders(&files)).await;
        attempt().await
    }

    async fn clean(&self, caches: &CacheSet, lock: &FolderLock) -> Result<()> {
        self.look_into(&self.filled_submodules()).await?;
        loop {
            // Unlike `info/exclude`, an argument outranks the agent's `.gitignore`.
            let spared = caches.ignore_patterns().map(|pattern| format!("--exclude={pattern}"));
            let removed = self.git("clean").args(["-ffd"]).args(spared).holding(lock)?.output().await?;
            // A `.gitignore` that has just gone may have been hiding more.
            if !String::from_utf8_lossy(&removed).contains(".gitignore") {
                return Ok(());
            }
        }
    }

    /// Every path that differs from `HEAD` and is not ignored, and some that do not differ.
    pub async fn suspects(&self) -> Result<Paths> {
        let mut entered = Paths::new();
        let mut closed = self.filled_submodules();
        loop {
            self.look_into(&closed).await?;
            entered.append(&mut closed);
            let args =
                ["--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"];
            let status = self.git("status").args(args).output().await?;
            let files = self.files.clone();
            let (suspects, repositories) = blocking(move || parse_status(&status, &files)).await;
            closed = &repositories - &entered;
            if closed.is_empty() {
                return Ok(suspects);
            }
        }
    }

    /// Git does not look into a submodule or a nested repository, unless its index has a file there.
    /// So each gets one that does not exist, which never reaches a commit.
    async fn look_into(&self, folders: &Paths) -> Result<()> {
        const EMPTY_FILE: &[u8] = b"100644 e69de29bb2d1d6434b8b29ae775ad8c2e48c5391\t";
        if folders.is_empty() {
            return Ok(());
        }
        let entries =
            folders.iter().flat_map(|folder| [EMPTY_FILE, folder.as_bytes(), b"/.tenure-look-here\0"]);
        let entries = entries.collect::<Vec<_>>().concat();
        self.git("update-index").args(["-z", "--index-info"]).output_for(entries).await.map(drop)
    }

    /// Submodules are laid out as empty folders, but what an agent puts there is kept like any file.
    fn filled_submodules(&self) -> Paths {
        let is_filled = |path: &&PathBuf| {
            is_real_folder(&self.files, path) && !disk::children(&self.files.join(path)).is_empty()
        };
        self.submodules.iter().filter(is_filled).map(Into::into).collect()
    }
}

/// The paths that are reported, and those among them that are repositories.
fn parse_status(status: &[u8], files: &Path) -> (Paths, Paths) {
    // Each has two letters of state and a space in front.
    let paths = records(status).filter_map(|record| record.get(3..));
    let paths: Paths =
        paths.map(|path| OsStr::from_bytes(path.strip_suffix(b"/").unwrap_or(path)).into()).collect();
    let is_repository = |path: &Path| files.join(path).join(".git").exists() && is_real_folder(files, path);
    let repositories = paths.iter().filter(|path| is_repository(path.as_ref())).cloned().collect();
    (paths, repositories)
}
