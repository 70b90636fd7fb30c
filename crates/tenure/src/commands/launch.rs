//! `run`, `fork`, `rerun` and `publish`.

use std::collections::BTreeMap;
use std::path::Path;

use reqwest::Method;
use serde::Serialize;
use serde_json::Value;
use tenure_controller::api::{
    ForkRequest, LaunchRequest, PackUpload, RerunRequest, Revision, StoredWorkspace,
};
use tenure_core::digest::Digest;
use tenure_core::limits::within;
use tenure_core::mistake::Mistake;
use tenure_core::view::RunView;

use super::Session;
use super::follow::OnCtrlC;
use crate::args::{Fork, Rerun, Run, Start};
use crate::failure::{Exit, Failure, Result};
use crate::signals::Signals;
use crate::{pack_folder, terminal};

impl Session {
    pub(super) async fn launch(&self, Run { pack, params, workspace, dry_run, start }: Run) -> Result<Exit> {
        let params = by_name(params)?;
        let pack = self.pin(&pack).await?;
        let workspace = match workspace {
            Some(folder) => Some(self.store_workspace(&folder).await?),
            None => None,
        };
        self.start(
            "/runs",
            &LaunchRequest { pack, params, model: start.model.clone(), workspace, dry_run, chat: false },
            start,
        )
        .await
    }

    pub(super) async fn fork(&self, Fork { address, turn, message, start }: Fork) -> Result<Exit> {
        let address = self.address(address).await?;
        let request = ForkRequest { agent: address.path, turn, message, model: start.model.clone() };
        self.start(&format!("/runs/{}/fork", address.run), &request, start).await
    }

    pub(super) async fn rerun(&self, Rerun { run, failed, start }: Rerun) -> Result<Exit> {
        let run = self.run_id(run).await?;
        self.start(&format!("/runs/{run}/rerun"), &RerunRequest { failed, model: start.model.clone() }, start)
            .await
    }

    /// What a launch calls the pack. A folder is published first.
    pub(super) async fn pin(&self, pack: &Path) -> Result<String> {
        self.pin_from(Path::new(""), pack).await
    }

    /// The same, for a pack that a file in `base` names.
    pub(super) async fn pin_from(&self, base: &Path, pack: &Path) -> Result<String> {
        match pack_folder::named(base, pack) {
            Some(folder) => {
                self.publish(&folder).await.map(|Revision { name, revision }| format!("{name}@{revision}"))
            }
            None => Ok(pack.to_string_lossy().into_owned()),
        }
    }

    pub(super) async fn publish(&self, folder: &Path) -> Result<Revision> {
        let pack = pack_folder::read(folder, &self.config.limits)?;
        self.client.post("/packs", &PackUpload::from(&pack.files)).await
    }

    pub(super) async fn store_workspace(&self, folder: &Path) -> Result<Digest> {
        let unusable = |error| Failure::bad_input(error, "give --workspace a folder that you can read");
        let snapshot =
            terminal::meanwhile("Reading the workspace", tenure_workspace::snapshot_folder(folder)).await;
        let snapshot = snapshot.map_err(unusable)?;
        within(
            "the workspace's bytes",
            snapshot.len(),
            "workspace_bytes",
            self.config.limits.workspace_bytes,
        )?;
        let upload = self.client.json(Method::POST, "/workspaces", |request| request.body(snapshot.clone()));
        let stored: StoredWorkspace = terminal::meanwhile("Storing the workspace", upload).await?;
        Ok(stored.workspace)
    }

    pub(super) async fn send_launch(
        &self,
        route: &str,
        request: &impl Serialize,
        key: Option<String>,
        signals: &mut Signals,
    ) -> Result<RunView> {
        tokio::select! {
            run = self.post_launch(route, request, key) => run,
            _ = signals.next() => Err(Failure::new("stopped while launching", "see with `tenure runs` whether the run began")),
        }
    }

    pub(super) async fn post_launch(
        &self,
        route: &str,
        request: &impl Serialize,
        key: Option<String>,
    ) -> Result<RunView> {
        // Without a key, a request that has to be repeated would launch twice.
        let key = key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        if key.trim() != key {
            return Err(Mistake::new("a key cannot start or end with a space", "take the space out").into());
        }
        self.client
            .json(Method::POST, route, |launch| {
                launch.header("idempotency-key", key.as_bytes()).json(request)
            })
            .await
    }

    async fn start(
        &self,
        route: &str,
        request: &impl Serialize,
        Start { key, detach, .. }: Start,
    ) -> Result<Exit> {
        let mut signals = Signals::listen();
        let run = self.send_launch(route, request, key, &mut signals).await?;
        self.see_off(run, detach, signals).await
    }

    /// What becomes of a run that this command has launched.
    pub(super) async fn see_off(&self, run: RunView, detach: bool, signals: Signals) -> Result<Exit> {
        if !detach {
            return self.follow(run, signals, OnCtrlC::Interrupt).await;
        }
        self.print(&run, |run| format!("{}\n", run.id));
        if self.client.is_the_only_node() && !run.status.is_at_rest() {
            let tenure = self.invocation();
            terminal::note(&format!(
                "No engine is running. `{}` or `{}` starts one.",
                tenure.with(format!("wait {}", run.id)),
                tenure.with("serve")
            ));
        }
        Ok(Exit::Succeeded)
    }
}

pub(super) fn by_name(given: Vec<(String, String)>) -> Result<BTreeMap<String, Value>, Mistake> {
    let mut params = BTreeMap::new();
    for (name, value) in given {
        if params.insert(name.clone(), value.into()).is_some() {
            return Err(Mistake::new(format!("the parameter `{name:.80}` is given twice"), "keep one"));
        }
    }
    Ok(params)
}
