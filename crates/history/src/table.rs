//! The redb file. Rows lie in the order of their creation, so that new ones share pages.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::de::DeserializeOwned;
use tenure_bus::Bookmark;
use tenure_core::codec;
use tenure_core::ids::{Name, PendingId, RunId};
use tenure_core::report::RunRow;
use tenure_core::standing::StandingBrief;
use tenure_core::time::Time;
use tenure_core::view::RunStatus;

use crate::Result;
use crate::projection::{Changed, Key};
use crate::query::{Census, Filter, Rows};

const CACHE_BYTES: usize = 16 << 20;

/// A row's place among its project's: when its run was created, and the run.
type Place = (u64, u128);

const ROWS: TableDefinition<(&str, Place), &[u8]> = TableDefinition::new("rows");
const CREATED: TableDefinition<(&str, u128), u64> = TableDefinition::new("created");
const BY_STATUS: TableDefinition<(&str, u8, Place), ()> = TableDefinition::new("by_status");
/// With the status, so that it can be filtered by that too.
const BY_STANDING: TableDefinition<(&str, &str, Place), u8> = TableDefinition::new("by_standing");
const BY_PENDING: TableDefinition<(&str, u128), Place> = TableDefinition::new("by_pending");
/// Its key is the layout of the tables above. A file without that key is built again.
const BOOKMARK: TableDefinition<u32, &[u8]> = TableDefinition::new("bookmark");
const LAYOUT: u32 = 2;

pub struct Table {
    file: PathBuf,
    /// None if it had to be closed, and could not be opened again.
    database: RwLock<Option<Database>>,
}

type Redb<T> = std::result::Result<T, redb::Error>;

impl Table {
    pub fn open(file: &Path) -> Redb<(Self, Option<Bookmark>)> {
        let is_new = !file.exists();
        let database = open_file(file)?;
        if is_new {
            commit(&database, &Changed::new(), None)?;
        }
        let stored =
            database.begin_read()?.open_table(BOOKMARK)?.get(LAYOUT)?.map(|stored| decode(stored.value()));
        let bookmark = stored.ok_or_else(|| redb::Error::Corrupted("it has another layout".into()))??;
        Ok((Self { file: file.into(), database: RwLock::new(Some(database)) }, bookmark))
    }

    /// Rows and their bookmark are stored together or not at all.
    pub fn write(&self, rows: &Changed, bookmark: Bookmark) -> Result<()> {
        self.with(|database| commit(database, rows, Some(bookmark)))
    }

    pub fn clear(&self) -> Result<()> {
        let mut database = self.database.write();
        *database = None;
        std::fs::remove_file(&self.file).map_err(redb::Error::from)?;
        Ok(commit(database.insert(open_file(&self.file)?), &Changed::new(), None)?)
    }

    /// After one failed write, as on a full disk, redb refuses everything until the file is opened again.
    fn with<T>(&self, work: impl Fn(&Database) -> Redb<T>) -> Result<T> {
        match self.database.read().as_ref().map(&work) {
            None | Some(Err(redb::Error::PreviousIo)) => {}
            Some(result) => return Ok(result?),
        }
        let mut database = self.database.write();
        *database = None;
        Ok(work(database.insert(open_file(&self.file)?))?)
    }

    pub fn row(&self, (project, run): &Key) -> Result<Option<Arc<RunRow>>> {
        self.with(|database| {
            let transaction = database.begin_read()?;
            let place = place_of(&transaction, project, *run)?;
            Ok(rows_at(&transaction, project, place.map(Ok))?.pop().map(|(_, row)| row))
        })
    }

    pub fn run_of(&self, project: &Name, pending: PendingId) -> Result<Rows> {
        self.with(|database| {
            let transaction = database.begin_read()?;
            let place = transaction.open_table(BY_PENDING)?.get_owned((&**project, pending.as_u128()))?;
            rows_at(&transaction, project, place.map(|place| Ok(place.value())))
        })
    }

    /// Their rows have no time of creation, and so come before all runs.
    pub fn standings(&self, project: &Name) -> Result<Vec<StandingBrief>> {
        self.with(|database| {
            let (rows, mut briefs) = (database.begin_read()?.open_table(ROWS)?, Vec::new());
            for entry in rows.range((&**project, (0, 0))..(&**project, (1, 0)))? {
                briefs.extend(decode::<RunRow>(entry?.1.value())?.series().and_then(|series| series.brief()));
            }
            briefs.sort_by(|one, other| one.name.cmp(&other.name));
            Ok(briefs)
        })
    }

    /// It steps from project to project, and reads nothing of the runs that have ended.
    pub fn census(&self) -> Result<Census> {
        use RunStatus::{ManualRequired, Queued, Running, Waiting};
        const LAST: Place = (u64::MAX, u128::MAX);
        self.with(|database| {
            let index = database.begin_read()?.open_table(BY_STATUS)?;
            let (mut census, mut project) = (Census::new(), String::new());
            loop {
                let next = index.range((&*project, u8::MAX, LAST)..)?.next().transpose()?;
                let Some(next) = next.map(|(key, _)| key.value().0.to_owned()) else { return Ok(census) };
                project = next;
                for status in [Queued, Running, Waiting, ManualRequired] {
                    let runs = (&*project, status as u8, (1, 0))..(&*project, status as u8, LAST);
                    census.push((project.clone(), status, index.range(runs)?.count()));
                }
            }
        })
    }

    pub fn list(&self, project: &Name, filter: Filter) -> Result<Rows> {
        self.with(|database| {
            let transaction = database.begin_read()?;
            // A row with no time of creation is of a run that only its agent has reported so far.
            let oldest = (filter.since.map_or(0, Time::millis).max(1), 0);
            let end = match filter.after {
                Some(run) => place_of(&transaction, project, run)?.unwrap_or_default().max(oldest),
                None => (u64::MAX, u128::MAX),
            };
            if let Some((first, last)) = filter.id.as_ref().map(|prefix| prefix.ids().into_inner()) {
                let (index, mut places) = (transaction.open_table(CREATED)?, Vec::new());
                for entry in index.range((&**project, first)..=(&**project, last))? {
                    let (key, at) = entry?;
                    places.extend(Some((at.value(), key.value().1)).filter(|at| (oldest..end).contains(at)));
                }
                places.sort_unstable();
                return page_at(&transaction, project, places.into_iter().rev().map(Ok), &filter);
            }
            match (&filter.standing, filter.status) {
                (Some(standing), status) => {
                    let index = transaction.open_table(BY_STANDING)?;
                    let entries =
                        index.range((&**project, &**standing, oldest)..(&**project, &**standing, end))?;
                    let places = entries.rev().filter_map(|entry| match entry {
                        Ok((_, has)) if status.is_some_and(|status| status as u8 != has.value()) => None,
                        entry => Some(entry.map(|(key, _)| key.value().2).map_err(Into::into)),
                    });
                    page_at(&transaction, project, places, &filter)
                }
                (None, Some(status)) => {
                    let index = transaction.open_table(BY_STATUS)?;
                    let entries =
                        index.range((&**project, status as u8, oldest)..(&**project, status as u8, end))?;
                    page_at(&transaction, project, entries.rev().map(|entry| Ok(entry?.0.value().2)), &filter)
                }
                (None, None) => {
                    let rows = transaction.open_table(ROWS)?;
                    let entries = rows.range((&**project, oldest)..(&**project, end))?;
                    page_at(&transaction, project, entries.rev().map(|entry| Ok(entry?.0.value().1)), &filter)
                }
            }
        })
    }
}

fn open_file(file: &Path) -> Redb<Database> {
    Ok(Database::builder().set_cache_size(CACHE_BYTES).create(file)?)
}

fn commit(database: &Database, rows: &Changed, bookmark: Option<Bookmark>) -> Redb<()> {
    let mut transaction = database.begin_write()?;
    // Otherwise the first start after a crash would read the whole file.
    transaction.set_quick_repair(true);
    transaction.open_table(BOOKMARK)?.insert(LAYOUT, &codec::encode(&bookmark)[..])?;
    put(&transaction, rows)?;
    Ok(transaction.commit()?)
}

fn put(transaction: &WriteTransaction, changed: &Changed) -> Redb<()> {
    let (mut rows, mut created) = (transaction.open_table(ROWS)?, transaction.open_table(CREATED)?);
    let (mut by_status, mut by_pending) =
        (transaction.open_table(BY_STATUS)?, transaction.open_table(BY_PENDING)?);
    let mut by_standing = transaction.open_table(BY_STANDING)?;
    let place = |run: &RunId, row: &RunRow| (row.created_at().map_or(0, Time::millis), run.as_u128());
    let mut changed: Vec<_> =
        changed.iter().map(|((project, run), row)| (&**project, place(run, row), row)).collect();
    changed.sort_unstable_by_key(|(project, place, _)| (*project, *place));
    for (project, place @ (at, run), row) in changed {
        if let Some(was) = created.insert((project, run), at)?.map(|was| (was.value(), run))
            && let Some(old) =
                rows.remove((project, was))?.map(|old| decode::<RunRow>(old.value())).transpose()?
        {
            by_status.remove((project, old.status() as u8, was))?;
            old.standing().map(|standing| by_standing.remove((project, &**standing, was))).transpose()?;
            old.pending()
                .try_for_each(|pending| by_pending.remove((project, pending.id.as_u128())).map(drop))?;
        }
        if row.is_blank() {
            created.remove((project, run))?;
            continue;
        }
        rows.insert((project, place), &codec::encode(row)[..])?;
        by_status.insert((project, row.status() as u8, place), ())?;
        row.standing()
            .map(|name| by_standing.insert((project, &**name, place), row.status() as u8))
            .transpose()?;
        row.pending()
            .try_for_each(|pending| by_pending.insert((project, pending.id.as_u128()), place).map(drop))?;
    }
    Ok(())
}

fn place_of(transaction: &ReadTransaction, project: &str, run: RunId) -> Redb<Option<Place>> {
    Ok(transaction.open_table(CREATED)?.get((project, run.as_u128()))?.map(|at| (at.value(), run.as_u128())))
}

fn page_at(
    transaction: &ReadTransaction,
    project: &str,
    mut places: impl Iterator<Item = Redb<Place>>,
    filter: &Filter,
) -> Redb<Rows> {
    let mut page = Rows::new();
    loop {
        let rows = rows_at(transaction, project, places.by_ref().take(filter.limit - page.len()))?;
        if rows.is_empty() {
            return Ok(page);
        }
        page.extend(rows.into_iter().filter(|(_, row)| filter.admits(row)));
    }
}

fn rows_at(
    transaction: &ReadTransaction,
    project: &str,
    places: impl IntoIterator<Item = Redb<Place>>,
) -> Redb<Rows> {
    let mut found = Rows::new();
    let mut places = places.into_iter().peekable();
    if places.peek().is_some() {
        let rows = transaction.open_table(ROWS)?;
        for place in places {
            let place = place?;
            if let Some(row) = rows.get((project, place))? {
                found.push((RunId::from_u128(place.1), decode(row.value())?));
            }
        }
    }
    Ok(found)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Redb<T> {
    codec::decode(bytes).map_err(|error| redb::Error::Corrupted(error.to_string()))
}
