//! Runs, and what they wait for, as text.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::iter::successors;

use anstyle::Style;
use tenure_controller::api::Rejection;
use tenure_core::ids::AgentPath;
use tenure_core::standing::Fate;
use tenure_core::time::Span;
use tenure_core::view::{Pending, PendingKind, RunStatus, RunView, Usage};

use super::{BAD, BOLD, DIM, GOOD, Invocation, NOTABLE, hang, tame, tree};

const LABEL_WIDTH: usize = 11;
const MOST_AGENTS_DRAWN: usize = 40;
const MOST_PENDING_SHOWN: usize = 10;

pub fn run(run: &RunView, tenure: &Invocation) -> String {
    let (mut text, style) = (String::new(), style(run.status));
    // Several final tasks that gave nothing still make an object.
    let is_all_null = run.tasks.len() > 1
        && run.output.as_object().is_some_and(|outputs| {
            outputs.iter().all(|(task, output)| output.is_null() && run.tasks.contains_key(task.as_str()))
        });
    if !run.output.is_null() && !is_all_null {
        let output = run.output.as_str().map_or_else(|| format!("{:#}", run.output), str::to_owned);
        let _ = writeln!(text, "\n{}", tame(output.trim_end()));
    }
    let took = run.ended_at.map(|end| format!(" in {}", rounded(end - run.created_at))).unwrap_or_default();
    let _ = writeln!(text, "\n{DIM}{:LABEL_WIDTH$}{DIM:#}{style}{}{style:#}{took}", "Status", run.status);
    if let Some(reason) =
        run.reason.as_ref().filter(|reason| run.pending.iter().all(|pending| pending.reason != **reason))
    {
        text += &field("Reason", reason);
    }
    text.extend(run.notify_failure.iter().map(|why| field("Notify", &format!("a call has failed: {why}"))));
    text += &field("Run", &run.id.to_string());
    if let Some((pack, revision)) = run.pack.as_ref().zip(run.revision) {
        text += &field("Pack", &format!("{pack}@{revision:.12}"));
    }
    if let Some(standing) = &run.standing {
        text += &field("Standing", standing);
    }
    text += &field("Usage", &usage(run.usage));
    let mut roots = run.agents.iter().filter(|agent| agent.parent.is_none());
    let is_the_only_root = roots.clone().count() == 1;
    if let Some(changer) = roots.rfind(|agent| agent.checkpoints > 0) {
        let path = if is_the_only_root { String::new() } else { format!("/{}", changer.address) };
        text += &field("Diff", &tenure.with(format!("diff {}{path}", run.id)));
    }
    if !run.tasks.is_empty() {
        let _ = write!(text, "\n{}", tree::draw(run, MOST_AGENTS_DRAWN));
    }
    let shown: Vec<_> = topmost(&run.pending).take(MOST_PENDING_SHOWN).collect();
    for item in &shown {
        let _ = write!(text, "\n{}{}", pending_item(item), choices(item, tenure));
    }
    if run.pending.len() > shown.len() {
        let all = tenure.with(format!("pending {}", run.id));
        let _ = writeln!(text, "\n{} things wait in all; `{all}` lists them.", run.pending.len());
    }
    text
}

/// Leaves out each halt that `resume` on an agent above it lifts too.
fn topmost(pending: &[Pending]) -> impl Iterator<Item = &Pending> {
    let is_a_halt = |item: &Pending| item.kind == PendingKind::Halted;
    let halted: BTreeSet<_> = pending.iter().filter(|item| is_a_halt(item)).map(|item| &item.agent).collect();
    pending.iter().filter(move |item| {
        let mut above = successors(item.agent.parent(), AgentPath::parent);
        !(is_a_halt(item) && above.any(|agent| halted.contains(&agent)))
    })
}

pub fn runs(runs: &[RunView]) -> String {
    if runs.is_empty() {
        return "There are no such runs.\n".into();
    }
    let mut text =
        format!("{BOLD}{:36}  {:20}  {:15}  {:>9}  PACK{BOLD:#}\n", "RUN", "CREATED", "STATUS", "TOKENS");
    for run in runs {
        let (created, status, style) =
            (run.created_at.to_string(), run.status.to_string(), style(run.status));
        let (tokens, pack) = (
            run.usage.input_tokens.saturating_add(run.usage.output_tokens),
            run.pack.as_deref().unwrap_or("?"),
        );
        let fired_by =
            run.standing.as_ref().map(|name| format!(" {DIM}fired by {name}{DIM:#}")).unwrap_or_default();
        let _ = writeln!(
            text,
            "{}  {created:.19}Z  {style}{status:15}{style:#}  {tokens:>9}  {pack}{fired_by}",
            run.id
        );
    }
    text
}

pub fn pending(pending: &[Pending], tenure: &Invocation) -> String {
    let item = |item| pending_item(item) + &choices(item, tenure);
    match pending {
        [] => "Nothing waits for a person.\n".into(),
        _ => pending.iter().map(item).collect::<Vec<_>>().join("\n"),
    }
}

pub fn rejected(rejected: &[Rejection]) -> String {
    let item = |Rejection { at, subject, message, cause, fix }: &Rejection| {
        let fields = [
            ("At", &at.to_string()),
            ("Subject", subject),
            ("Message", message),
            ("Cause", cause),
            ("Fix", fix),
        ];
        fields.map(|(label, value)| field(label, value)).concat()
    };
    match rejected {
        [] => "Nothing from NATS has been set aside.\n".into(),
        _ => rejected.iter().map(item).collect::<Vec<_>>().join("\n"),
    }
}

pub(super) fn pending_item(item: &Pending) -> String {
    let mut text = format!(
        "{NOTABLE}{:LABEL_WIDTH$}{NOTABLE:#}{}\n",
        item.kind.to_string(),
        hang(&item.reason, LABEL_WIDTH)
    );
    text += &field("Agent", &format!("{}/{}", item.run, item.agent));
    match (&item.tool, &item.arguments) {
        (_, Some(arguments)) if item.kind == PendingKind::Question => {
            text += &field("Asks", arguments["question"].as_str().unwrap_or_default());
        }
        (Some(tool), Some(arguments)) => text += &field("Call", &format!("{tool} {arguments:#}")),
        _ => {}
    }
    if !item.holds_up.is_empty() {
        let fates = [Fate::Queued, Fate::Skipped].into_iter().filter_map(|fate| {
            let firings = item.holds_up.iter().filter(|firing| firing.decision == fate).count();
            (firings > 0).then(|| format!("{} {fate}", count(firings as u64, "firing")))
        });
        text += &field("Holds up", &format!("its standing launch: {}", fates.collect::<Vec<_>>().join(", ")));
    }
    text
}

fn choices(item: &Pending, tenure: &Invocation) -> String {
    let command = |choice: &String| match choice.split_once(' ') {
        Some(("resume", option)) => tenure.with(format!("resume {}/{} {option}", item.run, item.agent)),
        None if choice == "resume" => tenure.with(format!("resume {}/{}", item.run, item.agent)),
        Some((verb, option)) => tenure.with(format!("{verb} {} {option}", item.id)),
        None if choice == "answer" => tenure.with(format!("answer {} TEXT", item.id)),
        None => tenure.with(format!("{choice} {}", item.id)),
    };
    field("Settle", &item.choices.iter().map(command).collect::<Vec<_>>().join("\n"))
}

pub(super) fn field(label: &str, value: &str) -> String {
    format!("{DIM}{label:LABEL_WIDTH$}{DIM:#}{}\n", hang(value, LABEL_WIDTH))
}

fn usage(Usage { input_tokens, cached_tokens, output_tokens, usd, .. }: Usage) -> String {
    let cached = if cached_tokens > 0 { format!(" ({cached_tokens} cached)") } else { String::new() };
    let cost = usd.map(|usd| format!(", ${usd:.4}")).unwrap_or_default();
    format!("{} in{cached}, {output_tokens} out{cost}", count(input_tokens, "token"))
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn rounded(span: Span) -> String {
    match span.millis() {
        millis @ ..60_000 => format!("{:.2}s", millis as f64 / 1000.0),
        millis => Span::seconds(millis / 1000).to_string(),
    }
}

pub(super) fn style(status: RunStatus) -> Style {
    match status {
        RunStatus::Succeeded => GOOD,
        status if status.has_ended() => BAD,
        status if status.needs_a_person() => NOTABLE,
        _ => BOLD,
    }
}
