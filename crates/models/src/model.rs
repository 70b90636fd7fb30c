//! Models and their sessions, whatever stands behind them.

use std::future;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tenure_core::conversation::{Briefing, Item, ModelFailure, Reply, Script};
use tenure_core::ids::{RunId, SessionId};
use tenure_http::Client;

use crate::acp::Program;
use crate::endpoint::{Credentials, Endpoint};
use crate::queue::{Admission, Queue};
use crate::request::ImageSlot;
use crate::{provider, script};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Local servers commonly close an idle connection after five seconds. A call that raced with that
/// would look broken, and be counted as billed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Hears the text of a streamed reply piece by piece, before anyone knows whether the reply will be whole.
pub type Listener = Box<dyn FnMut(&str) + Send>;

/// The connections that all of a node's models share.
#[derive(Clone)]
pub struct Models {
    client: Arc<Client>,
}

impl Default for Models {
    fn default() -> Self {
        Self { client: Client::new(CONNECT_TIMEOUT, IDLE_TIMEOUT).into() }
    }
}

impl Models {
    pub fn provider(&self, endpoint: Endpoint) -> Model {
        let (client, queue) = (self.client.clone(), Queue::new(endpoint.max_concurrent));
        Model { backend: Backend::Provider(Arc::new(provider::Provider::new(client, endpoint))), queue }
    }
}

/// Something that replies to conversations. It is cheap to clone.
#[derive(Clone)]
pub struct Model {
    backend: Backend,
    queue: Arc<Queue>,
}

#[derive(Clone)]
enum Backend {
    Provider(Arc<provider::Provider>),
    Script(Arc<Script>),
    Outsider(Arc<Program>),
}

impl Model {
    pub fn scripted(script: Arc<Script>) -> Self {
        Self { backend: Backend::Script(script), queue: Queue::new(None) }
    }

    /// Its sessions are [`Client`](crate::acp::Client)s, and none of those below.
    pub fn outside(program: Program) -> Self {
        Self { queue: Queue::new(program.max_concurrent), backend: Backend::Outsider(program.into()) }
    }

    pub fn program(&self) -> Option<&Program> {
        match &self.backend {
            Backend::Outsider(program) => Some(program),
            Backend::Provider(_) | Backend::Script(_) => None,
        }
    }

    /// Waits until a call for this run may go. Dropping the future gives up its place.
    pub fn admit(&self, run: RunId) -> impl Future<Output = Admission> + use<> {
        self.queue.clone().admit(run)
    }

    /// A session for one request apart from any conversation, as for a summary.
    pub fn aside(&self, id: SessionId, briefing: &Briefing, request: String) -> Session {
        let state = match &self.backend {
            Backend::Provider(provider) => {
                let mut session = provider::Session::new(provider.clone(), briefing, 0, false);
                session.extend(&[Item::User(request)]);
                State::Provider(session)
            }
            Backend::Script(_) => State::Unscripted,
            Backend::Outsider(_) => unreachable!("an outside agent compacts its own context"),
        };
        Session { id, items_seen: 0, state }
    }

    /// `earlier_replies` are those that a summary has replaced. Scripts and call ids go on counting from them.
    pub fn open(&self, id: SessionId, briefing: &Briefing, earlier_replies: usize) -> Session {
        let state = match &self.backend {
            Backend::Provider(provider) => {
                State::Provider(provider::Session::new(provider.clone(), briefing, earlier_replies, true))
            }
            Backend::Script(script) => State::Script(script::Session::new(script.clone(), earlier_replies)),
            Backend::Outsider(_) => unreachable!("an outside agent keeps its own conversation"),
        };
        Session { id, items_seen: 0, state }
    }
}

/// One conversation, in the form that its model takes. The journal can always rebuild it.
/// A clone is cheap, and keeps the conversation as it stands.
#[derive(Clone)]
pub struct Session {
    id: SessionId,
    items_seen: usize,
    state: State,
}

#[derive(Clone)]
enum State {
    Provider(provider::Session),
    Script(script::Session),
    /// A script has replies only for its conversation, and says nothing to anything else.
    Unscripted,
}

impl Session {
    pub fn id(&self) -> SessionId {
        self.id
    }

    /// Takes the whole conversation, and encodes the items that are new. A reply's results must come together.
    ///
    /// # Panics
    /// If the conversation has become shorter. One that was rewritten needs a new session.
    pub fn catch_up(&mut self, conversation: &[Item]) {
        let new = &conversation[self.items_seen..];
        match &mut self.state {
            State::Provider(session) => session.extend(new),
            State::Script(session) => new.iter().for_each(|item| session.push(item)),
            State::Unscripted => {}
        }
        self.items_seen = conversation.len();
    }

    /// Each must be filled before the next call.
    pub fn missing_images(&self) -> Vec<ImageSlot> {
        match &self.state {
            State::Provider(session) => session.missing_images(),
            State::Script(_) | State::Unscripted => Vec::new(),
        }
    }

    /// One call, on the conversation as it stands now. Nothing is sent until the future is polled,
    /// and dropping it hangs up. The reply joins the session only through [`Self::catch_up`].
    pub fn ask(&self, api_key: Option<&str>) -> BoxFuture<'static, Result<Reply, ModelFailure>> {
        self.ask_with(Credentials { api_key: api_key.map(str::to_owned), headers: Vec::new() }, None)
    }

    pub fn ask_with(
        &self,
        credentials: Credentials,
        listener: Option<Listener>,
    ) -> BoxFuture<'static, Result<Reply, ModelFailure>> {
        match &self.state {
            State::Provider(session) => session.clone().ask(credentials, listener).boxed(),
            State::Script(session) => future::ready(session.play()).boxed(),
            State::Unscripted => future::ready(Ok(Reply::default())).boxed(),
        }
    }
}
