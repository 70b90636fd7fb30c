//! Blobs, as numbered pieces under their digest.
//!
//! JetStream's own object store names each upload afresh, so every try that fails midway leaves pieces behind
//! for good, and it makes a consumer for each read, perhaps on a server that is down. Here a second try
//! carries on from the first, and reads go to the leader.

use std::collections::HashSet;

use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use tenure_core::digest::Digest;

use super::{Nats, unavailable};
use crate::broker::{Broker, Fault, Write};

pub const STREAM: &str = "TENURE_BLOBS";
pub const PREFIX: &str = "tenure_sys.blob.";
const HORIZON: &str = "tenure_sys.blob.horizon";
/// Part of the stored format. Only a blob's last piece is shorter, and it may be empty.
const PIECE: usize = 512 << 10;

fn subject(digest: Digest, piece: usize) -> String {
    format!("{PREFIX}{digest}.{piece}")
}

/// Retention may be about to purge pieces from before the horizon, so those are written again.
pub async fn put(nats: &Nats, digest: Digest, bytes: Bytes) -> Result<(), Fault> {
    let last = bytes.len() / PIECE;
    let write = async |piece, replacing| {
        let content = bytes.slice(piece * PIECE..bytes.len().min((piece + 1) * PIECE));
        match nats.write(&Write::new(subject(digest, piece), content).expecting(replacing)).await {
            Err(Fault::Conflict) => Ok(false),
            written => written.map(|_| true),
        }
    };
    if last == 0 && write(0, 0).await? {
        return Ok(());
    }
    let horizon = last_sequence(nats, HORIZON).await?;
    let place = async |piece| last_sequence(nats, &subject(digest, piece)).await;
    // Pieces are stored in order, so the last and the first stand for all.
    if place(last).await? > horizon && (last == 0 || place(0).await? > horizon) {
        return Ok(());
    }
    for piece in 0..=last {
        let stored = place(piece).await?;
        // Whoever came first wrote the same bytes, unless it was a purge.
        if stored <= horizon && !write(piece, stored).await? && place(piece).await? <= horizon {
            return Err(unavailable("retention purged a blob while it was being stored"));
        }
    }
    match last_sequence(nats, HORIZON).await? == horizon {
        true => Ok(()),
        false => Err(unavailable("retention looked at a blob while it was being stored")),
    }
}

async fn last_sequence(nats: &Nats, subject: &str) -> Result<u64, Fault> {
    Ok(nats.last_in(STREAM, subject).await?.map_or(0, |last| last.sequence))
}

pub async fn get(nats: &Nats, digest: Digest) -> Result<Bytes, Fault> {
    let mut bytes = BytesMut::new();
    for piece in 0.. {
        let stored = nats.last_in(STREAM, &subject(digest, piece)).await?.ok_or(Fault::NoBlob(digest))?;
        bytes.extend_from_slice(&stored.payload);
        if stored.payload.len() < PIECE {
            break;
        }
    }
    if Digest::of(&bytes) == digest { Ok(bytes.freeze()) } else { Err(Fault::NoBlob(digest)) }
}

/// From now on, whoever stores a blob that is already there writes it again, beyond the sequence that this gives.
pub async fn draw_horizon(nats: &Nats) -> Result<u64, Fault> {
    nats.write(&Write::new(HORIZON.into(), Bytes::new())).await
}

pub async fn purge(nats: &Nats, digest: Digest, horizon: u64) -> Result<(), Fault> {
    nats.purge_in(STREAM, Some(&format!("{PREFIX}{digest}.*")), horizon).await
}

/// Lists the blobs, and drops the earlier copies of what has been written again.
pub async fn take_stock(nats: &Nats) -> Result<HashSet<Digest>, Fault> {
    let (stream, mut digests, mut doubled) = (nats.stream(STREAM).await?, HashSet::new(), Vec::new());
    let mut counts = stream.info_with_subjects(">").await.map_err(unavailable)?;
    while let Some((subject, copies)) = counts.try_next().await.map_err(unavailable)? {
        let digest = subject.strip_prefix(PREFIX).and_then(|rest| rest.split_once('.'));
        digests.extend(digest.and_then(|(digest, _)| digest.parse::<Digest>().ok()));
        doubled.extend((copies > 1).then_some(subject));
    }
    for subject in doubled {
        let all_but_one = json!({"filter": subject, "keep": 1});
        nats.manage::<Value>(&format!("STREAM.PURGE.{STREAM}"), all_but_one).await?;
    }
    Ok(digests)
}
