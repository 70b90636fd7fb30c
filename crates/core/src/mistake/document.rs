//! A text file that someone wrote, and the lines of its mistakes.

use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::TokenKind;

use super::Mistake;
use super::wording::{explain, explain_syntax, quoted};

/// Of the keys and brackets below a heading, and of the heading itself. Readers recurse once for each level.
const DEEPEST: usize = 48;

#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

impl<'a> Document<'a> {
    pub fn new(file: &'a str, bytes: &'a [u8]) -> Result<Self, Mistake> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let mistake = Mistake::new("this is not UTF-8 text", "save the file as UTF-8");
            Mistake { line: Some(line_at(bytes, error.valid_up_to())), ..mistake.in_file(file) }
        })?;
        Ok(Self { file, text: text.trim_start_matches('\u{feff}') })
    }

    pub fn parse_toml<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        self.check_depth()?;
        let mut root = DeTable::parse(self.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let end = self.text.ceil_char_boundary(span.end.max(span.start + 1));
            let found = self.text.get(span.start..end).unwrap_or_default();
            self.at(span, explain_syntax(error.message(), found))
        })?;
        root.get_mut().iter_mut().for_each(|(_, value)| spell_out_dates(value.get_mut()));
        T::deserialize(toml::Deserializer::from(root)).map_err(|error| {
            let mut mistake = explain(error.message());
            if unknown_key(&error).is_some_and(is_a_top_key_of::<T>) && !mistake.is_a_guess() {
                mistake.fix = format!("move it above the file's first [heading], or {}", mistake.fix);
            }
            self.at(error.span().unwrap_or(0..0), mistake)
        })
    }

    /// Places a mistake at a range of the text.
    pub fn at(&self, span: Range<usize>, mistake: Mistake) -> Mistake {
        Mistake { line: Some(line_at(self.text.as_bytes(), span.start)), ..mistake.in_file(self.file) }
    }

    /// The range from where `part` first stands in it. A value can have many lines.
    pub fn narrow(&self, span: Range<usize>, part: &str) -> Range<usize> {
        let offset = self.text.get(span.clone()).and_then(|value| value.find(part));
        span.start + offset.unwrap_or(0)..span.end
    }

    /// The parser bounds brackets and dotted keys each by themselves, and their product would overflow the stack.
    fn check_depth(&self) -> Result<(), Mistake> {
        let (mut open, mut depth) = (Vec::new(), 0);
        for token in toml_parser::Source::new(self.text).lex() {
            match token.kind() {
                TokenKind::Dot => depth += 1,
                TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                    depth += 1;
                    open.push(depth);
                }
                TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => drop(open.pop()),
                TokenKind::Comma | TokenKind::Newline => depth = open.last().copied().unwrap_or(0),
                _ => {}
            }
            if depth > DEEPEST {
                let mistake = Mistake::new(format!("this is nested more than {DEEPEST} deep"), "flatten it");
                return Err(self.at(token.span().start()..token.span().end(), mistake));
            }
        }
        Ok(())
    }
}

/// Values go on as JSON, in which a date is text.
fn spell_out_dates(value: &mut DeValue<'_>) {
    match value {
        DeValue::Datetime(date) => *value = DeValue::String(date.to_string().into()),
        DeValue::Array(items) => items.iter_mut().for_each(|item| spell_out_dates(item.get_mut())),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, value)| spell_out_dates(value.get_mut())),
        _ => {}
    }
}

fn unknown_key(error: &toml::de::Error) -> Option<&str> {
    quoted(error.message().strip_prefix("unknown field")?).next()
}

/// A key that is added at the end of a file falls under its last heading.
fn is_a_top_key_of<T: DeserializeOwned>(key: &str) -> bool {
    let alone = toml::Table::from_iter([(key.to_owned(), toml::Value::from(0))]);
    alone.try_into::<T>().err().is_none_or(|error| unknown_key(&error).is_none())
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
