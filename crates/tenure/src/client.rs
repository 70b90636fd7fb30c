//! Every command speaks to a controller over HTTP: the one at `--server`, the one on the data folder, or
//! else one in this very process. If that controller goes away, the next request finds or becomes another.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_bus::{Delays, retry_while};
use tenure_controller::api::Problem;
use tenure_core::ids::Name;
use tenure_engine::Scope;
use tenure_http::root_cause;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::args::Common;
use crate::config::Config;
use crate::failure::{Failure, Result};
use crate::node::{Contact, DataFolder, Duties, Node, Plan, StartedWith};
use crate::terminal;

/// How long a controller that has answered before may be away.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long another process may take to start or stop the node. It may be fetching the broker, or draining.
const TURN_PATIENCE: Duration = Duration::from_secs(600);
const PAGE: usize = 1_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    http: reqwest::Client,
    project: Name,
    target: Target,
    has_been_answered: AtomicBool,
    names_a_broker: bool,
    told_of_config: Once,
}

enum Target {
    Server(Contact),
    Folder { folder: DataFolder, config: Arc<Config>, duties: Duties, own: Box<OnceCell<Node>> },
}

impl Client {
    /// If this process becomes the node, it has these `duties`, and only for what it follows.
    pub fn new(common: &Common, config: Arc<Config>, duties: Duties) -> Result<Self> {
        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        let target = match &common.server {
            Some(url) => Target::Server(Contact {
                url: url.0.clone(),
                token: admin_token().unwrap_or_default(),
                started_with: StartedWith::default(),
            }),
            None => {
                http = http.no_proxy();
                Target::Folder {
                    folder: DataFolder::open(common.data.as_deref())?,
                    config,
                    duties,
                    own: Box::default(),
                }
            }
        };
        // Reading the system's certificates is slow.
        if common.server.as_ref().is_none_or(|url| url.0.scheme() == "http") {
            http = http.tls_certs_only([]);
        }
        let http = http
            .build()
            .map_err(|error| Failure::new(root_cause(&error), "install the system's CA certificates"))?;
        Ok(Self {
            http,
            project: common.project.clone(),
            target,
            has_been_answered: AtomicBool::new(false),
            names_a_broker: common.nats.is_some(),
            told_of_config: Once::new(),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.json(Method::GET, path, |request| request.query(query)).await
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, filter: &impl Serialize) -> Result<Vec<T>> {
        self.list_up_to(usize::MAX, path, filter).await
    }

    pub async fn list_up_to<T: DeserializeOwned>(
        &self,
        most: usize,
        path: &str,
        filter: &impl Serialize,
    ) -> Result<Vec<T>> {
        let read = async |response: Response| {
            let link = response.headers().get("link").and_then(|link| link.to_str().ok());
            let after =
                link.and_then(|link| Some(link.rsplit_once("after=")?.1.split_once('>')?.0.to_owned()));
            reqwest::Result::Ok((response.json::<Vec<T>>().await?, after))
        };
        let (mut items, mut after) = (Vec::new(), None::<String>);
        while items.len() < most {
            let bounds = [("limit", Some(PAGE.min(most - items.len()).to_string())), ("after", after)];
            let shape = |request: RequestBuilder| request.query(filter).query(&bounds);
            let (page, next) = self.exchange(Method::GET, path, shape, read).await?;
            items.extend(page);
            after = next;
            if after.is_none() {
                break;
            }
        }
        Ok(items)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.json(Method::POST, path, |request| request.json(body)).await
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        shape: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        self.exchange(method, path, shape, Response::json).await
    }

    /// Takes the JSON lines of a reply as they come. After a break, they come from the start again.
    pub async fn each_line<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        take: impl Fn(T),
    ) -> Result<()> {
        let read = async |mut response: Response| {
            let mut unread = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                let last_break = chunk.iter().rposition(|byte| *byte == b'\n');
                let whole = last_break.map_or(0, |end| unread.len() + end);
                unread.extend_from_slice(&chunk);
                let lines = serde_json::Deserializer::from_slice(&unread[..whole]).into_iter();
                lines.map_while(Result::ok).for_each(&take);
                unread.drain(..whole);
            }
            Ok(())
        };
        self.exchange(Method::GET, path, |request| request.query(query), read).await
    }

    /// `path` is the project's unless it starts with `/v1/`.
    ///
    /// Repeats a request until `read` has had its whole reply. Every route is safe to repeat, given a launch's key.
    pub async fn exchange<T, F: Future<Output = reqwest::Result<T>>>(
        &self,
        method: Method,
        path: &str,
        shape: impl Fn(RequestBuilder) -> RequestBuilder,
        read: impl Fn(Response) -> F,
    ) -> Result<T> {
        let (mut delays, mut last_answer) = (Delays::default(), Instant::now());
        loop {
            let Contact { url, token, .. } = self.contact().await?;
            let scope = if path.starts_with("/v1/") {
                String::new()
            } else {
                format!("/v1/projects/{}", self.project)
            };
            let route = format!("{}{scope}{path}", url.as_str().trim_end_matches('/'));
            let request = shape(self.http.request(method.clone(), route).bearer_auth(token));
            let broken = |error: reqwest::Error| {
                let cause = root_cause(&error.without_url());
                let fix = match cause.contains("certificate") {
                    true => {
                        "use a name that its certificate has, and name a private authority's file in SSL_CERT_FILE"
                    }
                    false => "check that `tenure serve` is running there",
                };
                Failure::new(format!("no answer from {url}: {cause}"), fix)
            };
            let failure = match request.send().await {
                Ok(response) if response.status().is_success() => {
                    self.has_been_answered.store(true, Ordering::Relaxed);
                    let read = read(response).await;
                    last_answer = Instant::now();
                    match read {
                        Ok(value) => return Ok(value),
                        Err(error) if is_malformed(&error) => return Err(broken(error)),
                        Err(error) => broken(error),
                    }
                }
                Ok(response) if response.status() == StatusCode::SERVICE_UNAVAILABLE => {
                    refusal(response).await
                }
                Ok(response) => return Err(refusal(response).await),
                Err(error) if error.is_builder() => {
                    return Err(Failure::bad_input(
                        root_cause(&error),
                        "keep control characters out of --key and TENURE_TOKEN",
                    ));
                }
                Err(error) => broken(error),
            };
            let may_come_back = matches!(self.target, Target::Folder { .. })
                || self.has_been_answered.load(Ordering::Relaxed);
            if !may_come_back || last_answer.elapsed() > PATIENCE {
                return Err(failure);
            }
            delays.wait().await;
        }
    }

    async fn contact(&self) -> Result<Contact> {
        let (folder, config, duties, own) = match &self.target {
            Target::Server(contact) => return Ok(contact.clone()),
            Target::Folder { folder, config, duties, own } => (folder, config, *duties, own),
        };
        let find = || async {
            if let Some(node) = own.get() {
                return Ok(Some(node.contact.clone()));
            }
            let Some(tenancy) = folder.try_take()? else {
                return folder.contact().map(|contact| self.as_guest(folder, config, contact)).transpose();
            };
            let (listen, scope) = ((Ipv4Addr::LOCALHOST, 0).into(), Scope::Followed);
            let plan = Plan {
                name: None,
                listen,
                controller: true,
                history: true,
                duties,
                scope,
                admin_token: None,
                understudy: None,
                finishes_a_restore: false,
            };
            Ok(Some(
                own.get_or_try_init(|| Node::start(tenancy, config.clone(), plan)).await?.contact.clone(),
            ))
        };
        let found = retry_while(TURN_PATIENCE, |found| matches!(found, Ok(None)), find);
        let found: Result<_> = terminal::meanwhile("Starting a node", Box::pin(found)).await;
        found?.ok_or_else(|| {
            Failure::new(
                format!("the node on {} does not start", folder.path().display()),
                "end that process",
            )
        })
    }

    /// A node that is already running keeps its own config and broker. Another broker has other runs.
    fn as_guest(&self, folder: &DataFolder, config: &Config, host: Contact) -> Result<Contact> {
        let (asked, has, folder) = (StartedWith::of(config), &host.started_with, folder.path().display());
        if self.names_a_broker && asked.broker != has.broker {
            return Err(Failure::bad_input(
                format!(
                    "the node that is running on {folder} was not started with the broker that --nats names"
                ),
                "leave --nats out to use that node, or give --data another folder",
            ));
        }
        if let Some(file) = asked.config.filter(|file| Some(file) != has.config.as_ref()) {
            self.told_of_config.call_once(|| {
                terminal::note(&format!(
                    "{} is not used: the node that is running on {folder} keeps its own config.",
                    file.display()
                ));
            });
        }
        Ok(host)
    }

    /// Whether this process is the only one that could work on its runs.
    pub fn is_the_only_node(&self) -> bool {
        matches!(&self.target, Target::Folder { own, config, .. } if own.initialized() && config.nats.url.is_none())
    }

    /// Whether this process has become its folder's node.
    pub fn is_a_node(&self) -> bool {
        matches!(&self.target, Target::Folder { own, .. } if own.initialized())
    }

    /// The node that this process became, if it did.
    pub fn into_node(self) -> Option<Node> {
        match self.target {
            Target::Folder { own, .. } => own.into_inner(),
            Target::Server(_) => None,
        }
    }
}

pub fn admin_token() -> Option<String> {
    std::env::var("TENURE_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

async fn refusal(response: Response) -> Failure {
    let (status, url) = (response.status(), response.url().origin().ascii_serialization());
    match response.json::<Problem>().await {
        Ok(problem) => problem.into(),
        Err(_) => {
            Failure::new(format!("{url} answered {status}"), "check that --server names a Tenure controller")
        }
    }
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

/// The reply came whole, and is not Tenure's.
fn is_malformed(error: &reqwest::Error) -> bool {
    causes(error).any(|cause| cause.is::<serde_json::Error>())
}
