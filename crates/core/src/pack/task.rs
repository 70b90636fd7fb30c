//! One of a pack's `[tasks]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::declared::Declared;
use super::read::Reader;
use super::spanned::Spanned;
use super::variables::sees;
use super::{Errand, Role, Setting, Tool, syntax, team};
use crate::budget::Budget;
use crate::ids::Name;
use crate::letter::{Inputs, Job, Needs};
use crate::limits::{Limits, within};
use crate::marking;
use crate::mistake::Mistake;
use crate::run::TaskPlan;
use crate::series::DEEPEST_HISTORY;
use crate::template::{Escape, Expression, Template};
use crate::time::Span;

const MOST_RETRIES: u32 = 100;
/// The template values that nobody in the project wrote.
const FROM_OUTSIDE: [&str; 2] = ["event", "cursor"];
/// A command that runs out of time is ended by its sandbox, which keeps its log. Its agent's clock allows for that.
const GRACE: Span = Span::seconds(2);

pub struct Task {
    pub(super) plan: TaskPlan,
    pub(super) work: Work,
    condition: Option<Expression>,
    pub(super) each: Option<Expression>,
    /// How many earlier runs it is shown.
    pub history: usize,
}

pub(super) enum Work {
    Agent { prompt: Prompt, finish: Option<Arc<Tool>> },
    Errand(Arc<Errand>),
}

pub(super) enum Prompt {
    Plain(Template),
    Marked(Template),
    /// It reads other tasks, which can pass on whatever their run was given.
    SecondHand {
        plain: Template,
        marked: Template,
        has_history: bool,
    },
}

impl Prompt {
    /// Also gives whether it marks its values.
    fn template(&self, inputs: &Inputs) -> (&Template, bool) {
        let is_exposed = |has_history| has_history || !inputs.event.is_null() || !inputs.cursor.is_null();
        match self {
            Self::Marked(marked) => (marked, true),
            Self::SecondHand { marked, has_history, .. } if is_exposed(*has_history) => (marked, true),
            Self::Plain(plain) | Self::SecondHand { plain, .. } => (plain, false),
        }
    }
}

impl Task {
    /// None if it is due. A missing field counts as false, so a misspelt one has to show here.
    pub fn why_it_is_skipped(&self, setting: &Setting) -> Result<Option<String>, String> {
        let (Some(condition), scope) = (&self.condition, setting.scope()) else { return Ok(None) };
        let holds = condition.holds(scope).map_err(|error| {
            let missed = condition.misses(scope).filter(|_| error.is_about_a_missing_value);
            format!("its `if` cannot be judged: {}", missed.unwrap_or_else(|| error.to_string()))
        })?;
        let detail = || condition.misses(scope).map(|missed| format!(": {missed}")).unwrap_or_default();
        Ok((!holds).then(|| format!("its `if` does not hold{}", detail())))
    }

    /// None unless it has `each`.
    pub fn items(&self, setting: &Setting, limits: &Limits) -> Result<Option<Vec<Value>>, String> {
        match self.each.as_ref().map(|each| each.evaluate(setting.scope())).transpose() {
            Ok(None) => Ok(None),
            Ok(Some(Value::Array(items))) => {
                within("the items of its `each`", items.len(), "each_items", limits.each_items)
                    .map_err(|mistake| mistake.with_fix())?;
                Ok(Some(items))
            }
            Ok(Some(Value::Null)) => {
                let missed = self.each.as_ref().and_then(|each| each.misses(setting.scope()));
                Err(format!(
                    "its `each` must give a list, and gave null; {}a command's output is what it writes to the file \
                     $TENURE_OUTPUT",
                    missed.map(|missed| missed + "; ").unwrap_or_default()
                ))
            }
            Ok(Some(other)) => {
                Err(format!("its `each` must give a list, and gave {:.80}", other.to_string()))
            }
            Err(error) => Err(format!("its `each` cannot be worked out: {error}")),
        }
    }

    pub(super) fn prompt(&self, setting: &Setting, item: Option<&Value>) -> Result<String, String> {
        let Work::Agent { prompt, .. } = &self.work else {
            return Err("the task has no prompt".into());
        };
        let (prompt, is_marked) = prompt.template(setting.inputs());
        let text =
            prompt.literal().map_or_else(|| prompt.render(&setting.scope_of(item)), |text| Ok(text.into()));
        let mut parts =
            vec![text.map_err(|error| format!("the task's prompt cannot be filled in: {error}"))?];
        parts.extend(is_marked.then(|| marking::WHAT_UNTRUSTED_MEANS.into()));
        parts.extend((self.history > 0).then(|| {
            marking::untrusted(
                "The records of earlier runs, the oldest first",
                &setting.inputs().history.to_json(),
            )
        }));
        Ok(parts.join("\n\n"))
    }
}

pub(super) type Roles = BTreeMap<Name, Arc<Role>>;

impl Reader<'_> {
    pub(super) fn task(
        &self,
        spanned: &Spanned<syntax::Task>,
        after: Vec<Name>,
        before: &[Name],
        roles: &Roles,
        tools: &Declared,
    ) -> Result<Task, Mistake> {
        let task = spanned.get_ref();
        self.check_keys(spanned)?;
        self.check_what_is_pushed(spanned, &after)?;
        let condition = task
            .condition
            .as_ref()
            .map(|text| self.expression(text, Expression::condition, sees::GATE))
            .transpose()?;
        let each = task
            .each
            .as_ref()
            .map(|text| self.expression(text, Expression::value, sees::GATE))
            .transpose()?;
        let (job, needs, work) = match &task.agent {
            Some(role) => self.agent_task(spanned, role, roles, each.as_ref(), before)?,
            None => {
                let errand = self.errand(spanned, tools)?;
                (Job::Errand, errand.needs(), Work::Errand(errand.into()))
            }
        };
        let files_from = task.files_from.as_ref().map(|names| {
            let listed = match names.get_ref() {
                syntax::Names::One(name) => std::slice::from_ref(name),
                syntax::Names::Many(names) => names,
            };
            listed.iter().map(|name| self.earlier(name, before, names.span())).collect()
        });
        let limits = self.budget(task.limits.as_ref(), false)?;
        let timeout =
            task.timeout.map(|timeout| if task.command.is_some() { timeout + GRACE } else { timeout });
        let plan = TaskPlan {
            job,
            needs: Needs { labels: task.needs.clone(), ..needs },
            after,
            files_from: files_from.transpose()?,
            join: task.join,
            parallel: self.between(task.parallel.as_ref(), "parallel", 1, 10_000)?,
            limits: Budget { time: limits.time.into_iter().chain(timeout).min(), ..limits },
            retries: self.between(task.retries.as_ref(), "retries", 0, MOST_RETRIES)?.unwrap_or(0),
            required: task.required.unwrap_or(true),
        };
        Ok(Task {
            plan,
            work,
            condition,
            each,
            history: self.between(task.history.as_ref(), "history", 1, DEEPEST_HISTORY)?.unwrap_or(0),
        })
    }

    /// A key that would do nothing is a mistake.
    fn check_keys(&self, spanned: &Spanned<syntax::Task>) -> Result<(), Mistake> {
        let task = spanned.get_ref();
        let (agent, command, tool) = (
            ("agent", task.agent.is_some()),
            ("command", task.command.is_some()),
            ("tool", task.tool.is_some()),
        );
        if [agent.1, command.1, tool.1, task.push.is_some()].into_iter().filter(|is_given| *is_given).count()
            != 1
        {
            return self.refuse(
                spanned.span(),
                "a task does one kind of work",
                "give it one of `agent`, `command`, `tool` and `push`",
            );
        }
        let belongings = [
            ("prompt", task.prompt.is_some(), agent),
            ("mission", task.mission.is_some(), agent),
            ("network", task.network.is_some(), command),
            ("env", task.env.is_some(), command),
            ("effect", task.effect.is_some(), command),
            ("args", task.args.is_some(), tool),
            ("history", task.history.is_some(), ("agent`, `command` or `tool", task.push.is_none())),
            ("parallel", task.parallel.is_some(), ("each", task.each.is_some())),
        ];
        match belongings.into_iter().find(|(_, is_given, (_, has_owner))| *is_given && !has_owner) {
            Some((key, _, (owner, _))) => self.refuse(
                spanned.span(),
                format!("`{key}` is for a task with `{owner}`"),
                "remove it, or move it to where it belongs",
            ),
            None => Ok(()),
        }
    }

    /// What items changed comes back only when it is asked for, and a push would succeed without it.
    fn check_what_is_pushed(&self, spanned: &Spanned<syntax::Task>, after: &[Name]) -> Result<(), Mistake> {
        let (task, has_items) =
            (spanned.get_ref(), |name: &Name| self.pack.tasks[name].get_ref().each.is_some());
        match after.first() {
            Some(first)
                if task.push.is_some() && task.files_from.is_none() && after.iter().all(has_items) =>
            {
                self.refuse(
                    spanned.span(),
                    format!("this push would leave out what the items of `{first}` change"),
                    format!(
                        "add `files_from = \"{first}\"`, or name there the task whose files it is to push"
                    ),
                )
            }
            _ => Ok(()),
        }
    }

    fn between<N: Copy + Ord + std::fmt::Display>(
        &self,
        number: Option<&Spanned<N>>,
        key: &str,
        least: N,
        most: N,
    ) -> Result<Option<N>, Mistake> {
        match number {
            Some(number) if !(least..=most).contains(number.get_ref()) => self.refuse(
                number.span(),
                format!("`{key}` cannot be {number}"),
                format!("give a number from {least} to {most}"),
            ),
            _ => Ok(number.map(|number| *number.get_ref())),
        }
    }

    fn agent_task(
        &self,
        spanned: &Spanned<syntax::Task>,
        role: &syntax::Text,
        roles: &Roles,
        each: Option<&Expression>,
        before: &[Name],
    ) -> Result<(Job, Needs, Work), Mistake> {
        let (task, role) = (spanned.get_ref(), self.one_of("agent", role, roles.keys())?);
        let Some(text) = &task.prompt else {
            return self.refuse(spanned.span(), "the key `prompt` is missing", "add it");
        };
        let plain = self.template(text, Escape::Nothing, sees::TASK)?;
        let reads = |name: &&str| {
            plain.mentions(name) || each.is_some_and(|each| each.mentions(name) && plain.mentions("item"))
        };
        let marked = || self.template(text, Escape::Marked, sees::TASK);
        let prompt = if FROM_OUTSIDE.iter().any(reads) {
            Prompt::Marked(marked()?)
        } else if reads(&"tasks") {
            let has_history = before.iter().any(|task| self.pack.tasks[task].get_ref().history.is_some());
            Prompt::SecondHand { marked: marked()?, plain, has_history }
        } else {
            Prompt::Plain(plain)
        };
        if let Some(mission) = &task.mission {
            mission.get_ref().check(roles.keys()).map_err(|mistake| self.place(mission.span(), mistake))?;
            self.budget(Some(&Spanned::new(mission.span(), mission.get_ref().budget())), false)?;
        }
        let finish = task.output.as_ref().map(|schema| {
            self.schema(schema, "an agent's output", true)
                .map(|_| team::finish(schema.get_ref().clone()).into())
        });
        let needs = roles[&role].plan.needs.clone();
        let job = Job::Task {
            role,
            mission: task.mission.as_ref().map(|mission| mission.get_ref().clone().into()),
        };
        Ok((job, needs, Work::Agent { prompt, finish: finish.transpose()? }))
    }
}
