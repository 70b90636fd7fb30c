//! An agent whose model is an outside agent. The test plays that program.

use serde_json::json;
use tenure_dice::for_each_seed;

use super::*;
use crate::budget::Amount;
use crate::deed::{Deed, DeedKind, Permit};
use crate::ids::TurnId;
use crate::mission::MissionTerms;

fn command(id: &str, line: &str) -> Deed {
    Deed { id: id.into(), kind: DeedKind::Execute, input: json!({"command": line}), ..Deed::default() }
}

fn asks(id: &str, line: &str, permit: Permit) -> Doing {
    Doing::Asked(command(id, line), External, permit)
}

fn ends(id: &str, text: &str) -> Doing {
    Doing::Ended(id.into(), ToolResult::ok(text))
}

impl World {
    /// An outside agent that has been sent its first prompt.
    fn prompted(assignment: Assignment) -> Self {
        let mut world = Self::assigned(assignment);
        world.step([Input::Loaded]);
        world.connect(Connection::New("first".into()));
        world
    }

    /// Gives the prompt that is then sent.
    #[track_caller]
    fn connect(&mut self, connection: Connection) -> String {
        if self.doing() == ["preflight"] {
            self.preflight(ModelFacts { context_tokens: 10_000, ..model("acp/coder") });
        }
        self.finish("connect", AgentOutcome::Outside(Heard::Connected(connection)));
        match &self.running[..] {
            [AgentEffect::Outside(OutsideEffect::Prompt(prompt))] => prompt.clone(),
            other => panic!("no prompt: {other:?}"),
        }
    }

    #[track_caller]
    fn hear(&mut self, doings: impl Into<Vec<Doing>>) {
        self.finish("listen", AgentOutcome::Outside(Heard::Doings(doings.into())));
    }

    #[track_caller]
    fn deliver_answer(&mut self, answer: &str) {
        self.finish(answer, AgentOutcome::Outside(Heard::Nothing));
    }

    #[track_caller]
    fn end_prompt(&mut self, text: &str) {
        self.finish("listen", replied(text, Vec::new()));
    }

    #[track_caller]
    fn suspend(&mut self, unanswered: &[&str]) {
        let unanswered = unanswered.iter().map(ToString::to_string).collect();
        let heard = Heard::Suspended { reason: "it was put on hold".into(), tokens: TOKENS, unanswered };
        self.finish("listen", AgentOutcome::Outside(heard));
    }

    #[track_caller]
    fn give_word(&mut self, settlement: Settlement) {
        assert_eq!(self.order(Order::Settle(self.pending()[0].id, settlement)), Ok(()));
    }
}

#[test]
fn a_deed_is_on_record_before_it_is_allowed_and_the_prompt_is_one_turn() {
    let mut world = World::prompted(assignment());
    world.hear([Doing::Said("Looking.".into()), asks("a", "ls", Permit::Given)]);
    assert_eq!(world.doing(), ["listen", "allow a"]);
    world.deliver_answer("allow a");
    world.hear([ends("a", "README"), Doing::Saved(None)]);
    world.end_prompt("Done.");
    assert_eq!(world.log[3..], ["model.said", "call.started", "call.ended", "model.replied", "agent.ended"]);
    assert_eq!((world.agent().turns, world.agent().usage.input_tokens), (1, 100));
}

#[test]
fn an_approval_outlasts_a_crash_and_lets_that_one_deed_through_once() {
    let mut world = World::prompted(assignment());
    world.hear([asks("a", "deploy", Permit::ForAPerson)]);
    let pending = world.pending();
    world.crash();
    world.park_for(DAY);
    assert_eq!(world.pending(), pending);

    world.give_word(Settlement::Approve);
    assert_has(world.connect(Connection::Resumed), "deploy\"}] was approved by a person");
    world.hear([asks("b", "deploy --force", Permit::ForAPerson), asks("c", "deploy", Permit::ForAPerson)]);
    assert_eq!(world.doing(), ["listen", "allow c"]);
    world.hear([asks("d", "deploy", Permit::ForAPerson)]);
    assert_eq!(world.waits_for(), [PendingKind::Approval; 2]);
}

#[test]
fn an_approval_that_never_reached_the_agent_is_neither_lost_nor_in_doubt() {
    let mut world = World::prompted(assignment());
    world.hear([asks("a", "deploy", Permit::ForAPerson)]);
    world.give_word(Settlement::Approve);
    world.deliver_answer("allow a");
    world.suspend(&["a"]);
    assert_has(world.connect(Connection::Resumed), "has not been made");
    world.hear([asks("b", "deploy", Permit::ForAPerson)]);
    assert_eq!(world.doing(), ["listen", "allow b"]);
}

#[test]
fn nothing_goes_on_past_an_outside_effect_that_was_cut_off() {
    type Cut = fn(&mut World);
    let cuts: [Cut; 3] = [
        World::crash,
        |world| {
            let failure = ModelFailure { kind: FailureKind::Broken, detail: "it exited".into() };
            world.finish("listen", AgentOutcome::Model(Err(failure)));
        },
        |world| {
            world.order(Order::Interrupt(None)).unwrap();
            world.order(Order::Message("Go on.".into())).unwrap();
        },
    ];
    for cut in cuts {
        let mut world = World::prompted(assignment());
        world.hear([asks("a", "pay", Permit::Given)]);
        world.deliver_answer("allow a");
        cut(&mut world);
        world.pass(HOUR);
        assert_eq!((world.waits_for(), world.is_idle()), (vec![PendingKind::Uncertain], true));
        world.give_word(Settlement::Happened(Some("receipt 7".into())));
        assert_has(world.connect(Connection::Resumed), "took effect: receipt 7");
    }
}

#[test]
fn a_stop_waits_for_a_deed_in_doubt_and_drops_one_that_only_asked() {
    let mut world = World::prompted(assignment());
    world.hear([asks("a", "pay", Permit::Given), asks("b", "deploy", Permit::ForAPerson)]);
    world.order(Order::Stop).unwrap();
    assert_eq!((world.waits_for(), world.ending()), (vec![PendingKind::Uncertain], String::new()));
    world.order(Order::Stop).unwrap();
    assert_has(world.ending(), "whether `execute` took effect was never settled");
}

#[test]
fn a_resumed_session_hears_only_the_news_and_a_rebuilt_one_hears_all() {
    for (connection, is_rebuilt) in [(Connection::Resumed, false), (Connection::New("second".into()), true)] {
        let mut world = World::prompted(assignment());
        world.hear([Doing::Began(command("a", "make"), Workspace), ends("a", "built"), Doing::Saved(None)]);
        world.order(Order::Message("Test it too.".into())).unwrap();
        world.end_prompt("It builds.");
        assert_has(world.connect(Connection::Kept), "Test it too.");
        world.hear([Doing::Began(command("b", "fmt"), Workspace), ends("b", ""), Doing::Saved(None)]);
        world.hear([Doing::Began(command("c", "test"), Workspace)]);
        world.crash();

        let prompt = world.connect(connection);
        for earlier in ["Written on east.", "Go.", "built", "It builds.", "Test it too."] {
            assert_eq!(prompt.contains(earlier), is_rebuilt, "{earlier} in {prompt}");
        }
        assert_has(&prompt, "fmt\"}] was made: \"\"\n");
        assert_has(&prompt, "test\"}] was cut off. Its changes to files may have been lost");
        assert_eq!(world.attempts(), [AttemptStatus::Abandoned, AttemptStatus::Running]);
    }
}

#[test]
fn a_refusal_is_explained_if_the_agent_stops_at_it_or_a_person_gave_a_reason() {
    let refused = || Permit::Refused("it has no shell".into());
    let mut world = World::prompted(assignment());
    world.hear([Doing::Said("Looking.".into()), asks("a", "ls", refused())]);
    world.deliver_answer("refuse a");
    world.end_prompt("");
    assert_has(world.connect(Connection::Kept), "was refused: it has no shell");

    world.hear([asks("b", "deploy", Permit::ForAPerson)]);
    world.give_word(Settlement::Deny(Some("not on a Friday".into())));
    world.deliver_answer("refuse b");
    world.end_prompt("I could not.");
    assert_has(world.connect(Connection::Kept), "not on a Friday");

    world.hear([asks("c", "ls", refused())]);
    world.deliver_answer("refuse c");
    world.end_prompt("Done without it.");
    assert_eq!(world.agent().status, AgentStatus::Completed);
}

#[test]
fn a_mission_takes_neither_a_long_prompt_nor_a_long_deed_for_silence() {
    let terms: MissionTerms = serde_json::from_value(json!({"checks": ["true"], "idle": "10m"})).unwrap();
    let job = Job::Task { role: name("helper"), mission: Some(terms.into()) };
    let mut world = World::prompted(Assignment { job, ..assignment() });
    world.pass(Span::seconds(500));
    world.hear([Doing::Thought("Hm.".into())]);
    world.pass(Span::seconds(500));
    world.hear([Doing::Began(command("a", "make"), Workspace)]);
    world.pass(HOUR);
    world.hear([ends("a", "")]);
    assert_eq!((world.sleep(), world.waits_for()), (Span::seconds(600), vec![PendingKind::Halted]));
}

#[test]
fn a_paused_agent_is_allowed_nothing() {
    let mut world = World::prompted(assignment());
    world.order(Order::Pause).unwrap();
    world.hear([asks("a", "pay", Permit::Given)]);
    assert_eq!(world.doing(), ["listen"]);
    world.suspend(&["a"]);
    assert_eq!((world.waits_for(), world.is_idle()), (vec![PendingKind::Halted], true));
}

#[test]
fn a_prompt_with_no_reported_usage_costs_its_reservation() {
    let mut world = World::prompted(assignment());
    let reply = Reply { text: "Done.".into(), ..Reply::default() };
    world.finish("listen", AgentOutcome::Model(Ok((reply, Vec::new()))));
    let Some(FromAgent::Ended(completion)) = world.last_word() else { panic!("it has not ended") };
    assert_eq!(completion.spent.map(|spent| (spent.tokens, spent.turns)), Some((10_100, 1)));
}

#[test]
fn only_the_blocks_that_end_a_reply_are_calls() {
    let read = |reply: &str| {
        let (text, calls) = read_calls(reply, TurnId(2));
        (text, calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect::<Vec<_>>())
    };
    let two = "Asking.\n\n```call ask_user\n{\"question\": \"```?\"}\n```\n```call list_agents\n```\n";
    assert_eq!(
        read(two),
        ("Asking.".into(), vec!["ask_user {\"question\": \"```?\"}".into(), "list_agents {}".into()])
    );
    assert_eq!(read("```call finish\n{}\n```").1, ["finish {}"]);
    for quoted in
        ["```call pay\n{}\n```\nThat is what the file says.", "```call pay\n{}\n```\n```sh\nls\n```", "```"]
    {
        assert_eq!(read(quoted), (quoted.into(), Vec::new()));
    }
}

#[test]
fn a_deed_that_was_only_shown_is_in_doubt_unless_it_queued_behind_a_request() {
    let shown = |id, line| Doing::Shown(command(id, line), External);
    let mut world = World::prompted(assignment());
    let lines = world.log.len();
    world.hear([shown("a", "pay")]);
    assert_eq!(world.log.len(), lines);
    world.crash();
    assert_eq!(world.waits_for(), [PendingKind::Uncertain]);

    let mut world = World::prompted(assignment());
    world.hear([shown("a", "deploy"), shown("b", "pay")]);
    world.hear([asks("a", "deploy", Permit::ForAPerson)]);
    world.crash();
    assert_eq!(world.waits_for(), [PendingKind::Approval]);
    world.give_word(Settlement::Approve);
    assert_has(world.connect(Connection::Resumed), "pay\"}] seemed to be waiting its turn");

    world.hear([shown("d", "pay"), asks("c", "ls", Permit::Refused("no".into()))]);
    world.deliver_answer("refuse c");
    world.suspend(&["c"]);
    assert_eq!(world.waits_for(), []);
}

#[test]
fn a_prompt_costs_the_more_of_what_it_reports_and_what_it_was_seen_to_spend() {
    for (seen, charged) in [(40, TOKENS.total()), (5_000, 5_000)] {
        let mut world = World::prompted(assignment());
        for tokens in [seen / 2, seen] {
            world.hear([Doing::Spent(Amount { tokens, ..Amount::NOTHING })]);
        }
        world.end_prompt("Done.");
        let Some(FromAgent::Ended(completion)) = world.last_word() else { panic!("it has not ended") };
        assert_eq!(completion.spent.map(|spent| (spent.tokens, spent.turns)), Some((charged, 1)));
    }
}

/// The program keeps asking for payments, and makes each that it is allowed, amid faults in an order that a seed picks.
#[test]
fn seeded_faults_leave_no_payment_unaccounted_for_and_the_agent_ends_once_they_stop() {
    for_each_seed(40, |dice| {
        let (mut world, mut paying) = (World::prompted(assignment()), None::<String>);
        for step in 0..200 {
            let (faults, doing) = (step < 150, world.doing());
            let fault = if faults { dice.below(20) } else { 19 };
            match (fault, doing.last().map(String::as_str)) {
                _ if world.machine.unit().has_ended() => break,
                (0, _) => world.crash(),
                (1, _) => drop(world.order(Order::Interrupt(None))),
                (2, Some("listen")) => world.suspend(&[]),
                (_, Some("preflight")) => world.preflight(model("acp/coder")),
                (_, Some("connect")) => {
                    assert_eq!(paying, None, "it was prompted past a payment in doubt");
                    world.connect(dice.pick(&[Connection::Resumed, Connection::New(format!("s{step}"))]));
                }
                (_, Some("listen")) if world.pending().is_empty() => match paying.take() {
                    Some(deed) => world.hear([ends(&deed, "paid"), Doing::Saved(None)]),
                    None if faults => world.hear([asks(
                        &format!("d{step}"),
                        "pay",
                        dice.pick(&[Permit::Given, Permit::ForAPerson]),
                    )]),
                    None => world.end_prompt("Done."),
                },
                (_, Some(answer)) if answer != "listen" => {
                    paying = answer.strip_prefix("allow ").map(str::to_owned);
                    world.deliver_answer(answer);
                }
                _ => match world.waits_for().first() {
                    Some(PendingKind::Approval) => {
                        world.give_word(dice.pick(&[Settlement::Approve, Settlement::Deny(None)]))
                    }
                    Some(PendingKind::Uncertain) => {
                        paying = None;
                        world.give_word(dice.pick(&[Settlement::Happened(None), Settlement::Retry]));
                    }
                    Some(_) => world.give_word(Settlement::Retry),
                    None => drop(world.sleep()),
                },
            }
            assert_eq!(world.pending(), world.machine.unit().pending(), "history was not told");
        }
        assert_eq!(world.ending(), "succeeded", "{:?}", world.log);
        assert_eq!(world.replayed().unit().transcript(), world.machine.unit().transcript());
    });
}
