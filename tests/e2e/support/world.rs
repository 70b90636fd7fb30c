//! A temporary folder in which commands run, with a home, a data folder and a config of its own.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use super::{Model, Output, Process, broker_program, in_repository};

pub struct World {
    folder: TempDir,
}

/// A command that has not been started yet.
pub struct Tenure(Command);

impl Default for World {
    fn default() -> Self {
        Self::new()
    }
}

impl World {
    pub fn new() -> Self {
        let world = Self { folder: TempDir::with_prefix("tenure-e2e-").unwrap() };
        fs::create_dir(world.path("home")).unwrap();
        world.write("config.toml", "");
        world
    }

    /// With `model` as the config's default.
    pub fn with(model: &Model) -> Self {
        let world = Self::new();
        world.configure(&model.config("default"));
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// Adds to `config.toml`. Keys with no heading go on with the last table.
    pub fn configure(&self, toml: &str) {
        self.write("config.toml", format!("{}{toml}\n", self.read("config.toml")));
    }

    /// Writes the pack `name`, whose one agent has `tools`. Keys at the start of `more` are the agent's.
    pub fn pack(&self, name: &str, tools: &[&str], more: &str) {
        let task = "[tasks.main]\nagent = \"helper\"\nprompt = \"Begin.\"";
        let agent = format!("[agents.helper]\ninstructions = \"Help.\"\ntools = {tools:?}");
        self.write(&format!("{name}/pack.toml"), format!("name = \"{name}\"\n{task}\n{agent}\n{more}\n"));
    }

    /// Copies one of the example packs here.
    pub fn example(&self, name: &str) {
        let packs = in_repository("config/packs");
        self.sh(&format!("cp -R '{}' .", packs.join(name).display()));
    }

    /// `line` is split as a shell would split it.
    pub fn tenure(&self, line: &str) -> Tenure {
        let mut command = self.command(env!("CARGO_BIN_EXE_tenure"));
        command
            .args(shlex::split(line).expect("quotes are closed"))
            .env("TENURE_DATA", self.path("data"))
            .env("TENURE_CONFIG", self.path("config.toml"))
            .env("TENURE_NATS_SERVER", broker_program());
        Tenure(command)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.tenure(line).run()
    }

    pub fn spawn(&self, line: &str) -> Process {
        self.tenure(line).spawn()
    }

    /// What a command that must succeed prints with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.json_exiting(0, line)
    }

    #[track_caller]
    pub fn json_exiting(&self, code: i32, line: &str) -> Value {
        self.run(&format!("--json {line}")).exits(code).json()
    }

    /// What a script that must succeed prints.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut command = self.command("sh");
        command.args(["-ec", script]);
        self.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main",
        );
        Process::spawn(command).wait().ok().stdout
    }

    /// Nothing of the developer's environment gets through but the way to their toolchain.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.path("home")).env("USER", "tester");
        for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            let folder = env::var_os(name).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(usual)));
            command.envs(folder.map(|folder| (name, folder)));
        }
        let passed = ["PATH", "RUSTUP_TOOLCHAIN"];
        command.envs(passed.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command
    }
}

impl Tenure {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.0.arg(word);
        self
    }

    pub fn within(mut self, folder: PathBuf) -> Self {
        self.0.current_dir(folder);
        self
    }

    pub fn spawn(self) -> Process {
        Process::spawn(self.0)
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    pub fn into_command(self) -> Command {
        self.0
    }
}
