//! The HTTP route to one endpoint.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tenure_core::conversation::{FailureKind, ModelFailure};
use tenure_core::redact::Redactor;
use tenure_core::text;
use tenure_http::header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue, SERVER};
use tenure_http::{Client, Method, Request, Response};
use url::Url;

use crate::endpoint::{Credentials, Endpoint, Header};
use crate::failure;
use crate::wire::Wire;

const DETAIL_BYTES: usize = 500;
/// Anything shorter is a placeholder or a version, and hiding it would garble the message.
const SHORTEST_SECRET: usize = 4;

pub struct Transport {
    client: Arc<Client>,
    url: Url,
    headers: HeaderMap,
    timeout: Duration,
    streams: bool,
    /// llama.cpp hangs up after each stream while it advertises keep-alive, which breaks the next
    /// call. So a stream's connection is not reused until the server is known to be another.
    keeps_alive: AtomicBool,
}

impl Transport {
    pub fn new(client: Arc<Client>, endpoint: &Endpoint, wire: &dyn Wire) -> Self {
        let mut url = endpoint.base_url.clone();
        let base = endpoint.base_url.path().trim_end_matches('/');
        url.set_path(&format!("{base}/{}", wire.path(base)));
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for &(name, value) in wire.headers() {
            headers.insert(name, HeaderValue::from_static(value));
        }
        for Header(name, value) in &endpoint.headers {
            headers.insert(name, value.clone());
        }
        Self {
            client,
            url,
            headers,
            timeout: endpoint.timeout.into(),
            streams: endpoint.stream,
            keeps_alive: AtomicBool::new(false),
        }
    }

    /// Sends `json` once, and gives the response whatever its status. The time-out covers its body too.
    pub async fn post(&self, json: Vec<u8>, credentials: &Credentials) -> Result<Response, ModelFailure> {
        let (url, headers, timeout) = (&self.url, self.headers(credentials)?, self.timeout);
        let sent = self
            .client
            .send(Request { method: Method::POST, url, headers, body: json.into(), timeout })
            .await;
        let response = sent.map_err(|error| failure::unanswered(error, &self.url))?;
        if self.streams && response.status.is_success() {
            let is_llama = response.headers.get(SERVER).is_some_and(|server| server == "llama.cpp");
            self.keeps_alive.store(!is_llama, Relaxed);
        }
        Ok(response)
    }

    fn headers(&self, credentials: &Credentials) -> Result<HeaderMap, ModelFailure> {
        let mut headers = self.headers.clone();
        if self.streams && !self.keeps_alive.load(Relaxed) {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let bearer = api_key(credentials).map(|key| Header::new("authorization", &format!("Bearer {key}")));
        let secret = credentials.headers.iter().map(|(name, value)| Header::new(name, value));
        for header in bearer.into_iter().chain(secret) {
            let Header(name, mut value) =
                header.map_err(|detail| ModelFailure { kind: FailureKind::Unauthorized, detail })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// Makes a failure fit to store and show: one short line, without the credentials that servers echo.
    pub fn presentable(&self, failure: ModelFailure, credentials: &Credentials) -> ModelFailure {
        let user_info = [self.url.username(), self.url.password().unwrap_or_default()];
        let user_info = user_info.map(|part| percent_decode_str(part).decode_utf8_lossy());
        let in_url: Vec<_> = self.url.query_pairs().map(|(_, value)| value).chain(user_info).collect();
        let in_headers = credentials.headers.iter().map(|(_, value)| value.as_str());
        let secrets = in_url.iter().map(AsRef::as_ref).chain(api_key(credentials)).chain(in_headers);
        // Redact before cutting, or the start of a key could be left at the end.
        let clean = Redactor::new(secrets.filter(|s| s.len() >= SHORTEST_SECRET)).redacted(failure.detail);
        let words = clean.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty());
        let mut detail = words.collect::<Vec<_>>().join(" ");
        if detail.len() > DETAIL_BYTES {
            detail = format!("{}…", text::head(&detail, DETAIL_BYTES));
        }
        ModelFailure { kind: failure.kind, detail }
    }
}

fn api_key(credentials: &Credentials) -> Option<&str> {
    credentials.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty())
}
