//! One of the config's `[models]`: a provider's endpoint, or an outside agent.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};

use schemars::JsonSchema;
use serde::Deserialize;
use tenure_core::budget::Price;
use tenure_core::time::Span;
use tenure_engine::{Backend, ModelEntry};
use tenure_models::acp::Program;
use tenure_models::{Api, Endpoint, ExtraFields};

use super::headers::Headers;
use super::variables::Variables;
use super::{SecretSource, WebUrl};

const USUAL_CONTEXT_TOKENS: u32 = 128_000;
const USUAL_OUTPUT_TOKENS: u32 = 8_000;
const USUAL_CALL_TIMEOUT: Span = Span::seconds(600);
/// An outside agent says nothing while one of its commands runs.
const USUAL_SILENCE: Span = Span::seconds(1800);

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Table")]
#[schemars(with = "Table")]
pub struct Model {
    backend: Backend,
    context_tokens: u32,
    price: Option<Price>,
    pub api_key: Option<SecretSource>,
    /// Its headers or variables that are secret, by their names.
    pub secrets: BTreeMap<String, SecretSource>,
}

// An enum tagged by `api` would lose the line of each mistake.
/// A provider's endpoint, or an outside agent.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    api: Option<Protocol>,
    model: Option<String>,
    context_tokens: Option<NonZeroU32>,
    max_output_tokens: Option<NonZeroU32>,
    max_concurrent: Option<NonZeroUsize>,
    timeout: Option<Span>,
    price: Option<Price>,

    base_url: Option<WebUrl>,
    api_key: Option<SecretSource>,
    stream: Option<bool>,
    prompt_cache: Option<bool>,
    #[schemars(with = "Option<BTreeMap<String, TextOrSecret>>")]
    headers: Option<Headers>,
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    body: Option<ExtraFields>,

    command: Option<Vec<String>>,
    #[schemars(with = "Option<BTreeMap<String, TextOrSecret>>")]
    env: Option<Variables>,
    network: Option<bool>,
    auth_method: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Protocol {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Acp,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes headers and variables to editors")]
enum TextOrSecret {
    Text(String),
    Secret(SecretSource),
}

impl Model {
    /// For the names under a vendor's prefix.
    pub fn of_a_vendor(api: Api, base_url: WebUrl, api_key: Option<SecretSource>) -> Self {
        let table =
            Table { base_url: Some(base_url), api_key, model: Some(String::new()), ..Table::default() };
        table.into_endpoint(api).expect("it has all that an endpoint needs")
    }

    pub fn entry(&self, name: &str) -> ModelEntry {
        ModelEntry {
            name: name.into(),
            backend: self.backend.clone(),
            context_tokens: self.context_tokens,
            price: self.price,
            key_source: self.api_key.as_ref().map(SecretSource::to_string),
            secret_sources: self
                .secrets
                .iter()
                .map(|(name, source)| (name.clone(), source.to_string()))
                .collect(),
        }
    }
}

impl TryFrom<Table> for Model {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        if table.price.is_some_and(|price| !price.is_money()) {
            return Err(
                "this model's `price` is no amount of money; give numbers of dollars, 0 or more".into()
            );
        }
        match table.api.ok_or("a model needs `api`; write openai-chat, openai-responses, anthropic or acp")? {
            Protocol::OpenaiChat => table.into_endpoint(Api::OpenAiChat),
            Protocol::OpenaiResponses => table.into_endpoint(Api::OpenAiResponses),
            Protocol::Anthropic => table.into_endpoint(Api::Anthropic),
            Protocol::Acp => table.into_program(),
        }
    }
}

impl Table {
    fn into_endpoint(self, api: Api) -> Result<Model, String> {
        let spare = [
            ("command", self.command.is_some()),
            ("env", self.env.is_some()),
            ("network", self.network.is_some()),
            ("auth_method", self.auth_method.is_some()),
        ];
        refuse_any(&spare, "a provider's model", "take it out, or write api = \"acp\"")?;
        let ((context_tokens, max_output_tokens), headers) =
            (self.window(), self.headers.unwrap_or_default());
        let endpoint = Endpoint {
            api,
            base_url: self
                .base_url
                .ok_or("a provider's model needs `base_url`; add the provider's address")?
                .0,
            model: self.model.ok_or("a provider's model needs `model`; add the provider's name for it")?,
            max_output_tokens,
            stream: self.stream.unwrap_or(true),
            prompt_cache: self.prompt_cache.unwrap_or(true),
            headers: headers.plain,
            body: self.body.unwrap_or_default(),
            max_concurrent: self.max_concurrent,
            timeout: self.timeout.unwrap_or(USUAL_CALL_TIMEOUT),
        };
        let backend = Backend::Provider(endpoint);
        Ok(Model {
            backend,
            context_tokens,
            price: self.price,
            api_key: self.api_key,
            secrets: headers.secret,
        })
    }

    fn into_program(self) -> Result<Model, String> {
        let spare = [
            ("stream", self.stream.is_some()),
            ("prompt_cache", self.prompt_cache.is_some()),
            ("headers", self.headers.is_some()),
            ("body", self.body.is_some()),
        ];
        refuse_any(&spare, "an outside agent", "give it its own settings and keys through `env`")?;
        let ((context_tokens, max_output_tokens), env) = (self.window(), self.env.unwrap_or_default());
        let command = self.command.filter(|command| !command.is_empty());
        let program = Program {
            command: command
                .ok_or("an outside agent needs `command`; write one like [\"opencode\", \"acp\"]")?,
            env: env.plain,
            network: self.network.unwrap_or(true),
            base_url: self.base_url.map(|url| url.0),
            context_tokens,
            model: self.model,
            auth_method: self.auth_method,
            max_output_tokens,
            max_concurrent: self.max_concurrent,
            timeout: self.timeout.unwrap_or(USUAL_SILENCE),
        };
        check_relay(&program, self.api_key.is_some())?;
        let backend = Backend::Outsider(program);
        Ok(Model { backend, context_tokens, price: self.price, api_key: self.api_key, secrets: env.secret })
    }

    /// The tokens of its context, and of a reply, which must leave most of a small one to the conversation.
    fn window(&self) -> (u32, u32) {
        let context = self.context_tokens.map_or(USUAL_CONTEXT_TOKENS, NonZeroU32::get);
        let fitting = USUAL_OUTPUT_TOKENS.min(context.div_ceil(4));
        (context, self.max_output_tokens.map_or(fitting, NonZeroU32::get))
    }
}

/// A relay needs all four of its parts.
fn check_relay(program: &Program, has_a_key: bool) -> Result<(), String> {
    let texts = program.command.iter().chain(program.env.iter().map(|(_, value)| value));
    let mentions = |mark| texts.clone().any(|text| text.contains(mark));
    let parts = [
        ("`base_url`".to_owned(), program.base_url.is_some()),
        ("`api_key`".to_owned(), has_a_key),
        (format!("`{}` in `env`", Program::RELAY_URL), mentions(Program::RELAY_URL)),
        (format!("`{}` in `env`", Program::RELAY_KEY), mentions(Program::RELAY_KEY)),
    ];
    let first = |wanted| parts.iter().find(|(_, is_given)| *is_given == wanted).map(|(part, _)| part);
    match (first(true), first(false)) {
        (Some(given), Some(missing)) => {
            Err(format!("an outside agent with {given} needs {missing} too; add that, or take this out"))
        }
        (Some(_), None) if !program.network => {
            Err("an outside agent needs the network to reach `base_url`; take `network` out".into())
        }
        _ => Ok(()),
    }
}

/// Each key comes with whether it was given.
fn refuse_any(keys: &[(&str, bool)], what: &str, fix: &str) -> Result<(), String> {
    match keys.iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => Err(format!("{what} has no use for `{key}`; {fix}")),
        None => Ok(()),
    }
}
