//! The command line's grammar and help.

mod examples;
mod given;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{ArgGroup, CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use serde_json::Value;
use tenure_core::access;
use tenure_core::ids::{Name, PendingId, RunId};
use tenure_core::time::{Span, Time};
use tenure_core::view::RunStatus;

pub use self::given::{Given, GivenAddress};
use crate::config::WebUrl;

const EXAMPLES: &str = "\
Examples:
  tenure init hello                         Start a pack
  tenure run ./hello                        Run it, and follow the run
  tenure run ./triage -p repo=app --key 42  The same key always gives the same run
  tenure pending                            See what waits for a person
  tenure serve                              Work on every run, until stopped

`tenure COMMAND --help` has more. An id can be cut short, down to its first four digits.

Exit codes: 0 succeeded; 1 the run ended another way, or the request was refused;
2 bad usage, pack or config; 3 the run waits for a person.";

/// Runs AI agents unattended, and carries on after any crash.
#[derive(Parser)]
#[command(name = "tenure", version, after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Options of every command")]
    pub common: Common,
}

impl Args {
    pub fn grammar() -> clap::Command {
        examples::add(Self::command(), "")
    }
}

#[derive(Clone, clap::Args)]
pub struct Common {
    /// The node's data folder [default: ~/.local/share/tenure]
    #[arg(long, global = true, env = "TENURE_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The node's config [default: ~/.config/tenure/config.toml, if it exists]
    #[arg(long, global = true, env = "TENURE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Use the controller at this URL, with the token in TENURE_TOKEN
    #[arg(long, global = true, env = "TENURE_SERVER", value_name = "URL", value_parser = |text: &str| WebUrl::try_from(text.to_owned()))]
    pub server: Option<WebUrl>,
    /// Use this broker, and not the config's or the embedded one
    #[arg(long, global = true, env = "TENURE_NATS", hide_env_values = true, value_name = "URL")]
    pub nats: Option<String>,
    /// Whose packs, runs and secrets to use
    #[arg(long, global = true, env = "TENURE_PROJECT", default_value = "default", value_name = "NAME")]
    pub project: Name,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Launch a pack, follow it, and print the run
    Run(Run),
    /// Talk to an agent in the terminal
    Chat(Chat),
    /// Start a new run from an agent's conversation and files at the end of a turn
    Fork(Fork),
    /// Launch an ended run again, with the same revision, parameters and event
    Rerun(Rerun),
    /// Start a pack in a folder, with one passing case
    Init { dir: PathBuf },
    /// Check a pack's folder, or a standing launch's file, for mistakes
    Check { path: PathBuf },
    /// Run the cases in a pack's tests folder, with no key and no network
    Test(Test),
    /// Store a pack's folder as a revision
    Publish { pack: PathBuf },
    /// List runs, the newest first
    Runs(Runs),
    /// Print a run
    Show { run: Given<RunId> },
    /// Follow a run until it ends or needs a person, and print it
    Wait { run: Given<RunId> },
    /// Print the events of a run (RUN), of one agent (RUN/TASK/ITEM…), or of all of a task's items
    Logs {
        address: GivenAddress,
        /// Go on until the run ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Print what an agent changed, as a patch for `git apply`
    Diff(AtTurn),
    /// Write out an agent's files
    Files {
        #[command(flatten)]
        at: AtTurn,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// List what waits for a person
    Pending { run: Option<Given<RunId>> },
    /// List the launches and controls from NATS that were set aside
    Rejected,
    /// Let a call go ahead
    Approve { id: Given<PendingId> },
    /// Refuse a call; the agent is told, and goes on
    Deny { id: Given<PendingId>, reason: Option<String> },
    /// Answer an agent's question
    Answer {
        id: Given<PendingId>,
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Settle a call in doubt, or a halted agent
    Resolve(Resolve),
    #[command(flatten)]
    Control(Control),
    /// Launch packs on schedules and events
    #[command(subcommand)]
    Standing(Standing),
    /// Give people and programs access to projects
    #[command(subcommand)]
    Token(TokenCommand),
    /// Run a node until it is stopped
    Serve(Serve),
    /// Let an assistant launch, follow and steer runs, as an MCP server on stdio
    Mcp(Mcp),
    /// List the nodes that are running, and how each stands
    Nodes,
    /// Check the broker, sandbox, git, models and secrets of this config; each model gets one short call
    Doctor {
        /// A broker's monitoring port, which tells whether it syncs; give one for each server
        #[arg(long, value_name = "URL", value_parser = |text: &str| WebUrl::try_from(text.to_owned()))]
        monitor: Vec<WebUrl>,
    },
    /// Copy all that the broker holds for Tenure to a new file; nodes can go on running
    Backup { file: PathBuf },
    /// Fill an empty broker from a backup, with unfinished runs and standing launches paused
    Restore { file: PathBuf },
    /// Print the path of the nats-server program, fetching it if there is none
    NatsServer,
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
    /// Print the JSON Schema of a kind of TOML file, for an editor
    Schema { kind: FileKind },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FileKind {
    Pack,
    Standing,
    Config,
}

#[derive(Subcommand)]
pub enum Standing {
    /// Create or change a standing launch; its cursor, history and spending are kept
    Apply { file: PathBuf },
    /// List them
    List,
    /// Print one, with its recent firings
    Show { name: Name },
    /// Print all that one has decided
    Logs { name: Name },
    /// Fire one by hand, follow its run, and print that
    Fire {
        name: Name,
        /// A JSON file with {subject, headers, data}, or just the data
        #[arg(long, value_name = "FILE")]
        event: Option<PathBuf>,
        /// Return once the firing is decided
        #[arg(long)]
        detach: bool,
    },
    /// Let its triggers start no run
    Pause { name: Name },
    /// Go on after a pause, or after too many failures
    Resume { name: Name },
    /// Print its cursor, or change it
    Cursor {
        name: Name,
        /// That of the firings with this key
        #[arg(long)]
        key: Option<String>,
        /// Put it at this value
        #[arg(long, value_name = "JSON", value_parser = json, allow_hyphen_values = true)]
        set: Option<Value>,
        /// Let the next run start with none
        #[arg(long, conflicts_with = "set")]
        reset: bool,
    },
    /// Remove one, with its cursor and history; runs under way go on
    Delete { name: Name },
    /// Print the coming slots of a file's clocks
    Next {
        file: PathBuf,
        /// Those after this time [default: now]
        #[arg(long, value_name = "TIME")]
        from: Option<Time>,
        #[arg(long, value_name = "N", default_value_t = 5)]
        count: u16,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a token for the current project, and print it this once
    Create {
        /// Who will use it; runs and logs show this name
        name: Name,
        /// viewer, launcher, approver, operator or admin
        #[arg(long, value_parser = word::<access::Role>)]
        role: access::Role,
        /// For these projects instead
        #[arg(long, value_delimiter = ',', value_name = "NAME,…")]
        projects: Vec<Name>,
        /// For every project, also later ones
        #[arg(long, conflicts_with = "projects")]
        all_projects: bool,
        /// How long it works, such as 90d [default: as long as your own token]
        #[arg(long, value_name = "DURATION")]
        expires: Option<Span>,
    },
    /// List them, also those that have expired or been revoked
    List,
    /// End one, on every controller
    Revoke { name: Name },
    /// Print the name, role and projects of the token in use
    Whoami,
}

/// An address is RUN/TASK/ITEM…, and a bare RUN means its only root agent.
#[derive(Subcommand)]
pub enum Control {
    /// Tell an agent something at its next turn; one that has ended starts again
    Message(Words),
    /// Replace what an agent is working on, from its next turn
    Redirect(Words),
    /// Cut off what an agent is doing, and halt it until `retry`, `message` or `close`
    Interrupt {
        address: GivenAddress,
        /// Its descendants too
        #[arg(long)]
        all: bool,
    },
    /// Let a run, or an agent and its descendants, start no new model call
    Pause { address: GivenAddress },
    /// Go on after a pause, an interrupt, a blocked Mission or a spent budget
    Resume {
        address: GivenAddress,
        /// Raise the budget by this many tokens
        #[arg(long, value_name = "N")]
        add_tokens: Option<u64>,
        /// Raise the budget by this many dollars
        #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
        add_usd: Option<f64>,
        /// Raise the budget by this many turns
        #[arg(long, value_name = "N")]
        add_turns: Option<u64>,
    },
    /// End the work of an agent and its descendants
    Close { address: GivenAddress },
    /// Let a closed agent go on
    Reopen { address: GivenAddress },
    /// Start the next attempt of an agent that has halted, or ended without completing
    Retry { address: GivenAddress },
    /// End a run and all its agents
    Stop { run: Given<RunId> },
}

#[derive(clap::Args)]
pub struct Mcp {
    /// Let it also approve calls, resolve those in doubt, and raise budgets
    #[arg(long)]
    pub allow_approvals: bool,
}

#[derive(clap::Args)]
pub struct Test {
    pub pack: PathBuf,
    /// Only these cases
    pub cases: Vec<String>,
    /// Show each run's events
    #[arg(long)]
    pub logs: bool,
}

#[derive(clap::Args)]
pub struct Words {
    /// RUN or RUN/TASK/ITEM…
    pub address: GivenAddress,
    #[arg(allow_hyphen_values = true)]
    pub text: String,
}

#[derive(clap::Args)]
pub struct Rerun {
    pub run: Given<RunId>,
    /// Keep the tasks and items that passed
    #[arg(long)]
    pub failed: bool,
    #[command(flatten)]
    pub start: Start,
}

#[derive(clap::Args)]
pub struct Run {
    /// A folder, a published pack's name, or name@revision
    pub pack: PathBuf,
    /// Give a parameter; may be repeated
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    pub params: Vec<(String, String)>,
    /// Start from a copy of this folder, uncommitted changes included
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Show outside calls, and send none
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub start: Start,
}

#[derive(clap::Args)]
pub struct Chat {
    /// Talk to this pack's first agent [default: a built-in one, on a copy of the current folder]
    pub pack: Option<PathBuf>,
    /// Give a parameter; may be repeated
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    pub params: Vec<(String, String)>,
    /// Start from a copy of this folder, uncommitted changes included
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// A model from the node's config, anthropic/NAME, openai/NAME or ollama/NAME
    #[arg(long)]
    pub model: Option<String>,
    /// Go on with an earlier chat [default: the newest that waits]
    #[arg(long, value_name = "RUN", conflicts_with_all = ["pack", "params", "workspace", "model"])]
    pub resume: Option<Option<Given<RunId>>>,
}

#[derive(clap::Args)]
pub struct Fork {
    pub address: GivenAddress,
    /// The last turn to keep; 0 keeps only the prompt
    #[arg(long, value_name = "N")]
    pub turn: u32,
    /// Tell the agent this before it goes on
    #[arg(long, value_name = "TEXT")]
    pub message: Option<String>,
    #[command(flatten)]
    pub start: Start,
}

#[derive(clap::Args)]
pub struct Start {
    /// A model from the node's config, anthropic/NAME, openai/NAME or ollama/NAME
    #[arg(long)]
    pub model: Option<String>,
    /// The same key gives the same run, so the command can be repeated after a crash
    #[arg(long)]
    pub key: Option<String>,
    /// Return once the launch is stored
    #[arg(long)]
    pub detach: bool,
}

#[derive(clap::Args)]
pub struct Runs {
    /// queued, running, waiting, manual_required, succeeded, failed, stopped or timed_out
    #[arg(long, value_parser = word::<RunStatus>)]
    pub status: Option<RunStatus>,
    /// Only those that this standing launch fired
    #[arg(long, value_name = "NAME")]
    pub standing: Option<Name>,
    /// Only those of this pack
    #[arg(long, value_name = "NAME")]
    pub pack: Option<Name>,
    /// Only those that the token of this name launched
    #[arg(long, value_name = "NAME")]
    pub owner: Option<String>,
    /// A duration such as 24h, or a time
    #[arg(long)]
    pub since: Option<String>,
    /// At most this many [default: 50, or all with --json]
    #[arg(long)]
    pub limit: Option<usize>,
}

#[derive(clap::Args)]
pub struct AtTurn {
    /// RUN or RUN/TASK/ITEM…
    pub address: GivenAddress,
    /// As they were at the end of this turn
    #[arg(long, value_name = "N")]
    pub turn: Option<u32>,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("how").required(true)))]
pub struct Resolve {
    pub id: Given<PendingId>,
    /// The call took effect; the agent gets RESULT as its result
    #[arg(long, group = "how", value_name = "RESULT")]
    pub happened: Option<Option<String>>,
    /// Make the call again, or let the agent go on
    #[arg(long, group = "how")]
    pub retry: bool,
    /// Fail the run
    #[arg(long, group = "how")]
    pub fail: bool,
}

#[derive(clap::Args)]
pub struct Serve {
    /// The address of the HTTP server
    #[arg(long, default_value = "127.0.0.1:7700", value_name = "ADDR", value_parser = socket_address)]
    pub listen: SocketAddr,
    #[arg(long, value_delimiter = ',', default_value = "controller,engine,history")]
    pub roles: Vec<Role>,
    /// The name that attempts and logs show [default: the host's]
    #[arg(long, value_name = "NAME")]
    pub node: Option<Name>,
    /// After SIGTERM, how long running calls get to finish
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    pub drain_timeout: Span,
    /// How the node writes its log to stderr
    #[arg(long, env = "TENURE_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Role {
    Controller,
    Engine,
    History,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

fn json(text: &str) -> Result<Value, &'static str> {
    serde_json::from_str(text).map_err(|_| "write JSON, as in 42 or '\"text\"'")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite()).ok_or("write a number like 2.50")
}

fn word<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.into())
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or("write one like 127.0.0.1:7700")
}
