//! `doctor`: looks at all that a node with this config would rely on. It leaves the data folder alone.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::Value;
use tenure_bus::nats::{Nats, Replicas, Survey};
use tenure_core::mistake::Mistake;
use tenure_core::secrets::{Secrets, Vault};
use tenure_engine::try_model;
use tenure_tools::Sandbox;
use url::Url;

use crate::config::{Config, WebUrl};
use crate::failure::{Failure, Result};
use crate::node::{NodeVault, sandbox_config};

const OLDEST_GIT: (u32, u32) = (2, 34);
const MONITOR_PATIENCE: Duration = Duration::from_secs(5);
const SYNC_FIX: &str =
    "set `sync_interval: always` in the `jetstream` block of each server's config, and restart it";

#[derive(Serialize)]
pub struct Finding {
    pub check: String,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Tenure works, with less than it could promise.
    Warning,
    Failed,
}

impl Finding {
    fn ok(check: &str, detail: impl Into<String>) -> Self {
        Self { check: check.into(), status: Status::Ok, detail: detail.into(), fix: None }
    }

    fn warning(check: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Warning, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    fn failed(check: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(check, detail, fix) }
    }

    /// A check that could not be carried out has failed.
    fn of(check: &str, found: Result<Self>) -> Self {
        found.unwrap_or_else(|Failure { cause, fix, .. }| Self::failed(check, cause, fix))
    }
}

pub async fn examine(config: &Arc<Config>, monitors: &[WebUrl]) -> Vec<Finding> {
    let secrets = NodeVault::new(config.clone(), Vec::new()).secrets();
    let (mut findings, sandbox, git, models) =
        tokio::join!(broker(config, monitors), sandbox(config), git(), models(config, &secrets));
    findings.extend([Finding::of("sandbox", sandbox), Finding::of("git", git)]);
    findings.extend(models.into_iter().chain(project_secrets(config, &secrets)));
    findings
}

async fn broker(config: &Config, monitors: &[WebUrl]) -> Vec<Finding> {
    let Some(url) = config.nats.url.clone() else {
        return match tenure_bus::embedded::locate().await {
            Ok(program) => vec![
                Finding::ok("broker", format!("a private one: {}", program.display())),
                Finding::ok("sync", "the private broker syncs every write"),
            ],
            Err(error) => vec![Finding::of("broker", Err(error.into()))],
        };
    };
    let survey = match survey(config, url).await {
        Ok(survey) => survey,
        Err(failure) => return vec![Finding::of("broker", Err(failure))],
    };
    let mut findings = vec![Finding::ok("broker", format!("nats-server {}, with JetStream", survey.version))];
    if monitors.is_empty() {
        let fix = "give --monitor the URL of each server's `http_port`, or see that each has `sync_interval: always`";
        findings.push(Finding::warning("sync", "not checked: a server tells only its monitoring port", fix));
    }
    let syncs = join_all(monitors.iter().map(|monitor| sync(&monitor.0))).await;
    findings.extend(syncs.into_iter().map(|found| Finding::of("sync", found)).chain([replicas(&survey)]));
    findings
}

async fn survey(config: &Config, url: String) -> Result<Survey> {
    let broker = Nats::connect(&config.nats.settings(url)?).await?;
    let survey = broker.survey().await;
    broker.take_leave();
    survey.map_err(|fault| Failure::new(fault, "check that most of its servers are up"))
}

async fn sync(monitor: &Url) -> Result<Finding> {
    let server = monitor.origin().ascii_serialization();
    let read = async {
        let mut http = reqwest::Client::builder().timeout(MONITOR_PATIENCE);
        if monitor.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let varz = format!("{}/varz", monitor.as_str().trim_end_matches('/'));
        http.build()?.get(varz).send().await?.error_for_status()?.json::<Value>().await
    };
    let varz = read.await.map_err(|error| {
        Failure::new(
            format!("cannot read {server}/varz: {}", error.without_url()),
            "set `http_port` in the server's config, and give --monitor that port",
        )
    })?;
    Ok(match varz["jetstream"]["config"]["sync_always"] == true {
        true => Finding::ok("sync", format!("{server} syncs every write")),
        false => {
            Finding::failed("sync", format!("{server} can lose acknowledged work in a power cut"), SYNC_FIX)
        }
    })
}

fn replicas(Survey { is_a_cluster, streams, .. }: &Survey) -> Finding {
    let those = |is_amiss: fn(&Replicas) -> bool| {
        let names: Vec<_> = streams.iter().filter(|each| is_amiss(each)).map(|each| &*each.stream).collect();
        Some(names.join(", ")).filter(|names| !names.is_empty())
    };
    if let Some(names) = those(|stream| stream.current < stream.wanted) {
        let fix = "start each server that is down, and let it catch up";
        Finding::failed("replicas", format!("a replica is down or behind: {names}"), fix)
    } else if !is_a_cluster {
        let fix = "run a cluster of three servers, or keep backups";
        Finding::warning("replicas", "one server holds the only copy", fix)
    } else if let Some(names) = those(|stream| stream.wanted < 3) {
        let fix = "set `replicas = 3` under [nats], and run `nats stream edit NAME --replicas 3` for each";
        Finding::warning("replicas", format!("these stop when one server does: {names}"), fix)
    } else {
        Finding::ok("replicas", format!("all {} streams have three or more, all current", streams.len()))
    }
}

async fn sandbox(config: &Config) -> Result<Finding> {
    let folder = tempfile::TempDir::with_prefix("tenure-doctor-")
        .map_err(|error| Failure::new(error, "set TMPDIR to a folder that you can write to"))?;
    let sandbox = Sandbox::detect(sandbox_config(config, folder.path())?).await;
    let sandbox = sandbox.map_err(|error| Mistake::from_message(&error.to_string()))?;
    let fix = "install bubblewrap and allow user namespaces, or use Linux 6.2 or later with Landlock; keep `kind = \"auto\"` under [sandbox]";
    Ok(match (sandbox.confines(), config.sandbox.allow_unconfined) {
        (true, _) => Finding::ok("sandbox", format!("commands run in {}", sandbox.kind())),
        (false, true) => Finding::warning("sandbox", "commands run unconfined, with no approval", fix),
        (false, false) => Finding::warning("sandbox", "there is none, so each command needs approval", fix),
    })
}

async fn git() -> Result<Finding> {
    let fix = format!("install git {}.{} or later", OLDEST_GIT.0, OLDEST_GIT.1);
    let output = tokio::process::Command::new("git").arg("--version").output().await;
    let output = output.map_err(|error| Failure::new(format!("cannot run git: {error}"), &fix))?;
    let said = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    let mut numbers =
        said.trim_start_matches("git version ").split('.').map_while(|part| part.parse::<u32>().ok());
    Ok(match numbers.next().zip(numbers.next()).is_some_and(|version| version >= OLDEST_GIT) {
        true => Finding::ok("git", said),
        false => Finding::failed("git", format!("`{said}` is too old"), fix),
    })
}

/// A vendor's entry names no model, so there is nothing to call.
async fn models(config: &Config, secrets: &Secrets) -> Vec<Finding> {
    let (vendors, named): (Vec<_>, Vec<_>) =
        config.model_entries().into_iter().partition(|entry| entry.name.ends_with('/'));
    let trials = named.into_iter().map(|entry| async move {
        let check = format!("model {}", entry.name);
        let tried = try_model(entry, secrets).await.map_err(Failure::from);
        Finding::of(&check, tried.map(|detail| Finding::ok(&check, detail)))
    });
    let mut findings = join_all(trials).await;
    for vendor in vendors.iter().filter(|vendor| secrets.model_keys.contains_key(&vendor.name)) {
        findings
            .push(Finding::ok(&format!("model {}NAME", vendor.name), "it has a key, which was not tried"));
    }
    if findings.is_empty() {
        let fix = "add [models.default] to the config, or set ANTHROPIC_API_KEY or OPENAI_API_KEY";
        findings.push(Finding::warning("models", "none is configured", fix));
    }
    findings
}

/// Only those that have no value.
fn project_secrets(config: &Config, secrets: &Secrets) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (project, settings) in &config.projects {
        for (name, source) in
            settings.secrets.iter().filter(|(name, _)| !secrets.of(project).contains_key(*name))
        {
            let detail = format!("the project {project} has no value for it");
            findings.push(Finding::failed(&format!("secret {name}"), detail, format!("put one in {source}")));
        }
    }
    findings
}
