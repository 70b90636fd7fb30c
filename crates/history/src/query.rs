//! What history can be asked.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenure_core::ids::{IdPrefix, LetterId, Name, PendingId, RunId};
use tenure_core::report::RunRow;
use tenure_core::standing::StandingBrief;
use tenure_core::time::{Span, Time};
use tenure_core::view::RunStatus;
use tokio::time::Instant;

use crate::Result;
use crate::projection::Projection;
use crate::table::Table;

pub type Rows = Vec<(RunId, Arc<RunRow>)>;
/// By project and status.
pub type Census = Vec<(String, RunStatus, usize)>;

#[derive(Clone, Serialize, Deserialize)]
pub enum Query {
    Run(Watch),
    /// The same, for whoever asks often. The answer does not grow with the run.
    Glance(Watch),
    Runs(Filter),
    RunOf(PendingId),
    /// The row of a standing launch, after those of its runs in flight that are at rest.
    Series(RunId),
    Standings,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Rows(Rows),
    Glance(Glance),
    Standings(Vec<StandingBrief>),
}

/// Unless it `is_last`, a wait that is in vain gives no row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Watch {
    pub run: RunId,
    pub until: Until,
    pub patience: Span,
    pub is_last: bool,
}

/// How a run stands, without its tasks and agents.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Glance {
    pub status: RunStatus,
    pub reason: Option<String>,
    /// It has ended, or needs a person and has no control still to take.
    pub at_rest: bool,
    pub notifying: bool,
}

impl From<&RunRow> for Glance {
    fn from(row: &RunRow) -> Self {
        let (reason, at_rest) = (row.reason().map(Into::into), row.is_at_rest());
        Self { status: row.status(), reason, at_rest, notifying: row.is_notifying() }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Until {
    /// It has ended, or needs a person.
    AtRest,
    /// It is at rest, and its `notify` calls have been made.
    Notified,
    Ended,
    /// Its journal has accepted or refused this control.
    Verdict(LetterId),
    /// It is a standing launch, and knows that this run has ended.
    HeardOfEnd(RunId),
    /// It is a standing launch, and has taken this letter, or cannot be stepped at all.
    Paused(LetterId),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Filter {
    pub status: Option<RunStatus>,
    pub standing: Option<Name>,
    pub since: Option<Time>,
    /// The last run of the page before.
    pub after: Option<RunId>,
    pub limit: usize,
    /// No index has these two, since each would cost every run a write.
    pub pack: Option<Name>,
    pub owner: Option<String>,
    #[serde(default)]
    pub id: Option<IdPrefix>,
}

impl Filter {
    pub(crate) fn admits(&self, row: &RunRow) -> bool {
        self.pack.as_ref().is_none_or(|pack| row.pack() == Some(pack))
            && self.owner.as_deref().is_none_or(|owner| row.owner() == Some(owner))
            && self.status.is_none_or(|status| row.status() == status)
            && self.standing.as_ref().is_none_or(|name| row.standing() == Some(name))
    }
}

impl Until {
    pub fn holds(self, row: &RunRow) -> bool {
        match self {
            Self::AtRest => row.is_at_rest(),
            Self::Notified => row.is_at_rest() && !row.is_notifying(),
            Self::Ended => row.status().has_ended(),
            Self::Verdict(letter) => row.verdict(letter).is_some(),
            Self::Paused(letter) => {
                row.verdict(letter).is_some() || row.series().is_some_and(|series| series.is_set_aside())
            }
            Self::HeardOfEnd(run) => {
                row.series().is_none_or(|series| series.runs_in_flight().all(|other| other != run))
            }
        }
    }
}

impl Query {
    pub async fn answer(self, project: &Name, projection: &Arc<Projection>) -> Result<Option<Answer>> {
        Ok(match self {
            Self::Run(watch) => {
                watch.keep(project, projection).await?.map(|row| Answer::Rows(vec![(watch.run, row)]))
            }
            Self::Glance(watch) => {
                watch.keep(project, projection).await?.map(|row| Answer::Glance(Glance::from(&*row)))
            }
            Self::Runs(filter) => Some(Answer::Rows(
                projection.read(project, move |table, project| table.list(project, filter)).await?,
            )),
            Self::RunOf(pending) => Some(Answer::Rows(projection.run_of(project, pending).await?)),
            Self::Series(id) => Some(Answer::Rows(series(project, id, projection).await?)),
            Self::Standings => Some(Answer::Standings(projection.read(project, Table::standings).await?)),
        })
    }
}

async fn series(project: &Name, id: RunId, projection: &Projection) -> Result<Rows> {
    projection.catch_up().await?;
    let (row_of, mut rows) = (|run| projection.row(&(project.clone(), run)), Rows::new());
    let Some(own) = row_of(id)? else { return Ok(rows) };
    for run in own.series().into_iter().flat_map(|series| series.runs_in_flight()) {
        rows.extend(row_of(run)?.filter(|row| row.status().is_at_rest()).map(|row| (run, row)));
    }
    rows.push((id, own));
    Ok(rows)
}

impl Watch {
    async fn keep(self, project: &Name, projection: &Projection) -> Result<Option<Arc<RunRow>>> {
        let Self { run, until, patience, is_last } = self;
        let (key, deadline) = ((project.clone(), run), Instant::now() + patience.into());
        loop {
            // An end is final. A wait for a person may be over already, by a report still on its way.
            match projection.watch(&key, |row| until.holds(row), deadline).await? {
                Some(row) if row.status().has_ended() => return Ok(Some(row)),
                None if !is_last => return Ok(None),
                _ => {}
            }
            projection.catch_up().await?;
            let row = projection.row(&key)?;
            if row.as_ref().is_some_and(|row| until.holds(row)) || (is_last && Instant::now() >= deadline) {
                return Ok(row);
            }
        }
    }
}
