//! The HTTP client of model and tool calls. It sends a request at most once, follows no redirect, and says
//! whether the server may have seen a request that failed.
//!
//! It is hyper's, without a task for each connection: the caller drives the connection that it is using. A turn
//! is little more than two requests, and handing each to another task and back cost a quarter of it.

mod dial;
mod line;
mod pool;
#[cfg(test)]
mod tests;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::{Stream, stream};
use http::header::{ACCEPT, AUTHORIZATION, HOST, USER_AGENT};
pub use http::{HeaderMap, Method, StatusCode, header};
use http::{HeaderValue, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use tokio::time::{Sleep, sleep};
use url::{Position, Url};

use self::dial::Dialer;
pub use self::dial::install_cryptography;
use self::line::Line;
use self::pool::Pool;

pub const USER_AGENT_TEXT: &str = concat!("tenure/", env!("CARGO_PKG_VERSION"));

/// None names the URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was sent, and nothing could be.
    #[error("{0}")]
    Unsendable(String),
    /// Nothing was sent.
    #[error("{0}")]
    Unconnected(String),
    #[error("it timed out")]
    TimedOut,
    #[error("{0}")]
    Broken(String),
}

pub struct Client {
    dialer: Dialer,
    pool: Arc<Pool>,
}

pub struct Request<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// For all of it, up to the end of the response's body.
    pub timeout: Duration,
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    /// None once the body has ended.
    line: Option<Box<Line>>,
    pool: Arc<Pool>,
    deadline: Pin<Box<Sleep>>,
}

impl Client {
    /// A connection is reused for as long as `idle_timeout`. Proxies are those that the environment names.
    pub fn new(connect_timeout: Duration, idle_timeout: Duration) -> Self {
        Self::through(Matcher::from_env(), connect_timeout, idle_timeout)
    }

    fn through(proxies: Matcher, connect_timeout: Duration, idle_timeout: Duration) -> Self {
        Self { dialer: Dialer::new(proxies, connect_timeout), pool: Pool::new(idle_timeout) }
    }

    pub async fn send(&self, request: Request<'_>) -> Result<Response, Error> {
        let Request { method, url, mut headers, body, timeout } = request;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::Unsendable("the URL's scheme is neither http nor https".into()));
        }
        let mut deadline = Box::pin(sleep(timeout));
        let pooled = self.pool.take(origin(url));
        let mut may_be_stale = pooled.is_some();
        let mut line = match pooled {
            Some(line) => line,
            None => Box::pin(self.dialer.dial(url, deadline.deadline())).await?,
        };
        headers.entry(HOST).or_insert_with(|| line.host.clone());
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT_TEXT));
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        if let Some(login) = login_in(url) {
            headers.entry(AUTHORIZATION).or_insert(login);
        }
        let mut request = http::Request::new(Full::new(body));
        *request.uri_mut() = line.target(url, &mut headers)?;
        (*request.method_mut(), *request.headers_mut()) = (method, headers);

        let (head, body) = loop {
            let answer = line.send(request);
            let mut failure = match line.drive(answer, &mut deadline).await? {
                Ok(response) => break response.into_parts(),
                Err(failure) => failure,
            };
            // hyper hands a request back only if it has written none of it.
            request = match failure.take_message() {
                None => return Err(broken(failure.into_error())),
                Some(unsent) if std::mem::take(&mut may_be_stale) => unsent,
                Some(_) => return Err(Error::Unconnected(root_cause(&failure.into_error()))),
            };
            line = Box::pin(self.dialer.dial(url, deadline.deadline())).await?;
        };
        let (status, headers, pool) = (head.status, head.headers, self.pool.clone());
        Ok(Response { status, headers, body, line: Some(line), pool, deadline })
    }
}

impl Response {
    /// The next part of the body. None at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(line) = &mut self.line {
            match line.drive(self.body.frame(), &mut self.deadline).await?.transpose().map_err(broken)? {
                Some(frame) if frame.is_data() => return Ok(frame.into_data().ok()),
                Some(_trailers) => {}
                None => self.line.take().into_iter().for_each(|line| self.pool.keep(line)),
            }
        }
        Ok(None)
    }

    pub fn chunks(self) -> impl Stream<Item = Result<Bytes, Error>> {
        stream::try_unfold(self, async |mut response| {
            Ok(response.chunk().await?.map(|chunk| (chunk, response)))
        })
    }
}

/// A reader of events stops at the last one, which the end of the body has usually come with.
impl Drop for Response {
    fn drop(&mut self) {
        self.line.take().into_iter().for_each(|line| self.pool.keep(line));
    }
}

fn origin(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

fn login_in(url: &Url) -> Option<HeaderValue> {
    let password = url.password().or((!url.username().is_empty()).then_some(""))?;
    let login: Vec<u8> = percent_decode_str(&format!("{}:{password}", url.username())).collect();
    let mut header = HeaderValue::try_from(format!("Basic {}", STANDARD.encode(login))).ok()?;
    header.set_sensitive(true);
    Some(header)
}

fn uri(text: &str) -> Result<Uri, Error> {
    text.parse().map_err(|error| Error::Unsendable(format!("the URL is not valid ({error})")))
}

fn broken(error: hyper::Error) -> Error {
    Error::Broken(root_cause(&error))
}

pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(deeper) = error.source() {
        error = deeper;
    }
    error.to_string()
}
