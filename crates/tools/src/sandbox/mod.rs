//! Runs commands under one [`Policy`](policy::Policy), whichever back end enforces it.
//!
//! ```text
//! node ── [bwrap] ── supervisor ── launcher, which confines itself and becomes the command
//! ```
//! The supervisor and the launcher are this same program, executed again.

mod aside;
mod bubblewrap;
mod host;
#[cfg(target_os = "linux")]
mod landlock;
mod launcher;
mod log;
mod policy;
mod private;
mod process;
mod resident;
#[cfg(target_os = "linux")]
mod seccomp;
mod supervisor;
mod toolchains;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenure_core::operation::{CommandEnd, CommandLine};
use tenure_core::paths::PathPolicy;
use tenure_core::time::Span;
use tokio::process::Command;

use self::host::Host;
use self::launcher::Job;
use self::policy::Access;
use self::private::PrivateFolder;
use self::process::{Ending, Supervised};
pub use self::resident::{LastWords, Resident};
pub use self::supervisor::supervise_if_asked;
use crate::disk::blocking;

#[derive(Clone, Debug)]
pub struct SandboxConfig {
    pub kind: SandboxChoice,
    /// A program whose `main` starts with [`supervise_if_asked`].
    pub supervisor: PathBuf,
    /// Never readable, even below a folder that is. Only a command's [`Place`] may lie inside them.
    pub hidden: Vec<PathBuf>,
    /// The operator's extra read-only paths.
    pub readable: Vec<PathBuf>,
    /// Where commands get their private folders. It must be on the same file system as the workspaces.
    pub scratch: PathBuf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxChoice {
    /// The first of the others that works.
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    Bubblewrap,
    Landlock,
    /// Only the clean environment, the time-out and the killing.
    None,
}

impl fmt::Display for SandboxKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the `{kind}` sandbox does not work here: {cause}; {}", self.fix())]
pub struct SandboxError {
    kind: SandboxKind,
    cause: String,
}

impl SandboxError {
    fn fix(&self) -> String {
        let needs = match self.kind {
            SandboxKind::Bubblewrap => "install bubblewrap and allow user namespaces",
            _ => "use Linux 6.2 or later with Landlock enabled",
        };
        format!("{needs}, or set `kind = \"auto\"` under `[sandbox]`")
    }
}

/// Where a command runs. Links in these paths are followed, so no command may be able to replace them.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub workspace: &'a Path,
    pub policy: &'a PathPolicy,
    /// Read-only, and named by `TENURE_PACK`. Only a command with `input` sees it.
    pub pack: Option<&'a Path>,
    pub readable: &'a [PathBuf],
    pub writable: &'a [PathBuf],
}

#[derive(Clone)]
pub struct Sandbox {
    kind: SandboxKind,
    host: Arc<Host>,
}

impl Sandbox {
    /// Picks a back end by running a command in it. Only an explicit choice can fail.
    ///
    /// It also undoes what a killed node's commands left half done, so call it before using any workspace.
    pub async fn detect(config: SandboxConfig) -> Result<Self, SandboxError> {
        let choice = config.kind;
        let host = Arc::new(
            blocking(move || {
                private::clear_abandoned(&config.scratch);
                Host::survey(config)
            })
            .await,
        );
        let with = |kind| Self { kind, host: Arc::clone(&host) };
        match choice {
            SandboxChoice::Bubblewrap => with(SandboxKind::Bubblewrap).proven().await,
            SandboxChoice::Landlock => with(SandboxKind::Landlock).proven().await,
            SandboxChoice::None => Ok(with(SandboxKind::None)),
            SandboxChoice::Auto => {
                for kind in [SandboxKind::Bubblewrap, SandboxKind::Landlock] {
                    match with(kind).proven().await {
                        Ok(sandbox) => return Ok(sandbox),
                        Err(error) => tracing::debug!(%kind, cause = error.cause, "sandbox unavailable"),
                    }
                }
                Ok(with(SandboxKind::None))
            }
        }
    }

    pub fn kind(&self) -> SandboxKind {
        self.kind
    }

    pub fn confines(&self) -> bool {
        self.kind != SandboxKind::None
    }

    /// Dropping the future kills the command, and blocks for the moment that this takes.
    pub async fn run(&self, command: CommandLine, place: Place<'_>) -> CommandEnd {
        self.try_run(command, place).await.unwrap_or_else(|error| CommandEnd::NotStarted(error.to_string()))
    }

    async fn proven(self) -> Result<Self, SandboxError> {
        let command = CommandLine {
            argv: ["/bin/sh", "-c", ":"].map(String::from).into(),
            env: Vec::new(),
            input: None,
            network: false,
            writes: false,
            timeout: Span::seconds(10),
        };
        let policy = &PathPolicy::default();
        let place = Place { workspace: Path::new("/usr"), policy, pack: None, readable: &[], writable: &[] };
        let cause = match self.run(command, place).await {
            CommandEnd::Exited { code: 0, .. } => return Ok(self),
            CommandEnd::Exited { code, log, .. } => {
                format!("a trial command exited with {code}: {}", log.trim())
            }
            CommandEnd::TimedOut { .. } => "a trial command timed out".to_owned(),
            CommandEnd::Flooded { .. } => format!("a trial command {}", CommandEnd::FLOODED),
            CommandEnd::NotStarted(cause) => cause,
        };
        Err(SandboxError { kind: self.kind, cause })
    }

    /// Fails only before the command has started.
    async fn try_run(&self, command: CommandLine, place: Place<'_>) -> io::Result<CommandEnd> {
        let timeout = command.timeout.into();
        let (sandbox, place) = (self.clone(), OwnedPlace::new(place, &command));
        let Prepared { supervisor, job, mut private } =
            blocking(move || sandbox.prepare(command, &place)).await?;
        // Not part of `prepare`, which runs on after this future is dropped.
        if self.kind == SandboxKind::Landlock {
            private.set_aside(&job.policy)?;
        }
        let (ending, log) = Supervised::spawn(supervisor)?.finish(&job, timeout).await;
        private.put_back();
        let output = blocking(move || private.into_output()).await;
        Ok(match ending {
            Ending::Exited(code) => CommandEnd::Exited { code, log, output },
            Ending::TimedOut => CommandEnd::TimedOut { log },
            Ending::Flooded => CommandEnd::Flooded { log },
            Ending::NotStarted => CommandEnd::NotStarted(log.trim().to_owned()),
        })
    }

    fn prepare(&self, command: CommandLine, place: &OwnedPlace) -> io::Result<Prepared> {
        let workspace = place.workspace.canonicalize().map_err(failed_to("open the workspace"))?;
        let mut private = PrivateFolder::create(&self.host.scratch, command.input.as_deref())
            .map_err(failed_to("make the command's temporary folder"))?;

        let mut policy = self.host.policy(workspace, command.network);
        place.paths.iter().chain(&private.paths()).for_each(|(path, access)| policy.set(path, *access));
        if self.confines() && !place.policy.is_open() {
            if self.kind == SandboxKind::Landlock {
                private.take_turn(File::open(&policy.workspace)?)?;
            }
            policy.deny(&place.policy).map_err(failed_to("look for denied paths"))?;
        }

        let mut env = self.host.env.clone();
        env.extend(private.env());
        env.extend(place.pack.iter().map(|pack| ("TENURE_PACK".into(), pack.into())));
        env.extend(command.env.into_iter().map(|(name, value)| (name.into(), value.into())));

        let supervisor = match self.kind {
            SandboxKind::Bubblewrap => bubblewrap::command(&self.host, &policy, &private)?,
            SandboxKind::Landlock | SandboxKind::None => Command::new(&self.host.supervisor),
        };
        let job = Job { kind: self.kind, argv: command.argv, env, policy, is_resident: false };
        Ok(Prepared { supervisor, job, private })
    }
}

struct Prepared {
    supervisor: Command,
    job: Job,
    private: PrivateFolder,
}

/// What a [`Place`] means for one command, in a form that another thread can take.
struct OwnedPlace {
    workspace: PathBuf,
    policy: PathPolicy,
    pack: Option<PathBuf>,
    paths: Vec<(PathBuf, Access)>,
}

impl OwnedPlace {
    fn new(place: Place<'_>, command: &CommandLine) -> Self {
        let pack =
            place.pack.and_then(|pack| std::path::absolute(pack).ok()).filter(|_| command.input.is_some());
        let mut paths: Vec<_> =
            place.readable.iter().chain(&pack).map(|path| (path.clone(), Access::Read)).collect();
        paths.extend(place.writable.iter().map(|path| (path.clone(), Access::Write)));
        paths.push((place.workspace.to_owned(), if command.writes { Access::Write } else { Access::Read }));
        Self { workspace: place.workspace.to_owned(), policy: place.policy.clone(), pack, paths }
    }
}

fn failed_to<E: fmt::Display>(action: &str) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("cannot {action}: {error}"))
}
