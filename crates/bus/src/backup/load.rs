//! Fills a broker's streams from a backup.
//!
//! Fences and positions in inboxes are sequences, and no publisher can choose one. So each stream goes through the
//! broker's own restore, as an archive in the format of nats-server's `server/archive`.

use std::collections::BTreeSet;
use std::io::Write as _;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use snap::write::FrameEncoder;
use tenure_core::ids::Name;

use super::file::{Backup, Message};
use super::{Error, MAIL, Result, streams};
use crate::broker::{Broker, Fault, Store, Write};
use crate::nats::{EVENTS, LOG_STREAMS, Mailroom, Nats, blobs};
use crate::{Queue, retry_while};

/// While this stream is there, no node starts.
const UNFINISHED: &str = "TENURE_RESTORING";
/// The broker gives up on a restore that has taken five seconds over one chunk, and it syncs each message.
const CHUNK_MESSAGES: usize = 64;
const CHUNK_BYTES: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_secs(20);
const REPLICA_PATIENCE: Duration = Duration::from_secs(3600);

impl Backup {
    /// Nodes refuse the broker from now until [`Nats::finish_restore`]. Events are restored only to a `mailroom`.
    pub async fn load(&mut self, nats: &Arc<Nats>, mailroom: Option<&Mailroom>) -> Result<()> {
        nats.begin_restore().await?;
        if let Some(mailroom) = mailroom {
            mailroom.open_for_answers().await?;
        }
        let was_used = |stream: &&str| self.cut.last_sequences.get(*stream).is_some_and(|last| *last > 0);
        nats.open_log_streams(LOG_STREAMS.iter().rposition(was_used).unwrap_or_default() + 1).await?;
        for stream in streams() {
            if nats.describe_patiently(stream).await?.is_some() {
                self.load_stream(nats, stream).await?;
            }
        }
        // Until then, the leader has the only copy.
        let is_whole = || async {
            let survey = nats.survey().await?;
            match survey.streams.iter().find(|stream| stream.current < stream.wanted) {
                Some(short) => Err(Fault::Unavailable(format!("{} lacks replicas", short.stream))),
                None => Ok(()),
            }
        };
        retry_while(REPLICA_PATIENCE, Result::is_err, is_whole).await?;

        for (config, acknowledged) in self.cut.consumers.iter().filter(|_| mailroom.is_some()) {
            let mut config: Value = serde_json::from_str(config).unwrap_or_default();
            config["num_replicas"] = json!(0);
            if *acknowledged > 0 {
                (config["deliver_policy"], config["opt_start_time"]) =
                    (json!("by_start_sequence"), Value::Null);
                config["opt_start_seq"] = json!(acknowledged + 1);
            }
            let api = format!("CONSUMER.CREATE.{EVENTS}.{}", config["name"].as_str().unwrap_or_default());
            nats.manage::<Value>(&api, json!({"stream_name": EVENTS, "config": config})).await?;
        }
        for queue in [Queue::Wakes, Queue::Standing] {
            nats.skip_to_the_end(&queue).await?;
        }
        self.load_mail(nats).await
    }

    /// It is published again. Its streams are made anew, or after a restore that failed they would drop it as seen.
    async fn load_mail(&mut self, nats: &Arc<Nats>) -> Result<()> {
        let (mailroom, mut opened) = (Mailroom::new(nats.clone()), BTreeSet::new());
        for stream in mailroom.streams().await? {
            nats.manage::<Value>(&format!("STREAM.DELETE.{stream}"), json!({})).await?;
        }
        for place in self.places.remove(MAIL).unwrap_or_default() {
            let Message { subject, id, payload, .. } = self.message_at(place)?;
            let project = subject.split('.').nth(1).and_then(|project| project.parse::<Name>().ok());
            if let Some(project) = project.filter(|project| opened.insert(project.clone())) {
                mailroom.open(&project).await?;
            }
            let write = Write { id, ..Write::new(subject, payload) };
            retry_while(PATIENCE, Result::is_err, || nats.write(&write)).await?;
        }
        Ok(())
    }

    /// The stream keeps the config that it has on this broker.
    async fn load_stream(&mut self, nats: &Nats, stream: &str) -> Result<()> {
        let places = self.places.remove(stream).unwrap_or_default();
        let last = self.cut.last_sequences.get(stream).copied().unwrap_or_default();
        let config =
            nats.manage::<Value>(&format!("STREAM.INFO.{stream}"), json!({})).await?["config"].take();
        nats.manage::<Value>(&format!("STREAM.DELETE.{stream}"), json!({})).await?;
        if last == 0 {
            return Ok(nats.manage::<Value>(&format!("STREAM.CREATE.{stream}"), config).await.map(drop)?);
        }
        let first = places.first().map(|place| self.message_at(*place)).transpose()?;
        let first = first.map_or(last + 1, |first| first.sequence);
        let state = json!({"messages": places.len(), "first_seq": first, "last_seq": last});
        let request = json!({"config": config, "state": state});
        let offer: Value = nats.manage(&format!("STREAM.RESTORE.{stream}"), request).await?;
        let subject = offer["deliver_subject"].as_str().unwrap_or_default();
        let send =
            async |chunk: Vec<u8>| nats.ask_at_length::<Value>(subject.into(), chunk.into()).await.map(drop);

        let mut archive = Archive::begin(&state)?;
        for (count, place) in (1..).zip(places) {
            archive.add(&self.message_at(place)?)?;
            if count % CHUNK_MESSAGES == 0 || archive.0.get_ref().len() >= CHUNK_BYTES {
                for chunk in archive.take()?.chunks(CHUNK_BYTES) {
                    send(chunk.into()).await?;
                }
            }
        }
        archive.add(&Archive::entry("", Vec::new()))?;
        send(archive.take()?).await?;
        Ok(send(Vec::new()).await?)
    }
}

struct Archive(FrameEncoder<Vec<u8>>);

impl Archive {
    fn begin(state: &Value) -> std::io::Result<Self> {
        let mut archive = Self(FrameEncoder::new(Vec::new()));
        archive.0.write_all(b"NATSARC1")?;
        archive.add(&Self::entry("state.json", state.to_string().into())).map(|()| archive)
    }

    /// One that is no message. With no name, it ends the archive.
    fn entry(name: &str, content: Vec<u8>) -> Message {
        Message { sequence: 0, nanos: 0, subject: name.into(), id: None, payload: content.into() }
    }

    fn add(&mut self, Message { sequence, nanos, subject, id, payload }: &Message) -> std::io::Result<()> {
        let headers =
            id.as_ref().map(|id| format!("NATS/1.0\r\nNats-Msg-Id: {id}\r\n\r\n")).unwrap_or_default();
        let [name, header_bytes, bytes] =
            [subject.len(), headers.len(), payload.len()].map(|size| size as u64);
        let zigzag_time = (nanos << 1 ^ nanos >> 63) as u64;
        for mut varint in [name, zigzag_time, *sequence, header_bytes, bytes] {
            while varint >= 0x80 {
                self.0.write_all(&[varint as u8 | 0x80])?;
                varint >>= 7;
            }
            self.0.write_all(&[varint as u8])?;
        }
        [subject.as_bytes(), headers.as_bytes(), payload].iter().try_for_each(|part| self.0.write_all(part))
    }

    fn take(&mut self) -> std::io::Result<Vec<u8>> {
        self.0.flush().map(|()| std::mem::take(self.0.get_mut()))
    }
}

impl Nats {
    /// Refuses a broker that a restore has left half filled, or whose runs it has not paused yet.
    pub async fn check_whole(&self) -> Result<()> {
        self.describe_patiently(UNFINISHED).await?.map_or(Ok(()), |_| Err(Error::Unfinished))
    }

    async fn begin_restore(self: &Arc<Self>) -> Result<()> {
        if let Some(node) = self.nodes().await?.pop() {
            return Err(Error::InUse(node.name.to_string()));
        }
        if self.describe_patiently(UNFINISHED).await?.is_some() {
            return Ok(());
        }
        // A node that has only been started and stopped leaves something in the other two.
        let stores = Store::ALL.into_iter().filter(|store| !matches!(store, Store::Logs | Store::Claims));
        for stream in stores.map(Store::stream).chain([blobs::STREAM]) {
            if self.describe_patiently(stream).await?.is_some_and(|info| info.state.messages > 0) {
                return Err(Error::Occupied(stream));
            }
        }
        if Mailroom::new(self.clone()).waiting().await? > 0 {
            return Err(Error::Occupied("its queues of launches and controls"));
        }
        let config =
            json!({"name": UNFINISHED, "subjects": ["tenure_sys.restoring"], "num_replicas": self.replicas});
        Ok(self.manage::<Value>(&format!("STREAM.CREATE.{UNFINISHED}"), config).await.map(drop)?)
    }

    /// Every run that was launched has ended or is frozen by now, so no launch need be delivered again.
    pub async fn finish_restore(&self, projects: impl IntoIterator<Item = Name>) -> Result<()> {
        for project in projects {
            self.skip_to_the_end(&Queue::Launches(project)).await?;
        }
        Ok(self.manage::<Value>(&format!("STREAM.DELETE.{UNFINISHED}"), json!({})).await.map(drop)?)
    }

    async fn skip_to_the_end(&self, queue: &Queue) -> Result<()> {
        let (inboxes, consumer) = (Store::Inboxes.stream(), queue.consumer());
        let last = self.describe_patiently(inboxes).await?.map_or(0, |info| info.state.last_sequence);
        let skip = || async {
            self.create_consumer(&consumer).await?;
            let api = format!("$JS.API.CONSUMER.RESET.{inboxes}.{}", consumer.name);
            self.ask_at_length::<Value>(api, json!({"seq": last + 1}).to_string().into()).await.map(drop)
        };
        Ok(retry_while(PATIENCE, Result::is_err, skip).await?)
    }
}
