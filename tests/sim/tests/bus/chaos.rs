//! Three toy engines fill journals while everything goes wrong. Only wakes set them to work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, FuturesUnordered};
use parking_lot::Mutex;
use tenure_bus::{Bus, Claim, Incarnation, IncarnationId, Journal, Queue, Result, Wake};
use tenure_core::ids::UnitId;
use tenure_core::time::Span;
use tenure_sim::{Connection, Dice, Faults, Landed, SimBroker, seeds_from_env_or};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::rig::{PATIENCE, eventually, process, unit};

const UNITS: usize = 6;
const FULL: usize = 30;

struct World {
    broker: SimBroker,
    dice: Mutex<Dice>,
    /// Every record that anyone has been told is stored.
    known: Mutex<BTreeMap<UnitId, Vec<Bytes>>>,
    breaches: Mutex<Vec<String>>,
}

impl World {
    fn roll(&self, sides: usize) -> usize {
        self.dice.lock().below(sides)
    }

    fn pause(&self, longest_seconds: u64) -> Duration {
        self.dice.lock().duration(Duration::from_secs(longest_seconds))
    }

    /// All accounts of a journal have to agree, as far as each goes.
    fn witness(&self, unit: &UnitId, records: &[Bytes]) {
        let mut known = self.known.lock();
        let known = known.entry(unit.clone()).or_default();
        if known.iter().zip(records).any(|(known, record)| known != record) {
            self.breaches.lock().push(format!("{unit} had {known:?}, and then {records:?}"));
        }
        known.extend_from_slice(records.get(known.len()..).unwrap_or_default());
    }

    fn length(&self, unit: &UnitId) -> usize {
        self.known.lock().get(unit).map_or(0, Vec::len)
    }

    fn start(self: &Arc<Self>, home: u64) -> (Connection, JoinHandle<()>) {
        let (world, (line, bus)) = (self.clone(), process(&self.broker));
        let lives = async move {
            loop {
                let life = world.dice.lock().roll();
                if let Ok(node) = Incarnation::begin(&bus, IncarnationId { home, life, stream: 0 }).await {
                    let _ = world.work(&bus, &node).await;
                }
            }
        };
        (line, tokio::spawn(lives))
    }

    async fn work(&self, bus: &Bus, node: &Incarnation) -> Result<()> {
        let pulls = stream::repeat(()).filter_map(async |()| bus.pull(&Queue::Wakes, 4).await.ok());
        let (mut wakes, mut visits) = (pulls.flatten().boxed(), FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                error = node.lost() => return Err(error),
                Some(visited) = visits.next() => visited?,
                Some(wake) = wakes.next() => visits.push(self.visit(bus, node, wake)),
            }
        }
    }

    async fn visit(&self, bus: &Bus, node: &Incarnation, Wake { unit, receipt, .. }: Wake) -> Result<()> {
        let known_before = self.length(&unit);
        let Claim::Won(mut journal, records) = node.claim(&unit, self.roll(4) == 0).await? else {
            receipt.respond(false).await;
            return Ok(());
        };
        let mut records = records?;
        journal.stored().await?;
        receipt.respond(true).await;
        if records.len() < known_before {
            self.breaches
                .lock()
                .push(format!("{unit} had {known_before} records, and then {}", records.len()));
        }
        self.witness(&unit, &records);

        for _ in 0..self.roll(8).min(FULL - records.len()) {
            self.add_record(&mut journal, &mut records).await?;
            self.witness(&unit, &records);
            match self.roll(8) {
                0 => node.trim().await?,
                _ => sleep(self.pause(4)).await,
            }
        }
        if records.len() < FULL {
            bus.nudge_at(&unit, self.broker.now() + Span::from(self.pause(4))).await?;
        }
        // Now and then it forgets to let go.
        if self.roll(10) == 0 && records.len() < FULL {
            drop(journal);
            let Claim::Won(again, found) = node.claim(&unit, false).await? else { return Ok(()) };
            self.witness(&unit, &found?);
            journal = again;
        }
        journal.release().await
    }

    async fn add_record(&self, journal: &mut Journal, records: &mut Vec<Bytes>) -> Result<()> {
        let record = format!("{:x}", self.dice.lock().roll());
        journal.append(record.clone().into());
        records.push(record.into());
        journal.stored().await
    }

    async fn follow(self: Arc<Self>, unit: UnitId) {
        let (mut reader, mut records) = (process(&self.broker).1.read_journal(unit.clone()), Vec::new());
        while records.len() < FULL {
            records.extend(reader.more().await.unwrap_or_default());
            self.witness(&unit, &records);
            sleep(Duration::from_secs(3)).await;
        }
    }
}

async fn play(seed: u64) -> Vec<Landed> {
    let (broker, mut dice) = (SimBroker::new(seed), Dice::new(!seed));
    let (mut landed, calm) = (broker.watch(), Bus::new(Arc::new(broker.connect_reliably()), PATIENCE));
    broker.set_faults(Faults::drawn(&mut dice));
    let world = World { broker, dice: Mutex::new(dice), known: Mutex::default(), breaches: Mutex::default() };
    let (world, units) = (Arc::new(world), (0..UNITS).map(unit).collect::<Vec<_>>());
    for unit in &units {
        calm.nudge(unit).await.unwrap();
    }
    let readers: Vec<_> = units.iter().map(|unit| tokio::spawn(world.clone().follow(unit.clone()))).collect();
    let mut nodes = [0, 1, 2].map(|home| world.start(home));

    for _ in 0..15 {
        sleep(Duration::from_secs(1) + world.pause(15)).await;
        let victim = world.roll(nodes.len());
        let (line, engine) = &nodes[victim];
        match world.roll(6) {
            0 => world.broker.outage(world.pause(20)),
            1..=3 => line.freeze(world.pause(30)),
            crash => {
                line.cut();
                engine.abort();
                // Only some come back on their own data folder.
                let home = if crash == 4 { victim as u64 } else { world.dice.lock().roll() };
                nodes[victim] = world.start(home);
            }
        }
    }
    world.broker.set_faults(Faults::none());
    let all_read = eventually(async || readers.iter().all(JoinHandle::is_finished).then_some(()));
    let settled = timeout(Duration::from_secs(300), all_read).await;
    assert_eq!(world.breaches.lock().first(), None, "rerun with SIM_SEED={seed}");
    assert!(
        settled.is_ok() && units.iter().all(|unit| world.length(unit) == FULL),
        "stuck; rerun with SIM_SEED={seed}"
    );
    std::iter::from_fn(|| landed.try_recv().ok()).collect()
}

fn simulate(seed: u64) -> Vec<Landed> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(play(seed))
}

#[test]
fn no_record_and_no_wake_is_lost_whatever_goes_wrong() {
    seeds_from_env_or(0..40).for_each(|seed| drop(simulate(seed)));
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..4 {
        assert!(simulate(seed) == simulate(seed), "seed {seed} went two ways");
    }
    assert!(simulate(0) != simulate(1));
}
