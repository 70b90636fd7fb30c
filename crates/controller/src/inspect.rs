//! Questions about runs, and what they wait for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tenure_core::fleet::NodeStatus;
use tenure_core::ids::{Name, RunId, UnitId};
use tenure_core::mistake::Mistake;
use tenure_core::report::RunRow;
use tenure_core::time::{Span, Time};
use tenure_core::view::{Pending, RunStatus, RunView};
use tenure_history::{Filter, Glance, Until};

use crate::api::RunsQuery;
use crate::launch::announce;
use crate::{Controller, Error, Result, now};

/// Of each of the two statuses in which a run needs a person.
const MOST_RUNS_PENDING: usize = 10_000;

impl Controller {
    pub(crate) async fn nodes(&self) -> Result<Vec<NodeStatus>> {
        Ok(self.broker.nodes().await.map_err(tenure_bus::Error::from)?)
    }

    pub(crate) async fn row(&self, project: &Name, run: RunId) -> Result<Arc<RunRow>> {
        if let Some(row) = self.history.run(project, run).await?.filter(|row| row.created_at().is_some()) {
            return Ok(row);
        }
        // A controller can be lost between storing a launch and announcing it.
        let unit = UnitId::of_run(project.clone(), run);
        let launch = self.launch_of(&unit).await?.ok_or_else(|| Error::no_run(run))?;
        announce(&self.bus, &unit, &launch).await
    }

    pub(crate) async fn show(&self, project: &Name, run: RunId, wait: Option<Duration>) -> Result<RunView> {
        if let Some(wait) = wait {
            self.glance(project, run, Until::AtRest, wait).await?;
        }
        Ok(self.row(project, run).await?.view(run))
    }

    /// How the run stands once it has got that far, or when `patience` is over. Waiting counts as following it.
    pub(crate) async fn glance(
        &self,
        project: &Name,
        run: RunId,
        until: Until,
        patience: Duration,
    ) -> Result<Glance> {
        let now = match self.history.glance(project, run, until, Duration::ZERO).await? {
            Some(glance) => glance,
            None => Glance::from(&*self.row(project, run).await?),
        };
        if patience.is_zero() || (now.status.has_ended() && !now.notifying) {
            return Ok(now);
        }
        self.host.follow(&UnitId::of_run(project.clone(), run));
        Ok(self.history.glance(project, run, until, patience).await?.unwrap_or(now))
    }

    pub(crate) async fn runs(
        &self,
        project: &Name,
        query: RunsQuery,
        after: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<RunView>> {
        let moment = |text: String| {
            text.parse::<Time>().or_else(|_| text.parse::<Span>().map(|ago| now() - ago)).map_err(|_| {
                Mistake::new(
                    format!("`{text:.80}` is neither a time nor a duration"),
                    "write one like 2027-01-31T09:30:00Z or 24h",
                )
            })
        };
        let filter = Filter {
            status: query.status,
            standing: query.standing,
            since: query.since.map(moment).transpose()?,
            after,
            limit,
            pack: query.pack,
            owner: query.owner,
            id: query.id,
        };
        Ok(self.history.runs(project, filter).await?.iter().map(|(run, row)| row.view(*run)).collect())
    }

    /// The oldest first.
    pub(crate) async fn pending(&self, project: &Name, run: Option<RunId>) -> Result<Vec<Pending>> {
        if let Some(run) = run {
            return self.pending_in(project, [self.row(project, run).await?]).await;
        }
        let mut rows = Vec::new();
        for status in [RunStatus::Waiting, RunStatus::ManualRequired] {
            let filter = Filter { status: Some(status), limit: MOST_RUNS_PENDING, ..Filter::default() };
            rows.extend(self.history.runs(project, filter).await?.into_iter().map(|(_, row)| row));
        }
        self.pending_in(project, rows).await
    }

    async fn pending_in(
        &self,
        project: &Name,
        rows: impl IntoIterator<Item = Arc<RunRow>>,
    ) -> Result<Vec<Pending>> {
        let (mut pending, mut standings) = (Vec::new(), BTreeMap::new());
        for row in rows {
            if let Some(name) = row.standing().filter(|name| !standings.contains_key(*name)) {
                let unit = UnitId::of_standing(project.clone(), name);
                standings.insert(name.clone(), self.history.run(project, unit.run).await?);
            }
            match row.standing().and_then(|name| standings[name].as_ref()?.series()) {
                Some(series) => pending.extend(series.pending_of(&row)),
                None => pending.extend(row.pending().cloned()),
            }
        }
        pending.sort_by_key(|pending| pending.since);
        Ok(pending)
    }
}
