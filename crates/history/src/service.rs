//! The history role: keeps the projection going, and answers controllers that have none of their own.

use std::sync::Arc;

use futures_util::StreamExt;
use tenure_bus::{Bus, Delays, Inquiry};
use tenure_core::ids::Name;

use crate::projection::Projection;
use crate::query::{Answer, Query};
use crate::{Error, Result};

/// Most of them are waits.
const MOST_INQUIRIES: usize = 65_536;

type Reply = std::result::Result<Option<Answer>, String>;

pub async fn run(projection: Arc<Projection>) {
    tokio::join!(
        for_ever(|| projection.follow()),
        for_ever(|| projection.flush_when_due()),
        for_ever(|| answer_others(&projection)),
    );
}

async fn for_ever<F: Future<Output = Result<()>>>(mut work: impl FnMut() -> F) {
    let mut delays = Delays::default();
    loop {
        if let Err(error) = work().await {
            tracing::warn!(%error, "history is held up");
        }
        delays.wait().await;
    }
}

async fn answer_others(projection: &Arc<Projection>) -> Result<()> {
    let answer = async |inquiry: Inquiry<(Name, Query)>| {
        let Inquiry { question: (project, query), asker } = inquiry;
        let answer: Reply = query.answer(&project, projection).await.map_err(|error| error.to_string());
        asker.tell(&answer).await;
    };
    // Another node may be able to answer at once.
    projection.until_built().await;
    projection.bus.inquiries().await?.for_each_concurrent(MOST_INQUIRIES, answer).await;
    Ok(())
}

pub async fn ask(bus: &Bus, project: &Name, query: Query) -> Result<Option<Answer>> {
    let answer: Reply =
        bus.inquire(&(project, query)).await.map_err(|error| Error::Remote(error.to_string()))?;
    answer.map_err(Error::Remote)
}
