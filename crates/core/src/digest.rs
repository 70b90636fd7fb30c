//! Content addresses.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::text::serde_as_text_or_inner;

/// The BLAKE3 hash that names a blob or a pack's revision.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(Halves);

/// MessagePack writes a `u128` as bytes, but a byte array as a list of numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Halves(u128, u128);

serde_as_text_or_inner!(Digest);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    /// The digest of a value's stored form.
    pub fn of_value(value: &impl Serialize) -> Self {
        Self::of(&crate::codec::encode(value))
    }

    /// Every digest in a stored value, whatever its type. Chance can add some that are none.
    pub fn all_in(stored: &[u8]) -> impl Iterator<Item = Self> {
        const PAIR_AND_HALF: [u8; 3] = [0x92, 0xc4, 16];
        memchr::memmem::find_iter(stored, &PAIR_AND_HALF).filter_map(|at| {
            let (first, rest) = stored[at + PAIR_AND_HALF.len()..].split_first_chunk()?;
            let second = rest.strip_prefix(&PAIR_AND_HALF[1..])?.first_chunk()?;
            Some(Self(Halves(u128::from_be_bytes(*first), u128::from_be_bytes(*second))))
        })
    }

    pub fn to_uuid(self) -> Uuid {
        uuid::Builder::from_custom_bytes(self.0.0.to_be_bytes()).into_uuid()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        let halves = hash.as_bytes().as_chunks().0;
        Self(Halves(u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1])))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:032x}{:032x}", self.0.0, self.0.1))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        blake3::Hash::from_hex(text)
            .map(Self::from)
            .map_err(|_| format!("`{text}` is not a digest, which has 64 hexadecimal digits"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Retention would otherwise take blobs that are in use.
    #[test]
    fn every_digest_in_a_stored_value_is_found() {
        let [a, b, c] = [b"a", b"b", b"c"].map(|bytes| Digest::of(bytes));
        let stored = crate::codec::encode(&("text", a, vec![Some((b, c))], 7));
        assert_eq!(Vec::from_iter(Digest::all_in(&stored)), [a, b, c]);
    }
}
