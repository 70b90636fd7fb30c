//! What parsers say, put into a cause and a fix that need no knowledge of Rust.

use super::Mistake;

/// Our own types write their messages as "cause; fix".
pub(super) fn explain(message: &str) -> Mistake {
    let mut quoted = quoted(message);
    if message.starts_with("unknown field") {
        Mistake::unknown("key", quoted.next().unwrap_or_default(), quoted)
    } else if message.starts_with("unknown variant") {
        Mistake::unknown("choice", quoted.next().unwrap_or_default(), quoted)
    } else if message.starts_with("missing field") {
        Mistake::new(format!("the key `{}` is missing", quoted.next().unwrap_or_default()), "add it")
    } else if let Some((cause, fix)) = message.rsplit_once("; ") {
        Mistake::new(cause, fix)
    } else if let Some((cause, expected)) = message.split_once(", expected ") {
        let cause = cause.replace("type: map", "type: table").replace("type: sequence", "type: list");
        match (cause.as_str(), expected) {
            ("invalid type: table", "a sequence") => {
                Mistake::new(cause, "write a list here; in a file, head each of its tables as [[NAME]]")
            }
            _ => Mistake::new(cause, format!("write {} here", in_plain_words(expected))),
        }
    } else {
        Mistake::new(message, "correct this line")
    }
}

/// `found` is the text at which TOML's grammar was broken.
pub(super) fn explain_syntax(message: &str, found: &str) -> Mistake {
    // Word processors, chats and web pages put these in.
    let is_invisible =
        |c: &char| matches!(c, '\u{200b}' | '\u{feff}') || (c.is_whitespace() && !c.is_ascii());
    if let Some(quote) = found.chars().find(|c| "“”„‘’".contains(*c)) {
        Mistake::new(format!("TOML does not take {quote} for a quote"), "write the straight \" or '")
    } else if let Some(c) = found.chars().find(is_invisible) {
        let cause = format!("this line has the invisible character U+{:04X}", u32::from(c));
        Mistake::new(cause, "put a plain space in its place")
    } else if message.starts_with("duplicate key") {
        Mistake::new(format!("the key `{found:.80}` is given twice"), "keep one")
    } else if message.starts_with("string values must be quoted") {
        Mistake::new("this text has no quotes", "put it between two \"")
    } else if message.starts_with("missing escaped value") || message.contains("unicode value digits") {
        Mistake::new("between double quotes, `\\` starts an escape", "write `\\\\`, or use single quotes")
    } else {
        explain(message)
    }
}

/// The parts between backticks.
pub(super) fn quoted(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" | "u32" | "u64" | "usize" => "a whole number of 0 or more",
        "f64" => "a number",
        "a boolean" => "`true` or `false`",
        "a string" => "text in quotes",
        "a sequence" => "a list in square brackets",
        _ if expected.starts_with("a nonzero") => "a whole number of 1 or more",
        _ if expected == "a map" || expected.starts_with("struct ") => "a table of keys and values",
        _ => expected,
    }
}
