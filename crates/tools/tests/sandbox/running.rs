//! What holds with or without confinement.

use std::fs::{self, File};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tenure_core::operation::{CommandEnd, CommandLine};
use tenure_core::time::Span;
use tenure_tools::LastWords;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::site::{SECRET, Site, succeed, until};

/// Leaves a child, a double-forked grandchild and a new session behind, all holding one lock.
const SPAWN: &str = "set -e; exec 9>lock; flock 9; sleep 300 & (sleep 300 &)
    setsid sh -c '(sleep 300 &); touch ready; sleep 300' &
    until [ -e ready ]; do sleep 0.01; done; echo spawned";

fn all_dead(site: &Site) -> bool {
    File::open(site.at("data/workspace/lock")).unwrap().try_lock().is_ok()
}

pub async fn a_command_gives_its_code_and_log(site: Site) {
    let end = site.run(site.sh("pwd; echo err >&2; cat; echo out >/dev/stdout; exit 3")).await;
    let log = format!("{}\nerr\nout\n", site.at("data/workspace").display());
    assert_eq!(end, CommandEnd::Exited { code: 3, log, output: None });
    assert!(matches!(site.run(site.sh("kill -9 $$")).await, CommandEnd::Exited { code: 137, .. }));
    site.log(site.sh("mkdir -p ~/a/b && chmod 0 ~/a")).await;
    assert_eq!(site.private_folders(), 0);
}

pub async fn a_missing_program_does_not_start(site: Site) {
    let end = site.run(CommandLine { argv: vec!["no-such-program".into()], ..site.sh("") }).await;
    assert!(
        matches!(&end, CommandEnd::NotStarted(why) if why.starts_with("cannot run `no-such-program`")),
        "{end:?}"
    );
    let end = site.run(CommandLine { argv: Vec::new(), ..site.sh("") }).await;
    assert_eq!(end, CommandEnd::NotStarted("the command is empty".into()));
}

pub async fn the_environment_is_clean_and_in_no_arguments(site: Site) {
    let log = succeed(site.node("env").env("NODE_ONLY", "1"));
    assert!(!log.contains("NODE_ONLY") && !log.contains("TENURE_"), "{log}");
    assert!(["PATH=", "HOME=", "TMPDIR=", "LANG="].iter().all(|name| log.contains(name)), "{log}");

    let token = format!("token-{}", site.at("").display());
    let mut command = site.sh("touch ready; until [ -e seen ]; do sleep 0.01; done; echo $TOKEN $LANG");
    command.env.extend([("TOKEN".into(), token.clone()), ("LANG".into(), "C".into())]);
    let (log, ()) = tokio::join!(site.log(command), async {
        site.until_made("ready").await;
        let arguments = succeed(Command::new("ps").args(["-eww", "-o", "args"]));
        assert!(arguments.contains("until [ -e seen ]") && !arguments.contains(&token));
        site.write("data/workspace/seen", "");
    });
    assert_eq!(log, format!("{token} C\n"));
}

pub async fn input_and_output_go_through_files(site: Site) {
    site.write("data/pack/copy.sh", "cat $TENURE_INPUT > $TENURE_OUTPUT");
    let end = site.run(CommandLine { input: Some("[1]".into()), ..site.sh("sh $TENURE_PACK/copy.sh") }).await;
    assert_eq!(end, CommandEnd::Exited { code: 0, log: String::new(), output: Some("[1]".into()) });
}

pub async fn output_must_be_a_regular_file(site: Site) {
    site.write("data/token", SECRET);
    for script in ["true", "ln -s $SITE/data/token $TENURE_OUTPUT", "mkfifo $TENURE_OUTPUT"] {
        let end = site.run(CommandLine { input: Some("{}".into()), ..site.sh(script) }).await;
        assert_eq!(end, CommandEnd::Exited { code: 0, log: String::new(), output: None }, "{script}");
    }
}

pub async fn a_long_log_keeps_whole_lines_from_both_ends(site: Site) {
    let log = site.log(site.sh("seq 100000000 100999999")).await;
    assert!(log.starts_with("100000000\n") && log.ends_with("100999999\n") && log.len() < 3 << 20);
    let (whole, others): (Vec<_>, Vec<_>) = log.lines().partition(|line| line.len() == 9);
    assert_eq!(others, [format!("[{} bytes left out]", (1_000_000 - whole.len()) * 10)]);
}

pub async fn steady_output_still_times_out(site: Site) {
    let chatter = site.sh("while :; do echo y; done");
    let end = site.run(CommandLine { timeout: Span::from_millis(500), ..chatter }).await;
    assert!(matches!(end, CommandEnd::TimedOut { log } if log.len() < 3 << 20));
}

pub async fn descendants_die_when_the_command_exits(site: Site) {
    assert_eq!(site.log(site.sh(SPAWN)).await, "spawned\n");
    assert!(all_dead(&site));
}

pub async fn descendants_die_when_time_runs_out(site: Site) {
    let script = format!("{SPAWN}; wait");
    let end = site.run(CommandLine { timeout: Span::seconds(3), ..site.sh(&script) }).await;
    assert_eq!(end, CommandEnd::TimedOut { log: "spawned\n".into() });
    assert!(all_dead(&site));
}

pub async fn descendants_die_when_the_future_is_dropped(site: Site) {
    tokio::select! {
        end = site.run(site.sh(&format!("{SPAWN}; wait"))) => panic!("{end:?}"),
        () = async { site.until_made("ready").await; assert!(!all_dead(&site)) } => {}
    }
    assert!(all_dead(&site));
    assert_eq!(site.private_folders(), 0);
}

pub async fn descendants_die_with_the_node_or_its_group(site: Site) {
    for kill in [kill_process, kill_process_group] {
        let mut node = site.node(&format!("{SPAWN}; wait")).spawn().unwrap();
        site.until_made("ready").await;
        assert!(!all_dead(&site));
        kill(Pid::from_child(&node), Signal::KILL).unwrap();
        node.wait().unwrap();
        until("the descendants to die", || all_dead(&site)).await;
        ["lock", "ready"]
            .iter()
            .for_each(|name| fs::remove_file(site.at("data/workspace").join(name)).unwrap());
    }
}

pub async fn cargo_python_and_git_work(mut site: Site) {
    site.denied = &[".env"];
    site.write("data/workspace/.env", SECRET);
    site.write("data/workspace/Cargo.toml", "[package]\nname = \"tiny\"\nedition = \"2021\"\n[workspace]\n");
    site.write("data/workspace/src/lib.rs", "#[test]\nfn passes() {}\n");
    let mut init = Command::new("git");
    succeed(
        init.arg("init").arg("--separate-git-dir").args([site.at("data/git"), site.at("data/workspace")]),
    );

    assert!(site.log(site.sh("git status --short")).await.contains("?? Cargo.toml"));
    assert!(site.log(site.sh("cargo test --offline")).await.contains("test passes ... ok"));
    let python =
        "import asyncio, ssl, tempfile; tempfile.TemporaryFile(); print(asyncio.run(asyncio.sleep(0, 42)))";
    assert!(site.log(site.sh(&format!("python3 -c '{python}'"))).await.ends_with("42\n"));
}

pub async fn a_resident_answers_until_it_is_dropped(site: Site) {
    let script = format!("{SPAWN}; while read -r word; do echo noise >&2; echo \"heard $word\"; done");
    let (resident, stdio) = site.start(site.sh(&script)).await.unwrap();
    let mut lines = BufReader::new(stdio).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "spawned");
    for word in ["one", "two"] {
        lines.get_mut().write_all(format!("{word}\n").as_bytes()).await.unwrap();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), format!("heard {word}"));
    }
    drop(resident);
    assert!(all_dead(&site));
    assert_eq!((lines.next_line().await.unwrap(), site.private_folders()), (None, 0));
}

pub async fn a_resident_that_ends_has_last_words(site: Site) {
    let last_words = async |command| {
        let (resident, mut stdio) = site.start(command).await.unwrap();
        assert_eq!(stdio.read(&mut [0]).await.unwrap(), 0);
        resident.end().await
    };
    assert_eq!(
        last_words(site.sh("echo why >&2; exit 3")).await,
        LastWords { code: 3, stderr: "why\n".into() }
    );
    let missing = last_words(CommandLine { argv: vec!["no-such-program".into()], ..site.sh("") }).await;
    assert!(missing.stderr.starts_with("cannot run `no-such-program`"), "{missing:?}");
}
