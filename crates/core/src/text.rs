//! Text: values that people read and write as one string, and cutting it to size.

use std::borrow::Cow;

use serde_json::Value;

/// Serializes a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Serializes a newtype as text in JSON and TOML, and as its shorter inner value in MessagePack.
macro_rules! serde_as_text_or_inner {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    self.0.serialize(serializer)
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
                } else {
                    serde::Deserialize::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}

pub(crate) use {serde_as_text, serde_as_text_or_inner};

/// Judges as git does, by a NUL near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}

/// The longest start of `text` that fits in `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The longest end of `text` that fits in `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// The start and the end of `text`, if all of it is more than about `bytes`.
pub fn abridged(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (start, end) = (head(text, bytes / 2), tail(text, bytes / 2));
    format!("{start}[… {} bytes left out …]{end}", text.len() - start.len() - end.len()).into()
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}

/// About `bytes` of `text` from `offset` on, and where to go on if there is more.
pub fn page(text: &str, offset: usize, bytes: usize) -> String {
    const NOTE_BYTES: usize = 100;
    let start = text.floor_char_boundary(offset);
    let shown = head(&text[start..], bytes.saturating_sub(NOTE_BYTES).max(NOTE_BYTES));
    match start + shown.len() {
        end if end < text.len() => format!(
            "{shown}\n[This ends at byte {end} of {}. Call again with `offset` {end} for more.]",
            text.len()
        ),
        _ => shown.into(),
    }
}

/// Values are shown inside other documents, and readers of JSON give up at a depth of about 128.
pub fn parse_json(text: &str) -> Result<Value, String> {
    const DEEPEST: usize = 64;
    match serde_json::from_str(text) {
        Ok(value) if depth(&value) <= DEEPEST => Ok(value),
        Ok(_) => Err(format!("nested more than {DEEPEST} deep")),
        Err(error) => Err(format!("not JSON: {error}")),
    }
}

pub fn json_or_text(text: &str) -> Value {
    parse_json(text).unwrap_or_else(|_| text.into())
}

fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    inner.map_or(0, |inner| inner + 1)
}
