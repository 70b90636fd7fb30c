//! The examples in each command's help.

use clap::Command;

/// Each is shown in the help of the command that it calls.
const EXAMPLES: &str = r#"
run ./triage                                    # Publish a folder, run it, and follow the run
run triage -p repo=app --key issue-42           # A published pack; the same key gives the same run
run ./repair --workspace . --model ollama/qwen3 # On a copy of this folder, with a real model
run ./triage --dry-run                          # Send no outside call
chat --model ollama/qwen3                       # Work on a copy of this folder
chat --resume                                   # Go on with the newest chat
fork 3f2a/fix --turn 4 --message 'Try a lock.'  # Another try from turn 4
rerun 3f2a --failed                             # Keep what passed
init hello                                      # Then `tenure run hello`
check ./triage                                  # A pack
check nightly.toml                              # A standing launch, with its pack and parameters
test ./triage                                   # Every case
test ./triage escalates --logs                  # One case, with its events
publish ./triage                                # Prints triage@REVISION
runs --status failed --since 24h                # The last day's failures
runs --standing nightly --json                  # All runs of a standing launch
show 3f2a                                       # The start of an id is enough
wait 3f2a                                       # Ctrl-C only stops following
logs 3f2a -f                                    # All of a run, until it ends
logs 3f2a/fix                                   # One agent
diff 3f2a                                       # What the run changed
diff 3f2a/fix --turn 3                          # One agent's changes up to a turn
files 3f2a/fix --out result                     # Into the new folder `result`
pending                                         # In every run
pending 3f2a                                    # In one
rejected --json                                 # With each one's cause and fix
approve 9c41                                    # `tenure pending` shows the id
deny 9c41 'Refund only half.'                   # The agent is told why
answer 9c41 'Use the staging database.'         # `tenure pending` shows the id
resolve 9c41 --happened 'receipt 41'            # You checked, and the call took effect
resolve 9c41 --retry                            # It did not
message 3f2a 'The logs are in /var/log.'        # To the run's only root agent
redirect 3f2a/main/parser 'Only fix the tabs.'  # To a child
interrupt 3f2a --all                            # Every agent of the run
pause 3f2a                                      # Until `tenure resume 3f2a`
resume 3f2a                                     # After a pause
resume 3f2a --add-usd 5                         # After its budget was spent
close 3f2a/main/parser                          # A child that is no longer needed
reopen 3f2a/main/parser                         # After `tenure close`
retry 3f2a/main/parser                          # A child that failed
stop 3f2a                                       # For good
standing apply nightly.toml                     # Also after each change to its pack
standing list                                   # With each one's next slot and last result
standing show nightly                           # With why its last run failed, if it did
standing logs nightly                           # Every firing, and every change
standing fire nightly                           # Try it now
standing fire alerts --event alert.json         # With an event
standing pause nightly                          # Runs under way go on
standing resume nightly                         # Slots that passed are not caught up on
standing cursor nightly                         # Print it
standing cursor nightly --set '"4f1c9e2"'       # The value is JSON
standing delete nightly                         # Its runs stay
standing next nightly.toml --count 10           # Needs no node
token create ci --role launcher --expires 90d   # For the current project
token list                                      # Without their text, which is not stored
token revoke ci                                 # It stops working within seconds
token whoami --server http://127.0.0.1:7700     # The one in TENURE_TOKEN
serve                                           # Every role, with a private broker
serve --roles engine --nats nats://broker:4222  # One more engine for a cluster
mcp --project shop                              # The command to name in an assistant's config
nodes                                           # With their roles and load
doctor                                          # Before the first real run
doctor --monitor http://broker:8222             # Also whether an outside broker syncs
backup tenure.backup                            # Every project
restore tenure.backup --data restored           # Into a new data folder
nats-server                                     # Fetch it before going offline
completions bash                                # Save as ~/.local/share/bash-completion/completions/tenure
completions zsh                                 # Save as _tenure, in a folder of $fpath
completions fish                                # Save as ~/.config/fish/completions/tenure.fish
schema pack                                     # Save it, and start pack.toml with the line `#:schema ITS-PATH`
"#;

/// Each one's arguments, and what it is for.
fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXAMPLES.lines().filter_map(|line| line.split_once(" # ")).map(|(line, about)| (line.trim_end(), about))
}

/// To the commands below `parent`, which is called with the words in `path`.
pub fn add(parent: Command, path: &str) -> Command {
    parent.mut_subcommands(|command| {
        let path = format!("{path}{} ", command.get_name());
        let own = Vec::from_iter(examples().filter(|(line, _)| format!("{line} ").starts_with(&path)));
        let width = own.iter().map(|(line, _)| line.len()).max().unwrap_or(0);
        let lines = own.iter().map(|(line, about)| format!("\n  tenure {line:width$}  {about}"));
        add(command.after_help(format!("Examples:{}", String::from_iter(lines))), &path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::Args;

    #[test]
    fn every_command_has_an_example_and_every_example_is_good_usage() {
        let mut commands = vec![Args::grammar()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("\n  tenure "), "`{command}` has no example");
            commands.extend(command.get_subcommands().cloned());
        }
        for (line, _) in examples() {
            let words = shlex::split(&format!("tenure {line}")).unwrap();
            Args::grammar().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
