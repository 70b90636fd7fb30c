//! File operations that are safe on whatever a command may have left behind.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, mkdirat, openat};
use rustix::io::Errno;

/// Opens a regular file. It follows no link on the way, and does not wait for a FIFO's other end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    require_regular(&fs::symlink_metadata(path)?)?;
    let (folder, name) = open_parent(path, false)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}

/// The folder that holds an absolute path, and its name there. It follows no link, since a process that stays in
/// a workspace could swap one in after the path was checked.
pub fn open_parent(path: &Path, makes_folders: bool) -> io::Result<(OwnedFd, &OsStr)> {
    #[cfg(target_os = "linux")]
    const TO_PASS_THROUGH: OFlags = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    const TO_PASS_THROUGH: OFlags = OFlags::RDONLY;

    let flags = TO_PASS_THROUGH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
    let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
    for step in parent.iter().skip(1) {
        folder = match openat(&folder, step, flags, Mode::empty()) {
            Err(Errno::NOENT) if makes_folders => {
                mkdirat(&folder, step, Mode::from_raw_mode(0o777))?;
                openat(&folder, step, flags, Mode::empty())?
            }
            opened => opened?,
        };
    }
    Ok((folder, name))
}

pub fn require_regular(metadata: &fs::Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// Reads a regular file up to one byte past `most`, so that the caller can tell if it is longer.
pub fn read_bounded(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Gives a folder's owner back the permission `bits`, which a command may have taken away.
pub fn unlock_folder(folder: &Path, bits: u32) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    let mode = metadata.permissions().mode();
    if metadata.is_dir() && mode & bits != bits {
        fs::set_permissions(folder, Permissions::from_mode(mode | bits))?;
    }
    Ok(())
}

/// Gives the owner full access to each folder from `root` down, as far as that can be done.
pub fn unlock_folders(root: &Path) {
    // Not a library's walk: those open a folder before its permissions can be changed.
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) && unlock_folder(&path, 0o700).is_ok() {
            pending.extend(children(&path));
        }
    }
}

/// What is in a folder; nothing, if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path()).collect()
}

/// Removes whatever is at `path`, read-only folders included, and follows no link.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            unlock_folders(path);
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Visits `root` and all below it, following no link. `visit` says whether to enter a folder.
pub fn walk(root: &Path, mut visit: impl FnMut(&Path, fs::FileType) -> io::Result<bool>) -> io::Result<()> {
    let mut pending = vec![(root.to_owned(), fs::symlink_metadata(root)?.file_type())];
    while let Some((path, kind)) = pending.pop() {
        if visit(&path, kind)? && kind.is_dir() {
            for entry in fs::read_dir(&path)? {
                let entry = entry?;
                pending.push((entry.path(), entry.file_type()?));
            }
        }
    }
    Ok(())
}

/// Runs disk work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_has_become_a_link_is_not_entered() {
        let site = tempfile::tempdir().unwrap();
        let at = |name| site.path().canonicalize().unwrap().join(name);
        fs::create_dir(at("outside")).unwrap();
        fs::write(at("outside/file"), "text").unwrap();
        std::os::unix::fs::symlink(at("outside"), at("swapped")).unwrap();

        assert_eq!(read_bounded(&at("outside/file"), 9).unwrap(), b"text");
        assert!(read_bounded(&at("swapped/file"), 9).is_err());
        assert!(open_parent(&at("swapped/new/file"), true).is_err());
        assert!(!at("outside/new").exists());
    }
}
