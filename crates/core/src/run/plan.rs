//! All that a run needs to know of its pack. It is recorded, so the run's decisions follow from its journal.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::budget::{Amount, Budget};
use crate::ids::Name;
use crate::letter::{Happening, Job, Needs};
use crate::time::Span;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub tasks: BTreeMap<Name, TaskPlan>,
    pub roles: BTreeMap<Name, RolePlan>,
    pub notices: Vec<NoticePlan>,
    pub budget: Amount,
    pub time: Span,
    pub depth: u8,
    pub agents: u32,
    /// The task whose output later runs see, and the most bytes that it may have.
    pub record: Option<(Name, usize)>,
    pub cursor: Option<CursorPlan>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskPlan {
    pub job: Job,
    pub needs: Needs,
    pub after: Vec<Name>,
    /// None for those of `after`.
    pub files_from: Option<Vec<Name>>,
    pub join: Join,
    /// Only a task with `each` has it.
    pub parallel: Option<usize>,
    /// Its `time` is for each try of each item.
    pub limits: Budget,
    pub retries: u32,
    pub required: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    #[default]
    Passed,
    Settled,
    /// Also after a time-out or a stop.
    Always,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RolePlan {
    pub needs: Needs,
    pub limits: Budget,
    pub spawns: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoticePlan {
    pub on: Vec<Happening>,
    pub needs: Needs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CursorPlan {
    pub task: Name,
    /// A JSON pointer into its output.
    pub pointer: String,
    pub most_bytes: usize,
}

impl TaskPlan {
    /// One that stands alone, and has every default.
    pub fn of(job: Job, needs: Needs) -> Self {
        Self {
            job,
            needs,
            after: Vec::new(),
            files_from: None,
            join: Join::Passed,
            parallel: None,
            limits: Budget::default(),
            retries: 0,
            required: true,
        }
    }
}

impl Plan {
    /// Those that no other task comes after.
    pub fn finals(&self) -> Vec<Name> {
        let followed: BTreeSet<_> = self.tasks.values().flat_map(|task| &task.after).collect();
        self.tasks.keys().filter(|task| !followed.contains(task)).cloned().collect()
    }

    /// About how many agents may be drawing on a budget at once.
    pub(super) fn crowd(&self) -> u64 {
        let of_task = |task: &TaskPlan| match task.job.role() {
            Some(_) => task.parallel.unwrap_or(1) as u64 * (1 + u64::from(task.job.outlasts_its_budget())),
            None => 0,
        };
        let spawned = if self.roles.values().any(|role| role.spawns) { self.agents } else { 0 };
        self.tasks.values().map(of_task).sum::<u64>() + u64::from(spawned)
    }
}

/// All that `task` comes after, directly or not. It has `task` itself only if there is a cycle.
pub fn upstream<'a>(task: &Name, after: impl Fn(&Name) -> &'a [Name]) -> BTreeSet<&'a Name> {
    let (mut found, mut unvisited) = (BTreeSet::new(), vec![after(task)]);
    while let Some(tasks) = unvisited.pop() {
        unvisited.extend(tasks.iter().filter(|task| found.insert(*task)).map(&after));
    }
    found
}
