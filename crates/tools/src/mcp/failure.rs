//! What the SDK's errors say about whether a server may have acted.

use rmcp::model::ErrorCode;
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use tenure_core::operation::McpEnd;

use tenure_http::root_cause;

/// The SDK reports a session that was lost while a call ran as if the server had answered with this.
const LOST_SESSION: &str = "Session expired (HTTP 404)";
/// A server gives these before it runs a tool.
const REFUSALS: [ErrorCode; 4] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
];
const CLOSED: &str = "the connection to the server closed";
const TOO_LARGE: &str = "The call was made, but its result is too large to read.";

/// How the call ended, and whether its session is certainly still good.
pub fn of_a_call(error: &ServiceError, is_remote: bool) -> (McpEnd, bool) {
    match error {
        ServiceError::McpError(error) if error.message == LOST_SESSION => {
            (McpEnd::Broken("the server lost the session during the call".into()), false)
        }
        // The SDK hides the status of an answer in this form, so it may be a gateway's time-out.
        ServiceError::McpError(error) if is_remote && !REFUSALS.contains(&error.code) => {
            (McpEnd::Broken(format!("MCP error {}: {}", error.code.0, error.message)), false)
        }
        ServiceError::McpError(error) => (
            failed(format!("The call failed (MCP error {}): {}", error.code.0, error.message)),
            [ErrorCode::INVALID_PARAMS, ErrorCode::INTERNAL_ERROR].contains(&error.code),
        ),
        ServiceError::ResponseTooLarge { .. } => (failed(TOO_LARGE.into()), true),
        ServiceError::TransportSend(error) => (of_a_transport(error), false),
        ServiceError::TransportClosed => (McpEnd::Broken(CLOSED.into()), false),
        other => (McpEnd::Broken(root_cause(other)), false),
    }
}

fn failed(text: String) -> McpEnd {
    McpEnd::Answered { text, is_error: true, images: Vec::new() }
}

fn of_a_transport(error: &DynamicTransportError) -> McpEnd {
    use StreamableHttpError as Http;

    let Some(error) = error.error.downcast_ref::<Http<reqwest::Error>>() else {
        return McpEnd::Broken(CLOSED.into());
    };
    match error {
        Http::Client(error) if error.is_connect() => {
            McpEnd::NotSent(format!("cannot connect: {}", root_cause(error)))
        }
        Http::Client(error) => McpEnd::Broken(root_cause(error)),
        Http::SessionExpired => McpEnd::NotSent("the server answered HTTP 404".into()),
        Http::AuthRequired(_) | Http::InsufficientScope(_) => {
            McpEnd::NotSent("the server wants other credentials; give them in `mcp.headers`".into())
        }
        Http::HttpStatus(status) if status.status == 429 => {
            McpEnd::NotSent(format!("the server answered {status}"))
        }
        Http::HttpStatus(status) => McpEnd::Broken(format!("the server answered {status}")),
        // The SDK gives these statuses only as text. A 408 can come after the tool has started.
        Http::UnexpectedServerResponse(said)
            if said.starts_with("HTTP 4") && !said.starts_with("HTTP 408") =>
        {
            McpEnd::NotSent(format!("the server answered {said}"))
        }
        Http::ResponseBodyTooLarge { .. } => failed(TOO_LARGE.into()),
        other => McpEnd::Broken(root_cause(other)),
    }
}

pub fn of_a_greeting(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => of_a_greeting(fallback),
        ClientInitializeError::ConnectionClosed(_) => CLOSED.into(),
        ClientInitializeError::TransportError { error, .. } => match of_a_transport(error) {
            McpEnd::NotSent(reason) | McpEnd::Broken(reason) => reason,
            McpEnd::Answered { .. } => root_cause(error),
        },
        other => other.to_string(),
    }
}
