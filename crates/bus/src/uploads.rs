//! Which project a stored workspace belongs to. Blobs are shared by all, so knowing a digest must not be enough.

use std::collections::HashSet;

use bytes::Bytes;
use tenure_core::digest::Digest;
use tenure_core::ids::Name;

use crate::broker::{Store, Write};
use crate::{Bus, Result, subjects};

impl Bus {
    pub async fn note_upload(&self, project: &Name, workspace: Digest) -> Result<()> {
        self.link.write(&Write::new(subjects::upload(project, workspace), Bytes::new())).await.map(drop)
    }

    pub async fn has_uploaded(&self, project: &Name, workspace: Digest) -> Result<bool> {
        Ok(self.link.last(Store::Claims, &subjects::upload(project, workspace)).await?.is_some())
    }

    /// The sequence of the newest note of an upload.
    pub(crate) async fn last_upload(&self) -> Result<u64> {
        let last = self.link.last(Store::Claims, &subjects::upload('*', '*')).await?;
        Ok(last.map_or(0, |last| last.sequence))
    }

    /// The subject of each note on one of these workspaces, and which one that is.
    pub(crate) async fn uploads_of(&self, workspaces: &HashSet<Digest>) -> Result<Vec<(String, Digest)>> {
        let notes = self.link.subjects(Store::Claims, &subjects::upload('*', '*')).await?;
        let if_meant = |note: String| {
            let digest = note.rsplit('.').next()?.parse().ok()?;
            workspaces.contains(&digest).then_some((note, digest))
        };
        Ok(notes.into_iter().filter_map(if_meant).collect())
    }
}
