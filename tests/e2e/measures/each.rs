//! Measures how the time of an `each` grows with its items, on one node with a scripted model.

use std::time::Instant;

use crate::gauge::{cpu_seconds, peak_mib};
use crate::sizes;
use crate::support::*;

/// The items come from a task's output, which every one of them is also given.
const PACK: &str = r#"
limits.turns = 1_000_000
params.items.type = "integer"
agents.echo.script = "script.toml"

[tasks.list]
command = 'echo "[$(seq -s , "$ITEMS")]" > "$TENURE_OUTPUT"'
env.ITEMS = "{{ params.items }}"

[tasks.work]
after = ["list"]
each = "tasks.list.output"
agent = "echo"
prompt = "Take item {{ item }}."
"#;

pub fn main() {
    println!("{:>8} {:>9} {:>9} {:>13} {:>9}", "items", "time", "per item", "CPU per item", "peak MiB");
    for items in sizes(&[1_000, 3_000, 10_000]) {
        let (seconds, cpu, memory) = measure(items);
        let millis_each = |seconds: f64| 1e3 * seconds / items as f64;
        println!(
            "{items:>8} {seconds:>8.2}s {:>7.2}ms {:>11.2}ms {memory:>9}",
            millis_each(seconds),
            millis_each(cpu)
        );
    }
}

/// The seconds from the launch to the ended run, those of the node's CPU time, and its most memory.
fn measure(items: usize) -> (f64, f64, u64) {
    let world = World::new().with_pack(PACK);
    world.write("pack/script.toml", "replies = [{ text = \"Done.\" }]");
    let node = world.serve("");
    world.run("publish pack").ok();

    let (began, cpu_before) = (Instant::now(), cpu_seconds(&node.process));
    let launched = node.post("/runs", json!({"pack": "pack", "params": {"items": items}})).json();
    let route = format!("/runs/{}", text(&launched["id"]));
    let is_under_way = |run: Value| ["queued", "running"].contains(&text(&run["status"]));
    while is_under_way(node.get(&format!("{route}/status?wait=60s")).json()) {}
    let run = node.get(&route).json();
    let taken =
        (began.elapsed().as_secs_f64(), cpu_seconds(&node.process) - cpu_before, peak_mib(&node.process));

    assert_eq!(run["status"], "succeeded", "{}", run["reason"]);
    assert_eq!(list(&run["output"]).iter().filter(|entry| entry["output"] == "Done.").count(), items);
    taken
}
