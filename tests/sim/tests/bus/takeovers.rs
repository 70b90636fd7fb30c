//! What becomes of an incarnation's units when it is lost.

use std::time::Duration;

use futures_util::future::{join, join_all};
use tenure_bus::broker::{Store, Stored, Write};
use tenure_bus::{Claim, Error, Incarnation, IncarnationId, Queue};
use tenure_core::lease::{HEARTBEAT, LEASE};
use tenure_sim::SimBroker;
use tokio::time::{Instant, sleep};

use crate::rig::{
    Rig, begin, eventually, hold, in_time, log_is_deleted, next_wake, process, record, try_to_win, unit, win,
};

on_both_brokers!(
    a_lapsed_lease_is_taken_over,
    a_new_life_takes_over_from_its_own_home_at_once,
    a_sealed_incarnation_can_record_nothing,
    a_unit_stays_held_until_its_takeover_is_finished,
    leftover_seals_do_not_keep_a_unit_held,
    a_dropped_incarnation_fails_its_journals,
    an_unreadable_log_message_stops_only_the_units_that_it_may_concern,
);

async fn a_lapsed_lease_is_taken_over(rig: Rig) {
    let (bus, east, west, unit) = (rig.bus().await, rig.node(1).await, rig.node(2).await, unit("a"));
    hold(&west, &unit, &["moved"]).await.release().await.unwrap();
    let _journal = hold(&east, &unit, &["only in the log"]).await;
    let silent_since = Instant::now();
    drop(east);

    assert_eq!(next_wake(&bus, &Queue::Wakes).await.unit, unit);
    assert!(silent_since.elapsed() >= Duration::from(LEASE) - Duration::from(HEARTBEAT));
    let (_, records) = eventually(async || try_to_win(&west, &unit).await).await;
    assert_eq!(records, ["moved", "only in the log"]);
}

async fn a_new_life_takes_over_from_its_own_home_at_once(rig: Rig) {
    let (bus, east, west) = (rig.bus().await, rig.node(1).await, rig.node(2).await);
    let _journals = (hold(&east, &unit("a"), &["one"]).await, hold(&west, &unit("b"), &[]).await);
    let next_life = begin(&bus, 1, 2).await;
    assert_eq!(win(&next_life, &unit("a")).await.1, ["one"]);
    assert!(try_to_win(&next_life, &unit("b")).await.is_none());
    assert_eq!(next_wake(&bus, &Queue::Wakes).await.unit, unit("a"));
}

async fn a_sealed_incarnation_can_record_nothing(rig: Rig) {
    let (bus, east, unit) = (rig.bus().await, rig.node(1).await, unit("a"));
    let mut replaced = hold(&east, &unit, &["before"]).await;
    let next_life = begin(&bus, 1, 2).await;
    let journal = hold(&next_life, &unit, &["after"]).await;

    replaced.append("too late".into());
    assert!(matches!(replaced.stored().await, Err(Error::Sealed)));
    assert!(matches!(east.lost().await, Error::Sealed));
    assert!(east.lease().check().await.is_err());
    assert!(replaced.release().await.is_err());
    journal.release().await.unwrap();
    assert_eq!(win(&next_life, &unit).await.1, ["before", "after"]);
}

async fn a_unit_stays_held_until_its_takeover_is_finished(rig: Rig) {
    let (broker, east, west, unit) = (rig.connect().await, rig.node(1).await, rig.node(2).await, unit("a"));
    let _journal = hold(&east, &unit, &["one"]).await;
    east.trim().await.unwrap();
    let seal = Write::new(Store::Logs.subject(east.id()), "".into());
    eventually(async || broker.write(&seal).await.ok()).await;
    assert!(matches!(east.lost().await, Error::Sealed));
    for _ in 0..3 {
        assert!(try_to_win(&west, &unit).await.is_none());
    }
    east.end().await.unwrap();
    assert_eq!(win(&west, &unit).await.1, ["one"]);
}

async fn leftover_seals_do_not_keep_a_unit_held(rig: Rig) {
    let (broker, east, west) = (rig.connect().await, rig.node(1).await, rig.node(2).await);
    let units: Vec<_> = (0..30).map(unit).collect();
    let _journals = join_all(units.iter().map(|unit| hold(&east, unit, &["one"]))).await;
    east.end().await.unwrap();
    let seal = Write::new(Store::Logs.subject(east.id()), "".into());
    for _ in 0..3 {
        eventually(async || broker.write(&seal).await.ok()).await;
    }
    for (_, records) in join_all(units.iter().map(|unit| win(&west, unit))).await {
        assert_eq!(records, ["one"]);
    }
}

async fn a_dropped_incarnation_fails_its_journals(rig: Rig) {
    let east = rig.node(1).await;
    let mut journal = hold(&east, &unit("a"), &[]).await;
    drop(east);
    journal.append("too late".into());
    assert!(journal.stored().await.is_err());
}

async fn an_unreadable_log_message_stops_only_the_units_that_it_may_concern(rig: Rig) {
    let (broker, east, west) = (rig.connect().await, rig.node(1).await, rig.node(2).await);
    let log = Store::Logs.subject(east.id());
    let head = async || eventually(async || broker.last(Store::Logs, &log).await.ok()?).await.sequence;
    hold(&east, &unit("released"), &["one"]).await.release().await.unwrap();
    let _silent = hold(&east, &unit("silent"), &["one"]).await;
    let (mut whole, mut holed) =
        (hold(&east, &unit("whole"), &["one"]).await, hold(&east, &unit("holed"), &[]).await);
    let before = head().await;
    let _unnamed = hold(&east, &unit("unnamed"), &["lost"]).await;
    record(&mut holed, &["lost"]).await;
    let damaged = before + 1..=head().await;
    record(&mut whole, &["two"]).await;
    record(&mut holed, &["two"]).await;
    let _elsewhere = hold(&west, &unit("elsewhere"), &["one"]).await;
    drop(east);

    // A message cannot be changed, so the log is written again.
    let (mut messages, end) = (Vec::<Stored>::new(), head().await);
    while let after = messages.last().map_or(0, |last| last.sequence)
        && after < end
    {
        messages.push(eventually(async || broker.next(Store::Logs, &log, after).await.ok()?).await);
    }
    for Stored { sequence, payload } in messages {
        let write =
            Write::new(log.clone(), if damaged.contains(&sequence) { "garbage".into() } else { payload });
        eventually(async || broker.write(&write).await.ok()).await;
    }
    eventually(async || broker.purge(Store::Logs, &log, end).await.ok()).await;
    let next_life = begin(&rig.bus().await, 1, 2).await;

    assert_eq!(win(&next_life, &unit("released")).await.1, ["one"]);
    assert_eq!(win(&next_life, &unit("whole")).await.1, ["one", "two"]);
    assert_eq!(rig.bus().await.read_journal(unit("elsewhere")).more().await.unwrap(), ["one"]);
    for name in ["silent", "holed", "unnamed"] {
        let claim = next_life.claim(&unit(name), false).await;
        assert!(matches!(claim, Ok(Claim::Won(_, Err(Error::Unreadable(_))))), "{name} goes on");
    }
}

#[tokio::test(start_paused = true)]
async fn a_takeover_cut_off_at_any_step_is_finished_by_another_node() {
    for (step, seed) in (0..).flat_map(|step| (0..4).map(move |seed| (step, seed))) {
        let broker = SimBroker::new(seed);
        let [(_, east), (line, heir), (_, west)] = [(); 3].map(|()| process(&broker));
        let (lost, survivor) = (begin(&east, 1, 1).await, begin(&west, 2, 1).await);
        let mut trimmed = hold(&lost, &unit("a"), &["a1"]).await;
        lost.trim().await.unwrap();
        record(&mut trimmed, &["a2"]).await;
        let _journal = hold(&lost, &unit("b"), &["b1", "b2"]).await;
        drop(lost);

        line.cut_after(step);
        let finished = tokio::select! {
            biased;
            _ = Incarnation::begin(&heir, IncarnationId { home: 1, life: 2, stream: 0 }) => true,
            () = eventually(async || line.is_cut().then_some(())) => false,
        };
        let mut expected = vec![(unit("a"), ["a1", "a2"]), (unit("b"), ["b1", "b2"])];
        let recover = async {
            while !expected.is_empty() {
                let wake = next_wake(&west, &Queue::Wakes).await;
                let won = try_to_win(&survivor, &wake.unit).await;
                wake.receipt.respond(won.is_some()).await;
                if let Some((_, found)) = won {
                    for (_, records) in expected.extract_if(.., |(unit, _)| *unit == wake.unit) {
                        assert_eq!(found, records, "cut off after {step} requests");
                    }
                }
            }
        };
        in_time(recover).await;
        if finished {
            return assert!(step > 8, "a takeover has more steps than {step}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_takeover_loses_nothing_to_a_trim_or_another_takeover_at_any_moment() {
    for lead in 0..30 {
        let broker = SimBroker::new(0);
        let [(_, east), (_, west)] = [(); 2].map(|()| process(&broker));
        let lost = begin(&east, 1, 1).await;
        let mut journal = hold(&lost, &unit("a"), &[]).await;
        let records = ["1", "2", "3", "4", "5"];
        for one in records {
            record(&mut journal, &[one]).await;
        }
        let trim_and_end = async {
            sleep(Duration::from_millis(15)).await;
            let _ = lost.trim().await;
            lost.end().await.unwrap();
        };
        let take_over = async {
            sleep(Duration::from_millis(lead)).await;
            win(&begin(&west, 1, 2).await, &unit("a")).await.1
        };
        assert_eq!(in_time(join(trim_and_end, take_over)).await.1, records);
    }
}

#[tokio::test(start_paused = true)]
async fn a_broker_outage_expires_nobody() {
    let broker = SimBroker::new(0);
    let mut nodes = Vec::new();
    for home in 0..3 {
        nodes.push(begin(&process(&broker).1, home, 1).await);
        sleep(Duration::from_millis(330)).await;
    }
    let mut journal = hold(&nodes[0], &unit("a"), &[]).await;
    for millis in [500, 1900, 2100, 4900, 7000, 45_000] {
        broker.outage(Duration::from_millis(millis));
        record(&mut journal, &["during"]).await;
        sleep(2 * Duration::from(LEASE)).await;
        for node in &nodes {
            node.lease().check().await.unwrap();
        }
    }
    assert!(matches!(nodes[1].claim(&unit("a"), false).await, Ok(Claim::HeldBy(_))));
}

#[tokio::test(start_paused = true)]
async fn a_frozen_holder_wakes_to_find_its_lease_gone() {
    let broker = SimBroker::new(0);
    let (line, bus) = process(&broker);
    let (frozen, _west) = (begin(&bus, 1, 1).await, begin(&process(&broker).1, 2, 1).await);
    line.freeze(Duration::from_secs(3));
    sleep(Duration::from_secs(10)).await;
    frozen.lease().check().await.unwrap();

    line.freeze(Duration::from_secs(20));
    in_time(log_is_deleted(&broker.connect(), frozen.id())).await;
    assert!(matches!(frozen.lease().check().await, Err(Error::Sealed)));
}
