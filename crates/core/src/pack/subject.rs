//! The subject of a NATS tool. A value fills one token, so it can never move a request to another subject tree.

use super::read::Reader;
use super::spanned::Spanned;
use super::syntax;
use super::tool::Unfit;
use super::variables::sees;
use crate::mistake::Mistake;
use crate::template::{Scope, Template};

/// A server closes the connection over a line of more than 4 KiB, and the node has only the one.
const LONGEST: usize = 1_024;
const TOKEN_RULE: &str = "a token cannot be empty or hold `.`, `*`, `>`, spaces or control characters";

pub struct SubjectTemplate(Vec<Template>);

impl SubjectTemplate {
    pub fn read(reader: &Reader<'_>, text: &syntax::Text) -> Result<Self, Mistake> {
        let mut depth = 0;
        let ends_a_token = |c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == '.' && depth == 0
        };
        let token = |(place, source): (usize, &str)| {
            // The first one chooses who is asked, as a URL's host does.
            let sees = if place == 0 { sees::REPOSITORY } else { sees::MESSAGE };
            let template = reader.address(&Spanned::new(text.span(), source.into()), sees)?;
            match template.literal().map(|literal| check(place, literal)) {
                Some(Err(Unfit(cause))) => {
                    reader.refuse(text.span(), cause, "write one like `orders.refund`")
                }
                _ => Ok(template),
            }
        };
        text.get_ref().split(ends_a_token).enumerate().map(token).collect::<Result<_, _>>().map(Self)
    }

    pub fn render(&self, scope: &Scope) -> Result<String, Unfit> {
        let token = |(place, template): (usize, &Template)| {
            let token = template.render(scope)?;
            check(place, &token).map(|()| token)
        };
        match self.0.iter().enumerate().map(token).collect::<Result<Vec<_>, Unfit>>()?.join(".") {
            subject if subject.len() > LONGEST => Err(Unfit(format!("the subject is over {LONGEST} bytes"))),
            subject => Ok(subject),
        }
    }
}

fn check(place: usize, token: &str) -> Result<(), Unfit> {
    if token.is_empty() || token.contains(|c: char| ".*>".contains(c) || c.is_whitespace() || c.is_control())
    {
        Err(Unfit(format!("`{token:.80}` cannot be part of a subject: {TOKEN_RULE}")))
    } else if place == 0 && (["tenure", "tenure_sys", "_INBOX"].contains(&token) || token.starts_with('$')) {
        Err(Unfit(format!("a tool cannot publish under `{token:.80}`")))
    } else {
        Ok(())
    }
}
