//! Reads another incarnation's log.

use futures_util::future::try_join_all;

use crate::broker::{Store, Stored};
use crate::log::{Entry, SEAL};
use crate::retry::Link;
use crate::{IncarnationId, Result};

/// A read mostly waits, so a long log is read in several stretches at once.
const MOST_STRETCHES: u64 = 16;
const SHORTEST_STRETCH: u64 = 16;

pub struct Stretch {
    pub messages: Vec<Stored>,
    /// Otherwise a read was stale, or the log has been deleted.
    pub is_whole: bool,
}

/// The messages after one sequence, up to and including another.
pub async fn read(link: &Link, log: &str, after: u64, through: u64) -> Result<Stretch> {
    let mut read = Stretch { messages: Vec::new(), is_whole: after >= through };
    if read.is_whole {
        return Ok(read);
    }
    // All before its first message has been trimmed.
    let Some(first) = link.next(Store::Logs, log, after).await? else { return Ok(read) };
    let (start, left) = (first.sequence, through.saturating_sub(first.sequence));
    read.messages.extend(Some(first).filter(|first| first.sequence <= through));

    let count = (left / SHORTEST_STRETCH).clamp(1, MOST_STRETCHES);
    let border = |place| start + left * place / count;
    let stretches = (0..count).map(|place| read_in_turn(link, log, border(place), border(place + 1)));
    for Stretch { messages, is_whole } in try_join_all(stretches).await? {
        read.messages.extend(messages);
        if !is_whole {
            return Ok(read);
        }
    }
    Ok(Stretch { is_whole: true, ..read })
}

async fn read_in_turn(link: &Link, log: &str, mut after: u64, through: u64) -> Result<Stretch> {
    let mut messages = Vec::new();
    while after < through
        && let Some(stored) = link.next(Store::Logs, log, after).await?
    {
        after = stored.sequence;
        messages.extend(Some(stored).filter(|_| after <= through));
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
