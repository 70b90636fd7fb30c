//! Lets a message be any size: it goes as it is, compressed, or as the digest of a blob.

use std::borrow::Cow;
use std::cell::RefCell;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_core::codec::{self, DecodeError};
use tenure_core::digest::Digest;
use zstd::zstd_safe::{self, CCtx, DCtx};

use crate::retry::Link;
use crate::{Bus, Result};

/// Half of a broker's default `max_payload`. Whoever packs a message stops at this size.
pub const FULL_MESSAGE: usize = 512 << 10;
const LARGEST_MESSAGE: usize = 700 << 10;
/// A damaged message could claim any size.
const LARGEST_CONTENT: u64 = 1 << 30;

const PLAIN: u8 = b'p';
const COMPRESSED: u8 = b'z';
const BLOB: u8 = b'b';

/// From which size a message is compressed, and at which level.
struct Effort(usize, i32);

thread_local! {
    // Making one costs more than using it.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

impl Link {
    pub async fn wrap(&self, value: &impl Serialize) -> Result<Bytes> {
        self.wrap_bytes(codec::encode(value), Effort(256, 1)).await
    }

    /// For a message that many wait for, and that is soon deleted.
    pub async fn wrap_in_haste(&self, value: &impl Serialize) -> Result<Bytes> {
        self.wrap_bytes(codec::encode(value), Effort(4 << 10, -3)).await
    }

    async fn wrap_bytes(&self, plain: Vec<u8>, Effort(smallest, level): Effort) -> Result<Bytes> {
        let message =
            if plain.len() < smallest { [&[PLAIN], &plain[..]].concat() } else { compress(&plain, level) };
        if message.len() <= LARGEST_MESSAGE {
            return Ok(message.into());
        }
        let digest = self.put_blob(plain.into()).await?;
        Ok([&[BLOB], &codec::encode(&digest)[..]].concat().into())
    }

    pub async fn unwrap<T: DeserializeOwned>(&self, message: &[u8]) -> Result<T> {
        Ok(codec::decode(&self.open(message).await?)?)
    }

    /// The stored form of the value inside.
    pub async fn open<'a>(&self, message: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let damaged = |why: &str| DecodeError::Damaged(why.into());
        Ok(match message {
            [PLAIN, plain @ ..] => plain.into(),
            [COMPRESSED, rest @ ..] => {
                decompress(rest).ok_or_else(|| damaged("it cannot be unpacked"))?.into()
            }
            [BLOB, digest @ ..] => Vec::from(self.get_blob(codec::decode(digest)?).await?).into(),
            _ => return Err(damaged("Tenure did not write it").into()),
        })
    }
}

/// The blob that a message stands for, if it was too large to go as it is.
pub fn blob_behind(message: &[u8]) -> Option<Digest> {
    codec::decode(message.strip_prefix(&[BLOB])?).ok()
}

fn compress(plain: &[u8], level: i32) -> Vec<u8> {
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    COMPRESSOR
        .with_borrow_mut(|zstd| zstd.compress(&mut packed, plain, level))
        .expect("there is room for it");
    [&[COMPRESSED], &packed[..]].concat()
}

fn decompress(packed: &[u8]) -> Option<Vec<u8>> {
    let size = zstd_safe::get_frame_content_size(packed).ok()?.filter(|size| *size <= LARGEST_CONTENT)?;
    let mut plain = Vec::with_capacity(size as usize);
    DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&mut plain, packed)).ok().map(|_| plain)
}

impl Bus {
    pub async fn put_blob(&self, bytes: Bytes) -> Result<Digest> {
        self.link.put_blob(bytes).await
    }

    pub async fn get_blob(&self, digest: Digest) -> Result<Bytes> {
        self.link.get_blob(digest).await
    }
}

/// How many of the first items fit in one message. One that fits in none goes alone.
pub fn one_message<T>(items: &[T], size: impl Fn(&T) -> usize) -> usize {
    fitting(items, FULL_MESSAGE, size)
}

pub fn fitting<T>(items: &[T], room: usize, size: impl Fn(&T) -> usize) -> usize {
    let mut total = 0;
    let past = items.iter().position(|item| {
        total += size(item);
        total > room
    });
    past.map_or(items.len(), |past| past.max(1))
}
