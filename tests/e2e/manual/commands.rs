//! The manual's commands parse, and those that need no model, key or cluster work.

use std::env;

use super::*;

/// Stops at a command that fails, which one that leaves a run waiting has not. Nothing outlives it.
const SHELL: &str = r#"
trap '[ $? = 3 ] || exit 1' ERR
trap 'for job in $(jobs -pr); do kill "$job"; done; wait' EXIT
"#;

/// Runs the `sh` blocks of a page, or of its section after a `#`, as a reader would in a checkout.
fn follow(place: &str, set_up: &str) -> Output {
    let (file, section) = place.split_once('#').unwrap_or((place, ""));
    let page = Page::read(&in_repository("docs").join(file));
    let blocks = page.blocks_in("sh").filter(|block| section.is_empty() || block.anchor == section);
    let script: String = blocks.map(|block| &*block.text).collect();
    assert_has(&script, "tenure ");
    let address = format!("127.0.0.1:{}", free_port());
    let script = script.replace("127.0.0.1:7700", &address);
    let script = script.replace("tenure serve", &format!("tenure serve --listen {address}"));

    let world = World::new();
    std::os::unix::fs::symlink(in_repository("config"), world.path("config")).unwrap();
    let built = Path::new(env!("CARGO_BIN_EXE_tenure")).parent().unwrap().display();
    let mut bash = world.command("bash");
    bash.env("PATH", format!("{built}:{}", env::var("PATH").unwrap()))
        .env("TENURE_NATS_SERVER", broker_program());
    bash.args(["-c", &format!("{SHELL}{set_up}\n{script}")]);
    Process::spawn(bash).wait().ok()
}

#[test]
fn getting_started_works_from_top_to_bottom() {
    let sections = [
        ("write-a-pack", "", "The greeting is in greeting.txt."),
        ("look-at-a-run", "tenure init hello", "+Hello!"),
        ("answer-a-run", "", "Why is this order being refunded?"),
        ("crash-it", "", "@@ -0,0 +1,2 @@\n+one\n+two\n"),
        ("put-it-on-a-schedule", "tenure init hello", "Europe/Berlin"),
    ];
    let page = Page::read(&in_repository("docs/getting-started.md"));
    assert!(page.blocks_in("sh").all(|block| sections.iter().any(|(anchor, ..)| *anchor == block.anchor)));
    for (anchor, set_up, expected) in sections {
        follow(&format!("getting-started.md#{anchor}"), set_up).prints(expected);
    }
}

#[test]
fn a_new_pack_passes_its_case() {
    follow("testing.md", "").prints("1 passed");
}

#[test]
fn curl_launches_a_run() {
    follow("api.md#the-http-api", "").prints(r#""status":"succeeded""#);
}

#[test]
fn a_backup_is_taken_and_restored() {
    let set_up = "touch node.toml; tenure publish config/packs/refund";
    follow("data.md#backups", set_up).prints("tenure.backup");
    follow("data.md#restoring", &format!("{set_up}; tenure backup tenure.backup; export TENURE_DATA=new"));
}

/// The arguments of each `tenure` in a line of shell.
fn invocations(line: &str) -> Vec<Vec<String>> {
    const ANY_ID: &str = "00000000-0000-0000-0000-000000000001";
    let line =
        line.replace("cargo run --release --", "tenure").replace("RUN", ANY_ID).replace("$run", ANY_ID);
    // One with a command inside it is in getting-started.md, and is run.
    let words = shlex::split(&line).filter(|_| !line.contains("$(")).unwrap_or_default();
    let arguments = |command: &[String]| {
        let mut words = command.iter().skip_while(|word| word.contains('=')).cloned();
        (words.next()? == "tenure").then(|| words.take_while(|word| !word.contains('>')).collect())
    };
    words.split(|word| ["|", "&", "&&", "||"].contains(&&**word)).filter_map(arguments).collect()
}

#[test]
fn every_command_parses() {
    let (world, mut count) = (World::new(), 0);
    for page in pages() {
        for words in page.blocks_in("sh").flat_map(|block| block.text.lines()).flat_map(invocations) {
            // Arguments are read from the left, so a wrong one is refused before this is seen.
            let output = words.iter().fold(world.tenure(""), Tenure::arg).arg("--help").run();
            assert_eq!(output.code, Some(0), "{}: {output}", page.name());
            count += 1;
        }
    }
    assert!(count > 0);
}
