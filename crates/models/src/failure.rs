//! Sorts what went wrong into the kinds that an agent acts on.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use tenure_core::conversation::{Extra, FailureKind, ModelFailure, Tokens};
use tenure_core::time::Span;
use tenure_http::{Error, HeaderMap, Response, StatusCode};
use url::Url;

use crate::body;
use crate::reply::malformed;

/// Sent with a 400 or a 429, though no wait and no other request would help. "Quota" alone is not
/// here, because Gemini says it of a limit that ends within the minute.
const NEEDS_A_PERSON: &[&str] = &[
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "billing_hard_limit_reached",
    "billing_not_active",
    "credit balance is too low",
    "insufficient balance",
    "invalid_api_key",
    "api_key_invalid",
    "api key not valid",
    "incorrect api key",
    "authentication_error",
    "permission_error",
    "billing_error",
    "specified api usage limits",
    "specified workspace api usage limits",
];

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "maximum prompt length",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "exceeds the context window",
    "exceeds the available context size",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "many-image requests",
    "too many images",
    "too much media",
    // A 429 for one request above the account's tokens a minute. Waiting it out would never end.
    "request too large for",
];

const UNKNOWN_FIELD: &[&str] = &[
    "unknown",
    "unrecognized",
    "unsupported",
    "not supported",
    "unexpected",
    "extra_forbidden",
    "extra inputs",
];

/// In an error that has no status, these say that the request is at fault.
const BAD_REQUEST: &[&str] =
    &["invalid_request_error", "content_filter", "invalid_prompt", "_policy", "data_residency", "image"];

const ABOUT_IMAGES: &[&str] = &["image", "multimodal", "multi-modal", "'input text'"];
const ABOUT_REASONING: &[&str] =
    &["thinking", "reasoning", "signature", "encrypted", "extra_content", "not persisted"];

pub fn broken(detail: impl Into<String>) -> ModelFailure {
    ModelFailure { kind: FailureKind::Broken, detail: detail.into() }
}

pub fn rejected(tokens: Tokens, detail: impl Into<String>) -> ModelFailure {
    ModelFailure { kind: FailureKind::Rejected { tokens }, detail: detail.into() }
}

/// Finds out whether a request was turned down for one of the `extras` that it carried. A wrong guess costs one
/// more request, which no longer has that extra to blame.
pub fn blame(failure: ModelFailure, extras: &[Extra]) -> ModelFailure {
    let detail = failure.detail.to_lowercase();
    let is_refusal = match failure.kind {
        FailureKind::Rejected { tokens } => tokens == Tokens::default(),
        // Local servers answer with a 500 for a model that cannot see.
        FailureKind::Unavailable { .. } => detail.contains("image input"),
        _ => false,
    };
    let is_named = |extra: &&Extra| {
        let words = match extra {
            Extra::Images => ABOUT_IMAGES,
            Extra::Reasoning => ABOUT_REASONING,
        };
        is_refusal && words.iter().any(|word| detail.contains(word))
    };
    let kind = extras.iter().find(is_named).map_or(failure.kind, |extra| FailureKind::Declined(*extra));
    ModelFailure { kind, ..failure }
}

/// A request that got no response.
pub fn unanswered(error: Error, url: &Url) -> ModelFailure {
    let server = url.origin().ascii_serialization();
    match error {
        Error::Unsendable(cause) => {
            rejected(Tokens::default(), format!("cannot use the model's base URL: {cause}"))
        }
        Error::Unconnected(cause) => {
            let detail = format!("cannot connect to {server}: {cause}");
            ModelFailure { kind: FailureKind::Unavailable { retry_after: None }, detail }
        }
        Error::TimedOut => broken(format!("the call to {server} timed out")),
        Error::Broken(cause) => broken(format!("{server} did not answer: {cause}")),
    }
}

/// An error that a server reported, in any of the shapes that servers give one.
pub struct Complaint {
    status: Option<StatusCode>,
    headers: HeaderMap,
    message: String,
    /// The message with every code and type around it, in lower case.
    words: String,
}

impl Complaint {
    /// From a response that is not a success. Its status still counts if its body cannot be read.
    pub async fn from_response(mut response: Response) -> Self {
        let (status, headers) = (Some(response.status), std::mem::take(&mut response.headers));
        let body = body::document(Vec::new(), response).await.unwrap_or_default();
        Self { status, headers, ..Self::from_body(&body) }
    }

    /// The failure of a call whose error came after a 200.
    pub fn after_success(body: &[u8]) -> ModelFailure {
        let complaint = Self::from_body(body);
        let kind = match complaint.kind() {
            // The provider had taken the call, so it may bill for it.
            FailureKind::Unavailable { .. } => FailureKind::Broken,
            kind => kind,
        };
        ModelFailure { kind, detail: format!("the provider gave up on the call: {}", complaint.message) }
    }

    /// Gemini's errors are arrays, which serde would read as the fields of a reply.
    pub fn unless_object(json: &[u8]) -> Result<(), ModelFailure> {
        if json.trim_ascii_start().starts_with(b"[") { Err(Self::after_success(json)) } else { Ok(()) }
    }

    /// For an event that could not be read. Gateways put errors of their own into a stream.
    pub fn or_malformed(event: &str, cause: &serde_json::Error) -> ModelFailure {
        match serde_json::from_str::<Value>(event) {
            Ok(value) if value.get("error").is_some() => Self::after_success(event.as_bytes()),
            _ => malformed(cause),
        }
    }

    fn from_body(body: &[u8]) -> Self {
        let body: Value =
            serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
        let first = body.get(0).unwrap_or(&body);
        let outer = first.pointer("/choices/0").filter(|choice| !choice["error"].is_null()).unwrap_or(first);
        let error = outer.get("error").filter(|error| error.is_object()).unwrap_or(outer);
        let message = ["message", "error", "detail"].iter().find_map(|key| error.get(key)).unwrap_or(error);
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        Self {
            status: code.filter(|code| (400..600).contains(code)).and_then(|code| code.try_into().ok()),
            headers: HeaderMap::new(),
            message: strings(message).join(" "),
            words: strings(error).join(" ").to_lowercase(),
        }
    }

    /// Whether the server turned the request down because it does not know this field.
    pub fn refuses_field(&self, field: &str) -> bool {
        matches!(self.status, Some(StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY))
            && self.words.contains(field)
            && self.says(UNKNOWN_FIELD)
    }

    pub fn failure(&self) -> ModelFailure {
        let status = self.status.iter().map(StatusCode::to_string);
        let message = Some(self.message.clone()).filter(|message| !message.is_empty());
        ModelFailure { kind: self.kind(), detail: status.chain(message).collect::<Vec<_>>().join(": ") }
    }

    fn kind(&self) -> FailureKind {
        let status = self.status.map(|status| status.as_u16());
        if matches!(status, Some(401..=403)) || self.says(NEEDS_A_PERSON) {
            return FailureKind::Unauthorized;
        }
        if status == Some(413) || self.says(OVERFLOW) {
            return FailureKind::Overflow;
        }
        let transient = match (self.header("x-should-retry"), status) {
            (Some("true"), _) => true,
            (Some("false"), _) => false,
            (_, Some(status)) => matches!(status, 408 | 409 | 429 | 500..),
            (_, None) => !self.says(BAD_REQUEST),
        };
        let retry_after = self.retry_after();
        if !transient {
            FailureKind::Rejected { tokens: Tokens::default() }
        } else if status.map_or_else(|| self.says(&["rate_limit"]), |status| status == 429) {
            FailureKind::RateLimited { retry_after }
        } else {
            FailureKind::Unavailable { retry_after }
        }
    }

    fn retry_after(&self) -> Option<Span> {
        let number = |name, units_a_second: f64| {
            Duration::try_from_secs_f64(self.header(name)?.parse::<f64>().ok()? / units_a_second).ok()
        };
        let date = |name| httpdate::parse_http_date(self.header(name)?).ok();
        let until_date = || {
            // The server's own clock, where it gives it, so that skew does not matter.
            let now = date("date").unwrap_or_else(SystemTime::now);
            Some(date("retry-after")?.duration_since(now).unwrap_or_default())
        };
        number("retry-after-ms", 1000.0)
            .or_else(|| number("retry-after", 1.0))
            .or_else(until_date)
            .map(Span::from)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }
}

/// Every string in an error, but for those that echo the conversation, which could say anything.
fn strings(value: &Value) -> Vec<&str> {
    let is_echo = |key: &str| matches!(key, "input" | "failed_generation" | "flagged_input");
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| !is_echo(key)).flat_map(|(_, value)| strings(value)).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}
