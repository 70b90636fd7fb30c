//! The JSON Schemas of the types that are written as one string.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::digest::Digest;
use crate::ids::{Address, AgentPath, AttemptId, IdPrefix, LetterId, Name, PendingId, RunId};
use crate::time::{Span, Time};

macro_rules! strings {
    ($($($name:ident),+ => { $($key:literal: $value:tt),+ })+) => {$(
        strings!(@each [$($name),+] { "type": "string", $($key: $value),+ });
    )+};
    (@each [$($name:ident),+] $schema:tt) => {$(
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

strings! {
    Name => { "pattern": "^[A-Za-z0-9_-]{1,64}$" }
    AgentPath, Address => { "pattern": "^[A-Za-z0-9_-]{1,64}(/[A-Za-z0-9_-]{1,64})*$" }
    RunId, AttemptId, PendingId, LetterId => { "format": "uuid" }
    IdPrefix => { "pattern": "^([0-9a-fA-F]-?){4,32}$" }
    Digest => { "pattern": "^[0-9a-fA-F]{64}$" }
    Time => { "format": "date-time" }
    Span => { "examples": ["90s", "2h"] }
}
