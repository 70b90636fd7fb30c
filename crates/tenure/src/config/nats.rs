//! The config's `[nats]`: which broker, and how the node proves itself to it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use tenure_bus::nats::{LOG_STREAMS, Login, Settings, Tls};
use tenure_core::mistake::Mistake;

use super::SecretSource;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Nats {
    pub url: Option<String>,
    replicas: Option<NonZeroUsize>,
    log_streams: Option<u8>,
    user: Option<String>,
    password: Option<SecretSource>,
    token: Option<SecretSource>,
    /// Its seed.
    nkey: Option<SecretSource>,
    credentials_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    tls_first: bool,
}

impl Nats {
    pub fn settings(&self, url: String) -> Result<Settings, Mistake> {
        let login = match (&self.user, &self.password, &self.token, &self.nkey, &self.credentials_file) {
            (None, None, None, None, None) => None,
            (Some(user), Some(password), None, None, None) => {
                Some(Login::User(user.clone(), read(password)?))
            }
            (None, None, Some(token), None, None) => Some(Login::Token(read(token)?)),
            (None, None, None, Some(seed), None) => Some(Login::Nkey(read(seed)?)),
            (None, None, None, None, Some(file)) => Some(Login::CredentialsFile(file.clone())),
            _ => {
                let fix = "give `user` with `password`, or one of `token`, `nkey` and `credentials_file`";
                return Err(Mistake::new("the keys under [nats] make no one way to log in", fix));
            }
        };
        if self.cert_file.is_some() != self.key_file.is_some() {
            return Err(Mistake::new("[nats] has only one of `cert_file` and `key_file`", "give both"));
        }
        let identity = self.cert_file.clone().zip(self.key_file.clone());
        let tls = Tls { ca_file: self.ca_file.clone(), identity, first: self.tls_first };
        let (replicas, log_streams) = (self.replicas.map(usize::from), self.log_streams().into());
        if !(1..=LOG_STREAMS.len()).contains(&log_streams) {
            let fix = format!("give 1 to {}", LOG_STREAMS.len());
            return Err(Mistake::new(format!("`log_streams` under [nats] is {log_streams}"), fix));
        }
        Ok(Settings { url, replicas, log_streams, login, tls })
    }

    /// The private broker has one server, and so nothing to spread its streams over.
    pub fn log_streams(&self) -> u8 {
        self.log_streams.filter(|_| self.url.is_some()).unwrap_or(1)
    }

    pub fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        [&self.password, &self.token, &self.nkey].into_iter().flatten()
    }

    pub(super) fn private_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.credentials_file.iter().chain(&self.key_file)
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let secrets = [&mut self.password, &mut self.token, &mut self.nkey].into_iter().flatten();
        let files = [&mut self.credentials_file, &mut self.ca_file, &mut self.cert_file, &mut self.key_file];
        secrets.filter_map(SecretSource::file_mut).chain(files.into_iter().flatten())
    }
}

fn read(source: &SecretSource) -> Result<String, Mistake> {
    source
        .read()
        .ok_or_else(|| Mistake::new("the broker's credential has no value", format!("put it in {source}")))
}
