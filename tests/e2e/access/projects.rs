//! What belongs to a project, and how projects share an engine.

use crate::support::*;

fn flood(world: &World, node: &Node, project: &str, runs: usize) {
    world.run(&format!("--project {project} publish hello")).ok();
    let (path, bearer) = (format!("/v1/projects/{project}/runs"), format!("Bearer {TOKEN}"));
    for _ in 0..runs {
        node.send("POST", &path, &[("authorization", &bearer)], r#"{"pack": "hello"}"#).json();
    }
}

fn succeeded(world: &World, project: &str) -> usize {
    list(&world.json(&format!("--project {project} runs --status succeeded"))).len()
}

#[test]
fn a_project_stays_within_its_quota_and_leaves_the_rest_to_others() {
    let gate = Gate::default();
    let (slow, quick) = (Model::playing([Reply::text("Done.").held_at(&gate)]), Model::playing([]));
    let world = World::with(&quick);
    world.configure("[engine]\nslots = 4\n[projects.busy]\nslots = 2");
    world.configure(&slow.config("default").replace("[models", "[projects.busy.models"));
    world.pack("hello", &[], "");
    let node = world.serve("");

    flood(&world, &node, "busy", 20);
    gate.wait_for(2);

    world.run("--project calm run hello").ok();
    assert_eq!((slow.times_asked(), quick.times_asked()), (2, 1));
    gate.open();
    until("the flood to pass", || succeeded(&world, "busy") == 20);
}

#[test]
fn a_launch_does_not_wait_behind_another_projects_flood() {
    let (first, rest) = (Gate::default(), Gate::default());
    let calm = Model::playing([]);
    let asked = std::sync::atomic::AtomicUsize::new(0);
    // One run of the flood holds the only slot, ten more pass through it, and the next would keep it for good.
    let busy = Model::deciding({
        let (first, rest) = (first.clone(), rest.clone());
        move |_| match asked.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            0..=10 => Reply::text("Done.").held_at(&first),
            _ => Reply::text("Done.").held_at(&rest),
        }
    });
    let world = World::with(&busy);
    world.configure("[engine]\nslots = 1");
    world.configure(&calm.config("default").replace("[models", "[projects.calm.models"));
    world.pack("hello", &[], "");
    let node = world.serve("");
    flood(&world, &node, "busy", 30);
    first.wait_for(1);
    flood(&world, &node, "calm", 1);

    first.open();

    until("the calm project's run", || succeeded(&world, "calm") == 1);
    assert!(succeeded(&world, "busy") <= 11);
    rest.open();
}

#[test]
fn a_projects_models_and_their_keys_are_its_own_and_shared_ones_can_be_withheld() {
    let (shared, own) = (Model::playing([]), Model::playing([]));
    let world = World::with(&shared);
    world.write("acme.key", "the-key-of-acme");
    world.configure("[projects.acme]\nshared_models = []");
    world.configure(&own.config("private").replace("[models", "[projects.acme.models"));
    world.configure("api_key = { file = \"acme.key\" }");
    world.pack("hello", &[], "");
    let _node = world.serve("");

    world.run("--project acme run hello --model private").ok();
    world.run("--project acme run hello").exits(2).says("there is no model `default`").says("private");
    world.run("--project acme run hello --model ollama/any").exits(2).says("there is no model");
    for name in ["private", "projects.acme.models.private"] {
        let refusal = world.run(&format!("run hello --model {name}")).exits(2).says("there is no model");
        assert_lacks(refusal.stderr.rsplit("one of").next().unwrap(), "private");
    }

    assert_eq!(own.last_chat().request.header("authorization"), "Bearer the-key-of-acme");
    assert_eq!((own.times_asked(), shared.times_asked()), (1, 0));
}

#[test]
fn a_quota_holds_across_engines_and_passes_on_from_one_that_is_lost() {
    let (broker, gate) = (Broker::start(), Gate::default());
    let (slow, quick) = (Model::playing([Reply::text("Done.").held_at(&gate)]), Model::playing([]));
    let world = World::with(&quick);
    world.configure(&format!("{}\n[projects.busy]\nslots = 3", broker.config()));
    world.configure(&slow.config("default").replace("[models", "[projects.busy.models"));
    world.pack("hello", &[], "");
    let (node, mut west) = (world.serve(""), world.serve("--data west --node west --roles engine"));
    let busy_slots =
        || Vec::from_iter(list(&world.json("nodes")).iter().map(|node| node["slots_busy"].clone()));

    flood(&world, &node, "busy", 12);
    gate.wait_for(3);

    world.run("--project calm run hello").ok();
    assert_eq!(slow.times_asked(), 3);
    west.process.kill();
    until("the other engine to have the whole quota", || busy_slots() == [3]);
    gate.open();
    until("the flood to pass", || succeeded(&world, "busy") == 12);
}

#[test]
fn a_project_cannot_start_from_the_files_of_another() {
    let world = World::new().with_pack("[tasks.main]\ncommand = 'cat plans'");
    world.write("folder/plans", "ours");
    world.sh(
        "cd folder && git init -q . && git add . && git -c user.name=A -c user.email=a@b commit -qm Plan",
    );
    world.write("clone/pack.toml", "name = 'clone'\nparams.repo = {}\nworkspace.git = '{{ params.repo }}'\ntasks.main.command = 'cat plans'");
    let node = world.serve("");
    let post = |project: &str, route: &str, body: Value| {
        let path = format!("/v1/projects/{project}{route}");
        node.send("POST", &path, &[("authorization", &format!("Bearer {TOKEN}"))], &body.to_string())
    };

    let run = world.json("--project acme run pack --workspace folder");
    let workspace = world.files_in("data/workspaces").into_iter().find_map(|file| {
        let digest = file.iter().filter_map(|part| part.to_str()).find(|name| name.len() == 64)?.to_owned();
        let launch = json!({"pack": run["pack"], "workspace": digest});
        (post("acme", "/runs?wait=60s", launch).status == 200).then_some(digest)
    });
    world.run("publish pack").ok();
    let refusal = post("default", "/runs", json!({"pack": run["pack"], "workspace": workspace.unwrap()}));
    assert_has(&refusal.problem(422)["detail"], "stored in this project");

    world.run(&format!("--project acme run clone -p repo={}", world.path("folder").display())).ok();
    let is_a_clone =
        |file: &std::path::PathBuf| file.ends_with("git/HEAD") && file.iter().any(|part| part == "clones");
    let head = world.files_in("data/workspaces").into_iter().find(is_a_clone).unwrap();
    let theirs = head.parent().unwrap().display().to_string();
    let roundabout = theirs.replace("/data/", "/folder/../data/");
    for repo in [format!("file://host{}", theirs.replace("workspaces", "work%73paces")), roundabout, theirs] {
        assert_has(world.json_exiting(1, &format!("run clone -p repo={repo}")), "own working copies");
    }
}
