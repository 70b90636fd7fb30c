//! Journals, inboxes, claims, leases and blobs on a broker. Nothing here knows what an agent is.
//!
//! [`broker::Broker`] is the little that Tenure asks of JetStream. All the rest is built on that trait, so a
//! simulation runs the same code.

pub mod audit;
pub mod backup;
mod batch;
pub mod broker;
mod carried;
mod catalog;
mod claim;
pub mod embedded;
mod envelope;
mod events;
mod frozen;
mod health;
mod inbox;
mod incarnation;
mod journal;
mod live;
mod log;
mod log_reader;
pub mod nats;
mod questions;
mod quotas;
mod reader;
mod reports;
pub mod retention;
mod retry;
mod run_reader;
mod snapshot;
mod subjects;
mod takeover;
mod tokens;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use tenure_core::codec::DecodeError;

pub use self::batch::Rush;
use self::batch::{Batcher, Gatherer, Pace};
use self::broker::{Broker, Fault};
pub use self::carried::Carried;
pub use self::claim::Claim;
pub use self::events::{EventReader, POSTED, Reported};
pub use self::inbox::{Launched, Queue, Wake};
pub use self::incarnation::{Grip, Incarnation, IncarnationId};
pub use self::journal::Journal;
pub use self::live::Listeners;
pub use self::log::Lease;
pub use self::questions::{Asker, Inquiry, Knock, Offer};
pub use self::quotas::Shares;
pub use self::reader::JournalReader;
pub use self::reports::{Bookmark, ReportBatch};
use self::retry::Link;
pub use self::retry::{Delays, retry_while};
pub use self::run_reader::RunReader;
pub use self::tokens::TokenEntry;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Broker(#[from] Fault),
    #[error("another node took over this node's work, because its lease had lapsed")]
    Sealed,
    #[error("what is stored cannot be read: {0}")]
    Unreadable(#[from] DecodeError),
    #[error("the run has ended, and retention has removed it")]
    Removed,
    #[error("the run was restored from a backup, and has not been resumed")]
    Frozen,
}

impl Error {
    /// Whether no node could read the message, now or later.
    fn is_damage(&self) -> bool {
        matches!(self, Self::Unreadable(DecodeError::Damaged(_)) | Self::Broker(Fault::NoBlob(_)))
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One role's use of the broker.
#[derive(Clone)]
pub struct Bus {
    link: Link,
    inboxes: Batcher,
    /// Apart from the rest of the inboxes, since these are often refused.
    timers: Batcher,
    journals: Batcher,
    reports: Gatherer<Vec<u8>, ()>,
    catalog: Gatherer<String, Option<bytes::Bytes>>,
    health: Gatherer<(), ()>,
}

impl Bus {
    /// Each operation is tried for as long as `patience`, and then gives the broker's last fault.
    pub fn new(broker: Arc<dyn Broker>, patience: Duration) -> Self {
        Self::on(Link { broker, patience, waits_for_room: true })
    }

    /// The same, but a full store is a refusal at once: it takes an operator to make room.
    pub fn for_requests(broker: Arc<dyn Broker>, patience: Duration) -> Self {
        Self::on(Link { broker, patience, waits_for_room: false })
    }

    fn on(link: Link) -> Self {
        Self {
            inboxes: Batcher::new(link.clone(), Pace::Urgent),
            timers: Batcher::new(link.clone(), Pace::Urgent),
            journals: Batcher::new(link.clone(), Pace::Urgent),
            reports: reports::packer(link.clone()),
            catalog: catalog::lookups(link.clone()),
            health: health::checks(link.clone()),
            link,
        }
    }
}
