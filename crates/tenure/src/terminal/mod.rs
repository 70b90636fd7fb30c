//! What people see. Results go to stdout, and all else to stderr.
//!
//! Models and tools write much of the text here, so all of it passes through [`tame`].

mod ask;
mod dialogue;
mod fleet;
mod footer;
mod invocation;
mod keyboard;
mod lines;
mod progress;
mod standing;
mod tokens;
mod tree;
mod verdicts;
mod views;

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use tokio::sync::Notify;

pub use self::ask::{ask, has_a_person, present, understand};
pub use self::dialogue::{Dialogue, show_chat_status};
pub use self::fleet::{findings, nodes};
pub use self::footer::Footer;
use self::footer::to_stderr;
pub use self::invocation::{Invocation, quote};
pub use self::keyboard::{Keyboard, Typed};
pub use self::lines::{log_line, show_progress};
pub use self::progress::meanwhile;
pub use self::standing::{cursor, slots, standing, standings};
pub use self::tokens::{me, tokens};
pub use self::verdicts::verdict;
pub use self::views::{pending, rejected, run, runs};
use crate::failure::Failure;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const NOTABLE: Style = AnsiColor::Yellow.on_default().bold();

static STDOUT_CLOSED: Notify = Notify::const_new();

/// Styles are left out where the terminal, or the lack of one, wants none.
pub fn print(styled: &str) {
    note_closing(anstream::stdout().write_all(styled.as_bytes()));
}

pub fn print_bytes(bytes: &[u8]) {
    note_closing(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()));
}

/// Byte for byte, unless a terminal would act on them.
pub fn print_verbatim(bytes: &[u8]) {
    match io::stdout().is_terminal() {
        true => print(&tame(&String::from_utf8_lossy(bytes))),
        false => print_bytes(bytes),
    }
}

/// A reader such as `head` may leave early, and that is no fault. Any other failure loses the result.
fn note_closing(written: io::Result<()>) {
    match written {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => STDOUT_CLOSED.notify_one(),
        Err(error) => {
            complain(&Failure::new(format!("cannot write the result: {error}"), "check where stdout goes"));
            std::process::exit(1);
        }
    }
}

pub async fn stdout_closed() {
    STDOUT_CLOSED.notified().await;
}

pub fn note(text: &str) {
    to_stderr(&format!("{}\n", tame(text)));
}

pub fn complain(Failure { cause, fix, .. }: &Failure) {
    to_stderr(&format!("{BAD}error:{BAD:#} {}\n{BOLD}  fix:{BOLD:#} {}\n", tame(cause), tame(fix)));
}

/// For `--json`. It is one line, so that it also fits among those of `logs`.
pub fn print_failure(Failure { cause, fix, .. }: &Failure) {
    print_bytes(format!("{}\n", serde_json::json!({"error": cause, "fix": fix})).as_bytes());
}

/// Spells out the characters that would move the cursor, or reorder what a person is asked to approve.
fn tame(text: &str) -> String {
    let mut tamed = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => tamed.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => tamed.extend(c.escape_unicode()),
            _ if c.is_control() => tamed.extend(c.escape_default()),
            _ => tamed.push(c),
        }
    }
    tamed
}

/// Tames text, and keeps its later lines under its first.
fn hang(text: &str, indent: usize) -> String {
    tame(text.trim_end()).replace('\n', &format!("\n{:indent$}", ""))
}
