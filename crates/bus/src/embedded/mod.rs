//! A private nats-server that lives and dies with its node.

mod fetch;
mod full_disk;
mod locate;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Interval, MissedTickBehavior};

pub use self::locate::locate;
use crate::nats::{ConnectError, Settings};
use crate::retry::retry_while;

/// Runs the server beside a reader of stdin, a pipe that only the node holds. When the pipe closes, as it
/// does however the node ends, the reader kills their process group.
const LIFELINE: &str = r#"exec 3<&0; { read -r _ <&3; kill -KILL 0; } & exec "$@" 3<&- </dev/null"#;
const LOG: &str = "server.log";
/// A server with much to recover takes a while to listen.
const START_PATIENCE: Duration = Duration::from_secs(300);
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// Between starts, so that a server which cannot run costs little and fills no log.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {program}: {source}")]
    Program { program: PathBuf, source: io::Error },
    #[error(transparent)]
    Version(#[from] ConnectError),
    #[error("cannot fetch nats-server: {0}")]
    Fetch(String),
    #[error("cannot use {folder}: {source}")]
    Folder { folder: PathBuf, source: io::Error },
    #[error("the embedded broker did not start; the end of {log} says: {tail}")]
    Start { log: PathBuf, tail: String },
}

impl Error {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Program { .. } | Self::Version(_) | Self::Fetch(_) => {
                "install nats-server 2.15 or later, and put it on PATH or name it in TENURE_NATS_SERVER"
            }
            Self::Folder { .. } | Self::Start { .. } => {
                "check that the data folder is writable and its disk has room"
            }
        }
    }
}

pub struct Embedded {
    settings: Settings,
    token: String,
    stop: oneshot::Sender<()>,
    supervisor: JoinHandle<()>,
}

struct Server {
    program: PathBuf,
    folder: PathBuf,
    token: String,
}

struct Running {
    child: Child,
    port: u16,
    _lifeline: Option<ChildStdin>,
}

impl Embedded {
    /// Keeps its store in `folder`, which only this node may be using.
    pub async fn start(folder: &Path) -> Result<Self, Error> {
        let token = uuid::Uuid::new_v4().simple().to_string();
        let server = Server { program: locate().await?, folder: folder.into(), token: token.clone() };
        let running = server.start(None).await?;
        let settings = on_loopback(&token, running.port);
        let (stop, stopped) = oneshot::channel();
        Ok(Self { settings, token, stop, supervisor: tokio::spawn(server.supervise(running, stopped)) })
    }

    /// The way to the broker that another process of the same user is running in `folder`.
    pub fn running_in(folder: &Path) -> Option<Settings> {
        let config: serde_json::Value =
            serde_json::from_slice(&fs::read(folder.join("server.conf")).ok()?).ok()?;
        Some(on_loopback(config["authorization"]["token"].as_str()?, listening_port(folder)?))
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Its credential, which is new at each start.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Lets it write its indexes, which makes its next start quicker. Nothing is lost without this.
    pub async fn stop(self) {
        let _ = self.stop.send(());
        let _ = self.supervisor.await;
    }
}

impl Server {
    async fn supervise(self, mut running: Running, mut stopped: oneshot::Receiver<()>) {
        let mut starts = tokio::time::interval(RESTART_INTERVAL);
        starts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                status = running.child.wait() => tracing::error!(?status, "the embedded broker ended; starting it again"),
                () = full_disk::came_and_went(&self.folder) => tracing::warn!("the disk has room; starting the embedded broker again"),
                _ = &mut stopped => return running.stop().await,
            }
            let port = running.port;
            drop(running);
            running = tokio::select! {
                running = self.start_again(port, &mut starts) => running,
                _ = &mut stopped => return,
            };
        }
    }

    /// Never gives up: the node is useless without it, and a full disk or a taken port can pass.
    async fn start_again(&self, port: u16, starts: &mut Interval) -> Running {
        let mut has_complained = false;
        loop {
            starts.tick().await;
            match self.start(Some(port)).await {
                Ok(running) => return running,
                Err(error) if !has_complained => {
                    tracing::error!(%error, "the embedded broker is down; trying until it starts")
                }
                Err(_) => {}
            }
            has_complained = true;
        }
    }

    async fn start(&self, port: Option<u16>) -> Result<Running, Error> {
        let in_folder = |source| Error::Folder { folder: self.folder.clone(), source };
        let log = self.prepare(port).await.map_err(in_folder)?;
        let mut child = Command::new("/bin/sh")
            .args(["-c", LIFELINE, "sh"])
            .arg(&self.program)
            .args(["--config", "server.conf"])
            .current_dir(&self.folder)
            .env_clear()
            // Ctrl-C is for the node, which still needs its broker then.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .map_err(|source| Error::Program { program: self.program.clone(), source })?;
        let lifeline = child.stdin.take();

        let deadline = tokio::time::Instant::now() + START_PATIENCE;
        while matches!(child.try_wait(), Ok(None)) && tokio::time::Instant::now() < deadline {
            if let Some(port) = listening_port(&self.folder) {
                return Ok(Running { child, port, _lifeline: lifeline });
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let log = self.folder.join(LOG);
        let text = fs::read_to_string(&log).unwrap_or_default();
        Err(Error::Start { log, tail: text.lines().last().unwrap_or("nothing").into() })
    }

    /// Writes the config, and gives the log. The server inherits the log's lock, so a server from before
    /// a crash is certainly gone by the time that a new one opens the store.
    async fn prepare(&self, port: Option<u16>) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let private =
            |name| File::options().create(true).append(true).mode(0o600).open(self.folder.join(name));
        let log = private(LOG)?;
        retry_while(STOP_PATIENCE, Result::is_err, || async { log.try_lock() }).await?;
        log.set_len(0)?;

        let _ = fs::remove_dir_all(self.folder.join("ports"));
        fs::create_dir(self.folder.join("ports"))?;
        let config = json!({
            "host": "127.0.0.1",
            "port": port.map_or(-1, i32::from),
            "ports_file_dir": "ports",
            "authorization": {"token": self.token},
            "jetstream": {"store_dir": ".", "sync_interval": "always"},
        });
        let mut file = private("server.conf")?;
        file.set_len(0)?;
        writeln!(file, "{config:#}")?;
        Ok(log)
    }
}

fn listening_port(folder: &Path) -> Option<u16> {
    #[derive(Deserialize)]
    struct Ports {
        nats: Vec<String>,
    }
    let file = fs::read_dir(folder.join("ports")).ok()?.next()?.ok()?.path();
    let ports: Ports = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    ports.nats.first()?.rsplit_once(':')?.1.parse().ok()
}

fn on_loopback(token: &str, port: u16) -> Settings {
    Settings { url: format!("nats://{token}@127.0.0.1:{port}"), ..Settings::default() }
}

impl Running {
    async fn stop(mut self) {
        if let Some(pid) = self.child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::INT);
            let _ = tokio::time::timeout(STOP_PATIENCE, self.child.wait()).await;
        }
    }
}
