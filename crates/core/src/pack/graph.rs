//! The checks that concern a pack's tasks together: their order, and what each may know of the others.

use std::collections::BTreeMap;
use std::ops::Range;

use super::declared::Declared;
use super::read::Reader;
use super::spanned::Spanned;
use super::task::Roles;
use super::{Task, syntax};
use crate::ids::Name;
use crate::mistake::Mistake;
use crate::run::upstream;
use crate::standing::check_event_part;

const MOST_TASKS: usize = 500;

/// Each task's `after`.
type Edges<'a> = BTreeMap<&'a Name, Vec<Name>>;

impl Reader<'_> {
    pub(super) fn tasks(&self, roles: &Roles, tools: &Declared) -> Result<BTreeMap<Name, Task>, Mistake> {
        let edges = self.edges()?;
        let read = |(name, spanned): (&Name, &Spanned<syntax::Task>)| {
            if name.starts_with('_') {
                return self.refuse(spanned.span(), "a task's name cannot start with `_`", "choose another");
            }
            let before: Vec<_> = upstream(name, |task| &edges[task]).into_iter().cloned().collect();
            self.uses.values.take();
            let task = self.task(spanned, edges[name].clone(), &before, roles, tools)?;
            for (path, span) in self.uses.values.take() {
                match path.split('.').collect::<Vec<_>>()[..] {
                    ["tasks", other, ..] => drop(self.earlier(other, &before, span)?),
                    ["event", part, ..] => {
                        check_event_part(part).map_err(|mistake| self.place(span, mistake))?
                    }
                    ["item", ..] if task.each.is_none() => {
                        let cause = "only a task with `each` has an `item`";
                        return self.refuse(span, cause, "add `each`, or leave `item` out");
                    }
                    _ => {}
                }
            }
            Ok((name.clone(), task))
        };
        self.pack.tasks.iter().map(read).collect()
    }

    fn edges(&self) -> Result<Edges<'_>, Mistake> {
        let tasks = &self.pack.tasks;
        if tasks.is_empty() {
            let fix = "add `[tasks.main]` with an `agent` and a `prompt`";
            return self.refuse(0..0, "the pack has no task", fix);
        }
        if tasks.len() > MOST_TASKS {
            let fix = "give those that are alike one task with `each`";
            return self.refuse(0..0, format!("the pack has more than {MOST_TASKS} tasks"), fix);
        }
        let mut edges = Edges::new();
        for (name, task) in tasks {
            let after = task.get_ref().after.iter().map(|other| self.task_named(other));
            edges.insert(name, after.collect::<Result<_, _>>()?);
        }
        tasks.iter().try_for_each(|(name, task)| self.check_for_a_cycle(name, task.get_ref(), &edges))?;
        Ok(edges)
    }

    fn check_for_a_cycle(&self, name: &Name, task: &syntax::Task, edges: &Edges<'_>) -> Result<(), Mistake> {
        let before = |task: &Name| upstream(task, |task| &edges[task]);
        if !before(name).contains(name) {
            return Ok(());
        }
        let cycle: Vec<&str> = before(name)
            .into_iter()
            .filter(|other| before(other).contains(name))
            .map(|task| &**task)
            .collect();
        let edge = task.after.iter().find(|other| cycle.contains(&other.get_ref().as_str()));
        let cause = match cycle[..] {
            [only] => format!("there is a cycle: `{only}` would have to wait for itself"),
            _ => format!("there is a cycle: `{}` would have to wait for each other", cycle.join("`, `")),
        };
        self.refuse(edge.map_or(0..0, Spanned::span), cause, "remove one of the `after`s in it")
    }

    pub(super) fn task_named(&self, name: &syntax::Text) -> Result<Name, Mistake> {
        self.one_of("task", name, self.pack.tasks.keys())
    }

    pub(super) fn earlier(&self, task: &str, before: &[Name], span: Range<usize>) -> Result<Name, Mistake> {
        let task = self.task_named(&Spanned::new(span.clone(), task.into()))?;
        if !before.contains(&task) {
            return self.refuse(
                span,
                format!("this task does not come after `{task}`"),
                format!("add `{task}` to its `after`"),
            );
        }
        Ok(task)
    }
}
