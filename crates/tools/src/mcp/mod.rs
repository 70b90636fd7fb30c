//! A connection to one MCP server. Each call is sent at most once, and its end says whether the server may have acted.
//!
//! It offers the server nothing: no model, no roots, and nobody to ask.

mod content;
mod failure;
mod greeting;
mod web;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use reqwest::Url;
use rmcp::model::{CallToolRequestParams, MetaObject, RequestMetaObject};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::Map;
use tenure_core::operation::{CommandLine, McpCall, McpEnd, McpTool};
use tenure_core::time::Span;

use self::greeting::{Service, Ungreeted, greet, over_http, over_stdio};
use crate::http::header_map;
use crate::{LastWords, Place, Resident, Sandbox, clip};

/// Where in a call's `_meta` the server finds the key that is the same for every try.
const KEY_FIELD: &str = "tenure/idempotency-key";
/// How often a broken stream of events is asked to go on. That repeats no call.
const STREAM_RESUMPTIONS: usize = 2;
const LAST_WORDS_BYTES: usize = 2_000;

/// Dropping it ends the session, and kills the server if it is a process of ours.
pub struct McpClient {
    service: Service,
    process: Mutex<Option<Resident>>,
    is_remote: bool,
    is_spent: AtomicBool,
}

impl McpClient {
    /// Starts a server in the sandbox, and gives its tools.
    pub async fn start(
        sandbox: &Sandbox,
        command: CommandLine,
        place: Place<'_>,
    ) -> Result<(Self, Vec<McpTool>), String> {
        let command = &command;
        over_stdio(|lifecycle| async move {
            let started = sandbox.start(command.clone(), place).await;
            let (process, stdio) = started.map_err(|error| Ungreeted::for_good(error.to_string()))?;
            match greet(stdio.into_split(), lifecycle, command.timeout).await {
                Ok((service, tools)) => Ok((Self::new(service, Some(process)), tools)),
                Err(fault) => {
                    Err(Ungreeted { reason: with_last_words(fault.reason, process.end().await), ..fault })
                }
            }
        })
        .await
    }

    /// Reaches a server over streamable HTTP, and gives its tools.
    pub async fn connect(
        url: Url,
        headers: Vec<(String, String)>,
        timeout: Span,
    ) -> Result<(Self, Vec<McpTool>), String> {
        let (client, headers) = (web::client_for(&url).await?, header_map(headers)?);
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
            // It would send the call again, and only the journal may decide that.
            .reinit_on_expired_session(false);
        let mut resumptions = ExponentialBackoff::default();
        resumptions.max_times = Some(STREAM_RESUMPTIONS);
        config.retry_config = Arc::new(resumptions);
        let connect = |lifecycle| {
            greet(
                StreamableHttpClientTransport::with_client(client.clone(), config.clone()),
                lifecycle,
                timeout,
            )
        };
        let (service, tools) = over_http(connect).await?;
        Ok((Self::new(service, None), tools))
    }

    fn new(service: Service, process: Option<Resident>) -> Self {
        Self {
            service,
            is_remote: process.is_none(),
            process: Mutex::new(process),
            is_spent: AtomicBool::new(false),
        }
    }

    /// Whether the next call needs a new connection.
    pub fn is_spent(&self) -> bool {
        self.is_spent.load(Ordering::Relaxed) || self.service.is_transport_closed()
    }

    /// Kills the server if it is a process of ours, and blocks for the moment that this takes.
    pub fn kill(&self) {
        drop(self.take_process());
    }

    fn take_process(&self) -> Option<Resident> {
        self.process.lock().take().inspect(|_| self.is_spent.store(true, Ordering::Relaxed))
    }

    /// A call that breaks or is dropped takes the server's process with it, so that it cannot go on unseen.
    pub async fn call(&self, McpCall { tool, arguments, key, timeout }: McpCall) -> McpEnd {
        let mut params = CallToolRequestParams::new(tool).with_arguments(arguments);
        let meta = Map::from_iter([(KEY_FIELD.into(), key.to_string().into())]);
        params.meta = Some(RequestMetaObject(MetaObject(meta)));

        let unfinished = KillOnDrop(self);
        let answer = tokio::time::timeout(timeout.into(), self.service.call_tool(params)).await;
        std::mem::forget(unfinished);
        let (end, is_session_sound) = match answer {
            Ok(Ok(result)) => return content::read(result),
            Ok(Err(error)) => failure::of_a_call(&error, self.is_remote),
            Err(_) => (McpEnd::Broken(format!("no answer within {timeout}")), false),
        };
        let McpEnd::Broken(reason) = end else {
            // A process has no session to lose.
            self.is_spent.fetch_or(!is_session_sound && self.is_remote, Ordering::Relaxed);
            return end;
        };
        self.is_spent.store(true, Ordering::Relaxed);
        McpEnd::Broken(match self.take_process() {
            Some(process) => with_last_words(reason, process.end().await),
            None => reason,
        })
    }
}

struct KillOnDrop<'a>(&'a McpClient);

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        self.0.kill();
    }
}

fn with_last_words(mut reason: String, LastWords { code, stderr }: LastWords) -> String {
    if code != 137 {
        reason += &format!(" (exit code {code})");
    }
    let stderr = stderr.trim().as_bytes();
    let last = match stderr.len().checked_sub(LAST_WORDS_BYTES) {
        Some(excess) => clip::whole_end(&stderr[excess..]),
        None => stderr,
    };
    if last.is_empty() {
        reason
    } else {
        format!("{reason}; it last said: {}", String::from_utf8_lossy(last))
    }
}
