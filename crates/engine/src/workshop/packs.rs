//! The revisions that this node is working with, each read once.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tenure_bus::Bus;
use tenure_core::bundle::Bundle;
use tenure_core::codec;
use tenure_core::digest::Digest;
use tenure_core::pack::Pack;
use tokio::sync::OnceCell;

use super::Trouble;
use super::recent::Recent;

pub struct Packs {
    folder: PathBuf,
    recent: Recent<Digest, Revision>,
}

pub struct Revision {
    pub pack: Pack,
    parent: PathBuf,
    on_disk: OnceCell<TempDir>,
}

impl Packs {
    pub fn new(folder: PathBuf) -> Self {
        // Whatever is there was left by a crash.
        let _ = fs::remove_dir_all(&folder);
        Self { folder, recent: Recent::new() }
    }

    pub async fn get(&self, bus: &Bus, revision: Digest) -> Result<Arc<Revision>, Trouble> {
        let read = async {
            let files: Bundle =
                codec::decode(&bus.get_blob(revision).await?).map_err(tenure_bus::Error::from)?;
            let pack =
                Pack::read(files).map_err(|mistake| format!("this node cannot read the pack: {mistake}"))?;
            Ok(Revision { pack, parent: self.folder.clone(), on_disk: OnceCell::new() })
        };
        self.recent.get(revision, read).await
    }
}

impl Revision {
    /// Its files on this node, for `TENURE_PACK`.
    pub async fn folder(&self) -> Result<&Path, Trouble> {
        let write = async || {
            let (parent, files) = (self.parent.clone(), self.pack.files.clone());
            tokio::task::spawn_blocking(move || write_out(&parent, &with_unix_scripts(files))).await?
        };
        match self.on_disk.get_or_try_init(write).await {
            Ok(folder) => Ok(folder.path()),
            Err(error) => {
                Err(format!("cannot write the pack's files into {}: {error}", self.parent.display()).into())
            }
        }
    }
}

fn with_unix_scripts(mut files: Bundle) -> Bundle {
    for (path, file) in &mut files {
        if let Some(script) = file.as_a_unix_script(path) {
            file.content = script.into();
        }
    }
    files
}

/// Into a new folder in `parent`.
pub fn write_out(parent: &Path, files: &Bundle) -> io::Result<TempDir> {
    fs::create_dir_all(parent)?;
    let folder = tempfile::tempdir_in(parent)?;
    for (name, file) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        fs::write(&path, &file.content)?;
        fs::set_permissions(&path, Permissions::from_mode(if file.executable { 0o755 } else { 0o644 }))?;
    }
    Ok(folder)
}
