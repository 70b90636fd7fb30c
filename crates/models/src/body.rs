//! Reads a response as one document or as server-sent events, within a bound.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use sse_stream::{Sse, SseByteStream};
use tenure_core::conversation::ModelFailure;
use tenure_http::{Error, Response};

use crate::failure::broken;

/// For a reply, and for any one event. Several times what the longest output limit allows.
pub const MAX_REPLY_BYTES: usize = 8 << 20;

pub enum Body {
    Document(Vec<u8>),
    Events(BoxStream<'static, Result<Sse, ModelFailure>>),
}

impl Body {
    /// Goes by the first byte. Servers answer a request for a stream with plain JSON, mislabel
    /// both kinds, and send blank lines to keep a slow call open.
    pub async fn read(mut response: Response) -> Result<Self, ModelFailure> {
        while let Some(chunk) = response.chunk().await.map_err(cut_off)? {
            match chunk.trim_ascii_start().first() {
                None => {}
                Some(b'{' | b'[' | b'<') => {
                    return document(chunk.into(), response).await.map(Self::Document);
                }
                Some(_) => return Ok(Self::Events(events(chunk, response))),
            }
        }
        Err(broken("the reply is empty"))
    }
}

/// Adds the rest of the response to `bytes`.
pub async fn document(mut bytes: Vec<u8>, mut response: Response) -> Result<Vec<u8>, ModelFailure> {
    while let Some(chunk) = response.chunk().await.map_err(cut_off)? {
        check_size(bytes.len() + chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub fn check_size(reply_bytes: usize) -> Result<(), ModelFailure> {
    if reply_bytes > MAX_REPLY_BYTES {
        return Err(broken(format!("the reply is over the limit of {} MiB", MAX_REPLY_BYTES >> 20)));
    }
    Ok(())
}

fn events(first: Bytes, rest: Response) -> BoxStream<'static, Result<Sse, ModelFailure>> {
    // The decoder would buffer an event of any size, so count what goes in until one comes out.
    let undecoded = Arc::new(AtomicUsize::new(0));
    let counter = undecoded.clone();
    let count =
        move |chunk: Bytes| check_size(counter.fetch_add(chunk.len(), Relaxed) + chunk.len()).map(|()| chunk);
    // Some servers leave out the blank line that ends their last event.
    let last = Bytes::from_static(b"\n\n");
    let chunks = stream::iter([Ok(first)]).chain(rest.chunks()).chain(stream::iter([Ok(last)]));
    let chunks = chunks.map(move |chunk| {
        chunk.map_err(cut_off).and_then(&count).map_err(|failure| io::Error::other(failure.detail))
    });
    SseByteStream::new(chunks)
        .inspect_ok(move |_| undecoded.store(0, Relaxed))
        .map_err(|error| match error {
            sse_stream::Error::Body(cause) => broken(cause.to_string()),
            error => broken(format!("the stream is malformed: {error}")),
        })
        .boxed()
}

fn cut_off(error: Error) -> ModelFailure {
    match error {
        Error::TimedOut => broken("the call timed out in the middle of the reply"),
        error => broken(format!("the reply was cut off: {error}")),
    }
}
