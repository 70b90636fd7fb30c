//! MCP servers that run in the sandbox.

use super::*;

const SERVER: &str = "[tools.box]\nmcp.command = 'exec python3 \"$TENURE_PACK/server.py\"'";
/// One pixel.
const GIF: &str = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

/// Keys at the start of `more` are the server's.
fn with_server(model: &Model, tools: &[&str], more: &str) -> World {
    let world = world_of(model);
    world.pack("pack", tools, &format!("{SERVER}\n{more}"));
    world.write("pack/server.py", include_str!("server.py"));
    world
}

fn sh(command: &str) -> Reply {
    Reply::call("box_sh", json!({"command": command}))
}

#[test]
fn one_sandboxed_process_serves_an_attempt_and_its_changes_are_kept() {
    let sleepers = Sleepers::default();
    let model = Model::playing([
        sh("cat installed; echo $KEY; echo kept > note"),
        sh("cat \"$CONFIG\" || echo hidden"),
        sh(&format!("({}) > /dev/null &", sleepers.command())),
        Reply::call("read_file", json!({"path": "note"})).and("box_count", json!({})),
        sh("echo $KEY > leak"),
    ]);
    let more = "env = { KEY = '{{ secrets.key }}', CONFIG = '{{ params.config }}' }\n[params.config]\n\
                [workspace]\nsetup = 'echo ready > installed'";
    let world = with_server(&model, &["box", "read_file"], more);

    let run = world.json(&format!("run pack -p config={}", world.path("config.toml").display()));

    let results = model.last_chat().results();
    assert_each_has(&results, &["ready\n[redacted]", "hidden", "", "kept", "call 4", "were undone"]);
    let diff = world.run(&format!("diff {}", run["id"])).ok().prints("+kept").stdout;
    assert_lacks(diff, "leak");
    assert_eq!((sleepers.count(), world.processes()), (0, 0));
}

#[test]
fn a_servers_hints_spare_no_approval_and_its_tools_stay_as_they_were_at_first() {
    let model = Model::playing([sh("touch later.tool"), call("box_count").and("box_later", json!({}))]);
    let world = with_server(&model, &["box"], "overrides.count.risk = 'high'");

    let approval = pending(&world, "approval");
    assert_eq!((text(&approval["tool"]), world.processes()), ("box_count", 0));
    world.run(&format!("approve {}", approval["id"])).ok();
    world.run(LAUNCH).ok();

    let chats = model.chats();
    assert_eq!(tool_names(&chats[0]), ["read_result", "box_sh", "box_count", "box_give"]);
    assert_eq!(chats[0].body["tools"], chats[2].body["tools"]);
    assert_each_has(&chats[2].results()[1..], &["call 1", "no tool `box_later`"]);
}

#[test]
fn a_server_that_dies_or_hangs_leaves_an_external_call_to_a_person_whatever_its_hints() {
    for (command, timeout, evidence) in [
        ("echo dying >&2; kill $PPID", "10m", "it last said: dying"),
        ("sleep 600", "1s", "no answer within 1s"),
    ] {
        let model = Model::playing([
            sh(&format!("touch half; {command}")),
            call("list_files").and("box_count", json!({})),
        ]);
        let world =
            with_server(&model, &["box", "list_files"], &format!("overrides.sh.timeout = '{timeout}'"));

        let doubt = pending(&world, "uncertain");
        assert_has(&doubt, evidence);
        assert_eq!(world.processes(), 0);
        world.run(&format!("resolve {} --happened", doubt["id"])).ok();
        world.run(LAUNCH).ok();

        let results = model.last_chat().results();
        assert_lacks(&results[1], "half");
        assert_eq!(results[2], "call 1");
    }
}

#[test]
fn a_workspace_call_is_made_again_on_restored_files_when_its_server_or_its_node_dies() {
    let once = |mark, fault| {
        sh(&format!(
            "echo {mark} >> ledger; [ -e {mark}.mark ] || {{ touch {mark}.mark; {fault}; }}; cat ledger"
        ))
    };
    let model =
        Model::playing([sh("echo '*.mark' > .gitignore"), once("a", "kill $PPID"), once("b", "sleep 600")]);
    let world = with_server(&model, &["box"], "effect = 'workspace'");
    let mut command = world.spawn(LAUNCH);
    until("the call to hang", || world.has_workspace_with("b.mark"));

    command.kill();

    until("every process to end", || world.processes() == 0);
    assert_eq!(attempts(&world.json(LAUNCH)), ["abandoned", "completed"]);
    assert_eq!(model.last_chat().results()[1..], ["a\n", "a\nb\n"]);
}

#[test]
fn an_interrupt_ends_the_server_with_the_attempt() {
    let sleepers = Sleepers::default();
    let model = Model::playing([sh(&sleepers.command()), call("box_count")]);
    let stage = with_server(&model, &["box"], "effect = 'workspace'").stage();
    sleepers.wait_for(1);

    stage.run("interrupt RUN").ok();

    sleepers.wait_for(0);
    stage.run("resume RUN").ok();
    stage.when_it_is("succeeded");
    assert_each_has(&model.last_chat().results(), &["interrupted", "call 1"]);
}

#[test]
fn every_kind_of_result_reaches_the_model_within_bounds() {
    let give = |content: Value| json!({"content": [content]});
    let image = |data: &str| give(json!({"type": "image", "mimeType": "image/gif", "data": data}));
    let model = Model::playing([sh("touch file || echo read-only")
        .and("box_give", json!({"content": [], "structuredContent": {"n": 1}}))
        .and("box_give", give(json!({"type": "resource", "resource": {"uri": "a:b", "text": "within"}})))
        .and("box_give", image("AAAA"))
        .and("box_sh", json!({"command": "seq 100000"}))
        .and("box_sh", json!({"command": "head -c 17000000 /dev/zero | tr '\\0' a"}))
        .and("box_give", image(GIF))]);
    let world = with_server(&model, &["box"], "effect = 'read'");

    world.run(LAUNCH).ok();

    let parts = ["read-only", r#"{"n":1}"#, "within", "image is not shown", "`read_result`", "too large", ""];
    assert_each_has(&model.last_chat().results(), &parts);
    assert_has(&model.last_chat().body, GIF);
}

#[test]
fn a_server_that_cannot_start_fails_its_agent_before_any_model_call() {
    let model = Model::playing([]);
    let world = world_of(&model);
    for (server, reason) in [
        ("command = ['no-such-server']", "cannot run `no-such-server`"),
        ("command = 'echo bad key $KEY >&2; exit 3'", "(exit code 3); it last said: bad key [redacted]"),
        ("command = 'sleep 600', start_timeout = '200ms'", "which `mcp.start_timeout` sets"),
    ] {
        world.pack(
            "pack",
            &["box"],
            &format!("[tools.box]\nmcp = {{ {server} }}\nenv.KEY = '{{{{ secrets.key }}}}'"),
        );
        assert_has(&world.json_exiting(1, "run pack")["reason"], reason);
    }
    world.configure("[sandbox]\nkind = 'none'");
    assert_has(&world.json_exiting(1, "run pack")["reason"], "no sandbox to run it in");
    assert_eq!((model.times_asked(), world.processes()), (0, 0));
}

#[test]
fn a_server_that_ignores_what_it_does_not_know_starts_as_soon_as_one_of_the_newest_revision() {
    for kind in ["DEAF", "NEWEST"] {
        let model = Model::playing([call("box_count")]);
        with_server(&model, &["box"], &format!("env.{kind} = '1'\nmcp.start_timeout = '8s'"))
            .run(LAUNCH)
            .ok();
        assert_eq!(model.last_chat().results(), ["call 1"]);
    }
}

#[test]
fn a_task_calls_a_servers_tool_and_a_dry_run_does_not() {
    let task = "[tasks.ask]\ntool = 'box_sh'\nargs.command = 'echo [1,2]'";
    let world = World::new().with_pack(&format!("{SERVER}\n{task}"));
    world.write("pack/server.py", include_str!("server.py"));

    assert_eq!(world.json("run pack")["output"], json!([1, 2]));
    assert_ne!(world.json("run pack --dry-run")["output"], json!([1, 2]));

    let world = world.with_pack(&format!("{SERVER}\noverrides.shh.risk = 'high'\n{task}"));
    assert_has(&world.json_exiting(1, "run pack")["reason"], "has no tool `shh`; did you mean `sh`?");
}

#[test]
fn a_case_runs_a_local_server_and_stands_in_for_remote_ones() {
    let remote = WebServer::start(|_| Response::new(500, ""));
    let more =
        format!("[tools.far]\nmcp.url = '{}'\n[tools.ship]\nnats.subject = 'orders.ship'", remote.url());
    let world = with_server(&Model::playing([]), &["box", "far", "ship"], &more);
    let case = r#"
        scripts.helper = [
            { calls = [{ tool = "box_count" }] },
            { expect = "call 1", calls = [{ tool = "far_search", arguments.for = "it" }] },
            { expect = "found", calls = [{ tool = "ship" }] },
            { expect = "shipped", text = "Done." },
        ]
        replies = { far_search = [{ body = "found" }], ship = [{ body = "shipped" }] }
        expect.calls = { box_count = [{}], far_search = [{ arguments.for = "it" }], ship = [{ subject = "orders.ship" }] }
    "#;
    world.write("pack/tests/all.toml", case);

    world.run("test pack").ok().prints("1 passed");

    assert!(remote.requests().is_empty());
}
