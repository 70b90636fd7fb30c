//! A backup's file: a signature, frames that each follow their length, and a checksum of all that.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tenure_core::codec::{self, DecodeError};
use tenure_core::time::Time;

use super::{Error, Result};
use crate::broker::Store;

const SIGNATURE: &[u8; 14] = b"Tenure backup\n";
/// No broker takes a larger message.
const LARGEST_FRAME: u32 = 65 << 20;

#[derive(Serialize, Deserialize)]
pub enum Frame {
    /// With its stream.
    Message(String, Message),
    End(Cut),
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub sequence: u64,
    pub nanos: i64,
    pub subject: String,
    /// Its `Nats-Msg-Id`. No other header matters once a message is stored.
    pub id: Option<String>,
    pub payload: Bytes,
}

#[derive(Serialize, Deserialize)]
pub struct Cut {
    pub at: Time,
    pub last_sequences: BTreeMap<String, u64>,
    /// Integrations' consumers of events: each one's config in JSON, and how far it had acknowledged.
    pub consumers: Vec<(String, u64)>,
}

pub struct Writer<'a> {
    file: BufWriter<&'a File>,
    checksum: blake3::Hasher,
}

impl<'a> Writer<'a> {
    pub fn begin(file: &'a File) -> io::Result<Self> {
        let mut writer =
            Self { file: BufWriter::with_capacity(1 << 20, file), checksum: blake3::Hasher::new() };
        writer.put(SIGNATURE).map(|()| writer)
    }

    pub fn add(&mut self, frame: &Frame) -> io::Result<()> {
        let frame = codec::encode(frame);
        self.put(&(frame.len() as u32).to_be_bytes())?;
        self.put(&frame)
    }

    pub fn end(mut self, cut: Cut) -> io::Result<()> {
        self.add(&Frame::End(cut))?;
        self.file.write_all(self.checksum.finalize().as_bytes())?;
        self.file.into_inner()?.sync_all()
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.file.write_all(bytes)
    }
}

/// A file that has been found whole.
pub struct Backup {
    file: BufReader<File>,
    position: u64,
    pub(super) cut: Cut,
    /// Where each stream's messages lie, in order.
    pub(super) places: BTreeMap<String, Vec<u64>>,
}

impl Backup {
    pub fn open(path: &Path) -> Result<Self> {
        Self::check(BufReader::new(File::open(path)?)).map_err(|error| match error {
            Error::File(error) if error.kind() == io::ErrorKind::UnexpectedEof => damaged("it is cut short"),
            error => error,
        })
    }

    pub fn taken_at(&self) -> Time {
        self.cut.at
    }

    fn check(mut file: BufReader<File>) -> Result<Self> {
        let (mut signature, mut checksum) = ([0; SIGNATURE.len()], blake3::Hasher::new());
        if file.read_exact(&mut signature).is_err() || signature != *SIGNATURE {
            return Err(damaged("it does not start as a backup"));
        }
        checksum.update(SIGNATURE);
        let (mut places, mut keys) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
        let cut = loop {
            let (place, frame) = (checksum.count(), read_frame(&mut file)?);
            checksum.update(&(frame.len() as u32).to_be_bytes()).update(&frame);
            match codec::decode(&frame)? {
                // A key that changed while the backup ran is there more than once.
                Frame::Message(stream, key) if stream == Store::Claims.stream() => {
                    _ = keys.insert(key.subject, place)
                }
                Frame::Message(stream, _) => places.entry(stream).or_default().push(place),
                Frame::End(cut) => break cut,
            }
        };
        let mut stored = [0; blake3::OUT_LEN];
        file.read_exact(&mut stored)?;
        if checksum.finalize() != stored {
            return Err(damaged("its checksum is wrong"));
        }
        let mut keys: Vec<_> = keys.into_values().collect();
        keys.sort();
        places.insert(Store::Claims.stream().into(), keys);
        Ok(Self { position: file.stream_position()?, file, cut, places })
    }

    pub(super) fn message_at(&mut self, place: u64) -> Result<Message> {
        self.file.seek_relative(place as i64 - self.position as i64)?;
        let frame = read_frame(&mut self.file)?;
        self.position = place + (size_of::<u32>() + frame.len()) as u64;
        match codec::decode(&frame)? {
            Frame::Message(_, message) => Ok(message),
            Frame::End(_) => Err(damaged("it changed while it was being read")),
        }
    }
}

fn read_frame(file: &mut impl Read) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    file.read_exact(&mut length)?;
    let length = Some(u32::from_be_bytes(length)).filter(|length| *length <= LARGEST_FRAME);
    let mut frame = vec![0; length.ok_or_else(|| damaged("a part of it has an impossible length"))? as usize];
    file.read_exact(&mut frame)?;
    Ok(frame)
}

fn damaged(why: &str) -> Error {
    DecodeError::Damaged(why.into()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeded_damage_to_a_backup_is_always_found() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::begin(file.as_file()).unwrap();
        for (sequence, store) in (1..).zip([Store::Claims, Store::Journals]) {
            let message =
                Message { sequence, nanos: 1, subject: "a.b".into(), id: None, payload: "text".into() };
            writer.add(&Frame::Message(store.stream().into(), message)).unwrap();
        }
        writer
            .end(Cut { at: Time::default(), last_sequences: BTreeMap::new(), consumers: Vec::new() })
            .unwrap();
        let whole = std::fs::read(&file).unwrap();
        Backup::open(file.path()).unwrap();

        tenure_dice::for_each_seed(300, |dice| {
            let (damaged, copy) = (dice.damage(&whole), tempfile::NamedTempFile::new().unwrap());
            std::fs::write(&copy, &damaged).unwrap();
            assert_eq!(Backup::open(copy.path()).is_ok(), damaged.starts_with(&whole));
        });
    }
}
