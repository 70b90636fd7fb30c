//! A private node in a temporary folder, which has none of the user's models, secrets or runs.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use reqwest::Method;
use tempfile::TempDir;
use tenure_controller::api::{PackUpload, Revision, StoredWorkspace};
use tenure_core::bundle::Bundle;
use tenure_core::digest::Digest;
use tenure_core::ids::{LetterId, Name, RunId, UnitId};
use tenure_core::letter::{Content, Launch, Letter, Needs, Request};
use tenure_core::pack::{Manifest, Pack};
use tenure_engine::Scope;

use super::case::Case;
use super::stage::Stage;
use crate::args::Common;
use crate::client::Client;
use crate::config::{Config, SecretSource};
use crate::failure::{Failure, Result};
use crate::node::{DataFolder, Duties, Node, Plan};

pub struct Theatre {
    pub client: Client,
    pub stage: Arc<Stage>,
    project: Name,
    node: Node,
    folder: TempDir,
}

impl Theatre {
    pub async fn open(common: &Common, users: &Config, manifest: &Manifest) -> Result<Self> {
        let folder = TempDir::with_prefix("tenure-test-").map_err(no_room)?;
        let config = Arc::new(config(users, &common.project, manifest, folder.path()).map_err(no_room)?);
        let common = Common { data: Some(folder.path().join("data")), server: None, ..common.clone() };
        let tenancy = DataFolder::open(common.data.as_deref())?.try_take()?.expect("the folder is new");
        let stage = Arc::new(Stage::default());
        let plan = Plan {
            name: None,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            controller: true,
            history: true,
            duties: Duties { runs: true, standing: false },
            scope: Scope::All,
            admin_token: None,
            understudy: Some(stage.clone()),
            finishes_a_restore: false,
        };
        let client = Client::new(&common, config.clone(), Duties::default())?;
        let node = Node::start(tenancy, config, plan).await?;
        Ok(Self { client, stage, project: common.project, node, folder })
    }

    pub async fn publish(&self, pack: &Pack) -> Result<Revision> {
        self.client.post("/packs", &PackUpload::from(&pack.files)).await
    }

    /// No route takes a history or a cursor, so the launch goes straight to the broker.
    pub async fn launch(&self, manifest: &Manifest, case: &Arc<Case>) -> Result<RunId> {
        let request = Request {
            pack: manifest.name.clone(),
            revision: manifest.revision,
            params: case.params.clone(),
            model: None,
            workspace: Some(self.store(&case.workspace).await?),
            dry_run: false,
            chat: false,
        };
        let launch = Launch {
            request,
            fingerprint: Digest::of(case.name.as_bytes()),
            owner: "test".into(),
            at: SystemTime::now().into(),
            needs: Needs::default(),
            inheritance: None,
            occasion: Some(case.occasion.clone()),
            key: None,
        };
        let run = RunId::from_key(&self.project, &case.name);
        self.stage.set(run, case.clone());
        let letter = Letter { id: LetterId::from_key(&case.name), content: Content::Launch(launch.into()) };
        let launched = self.node.bus.launch(&UnitId::of_run(self.project.clone(), run), &letter).await;
        launched.map(|_| run).map_err(no_room)
    }

    async fn store(&self, files: &Bundle) -> Result<Digest> {
        let folder = tenure_engine::write_out(self.folder.path(), files).map_err(no_room)?;
        let snapshot = tenure_workspace::snapshot_folder(folder.path()).await.map_err(no_room)?;
        let stored: StoredWorkspace =
            self.client.json(Method::POST, "/workspaces", |request| request.body(snapshot.clone())).await?;
        Ok(stored.workspace)
    }

    pub async fn close(self) {
        self.node.stop(async {}).await;
    }
}

/// The user's sandbox and limits, with every label that the pack needs, and a stand-in for each of its secrets.
fn config(users: &Config, project: &Name, manifest: &Manifest, folder: &Path) -> io::Result<Config> {
    let mut config = Config {
        sandbox: users.sandbox.clone(),
        limits: users.limits,
        also_private: users.private_files().cloned().collect(),
        ..Config::default()
    };
    config.engine.labels = manifest.needs.iter().flat_map(|needs| needs.labels.clone()).collect();
    for name in BTreeSet::from_iter(manifest.needs.iter().flat_map(|needs| &needs.secrets)) {
        // It serves as a token and as a webhook's address, and no file of this revision can hold it.
        let (file, value) = (
            folder.join(format!("{name}.secret")),
            format!("https://{name}.invalid/{:.12}", manifest.revision),
        );
        fs::write(&file, value)?;
        config
            .projects
            .entry(project.clone())
            .or_default()
            .secrets
            .insert(name.clone(), SecretSource::File(file));
    }
    Ok(config)
}

fn no_room(error: impl std::fmt::Display) -> Failure {
    Failure::new(
        format!("cannot set the test up: {error}"),
        "check that TMPDIR can be written to, and has room",
    )
}
