//! Carries out one agent's effects. Preflights are here; calls are in `asking`, `call` and `chores`.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tenure_bus::Lease;
use tenure_core::agent::{
    Agent, AgentEffect, AgentOutcome, Brief, CallOrder, ModelFacts, OutsideEffect, Readiness,
};
use tenure_core::checkpoint::Files;
use tenure_core::ids::{AgentId, AttemptId, TurnId, UnitId};
use tenure_core::letter::{self, Assignment, ModelChoice};
use tenure_core::pack::{Circumstances, Outfit, Role, Setting};
use tenure_core::paths::PathPolicy;
use tenure_models::{Model, Session};
use tokio::sync::{Mutex, watch};

use super::files::Folder;
use super::models::Chosen;
use super::outsider::Outsider;
use super::packs::Revision;
use super::servers::Servers;
use super::{Trouble, Workshop};
use crate::crew::{Job, Worker};

pub struct Attendant {
    desk: Arc<Desk>,
    /// With how often the conversation had been rewritten when it was opened.
    session: Option<(Session, u32)>,
    /// Whether a model call that has not been sent yet must not be.
    withdrawn: watch::Sender<bool>,
}

/// What an agent's jobs share.
pub struct Desk {
    pub shop: Arc<Workshop>,
    pub id: AgentId,
    pub assignment: Arc<Assignment>,
    pub lease: Lease,
    /// Before the folder, so that these two are dropped while it is still this agent's.
    pub servers: Servers,
    pub outsider: Outsider,
    pub folder: Mutex<Folder>,
    kit: OnceLock<Kit>,
}

/// What preflight resolves.
pub struct Kit {
    pub revision: Arc<Revision>,
    pub outfit: Outfit,
    pub setting: Arc<Setting>,
    pub paths: PathPolicy,
    /// An errand has none.
    pub chosen: Option<Chosen>,
    /// Its role with the tools of its MCP servers, once the journal has fixed them.
    equipped: OnceLock<Role>,
}

impl Kit {
    pub fn role(&self) -> Option<&Role> {
        match &self.outfit {
            Outfit::Role(role) => Some(self.equipped.get().unwrap_or(role)),
            Outfit::Errand(_) => None,
        }
    }

    fn equip(&self, brief: Option<&Brief>) {
        if let (Outfit::Role(role), Some(Brief::Conversation { briefing, served, .. })) =
            (&self.outfit, brief)
            && !served.is_empty()
        {
            self.equipped.get_or_init(|| role.equipped(briefing, served));
        }
    }
}

impl Attendant {
    pub fn new(shop: Arc<Workshop>, agent: &Agent, lease: Lease) -> Self {
        let (id, assignment) = (agent.id().clone(), agent.assignment().clone());
        let desk = Desk {
            shop,
            id,
            assignment,
            lease,
            servers: Servers::default(),
            outsider: Outsider::default(),
            folder: Mutex::default(),
            kit: OnceLock::new(),
        };
        Self { desk: Arc::new(desk), session: None, withdrawn: watch::Sender::new(false) }
    }

    fn session(&mut self, agent: &Agent, attempt: AttemptId) -> Session {
        let (transcript, model) = (agent.transcript(), &self.desk.chosen().model);
        self.session.take_if(|(session, rewrites)| {
            session.id() != attempt.session() || *rewrites != transcript.rewrites()
        });
        let briefing = agent.briefing().expect("preflight stores a briefing");
        let open = || model.open(attempt.session(), briefing, transcript.compacted_replies());
        let (session, _) = self.session.get_or_insert_with(|| (open(), transcript.rewrites()));
        session.catch_up(transcript.items());
        session.clone()
    }

    fn ask(&self, session: Session, aloud: Option<(AttemptId, TurnId)>) -> Job<AgentOutcome> {
        let withdrawn = self.withdrawn.subscribe();
        self.job(async move |desk| desk.ask(session, aloud, withdrawn).await)
    }

    fn attend(&self, agent: &Agent, effect: OutsideEffect, files: Files) -> Job<AgentOutcome> {
        let (turn, withdrawn) = (agent.transcript().turn().next(), self.withdrawn.subscribe());
        match effect {
            OutsideEffect::Connect { last, next } => {
                self.job(async move |desk| desk.connect(&files, last, next, withdrawn).await)
            }
            OutsideEffect::Prompt(prompt) => {
                self.job(async move |desk| desk.listen(Some(prompt), turn, withdrawn).await)
            }
            OutsideEffect::Listen => self.job(async move |desk| desk.listen(None, turn, withdrawn).await),
            OutsideEffect::Answer { deed, allows } => {
                Box::pin(self.desk.outsider.answer(deed, allows).map(Ok))
            }
        }
    }

    fn job<F>(&self, work: impl FnOnce(Arc<Desk>) -> F + Send + 'static) -> Job<AgentOutcome>
    where
        F: Future<Output = Result<AgentOutcome, Trouble>> + Send + 'static,
    {
        let desk = self.desk.clone();
        Box::pin(async move {
            let outcome = work(desk.clone()).await;
            Ok(desk.shop.settle(outcome)?.unwrap_or_else(AgentOutcome::Fatal))
        })
    }
}

impl Worker<Agent> for Attendant {
    fn start(&mut self, agent: &Agent, effect: AgentEffect) -> Job<AgentOutcome> {
        let files = agent.files().clone();
        self.desk.kit.get().inspect(|kit| kit.equip(agent.brief()));
        match effect {
            AgentEffect::Preflight { needs_brief } => {
                self.job(async move |desk| desk.preflight(&files, needs_brief).await)
            }
            AgentEffect::AskModel(attempt) => {
                // A chat's first reply can begin before its listener has been heard of.
                let is_heard = agent.assignment().job.is_chat() || self.desk.has_a_listener();
                let aloud = is_heard.then(|| (attempt, agent.transcript().turn().next()));
                let session = self.session(agent, attempt);
                self.ask(session, aloud)
            }
            AgentEffect::Summarize(attempt, briefing, record) => {
                self.ask(self.desk.chosen().model.aside(attempt.session(), &briefing, record), None)
            }
            AgentEffect::Outside(effect) => self.attend(agent, effect, files),
            AgentEffect::Call(order) => {
                self.job(async move |desk| desk.call(&order, &files).await.map(AgentOutcome::Call))
            }
            AgentEffect::Probe(order @ CallOrder { index, .. }) => self.job(async move |desk| {
                Ok(AgentOutcome::Probe { index, finding: desk.probe(&order, &files).await? })
            }),
        }
    }

    fn observe(&mut self, agent: &Agent, is_draining: bool) {
        let now = agent.is_halted() || agent.has_overspent() || is_draining;
        self.withdrawn.send_if_modified(|withdrawn| std::mem::replace(withdrawn, now) != now);
    }

    fn leave(&mut self) -> BoxFuture<'static, ()> {
        let desk = self.desk.clone();
        Box::pin(async move { desk.outsider.dismiss().await })
    }

    fn finish(&mut self, agent: &Agent) -> BoxFuture<'static, ()> {
        let (desk, files) = (self.desk.clone(), agent.files().clone());
        Box::pin(async move { desk.clear_away(&files).await })
    }
}

impl Desk {
    pub fn kit(&self) -> &Kit {
        self.kit.get().expect("each holder's first job is a preflight")
    }

    pub fn chosen(&self) -> &Chosen {
        self.kit().chosen.as_ref().expect("an errand asks no model")
    }

    pub fn circumstances(&self) -> Circumstances {
        Circumstances { confinement: self.shop.confinement, dry_run: self.assignment.dry_run }
    }

    async fn preflight(&self, files: &Files, needs_brief: bool) -> Result<AgentOutcome, Trouble> {
        let (shop, assignment) = (&self.shop, &*self.assignment);
        // Any that are here served an earlier attempt.
        self.servers.let_go();
        self.outsider.dismiss().await;
        let revision = shop.packs.get(&shop.bus, assignment.revision).await?;
        let setting = shop
            .settings
            .of_agent(&shop.bus, &UnitId::of_run(self.id.project.clone(), self.id.run), assignment)
            .await?;
        let outfit = revision.pack.outfit(&self.id.path, assignment)?;
        let (paths, chosen) = match &outfit {
            Outfit::Role(role) => (
                role.paths.clone(),
                Some(self.choose(role).ok_or_else(|| "the agent has no model".to_owned())?),
            ),
            Outfit::Errand(_) => (PathPolicy::default(), None),
        };
        let Kit { revision, outfit, setting, chosen, .. } = self.kit.get_or_init(|| Kit {
            revision,
            outfit,
            setting,
            paths,
            chosen,
            equipped: OnceLock::new(),
        });

        let program = chosen.as_ref().and_then(|chosen| chosen.model.program());
        program.map(|program| self.check_for_an_outsider(program)).transpose()?;

        let brief = || {
            revision.pack.brief(
                &self.id.path,
                assignment,
                outfit,
                setting,
                self.circumstances(),
                &shop.vault.secrets().redactor,
            )
        };
        let mut brief = match needs_brief.then(brief).transpose() {
            Ok(brief) => brief,
            Err(reason) => {
                return Ok(AgentOutcome::Unbriefed(shop.vault.secrets().redactor.redacted(reason)));
            }
        };
        if let (Some(Brief::Conversation { prompt: Some(prompt), .. }), letter::Job::Review { since, .. }) =
            (&mut brief, &assignment.job)
        {
            *prompt = format!("{prompt}\n\n{}", Box::pin(self.changes_to_review(*since)).await?);
        }
        let needs_a_folder = program.is_some() || outfit.needs_a_folder(&assignment.job);
        let set_up = match revision.pack.workspace.setup().filter(|_| needs_a_folder) {
            Some(setup) => Box::pin(self.set_up(setup, files)).await?,
            None => None,
        };
        if let Some(brief) = &mut brief {
            self.complete(brief, files, set_up.is_some()).await?;
        }
        let model = chosen.as_ref().map(|chosen| chosen.facts.clone());
        Ok(AgentOutcome::Preflight(Readiness { model, brief, set_up }))
    }

    fn choose(&self, role: &Role) -> Option<Chosen> {
        let script = match (&self.shop.understudy, &self.assignment.needs.model) {
            (Some(understudy), _) => {
                understudy.script(&self.id, self.assignment.job.role()?, role.script.as_ref())
            }
            (None, Some(ModelChoice::Named(name))) => return self.shop.models.choose(&self.id.project, name),
            (None, _) => role.script.clone(),
        };
        let model = Model::scripted(script?.for_item(self.id.path.item()).into());
        Some(Chosen { model, facts: ModelFacts::of_a_script(), entry: String::new() })
    }
}
