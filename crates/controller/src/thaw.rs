//! Lets a run go on that a restore has frozen.

use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_core::budget::Amount;
use tenure_core::ids::{LetterId, UnitId};
use tenure_core::letter::{Content, Control, Letter, Order, Settlement};
use tenure_core::report::{Change, Report};
use tenure_core::view::Pending;

use crate::{Controller, Error, Result};

const AGENTS_AT_ONCE: usize = 64;

impl Controller {
    /// Every letter is in its inbox before its unit can be claimed. History hears last, so after a crash the run
    /// still shows as frozen, and the order can be given again.
    pub(crate) async fn thaw(
        &self,
        run: &UnitId,
        frozen: &Pending,
        id: LetterId,
        control: Control,
    ) -> Result<()> {
        let order = match control.order {
            Order::Settle(pending, Settlement::Retry) if pending == frozen.id => {
                Order::Resume(Amount::NOTHING)
            }
            Order::Settle(pending, Settlement::Fail) if pending == frozen.id => Order::Stop,
            Order::Stop if control.agent.is_none() => Order::Stop,
            resume @ Order::Resume(_) => resume,
            _ => {
                let fix = format!("`tenure resume {}` or `tenure stop` it first", run.run);
                return Err(Error::refused("the run was restored from a backup, and is paused", fix));
            }
        };
        let control = Control { order, ..control };
        let only_resumes = control.order == Order::Resume(Amount::NOTHING);
        if !only_resumes {
            self.bus.post(run, &Letter { id, content: Content::Control(control.clone()) }).await?;
        }

        let thawed = Content::Thawed { by: control.by.clone(), frozen_at: frozen.since };
        let mut letters = vec![Letter { id: LetterId::from_key(&frozen.id.to_string()), content: thawed }];
        // An agent would be at work again before its run could relay this.
        if control.order == Order::Stop {
            letters
                .push(Letter { id: LetterId::from_key(&id.to_string()), content: Content::Control(control) });
        }
        let mut units = self.bus.units_within(run).await?;
        for letter in &letters {
            let posts =
                stream::iter(units.clone()).map(|agent| async move { self.bus.post(&agent, letter).await });
            posts.buffer_unordered(AGENTS_AT_ONCE).try_collect::<()>().await?;
        }
        units.insert(run.clone());
        self.bus.thaw(units).await?;

        let answer = match only_resumes {
            true => Change::Verdict { letter: id, refusal: None },
            false => Change::Ordered(id),
        };
        let report = |change| Report { unit: run.clone(), version: 0, change };
        Ok(self.bus.report(&[Change::Thawed, answer].map(report)).await?)
    }
}
