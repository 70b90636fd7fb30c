//! Which project a stored workspace belongs to. Blobs are shared by all, so knowing a digest must not be enough.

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
}
