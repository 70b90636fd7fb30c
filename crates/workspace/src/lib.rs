//! An agent's files: a git worktree whose checkpoints travel between nodes through a blob store.
//!
//! The blob store is the only thing that is trusted to last. A node's folder holds:
//!
//! ```text
//! worktrees/ID/files          what the agent sees; checked against its history on each `open`
//! projects/NAME/bases/DIGEST  indexed bases, hard-linked into repositories; checksummed
//! projects/NAME/clones/KEY    one clone for each URL; replaced when it does not work
//! projects/NAME/caches/PACK   build caches between runs
//! scratch/                    each worktree's repositories; the next process throws them away
//! ```
//!
//! So nothing here is synced to disk, and no crash leaves anything that needs repair.

mod base;
mod base_store;
mod branch;
mod caches;
mod changes;
mod checkout;
mod commit;
mod disk;
mod entry;
mod error;
mod git;
mod limits;
mod lock;
mod merge;
mod packs;
mod pin;
mod push;
mod remote;
mod replicas;
mod repo;
mod sealed;
mod secrets;
mod snapshot;
mod text_merge;
mod three_way;
mod workspaces;
mod worktree;

use std::io;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tenure_core::checkpoint::{Checkpoint, Files};
use tenure_core::digest::Digest;

pub use crate::caches::Caches;
pub use crate::error::{Error, Result};
pub use crate::limits::{MAX_BLOB_BYTES, MAX_CHANGE_BYTES, MAX_LISTED_PATHS};
pub use crate::merge::Merged;
pub use crate::pin::Source;
pub use crate::push::{Destination, Pushed};
pub use crate::snapshot::snapshot_folder;
pub use crate::workspaces::Workspaces;
pub use crate::worktree::{Changed, Worktree};

/// Storage that every node can reach, for values of any size under their [`Digest::of`].
///
/// Errors of the kinds `NotFound` and `InvalidData` are final. All others are worth another try.
pub trait Blobs: Send + Sync + 'static {
    fn put(&self, bytes: Bytes) -> BoxFuture<'_, io::Result<Digest>>;
    fn get(&self, digest: Digest) -> BoxFuture<'_, io::Result<Bytes>>;
}

/// All that a node needs to know to lay a workspace out.
#[derive(Clone, Copy, Debug, Default)]
pub struct History<'a> {
    /// `None` starts from no files.
    pub base: Option<&'a Checkpoint>,
    /// Oldest first, with none left out: each builds on the one before.
    pub checkpoints: &'a [Checkpoint],
}

impl<'a> From<&'a Files> for History<'a> {
    fn from(files: &'a Files) -> Self {
        Self { base: files.base.as_ref(), checkpoints: &files.checkpoints }
    }
}
