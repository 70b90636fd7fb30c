//! Folds reports into rows. Rows change in memory, and go to the file in batches, with the bookmark that
//! says how far they reach.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use tenure_bus::{Bookmark, Bus, Carried, ReportBatch};
use tenure_core::ids::{Name, PendingId, RunId, UnitId};
use tenure_core::report::{Change, RunRow};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout, timeout_at};

use crate::query::{Census, Rows};
use crate::table::Table;
use crate::{Error, Result, Until};

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
/// A flush writes whole rows, and a run's row grows with its agents. Resting this many times as long as the
/// last one took keeps flushing to a fixed share of the time, however large they are.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(60);
/// A row with more agents than this is worth keeping once it has been read from the file.
const MANY_AGENTS: usize = 16;
const LARGE_ROWS_KEPT: usize = 32;
/// While catching up on a long stream, the reader waits for the file at this many rows.
const MOST_UNFLUSHED: usize = 20_000;
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(30);

pub type Key = (Name, RunId);
pub type Changed = HashMap<Key, Arc<RunRow>>;

pub struct Projection {
    pub bus: Bus,
    table: Arc<Table>,
    memory: Mutex<Memory>,
    /// The sequence of the last batch of reports that has been folded in.
    reached: watch::Sender<u64>,
    /// It is built once it has reached this one.
    goal: AtomicU64,
    has_news: Notify,
    /// Lets one flush run at a time, and says how long the last one took.
    flushing: Mutex<Duration>,
}

#[derive(Default)]
struct Memory {
    unflushed: Changed,
    being_flushed: Arc<Changed>,
    /// As the file has them, the last read first.
    large: VecDeque<(Key, Arc<RunRow>)>,
    bookmark: Option<Bookmark>,
    /// The rows that were carried over with reports that are still in the stream, and the last such report.
    ahead: HashMap<Key, u64>,
    watchers: HashMap<Key, Vec<oneshot::Sender<()>>>,
}

impl Projection {
    /// A file that is damaged, or was made from another stream, is started afresh.
    pub async fn open(bus: Bus, file: &Path) -> Result<Self> {
        let (table, bookmark) = match Table::open(file) {
            Ok((table, None)) => (table, None),
            Ok((table, Some(bookmark))) if bus.has_bookmark(bookmark).await? => (table, Some(bookmark)),
            unusable => {
                tracing::warn!(cause = ?unusable.err(), "the history file does not match the broker, and is built again");
                let _ = std::fs::remove_file(file);
                Table::open(file)?
            }
        };
        Ok(Self {
            goal: bus.last_report().await?.into(),
            bus,
            table: Arc::new(table),
            memory: Mutex::new(Memory { bookmark, ..Memory::default() }),
            reached: watch::Sender::new(bookmark.map_or(0, |bookmark| bookmark.sequence)),
            has_news: Notify::new(),
            flushing: Mutex::default(),
        })
    }

    /// Folds reports in until their stream breaks.
    pub async fn follow(self: &Arc<Self>) -> Result<()> {
        let reached = *self.reached.borrow();
        let mut batches = self.bus.reports_after(reached).await?;
        while let Some(batch) = batches.next().await {
            let batch = batch?;
            if batch.bookmark.sequence != *self.reached.borrow() + 1 {
                self.start_over(batch.bookmark.sequence).await?;
            }
            if self.fold(batch)? >= MOST_UNFLUSHED {
                self.flush().await?;
            }
        }
        Ok(())
    }

    /// Retention has purged the reports before `first`, and has carried over the rows that still matter.
    async fn start_over(self: &Arc<Self>, first: u64) -> Result<()> {
        self.goal.store(self.bus.last_report().await?.max(first), Ordering::Relaxed);
        self.reached.send_replace(0);
        let (mut fresh, mut after) = (Memory::default(), 0);
        while let Some((Carried { run, through, row }, place)) = self.bus.next_carried(after).await? {
            let key = (run.project, run.run);
            fresh.ahead.extend((through >= first).then(|| (key.clone(), through)));
            fresh.unflushed.insert(key, row.into());
            after = place;
        }
        let this = self.clone();
        let replace = move || {
            let (_no_flush, mut memory) = (this.flushing.lock(), this.memory.lock());
            *memory = fresh;
            this.table.clear()
        };
        spawn_blocking(replace).await.map_err(|_| Error::Behind)?
    }

    pub fn is_built(&self) -> bool {
        *self.reached.borrow() >= self.goal.load(Ordering::Relaxed)
    }

    pub async fn until_built(&self) {
        let is_built = |reached: &u64| *reached >= self.goal.load(Ordering::Relaxed);
        let _ = self.reached.subscribe().wait_for(is_built).await;
    }

    /// Whether a run is over, and its standing launch knows that. Then it will never do anything again.
    pub fn is_done_with(&self, run: &UnitId, row: &RunRow) -> Result<bool> {
        let standing = row.standing().map(|name| UnitId::of_standing(run.project.clone(), name));
        let series = standing.map(|standing| self.row(&(standing.project, standing.run))).transpose()?;
        Ok(row.is_over() && series.flatten().is_none_or(|series| Until::HeardOfEnd(run.run).holds(&series)))
    }

    /// Gives the number of rows that the file lacks.
    fn fold(&self, ReportBatch { bookmark, reports }: ReportBatch) -> Result<usize> {
        let unreadable =
            |why: &_| tracing::error!(%why, sequence = bookmark.sequence, "set aside a batch of reports");
        let mut memory = self.memory.lock();
        for report in reports.inspect_err(unreadable).unwrap_or_default() {
            // A launch that was rejected must not get a row.
            if matches!(report.change, Change::Event(_)) {
                continue;
            }
            let key = (report.unit.project.clone(), report.unit.run);
            if memory.ahead.get(&key).is_some_and(|through| bookmark.sequence <= *through) {
                continue;
            }
            let mut row = match memory.unflushed.remove(&key) {
                Some(row) => row,
                None => self.find(&mut memory, &key)?.unwrap_or_default(),
            };
            memory.large.retain(|(large, _)| *large != key);
            Arc::make_mut(&mut row).apply(report);
            memory.watchers.remove(&key);
            memory.unflushed.insert(key, row);
        }
        // The file cannot say that some of its rows are ahead of its bookmark.
        memory.ahead.retain(|_, through| *through > bookmark.sequence);
        memory.bookmark = Some(bookmark).filter(|_| memory.ahead.is_empty());
        self.reached.send_replace(bookmark.sequence);
        self.has_news.notify_one();
        Ok(memory.unflushed.len())
    }

    /// A row is shared with those who read it, and copied only if it changes while they do.
    fn find(&self, memory: &mut Memory, key: &Key) -> Result<Option<Arc<RunRow>>> {
        let large = || memory.large.iter().find(|(large, _)| large == key).map(|(_, row)| row);
        if let Some(row) = memory.unflushed.get(key).or_else(|| memory.being_flushed.get(key)).or_else(large)
        {
            // A blank one stands for a row that has still to be taken out of the file.
            return Ok(Some(row.clone()).filter(|row| !row.is_blank()));
        }
        let row = self.table.row(key)?;
        if let Some(row) = row.as_ref().filter(|row| row.journals().nth(MANY_AGENTS).is_some()) {
            memory.large.push_front((key.clone(), row.clone()));
            memory.large.truncate(LARGE_ROWS_KEPT);
        }
        Ok(row)
    }

    pub fn row(&self, key: &Key) -> Result<Option<Arc<RunRow>>> {
        self.find(&mut self.memory.lock(), key)
    }

    /// The row once it is `wanted`, or None at the deadline.
    pub async fn watch(
        &self,
        key: &Key,
        wanted: impl Fn(&RunRow) -> bool,
        deadline: Instant,
    ) -> Result<Option<Arc<RunRow>>> {
        loop {
            let mut watcher = {
                let mut memory = self.memory.lock();
                let found = self.find(&mut memory, key)?.filter(|row| wanted(row));
                if found.is_some() || Instant::now() >= deadline {
                    return Ok(found);
                }
                let (sender, changed) = oneshot::channel();
                memory.watchers.entry(key.clone()).or_default().push(sender);
                Watcher { projection: self, key, changed }
            };
            let _ = timeout_at(deadline, &mut watcher.changed).await;
        }
    }

    /// Waits until all that has been reported so far is folded in.
    pub async fn catch_up(&self) -> Result<()> {
        let (last, mut reached) = (self.bus.last_report().await?, self.reached.subscribe());
        let caught_up = timeout(CATCH_UP_PATIENCE, reached.wait_for(|reached| *reached >= last)).await;
        caught_up.map(drop).map_err(|_| Error::Behind)
    }

    pub async fn lag(&self) -> Result<u64> {
        let last = self.bus.last_report().await?;
        Ok(last.saturating_sub(*self.reached.borrow()))
    }

    pub async fn census(&self) -> Result<Census> {
        let table = self.table.clone();
        spawn_blocking(move || table.census()).await.map_err(|_| Error::Behind)?
    }

    /// Runs a query that needs the file's indexes.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        project: &Name,
        query: impl FnOnce(&Table, &Name) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.catch_up().await?;
        self.flush().await?;
        let (table, project) = (self.table.clone(), project.clone());
        spawn_blocking(move || query(&table, &project)).await.map_err(|_| Error::Behind)?
    }

    /// The run in which something waits under this id. Settling many in one run must not flush it for each.
    pub async fn run_of(self: &Arc<Self>, project: &Name, id: PendingId) -> Result<Rows> {
        self.catch_up().await?;
        let waits = |row: &RunRow| row.pending().any(|pending| pending.id == id);
        let in_memory = |memory: &Memory| {
            let mut rows = memory.unflushed.iter();
            rows.find(|(key, row)| key.0 == *project && waits(row)).map(|(key, row)| (key.1, row.clone()))
        };
        let found = in_memory(&self.memory.lock());
        match found {
            Some(found) => Ok(vec![found]),
            None => self.read(project, move |table, project| table.run_of(project, id)).await,
        }
    }

    pub async fn flush_when_due(self: &Arc<Self>) -> Result<()> {
        self.has_news.notified().await;
        let last_took = self.flushing.try_lock().map_or(Duration::ZERO, |took| *took);
        tokio::time::sleep(FLUSH_INTERVAL.max(last_took * REST_FACTOR).min(LONGEST_REST)).await;
        self.flush().await
    }

    /// A task of its own does the work, so that a caller who gives up cannot leave it half done.
    pub async fn flush(self: &Arc<Self>) -> Result<()> {
        let this = self.clone();
        spawn_blocking(move || this.flush_now()).await.map_err(|_| Error::Behind)?
    }

    fn flush_now(&self) -> Result<()> {
        let (mut took, began) = (self.flushing.lock(), std::time::Instant::now());
        let (rows, bookmark) = {
            let memory = &mut *self.memory.lock();
            let Some(bookmark) = memory.bookmark else { return Ok(()) };
            // Rows are still there only if the last flush failed.
            Arc::make_mut(&mut memory.being_flushed).extend(memory.unflushed.drain());
            (memory.being_flushed.clone(), bookmark)
        };
        if !rows.is_empty() {
            self.table.write(&rows, bookmark)?;
            self.memory.lock().being_flushed = Arc::default();
            *took = began.elapsed();
        }
        Ok(())
    }
}

/// Hears of a row's next change, when its sender is dropped.
struct Watcher<'a> {
    projection: &'a Projection,
    key: &'a Key,
    changed: oneshot::Receiver<()>,
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        self.changed.close();
        let watchers = &mut self.projection.memory.lock().watchers;
        if let Some(senders) = watchers.get_mut(self.key) {
            senders.retain(|sender| !sender.is_closed());
            if senders.is_empty() {
                watchers.remove(self.key);
            }
        }
    }
}
