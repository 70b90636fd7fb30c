//! What keeps a template from taking its process down. Fuel bounds its steps, but not how deep anything nests, nor
//! the work of one step on such a value.

use std::collections::BTreeSet;
use std::io;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use minijinja::machinery::{Token, tokenize};
use minijinja::{Error, ErrorKind, Value};
use serde::Serialize;
use serde_json::ser::Formatter;

pub(super) const FUEL: u64 = 1_000_000;
pub(super) const LONGEST_OUTPUT: usize = 8 << 20;
pub(super) const LONGEST_TIME: Duration = Duration::from_secs(10);
/// Nearly every template is done by then.
const A_MOMENT: Duration = Duration::from_millis(10);
const MOST_STEPS_IN_A_TAG: usize = 400;
const MOST_ELIFS: usize = 100;
const DEEPEST_PRINTED: usize = 128;
/// Enough to drop the deepest value that the fuel pays for. Only the part in use takes memory.
const ROOMY_STACK: usize = 512 << 20;

/// Up to its first syntax error.
pub(super) fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    tokenize(source, false, Default::default()).map_while(|token| Some(token.ok()?.0))
}

/// The compiler recurses once for each link of a chain, such as `a + b + …` or `elif`.
pub(super) fn check_chains(source: &str) -> Result<(), Error> {
    let (mut steps, mut elifs) = (0, 0);
    for token in tokens(source) {
        match token {
            Token::VariableStart | Token::BlockStart => steps = 0,
            Token::Ident("elif") => elifs += 1,
            // Long lists and maps of constants are flat.
            Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Comma | Token::Colon => {}
            _ => steps += 1,
        }
        let excess = match (steps > MOST_STEPS_IN_A_TAG, elifs > MOST_ELIFS) {
            (true, _) => format!("one tag has more than {MOST_STEPS_IN_A_TAG} names and operators"),
            (_, true) => format!("there are more than {MOST_ELIFS} of `elif`"),
            _ => continue,
        };
        return Err(Error::new(ErrorKind::SyntaxError, excess));
    }
    Ok(())
}

/// There is no other template, and one that imported itself would hand its namespaces out.
pub(super) fn check_imports(source: &str) -> Result<(), Error> {
    let is_an_import = |pair: &[_]| matches!(pair, [Token::BlockStart, Token::Ident("import" | "from")]);
    if Vec::from_iter(tokens(source)).windows(2).any(is_an_import) {
        return Err(Error::new(ErrorKind::SyntaxError, "there is no template to import"));
    }
    Ok(())
}

/// Only by setting a field can a value come to hold itself, and comparing two such values never ends. So a namespace
/// whose fields are set must be a new one, and must not be passed on.
pub(super) fn check_namespaces(source: &str) -> Result<(), Error> {
    use Token::{Assign, BlockEnd, BlockStart, BracketOpen, Dot, Ident, Pipe, VariableEnd, VariableStart};

    let tokens = Vec::from_iter(tokens(source));
    let tags = tokens.split(|token| matches!(token, BlockStart | BlockEnd | VariableEnd));
    let refuse = |name| {
        let rule = format!(
            "a field of `{name}` is set, so `{name}` must come straight from `namespace()`, and be used only as `{name}.FIELD`"
        );
        Err(Error::new(ErrorKind::SyntaxError, rule))
    };
    let mut changed = BTreeSet::new();
    for tag in tags.clone().filter(|tag| matches!(tag, [Ident("set"), ..])) {
        let targets = tag.split(|token| matches!(token, Assign | Pipe)).next().unwrap_or_default();
        for place in 0..targets.len() {
            match targets[place..] {
                [Ident(name), Dot, _, Dot, ..] => return refuse(name),
                [Ident(name), Dot, ..] => _ = changed.insert(name),
                _ => {}
            }
        }
    }
    for tag in tags {
        let rest = match tag {
            [Ident("set"), Ident(_), Assign, Ident("namespace"), rest @ ..] if is_one_bracket(rest) => rest,
            rest => rest,
        };
        for (place, token) in rest.iter().enumerate() {
            match (&rest[..place], token, &rest[place + 1..]) {
                ([.., Dot | Pipe | VariableStart], _, _) | (_, _, [Dot | BracketOpen, ..]) => {}
                // It names a field of the new namespace.
                (_, _, [Assign, ..]) if rest.len() < tag.len() => {}
                (_, Ident(name), _) if changed.contains(name) => return refuse(name),
                _ => {}
            }
        }
    }
    Ok(())
}

fn is_one_bracket(tokens: &[Token<'_>]) -> bool {
    let mut depth = 0;
    let closes_the_first = |token: &Token<'_>| {
        depth += i32::from(matches!(token, Token::ParenOpen)) - i32::from(matches!(token, Token::ParenClose));
        depth == 0
    };
    tokens.len() > 1 && tokens.iter().position(closes_the_first) == Some(tokens.len() - 1)
}

/// Whether it can take a costly step, or wrap a value in another, again and again.
pub(super) fn can_run_away(source: &str) -> bool {
    tokens(source).any(|token| matches!(token, Token::Ident("for" | "set" | "with" | "macro")))
}

type Waiter = fn(&mut dyn FnMut());
static WAITER: OnceLock<Waiter> = OnceLock::new();

/// A thread that waits for a slow template may have other duties, such as heartbeats. `waiter` gets to hand those on
/// before it calls the wait.
pub fn wait_for_slow_ones_with(waiter: Waiter) {
    WAITER.get_or_init(|| waiter);
}

/// Work that outlasts `patience` cannot be stopped, but it then holds up only its own thread.
pub(super) fn on_a_roomy_stack<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (done, result) = mpsc::channel();
    let thread = std::thread::Builder::new().stack_size(ROOMY_STACK).spawn(move || _ = done.send(work()));
    thread.map_err(|error| error.to_string())?;
    let mut outcome = result.recv_timeout(A_MOMENT);
    if matches!(outcome, Err(RecvTimeoutError::Timeout)) {
        let mut wait = || outcome = result.recv_timeout(patience);
        match WAITER.get() {
            Some(waiter) => waiter(&mut wait),
            None => wait(),
        }
    }
    outcome.map_err(|fault| match fault {
        RecvTimeoutError::Timeout => {
            format!("it takes more than the limit of {} seconds", patience.as_secs())
        }
        RecvTimeoutError::Disconnected => "MiniJinja broke down on it".into(),
    })
}

/// A value can hold the same part a billion times.
pub(super) fn to_json(value: &Value) -> Result<String, Error> {
    let mut json = Bounded::default();
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut json, Shallow(0)))
        .map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))?;
    Ok(json.into_text())
}

#[derive(Default)]
pub(super) struct Bounded(Vec<u8>);

impl Bounded {
    pub fn into_text(self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LONGEST_OUTPUT {
            return Err(io::Error::other(format!("it is past the limit of {LONGEST_OUTPUT} bytes")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Compact JSON, with a count of the open brackets.
struct Shallow(usize);

impl Shallow {
    fn open(&mut self, writer: &mut (impl io::Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        self.0 += 1;
        if self.0 > DEEPEST_PRINTED {
            return Err(io::Error::other(format!("it is nested more than {DEEPEST_PRINTED} deep")));
        }
        writer.write_all(bracket)
    }

    fn close(&mut self, writer: &mut (impl io::Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        self.0 -= 1;
        writer.write_all(bracket)
    }
}

impl Formatter for Shallow {
    fn begin_array<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"[")
    }

    fn end_array<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"]")
    }

    fn begin_object<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"{")
    }

    fn end_object<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_does_not_end_is_left_behind() {
        let (_never, gate) = mpsc::channel::<()>();
        let refusal = on_a_roomy_stack(Duration::from_secs(1), move || gate.recv()).unwrap_err();
        assert_eq!(refusal, "it takes more than the limit of 1 seconds");
    }
}
