//! MiniJinja templates and expressions: checked when a pack is read, and bounded when they run.

mod bounds;
mod shell;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use minijinja::machinery::{Instruction, Token, get_compiled_template};
use minijinja::value::{Serde, ValueKind, merge_maps};
use minijinja::{Environment, ErrorKind, State, UndefinedBehavior};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

pub use self::bounds::wait_for_slow_ones_with;
use self::bounds::{Bounded, FUEL, LONGEST_OUTPUT, LONGEST_TIME};
use self::shell::ShellPlace;
use crate::ids::Name;
use crate::marking;

const MOST_FIELDS_LISTED: usize = 10;
const UNQUOTABLE: &str = "this value cannot be quoted at its place in the script, so give it as an argument after \
                          the script and its name, and read it as \"$1\"";
const UNQUOTABLE_IN_A_SCRIPT: &str =
    "this value could run as code in the script, so give it as a further argument or through `env`";
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a template's values are written into, so that none of them can act as syntax there.
#[derive(Clone, Copy, PartialEq)]
pub enum Escape {
    Nothing,
    Url,
    /// Between quotes a value is escaped text, and elsewhere it is one JSON value.
    Json,
    /// The script of `sh -c`.
    Shell,
    /// A script in a language whose quoting Tenure does not know.
    Script,
    /// A prompt that reads outside text. No value can be traced to its source, so all but the parameters are marked.
    Marked,
}

/// Where the text written so far ends, if it is read as JSON or as a script.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    /// With the quote that will end it.
    InString(u8),
    AfterBackslash(u8),
}

thread_local! {
    /// MiniJinja shows its formatter nothing of the output, so the writer leaves word here.
    static PLACE: Cell<Place> = const { Cell::new(Place::Outside) };
    static SHELL_PLACE: Cell<ShellPlace> = Cell::default();
}

impl Place {
    fn after(self, bytes: &[u8], quotes: &[u8]) -> Self {
        bytes.iter().fold(self, |place, &byte| match place {
            Self::Outside if quotes.contains(&byte) => Self::InString(byte),
            Self::InString(quote) if byte == quote => Self::Outside,
            Self::InString(quote) if byte == b'\\' => Self::AfterBackslash(quote),
            Self::AfterBackslash(quote) => Self::InString(quote),
            _ => place,
        })
    }
}

/// What templates see.
#[derive(Clone)]
pub struct Scope(minijinja::Value);

impl Scope {
    pub fn new(values: impl Serialize) -> Self {
        Self(Serde(values).into())
    }

    /// Shares these values, however large they are.
    pub fn with(&self, more: impl Serialize) -> Self {
        Self(merge_maps([self.0.clone(), Serde(more).into()]))
    }

    /// If a dotted path finds nothing, what there is at the step where it fails.
    fn in_place_of(&self, path: &str) -> Option<String> {
        let mut fields = path.split('.');
        let mut walked = fields.next()?.to_owned();
        let mut value = self.0.get_attr(&walked).ok()?;
        loop {
            let field = fields.next()?;
            match value.get_attr(field).ok().filter(|found| !found.is_undefined()) {
                Some(found) => (value, walked) = (found, format!("{walked}.{field}")),
                None => break,
            }
        }
        let has = match value.kind() {
            ValueKind::None => "is null".into(),
            ValueKind::Map => {
                // Outside text can be a key too.
                let names = value.try_iter().ok()?.filter_map(|key| key.as_str()?.parse::<Name>().ok());
                let names = names.take(MOST_FIELDS_LISTED).map(|name| format!("`{name}`"));
                format!(
                    "has {}",
                    names.reduce(|all, name| all + ", " + &name).unwrap_or("no such field".into())
                )
            }
            ValueKind::Undefined => return None,
            kind => format!("is a {kind}"),
        };
        Some(format!("`{walked}` {has}"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct TemplateError {
    cause: String,
    /// Of the template, from 1.
    pub line: Option<usize>,
    pub is_about_a_missing_value: bool,
}

impl TemplateError {
    fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), line: None, is_about_a_missing_value: false }
    }

    pub fn with_article(&self) -> String {
        format!("{} {self}", if self.cause.starts_with(['i', 'u']) { "an" } else { "a" })
    }
}

impl From<minijinja::Error> for TemplateError {
    fn from(error: minijinja::Error) -> Self {
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let cause = match error.kind() {
            ErrorKind::OutOfFuel => format!("it takes more than the limit of {FUEL} steps"),
            kind => format!("{kind}{detail}"),
        };
        Self {
            cause,
            line: error.line(),
            is_about_a_missing_value: error.kind() == ErrorKind::UndefinedError,
        }
    }
}

pub struct Template(Source);

enum Source {
    Literal(String),
    Compiled { environment: Arc<Environment<'static>>, escape: Escape, can_run_away: bool },
}

impl Template {
    pub fn new(source: &str, escape: Escape) -> Result<Self, TemplateError> {
        if !["{{", "{%", "{#"].iter().any(|opening| source.contains(opening)) {
            return Ok(Self(Source::Literal(source.into())));
        }
        Self::compile(source, escape, environment(escape))
    }

    fn compile(
        source: &str,
        escape: Escape,
        mut environment: Environment<'static>,
    ) -> Result<Self, TemplateError> {
        bounds::check_chains(source)?;
        bounds::check_imports(source)?;
        bounds::check_namespaces(source)?;
        environment.add_template_owned("", source.to_owned())?;
        check_filters_and_tests(&environment)
            .map_err(|error| TemplateError { line: None, ..error.into() })?;
        let can_run_away = bounds::can_run_away(source);
        Ok(Self(Source::Compiled { environment: Arc::new(environment), escape, can_run_away }))
    }

    pub fn literal(&self) -> Option<&str> {
        match &self.0 {
            Source::Literal(text) => Some(text),
            Source::Compiled { .. } => None,
        }
    }

    /// The values that it reads, as dotted paths such as `params.repo`.
    pub fn variables(&self) -> BTreeSet<String> {
        let Source::Compiled { environment, .. } = &self.0 else { return BTreeSet::new() };
        let used = environment.templates().flat_map(|(_, template)| template.undeclared_variables(true));
        used.filter(|name| environment.globals().all(|(global, _)| global != name)).collect()
    }

    /// Whether its code has this name anywhere. [`Self::variables`] overlooks some places, such as the left
    /// of a slice, so it cannot be relied on for safety.
    pub fn mentions(&self, name: &str) -> bool {
        let Source::Compiled { environment, .. } = &self.0 else { return false };
        environment.templates().any(|(_, template)| {
            let mut is_a_field = false;
            bounds::tokens(template.source()).any(|token| {
                let is_a_field = std::mem::replace(&mut is_a_field, matches!(token, Token::Dot));
                !is_a_field && matches!(token, Token::Ident(word) if word == name)
            })
        })
    }

    pub fn render(&self, scope: &Scope) -> Result<String, TemplateError> {
        match &self.0 {
            Source::Literal(text) => Ok(text.clone()),
            Source::Compiled { environment, escape, can_run_away: false } => {
                render(environment, *escape, scope)
            }
            Source::Compiled { environment, escape, can_run_away: true } => {
                let (environment, escape, scope) = (environment.clone(), *escape, scope.clone());
                bounds::on_a_roomy_stack(LONGEST_TIME, move || render(&environment, escape, &scope))
                    .map_err(TemplateError::new)?
            }
        }
    }
}

fn render(environment: &Environment<'_>, escape: Escape, scope: &Scope) -> Result<String, TemplateError> {
    let mut output = Output { text: Bounded::default(), escape };
    PLACE.set(Place::Outside);
    SHELL_PLACE.take();
    let template = environment.get_template("")?;
    match template.render_captured_to(scope.0.clone(), &mut output) {
        Ok(_) => Ok(output.text.into_text()),
        Err(error) if error.kind() == ErrorKind::WriteFailure => {
            Err(TemplateError::new(format!("its text is past the limit of {LONGEST_OUTPUT} bytes")))
        }
        Err(error) => {
            let code = error.range().and_then(|range| code_at(template.source(), range));
            let place = code.map(|code| format!(", at `{code:.80}`")).unwrap_or_default();
            let error = TemplateError::from(error);
            let instead =
                code.filter(|_| error.is_about_a_missing_value).and_then(|path| scope.in_place_of(path));
            let instead = instead.map(|there| format!(", where {there}")).unwrap_or_default();
            Err(TemplateError { cause: format!("{error}{place}{instead}"), line: None, ..error })
        }
    }
}

/// MiniJinja's range can begin midway through a dotted path, or at the bracket before a comparison.
fn code_at(source: &str, Range { start, end }: Range<usize>) -> Option<&str> {
    let code = source.get(start..end)?;
    if code.starts_with('.') {
        let before = source[..start].trim_end_matches(|c: char| c.is_alphanumeric() || "._".contains(c));
        return source.get(before.len()..end);
    }
    Some(code.strip_prefix('(').filter(|_| !code.contains(')')).unwrap_or(code))
}

/// An expression, kept as a template that prints its value as JSON.
pub struct Expression(Template);

impl Expression {
    pub fn value(source: &str) -> Result<Self, TemplateError> {
        Self::wrapped(source, "tojson", environment(Escape::Nothing))
    }

    pub fn condition(source: &str) -> Result<Self, TemplateError> {
        Self::wrapped(source, "bool | tojson", environment(Escape::Nothing))
    }

    /// A condition that fails on a missing value, which [`Self::condition`] takes for false.
    pub fn strict_condition(source: &str) -> Result<Self, TemplateError> {
        let mut environment = environment(Escape::Nothing);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        Self::wrapped(source, "bool | tojson", environment)
    }

    fn wrapped(
        source: &str,
        filters: &str,
        environment: Environment<'static>,
    ) -> Result<Self, TemplateError> {
        let template = format!("{{{{ ({source}) | {filters} }}}}");
        bounds::check_chains(&template)?;
        environment.compile_expression(source)?;
        Template::compile(&template, Escape::Nothing, environment).map(Self)
    }

    pub fn variables(&self) -> BTreeSet<String> {
        self.0.variables()
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.0.mentions(name)
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<serde_json::Value, TemplateError> {
        serde_json::from_str(&self.0.render(scope)?).map_err(TemplateError::new)
    }

    /// The first value that it reads and that is not there, with what is there instead.
    pub fn misses(&self, scope: &Scope) -> Option<String> {
        let missed = |path: String| Some(format!("there is no `{path}`, and {}", scope.in_place_of(&path)?));
        self.variables().into_iter().find_map(missed)
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, TemplateError> {
        Ok(self.evaluate(scope)? == true)
    }
}

/// MiniJinja looks these up only when it reaches them, which may be on the night when it matters.
fn check_filters_and_tests(environment: &Environment) -> Result<(), minijinja::Error> {
    let template = environment.get_template("")?;
    let code = &get_compiled_template(&template).instructions;
    for instruction in (0..).map_while(|index| code.get(index)) {
        let trial = match instruction {
            Instruction::ApplyFilter(name, ..) => format!("none | {name}"),
            Instruction::PerformTest(name, ..) => format!("none is {name}"),
            _ => continue,
        };
        match environment.compile_expression(&trial)?.eval(()) {
            Err(error) if matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest) => {
                return Err(error);
            }
            _ => {}
        }
    }
    Ok(())
}

fn environment(escape: Escape) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    // Debug output quotes the values in scope, and secrets are among them.
    environment.set_debug(false);
    environment.set_formatter(move |output, state, value| {
        // An `if` without `else` gives this, and prints nothing.
        if value.is_undefined() {
            return Ok(());
        }
        let plain = value.as_str().map_or_else(|| bounds::to_json(value), |text| Ok(text.to_owned()))?;
        let escaped = match escape {
            Escape::Url if !value.is_safe() => utf8_percent_encode(&plain, RESERVED_IN_URLS).to_string(),
            Escape::Json if PLACE.get() != Place::Outside => {
                let quoted = serde_json::Value::from(plain).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Escape::Json if !value.is_safe() => bounds::to_json(value)?,
            Escape::Shell if !value.is_safe() => SHELL_PLACE
                .get()
                .quote(&plain)
                .ok_or_else(|| minijinja::Error::new(ErrorKind::InvalidOperation, UNQUOTABLE))?,
            Escape::Script if !(value.is_safe() || is_scalar(value) || is_inert_in_a_script(&plain)) => {
                return Err(minijinja::Error::new(ErrorKind::InvalidOperation, UNQUOTABLE_IN_A_SCRIPT));
            }
            Escape::Marked if !is_harmless(value, state) => marking::inline(&plain),
            _ => plain,
        };
        Ok(output.write_str(&escaped)?)
    });
    // MiniJinja marks what these filters give as safe. It is so in HTML, but not where it goes here.
    if matches!(escape, Escape::Url | Escape::Json | Escape::Shell | Escape::Script) {
        for name in ["escape", "e"] {
            environment.add_filter(name, |state: &mut State, value: &minijinja::Value| {
                minijinja::filters::escape(state, value).map(|text| text.to_string())
            });
        }
    }
    if matches!(escape, Escape::Url | Escape::Shell | Escape::Script) {
        environment.add_filter("tojson", |value: &minijinja::Value, indent, options| {
            minijinja::filters::tojson(value, indent, options).map(|text| text.to_string())
        });
    }
    if escape == Escape::Url {
        // Authors write this filter from habit, and its result must not be encoded a second time.
        environment.add_filter("urlencode", |value: &minijinja::Value| {
            minijinja::filters::urlencode(value)
                .map(|text| minijinja::Value::from_safe_string(text.replace('/', "%2F")))
        });
    }
    environment
}

fn is_scalar(value: &minijinja::Value) -> bool {
    matches!(value.kind(), ValueKind::Number | ValueKind::Bool | ValueKind::None)
}

/// Between quotes, no language gives these characters a meaning.
fn is_inert_in_a_script(text: &str) -> bool {
    matches!(PLACE.get(), Place::InString(_))
        && text.chars().all(|c| c.is_alphanumeric() || " -_./:,".contains(c))
}

fn is_harmless(value: &minijinja::Value, state: &State) -> bool {
    let params = state.lookup("params").unwrap_or_default();
    let mut names = params.try_iter().into_iter().flatten();
    is_scalar(value) || names.any(|name| params.get_item(&name).is_ok_and(|param| param == *value))
}

struct Output {
    text: Bounded,
    escape: Escape,
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.escape {
            Escape::Json => PLACE.set(PLACE.get().after(bytes, b"\"")),
            Escape::Script => PLACE.set(PLACE.get().after(bytes, b"\"'")),
            Escape::Shell => SHELL_PLACE.set(bytes.iter().fold(SHELL_PLACE.get(), ShellPlace::after)),
            Escape::Nothing | Escape::Url | Escape::Marked => {}
        }
        self.text.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
