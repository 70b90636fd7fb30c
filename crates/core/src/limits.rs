//! The operator's bounds.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::mistake::Mistake;
use crate::time::Span;

/// `[limits]` in a node's config.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub pack_bytes: usize,
    pub pack_files: usize,
    pub workspace_bytes: usize,
    pub params_bytes: usize,
    pub output_bytes: usize,
    pub result_bytes: usize,
    pub record_bytes: usize,
    pub cursor_bytes: usize,
    pub history_bytes: usize,
    pub each_items: usize,
    pub standing_keys: usize,
    // The rest hold for a pack that does not say otherwise.
    pub each_parallel: usize,
    pub depth: u8,
    pub agents: u32,
    pub run_tokens: u64,
    pub run_turns: u64,
    pub run_time: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            pack_bytes: 64 << 20,
            pack_files: 10_000,
            workspace_bytes: 512 << 20,
            params_bytes: 1 << 20,
            output_bytes: 1 << 20,
            result_bytes: 64 << 10,
            record_bytes: 16 << 10,
            cursor_bytes: 256 << 10,
            history_bytes: 64 << 10,
            each_items: 10_000,
            standing_keys: 1_000,
            each_parallel: 16,
            depth: 4,
            agents: 200,
            run_tokens: 20_000_000,
            run_turns: 5_000,
            run_time: Span::seconds(24 * 3600),
        }
    }
}

impl Limits {
    pub fn check_pack(&self, files: usize, bytes: usize) -> Result<(), Mistake> {
        within("the pack's files", files, "pack_files", self.pack_files)?;
        within("the pack's bytes", bytes, "pack_bytes", self.pack_bytes)
    }
}

/// Refuses an amount that is past the limit called `key`.
pub fn within(what: &str, amount: usize, key: &str, limit: usize) -> Result<(), Mistake> {
    if amount <= limit {
        return Ok(());
    }
    Err(Mistake::new(
        format!("{what} are past the limit of {limit}"),
        format!("make it smaller, or raise `{key}` under [limits] in the node's config"),
    ))
}
