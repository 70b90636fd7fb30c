//! The folder that belongs to one command, and is removed after it.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::policy::{Access, Policy};
use super::{aside, failed_to};
use crate::{clip, disk};

const PREFIX: &str = "command-";

// A command reaches these and not the folder that holds them, so it cannot swap one for a link.
const TEMP: &str = "tmp";
const INPUT: &str = "input.json";
const OUTPUT: &str = "tmp/tenure-output.json";

pub struct PrivateFolder {
    path: PathBuf,
    has_input: bool,
    /// The first is on the folder itself, and tells [`clear_abandoned`] that its owner lives.
    locks: Vec<File>,
}

impl PrivateFolder {
    pub fn create(scratch: &Path, input: Option<&str>) -> io::Result<Self> {
        fs::create_dir_all(scratch)?;
        // Keeps `clear_abandoned` away until the new folder is locked.
        let creating = File::open(scratch)?;
        creating.lock_shared()?;
        let made = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(scratch.canonicalize()?)?;
        let mut folder = Self::claim(made.keep())?;
        fs::create_dir(folder.join(TEMP))?;
        if let Some(input) = input {
            fs::write(folder.join(INPUT), input)?;
            folder.has_input = true;
        }
        Ok(folder)
    }

    fn claim(path: PathBuf) -> io::Result<Self> {
        let lock = File::open(&path)?;
        lock.try_lock()?;
        Ok(Self { path, has_input: false, locks: vec![lock] })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn paths(&self) -> [(PathBuf, Access); 2] {
        [(self.join(TEMP), Access::Write), (self.join(INPUT), Access::Read)]
    }

    pub fn env(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let exchange = self.has_input.then_some([("TENURE_INPUT", INPUT), ("TENURE_OUTPUT", OUTPUT)]);
        let all = [("HOME", TEMP), ("TMPDIR", TEMP)].into_iter().chain(exchange.into_iter().flatten());
        all.map(|(variable, name)| (variable.into(), self.join(name).into()))
    }

    /// Waits until no other command has `workspace`, and keeps it. Without turns, what one command
    /// puts back would appear in front of another.
    pub fn take_turn(&mut self, workspace: File) -> io::Result<()> {
        workspace.lock()?;
        self.locks.push(workspace);
        Ok(())
    }

    pub fn set_aside(&mut self, policy: &Policy) -> io::Result<()> {
        aside::set_aside(policy, &self.path).map_err(failed_to("move denied paths out of the workspace"))
    }

    /// Says whether the workspace is whole again.
    pub fn put_back(&mut self) -> bool {
        let complain = |error: &io::Error| {
            tracing::error!(%error, folder = %self.path.display(), "cannot put denied paths back in their workspace");
        };
        aside::put_back(&self.path).inspect_err(complain).is_ok()
    }

    pub fn into_output(self) -> Option<String> {
        self.has_input
            .then(|| disk::read_bounded(&self.join(OUTPUT), clip::MOST_BYTES).ok().map(clip::bounded_text))?
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        if self.put_back()
            && let Err(error) = disk::remove(&self.path)
        {
            tracing::warn!(%error, folder = %self.path.display(), "cannot remove a command's temporary folder");
        }
    }
}

/// Cleans up after the commands of a node that was killed.
pub fn clear_abandoned(scratch: &Path) {
    let Ok(_no_new_folders) = File::open(scratch).and_then(|lock| lock.lock().map(|()| lock)) else { return };
    for entry in fs::read_dir(scratch).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
            drop(PrivateFolder::claim(entry.path()));
        }
    }
}
