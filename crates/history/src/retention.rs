//! Finds the runs that have expired, and has them removed.
//!
//! An end is final, so a projection that lags can only keep a run for longer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_bus::retention::{LaunchSlot, Survey, Suspects, Sweeper};
use tenure_core::ids::UnitId;
use tenure_core::report::{Change, Report};
use tenure_core::retention::Fate;
use tenure_core::time::{Span, Time};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::projection::Projection;
use crate::{Error, Result};

/// Their writes share the broker's batches.
const RUNS_AT_ONCE: usize = 500;
const READS_AT_ONCE: usize = 32;
/// A round reads again what the last one had to leave. Resting this many times as long keeps that cheap.
const REST_FACTOR: u32 = 4;
const LONGEST_EXTRA_REST: Duration = Duration::from_secs(15);
/// A collection of blobs may have to read all that is stored.
const COLLECTION_REST_FACTOR: u32 = 20;
/// How long another node waits beyond the next round, before it takes over the sweeping.
const TURN_MARGIN: Span = Span::seconds(30);

pub struct Retainer {
    projection: Arc<Projection>,
    sweeper: Sweeper,
    /// The removed runs that still have traces, and the sequence of each one's tombstone.
    buried: HashMap<UnitId, u64>,
    left: usize,
    /// With when the next collection is due.
    suspects: Option<(Suspects, Instant)>,
}

/// What history knows of a run that has old messages.
enum Finding {
    Kept,
    /// With its agents.
    Expired(Vec<UnitId>),
    Unfinished,
    Unlisted,
}

fn now() -> Time {
    SystemTime::now().into()
}

impl Retainer {
    pub fn new(projection: Arc<Projection>, sweeper: Sweeper) -> Self {
        Self { projection, sweeper, buried: HashMap::new(), left: 0, suspects: None }
    }

    pub async fn run(mut self) {
        let usual_rest = Duration::from(self.sweeper.terms.between_rounds);
        loop {
            self.projection.until_built().await;
            let began = Instant::now();
            let has_more = self.round().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "retention is held up");
                // Writers may have been held up too, so their grace starts again.
                self.suspects = None;
                false
            });
            let rest = (began.elapsed() * REST_FACTOR).min(LONGEST_EXTRA_REST);
            sleep(if has_more { rest } else { rest.max(usual_rest) }).await;
        }
    }

    /// Gives whether there is a backlog.
    async fn round(&mut self) -> Result<bool> {
        let (terms, now) = (self.sweeper.terms, now());
        if !self.sweeper.take_turn(now, now + terms.between_rounds + TURN_MARGIN).await? {
            self.suspects = None;
            return Ok(false);
        }
        let cutoff = now - terms.runs;
        let survey = self.sweeper.survey(cutoff, self.left).await?;
        let known = self.projection.bus.last_report().await?;
        self.projection.catch_up().await?;
        let fates = self.judge(&survey, cutoff).await?;
        let (has_more, runs) = (survey.is_partial, fates.len());
        self.left = self.sweeper.purge(survey, &fates, now).await?;

        // By now, most runs that these tell of have been removed, and need no row carried over.
        let (earlier, projection) = (cutoff - terms.grace, &self.projection);
        // In doubt, a row is carried over.
        let is_listed = |run: &UnitId| {
            !matches!(projection.row(&(run.project.clone(), run.run)), Ok(None)) || !projection.is_built()
        };
        self.sweeper.purge_reports(earlier, known, is_listed).await?;
        self.sweeper.purge_events(earlier).await?;
        self.collect_blobs().await?;
        tracing::debug!(runs, left = self.left, took = %(self::now() - now), "swept for retention");
        Ok(has_more)
    }

    async fn collect_blobs(&mut self) -> Result<()> {
        let began = Instant::now();
        if self.suspects.as_ref().is_none_or(|(_, due)| *due <= began) {
            let suspects = self.suspects.take().map(|(suspects, _)| suspects).unwrap_or_default();
            let suspects = self.sweeper.collect_blobs(suspects).await?;
            let rest = (began.elapsed() * COLLECTION_REST_FACTOR).max(self.sweeper.terms.grace.into());
            self.suspects = Some((suspects, Instant::now() + rest));
        }
        Ok(())
    }

    /// Removes the runs that have expired, and says what has become of each that has old messages.
    async fn judge(&mut self, survey: &Survey, cutoff: Time) -> Result<HashMap<UnitId, Fate>> {
        let (projection, runs) = (self.projection.clone(), Vec::from_iter(survey.runs().cloned()));
        let find = move || {
            runs.into_iter()
                .map(|run| Ok((find(&projection, &run, cutoff)?, run)))
                .collect::<Result<Vec<_>>>()
        };
        let findings = spawn_blocking(find).await.map_err(|_| Error::Behind)??;

        let (mut expired, mut unclear, mut buried) = (Vec::new(), Vec::new(), HashMap::new());
        for (finding, run) in findings {
            let launch = survey.launch_of(&run);
            // A launch after the tombstone is that of a new run with the same key.
            let tombstone = self.buried.get(&run).copied().filter(|tombstone| launch < Some(*tombstone));
            match (finding, survey.tombstone_of(&run).or(tombstone)) {
                (Finding::Kept, _) => {}
                (Finding::Expired(agents), _) => expired.push((run, agents)),
                (Finding::Unfinished, None) if launch.is_some() => {}
                (Finding::Unfinished, _) => unclear.push((run, true)),
                (Finding::Unlisted, Some(tombstone)) => _ = buried.insert(run, tombstone),
                (Finding::Unlisted, None) => unclear.push((run, false)),
            }
        }

        let (sweeper, mut fates, mut unlisted) = (&self.sweeper, HashMap::new(), Vec::new());
        let looks = unclear.into_iter().map(|(run, is_listed)| async move {
            sweeper.launch_slot(&run).await.map(|slot| (run, is_listed, slot))
        });
        let looks = stream::iter(Vec::from_iter(looks)).buffer_unordered(READS_AT_ONCE);
        for (run, is_listed, slot) in looks.try_collect::<Vec<_>>().await? {
            match slot {
                LaunchSlot::Launch(_) => {}
                // A report that crossed the run's removal has left a row behind.
                _ if is_listed => unlisted.push(run),
                LaunchSlot::Tombstone(tombstone) => _ = buried.insert(run, tombstone),
                LaunchSlot::Empty => _ = fates.insert(run, Fate::Unknown),
            }
        }
        self.unlist(&unlisted, cutoff).await?;

        for group in expired.chunks(RUNS_AT_ONCE) {
            let burials = group.iter().map(|(run, agents)| sweeper.bury(survey, run, agents));
            let tombstones = futures_util::future::try_join_all(Vec::from_iter(burials)).await?;
            let removed = group.iter().zip(tombstones).filter_map(|((run, _), at)| Some((run.clone(), at?)));
            let removed: HashMap<_, _> = removed.collect();
            self.unlist(&Vec::from_iter(removed.keys().cloned()), cutoff).await?;
            buried.extend(removed);
        }
        fates.extend(buried.keys().map(|run| (run.clone(), Fate::Removed)));
        self.buried = buried;
        Ok(fates)
    }

    async fn unlist(&self, runs: &[UnitId], cutoff: Time) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let report = |run: &UnitId| Report { unit: run.clone(), version: 0, change: Change::Removed(cutoff) };
        Ok(self.projection.bus.report(&Vec::from_iter(runs.iter().map(report))).await?)
    }
}

fn find(projection: &Projection, run: &UnitId, cutoff: Time) -> Result<Finding> {
    let Some(row) = projection.row(&(run.project.clone(), run.run))? else { return Ok(Finding::Unlisted) };
    Ok(match row.ended_at() {
        _ if row.series().is_some() => Finding::Kept,
        None => Finding::Unfinished,
        Some(at) if at < cutoff && projection.is_done_with(run, &row)? => {
            Finding::Expired(row.journals().map(|(path, _)| run.agent(path.clone())).collect())
        }
        Some(_) => Finding::Kept,
    })
}
