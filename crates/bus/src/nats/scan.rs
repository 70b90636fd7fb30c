//! Reads a whole stream in pages, with each message's subject and time, for retention and backups.

use std::collections::VecDeque;
use std::time::Duration;

use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::Info;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{HeaderMap, StatusCode};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenure_core::time::Time;
use tokio::time::{Instant, timeout};

use super::{Nats, TIMEOUT, found, pull, unavailable};
use crate::Delays;
use crate::broker::{Fault, Stored};

const PAGE_MESSAGES: usize = 4096;
const PAGE_BYTES: usize = 4 << 20;
/// For each page. It is enough for a cluster to elect new leaders.
const PATIENCE: Duration = Duration::from_secs(20);
/// A purge can have a large stream to go through.
const SLOW_REQUEST: Duration = Duration::from_secs(300);

pub(crate) struct Scanned {
    pub subject: String,
    pub nanos: i64,
    pub headers: Option<HeaderMap>,
    pub stored: Stored,
}

impl Scanned {
    pub fn time(&self) -> Time {
        Time::from_millis(self.nanos as u64 / 1_000_000)
    }

    /// Also where payloads were left out.
    pub fn is_empty(&self) -> bool {
        let size = self.headers.as_ref().and_then(|headers| headers.get("Nats-Msg-Size"));
        size.map_or(self.stored.payload.is_empty(), |size| size.as_str() == "0")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Payloads {
    Read,
    LeftOut,
}

pub(crate) struct Scan<'a> {
    nats: &'a Nats,
    stream: &'a str,
    payloads: Payloads,
    /// With how many deliveries it has made.
    consumer: Option<(String, u64)>,
    /// The sequence of the last message that was fetched.
    fetched: u64,
    page: VecDeque<Scanned>,
}

impl Nats {
    pub(crate) fn scan<'a>(&'a self, stream: &'a str, payloads: Payloads) -> Scan<'a> {
        Scan { nats: self, stream, payloads, consumer: None, fetched: 0, page: VecDeque::new() }
    }

    /// None if there is no such stream.
    pub(crate) async fn describe(&self, stream: &str) -> Result<Option<Info>, Fault> {
        match self
            .jetstream
            .request(format!("STREAM.INFO.{stream}"), &json!({}))
            .await
            .map_err(unavailable)?
        {
            Response::Ok(info) => Ok(Some(info)),
            Response::Err { error } if error.error_code() == ErrorCode::STREAM_NOT_FOUND => Ok(None),
            Response::Err { error } => Err(unavailable(error)),
        }
    }

    pub(crate) async fn describe_patiently(&self, stream: &str) -> Result<Option<Info>, Fault> {
        crate::retry_while(PATIENCE, Result::is_err, || self.describe(stream)).await
    }

    /// A request that may take the broker minutes.
    pub(crate) async fn ask_at_length<T: DeserializeOwned>(
        &self,
        subject: String,
        body: Bytes,
    ) -> Result<T, Fault> {
        let request = async_nats::Request::new().payload(body).timeout(Some(SLOW_REQUEST));
        let reply = self.client.send_request(subject, request).await.map_err(unavailable)?;
        let reply: Value = match &reply.payload[..] {
            [] => Value::Null,
            text => serde_json::from_slice(text).map_err(unavailable)?,
        };
        match reply["error"]["description"].as_str() {
            Some(refusal) => Err(unavailable(refusal)),
            None => serde_json::from_value(reply).map_err(unavailable),
        }
    }

    pub(crate) async fn manage<T: DeserializeOwned>(&self, api: &str, body: Value) -> Result<T, Fault> {
        self.ask_at_length(format!("$JS.API.{api}"), body.to_string().into()).await
    }

    /// With no filter, the broker only has to drop the start of the stream.
    pub(crate) async fn purge_in(
        &self,
        stream: &str,
        filter: Option<&str>,
        through: u64,
    ) -> Result<(), Fault> {
        self.intermission.sit_out().await;
        let request = json!({"filter": filter.unwrap_or_default(), "seq": through + 1});
        self.manage::<Value>(&format!("STREAM.PURGE.{stream}"), request).await.map(drop)
    }
}

impl Scan<'_> {
    /// The next message, up to a sequence. None only once the stream's leader has no other.
    pub async fn next(&mut self, through: u64) -> Result<Option<Scanned>, Fault> {
        let mut trouble = None;
        while self.page.is_empty() && self.fetched < through {
            let fault = match self.fetch().await {
                Ok(()) if !self.page.is_empty() => break,
                // The consumer may be on a replica that lags.
                Ok(()) => match self.leader_has_more(through).await {
                    Ok(false) => return Ok(None),
                    Ok(true) => unavailable("a replica is behind its leader"),
                    Err(fault) => fault,
                },
                Err(fault) => {
                    self.consumer = None;
                    fault
                }
            };
            let (since, delays) = trouble.get_or_insert_with(|| (Instant::now(), Delays::default()));
            if since.elapsed() >= PATIENCE {
                return Err(fault);
            }
            delays.wait().await;
        }
        let is_wanted = self.page.front().is_some_and(|next| next.stored.sequence <= through);
        Ok(if is_wanted { self.page.pop_front() } else { None })
    }

    async fn leader_has_more(&self, through: u64) -> Result<bool, Fault> {
        let stream = self.nats.stream(self.stream).await?;
        let next = found(stream.get_first_raw_message_by_subject(">", self.fetched + 1).await)?;
        Ok(next.is_some_and(|next| next.sequence <= through))
    }

    async fn fetch(&mut self) -> Result<(), Fault> {
        let Nats { client, jetstream, .. } = self.nats;
        let (consumer, deliveries) = match &mut self.consumer {
            Some(consumer) => consumer,
            none => {
                none.insert((pull::reader(self.nats, self.stream, self.fetched, self.payloads).await?, 0))
            }
        };
        let (inbox, api) =
            (client.new_inbox(), format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", self.stream));
        let mut replies = client.subscribe(inbox.clone()).await.map_err(unavailable)?;
        let request = json!({"batch": PAGE_MESSAGES, "max_bytes": PAGE_BYTES, "no_wait": true});
        client.publish_with_reply(api, inbox, request.to_string().into()).await.map_err(unavailable)?;

        while self.page.len() < PAGE_MESSAGES {
            let reply = timeout(TIMEOUT, replies.next()).await.ok().flatten();
            let message = reply.ok_or_else(|| unavailable("its consumer did not answer"))?;
            match message.status {
                None | Some(StatusCode::OK) => {}
                Some(StatusCode::NO_RESPONDERS) => return Err(unavailable("its consumer is gone")),
                Some(_) => break,
            }
            let message = jetstream::Message { message, context: jetstream.clone() };
            let info = message.info().map_err(unavailable)?;
            *deliveries += 1;
            if info.consumer_sequence != *deliveries {
                return Err(unavailable("a delivery was lost"));
            }
            let (sequence, nanos) = (info.stream_sequence, info.published.unix_timestamp_nanos() as i64);
            let async_nats::Message { subject, headers, payload, .. } = message.message;
            let stored = Stored { sequence, payload };
            self.page.push_back(Scanned { subject: subject.into_string(), nanos, headers, stored });
            self.fetched = sequence;
        }
        Ok(())
    }
}
