//! Sends what a unit's outbox holds.

use std::sync::Arc;

use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_bus::Result;
use tenure_core::ids::UnitId;
use tenure_core::letter::Letter;
use tenure_core::unit::Dispatch;

use crate::shift::Shift;
use crate::slots::Slot;

/// Writes that are made together share a batch.
const AT_ONCE: usize = 512;

pub struct Courier {
    pub shift: Arc<Shift>,
    /// A letter by hand could overtake a posted one, so hands are used only until the first is posted.
    pub may_hand_over: bool,
    /// The one that a run's launch kept for its first agent, which can then start here.
    pub slot: Option<Slot>,
}

impl Courier {
    /// Gives whether hands may still be used.
    pub async fn send(self, Dispatch { reports, letters }: Dispatch) -> Result<bool> {
        let (Self { shift, may_hand_over, slot }, is_single) = (self, letters.len() == 1);
        let (bus, by_hand) = (&shift.site.bus, may_hand_over && is_single);
        shift.site.tally.lock().note_reports(&reports);
        for (unit, warning) in reports.iter().filter_map(|report| Some((&report.unit, report.warning()?))) {
            tracing::warn!(%unit, "{warning}");
        }
        // A parcel that opens a unit is also posted, since a full engine leaves launches alone and must still hear a stop.
        let openings: Vec<_> = letters
            .iter()
            .filter(|(_, letter)| letter.opens_a_unit())
            .map(|(to, letter)| (to.clone(), letter.parts()[0].clone()))
            .collect();
        let letters: Vec<_> = letters
            .into_iter()
            .filter(|(_, letter)| !letter.opens_a_unit() || letter.parts().len() > 1)
            .collect();

        let launches_runs = openings.iter().any(|(to, _)| to.path.is_none());
        let open = async {
            if let ([(to, letter)], slot @ Some(_)) = (&openings[..], slot.filter(|_| by_hand))
                && shift.hand_over(to.clone(), letter.clone(), slot).await
            {
                return Ok(());
            }
            all(openings, |to, letter| async move {
                match bus.launch(&to, &letter).await {
                    // It was sent before a crash, and its run has since come and gone.
                    Err(tenure_bus::Error::Removed) => Ok(()),
                    launched => launched.map(drop),
                }
            })
            .await
        };
        let report = async { if reports.is_empty() { Ok(()) } else { bus.report(&reports).await } };
        if launches_runs {
            // Whoever hears of a run may write to it at once, and its launch has to be there by then.
            open.await?;
            report.await?;
        } else {
            try_join(report, open).await?;
        }

        match &letters[..] {
            [] => Ok(may_hand_over),
            [(to, letter)]
                if by_hand
                    && !letter.opens_a_unit()
                    && shift.hand_over(to.clone(), letter.clone(), None).await =>
            {
                Ok(true)
            }
            _ => all(letters, |to, letter| async move { bus.post(&to, &letter).await }).await.map(|()| false),
        }
    }
}

async fn all<F: Future<Output = Result<()>>>(
    letters: Vec<(UnitId, Letter)>,
    send: impl Fn(UnitId, Letter) -> F,
) -> Result<()> {
    stream::iter(letters).map(|(to, letter)| send(to, letter)).buffer_unordered(AT_ONCE).try_collect().await
}
