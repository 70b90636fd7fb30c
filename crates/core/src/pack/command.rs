//! Commands that a pack declares.

use super::read::Reader;
use super::spanned::Spanned;
use super::syntax;
use crate::mistake::Mistake;
use crate::operation::is_a_variable_name;
use crate::template::{Escape, Scope, Template, TemplateError};

/// Programs that take a script as an argument, each with the flag that comes before it.
const SCRIPT_READERS: &[(&[&str], char, Escape)] = &[
    (&["sh", "ash", "bash", "dash", "ksh", "zsh"], 'c', Escape::Shell),
    (&["python"], 'c', Escape::Script { takes_json: true }),
    (&["node"], 'e', Escape::Script { takes_json: true }),
    // These run code that stands between double quotes.
    (&["perl", "ruby"], 'e', Escape::Script { takes_json: false }),
];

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
                let mut escapes = vec![Escape::Nothing; arguments.len()];
                for &(programs, flag, escape) in SCRIPT_READERS.iter().rev() {
                    if let Some(index) = script_among(arguments, programs, flag, escape == Escape::Shell) {
                        escapes[index] = escape;
                    }
                }
                let template = |(text, escape): (&String, Escape)| {
                    let template =
                        reader.template(&Spanned::new(command.span(), text.clone()), escape, sees)?;
                    if matches!(escape, Escape::Script { .. }) && plainly_pastes_outside_text(&template) {
                        let fix = "give it as a further argument or through `env`, or mark it as code with `| safe`";
                        return reader.refuse(
                            command.span(),
                            "a value from outside could run as code in this script",
                            fix,
                        );
                    }
                    Ok(template)
                };
                arguments.iter().zip(escapes).map(template).collect::<Result<_, _>>().map(Self::Arguments)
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
    let mentions_one_of = |names: &[&str]| names.iter().any(|name| script.mentions(name));
    mentions_one_of(&["args", "event"]) && !mentions_one_of(&["safe", "tojson"])
}

/// The place of the argument that one of these programs will read as code, as in `sh -ec SCRIPT`. None if the script
/// is one value and nothing else, since its author then means that value to be code.
fn script_among(arguments: &[String], programs: &[&str], flag: char, is_a_shell: bool) -> Option<usize> {
    let mut rest = arguments.iter().enumerate();
    rest.find(|(_, word)| {
        let name = word.rsplit('/').next().unwrap_or_default();
        programs.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    })?;
    let is_the_flag = |word: &String| {
        word.strip_prefix('-')
            .is_some_and(|flags| flags.contains(flag) && flags.chars().all(char::is_alphabetic))
    };
    // What follows the name of an interpreter's file is for that file.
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
