//! Reads the parts of a request. Whatever is wrong with one becomes a problem document.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::json;
use tenure_core::ids::Name;
use tenure_core::mistake::Mistake;
use tokio::time::timeout;

use super::openapi::{Describe, Operation};
use super::{Api, session};
use crate::launch::read_key;
use crate::tokens::Bearer;
use crate::{Caller, Error, Result};

/// For a body, which keeps a place in its route's throng until it has come. It can be a whole workspace.
const PATIENCE: Duration = Duration::from_secs(3600);
/// The same with no token, as for a webhook. GitHub itself gives up after this long.
const PATIENCE_WITH_STRANGERS: Duration = Duration::from_secs(10);

/// A bearer token, or else that of the console's session. It is still to be checked.
pub fn token_of(request: &HeaderMap) -> Option<Cow<'_, str>> {
    let given = request.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    // Any other scheme is meant for a proxy in front.
    match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, token)) => Some(token.trim().into()),
        None => session::token(request).map(Cow::from),
    }
}

/// The route's guard has put it there.
fn admitted<T: Clone + Send + Sync + 'static>(parts: &Parts) -> Result<T> {
    let missing =
        || Error::new(StatusCode::INTERNAL_SERVER_ERROR, "this route has no guard", "report this bug");
    parts.extensions.get().cloned().ok_or_else(missing)
}

impl FromRequestParts<Api> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        admitted(parts)
    }
}

impl FromRequestParts<Api> for Bearer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        admitted(parts)
    }
}

/// The same request with the same key acts once.
pub struct Key(pub Option<String>);

impl FromRequestParts<Api> for Key {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        let key = parts.headers.get("idempotency-key").map(|key| read_key(key.as_bytes()));
        Ok(Self(key.transpose()?))
    }
}

/// For a request that proves itself by its signature.
pub struct Project(pub Name);

impl FromRequestParts<Api> for Project {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        from_path(parts, "project").await.map(Self)
    }
}

pub struct Id<T>(pub T);

impl<T: FromStr<Err = String>> FromRequestParts<Api> for Id<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        from_path(parts, "id").await.map(Self)
    }
}

pub async fn from_path<T: FromStr<Err = String>>(parts: &mut Parts, name: &str) -> Result<T> {
    let params = RawPathParams::from_request_parts(parts, &()).await.ok();
    let text = params.iter().flatten().find(|(key, _)| *key == name).map_or("", |(_, value)| value);
    text.parse().map_err(|message: String| {
        let Mistake { cause, fix, .. } = Mistake::from_message(&message);
        Error::not_found(cause, fix)
    })
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Api> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        parse_query(&parts.uri).map(Self)
    }
}

pub fn parse_query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    let query = axum::extract::Query::try_from_uri(uri);
    query.map(|query| query.0).map_err(|rejection| malformed(&rejection.body_text()))
}

pub struct Raw(pub Bytes);

impl FromRequest<Api> for Raw {
    type Rejection = Error;

    async fn from_request(request: Request, api: &Api) -> Result<Self> {
        let is_a_strangers = request.extensions().get::<Bearer>().is_none();
        let patience = if is_a_strangers { PATIENCE_WITH_STRANGERS } else { PATIENCE };
        let read = timeout(patience, Bytes::from_request(request, api)).await.map_err(|_| {
            let cause = format!("the request's body did not arrive within {} seconds", patience.as_secs());
            Error::new(StatusCode::REQUEST_TIMEOUT, cause, "send it again")
        })?;
        read.map(Self).map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let fix = "make it smaller, or raise `params_bytes`, `pack_bytes` or `workspace_bytes` under [limits] in the node's config";
                Error::new(status, "the request is past the limit on its size", fix)
            }
            _ => malformed(&rejection.body_text()),
        })
    }
}

/// A JSON body, whatever its `Content-Type` says: `curl -d` gives the wrong one. An empty body is `{}`.
pub struct Payload<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Api> for Payload<T> {
    type Rejection = Error;

    async fn from_request(request: Request, api: &Api) -> Result<Self> {
        let Raw(body) = Raw::from_request(request, api).await?;
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        // Serde would take an array's items for the fields, in their order.
        if json.trim_ascii_start().starts_with(b"[") {
            return Err(malformed("the body is an array, and this route takes an object"));
        }
        serde_json::from_slice(if json.is_empty() { b"{}" } else { json })
            .map(Self)
            .map_err(|error| malformed(&format!("the body is not what this route takes: {error}")))
    }
}

pub fn malformed(cause: &str) -> Error {
    Error::new(
        StatusCode::BAD_REQUEST,
        format!("{cause:.500}"),
        "correct the request; /openapi.json has its form",
    )
}

impl Describe for Caller {}

impl Describe for Bearer {}

impl Describe for Project {}

impl Describe for Key {
    fn describe(operation: &mut Operation<'_>) {
        operation.parameter::<String>(
            "header",
            "Idempotency-Key",
            "The same request with the same key acts once.",
        );
    }
}

impl<T: JsonSchema> Describe for Id<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.parameter::<T>("path", "id", "Its id, or its name.");
    }
}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.query::<T>();
    }
}

impl Describe for Raw {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes("application/octet-stream", json!({"type": "string", "format": "binary"}), true);
    }
}

impl<T: DeserializeOwned + JsonSchema> Describe for Payload<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.request_schema::<T>();
        operation.takes("application/json", schema, serde_json::from_str::<T>("{}").is_err());
    }
}
