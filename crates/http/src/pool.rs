//! Idle connections. There are never more than were once in use together, and none is kept for long.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use crate::line::Line;

pub struct Pool {
    idle_timeout: Duration,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// By origin, the last used last.
    lines: BTreeMap<Box<str>, Vec<(Instant, Box<Line>)>>,
    is_swept: bool,
}

impl Pool {
    pub fn new(idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { idle_timeout, idle: Mutex::default() })
    }

    pub fn take(&self, origin: &str) -> Option<Box<Line>> {
        loop {
            let (since, mut line) = self.idle.lock().lines.get_mut(origin)?.pop()?;
            if since.elapsed() < self.idle_timeout && line.is_idle() {
                return Some(line);
            }
        }
    }

    pub fn keep(self: &Arc<Self>, mut line: Box<Line>) {
        if !line.is_idle() {
            return;
        }
        let idle = &mut *self.idle.lock();
        match idle.lines.get_mut(&line.origin) {
            Some(lines) => lines.push((Instant::now(), line)),
            None => _ = idle.lines.insert(line.origin.clone(), vec![(Instant::now(), line)]),
        }
        if !idle.is_swept
            && let Ok(runtime) = Handle::try_current()
        {
            idle.is_swept = true;
            runtime.spawn(sweep(Arc::downgrade(self), self.idle_timeout));
        }
    }
}

/// Ends once there is nothing to close.
async fn sweep(pool: Weak<Pool>, idle_timeout: Duration) {
    loop {
        sleep(idle_timeout).await;
        let Some(pool) = pool.upgrade() else { return };
        let idle = &mut *pool.idle.lock();
        idle.lines.retain(|_, lines| {
            lines.retain(|(since, _)| since.elapsed() < idle_timeout);
            !lines.is_empty()
        });
        if idle.lines.is_empty() {
            idle.is_swept = false;
            return;
        }
    }
}
