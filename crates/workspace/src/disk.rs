//! Folders: making, linking and removing them, whatever state they are in.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
pub use tenure_disk::{blocking, children, unlock_folders};
use tokio::sync::OnceCell;

use crate::error::{At, Result};

/// Where folders go that must not outlive this process. Their names are random, so the git children
/// of a killed process never write into one that is in use.
pub struct Scratch {
    path: PathBuf,
    swept: OnceCell<()>,
}

impl Scratch {
    pub fn new(path: PathBuf) -> Self {
        Self { path, swept: OnceCell::new() }
    }

    pub async fn folder(&self) -> Result<TempDir> {
        self.sweep().await?;
        tempfile::Builder::new().rand_bytes(12).tempdir_in(&self.path).at(&self.path)
    }

    /// Starts to remove what earlier processes left, if that has not been done yet.
    pub async fn sweep(&self) -> Result<()> {
        let sweep = || async {
            fs::create_dir_all(&self.path).at(&self.path)?;
            let leftovers = children(&self.path);
            // What cannot be removed now is harmless, and the next process tries again.
            tokio::task::spawn_blocking(move || leftovers.iter().for_each(|path| drop(remove(path))));
            Ok(())
        };
        self.swept.get_or_try_init(sweep).await.copied()
    }
}

/// Whether `path` leads from `root` to a folder without passing a symbolic link.
pub fn is_real_folder(root: &Path, path: &Path) -> bool {
    path.ancestors().all(|part| root.join(part).symlink_metadata().is_ok_and(|found| found.is_dir()))
}

pub fn remove(path: &Path) -> Result<()> {
    tenure_disk::remove(path).at(path)
}

/// Shares a file that is never changed in place. It keeps its time, which git reads on an index.
pub fn link(from: &Path, to: &Path) -> Result<()> {
    remove(to)?;
    let copy = |_| {
        let mut copy = fs::File::create(to)?;
        io::copy(&mut fs::File::open(from)?, &mut copy)?;
        copy.set_modified(from.metadata()?.modified()?)
    };
    fs::hard_link(from, to).or_else(copy).at(from)
}

/// Writes a file, and the folders that lead to it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content)).at(path)
}

/// Writes text that is no shorter than what the file had. Truncating it first would have ext4 flush it.
pub fn overwrite(path: &Path, text: &str) -> Result<()> {
    let file = fs::OpenOptions::new().write(true).create(true).truncate(false).open(path);
    file.and_then(|file| file.write_all_at(text.as_bytes(), 0)).at(path)
}

/// Removes a file or a link under `root`, unless the way to it passes a link.
pub fn remove_file_within(root: &Path, path: &Path) -> Result<()> {
    let is_within = path.parent().is_some_and(|parent| is_real_folder(root, parent));
    if is_within && !is_real_folder(root, path) { remove(&root.join(path)) } else { Ok(()) }
}

/// Puts the finished folder `from` in the place of whatever is at `to`.
pub async fn replace(from: TempDir, to: PathBuf) -> Result<()> {
    blocking(move || {
        remove(&to)?;
        fs::rename(&from, &to).at(&to)?;
        drop(from.keep());
        Ok(())
    })
    .await
}
