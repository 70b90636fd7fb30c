//! JSON that is written piece by piece, and JSON that is read without being rewritten.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Result, Value};
use tenure_core::image::Image;

use crate::request::ImageSlot;

pub type Fields = Map<String, Value>;

#[derive(Clone, Default)]
pub struct Json {
    pub text: Vec<u8>,
    /// Where the base64 of each image belongs in the text.
    pub images: Vec<(usize, ImageSlot)>,
}

impl Json {
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.text.extend_from_slice(text.as_bytes());
        self
    }

    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.text, value).expect("plain data can be written to memory");
        self
    }

    /// Starts the next element of the open array.
    pub fn element(&mut self) -> &mut Self {
        if self.text.ends_with(b"[") { self } else { self.raw(",") }
    }

    /// Adds a field that is an array, unless it would be empty.
    pub fn list<T>(&mut self, name: &str, items: &[T], write: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.raw(",").value(name).raw(":[");
            items.iter().for_each(|item| write(self.element(), item));
            self.raw("]");
        }
    }

    pub fn base64(&mut self, image: &Image) -> &mut Self {
        self.raw("\"").gap_for(image).raw("\"")
    }

    pub fn data_url(&mut self, image: &Image) -> &mut Self {
        self.raw(&format!("\"data:{};base64,", image.format)).gap_for(image).raw("\"")
    }

    fn gap_for(&mut self, image: &Image) -> &mut Self {
        self.images.push((self.text.len(), ImageSlot::new(*image)));
        self
    }
}

pub fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

/// A JSON object whose values stay as the text that they came in. One that is not mended is kept byte for byte.
pub struct Object<'a> {
    received: &'a str,
    fields: BTreeMap<Key<'a>, Field<'a>>,
    is_mended: bool,
}

/// Borrowed, unless it has escapes.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Borrow<str> for Key<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Field<'a> {
    Received(&'a RawValue),
    Mended(Box<RawValue>),
}

impl<'de> Deserialize<'de> for Field<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(Self::Received)
    }
}

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Result<Self> {
        Ok(Self { received: json, fields: serde_json::from_str(json)?, is_mended: false })
    }

    /// The JSON text that was received for a field, unless it is null.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        match self.fields.get(key)? {
            Field::Received(value) if value.get() != "null" => Some(value.get()),
            _ => None,
        }
    }

    /// A field that is a string and not empty.
    pub fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.get(key)?).ok().filter(|text: &String| !text.is_empty())
    }

    /// A field that is an array of objects, if it is there.
    pub fn objects(&self, key: &str) -> Result<Vec<Self>> {
        let elements: Vec<&RawValue> = serde_json::from_str(self.get(key).unwrap_or("[]"))?;
        elements.into_iter().map(|element| Self::parse(element.get())).collect()
    }

    pub fn require(&mut self, key: &str, text: &str) -> Result<()> {
        if self.text(key).as_deref() == Some(text) {
            return Ok(());
        }
        self.set(key, to_raw_value(text)?);
        Ok(())
    }

    pub fn require_json(&mut self, key: &str, json: String) -> Result<()> {
        if self.get(key) != Some(&json) {
            self.set(key, RawValue::from_string(json)?);
        }
        Ok(())
    }

    pub fn remove(&mut self, key: &str) {
        self.is_mended |= self.fields.remove(key).is_some();
    }

    pub fn is_mended(&self) -> bool {
        self.is_mended
    }

    pub fn to_json(&self) -> Result<String> {
        if self.is_mended { serde_json::to_string(&self.fields) } else { Ok(self.received.to_owned()) }
    }

    fn set(&mut self, key: &str, value: Box<RawValue>) {
        self.fields.insert(Key(key.to_owned().into()), Field::Mended(value));
        self.is_mended = true;
    }
}

pub fn array(objects: &[Object<'_>]) -> Result<String> {
    Ok(format!("[{}]", objects.iter().map(Object::to_json).collect::<Result<Vec<_>>>()?.join(",")))
}
