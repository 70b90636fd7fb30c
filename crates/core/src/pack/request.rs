//! The HTTP and NATS requests that a pack declares. What the model wrote only ever fills them in as data.

use std::ops::Range;

use serde_json::Value;

use super::read::Reader;
use super::spanned::Spanned;
use super::subject::SubjectTemplate;
use super::syntax;
use super::tool::{CallScope, LazyScope, Unfit};
use super::url_template::UrlTemplate;
use super::variables::sees;
use crate::mistake::Mistake;
use crate::operation::{HttpRequest, NatsRequest, Operation};
use crate::template::{Escape, Expression, Scope, Template, TemplateError};
use crate::time::Span;

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

pub struct Request {
    destination: Destination,
    headers: Headers,
    body: Body,
    pub ok: Option<Expression>,
}

enum Destination {
    Http { method: String, url: UrlTemplate },
    Nats(SubjectTemplate),
}

pub struct Headers(Vec<(String, Template)>);

enum Body {
    Nothing,
    Arguments,
    Text(Template),
    Json(JsonTemplate),
}

pub enum JsonTemplate {
    Fixed(Value),
    Text(Template),
    /// A string that is just one `{{ … }}` keeps the type of its value.
    Whole(Expression),
    List(Vec<JsonTemplate>),
    Object(Vec<(String, JsonTemplate)>),
}

impl Request {
    pub fn http(reader: &Reader<'_>, http: &syntax::Http, default_method: &str) -> Result<Self, Mistake> {
        let method =
            http.method.as_ref().map_or(default_method.into(), |method| method.get_ref().to_uppercase());
        if let Some(given) = http.method.as_ref().filter(|_| !METHODS.contains(&method.as_str())) {
            return reader.refuse(
                given.span(),
                format!("`{given}` is not a method"),
                format!("use one of {}", METHODS.join(", ")),
            );
        }
        let headers = Headers::read(reader, &http.headers, sees::CALL)?;
        let body = match &http.body {
            None if matches!(method.as_str(), "GET" | "HEAD") => Body::Nothing,
            body => Body::read(reader, body.as_ref(), &headers, sees::CALL)?,
        };
        let ok = read_ok(reader, http.ok.as_ref())?;
        let url = UrlTemplate::read(reader, &http.url, sees::CALL)?;
        Ok(Self { destination: Destination::Http { method, url }, headers, body, ok })
    }

    pub fn nats(reader: &Reader<'_>, nats: &syntax::Nats) -> Result<Self, Mistake> {
        let headers = Headers::read(reader, &nats.headers, sees::MESSAGE)?;
        Ok(Self {
            destination: Destination::Nats(SubjectTemplate::read(reader, &nats.subject)?),
            body: Body::read(reader, nats.body.as_ref(), &headers, sees::MESSAGE)?,
            headers,
            ok: read_ok(reader, nats.ok.as_ref())?,
        })
    }

    /// A reply's status, in the words of its protocol.
    pub fn name_status(&self, status: u16) -> String {
        match self.destination {
            Destination::Http { .. } => format!("HTTP {status}"),
            Destination::Nats(_) => format!("status {status}"),
        }
    }

    pub fn operation(&self, call: &CallScope<'_>, timeout: Span) -> Result<Operation, Unfit> {
        let scope = match self.destination {
            Destination::Http { .. } => LazyScope::new(call),
            Destination::Nats(_) => LazyScope::without_secrets(call),
        };
        let mut headers = self.headers.render(|| scope.get())?;
        let body = match &self.body {
            Body::Nothing => None,
            Body::Arguments => Some(call.args.to_string()),
            Body::Text(template) => Some(template.render(scope.get())?),
            Body::Json(shape) => Some(shape.render(scope.get())?.to_string()),
        };
        let mut by_default = |name: &str, value: String| {
            if self.headers.get(name).is_none() {
                headers.push((name.into(), value));
            }
        };
        by_default("Idempotency-Key", call.key.to_string());
        if body.is_some() {
            by_default("Content-Type", "application/json".into());
        }
        Ok(match &self.destination {
            Destination::Http { method, url } => {
                headers.iter_mut().for_each(|(name, _)| name.make_ascii_lowercase());
                let url = url.render(|| scope.get())?;
                Operation::Http(HttpRequest { method: method.clone(), url, headers, body, timeout })
            }
            Destination::Nats(subject) => {
                by_default("Nats-Msg-Id", call.key.to_string());
                let subject = subject.render(scope.get())?;
                Operation::Nats(NatsRequest { subject, headers, body: body.unwrap_or_default(), timeout })
            }
        })
    }
}

fn read_ok(reader: &Reader<'_>, ok: Option<&syntax::Text>) -> Result<Option<Expression>, Mistake> {
    ok.map(|text| reader.expression(text, Expression::condition, sees::REPLY)).transpose()
}

impl Headers {
    pub fn read(reader: &Reader<'_>, headers: &syntax::Texts, sees: &[&str]) -> Result<Self, Mistake> {
        let header = |(name, value): (&String, &syntax::Text)| {
            if name.is_empty() || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c)) {
                return reader.refuse(
                    value.span(),
                    format!("`{name}` cannot name a header"),
                    "use letters, digits and `-`",
                );
            }
            Ok((name.clone(), reader.template(value, Escape::Nothing, sees)?))
        };
        headers.iter().map(header).collect::<Result<_, _>>().map(Self)
    }

    fn get(&self, wanted: &str) -> Option<&Template> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    }

    pub fn render<'s>(&self, scope: impl Fn() -> &'s Scope) -> Result<Vec<(String, String)>, Unfit> {
        let header = |(name, template): &(String, Template)| match template.render(scope())? {
            value if value.contains(|c: char| c.is_ascii_control() && c != '\t') => {
                Err(Unfit(format!("the header `{name}` cannot hold a line break or a control character")))
            }
            value => Ok((name.clone(), value)),
        };
        self.0.iter().map(header).collect()
    }
}

impl Body {
    fn read(
        reader: &Reader<'_>,
        body: Option<&Spanned<Value>>,
        headers: &Headers,
        sees: &[&str],
    ) -> Result<Self, Mistake> {
        let escape = match headers.get("content-type").and_then(Template::literal).map(str::to_lowercase) {
            Some(kind) if kind.contains("urlencoded") => Escape::Url,
            Some(kind) if !kind.contains("json") => Escape::Nothing,
            _ => Escape::Json,
        };
        Ok(match body.map(|body| (body.get_ref(), body.span())) {
            Some((Value::String(text), span)) => {
                Self::Text(reader.template(&Spanned::new(span, text.clone()), escape, sees)?)
            }
            Some((shape, span)) => Self::Json(JsonTemplate::read(reader, shape, &span, sees)?),
            None => Self::Arguments,
        })
    }
}

impl JsonTemplate {
    pub fn read(
        reader: &Reader<'_>,
        shape: &Value,
        span: &Range<usize>,
        sees: &[&str],
    ) -> Result<Self, Mistake> {
        let placed = |text: &str| Spanned::new(span.clone(), text.to_owned());
        Ok(match shape {
            Value::String(text) => match text.strip_prefix("{{").and_then(|inner| inner.strip_suffix("}}")) {
                Some(inner) if !inner.contains("{{") => {
                    let inner = inner.strip_prefix('-').unwrap_or(inner).trim_end_matches('-');
                    Self::Whole(reader.expression(&placed(inner), Expression::value, sees)?)
                }
                _ => Self::Text(reader.template(&placed(text), Escape::Nothing, sees)?),
            },
            Value::Array(items) => Self::List(
                items.iter().map(|item| Self::read(reader, item, span, sees)).collect::<Result<_, _>>()?,
            ),
            Value::Object(fields) => {
                let field =
                    |(name, shape): (&String, _)| Ok((name.clone(), Self::read(reader, shape, span, sees)?));
                Self::Object(fields.iter().map(field).collect::<Result<_, Mistake>>()?)
            }
            fixed => Self::Fixed(fixed.clone()),
        })
    }

    pub fn render(&self, scope: &Scope) -> Result<Value, TemplateError> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Text(template) => template.render(scope).map(Value::from),
            Self::Whole(expression) => expression.evaluate(scope),
            Self::List(items) => items.iter().map(|item| item.render(scope)).collect(),
            Self::Object(fields) => {
                fields.iter().map(|(name, field)| Ok((name.clone(), field.render(scope)?))).collect()
            }
        }
    }
}
