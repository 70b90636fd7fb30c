use super::row::VERDICTS_KEPT;
use super::*;
use crate::unit::world::{name, run_unit};
use crate::view::{PendingKind, RunStatus, RunView, TaskStatus};

fn run(version: u64, ending: Option<Ending>) -> Report {
    let summary = RunSummary {
        pack: name("hello"),
        revision: Digest::of(b"pack"),
        owner: "ada".into(),
        created_at: Time::default(),
        standing: None,
        tasks: vec![name("main")],
        finals: Vec::new(),
        ended: ending.map(|ending| (ending, Time::default())),
        announcements_heard: 0,
        is_notifying: false,
    };
    Report { unit: run_unit(), version, change: Change::Run(summary.into()) }
}

fn of_agent(version: u64, change: Change) -> Report {
    Report { unit: run_unit().agent(name("main").into()), version, change }
}

/// Whatever waits has the id that derives from `version`.
fn agent(version: u64, status: AgentStatus, waits_for: Option<PendingKind>) -> Report {
    let view = AgentView {
        address: name("main").into(),
        parent: None,
        depth: 0,
        role: name("helper"),
        status,
        reason: None,
        model: None,
        turns: 1,
        checkpoints: 0,
        usage: Usage { input_tokens: version, ..Usage::default() },
        mission: None,
        artifact: None,
        attempts: Vec::new(),
    };
    let pending = waits_for.map(|kind| Pending {
        id: PendingId::derive(version),
        kind,
        run: run_unit().run,
        agent: name("main").into(),
        tool: None,
        arguments: None,
        reason: "it waits".into(),
        choices: kind.choices(),
        since: Time::default(),
        holds_up: Vec::new(),
    });
    let pending = Vec::from_iter(pending);
    let summary = AgentSummary { view, pending, delay: None, is_errand: false, announcements: 0 };
    of_agent(version, Change::Agent(summary.into()))
}

fn working(version: u64) -> Report {
    agent(version, AgentStatus::Running, None)
}

fn waiting(version: u64) -> Report {
    agent(version, AgentStatus::Waiting, Some(PendingKind::Approval))
}

fn stalled(version: u64, set_aside: bool) -> Report {
    of_agent(version, Change::Stalled(Stall { reason: "it stalled".into(), set_aside, at: Time::default() }))
}

fn view(reports: impl IntoIterator<Item = Report>) -> RunView {
    let mut row = RunRow::default();
    reports.into_iter().for_each(|report| row.apply(report));
    row.view(run_unit().run)
}

#[test]
fn the_status_says_what_the_run_needs() {
    let uncertain = agent(4, AgentStatus::ManualRequired, Some(PendingKind::Uncertain));
    for (report, status, reason) in [
        (run(2, None), RunStatus::Queued, None),
        (stalled(1, false), RunStatus::Queued, Some("it stalled")),
        (working(3), RunStatus::Running, None),
        (waiting(4), RunStatus::Waiting, Some("it waits")),
        (uncertain, RunStatus::ManualRequired, Some("it waits")),
        (stalled(0, true), RunStatus::ManualRequired, Some("it stalled")),
        (run(4, Some(Ending::TimedOut("too slow".into()))), RunStatus::TimedOut, Some("too slow")),
    ] {
        let view = view([run(0, None), report]);
        assert_eq!((view.status, view.reason.as_deref()), (status, reason));
    }
}

#[test]
fn reports_give_the_same_view_in_any_order_and_however_often_they_come() {
    let reports = [run(3, None), stalled(1, false), working(3), waiting(5), working(7)];
    let expected = view(reports.clone());
    assert_eq!((expected.status, expected.usage.input_tokens), (RunStatus::Running, 7));
    // Every sequence of five, with repeats; whichever it leaves out come after it.
    for sequence in 0..5usize.pow(5) {
        let first: Vec<_> = (0..5).map(|place| sequence / 5usize.pow(place) % 5).collect();
        let order = first.iter().copied().chain((0..5).filter(|index| !first.contains(index)));
        assert_eq!(view(order.map(|index| reports[index].clone())), expected, "{first:?}");
    }
}

#[test]
fn a_stall_lasts_until_the_journal_has_grown() {
    for (stall, status) in
        [(stalled(3, false), RunStatus::Running), (stalled(0, true), RunStatus::ManualRequired)]
    {
        let repeated = view([working(3), stall.clone(), working(3)]);
        assert_eq!((repeated.status, repeated.reason.as_deref()), (status, Some("it stalled")));
        assert_eq!(view([working(3), stall, working(4)]).reason, None);
    }
}

#[test]
fn what_has_been_answered_is_hidden_at_once_and_stays_hidden() {
    let answered = || of_agent(0, Change::Answered(vec![PendingId::derive(5)]));
    assert_eq!(view([waiting(5), answered(), waiting(5)]).status, RunStatus::Running);
    assert_eq!(view([waiting(5), answered(), waiting(8), answered()]).status, RunStatus::Waiting);
}

#[test]
fn nothing_waits_in_a_run_that_has_ended_even_if_its_agents_last_report_is_late() {
    let view = view([waiting(5), run(4, Some(Ending::Stopped("stopped".into()))), run(3, None)]);
    assert_eq!((view.status, view.pending), (RunStatus::Stopped, vec![]));
}

#[test]
fn the_newest_verdicts_are_kept() {
    let mut row = RunRow::default();
    for number in 0..=VERDICTS_KEPT {
        let refusal = (number == 1).then(|| "no".into());
        row.apply(of_agent(1, Change::Verdict { letter: LetterId::derive(number), refusal }));
    }
    let verdicts = [0, 1, 2].map(|number| row.verdict(LetterId::derive(number)));
    assert_eq!(verdicts, [None, Some(Err("no".into())), Some(Ok(()))]);
}

#[test]
fn the_runs_word_on_an_agent_stands_only_until_the_agents_own() {
    let Change::Agent(queued) = agent(9, AgentStatus::Queued, None).change else { unreachable!() };
    let enrolled = Report { unit: run_unit(), version: 9, change: Change::Enrolled(queued) };
    assert_eq!(view([enrolled.clone()]).agents[0].status, AgentStatus::Queued);
    assert_eq!(view([enrolled.clone(), working(2), enrolled]).agents[0].status, AgentStatus::Running);
}

#[test]
fn a_late_report_does_not_unsettle_a_task() {
    let task = |status| {
        let change = Change::Task(name("main"), TaskView { status, ..TaskView::PENDING }.into());
        Report { unit: run_unit(), version: 1, change }
    };
    assert_eq!(
        view([task(TaskStatus::Passed), task(TaskStatus::Running)]).tasks["main"].status,
        TaskStatus::Passed
    );
}
