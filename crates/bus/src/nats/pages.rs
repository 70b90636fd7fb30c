//! Reads many messages with one request. Any replica may answer, so a page can end early, but it has no gap.

use std::time::Duration;

use async_nats::{Client, Message, header};
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::timeout;

use crate::broker::Stored;

const PAGE_MESSAGES: usize = 4096;
const PAGE_BYTES: usize = 2 << 20;
/// For each message. The replica that was asked may be gone, and then its leader is the quicker way.
const PATIENCE: Duration = Duration::from_millis(250);

/// An empty page says nothing about the stream.
pub async fn from_any_replica(client: &Client, stream: &str, filter: &str, after: u64) -> Vec<Stored> {
    let (inbox, mut page) = (client.new_inbox(), Vec::<Stored>::new());
    let request =
        json!({"seq": after + 1, "next_by_subj": filter, "batch": PAGE_MESSAGES, "max_bytes": PAGE_BYTES});
    let ask = async {
        let (replies, api) = (client.subscribe(inbox.clone()).await, format!("$JS.API.DIRECT.GET.{stream}"));
        client.publish_with_reply(api, inbox, request.to_string().into()).await.ok().and(replies.ok())
    };
    let Ok(Some(mut replies)) = timeout(PATIENCE, ask).await else { return page };
    while let Ok(Some(reply)) = timeout(PATIENCE, replies.next()).await
        && let Some(next) = successor(reply, page.last().map_or(0, |last| last.sequence))
    {
        page.push(next);
    }
    page
}

/// None for the mark that ends a page, and for a message that follows one which was lost on its way.
fn successor(reply: Message, previous: u64) -> Option<Stored> {
    let number = |name| reply.headers.as_ref()?.get(name)?.as_str().parse::<u64>().ok();
    let (sequence, follows) = (number(header::NATS_SEQUENCE)?, number(header::NATS_LAST_SEQUENCE)?);
    (follows == previous).then_some(Stored { sequence, payload: reply.payload })
}
