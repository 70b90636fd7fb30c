//! Packs and arguments that a seed has damaged.

use std::path::Path;

use tenure_dice::for_each_seed;
use walkdir::WalkDir;

use super::tools::Call;
use super::*;
use crate::operation::Operation;

const SKILL: &str = "---\nname: notes\ndescription: Takes notes.\n---\nWrite them down.\n";

/// The example packs, those of the interop suites, and one with a skill.
fn samples() -> Vec<Bundle> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = |folder: &Path| {
        let entries = WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path())
    };
    let bundle = |folder: &Path| -> Bundle {
        let name = |file: &Path| file.strip_prefix(folder).unwrap().to_str().unwrap().to_owned();
        files(folder).map(|file| (name(&file), BundleFile::plain(std::fs::read(file).unwrap()))).collect()
    };
    let all = files(&root.join("config/packs")).chain(files(&root.join("tests/interop/packs")));
    let packs = all.filter(|file| file.ends_with(PACK_FILE)).map(|file| bundle(file.parent().unwrap()));
    let skilled = read(&format!("{START}skills = ['notes']"), &[("notes/SKILL.md", SKILL)]).unwrap();
    packs.chain([skilled.files]).collect()
}

#[test]
fn a_damaged_pack_is_read_or_refused_with_a_place_and_a_fix() {
    let samples = samples();
    for_each_seed(600, |dice| {
        let mut files = dice.pick(&samples);
        let is_parsed = |name: &&String| name.ends_with("SKILL.md") || name.contains("script");
        let mut names = Vec::from_iter(files.keys().filter(is_parsed).map(String::as_str));
        names.extend([PACK_FILE; 3]);
        let name = dice.pick(&names).to_owned();
        let damaged = dice.damage_toml(&files[&name].content);
        files.insert(name, BundleFile::plain(damaged));

        match Pack::read(files.clone()) {
            Ok(pack) => drop(plan(&pack, None)),
            Err(mistake) => {
                let file = &files[mistake.file.as_ref().expect("it names a file")];
                let lines = file.content.split(|byte| *byte == b'\n').count();
                assert!(mistake.line.is_none_or(|line| (1..=lines).contains(&line)), "{mistake:?}");
                assert!(!mistake.cause.is_empty() && !mistake.fix.is_empty(), "{mistake:?}");
            }
        }
    });
}

#[test]
fn an_argument_stays_one_value_in_a_url_a_body_a_subject_and_a_command() {
    let mut calls = [
        r#"http.url = "https://example.com/v1/{{ args.a }}/end?q={{ args.a }}"
           http.headers.content-type = "application/json"
           http.body = '{"a": "{{ args.a }}"}'"#,
        "nats.subject = 'orders.{{ args.a }}.refund'",
        "command = ['echo', '{{ args.a }}']",
    ]
    .map(|how| Call::new(&format!("input = {{ type = 'object', properties.a = {{}} }}\n{how}"), json!({})));
    let mut made = [0; 3];
    for_each_seed(2000, |dice| {
        let (which, text) = (dice.below(calls.len()), dice.text());
        calls[which].args = json!({"a": text});
        match calls[which].operation() {
            None => return,
            Some(Operation::Http(request)) => {
                let (url, body) = (request.url, request.body.unwrap());
                let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8().unwrap();
                assert_eq!((url.host_str(), url.fragment()), (Some("example.com"), None));
                assert_eq!(Vec::from_iter(url.path_segments().unwrap().map(decode)), ["v1", &text, "end"]);
                assert_eq!(Vec::from_iter(url.query_pairs()), [("q".into(), text.as_str().into())]);
                assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), json!({"a": text}));
            }
            Some(Operation::Nats(request)) => {
                assert_eq!(
                    Vec::from_iter(request.subject.split(['.', '*', '>', ' ', '\r', '\n'])),
                    ["orders", &text, "refund"]
                )
            }
            Some(Operation::Command(line)) => assert_eq!(line.argv, ["echo", &text]),
            Some(_) => panic!("no such tool was declared"),
        }
        made[which] += 1;
    });
    assert!(made.iter().sum::<u32>() < 100 || !made.contains(&0), "one kind was always refused: {made:?}");
}
