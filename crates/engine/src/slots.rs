//! How many agents work at once, and who is next. Work that has begun comes before new launches.
//!
//! An agent needs one of the node's slots and, if its project has a quota, one of this node's share of that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tenure_core::ids::Name;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

/// How long an agent queues here before it is offered to the other engines, which may have room.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Slot {
    _of_the_node: OwnedSemaphorePermit,
    _of_the_quota: Option<OwnedSemaphorePermit>,
}

pub struct Slots {
    node: Pool,
    quotas: BTreeMap<Name, Quota>,
    want_of_quota: Notify,
}

/// A project's. Only [`quotas`](crate::quotas) changes how much of it is held here.
pub struct Quota {
    pub size: usize,
    held: AtomicUsize,
    /// Until then, an agent may be queueing for it.
    wanted_until: Mutex<Instant>,
    pool: Pool,
}

struct Pool {
    free: Arc<Semaphore>,
    /// Until then, an agent that was turned away may come back.
    kept_until: Mutex<Instant>,
    /// Projects look for spare slots in turn. Two at once would pass a single free one to and fro for ever.
    looking: tokio::sync::Mutex<()>,
}

impl Slots {
    pub fn new(count: usize, quotas: &BTreeMap<Name, Option<usize>>) -> Self {
        let quotas =
            quotas.iter().filter_map(|(project, quota)| Some((project.clone(), Quota::new((*quota)?))));
        Self { node: Pool::new(count), quotas: quotas.collect(), want_of_quota: Notify::new() }
    }

    pub fn quotas(&self) -> &BTreeMap<Name, Quota> {
        &self.quotas
    }

    /// Resolves when a quota of which nothing was lacking here has run short.
    pub async fn want_of_quota(&self) {
        self.want_of_quota.notified().await;
    }

    fn quota(&self, project: &Name) -> Option<&Pool> {
        self.quotas.get(project).map(|quota| &quota.pool)
    }

    pub fn free(&self) -> usize {
        self.node.free.available_permits()
    }

    pub fn has_one_for(&self, project: &Name) -> bool {
        self.free() > 0 && self.spent_quota(project).is_none()
    }

    fn spent_quota(&self, project: &Name) -> Option<&Pool> {
        self.quota(project).filter(|quota| quota.free.available_permits() == 0)
    }

    pub fn take(&self, project: &Name) -> Option<Slot> {
        let take = |pool: &Pool| pool.free.clone().try_acquire_owned();
        let _of_the_quota = self.quota(project).map(take).transpose().ok()?;
        Some(Slot { _of_the_quota, _of_the_node: take(&self.node).ok()? })
    }

    /// The quota comes first, so that an agent beyond it is in no other project's way.
    pub fn queue(&self, project: &Name) -> BoxFuture<'static, Option<Slot>> {
        let (node, quota) = (self.node.free.clone(), self.quota(project).map(|quota| quota.free.clone()));
        if let Some(quota) = self.quotas.get(project).filter(|_| self.spent_quota(project).is_some()) {
            if !quota.is_short() {
                self.want_of_quota.notify_one();
            }
            *quota.wanted_until.lock() = Instant::now() + PATIENCE;
        }
        let slot = timeout(PATIENCE, async {
            let _of_the_quota = match quota {
                Some(quota) => Some(quota.acquire_owned().await.ok()?),
                None => None,
            };
            Some(Slot { _of_the_quota, _of_the_node: node.acquire_owned().await.ok()? })
        });
        Box::pin(async { slot.await.ok()? })
    }

    /// Without this, a launch would take each slot that comes free while the agent is away. Gives why it waits.
    pub fn keep_for_an_agent_due_in(&self, project: &Name, delay: Duration) -> &'static str {
        let (pool, reason) = match self.spent_quota(project) {
            Some(quota) => (quota, "its project has taken all the slots of its quota"),
            None => (&self.node, "every slot is taken"),
        };
        let mut kept_until = pool.kept_until.lock();
        *kept_until = (*kept_until).max(Instant::now() + delay + PATIENCE);
        reason
    }

    /// Waits until the project could have slots that no agent is waiting for, and counts them.
    pub async fn spare(&self, project: &Name) -> usize {
        let within_quota = match self.quota(project) {
            Some(quota) => quota.spare().await,
            None => usize::MAX,
        };
        within_quota.min(self.node.spare().await)
    }
}

impl Quota {
    fn new(size: usize) -> Self {
        Self { size, held: AtomicUsize::new(0), wanted_until: Mutex::new(Instant::now()), pool: Pool::new(0) }
    }

    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    pub fn busy(&self) -> usize {
        self.held() - self.pool.free.available_permits()
    }

    pub fn is_short(&self) -> bool {
        (*self.wanted_until.lock()).max(*self.pool.kept_until.lock()) > Instant::now()
    }

    pub fn grow_to(&self, slots: usize) {
        self.pool.free.add_permits(slots.saturating_sub(self.held.fetch_max(slots, Relaxed)));
    }

    /// As they come free.
    pub async fn shrink_to(&self, slots: usize) {
        while self.held() > slots
            && let Ok(slot) = self.pool.free.acquire().await
        {
            slot.forget();
            self.held.fetch_sub(1, Relaxed);
        }
    }

    pub fn drop_all(&self) {
        self.held.fetch_sub(self.pool.free.forget_permits(self.held()), Relaxed);
    }
}

impl Pool {
    fn new(count: usize) -> Self {
        let (free, kept_until) = (Arc::new(Semaphore::new(count)), Mutex::new(Instant::now()));
        Self { free, kept_until, looking: tokio::sync::Mutex::default() }
    }

    async fn spare(&self) -> usize {
        let _turn = self.looking.lock().await;
        loop {
            let (spare, kept_until) = (available(&self.free).await, *self.kept_until.lock());
            if kept_until <= Instant::now() {
                return spare;
            }
            sleep_until(kept_until).await;
        }
    }
}

/// Waits for permits that nobody else is queueing for, and counts them without taking any.
pub async fn available(permits: &Semaphore) -> usize {
    loop {
        match permits.available_permits() {
            0 => drop(permits.acquire().await),
            count => return count,
        }
    }
}
