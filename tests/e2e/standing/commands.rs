//! What people do to a standing launch, and what they get wrong.

use super::*;

#[test]
fn a_mistake_in_the_file_comes_with_its_place_and_its_fix() {
    let mut world = World::new().with_pack(&format!("params.repo.default = \"a\"\n{TRIVIAL_PACK}"));
    for (toml, complaint) in [
        ("overlap = \"skipp\"", "s.toml:3: there is no choice `skipp`"),
        ("[[triggers]]\ncron = \"61 * * * *\"", "is not a cron pattern"),
        ("[[triggers]]\ncron = \"0 0 * * *\"\ntimezone = \"Europe/Berln\"", "did you mean `Europe/Berlin`?"),
        ("key = \"{{ evnt.data }}\"", "did you mean `event`?"),
        ("# params.repo\nkey = \"{{ params.rep }}\"", "s.toml:4: there is no parameter `rep`"),
        ("[[triggers]]\nwebhook.secret = 'a'\nif = 'params.rep'", "s.toml:5: there is no parameter `rep`"),
        ("params.rep = \"b\"", "did you mean `repo`?"),
        ("[[triggers]]\nnats.stream = \"CI\"", "give `url` under [nats]"),
    ] {
        world = world.with_standing(toml);
        world.run("standing apply s.toml").exits(2).says(complaint);
    }
    world.run("standing fire s").exits(1).says("there is no standing launch `s`");
    assert_eq!(world.json("standing list"), json!([]));

    let pack = world.json("publish pack")["name"].take();
    world.write("s.toml", format!("name = 's'\npack = '{}'\nkey = '{{{{ params.rep }}}}'", text(&pack)));
    assert_has(world.run("standing apply s.toml").exits(2).stderr, "did you mean `repo`?");
}

#[test]
fn a_firing_by_hand_waits_its_turn_or_replaces_the_run_in_its_way() {
    let world = World::new().with_pack(PACK).with_standing("");
    world.apply();
    world.firing(1, "pass", "--detach").ok().says("No engine is running");
    assert_eq!(world.json("runs --standing s")[0]["status"], "queued");

    let asking = world.firing(2, "ask", "").exits(3).says("queued behind").json();
    assert_eq!(remembered(&asking), ["1 succeeded"]);
    assert_has(&world.firing(3, "pass", "").exits(3).json()["reason"], "waits for a person");

    let world = world.with_standing("overlap = \"replace\"");
    world.apply();
    assert_eq!(remembered(&world.fire(4, "pass")), ["1 succeeded", "2 stopped"]);
    assert_eq!(results(&world.json("standing show s")), ["succeeded", "stopped", "skipped", "succeeded"]);
}

#[test]
fn a_repeated_request_acts_once_and_deleting_forgets_the_series() {
    let world = World::new().with_pack(PACK).with_standing("");
    let node = world.serve("");
    world.apply();
    let body = json!({"event": {"n": 1, "how": "pass"}}).to_string();
    let fire = || node.api("POST", "/standing/s/fire", &[("idempotency-key", "k")], &body).json();
    assert_eq!(fire()["run"], fire()["run"]);
    assert_eq!(results(&node.after_firings(1)), ["succeeded"]);
    node.post("/standing/s/cursor", json!({})).problem(400);
    node.send("POST", "/v1/projects/default/standing/s/fire", &[], "").problem(401);

    world.run("standing delete s").ok();

    node.get("/standing/s").problem(404);
    assert_eq!(node.get("/standing").json(), json!([]));
    assert_eq!(world.apply()["firings"], json!([]));
    let run = world.fire(2, "pass");
    assert_eq!((remembered(&run).len(), &told(&run)["cursor"]), (0, &Value::Null));
}

#[test]
fn standing_launches_of_one_name_on_two_brokers_share_no_run_and_so_no_call_key() {
    let [staging, production] = [(); 2].map(|()| {
        let world = World::new().with_pack(TRIVIAL_PACK).with_standing("");
        world.apply();
        world.json("standing fire s")["id"].clone()
    });
    assert_ne!(staging, production);
}

#[test]
fn a_firing_replaces_no_run_whose_call_is_in_doubt() {
    let pack = "tasks.pay = { command = \"sleep 60\", network = true, timeout = \"100ms\" }";
    let world = World::new().with_pack(pack).with_standing("overlap = \"replace\"");
    let node = world.serve("");
    world.apply();
    let doubt = world.run("standing fire s --json").exits(3).json()["pending"][0].clone();

    assert_has(&world.run("standing fire s --json").exits(3).json()["reason"], "(uncertain)");
    world.run(&format!("resolve {} --happened", doubt["id"])).ok();

    node.standing_when("s", |standing| results(standing) == ["stopped", "launched"]);
}
