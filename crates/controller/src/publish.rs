//! Stores what runs start from: a pack's revisions, and users' folders.

use bytes::Bytes;
use tenure_core::bundle::Bundle;
use tenure_core::codec;
use tenure_core::digest::Digest;
use tenure_core::ids::Name;
use tenure_core::mistake::Mistake;
use tenure_core::pack::{Manifest, Pack};
use tenure_workspace::Source;

use crate::api::{PackUpload, Revision, StoredWorkspace};
use crate::{Controller, Result};

/// As many digits as `runs` and `show` print.
const SHORTEST_REVISION: usize = 6;

impl Controller {
    pub(crate) async fn publish(&self, project: &Name, upload: PackUpload) -> Result<Revision> {
        let (limits, secrets) = (self.limits, self.vault.secrets());
        let check = move || {
            let files = Bundle::try_from(upload)?;
            limits.check_pack(files.len(), files.values().map(|file| file.content.len()).sum())?;
            let redactor = &secrets.redactor;
            if let Some((path, _)) = files
                .iter()
                .find(|(path, file)| redactor.finds(path.as_bytes()) || redactor.finds(&file.content))
            {
                let mistake = Mistake::new(
                    "this file holds a configured secret",
                    "take it out, and use `{{ secrets.NAME }}`",
                );
                return Err(mistake.in_file(redactor.redacted(path)));
            }
            let pack = Pack::read(files)?;
            Ok((codec::encode(&pack.files), pack.manifest))
        };
        let (files, manifest) =
            tokio::task::spawn_blocking(check).await.expect("reading a pack does not panic")?;
        self.bus.put_blob(files.into()).await?;
        // Every run comes after a publish, so none can be without a place for its controls.
        if let Some(mailroom) = &self.mailroom {
            mailroom.open(project).await.map_err(tenure_bus::Error::from)?;
        }
        self.bus.publish(project, &manifest).await?;
        Ok(Revision { name: manifest.name, revision: manifest.revision })
    }

    pub(crate) async fn revisions(&self, project: &Name) -> Result<Vec<Revision>> {
        Ok(self
            .bus
            .revisions(project)
            .await?
            .into_iter()
            .map(|(name, revision)| Revision { name, revision })
            .collect())
    }

    /// Pinning it here keeps a secret in the folder from ever reaching the broker.
    pub(crate) async fn store_workspace(&self, project: &Name, snapshot: Bytes) -> Result<StoredWorkspace> {
        let base =
            self.workspaces.pin(project, Source::Snapshot(snapshot), &self.vault.secrets().redactor).await?;
        self.bus.note_upload(project, base.objects).await?;
        Ok(StoredWorkspace { workspace: base.objects })
    }

    /// `pack` is `name`, or `name@revision` with at least the revision's first digits.
    pub(crate) async fn manifest(&self, project: &Name, pack: &str) -> Result<Manifest> {
        let (name, digits) = pack.split_once('@').map_or((pack, None), |(name, digits)| (name, Some(digits)));
        let name: Name = name.parse().map_err(|cause: String| Mistake::from_message(&cause))?;
        let revision = match digits {
            Some(digits) => Some(self.revision(project, &name, digits).await?),
            None => None,
        };
        if let Some(manifest) = self.bus.manifest(project, &name, revision).await? {
            return Ok(manifest);
        }
        let mut names: Vec<_> =
            self.bus.revisions(project).await?.into_iter().map(|(name, _)| name).collect();
        names.dedup();
        Err(match names.is_empty() || names.contains(&name) {
            true => Mistake::new(
                format!("the pack `{pack:.140}` has not been published in this project"),
                "give its folder, or `tenure publish` it",
            ),
            false => Mistake::unknown("published pack", &name, names),
        }
        .into())
    }

    async fn revision(&self, project: &Name, pack: &Name, digits: &str) -> Result<Digest> {
        if let Ok(whole) = digits.parse() {
            return Ok(whole);
        }
        let mut revisions = self.bus.revisions(project).await?;
        revisions.retain(|(name, revision)| name == pack && revision.to_string().starts_with(digits));
        match revisions[..] {
            [(_, only)] if digits.len() >= SHORTEST_REVISION => Ok(only),
            _ => Err(Mistake::new(
                format!("`{digits:.80}` does not name one revision of `{pack}`"),
                format!(
                    "give {SHORTEST_REVISION} or more digits of a revision that `tenure publish` printed"
                ),
            )
            .into()),
        }
    }
}
