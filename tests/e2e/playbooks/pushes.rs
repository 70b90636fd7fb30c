//! Push tasks, against a real repository.

use super::*;

/// `origin.git` has one commit on `main`, and `clone` is someone's copy of it.
fn pushing() -> World {
    let world = World::new();
    world.sh("git init -q --bare origin.git && git clone -q origin.git clone
              cd clone && echo base > note && git add . && git commit -qm Base && git push -q origin main");
    let origin = world.path("origin.git");
    world.with_pack(&format!(
        r#"
        params.text = {{ default = "mended" }}
        workspace.git = {origin:?}
        tasks.edit = {{ command = 'echo "$TEXT" > note', env.TEXT = "{{{{ params.text }}}}" }}
        tasks.push = {{ after = ["edit"], push = {{ branch = "tenure/fix", message = "Say {{{{ params.text }}}}" }} }}
        "#
    ))
}

fn branch_log(world: &World) -> String {
    world.sh("git -C origin.git log --format=%s tenure/fix")
}

#[test]
fn a_push_replaces_its_own_commits_and_never_anyone_elses() {
    let world = pushing();

    let pushed = &world.json("run pack")["output"];
    let tip = world.sh("git -C origin.git rev-parse tenure/fix");
    assert_eq!(*pushed, json!({"pushed": true, "branch": "tenure/fix", "commit": tip.trim()}));
    assert_eq!(world.sh("git -C origin.git show tenure/fix:note"), "mended\n");

    world.json("run pack -p text=better");
    assert_eq!(branch_log(&world), "Say better\nBase\n");

    world.sh("cd clone && git fetch -q && git checkout -q tenure/fix
              git commit -q --allow-empty -m Mine && git push -q");
    assert_has(reason(&world.json_exiting(1, "run pack -p text=worse"), "push"), "someone else");
    assert_eq!(branch_log(&world), "Mine\nSay better\nBase\n");
}

#[test]
fn nothing_is_pushed_in_a_dry_run_or_if_no_file_has_changed() {
    let world = pushing();

    assert_eq!(world.json("run pack -p text=base")["output"]["pushed"], false);
    assert_eq!(tasks(&world.json("run pack --dry-run")), ["edit passed", "push passed"]);

    assert_eq!(world.sh("git -C origin.git branch"), "* main\n");
}

#[test]
fn a_push_that_a_crash_cuts_off_lands_once() {
    let world = pushing();
    // It runs in the repository once the branch has moved, and holds the reply back.
    let hook =
        "#!/bin/sh\ncat >> received\nfor _ in $(seq 900); do test -d hooks/held || exit 0; sleep 0.1; done";
    world.write("origin.git/hooks/post-receive", hook);
    world.sh("cd origin.git && chmod +x hooks/post-receive && mkdir hooks/held && touch received");
    let mut stage = world.stage();

    until("the branch to move", || !stage.world.read("origin.git/received").is_empty());
    stage.crash();

    let run = stage.when_it_is("succeeded");
    let received = stage.world.read("origin.git/received");
    assert_eq!(received.lines().count(), 1);
    assert_has(received, text(&run["output"]["commit"]));
}

#[test]
fn a_dry_run_shows_a_withheld_command_and_push_and_refuses_a_branch_that_cannot_be() {
    let world = World::new().with_pack(
        "params.branch = {}\n[tasks.deploy]\ncommand = 'sh deploy.sh'\nnetwork = true\n\
         [tasks.push]\npush = { url = '/nowhere/app.git', branch = '{{ params.branch }}' }",
    );

    world.run("run pack --dry-run -p branch=fix").ok().says("sh deploy.sh").says(r#""branch":"fix""#);

    let run = world.json_exiting(1, "run pack --dry-run -p branch=a..b");
    assert_has(&run["tasks"]["push"]["reason"], "cannot be a branch");
}
