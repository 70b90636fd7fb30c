//! A run's tree, kept up to date below its progress.
//!
//! The cursor rests on the blank line above the tree. So the node's own log, and the shell after a kill, write
//! over the tree and are never erased with it.

use std::env;
use std::io::{self, IsTerminal, Write};

use parking_lot::Mutex;
use tenure_core::view::RunView;

use super::{DIM, tree};

const ERASE_BELOW: &str = "\x1b[J";
/// A line that wrapped would take rows that nobody has counted.
const WRAPPING_OFF: &str = "\x1b[?7l";
const WRAPPING_ON: &str = "\x1b[?7h";
const USUAL_ROWS: u16 = 24;

static ON_SCREEN: Mutex<String> = Mutex::new(String::new());

/// Dropping it takes the tree away.
pub struct Footer(());

impl Footer {
    /// Whether stderr is a terminal whose cursor can move.
    pub fn is_possible() -> bool {
        io::stderr().is_terminal() && env::var_os("TERM").is_some_and(|term| term != "dumb")
    }

    pub fn open() -> Option<Self> {
        Self::is_possible().then(|| Self(()))
    }

    /// One line, where there is no run to show.
    pub fn say(&self, line: &str) {
        replace(format!("\n{DIM}{line}{DIM:#}"));
    }

    pub fn show(&self, run: &RunView) {
        let rows = rustix::termios::tcgetwinsize(io::stderr()).ok().map(|size| size.ws_row);
        let room = usize::from(rows.filter(|rows| *rows > 0).unwrap_or(USUAL_ROWS) / 2);
        let tree = tree::draw(run, room.saturating_sub(run.tasks.len() + 1).max(1));
        let mut lines: Vec<_> = tree.lines().map(|line| format!("\n{line}")).collect();
        match lines.len() {
            // The progress says as much.
            1 => lines.clear(),
            all if all > room => {
                lines.truncate(room.saturating_sub(1));
                lines.push(format!("\n{DIM}… {} more lines{DIM:#}", all - lines.len()));
            }
            _ => {}
        }
        replace(lines.concat());
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        replace(String::new());
    }
}

fn replace(tree: String) {
    let mut on_screen = ON_SCREEN.lock();
    if *on_screen != tree {
        steer(ERASE_BELOW);
        *on_screen = tree;
        draw(&on_screen);
    }
}

/// Writes to stderr, above the tree if there is one.
pub(super) fn to_stderr(styled: &str) {
    let on_screen = ON_SCREEN.lock();
    if !on_screen.is_empty() {
        steer(ERASE_BELOW);
    }
    write(styled);
    draw(&on_screen);
}

fn draw(tree: &str) {
    if !tree.is_empty() {
        steer(WRAPPING_OFF);
        write(tree);
        steer(&format!("{WRAPPING_ON}\r\x1b[{}A", tree.matches('\n').count()));
    }
}

fn write(styled: &str) {
    let _ = anstream::stderr().write_all(styled.as_bytes());
}

/// `NO_COLOR` takes styles out, and must leave these in.
fn steer(codes: &str) {
    let _ = io::stderr().write_all(codes.as_bytes());
}
