//! The models that this node can call, by the names that packs and `--model` use.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use tenure_core::agent::ModelFacts;
use tenure_core::budget::Price;
use tenure_core::conversation::Provider;
use tenure_core::ids::Name;
use tenure_core::secrets::Secrets;
use tenure_models::acp::Program;
use tenure_models::{Credentials, Endpoint, Model, Models};

/// Launches choose the names under a vendor, so there can be any number of them.
const VENDOR_MODELS_KEPT: usize = 256;

/// What the names of all projects' own entries start with.
const OWNED: &str = "projects.";

/// For each project that may not use every shared entry, those that it may.
pub type SharedModels = BTreeMap<Name, BTreeSet<String>>;

pub struct ModelEntry {
    /// One that ends in `/` is a vendor's, and stands for all names that start with it.
    pub name: String,
    pub backend: Backend,
    pub context_tokens: u32,
    pub price: Option<Price>,
    /// Where its key comes from, in words, if it has one.
    pub key_source: Option<String>,
    /// Likewise for each header or variable that is secret, after its name.
    pub secret_sources: Vec<(String, String)>,
}

#[derive(Clone)]
pub enum Backend {
    Provider(Endpoint),
    Outsider(Program),
}

#[derive(Clone)]
pub struct Chosen {
    pub model: Model,
    pub facts: ModelFacts,
    /// Its key is under this name in [`Secrets::model_keys`].
    pub entry: String,
}

impl Chosen {
    pub fn credentials(&self, secrets: &Secrets) -> Credentials {
        Credentials {
            api_key: secrets.model_keys.get(&self.entry).cloned(),
            headers: secrets.model_secrets.get(&self.entry).cloned().unwrap_or_default(),
        }
    }
}

impl ModelEntry {
    /// The name of a project's own entry, which is that of its table in the config.
    pub fn name_within(project: &Name, name: &str) -> String {
        format!("{OWNED}{project}.models.{name}")
    }

    /// The project whose own entry it is, and what that calls it.
    pub(super) fn owner(&self) -> Option<(&str, &str)> {
        self.name.strip_prefix(OWNED)?.split_once(".models.")
    }
}

pub struct ModelBook {
    connections: Models,
    entries: Vec<ModelEntry>,
    shared: SharedModels,
    opened: Mutex<BTreeMap<String, Chosen>>,
}

impl ModelBook {
    pub fn new(entries: Vec<ModelEntry>, shared: SharedModels) -> Self {
        Self { connections: Models::default(), entries, shared, opened: Mutex::default() }
    }

    /// The entry, and under a vendor's, the model's name at the provider.
    fn find<'a>(&'a self, name: &'a str) -> Option<(&'a ModelEntry, Option<&'a str>)> {
        self.entries.iter().find_map(|entry| match name.strip_prefix(&entry.name)? {
            "" if !entry.name.ends_with('/') => Some((entry, None)),
            model if !model.is_empty() && entry.name.ends_with('/') => Some((entry, Some(model))),
            _ => None,
        })
    }

    /// What a project calls an entry. None if it may not use it.
    fn alias<'a>(&self, project: &Name, entry: &'a ModelEntry) -> Option<&'a str> {
        if entry.name.starts_with(OWNED) {
            return entry.name.strip_prefix(&ModelEntry::name_within(project, ""));
        }
        self.shared.get(project).is_none_or(|names| names.contains(&entry.name)).then_some(&entry.name)
    }

    /// The book's name for the model that a project means. Its own comes before a shared one.
    fn resolve(&self, project: &Name, name: &str) -> Option<String> {
        let is_usable =
            |name: &String| self.find(name).is_some_and(|(entry, _)| self.alias(project, entry).is_some());
        [ModelEntry::name_within(project, name), name.into()].into_iter().find(is_usable)
    }

    pub fn lacks(&self, project: &Name, name: &str, secrets: &Secrets) -> Option<String> {
        let resolved = self.resolve(project, name);
        let Some((entry, _)) = resolved.as_deref().and_then(|name| self.find(name)) else {
            let known = self.entries.iter().filter_map(|entry| self.alias(project, entry));
            let known = Vec::from_iter(known.map(|name| name.replace('/', "/NAME")));
            let table = match self.shared.contains_key(project) {
                true => ModelEntry::name_within(project, name),
                false => format!("models.{name}"),
            };
            return Some(format!(
                "there is no model `{name:.80}`; add [{table:.160}] to the node's config, or give --model one of {}",
                known.join(", ")
            ));
        };
        if let Some(source) =
            entry.key_source.as_ref().filter(|_| !secrets.model_keys.contains_key(&entry.name))
        {
            return Some(format!("the model `{name:.80}` has no key; put it in {source}"));
        }
        let known = secrets.model_secrets.get(&entry.name).into_iter().flatten().map(|(header, _)| header);
        let (secret, source) =
            entry.secret_sources.iter().find(|(header, _)| known.clone().all(|known| known != header))?;
        let what = if matches!(entry.backend, Backend::Outsider(_)) { "variable" } else { "header" };
        Some(format!("the model `{name:.80}` has no value for its {what} `{secret}`; put it in {source}"))
    }

    pub fn choose(&self, project: &Name, name: &str) -> Option<Chosen> {
        let name = &*self.resolve(project, name)?;
        let mut opened = self.opened.lock();
        if let Some(chosen) = opened.get(name) {
            return Some(chosen.clone());
        }
        if opened.len() >= self.entries.len() + VENDOR_MODELS_KEPT {
            opened.retain(|name, chosen| *name == chosen.entry);
        }
        let (entry, model) = self.find(name)?;
        let (identity, max_output_tokens, provider, model) = match entry.backend.clone() {
            Backend::Provider(mut endpoint) => {
                endpoint.model = model.map_or(endpoint.model, Into::into);
                let identity = format!("{}/{}", endpoint.api, endpoint.model);
                (
                    identity,
                    endpoint.max_output_tokens,
                    endpoint.provider(),
                    self.connections.provider(endpoint),
                )
            }
            Backend::Outsider(program) => {
                let identity = format!("{}{}", ModelFacts::OUTSIDE, program.name());
                let provider = Provider { name: identity.clone(), binds_reasoning: false };
                (identity, program.max_output_tokens, provider, Model::outside(program))
            }
        };
        let (context_tokens, price) = (entry.context_tokens, entry.price);
        let facts = ModelFacts { identity, context_tokens, max_output_tokens, price, provider };
        let chosen = Chosen { model, facts, entry: entry.name.clone() };
        Some(opened.entry(name.into()).or_insert(chosen).clone())
    }
}
