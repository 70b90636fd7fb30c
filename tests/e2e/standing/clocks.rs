//! Slots, through crashes and overlaps.

use tenure_core::time::Time;

use super::*;

const EVERY_SECOND: &str = "[[triggers]]\ncron = \"* * * * * *\"";

#[test]
fn a_time_that_a_clock_change_skips_or_repeats_has_one_slot() {
    let world =
        World::new().with_standing("[[triggers]]\ncron = \"30 2 * * *\"\ntimezone = \"Europe/Berlin\"");
    let next = |from: &str| world.json(&format!("standing next s.toml --from {from} --count 2"));

    assert_eq!(next("2027-03-27T12:00:00Z"), json!(["2027-03-28T01:00:00.000Z", "2027-03-29T00:30:00.000Z"]));
    assert_eq!(next("2027-10-30T12:00:00Z"), json!(["2027-10-31T00:30:00.000Z", "2027-11-01T01:30:00.000Z"]));
    assert!(!world.path("data").exists(), "it needs no node");
}

#[test]
fn a_slot_whose_controller_dies_before_the_launch_runs_once() {
    survives_a_kill_at_the_first_launch(Cut::Before);
}

#[test]
fn a_slot_whose_controller_dies_just_after_the_launch_runs_once() {
    survives_a_kill_at_the_first_launch(Cut::After);
}

fn survives_a_kill_at_the_first_launch(cut: Cut) {
    let (broker, tools) = (Broker::start(), ToolServer::start());
    let tripwire = Tripwire::before(&broker);
    let world = World::new()
        .with_pack(&format!("tasks.main.tool = \"pay\"\n{}", tools.tool("pay", "external")))
        .with_standing(&format!("overlap = \"allow\"\ncatch_up = \"all\"\n{EVERY_SECOND}"));
    world.configure(&broker.config());
    let first_slot = world.apply()["next_slot"].clone();
    tripwire.set(cut, &["tenure_sys.inbox.launch."], 0);

    let mut doomed =
        world.spawn(&format!("serve --listen 127.0.0.1:0 --roles controller --nats {}", tripwire.url()));
    until("the first launch", || tripwire.has_tripped());
    doomed.kill();
    let (east, west) = (world.serve("--data east"), world.serve("--data west --roles controller"));
    west.standing_when("s", |standing| results(standing).len() > 5);
    east.post("/standing/s/pause", json!({})).json();

    let standing = west.after_firings(6);
    let second = |slot: &Value| text(slot).parse::<Time>().unwrap().millis() / 1000;
    let slots: Vec<_> = list(&standing["firings"]).iter().map(|firing| second(&firing["slot"])).collect();
    assert_eq!(slots, Vec::from_iter((second(&first_slot)..).take(slots.len())));
    assert_eq!(results(&standing), vec!["succeeded"; slots.len()]);
    assert_eq!(tools.times_by_key("pay"), vec![1; slots.len()]);
}

#[test]
fn a_run_that_waits_for_a_person_shows_the_slots_and_hand_firings_that_it_holds_up() {
    let pack = "tools.gate = { command = \"true\", risk = \"high\" }\ntasks.main.tool = \"gate\"";
    let world = World::new().with_pack(pack).with_standing(EVERY_SECOND);
    let node = world.serve("");
    world.apply();
    node.standing_when("s", |standing| results(standing).len() > 1 && standing["pending"][0].is_object());

    world.run("standing fire s").exits(1).says("had not ended, and `overlap` is skip");
    world.run("standing pause s").ok().prints("paused by tester");

    let (standing, pending) = (world.json("standing show s"), world.json("pending"));
    let (first, later) = list(&standing["firings"]).split_first().unwrap();
    assert_eq!((&standing["pending"], &pending[0]["run"]), (&pending, &first["run"]));
    assert_eq!(list(&pending[0]["holds_up"]).len(), later.len());
    for firing in later {
        assert_eq!(firing["decision"], "skipped");
        assert_has(&firing["reason"], "waits for a person (approval)");
    }
    assert_eq!(later.iter().filter(|firing| firing["by"] == "tester").count(), 1);
    world.run("pending").ok().prints(&format!("{} firings skipped", later.len()));
    world.run("standing show s").ok().prints("waits for a person").prints("approve");
}

#[test]
fn a_parked_standing_launch_is_woken_for_its_slot_and_disabled_by_its_failures() {
    let world = World::new()
        .with_pack("tasks.main.command = \"false\"")
        .with_standing("disable_after = 2\noverlap = \"queue\"\n[[triggers]]\nevery = \"1s\"");
    world.run("standing apply s.toml").ok().says("fire only while");
    let node = world.serve("");

    node.standing_when("s", |standing| standing["enabled"] == false);

    world.run("standing list").ok().prints("disabled after 2 failures in a row");
    assert_eq!(list(&world.json("runs --standing s")).len(), 2);
    let last = &world.json("runs --standing s")[0]["id"];
    assert_eq!(&world.json("standing show s")["last_failure"], last);
    world.run("standing show s").ok().prints("Last one").prints(&format!("logs {}", last.as_str().unwrap()));
    assert_eq!(world.json("standing resume s")["enabled"], true);
    until("the next run", || list(&node.get("/runs?standing=s").json()).len() > 2);
    node.stop().says("the standing launch `s` is disabled by its failures");
}
