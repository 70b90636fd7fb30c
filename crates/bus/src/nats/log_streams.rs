//! Spreads the logs over several streams, which a cluster can give different leaders.
//!
//! A log's subject says which stream has it, so nodes need not agree on how many there are. Each only has to hear of
//! new ones, or it would not notice a lease that lapses there.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_nats::jetstream::context::{Context, CreateStreamError};
use async_nats::jetstream::response::Response;
use serde::Deserialize;
use serde_json::json;

use super::connect::{create_stream, log_stream};
use super::{Nats, unavailable};
use crate::broker::{Fault, Store};

pub const LOG_STREAMS: [&str; 8] = [
    Store::Logs.stream(),
    "TENURE_LOGS_1",
    "TENURE_LOGS_2",
    "TENURE_LOGS_3",
    "TENURE_LOGS_4",
    "TENURE_LOGS_5",
    "TENURE_LOGS_6",
    "TENURE_LOGS_7",
];
/// Within a lease.
const BETWEEN_LOOKS: Duration = Duration::from_secs(4);

/// The stream that has this subject of the store.
pub fn stream_of(store: Store, subject: &str) -> &'static str {
    let number =
        subject.strip_prefix(Store::Logs.prefix()).and_then(|log| log.split_once('.')?.0.parse().ok());
    number.and_then(|number: usize| LOG_STREAMS.get(number).copied()).unwrap_or(store.stream())
}

/// Makes those that are missing of the first `count`, in order, so that there are no gaps.
pub(super) async fn open(
    jetstream: &Context,
    replicas: usize,
    count: usize,
) -> Result<(), CreateStreamError> {
    for (number, name) in LOG_STREAMS.iter().enumerate().take(count).skip(1) {
        let subjects = Store::Logs.subject(format_args!("{number}.*"));
        create_stream(jetstream, log_stream(name, subjects, replicas)).await?;
    }
    Ok(())
}

impl Nats {
    pub(crate) async fn open_log_streams(&self, count: usize) -> Result<(), Fault> {
        open(&self.jetstream, self.replicas, count).await.map_err(unavailable)?;
        self.look_for_log_streams().await
    }

    /// The streams that make up a store.
    pub(crate) fn streams_of(&self, store: Store) -> Vec<&'static str> {
        match store {
            Store::Logs => LOG_STREAMS[..self.log_streams.load(Relaxed)].into(),
            _ => vec![store.stream()],
        }
    }

    pub(crate) async fn look_for_log_streams(&self) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Names {
            total: usize,
        }
        let filter = json!({"subject": Store::Logs.subject('>')});
        let total = match self.jetstream.request("STREAM.NAMES", &filter).await.map_err(unavailable)? {
            Response::Ok(Names { total }) => total,
            Response::Err { error } => return Err(unavailable(error)),
        };
        self.log_streams.fetch_max(total.min(LOG_STREAMS.len()), Relaxed);
        Ok(())
    }

    pub(super) async fn watch_log_streams(self) {
        loop {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            let _ = self.look_for_log_streams().await;
        }
    }
}
