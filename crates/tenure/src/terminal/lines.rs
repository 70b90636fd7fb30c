//! A run's events: whole for `logs`, and in brief as progress.

use serde_json::Value;
use tenure_core::story::LogLine;

use super::views::count;
use super::{BAD, BOLD, DIM, GOOD, NOTABLE, hang, to_stderr};

const ADDRESS_WIDTH: usize = 16;
const BRIEF_LINES: usize = 6;
const BRIEF_WIDTH: usize = 160;

pub fn log_line(line: &LogLine) -> String {
    let (who, kind) = (line.address.path.as_deref().unwrap_or("run"), &line.telling.kind);
    let texts = [line.telling.text.clone()].into_iter().chain(withheld(line)).filter(|text| !text.is_empty());
    format!(
        "{DIM}{}{DIM:#} {who} {BOLD}{kind}{BOLD:#} {}\n",
        line.at,
        hang(&texts.collect::<Vec<_>>().join("\n"), 4)
    )
}

pub fn show_progress(line: &LogLine) {
    let (text, data) = (&line.telling.text, &line.telling.data);
    // The run tells of tasks and children, and they go under their own addresses.
    let named = || data["task"].as_str().or(data["agent"].as_str());
    let who = line.address.path.as_deref().or_else(named).unwrap_or("run");
    let show = |label: &str, style: anstyle::Style, text: &str| {
        let text = hang(text, who.len().max(ADDRESS_WIDTH) + 11);
        to_stderr(&format!("{DIM}{who:ADDRESS_WIDTH$}{DIM:#} {style}{label:>8}{style:#}  {text}\n"));
    };
    let is_a_task = line.address.path.as_ref().is_some_and(|path| path.parent().is_none());
    match line.telling.kind.as_str() {
        "run.started" => show("pack", BOLD, text),
        "model.chosen" if is_a_task => show("model", NOTABLE, text),
        "model.replied" => {
            // The last reply is the run's output, and is printed with it.
            if !text.trim().is_empty() && data["calls"].as_array().is_some_and(|calls| !calls.is_empty()) {
                show("says", BOLD, &brief(text));
            }
            withheld(line).for_each(|call| show("withheld", NOTABLE, &call));
        }
        "model.said" => show("says", BOLD, &brief(text)),
        "model.thought" | "files.saved" => {}
        "call.withheld" => show("withheld", NOTABLE, text),
        "call.started" => show("calls", BOLD, &brief(&call(data).unwrap_or_else(|| text.clone()))),
        "call.ended" if data["is_error"] == true => show("error", BAD, &brief(text)),
        "call.ended" if text.trim().is_empty() || data["tool"] == "finish" => {}
        "call.ended" => show("gets", DIM, &brief(text)),
        "task.started" => match data["items"].as_u64() {
            Some(items) => show("task", BOLD, &format!("started, for {}", count(items, "item"))),
            None => show("task", BOLD, "started"),
        },
        "task.ended" => {
            let style = match data["status"].as_str() {
                Some("passed") => GOOD,
                Some("skipped") => DIM,
                _ => BAD,
            };
            show("task", style, &brief(text.strip_prefix(who).unwrap_or(text).trim_start()));
        }
        "agent.spawned" => show("spawned", BOLD, data["role"].as_str().unwrap_or_default()),
        "agent.ended" if !is_a_task => show("ended", BOLD, &brief(text)),
        "control.refused" => show("refused", BAD, &brief(text)),
        "model.told" => show("is told", DIM, &brief(text)),
        "run.ended" if data["missing_cursor"].is_string() => show("run", NOTABLE, text),
        "model.chosen" | "model.asked" | "agent.ended" | "agent.messaged" | "agent.redirected"
        | "child.ended" | "run.planned" | "run.ended" => {}
        // The Mission's change of state follows, in the same words.
        "mission.decided" if data["decision"] == "complete" => {}
        "attempt.started" if text.starts_with("attempt 1 ") => {}
        kind => show(kind.split('.').next().unwrap_or(kind), NOTABLE, &brief(text)),
    }
}

/// A call with no argument, or with just one line of text, reads better without its JSON.
fn call(data: &Value) -> Option<String> {
    let tool = data["tool"].as_str()?;
    match Vec::from_iter(data["arguments"].as_object()?.values())[..] {
        [] => Some(tool.into()),
        [Value::String(only)] if !only.contains('\n') => Some(format!("{tool}: {only}")),
        _ => None,
    }
}

/// The calls of a reply that policy refused or a dry run held back, and what the model was told.
fn withheld(line: &LogLine) -> impl Iterator<Item = String> {
    line.telling.data["calls"].as_array().into_iter().flatten().filter_map(|call| {
        Some(format!("{} {}\n{}", call["tool"].as_str()?, call["arguments"], call["withheld"].as_str()?))
    })
}

/// The end of a long text, where a command says how it went.
fn brief(text: &str) -> String {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let left_out = lines.len().saturating_sub(BRIEF_LINES);
    let narrow = |line: &&str| match line.char_indices().nth(BRIEF_WIDTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => (*line).to_owned(),
    };
    let note = (left_out > 0).then(|| format!("… {left_out} earlier lines"));
    note.into_iter().chain(lines[left_out..].iter().map(narrow)).collect::<Vec<_>>().join("\n")
}
