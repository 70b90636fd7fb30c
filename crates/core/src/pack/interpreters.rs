//! Finds the arguments of a command that some program will read as code.

use crate::template::Escape;

/// Programs that take a script as an argument.
struct Interpreter {
    programs: &'static [&'static str],
    /// The one-letter options that announce a script, and the long ones.
    script_options: (&'static str, &'static [&'static str]),
    /// The one-letter options that take a value. Any long one may.
    valued_options: &'static str,
    /// Those that have code as the rest of their word, and leave the script still to come.
    code_options: &'static str,
    /// Whether its name may stand among another program's arguments, as in `su -s /bin/sh USER -c`.
    may_be_wrapped: bool,
    escape: Escape,
}

#[derive(PartialEq)]
enum Word {
    Operand,
    /// As in `-cprint(1)`.
    WithScript,
    Options {
        announce: bool,
        take_a_value: bool,
    },
    UnknownOption,
}

const fn other_language(
    programs: &'static [&'static str],
    script_options: (&'static str, &'static [&'static str]),
    valued_options: &'static str,
) -> Interpreter {
    Interpreter {
        programs,
        script_options,
        valued_options,
        code_options: "",
        may_be_wrapped: false,
        escape: Escape::Script,
    }
}

const INTERPRETERS: [Interpreter; 5] = [
    Interpreter {
        programs: &["sh", "ash", "bash", "dash", "ksh", "zsh"],
        script_options: ("c", &[]),
        valued_options: "oO",
        code_options: "",
        may_be_wrapped: true,
        escape: Escape::Shell,
    },
    other_language(&["python"], ("c", &[]), "WX"),
    other_language(&["node", "nodejs"], ("ep", &["eval", "print"]), "r"),
    Interpreter { code_options: "Mm", ..other_language(&["perl"], ("eE", &[]), "I") },
    other_language(&["ruby"], ("e", &[]), "CEIr"),
];

/// What the values in each argument are written into. A script that is one value and nothing else is left alone,
/// since its author then means that value to be code.
pub fn escapes(arguments: &[String]) -> Vec<Escape> {
    let mut escapes = vec![Escape::Nothing; arguments.len()];
    for (place, word) in arguments.iter().enumerate() {
        let file = word.rsplit('/').next().unwrap_or_default();
        let name = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let Some(interpreter) = INTERPRETERS.iter().find(|it| it.programs.contains(&name)) else { continue };
        let scripts = interpreter.scripts_among(&arguments[place + 1..]).into_iter().map(|at| place + 1 + at);
        scripts.filter(|at| !is_one_value(&arguments[*at])).for_each(|at| escapes[at] = interpreter.escape);
    }
    escapes
}

impl Interpreter {
    /// It stops at the name of a file, since what follows is for that file.
    fn scripts_among(&self, arguments: &[String]) -> Vec<usize> {
        let (mut scripts, mut is_announced) = (Vec::new(), false);
        let mut words = arguments.iter().enumerate().peekable();
        let is_an_operand = |word: &str| self.meaning_of(word, false) == Word::Operand;
        while let Some((place, word)) = words.next() {
            match self.meaning_of(word, is_announced) {
                Word::WithScript => scripts.push(place),
                Word::Options { announce, take_a_value } => {
                    is_announced |= announce;
                    words.next_if(|(_, next)| take_a_value && is_an_operand(next));
                }
                // Only an announced script shows that such an option has no value.
                Word::UnknownOption => _ = words.next_if(|(_, next)| !is_announced && is_an_operand(next)),
                Word::Operand if std::mem::take(&mut is_announced) => scripts.push(place),
                Word::Operand if self.may_be_wrapped && scripts.is_empty() => {}
                Word::Operand => break,
            }
        }
        scripts
    }

    fn meaning_of(&self, word: &str, is_a_script_due: bool) -> Word {
        // Such a word may be the script, as in `perl -e '-f $ARGV[0]'`, or an option before it. Both are guarded.
        if is_a_script_due
            && word.starts_with(['-', '+'])
            && word.contains([' ', '\n', '"', '\'', '{', '(', '$'])
        {
            return Word::WithScript;
        }
        let (letters, names) = self.script_options;
        if let Some(long) = word.strip_prefix("--") {
            return match long.split_once('=') {
                Some((name, _)) if names.contains(&name) => Word::WithScript,
                None if !names.contains(&long) => Word::UnknownOption,
                _ => Word::Options { announce: names.contains(&long), take_a_value: false },
            };
        }
        let Some(short) = word.strip_prefix(['-', '+']) else { return Word::Operand };
        let options = short.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        let is_plain = options == short;
        let announce = options.contains(|option| letters.contains(option));
        if announce && !is_plain || short.starts_with(|option| self.code_options.contains(option)) {
            return Word::WithScript;
        }
        let take_a_value = is_plain && short.ends_with(|option| self.valued_options.contains(option));
        Word::Options { announce, take_a_value }
    }
}

fn is_one_value(script: &str) -> bool {
    let inner = script.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    inner.is_some_and(|code| !code.contains("}}"))
}
