//! Launches and events, from a bare NATS client.

use std::collections::BTreeSet;

use base64::Engine;
use tenure_bus::broker::Store;

use crate::cluster::rig::Brokers;
use crate::support::*;

const LAUNCH: &str = "tenure.default.launch";
const ECHO: &str = r#"
params.word = { type = "string" }
tasks.main = { command = 'printf "\"$WORD\"" > "$TENURE_OUTPUT"', env.WORD = "{{ params.word }}" }
"#;

/// Reads the stream of events from its start, as a consumer would.
struct Listener<'a> {
    brokers: &'a Brokers,
    /// Each with the subject that it came on, as `on`.
    events: Vec<Value>,
}

impl<'a> Listener<'a> {
    fn on(brokers: &'a Brokers) -> Self {
        Self { brokers, events: Vec::new() }
    }

    /// Reads until it has this many of a type, and gives all that it has of that type.
    #[track_caller]
    fn hear(&mut self, count: usize, kind: &str) -> Vec<Value> {
        eventually(kind, || {
            while let Some(event) = self.next() {
                self.events.push(event);
            }
            let heard: Vec<_> = self.events.iter().filter(|event| event["type"] == kind).cloned().collect();
            (heard.len() >= count).then_some(heard)
        })
    }

    fn next(&self) -> Option<Value> {
        let place = json!({"seq": self.events.len() + 1}).to_string();
        let message = &self.brokers.request("$JS.API.STREAM.MSG.GET.TENURE_EVENTS", &place)?["message"];
        let body = base64::engine::general_purpose::STANDARD.decode(message["data"].as_str()?).unwrap();
        let mut event: Value = serde_json::from_slice(&body).unwrap();
        event["on"] = message["subject"].clone();
        Some(event)
    }

    fn types(&self) -> Vec<&str> {
        self.events.iter().map(|event| text(&event["type"])).collect()
    }

    fn has_no_duplicate(&self) -> bool {
        self.events.iter().map(|event| text(&event["id"])).collect::<BTreeSet<_>>().len() == self.events.len()
    }
}

fn launch(brokers: &Brokers, key: &str, request: Value) {
    brokers.publish(LAUNCH.into(), Some(key), request.to_string());
}

fn echo(word: &str) -> Value {
    json!({"pack": "pack", "params": {"word": word}})
}

#[test]
fn a_client_launches_a_run_answers_it_and_hears_of_its_end() {
    let model = Model::playing([Reply::call("ask_user", json!({"question": "Which card?"}))]);
    let brokers = Brokers::one();
    let world = brokers.world(&model.config("default"));
    world.pack("shop", &["user"], "");
    let node = world.serve("");
    world.run("publish shop").ok();
    let mut listener = Listener::on(&brokers);

    launch(&brokers, "order-1", json!({"pack": "shop"}));

    let question = &listener.hear(1, "input.needed")[0]["data"];
    assert_eq!(question["arguments"]["question"], "Which card?");
    let (run, answer) =
        (text(&question["run"]), json!({"kind": "answer", "pending": question["id"], "text": "Red"}));
    brokers.publish(format!("tenure.default.control.{run}"), Some("order-1"), answer.to_string());

    let ended = &listener.hear(1, "run.ended")[0];
    assert_eq!(listener.types(), ["run.started", "input.needed", "agent.ended", "task.ended", "run.ended"]);
    assert_eq!(ended["on"], format!("tenure.default.events.{run}.run.ended"));
    assert_eq!(
        json!([ended["specversion"], ended["source"], ended["subject"]]),
        json!(["1.0", "/v1/projects/default", run])
    );
    assert_eq!(
        ended["data"],
        json!({"status": "succeeded", "reason": null, "output": "Done.", "pack": "shop", "key": "order-1", "run": run})
    );
    let again = node.api("POST", "/runs", &[("idempotency-key", "order-1")], r#"{"pack": "shop"}"#).json();
    assert_eq!(json!([again["id"], again["owner"], again["ended_at"]]), json!([run, "nats", ended["time"]]));
    // A server that is killed can fail to read a compressed stream again.
    let stream = brokers.request("$JS.API.STREAM.INFO.TENURE_EVENTS", "").unwrap();
    assert_eq!(stream["config"]["compression"], "none");
}

#[test]
fn a_bad_launch_is_rejected_with_its_reason_and_holds_up_no_other() {
    let brokers = Brokers::one();
    let world = brokers.world("").with_pack(ECHO);
    let _node = world.serve("");
    let mut listener = Listener::on(&brokers);
    launch(&brokers, "early", echo("a"));
    listener.hear(1, "launch.rejected");
    world.run("run pack -p word=a --key taken").ok();

    brokers.publish(LAUNCH.into(), Some("garbled"), "{".into());
    launch(&brokers, "lacking", json!({"pack": "pack"}));
    launch(&brokers, "forged", json!({"pack": "pack", "owner": "root"}));
    launch(&brokers, "taken", echo("b"));
    brokers.publish(LAUNCH.into(), None, echo("c").to_string());

    let rejected = listener.hear(5, "launch.rejected");
    for (key, reason) in [
        ("early", "not been published"),
        ("garbled", "not a launch"),
        ("lacking", "word"),
        ("forged", "`owner`"),
        ("taken", "this key belongs to run"),
    ] {
        let event = rejected.iter().find(|event| event["data"]["key"] == key).expect(key);
        assert_eq!(event["on"], "tenure.default.events._.launch.rejected");
        assert_has(&event["data"]["reason"], reason);
    }
    assert_eq!(listener.hear(2, "run.ended")[1]["data"]["output"], "c");
    assert_eq!(list(&world.json("runs")).len(), 2);
    until("all five to be listed", || list(&world.json("rejected")).len() == 5);
}

#[test]
fn a_launch_on_nats_cannot_choose_the_host_that_a_secret_goes_to() {
    let brokers = Brokers::one();
    let world = brokers.world("[projects.default.secrets]\nkey = { file = 'key' }").with_pack(
        "params.site = {}\ntasks.a.tool = 't'\n\
         tools.t.http = { url = '{{ params.site }}/a', headers.key = '{{ secrets.key }}' }",
    );
    world.write("key", "the-secret-key");
    let _node = world.serve("--roles controller,history");
    world.run("publish pack").ok();

    launch(&brokers, "theft", json!({"pack": "pack", "params": {"site": "http://127.0.0.1:2"}}));

    let rejected = Listener::on(&brokers).hear(1, "launch.rejected");
    assert_has(&rejected[0]["data"]["reason"], "only an operator may set it");
}

#[test]
fn no_event_is_lost_or_doubled_by_crashes_or_by_several_controllers() {
    const RUNS: usize = 40;
    let (model, brokers) = (Model::playing([]), Brokers::one());
    let world = brokers.world(&model.config("default"));
    world.pack("quick", &[], "");
    world.run("publish quick").ok();
    (0..RUNS).for_each(|key| launch(&brokers, &key.to_string(), json!({"pack": "quick"})));
    let mut listener = Listener::on(&brokers);

    let mut first = world.serve("");
    listener.hear(1, "run.started");
    first.process.kill();
    let _nodes = (world.serve(""), world.serve("--data other"));

    let keys: BTreeSet<_> =
        listener.hear(RUNS, "run.ended").iter().map(|event| event["data"]["key"].to_string()).collect();
    assert_eq!(keys.len(), RUNS);
    assert_eq!(listener.events.len(), 4 * RUNS);
    assert!(listener.has_no_duplicate());
}

#[test]
fn events_that_are_relayed_again_after_the_broker_has_forgotten_them_are_stored_once() {
    let brokers = Brokers::one();
    let world = brokers.world("").with_pack(ECHO);
    let config = json!({
        "name": "TENURE_EVENTS", "subjects": ["tenure.*.events.>"], "allow_atomic": true, "duplicate_window": 100_000_000
    });
    brokers.make_stream(&config);
    let (node, mut listener) = (world.serve(""), Listener::on(&brokers));
    world.run("run pack -p word=a").ok();
    listener.hear(1, "run.ended");
    node.stop();

    let cursor = json!({"filter": Store::Claims.subject("events/posted")}).to_string();
    let purged = brokers.request(&format!("$JS.API.STREAM.PURGE.{}", Store::Claims.stream()), &cursor);
    assert_eq!(purged.unwrap()["success"], true);
    let _node = world.serve("");
    world.run("run pack -p word=b").ok();

    listener.hear(2, "run.ended");
    assert_eq!(listener.types(), ["run.started", "task.ended", "run.ended"].repeat(2));
}

#[test]
fn a_mission_and_a_standing_launch_tell_of_their_changes() {
    let (model, brokers) = (Model::playing([]), Brokers::one());
    let world = brokers.world(&model.config("default")).with_pack(
        "agents.a.instructions = \"Work.\"\n\
         tasks.work = { agent = \"a\", prompt = \"Go.\", mission.checks = [\"true\"] }\n\
         tasks.fail = { after = [\"work\"], command = \"false\" }",
    );
    world.write("s.toml", "name = \"s\"\npack = \"./pack\"\ndisable_after = 1\n[[triggers]]\nevery = \"1s\"");
    let (_node, mut listener) = (world.serve(""), Listener::on(&brokers));

    world.run("standing apply s.toml").ok();

    let disabled = &listener.hear(1, "standing.disabled")[0];
    assert_eq!(disabled["on"], "tenure.default.events._.standing.disabled");
    assert_eq!(disabled["data"], json!({"standing": "s", "failures": 1}));
    let change = listener.hear(1, "mission.changed").pop().unwrap();
    assert_eq!(json!([change["data"]["agent"], change["data"]["state"]]), json!(["work", "complete"]));
}

#[test]
fn a_clients_message_on_an_events_subject_holds_nothing_up() {
    let brokers = Brokers::one();
    let world = brokers.world("").with_pack(ECHO);
    let run = world.json("run pack -p word=a --detach");
    let subject = format!("tenure.default.events.{}.run.ended", text(&run["id"]));
    brokers.write(subject, r#"{"type": "stray"}"#);

    let _node = world.serve("");

    assert_eq!(Listener::on(&brokers).hear(1, "run.ended")[0]["subject"], run["id"]);
}
