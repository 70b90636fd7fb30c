//! Takes what has expired out of the broker. History says which runs that is.
//!
//! Every step can be repeated, and every purge ends at a sequence that was read before it was decided. So a
//! sweeper that is slow, lost or one of several deletes nothing that came later.

mod blobs;
mod notices;
mod survey;
mod tombstones;

use std::sync::Arc;

use tenure_core::codec;
use tenure_core::retention::Terms;
use tenure_core::time::Time;

pub use self::blobs::Suspects;
pub use self::survey::Survey;
pub use self::tombstones::LaunchSlot;
use crate::batch::{Batcher, Pace};
use crate::broker::{Store, Write};
use crate::nats::Nats;
use crate::{Bus, Result, subjects};

pub struct Sweeper {
    pub terms: Terms,
    bus: Bus,
    nats: Arc<Nats>,
    claims: Batcher,
    /// The same after a restart, so that it keeps its turn.
    id: u64,
    /// Whether reports must stay until their events have been posted.
    posts_events: bool,
}

impl Sweeper {
    pub fn new(bus: Bus, nats: Arc<Nats>, id: u64, terms: Terms, posts_events: bool) -> Self {
        let claims = Batcher::new(bus.link.clone(), Pace::Urgent);
        Self { terms, bus, nats, claims, id, posts_events }
    }

    /// False while another sweeper or a backup has the turn. It only saves work, so clocks may differ.
    pub async fn take_turn(&self, now: Time, until: Time) -> Result<bool> {
        let last = self.bus.link.last(Store::Claims, &subjects::sweeping_turn()).await?;
        let turn = last.as_ref().and_then(|last| codec::decode::<(u64, Time)>(&last.payload).ok());
        if turn.is_some_and(|(holder, until)| holder != self.id && now < until) {
            return Ok(false);
        }
        let write = turn_of(self.id, until).expecting(last.map_or(0, |last| last.sequence));
        Ok(self.bus.link.write(&write).await?.is_some())
    }
}

pub(crate) fn turn_of(holder: u64, until: Time) -> Write {
    Write::new(subjects::sweeping_turn(), codec::encode(&(holder, until)).into())
}
