//! The one way to add a route. It cannot be served without a guard, nor without its part of the OpenAPI document.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::handler::Handler;
use axum::http::{Method, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{MethodRouter, get, on};
use bytes::Bytes;
use tenure_core::access::Right;

use super::Api;
use super::extract::{from_path, token_of};
use super::openapi::{Described, Document};
use super::throng::Throng;
use crate::Result;

pub struct Routes {
    api: Api,
    router: Router<Api>,
    document: Document,
    body_bytes: usize,
}

impl Routes {
    pub fn new(api: Api) -> Self {
        Self { api, router: Router::new(), document: Document::new(), body_bytes: 0 }
    }

    /// For the routes that are added from now on.
    pub fn with_bodies_up_to(self, body_bytes: usize) -> Self {
        Self { body_bytes, ..self }
    }

    /// `route` is a method and a path, which is a project's unless it starts with `/v1`.
    pub fn add<H, T>(self, route: &str, right: Right, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Api> + Described<T>,
        T: 'static,
    {
        self.add_for(route, Some(right), summary, handler)
    }

    /// For a request that proves itself by its signature.
    pub fn add_without_token<H, T>(self, route: &str, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Api> + Described<T>,
        T: 'static,
    {
        self.add_for(route, None, summary, handler)
    }

    fn add_for<H, T>(mut self, route: &str, right: Option<Right>, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Api> + Described<T>,
        T: 'static,
    {
        let (method, path) = route.split_once(' ').expect("a route has a method");
        let filter = method.parse::<Method>().ok().and_then(|method| method.try_into().ok());
        let path =
            if path.starts_with("/v1") { path.into() } else { format!("/v1/projects/{{project}}{path}") };
        self.document.add(method, &path, right, summary, H::describe);
        self.serve(&path, right, on(filter.expect("axum knows the method"), handler))
    }

    fn serve(self, path: &str, right: Option<Right>, handler: MethodRouter<Api>) -> Self {
        let (api, body_bytes, in_a_project) = (self.api.clone(), self.body_bytes, path.contains("{project}"));
        let guard = Arc::new(Guard { api, right, in_a_project, body_bytes, throng: Arc::default() });
        let handler = handler.route_layer(from_fn_with_state(guard, admit));
        Self { router: self.router.route(path, handler), ..self }
    }

    /// For the last route, if its handler serves others too. See [`Document::narrow_last_body`].
    pub fn with_only_these_fields(mut self, (needed, optional): (&[&str], &[&str])) -> Self {
        self.document.narrow_last_body(needed, optional);
        self
    }

    pub fn finish(self) -> Router<Api> {
        let document = Bytes::from(self.document.finish().to_string());
        let serve = async move || ([(header::CONTENT_TYPE, "application/json")], document);
        self.router.route("/openapi.json", get(serve))
    }
}

struct Guard {
    api: Api,
    right: Option<Right>,
    in_a_project: bool,
    body_bytes: usize,
    throng: Arc<Throng>,
}

/// Comes before the handler, so nothing else of a stranger's request is read.
async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Result<Response> {
    let ((mut parts, body), mut project) = (request.into_parts(), None);
    if let Some(right) = guard.right {
        let token = token_of(&parts.headers).unwrap_or_default();
        let bearer = guard.api.tokens.identify(&token).await?;
        if guard.in_a_project {
            let caller = bearer.in_project(from_path(&mut parts, "project").await?)?;
            project = Some(caller.project.clone());
            parts.extensions.insert(caller);
        }
        bearer.require(right)?;
        parts.extensions.insert(bearer);
    } else {
        // Only a project with a secret can take a webhook, so a stranger cannot make up more lanes.
        let named = from_path(&mut parts, "project").await.ok();
        project = named.filter(|named| !guard.api.controller.vault.secrets().of(named).is_empty());
    }
    let _place = guard.throng.enter(project, &parts.headers, guard.body_bytes)?;
    let mut request = Request::from_parts(parts, body);
    DefaultBodyLimit::max(guard.body_bytes).apply(&mut request);
    Ok(next.run(request).await)
}
