//! Walks the files that an agent may see, in order of name.
//!
//! The `ignore` crate's own walker would open a `.gitignore` that is a FIFO, or a link to anywhere.

use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::read::BOM;
use super::root::{Resolved, Root};
use crate::{clip, disk};

/// The `.gitignore` files that bear on a path, innermost first.
type Ignores = Vec<Rc<Gitignore>>;

/// Gives paths relative to the root. Links are named and not entered.
pub struct Tree<'a> {
    root: &'a Root,
    pending: Vec<(PathBuf, FileType, Ignores)>,
}

impl<'a> Tree<'a> {
    /// `start` is walked even if it is ignored, since it was asked for by name.
    pub fn new(root: &'a Root, start: &Resolved) -> io::Result<Self> {
        let kind = fs::symlink_metadata(&start.real)?.file_type();
        let ignores = start.inside.ancestors().skip(1).filter_map(|folder| gitignore(root, folder)).collect();
        let mut tree = Self { root, pending: Vec::new() };
        if kind.is_dir() {
            tree.enter(&start.inside, ignores)?;
        } else {
            tree.pending.push((start.inside.clone(), kind, ignores));
        }
        Ok(tree)
    }

    fn enter(&mut self, folder: &Path, outer: Ignores) -> io::Result<()> {
        let ignores: Ignores = gitignore(self.root, folder).into_iter().chain(outer).collect();
        let first = self.pending.len();
        for entry in fs::read_dir(self.root.real.join(folder))? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            let allowed = if kind.is_symlink() {
                self.root.resolve(&path).is_ok()
            } else {
                self.root.policy.check(&path).is_ok()
            };
            if allowed && !is_ignored(&ignores, &entry.path(), kind) {
                self.pending.push((path, kind, ignores.clone()));
            }
        }
        self.pending[first..].sort_unstable_by(|a, b| b.0.cmp(&a.0));
        Ok(())
    }
}

impl Iterator for Tree<'_> {
    type Item = PathBuf;

    fn next(&mut self) -> Option<PathBuf> {
        loop {
            let (path, kind, ignores) = self.pending.pop()?;
            if !kind.is_dir() {
                return Some(path);
            }
            // One unreadable folder should not cost the rest.
            let _ = self.enter(&path, ignores);
        }
    }
}

fn is_ignored(ignores: &Ignores, real: &Path, kind: FileType) -> bool {
    let mut verdicts = ignores.iter().map(|ignore| ignore.matched(real, kind.is_dir()));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}

fn gitignore(root: &Root, folder: &Path) -> Option<Rc<Gitignore>> {
    let file = root.policy.check(&folder.join(".gitignore")).ok()?;
    let text = clip::text(disk::read_bounded(&root.real.join(file), clip::MOST_BYTES).ok()?);
    let mut builder = GitignoreBuilder::new(root.real.join(folder));
    for line in text.trim_start_matches(BOM).lines() {
        // Git, too, passes over a pattern that it cannot parse.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Rc::new)
}
