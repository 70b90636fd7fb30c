//! Bad packs, configs, parameters and usage: each exits 2, and says where, why and what to do.

use crate::support::*;

#[test]
fn a_mistake_in_a_pack_is_told_with_its_file_line_cause_and_fix() {
    let world = World::new();
    for (more, place_and_cause, fix) in [
        ("modle = \"a\"", "pack.toml:8: there is no key `modle`", "did you mean `model`?"),
        ("profile = \"wirte\"", "pack.toml:8: there is no choice `wirte`", "did you mean `write`?"),
        ("timeout = \"soon\"", "pack.toml:8: ", "90s"),
        ("model = \"open", "pack.toml:8: ", "fix: "),
        ("script = \"script.toml\"", "script.toml:2: there is no key `txt`", "did you mean `text`?"),
        ("[tools.pay]\nhttp = { url = \"example.com\" }", "pack.toml:9: the URL is not valid", "https://"),
        ("[tools.pay]\ncommand = [\"{{ params.x }}\"]", "pack.toml:9: there is no parameter `x`", "declare"),
    ] {
        world.pack("bad", &[], more);
        world.write("bad/script.toml", "[[replies]]\ntxt = \"Hello.\"");
        for command in ["check", "publish", "run"] {
            let said = world.run(&format!("{command} bad")).exits(2).says(&format!("bad/{place_and_cause}"));
            assert_eq!(said.says(fix).stdout, "");
        }
    }
    world.run("run ./nowhere").exits(2).says("there is no pack.toml here");
    world.write("bad/pack.toml", b"name = \"a\"\n# \xff");
    world.run("check bad").exits(2).says("bad/pack.toml:2: this is not UTF-8");
}

#[test]
fn a_mistake_in_a_config_is_told_with_its_file_line_cause_and_fix() {
    let world = World::new();
    for (config, cause, fix) in [
        ("[engine]\nslot = 1", "there is no key `slot`", "did you mean `slots`?"),
        ("[engine]\nslots = 0", "invalid value", "fix: write"),
        ("[models.a]\napi = \"openai\"", "there is no choice `openai`", "openai-chat"),
        ("[models.a]\nbase_url = \"localhost:80\"", "this is not a web address", "http://"),
        ("[models.a]\nheaders = { X-Api-Key = \"hunter2\" }", "a config says where a secret is", "{ env = "),
        ("[models.a]\nheaders = { \"a b\" = \"c\" }", "`a b` is not a header's name", "use letters"),
        ("[models.a]\nheaders = { a = 1 }", "the value for `a` is not text", "quotes"),
        ("[models.a]\nbody = { max_tokens = 9 }", "`body` cannot set `max_tokens`", "`max_output_tokens`"),
        ("[projects.a.secrets]\nbank = \"hunter2\"", "a config says where a secret is", "{ env = "),
    ] {
        world.write("config.toml", config);
        let said = world.run("serve --listen 127.0.0.1:0").exits(2).says(&format!("config.toml:2: {cause}"));
        assert_lacks(said.says(fix).all(), "hunter2");
    }
    world.run("runs --config nowhere.toml").exits(2).says("nowhere.toml: cannot read the config");
}

#[test]
fn a_launch_that_could_never_work_is_refused_and_leaves_no_run() {
    let model = Model::playing([]);
    let world = World::with(&model);
    world.configure("[limits]\nparams_bytes = 20");
    world.pack("sum", &[], "[params.count]\ntype = \"integer\"\nchoices = [1, 2]");
    world.pack("bank", &["shell"], "env = { KEY = \"{{ secrets.bank }}\" }");

    for (launch, cause, fix) in [
        ("sum", "the parameter `count` is missing", "-p count=VALUE"),
        ("sum -p cuont=1", "there is no parameter `cuont`", "did you mean `count`?"),
        ("sum -p count=many", "cannot be \"many\"", "give a whole number"),
        ("sum -p count=3", "cannot be \"3\"", "give one of [1,2]"),
        ("sum -p count=1 -p count=2", "`count` is given twice", "keep one"),
        ("sum -p count=11111111111111111111", "past the limit of 20", "params_bytes"),
        ("sum -p count", "count", "write NAME=VALUE"),
        ("sum -p count=1 --model nobody", "there is no model `nobody`", "[models.nobody]"),
        ("sum -p count=1 --key ''", "the key cannot be used", "give 1 to"),
        ("sum -p count=1 --workspace nowhere", "nowhere", "give --workspace a folder"),
        ("bank", "the secret `bank` has no value", "[projects.default.secrets]"),
    ] {
        world.run(&format!("run {launch}")).exits(2).says(cause).says(fix);
    }
    assert_eq!(world.json("runs"), json!([]));
}

#[test]
fn a_pack_or_a_cursor_past_its_limit_is_refused_with_the_limits_name() {
    let world = World::new().with_pack(
        r#"cursor = "main"
        tasks.main.command = 'echo "[$(seq -s , 99)]" > "$TENURE_OUTPUT"'"#,
    );
    world.write("pack/notes.txt", "x".repeat(1000));
    for (limit, code) in [("pack_files = 1", 2), ("pack_bytes = 1000", 2), ("cursor_bytes = 100", 1)] {
        world.write("limits.toml", format!("[limits]\n{limit}"));
        let said = world.run("run pack --config limits.toml").exits(code);
        assert_has(said.all(), limit.split(' ').next().unwrap());
    }
}

#[test]
fn a_template_that_runs_away_fails_its_task_and_holds_up_no_other_run() {
    let endless = format!(
        "{{% set a, b = [1], [1] %}}{}{{{{ a == b }}}}",
        "{% set a, b = [a, a], [b, b] %}".repeat(60)
    );
    let world = World::new().with_pack(&format!("tasks.main = {{ command = ['echo', '{endless}'] }}"));
    world.write("quick/pack.toml", "name = 'quick'\ntasks.main.command = 'true'");
    let serve = world.tenure("serve --listen 127.0.0.1:0").env("TENURE_TOKEN", TOKEN);
    let node = Node::start(serve.env("TOKIO_WORKER_THREADS", "1"));
    let slow = text(&world.json("run pack --detach")["id"]).to_owned();

    world.run("run quick").ok();

    assert_eq!(node.get(&format!("/runs/{slow}")).json()["ended_at"], Value::Null);
    assert_has(&world.json_exiting(1, &format!("wait {slow}"))["reason"], "the limit of 10 seconds");
}

#[test]
fn bad_usage_exits_2() {
    let world = World::new();
    for line in ["", "rnu hello", "show 7", "resolve", "runs --status asleep", "runs --project a.b"] {
        assert_ne!(world.run(line).exits(2).stderr, "");
    }
}

#[test]
fn files_with_a_byte_order_mark_and_crlf_work_as_any_other() {
    let model = Model::playing([Reply::call("greet", json!({}))]);
    let world = World::with(&model);
    world.configure("api_key = { file = \"key\" }");
    world.write("key", "the-model-key\n");
    world.pack("hello", &["greet"], "[tools.greet]\ncommand = '''\nprintf a\nprintf b\n'''");
    for file in ["config.toml", "key", "hello/pack.toml"] {
        world.write(file, format!("\u{feff}{}", world.read(file).replace('\n', "\r\n")));
    }

    world.run("run hello").ok();

    assert_eq!(model.last_chat().results(), ["ab"]);
    assert_eq!(model.last_chat().request.header("authorization"), "Bearer the-model-key");
}

#[test]
fn with_json_a_refusal_is_one_document_too() {
    let world = World::new();
    for (line, code, cause) in [
        ("show 00000000-0000-0000-0000-000000000000", 1, "there is no run"),
        ("check nowhere", 2, "nowhere"),
        ("show", 2, "<RUN>"),
    ] {
        let refusal = world.run(&format!("{line} --json")).exits(code).says(cause).json();
        assert_has(&refusal["error"], cause);
        assert!(!text(&refusal["fix"]).is_empty());
    }
}
