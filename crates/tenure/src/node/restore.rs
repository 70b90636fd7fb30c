//! Brings a backup back, and pauses all that could act.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tenure_bus::backup::Backup;
use tenure_bus::nats::{Mailroom, Nats};
use tenure_bus::{Bus, Error, retry_while};
use tenure_core::ids::{LetterId, Name, RunId, UnitId};
use tenure_core::letter::{Content, Letter};
use tenure_core::report::{Change, Report};
use tenure_core::standing::{Directive, Instruction};
use tenure_core::time::Time;
use tenure_engine::Scope;
use tenure_history::Until;

use super::folder::random_token;
use super::{Duties, Node, Plan, REQUEST_PATIENCE, Tenancy, find_broker};
use crate::config::Config;
use crate::failure::{Failure, Result};

const AT_ONCE: usize = 64;
const PAUSE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Serialize)]
pub struct Restored {
    pub taken_at: Time,
    pub paused_runs: Vec<PausedRun>,
    pub paused_standing: Vec<PausedStanding>,
}

#[derive(Serialize)]
pub struct PausedRun {
    pub project: Name,
    pub id: RunId,
}

#[derive(Serialize)]
pub struct PausedStanding {
    pub project: Name,
    pub name: Name,
}

pub async fn restore(tenancy: Tenancy, config: Arc<Config>, mut backup: Backup) -> Result<Restored> {
    let (embedded, settings) = find_broker(&tenancy.folder, &config).await?;
    let broker = Arc::new(Nats::connect_to_restore(&settings).await?);
    let mailroom = embedded.is_none().then(|| Mailroom::new(broker.clone()));
    backup.load(&broker, mailroom.as_ref()).await?;
    let bus = Bus::for_requests(broker.clone(), REQUEST_PATIENCE);

    // A standing launch reads its inbox before it looks at its clock, so these come before any node.
    let (id, standing) = (LetterId::from_key(&random_token()), bus.all_standing().await.map_err(cut_short)?);
    let directive = Directive { id, by: "a restore".into(), instruction: Instruction::Restored };
    let pause = Letter { id, content: Content::Directive(directive.into()) };
    let posts = stream::iter(&standing).map(|unit| bus.post(unit, &pause));
    posts.buffer_unordered(AT_ONCE).try_collect::<()>().await.map_err(cut_short)?;
    bus.take_over_from_all().await.map_err(cut_short)?;
    for project in bus.projects().await.map_err(cut_short)? {
        if let Some(mailroom) = &mailroom {
            mailroom.open(&project).await.map_err(cut_short)?;
        }
    }
    broker.take_leave();
    if let Some(embedded) = embedded {
        embedded.stop().await;
    }

    let plan = Plan {
        name: None,
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        controller: true,
        history: true,
        duties: Duties { runs: false, standing: true },
        scope: Scope::All,
        admin_token: None,
        understudy: None,
        finishes_a_restore: true,
    };
    let mut node = Node::start(tenancy, config, plan).await?;
    let restored = node.pause_all(&standing, id, backup.taken_at()).await;
    node.stop(async {}).await;
    restored
}

impl Node {
    async fn pause_all(&mut self, standing: &[UnitId], pause: LetterId, taken_at: Time) -> Result<Restored> {
        self.history.until_ready().await;
        let mut paused_standing = Vec::new();
        for unit in standing {
            let name = self.hear_of_pause(unit, pause).await?;
            paused_standing.extend(name.map(|name| PausedStanding { project: unit.project.clone(), name }));
        }
        self.pass_mail_on().await?;
        // What they and the mail had to launch is launched by now, and is frozen with the rest.
        self.worker.drain(std::future::pending()).await;
        let runs = self.bus.all_runs().await.map_err(cut_short)?;
        let frozen = stream::iter(runs).map(|run| self.freeze_unless_over(run, taken_at)).buffered(AT_ONCE);
        let paused_runs = frozen.try_filter_map(async |run| Ok(run)).try_collect().await?;
        self.broker.finish_restore(self.bus.projects().await.map_err(cut_short)?).await?;
        Ok(Restored { taken_at, paused_runs, paused_standing })
    }

    async fn pass_mail_on(&mut self) -> Result<()> {
        let (mailroom, mut left) = (Mailroom::new(self.broker.clone()), u64::MAX);
        while left > 0 {
            let is_stuck = |waiting: &Result<u64, _>| !waiting.as_ref().is_ok_and(|waiting| *waiting < left);
            let waiting =
                retry_while(PAUSE_PATIENCE, is_stuck, || mailroom.waiting()).await.map_err(cut_short)?;
            if std::mem::replace(&mut left, waiting) <= waiting {
                return Err(cut_short(format!("{waiting} launches and controls on NATS were not passed on")));
            }
        }
        self.services.clear();
        Ok(())
    }

    /// Gives its name, unless it has been deleted.
    async fn hear_of_pause(&self, unit: &UnitId, pause: LetterId) -> Result<Option<Name>> {
        let row = self.history.wait(&unit.project, unit.run, Until::Paused(pause), PAUSE_PATIENCE).await;
        let row = row.map_err(cut_short)?.filter(|row| Until::Paused(pause).holds(row));
        let row = row.ok_or_else(|| cut_short(format!("the standing launch {unit} did not pause")))?;
        Ok(row.series().and_then(|series| series.terms()).map(|terms| terms.definition.name.clone()))
    }

    async fn freeze_unless_over(&self, run: UnitId, taken_at: Time) -> Result<Option<PausedRun>> {
        let row = self.history.run(&run.project, run.run).await.map_err(cut_short)?;
        if row.is_some_and(|row| row.is_over()) {
            return Ok(None);
        }
        // The backup may have come between the launch and its report.
        let mut reports = match self.bus.read_launch(&run).await {
            Ok(Some(Letter { content: Content::Launch(launch), .. })) => vec![Report::queued(&run, &launch)],
            Err(Error::Removed) => return Ok(None),
            Ok(_) | Err(Error::Unreadable(_)) => Vec::new(),
            Err(error) => return Err(cut_short(error)),
        };
        let mut units = self.bus.units_within(&run).await.map_err(cut_short)?;
        units.insert(run.clone());
        self.bus.freeze(units).await.map_err(cut_short)?;
        reports.push(Report { unit: run.clone(), version: 0, change: Change::Frozen(taken_at) });
        self.bus.report(&reports).await.map_err(cut_short)?;
        Ok(Some(PausedRun { project: run.project, id: run.run }))
    }
}

fn cut_short(cause: impl std::fmt::Display) -> Failure {
    Failure::new(
        cause.to_string(),
        "check the broker, and run `tenure restore` again; no node starts until then",
    )
}

impl From<tenure_bus::backup::Error> for Failure {
    fn from(error: tenure_bus::backup::Error) -> Self {
        use tenure_bus::backup::Error::{File, Unreadable};
        match error {
            File(_) | Unreadable(_) => Self::bad_input(&error, error.hint()),
            _ => Self::new(&error, error.hint()),
        }
    }
}
