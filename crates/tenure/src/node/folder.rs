//! A data folder. One node at a time holds its lock, and says in the locked file where it listens.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use tenure_core::digest::Digest;
use url::Url;

use crate::config::Config;
use crate::failure::{Failure, Result};

#[derive(Clone)]
pub struct DataFolder(PathBuf);

/// How the commands of the folder's owner reach its node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    pub url: Url,
    pub token: String,
    #[serde(default)]
    pub started_with: StartedWith,
}

/// What a later command on the same folder cannot change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StartedWith {
    pub config: Option<PathBuf>,
    /// The digest of an outside broker's URL, which may hold a password.
    pub broker: Option<String>,
}

impl StartedWith {
    pub fn of(config: &Config) -> Self {
        Self {
            config: config
                .file
                .as_ref()
                .and_then(|file| file.canonicalize().ok())
                .filter(|file| file.to_str().is_some()),
            broker: config.nats.url.as_ref().map(|url| Digest::of(url.as_bytes()).to_string()),
        }
    }
}

/// Lasts until it is dropped, or the process ends in any way.
pub struct Tenancy {
    pub folder: DataFolder,
    lock: File,
}

impl DataFolder {
    pub fn open(named: Option<&Path>) -> Result<Self> {
        let usual = || Some(etcetera::choose_base_strategy().ok()?.data_dir().join("tenure"));
        let path = named.map(Path::to_owned).or_else(usual);
        let folder = Self(path.ok_or_else(|| {
            Failure::bad_input("there is no home folder to keep data in", "give --data DIR")
        })?);
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder.0)?;
            // It may lie inside a pack or a repository, and must never become part of one.
            if fs::read_dir(&folder.0)?.next().is_none() {
                fs::write(folder.join(".gitignore"), "*\n")?;
            }
            folder.0.canonicalize()
        };
        create().map(Self).map_err(|error| folder.unusable(&error))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// None if another node has the folder.
    pub fn try_take(&self) -> Result<Option<Tenancy>> {
        let lock = private_file(&self.join("node.lock")).map_err(|error| self.unusable(&error))?;
        match lock.try_lock() {
            Ok(()) => lock
                .set_len(0)
                .map(|()| Some(Tenancy { folder: self.clone(), lock }))
                .map_err(|error| self.unusable(&error)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.unusable(&error)),
        }
    }

    /// None while the node that has the folder is starting or stopping.
    pub fn contact(&self) -> Option<Contact> {
        serde_json::from_slice(&fs::read(self.join("node.lock")).ok()?).ok()
    }

    fn unusable(&self, error: &io::Error) -> Failure {
        Failure::bad_input(
            format!("cannot use the data folder {}: {error}", self.0.display()),
            "give --data a folder that you can write to",
        )
    }
}

impl Tenancy {
    pub fn announce(&self, contact: Option<&Contact>) -> Result<()> {
        let text = contact.map(|contact| serde_json::json!(contact).to_string()).unwrap_or_default();
        self.lock
            .set_len(0)
            .and_then(|()| (&self.lock).write_all(text.as_bytes()))
            .map_err(|error| self.folder.unusable(&error))
    }

    /// Stands for the folder among a cluster's nodes.
    pub fn home(&self) -> Result<u64> {
        Ok(Digest::of(self.lasting_random("home")?.as_bytes()).to_uuid().as_u64_pair().1)
    }

    /// The random text in one of the folder's files, which is made the first time.
    pub fn lasting_random(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        let read = || {
            let mut file = private_file(&path)?;
            if file.metadata()?.len() == 0 {
                file.write_all(format!("{}\n", random_token()).as_bytes())?;
                file.sync_all()?;
            }
            Ok(fs::read_to_string(&path)?.trim().to_owned())
        };
        read().map_err(|error| self.folder.unusable(&error))
    }
}

pub fn random_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

fn private_file(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}
