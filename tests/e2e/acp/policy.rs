//! What an outside agent may do, whether it asks or not.

use super::*;

#[test]
fn what_policy_refuses_is_not_done_and_the_agent_is_told_why() {
    let read = Reply::call("read_file", json!({"path": "secrets/key"}));
    let model = Model::playing([Reply::shell("touch made"), read, write("../outside", "x")]);
    let world = world_of(&model, "");
    world.pack("pack", &["files"], "deny_paths = ['secrets/**']");

    let run = world.json("run pack");

    let reasons = ["Begin.", "lack `shell`", "off limits", "outside the workspace"];
    assert_each_has(&prompts(&model.last_chat()), &reasons);
    assert_eq!(story(&world, &run, &["call.", "files."]), ["call.withheld"; 3]);
}

#[test]
fn the_sandbox_holds_an_agent_that_never_asks() {
    let model = Model::playing([Reply::shell("cat open secrets/key ../annex/session; touch made")]);
    let world = world_of(&model, "TRAITS = 'bold'");
    let keys = "profile = 'read'\ndeny_paths = ['secrets/**']\n[workspace]\ndir = 'start'";
    world.pack("pack", &["files"], keys);
    world.write("pack/start/open", "for all");
    world.write("pack/start/secrets/key", "for nobody");

    let run = world.json("run pack");

    let result = &model.last_chat().results()[0];
    for part in ["for all", "secrets/key: No such file", "session: No such file", "Read-only file system"] {
        assert_has(result, part);
    }
    assert_eq!(world.events(&run, "call.started")[0]["data"]["asked"], false);
    world.run("run pack --dry-run").exits(1).prints("a dry run cannot hold back");
    assert_eq!(model.times_asked(), 2);
}

#[test]
fn a_person_approves_and_denies_its_commands_while_it_waits() {
    let model = Model::playing([Reply::shell("echo one"), Reply::shell("echo two")]);
    let world = world_of(&model, "");
    world.pack("pack", &["shell"], "");
    let stage = world.stage();
    let request = |command: &str| {
        let run = stage.when(|run| run["pending"][0]["arguments"]["input"]["command"] == command);
        assert_eq!((&run["status"], &run["pending"][0]["kind"]), (&json!("waiting"), &json!("approval")));
        run["pending"][0]["id"].clone()
    };

    stage.run(&format!("approve {}", request("echo one"))).ok();
    stage.run(&format!("deny {} 'One is enough.'", request("echo two"))).ok();

    stage.when_it_is("succeeded");
    let (first, last) = (&model.chats()[0], model.last_chat());
    assert_eq!((last.results(), &last.body["process"]), (vec!["one\n".to_owned()], &first.body["process"]));
    assert_each_has(&prompts(&last), &["Begin.", "One is enough."]);
}

#[test]
fn an_approval_outlasts_the_process_that_asked_for_it() {
    let deploy = || Reply::shell("cat note");
    let model = Model::playing([write("note", "kept"), deploy(), deploy()]);
    let world = world_of(&model, "");
    world.pack("pack", &["files", "shell"], "");

    let run = world.json_exiting(3, "run pack");
    until("every process to end", || world.processes() == 0);
    assert_eq!(world.json_exiting(3, &format!("wait {}", run["id"]))["pending"], run["pending"]);
    world.run(&format!("approve {}", run["pending"][0]["id"])).ok();
    let run = world.json(&format!("wait {}", run["id"]));

    assert_eq!(
        (model.last_chat().results(), attempts(&run)),
        (vec!["".into(), "kept".into()], vec!["completed"])
    );
    assert_each_has(&prompts(&model.last_chat()), &["Begin.", "was approved by a person"]);
    assert_eq!(story(&world, &run, &["approval.", "session."]), ["approval.asked", "session.resumed"]);
}

#[test]
fn its_key_reaches_its_provider_and_neither_the_journal_nor_a_kept_file() {
    const KEY: &str = "zQ7+vK2/xW9jR4=pL8";
    let model = Model::playing([
        Reply::shell(&format!("echo $KEY {KEY}")).with("content", json!(KEY)),
        Reply::shell("echo $KEY > leak"),
        Reply::text(format!("It is {KEY}")),
    ]);
    let world = world_of(&model, "KEY = { file = 'key' }");
    world.write("key", KEY);
    world.pack("pack", &["shell"], TRUSTING);

    let run = world.json("run pack");

    assert_eq!(model.last_chat().request.header("x-api-key"), KEY);
    assert_has(&prompts(&model.last_chat())[1], "changes to files were undone");
    assert_eq!(world.events(&run, "call.ended")[0]["text"], "[redacted] [redacted]\n");
    assert_eq!(run["agents"][0]["checkpoints"], 0);
    assert_lacks(world.run(&format!("logs {} --json", run["id"])).ok().all(), KEY);
    world.texts_in("data").into_iter().for_each(|text| assert_lacks(text, KEY));
}

#[test]
fn a_request_that_can_only_be_allowed_always_is_refused() {
    let model = Model::playing([Reply::shell("touch made")]);
    let world = world_of(&model, "TRAITS = 'greedy'");
    world.pack("pack", &["shell"], "network = true");

    let run = world.json("run pack");

    assert_each_has(&prompts(&model.last_chat()), &["Begin.", "no way to allow just this call"]);
    assert_eq!(story(&world, &run, &["call.", "files."]), ["call.withheld"]);
}

#[test]
fn through_a_relay_its_provider_gets_the_key_and_its_commands_only_a_stand_in() {
    const KEY: &str = "zQ7+vK2/xW9jR4=pL8";
    let ask = |key: &str, path: &str| {
        let request =
            format!("r.Request(os.environ['MODEL_URL'] + '{path}', b'{{}}', {{'x-api-key': {key}}})");
        Reply::shell(&format!("python3 -c \"import os, urllib.request as r; r.urlopen({request})\""))
    };
    let model = Model::playing([
        Reply::shell("env"),
        ask("'a guess'", ""),
        ask("os.environ['KEY']", "/../../../admin"),
    ]);
    let world = World::new();
    let entry = outsider(&model, "KEY = '{{ api_key }}'").replace(&model.url(), "{{ base_url }}");
    world.configure(&format!("{entry}\nbase_url = '{}'\napi_key = {{ file = 'key' }}", model.url()));
    world.write("key", KEY);
    world.pack("pack", &["shell"], TRUSTING);

    world.run("run pack").ok();

    let chat = model.last_chat();
    assert_eq!((chat.request.header("x-api-key"), model.times_asked()), (KEY, 4));
    assert_each_has(&chat.results(), &["KEY=stand-in-", "HTTP Error 401", "HTTP Error 404"]);
    assert_lacks(&chat.body, KEY);
}
