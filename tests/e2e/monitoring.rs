//! Watching nodes: through the broker, by Prometheus, in logs and traces, and with `doctor`.

use crate::cluster::rig::Brokers;
use crate::support::*;

fn metric(node: &Node, series: &str) -> Option<f64> {
    let page = node.send("GET", "/metrics", &[], "").body;
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn each_node_tells_how_it_stands_through_the_broker() {
    let (gate, brokers) = (Gate::default(), Brokers::one());
    let model = Model::playing([Reply::text("At last.").held_at(&gate)]);
    let world =
        brokers.world(&format!("{}\n[engine]\nslots = 7\nlabels = [\"gpu\"]", model.config("default")));
    world.pack("slow", &[], "");
    assert_eq!(world.json("nodes"), json!([]));
    let front = world.serve("--roles controller,history --node front");
    let run = world.json("run slow --detach");
    until("the launch to be queued", || metric(&front, "tenure_queue_depth") == Some(1.0));
    until("history to count it", || {
        metric(&front, r#"tenure_runs{project="default",status="queued"}"#) == Some(1.0)
    });

    let mut back = world.serve("--roles engine --node back --data back");
    gate.wait_for(1);

    let nodes = eventually("both to answer", || Some(world.json("nodes")).filter(|all| list(all).len() == 2));
    let fields = |node: &Value| {
        ["name", "roles", "slots", "slots_busy", "labels", "queue_depth"].map(|field| node[field].clone())
    };
    assert_eq!(json!(fields(&nodes[0])), json!(["back", ["engine"], 7, 1, ["gpu"], 0]));
    assert_eq!(json!(fields(&nodes[1])), json!(["front", ["controller", "history"], 0, 0, [], 0]));
    assert!(nodes[0]["claims"].as_u64() >= Some(1) && nodes[0]["lease_age_ms"].is_u64(), "{nodes}");
    assert!(nodes[0]["projection_lag"].is_null() && nodes[1]["projection_lag"].is_u64(), "{nodes}");
    world.run("nodes").ok().prints("1/7");
    front.send("GET", "/v1/nodes", &[], "").problem(401);

    let ask = |verb| brokers.request(&format!("$SRV.{verb}.tenure.{}", text(&nodes[0]["id"])), "").unwrap();
    assert_eq!(ask("PING")["metadata"]["node"], "back");
    assert_eq!(ask("INFO")["type"], "io.nats.micro.v1.info_response");
    assert_eq!(ask("STATS")["endpoints"][0]["data"]["slots_busy"], 1);

    gate.open();
    world.run(&format!("wait {}", run["id"])).ok();
    assert_eq!(metric(&back, r#"tenure_runs_ended_total{status="succeeded"}"#), Some(1.0));
    assert_eq!(metric(&back, r#"tenure_model_tokens_total{kind="input"}"#), Some(Model::USAGE.0 as f64));
    back.process.kill();
    assert_eq!(list(&world.json("nodes")).len(), 1);

    brokers.server(0).process.kill();
    assert_eq!(metric(&front, "tenure_broker_up"), Some(0.0));
}

#[test]
fn a_node_logs_json_to_its_last_word() {
    let world = World::new();
    let mut node = world.spawn("serve --listen 127.0.0.1:0 --log-format json");
    node.wait_to_say("listening on");
    let second = world.tenure("serve --listen 127.0.0.1:0").env("TENURE_LOG_FORMAT", "json").run().exits(1);
    node.signal(Signal::TERM);

    let lines =
        |log: &str| log.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let (log, complaint) = (lines(&node.wait().ok().stderr), &lines(&second.stderr)[0]);
    assert!(log.iter().all(|line| line["timestamp"].is_string() && line["message"].is_string()), "{log:?}");
    assert_eq!(complaint["level"], "ERROR");
    assert_has(&complaint["fix"], "--data");
}

#[test]
fn one_trace_covers_a_run_whose_node_was_killed() {
    let (gate, tools, brokers) = (Gate::default(), ToolServer::start(), Brokers::one());
    let model =
        Model::playing([Reply::call("pay", json!({"cents": 4711})), Reply::text("Paid.").held_at(&gate)]);
    let collector = WebServer::start(|_| Response::json(200, &json!({})));
    let world = brokers.world(&model.config("default"));
    world.pack("shop", &["pay"], &tools.tool("pay", "external"));
    let serve = |options: &str| {
        let serve = world.tenure(&format!("serve --listen 127.0.0.1:0 {options}"));
        let serve = serve.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
        Node::start(serve.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20a+b="))
    };
    let mut east = serve("--node east");
    let run = world.json("run shop --detach");
    gate.wait_for(1);

    east.process.kill();
    gate.open();
    let _west = serve("--node west");

    let request = eventually("the trace", || collector.requests().pop());
    assert_eq!((&*request.path, request.header("authorization")), ("/v1/traces", "Basic a+b="));
    assert_lacks(request.text(), "cents");
    let body = request.json();
    let spans = list(&body["resourceSpans"][0]["scopeSpans"][0]["spans"]);
    let describe = |span: &Value| {
        assert_eq!(span["traceId"], text(&run["id"]).replace('-', ""));
        let parent = spans.iter().find(|parent| parent["spanId"] == span["parentSpanId"]);
        let told = ["tenure.node", "error.type", "gen_ai.usage.input_tokens"];
        let facts = list(&span["attributes"]).iter().filter(|fact| told.contains(&text(&fact["key"])));
        let facts = facts.flat_map(|fact| fact["value"].as_object().unwrap().values());
        let words: Vec<_> = [&span["name"]].into_iter().chain(facts).map(text).collect();
        format!("{} > {}", parent.map_or("", |parent| text(&parent["name"])), words.join(", "))
    };
    let mut described: Vec<_> = spans.iter().map(describe).collect();
    described.sort();
    assert_eq!(
        described,
        [
            " > invoke_workflow shop",
            "invoke_agent helper > attempt, east, abandoned",
            "invoke_agent helper > attempt, west",
            "invoke_agent helper > chat default, 100",
            "invoke_agent helper > chat default, 100",
            "invoke_agent helper > chat default, abandoned",
            "invoke_agent helper > execute_tool pay",
            "invoke_workflow shop > task main",
            "task main > invoke_agent helper",
        ]
    );
}

/// How a check came out, with its detail and fix.
#[track_caller]
fn finding(findings: &Value, check: &str) -> String {
    let found = list(findings).iter().find(|finding| finding["check"] == check).expect(check);
    format!("{}: {} {}", text(&found["status"]), found["detail"], found["fix"])
}

#[test]
fn doctor_passes_a_sound_laptop_and_says_how_to_mend_what_is_not() {
    let model = Model::playing([]);
    let world = World::with(&model);
    world.run("doctor").ok().prints("openai-chat/default replies").prints("git version");
    assert!(!world.path("data").exists());

    let locked = WebServer::start(|_| Response::json(401, &json!({"error": {"message": "Wrong key."}})));
    let entry = |name| {
        format!("[models.{name}]\napi = \"openai-chat\"\nmodel = \"m\"\nbase_url = \"{}\"", locked.url())
    };
    world.configure(&format!("{}\n{}\napi_key.env = \"NO_KEY\"", entry("locked"), entry("keyless")));
    world.configure("[sandbox]\nkind = \"none\"\n[projects.acme.secrets]\ngithub.env = \"NO_TOKEN\"");
    let findings = world.tenure("doctor --json").env("PATH", world.path("home")).run().exits(1).json();

    for (check, status, fix) in [
        ("broker", "ok", "null"),
        ("sandbox", "warning", "install bubblewrap"),
        ("git", "failed", "install git 2.34"),
        ("model default", "ok", "null"),
        ("model locked", "failed", "`api_key` under [models.locked]"),
        ("model keyless", "failed", "the variable NO_KEY"),
        ("secret github", "failed", "the variable NO_TOKEN"),
    ] {
        assert_has(finding(&findings, check), &format!("{status}: "));
        assert_has(finding(&findings, check), fix);
    }
}

#[test]
fn doctor_checks_an_outside_brokers_sync_and_replicas() {
    let world = World::new();
    let monitored = |more: &str| {
        let mut broker = Broker::with(&format!("http: \"127.0.0.1:-1\"\n{more}"));
        let log = broker.process.so_far().stderr;
        let address = log.split_once("http monitor on ").unwrap().1.lines().next().unwrap().to_owned();
        let options = format!("--nats {} --monitor http://{address}", broker.url());
        (broker, options)
    };
    let (mut broker, options) = monitored("");
    assert_has(finding(&world.json(&format!("doctor {options}")), "sync"), "ok: ");
    let findings = world.json(&format!("doctor --nats {}", broker.url()));
    assert_has(finding(&findings, "sync"), "--monitor");
    assert_has(finding(&findings, "replicas"), "the only copy");
    broker.process.kill();
    assert_has(finding(&world.json_exiting(1, &format!("doctor {options}")), "broker"), "cannot connect");

    let (_careless, options) = monitored("jetstream: { store_dir: \".\" }");
    assert_has(
        finding(&world.json_exiting(1, &format!("doctor {options}")), "sync"),
        "sync_interval: always",
    );

    let brokers = Brokers::three();
    let replicas = || {
        let findings = world.run(&format!("doctor --json --nats {}", brokers.url())).json();
        list(&findings)
            .iter()
            .find(|finding| finding["check"] == "replicas")
            .map(|found| found["status"].clone())
    };
    until("all replicas to be current", || replicas() == Some(json!("ok")));
    brokers.server(2).process.kill();
    until("a replica to be missed", || replicas() == Some(json!("failed")));
}
