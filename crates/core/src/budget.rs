//! What may be spent, and what has been: tokens, money, turns and time.

use std::ops::{Add, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conversation::Tokens;
use crate::time::Span;

/// `limits` in a pack: of a run, a task or an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
    pub turns: Option<u64>,
    /// Waits for a person do not count.
    pub time: Option<Span>,
    /// This and the next bound the spawning of a whole run.
    pub depth: Option<u8>,
    pub agents: Option<u32>,
}

impl Budget {
    pub fn amount(&self) -> Amount {
        let Amount { tokens, nano_usd, turns } = Amount::PLENTY;
        let asked = Amount {
            tokens: self.tokens.unwrap_or(tokens),
            nano_usd: self.usd.map_or(nano_usd, nano),
            turns: self.turns.unwrap_or(turns),
        };
        asked.least(Amount::PLENTY)
    }
}

/// Money is counted in whole numbers, so that what is granted and given back adds up exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub tokens: u64,
    pub nano_usd: u64,
    pub turns: u64,
}

pub fn nano(usd: f64) -> u64 {
    (usd * 1e9).round() as u64
}

impl Amount {
    pub const NOTHING: Self = Self { tokens: 0, nano_usd: 0, turns: 0 };

    /// Stands for no limit, and is shared out like any other.
    pub const PLENTY: Self = Self { tokens: 1 << 60, nano_usd: 1 << 60, turns: 1 << 60 };

    pub fn of(tokens: Tokens, price: Option<Price>) -> Self {
        Self { tokens: tokens.total(), nano_usd: price.map_or(0, |price| nano(price.of(tokens))), turns: 0 }
    }

    pub fn usd(self) -> f64 {
        self.nano_usd as f64 / 1e9
    }

    pub fn limits_money(self) -> bool {
        self.nano_usd < Self::PLENTY.nano_usd
    }

    pub fn covers(self, other: Self) -> bool {
        self.most(other) == self
    }

    pub fn least(self, other: Self) -> Self {
        self.zip(other, u64::min)
    }

    pub fn most(self, other: Self) -> Self {
        self.zip(other, u64::max)
    }

    pub fn one_part_in(self, parts: u64) -> Self {
        self.zip(self, |whole, _| whole / parts)
    }

    fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: join(self.tokens, other.tokens),
            nano_usd: join(self.nano_usd, other.nano_usd),
            turns: join(self.turns, other.turns),
        }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

/// Never below nothing.
impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

/// Time along the longest chain of work that leads to an agent. It is handed from agent to agent, so it
/// leaves out waits for a person, and no two machines' clocks are compared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub elapsed: Span,
    pub limit: Span,
    /// The length of the allowance that set the limit.
    pub allowance: Span,
}

impl Clock {
    pub fn allowing(allowance: Span) -> Self {
        Self { elapsed: Span::ZERO, limit: allowance, allowance }
    }

    /// With at most `allowance` from now on.
    pub fn within(self, allowance: Option<Span>) -> Self {
        match allowance.filter(|allowance| self.elapsed + *allowance < self.limit) {
            Some(allowance) => Self { limit: self.elapsed + allowance, allowance, ..self },
            None => self,
        }
    }

    pub fn at_least(self, elapsed: Span) -> Self {
        Self { elapsed: self.elapsed.max(elapsed), ..self }
    }
}

/// Dollars for a million tokens. Cached and cache-written tokens cost as other input unless priced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached: Option<f64>,
    pub cache_write: Option<f64>,
    pub output: f64,
}

impl Price {
    pub const FREE: Self = Self { input: 0.0, cached: None, cache_write: None, output: 0.0 };

    /// Any other price would let calls slip past a budget in dollars.
    pub fn is_money(&self) -> bool {
        let all = [Some(self.input), self.cached, self.cache_write, Some(self.output)];
        all.into_iter().flatten().all(|usd| usd.is_finite() && usd >= 0.0)
    }

    pub fn of(&self, tokens: Tokens) -> f64 {
        let fresh = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write);
        let parts = [
            (fresh, self.input),
            (tokens.cached, self.cached.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            (tokens.output, self.output),
        ];
        parts.iter().map(|&(count, price)| count as f64 * price).sum::<f64>() / 1e6
    }
}
