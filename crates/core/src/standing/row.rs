//! What a standing launch tells history, and how the API and `--json` show it.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Feed, Overlap, PeriodBudget, Source, Standing, Terms};
use crate::budget::Amount;
use crate::digest::Digest;
use crate::ids::{LetterId, Name, RunId};
use crate::pack::Params;
use crate::report::{Change, RunRow, Stall};
use crate::time::Time;
use crate::view::{Pending, RunStatus, words};

/// Of the firings that ran, and again of those that did not, so that a flood of one kind leaves the other in
/// sight. The journal has them all.
const FIRINGS_KEPT: usize = 100;
const SLOTS_FORETOLD: usize = 5;

words! {
    Cause { Clock, Stream, Webhook, Hand }
    Fate { Launched, Queued, Skipped, Missed }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Firing {
    pub number: u64,
    /// When it was due, or else when it arrived.
    pub slot: Time,
    pub trigger: Cause,
    pub key: Option<String>,
    pub decision: Fate,
    pub run: Option<RunId>,
    /// Missing until its run has ended.
    pub outcome: Option<RunStatus>,
    pub reason: Option<String>,
    /// The run that was in its way.
    pub behind: Option<RunId>,
    /// Who fired it by hand.
    pub by: Option<String>,
    /// Stands for the HTTP request that brought it, and for any repeat of that.
    pub request: Option<LetterId>,
}

impl Firing {
    pub(super) fn lane(&self) -> &str {
        self.key.as_deref().unwrap_or_default()
    }

    pub fn run_in_flight(&self) -> Option<RunId> {
        self.run.filter(|_| self.outcome.is_none())
    }

    fn is_over(&self) -> bool {
        self.decision != Fate::Queued && self.run_in_flight().is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StandingChange {
    Applied(Arc<Terms>),
    Summary(Summary),
    Firing(Firing),
    Cursor(String, Value),
    /// With how many firings it has had.
    Deleted {
        firings: u64,
    },
}

impl From<StandingChange> for Change {
    fn from(change: StandingChange) -> Self {
        Self::Standing(change.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    why_not_enabled: Option<String>,
    next_slot: Option<Time>,
    failures: u32,
    spent: Amount,
    period_ends: Time,
    troubles: Vec<(Feed, String)>,
}

impl Summary {
    pub(super) fn of(standing: &Standing) -> Self {
        let troubles = standing.feeds.iter();
        Self {
            why_not_enabled: standing.state.why_not_enabled(),
            next_slot: standing.next_slot,
            failures: standing.failures,
            spent: standing.purse.spent,
            period_ends: standing.purse.period_ends,
            troubles: troubles
                .filter_map(|(feed, reading)| Some((feed.clone(), reading.trouble.clone()?)))
                .collect(),
        }
    }
}

/// All that history knows of one standing launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StandingRow {
    version: u64,
    /// None once it has been deleted.
    terms: Option<Arc<Terms>>,
    summary: Summary,
    cursors: BTreeMap<String, Value>,
    firings: BTreeMap<u64, Firing>,
    /// Firings up to this one belong to a series that has been deleted.
    deleted: u64,
    /// Why no controller can step it.
    set_aside: Option<String>,
}

impl StandingRow {
    /// A unit sends all its unsent changes each time, in order. So those of an earlier version are no news.
    pub fn apply(&mut self, version: u64, change: StandingChange) {
        if version < self.version {
            return;
        }
        (self.version, self.set_aside) = (version, None);
        match change {
            StandingChange::Applied(terms) => self.terms = Some(terms),
            StandingChange::Summary(summary) => self.summary = summary,
            StandingChange::Firing(firing) if firing.number > self.deleted => self.note(firing),
            StandingChange::Firing(_) => {}
            StandingChange::Cursor(key, Value::Null) => _ = self.cursors.remove(&key),
            StandingChange::Cursor(key, cursor) => _ = self.cursors.insert(key, cursor),
            StandingChange::Deleted { firings } => {
                *self = Self { version, deleted: firings, ..Self::default() }
            }
        }
    }

    /// Any other stall only means that no server has come for its triggers yet.
    pub fn stall(&mut self, stall: Stall) {
        if stall.set_aside {
            self.set_aside = Some(stall.reason);
        }
    }

    fn note(&mut self, firing: Firing) {
        let has_run = firing.run.is_some();
        self.firings.insert(firing.number, firing);
        let alike = self.firings.values().filter(|other| other.is_over() && other.run.is_some() == has_run);
        if let Some(oldest) = alike.rev().nth(FIRINGS_KEPT).map(|firing| firing.number) {
            self.firings.remove(&oldest);
        }
    }

    pub fn is_set_aside(&self) -> bool {
        self.set_aside.is_some()
    }

    pub fn terms(&self) -> Option<&Arc<Terms>> {
        self.terms.as_ref()
    }

    /// The oldest first.
    pub fn firings(&self) -> impl DoubleEndedIterator<Item = &Firing> + Clone {
        self.firings.values()
    }

    pub fn runs_in_flight(&self) -> impl Iterator<Item = RunId> {
        self.firings().filter_map(Firing::run_in_flight)
    }

    /// What one of its runs needs from a person, each with the firings that it holds up.
    pub fn pending_of(&self, run: &RunRow) -> Vec<Pending> {
        let with_firings = |pending: &Pending| Pending {
            holds_up: self.held_up_by(pending.run).cloned().collect(),
            ..pending.clone()
        };
        run.pending().map(with_firings).collect()
    }

    /// Those that a run in flight has kept from starting.
    fn held_up_by(&self, run: RunId) -> impl Iterator<Item = &Firing> {
        let lane = self.firings().find(|firing| firing.run == Some(run)).map(Firing::lane);
        self.firings().filter(move |firing| match firing.decision {
            Fate::Queued => firing.behind.is_some() && Some(firing.lane()) == lane,
            _ => firing.behind == Some(run),
        })
    }

    fn why_not_enabled(&self) -> Option<String> {
        self.set_aside.clone().or_else(|| self.summary.why_not_enabled.clone())
    }

    fn last_failure(&self) -> Option<RunId> {
        let has_failed =
            |firing: &&Firing| matches!(firing.outcome, Some(RunStatus::Failed | RunStatus::TimedOut));
        self.firings().rfind(has_failed).filter(|_| self.summary.failures > 0)?.run
    }

    /// None if it has been deleted.
    pub fn brief(&self) -> Option<StandingBrief> {
        let (Terms { definition, request, .. }, reason) = (&**self.terms.as_ref()?, self.why_not_enabled());
        Some(StandingBrief {
            name: definition.name.clone(),
            pack: request.pack.clone(),
            revision: request.revision,
            enabled: reason.is_none(),
            reason,
            next_slot: self.summary.next_slot,
            failures: self.summary.failures,
            last_firing: self.firings().next_back().cloned(),
        })
    }

    /// `runs` must include those of its runs that need a person. None if it has been deleted.
    pub fn view(&self, runs: &[(RunId, Arc<RunRow>)], now: Time) -> Option<StandingView> {
        let (Terms { definition, request, owner, .. }, summary) = (&**self.terms.as_ref()?, &self.summary);
        let (mut firings, mut pending) = (self.firings.clone(), Vec::new());
        for (run, row) in runs.iter().filter(|(_, row)| row.status().needs_a_person()) {
            pending.extend(self.pending_of(row));
            // The firing stops such a run, and needs nobody for that.
            if definition.overlap == Some(Overlap::Replace) && row.status() == RunStatus::Waiting {
                continue;
            }
            let kind = row.pending().next().map_or("it was set aside".into(), |first| first.kind.to_string());
            for held in self.held_up_by(*run) {
                let reason = Some(format!("run {run} waits for a person ({kind})"));
                firings.insert(held.number, Firing { reason, behind: Some(*run), ..held.clone() });
            }
        }
        let trigger = |source: &Source| {
            let trouble = summary.troubles.iter().find(|(feed, _)| *source == Source::Stream(feed.clone()));
            TriggerView { source: source.to_string(), trouble: trouble.map(|(_, trouble)| trouble.clone()) }
        };
        let budget = |limit: PeriodBudget| {
            let spent = if now < summary.period_ends { summary.spent } else { Amount::NOTHING };
            BudgetView {
                limit,
                spent_usd: spent.usd(),
                spent_tokens: spent.tokens,
                renews_at: limit.per.end(now),
            }
        };
        let mut cursors = self.cursors.clone();
        Some(StandingView {
            name: definition.name.clone(),
            pack: request.pack.clone(),
            revision: request.revision,
            params: request.params.clone(),
            owner: owner.clone(),
            enabled: self.why_not_enabled().is_none(),
            reason: self.why_not_enabled(),
            triggers: definition.triggers.iter().map(|each| trigger(&each.source)).collect(),
            next_slot: summary.next_slot,
            coming: std::iter::successors(summary.next_slot, |slot| definition.schedule().after(*slot))
                .take(SLOTS_FORETOLD)
                .collect(),
            failures: summary.failures,
            last_failure: self.last_failure(),
            budget: definition.budget.map(budget),
            cursor: cursors.remove("").unwrap_or_default(),
            cursors,
            running: self.runs_in_flight().collect(),
            pending,
            firings: firings.into_values().collect(),
        })
    }
}

/// One line of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandingBrief {
    pub name: Name,
    pub pack: Name,
    pub revision: Digest,
    pub enabled: bool,
    /// Why it is not enabled.
    pub reason: Option<String>,
    pub next_slot: Option<Time>,
    /// In a row.
    pub failures: u32,
    pub last_firing: Option<Firing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandingView {
    pub name: Name,
    pub pack: Name,
    pub revision: Digest,
    pub params: Params,
    pub owner: String,
    pub enabled: bool,
    /// Why it is not enabled.
    pub reason: Option<String>,
    pub triggers: Vec<TriggerView>,
    pub next_slot: Option<Time>,
    /// The next slot, and a few after it.
    pub coming: Vec<Time>,
    /// In a row.
    pub failures: u32,
    /// The last run that failed, unless there are no such failures.
    pub last_failure: Option<RunId>,
    pub budget: Option<BudgetView>,
    /// That of the firings without a key.
    pub cursor: Value,
    pub cursors: BTreeMap<String, Value>,
    pub running: Vec<RunId>,
    pub pending: Vec<Pending>,
    /// The oldest first.
    pub firings: Vec<Firing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerView {
    pub source: String,
    /// Why its stream cannot be read.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BudgetView {
    pub limit: PeriodBudget,
    /// This and the next are of the runs that have ended in this period.
    pub spent_usd: f64,
    pub spent_tokens: u64,
    pub renews_at: Time,
}
