//! Finds the arguments of a command that some program will read as code.

use crate::template::Escape;

/// Programs that take a script as an argument.
struct Interpreter {
    programs: &'static [&'static str],
    /// The one-letter options that announce a script, and the long ones.
    script_options: (&'static str, &'static [&'static str]),
    /// The one-letter options that take a value. Any long one may.
    valued_options: &'static str,
    escape: Escape,
}

const fn other_language(
    programs: &'static [&'static str],
    script_options: (&'static str, &'static [&'static str]),
    valued_options: &'static str,
) -> Interpreter {
    Interpreter { programs, script_options, valued_options, escape: Escape::Script }
}

const INTERPRETERS: [Interpreter; 5] = [
    Interpreter {
        programs: &["sh", "ash", "bash", "dash", "ksh", "zsh"],
        script_options: ("c", &[]),
        valued_options: "oO",
        escape: Escape::Shell,
    },
    other_language(&["python"], ("c", &[]), "WX"),
    other_language(&["node", "nodejs"], ("ep", &["eval", "print"]), "r"),
    other_language(&["perl"], ("eE", &[]), "I"),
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
    /// It stops at the name of a file, since what follows is for that file. A shell's script can come later, as in
    /// `su -s /bin/sh USER -c`.
    fn scripts_among(&self, arguments: &[String]) -> Vec<usize> {
        let (letters, names) = self.script_options;
        let (mut scripts, mut is_announced, mut may_be_a_value) = (Vec::new(), false, false);
        for (place, word) in arguments.iter().enumerate() {
            let follows_an_option = std::mem::take(&mut may_be_a_value);
            if let Some(long) = word.strip_prefix("--") {
                match long.split_once('=') {
                    Some((name, _)) => scripts.extend(names.contains(&name).then_some(place)),
                    None => {
                        is_announced |= names.contains(&long);
                        may_be_a_value = !is_announced;
                    }
                }
            } else if let Some(short) = word.strip_prefix(['-', '+']) {
                let options = short.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
                let announces = options.contains(|option| letters.contains(option));
                // As in `-cprint(1)`.
                scripts.extend((announces && options != short).then_some(place));
                is_announced |= announces && options == short;
                may_be_a_value =
                    short.ends_with(|option| self.valued_options.contains(option)) && options == short;
            } else if !follows_an_option {
                if std::mem::take(&mut is_announced) {
                    scripts.push(place);
                } else if self.escape != Escape::Shell || !scripts.is_empty() {
                    break;
                }
            }
        }
        scripts
    }
}

fn is_one_value(script: &str) -> bool {
    let inner = script.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    inner.is_some_and(|code| !code.contains("}}"))
}
