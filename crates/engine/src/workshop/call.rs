//! Makes one call or probe, and fits its result for the journal and the model.

use serde_json::Value;
use tenure_bus::nats::Nats;
use tenure_core::agent::{CallOrder, CallOutcome, Duty, Product};
use tenure_core::checkpoint::{Checkpoint, Files};
use tenure_core::conversation::ToolResult;
use tenure_core::digest::Digest;
use tenure_core::operation::{CommandEnd, HttpRequest, NatsRequest, Operation, RequestEnd};
use tenure_core::pack::{CallScope, EffectClass, Finding, Outfit, ServerAccess, Tool, ToolEnd};
use tenure_core::secrets::Secrets;
use tenure_core::text::{abridged, head, tail};
use tenure_core::transcript::result_id;
use tenure_tools::run_file;
use tenure_workspace::Changed;

use super::Trouble;
use super::agent::Desk;
use super::files::Use;

/// Room for the note that stands for the middle of a long result.
const NOTE_BYTES: usize = 160;

pub struct Done {
    pub end: ToolEnd,
    pub checkpoint: Option<Checkpoint>,
    pub product: Option<Product>,
}

impl From<ToolEnd> for Done {
    fn from(end: ToolEnd) -> Self {
        Self { end, checkpoint: None, product: None }
    }
}

impl From<ToolResult> for Done {
    fn from(result: ToolResult) -> Self {
        ToolEnd::Done(result).into()
    }
}

fn server_of(tool: &Tool) -> &ServerAccess {
    tool.server().expect("only a server's tool makes an MCP call")
}

impl Desk {
    pub async fn call(&self, order: &CallOrder, files: &Files) -> Result<CallOutcome, Trouble> {
        let secrets = self.shop.vault.secrets();
        let Done { mut end, checkpoint, mut product } = match &order.duty {
            Duty::Tool | Duty::Check | Duty::Errand { .. } => self.use_tool(order, files, &secrets).await?,
            Duty::Collect { path, since } => Box::pin(self.collect(files, path, *since)).await?,
            Duty::Page { blob, offset, .. } => Box::pin(self.page(*blob, *offset)).await?,
            Duty::Merge(theirs) => Box::pin(self.merge(files, theirs)).await?,
        };
        if let (Outfit::Errand(errand), None) = (&self.kit().outfit, &product) {
            (end, product) = errand.judge_result(end, &self.shop.limits, &secrets.redactor);
        }
        match &mut end {
            ToolEnd::Done(result) if order.duty == Duty::Tool => {
                product = self.fit(&mut result.text, &secrets).await?.map(Product::LongResult)
            }
            ToolEnd::Done(ToolResult { text, .. }) | ToolEnd::NotSent(text) | ToolEnd::Broken(text) => {
                self.cut(text, &secrets)
            }
        }
        Ok(CallOutcome { index: order.index, end, checkpoint, product })
    }

    async fn use_tool(&self, order: &CallOrder, files: &Files, secrets: &Secrets) -> Result<Done, Trouble> {
        let (tool, arguments) = self.read(order)?;
        let scope = self.scope(order, &arguments, secrets);
        let operation = tool.operation(&scope);
        if let Some(done) = self.rehearse(tool, operation.as_ref().ok(), &scope, order.terms.effect) {
            return Ok(done);
        }
        Ok(match (operation, &order.duty) {
            (Err(unfit), _) => ToolResult::refused(unfit).into(),
            _ if order.terms.sandboxed && !self.shop.sandbox.confines() => {
                ToolResult::refused("the agent has moved to a node with no sandbox; make the call again")
                    .into()
            }
            (Ok(Operation::Http(request)), _) => tool.judge_reply(self.send(request).await?, &scope).into(),
            (Ok(Operation::Nats(request)), _) => {
                tool.judge_reply(Box::pin(self.ask_service(request)).await?, &scope).into()
            }
            (Ok(Operation::Quote(text)), _) => ToolResult::ok(text).into(),
            (Ok(Operation::Mcp(call)), _) if order.terms.remote => {
                Box::pin(self.call_server(server_of(tool), call, None)).await?.into()
            }
            (Ok(Operation::Push(push)), Duty::Errand { since }) => {
                Box::pin(self.push(files, push, *since)).await?.into()
            }
            (Ok(operation), _) => Box::pin(self.work_on_files(tool, operation, order, files)).await?,
        })
    }

    pub async fn probe(&self, order: &CallOrder, files: &Files) -> Result<Finding, Trouble> {
        let (secrets, (tool, arguments)) = (self.shop.vault.secrets(), self.read(order)?);
        let scope = self.scope(order, &arguments, &secrets);
        let mut finding = match tool.probe(&scope) {
            Ok(Operation::Http(request)) => tool.judge_probe_reply(self.send(request).await?, &scope),
            Ok(Operation::Nats(request)) => {
                tool.judge_probe_reply(Box::pin(self.ask_service(request)).await?, &scope)
            }
            Ok(Operation::Command(_)) if order.terms.sandboxed && !self.shop.sandbox.confines() => {
                Finding::Unknown("this node has no sandbox to run it in".into())
            }
            Ok(Operation::Command(command)) => {
                let site = Box::pin(self.lay_out(files, Use::Read)).await?;
                Tool::judge_probe_exit(Box::pin(self.run(command, &site)).await?)
            }
            Ok(Operation::File(_) | Operation::Mcp(_) | Operation::Push(_) | Operation::Quote(_)) => {
                Finding::Unknown("it is no probe".into())
            }
            Err(unfit) => Finding::Unknown(unfit.to_string()),
        };
        if let Finding::Happened(text) | Finding::Unknown(text) = &mut finding {
            self.cut(text, &secrets);
        }
        Ok(finding)
    }

    fn read(&self, order: &CallOrder) -> Result<(&Tool, Value), Trouble> {
        let call = order.call();
        let tool = match &self.kit().outfit {
            Outfit::Errand(errand) => &errand.tool,
            Outfit::Role(role) if order.duty == Duty::Check => &role.check,
            Outfit::Role(_) => {
                let tool = self.kit().role().and_then(|role| role.tool(&call.name));
                tool.ok_or_else(|| format!("the agent has no tool `{}`", call.name))?
            }
        };
        Ok((tool, serde_json::from_str(&call.arguments).unwrap_or_default()))
    }

    fn scope<'a>(&'a self, order: &CallOrder, args: &'a Value, secrets: &'a Secrets) -> CallScope<'a> {
        CallScope {
            setting: &self.kit().setting,
            item: self.assignment.item.as_ref(),
            args,
            key: order.key,
            secrets: secrets.of(&self.id.project),
        }
    }

    async fn send(&self, request: HttpRequest) -> Result<RequestEnd, Trouble> {
        if self.shop.understudy.is_some() {
            return Ok(RequestEnd::NotSent("a test sends no probe".into()));
        }
        self.lease.check().await?;
        Ok(self.shop.http.send(request).await)
    }

    async fn ask_service(&self, request: NatsRequest) -> Result<RequestEnd, Trouble> {
        let broker = match self.broker_for(&request) {
            Ok(broker) => broker,
            Err(reason) => return Ok(RequestEnd::NotSent(reason)),
        };
        self.lease.check().await?;
        Ok(broker.ask_service(request).await)
    }

    pub fn broker_for(&self, request: &NatsRequest) -> Result<&Nats, String> {
        let (None, Some(broker)) = (&self.shop.understudy, &self.shop.services) else {
            let fix = "give `url` under [nats] in the node's config";
            return Err(format!("no service can reach the private broker; {fix}"));
        };
        self.shop.subjects.check(&self.id.project, &request.subject).map(|()| &**broker)
    }

    async fn work_on_files(
        &self,
        tool: &Tool,
        operation: Operation,
        order: &CallOrder,
        files: &Files,
    ) -> Result<Done, Trouble> {
        let effect = order.terms.effect;
        let purpose = match order.duty {
            Duty::Check => Use::Check { is_first: order.index == 0 },
            _ if effect > EffectClass::Read => Use::Write,
            _ => Use::Read,
        };
        let site = self.lay_out(files, purpose).await?;
        let (done, wrote) = match operation {
            Operation::File(operation) => {
                let mut outcome = run_file(&site.root, &self.kit().paths, operation).await;
                if let Some(bytes) = outcome.image {
                    self.attach_image(&mut outcome.result, bytes).await?;
                }
                (outcome.result.into(), outcome.wrote)
            }
            Operation::Command(command) => {
                (self.judge_exit(tool, self.run(command, &site).await?, effect), None)
            }
            Operation::Mcp(call) => {
                (Box::pin(self.call_server(server_of(tool), call, Some(&site))).await?.into(), None)
            }
            Operation::Http(_) | Operation::Nats(_) | Operation::Push(_) | Operation::Quote(_) => {
                unreachable!("it needs no folder")
            }
        };
        // A call that broke has no outcome to name a checkpoint, so the next one starts from the last.
        let (ToolEnd::Done(result), Use::Write) = (&done.end, purpose) else { return Ok(done) };
        match self.checkpoint(wrote.as_deref().map_or(Changed::Unknown, Changed::File)).await {
            Ok(checkpoint) => Ok(Done { checkpoint, ..done }),
            Err(refusal) if refusal.is_refusal() => {
                let said = if effect > EffectClass::Workspace {
                    format!("\nIt did run, and said:\n{}", result.text)
                } else {
                    String::new()
                };
                Ok(ToolResult::error(format!(
                    "The call failed, and its changes to files were undone: {refusal}.{said}"
                ))
                .into())
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn judge_exit(&self, tool: &Tool, end: CommandEnd, effect: EffectClass) -> Done {
        match &self.kit().outfit {
            Outfit::Errand(errand) if errand.is_command_task => {
                let (end, product) =
                    errand.judge_exit(end, effect, &self.shop.limits, &self.shop.vault.secrets().redactor);
                Done { product, ..end.into() }
            }
            _ => tool.judge_exit(end, effect).into(),
        }
    }

    /// The most of a result that the model is shown at once.
    pub fn result_bytes(&self) -> usize {
        let window = self.kit().chosen.as_ref().map_or(usize::MAX, |chosen| chosen.facts.result_bytes());
        self.shop.limits.result_bytes.min(window).max(2 * NOTE_BYTES)
    }

    /// Redacts a text that nobody will page through.
    fn cut(&self, text: &mut String, secrets: &Secrets) {
        secrets.redactor.redact(text);
        if text.len() > self.result_bytes() {
            *text = abridged(text, self.result_bytes()).into_owned();
        }
    }

    /// Redacts a result. One that is too long is stored whole, and keeps its start and its end.
    async fn fit(&self, text: &mut String, secrets: &Secrets) -> Result<Option<Digest>, Trouble> {
        secrets.redactor.redact(text);
        if text.len() <= self.result_bytes() {
            return Ok(None);
        }
        let blob = Box::pin(self.shop.bus.put_blob(text.clone().into())).await?;
        let half = (self.result_bytes() - NOTE_BYTES) / 2;
        let (start, end) = (head(text, half), tail(text, half));
        let (left_out, id) = (text.len() - start.len() - end.len(), result_id(blob));
        *text = format!(
            "{start}\n[{left_out} of {} bytes are left out here; `read_result` with `id` {id} and `offset` {} gives them]\n{end}",
            text.len(),
            start.len()
        );
        Ok(Some(blob))
    }
}
