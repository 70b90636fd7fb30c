//! Compiles a pack's templates, and checks that each reads only values that it will have.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::read::Reader;
use super::syntax::Text;
use crate::ids::Name;
use crate::mistake::Mistake;
use crate::template::{Escape, Expression, Template, TemplateError};

/// What each kind of template may read. Nothing from outside the pack and its launch can choose a host.
pub(super) mod sees {
    pub const REPOSITORY: &[&str] = &["params", "run"];
    pub const REFERENCE: &[&str] = &["params", "run", "event", "cursor"];
    pub const HOST: &[&str] = &["params", "run", "secrets"];
    pub const GATE: &[&str] = &["params", "run", "event", "cursor", "tasks"];
    pub const TASK: &[&str] = &["params", "run", "event", "cursor", "tasks", "item"];
    pub const ENV: &[&str] = &["params", "run", "event", "cursor", "tasks", "item", "secrets"];
    pub const CALL: &[&str] =
        &["params", "run", "event", "cursor", "tasks", "item", "secrets", "args", "call"];
    /// No secret may reach the broker.
    pub const MESSAGE: &[&str] = &["params", "run", "event", "cursor", "tasks", "item", "args", "call"];
    pub const REPLY: &[&str] =
        &["params", "run", "event", "cursor", "tasks", "item", "args", "call", "status", "body"];
}

const RUN_FIELDS: [&str; 3] = ["id", "project", "link"];
const TASK_FIELDS: [&str; 8] =
    ["status", "output", "reason", "started_at", "ended_at", "usage", "exit_code", "log_tail"];

/// The keys of a schema that can declare fields beside its `properties`.
const MORE_FIELDS: [&str; 7] =
    ["patternProperties", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "$ref"];

/// What templates have been seen to use, since it was last taken.
#[derive(Default)]
pub(super) struct Uses {
    pub secrets: RefCell<BTreeSet<Name>>,
    /// Dotted paths, with where each is read.
    pub values: RefCell<Vec<(String, Range<usize>)>>,
    /// Parameters that fill the host of a URL.
    pub hosts: RefCell<BTreeSet<Name>>,
    /// Those of them, in the whole pack, whose host is sent a secret.
    pub hosts_of_secrets: RefCell<BTreeSet<Name>>,
    pub doubts: RefCell<Vec<Mistake>>,
}

impl Uses {
    /// Those of the tool that has just been read.
    pub fn take_secrets(&self) -> BTreeSet<Name> {
        let (secrets, hosts) = (self.secrets.take(), self.hosts.take());
        if !secrets.is_empty() {
            self.hosts_of_secrets.borrow_mut().extend(hosts);
        }
        secrets
    }
}

impl Reader<'_> {
    pub(super) fn template(&self, text: &Text, escape: Escape, sees: &[&str]) -> Result<Template, Mistake> {
        let template = Template::new(text.get_ref(), escape).or_else(|error| {
            let fix = "write it in MiniJinja, as in `{{ params.name }}`";
            let line = error.line.and_then(|line| text.get_ref().lines().nth(line.checked_sub(1)?));
            let span = self.document.narrow(text.span(), line.unwrap_or_default());
            self.refuse(span, format!("the template has {}", error.with_article()), fix)
        })?;
        self.check_variables(text, template.variables(), sees)?;
        Ok(template)
    }

    /// A template that says where a request goes.
    pub(super) fn address(&self, text: &Text, sees: &[&str]) -> Result<Template, Mistake> {
        let template = self.template(text, Escape::Nothing, sees)?;
        match sees::CALL.iter().find(|name| !sees.contains(name) && template.mentions(name)) {
            Some(name) => Err(self.place(text.span(), out_of_sight(name, sees))),
            None => Ok(template),
        }
    }

    pub(super) fn expression(
        &self,
        text: &Text,
        compile: fn(&str) -> Result<Expression, TemplateError>,
        sees: &[&str],
    ) -> Result<Expression, Mistake> {
        let expression = compile(text.get_ref()).or_else(|error| {
            let fix = "write it in MiniJinja and without braces, as in `params.count > 0`";
            self.refuse(text.span(), format!("the expression has {}", error.with_article()), fix)
        })?;
        self.check_variables(text, expression.variables(), sees)?;
        Ok(expression)
    }

    fn check_variables(&self, text: &Text, used: BTreeSet<String>, sees: &[&str]) -> Result<(), Mistake> {
        let mut names =
            self.pack.params.keys().chain(self.pack.tasks.keys()).filter(|name| name.contains('-'));
        if let Some(name) = names.find(|name| is_read_as_a_subtraction(name, text.get_ref(), &used)) {
            let cause = format!("the `-` in `.{name}` is read as a minus");
            return self.refuse(text.span(), cause, format!("write `['{name}']` in its place"));
        }
        for path in used {
            let parts: Vec<_> = path.split('.').collect();
            if let Some(mistake) = self.fault_in(&parts, sees) {
                return Err(self.place(self.document.narrow(text.span(), &path), mistake));
            }
            if let ["secrets", name, ..] = parts[..] {
                self.uses.secrets.borrow_mut().extend(name.parse::<Name>());
            }
            self.uses.values.borrow_mut().push((path, text.span()));
        }
        Ok(())
    }

    /// A condition takes a misspelt name for false, so it must be caught here.
    fn fault_in(&self, path: &[&str], sees: &[&str]) -> Option<Mistake> {
        let (params, tasks) = (&self.pack.params, &self.pack.tasks);
        Some(match *path {
            [root, ..] if !sees.contains(&root) => out_of_sight(root, sees),
            ["params", name, ..] if !params.contains_key(name) => {
                Mistake::unknown("parameter", name, params.keys())
            }
            ["tasks", name, ..] if !tasks.contains_key(name) => Mistake::unknown("task", name, tasks.keys()),
            ["tasks", _, field, ..] if !TASK_FIELDS.contains(&field) => {
                Mistake::unknown("field of a task called", field, TASK_FIELDS)
            }
            ["tasks", task, "output", ref fields @ ..] => return self.fault_in_output(task, fields),
            ["run", field, ..] if !RUN_FIELDS.contains(&field) => {
                Mistake::unknown("field of the run called", field, RUN_FIELDS)
            }
            _ => return None,
        })
    }

    /// Most schemas allow fields that they do not name. Then only one that nearly is a named one is a mistake.
    pub(super) fn fault_in_output(&self, task: &str, fields: &[&str]) -> Option<Mistake> {
        let task = Some(self.pack.tasks.get(task)?.get_ref()).filter(|task| task.each.is_none())?;
        let mut schema = task.output.as_ref()?.get_ref();
        for field in fields {
            let named = schema["properties"].as_object()?;
            let Some(inner) = named.get(*field) else {
                let is_required =
                    schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == field));
                if is_required || MORE_FIELDS.iter().any(|key| schema.get(key).is_some()) {
                    return None;
                }
                let is_closed = schema["additionalProperties"] == false;
                let mistake = Mistake::unknown("field of that output called", field, named.keys());
                return (is_closed || mistake.is_a_guess()).then_some(mistake);
            };
            schema = inner;
        }
        None
    }
}

fn out_of_sight(name: &str, sees: &[&str]) -> Mistake {
    Mistake::unknown("template value here called", name, sees)
}

fn is_read_as_a_subtraction(name: &str, source: &str, used: &BTreeSet<String>) -> bool {
    let first_part = name.split('-').next().unwrap_or_default();
    ["params", "tasks"].iter().any(|root| {
        source.contains(&format!("{root}.{name}")) && used.contains(&format!("{root}.{first_part}"))
    })
}
