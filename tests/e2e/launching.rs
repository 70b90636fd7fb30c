//! Publishing, launching and finding runs.

use std::io::Write;
use std::net::TcpStream;

use tenure_bus::broker::Store;

use crate::cluster::rig::Brokers;
use crate::support::*;

fn hello() -> (Model, World) {
    let model = Model::playing([]);
    let world = World::with(&model);
    world.pack("hello", &[], "[params.who]\ndefault = \"you\"");
    (model, world)
}

#[test]
fn the_same_key_gives_the_same_run_and_refuses_another_request() {
    let (model, world) = hello();

    let run = world.json("run hello --key k");

    assert_eq!(world.json("run hello --key k"), run);
    world.run("run hello --key k -p who=me").exits(1).says(text(&run["id"])).says("use another key");
    assert_eq!(model.times_asked(), 1);
    assert_ne!(world.json("run hello --key k --project other")["id"], run["id"]);
}

#[test]
fn commands_that_race_with_one_key_share_one_run() {
    let (model, world) = hello();

    let racers: Vec<_> = (0..4).map(|_| world.spawn("run hello --key k --json")).collect();

    let runs: Vec<_> = racers.into_iter().map(|mut racer| racer.wait().ok().json()).collect();
    assert!(runs.iter().all(|run| *run == runs[0]), "{runs:#?}");
    assert_eq!(model.times_asked(), 1);
}

#[test]
fn a_published_pack_runs_by_its_name_or_revision() {
    let (model, world) = hello();
    let first = world.json("publish hello");
    assert_eq!(world.json("check hello"), first);
    world.sh("sed -i s/Begin/Again/ hello/pack.toml");
    world.run("publish hello").ok().prints("hello@");
    world.sh("rm -r hello");

    world.run("run hello").ok();
    let pinned = world.json(&format!("run hello@{:.12}", text(&first["revision"])));

    assert_eq!(pinned["revision"], first["revision"]);
    assert_eq!(Vec::from_iter(model.chats().iter().map(Chat::prompt)), ["Again.", "Begin."]);
    world.run("run helo").exits(2).says("did you mean `hello`?");
}

#[test]
fn a_detached_run_stays_queued_until_it_is_followed() {
    let (model, world) = hello();
    let id = world.run("run hello --detach").ok().says("No engine is running").stdout;
    world.run("run hello").ok();
    assert_eq!(world.json(&format!("show {id}"))["status"], "queued");

    world.run(&format!("wait {id}")).ok().prints("Done.").prints("succeeded");

    assert_eq!(model.times_asked(), 2);
}

#[test]
fn a_run_has_the_documented_shape() {
    let (_model, world) = hello();

    let run = world.json("run hello");

    let (task, agent) = (&run["tasks"]["main"], &run["agents"][0]);
    assert_eq!(json!([run["pack"], run["status"], run["reason"]]), json!(["hello", "succeeded", null]));
    assert_eq!(
        json!([task["status"], task["output"], task["usage"]]),
        json!(["passed", "Done.", run["usage"]])
    );
    assert_eq!(
        json!([
            agent["address"],
            agent["role"],
            agent["status"],
            agent["turns"],
            agent["attempts"][0]["status"]
        ]),
        json!(["main", "helper", "completed", 1, "completed"])
    );
    world.run(&format!("logs {}/main", run["id"])).ok().prints("model.replied Done.");
    world.run(&format!("logs {}/mian", run["id"])).exits(1).says("did you mean `main`?");
    world.run(&format!("show {} --project other", run["id"])).exits(1).says("there is no run");
}

#[test]
fn runs_are_listed_newest_first_even_after_the_history_file_is_deleted() {
    let (_model, world) = hello();
    let (ended, queued) = (world.json("run hello"), world.json("run hello --detach"));

    assert_eq!(world.json("runs"), json!([queued, ended]));
    world.sh("rm data/history.redb");

    assert_eq!(world.json("runs --since 1h"), json!([queued, ended]));
    assert_eq!(world.json("runs --status succeeded"), json!([ended]));
    assert_eq!(world.json("runs --since 2100-01-01T00:00:00Z"), json!([]));
    world.run("runs").ok().prints(text(&ended["id"]));
}

#[test]
fn a_run_is_listed_though_its_launcher_hangs_up_before_any_engine_has_it() {
    let brokers = Brokers::one();
    let world = brokers.world("").with_pack("tasks.main.command = 'true'");
    let node = world.serve("--roles controller,history");
    world.run("publish pack").ok();
    let mut launcher = TcpStream::connect(node.url.strip_prefix("http://").unwrap()).unwrap();
    let (start, body) = ("POST /v1/projects/default/runs?wait=60s HTTP/1.1", r#"{"pack": "pack"}"#);
    let headers = format!("host: node\r\nauthorization: Bearer {TOKEN}\r\ncontent-length: {}", body.len());
    write!(launcher, "{start}\r\n{headers}\r\n\r\n{body}").unwrap();
    until("the launch", || brokers.writes_to(Store::Inboxes) > 0);

    drop(launcher);

    until("the run to be listed", || world.json("runs")[0]["status"] == "queued");
}

#[test]
fn a_flood_of_one_projects_webhooks_keeps_out_no_others() {
    let world = World::new();
    world.write("key", "the-secret-key");
    world.configure("[projects.a.secrets]\nkey.file = 'key'\n[projects.b.secrets]\nkey.file = 'key'");
    let node = world.serve("");
    let route = |project: &str| format!("/v1/projects/{project}/standing/s/webhook");
    let (address, body) = (node.url.strip_prefix("http://").unwrap(), "x".repeat(1 << 15));
    let mut flood = Vec::new();
    let mut hold_a_place = |bytes: usize| {
        let mut sender = TcpStream::connect(address).unwrap();
        write!(sender, "POST {} HTTP/1.1\r\nhost: node\r\ncontent-length: {bytes}\r\n\r\n", route("a"))
            .unwrap();
        flood.push(sender);
    };
    (0..127).for_each(|_| hold_a_place(1 << 20));

    until("the flood to fill its lane", || {
        hold_a_place(1 << 14);
        node.send("POST", &route("a"), &[], &body).status == 503
    });
    node.send("POST", &route("b"), &[], &body).problem(401);
    until("the stalled senders to be let go", || node.send("POST", &route("a"), &[], &body).status == 401);
}
