//! Outside agents, over version 1 of the Agent Client Protocol. Whoever calls this starts the process.

mod handshake;
mod prompt;
mod rpc;
mod tally;
mod wire;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde_json::json;
use tenure_core::agent::Connection;
use tenure_core::conversation::{FailureKind, ModelFailure, Tokens};
use tenure_core::time::Span;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep_until};
use url::Url;

use self::prompt::Prompt;
pub use self::prompt::{News, Stop};
use self::rpc::Rpc;
pub use self::tally::Spending;
use self::tally::Tally;

/// How to run an outside agent.
#[derive(Clone, Debug)]
pub struct Program {
    /// Never empty.
    pub command: Vec<String>,
    /// The variables that are no secret.
    pub env: Vec<(String, String)>,
    pub network: bool,
    /// Its provider, if it is to reach that through a relay which keeps the key.
    pub base_url: Option<Url>,
    /// One of those that it offers, if it offers any. By default it chooses.
    pub model: Option<String>,
    pub auth_method: Option<String>,
    pub context_tokens: u32,
    pub max_output_tokens: u32,
    /// Of prompts.
    pub max_concurrent: Option<NonZeroUsize>,
    /// How long it may be silent.
    pub timeout: Span,
}

impl Program {
    /// In its command and variables, these stand for the relay's address and the key that the relay takes.
    pub const RELAY_URL: &str = "{{ base_url }}";
    pub const RELAY_KEY: &str = "{{ api_key }}";

    /// That of its model, or else of its program.
    pub fn name(&self) -> &str {
        self.model.as_deref().unwrap_or_else(|| self.command[0].rsplit('/').next().unwrap_or_default())
    }
}

/// A session with a running agent.
pub struct Client {
    rpc: Rpc,
    session: String,
    root: PathBuf,
    /// The one under way, or the last.
    prompt: Prompt,
    /// The request of the prompt that is under way.
    awaited: Option<u64>,
    tally: Tally,
    /// It could not be given the config's model, and that has yet to be told.
    kept_its_model: bool,
}

impl Client {
    /// `stream` is the agent's stdin and stdout, and `root` its workspace.
    pub async fn open(
        stream: UnixStream,
        program: &Program,
        root: &Path,
        last_session: Option<&str>,
    ) -> Result<(Self, Connection), ModelFailure> {
        let mut rpc = Rpc::new(stream);
        let (id, session, connection) = handshake::open(&mut rpc, program, root, last_session).await?;
        let is_new = matches!(connection, Connection::New(_));
        let has_the_model = match &program.model {
            Some(model) => handshake::choose_model(&mut rpc, &id, &session, model).await?,
            None => true,
        };
        let client = Self {
            rpc,
            session: id,
            root: root.into(),
            prompt: Prompt::default(),
            awaited: None,
            tally: Tally::new(program.context_tokens, is_new),
            kept_its_model: is_new && !has_the_model,
        };
        Ok((client, connection))
    }

    /// It goes out during [`Self::listen`], as answers do.
    pub fn send(&mut self, text: &str) {
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        (self.prompt, self.awaited) = (Prompt::default(), Some(self.rpc.request("session/prompt", params)));
        self.tally.begin(text);
        self.prompt.news.extend(std::mem::take(&mut self.kept_its_model).then_some(News::KeptItsModel));
    }

    /// Takes in one message, and gives the prompt's end if that is it. The future can be dropped at any time.
    pub async fn listen(&mut self) -> Result<Option<(Stop, Tokens)>, ModelFailure> {
        let presumption = self.prompt.presumes_begun_at();
        let message = tokio::select! {
            biased;
            message = self.rpc.next() => message?,
            () = sleep_until(presumption.unwrap_or_else(Instant::now)), if presumption.is_some() => {
                self.prompt.presume_begun();
                return Ok(None);
            }
        };
        if self.awaited.take_if(|request| message.answers(*request)).is_some() {
            self.withdraw_requests();
            let response = message.into_result()?;
            return Ok(Some((self.prompt.stop(&response["stopReason"])?, wire::tokens(&response))));
        }
        match (message.method.as_deref(), &message.id) {
            (Some("session/update"), _) if message.params["sessionId"] == *self.session => {
                self.prompt.update(&message.params["update"], &self.root, &mut self.tally)?
            }
            (Some("session/request_permission"), Some(id)) => {
                if !self.prompt.request(id, &message.params, &self.root)? {
                    self.rpc.respond(id.clone(), prompt::cancelled());
                }
            }
            _ => self.rpc.turn_down(message),
        }
        Ok(None)
    }

    pub fn news(&mut self) -> &mut Vec<News> {
        &mut self.prompt.news
    }

    pub fn answer(&mut self, deed: &str, allows: bool) {
        if let Some((request, outcome)) = self.prompt.answer(deed, allows) {
            self.rpc.respond(request, outcome);
        }
    }

    /// The deeds that wait for an answer.
    pub fn unanswered(&self) -> impl Iterator<Item = &String> {
        self.prompt.unanswered()
    }

    /// Whether none of its deeds is running, as far as it has told.
    pub fn is_quiet(&self) -> bool {
        self.prompt.is_quiet()
    }

    /// Cancels the prompt, if one is under way, and gives its usage once the agent has stopped.
    pub async fn cancel(&mut self) -> Option<Tokens> {
        let request = self.awaited.take()?;
        self.rpc.notify("session/cancel", json!({"sessionId": self.session}));
        self.withdraw_requests();
        Some(wire::tokens(&self.rpc.answer_to(request).await.ok()?.into_result().ok()?))
    }

    fn withdraw_requests(&mut self) {
        for request in self.prompt.take_requests() {
            self.rpc.respond(request, prompt::cancelled());
        }
    }
}

pub fn broken(detail: impl Into<String>) -> ModelFailure {
    ModelFailure { kind: FailureKind::Broken, detail: detail.into() }
}
