//! Standing launches as text.

use std::fmt::Write;

use serde_json::Value;
use tenure_core::standing::{BudgetView, Firing, StandingBrief, StandingView, TriggerView};
use tenure_core::time::Time;
use tenure_core::view::RunView;

use super::views::{self, count, field, style};
use super::{BOLD, DIM, Invocation, tame};

const MOST_FIRINGS_SHOWN: usize = 20;
const MOST_CURSORS_SHOWN: usize = 20;

pub fn standing(standing: &StandingView, last_failed: Option<&RunView>, tenure: &Invocation) -> String {
    let StandingView { name, pack, revision, firings, cursors, .. } = standing;
    let mut text = field("Standing", name);
    text += &field("Status", standing.reason.as_deref().unwrap_or("enabled"));
    text += &field("Pack", &format!("{pack}@{revision:.12}"));
    for TriggerView { source, trouble } in &standing.triggers {
        text += &field("Trigger", source);
        text.extend(trouble.iter().map(|trouble| field("Trouble", trouble)));
    }
    text.extend(standing.next_slot.map(|slot| field("Next", &second(slot))));
    text.extend(standing.budget.as_ref().map(|budget| field("Budget", &spending(budget))));
    if standing.failures > 0 {
        text += &field("Failures", &format!("{} in a row", standing.failures));
    }
    if let Some(RunView { id, reason, .. }) = last_failed {
        text.extend(reason.iter().map(|reason| field("Last one", reason)));
        text += &field("Its log", &tenure.with(format!("logs {id}")));
        text += &field(
            "To mend",
            "it keeps this revision of its pack, so edit that and `standing apply` it again",
        );
    }
    if !standing.enabled {
        text += &field("Resume", &tenure.with(format!("standing resume {name}")));
    }
    if !standing.cursor.is_null() {
        text += &field("Cursor", &format!("{:.200}", standing.cursor.to_string()));
    }
    for (key, cursor) in cursors.iter().take(MOST_CURSORS_SHOWN) {
        text += &field("Cursor", &format!("{key}: {:.200}", cursor.to_string()));
    }
    if cursors.len() > MOST_CURSORS_SHOWN {
        text += &field("", &format!("{} in all, which --json lists", count(cursors.len() as u64, "key")));
    }
    if !firings.is_empty() {
        let _ = writeln!(
            text,
            "\n{BOLD}{:>6}  {:20}  {:7}  {:9}  RUN OR REASON{BOLD:#}",
            "FIRING", "SLOT", "TRIGGER", "RESULT"
        );
        text.extend(firings[firings.len().saturating_sub(MOST_FIRINGS_SHOWN)..].iter().map(firing));
    }
    if firings.len() > MOST_FIRINGS_SHOWN {
        let _ = writeln!(text, "`{}` has the earlier ones.", tenure.with(format!("standing logs {name}")));
    }
    if !standing.pending.is_empty() {
        let _ = write!(text, "\n{}", views::pending(&standing.pending, tenure));
    }
    text
}

pub fn standings(all: &[StandingBrief]) -> String {
    let Some(width) = all.iter().map(|each| each.name.len().max("NAME".len())).max() else {
        return "There are no standing launches.\n".into();
    };
    let mut text = format!("{BOLD}{:width$}  {:20}  {:9}  STATUS{BOLD:#}\n", "NAME", "NEXT", "LAST");
    for StandingBrief { name, reason, next_slot, failures, last_firing, .. } in all {
        let (next, last) =
            (next_slot.map_or("-".into(), second), last_firing.as_ref().map_or("-".into(), result));
        let status = match (reason, failures) {
            (Some(reason), _) => tame(reason),
            (None, 0) => "enabled".into(),
            (None, _) => format!("enabled, after {} in a row", count((*failures).into(), "failure")),
        };
        let _ = writeln!(text, "{name:width$}  {next:20}  {last:9}  {status}");
    }
    text
}

pub fn slots(slots: &[Time]) -> String {
    match slots {
        [] => "No slot is coming.\n".into(),
        _ => slots.iter().map(|slot| second(*slot) + "\n").collect(),
    }
}

pub fn cursor(cursor: &Value) -> String {
    tame(&format!("{cursor:#}\n"))
}

fn firing(firing: &Firing) -> String {
    let Firing { number, slot, trigger, key, run, outcome, reason, behind, .. } = firing;
    let about =
        run.map(|run| run.to_string()).or(reason.clone()).or(behind.map(|run| format!("behind run {run}")));
    let about =
        about.into_iter().chain(key.iter().map(|key| format!("(key {key})"))).collect::<Vec<_>>().join(" ");
    let (slot, trigger, result, style) =
        (second(*slot), trigger.to_string(), result(firing), outcome.map_or(DIM, style));
    format!(
        "{number:>6}  {slot}  {trigger:7}  {style}{result:9}{style:#}  {}\n",
        tame(&about).replace('\n', " ")
    )
}

/// How its run ended, or else what was decided.
fn result(firing: &Firing) -> String {
    firing.outcome.map_or_else(|| firing.decision.to_string(), |outcome| outcome.to_string())
}

fn spending(BudgetView { limit, spent_usd, spent_tokens, renews_at }: &BudgetView) -> String {
    let usd = limit.usd.map(|usd| format!("${spent_usd:.4} of ${usd}"));
    let tokens = limit.tokens.map(|tokens| format!("{spent_tokens} of {}", count(tokens.get(), "token")));
    let spent = usd.into_iter().chain(tokens).collect::<Vec<_>>().join(" and ");
    format!("{spent} spent; the next {} begins at {}", limit.per, second(*renews_at))
}

fn second(time: Time) -> String {
    format!("{:.19}Z", time.to_string())
}
