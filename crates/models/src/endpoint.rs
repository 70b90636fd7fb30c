//! Where a provider's model is, and how to call it.

use std::fmt;
use std::num::NonZeroUsize;

use serde::Deserialize;
use tenure_core::conversation::Provider;
use tenure_core::time::Span;
use tenure_http::header::{HeaderName, HeaderValue};
use url::Url;

use crate::json::Fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Api {
    /// OpenAI's Chat Completions, which most other servers imitate.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Anthropic's Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub api: Api,
    /// What comes before the API's own path, such as `https://api.openai.com/v1`. Its query is kept.
    pub base_url: Url,
    pub model: String,
    pub max_output_tokens: u32,
    pub stream: bool,
    /// Whether requests ask for their prompts to be cached, where the API has a way to.
    pub prompt_cache: bool,
    /// These take the place of any of the same name that would be sent.
    pub headers: Vec<Header>,
    pub body: ExtraFields,
    /// Calls beyond this many wait for their admission.
    pub max_concurrent: Option<NonZeroUsize>,
    /// For a whole call, from when it is sent.
    pub timeout: Span,
}

impl Endpoint {
    pub fn provider(&self) -> Provider {
        let name = format!("{} at {}", self.api, self.base_url.origin().ascii_serialization());
        Provider { name, binds_reasoning: self.api == Api::Anthropic }
    }
}

/// What is secret about a call. It is given anew each time, since it can change.
#[derive(Default)]
pub struct Credentials {
    pub api_key: Option<String>,
    /// Names and values.
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Header(pub(crate) HeaderName, pub(crate) HeaderValue);

impl Header {
    pub fn new(name: &str, value: &str) -> Result<Self, String> {
        let parsed = HeaderName::try_from(name)
            .map_err(|_| format!("`{name}` is not a header's name; use letters, digits and `-`"))?;
        if matches!(parsed.as_str(), "content-length" | "transfer-encoding" | "accept-encoding") {
            return Err(format!("the header `{name}` would garble requests or replies; leave it out"));
        }
        let value = HeaderValue::try_from(value).map_err(|_| {
            format!("the value for `{name}` holds a line break or another control character; take it out")
        })?;
        Ok(Self(parsed, value))
    }
}

/// Fields that an operator adds to every request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Fields")]
pub struct ExtraFields(pub(crate) Fields);

impl TryFrom<Fields> for ExtraFields {
    type Error = String;

    /// Refuses those that would slip past the budget, the pack or the journal.
    fn try_from(fields: Fields) -> Result<Self, String> {
        for name in fields.keys() {
            let fix = match name.as_str() {
                "model" | "stream" => &format!("set `{name}` beside `body`"),
                "max_tokens" | "max_completion_tokens" | "max_output_tokens" => {
                    "set `max_output_tokens` beside `body`"
                }
                "system" | "instructions" | "tools" => {
                    "give the agent its instructions and tools in the pack"
                }
                "messages" | "input" | "previous_response_id" | "conversation" | "background" | "n" => {
                    "leave it out, since Tenure keeps the conversation and asks for one reply at a time"
                }
                _ => continue,
            };
            return Err(format!("`body` cannot set `{name}`; {fix}"));
        }
        Ok(Self(fields))
    }
}
