//! Follows a run: shows its progress, and puts what it needs to the person at the terminal.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenure_controller::api::{Follow, Glance, LogsQuery, Wait};
use tenure_core::ids::{Address, AgentPath, RunId};
use tenure_core::story::LogLine;
use tenure_core::time::Span;
use tenure_core::view::RunView;

use super::Session;
use crate::args::Control;
use crate::failure::{Exit, Result};
use crate::signals::{Signals, Stop};
use crate::terminal;

/// How often to look for a reason why the run is not moving.
const LOOK_INTERVAL: Span = Span::seconds(2);
const REDRAW_INTERVAL: Duration = Duration::from_millis(300);
/// A large tree is slow to fetch, and watching it should take only a small share of the time.
const REST_FACTOR: u32 = 10;
/// How long a command stays for `notify` calls that no other node would make.
const NOTIFY_PATIENCE: Span = Span::seconds(30);

#[derive(PartialEq)]
pub enum OnCtrlC {
    Interrupt,
    StopFollowing,
}

/// The number of the last line shown from the run and from each agent, so that a new stream repeats none.
#[derive(Default)]
pub struct Shown(Mutex<BTreeMap<Option<AgentPath>, u64>>);

impl Session {
    pub(super) async fn wait(&self, run: RunId) -> Result<Exit> {
        self.follow(self.show(run).await?, Signals::listen(), OnCtrlC::StopFollowing).await
    }

    pub(super) async fn follow(
        &self,
        mut run: RunView,
        mut signals: Signals,
        on_ctrl_c: OnCtrlC,
    ) -> Result<Exit> {
        let (shown, address) = (Shown::default(), Address { run: run.id, path: None });
        terminal::note(&format!("Run {}", run.id));
        while !run.status.has_ended() {
            let stop = tokio::select! {
                followed = self.read_lines(&address, Some(Follow::ToRest), &shown, terminal::show_progress) => followed.map(|()| None)?,
                Err(failure) = self.explain_delays(run.id) => return Err(failure),
                Err(failure) = self.keep_the_tree_on_show(run.id) => return Err(failure),
                stop = signals.next() => Some(stop),
            };
            if stop == Some(Stop::CtrlC) && on_ctrl_c == OnCtrlC::Interrupt {
                terminal::note("Interrupting.");
                // It is refused only if the run has come to rest by itself.
                tokio::select! {
                    _ = self.control(Control::Interrupt { address: address.clone().into(), all: true }) => {}
                    _ = signals.next() => {}
                }
            }
            run = self.show(run.id).await?;
            if stop.is_some() || (run.status.needs_a_person() && !self.ask(&run, &mut signals).await) {
                break;
            }
        }
        if run.notifying && run.status.is_at_rest() && self.client.is_a_node() {
            run.notifying = self.stay_for_notices(run.id, &mut signals).await?;
        }
        self.print_run(&run);
        Ok(run.status.into())
    }

    /// Whether some are still to be made.
    async fn stay_for_notices(&self, run: RunId, signals: &mut Signals) -> Result<bool> {
        let is_notifying = tokio::select! {
            glance = self.glance(run, Some(NOTIFY_PATIENCE)) => glance?.notifying,
            _ = signals.next() => true,
        };
        if is_notifying {
            let wait = self.invocation().with(format!("wait {run}"));
            terminal::note(&format!("A `notify` call has not been made yet; `{wait}` goes on with it."));
        }
        Ok(is_notifying)
    }

    async fn glance(&self, run: RunId, wait: Option<Span>) -> Result<Glance> {
        self.client.get(&format!("/runs/{run}/status"), &Wait { wait }).await
    }

    /// Whether something that waits was put to a person, and they answered.
    async fn ask(&self, run: &RunView, signals: &mut Signals) -> bool {
        let Some(pending) = run.pending.first().filter(|_| terminal::has_a_person()) else { return false };
        let word = tokio::select! {
            word = terminal::ask(pending) => word,
            _ = signals.next() => None,
        };
        let Some(word) = word else { return false };
        if let Err(refusal) = self.settle(pending.id, word).await {
            terminal::complain(&refusal);
        }
        true
    }

    async fn keep_the_tree_on_show(&self, run: RunId) -> Result<Infallible> {
        let Some(footer) = terminal::Footer::open() else { return std::future::pending().await };
        loop {
            let asked = Instant::now();
            footer.show(&self.show(run).await?);
            tokio::time::sleep(REDRAW_INTERVAL.max(asked.elapsed() * REST_FACTOR)).await;
        }
    }

    /// Work that no engine can take has no journal lines to say so.
    pub(super) async fn explain_delays(&self, run: RunId) -> Result<Infallible> {
        let mut said = None;
        loop {
            tokio::time::sleep(LOOK_INTERVAL.into()).await;
            let Glance { status, reason, .. } = self.glance(run, None).await?;
            if let Some(reason) =
                reason.filter(|reason| !status.is_at_rest() && said.as_ref() != Some(reason))
            {
                terminal::note(&format!("Held up: {reason}"));
                said = Some(reason);
            }
        }
    }

    pub(super) async fn read_lines(
        &self,
        address: &Address,
        follow: Option<Follow>,
        shown: &Shown,
        show: impl Fn(&LogLine),
    ) -> Result<()> {
        let query = LogsQuery { agent: address.path.clone(), follow };
        let show_once = |line: LogLine| {
            let mut shown = shown.0.lock();
            let last = shown.entry(line.address.path.clone()).or_default();
            if line.number > *last {
                *last = line.number;
                show(&line);
            }
        };
        self.client.each_line(&format!("/runs/{}/logs", address.run), &query, show_once).await
    }
}
