//! Reads another incarnation's log.

use crate::broker::{Store, Stored};
use crate::log::{Entry, SEAL};
use crate::retry::Link;
use crate::{IncarnationId, Result};

pub struct Stretch {
    pub messages: Vec<Stored>,
    /// Otherwise a read was stale, or the log has been deleted.
    pub is_whole: bool,
}

/// The messages after one sequence, up to and including another.
pub async fn read(link: &Link, log: &str, mut after: u64, through: u64) -> Result<Stretch> {
    let mut messages = Vec::new();
    while after < through {
        let page = link.page(Store::Logs, log, after).await?;
        let Some(last) = page.last() else { break };
        after = last.sequence;
        messages.extend(page.into_iter().take_while(|stored| stored.sequence <= through));
    }
    Ok(Stretch { messages, is_whole: after >= through })
}

/// Reads from `sequence` to where the log ends now, and moves `sequence` along.
pub async fn read_on(
    link: &Link,
    writer: IncarnationId,
    sequence: &mut u64,
    mut found: impl FnMut(Entry),
) -> Result<()> {
    let log = Store::Logs.subject(writer);
    // A busy log grows faster than it can be read, so the end is fixed first.
    let end = link.last(Store::Logs, &log).await?.map_or(0, |last| last.sequence);
    let Stretch { messages, .. } = read(link, &log, *sequence, end).await?;
    for stored in messages.iter().take_while(|stored| stored.payload != SEAL) {
        link.unwrap::<Vec<Entry>>(&stored.payload).await?.into_iter().for_each(&mut found);
        *sequence = stored.sequence;
    }
    Ok(())
}
