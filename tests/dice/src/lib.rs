//! Choices that a seed repeats, for simulations, property tests and fuzzing.

mod damage;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// SplitMix64. It is written out so that no upgrade of a dependency changes what a seed means.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.roll() % bound as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn chance(&mut self, rate: f64) -> bool {
        self.fraction() < rate
    }

    /// Short ones are the more likely.
    pub fn duration(&mut self, longest: Duration) -> Duration {
        let fraction = self.fraction();
        Duration::from_millis((longest.as_millis() as f64 * fraction * fraction * fraction) as u64)
    }

    pub fn fraction(&mut self) -> f64 {
        (self.roll() >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// `SIM_SEED` names one seed, or a range such as `0..5000`. `SIM_SEEDS` says how many to run.
pub fn seeds_from_env_or(usual: Range<u64>) -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("SIM_SEED and SIM_SEEDS take numbers");
    let Ok(named) = std::env::var("SIM_SEED") else {
        return std::env::var("SIM_SEEDS").map_or(usual, |count| 0..number(&count));
    };
    match named.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&named)..number(&named) + 1,
    }
}

/// Tries a property on each seed, and names the first that breaks it.
pub fn for_each_seed(usual: u64, mut property: impl FnMut(&mut Dice)) {
    for seed in seeds_from_env_or(0..usual) {
        let holds = catch_unwind(AssertUnwindSafe(|| property(&mut Dice::new(seed)))).is_ok();
        assert!(holds, "rerun it with SIM_SEED={seed}");
    }
}
