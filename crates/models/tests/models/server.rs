//! A provider that gives prepared answers, and keeps the requests that it gets.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tenure_core::conversation::{
    Briefing, FailureKind, Item, ModelFailure, Reply, ToolCall, ToolResult, ToolSchema,
};
use tenure_core::time::Span;
use tenure_models::{Api, Endpoint, ExtraFields, Model, Models, Session};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::dialect::{Dialect, Said};

/// What follows a refusal that the client has learned from.
pub const AT_ONCE: FailureKind = FailureKind::Unavailable { retry_after: Some(Span::ZERO) };

pub struct Server {
    pub endpoint: Endpoint,
    requests: mpsc::UnboundedReceiver<Request>,
}

pub struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
    /// Resolves once the answer has been sent whole, or the client has hung up.
    pub over: oneshot::Receiver<()>,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Server {
    pub async fn answering(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers = Arc::new(Mutex::new(VecDeque::from_iter(answers)));
        let (keep, requests) = mpsc::unbounded_channel();
        let answer = move |uri, headers, body| async move {
            let (alive, over) = oneshot::channel();
            let answer = answers.lock().unwrap().pop_front().expect("one request too many");
            let _ = keep.send(Request { uri, headers, body, over });
            answer.into_response(alive)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = endpoint_at(&listener);
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { endpoint, requests }
    }

    pub async fn speaking(dialect: Dialect, answers: impl IntoIterator<Item = Answer>) -> Self {
        let mut server = Self::answering(answers).await;
        server.endpoint.api = serde_json::from_value(dialect.api().into()).unwrap();
        server
    }

    pub fn model(&self) -> Model {
        model_at(self.endpoint.clone())
    }

    pub async fn request(&mut self) -> Request {
        self.requests.recv().await.unwrap()
    }
}

#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, &'static str)>,
    body: Bytes,
    chunk_bytes: usize,
    end: End,
}

#[derive(Clone, Copy)]
pub enum End {
    Clean,
    Reset,
    Stall,
}

impl Answer {
    pub fn new(status: u16, body: impl ToString) -> Self {
        let body = body.to_string().into();
        Self { status, headers: Vec::new(), body, chunk_bytes: usize::MAX, end: End::Clean }
    }

    pub fn completion(message: Value, finish_reason: &str) -> Self {
        let usage = json!({"prompt_tokens": 11, "completion_tokens": 7});
        Self::new(
            200,
            json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}),
        )
    }

    pub fn text(text: &str) -> Self {
        Self::completion(json!({"role": "assistant", "content": text}), "stop")
    }

    pub fn streaming(dialect: Dialect, said: &Said) -> Self {
        Self::new(200, dialect.body(said, true))
    }

    pub fn refusal(message: &str) -> Self {
        Self::new(400, json!({"error": {"message": message}}))
    }

    pub fn events(chunks: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::new(
            200,
            chunks.into_iter().map(|data| format!("data: {}\n\n", data.to_string())).collect::<String>(),
        )
    }

    pub fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn in_chunks_of(self, chunk_bytes: usize) -> Self {
        Self { chunk_bytes, ..self }
    }

    pub fn then(self, end: End) -> Self {
        Self { end, ..self }
    }

    /// What a short conversation gets from a server that answers this.
    pub async fn outcome(self) -> Result<Reply, ModelFailure> {
        self.outcome_in(Dialect::Chat).await
    }

    pub async fn outcome_in(self, dialect: Dialect) -> Result<Reply, ModelFailure> {
        greeted(&Server::speaking(dialect, [self]).await.model()).ask(None).await
    }

    pub async fn failure_kind(self) -> FailureKind {
        self.outcome().await.unwrap_err().kind
    }

    fn into_response(self, alive: oneshot::Sender<()>) -> Response {
        let chunks: Vec<_> = self.body.chunks(self.chunk_bytes).map(|c| Ok(self.body.slice_ref(c))).collect();
        let end = async move {
            let _alive = alive;
            // Lets the server flush what came before.
            tokio::task::yield_now().await;
            match self.end {
                End::Clean => Ok(Bytes::new()),
                End::Reset => Err(io::Error::other("reset")),
                End::Stall => std::future::pending().await,
            }
        };
        let head = Response::builder().status(self.status);
        let head = self.headers.iter().fold(head, |head, &(name, value)| head.header(name, value));
        head.body(Body::from_stream(stream::iter(chunks).chain(stream::once(end)))).unwrap()
    }
}

pub fn endpoint_at(listener: &TcpListener) -> Endpoint {
    Endpoint {
        api: Api::OpenAiChat,
        base_url: format!("http://{}/v1", listener.local_addr().unwrap()).parse().unwrap(),
        model: "small".into(),
        max_output_tokens: 100,
        stream: true,
        prompt_cache: true,
        headers: Vec::new(),
        body: ExtraFields::default(),
        max_concurrent: None,
        timeout: Span::seconds(60),
    }
}

pub fn model_at(endpoint: Endpoint) -> Model {
    Models::default().provider(endpoint)
}

pub fn open(model: &Model, briefing: &Briefing) -> Session {
    model.open("00000000-0000-0000-0000-000000000001".parse().unwrap(), briefing, 0)
}

pub fn session_on(model: &Model, conversation: &[Item]) -> Session {
    let mut session = open(model, &Briefing { system: String::new(), tools: Vec::new() });
    session.catch_up(conversation);
    session
}

pub fn greeted(model: &Model) -> Session {
    session_on(model, &[Item::User("Hello.".into())])
}

pub fn call(id: &str, name: &str, arguments: &str) -> ToolCall {
    ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
}

pub fn raw(reply: &Reply) -> Value {
    serde_json::from_str(&reply.raw).unwrap()
}

pub fn briefing() -> Briefing {
    let tool =
        ToolSchema { name: "a".into(), description: "Does it.".into(), input: r#"{"type":"object"}"#.into() };
    Briefing { system: "Be brief.".into(), tools: vec![tool] }
}

pub fn briefed(model: &Model, conversation: &[Item]) -> Session {
    let mut session = open(model, &briefing());
    session.catch_up(conversation);
    session
}

/// A prompt, a reply, and this result for each of its calls.
pub fn one_turn(reply: Reply, result: &ToolResult) -> Vec<Item> {
    let result = |call: &ToolCall| Item::Result { call_id: call.id.clone(), result: result.clone() };
    let results: Vec<_> = reply.calls.iter().map(result).collect();
    [vec![Item::User("Go.".into()), Item::Reply(reply.into())], results].concat()
}
