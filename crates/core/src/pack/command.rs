//! Commands that a pack declares.

use super::read::Reader;
use super::spanned::Spanned;
use super::syntax;
use crate::mistake::Mistake;
use crate::operation::is_a_variable_name;
use crate::template::{Escape, Scope, Template, TemplateError};

/// Programs that take a script as an argument, each with the flag that comes before it.
const SHELLS: &[(&str, char)] =
    &[("sh", 'c'), ("ash", 'c'), ("bash", 'c'), ("dash", 'c'), ("ksh", 'c'), ("zsh", 'c')];
/// The same for languages whose quoting Tenure does not know.
const INTERPRETERS: &[(&str, char)] = &[("python", 'c'), ("node", 'e'), ("perl", 'e'), ("ruby", 'e')];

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
            syntax::Command::Script(script) => Ok(Self::Script(script.clone())),
            syntax::Command::Arguments(arguments) if arguments.is_empty() => {
                reader.refuse(command.span(), "the command is empty", "list a program and its arguments")
            }
            syntax::Command::Arguments(arguments) => {
                let [script, foreign] =
                    [SHELLS, INTERPRETERS].map(|readers| script_among(arguments, readers));
                let template = |(index, text): (usize, &String)| {
                    let escape = if script == Some(index) { Escape::Shell } else { Escape::Nothing };
                    let template =
                        reader.template(&Spanned::new(command.span(), text.clone()), escape, sees)?;
                    if foreign == Some(index) && pastes_outside_text(&template) {
                        let fix = "give it as a further argument or through `env`, or mark it as code with `| safe`";
                        return reader.refuse(
                            command.span(),
                            "a value from outside could run as code in this script",
                            fix,
                        );
                    }
                    Ok(template)
                };
                arguments.iter().enumerate().map(template).collect::<Result<_, _>>().map(Self::Arguments)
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

fn pastes_outside_text(script: &Template) -> bool {
    let mentions_one_of = |names: &[&str]| names.iter().any(|name| script.mentions(name));
    mentions_one_of(&["args", "event"]) && !mentions_one_of(&["safe", "tojson"])
}

/// The place of the argument that one of these programs will read as code, as in `sh -ec SCRIPT`. None if the script
/// is one value and nothing else, since its author then means that value to be code.
fn script_among(arguments: &[String], programs: &[(&str, char)]) -> Option<usize> {
    let mut rest = arguments.iter().enumerate();
    let flag = rest.find_map(|(_, word)| {
        let name = word.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        programs.iter().find(|(program, _)| *program == name).map(|(_, flag)| *flag)
    })?;
    let is_the_flag = |word: &String| {
        word.strip_prefix('-')
            .is_some_and(|flags| flags.contains(flag) && flags.chars().all(char::is_alphabetic))
    };
    // What follows the name of an interpreter's file is for that file.
    let is_a_shell = programs == SHELLS;
    rest.find(|(_, word)| is_the_flag(word) || !(is_a_shell || word.starts_with('-')))
        .filter(|(_, word)| is_the_flag(word))?;
    let (index, script) = rest.find(|(_, word)| !word.starts_with('-'))?;
    let inner = script.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    inner.is_none_or(|code| code.contains("}}")).then_some(index)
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
