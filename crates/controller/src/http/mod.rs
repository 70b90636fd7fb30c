//! The HTTP API. Each route reads its request, calls the controller, and writes the reply.

mod console;
mod extract;
mod openapi;
mod pages;
mod routes;
mod session;
mod standing;
mod streams;
mod throng;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use tenure_core::access::Right::{Launch, Operate, Read, Settle};
use tenure_core::digest::Digest;
use tenure_core::fleet::NodeStatus;
use tenure_core::ids::{Name, PendingId, RunId};
use tenure_core::letter::Order;
use tenure_core::limits::Limits;
use tenure_core::pack::Manifest;
use tenure_core::view::{Pending, RunView};
use tenure_history::Until;

use self::extract::{Id, Key, Payload, Query, Raw, malformed};
use self::openapi::{Describe, Operation};
use self::pages::{Listing, Page};
use self::routes::Routes;
use crate::api::{self, ControlKind, ControlReply};
use crate::control::Directive;
use crate::launch::Terms;
use crate::past::Form;
use crate::{Caller, Controller, Error, Result, Tokens};

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Runs are far larger than the items of other lists.
const USUAL_PAGE_OF_RUNS: usize = 100;

#[derive(Clone)]
struct Api {
    controller: Arc<Controller>,
    tokens: Arc<Tokens>,
}

fn add_routes(routes: Routes, limits: Limits) -> Routes {
    // Bodies are larger than what they carry: base64 by a third, and JSON's escapes up to six times.
    let packs = limits.pack_bytes.saturating_mul(2).saturating_add(1 << 20);
    let others = limits.params_bytes.max(limits.result_bytes).saturating_mul(6).saturating_add(1 << 16);
    let routes = routes
        .with_bodies_up_to(packs)
        .add("POST /packs", Operate, "Publish a pack", publish)
        .with_bodies_up_to(limits.workspace_bytes)
        .add("POST /workspaces", Launch, "Store a workspace", store_workspace)
        .with_bodies_up_to(others)
        .add("GET /packs", Read, "List packs", revisions)
        .add("GET /packs/{id}", Read, "Show a pack's parameters", outline)
        .add("GET /runs", Read, "List runs", runs)
        .add("POST /runs", Launch, "Launch a run", launch)
        .add("GET /runs/{id}", Read, "Show a run", show)
        .add("GET /runs/{id}/status", Read, "Show a run's status", status)
        .add("GET /runs/{id}/diff", Read, "Download a patch", diff)
        .add("GET /runs/{id}/files", Read, "Download files", files)
        .add("POST /runs/{id}/fork", Launch, "Fork a run", fork)
        .add("POST /runs/{id}/rerun", Launch, "Rerun a run", rerun)
        .add("GET /v1/nodes", Read, "List nodes", nodes)
        .add("GET /rejected", Read, "List rejected messages", rejected)
        .add("GET /pending", Read, "List pending items", pending)
        .add("POST /pending/{id}", Settle, "Settle a pending item", settle);
    let routes = ControlKind::FOR_RUNS.into_iter().fold(routes, |routes, kind| {
        let handler =
            move |caller: Caller, api: State<Api>, id: Id<RunId>, key: Key, body: Payload<api::Steering>| {
                control(kind, caller, api, id, key, body)
            };
        routes
            .add(&format!("POST /runs/{{id}}/{kind}"), kind.right(), &format!("Send {kind}"), handler)
            .with_only_these_fields(kind.fields())
    });
    standing::add(tokens::add(session::add(streams::add(routes))), limits.params_bytes)
}

pub fn router(controller: Arc<Controller>, tokens: Arc<Tokens>) -> Router {
    let api = Api { controller, tokens };
    add_routes(Routes::new(api.clone()), api.controller.limits)
        .finish()
        .merge(console::routes())
        .method_not_allowed_fallback(async || {
            Error::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not take that method",
                "use one that `Allow` lists",
            )
        })
        .fallback(async || {
            Error::not_found("there is no such route", "the API is under /v1/projects/PROJECT")
        })
        .with_state(api)
}

/// For a node without the controller role.
pub fn no_api() -> Router {
    Router::new().fallback(async || {
        Error::not_found(
            "this node has no controller role, and so no API",
            "give --server the URL of one that has",
        )
    })
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = self.into_problem();
        let status = StatusCode::from_u16(problem.status).unwrap_or_default();
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, [(header::CONTENT_TYPE, "application/problem+json")], Json(problem))
            .into_response()
    }
}

type Reply<T> = Result<Json<T>>;

macro_rules! downloads {
    ($($name:ident: $media_type:literal),+) => {$(
        struct $name(Bytes);

        impl IntoResponse for $name {
            fn into_response(self) -> Response {
                ([(header::CONTENT_TYPE, $media_type)], self.0).into_response()
            }
        }

        impl Describe for $name {
            fn describe(operation: &mut Operation<'_>) {
                operation.gives($media_type, serde_json::json!({}));
            }
        }
    )+};
}

downloads!(Patch: "text/x-diff", Archive: "application/x-tar");

async fn publish(
    caller: Caller,
    State(api): State<Api>,
    Payload(upload): Payload<api::PackUpload>,
) -> Reply<api::Revision> {
    api.controller.publish(&caller.project, upload).await.map(Json)
}

async fn revisions(
    caller: Caller,
    State(api): State<Api>,
    listing: Listing<api::PacksQuery>,
) -> Result<Page<api::Revision>> {
    let mut all = api.controller.revisions(&caller.project).await?;
    all.retain(|each| listing.filter.name.as_ref().is_none_or(|name| *name == each.name));
    Ok(listing.paging.cut(all, |api::Revision { name, revision }| format!("{name}.{revision}")))
}

async fn outline(caller: Caller, State(api): State<Api>, Id(name): Id<Name>) -> Reply<api::PackOutline> {
    let Manifest { name, revision, params, .. } = api.controller.manifest(&caller.project, &name).await?;
    Ok(Json(api::PackOutline { name, revision, params }))
}

async fn store_workspace(
    caller: Caller,
    State(api): State<Api>,
    Raw(snapshot): Raw,
) -> Reply<api::StoredWorkspace> {
    api.controller.store_workspace(&caller.project, snapshot).await.map(Json)
}

async fn launch(
    caller: Caller,
    State(api): State<Api>,
    Query(wait): Query<api::Wait>,
    Key(key): Key,
    Payload(request): Payload<api::LaunchRequest>,
) -> Reply<RunView> {
    api.controller.launch(terms(caller, key, &wait), request).await.map(Json)
}

async fn fork(
    caller: Caller,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(wait): Query<api::Wait>,
    Key(key): Key,
    Payload(request): Payload<api::ForkRequest>,
) -> Reply<RunView> {
    api.controller.fork(terms(caller, key, &wait), run, request).await.map(Json)
}

async fn rerun(
    caller: Caller,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(wait): Query<api::Wait>,
    Key(key): Key,
    Payload(request): Payload<api::RerunRequest>,
) -> Reply<RunView> {
    api.controller.rerun(terms(caller, key, &wait), run, request).await.map(Json)
}

fn terms(caller: Caller, key: Option<String>, wait: &api::Wait) -> Terms {
    Terms { caller, key, wait: patience(wait) }
}

fn patience(wait: &api::Wait) -> Option<Duration> {
    wait.wait.map(|wait| LONGEST_WAIT.min(wait.into()))
}

async fn runs(
    caller: Caller,
    State(api): State<Api>,
    Listing { filter, paging }: Listing<api::RunsQuery>,
) -> Result<Page<RunView>> {
    let after = paging.after().map(str::parse).transpose().map_err(|cause: String| malformed(&cause))?;
    let limit = paging.limit_or(USUAL_PAGE_OF_RUNS);
    let runs = api.controller.runs(&caller.project, filter, after, limit + 1).await?;
    Ok(paging.page(runs, limit, |run| run.id.to_string()))
}

async fn show(
    caller: Caller,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(wait): Query<api::Wait>,
) -> Reply<RunView> {
    api.controller.show(&caller.project, run, patience(&wait)).await.map(Json)
}

async fn status(
    caller: Caller,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(wait): Query<api::Wait>,
) -> Reply<api::Glance> {
    let patience = patience(&wait).unwrap_or_default();
    api.controller.glance(&caller.project, run, Until::Notified, patience).await.map(Json)
}

async fn diff(
    caller: Caller,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(query): Query<api::FilesQuery>,
) -> Result<Patch> {
    api.controller.files(&caller.project, run, query, Form::Patch).await.map(Patch)
}

async fn files(
    caller: Caller,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(query): Query<api::FilesQuery>,
) -> Result<Archive> {
    api.controller.files(&caller.project, run, query, Form::Archive).await.map(Archive)
}

async fn control(
    kind: ControlKind,
    caller: Caller,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Key(key): Key,
    Payload(steering): Payload<api::Steering>,
) -> Reply<ControlReply> {
    let (agent, order) = steering.into_order(kind)?;
    api.controller.control(&caller, Directive { run, agent, order, key }).await.map(Json)
}

async fn nodes(State(api): State<Api>) -> Reply<Vec<NodeStatus>> {
    api.controller.nodes().await.map(Json)
}

async fn rejected(
    caller: Caller,
    State(api): State<Api>,
    listing: Listing<api::RejectedQuery>,
) -> Result<Page<api::Rejection>> {
    let mut all = api.controller.rejections(&caller.project).await?;
    all.retain(|each| listing.filter.since.is_none_or(|since| each.at >= since));
    Ok(listing.paging.cut(all, |each| format!("{:016}.{:.12}", each.at.millis(), Digest::of_value(each))))
}

async fn pending(
    caller: Caller,
    State(api): State<Api>,
    listing: Listing<api::PendingQuery>,
) -> Result<Page<Pending>> {
    let mut all = api.controller.pending(&caller.project, listing.filter.run).await?;
    all.retain(|each| listing.filter.kind.is_none_or(|kind| kind == each.kind));
    Ok(listing.paging.cut(all, |each| format!("{:016}.{}", each.since.millis(), each.id)))
}

async fn settle(
    caller: Caller,
    State(api): State<Api>,
    Id(id): Id<PendingId>,
    Key(key): Key,
    Payload(word): Payload<api::Word>,
) -> Reply<ControlReply> {
    let (run, order) = (api.controller.run_of(&caller, id).await?, Order::Settle(id, word.into()));
    api.controller.control(&caller, Directive { run, agent: None, order, key }).await.map(Json)
}
