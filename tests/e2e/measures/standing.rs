//! Measures standing launches on one node with a scripted model.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use tenure_core::time::{Span, Time};

use crate::gauge::sorted;
use crate::rig::allow_many_connections;
use crate::sizes;
use crate::support::*;

const PACK: &str = r#"
record = "main"
agents.echo.script = "script.toml"
tasks.main = { agent = "echo", prompt = "Go.", history = 30 }
"#;

const CLIENTS: usize = 32;
/// Longer than a standing launch is held before its slot, so that each is woken from the broker.
const PARKED_FOR: Span = Span::seconds(195);
const SAMPLES: usize = 50;
/// Each after a restart.
const COLD_SAMPLES: usize = 5;

pub fn slot() {
    allow_many_connections();
    println!("{:>9} {:>14} {:>14} {:>16}", "standing", "last launched", "last started", "last model call");
    sizes(&[10_000]).into_iter().for_each(one_slot);
}

fn start() -> (World, Node) {
    let world = World::new().with_pack(PACK);
    world.write("pack/script.toml", "replies = [{ text = \"Done.\" }]");
    let node = world.serve("");
    world.run("publish pack").ok();
    (world, node)
}

/// A run has started when an engine has prepared it and begun its task. The engine has a slot for each, and the
/// model is still thinking when the last one starts.
fn one_slot(count: usize) {
    let (world, model) = (World::new(), SilentModel::start());
    world.configure(&format!("{}\n[engine]\nslots = {count}", model.config("default")));
    world.pack("pack", &[], "");
    let node = world.serve("");
    world.run("publish pack").ok();
    let apply = |triggers: Value| {
        in_parallel(count, |n| {
            node.post("/standing", json!({"name": format!("s{n}"), "pack": "pack", "triggers": triggers}))
                .json();
        });
    };
    // A first round tells how far off the slot has to be.
    let began = Instant::now();
    apply(json!([]));
    let slot = Time::from_millis((now() + (2 * began.elapsed()).into() + PARKED_FOR).millis() / 1000 * 1000);
    // Intervals count from 1970.
    apply(json!([{"every": format!("{}s", slot.millis() / 1000)}]));
    assert!(now() + PARKED_FOR <= slot + Span::seconds(1), "applying took too long");

    // Looking would take time from what is measured.
    std::thread::sleep((slot + Span::seconds(10) - now()).into());
    let calls = model.next_calls(count);
    let last_call = Duration::from(now() - slot) - calls[count - 1].0.elapsed();
    let runs = node.pages("/runs?limit=1000").concat();
    assert_eq!(runs.len(), count);
    let delays = |pointer: &str| {
        let delay = |run: &Value| text(run.pointer(pointer).unwrap()).parse::<Time>().unwrap() - slot;
        sorted(runs.iter().map(|run| delay(run).into()))
    };
    let (launched, started) = (delays("/created_at"), delays("/tasks/main/started_at"));
    println!("{count:>9} {:>14.2?} {:>14.2?} {last_call:>16.2?}", launched[count - 1], started[count - 1]);
}

/// The median time from a request to its stored launch, which holds the history.
pub fn history() {
    println!("{:>9} {:>14} {:>16}", "runs", "firing, held", "firing, parked");
    let (world, mut node) = start();
    node.post("/standing", json!({"name": "s", "pack": "pack", "overlap": "allow"})).json();
    let mut runs = 0;
    for size in sizes(&[30, 100_000]) {
        in_parallel(size.saturating_sub(runs), |_| _ = fire(&node));
        let held = sorted((0..SAMPLES).map(|_| fire(&node)));
        let mut parked = Vec::new();
        for _ in 0..COLD_SAMPLES {
            node.get("/standing/s").json();
            node.stop();
            node = world.serve("");
            parked.push(fire(&node));
        }
        runs = runs.max(size) + SAMPLES + COLD_SAMPLES;
        println!("{size:>9} {:>14.2?} {:>16.2?}", held[SAMPLES / 2], sorted(parked)[COLD_SAMPLES / 2]);
    }
}

/// Gives the time of the firing alone, once its run has ended.
fn fire(node: &Node) -> Duration {
    let began = Instant::now();
    let firing = node.post("/standing/s/fire", json!({})).json();
    let took = began.elapsed();
    assert_eq!(
        node.get(&format!("/runs/{}/status?wait=60s", text(&firing["run"]))).json()["status"],
        "succeeded"
    );
    took
}

fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    let taken = AtomicUsize::new(0);
    let client =
        || std::iter::repeat_with(|| taken.fetch_add(1, Relaxed)).take_while(|n| *n < count).for_each(&work);
    std::thread::scope(|scope| (0..CLIENTS).for_each(|_| _ = scope.spawn(client)));
}

fn now() -> Time {
    SystemTime::now().into()
}
