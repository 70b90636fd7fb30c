//! Each TOML example passes the parser of its kind of file.

use toml::Table;

use super::*;

const CONFIG_KEYS: [&str; 7] = ["engine", "models", "nats", "projects", "retention", "sandbox", "tls"];

/// What the examples that are only a part of a file take for granted.
const REST_OF_A_PACK: &str =
    "name = 'p'\nagents = { fixer = {}, reviewer = {} }\ntasks.list.command = 'true'";
const REST_OF_A_STANDING_LAUNCH: &str = "name = 's'\npack = 'p'\ntriggers = [{ every = '1h' }]";

fn completed(example: &Table, rest: &str) -> String {
    let mut whole = if example.contains_key("name") { Table::new() } else { rest.parse().unwrap() };
    for (key, value) in example.clone() {
        match (whole.get_mut(&key), value) {
            (Some(toml::Value::Table(known)), toml::Value::Table(more)) => known.extend(more),
            (Some(toml::Value::Array(known)), toml::Value::Array(more)) => known.extend(more),
            (_, value) => _ = whole.insert(key, value),
        }
    }
    whole.to_string()
}

fn try_out(text: &str) -> Output {
    let (world, example) = (World::new(), text.parse::<Table>().unwrap_or_else(|error| panic!("{error}")));
    world.example("refund");
    let has = |key: &str| example.contains_key(key);
    let (file, content, command) = if CONFIG_KEYS.into_iter().any(has) {
        ("config.toml", text.into(), "check refund")
    } else if has("triggers") {
        ("s.toml", completed(&example, REST_OF_A_STANDING_LAUNCH), "standing next s.toml")
    } else if has("expect") {
        ("refund/tests/example.toml", text.into(), "test refund example")
    } else if has("replies") {
        ("refund/script.toml", text.into(), "check refund")
    } else {
        ("pack/pack.toml", completed(&example, REST_OF_A_PACK), "check pack")
    };
    world.write(file, content);
    world.run(command)
}

#[test]
fn every_toml_example_is_accepted() {
    let (mut count, mut refusals) = (0, String::new());
    for page in pages() {
        for example in page.blocks_in("toml") {
            let output = try_out(&example.text);
            if output.code != Some(0) {
                refusals += &format!("{}#{}: {output}\n", page.name(), example.anchor);
            }
            count += 1;
        }
    }
    assert!(count > 0 && refusals.is_empty(), "{refusals}");
}
