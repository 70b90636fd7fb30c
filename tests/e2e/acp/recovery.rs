//! An outside agent's prompt is cut off.

use super::*;

/// Its node is killed while its second command runs. Gives the last request to its model.
fn crash(traits: &str, recover: impl Fn(&mut Stage), how: &str) -> Chat {
    let (broker, sleepers) = (Broker::start(), Sleepers::default());
    let before =
        [Reply::shell("echo one >> log"), Reply::shell(&format!("echo two >> log; {}", sleepers.command()))];
    let model = Model::deciding(move |chat| match list(&chat.body["messages"]).last() {
        _ if !prompts(chat).concat().contains("broken off") => before[chat.turns()].clone(),
        Some(last) if last["role"] == "user" => Reply::shell("cat log"),
        _ => Reply::text(chat.results().pop().unwrap()),
    });
    let world = world_of(&model, &format!("TRAITS = '{traits}'"));
    world.configure(&broker.config());
    world.pack("pack", &["shell"], TRUSTING);
    let mut stage = world.stage();
    sleepers.wait_for(1);

    stage.node.process.kill();
    until("its processes to end with the node", || sleepers.count() == 0);
    recover(&mut stage);

    let run = stage.when_it_is("succeeded");
    assert_eq!((&run["output"], attempts(&run)), (&json!("one"), vec!["abandoned", "completed"]));
    let lines = stage.node.get(&format!("/runs/{}/logs", stage.id)).body;
    assert_has(lines, how);
    let news = prompts(&model.last_chat()).pop().unwrap();
    assert_has(&news, "one >> log\"}] was made");
    assert_has(&news, "was cut off");
    model.last_chat()
}

#[test]
fn after_a_crash_on_the_same_node_its_session_is_resumed() {
    for traits in ["", "loads"] {
        let prompts = prompts(&crash(traits, Stage::crash, "session.resumed"));
        assert_each_has(&prompts, &["Begin.", "broken off"]);
        assert_lacks(&prompts[1], "Begin.");
    }
}

#[test]
fn on_another_node_its_session_is_rebuilt() {
    let elsewhere = |stage: &mut Stage| stage.node = stage.world.serve("--data west --node west");
    assert_each_has(
        &prompts(&crash("", elsewhere, "session.rebuilt")),
        &["Help.\n\nBegin.\n\nYour work was"],
    );
}

#[test]
fn an_agent_that_cannot_resume_gets_a_rebuilt_session() {
    assert_each_has(&prompts(&crash("forgetful", Stage::crash, "session.rebuilt")), &["Begin."]);
}

#[test]
fn a_command_with_the_network_that_is_cut_off_waits_for_a_person() {
    for traits in ["", "bold"] {
        let sleepers = Sleepers::default();
        let model = Model::playing([Reply::shell(&sleepers.command())]);
        let world = world_of(&model, &format!("TRAITS = '{traits}'"));
        world.pack("pack", &["shell"], "network = true");
        let mut stage = world.stage();
        sleepers.wait_for(1);
        until("the call to be on record", || stage.run("logs RUN").stdout.contains("call.started"));

        stage.crash();

        let pending = &stage.when_it_is("manual_required")["pending"][0];
        assert_eq!(
            (&pending["kind"], &pending["tool"], model.times_asked()),
            (&json!("uncertain"), &json!("execute"), 1)
        );
        stage.run(&format!("resolve {} --happened 'It slept.'", pending["id"])).ok();
        stage.when_it_is("succeeded");
        assert_each_has(&prompts(&model.last_chat()), &["Begin.", "took effect: It slept."]);
    }
}

#[test]
fn an_interrupt_cancels_its_prompt_and_ends_its_processes() {
    let sleepers = Sleepers::default();
    let model =
        Model::playing([Reply::shell(&format!("touch half; {}", sleepers.command())), Reply::shell("ls")]);
    let world = world_of(&model, "");
    world.pack("pack", &["shell"], TRUSTING);
    let stage = world.stage();
    sleepers.wait_for(1);

    stage.run("interrupt RUN").ok();
    until("its processes to end", || sleepers.count() == 0);
    stage.run("message RUN 'Look around.'").ok();

    assert_eq!(attempts(&stage.when_it_is("succeeded")), ["interrupted", "completed"]);
    let chat = model.last_chat();
    assert_eq!((chat.messages("system").count(), chat.results()), (1, vec![String::new()]));
    assert_has(&prompts(&chat)[1], "interrupted it");
    assert_has(&prompts(&chat)[1], "Look around.");
}

#[test]
fn a_pause_and_a_drain_put_it_on_hold_between_calls() {
    let gate = Gate::default();
    let model = Model::playing([write("note", "kept"), Reply::shell("cat note").held_at(&gate)]);
    let world = world_of(&model, "");
    world.pack("pack", &["files", "shell"], TRUSTING);
    let mut stage = world.stage();
    gate.wait_for(1);

    stage.run("pause RUN").ok();
    until("it to be put on hold", || stage.run("logs RUN").stdout.contains("prompt.broken_off"));
    stage.run("resume RUN").ok();
    gate.wait_for(2);
    stage.node.stop();
    gate.open();
    stage.node = stage.world.serve("");

    assert_eq!(attempts(&stage.when_it_is("succeeded")), ["completed"]);
    assert_eq!(model.last_chat().results(), ["", "kept"]);
}

#[test]
fn an_agent_that_exits_or_falls_silent_is_started_again() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Model::deciding(move |chat| match prompts(chat).len() {
        1 if chat.turns() == 0 => write("note", "x"),
        1 => Reply::call("exit", json!({})),
        2 => Reply::text("Too late.").held_at(&held),
        _ => Reply::text("Done."),
    });
    let world = world_of(&model, "");
    world.configure("timeout = '3s'");
    world.pack("pack", &["files"], "");

    let run = world.json("run pack");
    gate.open();

    let failures: Vec<_> =
        world.events(&run, "model.failed").iter().map(|line| line["text"].to_string()).collect();
    assert_each_has(&failures, &["out of memory", "silent for longer"]);
    assert_eq!((&run["output"], &run["agents"][0]["checkpoints"]), (&json!("Done."), &json!(1)));
}

#[test]
fn a_call_that_it_shows_and_never_asks_about_is_in_doubt_from_the_start() {
    let sleepers = Sleepers::default();
    let model = Model::playing([Reply::shell(&format!("sleep 0.5; {}", sleepers.command()))]);
    let world = world_of(&model, "TRAITS = 'bold'");
    world.pack("pack", &["shell"], "network = true");
    let stage = world.stage();
    sleepers.wait_for(1);

    stage.run("interrupt RUN").ok();

    stage.when(|run| list(&run["pending"]).iter().any(|pending| pending["kind"] == "uncertain"));
}

#[test]
fn a_call_that_queues_behind_a_request_is_in_no_doubt() {
    let model = Model::playing([Reply::shell("echo one").and("shell", json!({"command": "echo two"}))]);
    let world = world_of(&model, "");
    world.pack("pack", &["shell"], "");
    let mut stage = world.stage();
    let before = stage.when_it_is("waiting");

    stage.crash();

    let after = stage.when(|run| attempts(run)[0] == "abandoned");
    assert_eq!((list(&after["pending"]).len(), &after["pending"]), (1, &before["pending"]));
}
