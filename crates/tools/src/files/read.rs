//! Reads text files of any size, a page at a time, and images whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use tenure_core::image::{self, ImageFormat};
use tenure_core::text::is_binary;

use super::FileError;
use super::root::Resolved;
use crate::clip::{self, MOST_BYTES};
use crate::disk;

pub const BOM: &str = "\u{feff}";

pub struct Lines(BufReader<File>);

impl Lines {
    /// Gives `None` for a binary file.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let mut reader = BufReader::new(disk::open_regular(path)?);
        let start = reader.fill_buf()?;
        if is_binary(start) {
            return Ok(None);
        }
        if start.starts_with(BOM.as_bytes()) {
            reader.consume(BOM.len());
        }
        Ok(Some(Self(reader)))
    }

    /// Puts the next line in `line`, if there is one. Only one byte past [`MOST_BYTES`] is kept of it.
    pub fn read(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        line.clear();
        self.0.by_ref().take(MOST_BYTES as u64 + 1).read_until(b'\n', line)?;
        if line.len() > MOST_BYTES && !line.ends_with(b"\n") {
            self.0.skip_until(b'\n')?;
        }
        Ok(!line.is_empty())
    }
}

pub fn page(file: &Resolved, offset: Option<usize>, limit: Option<usize>) -> Result<String, FileError> {
    let lines = Lines::open(&file.real).map_err(|error| file.explain(error))?;
    let mut lines = lines.ok_or_else(|| FileError::Binary(file.spelled.clone()))?;
    let first = offset.unwrap_or(1).max(1);
    let (mut page, mut line, mut number) = (Vec::new(), Vec::new(), 0_usize);
    while lines.read(&mut line).map_err(|error| file.explain(error))? {
        number += 1;
        let Some(shown) = number.checked_sub(first) else { continue };
        if limit == Some(shown) || (shown > 0 && page.len() + line.len() > MOST_BYTES) {
            return Ok(clip::with_note(
                clip::bounded_text(page),
                &format!("more follows from offset {number}"),
            ));
        }
        page.extend_from_slice(&line);
    }
    if first > number.max(1) {
        return Err(FileError::PastEnd { path: file.spelled.clone(), lines: number });
    }
    Ok(clip::bounded_text(page))
}

/// The file's bytes if it is an image, up to one past the most that a model is shown.
pub fn image(file: &Resolved) -> Result<Option<Vec<u8>>, FileError> {
    let read = || {
        let mut reader = BufReader::new(disk::open_regular(&file.real)?);
        let start = reader.fill_buf()?;
        // A text can begin as a GIF does.
        if ImageFormat::of(start).is_none() || !is_binary(start) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        reader.take(image::MOST_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| Some(bytes))
    };
    read().map_err(|error| file.explain(error))
}
