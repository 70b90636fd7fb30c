//! Journals as people and scripts read them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::Agent;
use crate::codec::DecodeError;
use crate::ids::{Address, AgentPath, AttemptId, TurnId, UnitId};
use crate::run::Run;
use crate::standing::Standing;
use crate::time::Time;
use crate::unit::{Machine, Unit};

/// One line of `logs`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    pub at: Time,
    pub address: Address,
    /// Counts the lines of this address from 1, and is the same whenever they are read.
    pub number: u64,
    #[serde(flatten)]
    pub telling: Telling,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Telling {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: String,
    pub data: Value,
}

impl Telling {
    pub fn new(kind: &str, text: impl Into<String>, data: Value) -> Self {
        Self { kind: kind.into(), text: text.into(), data }
    }
}

/// A piece of a reply that is still being written. Only the journal says what became of that reply.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LiveText {
    pub agent: AgentPath,
    pub attempt: AttemptId,
    pub turn: TurnId,
    /// The bytes of the reply that came before it. A turn that is asked again starts from 0 again.
    pub offset: usize,
    pub text: String,
}

/// Turns one unit's records into lines, as they come.
pub struct Narrator {
    id: UnitId,
    lines: u64,
    run: Option<Machine<Run>>,
    agent: Option<Machine<Agent>>,
    standing: Option<Machine<Standing>>,
}

impl Narrator {
    pub fn new(id: UnitId) -> Self {
        Self { id, lines: 0, run: None, agent: None, standing: None }
    }

    pub fn read(&mut self, record: &[u8]) -> Result<Vec<LogLine>, DecodeError> {
        let (told, at) = match self.id.path {
            None => advance(&mut self.run, &self.id, record)?,
            Some(_) if self.id.is_standing() => advance(&mut self.standing, &self.id, record)?,
            Some(_) => advance(&mut self.agent, &self.id, record)?,
        };
        let line = |telling| {
            self.lines += 1;
            LogLine { at, address: self.id.address(), number: self.lines, telling }
        };
        Ok(told.into_iter().map(line).collect())
    }
}

fn advance<U: Unit>(
    machine: &mut Option<Machine<U>>,
    id: &UnitId,
    record: &[u8],
) -> Result<(Vec<Telling>, Time), DecodeError> {
    match machine {
        Some(machine) => Ok((machine.narrate(record)?, machine.last_record_at())),
        None => {
            *machine = Machine::replay(id.clone(), &[record])?;
            Ok((Vec::new(), Time::default()))
        }
    }
}
