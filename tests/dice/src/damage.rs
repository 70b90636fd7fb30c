//! Awkward text, and good samples with a little wrong in them, which get further into a parser than noise does.

use serde_json::{Value, json};

use crate::Dice;

/// Syntax in one format or another, and the edges of numbers and of Unicode.
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "a", "Z", "0", "-1", "1e999", "4294967296", "18446744073709551615", "9999999999y", "é", "🌍", "İ", "\u{feff}",
    "\u{202e}", "\0", " ", "\t", "\n", "\r\n", "\"", "'", "\\", "/", "//", ".", "..", "%", "%2e", "?", "#", "&", "=",
    "@", ":", ",", "*", ">", "$", "_", "-", "|", "(", ")", "[", "]", "{", "}", "{{", "}}", "{%", "%}", "---", "```",
    "{{ params }}", "{{ secrets.token }}", "null",
];

impl Dice {
    pub fn joining(&mut self, parts: &[&str], most: usize) -> String {
        (0..self.below(most + 1)).map(|_| self.pick(parts)).collect()
    }

    pub fn text(&mut self) -> String {
        self.joining(AWKWARD, 6)
    }

    /// Pieces of any size, which add up to `text`.
    pub fn cut<'a>(&mut self, text: &'a str) -> Vec<&'a str> {
        let rate = self.pick(&[0.05, 0.3, 1.0]);
        let (mut pieces, mut start) = (Vec::new(), 0);
        for (at, _) in text.char_indices().skip(1).filter(|_| self.chance(rate)) {
            pieces.push(&text[std::mem::replace(&mut start, at)..at]);
        }
        pieces.push(&text[start..]);
        pieces
    }

    pub fn damage(&mut self, sample: &[u8]) -> Vec<u8> {
        let mut bytes = sample.to_vec();
        for _ in 0..=self.below(3) {
            let start = self.below(bytes.len() + 1);
            let end = bytes.len().min(start + self.pick(&[0, 1, 1, 4, 40, sample.len()]));
            let replacement = match self.below(5) {
                0 => Vec::new(),
                1 => vec![self.roll() as u8],
                2 => bytes[start..end].repeat(2),
                _ => self.pick(AWKWARD).into(),
            };
            bytes.splice(start..end, replacement);
        }
        bytes
    }

    pub fn damage_text(&mut self, sample: &str) -> String {
        String::from_utf8_lossy(&self.damage(sample.as_bytes())).into_owned()
    }

    /// Mostly within sound syntax.
    pub fn damage_toml(&mut self, sample: &[u8]) -> Vec<u8> {
        let sound = toml::from_slice(sample).ok().filter(|_| self.chance(0.7)).and_then(|mut value| {
            self.damage_value(&mut value);
            toml::to_string(&value).ok()
        });
        sound.map_or_else(|| self.damage(sample), Into::into)
    }

    /// Changes one place, and leaves the syntax sound.
    pub fn damage_value(&mut self, value: &mut Value) {
        let goes_deeper = self.chance(0.9);
        match value {
            Value::Object(fields) if goes_deeper && !fields.is_empty() => {
                let key = self.pick(&Vec::from_iter(fields.keys().cloned()));
                if self.chance(0.1) {
                    drop(fields.remove(&key))
                } else {
                    self.damage_value(&mut fields[&key])
                }
            }
            Value::Array(items) if goes_deeper && !items.is_empty() => {
                let at = self.below(items.len());
                match self.below(8) {
                    0 => drop(items.remove(at)),
                    1 => items.push(items[at].clone()),
                    _ => self.damage_value(&mut items[at]),
                }
            }
            Value::String(text) if self.chance(0.7) => *text = self.damage_text(text),
            _ => {
                let others =
                    json!([null, true, 0, -1, 0.5, 1e300, i64::MAX, u64::MAX, self.text(), [], {}, [value]]);
                *value = self.pick(others.as_array().expect("it is a list"));
            }
        }
    }
}
