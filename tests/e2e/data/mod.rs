//! Retention, backups, and what is stored.

mod backups;
mod formats;
mod readiness;
mod retention;

use crate::support::*;

/// `look` gives back all that it was told. `save` leaves a checkpoint, and then `gate` may ask a person.
const PACK: &str = r#"
record = "look"
params.word = { type = "string", default = "plain" }
tools.gate = { command = "true", risk = "high" }
tasks.save = { command = 'printf "$WORD" > word.txt', env.WORD = "{{ params.word }}" }
tasks.gate = { after = ["save"], if = "params.word == 'ask'", tool = "gate" }
[tasks.look]
after = ["save", "gate"]
join = "always"
history = 30
command = '''printf '{"word": "%s", "records": %s}' "$(cat word.txt)" "$(grep -o '"outcome"' "$TENURE_INPUT" | wc -l)" > "$TENURE_OUTPUT"'''
"#;

fn add_standing(world: &World, more: &str) {
    world.write("s.toml", format!("name = \"s\"\npack = \"./pack\"\n{more}"));
    world.run("standing apply s.toml").ok();
}

/// All that history knows.
fn history(world: &World) -> Value {
    json!([world.json("runs"), world.json("pending"), world.json("standing show s")])
}
