//! Collects the blobs that nothing refers to.
//!
//! A reference can be on its way: from a writer that has just stored the blob or found it there, or from a fork
//! that has read the digest in a journal. So a collection only makes a blob a suspect, and draws a *horizon* in
//! the stream of blobs. The next one, a grace later, purges those that still have no reference, up to that
//! horizon. Who stored or read a digest before the horizon has had the grace to refer to it. Who stores it
//! afterwards writes its pieces again, beyond the reach of the purge.

use std::collections::{BTreeMap, HashSet};

use tenure_core::digest::Digest;

use super::Sweeper;
use crate::Result;
use crate::audit::{Entry, Message};
use crate::broker::{Fault, Store};
use crate::envelope::blob_behind;
use crate::nats::{Payloads, blobs};

#[derive(Default)]
pub struct Suspects {
    horizon: u64,
    /// The same for the notes of whose a workspace is.
    last_upload: u64,
    digests: HashSet<Digest>,
}

impl Sweeper {
    /// Gives the next suspects. At least a grace must pass before they are handed back.
    pub async fn collect_blobs(&self, suspects: Suspects) -> Result<Suspects> {
        let mut unused = blobs::take_stock(&self.nats).await?;
        self.nats.look_for_log_streams().await?;
        // Records move from the logs to the journals, so reading in that order misses none.
        for store in
            [Store::Packs, Store::Logs, Store::Journals, Store::Inboxes, Store::Claims, Store::Reports]
        {
            for stream in self.nats.streams_of(store) {
                self.strike_those_named_in(store, stream, &mut unused).await?;
            }
        }
        let mut doomed = &unused & &suspects.digests;
        // A launch may just have seen that its workspace is there, so the blob outlasts that note by a grace.
        for (note, digest) in self.bus.uploads_of(&doomed).await? {
            self.nats.purge_in(Store::Claims.stream(), Some(&note), suspects.last_upload).await?;
            doomed.remove(&digest);
        }
        for digest in &doomed {
            blobs::purge(&self.nats, *digest, suspects.horizon).await?;
        }
        unused.retain(|digest| !doomed.contains(digest));
        let horizon = if unused.is_empty() { 0 } else { blobs::draw_horizon(&self.nats).await? };
        Ok(Suspects { horizon, last_upload: self.bus.last_upload().await?, digests: unused })
    }

    /// It looks for the stored form of a digest, so that no new kind of reference can be overlooked.
    async fn strike_those_named_in(
        &self,
        store: Store,
        stream: &str,
        unused: &mut HashSet<Digest>,
    ) -> Result<()> {
        let gone = || Fault::Unavailable(format!("it has no stream {stream}"));
        let last = self.nats.describe(stream).await?.ok_or_else(gone)?.state.last_sequence;
        let mut scan = self.nats.scan(stream, Payloads::Read);
        // A quiet log is seldom trimmed, and the records of units that it has released no longer count.
        let mut held: BTreeMap<_, Vec<Digest>> = BTreeMap::new();
        while !unused.is_empty()
            && let Some(message) = scan.next(last).await?
        {
            let payload = message.stored.payload.clone();
            blob_behind(&payload).into_iter().for_each(|digest| _ = unused.remove(&digest));
            if store != Store::Logs {
                match self.bus.link.open(&payload).await {
                    Ok(plain) => Digest::all_in(&plain).for_each(|digest| _ = unused.remove(&digest)),
                    // It is in no envelope, or in a damaged one.
                    Err(error) if error.is_damage() => {
                        Digest::all_in(&payload).for_each(|digest| _ = unused.remove(&digest))
                    }
                    Err(error) => return Err(error),
                }
            } else if let Message::Entries(_, entries) =
                self.bus.decipher(&message.subject, message.stored).await?
            {
                for entry in entries {
                    match entry {
                        Entry::Record { fence, record, .. } => {
                            held.entry(fence).or_default().extend(Digest::all_in(&record))
                        }
                        Entry::Released(fence) => _ = held.remove(&fence),
                        _ => {}
                    }
                }
            }
        }
        held.values().flatten().for_each(|digest| _ = unused.remove(digest));
        Ok(())
    }
}
