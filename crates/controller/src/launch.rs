//! Starts runs. A run's id derives from its key, and the broker keeps one launch for each id.

use std::sync::Arc;
use std::time::Duration;

use scopeguard::ScopeGuard;
use serde_json::Value;
use tenure_bus::{Bus, Launched};
use tenure_core::access::Right;
use tenure_core::digest::Digest;
use tenure_core::ids::{LetterId, Name, RunId, UnitId};
use tenure_core::letter::{Content, Inheritance, Job, Launch, Letter, Needs, Request};
use tenure_core::limits::within;
use tenure_core::mistake::Mistake;
use tenure_core::pack::Manifest;
use tenure_core::report::{Report, RunRow};
use tenure_core::run::Run;
use tenure_core::series::Occasion;
use tenure_core::unit::Machine;
use tenure_core::view::{RunStatus, RunView, TaskStatus};
use tenure_history::Until;

use crate::api::{ForkRequest, LaunchRequest, RerunRequest};
use crate::{Caller, Controller, Error, Result, address, now};

const LONGEST_MODEL_NAME: usize = 200;
/// For this long, a run whose launcher is waiting may be missing from lists.
const UNANNOUNCED: Duration = Duration::from_secs(1);
const LONGEST_KEY: usize = 1024;

/// An idempotency key, from a header of HTTP or NATS.
pub fn read_key(key: &[u8]) -> Result<String, Mistake> {
    match str::from_utf8(key) {
        Ok(key) if (1..=LONGEST_KEY).contains(&key.len()) => Ok(key.to_owned()),
        _ => Err(Mistake::new("the key cannot be used", format!("give 1 to {LONGEST_KEY} bytes of text"))),
    }
}

/// What a launch, a fork and a rerun have in common.
pub struct Terms {
    pub caller: Caller,
    pub key: Option<String>,
    pub wait: Option<Duration>,
}

/// What a launch holds beside its request.
struct Origin {
    fingerprint: Digest,
    inheritance: Option<Arc<Inheritance>>,
    occasion: Option<Arc<Occasion>>,
}

impl Controller {
    pub(crate) async fn launch(&self, terms: Terms, asked: LaunchRequest) -> Result<RunView> {
        let (manifest, request, fingerprint) = self.pin(&terms.caller.project, asked).await?;
        // Whoever may publish can send the project's secrets anywhere already.
        if !terms.caller.role.has(Right::Operate)
            && let Some(name) = manifest.redirects_a_secret(&request.params)
        {
            return Err(Error::forbidden(
                format!(
                    "the parameter `{name}` chooses a host that is sent a secret, so only an operator may set it"
                ),
                "leave it at its default, or have the pack list its `choices`",
            ));
        }
        self.start(terms, &manifest, request, Origin { fingerprint, inheritance: None, occasion: None }).await
    }

    /// Fixes the revision and completes the parameters. Also gives the digest of what was asked for.
    pub(crate) async fn pin(
        &self,
        project: &Name,
        asked: LaunchRequest,
    ) -> Result<(Manifest, Request, Digest)> {
        let LaunchRequest { pack, mut params, model, workspace, dry_run, chat } = asked;
        let bytes = params.iter().map(|(name, value)| name.len() + value.as_str().map_or(8, str::len)).sum();
        within("the parameters' bytes", bytes, "params_bytes", self.limits.params_bytes)?;
        let redactor = &self.vault.secrets().redactor;
        for value in params.values_mut() {
            if let Value::String(text) = value {
                redactor.redact(text);
            }
        }
        let manifest = self.manifest(project, &pack).await?;
        if let Some(workspace) = workspace
            && !self.bus.has_uploaded(project, workspace).await?
        {
            let cause = format!("no workspace {workspace:.12} has been stored in this project");
            return Err(Mistake::new(cause, "store it with `POST /workspaces`").into());
        }
        // A bare name asks for whichever revision is the latest, so a publish in between changes no request.
        let pinned = pack.contains('@').then_some(manifest.revision);
        let asked_for =
            Digest::of_value(&(&manifest.name, pinned, &params, &model, workspace, dry_run, chat));
        let params = manifest.complete(params)?;
        let request = Request {
            pack: manifest.name.clone(),
            revision: manifest.revision,
            params,
            model,
            workspace,
            dry_run,
            chat,
        };
        Ok((manifest, request, asked_for))
    }

    pub(crate) async fn fork(&self, terms: Terms, run: RunId, asked: ForkRequest) -> Result<RunView> {
        let ForkRequest { agent, turn, message, model } = asked;
        let (project, message) =
            (&terms.caller.project, message.map(|text| self.vault.secrets().redactor.redacted(text)));
        within(
            "the message's bytes",
            message.as_ref().map_or(0, String::len),
            "params_bytes",
            self.limits.params_bytes,
        )?;
        let path = address::resolve(&*self.row(project, run).await?, run, agent)?;
        let asked_for = Digest::of_value(&(run, &path, turn, &message, &model));
        let task = path.task().parse().map_err(|cause: String| Mistake::from_message(&cause))?;
        let source = UnitId::of_run(project.clone(), run);
        let machine = self.agent_at(source.agent(path), Some(turn)).await?;
        let agent = machine.unit();
        if agent.transcript().is_mid_turn() {
            return Err(Error::refused(
                format!("the calls of turn {turn} have not all ended"),
                "fork from the turn before it",
            ));
        }
        if matches!(agent.assignment().job, Job::Notice(_)) {
            return Err(Error::refused("a `notify` call cannot be forked", "name a task"));
        }
        if message.is_some() && agent.transcript().items().is_empty() {
            return Err(Error::refused(
                "there is no conversation to add a message to",
                "leave the message out",
            ));
        }
        let inheritance = Inheritance::Fork { task, from: agent.heir(message).into() };
        self.start_from(terms, &source, model, asked_for, Some(inheritance)).await
    }

    pub(crate) async fn rerun(&self, terms: Terms, run: RunId, asked: RerunRequest) -> Result<RunView> {
        let source = UnitId::of_run(terms.caller.project.clone(), run);
        let status = self.row(&source.project, run).await?.status();
        if !status.has_ended() {
            return Err(Error::refused(
                format!("the run is still {status}"),
                "wait for its end, or `stop` it",
            ));
        }
        if asked.failed && status == RunStatus::Succeeded {
            let tasks = self.show(&source.project, run, None).await?.tasks;
            if tasks.values().all(|task| task.status != TaskStatus::Failed) {
                return Err(Error::refused(
                    "no task of this run failed",
                    "leave out --failed to run them all again",
                ));
            }
        }
        let inheritance = match asked.failed {
            true => {
                let records = self.bus.read_journal(source.clone()).more().await?;
                Machine::<Run>::replay(source.clone(), &records)?.and_then(|run| run.unit().kept_by_a_rerun())
            }
            false => None,
        };
        let asked_for = Digest::of_value(&(run, &asked));
        self.start_from(terms, &source, asked.model, asked_for, inheritance).await
    }

    /// A run with the request and the event of an earlier one, which is no part of that one's series.
    async fn start_from(
        &self,
        terms: Terms,
        source: &UnitId,
        model: Option<String>,
        fingerprint: Digest,
        inheritance: Option<Inheritance>,
    ) -> Result<RunView> {
        let earlier = self.launch_of(source).await?.ok_or_else(|| Error::no_run(source.run))?;
        let request =
            Request { model: model.or_else(|| earlier.request.model.clone()), ..earlier.request.clone() };
        let manifest =
            self.manifest(&source.project, &format!("{}@{}", request.pack, request.revision)).await?;
        // A fork that is run again is still that fork.
        let as_a_fork =
            earlier.inheritance.clone().filter(|earlier| matches!(**earlier, Inheritance::Fork { .. }));
        let origin = Origin {
            fingerprint,
            inheritance: inheritance.map(Arc::new).or(as_a_fork),
            occasion: earlier.occasion.as_deref().map(|was| Occasion { series: None, ..was.clone() }.into()),
        };
        self.start(terms, &manifest, request, origin).await
    }

    /// Refuses a request that no engine could take. Gives what one must have to prepare the run.
    pub(crate) fn admit(
        &self,
        project: &Name,
        manifest: &Manifest,
        request: &Request,
        inheritance: Option<&Inheritance>,
    ) -> Result<Needs> {
        if request.model.as_ref().is_some_and(|name| {
            name.len() > LONGEST_MODEL_NAME || self.vault.secrets().redactor.finds(name.as_bytes())
        }) {
            return Err(Mistake::new(
                "that is not a model's name",
                "give a name from the node's config, or one like `openai/NAME`",
            )
            .into());
        }
        let pins_its_source = inheritance.is_none() && request.workspace.is_none();
        let needs = manifest.needs_to_prepare(pins_its_source);
        self.host.admit(project, &needs)?;
        match inheritance {
            Some(Inheritance::Fork { from, .. }) => {
                self.host.admit(project, &from.needs.on(request.model.as_deref()))?
            }
            _ => manifest.needs_to_work(request).try_for_each(|needs| self.host.admit(project, &needs))?,
        }
        Ok(needs)
    }

    async fn start(
        &self,
        Terms { caller, key, wait }: Terms,
        manifest: &Manifest,
        request: Request,
        Origin { fingerprint, inheritance, occasion }: Origin,
    ) -> Result<RunView> {
        let needs = self.admit(&caller.project, manifest, &request, inheritance.as_deref())?;
        let given = key.as_deref().map(|key| self.vault.secrets().redactor.redacted(key));
        let key = key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let unit = UnitId::of_run(caller.project.clone(), RunId::from_key(&caller.project, &key));
        let owner = caller.name.to_string();
        let launch = Arc::new(Launch {
            request,
            fingerprint,
            owner,
            at: now(),
            needs,
            inheritance,
            occasion,
            key: given,
        });
        let letter = Letter { id: LetterId::from_key(&key), content: Content::Launch(launch.clone()) };
        let if_hung_up = scopeguard::guard((), |()| {
            tokio::spawn(see_through(self.bus.clone(), unit.clone(), letter.clone()));
        });
        let run = self.store(&unit, &letter, launch, wait).await;
        ScopeGuard::into_inner(if_hung_up);
        run
    }

    async fn store(
        &self,
        unit: &UnitId,
        letter: &Letter,
        launch: Arc<Launch>,
        wait: Option<Duration>,
    ) -> Result<RunView> {
        let launched = self.bus.launch(unit, letter).await.map_err(|error| match error {
            tenure_bus::Error::Removed => Error::refused(
                format!(
                    "this key belongs to run {}, which has ended, and which retention has removed",
                    unit.run
                ),
                "use another key for a new run",
            ),
            error => error.into(),
        });
        let (launch, is_new) = match launched? {
            Launched::Now => (launch, true),
            Launched::Before(Letter { content: Content::Launch(before), .. })
                if before.fingerprint == launch.fingerprint =>
            {
                (before, false)
            }
            Launched::Before(_) => {
                return Err(Error::refused(
                    format!(
                        "this key belongs to run {}, whose pack, revision, parameters or model were different",
                        unit.run
                    ),
                    format!(
                        "use another key for a new run, or go on with that one by `tenure wait {}`",
                        unit.run
                    ),
                ));
            }
        };
        let Some(wait) = wait else {
            let row = announce(&self.bus, unit, &launch).await?;
            return if is_new {
                Ok(row.view(unit.run))
            } else {
                self.show(&unit.project, unit.run, None).await
            };
        };
        self.host.follow(unit);
        // An engine that takes it at once spares the announcement.
        let (waited, first) = (
            |patience| self.history.wait(&unit.project, unit.run, Until::AtRest, patience),
            wait.min(UNANNOUNCED),
        );
        let is_listed = |row: &Arc<RunRow>| row.created_at().is_some();
        let so_far = match waited(first).await?.filter(is_listed) {
            Some(row) if row.is_at_rest() => return Ok(row.view(unit.run)),
            Some(row) => row,
            None => announce(&self.bus, unit, &launch).await?,
        };
        Ok(waited(wait - first).await?.filter(is_listed).unwrap_or(so_far).view(unit.run))
    }

    pub(crate) async fn launch_of(&self, run: &UnitId) -> Result<Option<Arc<Launch>>> {
        Ok(match self.bus.read_launch(run).await? {
            Some(Letter { content: Content::Launch(launch), .. }) => Some(launch),
            _ => None,
        })
    }
}

/// Lets history list the run before any engine has taken it, and gives the run as it then stands.
pub(crate) async fn announce(bus: &Bus, run: &UnitId, launch: &Launch) -> Result<Arc<RunRow>> {
    let report = Report::queued(run, launch);
    bus.report(std::slice::from_ref(&report)).await?;
    let mut row = RunRow::default();
    row.apply(report);
    Ok(row.into())
}

/// A launcher can hang up between the launch and its announcement. No list would show that run, and nobody could
/// stop it, until an engine took it.
async fn see_through(bus: Bus, run: UnitId, letter: Letter) -> Result<()> {
    let stored = match bus.launch(&run, &letter).await? {
        Launched::Now => letter,
        Launched::Before(before) => before,
    };
    let Content::Launch(launch) = stored.content else { return Ok(()) };
    announce(&bus, &run, &launch).await.map(drop)
}
