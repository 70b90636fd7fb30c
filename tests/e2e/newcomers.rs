//! What makes the command line easy to pick up: short ids, completions, schemas, and plain words when things fail.

use std::fs;

use tenure_core::ids::RunId;

use crate::support::*;

/// Two keys whose runs' ids have the same first four digits.
fn keys_of_twins() -> [String; 2] {
    let (project, mut seen) = ("default".parse().unwrap(), std::collections::BTreeMap::new());
    let twins = (0..).map(|number| format!("key-{number}")).find_map(|key| {
        let start = RunId::from_key(&project, &key).to_string()[..4].to_owned();
        seen.insert(start, key.clone()).map(|earlier| [earlier, key])
    });
    twins.unwrap()
}

#[test]
fn the_start_of_an_id_is_enough_unless_two_share_it() {
    let world = World::new();
    let _node = world.serve("");
    world.pack("ask", &["user"], "script = 'script.toml'");
    let asks = "{ calls = [{ tool = 'ask_user', arguments.question = 'Which?' }] }";
    world.write("ask/script.toml", format!("replies = [{asks}, {{ expect = 'Blue.', text = 'Done.' }}]"));
    let runs = keys_of_twins().map(|key| world.json_exiting(3, &format!("run ask --key {key}")));
    let [first, second] = runs.each_ref().map(|run| text(&run["id"]));

    world.run(&format!("show {first:.4}")).exits(2).says("more than one run").says(first).says(second);
    world.run("show 0000000").exits(1).says("there is no run whose id starts with `0000000`");
    world.run(&format!("show {first:.13} --project other")).exits(1).says("there is no run");
    world.run("approve 0000000").exits(1).says("there is no pending item");
    world.run("show 3f2").exits(2).says("at least its first four digits");

    world.run(&format!("answer {:.8} Blue.", text(&runs[0]["pending"][0]["id"]))).ok();
    assert_eq!(world.json(&format!("wait {}", first[..13].to_uppercase()))["id"], first);
    world.run(&format!("logs {first:.8}/main")).ok().prints("Blue.");
    world.run(&format!("stop {second:.8}")).ok().prints(second);
}

#[test]
fn bash_completes_commands_and_options_even_with_a_broken_config() {
    let world = World::new();
    world.write("config.toml", "broken");
    world.write("tenure.bash", world.run("completions bash").ok().stdout);
    let complete = "COMP_CWORD=$(($# - 1)) COMP_WORDS=(\"$@\"); _tenure tenure \"${@: -1}\" \"${@: -2:1}\"";
    world.write("try.bash", format!(". ./tenure.bash; {complete}; echo \"${{COMPREPLY[@]}}\""));

    assert_eq!(world.sh("bash try.bash tenure stan"), "standing\n");
    assert_eq!(world.sh("bash try.bash tenure run --dry"), "--dry-run\n");
    world.run("completions zsh").ok().prints("#compdef tenure");
}

#[test]
fn the_schemas_take_every_example_and_refuse_a_misspelt_key() {
    let world = World::new();
    let in_each_pack = |file: &str| {
        let packs = fs::read_dir(in_repository("config/packs")).unwrap();
        Vec::from_iter(packs.map(|pack| pack.unwrap().path().join(file)).filter(|file| file.exists()))
    };
    let configs = ["config/local.toml", "config/cluster.toml", "deploy/node.toml"].map(in_repository);
    for (kind, examples, mistakes) in [
        (
            "pack",
            in_each_pack("pack.toml"),
            ["name = 'a'\ntasks.a.aftr = []", "name = 'a'\ntools.a.risk = 'none'"],
        ),
        (
            "standing",
            in_each_pack("standing.toml"),
            ["name = 'a'\npack = 'a'\ntriggers = [{ crn = '' }]", ""],
        ),
        ("config", configs.into(), ["models.a.modle = 'a'", "projects.a.secrets.b = 'hunter2'"]),
    ] {
        let schema = world.run(&format!("schema {kind}")).ok();
        assert_lacks(&schema.stdout, "\"null\"");
        let validator = jsonschema::validator_for(&schema.json()).unwrap();
        assert!(examples.len() > 1);
        for file in examples {
            let example = toml::from_str::<Value>(&fs::read_to_string(&file).unwrap()).unwrap();
            validator.validate(&example).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        }
        for mistake in mistakes {
            assert!(!validator.is_valid(&toml::from_str::<Value>(mistake).unwrap()), "{mistake}");
        }
    }
}

#[test]
fn a_standing_launch_that_breaks_says_where_and_why() {
    let world = World::new();
    let _node = world.serve("");
    let saved_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let tasks = "tasks.scan.command = 'sh \"$TENURE_PACK/mes outils/scan.sh\"'\n\
                 tasks.tell = { after = ['scan'], command = ['echo', '{{ tasks.scan.output.used }}'] }";
    world.write(
        "дисковый пакет/pack.toml",
        saved_on_windows(&format!("name = 'disk'\nparams.since = {{}}\n{tasks}\n")),
    );
    world.write(
        "дисковый пакет/mes outils/scan.sh",
        saved_on_windows("set -e\necho '{\"usd\": 1}' >$TENURE_OUTPUT\n"),
    );
    let standing = "name = 'disk'\npack = 'дисковый пакет'\ndisable_after = 1\nparams.snice = 2027-01-31\n";
    world.write("disk.toml", saved_on_windows(standing));
    for command in ["check", "standing apply"] {
        world
            .run(&format!("{command} disk.toml"))
            .exits(2)
            .says("disk.toml:4: there is no parameter `snice`");
    }

    world.write("disk.toml", saved_on_windows(&standing.replace("snice", "since")));
    world.write("évènement 1.json", saved_on_windows("{\n\"a\": 1\n}\n"));
    world.run("check disk.toml").ok().prints("disk has no mistakes");
    assert_eq!(world.json("standing apply disk.toml")["params"]["since"], "2027-01-31");
    world.run("standing fire disk --event 'évènement 1.json'").exits(1);

    until("the failure to count", || world.json("standing show disk")["enabled"] == false);
    world
        .run("standing show disk")
        .ok()
        .prints("`tasks.scan.output` has `usd`")
        .prints("standing resume disk");
}

#[test]
fn endless_input_and_output_are_cut_off() {
    let world = World::new();
    world.run("standing next /dev/zero").exits(2).says("more than 64 MiB");
    world.write("loud/pack.toml", "name = 'loud'\ntasks.main.command = 'yes'");
    assert_has(&world.json_exiting(1, "run loud")["reason"], "killed for printing more than 1 GiB");
}

#[test]
fn a_reader_that_has_left_troubles_no_command() {
    let world = World::new();
    world.run("init 'café noir'").ok().prints("cafe-noir");
    for line in ["--help", "completions zsh", "schema pack", "run 'café noir'", "runs --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let command = world.tenure(line).env("TENURE_LOG", "debug").into_command();
        let mut process = Process::spawn_with(command, |command| {
            command.stdout(writer.try_clone().unwrap()).stderr(writer);
        });
        process.wait().ok();
    }
}

#[test]
fn slow_work_shows_on_a_terminal_for_how_long_it_has_gone_on() {
    let world = World::new();
    let gate = world.path("gate").display().to_string();
    world.write("slow", format!("#!/bin/sh\nread -r _ <'{gate}'\necho 'nats-server: v2.15.0'"));
    world.sh("chmod +x slow; mkfifo gate");
    let command = world.tenure("nats-server").env("TENURE_NATS_SERVER", world.path("slow"));
    let (mut terminal, mut process) = Terminal::start_redirected(command.env("TERM", "xterm"));

    terminal.see("Fetching nats-server… 1s").see("Fetching nats-server… 2s");
    world.sh("echo >gate");

    assert_eq!(process.wait().ok().stdout.trim(), world.path("slow").display().to_string());
}

#[test]
fn check_points_out_a_value_that_a_string_command_will_not_be_given() {
    let world = World::new();
    let check = |command: &str| {
        world.write("pack/pack.toml", format!("name = 'p'\n[tasks.a]\neach = '[1]'\ncommand = '{command}'"));
        world.run("check pack").ok()
    };

    check("echo {{ item }}").says("pack.toml:4: a command that is one string is never templated, so `item`");
    assert_eq!(check("docker ps --format {{.ID}}").stderr, "");
}

#[test]
fn a_cursor_that_no_output_has_is_pointed_out() {
    let scan = r#"tasks.scan.command = "echo '{\"last\": 1}' >$TENURE_OUTPUT""#;
    let run =
        |field| World::new().with_pack(&format!("cursor = 'scan.{field}'\n{scan}")).run("run pack").ok();

    run("lsat").says("the cursor stays, since there is no `scan.lsat`");
    assert!(!run("last").stderr.contains("cursor"));
}
