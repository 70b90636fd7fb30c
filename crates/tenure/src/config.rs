//! A node's config file.

mod headers;
mod model;
mod nats;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use etcetera::BaseStrategy;
use schemars::JsonSchema;
use serde::Deserialize;
use tenure_core::grants::{SubjectGrants, SubjectPattern};
use tenure_core::ids::Name;
use tenure_core::limits::Limits;
use tenure_core::mistake::{Document, Mistake};
use tenure_core::retention::Retention;
use tenure_engine::ModelEntry;
use tenure_models::Api;
use tenure_tools::SandboxChoice;
use url::Url;

use self::model::Model;
use self::nats::Nats;
use crate::user_file;

const USUAL_SLOTS: u32 = 4096;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where people reach the API, for links. By default, where this node listens.
    pub public_url: Option<WebUrl>,
    pub tls: Option<Tls>,
    pub nats: Nats,
    pub engine: Engine,
    pub sandbox: Sandbox,
    pub limits: Limits,
    pub retention: Retention,
    pub models: BTreeMap<String, Model>,
    pub projects: BTreeMap<Name, Project>,
    /// The file that all this was read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The private files of the config that this one was made from.
    #[serde(skip)]
    pub also_private: Vec<PathBuf>,
}

/// PEM files for the node's HTTP server.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Engine {
    slots: Option<NonZeroU32>,
    pub labels: Vec<Name>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub kind: SandboxChoice,
    pub readable: Vec<PathBuf>,
    pub allow_unconfined: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    pub secrets: BTreeMap<Name, SecretSource>,
    /// Those that its triggers may read.
    pub streams: BTreeSet<Name>,
    /// Those that its NATS tools may ask.
    subjects: Option<Vec<SubjectPattern>>,
    /// How many of its agents work at once, on all engines together.
    slots: Option<NonZeroU32>,
    /// Those that only it can use.
    // Reading the config moves them to its own `models`.
    models: BTreeMap<String, Model>,
    /// Those of the node's models that it may use. By default all.
    shared_models: Option<BTreeSet<String>>,
}

/// Where a secret is. A config never holds one itself, so a mistake in it can be shown.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(!try_from, rename_all = "lowercase")]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct WebUrl(pub Url);

impl Config {
    pub fn load(named: Option<&Path>) -> Result<Self, Mistake> {
        let usual = || {
            Some(etcetera::choose_base_strategy().ok()?.config_dir().join("tenure/config.toml"))
                .filter(|file| file.exists())
        };
        let mut config =
            named.map(Path::to_owned).or_else(usual).map(Self::read).transpose()?.unwrap_or_default();
        config.add_vendors()?;
        Ok(config)
    }

    fn read(file: PathBuf) -> Result<Self, Mistake> {
        let shown = file.display().to_string();
        let bytes = user_file::read(&file, "the config", "check --config and TENURE_CONFIG")?;
        let mut config: Self = Document::new(&shown, &bytes)?.parse_toml()?;
        let file = std::path::absolute(&file).unwrap_or(file);
        for (project, Project { models, .. }) in &mut config.projects {
            let owned = std::mem::take(models).into_iter();
            config.models.extend(owned.map(|(name, model)| (ModelEntry::name_within(project, &name), model)));
        }
        let keys = config
            .models
            .values_mut()
            .flat_map(|model| model.api_key.iter_mut().chain(model.secrets.values_mut()));
        let secrets = config.projects.values_mut().flat_map(|project| project.secrets.values_mut());
        let secret_files = keys.chain(secrets).filter_map(SecretSource::file_mut);
        let tls = config.tls.iter_mut().flat_map(|tls| [&mut tls.cert_file, &mut tls.key_file]);
        for path in secret_files.chain(&mut config.sandbox.readable).chain(config.nats.paths_mut()).chain(tls)
        {
            *path = match (path.strip_prefix("~"), env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => file.with_file_name("").join(&path),
            };
        }
        Ok(Self { file: Some(file), ..config })
    }

    /// `anthropic/NAME`, `openai/NAME` and `ollama/NAME`, from the variables that those vendors' own clients read.
    fn add_vendors(&mut self) -> Result<(), Mistake> {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let hosted = |url: &str, usual_url: &str, keys: &[&'static str]| {
            let key = keys.iter().copied().find(|key| variable(key).is_some());
            // Another server behind the same variable may want no key.
            variable(url).map_or((usual_url.to_owned(), key.or(Some(keys[0]))), |url| (url, key))
        };
        let anthropic = hosted(
            "ANTHROPIC_BASE_URL",
            "https://api.anthropic.com",
            &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        );
        let openai = hosted("OPENAI_BASE_URL", "https://api.openai.com/v1", &["OPENAI_API_KEY"]);
        let ollama = match variable("OLLAMA_HOST").unwrap_or_else(|| "127.0.0.1".into()) {
            url if url.contains("://") => format!("{}/v1", url.trim_end_matches('/')),
            address if address.contains(':') => format!("http://{address}/v1"),
            host => format!("http://{host}:11434/v1"),
        };
        for (vendor, api, variable, (url, key)) in [
            ("anthropic/", Api::Anthropic, "ANTHROPIC_BASE_URL", anthropic),
            ("openai/", Api::OpenAiChat, "OPENAI_BASE_URL", openai),
            ("ollama/", Api::OpenAiChat, "OLLAMA_HOST", (ollama, None)),
        ] {
            let url =
                WebUrl::try_from(url).map_err(|message| Mistake::from_message(message).in_file(variable))?;
            let model = Model::of_a_vendor(api, url, key.map(|name| SecretSource::Env(name.into())));
            self.models.entry(vendor.into()).or_insert(model);
        }
        Ok(())
    }

    pub fn slots(&self) -> usize {
        self.engine.slots.map_or(USUAL_SLOTS, NonZeroU32::get) as usize
    }

    /// Of each project that the config names, and of the one that commands use unless told otherwise.
    pub fn quotas(&self) -> BTreeMap<Name, Option<usize>> {
        let named = self
            .projects
            .iter()
            .map(|(name, project)| (name.clone(), project.slots.map(|slots| slots.get() as usize)));
        "default".parse().into_iter().map(|usual| (usual, None)).chain(named).collect()
    }

    pub fn shared_models(&self) -> BTreeMap<Name, BTreeSet<String>> {
        self.projects
            .iter()
            .filter_map(|(name, project)| Some((name.clone(), project.shared_models.clone()?)))
            .collect()
    }

    pub fn subject_grants(&self) -> SubjectGrants {
        SubjectGrants(
            self.projects.iter().map(|(name, project)| (name.clone(), project.subjects.clone())).collect(),
        )
    }

    pub fn model_entries(&self) -> Vec<ModelEntry> {
        self.models.iter().map(|(name, model)| model.entry(name)).collect()
    }

    pub fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        let keys = self.models.values().flat_map(|model| model.api_key.iter().chain(model.secrets.values()));
        keys.chain(self.projects.values().flat_map(|project| project.secrets.values()))
    }

    /// The files that no command may read.
    pub fn private_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.secret_sources()
            .chain(self.nats.secret_sources())
            .filter_map(SecretSource::file)
            .chain(self.nats.private_files())
            .chain(self.tls.iter().map(|tls| &tls.key_file))
            .chain(&self.file)
            .chain(&self.also_private)
    }
}

impl SecretSource {
    /// Editors and `echo` add marks and line ends that are no part of a secret.
    pub fn read(&self) -> Option<String> {
        let text = match self {
            Self::Env(name) => env::var(name).ok()?,
            Self::File(path) => fs::read_to_string(path).ok()?,
        };
        Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn file_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Env(_) => None,
        }
    }

    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Env(_) => None,
        }
    }
}

impl TryFrom<toml::Value> for SecretSource {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let only = value.as_table().filter(|table| table.len() == 1).and_then(|table| table.iter().next());
        match only.map(|(key, value)| (key.as_str(), value.as_str())) {
            Some(("env", Some(name))) => Ok(Self::Env(name.into())),
            Some(("file", Some(path))) => Ok(Self::File(path.into())),
            _ => Err(
                "a config says where a secret is, and never holds it; write { env = \"NAME\" } or { file = \"PATH\" }",
            ),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "the variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
        }
    }
}

impl TryFrom<String> for WebUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("this is not a web address; write one like http://127.0.0.1:8080/v1")
    }
}
