//! The node's end of a running command.

use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use tenure_core::operation::CommandEnd;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::failed_to;
use super::launcher::{Job, STARTED};
use super::log::Log;
use super::supervisor::{SUPERVISE, exit_code};

/// Killing takes about a millisecond. This bounds the wait for a process that is stuck in the kernel.
pub const GRACE: Duration = Duration::from_secs(5);

pub enum Ending {
    Exited(i32),
    TimedOut,
    Flooded,
    NotStarted,
}

pub struct Supervised {
    pub supervisor: Supervisor,
    pub launcher: UnixStream,
    pub output: pipe::Receiver,
}

pub struct Supervisor {
    process: Child,
    lifeline: Option<PipeWriter>,
}

impl Supervised {
    pub fn spawn(mut supervisor: Command) -> io::Result<Self> {
        let (their_lifeline, lifeline) = io::pipe()?;
        let (launcher, their_socket) = std::os::unix::net::UnixStream::pair()?;
        let (output, their_output) = io::pipe()?;
        launcher.set_nonblocking(true)?;
        let (launcher, output) =
            (UnixStream::from_std(launcher)?, pipe::Receiver::from_owned_fd(output.into())?);
        supervisor.arg(SUPERVISE).env_clear().current_dir("/");
        supervisor.stdin(their_lifeline).stdout(OwnedFd::from(their_socket)).stderr(their_output);
        // In a group of its own, it survives a kill of the node's group, and can clean up.
        let process = supervisor.process_group(0).spawn().map_err(failed_to("start the supervisor"))?;
        Ok(Self { supervisor: Supervisor { process, lifeline: Some(lifeline) }, launcher, output })
    }

    /// Hands over the job, and gives its ending and its log once none of its processes is left.
    pub async fn finish(mut self, job: &Job, limit: Duration) -> (Ending, String) {
        let mut log = Log::default();
        let ended = timeout(limit, async {
            // A failure here means that the launcher never got the job, which its answer will show.
            let _ = self.send(job).await;
            let mut output = (&mut self.output).take(CommandEnd::MOST_PRINTED + 1);
            tokio::select! {
                code = self.supervisor.wait() => return Some(code),
                () = log.fill(&mut output) => {}
            }
            if output.limit() == 0 { None } else { Some(self.supervisor.wait().await) }
        })
        .await;
        self.supervisor.let_go();
        let mut answer = Vec::new();
        let answered = timeout(GRACE, async {
            let mut launcher = (&mut self.launcher).take(STARTED.len() as u64 + 1);
            tokio::join!(
                self.supervisor.wait(),
                log.fill(&mut self.output),
                launcher.read_to_end(&mut answer)
            )
        })
        .await;
        let ending = match ended {
            Err(_) => Ending::TimedOut,
            Ok(None) => Ending::Flooded,
            Ok(_) if answered.is_ok() && answer != STARTED => Ending::NotStarted,
            Ok(Some(code)) => Ending::Exited(code),
        };
        (ending, log.into_text())
    }

    pub async fn send(&mut self, job: &Job) -> io::Result<()> {
        let sent =
            async { self.launcher.write_all((serde_json::to_string(job)? + "\n").as_bytes()).await }.await;
        if sent.is_err() {
            self.launcher.shutdown().await?;
        }
        sent
    }
}

impl Supervisor {
    /// Has it kill whatever is left.
    pub fn let_go(&mut self) {
        self.lifeline = None;
    }

    /// Gives the command's exit code.
    pub async fn wait(&mut self) -> i32 {
        match self.process.wait().await {
            Ok(status) => exit_code(status.code(), status.signal()),
            Err(_) => exit_code(None, None),
        }
    }
}

/// Waits for the killing, so that whoever drops a command can count on a workspace that no longer changes.
impl Drop for Supervisor {
    fn drop(&mut self) {
        if self.lifeline.take().is_none() {
            return;
        }
        let deadline = Instant::now() + GRACE;
        while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
