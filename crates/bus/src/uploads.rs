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

    /// The subjects of the notes on these workspaces.
    pub(crate) async fn uploads_of(&self, workspaces: &HashSet<Digest>) -> Result<Vec<String>> {
        let digest = |subject: &str| subject.rsplit('.').next()?.parse().ok();
        let notes = self.link.subjects(Store::Claims, &subjects::upload('*', '*')).await?;
        let is_meant = |note: &String| digest(note).is_some_and(|digest| workspaces.contains(&digest));
        Ok(notes.into_iter().filter(is_meant).collect())
    }
}
