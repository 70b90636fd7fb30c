//! Reads a file that the user names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use tenure_core::mistake::Mistake;

/// It may be a pipe or a device, and have no end.
const MOST_BYTES: u64 = 64 << 20;

pub fn read(file: &Path, what: &str, fix: &str) -> Result<Vec<u8>, Mistake> {
    let mut bytes = Vec::new();
    let cause = match File::open(file).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MOST_BYTES => return Ok(bytes),
        Ok(_) => format!("it has more than {} MiB", MOST_BYTES >> 20),
        Err(error) => error.to_string(),
    };
    Err(Mistake::new(format!("cannot read {what}: {cause}"), fix).in_file(file.display().to_string()))
}
