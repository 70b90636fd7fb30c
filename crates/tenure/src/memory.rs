//! The allocator, and how a node gives back the memory that a burst of work took.

use std::cell::Cell;
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COLLECTION_INTERVAL: Duration = Duration::from_secs(1);

/// For a thread that has run out of work. Only it can give back what others have freed of its memory, and it
/// would not look until it next needed more.
pub fn collect_when_due() {
    thread_local!(static COLLECTED_AT: Cell<Instant> = Cell::new(Instant::now()));
    if COLLECTED_AT.get().elapsed() >= COLLECTION_INTERVAL {
        mimalloc::collect(false);
        COLLECTED_AT.set(Instant::now());
    }
}
