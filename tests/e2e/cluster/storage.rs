//! What is stored is unreadable, has no room, or is deleted.

use std::fs;

use tenure_bus::broker::Store;

use super::placement::{gives_the_reason, write_gpu_pack};
use super::rig::*;
use crate::support::*;

#[test]
fn unreadable_messages_are_set_aside_visibly_and_stop_nothing_else() {
    let (brokers, gate) = (Brokers::one(), Gate::default());
    let model = Model::playing([Reply::text("Done.").held_at(&gate)]);
    let world = brokers.world(&model.config("default"));
    world.pack("hello", &[], "");
    let (mut desk, mut engine) = (world.desk(), world.engine("east"));
    desk.publish("hello");
    let run = desk.launch("hello");
    gate.wait_for(1);
    let stranger = uuid::Uuid::new_v4().to_string();

    for subject in
        [format!("launch.default.{stranger}"), format!("letter.default.{run}.main"), "letter.nobody".into()]
    {
        brokers.write(Store::Inboxes.subject(subject), "garbage");
    }
    brokers.write(Store::Reports.subject("packed"), "garbage");

    let listed = eventually("the launch to be listed", || {
        list(&desk.get("/runs?status=manual_required").json()).first().cloned()
    });
    assert_has(&listed["reason"], "east set it aside, because what is stored cannot be read");
    until("the letter to be in the logs", || desk.events(&run).contains(&"letter.unreadable".into()));
    engine.process.wait_to_say("set aside a message that is addressed to no unit");
    desk.process.wait_to_say("set aside a batch of reports");
    gate.open();
    for run in [run, desk.launch("hello")] {
        assert_eq!(lineage(&desk.succeeded(&run)), ["east completed"]);
    }
}

#[test]
fn an_unreadable_log_message_sets_its_runs_aside_and_the_engine_goes_on() {
    let (brokers, gate) = (Brokers::one(), Gate::default());
    let model = Model::playing([Reply::text("Done.").held_at(&gate)]);
    let world = brokers.world(&model.config("default"));
    world.pack("hello", &[], "");
    let mut engine = world.engine("east");
    let (engines_log, mut desk) = (brokers.subjects(Store::Logs).remove(0), world.desk());
    desk.publish("hello");
    let run = desk.launch("hello");
    gate.wait_for(1);

    brokers.write(engines_log, "garbage");

    until("whichever took over to say so", || {
        (engine.log() + &desk.log()).contains("set aside a log message")
    });
    assert_has(
        &desk.run_when(&run, status("manual_required"))["reason"],
        "log message that could not be read",
    );
    gate.open();
    assert_eq!(lineage(&desk.succeeded(&desk.launch("hello"))), ["east completed"]);
    world.against(&desk, &format!("stop {run}")).run().ok();
    desk.run_when(&run, status("stopped"));
}

#[test]
fn a_full_store_refuses_clearly_and_loses_nothing() {
    let (brokers, tools, gate) = (Brokers::one(), ToolServer::start(), Gate::default());
    let model = Model::playing([Reply::call("pay", json!({})), Reply::call("pay", json!({}))]);
    let world = brokers.world(&model.config("default"));
    world.pack("shop", &["pay"], &(tools.tool("pay", "external") + "timeout = \"10m\""));
    let (mut desk, mut east) = (world.desk(), world.engine("east"));
    desk.publish("shop");
    let ended = desk.succeeded(&desk.launch("shop"));
    tools.plan(Mishap::HoldReply(gate.clone()));
    let under_way = desk.launch("shop");
    gate.wait_for(1);
    let _west = world.engine("west");

    brokers.limit_store(Some(brokers.bytes_stored() / 2));
    gate.open();

    world.against(&desk, "run shop --detach --key refused").run().exits(1).says("store is full");
    assert_has(&desk.post("/runs", json!({"pack": "shop"})).problem(507)["fix"], "more room");
    east.process.wait_to_say("store is full");
    assert_eq!(tools.effects("pay").len(), 3, "a call that cannot be recorded is not made");
    desk.restart_unready();
    let readiness = desk.send("GET", "/readyz", &[], "");
    assert_eq!((readiness.status, readiness.body.trim()), (503, "the broker's store is full"));
    assert_eq!(desk.succeeded(text(&ended["id"])), ended, "a node still starts, and reads");
    assert_eq!(list(&desk.get("/runs").json()).len(), 2);

    brokers.limit_store(None);
    desk.wait_until_ready();
    assert_eq!(lineage(&desk.succeeded(&under_way)), ["east completed"]);
    world.against(&desk, "run shop --key refused").run().ok();
    assert_eq!(tools.times_by_key("pay"), [1; 6]);
}

#[test]
fn a_timer_that_falls_due_in_a_full_store_still_wakes_its_run() {
    let (brokers, model) = (Brokers::one(), Model::playing([]));
    let world = brokers.world(&model.config("default"));
    write_gpu_pack(&world);
    let (desk, mut plain) = (world.desk(), world.engine("plain"));
    desk.publish("train");
    let run = desk.launch("train");
    desk.run_when(&run, gives_the_reason("`gpu`"));
    // Declined work is offered again by a timer, at the latest after this long.
    let longest_timer = std::time::Duration::from_secs(5);
    std::thread::sleep(longest_timer);

    brokers.limit_store(Some(1));
    plain.process.wait_to_say("store is full");
    std::thread::sleep(longest_timer);
    brokers.limit_store(None);

    let _strong = world.engine_with("strong", "labels = [\"gpu\"]");
    assert_eq!(lineage(&desk.succeeded(&run)), ["strong completed"]);
}

#[test]
fn a_checkpoint_that_does_not_fit_waits_for_room_and_is_stored_once() {
    const BYTES: i64 = 4_000_000;
    let brokers = Brokers::one();
    let model = Model::playing([Reply::shell(&format!("head -c {BYTES} /dev/urandom > large"))]);
    let world = brokers.world(&model.config("default"));
    world.pack("large", &["shell"], "");
    let (desk, mut east) = (world.desk(), world.engine("east"));
    desk.publish("large");
    brokers.limit_store(Some(BYTES * 3 / 4));

    let run = desk.launch("large");
    east.process.wait_to_say("store is full");
    brokers.limit_store(None);

    assert_eq!(lineage(&desk.succeeded(&run)), ["east completed"]);
    world.against(&desk, &format!("files {run} --out out")).run().ok();
    assert_eq!(fs::metadata(world.path("out/large")).unwrap().len() as i64, BYTES);
    assert!(brokers.bytes_stored() < BYTES * 5 / 4, "refused tries left {} bytes", brokers.bytes_stored());
}

#[test]
fn deleting_the_history_file_loses_nothing() {
    let brokers = Brokers::one();
    let model = Model::playing([Reply::call("ask_user", json!({"question": "Which?"}))]);
    let world = brokers.world(&model.config("default"));
    world.pack("asker", &["user"], "");
    let mut history = world.member("history", "--roles history");
    let (controller, mut engine) = (world.member("controller", "--roles controller"), world.engine("east"));
    controller.publish("asker");
    let [answered, stopped, waiting] = [(); 3].map(|()| controller.launch("asker"));
    let answer = |run: &str| {
        let question = &controller.run_when(run, status("waiting"))["pending"][0]["id"];
        world.against(&controller, &format!("answer {question} That.")).run().ok();
        controller.succeeded(run)
    };
    answer(&answered);
    for run in [&stopped, &waiting] {
        controller.run_when(run, status("waiting"));
    }
    world.against(&controller, &format!("stop {stopped}")).run().ok();
    controller.run_when(&stopped, status("stopped"));
    engine.drain();
    let everything =
        || ["/runs", "/runs?status=stopped", "/pending"].map(|route| controller.get(route).json());
    let before = everything();

    history.drain();
    fs::remove_file(history.path("history.redb")).unwrap();
    history.restart();

    assert_eq!(everything(), before);
    assert_eq!(before.map(|found| list(&found).len()), [3, 1, 1]);
    engine.restart();
    assert_eq!(answer(&waiting)["output"], "Done.");
}
