//! Agrees with a server on a revision of the protocol, and lists its tools.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::IntoTransport;
use tenure_core::operation::McpTool;
use tenure_core::time::Span;

use super::failure;
use tenure_http::root_cause;

const MOST_PAGES: usize = 64;
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(1);

pub type Service = RunningService<RoleClient, ClientConfig>;

pub struct Ungreeted {
    pub reason: String,
    /// It may only be that the server does not know this way to begin.
    pub may_want_another_revision: bool,
}

impl Ungreeted {
    pub fn for_good(reason: String) -> Self {
        Self { reason, may_want_another_revision: false }
    }
}

/// Begins with `initialize`, which all but the newest servers take. An older one may ignore `server/discover`,
/// and nothing tells that silence from a slow start.
pub async fn over_stdio<T, F>(start: impl Fn(ClientLifecycleMode) -> F) -> Result<T, String>
where
    F: Future<Output = Result<T, Ungreeted>>,
{
    match start(ClientLifecycleMode::Initialize).await {
        Err(Ungreeted { may_want_another_revision: true, reason }) => {
            let newest = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            start(newest).await.map_err(|_| reason)
        }
        started => started.map_err(|fault| fault.reason),
    }
}

/// Begins with `server/discover`, to do without a session. The SDK goes back to `initialize` when a server
/// refuses that, but some older ones answer nonsense, or nothing.
pub async fn over_http<T, F>(connect: impl Fn(ClientLifecycleMode) -> F) -> Result<T, String>
where
    F: Future<Output = Result<T, Ungreeted>>,
{
    let newest =
        ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None };
    let after_a_silence = async {
        tokio::time::sleep(DISCOVERY_PATIENCE).await;
        connect(ClientLifecycleMode::Initialize).await
    };
    let connected = tokio::select! {
        connected = connect(newest) => connected,
        Ok(connected) = after_a_silence => Ok(connected),
    };
    match connected {
        Err(Ungreeted { may_want_another_revision: true, .. }) => {
            connect(ClientLifecycleMode::Initialize).await
        }
        connected => connected,
    }
    .map_err(|fault| fault.reason)
}

pub async fn greet<E, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    lifecycle: ClientLifecycleMode,
    timeout: Span,
) -> Result<(Service, Vec<McpTool>), Ungreeted>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let tenure = Implementation::new("tenure", env!("CARGO_PKG_VERSION"));
    let client = ClientConfig::new(ClientCapabilities::default(), tenure)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let greeting = async {
        let service = client.serve_with_lifecycle(transport, lifecycle).await.map_err(|error| Ungreeted {
            reason: failure::of_a_greeting(&error),
            may_want_another_revision: !matches!(error, ClientInitializeError::LegacyFallbackFailed { .. }),
        })?;
        let tools = match service.list_all_tools_with_max_pages(MOST_PAGES).await {
            Ok(listed) => listed.items.into_iter().map(describe).collect(),
            Err(_) if service.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) => {
                Vec::new()
            }
            Err(error) => {
                return Err(Ungreeted::for_good(format!(
                    "it did not list its tools: {}",
                    root_cause(&error)
                )));
            }
        };
        Ok((service, tools))
    };
    tokio::time::timeout(timeout.into(), Box::pin(greeting)).await.unwrap_or_else(|_| {
        Err(Ungreeted::for_good(format!("no answer within {timeout}, which `mcp.start_timeout` sets")))
    })
}

/// Its annotations are left behind: they are only the server's word on itself.
fn describe(tool: Tool) -> McpTool {
    McpTool {
        name: tool.name.into(),
        description: tool.description.map(Into::into).or(tool.title).unwrap_or_default(),
        input: Arc::unwrap_or_clone(tool.input_schema),
    }
}
