//! The variables that an outside agent's entry adds to its environment.

use std::collections::BTreeMap;

use serde::Deserialize;
use tenure_core::operation::is_a_variable_name;
use tenure_models::acp::Program;

use super::SecretSource;

#[derive(Default, Deserialize)]
#[serde(try_from = "toml::Table")]
pub struct Variables {
    pub plain: Vec<(String, String)>,
    pub secret: BTreeMap<String, SecretSource>,
}

impl TryFrom<toml::Table> for Variables {
    type Error = String;

    fn try_from(table: toml::Table) -> Result<Self, String> {
        let mut variables = Self::default();
        for (name, value) in table {
            match value {
                _ if !is_a_variable_name(&name) => {
                    return Err(format!("`{name}` cannot name a variable; use letters, digits and `_`"));
                }
                toml::Value::String(value) if !carries_a_key(&name) || value == Program::RELAY_KEY => {
                    variables.plain.push((name, value))
                }
                toml::Value::String(_) | toml::Value::Table(_) => {
                    variables.secret.insert(name, SecretSource::try_from(value)?);
                }
                _ => return Err(format!("the value for `{name}` is not text; put it in quotes")),
            }
        }
        Ok(variables)
    }
}

fn carries_a_key(name: &str) -> bool {
    ["_KEY", "_TOKEN"].iter().any(|end| name.ends_with(end))
}
