//! Commands that a pack declares.

use super::read::Reader;
use super::spanned::Spanned;
use super::{interpreters, syntax};
use crate::mistake::Mistake;
use crate::operation::is_a_variable_name;
use crate::template::{Escape, Scope, Template, TemplateError};

pub fn under_sh(script: &str) -> Vec<String> {
    vec!["sh".into(), "-c".into(), script.into()]
}

pub enum Program {
    /// Never templated, so that no value can become shell syntax.
    Script(String),
    /// Each template gives exactly one argument.
    Arguments(Vec<Template>),
}

impl Program {
    pub fn read(
        reader: &Reader<'_>,
        command: &Spanned<syntax::Command>,
        sees: &[&str],
    ) -> Result<Self, Mistake> {
        match command.get_ref() {
            syntax::Command::Script(script) => {
                let doubt = unfilled_value(script, sees).map(|doubt| reader.place(command.span(), doubt));
                reader.uses.doubts.borrow_mut().extend(doubt);
                Ok(Self::Script(script.clone()))
            }
            syntax::Command::Arguments(arguments) if arguments.is_empty() => {
                reader.refuse(command.span(), "the command is empty", "list a program and its arguments")
            }
            syntax::Command::Arguments(arguments) => {
                let template = |(text, escape): (&String, Escape)| {
                    let template =
                        reader.template(&Spanned::new(command.span(), text.clone()), escape, sees)?;
                    if escape == Escape::Script && plainly_pastes_outside_text(&template) {
                        let fix = "give it as a further argument or through `env`, or mark it as code with `| safe`";
                        return reader.refuse(
                            command.span(),
                            "a value from outside could run as code in this script",
                            fix,
                        );
                    }
                    Ok(template)
                };
                arguments
                    .iter()
                    .zip(interpreters::escapes(arguments))
                    .map(template)
                    .collect::<Result<_, _>>()
                    .map(Self::Arguments)
            }
        }
    }

    pub fn argv(&self, scope: &Scope) -> Result<Vec<String>, TemplateError> {
        match self {
            Self::Script(script) => Ok(under_sh(script)),
            Self::Arguments(arguments) => arguments.iter().map(|argument| argument.render(scope)).collect(),
        }
    }
}

/// It tells the author early. What keeps each value from being code is [`Escape::Script`].
fn plainly_pastes_outside_text(script: &Template) -> bool {
    (script.mentions("args") || script.mentions("event")) && !script.mentions("safe")
}

/// What a command gets beyond the sandbox's defaults.
pub struct Environment {
    variables: Vec<(String, Template)>,
    pub network: bool,
}

impl Environment {
    pub fn read(
        reader: &Reader<'_>,
        env: &syntax::Texts,
        network: bool,
        sees: &[&str],
    ) -> Result<Self, Mistake> {
        let variable = |(name, value): (&String, &syntax::Text)| {
            if !is_a_variable_name(name) {
                return reader.refuse(
                    value.span(),
                    format!("`{name}` cannot name a variable"),
                    "use letters, digits and `_`",
                );
            }
            Ok((name.clone(), reader.template(value, Escape::Nothing, sees)?))
        };
        Ok(Self { variables: env.iter().map(variable).collect::<Result<_, _>>()?, network })
    }

    pub fn render(&self, scope: &Scope) -> Result<Vec<(String, String)>, TemplateError> {
        self.variables.iter().map(|(name, value)| Ok((name.clone(), value.render(scope)?))).collect()
    }
}

/// Other programs have templates too, such as `docker ps --format {{.ID}}`, so only a value of Tenure's counts.
fn unfilled_value(script: &str, sees: &[&str]) -> Option<Mistake> {
    let opened = script.split("{{").skip(1);
    let mut names = opened.filter_map(|code| code.trim_start().split(|c: char| !c.is_alphanumeric()).next());
    names.find(|name| sees.contains(name)).map(|name| {
        Mistake::new(
            format!("a command that is one string is never templated, so `{name}` will not be filled in"),
            "give the command as a list, or pass the value through `env`",
        )
    })
}
