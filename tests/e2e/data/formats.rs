//! What an earlier build stored must still open. The fixture is a backup, which has every message as it was stored.

use std::path::{Path, PathBuf};

use tenure_bus::broker::Store;
use tenure_core::codec::FORMAT;

use super::retention::{HASTY, state, sweep_on};
use super::*;
use crate::cluster::rig::Brokers;

fn fixture(format: u8) -> PathBuf {
    in_repository(format!("tests/fixtures/format-{format}.backup"))
}

fn team(gate: &Gate) -> Model {
    let merge = Reply::on("merge_agent", "child");
    Model::casting([
        ("Begin.", vec![Reply::spawn(["child"]), Reply::wait(), merge, Reply::read("note").held_at(gate)]),
        ("child", vec![Reply::write("note", "from the child")]),
    ])
}

/// Has a removed run, rows that were carried over, a series, a run that waits, and a team that has ended and
/// one that is at work.
fn make(file: &Path) {
    let (brokers, gate) = (Brokers::one(), Gate::default());
    let model = team(&gate);
    let world = brokers.world(&model.config("default")).with_pack(PACK);
    world.pack("team", &["files", "agents"], "spawn = ['worker']\n[agents.worker]\ntools = ['files']");
    let _node = world.serve("--node east");
    world.run("token create reader --role viewer").ok();
    add_standing(&world, "[[triggers]]\ncron = \"0 0 1 1 *\"");
    world.run("standing fire s").ok();
    world.run("run pack --key removed").ok();
    world.run("run pack --key waiting -p word=ask").exits(3);
    let (last_report, tombstones) = (brokers.writes_to(Store::Reports), tenure_core::time::Span::LONGEST);
    let sweeping = sweep_on(&brokers, &world, tenure_core::retention::Terms { tombstones, ..HASTY });
    until("the reports to go", || state(&brokers, "TENURE_REPORTS", "first_seq") > last_report);
    drop(sweeping);

    let ended = world.json("run team --key ended --detach");
    gate.wait_for(1);
    world.run(&format!("stop {}", ended["id"])).ok();
    world.run("run team --key working --detach").ok();
    gate.wait_for(2);
    world.run(&format!("backup {}", file.display())).ok();
    gate.open();
}

fn open(file: &Path) {
    let gate = Gate::default();
    gate.open();
    let model = team(&gate);
    let world = World::with(&model);
    world.run(&format!("restore {}", file.display())).ok();
    let _node = world.serve("");

    let runs = world.json("runs");
    let [working, ended, waiting] = list(&runs) else { panic!("{runs:#}") };
    assert_eq!(agents(ended), ["main stopped", "main/child completed"]);
    world.run(&format!("logs {}", ended["id"])).ok().prints("write_file");
    world.run(&format!("diff {}", ended["id"])).ok().prints("+from the child");
    world.run("run pack --key removed").exits(1).says("retention has removed");
    assert_eq!(world.json("token list")[0]["name"], "reader");
    assert_eq!(world.json("standing fire s")["output"], json!({"word": "plain", "records": 1}));

    world.run(&format!("resume {}", working["id"])).ok();
    world.run(&format!("wait {}", working["id"])).ok();
    assert_has(model.last_of("Begin.").last(), "from the child");
    world.run(&format!("resume {}", waiting["id"])).ok();
    world.run(&format!("approve {}", waiting["pending"][1]["id"])).ok();
    assert_eq!(world.json(&format!("wait {}", waiting["id"]))["output"]["word"], "ask");
}

#[test]
fn format_1_opens() {
    open(&fixture(1));
}

/// `just fixture` keeps what this makes.
#[test]
fn what_this_build_stores_opens() {
    let folder = World::new();
    make(&folder.path("made"));
    open(&folder.path("made"));
    if std::env::var_os("KEEP_FIXTURE").is_some() {
        std::fs::write(fixture(FORMAT), std::fs::read(folder.path("made")).unwrap()).unwrap();
    }
}
