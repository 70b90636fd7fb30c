//! Reads a pack from the user's disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use tenure_core::bundle::{Bundle, BundleFile};
use tenure_core::limits::Limits;
use tenure_core::mistake::Mistake;
use tenure_core::pack::{PACK_FILE, Pack};

/// `path` is the folder, or its `pack.toml`. Mistakes name their file as the user would.
pub fn read(path: &Path, limits: &Limits) -> Result<Pack, Mistake> {
    bundle(folder_of(path), limits).and_then(Pack::read).map_err(|mistake| place(path, mistake))
}

/// The folder in `base` that `pack` names. None if it names a published pack.
pub fn named(base: &Path, pack: &Path) -> Option<PathBuf> {
    let is_a_name = pack.to_str().is_some_and(|name| !name.contains(['/', '.']));
    Some(base.join(pack)).filter(|folder| !is_a_name || folder.join(PACK_FILE).is_file())
}

pub fn place(path: &Path, mistake: Mistake) -> Mistake {
    let folder = folder_of(path);
    let file = mistake.file.as_ref().map_or_else(|| folder.to_owned(), |file| folder.join(file));
    mistake.in_file(file.display().to_string())
}

fn folder_of(path: &Path) -> &Path {
    if path.ends_with(PACK_FILE) { path.parent().unwrap_or(path) } else { path }
}

/// Leaves out `.git`, and what the pack's own `.gitignore` files list. Nothing else on this machine has a
/// say, so the same folder is the same revision everywhere.
fn bundle(folder: &Path, limits: &Limits) -> Result<Bundle, Mistake> {
    let root = Path::new(".").join(folder).canonicalize().ok().filter(|root| root.join(PACK_FILE).is_file());
    let root = root.ok_or_else(|| {
        Mistake::new(format!("there is no {PACK_FILE} here"), "give the folder that holds the pack")
    })?;
    let mut walk = WalkBuilder::new(&root);
    walk.standard_filters(false).git_ignore(true).require_git(false).follow_links(true);
    let (mut files, mut bytes) = (Bundle::new(), 0);
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
        let entry = entry.map_err(|error| {
            Mistake::new(error.to_string(), "mend it, or list it in the pack's .gitignore")
        })?;
        let inside = entry.path().strip_prefix(&root).unwrap_or(entry.path());
        let refuse = |cause: &dyn ToString, fix: &str| {
            Mistake::new(cause.to_string(), fix).in_file(inside.display().to_string())
        };
        let unreadable =
            |error: std::io::Error| refuse(&error, "make it readable, or list it in the pack's .gitignore");
        if entry.path_is_symlink() && !entry.path().canonicalize().map_err(unreadable)?.starts_with(&root) {
            return Err(refuse(&"this link leads out of the pack", "copy its target into the pack"));
        }
        let metadata = fs::metadata(entry.path()).map_err(unreadable)?;
        if metadata.is_file() {
            bytes += metadata.len() as usize;
            limits.check_pack(files.len() + 1, bytes)?;
            let name = inside.to_str().ok_or_else(|| refuse(&"this name is not UTF-8", "rename it"))?;
            let content = fs::read(entry.path()).map_err(unreadable)?.into();
            files.insert(
                name.into(),
                BundleFile { content, executable: metadata.permissions().mode() & 0o100 != 0 },
            );
        }
    }
    Ok(files)
}
