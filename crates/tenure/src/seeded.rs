//! Configs and test cases that a seed has damaged are read, or refused with a place and a fix.

use std::fs;
use std::path::{Path, PathBuf};

use tenure_core::limits::Limits;
use tenure_core::mistake::{Document, Mistake};
use tenure_dice::for_each_seed;

use crate::config::Config;
use crate::pack_folder;
use crate::rehearsal::case::{self, Case};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[track_caller]
fn assert_helps(mistake: &Mistake, text: &[u8]) {
    let lines = 1..=text.split(|byte| *byte == b'\n').count();
    assert!(mistake.file.is_some() && mistake.line.is_none_or(|line| lines.contains(&line)), "{mistake:?}");
    assert!(!mistake.cause.is_empty() && !mistake.fix.is_empty(), "{mistake:?}");
}

#[test]
fn a_damaged_config_is_read_or_refused() {
    let samples = ["config/local.toml", "config/cluster.toml", "deploy/node.toml"];
    let samples = samples.map(|file| fs::read(in_repository(file)).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("config.toml");
    for_each_seed(1000, |dice| {
        let sample = dice.pick(&samples);
        let text = dice.damage_toml(&sample);
        fs::write(&file, &text).unwrap();
        match Config::load(Some(&file)) {
            Ok(config) => assert!(config.slots() > 0 && config.model_entries().len() == config.models.len()),
            Err(mistake) => assert_helps(&mistake, &text),
        }
    });
}

#[test]
fn a_damaged_test_case_is_read_or_refused() {
    let packs = ["alert-triage", "nightly-repair", "refund", "repair", "review"];
    let packs = packs.map(|name| {
        pack_folder::read(&in_repository("config/packs").join(name), &Limits::default()).unwrap()
    });
    for_each_seed(1000, |dice| {
        let pack = &packs[dice.below(packs.len())];
        let cases = pack.files.iter().filter(|(path, _)| case::name_of(path).is_some());
        let (path, sample) = dice.pick(&Vec::from_iter(cases));
        let text = dice.damage_toml(&sample.content);
        if let Err(mistake) = Document::new(path, &text).and_then(|document| Case::read("a", document, pack))
        {
            assert_helps(&mistake, &text);
        }
    });
}
