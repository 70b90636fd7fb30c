//! What can go wrong.

use tenure_dice::Dice;

/// Each is the chance that it happens to one request or delivery.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Questions and the receipts of deliveries are requests too.
    pub lost_requests: f64,
    /// The request is carried out, and its sender never hears so.
    pub lost_answers: f64,
    /// Later requests overtake it, and it may land long after it timed out.
    pub delays: f64,
    /// A wake comes again although it was acknowledged.
    pub repeated_deliveries: f64,
    /// A read sees the stream as it was up to a few seconds ago.
    pub stale_reads: f64,
}

impl Faults {
    pub fn none() -> Self {
        Self::default()
    }

    /// Leaves some kinds out, since a fault that is always there can hide another.
    pub fn drawn(dice: &mut Dice) -> Self {
        let mut rate = |highest: f64| if dice.chance(0.25) { 0.0 } else { highest * dice.fraction() };
        Self {
            lost_requests: rate(0.05),
            lost_answers: rate(0.05),
            delays: rate(0.1),
            repeated_deliveries: rate(0.2),
            stale_reads: rate(0.2),
        }
    }
}
