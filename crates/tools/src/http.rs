//! HTTP tools. Each request is sent at most once, and its end says whether the server may have acted.

use std::time::Duration;

use tenure_core::operation::{HttpRequest, RequestEnd};
use tenure_http::header::{HeaderName, HeaderValue};
use tenure_http::{Client, Error, HeaderMap, Method, Request};

use crate::clip::{self, MOST_BYTES};

/// Below the keep-alive of common servers, of which the shortest is two seconds. A request that
/// meets a closing connection is `Broken`, and may need a person to settle it.
pub(crate) const POOL_IDLE: Duration = Duration::from_secs(1);

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct HttpTools(Client);

impl Default for HttpTools {
    fn default() -> Self {
        Self(Client::new(CONNECT_TIMEOUT, POOL_IDLE))
    }
}

impl HttpTools {
    pub async fn send(&self, request: HttpRequest) -> RequestEnd {
        let timeout = request.timeout;
        self.exchange(request).await.unwrap_or_else(|error| match error {
            Error::Unsendable(cause) => RequestEnd::NotSent(cause),
            Error::Unconnected(cause) => RequestEnd::NotSent(format!("cannot connect: {cause}")),
            Error::TimedOut => RequestEnd::Broken(format!("no whole reply within {timeout}")),
            Error::Broken(cause) => RequestEnd::Broken(cause),
        })
    }

    async fn exchange(&self, request: HttpRequest) -> Result<RequestEnd, Error> {
        let HttpRequest { method, url, headers, body, timeout } = request;
        let method = Method::from_bytes(method.as_bytes())
            .map_err(|_| Error::Unsendable(format!("`{method}` is not an HTTP method")))?;
        let (headers, body) =
            (header_map(headers).map_err(Error::Unsendable)?, body.unwrap_or_default().into());
        let mut response =
            self.0.send(Request { method, url: &url, headers, body, timeout: timeout.into() }).await?;
        let mut body = Vec::new();
        while body.len() <= MOST_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(RequestEnd::Replied { status: response.status.as_u16(), body: clip::bounded_text(body) })
    }
}

pub(crate) fn header_map(headers: Vec<(String, String)>) -> Result<HeaderMap, String> {
    // The client adds a few of its own.
    let mut map = HeaderMap::with_capacity(headers.len() + 3);
    for (name, value) in headers {
        match (HeaderName::try_from(&name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) => map.append(name, value),
            _ => return Err(format!("the header `{name}` is not valid")),
        };
    }
    Ok(map)
}
