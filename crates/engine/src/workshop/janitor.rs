//! Removes the folders of agents that have ended, here or on another node, and saves what no checkpoint holds.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use tenure_core::agent::Agent;
use tenure_core::ids::{AgentId, UnitId, WorkspaceId};
use tenure_core::unit::{Machine, Unit};
use tenure_workspace::History;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tokio::time::Instant;

use super::{Trouble, Workshop};

/// A folder is looked at again after a quarter of the time that it has been known, within these bounds.
const SOONEST_LOOK: Duration = Duration::from_secs(2);
const LATEST_LOOK: Duration = Duration::from_secs(600);

/// An agent that has ended can be started again, so its folder is removed only while it has no tenant.
#[derive(Default)]
pub struct Tenancies(Mutex<HashMap<WorkspaceId, Weak<RwLock<()>>>>);

pub type Tenancy = OwnedRwLockReadGuard<()>;

impl Tenancies {
    fn of(&self, workspace: WorkspaceId) -> Arc<RwLock<()>> {
        let mut known = self.0.lock();
        let lock = known.get(&workspace).and_then(Weak::upgrade).unwrap_or_default();
        known.insert(workspace, Arc::downgrade(&lock));
        lock
    }

    fn forget_the_vacant(&self) {
        self.0.lock().retain(|_, lock| lock.strong_count() > 0);
    }
}

impl Workshop {
    /// A folder's name is a digest, so a link elsewhere says whose it is. A crash cannot leave half a link.
    fn owner_note(&self, agent: &AgentId) -> PathBuf {
        self.folder.join("owners").join(agent.workspace().to_string())
    }

    pub(super) async fn move_in(&self, agent: &AgentId) -> Result<Tenancy, Trouble> {
        let tenancy = self.tenancies.of(agent.workspace()).read_owned().await;
        if !self.has_folder_of(agent) {
            create(&self.owner_note(agent), |note| symlink(UnitId::from(agent.clone()).to_string(), note))?;
        }
        Ok(tenancy)
    }

    pub(super) fn has_folder_of(&self, agent: &AgentId) -> bool {
        self.owner_note(agent).is_symlink()
    }

    /// `compare_with` is given unless the folder is known to match it. After a failure, the next round tries again.
    pub(super) async fn clear_away(&self, agent: &AgentId, compare_with: Option<History<'_>>) {
        let cleared = async {
            if let Some(history) = compare_with {
                self.salvage(agent, history).await?;
            }
            self.workspaces.remove(agent.workspace()).await?;
            let _ = fs::remove_file(self.owner_note(agent));
            Ok(())
        };
        if let Ok(Err(reason)) = self.settle(cleared.await) {
            tracing::warn!(run = %agent.run, reason, "cannot remove a workspace");
        }
    }

    async fn salvage(&self, agent: &AgentId, history: History<'_>) -> Result<(), Trouble> {
        let secrets = self.vault.secrets();
        let patch = match self
            .workspaces
            .salvage(&agent.project, agent.workspace(), history, &secrets.redactor)
            .await
        {
            Ok(Some(patch)) => patch,
            Ok(None) => return Ok(()),
            // No checkpoint could have held it either.
            Err(refusal) if refusal.is_refusal() => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        let file = self.folder.join("salvaged").join(format!("{}.{}.patch", agent.run, agent.workspace()));
        tracing::warn!(run = %agent.run, "a call that was cut off had changed files; they are saved in {}", file.display());
        Ok(create(&file, |file| fs::write(file, patch))?)
    }

    pub async fn tidy_for_ever(&self) -> Infallible {
        // When each folder was first seen, and when to look at it next.
        let mut known: BTreeMap<UnitId, (Instant, Instant)> = BTreeMap::new();
        loop {
            let notes = fs::read_dir(self.folder.join("owners")).into_iter().flatten().flatten();
            let owners =
                notes.filter_map(|note| fs::read_link(note.path()).ok()?.to_str()?.parse::<UnitId>().ok());
            let now = Instant::now();
            known = owners
                .map(|owner| (owner.clone(), known.get(&owner).copied().unwrap_or((now, now))))
                .collect();
            for (owner, (first_seen, next_look)) in
                known.iter_mut().filter(|(_, (_, next_look))| *next_look <= now)
            {
                *next_look = now + ((now - *first_seen) / 4).min(LATEST_LOOK);
                if let Err(error) = self.tidy(owner).await {
                    tracing::debug!(%owner, %error, "cannot tell whether a workspace is still needed");
                }
            }
            self.tenancies.forget_the_vacant();
            tokio::time::sleep(SOONEST_LOOK).await;
        }
    }

    async fn tidy(&self, owner: &UnitId) -> tenure_bus::Result<()> {
        let Some(id) =
            owner.path.clone().map(|path| AgentId { project: owner.project.clone(), run: owner.run, path })
        else {
            return Ok(());
        };
        let Ok(_vacant) = self.tenancies.of(id.workspace()).try_write_owned() else { return Ok(()) };
        let records = self.bus.read_journal(owner.clone()).more().await?;
        match Machine::<Agent>::replay(owner.clone(), &records)? {
            Some(machine) if machine.unit().has_ended() => {
                self.clear_away(&id, Some(machine.unit().files().into())).await
            }
            Some(_) => {}
            // Retention has removed it while this node was away.
            None => self.clear_away(&id, None).await,
        }
        Ok(())
    }
}

fn create(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), String> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make(path));
    made.map_err(|error| format!("cannot write {}: {error}", path.display()))
}
