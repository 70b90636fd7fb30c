//! Replaces one piece of a file. It works on bytes, so all the rest stays exactly as it was.

use std::ops::Range;

use memchr::memmem;
use tenure_core::text::is_binary;

use super::read::BOM;
use super::root::Resolved;
use super::{FileError, write};
use crate::clip::MOST_BYTES;
use crate::disk;

pub fn edit(file: &Resolved, old: &str, new: &str) -> Result<(), FileError> {
    let path = file.spelled.clone();
    let mut bytes = disk::read_bounded(&file.real, MOST_BYTES).map_err(|error| file.explain(error))?;
    if is_binary(&bytes) {
        return Err(FileError::Binary(path));
    }
    if bytes.len() > MOST_BYTES {
        return Err(FileError::TooLarge(path));
    }
    if old.is_empty() {
        return Err(FileError::NothingToReplace);
    }
    // Models write `\n` whatever the file has. One that spells out `\r` means its line ends as given.
    let literal = old.contains('\r');
    let found = if literal { find_once(&bytes, old) } else { find_once_ignoring_cr(&bytes, old) };
    let range = found.map_err(|count| match count {
        0 => FileError::NoMatch(path),
        _ => FileError::ManyMatches { path, count },
    })?;
    let keeps_bom = range.start == BOM.len() && bytes.starts_with(BOM.as_bytes());
    let mut new = if keeps_bom { new.trim_start_matches(BOM) } else { new }.to_owned();
    if !literal && mostly_crlf(&bytes) {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    bytes.splice(range, new.into_bytes());
    write::replace(file, &bytes)
}

/// Where `old` is, or else how often it occurs.
fn find_once(bytes: &[u8], old: &str) -> Result<Range<usize>, usize> {
    let mut matches = memmem::find_iter(bytes, old);
    let start = matches.next().ok_or(0_usize)?;
    match matches.count() {
        // `find_iter` passes over a match that overlaps the one before.
        0 if memmem::find(&bytes[start + 1..], old.as_bytes()).is_some() => Err(2),
        0 => Ok(start..start + old.len()),
        more => Err(1 + more),
    }
}

fn find_once_ignoring_cr(bytes: &[u8], old: &str) -> Result<Range<usize>, usize> {
    let kept = || (0..bytes.len()).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
    let found = find_once(&kept().map(|at| bytes[at]).collect::<Vec<_>>(), old)?;
    // Counting from the byte before keeps each `\r` with its `\n`.
    let original = |offset: usize| kept().take(offset).last().map_or(0, |at| at + 1);
    Ok(original(found.start)..original(found.end))
}

fn mostly_crlf(bytes: &[u8]) -> bool {
    memmem::find_iter(bytes, "\r\n").count() * 2 > memchr::memchr_iter(b'\n', bytes).count()
}
