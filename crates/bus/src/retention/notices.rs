//! Purges old reports and public events, from the start of their streams.

use std::collections::HashMap;

use futures_util::future::try_join_all;
use tenure_core::ids::UnitId;
use tenure_core::report::{Change, Report};
use tenure_core::time::Time;

use super::Sweeper;
use crate::batch::LARGEST_GROUP;
use crate::broker::Store;
use crate::nats::{EVENTS, Payloads};
use crate::{Carried, POSTED, Result, reports, subjects};

/// So that a backlog is taken a part at a time.
const MOST_CARRIED: usize = 20_000;

impl Sweeper {
    /// Purges the reports from before `cutoff`, having carried over what they say of each run that `is_listed`.
    /// History must know of all reports up to `known`.
    pub async fn purge_reports(
        &self,
        cutoff: Time,
        known: u64,
        is_listed: impl Fn(&UnitId) -> bool,
    ) -> Result<()> {
        let posted = match self.posts_events {
            true => self.bus.read_cursor(&subjects::event_cursor(POSTED)).await?.0,
            false => u64::MAX,
        };
        let mut scan = self.nats.scan(Store::Reports.stream(), Payloads::Read);
        let (mut rows, mut through) = (HashMap::<UnitId, (Carried, u64)>::new(), None);
        let were_carried = self.bus.all_carried().await?;
        // The last report stays, since history tells by it whether it has them all.
        while rows.len() < MOST_CARRIED
            && let Some(message) = scan.next(known.saturating_sub(1)).await?
            && message.time() < cutoff
        {
            let sequence = message.stored.sequence;
            // Another node is purging, or was while the backup that this came from was taken.
            if through.is_some_and(|last| sequence != last + 1) {
                break;
            }
            let reports = reports::unpack(self.bus.link.clone(), message.stored).await?.reports;
            // A newer build can read them. Damaged ones are lost to every history alike.
            if let Err(newer @ tenure_core::codec::DecodeError::Format(_)) = reports {
                return Err(newer.into());
            }
            let (events, changes): (Vec<Report>, _) = reports
                .unwrap_or_default()
                .into_iter()
                .partition(|report| matches!(report.change, Change::Event(_)));
            if sequence > posted && !events.is_empty() {
                break;
            }
            for report in changes {
                let run = UnitId::of_run(report.unit.project.clone(), report.unit.run);
                if !rows.contains_key(&run) && (were_carried.contains(&run) || is_listed(&run)) {
                    rows.insert(run.clone(), self.bus.carried(&run).await?);
                }
                if let Some((carried, _)) =
                    rows.get_mut(&run).filter(|(carried, _)| carried.through < sequence)
                {
                    carried.row.apply(report);
                }
            }
            through = Some(sequence);
        }
        let Some(through) = through else { return Ok(()) };

        let mut rows: Vec<_> = rows.into_values().filter(|(carried, _)| carried.through < through).collect();
        for group in rows.chunks_mut(LARGEST_GROUP) {
            let mut writes = Vec::new();
            for (carried, revision) in group {
                carried.through = through;
                writes.push(self.claims.write(self.bus.carrying(carried, *revision).await?));
            }
            if try_join_all(writes).await?.contains(&None) {
                return Ok(());
            }
        }
        Ok(self.nats.purge_in(Store::Reports.stream(), None, through).await?)
    }

    /// Purges the events from before `cutoff` that no consumer has still to take.
    pub async fn purge_events(&self, cutoff: Time) -> Result<()> {
        let Some(info) = self.nats.describe(EVENTS).await? else { return Ok(()) };
        let consumers = self.nats.event_consumers().await?;
        let behind =
            consumers.iter().filter(|consumer| consumer.num_pending > 0 || consumer.num_ack_pending > 0);
        let taken = behind
            .map(|consumer| consumer.ack_floor.stream_sequence)
            .fold(info.state.last_sequence, u64::min);
        let (mut scan, mut through) = (self.nats.scan(EVENTS, Payloads::LeftOut), None);
        while let Some(message) = scan.next(taken).await?
            && message.time() < cutoff
        {
            through = Some(message.stored.sequence);
        }
        match through {
            Some(through) => Ok(self.nats.purge_in(EVENTS, None, through).await?),
            None => Ok(()),
        }
    }
}
