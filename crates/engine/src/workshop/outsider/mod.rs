//! Runs an outside agent's process. It outlasts each job, and ends with the attempt or its holder.

mod listening;

use std::fs;
use std::time::Duration;

use tenure_core::agent::{AgentOutcome, Connection, Heard, OutsideSession};
use tenure_core::checkpoint::Files;
use tenure_core::conversation::{FailureKind, ModelFailure, Tokens};
use tenure_core::operation::CommandLine;
use tenure_core::pack::{Confinement, Reach, Role};
use tenure_core::text::tail;
use tenure_core::time::Span;
use tenure_models::acp::{Client, Program, broken};
use tenure_tools::{Place, Relay, Resident};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::timeout;

use self::listening::Turn;
use super::Trouble;
use super::agent::Desk;
use super::files::{Site, Use};

const START_PATIENCE: Span = Span::seconds(120);
/// How long it gets to put its session in order after a cancel.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);
const LAST_WORDS_BYTES: usize = 1_000;

/// A deed, and whether it is allowed.
type Answer = (String, bool);

#[derive(Default)]
pub struct Outsider {
    process: parking_lot::Mutex<Option<Box<Process>>>,
    visit: Mutex<Visit>,
    /// To the job that listens. Each prompt has its own, so that a late answer cannot reach the next.
    answers: parking_lot::Mutex<Option<mpsc::UnboundedSender<Answer>>>,
}

struct Process {
    resident: Resident,
    _relay: Option<Relay>,
}

#[derive(Default)]
struct Visit {
    client: Option<Box<Client>>,
    turn: Option<Turn>,
    /// How the prompt ended. That is told once all that came before it is on record.
    ending: Option<Box<AgentOutcome>>,
}

impl Outsider {
    /// Cancels its prompt, if one is under way, and ends its process.
    pub async fn dismiss(&self) {
        let mut visit = std::mem::take(&mut *self.visit.lock().await);
        if visit.client.is_some() {
            Box::pin(self.see_off(&mut visit)).await;
        }
    }

    /// Gives the prompt's usage, and the process's stderr.
    async fn see_off(&self, visit: &mut Visit) -> (Tokens, String) {
        let (Some(mut client), Some(process)) = (visit.client.take(), self.process.lock().take()) else {
            return Default::default();
        };
        let tokens = timeout(CANCEL_PATIENCE, client.cancel()).await.ok().flatten();
        (tokens.unwrap_or_default(), process.resident.end().await.stderr)
    }

    pub fn kill(&self) {
        let process = self.process.lock().take();
        drop(process);
    }

    /// Nothing is sent until the future is polled.
    pub fn answer(&self, deed: String, allows: bool) -> impl Future<Output = AgentOutcome> + use<> {
        let answers = self.answers.lock().clone();
        async move {
            answers.inspect(|answers| _ = answers.send((deed, allows)));
            AgentOutcome::Outside(Heard::Nothing)
        }
    }
}

impl Desk {
    pub fn check_for_an_outsider(&self, program: &Program) -> Result<(), Trouble> {
        if self.shop.confinement == Confinement::Unconfined {
            return Err(Trouble::no_sandbox("the model is an outside agent"));
        }
        if self.assignment.dry_run && (program.network || self.shop.confinement != Confinement::Sandboxed) {
            let reason = "a dry run cannot hold back the calls of an outside agent that has the network";
            return Err(format!("{reason}; give --model another model").into());
        }
        Ok(())
    }

    pub async fn connect(
        &self,
        files: &Files,
        last: Option<OutsideSession>,
        next: u32,
        withdrawn: watch::Receiver<bool>,
    ) -> Result<AgentOutcome, Trouble> {
        let Some(admission) = self.admit(withdrawn).await? else { return Ok(AgentOutcome::Withdrawn) };
        let mut visit = self.outsider.visit.lock().await;
        let site = self.lay_out(files, Use::Write).await?;
        let is_running = self.outsider.process.lock().is_some();
        let connection = match is_running {
            true => Connection::Kept,
            false => match self.start_outsider(&site, last, next).await? {
                Ok((client, connection)) => {
                    visit.client = Some(client.into());
                    connection
                }
                Err(failure) => return self.judge(Err(failure)),
            },
        };
        let (sender, answers) = mpsc::unbounded_channel();
        *self.outsider.answers.lock() = Some(sender);
        (visit.turn, visit.ending) = (Some(Turn::new(admission, answers)), None);
        Ok(AgentOutcome::Outside(Heard::Connected(connection)))
    }

    /// It keeps its sessions in a home beside the workspace. A note that it cannot reach says which is the newest.
    async fn start_outsider(
        &self,
        site: &Site,
        last: Option<OutsideSession>,
        next: u32,
    ) -> Result<Result<(Client, Connection), ModelFailure>, Trouble> {
        let (program, annex) = (self.program(), self.shop.workspaces.annex(self.id.workspace()));
        let (home, note) = (annex.join("home"), annex.join("session"));
        let unwritable = |error| format!("cannot write in {}: {error}", annex.display());
        fs::create_dir_all(&home).map_err(unwritable)?;
        let root = site.root.canonicalize().map_err(unwritable)?;
        let last =
            last.filter(|last| fs::read_to_string(&note).is_ok_and(|here| here == last.number.to_string()));

        let secret_env = self.chosen().credentials(&self.shop.vault.secrets()).headers;
        let own_env = [("HOME".to_owned(), home.to_string_lossy().into_owned())];
        let relay = self.open_relay().await?;
        let fill = |text: &String| match &relay {
            Some(Relay { url, stand_in, .. }) => {
                text.replace(Program::RELAY_URL, url).replace(Program::RELAY_KEY, stand_in)
            }
            None => text.clone(),
        };
        let env = program.env.iter().map(|(name, value)| (name.clone(), fill(value)));
        let mut command = CommandLine {
            argv: program.command.iter().map(fill).collect(),
            env: own_env.into_iter().chain(env).chain(secret_env).collect(),
            input: None,
            network: program.network,
            writes: self.own_role().may_change_files(),
            timeout: START_PATIENCE,
        };
        let surroundings = self.surround(&mut command, site).await?;
        let place = Place { writable: &[home], ..surroundings.place() };
        let (process, stream) =
            self.shop.sandbox.start(command, place).await.map_err(|error| {
                format!("the outside agent `{}` did not start: {error}", program.command[0])
            })?;

        let opening = Client::open(stream, program, &root, last.as_ref().map(|last| last.id.as_str()));
        let silence = || broken(format!("the outside agent opened no session within {START_PATIENCE}"));
        Ok(match timeout(START_PATIENCE.into(), opening).await.unwrap_or_else(|_| Err(silence())) {
            Ok((client, connection)) => {
                if matches!(connection, Connection::New(_)) {
                    fs::write(note, next.to_string()).map_err(unwritable)?;
                }
                *self.outsider.process.lock() = Some(Process { resident: process, _relay: relay }.into());
                Ok((client, connection))
            }
            // It has had no prompt, so nothing was spent. One that has never worked is most likely set up wrong.
            Err(failure) => Err(match self.with_last_words(failure, &process.end().await.stderr) {
                ModelFailure { kind: FailureKind::Broken, detail } if next == 1 => {
                    ModelFailure { kind: FailureKind::Rejected { tokens: Tokens::default() }, detail }
                }
                ModelFailure { kind: FailureKind::Broken, detail } => {
                    ModelFailure { kind: FailureKind::Unavailable { retry_after: None }, detail }
                }
                failure => failure,
            }),
        })
    }

    async fn open_relay(&self) -> Result<Option<Relay>, Trouble> {
        let Some(provider) = self.program().base_url.clone() else { return Ok(None) };
        let (vault, chosen) = (self.shop.vault.clone(), self.chosen().clone());
        let key = move || chosen.credentials(&vault.secrets()).api_key;
        let relay = Relay::open(provider, self.program().timeout.into(), key).await;
        Ok(Some(
            relay.map_err(|error| format!("cannot open a relay to the outside agent's provider: {error}"))?,
        ))
    }

    /// Redacts the failure too.
    fn with_last_words(&self, failure: ModelFailure, stderr: &str) -> ModelFailure {
        let redactor = &self.shop.vault.secrets().redactor;
        let (mut detail, stderr) = (self.clean(failure.detail, LAST_WORDS_BYTES), redactor.redacted(stderr));
        if failure.kind == FailureKind::Broken && !stderr.trim().is_empty() {
            detail = format!("{detail}; its stderr ends with: {}", tail(stderr.trim(), LAST_WORDS_BYTES));
        }
        ModelFailure { detail, ..failure }
    }

    fn program(&self) -> &Program {
        self.chosen().model.program().expect("only an outside agent is connected to")
    }

    fn own_role(&self) -> &Role {
        self.kit().role().expect("an errand asks no model")
    }

    fn reach(&self) -> Reach {
        Reach { confinement: self.shop.confinement, network: self.program().network }
    }
}
