//! Lets a message be any size: it goes as it is, compressed, or as the digest of a blob.

use std::borrow::Cow;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_core::codec::{self, DecodeError};
use tenure_core::digest::Digest;

use crate::retry::Link;
use crate::{Bus, Result};

/// Half of a broker's default `max_payload`. Whoever packs a message stops at this size.
pub const FULL_MESSAGE: usize = 512 << 10;
const LARGEST_MESSAGE: usize = 700 << 10;
const WORTH_COMPRESSING: usize = 256;

const PLAIN: u8 = b'p';
const COMPRESSED: u8 = b'z';
const BLOB: u8 = b'b';

impl Link {
    pub async fn wrap(&self, value: &impl Serialize) -> Result<Bytes> {
        let plain = codec::encode(value);
        let message = if plain.len() < WORTH_COMPRESSING {
            [&[PLAIN], &plain[..]].concat()
        } else {
            [&[COMPRESSED], &lz4_flex::block::compress_prepend_size(&plain)[..]].concat()
        };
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
        let damaged = |why: &dyn ToString| DecodeError::Damaged(why.to_string());
        Ok(match message {
            [PLAIN, plain @ ..] => plain.into(),
            [COMPRESSED, rest @ ..] => {
                lz4_flex::block::decompress_size_prepended(rest).map_err(|error| damaged(&error))?.into()
            }
            [BLOB, digest @ ..] => Vec::from(self.get_blob(codec::decode(digest)?).await?).into(),
            _ => return Err(damaged(&"Tenure did not write it").into()),
        })
    }
}

/// The blob that a message stands for, if it was too large to go as it is.
pub fn blob_behind(message: &[u8]) -> Option<Digest> {
    codec::decode(message.strip_prefix(&[BLOB])?).ok()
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
