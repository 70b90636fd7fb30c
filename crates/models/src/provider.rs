//! Calls to a model over HTTP, on any of the APIs.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use sse_stream::Sse;
use tenure_core::conversation::{Briefing, FailureKind, Item, ModelFailure, Reply};
use tenure_core::digest::Digest;
use tenure_core::time::Span;
use tenure_http::Client;

use crate::body::Body;
use crate::endpoint::{Credentials, Endpoint};
use crate::failure::{self, Complaint, broken};
use crate::json::Fields;
use crate::lessons::Learned;
use crate::model::Listener;
use crate::reply::Asked;
use crate::request::{ImageSlot, Prefix};
use crate::transport::Transport;
use crate::wire::{self, Progress, Terms, Wire};

/// Providers refuse these in a request that has no tools, such as one for a summary.
const ABOUT_TOOLS: &[&str] = &["tool_choice", "parallel_tool_calls"];

pub struct Provider {
    endpoint: Endpoint,
    wire: &'static dyn Wire,
    transport: Transport,
    learned: Mutex<Learned>,
}

impl Provider {
    pub fn new(client: Arc<Client>, endpoint: Endpoint) -> Self {
        let wire = wire::of(endpoint.api);
        let transport = Transport::new(client, &endpoint, wire);
        Self { endpoint, wire, transport, learned: Mutex::default() }
    }

    fn terms(&self, Nature { will_grow, has_tools }: Nature) -> Terms<'_> {
        Terms { endpoint: &self.endpoint, caches: will_grow && self.endpoint.prompt_cache, has_tools }
    }

    fn settings(&self, terms: Terms<'_>, opening: Digest) -> Fields {
        let mut settings = self.wire.settings(terms, opening, &self.learned.lock());
        settings.insert("stream".into(), self.endpoint.stream.into());
        let applies = |(name, _): &(String, _)| terms.has_tools || !ABOUT_TOOLS.contains(&name.as_str());
        settings.extend(self.endpoint.body.0.clone().into_iter().filter(applies));
        settings
    }

    async fn call(
        &self,
        prefix: Arc<Prefix>,
        terms: Terms<'_>,
        credentials: &Credentials,
        listener: Option<Listener>,
    ) -> Result<Reply, ModelFailure> {
        let (opening, asked) = (prefix.opening(), prefix.asked(terms));
        let settings = self.settings(terms, opening);
        let request = prefix.request(&settings)?;
        drop(prefix);

        let response = self.transport.post(request, credentials).await?;
        if !response.status.is_success() {
            let complaint = Complaint::from_response(response).await;
            let mut failure = complaint.failure();
            if self.wire.negotiable().iter().any(|field| complaint.refuses_field(field)) {
                self.learned.lock().note_refusals(&complaint, &settings, self.wire.negotiable());
                if self.settings(terms, opening) != settings {
                    failure.kind = FailureKind::Unavailable { retry_after: Some(Span::ZERO) };
                }
            }
            return Err(failure);
        }
        let reply = match Body::read(response).await? {
            Body::Document(json) => self.wire.read(&json, asked)?,
            Body::Events(events) => self.assemble(events, asked, listener).await?,
        };
        if reply.tokens.output > asked.max_output {
            self.learned.lock().limit_was_ignored = true;
        }
        Ok(reply)
    }

    async fn assemble(
        &self,
        mut events: impl Stream<Item = Result<Sse, ModelFailure>> + Unpin,
        asked: Asked,
        mut listener: Option<Listener>,
    ) -> Result<Reply, ModelFailure> {
        let (mut assembly, mut progress) = (self.wire.assembly(), Progress::Partial);
        while progress != Progress::Over
            && let Some(event) = events.next().await
        {
            let event = match event {
                Ok(event) => event,
                // The reply is whole and paid for. Only its usage is lost, which can be estimated.
                Err(_) if progress == Progress::Whole => break,
                Err(failure) => return Err(failure),
            };
            match (event.event.as_deref(), event.data.as_deref().unwrap_or_default().trim()) {
                (Some("error"), data) => return Err(Complaint::after_success(data.as_bytes())),
                (Some("ping"), _) | (_, "") => {}
                (_, "[DONE]") => break,
                (_, data) => progress = assembly.add(data, listener.as_deref_mut())?,
            }
        }
        if progress == Progress::Partial {
            return Err(broken("the stream ended before the reply was whole"));
        }
        assembly.finish(asked)
    }
}

#[derive(Clone, Copy)]
struct Nature {
    will_grow: bool,
    has_tools: bool,
}

#[derive(Clone)]
pub struct Session {
    provider: Arc<Provider>,
    nature: Nature,
    /// Shared with a call only until that is sent, so appending seldom copies it.
    prefix: Arc<Prefix>,
}

impl Session {
    pub fn new(
        provider: Arc<Provider>,
        briefing: &Briefing,
        earlier_replies: usize,
        will_grow: bool,
    ) -> Self {
        let nature = Nature { will_grow, has_tools: !briefing.tools.is_empty() };
        let prefix = Prefix::new(provider.wire, provider.terms(nature), briefing, earlier_replies).into();
        Self { provider, nature, prefix }
    }

    pub fn extend(&mut self, items: &[Item]) {
        if !items.is_empty() {
            Arc::make_mut(&mut self.prefix).extend(items);
        }
    }

    pub fn missing_images(&self) -> Vec<ImageSlot> {
        self.prefix.missing_images()
    }

    pub async fn ask(
        self,
        credentials: Credentials,
        listener: Option<Listener>,
    ) -> Result<Reply, ModelFailure> {
        let Self { provider, nature, prefix } = self;
        let extras = prefix.extras();
        let outcome = provider.call(prefix, provider.terms(nature), &credentials, listener).await;
        outcome
            .map_err(|failure| provider.transport.presentable(failure::blame(failure, &extras), &credentials))
    }
}
