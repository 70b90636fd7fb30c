//! `backup` and `restore`. They talk to the broker itself, and so cover every project.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use tenure_bus::backup::{self, Backup, Taken};
use tenure_bus::embedded::Embedded;
use tenure_bus::nats::Nats;
use tenure_core::time::Time;

use crate::args::Common;
use crate::config::Config;
use crate::failure::{Failure, Result};
use crate::node::{self, DataFolder, PausedRun, PausedStanding, Restored};
use crate::signals::Signals;

#[derive(Serialize)]
pub struct BackedUp {
    file: PathBuf,
    taken_at: Time,
    messages: u64,
    bytes: u64,
}

pub async fn backup(common: &Common, config: &Config, file: PathBuf) -> Result<BackedUp> {
    refuse_a_server(common)?;
    if file.symlink_metadata().is_ok() {
        return Err(Failure::bad_input(format!("{} is there already", file.display()), "name a new file"));
    }
    let unwritable = |error: io::Error| {
        Failure::bad_input(
            format!("cannot write {}: {error}", file.display()),
            "name a file that you can write",
        )
    };
    let folder = std::path::absolute(&file).map_err(unwritable)?.with_file_name("");
    // Only its owner can read it, and it gets its name once it is whole.
    let draft =
        tempfile::Builder::new().prefix(".tenure-backup-").tempfile_in(&folder).map_err(unwritable)?;

    let (mut tenancy, mut embedded) = (None, None);
    let settings = match config.nats.url.clone() {
        Some(url) => config.nats.settings(url)?,
        None => {
            let data = DataFolder::open(common.data.as_deref())?;
            tenancy = data.try_take()?;
            if tenancy.is_some() {
                embedded.insert(Embedded::start(&data.join("broker")).await?).settings().clone()
            } else {
                let has_its_own = data.contact().is_some_and(|node| node.started_with.broker.is_none());
                Embedded::running_in(&data.join("broker")).filter(|_| has_its_own).ok_or_else(|| {
                    let cause = "the data folder's node is starting or stopping, or uses an outside broker";
                    Failure::new(cause, "try again, with that node's --config or --nats")
                })?
            }
        }
    };
    let (broker, mut signals) = (Arc::new(Nats::connect(&settings).await?), Signals::listen());
    let taken = tokio::select! {
        taken = backup::take(&broker, draft.as_file()) => taken.map_err(Failure::from),
        _ = signals.next() => Err(Failure::new("the backup was interrupted", "run it again")),
    };
    broker.take_leave();
    if let Some(embedded) = embedded {
        embedded.stop().await;
    }
    drop(tenancy);

    let Taken { at, messages } = taken?;
    let keep = || {
        let bytes = draft.persist_noclobber(&file)?.metadata()?.len();
        std::fs::File::open(&folder)?.sync_all().map(|()| bytes)
    };
    let bytes = keep().map_err(unwritable)?;
    Ok(BackedUp { file, taken_at: at, messages, bytes })
}

pub async fn restore(common: &Common, config: Arc<Config>, file: &Path) -> Result<Restored> {
    refuse_a_server(common)?;
    let backup = Backup::open(file)
        .map_err(|error| Failure::bad_input(format!("{}: {error}", file.display()), error.hint()))?;
    let data = DataFolder::open(common.data.as_deref())?;
    let tenancy = data.try_take()?.ok_or_else(|| {
        Failure::new(
            format!("a node is running on {}", data.path().display()),
            "stop it, or give another --data",
        )
    })?;
    node::restore(tenancy, config, backup).await
}

fn refuse_a_server(common: &Common) -> Result<()> {
    common.server.as_ref().map_or(Ok(()), |_| {
        let fix = "leave out --server and TENURE_SERVER, and give a node's --config, --nats or --data";
        Err(Failure::bad_input("this command talks to the broker, and not to a server", fix))
    })
}

pub fn tell_backup(BackedUp { file, taken_at, messages, bytes }: &BackedUp) -> String {
    format!("{} has all as of {taken_at}: {messages} messages, {bytes} bytes.\n", file.display())
}

pub fn tell_restore(Restored { taken_at, paused_runs, paused_standing }: &Restored) -> String {
    let mut text = format!("Restored all as of {taken_at}.\n");
    if !paused_runs.is_empty() || !paused_standing.is_empty() {
        text += "These are paused. What they did after the backup is not on record, so check before you resume one:\n";
    }
    for PausedRun { project, id } in paused_runs {
        let _ = writeln!(text, "  tenure --project {project} resume {id}");
    }
    for PausedStanding { project, name } in paused_standing {
        let _ = writeln!(text, "  tenure --project {project} standing resume {name}");
    }
    text
}
