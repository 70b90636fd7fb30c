//! Decides when each call to an endpoint may go. Runs take turns, and within a run the oldest call goes first.
//!
//! A rate limit holds all calls back. Then one goes alone, and each that the provider accepts makes room for
//! one more at a time, so the pace doubles for as long as the provider keeps up.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tenure_core::conversation::{FailureKind, ModelFailure};
use tenure_core::ids::RunId;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

/// A provider refuses at once, so a call that has lasted this long counts as accepted.
const ACCEPTED_AFTER: Duration = Duration::from_millis(500);
/// For a limit that names no wait. It doubles each time that the call which goes first meets the limit again.
const FIRST_HOLD: Duration = Duration::from_millis(250);
/// Whatever a provider says, the others find out for themselves after this long.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

pub struct Queue(Mutex<State>);

struct State {
    line: Line,
    most_at_once: usize,
    under_way: usize,
    /// None until the first rate limit.
    recovery: Option<Recovery>,
}

/// Begins anew with each rate limit.
struct Recovery {
    /// Tells the calls that it let go from earlier ones, whose fate says nothing new.
    number: u64,
    held_until: Instant,
    fruitless_holds: u32,
    accepted: usize,
    undecided: usize,
}

/// The right to make one call. Dropping it makes room for the next.
pub struct Admission {
    queue: Arc<Queue>,
    run: RunId,
    /// Its ticket and its summons, while it waits in the line.
    place: Option<(u64, oneshot::Receiver<Option<u64>>)>,
    /// That number, until the provider has accepted or refused the call.
    on_trial_in: Option<u64>,
}

impl Queue {
    pub fn new(most_at_once: Option<NonZeroUsize>) -> Arc<Self> {
        let most_at_once = most_at_once.map_or(usize::MAX, NonZeroUsize::get);
        Arc::new(Self(Mutex::new(State {
            line: Line::default(),
            most_at_once,
            under_way: 0,
            recovery: None,
        })))
    }

    pub async fn admit(self: Arc<Self>, run: RunId) -> Admission {
        let mut admission = Admission { queue: self.clone(), run, place: None, on_trial_in: None };
        self.change(|state| match state.has_room() && state.line.rotation.is_empty() {
            true => admission.on_trial_in = state.let_in(),
            false => {
                let (summoner, summons) = oneshot::channel();
                admission.place = Some((state.line.join(run, summoner), summons));
            }
        });
        if let Some((_, summons)) = &mut admission.place {
            admission.on_trial_in = summons.await.expect("the line outlives those in it");
            admission.place = None;
        }
        admission
    }

    /// Every change may let calls go.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        let result = change(&mut state);
        while state.has_room()
            && let Some(summoner) = state.line.next()
        {
            let _ = summoner.send(state.let_in());
        }
        result
    }
}

impl State {
    /// Gives the recovery that the call is on trial in.
    fn let_in(&mut self) -> Option<u64> {
        self.under_way += 1;
        let recovery = self.recovery.as_mut()?;
        recovery.undecided += 1;
        Some(recovery.number)
    }

    fn has_room(&self) -> bool {
        self.under_way < self.most_at_once
            && self.recovery.as_ref().is_none_or(|recovery| {
                recovery.undecided <= recovery.accepted && recovery.held_until <= Instant::now()
            })
    }

    fn end_trial(&mut self, number: Option<u64>, was_accepted: bool) {
        if let Some(recovery) = self.recovery.as_mut().filter(|recovery| Some(recovery.number) == number) {
            recovery.undecided -= 1;
            recovery.accepted += usize::from(was_accepted);
        }
    }

    /// Gives the end of the hold.
    fn hold(&mut self, on_trial_in: Option<u64>, wait: Option<Duration>) -> Instant {
        let (now, last) = (Instant::now(), self.recovery.take());
        let fruitless_holds = last
            .as_ref()
            .filter(|last| last.accepted == 0)
            .map_or(0, |last| last.fruitless_holds.saturating_add((Some(last.number) == on_trial_in).into()));
        let wait = wait.unwrap_or(FIRST_HOLD * (1 << fruitless_holds.min(8))).min(LONGEST_HOLD);
        let (number, earliest) = last.map_or((0, now), |last| (last.number + 1, last.held_until));
        let held_until = earliest.max(now + wait);
        self.recovery = Some(Recovery { number, held_until, fruitless_holds, accepted: 0, undecided: 0 });
        held_until
    }
}

impl Admission {
    /// Makes the call, and passes on to the others what its fate says of the provider.
    pub async fn carry<T>(
        mut self,
        call: impl Future<Output = Result<T, ModelFailure>>,
    ) -> Result<T, ModelFailure> {
        let mut call = pin!(call);
        let early = match self.on_trial_in {
            Some(_) => timeout(ACCEPTED_AFTER, &mut call).await.ok(),
            None => None,
        };
        let outcome = match early {
            Some(outcome) => outcome,
            None => {
                self.note_accepted();
                call.await
            }
        };
        match outcome.as_ref().map_err(|failure| failure.kind) {
            Err(FailureKind::RateLimited { retry_after }) => self.hold_all(retry_after.map(Into::into)),
            _ => self.note_accepted(),
        }
        outcome
    }

    fn note_accepted(&mut self) {
        if let Some(number) = self.on_trial_in.take() {
            self.queue.change(|state| state.end_trial(Some(number), true));
        }
    }

    fn hold_all(&self, wait: Option<Duration>) {
        let until = self.queue.change(|state| state.hold(self.on_trial_in, wait));
        let queue = self.queue.clone();
        tokio::spawn(async move {
            sleep_until(until).await;
            queue.change(|_| ());
        });
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.queue.change(|state| {
            if self.place.as_ref().is_none_or(|(ticket, _)| !state.line.leave(self.run, *ticket)) {
                let summoned = self.place.as_mut().and_then(|(_, summons)| summons.try_recv().ok());
                state.under_way -= 1;
                // It may have been let go without having heard so yet.
                state.end_trial(summoned.unwrap_or(self.on_trial_in), false);
            }
        });
    }
}

type Summoner = oneshot::Sender<Option<u64>>;

/// The calls that wait.
#[derive(Default)]
struct Line {
    /// The runs that have such a call, by place.
    rotation: BTreeMap<u64, RunId>,
    lanes: HashMap<RunId, Lane>,
    /// Places and tickets both come from this count.
    issued: u64,
}

struct Lane {
    place: u64,
    calls: BTreeMap<u64, Summoner>,
}

impl Line {
    fn join(&mut self, run: RunId, summoner: Summoner) -> u64 {
        self.issued += 1;
        let lane = self.lanes.entry(run).or_insert(Lane { place: self.issued, calls: BTreeMap::new() });
        lane.calls.insert(self.issued, summoner);
        self.rotation.insert(lane.place, run);
        self.issued
    }

    /// Takes the first run's oldest call, and sends that run to the back.
    fn next(&mut self) -> Option<Summoner> {
        let (_, run) = self.rotation.pop_first()?;
        let mut lane = self.lanes.remove(&run)?;
        let (_, summoner) = lane.calls.pop_first()?;
        if !lane.calls.is_empty() {
            self.issued += 1;
            self.rotation.insert(self.issued, run);
            self.lanes.insert(run, Lane { place: self.issued, ..lane });
        }
        Some(summoner)
    }

    /// False if the call no longer waits.
    fn leave(&mut self, run: RunId, ticket: u64) -> bool {
        let Some(lane) = self.lanes.get_mut(&run) else { return false };
        let was_waiting = lane.calls.remove(&ticket).is_some();
        if lane.calls.is_empty() {
            self.rotation.remove(&lane.place);
            self.lanes.remove(&run);
        }
        was_waiting
    }
}
