//! How history folds reports into a run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::{AgentSummary, Change, Report, RunSummary, Stall};
use crate::ids::{AgentPath, LetterId, Name, PendingId, RunId};
use crate::letter::{Ending, Settlement};
use crate::standing::StandingRow;
use crate::time::Time;
use crate::view::{AgentStatus, Pending, PendingKind, RunStatus, RunView, TaskView, Usage, run_output};

/// Enough for every controller that still waits for one.
pub(super) const VERDICTS_KEPT: usize = 256;

/// All that history knows of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    run: Latest<RunSummary>,
    tasks: BTreeMap<Name, TaskView>,
    agents: BTreeMap<AgentPath, Latest<AgentSummary>>,
    /// The agents that are stalled or wait for a person, so that the status costs the same however many there are.
    troubled: BTreeSet<AgentPath>,
    has_begun: bool,
    answered: Vec<PendingId>,
    /// Those of [`Change::Ordered`] that have no verdict yet.
    ordered: VecDeque<LetterId>,
    verdicts: VecDeque<(LetterId, Option<String>)>,
    given_up: Option<(Ending, Time)>,
    /// A standing launch has a row too, with just this and its verdicts.
    series: Option<Box<StandingRow>>,
    frozen: Option<Box<Pending>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Latest<T> {
    version: u64,
    summary: Option<Box<T>>,
    stall: Option<(u64, Stall)>,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self { version: 0, summary: None, stall: None }
    }
}

impl<T> Latest<T> {
    fn update(&mut self, version: u64, summary: Box<T>) {
        if self.summary.is_none() || version > self.version {
            (self.version, self.summary) = (version, Some(summary));
            self.stall.take_if(|(stalled_at, _)| *stalled_at < version);
        }
    }

    fn stall(&mut self, version: u64, stall: Stall) {
        // An engine that could not read the journal does not know its length.
        if stall.set_aside || version >= self.version {
            self.stall = Some((version.max(self.version), stall));
        }
    }
}

impl RunRow {
    pub fn apply(&mut self, Report { unit, version, change }: Report) {
        let (is_standing, run) = (unit.is_standing(), unit.run);
        match (change, unit.path) {
            (Change::Run(summary), _) => self.run.update(version, summary),
            (Change::Task(name, view), _) => {
                let known = self.tasks.entry(name).or_insert(TaskView::PENDING);
                if !known.status.is_settled() {
                    *known = *view;
                }
            }
            (Change::Agent(summary), _) => {
                self.has_begun |= summary.view.status != AgentStatus::Queued;
                self.change_agent(summary.view.address.clone(), |agent| agent.update(version, summary));
            }
            (Change::Enrolled(summary), _) => {
                self.change_agent(summary.view.address.clone(), |agent| agent.update(0, summary))
            }
            (Change::Stalled(stall), _) if is_standing => self.series.get_or_insert_default().stall(stall),
            (Change::Stalled(stall), None) => self.run.stall(version, stall),
            (Change::Stalled(stall), Some(path)) => {
                self.change_agent(path, |agent| agent.stall(version, stall))
            }
            (Change::GivenUp(ending, at), _) => _ = self.given_up.get_or_insert((ending, at)),
            (Change::Standing(change), _) => self.series.get_or_insert_default().apply(version, *change),
            (Change::Event(_), _) => {}
            (Change::Frozen(at), _) => {
                self.frozen = self.frozen.take().or_else(|| Some(self.halt(run, at).into()))
            }
            (Change::Thawed, _) => self.frozen = None,
            (Change::Removed(before), _) if self.created_at() > Some(before) => {}
            (Change::Removed(_), _) => *self = Self::default(),
            (Change::Answered(ids), _) => self.answered.extend(ids),
            (Change::Ordered(letter), _) if self.has_heard_of(letter) => {}
            (Change::Ordered(letter), _) => {
                self.ordered.push_front(letter);
                self.ordered.truncate(VERDICTS_KEPT);
            }
            (Change::Verdict { letter, refusal }, _) => {
                self.ordered.retain(|ordered| *ordered != letter);
                self.verdicts.push_front((letter, refusal));
                self.verdicts.truncate(VERDICTS_KEPT);
            }
        }
        // Ids are never used twice, so one that its agent no longer reports need not be hidden.
        let mut answered = std::mem::take(&mut self.answered);
        answered.retain(|id| self.reported_pending().any(|pending| pending.id == *id));
        self.answered = answered;
    }

    /// What a frozen run waits for. It is shown at the first agent, if there is one yet.
    fn halt(&self, run: RunId, backup_at: Time) -> Pending {
        let first = self.agents.keys().find(|agent| !agent.is_reserved()).cloned();
        Pending {
            id: PendingId::derive((run, backup_at)),
            kind: PendingKind::Halted,
            run,
            agent: first.unwrap_or_else(|| "_run".parse().expect("it is a name")),
            tool: None,
            arguments: None,
            reason: format!(
                "paused, as it was restored from a backup of {backup_at}; calls that it made after that are not on record, and would be made again"
            ),
            choices: vec!["resume".into(), Settlement::Fail.to_string()],
            since: backup_at,
            holds_up: Vec::new(),
        }
    }

    pub fn frozen(&self) -> Option<&Pending> {
        self.frozen.as_deref()
    }

    fn change_agent(&mut self, path: AgentPath, change: impl FnOnce(&mut Latest<AgentSummary>)) {
        let agent = self.agents.entry(path.clone()).or_default();
        change(agent);
        if agent.stall.is_some() || agent.summary.as_ref().is_some_and(|summary| !summary.pending.is_empty())
        {
            self.troubled.insert(path);
        } else {
            self.troubled.remove(&path);
        }
    }

    fn troubled(&self) -> impl Iterator<Item = &Latest<AgentSummary>> {
        self.troubled.iter().filter_map(|path| self.agents.get(path))
    }

    fn reported_pending(&self) -> impl Iterator<Item = &Pending> {
        self.troubled().flat_map(|agent| &agent.summary).flat_map(|agent| &agent.pending)
    }

    /// What became of a control: None until its unit has seen it.
    pub fn verdict(&self, letter: LetterId) -> Option<Result<(), String>> {
        let (_, refusal) = self.verdicts.iter().find(|(id, _)| *id == letter)?;
        Some(refusal.clone().map_or(Ok(()), Err))
    }

    /// None unless the row is that of a standing launch.
    pub fn series(&self) -> Option<&StandingRow> {
        self.series.as_deref()
    }

    pub fn has_heard_of(&self, control: LetterId) -> bool {
        self.ordered.contains(&control) || self.verdict(control).is_some()
    }

    /// Whether it will stay as it is until a person acts again.
    pub fn is_at_rest(&self) -> bool {
        let has_orders_to_take = self.ended().is_none() && self.stall().is_none() && !self.ordered.is_empty();
        self.status().is_at_rest() && !has_orders_to_take
    }

    /// Why it ended as it did, or else what holds it up.
    pub fn reason(&self) -> Option<&str> {
        if let Some(frozen) = self.frozen() {
            return Some(&frozen.reason);
        }
        if let Some((ending, _)) = self.ended() {
            return ending.reason();
        }
        let stall = self.stall().map(|stall| &*stall.reason);
        let pending = self.pending().map(|pending| &*pending.reason).next();
        stall.or(pending).or_else(|| self.agents().find_map(|agent| agent.delay.as_deref()))
    }

    pub fn is_notifying(&self) -> bool {
        let announcements = || self.agents().map(|agent| agent.announcements).sum();
        self.run
            .summary
            .as_ref()
            .is_some_and(|run| run.is_notifying || run.announcements_heard < announcements())
    }

    fn notify_failure(&self) -> Option<String> {
        let is_retried = || self.agents().any(AgentSummary::is_a_retried_notification);
        let lost = self.agents().find_map(AgentSummary::lost_notification);
        lost.or_else(|| is_retried().then_some("it is being tried again, and the log says why"))
            .map(Into::into)
    }

    /// Errands too.
    pub fn agents(&self) -> impl Iterator<Item = &AgentSummary> {
        self.agents.values().filter_map(|agent| agent.summary.as_deref())
    }

    /// Each agent that has been heard of, and the length of its journal when it last reported.
    pub fn journals(&self) -> impl Iterator<Item = (&AgentPath, u64)> {
        self.agents.iter().map(|(path, agent)| (path, agent.version))
    }

    pub fn agent(&self, path: &AgentPath) -> Option<&AgentSummary> {
        self.agents.get(path)?.summary.as_deref()
    }

    pub fn has_task(&self, name: &str) -> bool {
        self.run.summary.iter().flat_map(|run| &run.tasks).any(|task| **task == *name)
    }

    /// The tasks whose outputs are the run's, once it has ended.
    pub fn finals(&self) -> &[Name] {
        self.run.summary.as_ref().map_or(&[], |run| &run.finals)
    }

    pub fn pack(&self) -> Option<&Name> {
        Some(&self.run.summary.as_ref()?.pack)
    }

    pub fn owner(&self) -> Option<&str> {
        Some(&self.run.summary.as_ref()?.owner)
    }

    /// The standing launch that fired it.
    pub fn standing(&self) -> Option<&Name> {
        self.run.summary.as_ref()?.standing.as_ref()
    }

    /// As if nothing had been reported.
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    pub fn ended_at(&self) -> Option<Time> {
        self.ended().map(|(_, at)| *at)
    }

    /// It has ended, and has no `notify` call still to make. A run that was given up never makes them.
    pub fn is_over(&self) -> bool {
        self.given_up.is_some() || (self.ended().is_some() && !self.is_notifying())
    }

    fn ended(&self) -> Option<&(Ending, Time)> {
        self.run.summary.as_ref().and_then(|run| run.ended.as_ref()).or(self.given_up.as_ref())
    }

    fn stall(&self) -> Option<&Stall> {
        let stalls = self.run.stall.iter().chain(self.troubled().flat_map(|agent| &agent.stall));
        stalls.map(|(_, stall)| stall).max_by_key(|stall| stall.set_aside)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Pending> {
        // An agent's last report can come after its run's.
        let is_open = |pending: &&Pending| self.ended().is_none() && !self.answered.contains(&pending.id);
        self.frozen().into_iter().chain(self.reported_pending().filter(is_open))
    }

    /// None until the run itself has been heard of.
    pub fn created_at(&self) -> Option<Time> {
        let stalled_at = || self.run.stall.as_ref().map(|(_, stall)| stall.at);
        self.run.summary.as_ref().map(|run| run.created_at).or_else(stalled_at)
    }

    pub fn status(&self) -> RunStatus {
        // One that has ended is frozen only for its `notify` calls, which would otherwise wait unseen.
        if let Some((ending, _)) = self.ended().filter(|_| self.frozen.is_none()) {
            RunStatus::from(ending)
        } else if self.pending().any(|pending| pending.kind.is_manual())
            || self.stall().is_some_and(|stall| stall.set_aside)
        {
            RunStatus::ManualRequired
        } else if self.pending().next().is_some() {
            RunStatus::Waiting
        } else if self.has_begun {
            RunStatus::Running
        } else {
            RunStatus::Queued
        }
    }

    pub fn view(&self, id: RunId) -> RunView {
        let (run, ended) = (self.run.summary.as_deref(), self.ended());
        let names = run.into_iter().flat_map(|run| &run.tasks).map(|task| (task.clone(), TaskView::PENDING));
        let mut tasks: BTreeMap<_, _> = names
            .chain(
                self.tasks
                    .iter()
                    .map(|(name, task)| (name.clone(), TaskView { usage: Usage::NONE, ..task.clone() })),
            )
            .collect();
        for AgentSummary { view, .. } in self.agents() {
            tasks
                .get_mut(view.address.task())
                .into_iter()
                .for_each(|task| task.usage = task.usage + view.usage);
        }
        RunView {
            id,
            pack: run.map(|run| run.pack.clone()),
            revision: run.map(|run| run.revision),
            status: self.status(),
            reason: self.reason().map(str::to_owned),
            output: run_output(run.map_or(&[], |run| &run.finals), |task| Some(&tasks.get(task)?.output)),
            usage: self.agents().fold(Usage::NONE, |sum, agent| sum + agent.view.usage),
            owner: run.map(|run| run.owner.clone()),
            standing: self.standing().cloned(),
            created_at: self.created_at().unwrap_or_default(),
            ended_at: ended.map(|(_, at)| *at),
            tasks,
            agents: self.agents().filter(|agent| !agent.is_errand).map(|agent| agent.view.clone()).collect(),
            pending: self.pending().cloned().collect(),
            notifying: self.is_notifying(),
            notify_failure: self.notify_failure(),
        }
    }
}
