//! Bounds the memory that requests under way can take.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;
use tenure_core::ids::Name;

use crate::{Error, Result};

/// For each [`Lane`].
const ROOM: usize = 512 << 20;
/// A request with no body takes about this much, with its connection.
const OVERHEAD: usize = 32 << 10;
/// A body is read, parsed, encoded and sent on.
const COPIES: usize = 4;

/// The project, if the request is for one that the node knows.
type Lane = Option<Name>;

/// The requests of one route. So a flood of one project's launches keeps out neither another's, nor the order
/// that stops them.
#[derive(Default)]
pub struct Throng(Mutex<HashMap<Lane, usize>>);

/// It is given back when it is dropped.
pub struct Place {
    throng: Arc<Throng>,
    lane: Lane,
    weight: usize,
}

impl Throng {
    /// No request counts for more than half of a lane, so that the largest upload gets in beside small ones.
    pub fn enter(self: &Arc<Self>, lane: Lane, request: &HeaderMap, most_bytes: usize) -> Result<Place> {
        let stated = request.get(header::CONTENT_LENGTH).and_then(|bytes| bytes.to_str().ok()?.parse().ok());
        let unstated = if request.contains_key(header::TRANSFER_ENCODING) { most_bytes } else { 0 };
        let weight =
            stated.unwrap_or(unstated).min(most_bytes).saturating_mul(COPIES).saturating_add(OVERHEAD);
        let weight = weight.min(ROOM / 2);
        let mut lanes = self.0.lock();
        let taken = lanes.entry(lane.clone()).or_default();
        if *taken + weight > ROOM {
            return Err(Error::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "this controller has too many requests like this one under way, and has stored nothing of it",
                "send it again in a moment, keep fewer open at once, or add a controller",
            ));
        }
        *taken += weight;
        Ok(Place { throng: self.clone(), lane, weight })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut lanes = self.throng.0.lock();
        if let Some(taken) =
            lanes.remove(&self.lane).map(|taken| taken - self.weight).filter(|left| *left > 0)
        {
            lanes.insert(self.lane.clone(), taken);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_lane_refuses_until_a_request_ends_and_keeps_no_other_out() {
        let throng = Arc::<Throng>::default();
        let large = HeaderMap::from_iter([(header::CONTENT_LENGTH, (1 << 20).into())]);
        let enter = |project: &str| throng.enter(project.parse().ok(), &large, 6 << 20);

        let mut flood: Vec<_> = std::iter::from_fn(|| enter("a").ok()).take(1000).collect();
        assert_eq!(flood.len(), 127);
        assert!(enter("b").is_ok());
        flood.pop();
        assert!(enter("a").is_ok());
        drop(flood);
        assert!(throng.0.lock().is_empty());
    }
}
