//! A revision's outside: all that a controller needs in order to launch it without reading it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;

use crate::digest::Digest;
use crate::ids::Name;
use crate::letter::{Needs, Request};
use crate::mistake::{Document, Mistake};

pub type Params = BTreeMap<Name, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub name: Name,
    pub revision: Digest,
    pub params: BTreeMap<Name, Param>,
    /// What its agents and tasks need of their engines.
    pub needs: Vec<Needs>,
    /// The secret with which an engine fetches the workspace.
    pub auth: Option<Name>,
    pub common_labels: Vec<Name>,
    /// The parameters that can name any host for a request that carries a secret.
    #[serde(default)]
    pub hosts_of_secrets: BTreeSet<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    #[serde(rename = "type", default)]
    pub kind: ParamType,
    pub default: Option<Value>,
    pub choices: Option<Vec<Value>>,
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ParamType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
}

impl Manifest {
    /// What an engine must have to prepare a run. Labels that every task needs count here too, since a
    /// repository may be within reach of only those engines.
    pub fn needs_to_prepare(&self, pins_its_source: bool) -> Needs {
        let secrets = self.auth.iter().filter(|_| pins_its_source).cloned().collect();
        Needs { model: None, secrets, labels: self.common_labels.clone() }
    }

    pub fn needs_to_work(&self, request: &Request) -> impl Iterator<Item = Needs> {
        self.needs.iter().map(|needs| needs.on(request.model.as_deref()))
    }

    /// The first parameter with which a launch sends a secret to a host of its own choice.
    pub fn redirects_a_secret(&self, params: &Params) -> Option<&Name> {
        let default = |name: &Name| self.params.get(name)?.default.as_ref();
        self.hosts_of_secrets.iter().find(|&name| params.get(name) != default(name))
    }

    fn param(&self, name: &str) -> Result<(&Name, &Param), Mistake> {
        self.params.get_key_value(name).ok_or_else(|| Mistake::unknown("parameter", name, self.params.keys()))
    }

    /// Checks the parameters among the dotted paths that a template reads.
    pub fn check_reads(&self, variables: &BTreeSet<String>) -> Result<(), Mistake> {
        let mut names = variables.iter().filter_map(|path| path.strip_prefix("params.")?.split('.').next());
        names.try_for_each(|name| self.param(name).map(drop))
    }

    /// Checks each parameter that a file gives, so that a mistake in one has its line.
    pub fn check_written(
        &self,
        document: Document,
        given: &BTreeMap<Spanned<String>, Value>,
    ) -> Result<(), Mistake> {
        given.iter().try_for_each(|(key, value)| {
            let accepted =
                self.param(key.get_ref()).and_then(|(name, param)| param.accept(name, value.clone()));
            accepted.map(drop).map_err(|mistake| document.at(key.span(), mistake))
        })
    }

    /// Checks a launch's parameters, and fills in the defaults.
    pub fn complete(&self, mut given: BTreeMap<String, Value>) -> Result<Params, Mistake> {
        given.keys().try_for_each(|name| self.param(name).map(drop))?;
        let complete = |(name, param): (&Name, &Param)| {
            let value = given.remove(&**name).or_else(|| param.default.clone()).ok_or_else(|| {
                let about = param.description.as_ref().map(|text| format!(" ({text})")).unwrap_or_default();
                Mistake::new(
                    format!("the parameter `{name}`{about} is missing"),
                    format!("give it with `-p {name}=VALUE`, or under `params` in a standing launch"),
                )
            })?;
            Ok((name.clone(), param.accept(name, value)?))
        };
        self.params.iter().map(complete).collect()
    }
}

impl Param {
    /// Text is read as the parameter's type, because text is all that a command line can give.
    pub(super) fn accept(&self, name: &Name, given: Value) -> Result<Value, Mistake> {
        let value = match (&given, self.kind) {
            (_, ParamType::String) => given.clone(),
            (Value::String(text), _) => serde_json::from_str(text).unwrap_or(Value::Null),
            _ => given.clone(),
        };
        let (fits, wanted) = match self.kind {
            ParamType::String => (value.is_string(), "a string"),
            ParamType::Integer => (value.is_i64(), "a whole number"),
            ParamType::Number => (value.is_number(), "a number"),
            ParamType::Boolean => (value.is_boolean(), "`true` or `false`"),
        };
        let refuse = |fix| {
            Err(Mistake::new(format!("the parameter `{name}` cannot be {:.80}", given.to_string()), fix))
        };
        let is_value =
            |choice: &Value| *choice == value || (choice.is_number() && choice.as_f64() == value.as_f64());
        match &self.choices {
            _ if !fits => refuse(format!("give {wanted}")),
            Some(choices) if !choices.iter().any(is_value) => {
                refuse(format!("give one of {}", Value::from(choices.clone())))
            }
            _ => Ok(value),
        }
    }
}
