//! Measures what very many agents and runs cost.

use std::thread::{scope, sleep};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use crate::crowd::Crowd;
use crate::gauge::*;
use crate::rig::{Brokers, allow_many_connections};
use crate::sizes;
use crate::support::*;

const SCRIPTED: &str = r#"
params.note = { type = "string", default = "" }
agents.a = { script = "script.toml", tools = ["user"] }
tasks.main = { agent = "a", prompt = "Go." }
"#;
const ANSWERS: &str = "replies = [{ text = 'Done.' }]";
const ASKS: &str = "replies = [{ calls = [{ tool = 'ask_user', arguments = { question = 'Well?' } }] }]";
/// By then a node has released, saved and posted all that it was going to.
const SETTLING: Duration = Duration::from_secs(15);

fn scripted(brokers: &Brokers, config: &str, script: &str) -> World {
    let world = brokers.world(config).with_pack(SCRIPTED);
    world.write("pack/script.toml", script);
    world
}

/// Agents that wait on a model, each on a connection of its own.
pub fn waiting() {
    allow_many_connections();
    let files = getrlimit(Resource::Nofile).maximum.map_or(usize::MAX, |most| most as usize);
    let (count, brokers, model) =
        (sizes(&[20_000])[0].min(files - 500), Brokers::one(), SilentModel::start());
    let world = brokers.world(&model.config("default"));
    world.pack("pack", &[], "");
    let (desk, engine) = (world.desk(), world.engine_with("engine", &format!("slots = {count}")));
    desk.publish("pack");

    let mut calls = Vec::new();
    let took = timed(|| {
        Crowd::at(&desk).post("/runs", &json!({"pack": "pack"}), count, 256, Duration::ZERO);
        calls = model.next_calls(count);
    });
    sleep(SETTLING);
    assert_eq!(engine.busy_slots(), count);
    println!("{} agents after {took:.1?}; the engine has {} MiB", calls.len(), resident_mib(&engine.process));
}

/// Agents that wait for a person, and what the nodes then use while nothing happens.
pub fn parked() {
    const WATCHED: Duration = Duration::from_secs(20);
    let brokers = Brokers::one();
    let world = scripted(&brokers, "", ASKS);
    let (desk, engine) = (world.desk(), world.engine("engine"));
    desk.publish("pack");

    println!("{:>8} {:>14} {:>14} {:>14}", "parked", "engine", "controller", "broker");
    let (mut parked, broker) = (0, brokers.server(0));
    for size in sizes(&[1_000, 100_000]) {
        Crowd::at(&desk).run("pack", size - std::mem::replace(&mut parked, size), "waiting");
        sleep(SETTLING);
        let processes = [&engine.process, &desk.process, &broker.process];
        let before = processes.map(cpu_seconds);
        sleep(WATCHED);
        let used = processes.iter().zip(before).map(|(process, before)| {
            let share = 100.0 * (cpu_seconds(process) - before) / WATCHED.as_secs_f64();
            format!("{:>5} MiB {share:.1}%", resident_mib(process))
        });
        println!("{size:>8} {}", used.collect::<Vec<_>>().join(" "));
    }
}

/// A store that has many ended runs.
pub fn aged() {
    const SAMPLE: usize = 5_000;
    let brokers = Brokers::one();
    let world = scripted(&brokers, "", ANSWERS);
    let mut node = world.member("node", "");
    let asks = "{ calls = [{ tool = 'list_agents' }] }, ".repeat(9);
    world.write("long/pack.toml", format!("name = 'long'{}", SCRIPTED.replace("user", "agents")));
    world.write("long/script.toml", ANSWERS.replace('[', &format!("[{asks}")));
    node.publish("long");
    node.publish("pack");
    let oldest = node.launch("pack");

    println!(
        "    runs   runs/s  of 10 turns      page      show     start  after kill   node  broker    disk (MiB)"
    );
    let mut ended = 0;
    for size in sizes(&[SAMPLE, 1_000_000]) {
        let crowd = Crowd::at(&node);
        crowd.run("pack", size.saturating_sub(ended), "succeeded");
        let [short, long] = ["pack", "long"]
            .map(|pack| SAMPLE as f64 / median(3, || crowd.run(pack, SAMPLE, "succeeded")).as_secs_f64());
        let memory = resident_mib(&node.process);
        ended = ended.max(size) + 6 * SAMPLE;
        let after_a_kill = timed(|| node.restart());
        node.drain();
        let start = timed(|| node.restart());
        let crowd = Crowd::at(&node);
        let [page, show] =
            ["/runs".into(), format!("/runs/{oldest}")].map(|it| median(51, || crowd.get(&it)));
        let broker = brokers.server(0);
        println!(
            "{size:>8} {short:>8.0} {long:>12.0} {page:>9.2?} {show:>9.2?} {start:>9.2?} {after_a_kill:>11.2?} {memory:>6} {:>7} {:>7}",
            resident_mib(&broker.process),
            folder_mib(&broker.store()) + folder_mib(&node.path("")),
        );
    }
}

/// Ten times as many launches as a node can run, from clients that do not wait, and from ones with large requests.
pub fn overload() {
    const SLOTS: u32 = 20;
    const CALL_TIME: Duration = Duration::from_millis(100);
    allow_many_connections();
    let (seconds, brokers) = (sizes(&[30])[0] as u32, Brokers::one());
    let model = Model::deciding(|_| (sleep(CALL_TIME), Reply::text("Done.")).1);
    let world = brokers.world(&format!("{}\n[engine]\nslots = {SLOTS}", model.config("default")));
    world.pack("pack", &[], "[params.note]\ntype = 'string'");
    let node = world.member("node", "");
    node.publish("pack");

    let pace = CALL_TIME / SLOTS / 10;
    let paced = (Duration::from_secs(seconds.into()).as_nanos() / pace.as_nanos()) as usize;
    for (load, bytes, count, clients, pace) in
        [("queued", 0, paced, 256, pace), ("large", 500_000, 20_000, 5_000, Duration::ZERO)]
    {
        let launch = json!({"pack": "pack", "params": {"note": "x".repeat(bytes)}});
        scope(|scope| {
            let crowd = Crowd::at(&node);
            let posting = scope.spawn(move || crowd.post("/runs", &launch, count, clients, pace));
            let mut memory = Vec::new();
            while !posting.is_finished() {
                sleep(Duration::from_millis(100));
                memory.push(resident_mib(&node.process));
            }
            let peaks: Vec<_> =
                memory.chunks(memory.len().div_ceil(5)).flat_map(|it| it.iter().max()).collect();
            println!("{load}: {:?}; MiB in each fifth of the time: {peaks:?}", posting.join().unwrap());
        });
    }
}

/// A steady load with retention on, for so many minutes. One run in ten writes a file of its own.
pub fn soak() {
    const PACE: Duration = Duration::from_millis(100);
    const PARTS: usize = 12;
    let (minutes, brokers) = (sizes(&[60])[0], Brokers::one());
    let world = scripted(&brokers, "[retention]\nruns = '1m'", ANSWERS);
    let write =
        "{ calls = [{ tool = 'shell', arguments = { command = 'head -c 9999 /dev/urandom > a' } }] }, ";
    world.write("files/pack.toml", format!("name = 'files'{}", SCRIPTED.replace("user", "shell")));
    world.write("files/script.toml", ANSWERS.replacen('[', &format!("[{write}"), 1));
    let node = world.member("node", "");
    node.publish("files");
    node.publish("pack");

    println!("minute    runs   node  broker    disk (MiB)");
    let (crowd, count) = (Crowd::at(&node), minutes * 60_000 / PACE.as_millis() as usize / PARTS);
    for part in 1..=PARTS {
        let load = |pack, tenths: usize| {
            let (count, pace) = (count * tenths / 10, PACE * 10 / tenths as u32);
            let answers = crowd.post("/runs?wait=10m", &json!({"pack": pack}), count, 64, pace);
            assert_eq!(answers["succeeded"], count, "{answers:?}");
        };
        scope(|scope| {
            scope.spawn(|| load("files", 1));
            load("pack", 9);
        });
        let broker = brokers.server(0);
        println!(
            "{:>6} {:>7} {:>6} {:>7} {:>7}",
            part * minutes / PARTS,
            part * count,
            resident_mib(&node.process),
            resident_mib(&broker.process),
            folder_mib(&broker.store()) + folder_mib(&node.path("")),
        );
    }
}
