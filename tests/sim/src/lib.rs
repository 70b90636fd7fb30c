//! A broker in memory, with faults drawn from one seed.
//!
//! Only tokio's clock drives it, so on a current-thread runtime with paused time a seed repeats exactly,
//! as long as the code under test does. That rules out `select!` without `biased`, and several tasks
//! waiting on one `watch` channel, since tokio orders both at random.

mod connection;
mod consumer;
mod faults;
mod state;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tenure_core::time::Time;
pub use tenure_dice::{Dice, seeds_from_env_or};
use tokio::sync::mpsc;
use tokio::time::Instant;

pub use self::connection::Connection;
pub use self::faults::Faults;
use self::state::State;

#[derive(Clone)]
pub struct SimBroker(Arc<Mutex<State>>);

/// A message that the broker has stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Landed {
    pub at: Time,
    /// The [`Connection::id`] of its writer. None if a schedule fired.
    pub by: Option<usize>,
    pub subject: String,
    pub sequence: u64,
    pub payload: Bytes,
}

impl SimBroker {
    /// It starts without faults.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State::new(seed))))
    }

    /// One process's link to the broker.
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone(), true)
    }

    /// A link for whoever checks the others. Only an outage troubles it.
    pub fn connect_reliably(&self) -> Connection {
        Connection::new(self.clone(), false)
    }

    pub fn set_faults(&self, faults: Faults) {
        self.0.lock().faults = faults;
    }

    /// From now and for that long it answers nothing, delivers nothing and fires no schedule.
    pub fn outage(&self, lasting: Duration) {
        self.0.lock().down_until = Instant::now() + lasting;
    }

    /// Listeners and the broker refer to each other, so without this neither is ever freed.
    pub fn shut_down(&self) {
        self.0.lock().listeners.clear();
    }

    /// The date by which schedules fire.
    pub fn now(&self) -> Time {
        self.0.lock().now()
    }

    /// Every message stored from now on, in order.
    pub fn watch(&self) -> mpsc::UnboundedReceiver<Landed> {
        let (watcher, landed) = mpsc::unbounded_channel();
        self.0.lock().watchers.push(watcher);
        landed
    }
}
