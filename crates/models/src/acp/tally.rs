//! Estimates what a prompt has cost while it goes on. Agents report that only at its end, if at all.
//!
//! Each round of calls leads to another model call, which reads the whole context again.

use std::mem;

use tenure_core::conversation::{BYTES_A_TOKEN, Tokens};

/// Agents cut a long result before their model sees it.
const MOST_BYTES_READ: usize = 64 << 10;

/// Of one prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spending {
    pub tokens: Tokens,
    /// By the agent's own account, or 0.
    pub usd: f64,
}

/// It lasts as long as the process, since the context does.
pub struct Tally {
    window: u64,
    context: u64,
    /// As the model call before this one read it.
    context_before: u64,
    /// Whether the agent has ever said how large its context is.
    is_gauged: bool,
    /// The prompt's model calls before this one.
    rounds: u64,
    spent: Spending,
    /// What the agent last said that its whole session has cost.
    session_usd: Option<f64>,
}

impl Tally {
    pub fn new(window: u32, is_a_new_session: bool) -> Self {
        Self {
            window: window.into(),
            context: 0,
            context_before: 0,
            is_gauged: false,
            rounds: 0,
            spent: Spending::default(),
            session_usd: is_a_new_session.then_some(0.0),
        }
    }

    pub fn begin(&mut self, prompt: &str) {
        (self.spent, self.rounds, self.context_before) = (Spending::default(), 0, self.context);
        self.add(prompt);
    }

    /// For text that has joined its context.
    pub fn add(&mut self, text: &str) {
        let tokens = text.len().min(MOST_BYTES_READ) as u64 / BYTES_A_TOKEN;
        self.context = self.context.max(self.context.saturating_add(tokens).min(self.window));
    }

    pub fn end_round(&mut self) {
        self.spent.tokens += self.current_call();
        (self.context_before, self.rounds) = (self.context, self.rounds + 1);
    }

    /// For the agent's own word on its context, and on its session's cost.
    pub fn gauge(&mut self, context: u64, session_usd: Option<f64>) {
        // What could not be seen, such as its own instructions, has been there from the start.
        if !mem::replace(&mut self.is_gauged, true) {
            let input = context.saturating_sub(self.context).saturating_mul(self.rounds);
            self.spent.tokens += Tokens { input, cached: input, ..Tokens::default() };
        }
        self.context = context;
        if let Some((now, before)) = session_usd.and_then(|now| Some((now, self.session_usd.replace(now)?))) {
            self.spent.usd += (now - before).max(0.0);
        }
    }

    pub fn so_far(&self) -> Spending {
        let mut spent = self.spent;
        spent.tokens += self.current_call();
        spent
    }

    fn current_call(&self) -> Tokens {
        Tokens { input: self.context, cached: self.context_before.min(self.context), ..Tokens::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(tokens: u64) -> String {
        "x".repeat((tokens * BYTES_A_TOKEN) as usize)
    }

    #[test]
    fn each_round_reads_the_context_again_and_a_late_gauge_corrects_them_all() {
        let mut tally = Tally::new(128_000, true);
        tally.begin(&text(100));
        for _ in 0..2 {
            tally.end_round();
            tally.add(&text(50));
        }
        assert_eq!((tally.so_far().tokens.input, tally.so_far().tokens.cached), (450, 250));
        tally.gauge(8_200, None);
        assert_eq!(tally.so_far().tokens.input, 8_100 + 8_150 + 8_200);
    }

    #[test]
    fn a_prompt_is_not_charged_for_what_its_session_cost_before() {
        let mut tally = Tally::new(128_000, false);
        tally.begin("");
        tally.gauge(10, Some(5.0));
        tally.gauge(10, Some(5.5));
        assert_eq!(tally.so_far().usd, 0.5);
        tally.begin("");
        tally.gauge(10, Some(5.75));
        assert_eq!(tally.so_far().usd, 0.25);
    }
}
