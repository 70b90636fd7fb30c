//! Many clients of one node, which keep their connections and so take little of the machine.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tenure_http::header::AUTHORIZATION;
use tenure_http::{Client, HeaderMap, Method, Request, Response};

use crate::support::*;

const TIMEOUT: Duration = Duration::from_secs(900);

pub struct Crowd {
    client: Client,
    api: String,
}

impl Crowd {
    pub fn at(node: &Node) -> Self {
        Self { client: Client::new(PATIENCE, PATIENCE), api: format!("{}/v1/projects/default", node.url) }
    }

    async fn begin(&self, method: Method, route: &str, body: bytes::Bytes) -> Response {
        let url = format!("{}{route}", self.api).parse().unwrap();
        let headers = HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {TOKEN}").parse().unwrap())]);
        self.client.send(Request { method, url: &url, headers, body, timeout: TIMEOUT }).await.unwrap()
    }

    /// For an answer that goes on and on.
    pub fn open(&self, route: &str) -> Response {
        block_on(self.begin(Method::GET, route, Default::default()))
    }

    async fn send(&self, method: Method, route: &str, body: bytes::Bytes) -> (u16, Vec<u8>) {
        let (mut response, mut body) = (self.begin(method, route, body).await, Vec::new());
        while let Some(chunk) = response.chunk().await.unwrap() {
            body.extend_from_slice(&chunk);
        }
        (response.status.as_u16(), body)
    }

    pub fn get(&self, route: &str) {
        let (status, body) = block_on(self.send(Method::GET, route, Default::default()));
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
    }

    /// Posts `count` times from so many clients, no faster than `pace` allows. Counts the answers by their
    /// status, or by that of the run in them.
    pub fn post(&self, route: &str, body: &Value, count: usize, clients: usize, pace: Duration) -> Answers {
        let (body, taken, began) =
            (bytes::Bytes::from(body.to_string()), AtomicUsize::new(0), Instant::now());
        let client = async || {
            let mut answers = Vec::new();
            while let Some(number) = Some(taken.fetch_add(1, Relaxed)).filter(|number| *number < count) {
                if !pace.is_zero() {
                    tokio::time::sleep_until((began + pace * number as u32).into()).await;
                }
                answers.push(match self.send(Method::POST, route, body.clone()).await {
                    (200, run) => serde_json::from_slice::<Status>(&run).unwrap().status,
                    (status, _) => status.to_string(),
                });
            }
            answers
        };
        let mut counts = Answers::new();
        let answers = block_on(join_all((0..clients).map(|_| client())));
        answers.into_iter().flatten().for_each(|answer| *counts.entry(answer).or_default() += 1);
        counts
    }

    /// Launches a pack so many times, and waits for each run to come to `status`.
    pub fn run(&self, pack: &str, count: usize, status: &str) {
        let answers = self.post("/runs?wait=10m", &json!({"pack": pack}), count, 256, Duration::ZERO);
        assert_eq!(answers.get(status).copied().unwrap_or_default(), count, "{answers:?}");
    }
}

pub type Answers = BTreeMap<String, usize>;

#[derive(serde::Deserialize)]
struct Status {
    status: String,
}
