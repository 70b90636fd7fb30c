//! A git directory that only the runtime writes, and the packs that go in and out of it.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use walkdir::WalkDir;

use crate::disk;
use crate::error::{At, Result};
use crate::git::Git;
use crate::limits::MAX_BLOB_BYTES;
use crate::packs::Joined;

const CONFIG: &str = "\
[core]
\trepositoryFormatVersion = 0
\tbare = false
\tfileMode = true
\tlogAllRefUpdates = false
\tprotectNTFS = false
\tbigFileThreshold = 64m
\tfsync = none
[tar]
\tumask = 022
";

/// These outrank every `.gitattributes`, so bytes go in and out of git unchanged.
const ATTRIBUTES: &str = "* -text !eol !filter !ident !working-tree-encoding !export-ignore !export-subst\n";

pub struct Repo {
    dir: PathBuf,
}

impl Repo {
    /// Cheaper than `git init`, and brings no templates.
    pub fn create(dir: PathBuf) -> Result<Self> {
        let repo = Self::existing(dir);
        for folder in ["objects/pack", "refs"].map(|name| repo.path(name)) {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        repo.write("config", CONFIG)?;
        repo.write("info/attributes", ATTRIBUTES)?;
        repo.write("HEAD", "ref: refs/heads/main\n")?;
        Ok(repo)
    }

    pub fn existing(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        disk::write(&self.path(name), content)
    }

    pub fn git(&self, name: &'static str) -> Git {
        Git::isolated(name).env("GIT_DIR", &self.dir).within(&self.dir)
    }

    pub fn head(&self) -> Result<String> {
        let path = self.path("HEAD");
        Ok(fs::read_to_string(&path).at(&path)?.trim_end().to_owned())
    }

    pub fn set_head(&self, commit: &str) -> Result<()> {
        disk::overwrite(&self.path("HEAD"), &format!("{commit}\n"))
    }

    /// Gives `other` all that is here now, and nothing that comes later.
    pub fn share_with(&self, other: &Self) -> Result<()> {
        let files =
            ["objects", "shallow", "index"].into_iter().flat_map(|name| WalkDir::new(self.path(name)));
        for file in files.flatten() {
            let target = other.dir.join(file.path().strip_prefix(&self.dir).expect("the walk starts here"));
            if file.file_type().is_dir() {
                fs::create_dir_all(&target).at(&target)?;
            } else {
                disk::link(file.path(), &target)?;
            }
        }
        other.set_head(&self.head()?)
    }

    /// `commit` and all that it leads to.
    pub async fn pack_all(&self, commit: &str) -> Result<Vec<u8>> {
        // With one thread, the same objects give the same bytes.
        let git = self.pack_objects("the packed base").args(["--threads=1"]);
        git.output_for(format!("{commit}\n")).await
    }

    /// What `commit` adds to `parent`, as differences from the parent's files and folders.
    ///
    /// Finding files that only moved takes a walk of every folder, which `may_have_moves` asks for.
    pub async fn pack_change(&self, commit: &str, parent: &str, may_have_moves: bool) -> Result<Vec<u8>> {
        let walk = if may_have_moves { "--no-sparse" } else { "--sparse" };
        let git = self.pack_objects("the packed checkpoint").args(["--thin", "--threads=1", walk]);
        git.output_for(format!("{commit}\n^{parent}\n")).await
    }

    /// What the merge `commit` adds to the commits in `held`.
    pub async fn pack_merge(&self, commit: &str, held: &[&str]) -> Result<Vec<u8>> {
        // Nothing is reused, so that the bytes do not depend on how the objects came to be here.
        let args = ["--thin", "--threads=1", "--no-sparse", "--no-reuse-object"];
        // Each is named, because git finds ancestors by their dates, and checkpoints have none.
        let held: String = held.iter().map(|commit| format!("^{commit}\n")).collect();
        self.pack_objects("the packed merge").args(args).output_for(format!("{commit}\n{held}")).await
    }

    fn pack_objects(&self, what: &'static str) -> Git {
        let args = ["--revs", "--stdout", "--delta-base-offset", "--quiet"];
        self.git("pack-objects").args(args).bounded(what, MAX_BLOB_BYTES)
    }

    /// Takes in what [`Self::pack_change`] gave, once its parent is here.
    pub async fn add_pack(&self, pack: Bytes) -> Result<()> {
        self.git("index-pack").args(["--stdin", "--fix-thin"]).output_for(pack).await.map(drop)
    }

    /// The same for small ones, which become loose objects.
    pub async fn add_loose(&self, packs: &mut Joined) -> Result<()> {
        let Some(pack) = packs.take() else { return Ok(()) };
        self.git("unpack-objects").args(["-q"]).output_for(pack).await.map(drop)
    }

    /// Stores an object of this kind as it is, and gives its id.
    pub async fn put(&self, kind: &str, content: impl AsRef<[u8]>) -> Result<String> {
        self.git("hash-object").args(["-w", "--no-filters", "--stdin", "-t", kind]).line_for(content).await
    }

    pub async fn file(&self, id: &str, limit: u64) -> Result<Vec<u8>> {
        self.git("cat-file").args(["blob", id]).bounded("the file", limit).output().await
    }

    pub async fn diff(&self, from: &str, to: &str) -> Result<Bytes> {
        let git = self.git("diff-tree").args(["--patch", "--binary", "--full-index", from, to]);
        git.bounded("the patch", MAX_BLOB_BYTES).output().await.map(Bytes::from)
    }

    pub async fn archive(&self, commit: &str) -> Result<Bytes> {
        // Given a commit, git would add an entry for its id, and date the files by it.
        let git = self.git("archive").args(["--format=tar", &format!("{commit}^{{tree}}")]);
        git.bounded("the archive", MAX_BLOB_BYTES).output().await.map(Bytes::from)
    }
}
