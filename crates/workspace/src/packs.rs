//! Joins small git packs, since starting git costs far more than unpacking one of them.

use bytes::Bytes;
use sha1::{Digest, Sha1};

/// Every command opens every pack, so one with no more objects than this becomes loose objects, as in a fetch.
const FEW_OBJECTS: u32 = 100;
const FULL: usize = 4 << 20;
const SIGNATURE: &[u8] = b"PACK\0\0\0\x02";
const CHECKSUM_BYTES: usize = 20;

/// The objects of several packs, in order. A delta names its base by id or by distance, so it can be moved.
#[derive(Default)]
pub struct Joined {
    count: u32,
    objects: Vec<u8>,
}

impl Joined {
    /// False if the pack has to be taken in alone.
    pub fn add(&mut self, pack: &[u8]) -> bool {
        let Some((count, objects)) = parts(pack).filter(|(count, _)| *count <= FEW_OBJECTS) else {
            return false;
        };
        self.count += count;
        self.objects.extend_from_slice(objects);
        true
    }

    pub fn is_full(&self) -> bool {
        self.objects.len() >= FULL
    }

    /// One pack of all that was added since the last call, if there is any.
    pub fn take(&mut self) -> Option<Bytes> {
        let Self { count, objects } = std::mem::take(self);
        let mut pack = [SIGNATURE, &count.to_be_bytes(), &objects].concat();
        pack.extend(Sha1::digest(&pack));
        (count > 0).then(|| pack.into())
    }
}

fn parts(pack: &[u8]) -> Option<(u32, &[u8])> {
    let (count, rest) = pack.strip_prefix(SIGNATURE)?.split_first_chunk()?;
    let (objects, _) = rest.split_last_chunk::<CHECKSUM_BYTES>()?;
    Some((u32::from_be_bytes(*count), objects))
}
