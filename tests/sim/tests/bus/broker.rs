//! What the `Broker` trait promises.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use tenure_bus::broker::{Audience, Broker, Consumer, Delivery, Fault, REDELIVERY, Store, Stored, Write};
use tenure_bus::retry_while;
use tenure_core::digest::Digest;
use tenure_core::time::{Span, Time};
use tokio::time::Instant;

use crate::rig::{PATIENCE, Rig, eventually, noise};

on_both_brokers!(
    a_write_is_stored_only_where_it_expects,
    a_repeated_id_is_stored_once,
    a_claims_subject_keeps_only_its_last_message,
    a_batch_is_stored_whole_or_not_at_all,
    reads_follow_filters,
    pages_give_a_subjects_messages_in_order_and_several_at_once,
    a_purge_goes_through_its_sequence_and_no_further,
    a_purged_subject_expects_zero_again,
    a_schedule_fires_to_the_millisecond,
    a_schedule_replaces_the_last,
    a_schedule_survives_a_restart,
    a_pull_makes_its_consumer_at_once,
    a_delivery_comes_again_until_it_is_acknowledged,
    a_tail_gives_every_later_message_in_order,
    a_question_reaches_whoever_listens,
    blobs_can_be_any_size,
    one_blob_can_be_put_by_many_at_once,
);

fn write(store: Store, rest: &str, payload: &'static str) -> Write {
    Write::new(store.subject(rest), payload.into())
}

fn stored(sequence: u64, payload: &'static str) -> Option<Stored> {
    Some(Stored { sequence, payload: payload.into() })
}

fn timer(name: &str, at: Time, payload: &'static str) -> Write {
    let schedule = Some((at, Store::Inboxes.subject(format_args!("nudge.{name}"))));
    Write { schedule, ..write(Store::Inboxes, &format!("timer.{name}"), payload) }
}

fn letters(durable: bool) -> Consumer {
    Consumer {
        name: format!("letters_{durable}"),
        filters: vec![Store::Inboxes.subject("letter.>")],
        durable,
    }
}

/// A cluster may ask for a resend even when nothing is wrong.
async fn send(broker: &dyn Broker, write: Write) -> Result<u64, Fault> {
    retry_while(PATIENCE, |sent| matches!(sent, Err(Fault::Unavailable(_))), || broker.write(&write)).await
}

async fn payloads(broker: &dyn Broker, store: Store, rest: &str) -> Vec<Bytes> {
    let (mut payloads, mut after) = (Vec::new(), 0);
    while let Some(next) = broker.next(store, &store.subject(rest), after).await.unwrap() {
        payloads.push(next.payload);
        after = next.sequence;
    }
    payloads
}

async fn fired(broker: &dyn Broker, name: &str) -> Bytes {
    let target = Store::Inboxes.subject(format_args!("nudge.{name}"));
    eventually(async || broker.last(Store::Inboxes, &target).await.ok()?).await.payload
}

async fn pull(broker: &dyn Broker, consumer: &Consumer, most: usize) -> Vec<Delivery> {
    broker.pull(consumer, most).await.unwrap().collect().await
}

async fn a_write_is_stored_only_where_it_expects(rig: Rig) {
    let broker = &*rig.connect().await;
    assert_eq!(send(broker, write(Store::Logs, "a", "early").expecting(1)).await, Err(Fault::Conflict));
    assert_eq!(send(broker, write(Store::Logs, "a", "first").expecting(0)).await, Ok(1));
    assert_eq!(send(broker, write(Store::Logs, "b", "other").expecting(0)).await, Ok(2));
    for wrong in [0, 2] {
        let stale = write(Store::Logs, "a", "stale").expecting(wrong);
        assert_eq!(send(broker, stale).await, Err(Fault::Conflict));
    }
    assert_eq!(send(broker, write(Store::Logs, "a", "").expecting(1)).await, Ok(3));
    assert_eq!(payloads(broker, Store::Logs, "a").await, ["first", ""]);
}

async fn pages_give_a_subjects_messages_in_order_and_several_at_once(rig: Rig) {
    let (broker, log) = (&*rig.connect().await, Store::Logs.subject("a"));
    let mut written = Vec::new();
    for number in 0..40 {
        let payload = Bytes::from(vec![number; 100_000 * usize::from(number % 3)]);
        send(broker, write(Store::Logs, "b", "other")).await.unwrap();
        let sequence = send(broker, Write::new(log.clone(), payload.clone())).await.unwrap();
        written.push(Stored { sequence, payload });
    }

    let (mut read, mut pages) = (Vec::<Stored>::new(), 0);
    while let page =
        broker.page(Store::Logs, &log, read.last().map_or(2, |last| last.sequence)).await.unwrap()
        && !page.is_empty()
    {
        read.extend(page);
        pages += 1;
    }

    assert!(read == written[1..], "{:?}", Vec::from_iter(read.iter().map(|stored| stored.sequence)));
    assert!((2..10).contains(&pages), "{pages}");
}

async fn a_repeated_id_is_stored_once(rig: Rig) {
    let broker = &*rig.connect().await;
    let with_id = |id: &str, payload| Write { id: Some(id.into()), ..write(Store::Reports, "a", payload) };
    assert_eq!(send(broker, with_id("x", "first")).await, Ok(1));
    assert_eq!(send(broker, with_id("y", "second")).await, Ok(2));
    assert_eq!(send(broker, with_id("x", "again")).await, Ok(1));
    assert_eq!(payloads(broker, Store::Reports, "a").await, ["first", "second"]);
}

async fn a_claims_subject_keeps_only_its_last_message(rig: Rig) {
    let broker = &*rig.connect().await;
    assert_eq!(send(broker, write(Store::Claims, "a", "old").expecting(0)).await, Ok(1));
    assert_eq!(send(broker, write(Store::Claims, "a", "new").expecting(1)).await, Ok(2));
    assert_eq!(payloads(broker, Store::Claims, "a").await, ["new"]);
}

async fn a_batch_is_stored_whole_or_not_at_all(rig: Rig) {
    let broker = &*rig.connect().await;
    for store in [Store::Claims, Store::Journals, Store::Inboxes] {
        let at = |rest, payload, last| write(store, rest, payload).expecting(last);
        assert_eq!(broker.write_all(&[at("a", "a1", 0), at("b", "b1", 0), at("c", "c1", 0)]).await, Ok(3));
        assert!(broker.write_all(&[at("a", "a2", 1), at("b", "b2", 0), at("d", "d1", 0)]).await.is_err());
        assert!(broker.write_all(&[at("e", "e1", 0), at("e", "e2", 0)]).await.is_err());
        assert_eq!(payloads(broker, store, "*").await, ["a1", "b1", "c1"]);
        assert_eq!(broker.write_all(&[at("b", "b2", 2), at("a", "a2", 1)]).await, Ok(5));
        assert_eq!(broker.last(store, &store.subject("b")).await, Ok(stored(4, "b2")));

        let largest: Vec<_> =
            (0..1000).map(|key| write(store, &format!("many.{key}"), "").expecting(0)).collect();
        assert_eq!(broker.write_all(&largest).await, Ok(1005));
    }
}

async fn reads_follow_filters(rig: Rig) {
    let (broker, store) = (&*rig.connect().await, Store::Packs);
    assert_eq!(broker.last(store, &store.subject('>')).await, Ok(None));
    assert_eq!(broker.subjects(store, &store.subject('>')).await, Ok(vec![]));
    for rest in ["p.b", "p.a", "q.a", "p.a.deep"] {
        send(broker, write(store, rest, rest)).await.unwrap();
    }
    assert_eq!(broker.next(store, &store.subject("*.a"), 0).await, Ok(stored(2, "p.a")));
    assert_eq!(broker.next(store, &store.subject("*.a"), 2).await, Ok(stored(3, "q.a")));
    assert_eq!(broker.next(store, &store.subject("p.a"), 2).await, Ok(None));
    assert_eq!(broker.next(store, &store.subject('>'), 99).await, Ok(None));
    assert_eq!(broker.last(store, &store.subject("p.*")).await, Ok(stored(2, "p.a")));
    assert_eq!(broker.last(store, &store.subject("p.>")).await, Ok(stored(4, "p.a.deep")));
    assert_eq!(broker.last(store, &store.subject("p")).await, Ok(None));
    let sorted = vec![store.subject("p.a"), store.subject("p.b")];
    assert_eq!(broker.subjects(store, &store.subject("p.*")).await, Ok(sorted));
}

async fn a_purge_goes_through_its_sequence_and_no_further(rig: Rig) {
    let broker = &*rig.connect().await;
    for (rest, payload) in [("a", "1"), ("a", "2"), ("b", "3"), ("a", "4"), ("a", "5")] {
        send(broker, write(Store::Logs, rest, payload)).await.unwrap();
    }
    let left: [(u64, &[&str]); 5] = [
        (0, &["1", "2", "3", "4", "5"]),
        (1, &["2", "3", "4", "5"]),
        (4, &["3", "5"]),
        (4, &["3", "5"]),
        (99, &["3"]),
    ];
    for (through, left) in left {
        broker.purge(Store::Logs, &Store::Logs.subject("a"), through).await.unwrap();
        assert_eq!(payloads(broker, Store::Logs, "*").await, left, "through {through}");
    }
    assert_eq!(
        broker.subjects(Store::Logs, &Store::Logs.subject('*')).await,
        Ok(vec![Store::Logs.subject("b")])
    );
}

async fn a_purged_subject_expects_zero_again(rig: Rig) {
    let broker = &*rig.connect().await;
    assert_eq!(send(broker, write(Store::Logs, "a", "old")).await, Ok(1));
    broker.purge(Store::Logs, &Store::Logs.subject("a"), 1).await.unwrap();
    assert_eq!(send(broker, write(Store::Logs, "a", "late").expecting(1)).await, Err(Fault::Conflict));
    assert_eq!(send(broker, write(Store::Logs, "a", "new").expecting(0)).await, Ok(2));
}

async fn a_schedule_fires_to_the_millisecond(rig: Rig) {
    let broker = &*rig.connect().await;
    // Late in a second, so that a broker that dropped the fraction would be early.
    let at = Time::from_millis(rig.now().millis() / 1000 * 1000 + 1900);
    send(broker, timer("soon", at, "due")).await.unwrap();
    send(broker, timer("past", rig.now() - Span::seconds(60), "overdue")).await.unwrap();
    assert_eq!(fired(broker, "past").await, "overdue");
    assert_eq!(fired(broker, "soon").await, "due");
    assert!(rig.now() >= at);
    eventually(async || payloads(broker, Store::Inboxes, "timer.*").await.is_empty().then_some(())).await;
}

async fn a_schedule_replaces_the_last(rig: Rig) {
    let broker = &*rig.connect().await;
    let after = |seconds| rig.now() + Span::seconds(seconds);
    send(broker, timer("put_off", after(3), "replaced")).await.unwrap();
    send(broker, timer("hastened", after(3600), "replaced")).await.unwrap();
    let both = [timer("put_off", after(3600), "distant"), timer("hastened", after(4), "near")];
    retry_while(PATIENCE, Result::is_err, || broker.write_all(&both)).await.unwrap();
    assert_eq!(fired(broker, "hastened").await, "near");
    assert_eq!(payloads(broker, Store::Inboxes, "*.put_off").await, ["distant"]);
}

async fn a_schedule_survives_a_restart(rig: Rig) {
    let at = rig.now() + Span::seconds(2);
    send(&*rig.connect().await, timer("a", at, "due")).await.unwrap();
    let rig = rig.restarted().await;
    assert_eq!(fired(&*rig.connect().await, "a").await, "due");
}

async fn a_pull_makes_its_consumer_at_once(rig: Rig) {
    let broker = &*rig.connect().await;
    for (rest, payload) in [("letter.a", "1"), ("launch.a", "2"), ("letter.b", "3"), ("letter.a", "4")] {
        send(broker, write(Store::Inboxes, rest, payload)).await.unwrap();
    }
    let seen = |deliveries: Vec<Delivery>| -> Vec<_> {
        deliveries.into_iter().map(|delivery| (delivery.subject, Some(delivery.message))).collect()
    };
    let [a, b] = ["letter.a", "letter.b"].map(|rest| Store::Inboxes.subject(rest));
    for consumer in [letters(true), letters(false)] {
        let first_two = [(a.clone(), stored(1, "1")), (b.clone(), stored(3, "3"))];
        assert_eq!(seen(pull(broker, &consumer, 2).await), first_two);
        assert_eq!(seen(pull(broker, &consumer, 9).await), [(a.clone(), stored(4, "4"))]);
    }
}

async fn a_delivery_comes_again_until_it_is_acknowledged(rig: Rig) {
    let (broker, other, consumer) = (&*rig.connect().await, &*rig.connect().await, letters(true));
    for payload in ["acknowledged", "refused", "ignored"] {
        send(broker, write(Store::Inboxes, "letter.a", payload)).await.unwrap();
    }
    let start = Instant::now();
    for (delivery, yes) in pull(broker, &consumer, 3).await.into_iter().zip([true, false]) {
        delivery.receipt.respond(yes).await;
    }
    for (payload, earliest) in [("refused", Duration::ZERO), ("ignored", REDELIVERY)] {
        let again = eventually(async || pull(other, &consumer, 1).await.pop()).await;
        assert_eq!(again.message.payload, payload);
        assert!(start.elapsed() >= earliest);
        again.receipt.respond(true).await;
    }
    assert!(pull(other, &consumer, 1).await.is_empty());
}

async fn a_tail_gives_every_later_message_in_order(rig: Rig) {
    let broker = &*rig.connect().await;
    // More than one request's worth.
    let earlier: Vec<_> = (0..600).map(|_| write(Store::Journals, "a", "earlier")).collect();
    broker.write_all(&earlier).await.unwrap();
    let mut tail = broker.tail(Store::Journals, 10).await.unwrap();
    let mut from_the_end = broker.tail(Store::Journals, 600).await.unwrap();
    for sequence in 11..=600 {
        assert_eq!(tail.next().await, stored(sequence, "earlier"));
    }
    let quiet = tokio::time::timeout(Duration::from_millis(2500), tail.next()).await;
    assert!(quiet.is_err(), "silence alone ended the tail");
    send(broker, write(Store::Journals, "b", "later")).await.unwrap();
    assert_eq!(tail.next().await, stored(601, "later"));
    assert_eq!(from_the_end.next().await, stored(601, "later"));
}

async fn a_question_reaches_whoever_listens(rig: Rig) {
    let (asker, listener) = (rig.connect().await, rig.connect().await);
    let ask = async |payload: &'static str| asker.ask("door".into(), payload.into()).await;
    assert_eq!(ask("anyone?").await, Err(Fault::Unheard));
    let questions = listener.listen("door".into(), Audience::All).await.unwrap();
    let answering = tokio::spawn(questions.for_each(|question| (question.reply)(question.payload)));
    assert_eq!(eventually(async || ask("yes?").await.ok()).await, "yes?");
    assert_eq!(ask("").await, Ok("".into()));
    answering.abort();
    eventually(async || (ask("still?").await == Err(Fault::Unheard)).then_some(())).await;
}

async fn blobs_can_be_any_size(rig: Rig) {
    let broker = rig.connect().await;
    for size in [0, 1, 128 << 10, (3 << 20) + 1] {
        let bytes = noise(1, size);
        let digest = Digest::of(&bytes);
        assert_eq!(broker.get_blob(digest).await, Err(Fault::NoBlob(digest)));
        broker.put_blob(digest, bytes.clone()).await.unwrap();
        broker.put_blob(digest, bytes.clone()).await.unwrap();
        assert!(broker.get_blob(digest).await.unwrap() == bytes, "{size} bytes");
    }
}

async fn one_blob_can_be_put_by_many_at_once(rig: Rig) {
    let brokers = [rig.connect().await, rig.connect().await, rig.connect().await];
    for seed in 0..10 {
        let bytes = noise(seed, 300 << 10);
        let digest = Digest::of(&bytes);
        try_join_all(brokers.iter().map(|broker| broker.put_blob(digest, bytes.clone()))).await.unwrap();
        assert!(brokers[0].get_blob(digest).await.unwrap() == bytes);
    }
}
