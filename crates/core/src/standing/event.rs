//! What a standing launch is told, what it records, and what it asks of its node.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::purse::Grant;
use super::{Cause, Definition, Feed, Overlap};
use crate::budget::Amount;
use crate::ids::{LetterId, Name, RunId};
use crate::letter::{Needs, Request};
use crate::series::Record;
use crate::time::Time;

/// From a controller. It is answered with a verdict under its letter's `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    pub id: LetterId,
    /// Whose credential the controller saw.
    pub by: String,
    pub instruction: Instruction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    Apply(Arc<Terms>),
    /// With its event, or null.
    Fire(Value),
    /// A webhook that this secret has signed.
    Deliver(Name, Value),
    Pause,
    Resume,
    Delete,
    SetCursor {
        key: String,
        cursor: Value,
    },
    /// Pauses it, and drops the firings by hand that a pause would leave in its queue.
    Restored,
}

/// A definition with all that `apply` has pinned, so that a firing reads nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub definition: Definition,
    pub request: Request,
    pub needs: Needs,
    pub owner: String,
    pub most_keys: usize,
    /// Where each feed ended when it was applied. One that is new starts there.
    pub ends: Vec<(Feed, Place)>,
}

/// A place in a stream. The time tells whether the stream has since been made anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub sequence: u64,
    /// By the broker's clock.
    pub nanos: i64,
}

#[derive(Serialize, Deserialize)]
pub enum StandingEvent {
    Applied(Arc<Terms>),
    Paused(String),
    Resumed(String),
    Disabled,
    Deleted(String),
    CursorSet {
        by: String,
        key: String,
        cursor: Value,
    },
    Answered(LetterId, Option<String>),
    /// Every slot up to this time has fired.
    ClockRead(Time),
    Listening(Feed),
    /// With how far it has been read, or why it cannot be.
    Listened(Feed, Result<Place, String>),
    ListeningCutOff,
    /// It gets the next number.
    Fired(Arc<Arrival>),
    Decided(u64, Ruling),
    Replaced(RunId),
    Granted(RunId, Grant),
    RunEnded {
        record: Arc<Record>,
        cursor: Option<Value>,
        spent: Amount,
    },
}

/// A firing that is still to be launched or dropped.
#[derive(Serialize, Deserialize)]
pub struct Arrival {
    pub slot: Time,
    pub cause: Cause,
    pub request: Option<LetterId>,
    pub by: Option<String>,
    pub key: String,
    pub event: Value,
    pub event_bytes: usize,
    pub overlap: Overlap,
    /// What rules it out, whatever else is running.
    pub objection: Option<Ruling>,
}

/// `behind` is the run that is in its way.
#[derive(Clone, Serialize, Deserialize)]
pub enum Ruling {
    Launched(Option<Grant>),
    Queued { behind: Option<RunId> },
    Skipped { reason: String, behind: Option<RunId> },
    Missed(String),
}

impl Ruling {
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::Skipped { reason: reason.into(), behind: None }
    }
}

/// Wait for a feed's next messages.
#[derive(Debug)]
pub struct Listen {
    pub feed: Feed,
    pub after: Place,
    /// Why it could not be read last time. The same trouble again is no news, and its end is.
    pub trouble: Option<String>,
}

pub struct Heard {
    pub feed: Feed,
    pub batch: Result<Batch, String>,
}

pub struct Batch {
    /// One for each message, or why it cannot be one.
    pub events: Vec<Result<Value, String>>,
    pub reached: Place,
}
