//! Times each feature through each way in, on a small input and on a large one.

#[path = "../../../crates/models/tests/models/dialect.rs"]
#[expect(dead_code, reason = "it only has to spell replies here")]
mod dialect;

use std::process::{Command, Stdio};
use std::time::Duration;

use futures_util::StreamExt;
use tenure_bus::broker::{Audience, Broker as _, Write};
use tenure_bus::nats::{Nats, Settings};

use self::dialect::{Dialect, Said};
use crate::crowd::Crowd;
use crate::gauge::{median, sorted, timed};
use crate::rig::{Brokers, Member};
use crate::support::*;

const SAMPLES: usize = 5;
const WORDS: [usize; 2] = [10, 20_000];

/// The smallest pack, with no node running and a new data folder each time.
pub fn cold() {
    let model = Model::playing([]);
    let world = World::with(&model);
    world.pack("pack", &[], "");
    let mut folders = 0..;
    let anew = median(11, || _ = world.run(&format!("run pack --data {}", folders.next().unwrap())).ok());
    let again = median(11, || _ = world.run("run pack --data 0").ok());
    println!("in a new data folder {anew:.1?}, and in a used one {again:.1?}");
}

struct Bench<'w> {
    world: &'w World,
    node: Member<'w>,
    crowd: Crowd,
    nats: Nats,
}

pub fn main() {
    let brokers = Brokers::one();
    // A provider's reply is as long as its request says.
    let providers = Dialect::ALL.map(|dialect| {
        let replies = WORDS.map(|words| (words, dialect.body(&Said::text(&"word ".repeat(words)), true)));
        WebServer::start(move |request| {
            let request = request.text();
            let reply = replies.iter().find(|(words, _)| request.contains(&format!("words: {words}.")));
            Response::new(200, reply.unwrap().1.clone())
        })
    });
    let entries = Dialect::ALL.iter().zip(&providers).map(|(dialect, server)| {
        let (api, url) = (dialect.api(), server.url());
        format!("[models.{api}]\napi = '{api}'\nbase_url = '{url}'\nmodel = 'm'\n")
    });
    let world = brokers.world(&(entries.collect::<String>() + "[projects.default]\nstreams = ['CI']"));
    brokers.make_stream(&json!({"name": "CI", "subjects": ["ci"]}));
    let node = world.member("node", "");
    let nats = block_on(Nats::connect(&Settings { url: brokers.url(), ..Settings::default() })).unwrap();
    let bench = Bench { world: &world, crowd: Crowd::at(&node), node, nats };

    println!("{:<34} {:>12} {:>10} {:>10}", "", "command line", "HTTP", "NATS");
    for (dialect, words) in Dialect::ALL.into_iter().flat_map(|dialect| WORDS.map(|words| (dialect, words))) {
        let (api, task) = (dialect.api(), format!("agent = 'a', prompt = 'words: {words}.'"));
        bench.run(
            &format!("{api}, {words} words"),
            &format!("agents.a.model = '{api}'\ntasks.main = {{ {task} }}"),
            "",
        );
    }
    WORDS.into_iter().for_each(|words| bench.live(words));
    bench.run("a command task", "tasks.main.command = 'true'", "");
    let list = "{ tool = 'list_files', arguments = {} }";
    for turns in [1, 1_000] {
        let run = bench.play(&format!("{turns} turns"), "", &vec![list.into(); turns]);
        bench.read("show", &run, "");
        bench.read("logs", &run, "/logs");
    }
    for count in [1, 50] {
        let shell = "{ tool = 'shell', arguments = { command = 'echo hello' } }";
        bench.play(&format!("{count} shell calls"), "", &vec![shell.into(); count]);
        let write = |n| format!("{{ tool = 'write_file', arguments = {{ path = '{n}', content = '{n}' }} }}");
        let run = bench.play(&format!("{count} checkpoints"), "", &(0..count).map(write).collect::<Vec<_>>());
        bench.read("diff", &run, "/diff");
    }
    let output = "{ tool = 'shell', arguments = { command = 'seq 1000000' } }";
    bench.play("a shell call with 7 MB of output", "", &[output.into()]);
    let files = "{ tool = 'shell', arguments = { command = 'for n in $(seq 5000); do echo $n >$n; done' } }";
    bench.read("diff", &bench.play("a checkpoint of 5,000 new files", "", &[files.into()]), "/diff");
    for count in [1, 150] {
        let spawn = |n| {
            format!("{{ tool = 'spawn_agent', arguments = {{ role = 'b', item = 'c{n}', task = 'Go.' }} }}")
        };
        let spawns = (0..count).map(spawn).collect::<Vec<_>>().join(", ");
        let calls = [spawns, "{ tool = 'wait_agents', arguments = {} }".into()];
        let run = bench.play(&format!("{count} children"), "", &calls);
        bench.read("show", &run, "");
        bench.read("logs", &run, "/logs");
    }
    for checks in [1, 20] {
        let mission = format!("mission.checks = {:?}", vec!["true"; checks]);
        bench.play(&format!("a Mission with {checks} checks"), &mission, &[]);
    }
    bench.play("a run that a firing is to start", "", &[]);
    let triggers = json!([{"nats": {"stream": "CI"}}]);
    bench.node.post("/standing", json!({"name": "s", "pack": "pack", "triggers": triggers})).json();
    [10, 500_000].into_iter().for_each(|bytes| bench.fire(bytes));
    bench.row("standing show", "standing show s", || bench.crowd.get("/standing/s"), None);
    bench.row("a page of runs", "runs", || bench.crowd.get("/runs"), None);
    bench.row("pending", "pending", || bench.crowd.get("/pending"), None);
    without_tenure(&world);
}

/// What the programs behind a shell call and a checkpoint take by themselves.
fn without_tenure(world: &World) {
    world.write("bare/a", "");
    let sh = |script: &str| {
        let mut sh = Command::new("sh");
        sh.args(["-c", script]).current_dir(world.path("bare")).stdout(Stdio::null());
        assert!(sh.status().unwrap().success(), "{script}");
    };
    sh("git init -q && git config user.name Tenure && git config user.email tenure@localhost");
    for script in [
        "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc sh -c 'echo hello' && git status --porcelain",
        "echo $n >a && git add a && git commit -qm Checkpoint",
    ] {
        let took = median(SAMPLES, || sh(&format!("for n in $(seq 50); do {script}; done")));
        println!("{took:.1?} for 50 times {script}");
    }
}

impl Bench<'_> {
    /// An agent makes the calls of one entry each turn, and then answers. Gives a run's id.
    fn play(&self, feature: &str, task_keys: &str, turns: &[String]) -> String {
        let pack = format!(
            "agents.a = {{ script = 'a.toml', tools = ['files', 'shell', 'agents'], spawn = ['b'] }}
            agents.b.script = 'b.toml'
            [tasks.main]\nagent = 'a'\nprompt = 'Go.'\n{task_keys}"
        );
        let turns: String = turns.iter().map(|calls| format!("{{ calls = [{calls}] }},\n")).collect();
        self.run(feature, &pack, &turns)
    }

    fn run(&self, feature: &str, pack: &str, turns: &str) -> String {
        self.world.write("pack/pack.toml", format!("name = 'pack'\n{pack}"));
        self.world.write("pack/a.toml", format!("replies = [{turns} {{ text = 'Done.' }}]"));
        self.world.write("pack/b.toml", "replies = [{ text = 'Done.' }]");
        self.node.publish("pack");
        let over_nats = median(SAMPLES, || block_on(self.run_over_nats()));
        self.row(feature, "run pack", || self.crowd.run("pack", 1, "succeeded"), Some(over_nats));
        text(&self.node.get("/runs?limit=1").json()[0]["id"]).to_owned()
    }

    /// Until its end has been posted.
    async fn run_over_nats(&self) {
        let key = uuid::Uuid::new_v4().to_string();
        let launch = Write::new("tenure.default.launch".into(), r#"{"pack": "pack"}"#.into());
        self.publish_until(Write { id: Some(key.clone()), ..launch }, |end| end["key"] == key).await;
    }

    async fn publish_until(&self, message: Write, is_its_end: impl Fn(&Value) -> bool) {
        let ends = self.nats.listen("tenure.default.events.*.run.ended".into(), Audience::All).await.unwrap();
        self.nats.write(&message).await.unwrap();
        let ends = ends.map(|end| serde_json::from_slice::<Value>(&end.payload).unwrap()["data"].take());
        let end = ends.filter(|end| std::future::ready(is_its_end(end))).next().await.unwrap();
        assert_eq!(end["status"], "succeeded");
    }

    /// From an event of that size until its run has ended.
    fn fire(&self, bytes: usize) {
        let event = json!({"note": "x".repeat(bytes)});
        self.world.write("event.json", event.to_string());
        let over_http = || {
            let firing = self.node.post("/standing/s/fire", json!({"event": event})).json();
            let run = self.node.get(&format!("/runs/{}?wait=60s", text(&firing["run"]))).json();
            assert_eq!(run["status"], "succeeded");
        };
        let message = || Write::new("ci".into(), event.to_string().into());
        // Ends are posted in order, so none of an earlier firing comes after this one.
        block_on(self.run_over_nats());
        // The pauses spread the messages over the time between two looks at their stream.
        let over_nats = sorted((0..SAMPLES as u64).map(|sample| {
            std::thread::sleep(Duration::from_millis(20 * sample));
            timed(|| block_on(self.publish_until(message(), |_| true)))
        }))[SAMPLES / 2];
        let feature = format!("a firing with {bytes} bytes");
        self.row(&feature, "standing fire s --event event.json", over_http, Some(over_nats));
    }

    /// From a message to a chat until the last word of its reply has come as live text.
    fn live(&self, words: usize) {
        self.world.write(
            "chat/pack.toml",
            "name = 'chat'\nagents.a.model = 'anthropic'\ntasks.main.command = 'true'",
        );
        self.node.publish("chat");
        let samples = (0..SAMPLES).map(|_| {
            let run = self.node.post("/runs?wait=60s", json!({"pack": "chat", "chat": true})).json();
            let run = format!("/runs/{}", text(&run["id"]));
            let mut live = self.crowd.open(&format!("{run}/live"));
            timed(|| {
                self.node.post(&format!("{run}/message"), json!({"text": format!("words: {words}.")})).json();
                // Only the words have a `w`.
                let mut unheard = words;
                while unheard > 0 {
                    let bytes = block_on(live.chunk()).unwrap().unwrap();
                    unheard -= bytes.iter().filter(|byte| **byte == b'w').count();
                }
            })
        });
        println!("{:<47} {:>10.1?}", format!("live text, {words} words"), sorted(samples)[SAMPLES / 2]);
    }

    fn read(&self, command: &str, run: &str, route: &str) {
        let get = || self.crowd.get(&format!("/runs/{run}{route}"));
        self.row(&format!("  {command}"), &format!("{command} {run}"), get, None);
    }

    fn row(&self, feature: &str, line: &str, over_http: impl FnMut(), over_nats: Option<Duration>) {
        let command = median(SAMPLES, || _ = self.world.against(&self.node, line).run().ok());
        let over_nats = over_nats.map(|took| format!("{took:.1?}")).unwrap_or_default();
        println!("{feature:<34} {command:>12.1?} {:>10.1?} {over_nats:>10}", median(SAMPLES, over_http));
    }
}
