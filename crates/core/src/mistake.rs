//! What is wrong with a pack, a config or a parameter, told so that its author can mend it.

mod document;
mod wording;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::document::Document;

const MOST_LISTED: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub struct Mistake {
    pub file: Option<String>,
    pub line: Option<usize>,
    pub cause: String,
    pub fix: String,
}

impl Mistake {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { file: None, line: None, cause: cause.into(), fix: fix.into() }
    }

    /// Parts a message of the form "cause; fix".
    pub fn from_message(message: &str) -> Self {
        wording::explain(message)
    }

    /// Both parts, for a place that has one line for them.
    pub fn with_fix(&self) -> String {
        format!("{self}; {}", self.fix)
    }

    /// Whether its fix names what was probably meant.
    pub fn is_a_guess(&self) -> bool {
        self.fix.ends_with('?')
    }

    pub fn in_file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// `name` is none of the `known` ones of its `kind`.
    pub fn unknown<K: AsRef<str>>(kind: &str, name: &str, known: impl IntoIterator<Item = K>) -> Self {
        let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let likeness = |candidate: &&String| (strsim::jaro_winkler(name, candidate) * 100.0) as u32;
        let fix = match known.iter().max_by_key(likeness) {
            Some(closest) if likeness(&closest) >= 85 => format!("did you mean `{closest}`?"),
            Some(_) if known.len() > MOST_LISTED => {
                format!("use one of `{}` and so on", known[..MOST_LISTED].join("`, `"))
            }
            Some(_) => format!("use one of `{}`", known.join("`, `")),
            None => format!("declare that {kind}, or leave it out"),
        };
        Self::new(format!("there is no {kind} `{name:.80}`"), fix)
    }
}

/// The place and the cause. Whoever shows it gives the fix a line of its own.
impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {}", self.cause),
            (Some(file), None) => write!(f, "{file}: {}", self.cause),
            (None, _) => f.write_str(&self.cause),
        }
    }
}
