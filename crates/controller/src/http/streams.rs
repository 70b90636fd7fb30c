//! The routes whose replies go on as a run does. Each ends when its token does.

use std::future::ready;
use std::io;
use std::marker::PhantomData;

use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tenure_core::access::Right::Read;
use tenure_core::ids::{RunId, UnitId};
use tenure_core::story::{LiveText, LogLine};

use super::extract::{Id, Query, malformed};
use super::openapi::{Describe, Operation};
use super::{Api, Routes};
use crate::api::{EventsQuery, Follow, LogsQuery};
use crate::bookmark::Bookmark;
use crate::tokens::Bearer;
use crate::{Caller, Error, Result};

/// The name and the id of the event after a run's last line.
const END: &str = "end";

pub fn add(routes: Routes) -> Routes {
    routes
        .add("GET /runs/{id}/logs", Read, "Read a run's log", logs)
        .add("GET /runs/{id}/live", Read, "Follow a run's live text", live_text)
        .add("GET /runs/{id}/events", Read, "Follow a run's events", events)
}

async fn logs(
    caller: Caller,
    bearer: Bearer,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(query): Query<LogsQuery>,
) -> Result<Lines<LogLine>> {
    let batches = api.controller.clone().logs(caller.project, run, query).await?;
    Ok(Lines::of(while_admitted(api, bearer, batches)))
}

async fn live_text(
    caller: Caller,
    bearer: Bearer,
    State(api): State<Api>,
    Id(run): Id<RunId>,
) -> Result<Lines<LiveText>> {
    let pieces = api.controller.clone().live_text(caller.project, run).await?;
    Ok(Lines::of(while_admitted(api, bearer, pieces.map(|piece| Ok(vec![piece])))))
}

async fn events(
    caller: Caller,
    bearer: Bearer,
    State(api): State<Api>,
    Id(run): Id<RunId>,
    Query(EventsQuery { agent }): Query<EventsQuery>,
    last: LastEvent,
) -> Result<Events> {
    let query = LogsQuery { agent: agent.clone(), follow: Some(Follow::ToEnd) };
    let batches = api.controller.clone().logs(caller.project.clone(), run, query).await?;
    let LastEvent::Line(bookmark) = last else { return Ok(Events(None)) };
    let pieces = api.controller.bus.live_text(&UnitId::of_run(caller.project, run)).await?;
    let texts = pieces
        .filter(move |piece| ready(agent.as_ref().is_none_or(|agent| piece.agent.is_within(agent))))
        .map(|piece| Some(Ok(event("text", &piece))));
    // The text has no end of its own, so the lines give it one.
    let end = [Some(Ok(event(END, &json!({})).id(END))), None];
    let lines = lines_after(*bookmark, batches).map(Some).chain(stream::iter(end));
    let all = stream::select(lines, texts).take_while(|next| ready(next.is_some())).filter_map(ready);
    Ok(Events(Some(while_admitted(api, bearer, all).boxed())))
}

/// The first batch has every line so far.
fn lines_after(
    bookmark: Bookmark,
    batches: impl Stream<Item = Result<Vec<LogLine>>>,
) -> impl Stream<Item = Result<Event>> {
    let (mut resumed, mut passed) = (Some(bookmark), Bookmark::default());
    let tell = move |lines: Vec<LogLine>| {
        let (had, new) = match resumed.take() {
            Some(bookmark) => bookmark.part(lines),
            None => (Vec::new(), lines),
        };
        had.iter().for_each(|line| passed.pass(line));
        let with_id = |line: &LogLine| {
            passed.pass(line);
            Ok(event("line", line).id(passed.to_string()))
        };
        stream::iter(new.iter().map(with_id).collect::<Vec<Result<Event>>>())
    };
    batches.map_ok(tell).try_flatten()
}

fn event(name: &str, data: &impl Serialize) -> Event {
    Event::default().event(name).data(json!(data).to_string())
}

/// The status has been sent by then, so a failure can only break the connection. The next request says why.
fn while_admitted<T: Send + 'static>(
    api: Api,
    bearer: Bearer,
    items: impl Stream<Item = Result<T>> + Send + 'static,
) -> impl Stream<Item = io::Result<T>> + Send + 'static {
    let lapsed = async move { api.tokens.outlive(&bearer).await }.boxed();
    stream::unfold(Some((items.boxed(), lapsed)), |state| async move {
        let (mut items, mut lapsed) = state?;
        let item = tokio::select! {
            biased;
            () = &mut lapsed => Err(io::Error::other("the token works no more")),
            item = items.next() => item?.map_err(|error| io::Error::other(error.into_problem().detail)),
        };
        let state = item.is_ok().then_some((items, lapsed));
        Some((item, state))
    })
}

/// One JSON document a line.
pub struct Lines<T>(Body, PhantomData<T>);

impl<T: Serialize + 'static> Lines<T> {
    pub fn whole(items: Vec<T>) -> Self {
        Self(Self::text(items).into(), PhantomData)
    }

    fn of(batches: impl Stream<Item = io::Result<Vec<T>>> + Send + 'static) -> Self {
        Self(Body::from_stream(batches.map_ok(Self::text)), PhantomData)
    }

    fn text(items: Vec<T>) -> String {
        items.iter().map(|item| json!(item).to_string() + "\n").collect()
    }
}

impl<T> IntoResponse for Lines<T> {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/x-ndjson")], self.0).into_response()
    }
}

impl<T: JsonSchema> Describe for Lines<T> {
    fn describe(operation: &mut Operation<'_>) {
        let line = operation.reply_schema::<T>();
        operation.gives("application/x-ndjson", json!({"x-line": line}));
    }
}

/// None for a listener who has had them all. That stops a browser from asking again.
struct Events(Option<BoxStream<'static, io::Result<Event>>>);

impl IntoResponse for Events {
    fn into_response(self) -> Response {
        let Some(events) = self.0 else { return StatusCode::NO_CONTENT.into_response() };
        // The header keeps nginx from holding events back.
        ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
    }
}

impl Describe for Events {
    fn describe(operation: &mut Operation<'_>) {
        let (line, text) = (operation.reply_schema::<LogLine>(), operation.reply_schema::<LiveText>());
        operation.gives("text/event-stream", json!({"x-events": {"line": line, "text": text, END: {}}}));
        operation.replies("204", "`Last-Event-ID` is that of the `end` event.");
    }
}

enum LastEvent {
    Line(Box<Bookmark>),
    End,
}

impl FromRequestParts<Api> for LastEvent {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self> {
        match parts.headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes())).as_deref() {
            None | Some("") => Ok(Self::Line(Box::default())),
            Some(END) => Ok(Self::End),
            Some(id) => id
                .parse()
                .map(Box::new)
                .map(Self::Line)
                .map_err(|()| malformed("`Last-Event-ID` is not an event's id")),
        }
    }
}

impl Describe for LastEvent {
    fn describe(operation: &mut Operation<'_>) {
        operation.parameter::<String>("header", "Last-Event-ID", "Go on after the event with this id.");
    }
}
