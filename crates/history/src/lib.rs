//! What is known of each run and standing launch: a projection of the stream of reports, and the queries on it.
//!
//! It is disposable. Deleting the file loses nothing, and no decision about a claim reads it.

mod projection;
mod query;
mod retention;
mod service;
mod table;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tenure_bus::Bus;
use tenure_bus::retention::Sweeper;
use tenure_core::ids::{Name, PendingId, RunId, UnitId};
use tenure_core::report::RunRow;
use tenure_core::standing::StandingBrief;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::projection::Projection;
use self::query::{Answer, Query, Rows, Watch};
pub use self::query::{Census, Filter, Glance, Until};

/// A longer wait is made of many of these, so that the loss of a history service is soon noticed.
const ONE_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bus(#[from] tenure_bus::Error),
    #[error("the history file cannot be used: {0}")]
    File(#[from] redb::Error),
    #[error("history is still catching up with the broker")]
    Behind,
    #[error("no node with the history role answers: {0}")]
    Remote(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Series {
    /// That of the standing launch.
    pub row: Arc<RunRow>,
    /// Those that it takes to be in flight, and that have ended or need a person.
    pub runs_at_rest: Rows,
}

/// Every answer reflects all that was reported before it was asked for.
#[derive(Clone)]
pub struct History(Source);

#[derive(Clone)]
enum Source {
    Here { projection: Arc<Projection>, _service: Arc<AbortOnDropHandle<()>> },
    Elsewhere(Bus),
}

impl History {
    /// Keeps the projection in `file`, and answers other nodes too.
    pub async fn serve(bus: Bus, file: &Path) -> Result<Self> {
        let projection = Arc::new(Projection::open(bus, file).await?);
        let service = AbortOnDropHandle::new(tokio::spawn(service::run(projection.clone())));
        Ok(Self(Source::Here { projection, _service: Arc::new(service) }))
    }

    /// Asks whichever node has the history role.
    pub fn elsewhere(bus: Bus) -> Self {
        Self(Source::Elsewhere(bus))
    }

    /// Saves the next start some reading. Nothing is lost without it.
    pub async fn save(&self) -> Result<()> {
        match &self.0 {
            Source::Here { projection, .. } => projection.flush().await,
            Source::Elsewhere(_) => Ok(()),
        }
    }

    /// Removes what has expired, for as long as it is polled. It does nothing without the history role.
    pub async fn retain(self, sweeper: Sweeper) {
        if let Source::Here { projection, .. } = &self.0 {
            retention::Retainer::new(projection.clone(), sweeper).run().await;
        }
    }

    /// False while this node is building its projection, or reading what it missed while it was down.
    pub fn is_ready(&self) -> bool {
        match &self.0 {
            Source::Here { projection, .. } => projection.is_built(),
            Source::Elsewhere(_) => true,
        }
    }

    pub async fn until_ready(&self) {
        if let Source::Here { projection, .. } = &self.0 {
            projection.until_built().await;
        }
    }

    /// How many messages of reports it has still to read. None on a node without the history role.
    pub async fn lag(&self) -> Result<Option<u64>> {
        match &self.0 {
            Source::Here { projection, .. } => projection.lag().await.map(Some),
            Source::Elsewhere(_) => Ok(None),
        }
    }

    /// Counts the runs that have not ended, as of the last save. It is empty without the history role.
    pub async fn census(&self) -> Result<Census> {
        match &self.0 {
            Source::Here { projection, .. } => projection.census().await,
            Source::Elsewhere(_) => Ok(Census::new()),
        }
    }

    pub async fn run(&self, project: &Name, run: RunId) -> Result<Option<Arc<RunRow>>> {
        self.wait(project, run, Until::AtRest, Duration::ZERO).await
    }

    /// The run once it has got that far, or as it is when `patience` is over.
    pub async fn wait(
        &self,
        project: &Name,
        run: RunId,
        until: Until,
        patience: Duration,
    ) -> Result<Option<Arc<RunRow>>> {
        Ok(rows(self.watch(project, run, until, patience, Query::Run).await?).pop().map(|(_, row)| row))
    }

    /// As [`Self::wait`], with an answer that does not grow with the run.
    pub async fn glance(
        &self,
        project: &Name,
        run: RunId,
        until: Until,
        patience: Duration,
    ) -> Result<Option<Glance>> {
        Ok(match self.watch(project, run, until, patience, Query::Glance).await? {
            Some(Answer::Glance(glance)) => Some(glance),
            _ => None,
        })
    }

    /// The newest first.
    pub async fn runs(&self, project: &Name, filter: Filter) -> Result<Rows> {
        self.ask(project, Query::Runs(filter)).await.map(rows)
    }

    /// The run in which something waits for a person under this id.
    pub async fn run_of(&self, project: &Name, pending: PendingId) -> Result<Option<Arc<RunRow>>> {
        Ok(rows(self.ask(project, Query::RunOf(pending)).await?).pop().map(|(_, row)| row))
    }

    pub async fn series(&self, standing: &UnitId) -> Result<Option<Series>> {
        let mut rows = rows(self.ask(&standing.project, Query::Series(standing.run)).await?);
        Ok(rows.pop().map(|(_, row)| Series { row, runs_at_rest: rows }))
    }

    /// By name.
    pub async fn standings(&self, project: &Name) -> Result<Vec<StandingBrief>> {
        Ok(match self.ask(project, Query::Standings).await? {
            Some(Answer::Standings(briefs)) => briefs,
            _ => Vec::new(),
        })
    }

    async fn watch(
        &self,
        project: &Name,
        run: RunId,
        until: Until,
        patience: Duration,
        query: fn(Watch) -> Query,
    ) -> Result<Option<Answer>> {
        let deadline = Instant::now() + patience;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let (patience, is_last) = (left.min(ONE_WAIT).into(), left <= ONE_WAIT);
            let answer = self.ask(project, query(Watch { run, until, patience, is_last })).await?;
            if is_last || answer.is_some() {
                return Ok(answer);
            }
        }
    }

    async fn ask(&self, project: &Name, query: Query) -> Result<Option<Answer>> {
        match &self.0 {
            Source::Here { projection, .. } => query.answer(project, projection).await,
            Source::Elsewhere(bus) => service::ask(bus, project, query).await,
        }
    }
}

fn rows(answer: Option<Answer>) -> Rows {
    match answer {
        Some(Answer::Rows(rows)) => rows,
        _ => Rows::new(),
    }
}
