//! What the end-to-end tests stand on. Each test makes its own [`World`], and shares nothing with the others.

mod broker;
mod cast;
mod model;
mod node;
mod process;
mod silence;
mod stage;
mod terminal;
mod tools;
mod traces;
mod tripwire;
mod web;
mod world;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
pub use serde_json::{Value, json};

pub use self::broker::{Broker, broker_program, free_port};
pub use self::model::{Chat, Model, Reply};
pub use self::node::{Answer, Node, TOKEN};
pub use self::process::{Output, Process};
pub use self::silence::SilentModel;
pub use self::stage::*;
pub use self::terminal::Terminal;
pub use self::tools::{Mishap, ToolServer};
pub use self::tripwire::{Cut, Tripwire};
pub use self::web::{Gate, Request, Response, WebServer};
pub use self::world::{Tenure, World};

/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A path from the top of the repository.
pub fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The files below a folder of the repository that have this extension, with their text.
pub fn sources(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let files = ignore::Walk::new(in_repository(folder)).map(|entry| entry.unwrap().into_path());
    let files = files.filter(|file| file.extension().is_some_and(|has| has == extension));
    files.map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())).collect()
}

/// Looks until there is something to find.
#[track_caller]
pub fn eventually<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    match poll(look) {
        Some(found) => found,
        None => panic!("waited in vain for {what}"),
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// None if it was not found in time.
pub fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match look() {
            Some(found) => return Some(found),
            None => std::thread::sleep((start.elapsed() / 20).min(Duration::from_millis(100))),
        }
    }
    None
}

#[track_caller]
pub fn assert_has(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text:.4000}");
}

#[track_caller]
pub fn assert_lacks(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text:.4000}");
}

#[track_caller]
pub fn assert_each_has(texts: &[String], parts: &[&str]) {
    assert_eq!(texts.len(), parts.len(), "{texts:#?}");
    for (text, part) in texts.iter().zip(parts) {
        assert_has(text, part);
    }
}

/// How each attempt of a run's first agent stands.
#[track_caller]
pub fn attempts(run: &Value) -> Vec<&str> {
    list(&run["agents"][0]["attempts"]).iter().map(|attempt| text(&attempt["status"])).collect()
}

/// The string at a place in a JSON document.
#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        #[expect(deprecated, reason = "ring is the provider that we build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(work)
}
