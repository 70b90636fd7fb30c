//! A chat takes turns: the agent works until its run is at rest, and then the person says what comes next.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::path::PathBuf;

use parking_lot::Mutex;
use tenure_bus::Delays;
use tenure_controller::api::{ControlKind, ControlReply, Delivery, Follow, Steering, Word};
use tenure_core::ids::{Address, AgentPath, PendingId, RunId};
use tenure_core::pack::CHAT_TASK;
use tenure_core::story::LogLine;
use tenure_core::view::{AgentView, AttemptStatus, Pending, PendingKind, RunView};

use super::slash::{HELP, Slash};
use crate::args::AtTurn;
use crate::commands::Session;
use crate::commands::follow::Shown;
use crate::failure::{Exit, Result};
use crate::signals::{Signals, Stop};
use crate::terminal::{self, Dialogue, Keyboard, Typed};

/// Coming back shows this many of the last messages with what followed them, but no more lines than the next.
const MESSAGES_RECALLED: usize = 3;
const LINES_RECALLED: usize = 100;

pub struct Conversation<'a> {
    session: &'a Session,
    run: Address,
    agent: Address,
    /// Where its changes would be applied.
    folder: PathBuf,
    keyboard: Keyboard,
    dialogue: Mutex<Dialogue>,
    shown: Shown,
}

/// What the person wants next.
enum Wish {
    /// See what has happened meanwhile.
    Look,
    Say(ControlKind, Steering),
    Settle(PendingId, Word),
    Resume(Steering),
    Interrupt,
    End,
}

/// Why the person's turn brought no wish.
enum Parting {
    Left,
    /// Nobody is there to say what the run needs.
    Unattended,
}

impl<'a> Conversation<'a> {
    pub fn new(session: &'a Session, run: RunId, folder: PathBuf) -> Result<Self> {
        let path: AgentPath = CHAT_TASK.parse().expect("it is a name");
        Ok(Self {
            session,
            run: Address { run, path: None },
            agent: Address { run, path: Some(path.clone()) },
            folder,
            keyboard: Keyboard::open()?,
            dialogue: Mutex::new(Dialogue::new(path, session.common.json)),
            shown: Shown::default(),
        })
    }

    /// Shows the end of what has been said, and makes the person's messages the keyboard's history.
    pub async fn recall(&self) -> Result<()> {
        let is_a_message =
            |line: &LogLine| line.address == self.agent && line.telling.kind == "agent.messaged";
        let last = Mutex::new(VecDeque::new());
        let keep = |line: &LogLine| {
            let mut last = last.lock();
            last.push_back(line.clone());
            let excess = last.len().saturating_sub(LINES_RECALLED);
            last.drain(..excess);
            if is_a_message(line) {
                self.keyboard.remember(&line.telling.text);
            }
        };
        self.session.read_lines(&self.run, None, &self.shown, keep).await?;
        let last = last.into_inner();
        let first =
            last.iter().enumerate().rev().filter(|(_, line)| is_a_message(line)).nth(MESSAGES_RECALLED - 1);
        let mut dialogue = self.dialogue.lock();
        dialogue.recall(last.range(first.map_or(0, |(index, _)| index)..));
        Ok(())
    }

    pub async fn hold(self) -> Result<Exit> {
        let (run, exit) = tokio::select! {
            ended = self.take_turns() => ended?,
            never = self.listen() => match never {},
        };
        self.take_leave(&run);
        Ok(exit)
    }

    async fn take_turns(&self) -> Result<(RunView, Exit)> {
        let (mut signals, mut next) = (Signals::listen(), Wish::Look);
        loop {
            let is_ending = matches!(next, Wish::End);
            let stays = self.let_it_work(std::mem::replace(&mut next, Wish::Look), &mut signals).await?;
            let run = self.session.show(self.run.run).await?;
            let parting = match run.status {
                status if status.has_ended() && is_ending => Parting::Left,
                status if status.has_ended() || !stays => Parting::Unattended,
                status if !status.is_at_rest() => continue,
                _ => match self.hear_a_wish(&run, &mut signals).await {
                    Ok(wish) => {
                        next = wish;
                        continue;
                    }
                    Err(parting) => parting,
                },
            };
            let exit = match (parting, &run.pending[..]) {
                (Parting::Left, _) => Exit::Succeeded,
                (_, [only]) if waits_for_a_message(only) => Exit::Succeeded,
                _ => run.status.into(),
            };
            return Ok((run, exit));
        }
    }

    /// Passes the wish on, and shows the work until the run is at rest. False if a signal said to leave.
    async fn let_it_work(&self, wish: Wish, signals: &mut Signals) -> Result<bool> {
        let mut stop = self.watch(wish, signals).await?;
        if stop != Some(Stop::CtrlC) {
            return Ok(stop.is_none());
        }
        stop = self.watch(Wish::Interrupt, signals).await?;
        Ok(stop.is_none() && self.keyboard.is_a_terminal())
    }

    async fn watch(&self, wish: Wish, signals: &mut Signals) -> Result<Option<Stop>> {
        let work = async {
            if let Err(refusal) = self.pass_on(wish).await {
                terminal::complain(&refusal);
            }
            self.dialogue.lock().give_the_floor();
            let show = |line: &LogLine| self.dialogue.lock().show(line);
            self.session.read_lines(&self.run, Some(Follow::ToRest), &self.shown, show).await
        };
        let stop = tokio::select! {
            worked = work => worked.map(|()| None),
            Err(failure) = self.session.explain_delays(self.run.run) => Err(failure),
            stop = signals.next() => Ok(Some(stop)),
        };
        self.dialogue.lock().take_the_floor();
        stop
    }

    async fn pass_on(&self, wish: Wish) -> Result<()> {
        let steer = |kind, steering| self.session.steer(kind, self.agent.clone(), steering);
        let ControlReply { status, .. } = match wish {
            Wish::Look => return Ok(()),
            Wish::Say(kind, steering) => {
                let reply = steer(kind, steering).await?;
                // Ctrl-C halted its helpers too, and a message lets only the agent itself go on.
                if reply
                    .run
                    .agents
                    .iter()
                    .any(|agent| agent.parent.is_some() && is_interrupted(agent, &reply.run))
                {
                    steer(ControlKind::Resume, Steering::default()).await?;
                }
                reply
            }
            Wish::Settle(id, word) => self.session.settle(id, word).await?,
            Wish::Resume(steering) => {
                self.session.steer(ControlKind::Resume, self.run.clone(), steering).await?
            }
            Wish::End => steer(ControlKind::Close, Steering::default()).await?,
            Wish::Interrupt => {
                // It is refused only if the agent has come to rest by itself.
                let _ = steer(ControlKind::Interrupt, Steering { all: true, ..Steering::default() }).await;
                return Ok(());
            }
        };
        if status == Delivery::Stored {
            terminal::note("Stored. No engine has taken it yet.");
        }
        Ok(())
    }

    async fn hear_a_wish(&self, run: &RunView, signals: &mut Signals) -> Result<Wish, Parting> {
        let item =
            run.pending.iter().find(|item| item.kind != PendingKind::Halted && !waits_for_a_message(item));
        match item {
            Some(item) => terminal::present(item),
            None => explain_halt(run),
        }
        loop {
            let line = match (self.read(item, signals).await, item) {
                (Typed::Line(line), None) if line.is_empty() => return Ok(Wish::Look),
                (Typed::Line(line), _) if line.trim().is_empty() => continue,
                (Typed::Line(line), _) => line,
                (Typed::CtrlC, Some(item)) if !item.kind.is_manual() => return Ok(Wish::Interrupt),
                (Typed::CtrlC, _) => {
                    terminal::note("Ctrl-D or /exit leaves.");
                    continue;
                }
                (Typed::CtrlD, _) => return Err(Parting::Left),
                (Typed::Nothing, _) => return Err(Parting::Unattended),
            };
            match (Slash::parse(&line), item) {
                (Some(Ok(Slash::Exit)), _) => return Err(Parting::Left),
                (Some(Ok(slash)), _) => match self.obey(slash, run).await {
                    Ok(Some(wish)) => return Ok(wish),
                    Ok(None) => {}
                    Err(failure) => terminal::complain(&failure),
                },
                (Some(Err(mistake)), _) => terminal::complain(&mistake.into()),
                (None, None) => return Ok(self.message(line, run)),
                (None, Some(item)) => match terminal::understand(item.kind, line.trim()) {
                    Some(word) => return Ok(Wish::Settle(item.id, word)),
                    None if self.keyboard.is_a_terminal() => {}
                    // A script that did not expect the question must not have a later line taken for the answer.
                    None => return Err(Parting::Unattended),
                },
            }
        }
    }

    async fn read(&self, item: Option<&Pending>, signals: &mut Signals) -> Typed {
        // A terminal's Ctrl-C comes as a key here, so this signal is left over from the work.
        let stopped = async { while signals.next().await == Stop::CtrlC && self.keyboard.is_a_terminal() {} };
        tokio::select! {
            typed = self.keyboard.read(item.map(|item| item.kind)) => typed,
            () = stopped => Typed::Nothing,
        }
    }

    /// An answer ends the run's rest as soon as it is stored, so the reply is waited for even if no engine is up.
    fn message(&self, text: String, run: &RunView) -> Wish {
        self.note_typed(&text);
        match &run.pending[..] {
            [only] if waits_for_a_message(only) => Wish::Settle(only.id, Word::Answer { text }),
            _ => Wish::Say(ControlKind::Message, Steering { text: Some(text), ..Steering::default() }),
        }
    }

    fn note_typed(&self, text: &str) {
        if self.keyboard.is_a_terminal() {
            self.dialogue.lock().note_typed(text);
        }
    }

    /// None if the command needs nothing of the agent.
    async fn obey(&self, slash: Slash, run: &RunView) -> Result<Option<Wish>> {
        match slash {
            Slash::Mission(mission) => {
                let (objective, terms) = mission.into_terms();
                self.note_typed(&objective);
                let steering = Steering { text: Some(objective), terms: Some(terms), ..Steering::default() };
                return Ok(Some(Wish::Say(ControlKind::Mission, steering)));
            }
            Slash::Resume { add_tokens, add_usd, add_turns } => {
                return Ok(Some(Wish::Resume(Steering {
                    add_tokens,
                    add_usd,
                    add_turns,
                    ..Steering::default()
                })));
            }
            Slash::End => return Ok(Some(Wish::End)),
            Slash::Diff => self.show_changes().await?,
            Slash::Status => terminal::show_chat_status(run, &self.session.invocation()),
            Slash::Help | Slash::Exit => terminal::note(HELP),
        }
        Ok(None)
    }

    async fn show_changes(&self) -> Result<()> {
        let patch =
            self.session.download(AtTurn { address: self.agent.clone().into(), turn: None }, "diff").await?;
        if patch.is_empty() {
            terminal::note("No file has changed.");
        } else {
            self.dialogue.lock().show_patch(&patch);
            self.say_how_to_apply();
        }
        Ok(())
    }

    fn say_how_to_apply(&self) {
        terminal::note(&format!(
            "To apply the changes: {}",
            self.session.how_to_apply(&self.agent, &self.folder)
        ));
    }

    /// Live text is a convenience: whatever is lost of it, the journal's line has the whole reply.
    async fn listen(&self) -> Infallible {
        let (route, mut delays) = (format!("/runs/{}/live", self.run.run), Delays::default());
        loop {
            let _ =
                self.session.client.each_line(&route, &(), |piece| self.dialogue.lock().hear(piece)).await;
            delays.wait().await;
        }
    }

    fn take_leave(&self, run: &RunView) {
        let (tenure, agent) =
            (self.session.invocation(), run.agents.iter().find(|agent| agent.parent.is_none()));
        match (&run.reason, run.status.has_ended()) {
            (Some(reason), true) => terminal::note(&format!("The chat has ended: {reason}")),
            (None, true) => terminal::note("The chat has ended."),
            (_, false) => {
                terminal::note(&format!("To come back: {}", tenure.with(format!("chat --resume {}", run.id))))
            }
        }
        if agent.is_some_and(|agent| agent.checkpoints > 0) {
            self.say_how_to_apply();
        }
        if self.session.common.json {
            self.session.print_run(run);
        }
    }
}

/// Any other question comes from a call.
fn waits_for_a_message(item: &Pending) -> bool {
    item.kind == PendingKind::Question && item.tool.is_none()
}

fn is_interrupted(agent: &AgentView, run: &RunView) -> bool {
    agent.attempts.last().is_some_and(|attempt| attempt.status == AttemptStatus::Interrupted)
        && run.pending.iter().any(|item| item.agent == agent.address)
}

fn explain_halt(run: &RunView) {
    let halt = run.pending.iter().find(|item| item.kind == PendingKind::Halted);
    match (halt, &run.reason) {
        (Some(_), _)
            if run.agents.iter().any(|agent| agent.parent.is_none() && is_interrupted(agent, run)) =>
        {
            terminal::note("Interrupted. A message or /resume goes on.");
        }
        (Some(Pending { reason, .. }), _) => {
            terminal::note(&format!("Halted: {reason}\n/resume tries again."))
        }
        (None, Some(reason)) if run.pending.is_empty() => terminal::note(&format!("Held up: {reason}")),
        (None, _) => {}
    }
}
