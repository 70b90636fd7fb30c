//! The keys of a JSON Schema in a pack. A validator passes over those that it does not know, so a misspelt
//! `required` would let anything through.

use jsonschema::Draft;
use serde_json::Value;

use crate::mistake::Mistake;

/// They are for readers, and judge nothing.
const ANNOTATIONS: [&str; 8] =
    ["title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment"];
const USUAL: [&str; 17] = [
    "type",
    "description",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "default",
    "pattern",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "anyOf",
];

/// The first one, with what to say of it.
pub(super) fn find_unknown(schema: &Value) -> Option<(&str, Mistake)> {
    let (draft, mut parts) = (Draft::default().detect(schema), vec![schema]);
    let is_known =
        |key: &str| draft.is_known_keyword(key) || ANNOTATIONS.contains(&key) || key.starts_with("x-");
    while let Some(part) = parts.pop() {
        if let Some((key, _)) = part.as_object().into_iter().flatten().find(|(key, _)| !is_known(key)) {
            return Some((key, Mistake::unknown("keyword of JSON Schema called", key, USUAL)));
        }
        parts.extend(draft.subresources_of(part));
    }
    None
}
