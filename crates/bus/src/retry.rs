//! Retries, all of them bounded. This is the only module that knows the `backoff` crate.

use std::sync::Arc;
use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};
use bytes::Bytes;
use tenure_core::digest::Digest;
use tokio::time::Instant;

use crate::Result;
use crate::broker::{Broker, Fault, Store, Stored, Write};

/// Pauses that grow from 2 ms to a quarter of a second, which is short enough to keep a lease.
pub struct Delays(ExponentialBackoff);

impl Default for Delays {
    fn default() -> Self {
        // No jitter: each process has few writers, and a simulation must repeat exactly.
        let schedule = ExponentialBackoffBuilder::new()
            .with_initial_interval(Duration::from_millis(2))
            .with_multiplier(2.0)
            .with_max_interval(Duration::from_millis(250))
            .with_randomization_factor(0.0)
            .with_max_elapsed_time(None)
            .build();
        Self(schedule)
    }
}

impl Delays {
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0.next_backoff().unwrap_or(self.0.max_interval)).await;
    }
}

/// Repeats `attempt` while its result is `passing`, for as long as `patience`. Gives the last result.
pub async fn retry_while<T, F: Future<Output = T>>(
    patience: Duration,
    passing: impl Fn(&T) -> bool,
    mut attempt: impl FnMut() -> F,
) -> T {
    let mut waiting = None;
    loop {
        let result = attempt().await;
        if !passing(&result) {
            return result;
        }
        let (since, delays) = waiting.get_or_insert_with(|| (Instant::now(), Delays::default()));
        if since.elapsed() >= patience {
            return result;
        }
        delays.wait().await;
    }
}

/// A broker whose passing faults are waited out. Writes are resent unchanged.
#[derive(Clone)]
pub(crate) struct Link {
    pub broker: Arc<dyn Broker>,
    pub patience: Duration,
    pub waits_for_room: bool,
}

impl Link {
    pub async fn patiently<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let is_passing = |result: &Result<T, Fault>| match result {
            Err(Fault::Unavailable(why)) => {
                tracing::debug!(why, "the broker is unavailable");
                true
            }
            Err(Fault::Full(_)) => self.waits_for_room,
            _ => false,
        };
        Ok(retry_while(self.patience, is_passing, attempt).await?)
    }

    /// Repeats a piece of work that gives None when it met a stale read or lost a race.
    pub async fn until_settled<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let settled = retry_while(self.patience, |result| matches!(result, Ok(None)), attempt).await?;
        Ok(settled.ok_or_else(|| Fault::Unavailable("its answers stay out of date".into()))?)
    }

    /// None if `expect` did not hold. After a resend, that can be because this very write was stored.
    pub async fn write(&self, write: &Write) -> Result<Option<u64>> {
        match self.patiently(|| self.broker.write(write)).await {
            Err(crate::Error::Broker(Fault::Conflict)) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn next(&self, store: Store, filter: &str, after: u64) -> Result<Option<Stored>> {
        self.patiently(|| self.broker.next(store, filter, after)).await
    }

    pub async fn page(&self, store: Store, filter: &str, after: u64) -> Result<Vec<Stored>> {
        self.patiently(|| self.broker.page(store, filter, after)).await
    }

    pub async fn last(&self, store: Store, filter: &str) -> Result<Option<Stored>> {
        self.patiently(|| self.broker.last(store, filter)).await
    }

    pub async fn subjects(&self, store: Store, filter: &str) -> Result<Vec<String>> {
        self.patiently(|| self.broker.subjects(store, filter)).await
    }

    pub async fn purge(&self, store: Store, subject: &str, through: u64) -> Result<()> {
        self.patiently(|| self.broker.purge(store, subject, through)).await
    }

    pub async fn put_blob(&self, bytes: Bytes) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        self.patiently(|| self.broker.put_blob(digest, bytes.clone())).await?;
        Ok(digest)
    }

    /// Whoever has the digest has it from something stored after the blob, so its absence is at first
    /// taken for a stale read.
    pub async fn get_blob(&self, digest: Digest) -> Result<Bytes> {
        let is_missing =
            |result: &Result<Bytes>| matches!(result, Err(crate::Error::Broker(Fault::NoBlob(_))));
        retry_while(Duration::from_secs(10), is_missing, || self.patiently(|| self.broker.get_blob(digest)))
            .await
    }
}
