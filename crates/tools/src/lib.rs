//! Carries out [operations](tenure_core::operation): file tools, HTTP and MCP calls, and sandboxed commands.
//!
//! Results are not yet redacted, and are cut only as far as memory demands.

mod clip;
mod files;
mod http;
mod mcp;
mod relay;
mod sandbox;

use tenure_disk as disk;

pub use files::{FileOutcome, run_file};
pub use http::HttpTools;
pub use mcp::McpClient;
pub use relay::Relay;
pub use sandbox::{
    LastWords, Place, Resident, Sandbox, SandboxChoice, SandboxConfig, SandboxError, SandboxKind,
    supervise_if_asked,
};
