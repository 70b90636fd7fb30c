//! Copies the streams of a live broker to a file, and back to a broker that has none.

mod file;
mod load;
mod take;

use std::io;

use tenure_core::codec::DecodeError;

pub use self::file::Backup;
pub use self::take::{Taken, take};
use crate::broker::{Fault, Store};
use crate::nats::{EVENTS, LOG_STREAMS, REJECTED, blobs};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bus(#[from] crate::Error),
    #[error(transparent)]
    File(#[from] io::Error),
    #[error("the backup cannot be read, because {0}")]
    Unreadable(#[from] DecodeError),
    #[error("the streams never stood still for long enough to be copied")]
    NoCut,
    #[error("the broker has no packs, runs or tokens to back up")]
    Empty,
    #[error("the broker already has data of Tenure's, in {0}")]
    Occupied(&'static str),
    #[error("the node {0} is running on this broker")]
    InUse(String),
    #[error("a restore to this broker has not finished")]
    Unfinished,
}

impl Error {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Bus(_) => "check the broker, and that this user may manage its streams",
            Self::File(_) => "check the file's path, and that its disk has room",
            Self::Unreadable(_) => "give a whole file that `tenure backup` wrote",
            Self::NoCut => "try again when the broker is less busy",
            Self::Empty => "check --data, --config and --nats",
            Self::Occupied(_) => "restore to a new data folder, or to a broker without Tenure's streams",
            Self::InUse(_) => "stop every node first",
            Self::Unfinished => "wait for it, or run `tenure restore` again",
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Bus(fault.into())
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// Stands in a backup for all the streams of launches and controls on NATS.
const MAIL: &str = "mail";

/// The logs come last, since most of what a long backup copied of them early would be trimmed by its end.
fn streams() -> impl Iterator<Item = &'static str> {
    let stores = Store::ALL.into_iter().filter(|store| *store != Store::Logs).map(Store::stream);
    [blobs::STREAM, EVENTS, REJECTED].into_iter().chain(stores).chain(LOG_STREAMS)
}
