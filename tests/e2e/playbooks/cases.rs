//! `tenure init` and `tenure test`.

use super::*;

#[test]
fn init_starts_a_pack_that_passes_its_case_and_runs_without_a_key() {
    let world = World::new();

    assert_eq!(world.json("init 'my pack'")["name"], "my-pack");

    world.run("test 'my pack'").ok().prints("passed greets").prints("1 passed, 0 failed");
    assert!(!world.path("data").exists(), "a test leaves nothing among the user's runs");
    world.run("run 'my pack'").ok().prints("The greeting is in greeting.txt.");
    world.write("my pack/pack.toml", "mine");
    world.run("init 'my pack'").exits(1).says("exists already");
    assert_eq!(world.read("my pack/pack.toml"), "mine");
}

#[test]
fn a_case_gives_a_run_its_past_its_event_and_its_world_and_reaches_no_server() {
    let (server, model) = (WebServer::start(|_| Response::new(200, "")), Model::playing([]));
    let world = World::with(&model).with_pack(&format!(
        r#"
        record = "think"
        cursor = "look.cursor.next"
        params.team = {{}}
        agents.helper.tools = ["post", "user"]
        tasks.look = {{ history = 2, needs = ["gpu"], command = 'cp "$TENURE_INPUT" "$TENURE_OUTPUT"' }}
        tasks.note = {{ command = "echo seen > note" }}
        tasks.fetch = {{ network = true, command = "false" }}
        tasks.think = {{ after = ["fetch"], history = 1, agent = "helper", prompt = "{{{{ tasks.fetch.output.n }}}} left" }}
        [tools.post]
        input.type = "object"
        risk = "high"
        http = {{ url = "{}/{{{{ params.team }}}}", headers.authorization = "{{{{ secrets.token }}}}" }}
        "#,
        server.url()
    ));
    world.write(
        "pack/tests/whole.toml",
        r#"
        params.team = "ops"
        event = { subject = "ci.failed", data.job = 7 }
        cursor.next = 5
        history = [{ output = "first" }, { outcome = "timed_out" }, { output = "third" }]
        replies.fetch = [{ body.n = 3 }]
        replies.post = [{ when.to = "b", status = 404, body = "no b" }, { body = "sent" }]
        answers = { post = ["approve", "approve", { deny = "enough" }], ask_user = [{ answer = "yes" }] }
        scripts.helper = [
            { expect = "third", calls = [{ tool = "post", arguments.to = "a" }] },
            { expect = "sent", calls = [{ tool = "post", arguments.to = "b" }] },
            { expect = "no b", calls = [{ tool = "post", arguments.to = "c" }] },
            { expect = "enough", calls = [{ tool = "ask_user", arguments.question = "Stop?" }] },
            { expect = "yes", text = "Stopped." },
        ]

        [expect]
        cursor = 5
        diff.note.contains = "+seen"
        output.think = "Stopped."
        output.look.event.data.job = 7
        output.look.history.records = [{ outcome = "timed_out" }, { entry = { task = "think", output = "third" } }]
        calls.post = [{ body.to = "a", url.contains = "/ops" }, { arguments.to = "b" }]
        "#,
    );

    world.run("test pack").ok().prints("passed whole");

    assert_eq!((server.requests().len(), model.times_asked()), (0, 0));
}

#[test]
fn a_case_that_fails_says_where_it_and_the_run_parted() {
    let world = playbook(
        r#"
        agents.helper.tools = ["post", "user"]
        tools.post.http.url = "http://127.0.0.1:9"
        tasks.main = { agent = "helper", prompt = "Go." }
        "#,
    );
    for (name, case) in [
        ("right", "scripts.helper = [{ text = 'Yes.' }]\nexpect.output = 'Yes.'"),
        ("wrong", "scripts.helper = [{ text = 'No.' }]\nexpect.output = 'Yes.'"),
        ("astray", "scripts.helper = [{ expect = 'Halt.' }]"),
        ("unscripted", ""),
        (
            "misanswered",
            "scripts.helper = [{ calls = [{ tool = 'ask_user', arguments.question = 'Now?' }] }]\nanswers.ask_user = ['approve']",
        ),
        ("unplayed", "scripts.helper = [{ text = 'Yes.' }, { expect = 'More.' }]\nreplies.post = [{}]"),
        ("unreplied", "scripts.helper = [{ calls = [{ tool = 'post' }] }, { text = 'Yes.' }]"),
        ("unanswered", "scripts.helper = [{ calls = [{ tool = 'ask_user', arguments.question = 'Now?' }] }]"),
    ] {
        world.write(&format!("pack/tests/{name}.toml"), case);
    }

    world
        .run("test pack")
        .exits(1)
        .prints("passed right")
        .prints("FAILED wrong\n  output\n    expected \"Yes.\"\n    actual   \"No.\"")
        .prints("reply 1 of the script expects \"Halt.\"")
        .prints("add `[[scripts.helper]]`")
        .prints("add `[[replies.post]]`")
        .prints("main waits: the agent has a question")
        .prints("reply 2 of `scripts.helper` was never played")
        .prints("reply 1 of `replies.post` was never played")
        .prints("the answer about `ask_user` was refused")
        .prints("1 passed, 7 failed");

    let one = world.json_exiting(1, "test pack wrong");
    assert_eq!((&one["passed"], &one["failed"]), (&json!(0), &json!(1)));
    assert_eq!(
        one["cases"][0]["mismatches"],
        json!([{"what": "output", "expected": "Yes.", "actual": "No."}])
    );
}

#[test]
fn a_case_that_ends_waiting_first_lets_the_other_tasks_finish() {
    let world = playbook(
        r#"
        tools.pay = { command = "true", risk = "high" }
        tasks.pay.tool = "pay"
        tasks.slow.command = "sleep 3"
        "#,
    );
    world.write("pack/tests/waits.toml", "expect = { status = 'waiting', tasks.slow = 'passed' }");

    world.run("test pack").ok().prints("passed waits");
}

#[test]
fn a_mistake_in_a_case_is_told_before_any_runs() {
    let world = playbook("params.n.type = \"integer\"\ntasks.main.command = \"true\"");
    world.run("test pack").exits(2).says("the pack has no cases");

    for (case, cause) in [
        ("expect.tasks.mian = 'passed'", "there is no task `mian`"),
        ("expect.stats = 'failed'", "stats"),
        ("scripts.nobody = []", "there is no agent `nobody`"),
        ("files.'../x' = ''", "give a relative path"),
        ("\nparams.m = 1", "one.toml:2: there is no parameter `m`"),
        ("[params]\n\nn = 'one'", "one.toml:3: the parameter `n` cannot be"),
        ("", "give it under [params]"),
    ] {
        world.write("pack/tests/one.toml", case);
        world.run("test pack").exits(2).says("tests/one.toml").says(cause);
    }
    world.run("test pack two").exits(2).says("there is no case `two`");
}
