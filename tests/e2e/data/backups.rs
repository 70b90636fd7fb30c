//! Backups of nodes at work, and what comes back.

use std::sync::Arc;
use std::time::Duration;

use tenure_bus::broker::Store;

use super::*;
use crate::cluster::rig::{Brokers, Load, Shop};

#[test]
fn a_live_node_comes_back_whole_and_paused_and_repeats_no_call_on_a_guess() {
    let (tools, gate) = (ToolServer::start(), Gate::default());
    let model =
        Model::playing([Reply::write("note", "kept"), Reply::call("pay", json!({})), Reply::read("note")]);
    let old = World::with(&model).with_pack(PACK);
    old.pack("shop", &["files", "pay"], &tools.tool("pay", "external"));
    let node = old.serve("");
    add_standing(&old, "[[triggers]]\ncron = \"0 0 1 1 *\"");
    let (ended, token) = (old.json("standing fire s"), old.json("token create reader --role viewer"));
    tools.plan(Mishap::HoldReply(gate.clone()));
    let paying = old.json("run shop --detach")["id"].clone();
    gate.wait_for(1);

    old.run("backup saved").ok();
    gate.open();
    old.run(&format!("wait {paying}")).ok();
    let logs = old.run(&format!("logs {}", ended["id"])).ok().stdout;
    node.stop();

    let (new, times_asked) = (World::with(&model), model.times_asked());
    let restored = new.json(&format!("restore {}", old.path("saved").display()));
    assert_eq!(
        json!([restored["paused_runs"][0]["id"], restored["paused_standing"][0]["name"]]),
        json!([paying, "s"])
    );
    let node = new.serve("");
    assert_eq!(new.json(&format!("show {}", ended["id"])), ended);
    assert_eq!(new.run(&format!("logs {}", ended["id"])).ok().stdout, logs);
    new.against(&node, "runs").env("TENURE_TOKEN", text(&token["token"])).run().ok();
    assert_eq!(new.json("standing show s")["enabled"], false);
    assert_eq!(new.json("standing fire s")["output"]["records"], 1);
    let frozen = new.json_exiting(3, &format!("wait {paying}"));
    assert_has(&frozen["reason"], "restored from a backup");
    new.run(&format!("message {paying} Hello")).exits(1).says("resume");
    assert_eq!(model.times_asked(), times_asked);

    new.run(&format!("resume {paying}")).ok();
    let doubt = eventually("the doubt", || list(&new.json("pending")).first().cloned());
    assert_eq!(doubt["kind"], "uncertain");
    new.run(&format!("resolve {} --happened", doubt["id"])).ok();
    new.run(&format!("wait {paying}")).ok();
    assert_eq!(tools.effects("pay").len(), 1);
    assert_has(model.last_chat().results().pop().unwrap(), "kept");
}

#[test]
fn a_restored_run_loses_no_time_and_can_be_stopped_without_a_call() {
    let gate = Gate::default();
    let model = Model::playing([Reply::text("Done.").held_at(&gate)]);
    let world = World::with(&model)
        .with_pack("agents.a = {}\ntasks.main = { agent = 'a', prompt = 'Go.', timeout = '8s' }");
    let mut node = world.serve("");
    let [resumed, stopped] = [(); 2].map(|()| world.json("run pack --detach")["id"].clone());
    gate.wait_for(2);
    world.run("backup saved").ok();
    world.run(&format!("wait {stopped}")).exits(1).prints("used up");
    node.process.kill();
    gate.open();
    let queued = world.json("run pack --detach")["id"].clone();

    world.run("--data new restore saved").ok();
    let _node = world.serve("--data new");
    world.run(&format!("--data new stop {stopped}")).ok();
    assert_eq!(world.json(&format!("--data new show {stopped}"))["status"], "stopped");
    assert_eq!(model.times_asked(), 2);
    world.run(&format!("--data new resume {resumed}")).ok();
    world.run(&format!("--data new wait {resumed}")).ok();

    // With no node up, and a run that no engine has seen.
    world.run("backup later").ok();
    world.run("--data newer restore later").ok();
    let pending = world.json_exiting(3, &format!("--data newer wait {queued}"))["pending"][0].clone();
    world.run(&format!("--data newer resolve {} --retry", pending["id"])).ok();
    world.run(&format!("--data newer wait {queued}")).ok();
}

#[test]
fn launches_that_wait_on_nats_or_in_a_queue_of_firings_do_not_start_after_a_restore() {
    let brokers = Brokers::one();
    let old = brokers.world("").with_pack(PACK);
    add_standing(&old, "overlap = \"queue\"\nparams.word = \"ask\"");
    let ahead = old.json_exiting(3, "standing fire s")["id"].clone();
    old.run("standing fire s --detach").ok();
    brokers.publish("tenure.default.launch".into(), Some("late"), json!({"pack": "pack"}).to_string());
    old.run("backup saved").ok();

    let new = World::new();
    let restored = new.json(&format!("restore {}", old.path("saved").display()));

    assert_eq!(list(&restored["paused_runs"]).len(), 2);
    let _node = new.serve("");
    let late = new.json_exiting(3, "run pack --key late");
    assert_has(&late["reason"], "restored from a backup");
    new.run(&format!("stop {ahead}")).ok();
    assert_eq!(new.json("standing show s")["firings"][1]["decision"], "skipped");
    new.run(&format!("resume {}", late["id"])).ok();
    new.run(&format!("wait {}", late["id"])).ok();
}

/// A cut that had a letter without its sender's record, or the reverse, would leave a run hanging or set aside.
#[test]
fn every_run_of_a_busy_cluster_can_be_finished_from_its_backup() {
    let (old, shop) = (Brokers::three(), Arc::new(Shop::open()));
    let world = old.world(&shop.model.config("default"));
    shop.write_pack(&world);
    let nodes = [world.serve(""), world.serve("--roles engine --data engine")];
    world.run("publish shop").ok();
    let consumer = json!({"stream_name": "TENURE_EVENTS", "config": {"durable_name": "theirs", "ack_policy": "explicit"}});
    old.request("$JS.API.CONSUMER.CREATE.TENURE_EVENTS.theirs", &consumer.to_string()).unwrap();
    let load = Load::start(&shop, vec![nodes[0].url.clone()], 1000, Duration::from_millis(60));
    load.wait_for_a_new_run();
    world.run("backup saved").ok();
    load.stop_ordering();
    assert_eq!(load.judge().successors, 0, "the backup disturbed no run");
    drop((nodes, old));

    let (new, times_asked) = (Brokers::three(), shop.model.times_asked());
    let after = new.world(&shop.model.config("default"));
    let restored = after.json(&format!("restore {}", world.path("saved").display()));
    let node = after.serve("");
    let paused = list(&restored["paused_runs"]);
    assert!(paused.len() > 1);
    for run in paused {
        let run = node.get(&format!("/runs/{}", text(&run["id"]))).json();
        assert_has(&run["pending"][0]["reason"], "restored from a backup");
    }
    assert!(new.subjects(Store::Journals).len() > paused.len());
    let theirs = new.request("$JS.API.CONSUMER.INFO.TENURE_EVENTS.theirs", "").unwrap();
    assert!(theirs["num_pending"].as_u64() > Some(0), "{theirs}");
    assert_eq!(shop.model.times_asked(), times_asked);

    paused.iter().for_each(|run| _ = after.run(&format!("resume {}", run["id"])).ok());
    until("every run to succeed", || {
        for pending in list(&node.get("/pending").json()) {
            let word = match text(&pending["kind"]) {
                "question" => "answer ID No",
                "uncertain" => "resolve ID --happened",
                _ => "resolve ID --retry",
            };
            // A control from before the backup may settle it first.
            after.run(&word.replace("ID", text(&pending["id"])));
        }
        paused
            .iter()
            .all(|run| node.get(&format!("/runs/{}", text(&run["id"]))).json()["status"] == "succeeded")
    });
}

#[test]
fn nothing_is_overwritten_and_no_damaged_file_or_unfinished_restore_is_used() {
    let world = World::new().with_pack("tasks.main.command = \"true\"");
    world.run("backup saved").exits(1).says("no packs, runs or tokens");
    world.run("run pack").ok();
    world.run("backup saved").ok();
    assert_eq!(world.sh("stat -c %a saved; ls -A | grep -c tenure-backup || true"), "600\n0\n");
    world.run("backup saved").exits(2).says("is there already");
    world.run("restore saved").exits(1).says("already has data");

    let whole = std::fs::read(world.path("saved")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&whole[..whole.len() - 1], &flipped, b"text"] {
        world.write("damaged", damaged);
        world.run("--data new restore damaged").exits(2).says("cannot be read");
    }

    let brokers = Brokers::one();
    let on_it = |line: &str| world.run(&format!("--data new --nats {} {line}", brokers.url()));
    let node = world.serve(&format!("--data other --nats {}", brokers.url()));
    on_it("restore saved").exits(1).says("stop every node");
    node.stop();
    brokers.make_stream(&json!({"name": "TENURE_RESTORING"}));
    on_it("runs").exits(1).says("has not finished");
    on_it("restore saved").ok();
    on_it("runs").ok().prints("succeeded");
}

#[test]
fn a_firing_after_a_restore_does_not_get_the_call_keys_of_one_that_was_lost() {
    let world =
        World::new().with_pack("tools.key.command = ['echo', '{{ call.key }}']\ntasks.main.tool = 'key'");
    add_standing(&world, "");
    world.run("backup saved").ok();
    let lost = world.json("standing fire s");

    world.run("--data new restore saved").ok();

    assert_ne!(world.json("--data new standing fire s")["output"], lost["output"]);
}
