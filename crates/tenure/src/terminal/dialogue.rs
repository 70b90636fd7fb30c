//! A chat on the screen. Replies go to stdout as they are written, and all else to stderr.
//!
//! Live text and the journal's lines come by different ways, in no fixed order. So a reply's text is shown only
//! between the line that says that it was asked for and the line that has it whole.

use tenure_core::ids::{AgentPath, TurnId};
use tenure_core::story::{LiveText, LogLine};
use tenure_core::view::RunView;

use super::keyboard::MESSAGE_PROMPT;
use super::{BOLD, Invocation, hang, print_bytes, print_verbatim, show_progress, tame, to_stderr, views};

pub struct Dialogue {
    agent: AgentPath,
    /// With `--json`, stdout is kept for the run.
    spares_stdout: bool,
    /// The newest reply that is being written, as far as it has come without a gap.
    draft: Option<LiveText>,
    asked: Option<TurnId>,
    /// How much of the reply that was asked for is on the screen.
    said: String,
    is_mid_line: bool,
    /// Otherwise the person is typing.
    has_the_floor: bool,
    /// A message that is on the screen already.
    typed: Option<String>,
}

impl Dialogue {
    pub fn new(agent: AgentPath, spares_stdout: bool) -> Self {
        let (draft, asked, said, typed) = Default::default();
        Self { agent, spares_stdout, draft, asked, said, is_mid_line: false, has_the_floor: false, typed }
    }

    pub fn give_the_floor(&mut self) {
        self.has_the_floor = true;
    }

    pub fn take_the_floor(&mut self) {
        self.end_line();
        self.has_the_floor = false;
    }

    pub fn note_typed(&mut self, message: &str) {
        self.typed = Some(message.into());
    }

    /// Earlier replies are no result of this command, so they go to stderr.
    pub fn recall<'a>(&mut self, lines: impl Iterator<Item = &'a LogLine>) {
        let spared = std::mem::replace(&mut self.spares_stdout, true);
        lines.for_each(|line| self.show(line));
        self.spares_stdout = spared;
    }

    pub fn hear(&mut self, piece: LiveText) {
        match &mut self.draft {
            _ if piece.agent != self.agent => return,
            _ if piece.offset == 0 => self.draft = Some(piece),
            Some(draft)
                if (draft.attempt, draft.turn, draft.text.len())
                    == (piece.attempt, piece.turn, piece.offset) =>
            {
                draft.text += &piece.text;
            }
            _ => return,
        }
        self.say_the_draft();
    }

    pub fn show(&mut self, line: &LogLine) {
        let (text, is_own) = (&line.telling.text, line.address.path.as_ref() == Some(&self.agent));
        match line.telling.kind.as_str() {
            "model.asked" if is_own => {
                self.asked = serde_json::from_value(line.telling.data["turn"].clone()).ok();
                self.say_the_draft();
            }
            "model.replied" if is_own => {
                if !text.starts_with(&self.said) {
                    self.end_line();
                    self.said.clear();
                }
                self.say_up_to(text);
                self.end_reply();
                // All that is left to show are the calls that were withheld.
                let mut calls = line.clone();
                calls.telling.text.clear();
                show_progress(&calls);
            }
            "model.failed" if is_own => {
                self.end_reply();
                show_progress(line);
            }
            "agent.messaged" if is_own => {
                if self.typed.take_if(|typed| text.starts_with(typed.as_str())).is_none() {
                    self.end_line();
                    to_stderr(&format!(
                        "\n{BOLD}{MESSAGE_PROMPT}{}{BOLD:#}\n",
                        hang(text, MESSAGE_PROMPT.len())
                    ));
                }
            }
            "mission.changed" if line.telling.data["state"] != "complete" => {}
            // The prompt says these, or they are the runtime's own business.
            "chat.listening" | "agent.halted" | "agent.resumed" | "pending.settled" | "model.told"
            | "attempt.started" | "mission.set" | "run.started" | "task.ended" => {}
            "model.chosen" if !is_own => {}
            _ => {
                self.end_line();
                show_progress(line);
            }
        }
    }

    pub fn show_patch(&self, patch: &[u8]) {
        match self.spares_stdout {
            true => to_stderr(&tame(&String::from_utf8_lossy(patch))),
            false => print_verbatim(patch),
        }
    }

    fn say_the_draft(&mut self) {
        let Some(draft) = self.draft.take() else { return };
        if self.has_the_floor && self.asked == Some(draft.turn) {
            self.say_up_to(&draft.text);
        }
        self.draft = Some(draft);
    }

    /// Space at the end waits for what follows it, which also keeps the two halves of a line break together.
    fn say_up_to(&mut self, text: &str) {
        if let Some(more) = text.trim_end().strip_prefix(&self.said).filter(|more| !more.is_empty()) {
            self.write(&tame(more));
            self.said += more;
            self.is_mid_line = true;
        }
    }

    fn end_reply(&mut self) {
        self.end_line();
        // Unless it is already the next one, the draft must not be shown again when its turn is asked again.
        let said = std::mem::take(&mut self.said);
        self.draft.take_if(|draft| Some(draft.turn) == self.asked && draft.text.starts_with(&said));
        self.asked = None;
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            self.write("\n");
        }
    }

    fn write(&self, tamed: &str) {
        match self.spares_stdout {
            true => to_stderr(tamed),
            false => print_bytes(tamed.as_bytes()),
        }
    }
}

/// What waits is left out, since the chat asks for it itself.
pub fn show_chat_status(run: &RunView, tenure: &Invocation) {
    to_stderr(&views::run(&RunView { pending: Vec::new(), ..run.clone() }, tenure));
}
