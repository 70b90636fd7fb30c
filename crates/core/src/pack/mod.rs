//! Packs: the agents, tools and tasks that a run carries out.

mod builtin;
mod command;
mod declared;
mod deeds;
mod errand;
mod graph;
mod interpreters;
mod keywords;
mod manifest;
mod mcp;
mod notify;
mod outcome;
mod policy;
mod read;
mod request;
mod role;
mod setting;
mod skill;
mod spanned;
mod subject;
mod syntax;
mod task;
mod team;
#[cfg(test)]
mod tests;
mod tool;
mod url_template;
mod variables;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::declared::Declared;
pub use self::deeds::Reach;
pub(crate) use self::deeds::is_replaced_by_deeds;
pub use self::errand::Errand;
pub use self::manifest::{Manifest, Param, ParamType, Params};
pub use self::mcp::{Served, ServerAccess};
pub use self::outcome::{Finding, ToolEnd};
pub use self::policy::{Circumstances, Confinement, Profile, Role, Ruling, Terms};
pub use self::setting::Setting;
pub use self::skill::{AGENTS_MD, compose_agents_md};
pub use self::syntax::Pack as PackFile;
pub use self::task::Task;
use self::task::Work;
pub use self::team::{MOST_MESSAGE_CHARS, RuntimeCall};
pub use self::tool::{CallScope, EffectClass, Risk, Tool};
pub use self::workspace::{Origin, Workspace};
use crate::agent::Brief;
use crate::budget::Budget;
use crate::bundle::Bundle;
use crate::ids::{AgentPath, Name};
use crate::letter::{Assignment, Inheritance, Job, Launch, Needs};
use crate::limits::Limits;
use crate::mistake::Mistake;
use crate::redact::Redactor;
use crate::run::{CursorPlan, NoticePlan, Plan, RolePlan, TaskPlan};

pub const PACK_FILE: &str = "pack.toml";
/// The only task of a chat, and so the address of its agent.
pub const CHAT_TASK: &str = "chat";

/// A pack that has been checked, with its templates and schemas compiled.
pub struct Pack {
    pub manifest: Manifest,
    /// What is allowed, and probably not meant.
    pub doubts: Vec<Mistake>,
    pub files: Bundle,
    pub workspace: Workspace,
    budget: Budget,
    tools: Declared,
    roles: BTreeMap<Name, Arc<Role>>,
    /// The role that a chat talks to.
    first_role: Option<Name>,
    tasks: BTreeMap<Name, Task>,
    notices: Vec<(NoticePlan, Arc<Errand>)>,
    record: Option<Name>,
    cursor: Option<(Name, String)>,
}

/// What one agent has of its pack.
pub enum Outfit {
    Role(Arc<Role>),
    Errand(Arc<Errand>),
}

impl Outfit {
    /// Whether any of its work is done in a folder, which `setup` must then prepare.
    pub fn needs_a_folder(&self, job: &Job) -> bool {
        match self {
            Self::Role(role) => {
                job.outlasts_its_budget()
                    || role.servers.iter().any(ServerAccess::is_a_command)
                    || role
                        .tools
                        .iter()
                        .any(|tool| tool.is_command() || matches!(tool.action, tool::Action::File))
            }
            Self::Errand(errand) => errand.tool.is_command() && *job == Job::Errand,
        }
    }
}

impl Pack {
    pub fn role(&self, name: &str) -> Option<&Arc<Role>> {
        self.roles.get(name)
    }

    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.get(name)
    }

    pub fn role_names(&self) -> impl Iterator<Item = &Name> + Clone {
        self.roles.keys()
    }

    pub fn task_names(&self) -> impl Iterator<Item = &Name> + Clone {
        self.tasks.keys()
    }

    /// Of its own tools and its agents', those whose calls an engine carries out.
    pub fn tool_names(&self) -> BTreeSet<&str> {
        let all = self.tools.tools.iter().chain(self.roles.values().flat_map(|role| &role.tools));
        all.filter(|tool| !matches!(tool.action, tool::Action::Runtime(_) | tool::Action::AskUser))
            .map(|tool| tool.name.as_str())
            .collect()
    }

    /// Whether the name would be that of a tool of one of its MCP servers.
    pub fn may_serve(&self, name: &str) -> bool {
        matches!(self.tools.server_of(name), Some((_, Some(_))))
    }

    pub fn record(&self) -> Option<&Name> {
        self.record.as_ref()
    }

    /// A task, and a JSON pointer into its output.
    pub fn cursor(&self) -> Option<&(Name, String)> {
        self.cursor.as_ref()
    }

    pub fn plan(&self, launch: &Launch, limits: &Limits) -> Result<Plan, String> {
        let (model, budget) = (launch.request.model.as_deref(), self.budget);
        let role = |(name, role): (&Name, &Arc<Role>)| {
            (name.clone(), RolePlan { needs: role.plan.needs.on(model), ..role.plan.clone() })
        };
        let mut plan = Plan {
            roles: self.roles.iter().map(role).collect(),
            budget: Budget {
                tokens: budget.tokens.or(Some(limits.run_tokens)),
                turns: budget.turns.or(Some(limits.run_turns)),
                ..budget
            }
            .amount(),
            time: budget.time.unwrap_or(limits.run_time),
            depth: budget.depth.unwrap_or(limits.depth).min(AgentPath::DEEPEST),
            agents: budget.agents.unwrap_or(limits.agents),
            ..Plan::default()
        };
        if let Some(Inheritance::Fork { task, from }) = launch.inheritance.as_deref() {
            plan.tasks.insert(task.clone(), TaskPlan::of(from.job.clone(), from.needs.on(model)));
        } else if launch.request.chat {
            let role = self.first_role.clone().ok_or("the pack has no agent to chat with")?;
            plan.tasks.insert(
                CHAT_TASK.parse()?,
                TaskPlan::of(Job::Chat { role: role.clone() }, plan.roles[&role].needs.clone()),
            );
        } else {
            let task = |(name, Task { plan, each, .. }): (&Name, &Task)| {
                let parallel = each.as_ref().map(|_| plan.parallel.unwrap_or(limits.each_parallel).max(1));
                (name.clone(), TaskPlan { needs: plan.needs.on(model), parallel, ..plan.clone() })
            };
            plan.tasks = self.tasks.iter().map(task).collect();
            plan.notices = self.notices.iter().map(|(notice, _)| notice.clone()).collect();
            plan.record = self.record.clone().map(|task| (task, limits.record_bytes));
            plan.cursor = self.cursor.clone().map(|(task, pointer)| CursorPlan {
                task,
                pointer,
                most_bytes: limits.cursor_bytes,
            });
        }
        Ok(plan)
    }

    pub fn outfit(&self, agent: &AgentPath, assignment: &Assignment) -> Result<Outfit, String> {
        let role =
            |name: &Name| self.roles.get(name).ok_or_else(|| format!("the pack has no agent `{name}`"));
        let work = self.task(agent.task()).map(|task| &task.work);
        let finish = match (&assignment.job, work) {
            (Job::Errand, Some(Work::Errand(errand))) => return Ok(Outfit::Errand(errand.clone())),
            (Job::Notice(index), _) => {
                return Ok(Outfit::Errand(
                    self.notices.get(*index).ok_or("the pack has no such `notify`")?.1.clone(),
                ));
            }
            (Job::Task { .. }, Some(Work::Agent { finish, .. })) => finish.clone(),
            (Job::Review { gate, .. }, _) => Some(team::finish(gate.schema()).into()),
            _ => None,
        };
        let own = role(assignment.job.role().ok_or("the pack has no such task")?)?;
        let ancestors = assignment.ancestors.iter().map(role).collect::<Result<Vec<_>, _>>()?;
        Ok(Outfit::Role(if ancestors.is_empty() && finish.is_none() {
            own.clone()
        } else {
            own.under(&ancestors, finish).into()
        }))
    }

    pub fn brief(
        &self,
        agent: &AgentPath,
        assignment: &Assignment,
        outfit: &Outfit,
        setting: &Setting,
        circumstances: Circumstances,
        redactor: &Redactor,
    ) -> Result<Brief, String> {
        let (item, job) = (assignment.item.as_ref(), &assignment.job);
        let role = match outfit {
            Outfit::Errand(errand) => return errand.brief(setting, item, circumstances, redactor),
            Outfit::Role(role) => role,
        };
        let prompt = match job {
            _ if assignment.memory.is_some() => None,
            Job::Child { prompt, .. } | Job::Review { prompt, .. } => Some(prompt.clone()),
            Job::Task { .. } => {
                Some(self.task(agent.task()).ok_or("the pack has no such task")?.prompt(setting, item)?)
            }
            Job::Chat { .. } | Job::Errand | Job::Notice(_) => None,
        };
        // The node that published the pack may not have had all of this one's secrets.
        let mut briefing = role.briefing();
        let tools = briefing.tools.iter_mut().flat_map(|tool| [&mut tool.description, &mut tool.input]);
        tools.chain([&mut briefing.system]).for_each(|text| redactor.redact(text));
        Ok(Brief::Conversation {
            briefing,
            served: Vec::new(),
            prompt: prompt.map(|prompt| redactor.redacted(prompt)),
            must_call_finish: role.tool("finish").is_some(),
            checks: job.outlasts_its_budget().then(|| policy::weigh(&role.check, circumstances)),
        })
    }

    /// What the engines of a run must have between them, each need once.
    fn needs(
        roles: &BTreeMap<Name, Arc<Role>>,
        tasks: &BTreeMap<Name, Task>,
        notices: &[(NoticePlan, Arc<Errand>)],
    ) -> Vec<Needs> {
        let reviewers =
            tasks.values().filter_map(|task| task.plan.job.mission()).flat_map(|mission| mission.reviewers());
        let started =
            roles.values().flat_map(|role| &role.spawns).chain(reviewers).map(|role| &roles[role].plan.needs);
        let all = tasks
            .values()
            .map(|task| &task.plan.needs)
            .chain(started)
            .chain(notices.iter().map(|(notice, _)| &notice.needs));
        all.fold(Vec::new(), |mut distinct, needs| {
            distinct.extend((!distinct.contains(needs)).then(|| needs.clone()));
            distinct
        })
    }
}
