//! The one record of how the engines have shared out the projects' quotas.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_core::codec;

use crate::broker::{Store, Write};
use crate::{Bus, IncarnationId, Result, subjects, takeover};

pub struct Shares<T> {
    /// Without the incarnations that have ended or been taken over.
    pub by_engine: BTreeMap<IncarnationId, T>,
    revision: u64,
}

impl Bus {
    pub async fn read_shares<T: DeserializeOwned>(&self) -> Result<Shares<T>> {
        let Some(stored) = self.link.last(Store::Claims, &subjects::quotas()).await? else {
            return Ok(Shares { by_engine: BTreeMap::new(), revision: 0 });
        };
        // Each engine writes its part again if that is missing.
        let mut by_engine: BTreeMap<_, _> = codec::decode(&stored.payload).unwrap_or_default();
        // Listed afterwards, so that it has all who had written by then.
        let living = takeover::incarnations(self).await?;
        by_engine.retain(|engine, _| living.contains(engine));
        Ok(Shares { by_engine, revision: stored.sequence })
    }

    /// False if someone else may have written since they were read.
    pub async fn write_shares<T: Serialize>(&self, shares: &Shares<T>) -> Result<bool> {
        let write = Write::new(subjects::quotas(), codec::encode(&shares.by_engine).into());
        Ok(self.link.write(&write.expecting(shares.revision)).await?.is_some())
    }
}
