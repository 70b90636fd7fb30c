//! An outside agent does a pack's work.

use super::*;

#[test]
fn its_calls_become_events_and_its_files_a_diff() {
    let model = Model::playing([
        write("note", "hello\n").with("content", json!("First a note.")),
        Reply::shell("cat note"),
        Reply::text("It says hello."),
    ]);
    let world = world_of(&model, "");
    world.configure("model = 'large'\nprice = { input = 1000.0, output = 0.0 }");
    world.pack("pack", &["files", "shell"], TRUSTING);

    let run = world.json("run pack");

    assert_eq!((&run["output"], &run["agents"][0]["turns"]), (&json!("It says hello."), &json!(1)));
    assert_eq!((&run["usage"]["input_tokens"], &run["usage"]["usd"]), (&json!(300), &json!(0.3)));
    assert_eq!(prompts(&model.last_chat()), ["Help.\n\nBegin."]);
    assert_eq!(
        (&model.last_chat().body["model"], &run["agents"][0]["model"]),
        (&json!("large"), &json!("acp/large"))
    );
    let calls = ["call.started", "call.ended", "call.started", "call.ended"];
    assert_eq!(story(&world, &run, &["call."]), calls);
    assert_eq!(world.events(&run, "model.said")[0]["text"], "First a note.");
    assert_eq!(world.events(&run, "call.started")[0]["data"]["arguments"]["paths"], json!(["note"]));
    assert_eq!(world.events(&run, "call.ended")[1]["text"], "hello\n");
    world.run(&format!("diff {}", run["id"])).ok().prints("+hello");
    assert!(!world.has_workspace_with("session"));
    until("every process to end", || world.processes() == 0);
}

#[test]
fn a_mission_goes_on_in_the_same_session_and_its_reviewer_is_an_outside_agent_too() {
    let verdict = "It is there.\n```call finish\n{\"status\": \"complete\", \"findings\": \"Fine.\"}\n```";
    let replies = [Reply::text("Done already."), write("proof", "x"), Reply::text("Now it is.")];
    let model = Model::deciding(move |chat| match chat.prompt().starts_with("Review.") {
        true => Reply::text(verdict),
        false => replies[chat.turns()].clone(),
    });
    let world = world_of(&model, "").with_pack(
        "[agents.fixer]\ntools = ['files']\n[agents.judge]\ninstructions = 'Review.'\n\
         [tasks.main]\nagent = 'fixer'\nprompt = 'Prove it.'\n\
         mission = { checks = ['test -e proof'], completion = 'judge' }",
    );

    let run = world.json("run pack");

    assert_eq!(agent(&run, "main")["mission"]["state"], "complete");
    let chats = model.chats();
    assert_each_has(&prompts(&chats[2]), &["Prove it.", "the check `test -e proof` failed"]);
    assert_has(chats[3].prompt(), "+x");
}

#[test]
fn it_calls_the_packs_own_tools_by_ending_its_reply_with_them() {
    let call = |tool: &str, arguments: &str| Reply::text(format!("```call {tool}\n{arguments}\n```"));
    let model =
        Model::playing([call("pay", "{}"), call("finish", "{}"), call("finish", r#"{"paid": true}"#)]);
    let (world, tools) = (world_of(&model, ""), ToolServer::start());
    let world = world.with_pack(&format!(
        "[agents.clerk]\ntools = ['files', 'pay']\n[tasks.main]\nagent = 'clerk'\nprompt = 'Pay.'\n\
         output = {{ type = 'object', required = ['paid'] }}\n{}risk = 'high'",
        tools.tool("pay", "external")
    ));

    let run = world.json_exiting(3, "run pack");
    world.run(&format!("approve {}", run["pending"][0]["id"])).ok();

    assert_eq!(world.json(&format!("wait {}", run["id"]))["output"], json!({"paid": true}));
    assert_eq!(tools.times_by_key("pay"), [1]);
    assert_each_has(
        &prompts(&model.last_chat()),
        &["- `pay`: Does it.", "pay done", "\"paid\" is a required"],
    );
    assert_lacks(model.last_chat().prompt(), "read_file");
}

#[test]
fn a_series_hands_it_the_history_of_earlier_runs() {
    let model = Model::deciding(|chat| {
        Reply::text(format!("Seen before: {}", chat.prompt().contains("Seen before")))
    });
    let world = world_of(&model, "").with_pack(
        "record = 'main'\n[agents.watcher]\n[tasks.main]\nagent = 'watcher'\nprompt = 'Look.'\nhistory = 3",
    );
    world.write("standing.toml", "name = 'watch'\npack = './pack'");
    world.run("standing apply standing.toml").ok();

    let outputs = [(); 2].map(|()| world.json("standing fire watch")["output"].clone());

    assert_eq!(outputs, ["Seen before: false", "Seen before: true"]);
}

#[test]
fn a_fork_goes_from_an_outside_agent_to_a_provider_and_back() {
    let (model, provider) = (Model::playing([write("note", "x"), Reply::text("Noted.")]), Model::playing([]));
    let world = world_of(&model, "");
    world.configure(&provider.config("provider"));
    world.pack("pack", &["files"], "");

    let first = world.json("run pack");
    let second = world.json(&format!("fork {} --turn 1 --message More. --model provider", first["id"]));
    world.json(&format!("fork {} --turn 2 --message Last. --model default", second["id"]));

    let said = Vec::from_iter(provider.last_chat().messages("assistant").cloned());
    assert_eq!(said, [json!({"role": "assistant", "content": "Noted."})]);
    for part in ["Help.", "Begin.", "[agent] Noted.", "[told] More.", "[agent] Done.", "Last."] {
        assert_has(model.last_chat().prompt(), part);
    }
}

#[test]
fn it_goes_on_after_a_limit_of_its_own_until_the_budget_is_spent() {
    let model = Model::deciding(|_| Reply::text("More to do.").with("stop", json!("max_turn_requests")));
    let world = world_of(&model, "");
    world.pack("pack", &[], "limits = { turns = 3 }");

    let run = world.run("--json run pack").json();

    assert_has(&run, "turns");
    assert_each_has(&prompts(&model.last_chat()), &["Begin.", "a limit of its own", "a limit of its own"]);
    assert_eq!(model.times_asked(), 3);
}

#[test]
fn mistakes_in_its_config_are_named() {
    let model = Model::playing([]);
    for (config, code, said) in [
        ("[models.default]\napi = 'acp'".to_owned(), 2, "needs `command`"),
        ("[models.default]\napi = 'acp'\ncommand = []".into(), 2, "needs `command`"),
        (outsider(&model, "") + "\nbase_url = 'http://127.0.0.1'", 2, "needs `api_key` too"),
        (outsider(&model, "") + "\nstream = true", 2, "no use for `stream`"),
        (model.config("default") + "\ncommand = ['x']", 2, "no use for `command`"),
        (outsider(&model, "OPENAI_API_KEY = 'sk-1'"), 2, "never holds it"),
        (outsider(&model, "KEY = { env = 'UNSET' }"), 2, "the variable UNSET"),
        (outsider(&model, "") + "\nmodel = 'vast'", 1, "does not take the model `vast`"),
        (outsider(&model, "") + "\nauth_method = 'key'", 3, "refused the key"),
        (
            "[models.default]\napi = 'acp'\ncommand = ['no-such-agent']".into(),
            1,
            "cannot run `no-such-agent`",
        ),
    ] {
        let world = World::new();
        world.configure(&config);
        world.pack("pack", &[], "");
        assert_has(world.run("run pack").exits(code).all(), said);
    }
    assert_eq!(model.times_asked(), 0);
}

#[test]
fn a_file_that_it_edits_is_kept_even_if_git_ignores_it() {
    let model = Model::playing([write(".gitignore", ".env"), write(".env", "PORT=80")]);
    let world = world_of(&model, "");
    world.pack("pack", &["files"], "");

    let run = world.json("run pack");

    world.run(&format!("diff {}", run["id"])).ok().prints("+PORT=80");
}

#[test]
fn a_model_is_chosen_as_the_program_allows() {
    for (traits, used, notes) in [("dated", "large", 0), ("fixed", "small", 1)] {
        let model = Model::playing([]);
        let world = world_of(&model, &format!("TRAITS = '{traits}'"));
        world.configure("model = 'large'");
        world.pack("pack", &[], "");

        let run = world.json("run pack");

        assert_eq!(model.last_chat().body["model"], used);
        assert_eq!(world.events(&run, "session.model").len(), notes);
    }
}

#[test]
fn a_prompt_that_never_ends_is_cut_off_by_its_budget() {
    // One tells how large its context is. That of the other shows only in its calls.
    for (traits, command) in [("gauged", "true"), ("bold", "seq 5000")] {
        let model = Model::deciding(move |_| Reply::shell(command).counting(9_000, 0, 10));
        let world = world_of(&model, &format!("TRAITS = '{traits}'"));
        world.configure("context_tokens = 10_000\nmax_output_tokens = 100");
        world.pack("pack", &["shell"], &format!("{TRUSTING}limits = {{ tokens = 50_000 }}"));

        let run = world.json_exiting(1, "run pack");

        assert_has(&run["reason"], "tokens");
        assert_has(&world.events(&run, "prompt.broken_off")[0]["text"], "share of the budget");
        assert!(model.times_asked() < 20, "{traits}: {}", model.times_asked());
    }
}
