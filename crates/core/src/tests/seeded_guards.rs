//! Redaction and path checks.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tenure_dice::for_each_seed;

use crate::paths::{PathPolicy, PathRefusal};
use crate::redact::Redactor;

#[test]
fn a_text_is_redacted_alike_however_it_is_cut() {
    // So few letters make secrets overlap themselves and each other.
    const LETTERS: &[&str] = &["x", "y", " ", "\n", "é", "\""];
    for_each_seed(300, |dice| {
        let secrets = [(); 2].map(|()| format!("x{}{}", dice.joining(LETTERS, 8), dice.pick(LETTERS)));
        let redactor = Redactor::new(secrets.iter().map(String::as_str));
        let spellings = |secret: &String| {
            let in_url = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
            [secret.clone(), json!(secret).to_string(), in_url, STANDARD.encode(secret)]
        };
        let spellings = Vec::from_iter(secrets.iter().flat_map(spellings));
        let parts = Vec::from_iter(spellings.iter().map(String::as_str).chain(LETTERS.iter().copied()));
        for _ in 0..10 {
            let whole = dice.joining(&parts, 12);
            let (mut waiting, mut shown) = (String::new(), String::new());
            for piece in dice.cut(&whole) {
                waiting += piece;
                let settled: String = waiting.drain(..redactor.settled(&waiting)).collect();
                shown += &redactor.redacted(settled);
            }
            shown += &redactor.redacted(waiting);
            assert_eq!(shown, redactor.redacted(&whole), "{secrets:?} in {whole:?}");
            assert!(!redactor.finds(shown.as_bytes()), "{secrets:?} in {shown:?}");
        }
    });
}

/// Where a path leads, unless that is outside.
fn resolve(path: &str) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            name => names.push(name),
        }
    }
    (!path.starts_with('/')).then_some(names)
}

#[test]
fn a_path_is_judged_by_where_it_leads_however_it_is_spelled() {
    const PARTS: &[&str] =
        &["a/", "top/", "keys/", "../", "./", "/", ".git/", ".GIT", "k.pem", "..", "\\", "é", "\n"];
    let policy = PathPolicy::new(&["keys/".into(), "*.pem".into(), "/top".into(), "a/a/**".into()]).unwrap();
    let is_denied = |names: &[&str]| {
        let anywhere =
            |name: &&str| *name == "keys" || name.ends_with(".pem") || name.to_lowercase() == ".git";
        names.iter().any(anywhere) || names.starts_with(&["top"]) || names.starts_with(&["a", "a"])
    };
    for_each_seed(5000, |dice| {
        let path = dice.joining(PARTS, 7);
        let expected = match resolve(&path) {
            None => Err(PathRefusal::Outside(path.clone())),
            Some(names) if is_denied(&names) => Err(PathRefusal::Denied(path.clone())),
            Some(names) => Ok(names.iter().collect()),
        };
        assert_eq!(policy.check(Path::new(&path)), expected, "{path:?}");
    });
}
