//! Signs of life during work that has nothing else to show.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Footer, note};

const REDRAW_INTERVAL: Duration = Duration::from_secs(1);
/// Where stderr is a log, which keeps every line.
const NOTE_INTERVAL: Duration = Duration::from_secs(15);

/// Says what is being done, and for how long, unless `work` is quick.
pub async fn meanwhile<T>(doing: &str, work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        result = work => result,
        never = keep_saying(doing) => match never {},
    }
}

async fn keep_saying(doing: &str) -> Infallible {
    let (start, mut footer) = (Instant::now(), None);
    loop {
        sleep(if Footer::is_possible() { REDRAW_INTERVAL } else { NOTE_INTERVAL }).await;
        let line = format!("{doing}… {}s", start.elapsed().as_secs());
        // Not opened sooner, since closing it would take away a run's tree.
        match footer.get_or_insert_with(Footer::open) {
            Some(footer) => footer.say(&line),
            None => note(&line),
        }
    }
}
