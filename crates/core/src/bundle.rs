//! A pack's files, as they are stored and sent.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// Files by their path in the pack, with `/` between the parts.
pub type Bundle = BTreeMap<String, BundleFile>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundleFile {
    pub content: Bytes,
    pub executable: bool,
}

impl BundleFile {
    pub fn plain(content: impl Into<Bytes>) -> Self {
        Self { content: content.into(), executable: false }
    }

    /// What a script must hold to run, if it was saved with a byte-order mark or CRLF. A shell takes `\r` for
    /// part of a word, and the kernel takes it for part of the interpreter's name.
    pub fn as_a_unix_script(&self, path: &str) -> Option<String> {
        let saved = str::from_utf8(&self.content).ok()?;
        let text = saved.trim_start_matches('\u{feff}');
        let is_a_script = text.starts_with("#!") || path.ends_with(".sh") || path.ends_with(".bash");
        let has_crlf = text.split('\n').next().is_some_and(|line| line.ends_with('\r'));
        (is_a_script && (has_crlf || text.len() < saved.len())).then(|| text.replace("\r\n", "\n"))
    }
}
