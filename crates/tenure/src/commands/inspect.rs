//! The commands that only look.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use reqwest::{Method, Response};
use serde_json::json;
use tenure_controller::api::{FilesQuery, Follow, PendingQuery, Rejection, RunsQuery, Wait};
use tenure_core::fleet::NodeStatus;
use tenure_core::ids::{Address, RunId};
use tenure_core::story::LogLine;
use tenure_core::view::{Pending, RunView};

use super::Session;
use super::follow::Shown;
use crate::args::{AtTurn, Given, Runs};
use crate::failure::{Failure, Result};
use crate::signals::Signals;
use crate::terminal;

const RUNS_ON_A_SCREEN: usize = 50;

impl Session {
    pub(super) async fn show(&self, run: RunId) -> Result<RunView> {
        self.client.get(&format!("/runs/{run}"), &Wait::default()).await
    }

    pub(super) fn print_run(&self, run: &RunView) {
        self.print(run, |run| terminal::run(run, &self.invocation()));
    }

    pub(super) async fn runs(
        &self,
        Runs { status, standing, pack, owner, since, limit }: Runs,
    ) -> Result<()> {
        let wanted = limit.unwrap_or(if self.common.json { usize::MAX } else { RUNS_ON_A_SCREEN });
        let runs: Vec<RunView> = self
            .client
            .list_up_to(wanted, "/runs", &RunsQuery { status, standing, since, pack, owner, id: None })
            .await?;
        self.print(&runs, |runs| terminal::runs(runs));
        if limit.is_none() && runs.len() == wanted {
            terminal::note(&format!("These are the newest {wanted}; --limit gives more."));
        }
        Ok(())
    }

    pub(super) async fn pending(&self, run: Option<Given<RunId>>) -> Result<()> {
        let run = match run {
            Some(run) => Some(self.run_id(run).await?),
            None => None,
        };
        let pending: Vec<Pending> = self.client.list("/pending", &PendingQuery { run, kind: None }).await?;
        self.print(&pending, |pending| terminal::pending(pending, &self.invocation()));
        Ok(())
    }

    pub(super) async fn nodes(&self) -> Result<()> {
        let nodes: Vec<NodeStatus> = self.client.get("/v1/nodes", &()).await?;
        self.print(&nodes, |nodes| terminal::nodes(nodes));
        Ok(())
    }

    pub(super) async fn rejected(&self) -> Result<()> {
        let rejected: Vec<Rejection> = self.client.list("/rejected", &()).await?;
        self.print(&rejected, |rejected| terminal::rejected(rejected));
        Ok(())
    }

    pub(super) fn print_line(&self, line: &LogLine) {
        match self.common.json {
            true => terminal::print_bytes(format!("{}\n", json!(line)).as_bytes()),
            false => terminal::print(&terminal::log_line(line)),
        }
    }

    pub(super) async fn logs(&self, address: Address, follow: bool) -> Result<()> {
        let print = |line: &LogLine| self.print_line(line);
        let (shown, mut signals) = (Shown::default(), Signals::listen());
        tokio::select! {
            read = self.read_lines(&address, follow.then_some(Follow::ToEnd), &shown, print) => read,
            _ = signals.next() => Ok(()),
            () = terminal::stdout_closed() => Ok(()),
        }
    }

    pub(super) async fn diff(&self, at: AtTurn) -> Result<()> {
        let patch = self.download(at, "diff").await?;
        match self.common.json {
            true => self.print(&json!({"diff": String::from_utf8_lossy(&patch)}), |_| String::new()),
            false => terminal::print_verbatim(&patch),
        }
        Ok(())
    }

    pub(super) async fn files(&self, at: AtTurn, out: &Path) -> Result<()> {
        let fix = "give --out a new or empty folder that you can write to";
        if fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Failure::bad_input(format!("{} is not empty", out.display()), fix));
        }
        let archive = self.download(at, "files").await?;
        let unpacked = fs::create_dir_all(out).and_then(|()| tar::Archive::new(&archive[..]).unpack(out));
        unpacked.map_err(|error| {
            Failure::new(format!("cannot write the files into {}: {error}", out.display()), fix)
        })?;
        self.print(&json!({"out": out}), |_| format!("{}\n", out.display()));
        Ok(())
    }

    pub(super) async fn download(&self, AtTurn { address, turn }: AtTurn, route: &str) -> Result<Bytes> {
        let Address { run, path } = self.address(address).await?;
        let (query, route) = (FilesQuery { agent: path, turn }, format!("/runs/{run}/{route}"));
        let download =
            self.client.exchange(Method::GET, &route, |request| request.query(&query), Response::bytes);
        terminal::meanwhile("Fetching the files", download).await
    }
}
