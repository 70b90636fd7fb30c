//! Merges three versions of one file, line by line.

use tenure_core::text::is_binary;

use crate::disk::{self, blocking};
use crate::error::{Error, Result};
use crate::limits::MAX_TEXT_MERGE_BYTES;
use crate::repo::Repo;

/// Where the versions lie, in the repository's folder. `merge-file` reads no attributes.
const NAMES: [&str; 3] = ["merging-ours", "merging-base", "merging-theirs"];

/// Takes and gives the ids of blobs. `None` is a conflict.
pub async fn merge_text(repo: &Repo, base: &str, ours: &str, theirs: &str) -> Result<Option<String>> {
    for (name, id) in NAMES.into_iter().zip([ours, base, theirs]) {
        let content = match repo.file(id, MAX_TEXT_MERGE_BYTES).await {
            Ok(content) if !is_binary(&content) => content,
            Ok(_) | Err(Error::TooLarge { .. }) => return Ok(None),
            Err(other) => return Err(other),
        };
        let path = repo.path(name);
        // Truncating the last one would have ext4 flush it.
        blocking(move || disk::remove(&path).and_then(|()| disk::write(&path, content))).await?;
    }
    // The exit code counts the conflicts.
    let merged = repo.git("merge-file").args(["--stdout"]).args(NAMES).answer(1..128).await?;
    match merged.objection {
        Some(_) => Ok(None),
        None => repo.put("blob", merged.output).await.map(Some),
    }
}
