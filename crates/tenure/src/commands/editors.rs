//! `completions` and `schema`: what shells and editors need in order to help.

use clap_complete::Shell;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;
use tenure_core::pack::PackFile;
use tenure_core::standing::Definition;

use crate::args::{Args, FileKind};
use crate::config::Config;

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::grammar(), "tenure", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// It comes from the types that read the file, and is in draft 7, which every TOML editor knows.
pub fn schema(kind: FileKind) -> Schema {
    let generator = SchemaSettings::draft07().with_transform(RecursiveTransform(drop_null)).into_generator();
    let (mut schema, title) = match kind {
        FileKind::Pack => (generator.into_root_schema_for::<PackFile>(), "A Tenure pack"),
        FileKind::Standing => (generator.into_root_schema_for::<Definition>(), "A Tenure standing launch"),
        FileKind::Config => (generator.into_root_schema_for::<Config>(), "A Tenure node's config"),
    };
    schema.insert("title".into(), title.into());
    schema
}

/// TOML has no null, so an editor must not offer it.
fn drop_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    for keyword in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
}
