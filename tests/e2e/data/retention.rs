//! What retention removes, and what it leaves.

use std::sync::Arc;
use std::time::Duration;

use tenure_bus::Bus;
use tenure_bus::broker::{Broker as _, Store};
use tenure_bus::nats::{Nats, Settings};
use tenure_bus::retention::{Suspects, Sweeper};
use tenure_core::retention::Terms;
use tenure_core::time::Span;
use tenure_history::History;
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::cluster::rig::Brokers;

/// No config can make the graces this short.
pub const HASTY: Terms = Terms {
    runs: Span::from_millis(200),
    tombstones: Span::seconds(1),
    grace: Span::seconds(1),
    between_rounds: Span::from_millis(100),
};

fn connect(brokers: &Brokers, terms: Terms) -> (Bus, Arc<Nats>, Sweeper) {
    block_on(async {
        let nats =
            Arc::new(Nats::connect(&Settings { url: brokers.url(), ..Settings::default() }).await.unwrap());
        let bus = Bus::for_requests(nats.clone(), Duration::from_secs(20));
        (bus.clone(), nats.clone(), Sweeper::new(bus, nats, 1, terms, true))
    })
}

/// What a node with the history role does, until this is dropped.
pub fn sweep_on(brokers: &Brokers, world: &World, terms: Terms) -> AbortOnDropHandle<()> {
    let (bus, _, sweeper) = connect(brokers, terms);
    let history = block_on(History::serve(bus, &world.path("sweeper.redb"))).unwrap();
    let mut handle = None;
    block_on(async { handle = Some(AbortOnDropHandle::new(tokio::spawn(history.retain(sweeper)))) });
    handle.unwrap()
}

fn traces(brokers: &Brokers, run: &Value) -> Vec<String> {
    let all = [Store::Journals, Store::Claims, Store::Inboxes].map(|store| brokers.subjects(store)).concat();
    all.into_iter().filter(|subject| subject.contains(text(&run["id"]))).collect()
}

pub fn state(brokers: &Brokers, stream: &str, field: &str) -> u64 {
    let info = || brokers.request(&format!("$JS.API.STREAM.INFO.{stream}"), "");
    eventually("the stream's state", || info()?["state"][field].as_u64())
}

fn blobs(brokers: &Brokers) -> usize {
    let pieces = json!({"subjects_filter": "tenure_sys.blob.*.0"}).to_string();
    let info = || brokers.request("$JS.API.STREAM.INFO.TENURE_BLOBS", &pieces);
    eventually("the blobs", || Some(info()?["state"]["subjects"].as_object()?.len()))
}

#[test]
fn an_ended_run_is_removed_and_its_key_starts_no_other() {
    let world = World::new().with_pack(PACK);
    let ended = world.json("run pack --key once");
    let waiting = world.json_exiting(3, "run pack -p word=ask");
    world.configure("[retention]\nruns = \"1s\"");
    let _node = world.serve("");

    until("the run to be removed", || list(&world.json("runs")).len() == 1);

    assert_eq!(world.json("runs")[0], waiting);
    for command in ["show", "logs", "rerun", "stop"] {
        world.run(&format!("{command} {}", ended["id"])).exits(1).says("retention has removed it");
    }
    world.run("run pack --key once").exits(1).says("use another key");
    assert_eq!(list(&world.json("runs")).len(), 1);
}

#[test]
fn all_of_a_run_goes_but_what_a_live_run_a_rerun_and_a_series_need() {
    let brokers = Brokers::one();
    let world = brokers
        .world("")
        .with_pack(&PACK.replace("params.word == 'ask'", "params.word is startingwith 'ask'"));
    let node = world.serve("");
    add_standing(&world, "");
    let waiting = world.json_exiting(3, "run pack -p word=ask-first");
    let source = world.json_exiting(3, "run pack -p word=ask-again");
    world.run(&format!("deny {}", source["pending"][0]["id"])).ok();
    world.run(&format!("wait {}", source["id"])).exits(1);
    let rerun = world.json_exiting(3, &format!("rerun {} --failed", source["id"]));
    let blobs_needed = blobs(&brokers);
    let ended = [source, world.json("run pack -p word=gone --key once"), world.json("standing fire s")];
    let last_report = brokers.writes_to(Store::Reports);
    assert_eq!(blobs(&brokers), blobs_needed + 2);

    let sweeping = sweep_on(&brokers, &world, HASTY);
    until("the runs' traces to go", || ended.iter().all(|run| traces(&brokers, run).is_empty()));
    until("their reports to go", || state(&brokers, "TENURE_REPORTS", "first_seq") > last_report);
    until("their events to go", || state(&brokers, "TENURE_EVENTS", "messages") == 0);
    until("their blobs to go", || blobs(&brokers) == blobs_needed);
    drop(sweeping);

    let live = history(&world);
    assert_eq!(live[0], json!([rerun, waiting]));
    node.stop();
    world.sh("rm -r data");
    let _node = world.serve("");
    assert_eq!(history(&world), live, "it is built again from what is left");

    for (run, word) in [(waiting, "ask-first"), (rerun, "ask-again")] {
        world.run(&format!("approve {}", run["pending"][0]["id"])).ok();
        assert_eq!(world.json(&format!("wait {}", run["id"]))["output"]["word"], word);
    }
    assert_eq!(world.json("standing fire s")["output"]["records"], 1);
    assert_eq!(world.json("run pack --key once")["output"]["word"], "plain", "the key is free again");
}

#[test]
fn reports_wait_for_their_events_to_be_posted_and_events_for_their_consumers() {
    let brokers = Brokers::one();
    let world = brokers.world("").with_pack("tasks.main.command = \"true\"");
    world.run("publish pack").ok();
    let consumer =
        json!({"stream_name": "TENURE_EVENTS", "config": {"durable_name": "away", "ack_policy": "explicit"}});
    brokers.request("$JS.API.CONSUMER.CREATE.TENURE_EVENTS.away", &consumer.to_string()).unwrap();
    let run = world.json("run pack --detach");
    let _engine = world.serve("--roles engine --data engine");
    let _sweeping = sweep_on(&brokers, &world, HASTY);
    until("the run's traces to go", || traces(&brokers, &run).is_empty());
    let last_report = brokers.writes_to(Store::Reports);

    let _controller = world.serve("");
    until("the reports to go", || state(&brokers, "TENURE_REPORTS", "first_seq") >= last_report);
    let later = world.json("run pack");
    until("a later run's traces to go", || traces(&brokers, &later).is_empty());

    let first = json!({"last_by_subj": format!("tenure.default.events.{}.run.started", text(&run["id"]))});
    let first = brokers.request("$JS.API.STREAM.MSG.GET.TENURE_EVENTS", &first.to_string()).unwrap();
    assert_eq!(first["message"]["seq"], 1);
    brokers.request("$JS.API.CONSUMER.DELETE.TENURE_EVENTS.away", "").unwrap();
    until("the events to go", || state(&brokers, "TENURE_EVENTS", "messages") == 0);
}

#[test]
fn a_blob_that_is_stored_again_while_it_is_a_suspect_survives() {
    let brokers = Brokers::one();
    let (bus, nats, sweeper) = connect(&brokers, HASTY);
    let contents = [vec![1], vec![2; 1 << 20], vec![3], vec![4; 1 << 20]];
    block_on(async {
        let mut digests = Vec::new();
        for content in &contents {
            digests.push(bus.put_blob(content.clone().into()).await.unwrap());
        }
        let suspects = sweeper.collect_blobs(Suspects::default()).await.unwrap();
        for content in &contents[..2] {
            bus.put_blob(content.clone().into()).await.unwrap();
        }
        sweeper.collect_blobs(suspects).await.unwrap();

        let mut are_there = Vec::new();
        for digest in digests {
            are_there.push(nats.get_blob(digest).await.is_ok());
        }
        assert_eq!(are_there, [true, true, false, false]);
    });
}

#[test]
fn an_uploaded_workspace_stays_for_a_grace_after_the_last_launch_that_could_name_it() {
    let brokers = Brokers::one();
    let (bus, nats, sweeper) = connect(&brokers, HASTY);
    block_on(async {
        let (project, workspace) = ("acme".parse().unwrap(), bus.put_blob("files".into()).await.unwrap());
        bus.note_upload(&project, workspace).await.unwrap();
        let mut suspects = Suspects::default();
        for (may_be_named, is_there) in [(true, true), (false, true), (false, false)] {
            suspects = sweeper.collect_blobs(suspects).await.unwrap();
            assert_eq!(bus.has_uploaded(&project, workspace).await.unwrap(), may_be_named);
            assert_eq!(nats.get_blob(workspace).await.is_ok(), is_there);
        }
    });
}

/// A backup has one if reports were purged while it was being taken.
#[test]
fn a_gap_in_the_reports_does_not_hold_retention_up() {
    let brokers = Brokers::one();
    let world = brokers.world("").with_pack("tasks.main.command = \"true\"");
    let _node = world.serve("");
    for _ in 0..2 {
        world.run("run pack").ok();
    }
    let deleted = brokers.request("$JS.API.STREAM.MSG.DELETE.TENURE_REPORTS", r#"{"seq": 2}"#);
    assert_eq!(deleted.unwrap()["success"], true);

    let _sweeping = sweep_on(&brokers, &world, HASTY);

    until("the reports to go", || state(&brokers, "TENURE_REPORTS", "first_seq") > 3);
}
