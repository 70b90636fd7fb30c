//! The network between one process and the broker. All faults happen here.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tenure_bus::broker::{
    Answer, Audience, Broker, Consumer, Delivery, Fault, Question, Responder, Store, Stored, Write,
};
use tenure_core::digest::Digest;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::state::{State, refusal};
use crate::stream::View;
use crate::{Faults, SimBroker};

const LATENCY: Duration = Duration::from_millis(1);
const TIMEOUT: Duration = Duration::from_secs(2);
const PULL_EXPIRY: Duration = Duration::from_secs(1);
/// Long enough for a request to outlast its sender's lease and the takeover that follows.
const LONGEST_DELAY: Duration = Duration::from_secs(15);
const STALEST_READ: Duration = Duration::from_secs(10);
/// Few, so that most logs take several pages.
const PAGE_MESSAGES: usize = 16;

#[derive(Clone)]
pub struct Connection {
    broker: SimBroker,
    id: usize,
    faulty: bool,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    cut: bool,
    requests_until_cut: Option<usize>,
    frozen_until: Option<Instant>,
    next_delay: Option<Duration>,
    loses_next_answer: bool,
}

pub struct Listener {
    subject: String,
    connection: Connection,
    audience: Audience,
    questions: mpsc::UnboundedSender<Question>,
}

impl Connection {
    pub(crate) fn new(broker: SimBroker, faulty: bool) -> Self {
        let id = {
            let mut state = broker.0.lock();
            state.connections += 1;
            state.connections
        };
        Self { broker, id, faulty, line: Arc::default() }
    }

    pub fn id(&self) -> usize {
        self.id
    }

    /// A crash. Each request in flight may or may not land, and no call on this connection ever returns.
    pub fn cut(&self) {
        self.line.lock().cut = true;
    }

    /// Sends that many more requests, and is cut in place of the next.
    pub fn cut_after(&self, requests: usize) {
        self.line.lock().requests_until_cut = Some(requests);
    }

    pub fn is_cut(&self) -> bool {
        self.line.lock().cut
    }

    /// A pause. Requests, answers and deliveries are held back; the process's own timers still run.
    pub fn freeze(&self, lasting: Duration) {
        self.line.lock().frozen_until = Some(Instant::now() + lasting);
    }

    pub fn is_running(&self) -> bool {
        let line = self.line.lock();
        !line.cut && line.frozen_until.is_none_or(|until| until <= Instant::now())
    }

    pub fn delay_next_request(&self, by: Duration) {
        self.line.lock().next_delay = Some(by);
    }

    pub fn lose_next_answer(&self) {
        self.line.lock().loses_next_answer = true;
    }

    /// Resolves once the process is not frozen, and never after a crash.
    pub async fn running(&self) {
        loop {
            let frozen_until = self.line.lock().frozen_until.filter(|until| *until > Instant::now());
            match frozen_until {
                _ if self.is_cut() => pending().await,
                Some(until) => sleep_until(until).await,
                None => return,
            }
        }
    }

    fn suffers(&self, state: &mut State, rate: fn(&Faults) -> f64) -> bool {
        self.faulty && state.dice.chance(rate(&state.faults))
    }

    /// Has the broker run `serve` when the request reaches it, if it does. That does not depend on the
    /// sender still waiting.
    async fn send(&self, serve: impl FnOnce(&mut State) + Send + 'static) {
        self.running().await;
        let chosen_delay = {
            let mut line = self.line.lock();
            line.cut = line.requests_until_cut == Some(0);
            line.requests_until_cut = line.requests_until_cut.map(|left| left.saturating_sub(1));
            line.next_delay.take()
        };
        self.running().await;
        let mut state = self.broker.0.lock();
        if self.suffers(&mut state, |faults| faults.lost_requests) {
            return;
        }
        let drawn_delay =
            self.suffers(&mut state, |faults| faults.delays).then(|| state.dice.duration(LONGEST_DELAY));
        let connection = self.clone();
        tokio::spawn(async move {
            sleep(LATENCY + chosen_delay.or(drawn_delay).unwrap_or_default()).await;
            let mut state = connection.broker.0.lock();
            if !(state.is_down() || connection.is_cut() && state.dice.chance(0.5)) {
                serve(&mut state);
            }
        });
    }

    /// Gives the first answer that `serve` has anyone send.
    async fn exchange<T: Send + 'static>(
        &self,
        serve: impl FnOnce(&mut State, mpsc::UnboundedSender<Result<T, Fault>>) + Send + 'static,
    ) -> Result<T, Fault> {
        let (answerer, mut answers) = mpsc::unbounded_channel();
        self.send(|state| serve(state, answerer)).await;
        let lost = std::mem::take(&mut self.line.lock().loses_next_answer);
        let lost = lost || self.suffers(&mut self.broker.0.lock(), |faults| faults.lost_answers);
        let answer = async {
            match answers.recv().await {
                Some(answer) if !lost => sleep(LATENCY).map(|()| answer).await,
                _ => pending().await,
            }
        };
        let answer = timeout(TIMEOUT, answer).await.unwrap_or_else(|_| Err(refusal("the request timed out")));
        self.running().await;
        answer
    }

    fn request<T: Send + 'static>(
        &self,
        serve: impl FnOnce(&mut State) -> Result<T, Fault> + Send + 'static,
    ) -> Answer<'_, T> {
        self.exchange(|state, answerer| _ = answerer.send(serve(state))).boxed()
    }

    fn read<T: Send + 'static>(
        &self,
        serve: impl FnOnce(&State, View) -> Result<T, Fault> + Send + 'static,
    ) -> Answer<'_, T> {
        let connection = self.clone();
        self.request(move |state| {
            let stale = connection.suffers(state, |faults| faults.stale_reads);
            let then = stale.then(|| Instant::now().checked_sub(state.dice.duration(STALEST_READ))).flatten();
            serve(state, then.map_or(View::Current, View::AsOf))
        })
    }

    async fn next_delivery(&self, consumer: &Consumer, expiry: Instant) -> Option<Delivery> {
        let changed = self.broker.0.lock().changed.clone();
        // Those who pull take turns, as on a real broker.
        tokio::task::yield_now().await;
        // As on a real broker, a frozen process's open request still takes deliveries from the others.
        let (subject, message) = loop {
            let changed = changed.notified();
            let due = {
                let state = &mut *self.broker.0.lock();
                if state.is_down() || self.is_cut() || Instant::now() >= expiry {
                    return None;
                }
                let repeat = self.suffers(state, |faults| faults.repeated_deliveries);
                let inboxes = &state.streams[&Store::Inboxes];
                let deliveries = state.consumers.get_mut(&consumer.name)?;
                if let Some(message) = deliveries.take(inboxes, &consumer.filters) {
                    if repeat {
                        deliveries.repeat(message.sequence);
                    }
                    break (inboxes.message(message.sequence).subject.clone(), message);
                }
                deliveries.next_due()
            };
            let _ = timeout_at(due.map_or(expiry, |due| due.min(expiry)), changed).await;
        };
        let (name, sequence) = (consumer.name.clone(), message.sequence);
        let receipt = self.responder(move |state, yes| {
            state.consumers.entry(name).or_default().settle(sequence, yes);
            state.changed.notify_waiters();
        });
        Some(Delivery { subject, message, receipt })
    }

    async fn next_in_tail(&self, store: Store, after: u64) -> Option<Stored> {
        let changed = self.broker.0.lock().changed.clone();
        loop {
            let changed = changed.notified();
            {
                let state = &mut *self.broker.0.lock();
                if state.is_down() {
                    return None;
                }
                if let Some(stored) = state.stream(store).next(">", after, View::Current) {
                    return (!self.suffers(state, |faults| faults.lost_answers)).then_some(stored);
                }
            }
            changed.await;
        }
    }

    /// Hands over each item, and the end, only while the process runs.
    fn deliver<T: Send + 'static>(
        &self,
        items: impl stream::Stream<Item = T> + Send + 'static,
    ) -> BoxStream<'static, T> {
        let next = |(connection, mut items): (Self, BoxStream<'static, T>)| async move {
            let item = items.next().await;
            connection.running().await;
            Some((item?, (connection, items)))
        };
        stream::unfold((self.clone(), items.boxed()), next).fuse().boxed()
    }

    fn responder(&self, serve: impl FnOnce(&mut State, bool) + Send + Sync + 'static) -> Box<dyn Responder> {
        Box::new(Response(self.clone(), serve))
    }
}

struct Response<F>(Connection, F);

impl<F: FnOnce(&mut State, bool) + Send + Sync + 'static> Responder for Response<F> {
    fn respond(self: Box<Self>, yes: bool) -> BoxFuture<'static, ()> {
        let Self(connection, serve) = *self;
        Box::pin(async move { connection.send(move |state| serve(state, yes)).await })
    }
}

impl Broker for Connection {
    fn write<'a>(&'a self, write: &'a Write) -> Answer<'a, u64> {
        let (broker, id, write) = (self.broker.clone(), self.id, write.clone());
        self.request(move |state| state.write(&broker, id, write))
    }

    fn write_all<'a>(&'a self, writes: &'a [Write]) -> Answer<'a, u64> {
        let (broker, id, writes) = (self.broker.clone(), self.id, writes.to_vec());
        self.request(move |state| state.write_all(&broker, id, writes))
    }

    fn next<'a>(&'a self, store: Store, filter: &'a str, after: u64) -> Answer<'a, Option<Stored>> {
        let filter = filter.to_owned();
        self.read(move |state, view| Ok(state.streams[&store].next(&filter, after, view)))
    }

    fn page<'a>(&'a self, store: Store, filter: &'a str, after: u64) -> Answer<'a, Vec<Stored>> {
        let filter = filter.to_owned();
        self.read(move |state, view| {
            let next = |after| state.streams[&store].next(&filter, after, view);
            Ok(std::iter::successors(next(after), |last| next(last.sequence)).take(PAGE_MESSAGES).collect())
        })
    }

    fn last<'a>(&'a self, store: Store, filter: &'a str) -> Answer<'a, Option<Stored>> {
        let filter = filter.to_owned();
        self.read(move |state, view| Ok(state.streams[&store].last(&filter, view)))
    }

    fn subjects<'a>(&'a self, store: Store, filter: &'a str) -> Answer<'a, Vec<String>> {
        let filter = filter.to_owned();
        self.read(move |state, view| Ok(state.streams[&store].subjects(&filter, view)))
    }

    fn purge<'a>(&'a self, store: Store, subject: &'a str, through: u64) -> Answer<'a, ()> {
        let subject = subject.to_owned();
        self.request(move |state| {
            state.stream(store).purge(&subject, through);
            Ok(())
        })
    }

    fn pull<'a>(&'a self, consumer: &'a Consumer, most: usize) -> Answer<'a, BoxStream<'static, Delivery>> {
        Box::pin(async move {
            let Consumer { name, durable, .. } = consumer.clone();
            self.request(move |state| {
                state.consumers.entry(name).or_default().begin_pull(durable);
                Ok(())
            })
            .await?;
            let expiry = Instant::now() + PULL_EXPIRY;
            let next = move |(connection, consumer): (Self, Consumer)| async move {
                Some((connection.next_delivery(&consumer, expiry).await?, (connection, consumer)))
            };
            Ok(self.deliver(stream::unfold((self.clone(), consumer.clone()), next).take(most)))
        })
    }

    fn tail(&self, store: Store, after: u64) -> Answer<'_, BoxStream<'static, Stored>> {
        let next = move |(connection, after): (Self, u64)| async move {
            let stored = connection.next_in_tail(store, after).await?;
            let reached = stored.sequence;
            Some((stored, (connection, reached)))
        };
        let messages = self.deliver(stream::unfold((self.clone(), after), next));
        self.request(|_| Ok(messages))
    }

    fn ask(&self, subject: String, payload: Bytes) -> Answer<'_, Bytes> {
        Box::pin(self.exchange(move |state, answerer| {
            state
                .listeners
                .retain(|listener| !listener.questions.is_closed() && !listener.connection.is_cut());
            if state.listeners.iter().all(|listener| listener.subject != subject) {
                let _ = answerer.send(Err(Fault::Unheard));
            }
            for listener in state.listeners.iter().filter(|listener| listener.subject == subject) {
                let (answerer, connection) = (answerer.clone(), listener.connection.clone());
                let reply = |answer| {
                    async move { connection.send(move |_| _ = answerer.send(Ok(answer))).await }.boxed()
                };
                let _ =
                    listener.questions.send(Question { payload: payload.clone(), reply: Box::new(reply) });
                if listener.audience == Audience::One {
                    break;
                }
            }
        }))
    }

    fn tell(&self, subject: String, payload: Bytes) -> Answer<'_, ()> {
        self.ask(subject, payload).map(|_| Ok(())).boxed()
    }

    fn listen(&self, subject: String, audience: Audience) -> Answer<'_, BoxStream<'static, Question>> {
        let (questions, mut heard) = mpsc::unbounded_channel();
        let heard = self.deliver(stream::poll_fn(move |context| heard.poll_recv(context)));
        let listener = Listener { subject, audience, connection: self.clone(), questions };
        self.request(|state| {
            state.listeners.push(listener);
            Ok(heard)
        })
    }

    fn put_blob(&self, digest: Digest, bytes: Bytes) -> Answer<'_, ()> {
        self.request(move |state| {
            state.blobs.entry(digest).or_insert((Instant::now(), bytes));
            Ok(())
        })
    }

    fn get_blob(&self, digest: Digest) -> Answer<'_, Bytes> {
        self.read(move |state, view| match (state.blobs.get(&digest), view) {
            (Some((stored, _)), View::AsOf(then)) if *stored > then => Err(Fault::NoBlob(digest)),
            (Some((_, bytes)), _) => Ok(bytes.clone()),
            (None, _) => Err(Fault::NoBlob(digest)),
        })
    }
}
