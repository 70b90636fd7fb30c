//! Carries out a command.

mod backup;
mod chat;
mod check;
mod control;
pub mod doctor;
mod editors;
mod follow;
mod ids;
mod init;
mod inspect;
mod launch;
mod mcp;
mod serve;
mod standing;
mod token;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tenure_controller::api::{Revision, Word};

use crate::args::{Args, Command, Common, Fork, Rerun, Resolve, Run, Standing};
use crate::client::Client;
use crate::config::Config;
use crate::failure::{Exit, Result};
use crate::node::Duties;
use crate::signals::Signals;
use crate::{rehearsal, terminal};

/// As for `serve`, by default.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);
/// A drain that takes longer than this is waiting for a call, and says so.
const QUICK_DRAIN: Duration = Duration::from_secs(1);

/// What the commands that need a controller share.
struct Session {
    client: Client,
    config: Arc<Config>,
    common: Common,
}

pub async fn run(Args { command, common }: Args) -> Result<Exit> {
    // An editor's help is wanted most when the config has a mistake.
    let mut config = match command {
        Command::Completions { .. } | Command::Schema { .. } => Config::default(),
        _ => Config::load(common.config.as_deref())?,
    };
    config.nats.url = common.nats.clone().or(config.nats.url);
    let config = Arc::new(config);
    match command {
        Command::Serve(options) => serve::serve(&common, config, options).await?,
        Command::Backup { file } => {
            let taken = terminal::meanwhile("Backing up", backup::backup(&common, &config, file)).await?;
            print(&common, &taken, backup::tell_backup)
        }
        Command::Restore { file } => {
            let restored = terminal::meanwhile("Restoring", backup::restore(&common, config, &file)).await?;
            print(&common, &restored, backup::tell_restore)
        }
        Command::Completions { shell } => print(&common, &editors::completions(shell), String::clone),
        Command::Schema { kind } => {
            print(&common, &editors::schema(kind), |schema| format!("{:#}\n", schema.as_value()))
        }
        Command::NatsServer => {
            let path = terminal::meanwhile("Fetching nats-server", tenure_bus::embedded::locate()).await?;
            print(&common, &serde_json::json!({"path": path}), |_| format!("{}\n", path.display()));
        }
        Command::Init { dir } => print(&common, &init::init(&dir)?, |started| {
            let dir = shlex::try_quote(&dir.to_string_lossy()).unwrap_or_default().into_owned();
            format!(
                "Started the pack {}. `tenure test {dir}` runs its case, and `tenure run {dir}` the pack itself.\n",
                started.name
            )
        }),
        Command::Test(options) => {
            let results = rehearsal::test(&common, &config, options).await?;
            print(&common, &results, |all| format!("\n{} passed, {} failed\n", all.passed, all.failed));
            return Ok(if results.failed == 0 { Exit::Succeeded } else { Exit::Failed });
        }
        Command::Doctor { monitor } => {
            let findings = terminal::meanwhile("Checking", doctor::examine(&config, &monitor)).await;
            print(&common, &findings, |findings| terminal::findings(findings));
            let has_failed = findings.iter().any(|finding| finding.status == doctor::Status::Failed);
            return Ok(if has_failed { Exit::Failed } else { Exit::Succeeded });
        }
        Command::Check { path } => check::check(&common, &path, &config.limits)?,
        Command::Standing(Standing::Next { file, from, count }) => {
            print(&common, &standing::next(&file, from, count)?, |slots| terminal::slots(slots));
        }
        command => {
            let session =
                Session { client: Client::new(&common, config.clone(), command.duties())?, config, common };
            let exit = session.carry_out(command).await;
            session.close().await;
            return exit;
        }
    }
    Ok(Exit::Succeeded)
}

impl Command {
    /// A run that is followed may have to ask its standing launch for more of its budget.
    fn duties(&self) -> Duties {
        Duties { runs: self.follows(), standing: self.follows() || matches!(self, Self::Standing(_)) }
    }

    fn follows(&self) -> bool {
        match self {
            Self::Run(Run { start, .. })
            | Self::Fork(Fork { start, .. })
            | Self::Rerun(Rerun { start, .. }) => !start.detach,
            Self::Standing(Standing::Fire { detach, .. }) => !detach,
            Self::Logs { follow, .. } => *follow,
            Self::Wait { .. } | Self::Chat(_) | Self::Mcp(_) => true,
            _ => false,
        }
    }
}

impl Session {
    async fn carry_out(&self, command: Command) -> Result<Exit> {
        match command {
            Command::Run(run) => return self.launch(run).await,
            Command::Chat(chat) => return self.chat(chat).await,
            Command::Fork(fork) => return self.fork(fork).await,
            Command::Rerun(rerun) => return self.rerun(rerun).await,
            Command::Standing(command) => return self.standing(command).await,
            Command::Wait { run } => return self.wait(self.run_id(run).await?).await,
            Command::Publish { pack } => {
                let published = self.publish(&pack).await?;
                self.print(&published, |Revision { name, revision }| format!("{name}@{revision}\n"));
            }
            Command::Mcp(options) => self.serve_mcp(options).await?,
            Command::Runs(filter) => self.runs(filter).await?,
            Command::Show { run } => self.print_run(&self.show(self.run_id(run).await?).await?),
            Command::Logs { address, follow } => self.logs(self.address(address).await?, follow).await?,
            Command::Diff(at) => self.diff(at).await?,
            Command::Files { at, out } => self.files(at, &out).await?,
            Command::Pending { run } => self.pending(run).await?,
            Command::Token(command) => self.token(command).await?,
            Command::Nodes => self.nodes().await?,
            Command::Rejected => self.rejected().await?,
            Command::Approve { id } => self.decide(id, Word::Approve {}).await?,
            Command::Deny { id, reason } => self.decide(id, Word::Deny { reason }).await?,
            Command::Answer { id, text } => self.decide(id, Word::Answer { text }).await?,
            Command::Resolve(Resolve { id, happened, retry, .. }) => {
                let otherwise = if retry { Word::Retry {} } else { Word::Fail {} };
                self.decide(id, happened.map_or(otherwise, |result| Word::Happened { result })).await?;
            }
            Command::Control(control) => self.report(self.control(control).await?),
            Command::Serve(_)
            | Command::Init { .. }
            | Command::Check { .. }
            | Command::Doctor { .. }
            | Command::Backup { .. }
            | Command::Restore { .. }
            | Command::Completions { .. }
            | Command::Schema { .. }
            | Command::Test(_)
            | Command::NatsServer => {
                unreachable!("these need no controller")
            }
        }
        Ok(Exit::Succeeded)
    }

    fn print<T: Serialize>(&self, result: &T, as_text: impl FnOnce(&T) -> String) {
        print(&self.common, result, as_text);
    }

    /// How the user calls this program on this same node, for the commands that it suggests.
    fn invocation(&self) -> terminal::Invocation {
        terminal::Invocation::of(&self.common)
    }

    async fn close(self) {
        let Some(node) = self.client.into_node() else { return };
        let mut signals = Signals::listen();
        let patience = async {
            tokio::time::sleep(QUICK_DRAIN).await;
            terminal::note("Letting the running call finish. Ctrl-C cuts it off.");
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, signals.next()).await;
        };
        node.stop(patience).await;
    }
}

fn print<T: Serialize>(common: &Common, result: &T, as_text: impl FnOnce(&T) -> String) {
    match common.json {
        true => terminal::print_bytes(format!("{:#}\n", serde_json::json!(result)).as_bytes()),
        false => terminal::print(&as_text(result)),
    }
}
