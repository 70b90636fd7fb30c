//! A standing launch as its file and the API give it. Each type refuses what it cannot hold, so a mistake
//! comes with its line.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::clock::{Clock, Pattern, Schedule, Zone};
use super::outside::check_event_part;
use super::purse::Period;
use crate::budget::{Amount, Budget};
use crate::grants::SubjectPattern;
use crate::ids::Name;
use crate::mistake::Mistake;
use crate::pack::Manifest;
use crate::template::{Escape, Expression, Scope, Template, TemplateError};
use crate::time::{Span, Time};
use crate::view::words;

const MOST_TRIGGERS: usize = 32;
pub const LONGEST_KEY: usize = 256;
const SHORTEST_INTERVAL: Span = Span::seconds(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub name: Name,
    /// `name` or `name@revision`. In a file it can also be a folder.
    pub pack: String,
    #[serde(default)]
    pub params: BTreeMap<String, Value>,
    pub model: Option<String>,
    /// By default a firing with an event queues, and one without is skipped.
    pub overlap: Option<Overlap>,
    pub key: Option<KeyTemplate>,
    pub catch_up: Option<CatchUp>,
    pub disable_after: Option<NonZeroU32>,
    pub budget: Option<PeriodBudget>,
    #[serde(default, deserialize_with = "few_triggers")]
    pub triggers: Vec<Trigger>,
}

words! {
    Overlap { Skip, Queue, Replace, Allow }
    CatchUp { None, Latest, All }
}

impl Definition {
    pub fn schedule(&self) -> Schedule<'_> {
        let clocks = self.triggers.iter().filter_map(|trigger| match &trigger.source {
            Source::Clock(clock) => Some(clock),
            _ => None,
        });
        Schedule(clocks.collect())
    }

    pub fn feeds(&self) -> impl Iterator<Item = &Feed> {
        self.triggers.iter().filter_map(|trigger| match &trigger.source {
            Source::Stream(feed) => Some(feed),
            _ => None,
        })
    }

    /// A parameter that the pack lacks would have every event skipped.
    pub fn check_against(&self, manifest: &Manifest) -> Result<(), Mistake> {
        let filters = self.triggers.iter().filter_map(|trigger| trigger.filter.as_ref());
        let mut reads = self.key.iter().map(KeyTemplate::variables).chain(filters.map(Filter::variables));
        reads.try_for_each(|variables| manifest.check_reads(&variables))
    }

    pub fn webhook_secrets(&self) -> impl Iterator<Item = &Name> {
        self.triggers.iter().filter_map(|trigger| match &trigger.source {
            Source::Webhook(secret) => Some(secret),
            _ => None,
        })
    }
}

fn few_triggers<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Trigger>, D::Error> {
    Some(Vec::deserialize(deserializer)?).filter(|triggers| triggers.len() <= MOST_TRIGGERS).ok_or_else(
        || {
            serde::de::Error::custom(format!(
                "there are more than {MOST_TRIGGERS} triggers; share them among several standing launches"
            ))
        },
    )
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenTrigger", into = "WrittenTrigger")]
pub struct Trigger {
    pub source: Source,
    pub filter: Option<Filter>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Clock(Clock),
    Stream(Feed),
    /// With the name of the secret that signs it.
    Webhook(Name),
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenTrigger {
    #[schemars(with = "Option<String>")]
    cron: Option<Pattern>,
    #[schemars(with = "Option<String>")]
    timezone: Option<Zone>,
    every: Option<Span>,
    nats: Option<Feed>,
    webhook: Option<WrittenWebhook>,
    #[serde(rename = "if")]
    filter: Option<Filter>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenWebhook {
    secret: Name,
}

impl TryFrom<WrittenTrigger> for Trigger {
    type Error = String;

    fn try_from(written: WrittenTrigger) -> Result<Self, String> {
        let WrittenTrigger { cron, timezone, every, nats, webhook, filter } = written;
        if timezone.is_some() && cron.is_none() {
            return Err("only a `cron` trigger has a `timezone`; take it out".into());
        }
        let source = match (cron, every, nats, webhook) {
            (Some(pattern), None, None, None) => {
                Source::Clock(Clock::Cron(pattern.into(), timezone.unwrap_or(Zone::UTC)))
            }
            (None, Some(span), None, None) => Source::Clock(Clock::Every(span)),
            (None, None, Some(feed), None) => Source::Stream(feed),
            (None, None, None, Some(webhook)) => Source::Webhook(webhook.secret),
            _ => {
                return Err("a trigger has just one of `cron`, `every`, `nats` and `webhook`; \
                            give each its own [[triggers]]"
                    .into());
            }
        };
        match &source {
            Source::Clock(_) if filter.is_some() => {
                Err("a clock has no event for `if` to judge; put the `if` on a task of the pack".into())
            }
            Source::Clock(Clock::Every(span)) if *span < SHORTEST_INTERVAL => {
                Err(format!("`every` is too short; give {SHORTEST_INTERVAL} or more"))
            }
            Source::Clock(clock) if clock.after(Time::default()).is_none() => {
                Err(format!("{source} names no day that exists; correct its day or month"))
            }
            _ => Ok(Self { source, filter }),
        }
    }
}

impl From<Trigger> for WrittenTrigger {
    fn from(Trigger { source, filter }: Trigger) -> Self {
        let rest = Self { filter, ..Self::default() };
        match source {
            Source::Clock(Clock::Cron(pattern, zone)) => {
                Self { cron: Some(*pattern), timezone: Some(zone), ..rest }
            }
            Source::Clock(Clock::Every(span)) => Self { every: Some(span), ..rest },
            Source::Stream(feed) => Self { nats: Some(feed), ..rest },
            Source::Webhook(secret) => Self { webhook: Some(WrittenWebhook { secret }), ..rest },
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clock(Clock::Cron(pattern, zone)) => write!(f, "cron `{pattern}` in {zone}"),
            Self::Clock(Clock::Every(span)) => write!(f, "every {span}"),
            Self::Stream(Feed { stream, subject }) => write!(f, "`{subject}` in the stream {stream}"),
            Self::Webhook(secret) => write!(f, "a webhook signed with `{secret}`"),
        }
    }
}

/// The messages of a stream that match a subject.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Feed {
    pub stream: Name,
    #[serde(default = "all_subjects", deserialize_with = "subject_filter")]
    pub subject: String,
}

fn all_subjects() -> String {
    ">".into()
}

fn subject_filter<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    SubjectPattern::deserialize(deserializer).map(|pattern| pattern.0)
}

/// A trigger's `if`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Filter(String);

/// Tells apart the series within one standing launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct KeyTemplate(String);

impl Filter {
    fn compile(&self) -> Result<Expression, TemplateError> {
        Expression::condition(&self.0)
    }

    pub fn variables(&self) -> BTreeSet<String> {
        self.compile().map(|expression| expression.variables()).unwrap_or_default()
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, TemplateError> {
        self.compile()?.holds(scope)
    }
}

impl KeyTemplate {
    fn compile(&self) -> Result<Template, TemplateError> {
        Template::new(&self.0, Escape::Nothing)
    }

    pub fn variables(&self) -> BTreeSet<String> {
        self.compile().map(|template| template.variables()).unwrap_or_default()
    }

    pub fn render(&self, scope: &Scope) -> Result<String, String> {
        match self.compile().and_then(|template| template.render(scope)) {
            Ok(key) if key.len() <= LONGEST_KEY => Ok(key),
            Ok(_) => Err(format!("its key is past the limit of {LONGEST_KEY} bytes")),
            Err(error) => Err(format!("`key` cannot be made from its event: {:.200}", error.to_string())),
        }
    }
}

impl TryFrom<String> for Filter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let fix = "write an expression like \"event.data.branch == 'main'\"";
        let filter = Self(text);
        let expression = filter.compile().map_err(|error| format!("{error}; {fix}"))?;
        expression.variables().iter().try_for_each(|path| is_in_sight(path)).map(|()| filter)
    }
}

impl TryFrom<String> for KeyTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let fix = "write a template like \"{{ event.data.service }}\"";
        let key = Self(text);
        let template = key.compile().map_err(|error| format!("{error}; {fix}"))?;
        template.variables().iter().try_for_each(|path| is_in_sight(path)).map(|()| key)
    }
}

fn is_in_sight(path: &str) -> Result<(), String> {
    let mut names = path.split('.');
    let checked = match (names.next().unwrap_or_default(), names.next()) {
        ("event", Some(part)) => check_event_part(part),
        ("event" | "params", _) => Ok(()),
        (value, _) => Err(Mistake::unknown("value called", value, ["event", "params"])),
    };
    checked.map_err(|mistake| mistake.with_fix())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenBudget")]
pub struct PeriodBudget {
    pub usd: Option<f64>,
    pub tokens: Option<NonZeroU64>,
    pub per: Period,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenBudget {
    usd: Option<f64>,
    tokens: Option<NonZeroU64>,
    per: Period,
}

impl PeriodBudget {
    pub fn amount(&self) -> Amount {
        Budget { usd: self.usd, tokens: self.tokens.map(NonZeroU64::get), ..Budget::default() }.amount()
    }
}

impl TryFrom<WrittenBudget> for PeriodBudget {
    type Error = &'static str;

    fn try_from(WrittenBudget { usd, tokens, per }: WrittenBudget) -> Result<Self, Self::Error> {
        match (usd, tokens) {
            (None, None) => Err("this budget limits nothing; give it `usd` or `tokens`"),
            (Some(usd), _) if !(usd.is_finite() && usd > 0.0) => {
                Err("`usd` is not an amount of money; give a number above 0")
            }
            _ => Ok(Self { usd, tokens, per }),
        }
    }
}
