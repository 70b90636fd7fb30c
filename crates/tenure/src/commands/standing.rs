//! `standing`.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde_json::{Value, json};
use tenure_controller::api::{CursorRequest, Deleted, FireRequest, Glance, Wait};
use tenure_core::ids::Name;
use tenure_core::mistake::{Document, Mistake};
use tenure_core::standing::{Fate, Firing, StandingBrief, StandingView};
use tenure_core::story::LogLine;
use tenure_core::time::{Span, Time};

use super::Session;
use super::check::standing_launch;
use crate::args::Standing;
use crate::failure::{Exit, Failure, Result};
use crate::signals::Signals;
use crate::{terminal, user_file};

const QUEUE_LOOK_INTERVAL: Duration = Duration::from_millis(500);

pub fn next(file: &Path, from: Option<Time>, count: u16) -> Result<Vec<Time>> {
    let from = from.unwrap_or_else(|| SystemTime::now().into());
    Ok(standing_launch(file, None)?.schedule().slots_after(from).take(count.into()).collect())
}

impl Session {
    pub(super) async fn standing(&self, command: Standing) -> Result<Exit> {
        match command {
            Standing::Fire { name, event, detach } => {
                return self.fire(&name, event.as_deref(), detach).await;
            }
            Standing::Apply { file } => self.apply(&file).await?,
            Standing::List => {
                let all: Vec<StandingBrief> = self.client.list("/standing", &()).await?;
                self.print(&all, |all| terminal::standings(all));
            }
            Standing::Show { name } => self.print_standing(&self.show_standing(&name).await?).await,
            Standing::Logs { name } => {
                let shown = Cell::new(0);
                let print_once = |line: LogLine| {
                    if line.number > shown.replace(shown.get().max(line.number)) {
                        self.print_line(&line);
                    }
                };
                self.client.each_line(&format!("/standing/{name}/logs"), &(), print_once).await?;
            }
            Standing::Pause { name } => self.switch(&name, "pause").await?,
            Standing::Resume { name } => self.switch(&name, "resume").await?,
            Standing::Cursor { name, key, set, reset } => {
                self.cursor(&name, key, set.or(reset.then_some(Value::Null))).await?;
            }
            Standing::Delete { name } => {
                let deleted: Deleted =
                    self.send_once(Method::DELETE, &format!("/standing/{name}"), &json!({})).await?;
                self.print(&deleted, |_| format!("Deleted {name}.\n"));
            }
            Standing::Next { .. } => unreachable!("it needs no controller"),
        }
        Ok(Exit::Succeeded)
    }

    async fn show_standing(&self, name: &Name) -> Result<StandingView> {
        self.client.get(&format!("/standing/{name}"), &()).await
    }

    async fn print_standing(&self, standing: &StandingView) {
        // Retention may have removed it.
        let last_failed = match standing.last_failure {
            Some(run) if !self.common.json => self.show(run).await.ok(),
            _ => None,
        };
        self.print(standing, |standing| {
            terminal::standing(standing, last_failed.as_ref(), &self.invocation())
        });
    }

    async fn apply(&self, file: &Path) -> Result<()> {
        let mut definition = standing_launch(file, Some(&self.config.limits))?;
        definition.pack = self.pin_from(&file.with_file_name(""), Path::new(&definition.pack)).await?;
        let standing: StandingView = self.send_once(Method::POST, "/standing", &definition).await?;
        self.print_standing(&standing).await;
        if self.client.is_the_only_node() && !standing.triggers.is_empty() {
            terminal::note(&format!(
                "\nIts triggers fire only while `{}` is running.",
                self.invocation().with("serve")
            ));
        }
        Ok(())
    }

    async fn switch(&self, name: &Name, verb: &str) -> Result<()> {
        let standing: StandingView =
            self.send_once(Method::POST, &format!("/standing/{name}/{verb}"), &json!({})).await?;
        self.print(&standing, |standing| {
            format!("{name} is {}.\n", standing.reason.as_deref().unwrap_or("enabled"))
        });
        Ok(())
    }

    async fn cursor(&self, name: &Name, key: Option<String>, new: Option<Value>) -> Result<()> {
        let mut standing = self.show_standing(name).await?;
        if key.is_none() && standing.cursor.is_null() && !standing.cursors.is_empty() {
            let fix = format!(
                "give --key; `{}` lists them",
                self.invocation().with(format!("standing show {name}"))
            );
            return Err(Failure::bad_input(format!("{name} has a cursor for each key"), fix));
        }
        if let Some(cursor) = new {
            let request = CursorRequest { key: key.clone(), cursor };
            standing = self.send_once(Method::POST, &format!("/standing/{name}/cursor"), &request).await?;
        }
        let cursor = match key.filter(|key| !key.is_empty()) {
            Some(key) => standing.cursors.remove(&key).unwrap_or_default(),
            None => standing.cursor,
        };
        self.print(&cursor, terminal::cursor);
        Ok(())
    }

    async fn fire(&self, name: &Name, event: Option<&Path>, detach: bool) -> Result<Exit> {
        let request = FireRequest { event: event.map(read_event).transpose()?.unwrap_or_default() };
        let mut signals = Signals::listen();
        let decided = async {
            let firing: Firing =
                self.send_once(Method::POST, &format!("/standing/{name}/fire"), &request).await?;
            if detach { Ok(firing) } else { self.sit_out_the_queue(name, firing).await }
        };
        let show = self.invocation().with(format!("standing show {name}"));
        let firing = tokio::select! {
            firing = decided => firing?,
            _ = signals.next() => return Err(Failure::new("stopped before its run began", format!("the firing may stand; see `{show}`"))),
        };
        let Firing { number, decision, run, reason, .. } = &firing;
        if let Some(run) = run {
            let exit = self.see_off(self.show(*run).await?, detach, signals).await?;
            // No other node may be there to tell the series how its run ended.
            if self.client.is_a_node() {
                let _ = self.show_standing(name).await;
            }
            return Ok(exit);
        }
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        if *decision != Fate::Queued {
            return Err(Failure::new(
                format!("firing {number} was {decision}{reason}"),
                format!("see `{show}`"),
            ));
        }
        self.print(&firing, |_| format!("Firing {number} is queued{reason}.\n"));
        Ok(if detach { Exit::Succeeded } else { Exit::NeedsAPerson })
    }

    /// Returns once the firing has left the queue, or is held up by a run that waits for a person.
    async fn sit_out_the_queue(&self, name: &Name, mut firing: Firing) -> Result<Firing> {
        if firing.decision == Fate::Queued {
            terminal::note(&format!("Firing {} is queued behind an earlier run.", firing.number));
        }
        while firing.decision == Fate::Queued && firing.reason.is_none() {
            let firings = self.show_standing(name).await?.firings;
            let ahead =
                firings.iter().filter(|other| other.key == firing.key).find_map(Firing::run_in_flight);
            firing = firings.into_iter().find(|other| other.number == firing.number).ok_or_else(|| {
                Failure::new(
                    "the firing is no longer among the recent ones",
                    "`tenure standing logs` has them all",
                )
            })?;
            match ahead.filter(|_| firing.decision == Fate::Queued) {
                // Waiting for a run is following it, which this process may be the only one to do.
                Some(run) => {
                    let wait = Wait { wait: Some(Span::from(QUEUE_LOOK_INTERVAL)) };
                    self.client.get::<Glance>(&format!("/runs/{run}/status"), &wait).await?;
                }
                None if firing.decision == Fate::Queued => tokio::time::sleep(QUEUE_LOOK_INTERVAL).await,
                None => {}
            }
        }
        Ok(firing)
    }
}

fn read_event(file: &Path) -> Result<Value, Mistake> {
    let (shown, fix) = (file.display().to_string(), "give --event a file of JSON");
    serde_json::from_str(Document::new(&shown, &user_file::read(file, "it", fix)?)?.text).map_err(|error| {
        let mistake = Mistake::new(format!("this is not JSON: {error}"), fix).in_file(&shown);
        Mistake { line: Some(error.line()), ..mistake }
    })
}
