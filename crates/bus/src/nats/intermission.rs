//! A backup asks every node to hold its writes for a moment, so that the streams stand still.
//!
//! The backup checks for itself that they did, so a node that never hears of it does no harm.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::Client;
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Nats, unavailable};
use crate::broker::{Broker, Fault};
use crate::subjects::INTERMISSION;

/// It is short enough that no heartbeat counts as slow.
pub const LONGEST: Duration = Duration::from_secs(1);
const BEGIN: Bytes = Bytes::from_static(b"begin");

#[derive(Default)]
pub struct Intermission {
    is_on: AtomicBool,
    ended: Notify,
}

impl Intermission {
    pub async fn sit_out(&self) {
        if self.is_on.load(Ordering::Relaxed) {
            let ended = self.ended.notified();
            if self.is_on.load(Ordering::SeqCst) {
                ended.await;
            }
        }
    }

    /// Any message ends an intermission, so none can make one longer.
    pub async fn heed(self: Arc<Self>, client: Client) {
        let Ok(mut calls) = client.subscribe(INTERMISSION).await else { return };
        while let Some(call) = calls.next().await {
            if call.payload == BEGIN {
                self.is_on.store(true, Ordering::SeqCst);
                let _ = timeout(LONGEST, calls.next()).await;
                self.is_on.store(false, Ordering::SeqCst);
                self.ended.notify_waiters();
            }
        }
    }
}

impl Nats {
    pub(crate) async fn call_intermission(&self, is_on: bool) -> Result<(), Fault> {
        self.tell(INTERMISSION.into(), if is_on { BEGIN } else { Bytes::new() }).await?;
        timeout(super::TIMEOUT, self.client.flush()).await.map_err(unavailable)?.map_err(unavailable)
    }
}
