//! What keeps a template from taking its process down. Fuel bounds its work, but not how deep anything nests.

use std::io;

use minijinja::machinery::{Token, tokenize};
use minijinja::{Error, ErrorKind, Value};
use serde::Serialize;
use serde_json::ser::Formatter;

pub(super) const FUEL: u64 = 1_000_000;
pub(super) const LONGEST_OUTPUT: usize = 8 << 20;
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

/// Whether it can wrap a value in another again and again.
pub(super) fn can_nest_values(source: &str) -> bool {
    tokens(source).any(|token| matches!(token, Token::Ident("set" | "with" | "macro" | "recursive")))
}

pub(super) fn on_a_roomy_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(ROOMY_STACK).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// A value can hold itself, or the same part a billion times.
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
