//! Which crate may depend on what. docs/architecture.md has the reasons.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use toml::Table;

use crate::support::*;

/// Each crate comes after all that it may use.
const LAYERS: [(&str, &[&str]); 11] = [
    ("core", &[]),
    ("disk", &[]),
    ("http", &[]),
    ("bus", &["core"]),
    ("models", &["core", "http"]),
    ("tools", &["core", "disk", "http"]),
    ("workspace", &["core", "disk"]),
    ("engine", &["core", "bus", "models", "tools", "workspace"]),
    ("history", &["core", "bus"]),
    ("controller", &["core", "bus", "history", "workspace"]),
    ("tenure", &["core", "http", "bus", "models", "tools", "workspace", "engine", "history", "controller"]),
];

const SOLE_USERS: [(&str, &str); 3] = [("async-nats", "bus"), ("backoff", "bus"), ("redb", "history")];

fn read(file: &str) -> Table {
    fs::read_to_string(in_repository(file)).unwrap().parse().unwrap()
}

/// On any platform. Those of its tests do not count.
fn dependencies(name: &str) -> BTreeSet<String> {
    let manifest = toml::Value::from(read(&format!("crates/{name}/Cargo.toml")));
    let platforms = manifest.get("target").into_iter().flat_map(|all| all.as_table().unwrap().values());
    let tables = platforms.chain([&manifest]).filter_map(|section| section.get("dependencies")?.as_table());
    tables.flat_map(Table::keys).cloned().collect()
}

#[test]
fn each_crate_depends_only_on_those_that_it_may_know() {
    let crates = fs::read_dir(in_repository("crates")).unwrap();
    assert_eq!(crates.count(), LAYERS.len(), "give each crate a place here");
    let code_map = fs::read_to_string(in_repository("docs/architecture.md")).unwrap();
    for (name, allowed) in LAYERS {
        assert_has(&code_map, &format!("\n| `{name}` |"));
        for dependency in dependencies(name) {
            let is_allowed = match dependency.strip_prefix("tenure-") {
                Some(other) => allowed.contains(&other),
                None => SOLE_USERS.iter().all(|(library, user)| *library != dependency || *user == name),
            };
            assert!(is_allowed, "`{name}` may not depend on `{dependency}`");
        }
    }
}

#[test]
fn no_crate_has_a_dependency_that_it_does_not_use() {
    for (name, _) in LAYERS {
        let code: String =
            sources(&format!("crates/{name}/src"), "rs").into_iter().map(|(_, code)| code).collect();
        for dependency in dependencies(name) {
            let path = dependency.replace('-', "_");
            let is_used = code.contains(&format!("{path}::")) || code.contains(&format!("use {path} as"));
            assert!(is_used, "`{name}` does not use `{dependency}`");
        }
    }
}

#[test]
fn the_core_has_no_runtime_and_reads_no_file_clock_or_dice() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "--package", "tenure-core", "--edges", "normal"]);
    assert_lacks(Process::spawn(tree).wait().ok().prints(" serde v").stdout, " tokio v");

    for (file, code) in sources("crates/core/src", "rs") {
        let is_a_test = file.iter().rev().take(2).any(|part| part == "tests");
        for impure in ["std::fs", "std::net", "std::env", "std::process", "std::thread", "::now()", "new_v4"]
        {
            // That thread only lends a template its stack, and is joined before anything else happens.
            let is_allowed = is_a_test || (impure == "std::thread" && file.ends_with("template/bounds.rs"));
            assert!(is_allowed || !code.contains(impure), "{} has `{impure}`", file.display());
        }
    }
}
