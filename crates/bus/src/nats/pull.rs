//! Pull consumers, read one short request at a time. So an engine never holds more deliveries than it
//! asked for, and a lost connection or leader is noticed within seconds.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::{Client, Message, StatusCode, jetstream};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use serde_json::json;

use super::{Nats, Payloads, Sender, unavailable};
use crate::broker::{Consumer, Delivery, Fault, REDELIVERY, Store, Stored};

/// The broker ends a request within this time, and is given as long again to say so.
const EXPIRY: Duration = Duration::from_secs(1);
const TAIL_BATCH: usize = 256;
const FORGET_AFTER: Duration = Duration::from_secs(10);

/// One request's messages. A fault is its last item, and means that some may have been lost.
async fn request(
    client: &Client,
    store: Store,
    consumer: &str,
    most: usize,
) -> Result<impl Stream<Item = Result<Message, Fault>> + use<>, Fault> {
    let inbox = client.new_inbox();
    let replies = client.subscribe(inbox.clone()).await.map_err(unavailable)?;
    let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", store.stream());
    // The oldest request gets the next message. With equal expiries, work that is offered again after whole
    // seconds would meet the same engine each time, and never one that can take it.
    let expiry = EXPIRY.as_nanos() - uuid::Uuid::new_v4().as_u128() % (EXPIRY.as_nanos() / 2);
    let body = json!({"batch": most, "expires": expiry as u64}).to_string();
    client.publish_with_reply(subject, inbox, body.into()).await.map_err(unavailable)?;
    Ok(stream::unfold((replies, most), |(mut replies, left)| async move {
        let left = left.checked_sub(1)?;
        let message = tokio::time::timeout(2 * EXPIRY, replies.next()).await.ok().flatten();
        match message {
            Some(message @ Message { status: None | Some(StatusCode::OK), .. }) => {
                Some((Ok(message), (replies, left)))
            }
            Some(Message { status: Some(StatusCode::TIMEOUT), .. }) => None,
            _ => Some((Err(Fault::Unheard), (replies, 0))),
        }
    }))
}

/// The message's place in its stream, and among the consumer's deliveries.
fn sequences(jetstream: &jetstream::Context, message: Message) -> Option<(Message, u64, u64)> {
    let message = jetstream::Message { message, context: jetstream.clone() };
    let (in_stream, in_consumer) =
        message.info().map(|info| (info.stream_sequence, info.consumer_sequence)).ok()?;
    Some((message.message, in_stream, in_consumer))
}

/// Gives how many messages wait for it.
pub async fn create(nats: &Nats, consumer: &Consumer) -> Result<u64, Fault> {
    let config = pull::Config {
        name: Some(consumer.name.clone()),
        durable_name: consumer.durable.then(|| consumer.name.clone()),
        filter_subjects: consumer.filters.clone(),
        ack_wait: REDELIVERY,
        // Each engine bounds what it holds by what it asks for.
        max_ack_pending: -1,
        inactive_threshold: if consumer.durable { Duration::ZERO } else { FORGET_AFTER },
        memory_storage: !consumer.durable,
        ..pull::Config::default()
    };
    let created = nats.jetstream.create_consumer_on_stream(config, Store::Inboxes.stream()).await;
    created.map(|consumer| consumer.cached_info().num_pending).map_err(unavailable)
}

pub async fn deliveries(
    nats: &Nats,
    consumer: &Consumer,
    most: usize,
) -> Result<BoxStream<'static, Delivery>, Fault> {
    let ask = async || {
        let mut messages = request(&nats.client, Store::Inboxes, &consumer.name, most).await?.boxed();
        Ok::<_, Fault>((messages.next().await.transpose()?, messages))
    };
    let (first, messages) = match ask().await {
        // It may not exist yet, or no longer. Making it again does no harm if it does.
        Err(Fault::Unheard) => {
            create(nats, consumer).await?;
            ask().await.map_err(|_| unavailable("its consumer did not answer"))?
        }
        answered => answered?,
    };
    let Some(first) = first else { return Ok(stream::empty().boxed()) };
    let (client, jetstream) = (nats.client.clone(), nats.jetstream.clone());
    let delivery = move |message: Result<Message, Fault>| {
        let (message, sequence, _) = sequences(&jetstream, message.ok()?)?;
        let receipt = Box::new(Sender { client: client.clone(), to: message.reply });
        Some(Delivery {
            subject: message.subject.into_string(),
            message: Stored { sequence, payload: message.payload },
            receipt,
        })
    };
    Ok(stream::iter([Ok(first)])
        .chain(messages)
        .filter_map(move |message| std::future::ready(delivery(message)))
        .boxed())
}

/// Makes a consumer that gives each message after a sequence once, and that the broker soon forgets. Gives its name.
pub async fn reader(nats: &Nats, stream: &str, after: u64, payloads: Payloads) -> Result<String, Fault> {
    let name = format!("reader_{}", uuid::Uuid::new_v4().simple());
    let config = pull::Config {
        name: Some(name.clone()),
        deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: after + 1 },
        ack_policy: AckPolicy::None,
        headers_only: payloads == Payloads::LeftOut,
        inactive_threshold: FORGET_AFTER,
        memory_storage: true,
        num_replicas: 1,
        ..pull::Config::default()
    };
    nats.jetstream.create_consumer_on_stream(config, stream).await.map_err(unavailable)?;
    Ok(name)
}

pub async fn tail(nats: &Nats, store: Store, after: u64) -> Result<BoxStream<'static, Stored>, Fault> {
    let name = reader(nats, store.stream(), after, Payloads::Read).await?;
    let (client, jetstream) = (nats.client.clone(), nats.jetstream.clone());
    let requests = stream::repeat((client, name)).then(move |(client, name)| async move {
        match request(&client, store, &name, TAIL_BATCH).await {
            Ok(messages) => messages.left_stream(),
            Err(fault) => stream::iter([Err(fault)]).right_stream(),
        }
    });
    // Nothing is redelivered, so a gap in the deliveries ends the stream.
    let in_order = move |expected: &mut u64, message: Result<Message, Fault>| {
        let (message, sequence, delivered) = sequences(&jetstream, message.ok()?)?;
        *expected += 1;
        (delivered == *expected).then_some(Stored { sequence, payload: message.payload })
    };
    Ok(requests
        .flatten()
        .scan(0, move |expected, message| std::future::ready(in_order(expected, message)))
        .boxed())
}
