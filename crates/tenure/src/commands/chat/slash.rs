//! The commands within a chat.

use clap::{Parser, Subcommand};
use tenure_core::ids::Name;
use tenure_core::mission::MissionTerms;
use tenure_core::mistake::Mistake;

pub const HELP: &str = "\
/mission OBJECTIVE    Work until the evidence shows that it is met. Options:
  --check COMMAND       It must exit with 0; may be repeated
  --completion ROLE     This role must find it complete; `reviewer` if there is no check
  --quality ROLE        This role must pass the changes
  --continuations N     How often it may fall short and go on; 20 by default
/diff                 Show what has changed, and how to apply it
/status               Show the run, its agents and what they have used
/resume               Go on after a halt; takes --add-tokens, --add-usd and --add-turns
/exit                 Leave, and keep the chat for later; so does Ctrl-D
/end                  End the chat for good
Ctrl-C interrupts the agent. To send a line that starts with a slash, put a space before it.";

#[derive(Debug, PartialEq, Subcommand)]
pub enum Slash {
    Mission(Mission),
    Diff,
    Status,
    Resume {
        #[arg(long)]
        add_tokens: Option<u64>,
        #[arg(long)]
        add_usd: Option<f64>,
        #[arg(long)]
        add_turns: Option<u64>,
    },
    #[command(alias = "quit")]
    Exit,
    End,
    Help,
}

#[derive(Debug, PartialEq, clap::Args)]
pub struct Mission {
    #[arg(required = true)]
    objective: Vec<String>,
    #[arg(long = "check", value_name = "COMMAND")]
    checks: Vec<String>,
    #[arg(long, value_name = "ROLE")]
    completion: Option<Name>,
    #[arg(long, value_name = "ROLE")]
    quality: Option<Name>,
    #[arg(long, value_name = "N")]
    continuations: Option<u32>,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_subcommand = true, disable_help_flag = true)]
struct Line {
    #[command(subcommand)]
    slash: Slash,
}

impl Slash {
    /// None if the line is a message. A path such as `/etc/hosts` starts no command.
    pub fn parse(line: &str) -> Option<Result<Self, Mistake>> {
        let line = line.strip_prefix('/')?;
        let (name, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
        name.chars().all(|c| c.is_ascii_alphabetic()).then(|| Self::read(name, rest))
    }

    /// What comes before the first option is prose, in which a quote is just a quote.
    fn read(name: &str, rest: &str) -> Result<Self, Mistake> {
        let (prose, options) = rest.split_at(rest.find(" --").unwrap_or(rest.len()));
        let options = shlex::split(options).ok_or_else(|| {
            Mistake::new("a quote is not closed", "close it, or put the objective before the options")
        })?;
        let prose = Some(prose.trim()).filter(|prose| !prose.is_empty());
        let words = [name].into_iter().chain(prose).chain(options.iter().map(String::as_str));
        Line::try_parse_from(words).map(|line| line.slash).map_err(|error| {
            let cause = match Self::has_subcommand(name) {
                true => first_paragraph(&error.render().to_string()),
                false => format!("there is no command `/{name:.80}`"),
            };
            Mistake::new(cause, "/help lists the commands and their options")
        })
    }
}

fn first_paragraph(error: &str) -> String {
    let lines = error.trim_start_matches("error:").lines().map(str::trim);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

impl Mission {
    /// The objective, and what ends it.
    pub fn into_terms(self) -> (String, MissionTerms) {
        let (Self { objective, checks, completion, quality, continuations }, usual) =
            (self, MissionTerms::default());
        let completion = completion.or_else(|| "reviewer".parse().ok().filter(|_| checks.is_empty()));
        let continuations = continuations.unwrap_or(usual.continuations);
        (objective.join(" "), MissionTerms { checks, completion, quality, continuations, ..usual })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mission(line: &str) -> (String, MissionTerms) {
        match Slash::parse(line) {
            Some(Ok(Slash::Mission(mission))) => mission.into_terms(),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn an_objective_is_prose_before_the_options_or_words_after_them() {
        let (objective, terms) =
            mission("/mission Don't break \"it\" --check 'cargo test --all' --check=true");
        assert_eq!(objective, "Don't break \"it\"");
        assert_eq!((terms.checks, terms.completion), (vec!["cargo test --all".into(), "true".into()], None));

        let (objective, terms) = mission("/mission --quality critic tidy up");
        assert_eq!(objective, "tidy up");
        assert_eq!(
            (terms.quality.as_deref(), terms.completion.as_deref()),
            (Some("critic"), Some("reviewer"))
        );
    }

    #[test]
    fn a_seeded_slip_gives_a_command_a_message_or_a_cause() {
        let samples =
            ["/mission Mend it --check 'cargo test' --continuations 3", "/resume --add-usd 1.5", "/end"];
        tenure_dice::for_each_seed(2000, |dice| {
            let sample = dice.pick(&samples);
            let line = dice.damage_text(sample);
            match Slash::parse(&line) {
                Some(Ok(Slash::Mission(mission))) => {
                    assert!(line.starts_with("/mission") && !mission.objective.is_empty())
                }
                Some(Err(mistake)) => assert!(!mistake.cause.is_empty() && line.starts_with('/'), "{line:?}"),
                Some(Ok(_)) | None => {}
            }
        });
    }

    #[test]
    fn a_mistyped_command_is_refused_and_a_path_is_a_message() {
        for (line, cause) in [
            ("/exti", "there is no command `/exti`"),
            ("/mission", "<OBJECTIVE>"),
            ("/mission x --check 'y", "a quote is not closed"),
            ("/end now", "'now'"),
        ] {
            let mistake = Slash::parse(line).unwrap().unwrap_err();
            assert!(mistake.cause.contains(cause), "{line}: {mistake}");
        }
        assert!(["/etc/hosts is wrong", " /exit", "hello"].iter().all(|line| Slash::parse(line).is_none()));
    }
}
