//! Passes a sandboxed program's requests on to its provider, so that the program need not hold the key.
//!
//! It gets a stand-in, which opens only this relay, and only for as long as that lasts.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use reqwest::Url;
use tenure_http::Client;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::http::{CONNECT_TIMEOUT, POOL_IDLE};

const MOST_REQUEST_BYTES: usize = 64 << 20;

/// Dropping it closes it.
pub struct Relay {
    pub url: String,
    pub stand_in: String,
    _open: DropGuard,
}

struct Route {
    client: Client,
    provider: Url,
    timeout: Duration,
    stand_in: String,
    key: Box<dyn Fn() -> Option<String> + Send + Sync>,
}

impl Relay {
    /// `key` is asked for each request, since it can change.
    pub async fn open(
        provider: Url,
        timeout: Duration,
        key: impl Fn() -> Option<String> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let client = Client::new(CONNECT_TIMEOUT, POOL_IDLE);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let stand_in = format!("stand-in-{}", uuid::Uuid::new_v4().simple());
        let route = Route { client, provider, timeout, stand_in: stand_in.clone(), key: Box::new(key) };
        let router = axum::Router::new().fallback(pass_on).with_state(Arc::new(route));
        let closed = CancellationToken::new();
        let serving = axum::serve(listener, router).with_graceful_shutdown(closed.clone().cancelled_owned());
        tokio::spawn(serving.into_future());
        Ok(Self { url, stand_in, _open: closed.drop_guard() })
    }
}

async fn pass_on(
    State(route): State<Arc<Route>>,
    request: Request,
) -> Result<Response, (StatusCode, String)> {
    let (mut head, body) = request.into_parts();
    if !route.put_the_key_in(&mut head.headers) {
        return Err((
            StatusCode::UNAUTHORIZED,
            "the request lacks the key that Tenure gave this program".into(),
        ));
    }
    let url = route.address(head.uri.path(), head.uri.query());
    let url = url.ok_or((StatusCode::NOT_FOUND, "the path leads out of `base_url`".into()))?;
    let body = to_bytes(body, MOST_REQUEST_BYTES).await;
    let body = body.map_err(|error| (StatusCode::PAYLOAD_TOO_LARGE, error.to_string()))?;

    let (method, headers, timeout) = (head.method, end_to_end(head.headers), route.timeout);
    let reply = route.client.send(tenure_http::Request { method, url: &url, headers, body, timeout }).await;
    let reply = reply.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))?;
    let (status, headers) = (reply.status, end_to_end(reply.headers.clone()));
    let mut response = Response::new(Body::from_stream(reply.chunks()));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}

impl Route {
    /// Only into the headers that providers take keys in. They echo some others back.
    fn put_the_key_in(&self, headers: &mut HeaderMap) -> bool {
        let (key, mut has_a_key) = ((self.key)().unwrap_or_default(), false);
        for (_, value) in headers
            .iter_mut()
            .filter(|(name, _)| *name == "authorization" || name.as_str().ends_with("api-key"))
        {
            let scheme = value.to_str().ok().and_then(|text| text.strip_suffix(&self.stand_in));
            let scheme = scheme.filter(|scheme| scheme.is_empty() || scheme.eq_ignore_ascii_case("bearer "));
            if let Some(real) = scheme.and_then(|scheme| HeaderValue::try_from(format!("{scheme}{key}")).ok())
            {
                (*value, has_a_key) = (real, true);
            }
        }
        has_a_key
    }

    fn address(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let (mut url, base) = (self.provider.clone(), self.provider.path().trim_end_matches('/'));
        url.set_path(&format!("{base}{path}"));
        url.set_query(query.or(self.provider.query()));
        url.path().strip_prefix(base)?.starts_with('/').then_some(url)
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in [HOST, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
        headers.remove(name);
    }
    headers
}
