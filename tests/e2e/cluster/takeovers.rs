//! An engine is lost, and its agents go on elsewhere.

use std::fs;

use tenure_bus::broker::Store;

use super::rig::*;
use crate::support::*;

const MAKE_FILES: &str = r#"set -e
head -c 3000000 /dev/urandom > larger-than-a-message
printf '\000\377\r\n\000' > binary
printf 'echo hello\n' > script && chmod +x script
ln -s script link && ln -s nowhere dangling
rm doomed && rm -r swapped && echo 'now a file' > swapped
mkdir -p 'a folder/.hidden' && echo deep > 'a folder/.hidden/-rf'
echo odd > "$(printf 'line\nbreak "\\ caf\303\251 \377')"
: > empty"#;
const LIST_FILES: &str = r#"export LC_ALL=C
{ find . -path ./.git -prune -o -type l -printf '%p -> %l\n' -o -type f -executable -printf '%p runs\n'
  find . -path ./.git -prune -o -type f -exec cksum {} +; } | sort | cat -v"#;

#[test]
fn a_killed_engines_agent_goes_on_elsewhere_with_its_conversation_and_files() {
    let (brokers, gate) = (Brokers::three(), Gate::default());
    let list_files = || Reply::shell(LIST_FILES);
    let model = Model::playing([Reply::shell(MAKE_FILES), list_files(), list_files().held_at(&gate)]);
    let world = brokers.world(&model.config("default"));
    world.pack("files", &["shell"], "[workspace]\ndir = \"start\"");
    ["kept", "doomed", "swapped/inner"]
        .iter()
        .for_each(|file| world.write(&format!("files/start/{file}"), file));
    let _history = world.member("history", "--roles history");
    let (controller, mut east) = (world.member("controller", "--roles controller"), world.engine("east"));
    controller.publish("files");
    let run = controller.launch("files");
    gate.wait_for(1);
    let _west = world.engine("west");

    east.process.kill();
    gate.open();

    assert_eq!(lineage(&controller.succeeded(&run)), ["east abandoned", "west completed"]);
    let [_, _, cut_off, again, last] = &model.chats()[..] else { panic!("{} calls", model.times_asked()) };
    assert_eq!(cut_off.request.body, again.request.body);
    let [_, on_east, on_west] = &last.results()[..] else { panic!("{:?}", last.results()) };
    assert_eq!(on_east, on_west);
    for part in ["3000000 ./larger", "5 ./binary", "./script runs", "./dangling -> nowhere", "./kept", "M-^?"]
    {
        assert_has(on_west, part);
    }
    assert_lacks(on_west, "doomed");
    world.against(&controller, &format!("files {run} --out out")).run().ok();
    assert_has(on_west, world.sh(&format!("cd out\n{LIST_FILES}")).trim_end());
}

/// The first agent's engine is away during an outside call, and the second's during a model call.
fn an_engine_that_comes_back(leave: impl Fn(&mut Member, &Wire), come_back: impl Fn(&mut Member, &Wire)) {
    let (brokers, tools) = (Brokers::one(), ToolServer::start());
    let (paying, thinking) = (Gate::default(), Gate::default());
    let call = |tool| Reply::call(tool, json!({}));
    let payer = Model::playing([call("pay"), call("ship")]);
    let thinker = Model::playing([call("mail").held_at(&thinking)]);
    let world = brokers.world(&format!("{}\n{}", payer.config("default"), thinker.config("thinker")));
    let tables = ["pay", "ship", "mail"].map(|tool| tools.tool(tool, "external") + "timeout = \"10m\"\n");
    world.pack("payer", &["pay", "ship"], &tables[..2].concat());
    world.pack("thinker", &["mail"], &format!("model = \"thinker\"\n{}", tables[2]));
    let (wire, desk) = (Wire::to(&brokers), world.desk());
    let mut east = world.member("east", &format!("--roles engine --nats {}", wire.url));
    tools.plan(Mishap::HoldReply(paying.clone()));
    let [paid, thought] = ["payer", "thinker"].map(|pack| {
        desk.publish(pack);
        desk.launch(pack)
    });
    paying.wait_for(1);
    thinking.wait_for(1);
    let mut west = world.engine("west");

    leave(&mut east, &wire);
    let doubt = &desk.run_when(&paid, status("manual_required"))["pending"][0];
    assert_eq!((text(&doubt["kind"]), text(&doubt["tool"])), ("uncertain", "pay"));
    thinking.wait_for(2);
    thinking.open();
    paying.open();
    assert_eq!(lineage(&desk.succeeded(&thought)), ["east abandoned", "west completed"]);
    let story = desk.events(&thought);
    come_back(&mut east, &wire);

    let made = lineage(&desk.succeeded(&paid));
    assert_eq!((&*made[0], made.len()), ("east abandoned", 2));
    assert_eq!(payer.last_chat().results(), ["pay done", "ship done"], "the late outcome settles the call");
    east.process.wait_to_say("starts afresh");
    assert_eq!(["pay", "ship", "mail"].map(|tool| tools.effects(tool).len()), [1, 1, 1]);
    assert_eq!((payer.times_asked(), thinker.times_asked()), (3, 3));
    assert_eq!(desk.events(&thought), story);

    west.drain();
    assert_eq!(lineage(&desk.succeeded(&desk.launch("payer"))), ["east completed"]);
}

#[test]
fn a_frozen_engine_that_wakes_starts_nothing_and_its_late_outcome_settles_the_call() {
    an_engine_that_comes_back(
        |engine, _| engine.process.signal(Signal::STOP),
        |engine, _| engine.process.signal(Signal::CONT),
    );
}

#[test]
fn an_engine_that_is_cut_off_starts_nothing_and_its_late_outcome_settles_the_call() {
    an_engine_that_comes_back(|_, wire| wire.cut(), |_, wire| wire.mend());
}

#[test]
fn no_worktree_is_left_on_any_node_and_changes_that_were_cut_off_are_saved() {
    const RUNS: usize = 4;
    let (brokers, gate) = (Brokers::one(), Gate::default());
    let write = Reply::call("write_file", json!({"path": "note", "content": "kept"}));
    let model =
        Model::playing([write, Reply::shell("while test -e stray; do sleep 0.1; done").held_at(&gate)]);
    let world = brokers.world(&model.config("default"));
    world.pack("notes", &["files", "shell"], "");
    let (desk, mut east) = (world.desk(), world.engine("east"));
    desk.publish("notes");
    let mut runs: Vec<_> = (0..RUNS).map(|_| desk.launch("notes")).collect();
    gate.wait_for(RUNS);
    assert_eq!(east.worktrees(), RUNS);
    // As if the commands had written it. It also keeps them from ending, on this node alone.
    for worktree in fs::read_dir(east.path("workspaces/worktrees")).unwrap() {
        fs::write(worktree.unwrap().path().join("files/stray"), "no checkpoint holds this\n").unwrap();
    }
    gate.open();
    let is_in_its_command =
        |run: &String| desk.events(run).iter().filter(|kind| *kind == "call.started").count() == 2;
    until("the commands to start", || runs.iter().all(is_in_its_command));
    let west = world.engine("west");

    east.process.kill();
    runs.extend((0..RUNS).map(|_| desk.launch("notes")));
    runs.iter().for_each(|run| _ = desk.succeeded(run));
    east.restart();

    until("the worktrees to go", || east.worktrees() + west.worktrees() == 0);
    for run in &runs[..RUNS] {
        assert_has(world.sh(&format!("cat east/salvaged/{run}.*.patch")), "+no checkpoint holds this");
        world.against(&desk, &format!("diff {run}")).run().ok().prints("+kept");
    }
}

#[test]
fn a_log_that_cannot_be_read_holds_up_no_other_takeover() {
    let (brokers, gate) = (Brokers::one(), Gate::default());
    let model = Model::playing([Reply::text("Done.").held_at(&gate)]);
    let world = brokers.world(&model.config("default"));
    world.pack("hello", &[], "");
    let (mut desk, mut east) = (world.desk(), world.engine("east"));
    desk.publish("hello");
    let run = desk.launch("hello");
    gate.wait_for(1);

    east.process.kill();
    brokers.write(Store::Logs.subject("1-1"), "garbage");
    gate.open();
    let mut west = world.engine("west");

    assert_eq!(lineage(&desk.succeeded(&run)), ["east abandoned", "west completed"]);
    until("whichever took over to say so", || (desk.log() + &west.log()).contains("cannot be read"));
}

#[test]
fn a_log_in_a_further_stream_is_backed_up_and_taken_over_by_a_node_that_was_not_told_of_it() {
    let (brokers, gate) = (Brokers::one(), Gate::default());
    let model = Model::playing([Reply::call("list_files", json!({})), Reply::text("Done.").held_at(&gate)]);
    let world = brokers.world(&model.config("default"));
    world.pack("pack", &["files"], "");
    let desk = world.desk();
    world.write("spread.toml", world.read("config.toml") + "log_streams = 2");
    let mut east = world.member("east", "--roles engine --config spread.toml");
    desk.publish("pack");
    let run = desk.launch("pack");
    gate.wait_for(1);
    assert!(brokers.subjects(Store::Logs).iter().any(|log| log.starts_with(&Store::Logs.subject("1."))));
    world.run("backup saved").ok();

    east.process.kill();
    gate.open();
    until("the desk to take over", || brokers.subjects(Store::Logs).len() == 1);
    let _west = world.engine("west");
    assert_eq!(lineage(&desk.succeeded(&run)), ["east abandoned", "west completed"]);

    let elsewhere = World::with(&model);
    elsewhere.run(&format!("restore {}", world.path("saved").display())).ok();
    elsewhere.run(&format!("resume {run}")).ok();
    elsewhere.run(&format!("wait {run}")).ok();
    assert_eq!(model.chats().iter().filter(|chat| chat.turns() == 0).count(), 1);
}
