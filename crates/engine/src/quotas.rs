//! Shares each project's quota among the engines, so that it holds for the whole cluster.
//!
//! An engine uses only the slots that one record in the broker gives it. It takes slots by writing that record
//! first, and gives them back by writing it last. Agents take theirs from the engine's share, and never wait on this.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tenure_bus::{IncarnationId, Result};
use tenure_core::ids::Name;
use tokio::time::{Instant, sleep, sleep_until};

use crate::slots::Quota;
use crate::{Scope, Site};

const ROUND: Duration = Duration::from_millis(250);
const SHORTEST_ROUND: Duration = Duration::from_millis(20);

/// One engine's, of one project's quota.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Share {
    held: usize,
    busy: usize,
    /// The most that it could use.
    room: usize,
    /// An agent waits there for the quota. No other engine may be able to take it.
    is_short: bool,
}

pub async fn keep_shares(site: &Site, me: IncarnationId) -> Infallible {
    let quotas = site.slots.quotas();
    if quotas.is_empty() || site.staff.crew.is_none() {
        return std::future::pending().await;
    }
    // What an earlier incarnation held went with it.
    quotas.values().for_each(Quota::drop_all);
    loop {
        let dues = settle(site, me).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot share out the projects' quotas");
            None
        });
        sleep(SHORTEST_ROUND).await;
        let Some(dues) = dues else { continue };
        let end = Instant::now() + ROUND;
        let shrinking = join_all(quotas.values().zip(dues).map(|(quota, due)| quota.shrink_to(due)));
        tokio::select! {
            biased;
            _ = async { (shrinking.await, std::future::pending::<()>().await) } => {}
            () = site.slots.want_of_quota() => {}
            () = sleep_until(end) => {}
        }
    }
}

/// Takes what is due to this engine, as far as the others have given it up. Gives what is due, unless another
/// engine wrote first.
async fn settle(site: &Site, me: IncarnationId) -> Result<Option<Vec<usize>>> {
    let mut shares = site.bus.read_shares::<BTreeMap<Name, Share>>().await?;
    let recorded = shares.by_engine.remove(&me);
    let (mut mine, mut dues) = (BTreeMap::new(), Vec::new());
    for (project, quota) in site.slots.quotas() {
        let (held, busy, is_short) = (quota.held(), quota.busy(), quota.is_short());
        let takes_any_work = site.settings.scope == Scope::All && !site.drain.is_cancelled();
        let room = if takes_any_work || is_short { site.settings.slots } else { busy };
        let own = Share { held, busy, room, is_short };
        let others = shares.by_engine.iter().filter_map(|(engine, all)| Some((*engine, *all.get(project)?)));
        let free = quota.size.saturating_sub(others.clone().map(|(_, share)| share.held).sum());
        let due = share_out(quota.size, others.chain([(me, own)]).collect())[&me];
        mine.insert(project.clone(), Share { held: held.max(due.min(free)), ..own });
        dues.push(due);
    }
    shares.by_engine.insert(me, mine.clone());
    if recorded.as_ref() != Some(&mine) && !site.bus.write_shares(&shares).await? {
        return Ok(None);
    }
    site.slots.quotas().values().zip(mine.values()).for_each(|(quota, share)| quota.grow_to(share.held));
    Ok(Some(dues))
}

/// Evenly, as far as each has room. While some are short, the others keep no slot idle.
fn share_out<E: Ord + Copy>(quota: usize, shares: Vec<(E, Share)>) -> BTreeMap<E, usize> {
    let is_scarce = shares.iter().any(|(_, share)| share.is_short);
    let most = |share: &Share| if is_scarce && !share.is_short { share.busy } else { share.room };
    let mut wants =
        Vec::from_iter(shares.iter().map(|(engine, share)| (most(share), share.is_short, *engine)));
    wants.sort();
    let (mut left, engines) = (quota, wants.len());
    let give = |(served, (most, _, engine)): (usize, (usize, bool, E))| {
        let due = most.min(left / (engines - served));
        left -= due;
        (engine, due)
    };
    wants.into_iter().enumerate().map(give).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each engine is its busy slots, its room, and whether it is short.
    fn dues<const N: usize>(quota: usize, engines: [(usize, usize, bool); N]) -> Vec<usize> {
        let shares = engines.map(|(busy, room, is_short)| Share { held: busy, busy, room, is_short });
        share_out(quota, shares.into_iter().enumerate().collect()).into_values().collect()
    }

    #[test]
    fn a_quota_is_shared_evenly_and_goes_where_agents_wait() {
        assert_eq!(dues(10, [(0, 99, false); 3]), [3, 3, 4]);
        assert_eq!(dues(10, [(0, 99, false), (0, 2, false)]), [8, 2]);
        assert_eq!(dues(10, [(5, 99, true), (1, 99, false)]), [9, 1]);
        assert_eq!(dues(10, [(0, 99, true), (10, 99, false)]), [5, 5]);
        assert_eq!(dues(1, [(0, 99, true), (1, 99, false), (0, 99, false)]), [1, 0, 0]);
    }
}
